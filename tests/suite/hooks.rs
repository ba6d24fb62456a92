//! Scripts and expressions in the event pipeline, on one small event.

use crate::support::{Desk, Finished, assert_same_table, in_project};

/// The event is the sample's wet steps, and covers every cell then.
fn desk() -> Desk {
    let desk = Desk::new();
    desk.eval(r#"let s = sample(); s.to_netcdf("in.nc"); (s.rain > 0).isel(#{time: [1, 2, 6, 7]}).to_netcdf("mask.nc"); full_like(s.t2m.mean("time"), 2).to_netcdf("areas.nc")"#);
    desk.write("events.json", r#"[{"event_key": 7, "event_mask_uri": "mask.nc", "collection_uris": {"c": "in.nc"}, "static_uris": {"cell_areas": "areas.nc"}}]"#);
    desk
}

fn run(desk: &Desk, source: &str, spec: &str, hooks: &str) -> Finished {
    let defaults = [("variable", "t2m"), ("spatial_func", "max"), ("temporal_reducer", "max"), ("mask", "full")];
    let more: String = defaults
        .iter()
        .filter(|(key, _)| !spec.contains(&format!("{key}:")))
        .map(|(key, value)| format!("{key}: {value}, "))
        .collect();
    desk.write(
        "pipeline.yaml",
        format!("data_source: {{{source}}}\naggregation: {{variables: {{a: {{collection: c, {more}{spec}}}}}}}"),
    )
    .write("hooks.rhai", hooks);
    desk.rhain("run pipeline.yaml --events events.json --hook-timeout 1")
}

fn value(finished: Finished) -> String {
    finished.ok().lines().nth(1).unwrap().strip_prefix("7,4,").unwrap().to_owned()
}

const PLAIN: &str = "collections: [c]";

#[test]
fn each_hook_takes_its_arguments_and_gives_its_kinds() {
    let desk = desk();
    for (spec, hooks, expected) in [
        (
            "mask: hooks.f, params: {lat: 40}",
            "fn f(event, statics, spec) { event.where(event.lat > spec.params.lat, 0) }",
            "279.0",
        ),
        (
            "transform: hooks.f, negate: true",
            "fn f(field, statics) { field * statics.cell_areas + field.time.hour }",
            "-548.0",
        ),
        ("transform: hooks.f", "fn f(field) { apply(|t| if t > 300 { t - 300 } else { 0 }, field) }", "9.0"),
        ("spatial_func: hooks.f", r#"fn f(field) { apply(|map| map[2][3], field, ["lat", "lon"]) }"#, "278.0"),
        ("temporal_reducer: hooks.f", r#"fn f(steps) { steps.value.reduce(|all| all[-1] - all[0]) }"#, "6.0"),
        ("trigger: hooks.f", "fn f(event) { event.time.values()[1] }", "304.0"),
        ("trigger: hooks.f", r#"fn f() { [time("2020-01-01T06"), "2020-01-02T12"] }"#, "308.0"),
        ("trigger: hooks.f", "fn f(event) { event.time.day == 1 }", "304.0"),
        ("trigger: hooks.f", "fn f() { [] }", ""),
        (
            "spatial_func: hooks.f, temporal_reducer: weighted_mean",
            "fn f(field, mask, areas) { [field.time.hour.item(), areas.sum()] }",
            "0.5",
        ),
        ("temporal_reducer: hooks.f", "fn f(steps) { steps.value.idxmax() }", "2020-01-02T18:00:00"),
        ("temporal_reducer: hooks.f, spatial_func: weighted_mean", "fn f(steps) { steps.weight.sum() }", "96.0"),
        ("temporal_reducer: hooks.f", r#"fn f(steps, spec) { `${spec.variable} ${spec.params.len()}` }"#, "t2m 0"),
        ("temporal_reducer: events.steps_above, params: {threshold: 305}", "", "2.0"),
    ] {
        assert_eq!(value(run(&desk, PLAIN, spec, hooks)), expected, "{hooks}");
    }
    let derived = "collections: {c: {derived: {d: {function: hooks.f, params: {by: 3}}}}}";
    assert_eq!(value(run(&desk, derived, "variable: d", "fn f(ds, params) { ds.rain * params.by }")), "15.0");
    let reader = "reader: hooks.f, collections: {c: {shift: 1}}";
    assert_eq!(value(run(&desk, reader, "", "fn f(uri, options) { open(uri) + options.shift }")), "310.0");
}

#[test]
fn expressions_mean_what_numpy_means() {
    let desk = desk();
    let derive = |expression: &str| {
        run(&desk, &format!("collections: {{c: {{derived: {{d: '{expression}'}}}}}}"), "variable: d", "")
    };
    for (expression, expected) in [
        ("-2**2 + 7 // 2 + -7 % 3 + 1 / 2", "1.5"),
        ("2**3**2", "512.0"),
        ("np.where(rain > 4, -rain, -9)", "-5.0"),
        ("(rain > 1) + (rain > 2)", "1.0"),
        ("t2m.diff(\"time\")", "1.0"),
        ("t2m - t2m.mean(\"time\")", "3.5"),
        ("rain.rolling(time=2).sum()", "6.0"),
        ("rain.shift(time=1)", "2.0"),
        ("t2m.diff(\"lon\")", "1.0"),
        ("rain.where(rain > 0).sum(\"time\", skipna=False)", ""),
        ("rain.where(rain > 99).sum(\"time\")", "0.0"),
        ("rain * np.cos(np.deg2rad(rain.lat)) + rain.time.dt.hour", "23.0"),
        ("t2m.astype(np.float32).isel(lon=0).clip(max=301)", "301.0"),
    ] {
        assert_eq!(value(derive(expression)), expected, "{expression}");
    }
    for (expression, word) in [
        ("abs(rain)", "np.abs"),
        ("rain > 0 and rain < 3", "&"),
        ("rain > 0 & rain < 3", "do not chain"),
        ("lat", "coordinate"),
        ("np.save(rain)", "save"),
        ("rain.values", ".values"),
        ("[1, 2] * rain", "list"),
        ("np.sqrt(rain, out=rain)", "out"),
        ("rain +", "ends"),
        ("rain.astype(\"uint8\")", "wrap"),
        ("rain.shift(time=1, fill_value=0)", "fillna"),
    ] {
        derive(expression).fails(&[word, "pipeline.yaml:1"]);
    }
    derive(&"(".repeat(500)).fails(&["nests"]);
}

#[test]
fn a_hook_reaches_nothing_and_cannot_run_on() {
    let desk = desk();
    for (body, words) in [
        (r#"open("in.nc")"#, "--allow-read"),
        (r#"write_text("x.txt", "")"#, "--allow-write"),
        (r#"env("SECRET")"#, "--allow-env"),
        (r#"open("http://127.0.0.1:9/a.nc")"#, "--allow-"),
        ("now()", "clock"),
        ("loop { try { loop {} } catch {} }", "--hook-timeout"),
        ("arange(2e9)", "--hook-memory"),
        (r#""text""#, "a number"),
    ] {
        run(&desk, PLAIN, "spatial_func: hooks.f", &format!("fn f() {{\n{body}\n}}")).fails(&[
            words,
            "event `7`",
            "attribute `a`",
            "hooks.rhai:",
        ]);
    }
    run(&desk, "reader: hooks.f, collections: [c]", "", r#"fn f() { open("mask.nc") }"#).fails(&["--allow-read"]);
}

#[test]
fn scripts_in_place_of_every_built_in_give_the_same_table() {
    let desk = Desk::new();
    desk.copy("tests/cases/events/data", "data").copy("benches", ".");
    let events = std::fs::read_to_string(in_project("tests/cases/events/storm-attributes/events.json")).unwrap();
    let mut events: Vec<serde_json::Value> = serde_json::from_str(&events.replace("../data", "data")).unwrap();
    events.iter_mut().for_each(|event| {
        event["collection_uris"] = serde_json::json!({"slv": "data/slv.*.nc4", "flx": "data/flx.*.nc4"})
    });
    desk.write("events.json", serde_json::json!(events).to_string());
    let table = |config: &str| {
        desk.write(config, desk.read(config).replace("VFLXQV", "PRECLAND"));
        desk.rhain(&format!("run {config} --events events.json -o out.csv")).ok() + desk.read("out.csv").as_str()
    };
    assert_same_table(&table("scripted.yaml"), &table("storms.yaml"));
}
