//! A dataset stays whole and on one scale: holes, provisional periods, changed files and recipes, and units.

use serde_json::json;

use crate::datasets::{SOURCE, fetched, ingest, instance, values};
use crate::support::{Desk, Finished};

fn sync(desk: &Desk, last: u32, flags: &str) -> Finished {
    desk.rhain(&format!("datasets sync d --end 2024-01-{last:02} {flags}"))
}

#[test]
fn a_hole_is_shown_until_the_source_has_it() {
    let lacks = "exists(`late-${id}.txt`)";
    for source in [
        SOURCE.replace(r#""daily")"#, &format!(r#""daily").filter(|id| !{lacks})"#)),
        SOURCE.replace("let value", &format!("if {lacks} {{ return; }} let value")),
    ] {
        let desk = instance("");
        desk.write("plugins/src.rhai", source).write("late-2024-01-02.txt", "").write("late-2024-01-03.txt", "");
        ingest(&desk, 1, 4, "").exits(0, &["lacks 2024-01-02 to 2024-01-03"]);
        let gaps = json!([{"start": "2024-01-02", "end": "2024-01-03"}]);
        assert_eq!(
            [&desk.rhain("datasets show d").json()["gaps"], &sync(&desk, 4, "--plan").json()["gaps"]],
            [&gaps; 2]
        );
        assert!(desk.rhain("datasets list").ok().contains("a gap at 2024-01-02 to 2024-01-03"));
        assert_eq!(sync(&desk, 4, "").json()["status"], "incomplete");

        // A hole that fails does not keep the rest out.
        desk.remove("late-2024-01-02.txt").remove("late-2024-01-03.txt").write("fail-2024-01-02.txt", "");
        sync(&desk, 5, "").exits(0, &["the server is down", "has gaps at 2024-01-02"]);
        assert_eq!(values(&desk), "[1, 3, 4, 5]");
        sync(desk.remove("fail-2024-01-02.txt"), 5, "").ok();
        assert_eq!(values(&desk), "[1, 2, 3, 4, 5]");
        assert_eq!(sync(&desk, 5, "").json()["status"], "up_to_date");
    }
}

#[test]
fn provisional_periods_get_their_final_values_however_the_store_grew() {
    let desk = instance("sync: {kind: temporal, execution: append, provisional_periods: 2}");
    ingest(&desk, 1, 4, "").ok();
    desk.write("revised.txt", "").write("fail-2024-01-03.txt", "");
    assert_eq!(fetched(&ingest(&desk, 5, 9, "").exits(0, &[])), [3, 4, 5, 6, 7, 8, 9]);
    assert_eq!(fetched(&sync(desk.remove("fail-2024-01-03.txt"), 10, "").exits(0, &[])), [3, 8, 9, 10]);
    assert_eq!(values(&desk), "[1, 2, 103, 104, 105, 106, 107, 108, 109, 110]");
    assert_eq!(fetched(&sync(&desk, 10, "").exits(0, &[])), [9, 10]);
}

#[test]
fn a_period_is_fetched_again_when_its_file_changes_and_stays_when_that_goes() {
    let desk = instance("");
    desk.write("plugins/src.rhai", SOURCE.replace("time(id).day", "parse_int(read_text(`${id}.txt`))"));
    (1..=3).for_each(|day| _ = desk.write(&format!("2024-01-0{day}.txt"), "1"));
    ingest(&desk, 1, 3, "").ok();
    desk.write("2024-01-02.txt", "7").remove("2024-01-01.txt");
    assert_eq!(fetched(&sync(&desk, 3, "").exits(0, &[])), [2]);
    assert_eq!(fetched(&sync(&desk, 3, "").exits(0, &[])), [0; 0]);
    desk.write("2024-01-03.txt", "spoilt");
    sync(&desk, 3, "").fails(&["2024-01-03", "--accept-changes"]);
    sync(&desk, 3, "--accept-changes").ok();
    assert_eq!(sync(&desk, 3, "").json()["status"], "up_to_date");
    assert_eq!(values(&desk), "[1, 7, 1]");
}

#[test]
fn a_changed_recipe_is_refused_unless_the_source_still_gives_the_same() {
    let template = "transforms: [{function: mine.scale, params: {by: 1}}]";
    let scale = "fn scale(ds, template, params) { ds * params.by }";
    for (file, [old, new], refused) in [
        ("plugins/datasets/d.yaml", ["by: 1", "by: 2"], Some("the transform scale")),
        ("plugins/mine.rhai", ["ds *", "2 * ds *"], Some("mine.rhai")),
        ("plugins/src.rhai", ["time(id).day", "2 * time(id).day"], Some("src.rhai")),
        (
            "plugins/src.rhai",
            ["let value", "if id == \"2024-01-02\" { id = \"2024-01-09\"; } let value"],
            Some("src.rhai"),
        ),
        ("plugins/src.rhai", ["the server is down", "no answer"], None),
        ("plugins/mine.rhai", ["fn scale", "// Why.\r\nfn scale"], None),
        ("plugins/datasets/d.yaml", ["name: D", "name: Daily, cell_methods: 'time: sum'"], None),
    ] {
        let desk = instance(template);
        ingest(desk.write("plugins/mine.rhai", scale), 1, 3, "").ok();
        let before = desk.write(file, desk.read(file).replace(old, new)).instance_data();
        let Some(name) = refused else {
            sync(&desk, 4, "").ok();
            assert_eq!(fetched(&sync(&desk, 5, "").exits(0, &[])), [5]);
            continue;
        };
        sync(&desk, 4, "").fails(&[name, "ingest d --start 2024-01-01 --overwrite", "--accept-changes"]);
        ingest(&desk, 4, 4, "").fails(&[name]);
        assert!(desk.instance_data() == before);
        sync(&desk, 3, "--accept-changes").ok();
        sync(&desk, 4, "").ok();
        assert_eq!(values(&desk), if new.contains("01-09") { "[1, 2, 3, 4]" } else { "[1, 2, 3, 8]" });
    }
}

#[test]
fn a_store_of_format_1_goes_on_only_on_its_own_scale() {
    let in_kelvin = SOURCE.replace("#{dims", r#"#{attrs: #{units: "K"}, dims"#);
    let only_new =
        |source: &str| source.replace("period_ids(start,", r#"period_ids(max(time(start), time("2024-01-03")),"#);
    for (source, goes_on) in
        [(SOURCE.to_owned(), true), (only_new(SOURCE), true), (in_kelvin.clone(), false), (only_new(&in_kelvin), false)]
    {
        let desk = instance("units: degC");
        ingest(&desk, 1, 2, "").ok();
        desk.edit_runs("data/d.zarr", |run| _ = [run["recipe"].take(), run["slice"].take()]);
        let run = sync(desk.write("plugins/src.rhai", source), 3, "");
        if goes_on {
            drop(run.ok())
        } else {
            drop(run.fails(&["`units`", "--overwrite"]))
        }
        assert_eq!(values(&desk), if goes_on { "[1, 2, 3]" } else { "[1, 2]" });
    }
}

#[test]
fn a_first_period_that_came_late_is_fetched_and_an_overwrite_loses_none_unasked() {
    let desk = instance("");
    desk.write("plugins/src.rhai", SOURCE.replace(r#""daily")"#, r#""daily").filter(|id| !exists(`no-${id}.txt`))"#));
    ingest(desk.write("no-2024-01-01.txt", ""), 1, 3, "").ok();
    sync(desk.remove("no-2024-01-01.txt"), 3, "").ok();
    assert_eq!(values(&desk), "[1, 2, 3]");
    ingest(desk.write("no-2024-01-02.txt", ""), 1, 3, "--overwrite").fails(&["no longer has 2024-01-02"]);
    ingest(&desk, 1, 3, "--overwrite --accept-changes").ok();
    assert_eq!(values(&desk), "[1, 3]");
}

#[test]
fn an_instance_that_has_moved_still_sees_a_corrected_file() {
    let desk = instance("");
    desk.write("plugins/src.rhai", SOURCE.replace("time(id).day", "parse_int(read_text(`${id}.txt`))"));
    ingest(desk.write("2024-01-01.txt", "1"), 1, 1, "").ok();
    let moved = Desk::new();
    for (name, content) in desk.files(".") {
        moved.write(name.to_str().unwrap(), content);
    }
    sync(moved.write("2024-01-01.txt", "5"), 1, "").ok();
    assert_eq!(values(&moved), "[5]");
}

#[test]
fn a_templates_units_convert_the_sources_or_refuse_them() {
    for (theirs, ours, expected) in [
        ("K", "degC", Some("-272.15")),
        ("m", "mm", Some("1000.0")),
        ("kg m-2 s-1", "mm", Some("86400.0")),
        ("mm", "mm/day", Some("1.0")),
        ("count", "people", Some("1.0")),
        ("degrees Kelvin", "degC", Some("-272.15")),
        ("persons/ha", "people km-2", Some("100.0")),
        ("people/km2", "people", None),
        ("mm/month", "mm", None),
        ("K", "mm", None),
        ("hot", "degC", None),
    ] {
        let desk = instance(&format!("units: {ours}"));
        desk.write("plugins/src.rhai", SOURCE.replace("#{dims", &format!(r#"#{{attrs: #{{units: "{theirs}"}}, dims"#)));
        let Some(expected) = expected else {
            ingest(&desk, 1, 1, "").fails(&[theirs, ours]);
            continue;
        };
        ingest(&desk, 1, 1, "").ok();
        assert_eq!(
            desk.eval(r#"let v = open("data/d.zarr").v; `${v.max().round(6)} ${v.units}`"#),
            format!("{expected} {ours}")
        );
    }
}

#[test]
fn a_scaled_source_takes_its_templates_units_only_if_they_change_no_number() {
    let scaled = SOURCE
        .replace("#{dims", r#"#{attrs: #{units: "kg m-2 s-1"}, dims"#)
        .replace("[0.5, 1.5]}})", "[0.5, 1.5]}}) * 1.5");
    ingest(instance("units: mm").write("plugins/src.rhai", &scaled), 1, 1, "").fails(&["kg m-2 s-1", "assign_attrs"]);

    let desk = instance("units: mm/s");
    ingest(desk.write("plugins/src.rhai", &scaled), 1, 1, "").ok();
    assert_eq!(desk.eval(r#"let v = open("data/d.zarr").v; `${v.max()} ${v.units}`"#), "1.5 mm/s");
}

#[test]
fn a_dataset_keeps_the_cells_of_its_source() {
    let desk = instance("");
    desk.eval(
        r#"let lat = field([1.5, 0.5], #{dims: ["lat"], attrs: #{bounds: "edges"}});
           let edges = field([[2.0, 1.25], [1.25, 0.0]], #{dims: ["lat", "side"]});
           let v = field([[1.0, 1.0], [3.0, 3.0]], #{dims: ["lat", "lon"], coords: #{lat: lat, lon: [0.5, 1.5]}});
           dataset(#{v: v, edges: edges}).to_netcdf("day.nc")"#,
    );
    let source = format!("{} open(\"day.nc\").v }}", SOURCE.split("print(").next().unwrap());
    ingest(desk.write("plugins/src.rhai", source), 1, 2, "").ok();
    for field in [r#"open("day.nc").v"#, r#"open("data/d.zarr").v.isel(#{time: 1})"#] {
        assert_eq!(desk.eval(&format!("{field}.area_mean().values().round(2)")), "2.25");
    }
}

#[test]
fn a_source_that_has_fallen_far_behind_is_reported() {
    let lagged = "availability: {latest_available_function: lagged_latest_available, lag_days: 2}";
    for (newest, is_overdue) in [("now() - \"6D\"", false), ("now() - \"30D\"", true)] {
        let desk = instance(&format!("sync: {{kind: temporal, execution: append, {lagged}}}"));
        desk.write("plugins/src.rhai", SOURCE.replace(r#"time("2024-01-20")"#, newest));
        let start = desk.eval(r#"period_id(now() - "31D", "daily")"#);
        desk.rhain(&format!("datasets ingest d --start {start} --end {start}")).ok();
        assert_eq!(desk.rhain("datasets sync d --plan").json()["overdue"].is_string(), is_overdue);
        assert_eq!(desk.rhain("datasets sync d").exits(0, &[]).err.contains("fallen behind"), is_overdue);
    }
}

fn with_process(desk: &Desk, body: &str) -> Finished {
    desk.write("plugins/processes/p.yaml", "- {id: mine, title: Mine, execution: {function: mine.make}}");
    desk.write("plugins/mine.rhai", format!(r#"fn make(args, ctx) {{ let v = ctx.open_dataset("d").v; {body} }}"#));
    desk.rhain("process run mine")
}

#[test]
fn a_saved_dataset_takes_its_period_type_from_the_data() {
    let desk = instance("");
    desk.write("plugins/src.rhai", SOURCE.replace("2024-01-20", "2025"))
        .rhain("datasets ingest d --start 2024-01 --end 2024-06")
        .ok();
    for (data, expected) in [
        ("v * 2", Some(["daily", "2024-01-01"])),
        ("v.isel(#{time: [16]})", Some(["daily", "2024-01-17"])),
        ("v.isel(#{time: [3, 9, 40]})", Some(["daily", "2024-01-04"])),
        (r#"v.resample("MS").sum()"#, Some(["monthly", "2024-01"])),
        (r#"v.resample("ME").sum()"#, Some(["monthly", "2024-01"])),
        (r#"v.resample("QS").sum()"#, Some(["quarterly", "2024-Q1"])),
        (r#"v.resample("W-MON", #{closed: "left", label: "left"}).sum()"#, Some(["weekly", "2024-W01"])),
        (r#"v.resample("W").sum()"#, None),
        (r#"v.resample("10D").sum()"#, None),
        (r#"v.resample("YS").sum()"#, None),
    ] {
        let run = with_process(&desk, &format!(r#"ctx.save_dataset("out", {data})"#));
        let Some(expected) = expected else {
            run.fails(&["period_type"]);
            continue;
        };
        let record = run.json();
        assert_eq!([&record["period_type"], &record["extent"]["temporal"]["start"]], expected, "{data}");
    }
}

#[test]
fn a_derived_dataset_follows_its_script_and_its_files() {
    let desk = instance("");
    ingest(desk.write("gain.txt", "2"), 1, 2, "").ok();
    with_process(&desk, r#"ctx.save_dataset("out", v * parse_int(read_text("gain.txt")))"#).ok();
    let synced =
        || (desk.rhain("datasets sync out").json()["status"].take(), desk.eval(r#"open("data/out.zarr").v.max()"#));
    assert_eq!(synced(), ("up_to_date".into(), "4.0".to_owned()));
    assert_eq!(desk.write("gain.txt", "3").rhain("datasets show out").json()["stale"], true);
    assert_eq!(synced(), ("completed".into(), "6.0".to_owned()));
    desk.write("plugins/mine.rhai", desk.read("plugins/mine.rhai").replace("v * ", "10 * v * "));
    assert_eq!(synced(), ("completed".into(), "60.0".to_owned()));
    desk.rhain("process run mine -o gain.txt").exits(2, &["would replace the input"]);
}
