use serde_json::json;

use crate::support::{Desk, Finished};

/// Each period's cells hold its day of the month plus 100 once there is a `revised.txt`. With `fail-ID.txt` it throws.
pub const SOURCE: &str = r#"
const MAX_CONCURRENCY = 3;
const COMMIT_BATCH_SIZE = 2;
fn probe() { #{shape: [2, 2], crs: 4326, nodata: -9} }
fn periods(start, end) { period_ids(start, min(time(end), time("2024-01-20")), "daily") }
fn fetch_period(id) {
    print(`fetch ${id}`);
    if exists(`fail-${id}.txt`) { throw "the server is down"; }
    if exists(`hang-${id}.txt`) { sleep(200); }
    let value = time(id).day + if exists("revised.txt") { 100 } else { 0 };
    field([[value, value], [value, -9]], #{dims: ["lat", "lon"], coords: #{lat: [1.5, 0.5], lon: [0.5, 1.5]}})
}
fn close() { print("closed"); }
"#;

pub fn instance(template: &str) -> Desk {
    let desk = Desk::new();
    let config = "data_dir: ${PLACE:-data}\nplugins_dir: plugins\nextent: {bbox: [0, 0, 2, 2]}\npermissions: {read: \
                  ['*.txt', '*.nc']}\n";
    desk.write("climate-service.yaml", config).write("plugins/src.rhai", SOURCE);
    let defaults =
        [("ingestion", "{plugin: src}"), ("sync", "{kind: temporal, execution: append}"), ("period_type", "daily")];
    let more: String = defaults
        .iter()
        .filter(|(key, _)| !template.contains(&format!("{key}:")))
        .map(|(key, value)| format!("{key}: {value}, "))
        .collect();
    desk.write("plugins/datasets/d.yaml", format!("- {{id: d, name: D, variable: v, {more}{template}}}"));
    desk
}

pub fn values(desk: &Desk) -> String {
    desk.eval(r#"open("data/d.zarr").v.mean(["y", "x"]).astype("int").values()"#)
}

/// The days that a run fetched.
pub fn fetched(run: &Finished) -> Vec<u32> {
    let mut days: Vec<u32> =
        run.err.lines().filter_map(|line| line.strip_prefix("fetch 2024-01-")?.parse().ok()).collect();
    days.sort();
    days
}

pub fn ingest(desk: &Desk, first: u32, last: u32, flags: &str) -> Finished {
    desk.rhain(&format!("datasets ingest d --start 2024-01-{first:02} --end 2024-01-{last:02} {flags}"))
}

#[test]
fn ingest_fetches_only_what_is_lacking_and_puts_it_in_order() {
    let desk = instance("units: mm");
    assert_eq!(fetched(&ingest(&desk, 4, 6, "").exits(0, &["closed"])), [4, 5, 6]);
    assert_eq!(fetched(&ingest(&desk, 2, 7, "").exits(0, &[])), [2, 3, 7]);
    assert_eq!(fetched(&ingest(&desk, 2, 7, "").exits(0, &[])), [0; 0]);
    assert_eq!(values(&desk), "[2, 3, 4, 5, 6, 7]");
    assert_eq!(
        desk.eval(r#"let v = open("data/d.zarr").v; [v.dims, v.units, v.count()]"#),
        r#"[["time", "y", "x"], "mm", 18]"#
    );
    let extent = json!({"spatial": {"xmin": 0.0, "ymin": 0.0, "xmax": 2.0, "ymax": 2.0}, "temporal": {"start": "2024-01-02", "end": "2024-01-07"}});
    assert_eq!(desk.rhain("datasets show d").json()["extent"], extent);
    ingest(&desk, 25, 26, "").fails(&["no data"]);
    ingest(&desk, 5, 4, "").exits(2, &["before the start"]);
    desk.rhain("datasets show ../d").exits(2, &["no dataset"]);
}

#[test]
fn a_failed_fetch_or_overwrite_keeps_what_was_stored() {
    let desk = instance("");
    desk.write("fail-2024-01-04.txt", "");
    ingest(&desk, 1, 6, "").fails(&["2024-01-04", "src.rhai:8", "the server is down", "closed"]);
    assert_eq!(values(&desk), "[1, 2, 3]");
    let before = desk.write("revised.txt", "").instance_data();
    ingest(&desk, 2, 6, "--overwrite").fails(&["2024-01-04"]);
    assert!(desk.instance_data() == before);
    desk.remove("fail-2024-01-04.txt");
    ingest(&desk, 2, 4, "--overwrite").ok();
    assert_eq!(values(&desk), "[102, 103, 104]");
}

#[test]
fn a_killed_ingest_does_not_fetch_a_committed_period_again() {
    let desk = instance("");
    desk.write("hang-2024-01-06.txt", "");
    let words = ["datasets", "ingest", "d", "--start", "2024-01-01", "--end", "2024-01-08"];
    let mut killed = desk.command(&words).stderr(std::process::Stdio::null()).spawn().unwrap();
    while !desk.path("data/d.zarr/.rhain/runs/000002.json").exists() {
        assert!(killed.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    desk.run(&words).fails(&["another writer"]);
    killed.kill().and_then(|()| killed.wait()).unwrap();
    assert_eq!(fetched(&desk.remove("hang-2024-01-06.txt").run(&words).exits(0, &[])), [5, 6, 7, 8]);
    assert_eq!(values(&desk), "[1, 2, 3, 4, 5, 6, 7, 8]");
}

#[test]
fn sync_follows_the_templates_kind() {
    let available = "kind: temporal, execution: append, availability: {latest_available_function: mine.limit}";
    for (sync, end, [action, reason, source], days, stored) in [
        (
            "kind: temporal, execution: append",
            "04",
            ["append", "new_periods_available_for_append", "request"],
            &[3, 4][..],
            "[1, 2, 103, 104]",
        ),
        ("kind: temporal, execution: append", "02", ["no_op", "no_new_period", "request"], &[], "[1, 2]"),
        (
            "kind: temporal, execution: append, provisional_periods: 1",
            "03",
            ["append", "new_periods_available_for_append", "request"],
            &[2, 3],
            "[1, 102, 103]",
        ),
        (
            "kind: temporal, provisional_periods: 1",
            "02",
            ["append", "provisional_periods_to_refetch", "request"],
            &[2],
            "[1, 102]",
        ),
        (
            available,
            "09",
            ["append", "new_periods_available_for_append", "request_clamped_by_availability"],
            &[3],
            "[1, 2, 103]",
        ),
        ("kind: temporal", "03", ["rematerialize", "new_periods_available", "request"], &[1, 2, 3], "[101, 102, 103]"),
        ("kind: release", "03", ["rematerialize", "new_release_available", "request"], &[1, 2, 3], "[101, 102, 103]"),
        ("kind: static", "09", ["not_syncable", "static_dataset", "current_coverage"], &[], "[1, 2]"),
    ] {
        let desk = instance(&format!("sync: {{{sync}}}"));
        desk.write("plugins/mine.rhai", r#"fn limit(template, end) { "2024-01-03" }"#)
            .rhain("datasets sync d")
            .fails(&["no data yet"]);
        ingest(&desk, 1, 2, "").ok();
        let plan = desk.write("revised.txt", "").rhain(&format!("datasets sync d --end 2024-01-{end} --plan")).json();
        assert_eq!([&plan["action"], &plan["reason"], &plan["target_end_source"]], [action, reason, source], "{sync}");
        assert_eq!(fetched(&desk.rhain(&format!("datasets sync d --end 2024-01-{end}")).exits(0, &[])), days, "{sync}");
        assert_eq!(values(&desk), stored, "{sync}");
    }
    let desk = instance("");
    ingest(&desk, 18, 18, "").ok();
    let plan = desk.rhain("datasets sync d --plan").json();
    assert_eq!(
        [&plan["target_end"], &plan["target_end_source"], &plan["delta_start"]],
        ["2024-01-20", "plugin_availability", "2024-01-19"]
    );
}

#[test]
fn a_source_that_forgets_its_past_does_not_cost_the_store_its_own() {
    let desk = instance("sync: {kind: temporal}");
    ingest(&desk, 1, 3, "").ok();
    desk.write("revised.txt", "")
        .write("plugins/src.rhai", SOURCE.replace("period_ids(start,", r#"period_ids("2024-01-03","#));
    desk.rhain("datasets sync d --end 2024-01-04").ok();
    assert_eq!(values(&desk), "[1, 2, 103, 104]");
}

#[test]
fn a_source_that_does_not_fit_is_refused() {
    for (template, [old, new], words) in [
        ("", ["crs: 4326", "crs: 32736"], &["EPSG:32736", "latitudes and longitudes"][..]),
        ("source_crs: 32736", ["", ""], &["EPSG:32736", "EPSG:4326"]),
        ("", ["[1.5, 0.5]", "[8400500, 8400000]"], &["projected"]),
        ("", ["shape: [2, 2]", "shape: [2, 3]"], &["probe()", "2024-01-01"]),
        ("", ["lon: [0.5,", "lon: [value / 2,"], &["grids differ", "2024-01-02"]),
        ("", ["1.5]}})", r#"1.5]}}).expand_dims(#{time: ["2023-05-05"]})"#], &["2023-05-05", "2024-01-01"]),
        ("extents: {spatial: {bbox: [10, 0, 20, 5]}}", ["", ""], &["does not overlap"]),
        ("transforms: [kelvin_to_celcius]", ["", ""], &["did you mean `kelvin_to_celsius`", "d.yaml:1"]),
        ("transforms: [src.fetch_period]", ["print(`fetch ${id}`);", r#"read_text("fail.txt");"#], &["--allow-read"]),
        ("", [r#""revised.txt""#, r#""climate-service.yaml""#], &["--allow-read"]),
    ] {
        let desk = instance(template);
        desk.write("plugins/src.rhai", SOURCE.replacen(old, new, 1)).write("fail.txt", "");
        ingest(&desk, 1, 2, "").fails(words);
        assert!(!desk.path("data/d.zarr").exists(), "{template} {new}");
    }
}

#[test]
fn a_source_in_another_system_is_reprojected_onto_one_grid() {
    let source = r#"
        fn periods(start, end) { period_ids(start, end, "daily") }
        fn fetch_period(id) {
            let step = if time(id).day == 1 { 10000 } else { 5000 };
            let axes = #{y: arange(50000 + step / 2, 150000, step), x: arange(200000 + step / 2, 300000, step)};
            let row = axes.x.values();
            let cells = field(row.map(|each| axes.x.values()), #{dims: ["y", "x"], coords: axes});
            (cells * 0 + step).assign_attrs(#{units: "UNITS"})
        }"#;
    for (units, check, expected) in [("m", "mean", "[10000.0, 5000.0]"), ("people", "sum", "[1000000.0, 2000000.0]")] {
        let desk = instance("source_crs: 32631");
        desk.write("plugins/src.rhai", source.replace("UNITS", units));
        ingest(&desk, 1, 1, "").ok();
        desk.rhain("datasets sync d --end 2024-01-02").ok();
        let stored = r#"open("data/d.zarr").v"#;
        assert_eq!(desk.eval(&format!(r#"{stored}.{check}(["y", "x"]).round(3).values()"#)), expected);
        for (axis, middle) in [("x", 0.754), ("y", 0.904)] {
            let miss = format!("abs({stored}.{axis}.where({stored}.notnull()).mean() - {middle})");
            assert_eq!(desk.eval(&format!("{miss} < 0.05")), "true");
        }
    }
}

#[test]
fn a_function_writes_files_and_transforms_run_in_order() {
    let transforms = "[{function: mine.scale, params: {by: 2}}, open_climate_service.transforms.kelvin_to_celsius]";
    let desk = instance(&format!(
        "period_type: dekadal, transforms: {transforms}, ingestion: {{function: mine.get, default_params: {{base: \
         140}}}}"
    ));
    desk.write("plugins/mine.rhai", r#"
        fn scale(ds, template, params) { ds * params.by }
        fn get(request) {
            for id in period_ids(request.start, request.end, "dekadal") {
                let coords = #{valid_time: [time(id) + "2D"], latitude: [0.5], longitude: [0.5]};
                let v = field([[[request.base + time(id).day]]], #{dims: ["valid_time", "latitude", "longitude"], coords: coords, name: "v"});
                v.to_netcdf(`${request.dirname}/${request.prefix}${id}.nc`);
            }
        }"#);
    desk.rhain("datasets ingest d --start 2024-01-15 --end 2024-02").ok();
    assert_eq!(
        desk.eval(r#"let v = open("data/d.zarr").v; [v.time.day.values(), v.squeeze().round(2).values(), v.units]"#),
        r#"[[11, 21, 1, 11, 21], [28.85, 48.85, 8.85, 28.85, 48.85], "degC"]"#
    );
    desk.rhain("process run resample --arg source_dataset_id=d --arg frequency=MS --arg method=sum --arg start=2024")
        .ok();
    assert_eq!(desk.eval(r#"open("data/d_ms_sum.zarr").v.round(2).item()"#), "86.55");
}

#[test]
fn templates_override_built_ins_and_lags_count_back_from_today() {
    let lagged = "open_climate_service.providers.availability.lagged_latest_available";
    let desk = instance(&format!(
        "sync: {{kind: temporal, availability: {{latest_available_function: {lagged}, lag_days: 5}}}}"
    ));
    desk.write("plugins/src.rhai", SOURCE.replace("2024-01-20", "2999"));
    desk.write(
        "plugins/datasets/d.yaml",
        desk.read("plugins/datasets/d.yaml").replace("id: d,", "id: chirps3_precipitation_daily,"),
    );
    desk.rhain("datasets ingest chirps3_precipitation_daily --start 2024-01-01 --end 2024-01-01").ok();
    let target = desk.rhain("datasets sync chirps3_precipitation_daily --plan").json()["target_end"].take();
    assert!(["5", "6"].contains(&desk.eval(&format!("to_int((now() - time({target})) / 86400)")).as_str()));
    assert_eq!(desk.rhain("datasets list --json").json()[0]["dataset_name"], "D");
    desk.write("plugins/datasets/again.yaml", desk.read("plugins/datasets/d.yaml"))
        .rhain("check climate-service.yaml")
        .fails(&["again.yaml", "d.yaml"]);
}

#[test]
fn the_example_instance_runs_with_one_command() {
    let desk = Desk::new();
    let run = std::process::Command::new("sh")
        .arg(desk.copy("examples/service", ".").path("run.sh"))
        .env("RHAIN", env!("CARGO_BIN_EXE_rhain"))
        .env("DATA_DIR", "fresh")
        .output()
        .unwrap();
    let printed = String::from_utf8(run.stdout).unwrap();
    let told = String::from_utf8(run.stderr).unwrap();
    let summary = "coverage: 6 of 6 values, for 2 of 2 districts and 3 periods from 202401 to 202403, each the sum over its time\n";
    assert!(run.status.success() && told == summary, "{told}");
    assert!(
        printed.contains("\"days\": 91") && printed.contains("rain_ms_sum") && printed.contains("\n202403,south,"),
        "{printed}"
    );
}
