use serde_json::{Value, json};

use crate::support::{Desk, assert_same_table, cases_of};

/// A copy of the synthetic cases, with `case` as the working directory's own config and events.
fn with_case(case: &str) -> Desk {
    let desk = Desk::new();
    desk.copy("tests/cases/events/data", "data").copy(&format!("tests/cases/events/{case}"), ".");
    desk.write("events.json", desk.read("events.json").replace("../data", "data"));
    desk
}

const RUN: &str = "run pipeline.yaml --events events.json";

#[test]
fn the_synthetic_cases_give_their_tables() {
    let cases = cases_of("events");
    assert!(cases.len() > 20);
    for case in cases.iter().filter(|case| *case != "data") {
        let desk = with_case(case);
        let (run, has) =
            (|more: &str| desk.rhain(&format!("{RUN} --output out.csv {more}")), |name: &str| desk.path(name).exists());
        if has("expected_error.txt") {
            run("").fails(&desk.read("expected_error.txt").split_whitespace().collect::<Vec<_>>());
            assert_eq!(has("out.csv"), has("surviving_rows.csv"), "{case}");
        } else {
            run("").ok();
        }
        if let Some(expected) =
            ["surviving_rows.csv", "corrected.csv", "expected.csv"].into_iter().find(|name| has(name))
        {
            assert_same_table(&desk.read("out.csv"), &desk.read(expected));
        }
        // zagg drops cells whose coordinates differ by rounding, which no setting brings back.
        if has("corrected.csv") && case != "quirk-static-dirt" {
            run("--compat zagg").ok();
            assert_same_table(&desk.read("out.csv"), &desk.read("expected.csv"));
        }
    }
}

#[test]
fn the_bits_do_not_depend_on_threads_or_the_form_of_the_manifest() {
    let desk = with_case("storm-precip");
    let table =
        |flags: &str| desk.rhain(&format!("run pipeline.yaml -o out.csv {flags}")).ok() + desk.read("out.csv").as_str();
    let (expected, events) = (
        table("--events events.json --threads 1"),
        serde_json::from_str::<Vec<Value>>(&desk.read("events.json")).unwrap(),
    );
    desk.write(
        "lines.jsonl",
        format!("\u{feff}{}", events.iter().map(|event| format!("{event}\r\n\r\n")).collect::<String>()),
    );
    desk.write("list.yaml", serde_yaml::to_string(&events).unwrap());
    for flags in ["--events events.json --threads 7", "--events lines.jsonl", "--events list.yaml"] {
        assert_eq!(table(flags), expected, "{flags}");
    }
}

