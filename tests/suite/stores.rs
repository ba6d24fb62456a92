//! Reading what rhain wrote: damage is an error, and a reader holds one version.

use crate::support::Desk;

const UPDATE: &str = "ingest netcdf -i in -t cube.zarr --option update=true";
const SUM: &str = r#"open("cube.zarr", #{group: "default"}).t2m.sum()"#;

fn chunk_of(desk: &Desk, array: &str) -> String {
    let chunk = desk.files(array).into_keys().rfind(|file| !file.ends_with("zarr.json")).unwrap();
    format!("{array}/{}", chunk.display())
}

#[test]
fn any_flipped_bit_or_lost_chunk_is_an_error() {
    for layout in ["", r#"--option zarr_shard_shape={"time":4}"#] {
        let desk = Desk::new();
        desk.eval(r#"sample().to_netcdf("in/a.nc")"#);
        desk.rhain(&format!(r#"{UPDATE} --option zarr_chunk_shape={{"time":2}} {layout}"#)).ok();
        let chunk = chunk_of(&desk, "cube.zarr/default/t2m");
        let sound = std::fs::read(desk.path(&chunk)).unwrap();
        for at in (0..sound.len()).step_by(7) {
            let mut damaged = sound.clone();
            damaged[at] ^= 1 << (at % 8);
            desk.write(&chunk, damaged).run(&["eval", SUM]).fails(&["t2m"]);
        }
        desk.remove(&chunk).run(&["eval", SUM]).fails(&["t2m", "missing"]);
        let total = desk.write(&chunk, &sound).eval(SUM);
        let flipped = Vec::from_iter(sound.iter().enumerate().map(|(at, byte)| byte ^ u8::from(at == 30)));
        desk.write(&chunk, flipped).rhain(&format!("{UPDATE} --option force_reingest=true")).ok();
        assert_eq!(desk.eval(SUM), total);
    }
}

#[test]
fn an_append_does_not_sign_damage_and_a_deliberate_change_can_be_accepted() {
    let desk = Desk::new();
    desk.granule("in/a.nc", &[1, 2], 1.0).rhain(UPDATE).ok();
    desk.granule("other/a.nc", &[1, 2], 7.0).rhain("ingest netcdf -i other -t other.zarr").ok();
    let theirs = std::fs::read(desk.path(&chunk_of(&desk, "other.zarr/default/v"))).unwrap();
    desk.write(&chunk_of(&desk, "cube.zarr/default/v"), theirs);
    let before = desk.files("cube.zarr");
    desk.granule("in/b.nc", &[3], 2.0).rhain(UPDATE).fails(&["checksum", "verify --accept"]);
    assert!(desk.files("cube.zarr") == before);
    desk.rhain("verify cube.zarr").fails(&[]);
    desk.rhain("verify --accept cube.zarr").ok();
    desk.rhain(UPDATE).ok();
    assert_eq!(desk.stored("cube.zarr"), "[[1, 2, 3], [7.0, 7.0, 2.0]]");
}

#[test]
fn checksums_outlast_an_attribute_that_another_program_edits() {
    let desk = Desk::new();
    desk.granule("in/a.nc", &[1, 2], 1.0).rhain(UPDATE).ok();
    let document = "cube.zarr/default/v/zarr.json";
    let mut metadata: serde_json::Value = serde_json::from_str(&desk.read(document)).unwrap();
    metadata["attributes"]["comment"] = "checked".into();
    desk.write(document, metadata.to_string()).rhain("verify cube.zarr").ok();
    desk.granule("other/a.nc", &[1, 2], 7.0).rhain("ingest netcdf -i other -t other.zarr").ok();
    let theirs = std::fs::read(desk.path(&chunk_of(&desk, "other.zarr/default/v"))).unwrap();
    desk.write(&chunk_of(&desk, "cube.zarr/default/v"), theirs);
    desk.run(&["eval", &SUM.replace("t2m", "v")]).fails(&["checksum"]);
    desk.rhain("verify cube.zarr").fails(&[]);
    desk.rhain(&format!("{UPDATE} --option repair=true")).ok();
    assert_eq!(desk.stored("cube.zarr"), "[[1, 2], [1.0, 1.0]]");
}

#[test]
fn deleted_steps_stay_out_until_their_file_has_other_bytes() {
    let desk = Desk::new();
    desk.granule("in/a.nc", &[1], 1.0).granule("in/b.nc", &[2], 2.0).rhain(UPDATE).ok();
    desk.rhain("chunks delete -n cube.zarr --time-range 2020-01-02:2020-01-02 --yes-i-really-mean-it").ok();
    for _ in 0..2 {
        desk.write("in/b.nc", std::fs::read(desk.path("in/b.nc")).unwrap()).rhain(UPDATE).ok();
        assert_eq!(desk.stored("cube.zarr"), "[[1], [1.0]]");
    }
    desk.granule("in/b.nc", &[2], 3.0).rhain(UPDATE).ok();
    assert_eq!(desk.stored("cube.zarr"), "[[1, 2], [1.0, 3.0]]");
}

#[test]
fn references_that_are_older_than_their_file_are_refused() {
    let desk = Desk::new();
    let array = r#"{"zarr_format": 2, "shape": [2], "chunks": [2], "dtype": "|u1", "fill_value": null, "order": "C",
        "compressor": null, "filters": null}"#;
    let references = format!(
        r#"{{".zgroup": {{"zarr_format": 2}}, "v/.zarray": {array}, "v/.zattrs": {{"_ARRAY_DIMENSIONS": ["x"]}},
        "v/0": ["a.bin", 0, 2]}}"#
    );
    let read = r#"open("refs.json").v.values()"#;
    assert_eq!(desk.write("a.bin", [1, 2]).write("refs.json", references).eval(read), "[1, 2]");
    let rewritten = std::fs::File::options().write(true).open(desk.write("a.bin", [0, 1, 2]).path("a.bin")).unwrap();
    rewritten.set_modified(std::time::SystemTime::now() + std::time::Duration::from_secs(1)).unwrap();
    desk.run(&["eval", read]).fails(&["a.bin", "make the references again"]);
}

