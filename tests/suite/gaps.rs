//! What an event's numbers mean where the record has gaps, and beyond the event's own cells and steps.

use crate::catalogue::{archive, configure, first_row, mask, over_steps};
use crate::support::Desk;

const MASKS: &str = "{masks: masks/*.nc}";
const HOOKS: &str =
    "fn wet(field) { (field > 0.5) * 1.0 } fn total(field) { field.sum() } fn dry(field) { field.fillna(0) }";

/// Four days of `v`, which is 1 where `is_known`, under a mask of `days`.
fn total(is_known: &str, days: &[&str], derived: &str, attribute: &str) -> String {
    let desk = Desk::new();
    desk.eval(&format!(
        r#"let day = date_range("2020-01-01", 4).day; let map = sample().t2m.mean("time"); let lon = map.lon;
        let v = (1 + 0 * day + 0 * map).where({is_known});
        dataset(#{{v: v, warm: day + 0 * map}}).to_netcdf("g.nc"); (1 + 0 * map).rename("a").to_netcdf("areas.nc")"#
    ));
    mask(&desk, "a", days);
    desk.write("hooks.rhai", HOOKS);
    configure(
        &desk,
        &format!("{{uris: g.nc, derived: {{{derived}}}}}"),
        MASKS,
        &format!("x: {{collection: c, {attribute}}}"),
    );
    desk.write("p.yaml", desk.read("p.yaml").replace("data_source: {", "data_source: {cell_areas: areas.nc, "));
    first_row(&desk)
}

#[test]
fn a_total_over_a_gap_is_missing_and_a_place_that_never_has_values_is_no_gap() {
    let days = ["2020-01-01", "2020-01-02", "2020-01-03"];
    let summed = "variable: v, spatial_func: weighted_sum, temporal_reducer: sum";
    let of_derived = &summed.replace("variable: v", "variable: d");
    for (is_known, derived, attribute, expected) in [
        ("day > 0", "", summed, "36.0"),
        ("day != 2", "", summed, ""),
        ("(day != 2) | (lon > 0)", "", summed, ""),
        ("(day == 4) | (lon > 0)", "", summed, ""),
        ("lon > 0", "", summed, "27.0"),
        ("day != 2", "", "variable: v, spatial_func: max, temporal_reducer: integral", ""),
        ("day != 2", "", "variable: v, spatial_func: max, temporal_reducer: max", "1.0"),
        ("(day != 2) | (lon > 0)", "", "variable: v, spatial_func: mean, temporal_reducer: sum", "3.0"),
        ("day > 0", "d: v.where(warm > 1)", of_derived, "24.0"),
        ("day != 3", "d: v.where(warm > 1)", of_derived, ""),
        ("day != 2", "d: v.fillna(0)", of_derived, "24.0"),
        ("day != 2", "d: 'np.where(v > 0.5, v, 0)'", of_derived, ""),
        ("(day != 2) | (lon > 0)", "d: (v > 0.5) * 1.0", of_derived, ""),
        ("lon > 0", "d: (v > 0.5) * 1.0", of_derived, "27.0"),
        ("day != 2", "d: (v > 0.5) * 1.0", "variable: d, spatial_func: mean, temporal_reducer: sum", ""),
        ("day != 2", "", &format!("{summed}, transform: hooks.wet"), ""),
        ("lon > 0", "", &format!("{summed}, transform: hooks.wet"), "27.0"),
        ("day != 2", "", &format!("{summed}, transform: hooks.dry"), "24.0"),
        ("day != 2", "d: v.fillna(0)", &format!("{of_derived}, transform: hooks.wet"), "24.0"),
        ("day != 2", "", "variable: v, spatial_func: hooks.total, temporal_reducer: sum", ""),
        ("day > 0", "d: warm.diff('time')", of_derived, ""),
    ] {
        assert_eq!(total(is_known, &days, derived, attribute), expected, "{is_known}, {derived}, {attribute}");
    }
}

#[test]
fn an_outage_that_outlasts_an_event_is_a_gap() {
    let desk = Desk::new();
    (1..=7).for_each(|day| _ = desk.granule(&format!("g{day}.nc"), &[day], 1.0));
    desk.eval(
        r#"open("g1.nc").v.max("time").to_netcdf("areas.nc");
        for day in 2..=7 { let v = open(`g${day}.nc`).v; v.where(v.lon > 0).to_netcdf(`h${day}.nc`); }"#,
    );
    mask(&desk, "a", &["2020-01-04"]);
    configure(
        &desk,
        "{uris: h*.nc}",
        MASKS,
        "x: {collection: c, variable: v, spatial_func: weighted_sum, temporal_reducer: sum}",
    );
    desk.write("p.yaml", desk.read("p.yaml").replace("data_source: {", "data_source: {cell_areas: areas.nc, "));
    assert_eq!(first_row(&desk), "9.0");
    assert_eq!(first_row(desk.granule("h1.nc", &[1], 1.0)), "");
}

#[test]
fn a_step_that_a_mask_skips_is_a_gap_only_if_the_record_lacks_it() {
    let desk = Desk::new();
    archive(&desk, "g%d.nc", 4, 0.0, 24);
    mask(&desk, "a", &["2020-01-01", "2020-01-02", "2020-01-04"]);
    configure(&desk, "{uris: g*.nc}", MASKS, &over_steps("sum", "v"));
    assert_eq!(first_row(&desk), "96.0");
    assert_eq!(first_row(desk.remove("g03.nc")), "");
    assert!(desk.rhain("run p.yaml --compat zagg").ok().ends_with(",96.0\n"));
}

#[test]
fn a_reduction_means_the_whole_grid_and_record() {
    let desk = Desk::new();
    archive(&desk, "g%d.nc", 3, 0.0, 12);
    desk.eval(r#"(open("g02.nc").v >= 0).isel(#{lat: [1], lon: [0, 1]}).rename("m").to_netcdf("masks/a.nc")"#);
    desk.write("mine.rhai", r#"fn excess(ds) { ds.v - ds.v.mean("time") }"#);
    // The cell's six steps are 0 to 60, of which the event has 24 and 36. The other 11 cells are 0.
    for (derived, peak) in [
        ("v - v.mean('time')", "6.0"),
        ("{function: mine.excess}", "6.0"),
        ("\"v - v.mean(['lat', 'lon'])\"", "33.0"),
        ("v - v.mean()", "33.5"),
        ("v.cumsum('time')", "72.0"),
    ] {
        for uris in ["g*.nc", "'g{time:%d}.nc'"] {
            configure(&desk, &format!("{{uris: {uris}, derived: {{d: {derived}}}}}"), MASKS, &over_steps("max", "d"));
            assert_eq!(first_row(&desk), peak, "{derived}");
        }
    }
    desk.write("elsewhere.nc", std::fs::read(desk.path("g02.nc")).unwrap());
    desk.write("e.yaml", "- {event_key: a, event_mask_uri: masks/a.nc, collection_uris: {c: elsewhere.nc}}");
    desk.rhain("run p.yaml --events e.yaml").fails(&["elsewhere.nc", "`uris`"]);
}

#[test]
fn a_config_with_its_own_events_has_no_hidden_ice_sheet_and_waits_for_landfall() {
    let desk = Desk::new();
    desk.eval(
        r#"let day = date_range("2020-01-01", 3).day; let map = 0 * sample().t2m.mean("time");
        (10 * day * (map + ((map.lon == 90 * day) | (map.lon == 90 * day - 90)))).rename("v").to_netcdf("g.nc");
        (map + (map.lon == 180)).rename("ice").to_netcdf("ice.nc")"#,
    );
    let run = |statics: &str, keys: &str| {
        let attribute = format!("x: {{collection: c, variable: v, spatial_func: max, {keys}}}");
        configure(&desk, "{uris: g.nc}", "{detect: {collection: c, expression: v > 0}}", &attribute);
        desk.write("p.yaml", desk.read("p.yaml").replace("data_source: {", &format!("data_source: {{{statics}")))
            .rhain("run p.yaml")
    };
    let ice = "static_data: {ais_mask: ice.nc}, ";
    assert!(run("", "temporal_reducer: min").ok().ends_with(",10.0\n"));
    run(ice, "temporal_reducer: min").fails(&["mask: full", "mask: ais"]);
    assert!(run(ice, "temporal_reducer: first_landfall, mask: full").ok().ends_with(",20.0\n"));
    assert!(run(ice, "temporal_reducer: first_landfall, mask: full, trigger: null").ok().ends_with(",10.0\n"));
    run("", "temporal_reducer: first_landfall").fails(&["ais_mask"]);
}

#[test]
fn label_does_not_link_across_a_gap_in_time() {
    let days = r#"field([1, 1, 1, 1], #{dims: ["time"], coords: #{time: ["2020-08-30", "2020-08-31", "2021-06-01", "2021-06-02"]}})"#;
    assert_eq!(Desk::new().eval(&format!(r#"label(({days} + 0 * sample().t2m.mean("time")) > 0).max()"#)), "2");
}

/// Events in long granules share the work of joining them, and each is still told of its own gaps.
#[test]
fn a_gap_in_long_granules_matters_only_to_the_event_at_it() {
    let desk = Desk::new();
    desk.eval(
        r#"let v = (1 + 0 * date_range("2020-01-01", 480, "1h").hour + 0 * sample().t2m.mean("time")).rename("v");
        v.sel(#{time: slice("2020-01-01", "2020-01-10T05")}).to_netcdf("g1.nc");
        v.sel(#{time: slice("2020-01-11", "2020-01-20")}).to_netcdf("g2.nc")"#,
    );
    // The sound event comes first, so that the other finds its work.
    mask(&desk, "a", &["2020-01-02"]);
    mask(&desk, "b", &["2020-01-11"]);
    configure(&desk, "{uris: g*.nc, derived: {d: v.rolling(time=3).sum()}}", MASKS, &over_steps("max", "d"));
    let event =
        |key: &str| format!("- {{event_key: {key}, event_mask_uri: masks/{key}.nc, collection_uris: {{c: g*.nc}}}}\n");
    desk.write("one.yaml", event("a")).write("both.yaml", event("a") + event("b").as_str());
    let run = |events: &str| desk.rhain(&format!("run p.yaml --events {events} --threads 1 -o out.csv"));
    assert!(!run("one.yaml").exits(0, &[]).err.contains("missing"));
    run("both.yaml").exits(0, &["steps are missing between 2020-01-10T05"]);

    mask(&desk, "b", &["2020-01-10"]);
    configure(&desk, "{resample: {freq: 1D, how: mean}}", MASKS, &over_steps("max", "v"));
    run("one.yaml").ok();
    run("both.yaml").fails(&["event `b`", "needs the time 2020-01-10T06"]);
}

#[test]
fn a_key_that_may_be_a_setting_is_refused_unless_a_script_can_read_it() {
    let desk = Desk::new();
    archive(&desk, "g%d.nc", 1, 0.0, 1);
    mask(&desk, "a", &["2020-01-01T03"]);
    desk.write("hooks.rhai", "fn scaled(field, statics, spec) { field * spec.factor }");
    let peak = "collection: c, variable: v, spatial_func: max, temporal_reducer: max";
    let run = |collection: &str, variable: &str| configure(&desk, collection, MASKS, variable).rhain("run p.yaml");

    run("{uris: g01.nc, resample: {freq: 3h, closed: right}}", &format!("x: {{{peak}}}")).fails(&["`closed`"]);
    run("{uris: g01.nc}", "x: {describe: duration_hours, within: ocean}").fails(&["`within`"]);
    run("{uris: g01.nc}", "x: {describe: duration_hours, source: the report}").exits(0, &["`source` is ignored"]);
    run("{uris: g01.nc, scale: 3600}", &format!("x: {{{peak}}}")).fails(&["scale", "move it into resample"]);
    for setting in ["2", "24h", "v > 0"] {
        run("{uris: g01.nc}", &format!("x: {{{peak}, factor: {setting}}}")).fails(&["`factor`"]);
    }
    configure(&desk, "{uris: g01.nc}", MASKS, &format!("x: {{{peak}, factor: 2, transform: hooks.scaled}}"));
    assert_eq!(first_row(&desk), "6.0");
}

/// A record `g.nc` of one cell, in which `v` is the step's number, at these `hours` of 2020.
fn record_at(hours: &[f64]) -> Desk {
    let desk = Desk::new();
    let times =
        Vec::from_iter(hours.iter().map(|hour| format!(r#"time("2020-01-01") + "{}s""#, (hour * 3600.0).round())));
    desk.eval(&format!(
        r#"let steps = field(arange({}) * 1.0, #{{dims: ["time"], coords: #{{time: [{}]}}}});
        (steps + 0 * sample().t2m.mean("time")).rename("v").to_netcdf("g.nc")"#,
        hours.len(),
        times.join(", ")
    ));
    desk
}

const TIMED: &str =
    "x: duration_hours, y: {collection: c, variable: one, spatial_func: max, temporal_reducer: integral}";

fn detecting(desk: &Desk, steps: std::ops::Range<usize>) -> &Desk {
    let events = format!("{{detect: {{collection: c, expression: '(v >= {}) & (v < {})'}}}}", steps.start, steps.end);
    configure(desk, "{uris: g.nc, derived: {one: 0 * v + 1}}", &events, TIMED)
}

#[test]
fn an_uneven_step_lasts_until_the_next() {
    let days = |days: &[f64]| Vec::from_iter(days.iter().map(|day| day * 24.0));
    for (hours, steps) in [
        (vec![0.0, 4.0, 8.0, 12.0, 16.0, 19.0, 22.0, 25.0], 3..7),
        (vec![0.0, 3.0, 6.0, 9.0, 12.0, 14.0, 16.0], 4..5),
        (days(&[0.0, 10.0, 20.0, 31.0, 41.0, 51.0, 60.0]), 0..6),
        (days(&[0.0, 8.0, 16.0, 21.0, 29.0, 37.0]), 1..4),
        (days(&[0.0, 0.12, 0.25, 0.38, 0.5, 0.62, 0.75]), 1..5),
    ] {
        let desk = record_at(&hours);
        let lasts = hours[steps.end] - hours[steps.start];
        let found = detecting(&desk, steps).rhain("run p.yaml --save-events saved").ok();
        let cells =
            Vec::from_iter(found.lines().nth(1).unwrap().split(',').skip(2).map(|it| it.parse::<f64>().unwrap()));

        assert!((cells[0] - lasts).abs() < 1e-6 && (cells[1] / 3600.0 - lasts).abs() < 1e-6, "{hours:?}: {found}");
        assert_eq!(desk.rhain("run p.yaml --events saved/events.json").ok(), found);
    }
}

#[test]
fn a_step_whose_length_nothing_shows_is_refused() {
    let desk = record_at(&[0.0, 4.0, 8.0, 12.0, 15.0, 18.0]);
    detecting(&desk, 4..6).rhain("run p.yaml").fails(&["uneven", "2020-01-01T18"]);

    let desk = record_at(&[0.0, 3.0, 6.0, 9.0, 11.0, 13.0, 15.0, 17.0]);
    detecting(&desk, 1..5).rhain("run p.yaml").fails(&["uneven", "most are 2h"]);
    mask(&desk, "a", &["2020-01-01T06", "2020-01-01T09", "2020-01-01T11"]);
    configure(&desk, "{uris: g.nc, derived: {one: 0 * v + 1}}", MASKS, TIMED).rhain("run p.yaml").fails(&["uneven"]);
    desk.write("p.yaml", desk.read("p.yaml").replace("aggregation: {", "aggregation: {time_step: 2h, "));
    desk.rhain("run p.yaml").fails(&["uneven"]);
}
