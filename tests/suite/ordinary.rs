//! Files as people save them, and disks and pipes as they fail.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::limits::run_after;
use crate::support::{Desk, Finished};

const RUN: &str = "run pipeline.yaml --events data/events.json";

fn storms() -> Desk {
    let desk = Desk::new();
    for name in ["pipeline.yaml", "hooks.rhai", "make_data.rhai"] {
        desk.write(name, std::fs::read(crate::support::in_project("examples/zagg").join(name)).unwrap());
    }
    desk.rhain("run make_data.rhai").ok();
    desk
}

/// With a byte-order mark, CRLF and empty lines, as from an editor on Windows.
fn save_again(desk: &Desk, name: &str) {
    desk.write(name, format!("\u{feff}\r\n{}\r\n\r\n", desk.read(name).replace('\n', "\r\n\r\n")));
}

/// The storms, with these `variables` to aggregate.
fn aggregate(desk: &Desk, variables: &str) -> Finished {
    let head = "pipeline: {type: temporal}\ndata_source: {collections: [hourly]}\n";
    desk.write("pipeline.yaml", format!("{head}{variables}")).rhain(&format!("{RUN} --output out.csv"))
}

#[test]
fn a_pipeline_saved_on_windows_in_a_folder_with_accents_gives_the_same_table() {
    let desk = storms();
    let expected = desk.rhain(RUN).ok();
    ["pipeline.yaml", "hooks.rhai", "data/events.json"].into_iter().for_each(|name| save_again(&desk, name));
    std::fs::create_dir(desk.path("Été 2020")).unwrap();
    for name in ["pipeline.yaml", "hooks.rhai", "data"] {
        std::fs::rename(desk.path(name), desk.path("Été 2020").join(name)).unwrap();
    }
    assert_eq!(desk.run(&["run", "Été 2020/pipeline.yaml", "--events", "Été 2020/data/events.json"]).ok(), expected);
}

#[test]
fn an_instance_saved_on_windows_gives_the_same_totals() {
    let totals = |change: fn(&Desk)| {
        let desk = Desk::new();
        change(desk.copy("examples/service", "."));
        desk.rhain("datasets ingest rain --start 2024-01-01 --end 2024-01-31").ok();
        let process = "process run aggregate_to_chap_csv --arg dataset_id=rain --arg geometries=districts.geojson";
        desk.rhain(&format!("{process} --arg period_type=month --arg temporal_method=sum")).ok()
    };
    let on_windows = |desk: &Desk| {
        let template = "plugins/datasets/local.yaml";
        desk.write(template, desk.read(template).replace(": 3\n", ": \"3\"\n").replace("2024-03", "'2024-03'"));
        for name in ["climate-service.yaml", "districts.geojson", template, "plugins/sources/showers.rhai"] {
            save_again(desk, name);
        }
    };
    assert_eq!(totals(on_windows), totals(|_| {}));
}

#[test]
fn merge_keys_apply_as_in_pyyaml() {
    let desk = storms();
    let plain = "aggregation:\n  variables:
    première: {variable: SLP, collection: hourly, spatial_func: min, temporal_reducer: max, mask: full, negate: true}
    850: {variable: T2M, collection: hourly, spatial_func: min, temporal_reducer: min, mask: full, negate: false}
    z: {variable: T2M, collection: hourly, spatial_func: min, temporal_reducer: max, mask: full}";
    aggregate(&desk, plain).ok();
    let expected = desk.read("out.csv");
    let merged = "shared:
  - &hourly {collection: hourly, variable: T2M}
  - &whole {mask: full, variable: SLP}
  - &lowest {<<: *hourly, spatial_func: min}
  - &ever {<<: *whole, temporal_reducer: max}
  - &first {première: {<<: [*ever, *lowest], negate: yes}}
aggregation:\n  variables:
    <<: *first
    850: {<<: [*lowest, *ever], temporal_reducer: min, negate: No}
    z: {<<: [*lowest, *ever]}";
    std::fs::remove_dir_all(desk.path("out.csv.status")).unwrap();
    aggregate(&desk, merged).ok();
    assert_eq!(desk.read("out.csv"), expected);
}

