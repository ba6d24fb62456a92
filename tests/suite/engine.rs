//! Explanations, memory and time, as a user sees them.

use serde_json::json;

use crate::support::Desk;

/// A lazy field of 400 steps of 100 by 100 cells, which takes no memory and no file.
const LARGE: &str = r#"
    let along = |dim, len| field(arange(0.0, len, 1).values(), #{dims: [dim]});
    let t = sin(along.call("time", 400) * 0.3 + along.call("y", 100) * along.call("x", 100) * 0.7);
"#;

#[test]
fn a_script_is_explained_and_writes_nothing() {
    let desk = Desk::new();
    desk.eval(r#"sample().to_zarr("a.zarr", #{chunks: #{time: 1}})"#);
    let code = r#"let t = open(args.input).t2m;
        print("working");
        dataset(#{low: t.min("time"), high: t.max("time")}).to_netcdf("range.nc");
        (t - t.mean("time")).to_zarr("anomaly.zarr");
        t.to_csv("t.csv"); t.mean("time").plot("t.png"); write_text("note.txt", "done");"#;
    desk.write("job.rhai", code);
    let before = desk.files("");

    let text = desk.rhain("explain job.rhai --arg input=a.zarr").ok();
    assert!(text.starts_with("to_netcdf(") && text.contains("range.nc) at job.rhai:3"), "{text}");
    assert!(text.contains("2 stages, 1 pass over the input: 8 chunks") && text.contains("0 B of scratch"), "{text}");

    let entries = desk.rhain("explain job.rhai --arg input=a.zarr --json").json();
    let chunks_of = |stage: &serde_json::Value| {
        stage.as_array().unwrap().iter().map(|pass| pass["chunks"].as_u64().unwrap()).sum::<u64>()
    };
    let anomaly: Vec<u64> = entries[1]["cost"]["stages"].as_array().unwrap().iter().map(chunks_of).collect();
    assert_eq!((entries.as_array().unwrap().len(), anomaly), (5, vec![8, 0, 8]));
    assert_eq!(desk.files(""), before);

    desk.write("again.rhai", r#"sample().to_netcdf("b.nc"); open("b.nc")"#);
    desk.rhain("explain again.rhai").fails(&["b.nc", "explaining writes no file"]);
}

#[test]
fn scratch_is_explained_by_the_memory_at_hand() {
    let desk = Desk::new();
    desk.eval(&format!(r#"{LARGE} t.rename("t").to_zarr("a.zarr", #{{chunks: #{{time: 1, y: 100, x: 100}}}})"#));
    desk.write("job.rhai", r#"open("a.zarr").t.median("time").to_netcdf("b.nc")"#);
    let scratch = |memory: &str| {
        desk.rhain(&format!("explain job.rhai --json --memory {memory}")).json()[0]["cost"]["scratch_bytes"].clone()
    };

    assert_eq!(scratch("4GB"), json!(0));
    assert!((29_000_000..33_000_000).contains(&scratch("32MB").as_u64().unwrap()));
}

#[test]
fn bits_depend_on_neither_threads_nor_memory() {
    let desk = Desk::new();
    desk.eval(&format!(r#"{LARGE} t.rename("t").to_zarr("a.zarr", #{{chunks: #{{time: 3, y: 40, x: 100}}}})"#));
    let code = r#"let t = open("a.zarr").t;
        [t.cumsum("time").sum(), t.rolling(#{time: 30}).std().mean(), t.median("time").sum(), t.quantile(0.3)]"#;
    let run = |threads, memory| desk.run(&["eval", code, "--threads", threads, "--memory", memory]).ok();

    assert_eq!(run("1", "4GB"), run("16", "24MB"));
    assert_eq!(run("1", "4GB"), run("3", "200MB"));
}

#[test]
fn a_native_loop_that_would_take_days_is_stopped() {
    let desk = Desk::new();
    let endless = format!(r#"{LARGE} let t = t + along.call("member", 1000000);"#);
    for code in ["t.sum()", r#"t.cumsum("time").max()"#, "t.quantile(0.5)", "t.rolling(#{time: 99}).median().max()"] {
        desk.run(&["eval", &format!("{endless} {code}"), "--timeout", "1"]).fails(&["time limit", "--timeout"]);
    }
}

#[test]
fn small_spreads_of_large_values_keep_their_digits() {
    let code = r#"let p = field([[0.0, 1.0], [2.0, 3.0]], #{dims: ["lat", "lon"], coords: #{lat: [-1, 1], lon: [1, 3]}}) / 1024 + 101325;
        let box = #{type: "Polygon", coordinates: [[[0, -2], [4, -2], [4, 2], [0, 2], [0, -2]]]};
        [p.zonal(box, "std").item(), p.weighted(p.cell_areas()).std()].map(|spread| round((spread * 1024) ** 2, 6))"#;
    assert_eq!(Desk::new().eval(code).trim(), "[1.25, 1.25]");
}

#[test]
fn first_and_last_follow_time_on_a_reversed_axis() {
    let code = r#"let days = sample().t2m.isel(#{lat: 0, lon: 0}).sortby("time", false).resample("1D");
        [days.first().values(), days.last().values()]"#;
    let desk = Desk::new();
    assert_eq!(desk.eval(code), desk.eval(&code.replace("false", "true")));
}

#[test]
fn isin_takes_many_values_and_agrees_with_equality() {
    let desk = Desk::new();
    for (code, expected) in [
        ("field(arange(100000).values()).isin(arange(0, 200000, 2)).sum()", "50000"),
        (r#"field([0.1, 0.2, NAN]).astype("float32").isin([0.1, NAN, 7]).values()"#, "[true, false, false]"),
        ("field([1, 2, 3]).isin([2.0, 2.5]).values()", "[false, true, false]"),
        ("field([0.0, 1.0]).isin([-0.0]).values()", "[true, false]"),
        ("field([1, 2]).isin([]).values()", "[false, false]"),
        (r#"field(["a", "b"]).isin(["c", "b"]).values()"#, "[false, true]"),
        (r#"sample().time.isin(["2020-01-02", "2020-01-01T06"]).sum()"#, "2"),
    ] {
        assert_eq!(desk.eval(code).trim(), expected, "{code}");
    }
}

#[test]
fn states_that_are_too_large_for_a_chunk_go_through_scratch() {
    let desk = Desk::new();
    let maps = LARGE.replace("400", "6").replace("100", "700");
    desk.eval(&format!(r#"{maps} t.rename("t").to_zarr("a.zarr", #{{chunks: #{{time: 1, y: 700, x: 700}}}})"#));
    let code = r#"let t = open("a.zarr").t;
        dataset(#{a: t.trend("time"), b: t.std("time"), c: corr(t, t * t, "time")}).sum(["y", "x"]).load()"#;
    let sums = format!("let ds = {{ {code} }}; [ds.a.item(), ds.b.item(), ds.c.item()]");

    assert_eq!(desk.run(&["eval", &sums, "--memory", "32MB"]).ok().trim(), desk.eval(&sums).trim());
}
