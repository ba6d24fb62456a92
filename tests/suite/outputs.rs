//! What a run may replace, and where a config may send results.

use std::os::unix::fs::PermissionsExt;

use crate::catalogue::{archive, configure, over_steps};
use crate::support::{Desk, Finished};

fn script(desk: &Desk, code: &str, flags: &str) -> Finished {
    desk.write("s.rhai", code).rhain(&format!("run s.rhai {flags}"))
}

#[test]
fn a_script_replaces_only_its_own_files_and_those_that_the_user_names() {
    let desk = Desk::new();
    for name in ["Makefile", "other.rhai", "pipeline.yaml", "package.json", "notes.txt", "raw.nc"] {
        desk.write(name, "mine");
        script(&desk, &format!(r#"write_text("{name}", "gone");"#), "").fails(&[name, "--allow-write"]);
        assert_eq!(desk.read(name), "mine");
    }
    script(&desk, r#"sample().to_netcdf("Makefile");"#, "").fails(&["Makefile"]);
    let writes = r#"write_text("log.txt", "a"); [#{a: 1}].to_csv("table.csv"); sample().to_netcdf("raw.nc");"#;
    script(&desk, writes, "").fails(&["raw.nc", "--allow-write"]);
    assert_eq!(desk.read("raw.nc"), "mine");
    script(&desk, writes, "--allow-write raw.nc").ok();
    script(&desk, writes, "").ok();
    script(desk.write("named.nc", "old"), "sample().to_netcdf(args.out);", "--arg out=named.nc").ok();
    script(&desk, r#"write_text("notes.txt", "new");"#, "--allow-write notes.txt").ok();
}

#[test]
fn a_script_adds_to_any_store_and_replaces_only_its_own() {
    let desk = Desk::new();
    desk.eval(r#"sample().isel(#{time: 0..4}).to_zarr("mine.zarr")"#);
    let append = r#"sample().isel(#{time: 4..8}).to_zarr("mine.zarr", #{append_dim: "time"});"#;
    let replace = r#"sample().isel(#{time: [0]}).to_zarr("mine.zarr", #{mode: "w"});"#;
    script(&desk, &format!("{append} {replace}"), "").fails(&["mine.zarr", "--allow-write"]);
    assert_eq!(desk.eval(r#"open("mine.zarr").sizes.time"#), "8");
    script(&desk, &format!("{append} {replace}").replace("mine", "own"), "").ok();
    script(&desk, &replace.replace("mine", "own"), "").ok();
}

#[test]
fn a_place_in_arg_is_for_reading_and_for_new_files() {
    let desk = Desk::new();
    desk.granule("data/a.nc", &[1], 1.0).write("data/.env", "KEY=1");
    let before = desk.files("data");
    for (code, arg) in [
        (r#"sample().to_netcdf(args.x + "/a.nc");"#, "data"),
        (r#"sample().to_netcdf("data/a.nc");"#, "data/*.nc"),
        (r#"open(args.x).mean("time").to_netcdf(args.x);"#, "data/a.nc"),
        (r#"read_text(args.x + "/.env");"#, "data"),
    ] {
        script(&desk, code, &format!("--arg x={arg}")).fails(&["--allow-"]);
    }
    assert!(desk.files("data") == before);
    for _ in 0..2 {
        script(&desk, r#"open(args.x + "/a.nc").to_netcdf(args.x + "/new.nc");"#, "--arg x=data").ok();
    }
}

#[test]
fn a_rewritten_file_keeps_its_mode() {
    let desk = Desk::new();
    for (name, write) in [("a.csv", r#"[#{a: 1}].to_csv("a.csv")"#), ("a.nc", r#"sample().to_netcdf("a.nc")"#)] {
        std::fs::set_permissions(desk.write(name, "old").path(name), PermissionsExt::from_mode(0o600)).unwrap();
        desk.eval(write);
        assert_eq!(desk.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

fn study(threshold: u32) -> Desk {
    let desk = Desk::new();
    archive(&desk, "in/g%d.nc", 2, 0.0, 6);
    detect(&desk, threshold);
    desk
}

fn detect(desk: &Desk, threshold: u32) {
    configure(
        desk,
        "{uris: in/g*}",
        &format!("{{detect: {{collection: c, expression: v > {threshold}}}}}"),
        &over_steps("max", "v"),
    );
}

#[test]
fn no_output_replaces_what_a_config_reads_or_could_match() {
    let desk = study(5);
    desk.write("areas.nc", "mine")
        .write("p.yaml", desk.read("p.yaml").replace("data_source: {", "data_source: {cell_areas: areas.nc, "));
    std::os::unix::fs::symlink("../linked.json", desk.write("linked.json", "mine").path("in/g9")).unwrap();
    let before = desk.files(".");
    for flags in ["--tracks in/g01.nc", "-o in/g_table.csv", "--report areas.nc", "--tracks linked.json"] {
        desk.rhain(&format!("run p.yaml {flags}")).exits(2, &["would replace the input"]);
    }
    assert!(desk.files(".") == before);
}

#[test]
fn the_folders_of_status_and_saved_events_lose_only_what_rhain_put_there() {
    let desk = study(5);
    let own = ["mine/results/fit.json", "mine/results/2020-01-02.json", "mine/masks/land.nc"];
    own.iter().for_each(|name| _ = desk.write(name, "mine"));
    let run = || desk.rhain("run p.yaml -o t.csv --status mine --save-events mine");
    run().ok();
    detect(&desk, 20);
    run().ok();
    assert!(own.iter().all(|name| desk.read(name) == "mine") && desk.files("mine/masks").len() == 2);

    // Format 1 has no note.
    desk.remove("mine/.rhain-events.json");
    run().ok();
    desk.write("mine/events.json", "[]");
    run().fails(&["events.json", "another folder"]);
    desk.remove("mine/.rhain-events.json");
    run().fails(&["another folder"]);
    assert_eq!(desk.read("mine/events.json"), "[]");
}

#[test]
fn a_config_replaces_no_table_elsewhere_but_its_own() {
    let desk = study(5);
    let elsewhere = Desk::new();
    let config = desk.read("p.yaml");
    let run = |name: &str, flags: &str| {
        desk.write("p.yaml", format!("{config}\noutput: {{store: {}}}", elsewhere.path(name).display()))
            .rhain(&format!("run p.yaml {flags}"))
    };
    elsewhere.write("thesis.csv", "mine");
    run("thesis.csv", "").fails(&["thesis.csv", "--output"]);
    assert_eq!(elsewhere.read("thesis.csv"), "mine");
    run("new.csv", "").ok();
    run("new.csv", "").ok();
    run("thesis.csv", &format!("--allow-write {}", elsewhere.path("").display())).ok();
}

#[test]
fn a_config_sends_no_local_data_to_a_place_that_only_it_names() {
    let desk = study(5);
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let keys = format!("output_credentials: {{accessKeyId: a, secretAccessKey: b, endpointUrl: 'http://{address}'}}");
    desk.write("p.yaml", format!("{}\n{keys}\noutput: {{store: 's3://theirs/t.csv'}}", desk.read("p.yaml")));
    for flags in ["", "-o s3://mine/t.csv", "-o t.csv --status s3://mine/status"] {
        desk.rhain(&format!("run p.yaml {flags}")).fails(&[&format!("--allow-net {address}")]);
    }
    desk.rhain(&format!("run p.yaml --allow-net {address}")).fails(&["--output s3://theirs/t.csv"]);
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());
}
