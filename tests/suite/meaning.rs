//! What a field keeps of its units, cells, place and time.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rhain::{Grants, Runtime};

use crate::support::Desk;

const HELPERS: &str = r#"
    fn of(values, units) { field(values, #{dims: ["x"], attrs: #{units: units}}) }
    fn series(values, start, freq, units) {
        field(values, #{dims: ["time"], coords: #{time: date_range(start, values.len(), freq)}, attrs: #{units: units}})
    }
    fn along(dim, labels) { field(labels, #{dims: [dim]}).assign_coords(parse_json(`{"${dim}": ${labels}}`)) }
    fn globe(lat, lon) { along("lat", lat) * 0.0 + along("lon", lon) * 0.0 }
    fn ring(points) { #{type: "Polygon", coordinates: [points]} }
    fn bounded(data, dim, pairs) {
        let ds = data.rename("v").to_dataset();
        ds.bnds = pairs;
        ds[dim] = ds[dim].assign_attrs(#{bounds: "bnds"});
        ds
    }"#;

#[track_caller]
fn gives(desk: &Desk, cases: &[(&str, &str)]) {
    for (code, expected) in cases {
        assert_eq!(desk.eval(&format!("{HELPERS} {code}")), *expected, "{code}");
    }
}

#[track_caller]
fn refuses(desk: &Desk, cases: &[(&str, &str)]) {
    for (code, cause) in cases {
        desk.run(&["eval", &format!("{HELPERS} {code}")]).fails(&[cause]);
    }
}

#[test]
fn arithmetic_gives_the_units_of_its_result() {
    let cases = [
        (r#"of([294.15], "K") - of([20.0], "degC")"#, "1.0 K"),
        (r#"(of([294.15], "K") - of([20.0], "degC")).convert_units("degF")"#, "1.8 degF"),
        (r#"of([1.0], "K").diff("x").sum("x").fillna(2) + of([50.0], "degF")"#, "53.6 degF"),
        (r#"of([1.0], "mm/day") + of([1e-5], "kg m-2 s-1")"#, "1.864 mm/day"),
        (r#"of([NAN], "K").fillna(of([0.0], "degC"))"#, "273.15 K"),
        (r#"select(of([1.0], "km") > of([999.0], "m"), of([1.0], "hPa"), of([1.0], "Pa"))"#, "1.0 hPa"),
        (r#"of([2.0], "kg/kg") * of([3.0], "m/s")"#, "6.0 m s-1"),
        (r#"sqrt(of([3.0], "m/s") ** 2 + square(of([4.0], "m s-1")))"#, "5.0 m s-1"),
        (r#"let t = of([20.0], "degC"); t * (t > 0)"#, "20.0 degC"),
        (r#"of([300.0], "K") - 273.15"#, "26.85 degC"),
        (r#"of([10.0], "degC") * 9 / 5 + 32"#, "50.0 degF"),
        (r#"of([1e-5], "kg m-2 s-1") * 60 * 60 * 24"#, "0.864 kg m-2 d-1"),
        (r#"of([5e4], "Pa") / 100"#, "500.0 hPa"),
        (r#"(of([1.0], "K") + of([3.0], "K")) / 2"#, "2.0 K"),
        (r#"0.25 * of([4.0], "mm") + 0.75 * of([8.0], "mm")"#, "7.0 mm"),
        (r#"of([0.864], "mm/day") / of([1e-5], "kg m-2 s-1")"#, "1.0 1"),
        (r#"of([300.0], "kg m-2") / of([2.0], "m")"#, "150.0 kg m-3"),
        (r#"of([4.0], "mm") * of([50.0], "%") / 100"#, "2.0 mm"),
        (r#"of([280.0], "K") - of([2.0], "degC").assign_attrs(#{long_name: "SST anomalies"})"#, "278.0 K"),
        (r#"series([1.0, 0.0, 0.0, 2.0], "2001-01-01", "1D", "mm/day").isel(#{time: [0, 3]}).sum("time")"#, "3.0 mm"),
        (r#"(series([1.0, 2.0], "2001-01-01", "3h", "mm/h") * 3).sum("time")"#, "9.0 mm"),
        (r#"series([1.0, 2.0], "2001-01-01", "1D", "mm/day").groupby("time.month").mean().sum("month")"#, "1.5 "),
        (r#"let t = of([290.0], "K"); (t + t - t).convert_units("degC")"#, "16.85 degC"),
        (
            r#"of([0.4], "K").assign_attrs(#{cell_methods: "time: standard_deviation"}).convert_units("degC")"#,
            "0.4 degC",
        ),
        (
            r#"series([NAN], "2001-02-01", "MS", "mm/day").fillna(series([28.0], "2001-02-01", "MS", "mm/month"))"#,
            "1.0 mm/day",
        ),
        (r#"of([1.0], "mm") * 1.1"#, "1.1 "),
        (r#"of([0.01], "kg/kg") * 1000"#, "10.0 g kg-1"),
        (r#"of([1.0], "mm") / of([100.0], "mm") * 1000"#, "10.0 1e-3"),
        (r#"(of([0.01], "1") * 1000).convert_units("g/kg")"#, "10.0 g/kg"),
        (r#"series([1.0, 1.0, 1.0], "2001-07-01", "MS", "mm/day").sum("time")"#, "3.0 "),
        (r#"series([1.0, 1.0], "2000-01-01", "YS", "mm/day").sum("time")"#, "2.0 "),
        (
            r#"let rain = |count, start, step| series(arange(0, count).values().map(|it| 1.0), start, step, "mm/h");
            concat([rain.call(8, "2001-01-01", "3h"), rain.call(24, "2001-01-02", "1h")], "time").sum("time")"#,
            "32.0 ",
        ),
        (r#"let t = of([280.0, 282.0], "K"); concat([t - t.mean("x"), t], "x").max("x")"#, "282.0 "),
        (r#"of([1.0], "K") + of([2.0], "m").assign_attrs(#{units: ()})"#, "3.0 "),
        (r#"of([20.0], "degC") + of([50.0], "%")"#, "70.0 "),
        (
            r#"(series([3.0, 1.0], "2001-01-01", "1D", "mm/day") - field(1.0, #{attrs: #{units: "mm"}})).max("time")"#,
            "2.0 mm",
        ),
        (r#"series([1.0, 2.0], "2001-01-01", "3h", "mm/h").sum("time").convert_units("mm")"#, "9.0 mm"),
        (r#"series([1e-5, 1e-5], "2001-01-01", "1D", "kg m-2 s-1").sum("time") * 86400"#, "1.728 kg m-2"),
        (r#"series([1.0, 2.0], "2001-01-01", "1D", "mm/day").resample("MS").sum()"#, "3.0 mm"),
        (r#"series([1.0, 2.0, 3.0], "2001-01-01", "MS", "mm/day").sum("time")"#, "6.0 "),
        (r#"series([31.0, 28.0], "2001-01-01", "MS", "mm/month").convert_units("mm/day").min("time")"#, "1.0 mm/day"),
        (r#"series([1.0, 2.0], "2001-01-01", "1D", "mm/day").isel(#{time: [0, 0, 1]}).sum("time")"#, "4.0 "),
        (
            r#"let rain = series([1.0, 1.0, 1.0, 1.0], "2001-01-01", "1D", "mm/day");
            rain.rolling(#{time: 2}).construct("w", #{stride: 2}).mean("w").sum("time")"#,
            "2.0 ",
        ),
        (
            r#"let times = date_range("2001-01-01", 2, "MS", #{calendar: "360_day"});
            let rain = series([1.0, 1.0], "2001-01-01", "MS", "mm/day").assign_coords(#{time: times});
            rain.groupby("time.month").mean().convert_units("mm/month").min("month")"#,
            "30.0 mm/month",
        ),
        (r#"series([1.0, 3.0], "2001-01-01", "1h", "mm/h").integrate("time")"#, "7200.0 0.0002777777777777778 mm"),
        (r#"sqrt(of([288.0, 292.0], "K").variance("x")).convert_units("degC")"#, "2.0 degC"),
    ];
    let desk = Desk::new();
    for (code, expected) in cases {
        gives(
            &desk,
            &[(&format!("let r = {{ {code} }}; `${{r.round(9).item()}} ${{r.units}}|`"), &format!("{expected}|"))],
        );
    }
}

#[test]
fn what_needs_units_refuses_those_that_a_number_may_have_changed() {
    let rain = r#"import "indices" as i; let pr = series([2e-5, 0.0], "2001-01-01", "1D", "kg m-2 s-1");"#;
    let desk = Desk::new();
    refuses(
        &desk,
        &[
            (&format!(r#"{rain} i::wet_days(pr * 1.1, 1, "2D")"#), "assign_attrs"),
            (r#"import "indices" as i; i::frost_days(series([1.0], "2001-01-01", "1D", "K") + 2)"#, "assign_attrs"),
            (r#"import "thermo" as t; t::saturation_vapor_pressure(of([20.0], "degC") + 2)"#, "assign_attrs"),
            (&format!(r#"{rain} i::wet_days(expm1(log1p(pr)), 1, "2D")"#), "assign_attrs"),
            (r#"of([290.0], "K") + 2 - of([20.0], "degC")"#, "assign_attrs"),
            (r#"concat([of([290.0], "K") * 1.1, of([20.0], "degC") * 1.1], "x")"#, "`degC` against `K`"),
        ],
    );
    let stated = format!(r#"{rain} i::wet_days((pr * 1.1).assign_attrs(#{{units: pr.units}}), 1, "2D").item()"#);
    gives(&desk, &[(&stated, "1.0")]);
}

#[test]
fn cell_methods_tell_what_was_done() {
    let mean = r#"let t = sample().t2m.assign_attrs(#{cell_methods: "time: mean"});"#;
    for (work, methods) in [
        (r#"resample("1D").max()"#, "time: mean time: maximum"),
        (r#"mean("time")"#, "time: mean"),
        ("area_mean()", "time: mean area: mean"),
        (r#"std(["lat", "lon"])"#, "time: mean latitude: longitude: standard_deviation"),
        (r#"quantile(0.9, "time")"#, "none"),
    ] {
        gives(&Desk::new(), &[(&format!(r#"{mean} t.{work}.attrs.get("cell_methods") ?? "none""#), methods)]);
    }
}

#[test]
fn a_store_without_units_compares_later_steps_with_the_first_that_has_some() {
    let desk = Desk::new();
    let append = |day: u32, attrs: &str| {
        let step =
            format!(r#"field([1.0], #{{coords: #{{time: ["2020-01-0{day}"]}}, name: "v", attrs: #{{{attrs}}}}})"#);
        desk.run(&["eval", &format!(r#"{step}.to_zarr("s.zarr", #{{append_dim: "time"}})"#)])
    };
    append(1, "").ok();
    append(2, r#"units: "K""#).ok();
    append(3, r#"units: "degC""#).fails(&["`degC` against `K`"]);
    append(3, r#"units: "kelvin""#).ok();
}

#[test]
fn anomalies_and_temperatures_do_not_mix_in_a_store_unnoticed() {
    let append = |desk: &Desk, day: u32, work: &str| {
        let step = format!(r#"{HELPERS} let t = series([280.0], "2020-01-0{day}", "1D", "K"); ({work}).rename("v")"#);
        desk.run(&["eval", &format!(r#"{step}.to_zarr("s.zarr", #{{append_dim: "time"}})"#)])
    };
    let anomalies = Desk::new();
    append(&anomalies, 1, "t - t").ok();
    append(&anomalies, 2, "t").fails(&["difference of temperatures", "units_metadata"]);
    append(&anomalies, 2, "t - t").ok();

    let temperatures = Desk::new();
    append(&temperatures, 1, "t").ok();
    append(&temperatures, 2, "t - t").fails(&["not marked as one", "units_metadata"]);

    // Arithmetic once left no units.
    let unmarked = Desk::new();
    append(&unmarked, 1, "(t - t).assign_attrs(#{units: (), units_metadata: ()})").ok();
    append(&unmarked, 2, "t - t").ok();
    append(&unmarked, 3, "t - t").ok();
    append(&unmarked, 4, "t").fails(&["difference of temperatures"]);
}

#[test]
fn unlike_things_are_not_added_or_compared() {
    let depth = r#"field(1.0, #{attrs: #{units: "mm"}})"#;
    let rain = |step: &str, units: &str| format!(r#"series([2.0, 0.5], "2001-01-01", "{step}", "{units}")"#);
    let desk = Desk::new();
    refuses(
        &desk,
        &[
            ("sample().t2m + sample().rain", "`K` and `mm`"),
            ("sample().t2m.fillna(sample().rain)", "`K` and `mm`"),
            ("maximum(sample().t2m, sample().rain)", "`K` and `mm`"),
            (&format!("{} > {depth}", rain("1D", "kg m-2 s-1")), "sum it over time"),
            (&format!("{} > {depth}", rain("1h", "mm/day")), "sum it over time"),
            (r#"of([15.0], "degC") + of([2.0], "K")"#, "units_metadata"),
        ],
    );
    let warming = r#"of([2.0], "K").assign_attrs(#{units_metadata: "temperature: difference"})"#;
    gives(
        &desk,
        &[
            (&format!("({} > {depth}).values()", rain("1D", "mm/day")), "[true, false]"),
            (&format!(r#"(of([15.0], "degC") + {warming}).item()"#), "17.0"),
        ],
    );
}

#[test]
fn a_series_holds_one_quantity() {
    let first = r#"standard_name: "air_temperature", cell_methods: "time: mean", positive: "up""#;
    for (later, cause) in [
        (r#"standard_name: "dew_point_temperature""#, Some("standard_name")),
        (r#"cell_methods: "area: mean time: maximum""#, Some("cell_methods")),
        (r#"positive: "down""#, Some("positive")),
        (r#"long_name: "anomaly""#, Some("difference of temperatures")),
        (r#"standard_name: "unknown", long_name: "T", cell_methods: "area: time: mean (interval: 1 hour)""#, None),
    ] {
        let desk = Desk::new();
        let deliver = |day: u32, attrs: &str| {
            let step = format!(r#"series([280.0], "2020-01-0{day}", "1D", "K").assign_attrs(#{{{attrs}}})"#);
            desk.eval(&format!(r#"{HELPERS} {step}.rename("v").to_netcdf("in/{day}.nc")"#));
            desk.rhain("ingest netcdf -i in -t s.zarr --option update=true")
        };
        deliver(1, first).ok();
        let appended = deliver(2, later);
        let joined = desk.run(&["eval", r#"open("in/*.nc")"#]);
        for done in [appended, joined, desk.rhain("ingest netcdf -i in -t new.zarr")] {
            done.exits(cause.map_or(0, |_| 1), cause.as_slice());
        }
    }
}

#[test]
fn daily_maxima_do_not_follow_daily_means() {
    let desk = Desk::new();
    let append = |day: u32, statistic: &str| {
        let hours = format!(
            r#"series([1.0, 2.0], "2020-01-0{day}", "12h", "K").assign_attrs(#{{cell_methods: "time: mean"}})"#
        );
        let daily = format!(r#"{HELPERS} {hours}.resample("1D").{statistic}().rename("v")"#);
        desk.run(&["eval", &format!(r#"{daily}.to_zarr("s.zarr", #{{append_dim: "time"}})"#)])
    };
    append(1, "mean").ok();
    append(2, "max").fails(&["cell_methods"]);
    append(2, "mean").ok();
}

#[test]
fn a_thinned_grid_is_regridded_without_holes() {
    let grid = "let g = globe(arange(0.5, 10).values(), arange(0.5, 360).values()) + 1;";
    let thinned = "g.isel(#{lon: slice(0, 360, 4)})";
    let count = format!(r#"{grid} {thinned}.regrid(g, "conservative").count()"#);
    let total = format!(r#"{grid} {thinned}.regrid(g, "sum").sum().round(6)"#);
    gives(&Desk::new(), &[(&count, "3600"), (&total, "900.0")]);
}

#[test]
fn two_datums_are_two_grids() {
    let less = |code: u32| format!("(sample().t2m.write_crs({code}) - sample().t2m.write_crs(4326)).max()");
    refuses(&Desk::new(), &[(&less(4230), "EPSG:4230 against EPSG:4326")]);
    gives(&Desk::new(), &[(&less(4269), "0.0")]);
}

#[test]
fn a_regridded_wind_does_not_forget_that_it_follows_a_grid() {
    let grid = r#"import "wind" as wind; let places = [1e6, 1.1e6, 1.2e6];
        let g = (along("y", places) * 0 + along("x", places) * 0 + 1).write_crs(3413);
        let moved = |attrs| g.assign_attrs(attrs).regrid(#{lat: [75.5, 76.0], lon: [89.0, 90.0]});"#;
    for wind in [
        r#"moved.call(#{standard_name: "x_wind"}) * 2"#,
        r#"(g.assign_attrs(#{standard_name: "x_wind"}) * 2).regrid(#{lat: [75.5, 76.0], lon: [89.0, 90.0]})"#,
        r#"apply(|it| it * 2, moved.call(#{standard_name: "x_wind", units: "m s-1"}))"#,
    ] {
        refuses(&Desk::new(), &[(&format!("{grid} let u = {wind}; wind::direction(u, u)"), "were regridded")]);
    }
}

#[test]
fn a_raster_keeps_its_units() {
    for driver in ["GTiff", "COG"] {
        let write = format!(r#"sample().t2m.mean("time").to_raster("a.tif", #{{driver: "{driver}"}});"#);
        gives(&Desk::new(), &[(&format!(r#"{write} open("a.tif").band_data.units"#), "K")]);
    }
}

#[test]
fn uneven_steps_do_not_measure_a_length_of_time() {
    let times = r#"["2020-01-01T00", "2020-01-01T06", "2020-01-01T12", "2020-01-01T13", "2020-01-01T19"]"#;
    let mask = format!("(sample().t2m.isel(#{{time: 0..5}}).assign_coords(#{{time: {times}}}) > 0)");
    refuses(&Desk::new(), &[(&format!(r#"label({mask}, #{{min_duration: "30h"}})"#), "uneven")]);
    gives(&Desk::new(), &[(&format!("label({mask}, #{{min_duration: 5}}).max()"), "1")]);
}

#[test]
fn a_store_from_before_bounds_were_kept_takes_fields_that_have_them() {
    let desk = Desk::new();
    desk.eval(r#"sample().t2m.isel(#{time: 0..4}).to_zarr("s.zarr")"#);
    let pairs = r#"field([[-10, 10], [10, 50], [50, 70]], #{dims: ["lat", "nv"]})"#;
    let later = format!(r#"bounded(sample().t2m.isel(#{{time: 4..8}}), "lat", {pairs}).v.rename("t2m")"#);
    let code = format!(r#"{later}.to_zarr("s.zarr", #{{append_dim: "time"}}); open("s.zarr").sizes"#);
    gives(&desk, &[(&code, "#{lat: 3, lon: 4, time: 8}")]);
}

#[test]
fn a_mean_belongs_to_the_period_of_its_bounds() {
    let months = r#"let edges = date_range("2001-01-01", 4, "MS").values();
        let pairs = field([[edges[0], edges[1]], [edges[1], edges[2]], [edges[2], edges[3]]], #{dims: ["time", "nv"]});
        bounded(series([1.0, 2.0, 3.0], "2001-02-01", "MS", "K"), "time", pairs).to_netcdf("a.nc");"#;
    let desk = Desk::new();
    desk.eval(&format!("{HELPERS} {months}"));
    for data in [r#"open("a.nc")"#, r#"(open("a.nc").v * 1).to_dataset()"#] {
        for (work, expected) in [
            (r#"groupby("time.month").mean().month"#, "[1, 2, 3]"),
            (r#"resample("QS").sum().v"#, "[6.0]"),
            (r#"sel(#{time: "2001-02"}).v"#, "[2.0]"),
            (r#"sel(#{time: slice("2001-01-01", "2001-02-28")}).v"#, "[1.0, 2.0]"),
            (r#"sel(#{time: "2001-02-01T00"}).v"#, "1.0"),
            (r#"sel(#{time: ["2001-03", "2001-01"]}).v"#, "[3.0, 1.0]"),
            (r#"sel(#{time: "2001-03-15"}, "nearest").v"#, "3.0"),
            ("time.days_in_month", "[31, 28, 31]"),
        ] {
            gives(&desk, &[(&format!("{data}.{work}.values()"), expected)]);
        }
        for shift in [r#"+ "6h""#, r#"- "1s""#] {
            let shifted = format!("let ds = {data}; ds.assign_coords(#{{time: ds.time {shift}}}).time.month.values()");
            gives(&desk, &[(&shifted, "[1, 2, 3]")]);
        }
    }

    let months = r#"let ds = open("a.nc"); ds.isel(#{time: 0..2}).to_netcdf("1.nc");
        ds.isel(#{time: [2]}).rename(#{bnds: "edges", nv: "two"}).to_netcdf("2.nc");
        series([4.0], "2001-05-01", "MS", "K").rename("v").to_netcdf("3.nc")"#;
    desk.eval(&format!("{HELPERS} {months}"));
    desk.rhain("ingest netcdf -i [12].nc -t s.zarr").ok();
    gives(&desk, &[(r#"open("s.zarr", #{group: "default"}).time.month.values()"#, "[1, 2, 3]")]);
    desk.rhain("ingest netcdf -i [123].nc -t t.zarr").fails(&["no bounds"]);
    refuses(&desk, &[(r#"open("[123].nc")"#, "no bounds")]);
}

#[test]
fn means_are_matched_by_their_periods() {
    let fields = r#"let edges = date_range("2001-01-01", 4, "MS").values();
        let pairs = field([[edges[0], edges[1]], [edges[1], edges[2]], [edges[2], edges[3]]], #{dims: ["time", "nv"]});
        let ends = bounded(series([1.0, 2.0, 3.0], "2001-02-01", "MS", "K"), "time", pairs);
        let starts = bounded(series([1.0, 2.0, 3.0], "2001-01-01", "MS", "K"), "time", pairs);"#;
    let desk = Desk::new();
    for (work, expected) in [
        ("(ends.v - starts.v).values()", "[0.0, 0.0, 0.0]"),
        ("(starts - ends).v.values()", "[0.0, 0.0, 0.0]"),
        (r#"dataset(#{a: ends.v, b: starts.v}).b.sel(#{time: "2001-02"}).values()"#, "[2.0]"),
        (r#"ends.v.idxmax("time").attrs.contains("bounds")"#, "false"),
    ] {
        gives(&desk, &[(&format!("{fields} {work}"), expected)]);
    }
    let by_stamps = format!("{fields} ends.v.isel(#{{time: 0..2}}) - starts.v.isel(#{{time: 1..3}})");
    refuses(&desk, &[(&by_stamps, "different periods")]);
}

#[test]
fn the_cells_that_were_picked_for_stations_match_those_stations_alone() {
    let fields = r#"let at = |values| field(values, #{dims: ["n"]});
        let seen = at.call([1.0, 2.0]).assign_coords(#{lat: at.call([28.0, 55.0]), lon: at.call([10.0, 95.0])});
        let cells = globe([30.0, 60.0], [0.0, 90.0]).sel(#{lat: seen.lat, lon: seen.lon}, "nearest");"#;
    let desk = Desk::new();
    gives(&desk, &[(&format!("{fields} (seen - cells).values()"), "[1.0, 2.0]")]);
    for work in ["seen.isel(#{n: [1, 0]}) - cells", "seen - cells.isel(#{n: [1, 0]})"] {
        refuses(&desk, &[(&format!("{fields} {work}"), "`lat`")]);
    }
}

#[test]
fn polygons_lie_on_a_sphere() {
    let ones = "let g = globe(arange(-89.5, 90).values(), arange(-179.5, 180).values()) + 1;";
    let cells = |shape: &str| format!(r#"{ones} g.zonal({shape}, "count").round(6).item()"#);
    let square = |west: i32| format!("[[[{west}, 0], [{0}, 0], [{0}, 10], [{west}, 10]]]", west + 10);
    let circle = |north: i32, start: i32| {
        format!("{:?}", (0..12).map(|nth| [(start + 30 * nth + 180) % 360 - 180, north]).collect::<Vec<_>>())
    };
    let parts = |a, b| cells(&format!(r#"#{{type: "MultiPolygon", coordinates: [{}, {}]}}"#, square(a), square(b)));
    let desk = Desk::new();
    gives(
        &desk,
        &[
            (&cells("ring([[170, 0], [175, 0], [-175, 0], [-175, 10], [175, 10], [170, 10]])"), "150.0"),
            (&cells("ring([[170, 0], [190, 0], [190, 10], [170, 10]])"), "200.0"),
            (&cells("ring([[-180, -10], [180, -10], [180, 10], [-180, 10]])"), "7200.0"),
            (&cells("ring([[0, 80], [90, 80], [180, 80], [-90, 80]])"), "3600.0"),
            (&cells("ring([[0, 0], [10, 10], [10, 0], [0, 10]])"), "50.0"),
            (
                &cells(&format!(r#"#{{type: "Polygon", coordinates: [{}, {}]}}"#, circle(60, -180), circle(80, 30))),
                "7200.0",
            ),
            (
                &cells(&format!(r#"#{{type: "Polygon", coordinates: [{}, {}]}}"#, circle(-20, 0), circle(30, 0))),
                "18000.0",
            ),
            (&parts(0, 5), "150.0"),
            (&parts(175, -180), "150.0"),
        ],
    );
    refuses(&desk, &[(&cells("ring([[172, 0], [-175, 0], [-175, 10], [172, 10]])"), "date line")]);
    refuses(&desk, &[(&cells("ring([[170, 0], [170, 10], [-170, 10], [-170, 0]])"), "date line")]);
    let scribble = "let points = []; for nth in 0..9000 { points.push([sin(nth * nth), cos(nth * 7.0)]); }";
    refuses(&desk, &[(&format!("{scribble} {}", cells("ring(points)")), "cross each other")]);
}

#[test]
fn cell_sizes_last_through_work_on_a_dataset() {
    let desk = Desk::new();
    let measured = r#"let ds = dataset(#{v: globe([0.0, 1], [0.0, 1]) + along("lat", [0.0, 1]) * 10});
        ds.a = (9 - 0.8 * ds.v).assign_attrs(#{units: "m2"});
        ds.v = ds.v.assign_attrs(#{cell_measures: "area: a"});"#;
    for work in ["ds * 1", "ds.assign(#{v: ds.v * 1})", r#"concat([ds, ds], "m")"#, r#"ds.rename(#{a: "b"})"#] {
        gives(&desk, &[(&format!("{measured} ({work}).v.area_mean().max().round(9)"), "1.0")]);
    }
    gives(&desk, &[(&format!(r#"{measured} ds.area_mean().v.attrs.contains("cell_measures")"#), "false")]);
    gives(&desk, &[(&format!("{measured} (ds.v.isel(#{{lon: 0}}) * 0 + ds.v).area_mean().item().round(9)"), "1.0")]);
    let caps = "let caps = globe(arange(-85.0, 90, 10).values(), [0.0, 180]).isel(#{lat: [0, 17]});";
    let share = "round(caps.coarsen(#{lat: 2}).mean().cell_areas().sum() / caps.cell_areas().sum(), 9)";
    gives(&desk, &[(&format!("{caps} {share}"), "1.0")]);
    let bands = r#"let pairs = field([[-90, 30], [30, 90]], #{dims: ["lat", "nv"]});
        let v = bounded(globe([0.0001, 60], [0.0, 90]) + along("lat", [0.0001, 60]), "lat", pairs).v;"#;
    for work in ["v.assign_coords(#{lat: v.lat.round(2)})", r#"v.mean("lon")"#, "v.isel(#{lon: 1})"] {
        gives(&desk, &[(&format!("{bands} {work}.area_mean().item().round(3)"), "15.0")]);
    }
    let cyclic = "globe([-45.0, 45], [0.0, 120, 240, 360])";
    for part in ["0..4", "1..4", "0..3"] {
        gives(&desk, &[(&format!("round({cyclic}.isel(#{{lon: {part}}}).cell_areas().sum() / 1e12)"), "510.0")]);
    }
}

#[test]
fn longitude_is_a_circle() {
    let row = r#"let v = along("lon", [170.0, 175.0, -180.0, -175.0]) * 0 + 1;"#;
    gives(
        &Desk::new(),
        &[
            (&format!(r#"{row} v.integrate("lon").item()"#), "15.0"),
            (&format!("{row} v.coarsen(#{{lon: 4}}).mean().lon.item()"), "177.5"),
        ],
    );
}

#[test]
fn places_and_names_are_compared() {
    let stations = r#"let at = |names, values| field(values, #{dims: ["n"]}).assign_coords(#{site: field(names, #{dims: ["n"]})});
        let a = at.call(["hill", "port"], [1, 2]);"#;
    let zone =
        |code| format!(r#"sample().t2m.assign_coords(#{{crs: field(0, #{{attrs: #{{epsg_code: "EPSG:{code}"}}}})}})"#);
    let levels = |units, label| format!(r#"field([1.0], #{{coords: #{{p: of([{label}], "{units}")}}}})"#);
    let heights = r#"let t = sample().t2m; merge([t.assign_coords(#{height: 2}), t.rename("u").assign_coords(#{height: 10}), t.rename("p")])
        .to_netcdf("h.nc"); let ds = open("h.nc"); [ds.t2m.height.item(), ds.u.height.item(), "height_2" in ds.t2m, "height" in ds.p]"#;
    let desk = Desk::new();
    gives(
        &desk,
        &[
            (&format!(r#"{stations} (a - at.call(["port", "hill"], [2, 1])).values()"#), "[0, 0]"),
            (&format!("({} - {}).max()", zone(32632), zone(25832)), "0.0"),
            (&format!("({} - {}).max()", levels("hPa", 850.0), levels("Pa", 85000.0)), "0.0"),
            (heights, "[2, 10, false, false]"),
        ],
    );
    refuses(
        &desk,
        &[
            (&format!(r#"{stations} a - at.call(["port", "lake"], [2, 1])"#), "`site`"),
            (&format!("{} - {}", zone(32632), zone(32633)), "CRS"),
            (&format!("{} - {}", levels("hPa", 1000.0), levels("m", 1000.0)), "units"),
        ],
    );
}

/// Datasets with `v` on rows `j` and columns `i`, of every kind of grid.
const GRIDS: [&str; 5] = [
    // Uneven, and nothing but labels.
    r#"globe([-70.0, -52, -33, -12, 0, 7, 30, 61], [170.0, 176, -179, -170, -150, -120]).rename("v").to_dataset()"#,
    r#"bounded(globe([1.0, 12, 15, 42, 48, 60, 61, 70], [0.0, 10, 20, 30, 40, 50]), "lat", field(
        [[0, 10], [10, 14], [14, 40], [40, 47], [47, 55], [55, 60.5], [60.5, 65], [65, 80]], #{dims: ["lat", "nv"]}))"#,
    r#"let ds = globe(arange(-4.0, 4).values(), arange(0.0, 6).values()).rename("v").to_dataset();
        ds.pole = field(0, #{attrs: #{grid_mapping_name: "rotated_latitude_longitude", grid_north_pole_latitude: 40, grid_north_pole_longitude: -170}});
        ds.v = ds.v.assign_attrs(#{grid_mapping: "pole"}); ds"#,
    r#"let j = field(arange(0.0, 8).values(), #{dims: ["j"]}); let i = field(arange(0.0, 6).values(), #{dims: ["i"]});
        (j * i).assign_coords(#{nav_lat: 20 + j * j + 0.3 * i, nav_lon: 170 + j * 0.2 + i * i}).rename("v").to_dataset()"#,
    r#"let ds = globe(arange(-4.0, 4).values(), arange(0.0, 6).values()).rename("v").to_dataset();
        ds.area = (ds.lat * ds.lat + ds.lon + 1).assign_attrs(#{units: "km2"});
        ds.v = ds.v.assign_attrs(#{cell_measures: "area: area"}); ds"#,
];

fn some_of(len: usize) -> impl Strategy<Value = Vec<usize>> {
    prop::sample::subsequence((0..len).collect::<Vec<_>>(), 1..=len)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 80, rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_selection_or_file_changes_a_cells_area_place_or_units(
        grid in prop::sample::select(&GRIDS[..]),
        rows in some_of(8),
        columns in some_of(6),
        reverses: bool,
        way in 0..3,
        format in prop::sample::select(&[("netcdf", "nc"), ("zarr", "zarr")][..]),
    ) {
        let desk = Desk::new();
        let rows: Vec<usize> = if reverses && way < 2 { rows.into_iter().rev().collect() } else { rows };
        let [whole, part] = ["whole.nc".to_owned(), format!("part.{}", format.1)].map(|name| desk.path(&name));
        let taken = [
            "ds.isel(picks).v",
            "(ds.v - ds.v + ds.v).isel(picks)",
            "ds.v.where(is_kept.call(0) & is_kept.call(1), (), #{drop: true})",
        ];
        let code = format!(
            r#"{HELPERS}
            let made = {{ {grid} }};
            made.v = made.v.assign_attrs(#{{units: "m s-1"}});
            made.to_netcdf({whole:?});
            let ds = open({whole:?});
            let dims = ds.v.dims;
            let wanted = [{rows:?}, {columns:?}];
            let picks = #{{}};
            for (dim, nth) in dims {{ picks[dim] = wanted[nth]; }}
            let is_kept = |nth| field(arange(ds.v.shape[nth]).values(), #{{dims: [dims[nth]]}}).isin(wanted[nth]);
            let part = {};
            part.rename("v").to_{}({part:?});
            let areas = ds.cell_areas().isel(picks).values();
            for found in [part, open({part:?}).v] {{
                assert_close(field(found.cell_areas().values()) / field(areas), field(areas) * 0 + 1);
                assert(found.units == "m s-1");
                assert(("pole" in found) == ("pole" in ds));
                for name in ["lat", "lon", "nav_lat", "nav_lon"].filter(|name| name in ds) {{
                    assert(found[name].values() == ds.isel(picks)[name].values());
                }}
            }}"#,
            taken[way as usize], format.0,
        );
        let outcome = Runtime::new(Grants::everything(), None).unwrap().eval::<()>(&code);
        prop_assert!(outcome.is_ok(), "{}", outcome.unwrap_err());
    }
}