#[test]
fn what_is_ambiguous_or_misspelt_is_named() {
    let desk = storms();
    let with = |more: &str| {
        let attribute = "variable: SLP, collection: hourly, spatial_func: min, temporal_reducer: min, mask: full";
        aggregate(&desk, &format!("aggregation:\n  variables:\n    1: {{{attribute}{more}}}"))
    };
    with(", variable: T2M").fails(&["pipeline.yaml", "duplicate", "variable"]);
    with("}\n    '1': {mask: full").fails(&["`1` occurs twice"]);
    with(", a: &x 1, b: &x 2").fails(&["pipeline.yaml", "`&x` is defined twice"]);
    with(", params: !include more.yaml").fails(&["pipeline.yaml", "`!include`"]);
    with(", negate: 'no'").fails(&["negate", "without quotes"]);
    with(", params: {factor: 1,5}").fails(&["pipeline.yaml:5:", "a comma splits a number"]);
    with(", params: {a: 3,600, b: 1}").fails(&["a comma splits a number"]);
    with(", params: {a: [1,5], b: 1,850: 2}").ok();
    desk.rhain("eval 1 --arg a=1 --arg-json a=2").exits(2, &["`a` is given twice"]);
    with(", reducer: min").fails(&["`reducer`", "did you mean `temporal_reducer`"]);
    with(", negat: true").fails(&["`negat`", "did you mean `negate`", "pipeline.yaml:5:"]);
    for (key, value) in [("scale", "3600"), ("invert", "true"), ("region", "ocean"), ("levels", "[850]")] {
        with(&format!(", {key}: {value}")).fails(&[&format!("`{key}`"), "pipeline.yaml:5:", "make it a comment"]);
    }
    with(", source: table 2 of the report").exits(0, &["`source` is ignored"]);
    desk.run(&["eval", r#"parse_json(`[{"id": 1, "id": 2}]`)"#]).fails(&["`id` occurs twice", "column"]);
}

#[test]
fn event_keys_may_be_numbers_or_dates_and_never_run_as_formulas() {
    let desk = storms();
    let run = |keys: &[&str]| {
        let rest = "event_mask_uri: anna.nc, collection_uris: {hourly: weather.*.nc}";
        desk.write(
            "data/events.json",
            keys.iter().map(|key| format!("- {{event_key: {key}, {rest}}}\n\n")).collect::<String>(),
        );
        let attribute = "{variable: SLP, collection: hourly, spatial_func: min, temporal_reducer: min, mask: full}";
        aggregate(&desk, &format!("aggregation: {{variables: {{'@low': {attribute}}}}}"))
    };
    run(&["12", "007", "2020-06-01", "'2020-06-02'", "Zoë B", "=1+1", "no"]).ok();
    let table = desk.read("out.csv");
    let keys: Vec<&str> = table.lines().skip(1).map(|line| line.split(',').next().unwrap()).collect();
    assert_eq!(keys, ["12", "007", "2020-06-01", "2020-06-02", "Zoë B", "'=1+1", "no"]);
    assert!(table.contains(",'@low"), "{table}");
    let spelt = ["2020.10", "2020.1", "12E3", "1.5", "123456789012345678901.0"];
    let keys = || {
        desk.read("out.csv").lines().skip(1).map(|line| line.split(',').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    run(&[&spelt[..], &["0x1F"]].concat()).ok();
    assert_eq!(keys(), [&spelt[..], &["0x1F"]].concat());
    let rest = r#""event_mask_uri": "anna.nc", "collection_uris": {"hourly": "weather.*.nc"}"#;
    let spelt = [&spelt[..], &["123456789012345678901"]].concat();
    desk.write(
        "data/events.json",
        String::from_iter(spelt.iter().map(|key| format!("{{\"event_key\": {key}, {rest}}}\n"))),
    );
    desk.rhain(&format!("{RUN} --output out.csv")).ok();
    assert_eq!(keys(), spelt);
    desk.write("data/events.json", b"[{\"event_key\": \"Zo\xeb\"}]").rhain(RUN).fails(&["events.json", "UTF-8"]);
    desk.write("data/events.json", b"[{\"event_mask_uri\": \"\xe9t\xe9\"}]")
        .rhain(RUN)
        .fails(&["events.json", "UTF-8"]);
    run(&["12", "'12'"]).fails(&["`12` occurs twice"]);
    assert_eq!(desk.eval(r#"[#{a: "+A1", b: -1}].csv_text()"#), "a,b\n'+A1,-1");
}

#[test]
fn a_misspelt_name_is_named_where_a_default_would_stand_in_for_it() {
    let desk = storms();
    let run = |source: &str, event: &str| {
        let attribute = "{variable: SLP, collection: hourly, spatial_func: min, temporal_reducer: min, mask: full}";
        let source = format!("{{collections: {{hourly: {{uris: data/weather.*.nc}}}}, {source}}}");
        desk.write("pipeline.yaml", format!("data_source: {source}\naggregation: {{variables: {{low: {attribute}}}}}"));
        desk.write("data/events.json", format!("- {{event_key: a, event_mask_uri: anna.nc, {event}}}")).rhain(RUN)
    };
    assert!(
        !run("cell_areas: auto", "name: Anna, collection_uris: {daily: a.nc}").exits(0, &[]).err.contains("warning")
    );
    run("", "collection_uris: {Hourly: a.nc}").fails(&["`Hourly`", "did you mean `hourly`"]);
    run("cell_areas: auto", "static_uris: {cell_area: a.nc}").fails(&["`cell_area`", "did you mean `cell_areas`"]);
    run("static_data: {cell_area: a.nc}", "").fails(&["static_data", "did you mean `cell_areas`"]);
    run("", "statics: {cell_areas: a.nc}").fails(&["`statics`", "did you mean `static_uris`"]);
}

#[test]
fn a_template_s_ignored_keys_are_named() {
    let desk = Desk::new();
    desk.copy("examples/service", ".");
    assert_eq!(desk.rhain("check climate-service.yaml").exits(0, &[]).err, "");
    let check = |sync: &str, more: &str| {
        let head = "id: odd, name: Odd, variable: v, period_type: daily";
        let ingestion = "plugin: sources.showers";
        let template = format!("- {{{head}, sync: {{kind: temporal, {sync}}}, ingestion: {{{ingestion}{more}}}}}");
        desk.write("plugins/datasets/odd.yaml", template).rhain("datasets list")
    };
    check("availability: {latest_available_funtion: a}", "").fails(&["odd.sync.availability", "did you mean"]);
    check("availability: {latest_available_function: lagged_latest_available, lag_day: 2}", "").fails(&["`lag_days`"]);
    check("", "}, extents: {temporal: {start: 2020}").exits(0, &["`start` is ignored", "begin"]);
    check("", ", function: a.b").exits(0, &["odd.ingestion.function", "ignored"]);
}

#[test]
fn an_output_replaces_no_input_pipe_or_link() {
    let desk = storms();
    let before = desk.files(".");
    for flags in
        ["--tracks data/../data/events.json", "--report pipeline.yaml", "--report data/anna.nc", "--save-events data"]
    {
        desk.rhain(&format!("{RUN} {flags}")).exits(2, &["would replace the input"]);
    }
    desk.rhain(&format!("{RUN} --report hooks.rhai")).exits(2, &["hooks.rhai", "named as a script"]);
    assert_eq!(desk.files("."), before);
    assert!(Command::new("mkfifo").arg(desk.path("pipe.csv")).status().unwrap().success());
    desk.rhain(&format!("{RUN} --report pipe.csv")).fails(&["pipe.csv", "a device or a pipe"]);
    for code in [r#"write_text("pipe.csv", "")"#, r#"sample().to_csv("pipe.csv")"#, r#"sample().to_netcdf("pipe.csv")"#]
    {
        desk.run(&["eval", code]).fails(&["pipe.csv", "a device or a pipe"]);
    }
    assert!(!desk.path("pipe.csv").is_file());
    std::os::unix::fs::symlink("kept.csv", desk.write("kept.csv", "").path("latest.csv")).unwrap();
    desk.rhain(&format!("{RUN} --output latest.csv")).ok();
    assert!(desk.path("latest.csv").is_symlink() && desk.read("kept.csv").starts_with("event_key"));
}

#[test]
fn stores_written_with_other_numcodecs_are_read() {
    let desk = Desk::new();
    desk.copy("tests/cases/unusual/numcodecs.zarr", "a.zarr");
    let read = r#"let ds = open("a.zarr"); [round(ds.lz4.max()), ds.bitround.values(), ds.quantize.values()]"#;
    assert_eq!(desk.eval(read), "[100.0, [1.0, 2.5, 104.0], [1.0, 2.5, 100.3125]]");
}

/// Each way to write below `out`, with the name that it writes.
fn writes() -> [(&'static str, Vec<&'static str>); 5] {
    [
        ("a.nc", vec!["eval", r#"open("data/weather.*.nc").to_netcdf("out/a.nc")"#]),
        ("a.zarr", vec!["eval", r#"open("data/weather.*.nc").to_zarr("out/a.zarr")"#]),
        ("a.csv", vec!["eval", r#"open("data/weather.*.nc").to_csv("out/a.csv")"#]),
        ("b.zarr", vec!["ingest", "netcdf", "-i", "data/weather.*.nc", "-t", "out/b.zarr"]),
        ("b.csv", RUN.split(' ').chain(["--output", "out/b.csv"]).collect()),
    ]
}

#[test]
fn a_full_disk_leaves_no_part_of_a_file() {
    let desk = storms();
    for (name, args) in writes() {
        for blocks in if name == "b.csv" { &[0][..] } else { &[0, 1, 8] } {
            let run = run_after(&desk, &format!("trap '' XFSZ; ulimit -f {blocks}"), &args).fails(&[name, "too large"]);
            assert!(!run.err.contains("HDF"), "{}", run.err);
            assert_eq!(desk.files("out").keys().next(), None);
        }
    }
    for args in
        [&["eval", "1"][..], &["--help"], &["eval", "print(1)"], &["eval", "loop { try { print(1) } catch {} }"]]
    {
        run_after(&desk, "ulimit -t 60; exec > /dev/full", args).fails(&["cannot write the output"]);
    }
}

#[test]
fn a_folder_that_is_read_only_is_named() {
    const NOBODY: u32 = 65534;
    let desk = storms();
    std::fs::create_dir(desk.path("out")).unwrap();
    for (folder, mode) in [("", 0o755), ("out", 0o555)] {
        std::fs::set_permissions(desk.path(folder), std::fs::Permissions::from_mode(mode)).unwrap();
    }
    // Root may write anywhere, and another user may not be able to reach the program.
    let is_root = std::fs::create_dir(desk.path("out/probe")).is_ok();
    let program = desk.path("rhain");
    assert!(Command::new("cp").arg(env!("CARGO_BIN_EXE_rhain")).arg(&program).status().unwrap().success());
    for (name, args) in writes() {
        let mut command = Command::new(&program);
        if is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        let output = command.args(args).current_dir(desk.path("")).env_clear().output().unwrap();
        let err = String::from_utf8(output.stderr).unwrap();
        Finished { code: output.status.code(), out: String::new(), err }.fails(&[name, "Permission denied"]);
        assert_eq!(desk.files("out").keys().next(), None);
    }
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let desk = storms();
    for args in [RUN.split(' ').collect(), vec!["eval", r#"print(1); write_text("done", ""); 2"#]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = desk.command(&args).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    assert!(desk.path("done").exists());
}

#[test]
fn floor_division_is_refused_and_comments_are_not() {
    let desk = Desk::new();
    let run = |code: &str| desk.run(&["eval", &format!("let n = 7; let k = 2;\n{code}")]);
    for code in ["n // k", "n//2", "n // (k + 1)", "fn half(a, b) {\na // b\n}\nhalf(n, k)", "n // k.abs();"] {
        run(code).fails(&["floor_divide"]);
    }
    for code in [
        "n // the count",
        "n // k is not used",
        "n // metres",
        "n  // 7",
        "n // 7\n.abs()",
        "let m = #{\na: k, // 2019\nb: n // 2020\n};\nm.b",
        "let text = `\nn // 2\n`; /*\nn // 2\n*/ n",
    ] {
        assert_eq!(run(code).ok(), "7\n", "{code}");
    }
}

#[test]
fn a_misspelt_ingest_hook_is_refused_and_a_helper_of_that_name_is_not() {
    let desk = Desk::new();
    let ingest = |read: &str| {
        let plugin =
            format!(r#"const TIME_DIM = "time"; fn filter_items(item) {{ item }} fn read_dataset(item) {{ {read} }}"#);
        desk.write("mine.rhai", plugin).rhain("ingest mine.rhai -i in -t cube.zarr")
    };
    desk.granule("in/a.nc", &[1], 1.0);
    ingest("open(item)").fails(&["`filter_items`", "did you mean `filter_item`"]);
    ingest("open(filter_items(item))").ok();
}