#[test]
fn a_reader_outlives_an_append_and_not_a_replacement() {
    let desk = Desk::new();
    let held = |write: &str| {
        desk.eval(r#"sample().isel(#{time: slice(0, 3)}).to_zarr("cube.zarr", #{mode: "w", chunks: #{time: 2}})"#);
        desk.run(&["eval", &format!(r#"let held = open("cube.zarr"); {write}; held.t2m.sum()"#)])
    };
    let whole = held("()").ok();
    assert_eq!(held(r#"sample().isel(#{time: slice(3, 8)}).to_zarr("cube.zarr", #{append_dim: "time"})"#).ok(), whole);
    held(r#"(sample() + 1).to_zarr("cube.zarr", #{mode: "w", chunks: #{time: 2}})"#).fails(&["replaced"]);
}

#[test]
fn the_same_write_again_succeeds_and_another_is_refused() {
    let desk = Desk::new();
    let write = |factor: u32| desk.run(&["eval", &format!(r#"(sample() * {factor}).to_zarr("cube.zarr")"#)]);
    write(1).ok();
    let before = desk.files("cube.zarr");
    write(1).ok();
    write(2).fails(&["cube.zarr"]);
    assert!(desk.files("cube.zarr") == before);
}

#[test]
fn a_commit_of_format_1_that_was_killed_is_read_whole_and_finished() {
    let desk = Desk::new();
    desk.copy("tests/cases/format-1-killed.zarr", "cube.zarr");
    assert_eq!(desk.stored("cube.zarr"), "[[1, 2, 3, 4], [1.0, 1.0, 2.0, 3.0]]");
    desk.granule("in/e.nc", &[5], 4.0).rhain(UPDATE).ok();
    assert_eq!(desk.stored("cube.zarr"), "[[1, 2, 3, 4, 5], [1.0, 1.0, 2.0, 3.0, 4.0]]");
    desk.rhain("verify cube.zarr").ok();
    assert!(
        !desk.files("cube.zarr").keys().any(|file| file.ends_with(".rhain-pending") || file.ends_with("intent.json"))
    );
}

#[test]
fn a_killed_write_leaves_no_draft_after_the_next() {
    let desk = Desk::new();
    let slow = r#"field(sin(arange(30000000)), #{dims: ["x"], name: "v"}).to_netcdf("out/a.nc", #{compression: 9})"#;
    let mut writer = desk.command(&["eval", slow]).spawn().unwrap();
    while desk.path("out").read_dir().map_or(0, Iterator::count) == 0 {
        assert!(writer.try_wait().unwrap().is_none());
    }
    writer.kill().and_then(|()| writer.wait()).unwrap();
    desk.eval(r#"sample().to_netcdf("out/b.nc")"#);
    assert_eq!(desk.path("out").read_dir().unwrap().count(), 1);
}
