//! A result knows what made it: changed inputs are redone, and a changed recipe is refused.

use crate::catalogue::{archive, configure, over_steps};
use crate::support::Desk;

const PLUGIN: &str = r#"import "gains" as gains;
const TIME_DIM = "time";
const OPTIONS = #{offset: 0.0};
fn read_dataset(item, ctx) { open(item) * gains::gain() + ctx.option("offset") + parse_float(read_text("../bias.txt")) }
"#;
const UPDATE: &str = "ingest mine.rhai -i in -t cube.zarr --allow-read bias.txt --option update=true";

fn ingested() -> Desk {
    let desk = Desk::new();
    desk.write("mine.rhai", PLUGIN).write("gains.rhai", "fn gain() { 1 }").write("bias.txt", "0");
    desk.granule("in/a.nc", &[1], 1.0).rhain(UPDATE).ok();
    desk.granule("in/b.nc", &[2], 1.0);
    desk
}

#[test]
fn an_update_refuses_another_script_import_or_option_until_told_how_to_go_on() {
    for (file, text, option, name, redone) in [
        ("mine.rhai", PLUGIN.replace("open(item)", "10 * open(item)"), "", "mine.rhai", 10.0),
        ("gains.rhai", "fn gain() { 5 }".to_owned(), "", "gains.rhai", 5.0),
        ("notes.txt", String::new(), "--option offset=2", "offset", 3.0),
    ] {
        for (way_on, first) in [("force_reingest=true", redone), ("accept_changes=true", 1.0)] {
            let desk = ingested();
            let before = desk.write(file, &text).files("cube.zarr");
            desk.rhain(&format!("{UPDATE} {option}")).fails(&[name, "force_reingest=true", "accept_changes=true"]);
            assert!(desk.files("cube.zarr") == before);
            desk.rhain(&format!("{UPDATE} {option} --option {way_on}")).ok();
            desk.rhain(&format!("{UPDATE} {option}")).ok();
            assert_eq!(desk.stored("cube.zarr"), format!("[[1, 2], {:?}]", [first, redone]));
        }
    }
}

#[test]
fn comments_and_line_ends_are_no_change_and_a_side_input_is_an_input() {
    let desk = ingested();
    desk.write("mine.rhai", format!("// Why.\n{PLUGIN}").replace('\n', "\r\n"));
    assert_eq!(desk.rhain(UPDATE).json()["files_unchanged"], 1);
    desk.write("bias.txt", "1").rhain(UPDATE).ok();
    assert_eq!(desk.stored("cube.zarr"), "[[1, 2], [2.0, 2.0]]");
}

fn keeping_its_date(desk: &Desk, name: &str, rewrite: impl FnOnce()) {
    let date = desk.path(name).metadata().unwrap().modified().unwrap();
    rewrite();
    std::fs::File::options().write(true).open(desk.path(name)).unwrap().set_modified(date).unwrap();
}

#[test]
fn a_corrected_file_gives_up_its_values_and_its_date_and_a_rolling_one_keeps_its_past() {
    let desk = ingested();
    desk.granule("in/b.nc", &[22], 2.0).granule("in/latest.nc", &[3], 3.0).rhain(UPDATE).ok();
    keeping_its_date(&desk, "in/a.nc", || _ = desk.granule("in/a.nc", &[1], 9.0));
    desk.granule("in/b.nc", &[2], 2.0).granule("in/latest.nc", &[4], 4.0).rhain(UPDATE).ok();
    assert_eq!(desk.stored("cube.zarr"), "[[1, 2, 3, 4], [9.0, 2.0, 3.0, 4.0]]");
}

#[test]
fn a_file_that_loses_steps_for_no_clear_reason_is_refused_until_told_how_to_go_on() {
    for (name, days, value, dropped, kept) in [
        ("in/latest.nc", &[4][..], 2.0, "[1, 4]", "[1, 4, 5, 6]"),
        ("in/latest.nc", &[7, 8], 1.0, "[1, 7, 8]", "[1, 5, 6, 7, 8]"),
        ("in/day07.nc", &[7], 2.0, "[1, 7]", "[1, 5, 6, 7]"),
        ("in/day05.nc", &[5], 2.0, "[1, 5]", "[1, 5, 6]"),
    ] {
        for (way_on, expected) in [("drop_old_steps=true", dropped), ("accept_changes=true", kept)] {
            let desk = ingested();
            desk.remove("in/b.nc").granule(name, &[5, 6], 1.0).rhain(UPDATE).ok();
            desk.granule(name, days, value).rhain(UPDATE).fails(&[name, way_on]);
            desk.rhain(&format!("{UPDATE} --option {way_on}")).ok();
            desk.rhain(UPDATE).ok();
            assert!(desk.stored("cube.zarr").starts_with(&format!("[{expected},")), "{name} {days:?} {way_on}");
        }
    }
}