#[test]
fn mistakes_in_a_config_are_all_shown_with_their_lines() {
    let desk = Desk::new();
    desk.write("hooks.rhai", "fn p90(field) { field.quantile(0.9) }\n").write(
        "pipeline.yaml",
        "data_source:
  collections:
    c:
      derived: {wet: 0 < rain < 3}
aggregation:
  variables:
    a: {variable: v, collection: c, spatial_func: maxx, temporal_reducer: max}
    b: {variable: v, collection: c, spatial_func: hooks.p9, temporal_reducer: max}
    c: {variable: v, collection: c, spatial_func: max, temporal_reducer: max, negate: \"false\", anomoly: true}
",
    );
    let words = [
        "pipeline.yaml:4",
        "do not chain",
        "pipeline.yaml:7",
        "did you mean `max`",
        "did you mean `p90`",
        "negate",
        "did you mean `anomaly`",
    ];
    desk.rhain("check pipeline.yaml").fails(&words);
    desk.rhain("run pipeline.yaml --events absent.json").fails(&words);
}

#[test]
fn a_missing_or_repeated_granule_is_named() {
    let desk = with_case("storm-precip");
    let mut events: Vec<Value> = serde_json::from_str(&desk.read("events.json")).unwrap();
    events.truncate(1);
    let name = events[0]["collection_uris"].as_object().unwrap().keys().next().unwrap().clone();
    let granules = events[0]["collection_uris"][&name].as_array().unwrap().clone();
    for (listed, words) in [([0, 2].as_slice(), "2019-01-31"), (&[0, 1, 1, 2], "occurs twice")] {
        events[0]["collection_uris"][&name] = listed.iter().map(|&nth| granules[nth].clone()).collect();
        desk.write("events.json", json!(events).to_string());
        desk.rhain(&format!("{RUN} -o out.csv")).fails(&[words, &name, events[0]["event_key"].as_str().unwrap()]);
        desk.rhain(&format!("{RUN} --dry-run")).fails(&[words]);
        assert!(!desk.path("out.csv").exists());
    }
}

#[test]
fn a_dry_run_writes_nothing() {
    let desk = with_case("storm-attributes");
    let before = desk.files(".");
    assert!(desk.rhain(&format!("{RUN} --dry-run")).ok().starts_with("would compute"));
    assert!(desk.files(".") == before);
}

#[test]
fn resume_computes_only_what_has_no_result() {
    let desk = with_case("storm-attributes");
    let config = "data_source: {collections: [slv]}
aggregation: {variables: {a: {variable: T2M, collection: slv, spatial_func: max, temporal_reducer: hooks.told, mask: \
                  full}}}";
    let events = |second: &str| {
        let event = |key: &str, mask: &str| json!({"event_key": key, "event_mask_uri": mask, "collection_uris": {"slv": "data/slv.*.nc4"}});
        json!([event("one", "data/storm_landfall.nc"), event("two", second)]).to_string()
    };
    desk.write("pipeline.yaml", config)
        .write("hooks.rhai", r#"fn told(steps) { print("computed"); steps.value.mean() }"#);
    let computed = |flags: &str, code| {
        desk.rhain(&format!("{RUN} -o out.csv {flags}")).exits(code, &[]).err.matches("computed\n").count()
    };
    desk.write("events.json", events("data/absent.nc"));
    assert_eq!(computed("", 1), 1);
    desk.write("events.json", events("data/storm_at_sea.nc"));
    assert_eq!([computed("--resume", 0), computed("--resume", 0)], [1, 0]);
    let resumed = desk.read("out.csv");
    assert_eq!((computed("", 0), desk.read("out.csv")), (2, resumed));
    desk.write("hooks.rhai", r#"fn told(steps) { print("computed"); steps.value.max() }"#);
    desk.rhain(&format!("{RUN} -o out.csv --resume")).fails(&["hooks.rhai", "leave out --resume", "--accept-changes"]);
    assert_eq!([computed("--resume --accept-changes", 0), computed("--resume", 0), computed("", 0)], [0, 0, 2]);
    desk.write("hooks.rhai", "// Why.\r\nfn told(steps) {\r\n print(\"computed\"); steps.value.max() } fn other() {}");
    assert_eq!(computed("--resume", 0), 0);
}

#[test]
fn a_worker_answers_zaggs_own_payload() {
    let desk = with_case("storm-attributes");
    let (events, expected) =
        (serde_json::from_str::<Vec<Value>>(&desk.read("events.json")).unwrap(), desk.read("expected.csv"));
    let (at_sea, row) = events.iter().zip(expected.lines().skip(1)).find(|(_, row)| row.contains(",,")).unwrap();
    let mut payload = at_sea.clone();
    payload["config"] = serde_yaml::from_str(&desk.read("pipeline.yaml")).unwrap();
    payload["mode"] = json!("process_event");
    let answer = |payload: &Value, code| {
        serde_json::from_str::<Value>(
            &desk.write("unit.json", payload.to_string()).rhain("worker unit.json").exits(code, &[]).out,
        )
        .unwrap()
    };
    assert!(
        answer(&payload, 1)["statusCode"] == 400
            && answer(&payload, 1)["body"].as_str().unwrap().contains("store_path")
    );

    (payload["return_results"], payload["result_url"]) = (json!(true), json!("status/run/event.json"));
    let response = answer(&payload, 0);
    assert_eq!(response.to_string(), desk.read("status/run/event.json"));
    let body: Value = serde_json::from_str(&response["body"].as_str().unwrap().replace(":NaN", ":null")).unwrap();
    let cells: Vec<String> = body["results"]
        .as_object()
        .unwrap()
        .values()
        .map(|value| value.as_f64().map_or(String::new(), |number| number.to_string()))
        .collect();
    assert_same_table(
        &format!("{},{},{}", body["event_key"].as_str().unwrap(), body["meta"]["timesteps_processed"], cells.join(",")),
        row,
    );

    payload["event_mask_uri"] = json!("absent.nc");
    assert_eq!(answer(&payload, 1)["statusCode"], 500);
}

#[test]
fn the_library_takes_events_in_memory() {
    let desk = Desk::new();
    desk.write(
        "pipeline.yaml",
        "data_source: {collections: {c: {derived: {twice: 2 * v}}}}
aggregation: {variables: {total: {variable: twice, collection: c, spatial_func: weighted_sum, temporal_reducer: sum, \
         mask: full}}}",
    );
    let map =
        |cells: [f64; 2]| rhain::Field::from_array(&["y", "x"], rhain::ndarray::arr2(&[cells]).into_dyn()).unwrap();
    let steps = |cells| {
        rhain::Field::from_array(&["time", "y", "x"], rhain::ndarray::arr3(&[[cells]]).into_dyn())
            .unwrap()
            .with_times("time", &["2020-02-30"], "360_day")
            .unwrap()
    };
    let source = rhain::Dataset::default().with_field("v", &steps([3.0, 5.0])).unwrap();
    let event = rhain::Event::new("a", &steps([1.0, 0.5])).unwrap().with_collection("c", &source);
    let events = [
        event.with_static("cell_areas", &map([10.0, 100.0])).unwrap(),
        rhain::Event::new("b", &steps([1.0, 1.0])).unwrap(),
    ];
    let report = rhain::Pipeline::load(desk.path("pipeline.yaml")).unwrap().run(&events).unwrap();
    assert_eq!(report.to_dataset().unwrap().field("total").unwrap().to_array().unwrap().as_slice().unwrap(), [560.0]);
    assert!(report.failures()[0].to_string().starts_with("event `b`: collection `c`"));
}

#[test]
fn the_example_with_a_manifest_runs() {
    let desk = Desk::new();
    desk.copy("examples/zagg", ".").write("data/.keep", "").rhain("run make_data.rhai").ok();
    let table = desk.rhain("run pipeline.yaml --events data/events.json").ok();
    assert!(table.lines().nth(2).unwrap().starts_with("boris,16,96803."), "{table}");
}
