//! Configs that find their own events and granules. tests/peers/test_catalogue.py checks the numbers against numpy.

use serde_json::{Value, json};

use crate::support::Desk;

const PEAK: &str = "{collection: c, variable: v, spatial_func: max, temporal_reducer: max, mask: full}";

/// Writes one file `name` for each day from the 1st of January 2020 with these hours. `v` is the hour since then,
/// in the cell at 30°N 90°E, and elsewhere 0.
pub fn archive(desk: &Desk, name: &str, days: usize, first_hour: f64, step: usize) {
    desk.eval(&format!(
        r#"let cell = (0 * sample().t2m.mean("time")) + ((sample().lat == 30) & (sample().lon == 90));
        for day in 0..{days} {{
            let start = time("2020-01-01") + `${{to_int(60 * (24 * day + {first_hour}))}}min`;
            let hours = field(24 * day + {first_hour} + {step} * arange(24 / {step}), #{{dims: ["time"], coords: #{{time: date_range(start, floor_divide(24, {step}), "{step}h")}}}});
            (hours * cell).rename("v").to_netcdf((time("2020-01-01") + `${{day}}D`).strftime({name:?}));
        }}"#
    ));
}

pub fn mask(desk: &Desk, name: &str, times: &[&str]) {
    let steps = format!(r#"field({:?}, #{{dims: ["time"], coords: #{{time: {times:?}}}}})"#, vec![1; times.len()]);
    desk.eval(&format!(r#"({steps} + 0 * sample().t2m.mean("time")).rename("m").to_netcdf("masks/{name}.nc")"#));
}

pub fn configure<'a>(desk: &'a Desk, collection: &str, events: &str, variables: &str) -> &'a Desk {
    desk.write("p.yaml", format!("data_source: {{collections: {{c: {collection}}}}}\nevents: {events}\naggregation: {{variables: {{{variables}}}}}"))
}

/// The names of each event's granules.
fn granules(desk: &Desk) -> Vec<String> {
    desk.rhain("run p.yaml --save-events saved").ok();
    let names = |event: &Value| {
        event["collection_uris"]["c"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it.as_str().unwrap().rsplit('/').next().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    serde_json::from_str::<Vec<Value>>(&desk.read("saved/events.json")).unwrap().iter().map(names).collect()
}

#[test]
fn each_event_gets_only_the_granules_that_its_steps_need() {
    let desk = Desk::new();
    archive(&desk, "g%d.nc", 4, 0.0, 1);
    mask(&desk, "a", &["2020-01-02T00", "2020-01-02T21"]);
    mask(&desk, "b", &["2020-01-03T12"]);
    for uris in [r#""g{time:%d}.nc""#, "g*.nc", r#""?{time:%d}.n*""#] {
        let found = |options: &str, variables: &str| {
            granules(configure(
                &desk,
                &format!("{{uris: {uris}, {options}}}"),
                "{masks: masks/*.nc}",
                &format!("x: {variables}"),
            ))
        };
        assert_eq!(found("", PEAK), ["g02.nc", "g03.nc"]);
        assert_eq!(found("time_offset: 1h", PEAK), ["g01.nc g02.nc", "g03.nc"]);
        assert_eq!(found("time_offset: -1h, resample: {freq: 3h}", PEAK), ["g02.nc g03.nc", "g03.nc"]);
        assert_eq!(found("", &PEAK.replace('}', ", footprint: {after: 21h}}"))[0], "g02.nc g03.nc");
    }
    desk.write("g04.nc", "a granule that no event needs is not opened");
    configure(&desk, r#"{uris: "g{time:%d}.nc"}"#, "{masks: masks/*.nc}", &format!("x: {PEAK}"));
    assert_eq!(desk.rhain("run p.yaml").ok(), "event_key,timesteps_processed,x\na,2,45.0\nb,1,60.0\n");

    std::fs::remove_file(desk.path("g02.nc")).unwrap();
    let run = desk.rhain("run p.yaml --keep-failed").fails(&["event `a`", "2020-01-02T00:00:00", "g02.nc", "1 of 2"]);
    assert_eq!(run.out, "event_key,timesteps_processed,x\na,0,\nb,1,60.0\n");
}

#[test]
fn a_granule_may_hold_more_than_its_name_says() {
    let desk = Desk::new();
    archive(&desk, "%Y/%j.nc", 3, 1.0, 1);
    mask(&desk, "midnight", &["2020-01-02T00"]);
    configure(&desk, r#"{uris: "{time:%Y}/{time:%j}.nc"}"#, "{masks: masks/*.nc}", &format!("x: {PEAK}"));
    assert_eq!(granules(&desk), ["001.nc"]);
    archive(&desk, "%Y%m%d_%H%M.nc", 3, 0.0, 1);
    mask(&desk, "midnight", &["2020-01-02T17"]);
    configure(&desk, r#"{uris: "{time:%Y%m%d_%H%M}.nc"}"#, "{masks: masks/*.nc}", &format!("x: {PEAK}"));
    assert_eq!(granules(&desk), ["20200102_0000.nc"]);
}

#[test]
fn keys_survive_a_longer_record_and_a_gap_in_it_is_not_bridged_in_silence() {
    let desk = Desk::new();
    let run = |days: usize, options: &str| {
        archive(&desk, "g%d.nc", days, 0.0, 6);
        let events = format!("{{detect: {{collection: c, expression: 'v % 48 > 10', {options}}}}}");
        configure(&desk, "{uris: g*.nc}", &events, "hours: duration_hours").rhain("run p.yaml")
    };
    let first = "event_key,timesteps_processed,hours\n20200101T1200_30.00N_90.00E";
    assert_eq!(run(1, "").ok(), format!("{first},2,12.0\n"));
    assert_eq!(run(3, "").ok(), format!("{first},6,36.0\n20200103T1200_30.00N_90.00E,2,12.0\n"));
    assert_eq!(run(3, "min_duration: 13h, diagonal: no").ok(), format!("{first},6,36.0\n"));
    assert_eq!(run(3, "max_gap: 12h").ok(), format!("{first},8,60.0\n"));
    assert_eq!(run(3, "every: 12h, end: 2020-01-02").ok(), format!("{first},3,36.0\n"));
    assert_eq!(
        run(3, "min_area_km2: 1e9").exits(0, &["no event was found"]).out,
        "event_key,timesteps_processed,hours\n"
    );
    run(1, "min_area: 5").fails(&["min_area", "min_area_km2"]);

    std::fs::remove_file(desk.path("g02.nc")).unwrap();
    configure(&desk, "{uris: g*.nc}", "{detect: {collection: c, expression: v > 0}}", "hours: duration_hours");
    assert_eq!(desk.rhain("run p.yaml").exits(0, &["steps are missing", "2020-01-01T18"]).out.lines().count(), 3);
}

#[test]
fn a_lookahead_past_the_record_is_missing_and_says_so() {
    let desk = Desk::new();
    archive(&desk, "g%d.nc", 2, 0.0, 6);
    let variables = format!("now: {PEAK}, ahead: {}", PEAK.replace('}', ", footprint: {after: 12h}}"));
    configure(&desk, "{uris: g*.nc}", "{detect: {collection: c, expression: (v == 6) | (v == 36)}}", &variables);
    let table = desk.rhain("run p.yaml").exits(0, &["has no ahead", "2020-01-03T00"]).out;
    assert_eq!(
        table.lines().skip(1).map(|line| line.split_once(',').unwrap().1).collect::<Vec<_>>(),
        ["1,6.0,18.0", "1,36.0,"]
    );
}

#[test]
fn a_config_cannot_show_a_scripted_reader_what_the_user_has_not_granted() {
    let desk = Desk::new();
    archive(&desk, "private/g%d.nc", 1, 0.0, 6);
    let config = format!(
        "data_source: {{reader: r.read, collections: {{c: {{uris: ../private/*}}}}}}\nevents: {{detect: {{collection: c, expression: v > 0}}}}\naggregation: {{variables: {{x: {PEAK}}}}}"
    );
    desk.write("theirs/p.yaml", config).write("theirs/r.rhai", "fn read(uri) { open(uri) }");
    desk.rhain("run theirs/p.yaml").fails(&["--allow-read"]);
    assert!(desk.rhain("run theirs/p.yaml --allow-read private").ok().ends_with(",3,18.0\n"));
}

#[test]
fn a_resumed_run_keeps_its_series_and_explain_counts_the_chunks() {
    let desk = Desk::new();
    archive(&desk, "g%d.nc", 3, 0.0, 6);
    configure(
        &desk,
        "{uris: g*.nc}",
        "{detect: {collection: c, expression: (v > 10) & (v < 30)}}",
        &format!("x: {PEAK}"),
    );
    desk.rhain("run p.yaml -o t.csv").ok();
    desk.rhain("run p.yaml -o t.csv --resume --series s.csv").exits(0, &["kept the results of 0 of 1"]);
    desk.rhain("run p.yaml -o t.csv --resume --series again.csv").exits(0, &["kept the results of 1 of 1"]);
    assert_eq!(desk.read("again.csv"), desk.read("s.csv"));
    assert!(desk.read("s.csv").ends_with("_30.00N_90.00E,2020-01-02T00:00:00,24.0\n"));
    desk.rhain("run p.yaml -o t.csv --series t.csv").exits(2, &["both named"]);
    desk.write("none.yaml", "aggregation: {variables: {start: start}}").rhain("run none.yaml").exits(2, &["--events"]);

    let plan = desk.rhain("explain p.yaml --json").json();
    assert_eq!(
        (&plan[0]["variable"], &plan[0]["files"], &plan[0]["decoded_bytes"]),
        (&json!("v"), &json!(2), &json!(2 * 48 * 8))
    );
    assert_eq!(
        desk.eval(r#"let e = load_event("p.yaml", 0); [e.collections.c.v.where(e.mask).max(), e.specs.x.variable]"#),
        r#"[24.0, "v"]"#
    );
}

#[test]
fn defaults_fill_in_what_an_attribute_or_event_lacks() {
    let desk = Desk::new();
    archive(&desk, "g%d.nc", 1, 0.0, 6);
    mask(&desk, "a", &["2020-01-01T06", "2020-01-01T12"]);
    desk.eval(r#"(1 + 0 * sample().t2m.mean("time")).rename("a").to_netcdf("ones.nc")"#);
    desk.write("hooks.rhai", "fn told(steps, spec) { `${spec.params.loud} ${spec.params.word}` }").write(
        "p.yaml",
        "data_source: {collections: {c: {uris: g01.nc}}, static_data: {cell_areas: auto, unused: not/there.nc}}
aggregation:
  defaults: {collection: c, variable: v, mask: full, spatial_func: weighted_sum, temporal_reducer: sum, negate: yes}
  variables: {less: {}, more: {negate: null}, told: {temporal_reducer: hooks.told, params: {loud: yes, word: 'no'}}}",
    );
    let event =
        |key: &str, statics: Value| json!({"event_key": key, "event_mask_uri": "masks/a.nc", "static_uris": statics});
    desk.write("e.json", json!([event("own", json!({"cell_areas": "ones.nc"})), event("auto", json!({}))]).to_string());
    let (table, area) = (
        desk.rhain("run p.yaml --events e.json").ok(),
        desk.eval("sample().cell_areas().sel(#{lat: 30, lon: 90}).item()"),
    );
    let total = 18.0 * area.parse::<f64>().unwrap();
    crate::support::assert_same_table(
        &table,
        &format!("event_key,timesteps_processed,less,more,told\nown,2,-18,18,true no\nauto,2,-{total},{total},true no"),
    );
    desk.write("e.json", r#"[{"event_key": "a", "event_key": "b"}]"#)
        .rhain("run p.yaml --events e.json")
        .fails(&["e.json", "`event_key` occurs twice"]);
}

/// The attributes of the first event.
#[track_caller]
pub fn first_row(desk: &Desk) -> String {
    desk.rhain("run p.yaml").ok().lines().nth(1).unwrap().splitn(3, ',').nth(2).unwrap().to_owned()
}

#[test]
fn what_is_derived_from_neighbours_in_time_or_space_gets_them() {
    let desk = Desk::new();
    archive(&desk, "g%d.nc", 3, 0.0, 6);
    let total = |name: &str| {
        format!("{name}: {{collection: c, variable: {name}, spatial_func: max, temporal_reducer: sum, mask: full}}")
    };
    let steepest = PEAK.replace("func: max", "func: max_gradient");
    let collection = "{uris: 'g{time:%d}.nc', derived: {rise: v.diff('time'), earlier: v.shift(time=5)}}";
    let events = "{detect: {collection: c, expression: v >= 48}}";
    configure(&desk, collection, events, &format!("{}, {}, steepest: {steepest}", total("rise"), total("earlier")));
    // The one cell is a symmetric peak, so its gradient is 0. Without its neighbours it would be missing.
    assert_eq!(first_row(&desk), "24.0,108.0,0.0");
}

#[test]
fn a_bin_that_lacks_a_granule_is_never_averaged() {
    let desk = Desk::new();
    archive(&desk, "g%d.nc", 2, 0.5, 1);
    mask(&desk, "a", &["2020-01-02T18", "2020-01-02T21"]);
    let ahead = |attribute: &str| attribute.replace('}', ", footprint: {after: 3h}}");
    let collection = "{uris: g*.nc, time_offset: 30min, resample: {freq: 3h, how: mean}}";
    configure(
        &desk,
        collection,
        "{masks: masks/*.nc}",
        &format!("x: {PEAK}, y: {}, z: {}", ahead(PEAK), ahead("{describe: duration_hours}")),
    );
    assert_eq!(first_row(&desk), "45.5,,9.0");
}

#[test]
fn templates_may_take_turns() {
    let desk = Desk::new();
    archive(&desk, "old%d.nc", 2, 0.0, 6);
    std::fs::rename(desk.path("old02.nc"), desk.path("new02.nc")).unwrap();
    let collection = "{uris: ['old{time:%d}.nc', 'new{time:%d}.nc']}";
    configure(
        &desk,
        collection,
        "{detect: {collection: c, expression: v > 0, start: 2020-01, end: 2020-01}}",
        &format!("x: {PEAK}"),
    );
    assert_eq!(first_row(&desk), "42.0");
}

#[test]
fn months_have_their_own_lengths_wherever_they_are_stamped() {
    let desk = Desk::new();
    for times in [["2021-01-01", "2021-02-01"], ["2021-01-16T12", "2021-02-15"], ["2021-01-31", "2021-02-28"]] {
        mask(&desk, "a", &times);
        assert_eq!(first_row(configure(&desk, "null", "{masks: masks/*.nc}", "hours: duration_hours")), "1416.0");
    }
    mask(&desk, "a", &["2021-01-01T06", "2021-01-01T00", "2021-01-01T09", "2021-01-01T03"]);
    assert_eq!(first_row(configure(&desk, "null", "{labels: masks/a.nc}", "hours: duration_hours")), "12.0");
}

#[test]
fn a_calendar_of_360_days_keeps_its_30th_of_february() {
    let desk = Desk::new();
    desk.eval(r#"let times = date_range("2001-02-28", 5, "1D", #{calendar: "360_day"});
        let all = (field([1, 1, 1, 1, 1], #{dims: ["time"], coords: #{time: times}}) + 0 * sample().t2m.mean("time")).rename("v");
        for (day, nth) in times.values() { all.isel(#{time: [nth]}).to_netcdf(day.strftime("%Y%m%d.nc")); }"#);
    let events = "{detect: {collection: c, expression: v > 0, start: 2001-02-01, end: 2001-03-30}}";
    assert_eq!(first_row(configure(&desk, "{uris: '{time:%Y%m%d}.nc'}", events, "hours: duration_hours")), "120.0");
}

#[test]
fn areas_are_those_of_the_grid_that_the_mask_is_on() {
    let desk = Desk::new();
    archive(&desk, "g%d.nc", 1, 0.0, 6);
    desk.eval(
        r#"let ds = open("g01.nc"); ds.interp(#{lat: 15 * arange(5)}).to_netcdf("fine.nc");
        (ds.v > 0).isel(#{lat: [1], lon: [1]}).rename("m").to_netcdf("masks/a.nc")"#,
    );
    let area: f64 = desk.eval("sample().cell_areas().sel(#{lat: 30, lon: 90}).item() / 1e6").parse().unwrap();
    let run = |fine: &str, events: &str| {
        let source = format!("data_source: {{collections: {{{fine} c: {{uris: g01.nc}}}}, cell_areas: auto}}");
        desk.write("p.yaml", format!("{source}\nevents: {events}\naggregation: {{variables: {{area: peak_area_km2}}}}"))
    };
    for (fine, events) in
        [("f: {uris: fine.nc},", "{detect: {collection: c, expression: v > 0}}"), ("", "{masks: masks/a.nc}")]
    {
        assert!((first_row(run(fine, events)).parse::<f64>().unwrap() / area - 1.0).abs() < 1e-12);
    }
    run("f: {uris: fine.nc},", "{masks: masks/a.nc}").rhain("run p.yaml").fails(&["cell_areas", "differ in size"]);
}

/// Writes `times` of `v`, which is the step's number in every cell, `each` to a file that is named for its first.
fn numbered(desk: &Desk, name: &str, times: &str, each: usize) {
    desk.eval(&format!(
        r#"let times = date_range({times}); let count = times.shape[0];
        let all = (field(arange(count), #{{dims: ["time"], coords: #{{time: times}}}}) + 0 * sample().t2m.mean("time")).rename("v");
        for first in range(0, count, {each}) {{
            let steps = []; for nth in first..min(first + {each}, count) {{ steps.push(nth) }}
            all.isel(#{{time: steps}}).to_netcdf(times.values()[first].strftime({name:?}));
        }}"#
    ));
}

pub fn over_steps(reducer: &str, variable: &str) -> String {
    format!(
        "{reducer}_{variable}: {{collection: c, variable: {variable}, spatial_func: max, temporal_reducer: {reducer}, mask: full}}"
    )
}

#[test]
fn a_period_has_the_same_events_by_a_template_as_by_a_glob() {
    for (name, times, each, options, period, row) in [
        ("%Y%m%d.nc", r#""2021-03-01", 40, "1D""#, 10, "", "start: 2021-03-15, end: 2021-03-24", "14.0,23.0"),
        (
            "%Y%j.nc",
            r#""2021-03-01", 20, "1D""#,
            1,
            "time_offset: 1D,",
            "start: 2021-03-10, end: 2021-03-12",
            "8.0,10.0",
        ),
        (
            "%Y%m%d.nc",
            r#""2021-03-01", 20, "1D""#,
            1,
            "derived: {v: v.rolling(time=2*3).min()},",
            "start: 2021-03-10, end: 2021-03-12",
            "4.0,6.0",
        ),
        (
            "%Y%m%d.nc",
            r#""2021-03-01", 40, "1D""#,
            1,
            "resample: {freq: 5D},",
            "start: 2021-03-08, end: 2021-03-20",
            "45.0,95.0",
        ),
        (
            "%Y%m%d.nc",
            r#""2021-03-01", 40, "1D""#,
            1,
            "resample: {freq: 1D},",
            "start: 2021-03-08, end: 2021-03-08",
            "7.0,7.0",
        ),
    ] {
        let desk = Desk::new();
        numbered(&desk, name, times, each);
        let events = format!("{{detect: {{collection: c, expression: v >= 0, {period}}}}}");
        let variables = [over_steps("min", "v"), over_steps("max", "v")].join(", ");
        for uris in ["*.nc".to_owned(), format!("{{time:{}}}.nc", name.trim_end_matches(".nc"))] {
            configure(&desk, &format!("{{{options} uris: '{uris}'}}"), &events, &variables);
            assert_eq!(first_row(&desk), row, "{uris} {options}");
        }
    }
    let events = "{detect: {collection: c, expression: v > 0, start: 2021-03, end: 2021-02}}";
    configure(&Desk::new(), "{uris: g*.nc}", events, "start: start")
        .rhain("run p.yaml")
        .fails(&["start", "after `end`"]);
}

#[test]
fn neighbours_in_time_are_the_collections_own_and_a_hole_is_named() {
    let (derived, rise) = ("derived: {rise: v.diff('time'), next: v.shift(time=-2) - v}", over_steps("sum", "rise"));
    let both = format!("{rise}, {}", over_steps("sum", "next"));
    for uris in ["g*.nc", "'g{time:%Y%m%d%H}.nc'"] {
        let desk = Desk::new();
        numbered(&desk, "g%Y%m%d%H.nc", r#""2021-03-01", 24, "1h""#, 1);
        mask(&desk, "a", &["2021-03-01T06", "2021-03-01T12", "2021-03-01T18"]);
        configure(&desk, &format!("{{uris: {uris}, {derived}}}"), "{masks: masks/*.nc}", &both);
        assert_eq!(first_row(&desk), "3.0,6.0");
        assert!(!desk.rhain("run p.yaml").err.contains("missing"));
        std::fs::remove_file(desk.path("g2021030111.nc")).unwrap();
        desk.rhain("run p.yaml").exits(0, &["derived `rise`", "missing between 2021-03-01T10"]);
    }
    for uris in ["g*.nc", "'g{time:%Y%m}.nc'"] {
        let desk = Desk::new();
        numbered(&desk, "g%Y%m.nc", r#""2021-01-01", 6, "MS""#, 1);
        mask(&desk, "a", &["2021-03-01"]);
        configure(&desk, &format!("{{uris: {uris}, {derived}}}"), "{masks: masks/*.nc}", &both);
        assert_eq!(first_row(&desk), "1.0,2.0");
    }
}

#[test]
fn what_slides_in_space_sees_past_the_border_of_a_mask() {
    let desk = Desk::new();
    archive(&desk, "g%d.nc", 1, 0.0, 6);
    desk.eval(r#"(open("g01.nc").v >= 0).isel(#{lat: [1], lon: [2, 3]}).rename("m").to_netcdf("masks/a.nc")"#);
    let collection = "{uris: g*.nc, derived: {near: v.rolling(lon=2).max(), level: near - near.mean('lon')}}";
    configure(
        &desk,
        collection,
        "{masks: masks/*.nc}",
        &[over_steps("max", "near"), over_steps("max", "level")].join(", "),
    );
    assert_eq!(first_row(&desk), "18.0,6.0");
}

#[test]
fn a_bin_of_granules_with_one_step_each_must_be_whole() {
    let desk = Desk::new();
    numbered(&desk, "g%H.nc", r#""2021-03-01", 12, "1h""#, 1);
    mask(&desk, "a", &["2021-03-01T03"]);
    configure(&desk, "{uris: 'g{time:%H}.nc', resample: {freq: 3h}}", "{masks: masks/*.nc}", &over_steps("sum", "v"));
    assert_eq!(first_row(&desk), "12.0");
    std::fs::remove_file(desk.path("g04.nc")).unwrap();
    desk.rhain("run p.yaml").fails(&["2021-03-01T04", "no granule"]);
}

#[test]
fn a_lookahead_is_missing_if_one_variable_lacks_its_granule_and_a_failed_event_is_saved() {
    let desk = Desk::new();
    archive(&desk, "v%d.nc", 2, 0.0, 6);
    desk.eval(r#"open("v01.nc").v.rename("w").to_netcdf("w01.nc")"#);
    mask(&desk, "a", &["2020-01-01T12", "2020-01-01T18"]);
    mask(&desk, "b", &["2020-01-05T12"]);
    let ahead = PEAK.replace("variable: v", "variable: w, footprint: {after: 6h}");
    configure(
        &desk,
        "{uris: ['v{time:%d}.nc', 'w{time:%d}.nc']}",
        "{masks: masks/*.nc}",
        &format!("x: {PEAK}, y: {ahead}"),
    );
    for flags in ["--save-events saved", "--events saved/events.json"] {
        let run = desk.rhain(&format!("run p.yaml --keep-failed {flags}")).fails(&["has no y", "event `b`"]);
        assert_eq!(run.out, "event_key,timesteps_processed,x,y\na,2,18.0,\nb,0,,\n");
    }
}

#[test]
fn a_cropped_file_of_labels_grows_on_the_grid_of_the_granules() {
    let desk = Desk::new();
    archive(&desk, "g%d.nc", 1, 0.0, 6);
    desk.eval(
        r#"let v = open("g01.nc").v; ((v >= 0) & (v.lon == 180)).astype("int32").isel(#{lon: [2, 3]}).rename("n").to_netcdf("labels.nc")"#,
    );
    let wider = PEAK.replace('}', ", footprint: {distance_km: 9000}}");
    configure(&desk, "{uris: g*.nc}", "{labels: labels.nc}", &format!("own: {PEAK}, wider: {wider}"));
    assert_eq!(first_row(&desk), "0.0,18.0");
    configure(&desk, "{uris: g*.nc}", "{labels: labels.nc}", &format!("wider: {wider}"));
    assert_eq!(desk.eval(r#"load_event("p.yaml", 0).collections.c.v.max()"#), "18.0");
}

#[test]
fn a_static_with_one_time_is_a_map_and_a_new_step_is_not_resumed() {
    let desk = Desk::new();
    archive(&desk, "g%d.nc", 1, 0.0, 6);
    desk.eval(r#"(10 + 0 * sample().t2m.isel(#{time: [1]})).rename("limit").to_netcdf("limit.nc")"#);
    let run = |every: &str| {
        let source = "data_source: {collections: {c: {uris: g01.nc}}, static_data: {limit: limit.nc}}";
        let events =
            format!("events: {{detect: {{collection: c, expression: (v > limit) & (v < 15), every: {every}}}}}");
        desk.write("p.yaml", format!("{source}\n{events}\naggregation: {{variables: {{hours: duration_hours}}}}"));
        desk.rhain("run p.yaml -o t.csv --resume").exits(0, &[]);
        desk.read("t.csv")
    };
    assert!(run("6h").ends_with(",1,6.0\n"));
    assert!(run("12h").ends_with(",1,12.0\n"));
}

#[test]
fn labels_with_only_some_steps_and_longitudes_through_360_keep_their_meaning() {
    let desk = Desk::new();
    mask(&desk, "a", &["2021-01-01T00", "2021-01-01T03", "2021-01-01T09", "2021-01-01T15"]);
    assert_eq!(first_row(configure(&desk, "null", "{labels: masks/a.nc}", "hours: duration_hours")), "18.0");
    let closed = r#"field([1, 2, 3], #{dims: ["lon"], coords: #{lon: [0.0, 180.0, 360.0]}})"#;
    assert_eq!(desk.eval(&format!("{closed}.sel(#{{lon: [360.0, 0.0, -180.0]}}).values()")), "[3, 1, 2]");
}

#[test]
fn a_long_table_keeps_its_order_and_one_type_in_each_column() {
    let desk = Desk::new();
    archive(&desk, "g%d.nc", 1, 0.0, 6);
    mask(&desk, "early", &["2020-01-01T06"]);
    mask(&desk, "late", &["2020-01-01T18"]);
    let said = PEAK.replace("temporal_reducer: max", "temporal_reducer: hooks.said");
    configure(&desk, "{uris: g*.nc}", "{masks: masks/*.nc}", &format!("x: {PEAK}, said: {said}"));
    desk.write("hooks.rhai", r#"fn said(steps) { let top = steps.value.max(); if top > 10 { "late" } else { top } }"#);
    // Only the last event has a key and a value that are text, and one in the middle fails.
    let event = |key: Value, mask: &str| json!({"event_key": key, "event_mask_uri": format!("masks/{mask}.nc")});
    let numbered = (0..2500).map(|nth| event(nth.into(), if nth == 1500 { "lost" } else { "early" }));
    desk.write("events.json", numbered.chain([event("last".into(), "late")]).collect::<Value>().to_string());

    let run = "run p.yaml --events events.json -o t.csv --tracks t.geojson --series s.csv --keep-failed";
    desk.rhain(run).fails(&["event `1500`"]);
    let table = desk.read("t.csv");
    let rows = (0..2500).map(|nth| if nth == 1500 { "1500,0,,\n".to_owned() } else { format!("{nth},1,6.0,6.0\n") });
    assert_eq!(table, format!("event_key,timesteps_processed,x,said\n{}last,1,18.0,late\n", String::from_iter(rows)));
    let tracks: Value = serde_json::from_str(&desk.read("t.geojson")).unwrap();
    assert_eq!([&tracks["features"][0]["id"], &tracks["features"][0]["properties"]["said"]], ["0", "6.0"]);
    assert_eq!(desk.read("s.csv").lines().count(), 1 + 2500);
    desk.rhain(&format!("{run} --resume")).fails(&["kept the results of 2500 of 2501"]);
    assert_eq!(desk.read("t.csv"), table);
}

#[test]
fn an_infinite_step_survives_a_resumed_run() {
    let desk = Desk::new();
    archive(&desk, "g%d.nc", 1, 0.0, 6);
    mask(&desk, "a", &["2020-01-01T06"]);
    let steep = PEAK.replace("spatial_func: max", "spatial_func: hooks.steep");
    configure(&desk, "{uris: g*.nc}", "{masks: masks/*.nc}", &format!("x: {steep}"));
    desk.write("hooks.rhai", "fn steep(field) { (1 / field).max() }");
    for flags in ["", "--resume"] {
        desk.rhain(&format!("run p.yaml -o t.csv --series s.csv {flags}")).ok();
        assert_eq!(desk.read("s.csv"), "event_key,time,x\na,2020-01-01T06:00:00,inf\n", "{flags}");
    }
}
