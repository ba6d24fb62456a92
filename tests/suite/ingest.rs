use serde_json::{Value, json};

use crate::support::{Desk, cases_of};

const INGEST: &str = "ingest netcdf -i in -t cube.zarr";

#[test]
fn the_synthetic_cases_give_their_stores() {
    let cases = cases_of("ingest");
    assert!(cases.len() > 15);
    for case in cases {
        let desk = Desk::new();
        let steps: Value =
            serde_yaml::from_str(&desk.copy(&format!("tests/cases/ingest/{case}"), ".").read("case.yaml")).unwrap();
        for step in steps["steps"].as_array().unwrap() {
            let words =
                |key: &str| step[key].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect::<Vec<_>>();
            let before = desk.files("initial.zarr");
            let run = desk.run(
                &[
                    &["ingest", "netcdf", "-t", "initial.zarr", "-i", step["input"].as_str().unwrap()],
                    &words("args")[..],
                ]
                .concat(),
            );
            run.exits(i32::from(step["ok"] == false), &words("mentions"));
            assert!(step["ok"] == true || desk.files("initial.zarr") == before, "{case}");
        }
        if desk.path("expected.nc").exists() {
            desk.eval(
                r#"let ours = open("initial.zarr", #{group: "default"}); let theirs = open("expected.nc");
                for name in theirs.variables { assert_close(ours[name], theirs[name]); }"#,
            );
            desk.rhain("verify initial.zarr").ok();
        }
    }
}

#[test]
fn update_skips_replaces_and_inserts() {
    let desk = Desk::new();
    desk.granule("in/a.nc", &[1, 2], 1.0).granule("in/c.nc", &[5, 6], 3.0);
    let update = || desk.rhain(&format!("{INGEST} --option update=true"));
    assert_eq!(update().json()["groups"]["default"]["gaps"], json!([["2020-01-02T00:00:00", "2020-01-05T00:00:00"]]));

    let stored = desk.files("cube.zarr");
    let summary = update().json();
    assert_eq!(
        [&summary["files_unchanged"], &summary["steps_written"], &summary["groups"]["default"]["steps_stored"]],
        [2, 0, 4]
    );
    assert!(desk.files("cube.zarr") == stored);

    desk.granule("in/b.nc", &[3, 4], 2.0).granule("in/c.nc", &[5, 6, 7], 4.0);
    let summary = update().json();
    assert_eq!(
        [&summary["files_unchanged"], &summary["steps_written"], &summary["groups"]["default"]["steps_replaced"]],
        [1, 5, 2]
    );
    assert_eq!(desk.stored("cube.zarr"), "[[1, 2, 3, 4, 5, 6, 7], [1.0, 1.0, 2.0, 2.0, 4.0, 4.0, 4.0]]");

    desk.granule("in/b_v2.nc", &[3, 4], 9.0);
    update().fails(&["b_v2.nc", "b.nc", "`v`"]);
    std::fs::remove_file(desk.path("in/b.nc")).unwrap();
    update().ok();
    assert_eq!(desk.stored("cube.zarr"), "[[1, 2, 3, 4, 5, 6, 7], [1.0, 1.0, 9.0, 9.0, 4.0, 4.0, 4.0]]");
    let runs = desk.rhain("info cube.zarr --json").json()["runs"].take();
    assert!(
        runs.as_array().unwrap().len() == 3 && runs[2]["inputs"][0]["source"].as_str().unwrap().ends_with("b_v2.nc"),
        "{runs}"
    );
    assert!(desk.rhain("info cube.zarr").ok().contains("netcdf (script "));
}

#[test]
fn a_rerun_mends_what_another_program_left() {
    let (desk, update) = (Desk::new(), format!("{INGEST} --option update=true"));
    desk.granule("in/a.nc", &[1], 1.0).write("in/._a.nc", "from macOS").rhain(&update).ok();
    let stale = desk.read("cube.zarr/zarr.json");
    desk.granule("in/b.nc", &[2], 2.0).rhain(&update).ok();
    desk.write("cube.zarr/zarr.json", stale).rhain("verify cube.zarr").fails(&["stale"]);
    desk.rhain(&update).ok();
    desk.rhain("verify cube.zarr").ok();
    std::fs::remove_dir_all(desk.path("cube.zarr/default")).unwrap();
    assert_eq!(desk.rhain(&update).json()["steps_written"], 2);
}

