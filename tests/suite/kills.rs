//! Real processes, killed at random moments and raced. `RHAIN_KILLS=200` makes this a soak run.

use std::process::Stdio;
use std::time::Instant;

use crate::support::Desk;

const CHUNKS: &str = r#"zarr_chunk_shape={"time":3,"lat":1,"lon":2}"#;

fn ingest<'a>(input: &'a str, option: &'a str) -> [&'a str; 10] {
    ["ingest", "netcdf", "-i", input, "-t", "cube.zarr", "--option", option, "--option", CHUNKS]
}

#[test]
fn after_a_kill_a_plain_rerun_finishes_the_job() {
    let desk = Desk::new();
    desk.granule("old/a.nc", &[1, 2, 4, 5], 1.0).granule("later/b.nc", &[6, 7, 8, 9, 10], 2.0).granule(
        "again/c.nc",
        &[2, 3, 4, 9],
        3.0,
    );
    desk.run(&ingest("old", "x_a=1")).ok();
    let (start, old) = (desk.files("cube.zarr"), desk.stored("cube.zarr"));
    let reset = || {
        std::fs::remove_dir_all(desk.path("cube.zarr")).unwrap();
        start.iter().for_each(|(file, content)| _ = desk.write(&format!("cube.zarr/{}", file.display()), content));
    };
    let (kills, mut caught_midway) =
        (std::env::var("RHAIN_KILLS").map_or(30, |count| count.parse::<u32>().unwrap()), 0);
    for command in [ingest("later", "resume_existing=true"), ingest("again", "update=true")] {
        let started = Instant::now();
        desk.run(&command).ok();
        let (whole, new, names) =
            (started.elapsed(), desk.stored("cube.zarr"), desk.files("cube.zarr").into_keys().collect::<Vec<_>>());
        for nth in 0..kills / 2 {
            reset();
            let mut writer = desk.command(&command).stdout(Stdio::null()).spawn().unwrap();
            // Multiples of the golden ratio spread evenly over the run, whatever their number.
            std::thread::sleep(whole.mul_f64((f64::from(nth) * 0.618_034).fract()));
            writer.kill().and_then(|()| writer.wait()).unwrap();
            caught_midway += u32::from(
                ["draft.json", "intent.json"].iter().any(|name| desk.path("cube.zarr/.rhain").join(name).exists()),
            );
            assert!([&old, &new].contains(&&desk.stored("cube.zarr")));
            desk.run(&command).ok();
            desk.rhain("verify cube.zarr").ok();
            assert_eq!(
                (desk.stored("cube.zarr"), desk.files("cube.zarr").into_keys().collect::<Vec<_>>()),
                (new.clone(), names.clone())
            );
        }
        reset();
    }
    println!("{caught_midway} of {kills} kills fell inside a write");
}

#[test]
fn racing_writers_never_double_or_mix_a_step() {
    let desk = Desk::new();
    desk.granule("a/a.nc", &[1, 2, 3, 4], 1.0).granule("b/b.nc", &[1, 2, 3, 4], 2.0);
    for _ in 0..10 {
        let spawn =
            |input| desk.command(&ingest(input, "x_a=1")).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let won = ["a", "b"].map(spawn).map(|mut writer| writer.wait().unwrap().success());
        assert!(won[0] != won[1], "{won:?}");
        assert_eq!(desk.stored("cube.zarr"), format!("[[1, 2, 3, 4], {:?}]", [if won[0] { 1.0 } else { 2.0 }; 4]));
        std::fs::remove_dir_all(desk.path("cube.zarr")).unwrap();
    }
}
