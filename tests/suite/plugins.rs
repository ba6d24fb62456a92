use std::io::Write;

use serde_json::json;

use crate::support::Desk;

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_new_plugin_runs_at_once_and_has_a_test() {
    let desk = Desk::new();
    desk.granule("in/a.nc", &[1], 1.0).rhain("plugins create mine --target-dir plugins").ok();
    assert!(desk.rhain("test plugins").ok().contains("1 test passed"));
    assert_eq!(desk.rhain("ingest mine -i in -t cube.zarr").json()["product"], "mine");
    let listed = desk.rhain("plugins list -f json").json();
    assert_eq!([0, 1, 2].map(|nth| &listed[nth]["name"]), ["grib", "mine", "netcdf"]);
    assert_eq!(desk.rhain("plugins describe plugins/mine.rhai -f json").json()["hooks"], json!(["read_dataset"]));
    desk.rhain("plugins create mine --target-dir plugins").fails(&["exists"]);
    desk.rhain("ingest mien -i in -t cube.zarr").exits(2, &["did you mean `mine`"]);
}

#[test]
fn the_examples_read_names_zips_and_pairs() {
    let desk = Desk::new();
    desk.copy("examples/plugins", "plugins").granule("a.nc", &[1], 1.0).granule("b.nc", &[2], 2.0);
    desk.eval(r#"open("b.nc").mean("time").to_netcdf("map.nc")"#);
    let [a, b, map] = ["a.nc", "b.nc", "map.nc"].map(|name| std::fs::read(desk.path(name)).unwrap());

    desk.write("named/measurement_20200109.nc", &map).rhain("ingest named_times -i named -t 1.zarr").ok();
    assert_eq!(desk.stored("1.zarr"), "[[9], [2.0]]");
    desk.write("named/measurement_20200230.nc", &map)
        .rhain("ingest named_times -i named -t x.zarr")
        .fails(&["20200230", "named_times.rhai:"]);

    desk.write("zips/all.zip", zip(&[("deep/obs_2.nc", &b), ("obs_1.nc", &a), ("other.nc", b"junk")]))
        .rhain("ingest zipped -i zips -t 2.zarr")
        .ok();
    assert_eq!(desk.stored("2.zarr"), "[[1, 2], [1.0, 2.0]]");
    desk.write("zips/all.zip", zip(&[("../obs_1.nc", &a)]))
        .rhain("ingest zipped -i zips -t x.zarr")
        .fails(&["leads out", "all.zip"]);

    desk.write("pairs/x.nc", &map)
        .write("pairs/x.json", r#"{"time": "2020-01-05", "gain": 10}"#)
        .rhain("ingest paired -i pairs -t 3.zarr")
        .ok();
    assert_eq!(desk.stored("3.zarr"), "[[5], [20.0]]");
    desk.write("pairs/y.nc", &map).rhain("ingest paired -i pairs -t x.zarr").fails(&["y.json is missing"]);
    assert!(!desk.path("x.zarr").exists());
}

const EVERY_HOOK: &str = r#"
const TIME_DIM = "time";
const OPTIONS = #{gain: 1.0, broken: #{type: "string"}};
fn filter_item(item) { file_name(item) != "skip.nc" }
fn get_batch_groups() { ["default", "q/x"] }
fn get_zarr_config() { #{chunk_shape: #{time: 7}} }
fn on_pipeline_start() { print("start"); }
fn batch_setup() { print("setup"); }
fn prepare_batch_data(items) { items.len() }
fn build_dataset(group, items, ctx) {
    if group == ctx.option("broken") { throw "no such luck"; }
    concat(items.map(|item| open(item)), TIME_DIM) * ctx.option("gain") + ctx.prepared
}
fn on_batch_success() { print("success"); }
fn on_batch_failure(items, error) { print("failure"); }
fn cleanup_batch_data(items, ctx) { print(`cleanup ${ctx.prepared}`); }
fn batch_teardown() { print("teardown"); }
"#;

#[test]
fn hooks_run_in_order_and_all_groups_commit_together() {
    let desk = Desk::new();
    desk.write("p.rhai", EVERY_HOOK)
        .granule("in/a.nc", &[1], 1.0)
        .granule("in/b.nc", &[2], 2.0)
        .write("in/skip.nc", "junk");
    let failed = desk.rhain("ingest p.rhai -i in -t cube.zarr --option broken=q/x").fails(&[
        "no such luck",
        "p.rhai:11",
        "a.nc",
    ]);
    assert!(
        failed.err.starts_with("start\nsetup\nfailure\ncleanup 2\nteardown\n") && !desk.path("cube.zarr").exists(),
        "{}",
        failed.err
    );
    assert_eq!(
        desk.rhain("ingest p.rhai -i in -t cube.zarr --option gain=10").exits(0, &[]).err,
        "start\nsetup\nsuccess\ncleanup 2\nteardown\n"
    );
    assert_eq!(desk.stored("cube.zarr"), "[[1, 2], [12.0, 22.0]]");
    assert_eq!(desk.eval(r#"open("cube.zarr", #{group: "q/x"}).v.max()"#), "22.0");
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&desk.read("cube.zarr/q/x/v/zarr.json")).unwrap()["chunk_grid"]["configuration"]
            ["chunk_shape"][0],
        7
    );
}

#[test]
fn common_mistakes_say_how_to_mend_them() {
    let desk = Desk::new();
    desk.granule("in/a.nc", &[1], 1.0).granule("in/b.nc", &[2], 2.0).write("elsewhere.txt", "");
    let second = |change: &str| {
        format!(
            r#"const TIME_DIM = "time"; fn read_dataset(item) {{ let ds = open(item); let n = ds.v.max(); {change} }}"#
        )
    };
    for (plugin, words) in [
        ("fn read_dataset(item) { open(item) }".to_owned(), &["TIME_DIM is not set"][..]),
        (
            r#"const TIME_DIM = "t"; fn read_dataset(item) { open(item) }"#.to_owned(),
            &["no dimension `t`", "time, lat, lon", "a.nc"],
        ),
        (r#"const TIME_DIM = "time";"#.to_owned(), &["no `read_dataset`"]),
        (second("if n > 1 { ds.w = ds.v; } ds"), &["`w`", "a.nc", "b.nc"]),
        (second("if n < 2 { ds.w = ds.v; } ds"), &["lacks the variable `w`", "a.nc", "b.nc"]),
        (second(r#"ds.height = ds.v.mean("time"); ds"#), &["`height`", "expand_dims", "a.nc", "b.nc"]),
        (second(r#"ds.sortby("lat", n > 1)"#), &["grids differ along `lat`", "a.nc", "b.nc"]),
        (
            second(r#"ds.v = ds.v.assign_attrs(#{units: if n > 1 { "degC" } else { "K" }}); ds"#),
            &["`degC` against `K`", "convert_units"],
        ),
        (second("n"), &["expected a dataset"]),
        (second(r#"read_text("../elsewhere.txt")"#), &["--allow-read"]),
        (second(r#"write_text(item, "")"#), &["--allow-write"]),
    ] {
        desk.write("p.rhai", &plugin).rhain("ingest p -i in -t cube.zarr").fails(words);
        assert!(!desk.path("cube.zarr").exists(), "{plugin}");
    }
}

#[test]
fn a_link_among_the_inputs_is_an_input() {
    let desk = Desk::new();
    desk.granule("archive/a.nc", &[1], 1.0).write("in/.keep", "");
    std::os::unix::fs::symlink(desk.path("archive/a.nc"), desk.path("in/a.nc")).unwrap();
    assert_eq!(desk.rhain("ingest netcdf -i in -t cube.zarr").json()["steps_written"], 1);
}