#[test]
fn redoing_all_may_change_the_units_the_grid_and_the_times() {
    let desk = ingested();
    desk.rhain(UPDATE).ok();
    let body = r#"let v = open(item).v.isel(#{lat: [0]}); (2 * v).assign_coords(#{time: v.time + "2D"}).assign_attrs(#{units: "mm"}).rename("v")"#;
    desk.write("mine.rhai", format!("const TIME_DIM = \"time\"; fn read_dataset(item) {{ {body} }}"));
    let redo = format!("{UPDATE} --option force_reingest=true");
    desk.rhain(&format!(r#"{redo} --input-filters ["!a.nc"]"#)).fails(&["1 of the stored steps", "give their inputs"]);
    desk.rhain(&redo).ok();
    assert_eq!(desk.stored("cube.zarr"), "[[3, 4], [2.0, 2.0]]");
    assert_eq!(desk.eval(r#"let v = open("cube.zarr", #{group: "default"}).v; `${v.units} ${v.size}`"#), "mm 8");
    desk.rhain("verify cube.zarr").ok();
}

#[test]
fn a_record_of_format_1_still_shows_another_option_and_a_file_that_kept_its_date() {
    let desk = ingested();
    desk.rhain(UPDATE).ok();
    // Such a run has its start in whole seconds, and no change stamps.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let started = desk.eval(r#"now().strftime("%Y-%m-%dT%H:%M:%SZ")"#);
    desk.edit_runs("cube.zarr", |run| {
        run["recipe"].take();
        run["started"] = started.as_str().into();
        for input in run["inputs"].as_array_mut().unwrap() {
            input["fingerprint"] = input["fingerprint"].as_str().unwrap().split('+').next().into();
        }
    });
    desk.rhain(&format!("{UPDATE} --option offset=2")).fails(&["other values", "accept_changes=true"]);
    keeping_its_date(&desk, "in/a.nc", || {
        desk.granule("new.nc", &[1], 9.0);
        std::fs::copy(desk.path("new.nc"), desk.path("in/a.nc")).unwrap();
    });
    desk.rhain(UPDATE).ok();
    assert_eq!(desk.stored("cube.zarr"), "[[1, 2], [9.0, 1.0]]");
}

/// Three days, with an event on the first and another on the third.
fn two_events(collection: &str, variables: &str) -> Desk {
    let desk = Desk::new();
    archive(&desk, "g%d.nc", 3, 0.0, 6);
    let events = "{detect: {collection: c, expression: ((v > 5) & (v < 20)) | (v > 47)}}";
    configure(&desk, collection, events, variables);
    desk
}

fn raise(desk: &Desk, name: &str) {
    let code = format!(r#"let v = open("{name}").load(); (v + (v > 0)).to_netcdf("{name}")"#);
    keeping_its_date(desk, name, || drop(desk.run(&["eval", &code, "--allow-write", name]).ok()));
}

#[test]
fn resume_redoes_the_rows_whose_granules_have_changed() {
    for (variable, kept) in [("v", "1 of 2"), ("excess", "0 of 2")] {
        let desk = two_events("{uris: g*.nc, derived: {excess: v - v.mean('time')}}", &over_steps("max", variable));
        desk.rhain("run p.yaml -o t.csv").ok();
        desk.rhain("run p.yaml -o t.csv --resume").exits(0, &["2 of 2"]);
        let stale = desk.read("t.csv");
        raise(&desk, "g03.nc");
        desk.rhain("run p.yaml -o t.csv --resume").exits(0, &[kept]);
        assert!(desk.read("t.csv") == desk.rhain("run p.yaml").ok() && desk.read("t.csv") != stale);
    }
}

#[test]
fn resume_refuses_a_changed_attribute_and_not_a_changed_note() {
    let desk = two_events("{uris: g*.nc}", &over_steps("max", "v"));
    desk.rhain("run p.yaml -o t.csv").ok();
    let config = desk.read("p.yaml");
    desk.write("p.yaml", config.replace("mask: full", "mask: full, units: mm"));
    desk.rhain("run p.yaml -o t.csv --resume").exits(0, &["2 of 2"]);
    desk.write("p.yaml", config.replace("mask: full", "mask: full, negate: true"));
    desk.rhain("run p.yaml -o t.csv --resume").fails(&["the attribute `max_v`", "--accept-changes"]);
}

#[test]
fn rows_of_format_1_are_kept_while_their_inputs_are_older() {
    let desk = two_events("{uris: g*.nc}", &over_steps("max", "v"));
    desk.rhain("run p.yaml --save-events saved").ok();
    desk.remove("saved/.rhain-events.json");
    let digest = |text: String| {
        let bytes = <sha2::Sha256 as sha2::Digest>::digest(text);
        bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>()
    };
    let mut config: serde_yaml::Mapping = serde_yaml::from_str(&desk.read("p.yaml")).unwrap();
    config.shift_remove("events");
    let common = digest(serde_json::json!(["0.1.0", serde_yaml::to_string(&config).unwrap(), "none", []]).to_string());
    let row = |event: &serde_json::Value| {
        let id = &digest(format!("{common}{event}"))[..32];
        serde_json::json!({"id": id, "event_key": event["event_key"], "timesteps_processed": 1, "values": [{"number": "777"}]})
    };
    let rows: Vec<_> =
        serde_json::from_str::<Vec<_>>(&desk.read("saved/events.json")).unwrap().iter().map(row).collect();
    let made = std::time::UNIX_EPOCH.elapsed().unwrap().as_micros() as i64;
    let results = serde_json::json!({"format": 1, "made": made, "events": rows});
    desk.write(&format!("t.csv.status/results/{made}-1-1.json"), results.to_string());
    std::thread::sleep(std::time::Duration::from_millis(20));
    raise(&desk, "g03.nc");
    desk.rhain("run p.yaml -o t.csv --events saved/events.json --resume").exits(0, &["1 of 2"]);
    assert_eq!(desk.read("t.csv").matches("777").count(), 1);
}

#[test]
fn saved_events_give_what_detection_gives() {
    let desk = two_events("{uris: g*.nc}", &over_steps("max", "v"));
    desk.rhain("run p.yaml --save-events saved").ok();
    let later = desk.read("p.yaml").replace("g*.nc}", "g*.nc, derived: {rise: v.diff('time')}}");
    let later = later.replace(&over_steps("max", "v"), &over_steps("sum", "rise"));
    let from_saved = |flags: &str| desk.rhain(&format!("run p.yaml --events saved/events.json {flags}"));
    let detected = desk.write("p.yaml", &later).rhain("run p.yaml").ok();
    assert!(detected.ends_with(",4,24.0\n") && from_saved("").ok() == detected, "{detected}");

    desk.write("p.yaml", later.replace("v > 47", "v > 50"));
    from_saved("").fails(&["events.detect.expression", "--accept-changes"]);
    assert_eq!([from_saved("--accept-changes").ok(), from_saved("").ok()], [detected.clone(), detected.clone()]);

    desk.write("p.yaml", &later);
    desk.eval(r#"(open("g02.nc") * 2).to_netcdf("new.nc")"#);
    std::fs::rename(desk.path("new.nc"), desk.path("g02.nc")).unwrap();
    let again = from_saved("").exits(0, &["g02.nc", "found again"]).out;
    assert!(again == desk.rhain("run p.yaml").ok() && again != detected);
}

#[test]
fn a_manifest_from_the_same_archive_gets_the_granules_that_it_lacks() {
    let desk = two_events("{uris: g*.nc}", &over_steps("max", "v"));
    desk.rhain("run p.yaml --save-events saved").ok();
    desk.write("copy.json", desk.read("saved/events.json"));
    let later = desk.read("p.yaml").replace("g*.nc}", "g*.nc, derived: {rise: v.diff('time')}}");
    desk.write("p.yaml", later.replace(&over_steps("max", "v"), &over_steps("sum", "rise")));
    assert_eq!(desk.rhain("run p.yaml --events copy.json").ok(), desk.rhain("run p.yaml").ok());
}