#[test]
fn skip_bad_passes_over_files_that_do_not_open_or_do_not_decode() {
    let desk = Desk::new();
    desk.granule("in/a.nc", &[1, 2, 3], 1.0).write("in/b.nc", "not NetCDF").granule("in/d.nc", &[6], 4.0).granule(
        "plain.nc",
        &[5],
        0.0,
    );
    desk.eval(
        r#"let v = open("plain.nc").v; (v + sin(v.lat + v.lon)).rename("v").to_netcdf("in/c.nc", #{compression: 9})"#,
    );
    let mut bytes = std::fs::read(desk.path("in/c.nc")).unwrap();
    let stream = bytes.windows(2).rposition(|pair| pair == [0x78, 0xda]).unwrap();
    bytes[stream + 10] ^= 0xff;
    desk.write("in/c.nc", bytes).rhain("info in/c.nc").ok();
    desk.rhain(INGEST).fails(&["b.nc"]);
    desk.run(&[
        "ingest",
        "netcdf",
        "-i",
        "in",
        "-t",
        "cube.zarr",
        "--input-filters",
        r#"["!b.nc"]"#,
        "--option",
        "dry_run=true",
    ])
    .fails(&["c.nc", "`v`"]);
    assert!(!desk.path("cube.zarr").exists());

    let summary = desk.rhain(&format!("{INGEST} --option skip_bad=true --option update=true")).json();
    let bad: Vec<&str> = summary["bad_files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|bad| bad["file"].as_str().unwrap().rsplit('/').next().unwrap())
        .collect();
    assert_eq!(
        (bad, &summary["groups"]["default"]["gaps"]),
        (vec!["b.nc", "c.nc"], &json!([["2020-01-03T00:00:00", "2020-01-06T00:00:00"]]))
    );
    desk.granule("in/b.nc", &[4], 2.0)
        .granule("in/c.nc", &[5], 3.0)
        .rhain(&format!("{INGEST} --option update=true"))
        .ok();
    assert_eq!(desk.stored("cube.zarr"), "[[1, 2, 3, 4, 5, 6], [1.0, 1.0, 1.0, 2.0, 3.0, 4.0]]");
}

#[test]
fn firecubes_flags_and_layout_options_work() {
    let desk = Desk::new();
    desk.granule("in/a.nc", &[1, 2, 3], 1.0)
        .granule("in/b.NC4", &[4, 5], 2.0)
        .write("config.toml", "[plugins.netcdf]\nzarr_chunk_shape = {time = 2}");
    let firecube = "--product-name p --storage-type local --storage-driver fsspec --output-format zarr --option \
                    pipeline_workers=2 --option x_note=1";
    for (nth, (flags, pointer, expected)) in [
        (
            "--write-mode staged --option workspace=scratch --option cleanup_workspace=true",
            "/codecs/1/name",
            json!("blosc"),
        ),
        ("--config-file config.toml", "/chunk_grid/configuration/chunk_shape", json!([2, 3, 4])),
        (
            r#"--option zarr_chunk_shape={"time":1,"lon":2} --option zarr_shard_shape={"time":4}"#,
            "/codecs/0/configuration/chunk_shape",
            json!([1, 3, 2]),
        ),
        ("--option zarr_sharding=True", "/codecs/0/name", json!("sharding_indexed")),
        (
            r#"--option zarr_codecs=[{"name":"gzip","configuration":{"level":3}}]"#,
            "/codecs/1/configuration/level",
            json!(3),
        ),
        ("--option zarr_compression=false", "/codecs/1", Value::Null),
    ]
    .into_iter()
    .enumerate()
    {
        let target = format!("file://{}", desk.path(&format!("{nth}.zarr")).display());
        assert_eq!(
            desk.rhain(&format!("ingest netcdf --input-data in --target {target} {firecube} {flags}")).json()["product"],
            "p"
        );
        let metadata: Value = serde_json::from_str(&desk.read(&format!("{nth}.zarr/default/v/zarr.json"))).unwrap();
        assert_eq!(metadata.pointer(pointer).unwrap_or(&Value::Null), &expected, "{flags}");
        assert_eq!(desk.stored(&target), "[[1, 2, 3, 4, 5], [1.0, 1.0, 1.0, 2.0, 2.0]]");
    }
    assert!(desk.files("scratch").is_empty());
    assert_eq!(
        desk.rhain("ingest netcdf -i in -t tables --output-format parquet --option pipeline_batch_size=1").json()["tables"],
        json!(["part-00000.parquet", "part-00001.parquet"])
    );
    assert!(desk.rhain("ingest netcdf --show-options").ok().contains("resume_existing"));
    for (flags, word) in [
        ("--option resume_existng=true", "resume_existing"),
        ("--option dry_run=perhaps", "true or false"),
        ("--input-filters *.nc", "JSON"),
        ("--storage-type s3", "target"),
    ] {
        desk.rhain(&format!("{INGEST} {flags}")).exits(2, &[word]);
    }
    desk.rhain(&format!(r#"{INGEST} --option zarr_chunk_shape={{"tim":1}}"#)).fails(&["did you mean `time`"]);
    assert!(!desk.path("cube.zarr").exists());
}

#[test]
fn verify_finds_a_lost_or_changed_chunk() {
    let desk = Desk::new();
    desk.granule("in/a.nc", &[1, 2, 3], 1.0)
        .rhain(&format!(r#"{INGEST} --option zarr_chunk_shape={{"time":1}} --option zarr_compression=false"#))
        .ok();
    desk.rhain("verify cube.zarr").ok();
    std::fs::remove_file(desk.path("cube.zarr/default/v/c/0/0/0")).unwrap();
    desk.write("cube.zarr/default/v/c/2/0/0", [0; 96]).rhain("verify cube.zarr").fails(&[
        "c/0/0/0: it is missing",
        "c/2/0/0: it is not what was written",
        "2 faults",
    ]);
}

#[test]
fn a_firecube_store_keeps_its_own_state_and_claims() {
    let desk = Desk::new();
    desk.copy("tests/cases/ingest/resume-firecube-store", ".");
    let (resume, own) =
        ("ingest netcdf -i first -t initial.zarr --option resume_existing=true", desk.files("initial.zarr/.firecube"));
    let claim = |age: u64| {
        json!({"last_heartbeat_at": std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() - age, "stale_threshold_s": 120})
            .to_string()
    };
    desk.write("initial.zarr/.firecube/claims/a.json", claim(5)).rhain(resume).fails(&["Firecube is writing"]);
    desk.write("initial.zarr/.firecube/claims/a.json", claim(500)).rhain(resume).ok();
    std::fs::remove_file(desk.path("initial.zarr/.firecube/claims/a.json")).unwrap();
    assert!(desk.files("initial.zarr/.firecube") == own && !desk.read("initial.zarr/zarr.json").contains("inline"));
    desk.eval(r#"assert(open("initial.zarr", #{group: "default"}).firecube_timestamp_state == 1)"#);
}

#[test]
fn a_store_of_format_1_opens_whole_and_takes_more() {
    let desk = Desk::new();
    desk.copy("tests/cases/format-1.zarr", "cube.zarr").rhain("verify cube.zarr").ok();
    assert_eq!(desk.stored("cube.zarr"), "[[1, 2, 4], [1.0, 1.0, 3.0]]");
    desk.granule("in/late.nc", &[3], 2.0).rhain(&format!("{INGEST} --option update=true")).ok();
    assert_eq!(desk.stored("cube.zarr"), "[[1, 2, 3, 4], [1.0, 1.0, 2.0, 3.0]]");
    assert_eq!(desk.rhain("info cube.zarr --json").json()["runs"].as_array().unwrap().len(), 3);
    desk.write("cube.zarr/.rhain/store.json", r#"{"format": 3, "runs": 3}"#)
        .rhain(&format!("{INGEST} --option update=true"))
        .fails(&["newer rhain"]);
}
