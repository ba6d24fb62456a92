//! What the routes answer.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Server, answer, instance, ok, refused};

#[test]
fn datasets_are_ingested_synced_and_described() {
    let desk = instance();
    let server = Server::start(&desk, "");
    assert_eq!(ok(server.get("/datasets"))["items"], json!([]));
    let first = server.ingest("2024-01-20");
    assert_eq!(first["dataset"]["extent"]["temporal"], json!({"start": "2024-01-01", "end": "2024-01-20"}));
    assert_eq!(
        first["dataset"]["extent"]["spatial_wgs84"],
        json!({"xmin": 33.0, "ymin": -16.0, "xmax": 35.0, "ymax": -14.0})
    );
    assert_eq!(
        (&first["dataset"]["publication"]["status"], &first["dataset"]["store"]),
        (&json!("published"), &Value::Null)
    );
    assert_eq!(server.ingest("2024-01-20")["ingestion_id"], first["ingestion_id"]);
    assert_eq!(ok(server.get("/ingestions"))["items"].as_array().unwrap().len(), 1);
    ok(server.get(&format!("/ingestions/{}", first["ingestion_id"].as_str().unwrap())));

    let plan = ok(server.get("/sync/rain/plan?end=2024-02-10"));
    assert_eq!((&plan["action"], &plan["delta_start"]), (&json!("append"), &json!("2024-01-21")));
    let job = server.submit("/sync/rain", json!({"end": "2024-02-10"}));
    let job = server.await_job(&job, |job| job["status"] == "successful");
    assert_eq!((&job["progress"]["percent"], &job["result"]["status"]), (&json!(100.0), &json!("completed")));
    assert_eq!(ok(server.post("/sync/rain", json!({"end": "2024-02-10"})))["status"], "up_to_date");
    assert_eq!(ok(server.get("/datasets/rain"))["versions"][1]["coverage"]["temporal"]["end"], "2024-02-10");
    let template = ok(server.get("/dataset-templates/rain"));
    assert_eq!(
        (&template["coverage"]["temporal"]["end"], &template["ingestion"]),
        (&json!("2024-02-10"), &json!({"plugin": "sources.showers"}))
    );

    let ingest = |body| server.post("/ingestions", body);
    refused(ingest(json!({"dataset_id": "rain", "start": "soon"})), 400, "start");
    refused(ingest(json!({"dataset_id": "snow", "start": "2024"})), 404, "snow");
    refused(ingest(json!({"dataset_id": "rain"})), 400, "start");
    refused(ingest(json!({"dataset_id": "rain", "start": "2024", "overwite": true})), 422, "overwite");
    refused(ingest(json!({"dataset_id": "rain", "start": "2031"})), 409, "no data");
    refused(server.get("/sync/rain/plan?end=later"), 400, "end");
    refused(server.post("/sync/people", json!({})), 404, "people");
}

#[test]
fn processes_answer_with_the_status_and_the_line() {
    let desk = instance();
    let server = Server::start(&desk, "");
    server.ingest("2024-02-10");
    assert_eq!(ok(server.execute("wet_days", json!({"dataset_id": "rain", "threshold": 0})))["wet"], 41);
    refused(server.execute("resample", json!({"frequency": "MS"})), 400, "source_dataset_id, method, start");
    refused(server.execute("wet_days", json!({"dataset_id": "rain", "threshold": "high"})), 400, "threshold");
    refused(server.execute("broken", json!({})), 400, "`what`");
    let (status, failure) = server.execute("broken", json!({"what": "luck"}));
    assert_eq!(failure["line"], 7);
    refused((status, failure), 400, "no luck");
    refused(server.execute("peek", json!({})), 400, "--allow-read");
    refused(server.execute("absent", json!({})), 500, "absent");
    refused(server.execute("hidden", json!({})), 404, "hidden");
    assert!(!ok(server.get("/processes")).to_string().contains("hidden"));
    refused(answer(server.ask(Method::POST, "/processes/spin/execution").body("{")), 422, "body");
    let later = server.ask(Method::POST, "/processes/wet_days/execution").header("Prefer", "respond-async");
    refused(answer(later.json(&json!({"dataset_id": "rain"}))), 409, "async-execute");

    let resample = |source: &str, frequency: &str| {
        server.execute(
            "resample",
            json!({"source_dataset_id": source, "frequency": frequency, "method": "sum", "start": "2024"}),
        )
    };
    assert_eq!(ok(resample("rain", "MS"))["dataset"]["publication"]["status"], "published");
    refused(resample("rain", "often"), 400, "frequency");
    refused(resample("snow", "MS"), 404, "snow");
    refused(resample("rain", "YS"), 409, "no complete bin");
}

fn graph(nodes: Value) -> Value {
    json!({"process": {"process_graph": nodes}})
}

#[test]
fn graphs_chain_standard_and_custom_processes() {
    let desk = instance();
    let server = Server::start(&desk, "");
    server.ingest("2024-03-10");
    let reducer = |id: &str| json!({"process_graph": {"r": {"process_id": id, "arguments": {"data": {"from_parameter": "data"}}, "result": true}}});
    let districts: Value = serde_json::from_str(&desk.read("districts.geojson")).unwrap();
    let run = |end: &str, factor: f64| {
        ok(server.post("/result", graph(json!({
            "a": {"process_id": "load_collection", "arguments": {"id": "rain", "temporal_extent": ["2024-01-01", end]}},
            "b": {"process_id": "doubled", "arguments": {"data": {"from_node": "c"}, "factor": factor}},
            "c": {"process_id": "aggregate_temporal_period", "arguments": {"data": {"from_node": "a"}, "period": "month", "reducer": reducer("sum")}},
            "d": {"process_id": "aggregate_spatial", "arguments": {"data": {"from_node": "b"}, "geometries": districts, "reducer": reducer("mean")}},
            "e": {"process_id": "save_result", "arguments": {"data": {"from_node": "d"}, "format": "dhis2json", "options": {"data_element_id": "X"}}, "result": true},
        }))))
    };
    let stored = json!({"dataset_id": "rain", "geometries": districts, "period_type": "month", "temporal_method": "sum", "data_element_id": "X"});
    assert_eq!(run("2024-03-01", 1.0), ok(server.execute("aggregate_to_dhis2_json", stored)));
    assert_eq!(run("2024-02-29", 1.0), run("2024-03-01", 1.0));
    let (single, double) = (run("2024-02-28", 1.0)["dataValues"].take(), run("2024-02-28", 2.0)["dataValues"].take());
    assert!(single.as_array().unwrap().iter().all(|row| row["period"] == "202401"));
    let first = |rows: &Value| rows[0]["value"].as_str().unwrap().parse::<f64>().unwrap();
    assert!((first(&double) / first(&single) - 2.0).abs() < 1e-6);

    let lone = |id: &str, arguments: Value| {
        server.post("/result", graph(json!({"a": {"process_id": id, "arguments": arguments, "result": true}})))
    };
    refused(lone("doubled", json!({"data": {"from_node": "a"}})), 400, "depends on itself");
    refused(lone("hidden", json!({})), 400, "no process `hidden`");
    refused(lone("save_result", json!({"data": 1, "format": "netCDF"})), 400, "data cubes");
    refused(server.post("/result", json!({})), 400, "process_graph");
}

#[test]
fn only_published_values_are_served_and_no_path_leads_out() {
    let desk = instance();
    let server = Server::start(&desk, "");
    ok(server
        .post("/ingestions", json!({"dataset_id": "rain", "start": "2024-01", "end": "2024-01", "publish": false})));
    server.ingest("2024-02-02");
    ok(server.execute(
        "resample",
        json!({"source_dataset_id": "rain", "frequency": "MS", "method": "sum", "start": "2024"}),
    ));
    for path in [
        "/zarr/rain/zarr.json",
        "/zarr/rain_ms_sum/zarr.json",
        "/stac/collections/rain",
        "/collections/rain",
        "/datasets/rain/map.png",
        "/datasets/rain/download",
    ] {
        refused(server.get(path), 404, "published");
    }
    assert_eq!(ok(server.get("/stac/catalog.json"))["links"].as_array().unwrap().len(), 2);
    refused(server.execute("load_collection", json!({"id": "rain"})), 404, "published");
    refused(server.execute("aggregate_to_chap_csv", json!({"dataset_id": "rain", "geometries": {}})), 404, "published");

    desk.rhain("datasets publish rain").ok();
    std::os::unix::fs::symlink(desk.path("census.csv"), desk.path("data/rain.zarr/link")).unwrap();
    for path in [
        "/zarr/rain/../rain_ms_sum.zarr/zarr.json",
        "/zarr/rain/%2e%2e%2f%2e%2e%2fcensus.csv",
        "/zarr/..%2fdata%2frain/zarr.json",
        "/zarr/rain//etc/passwd",
        "/zarr/rain/.rhain/store.json",
        "/zarr/rain/link",
        "/zarr/rain/precip",
        "/zarr/rain/a%00b",
        "/datasets/..",
        "/datasets/%2e%2e%2fdata%2frain",
        "/internal/jobs/..%2flock",
        "/ingestions/..%2f..%2fcensus",
        "/sync/..%2fdata%2frain/plan",
    ] {
        assert_eq!(server.raw(&format!("GET {path}"), ""), 404, "{path}");
    }
    let whole = std::fs::read(desk.path("data/rain.zarr/precip/c/0/0/0")).unwrap();
    let range = |asked: &str| {
        let response = server.ask(Method::GET, "/zarr/rain/precip/c/0/0/0").header("Range", asked).send().unwrap();
        (response.status().as_u16(), response.bytes().unwrap().to_vec())
    };
    assert_eq!(range("bytes=2-5"), (206, whole[2..6].to_vec()));
    assert_eq!(range("bytes=-3"), (206, whole[whole.len() - 3..].to_vec()));
    assert_eq!(range("bytes=7-99999999"), (206, whole[7..].to_vec()));
    assert_eq!(range("bytes=99999999-").0, 416);
    assert_eq!(range("pages=1"), (200, whole));
}

#[test]
fn a_sync_queues_behind_a_first_ingestion_and_a_failure_unpublishes_nothing() {
    let desk = instance();
    let server = Server::start(&desk, "--workers 1");
    server.submit("/processes/await_file/execution", json!({}));
    server.submit("/ingestions", json!({"dataset_id": "rain", "start": "2024-01", "end": "2024-01"}));
    let sync = server.submit("/sync/rain", json!({}));
    desk.write("go", "");
    assert_eq!(server.await_job(&sync, |job| job["status"] == "successful")["result"]["dataset"]["periods"], 91);
    refused(
        server.post("/ingestions", json!({"dataset_id": "rain", "start": "2031", "publish": false})),
        409,
        "no data",
    );
    ok(server.get("/zarr/rain/zarr.json"));

    let weeks = json!({"source_dataset_id": "rain", "frequency": "W-SUN", "method": "sum", "start": "2024"});
    let districts: Value = serde_json::from_str(&desk.read("districts.geojson")).unwrap();
    let derived = ok(server.execute("resample", weeks))["artifact_id"].take();
    let from_days = json!({"dataset_id": "rain", "geometries": districts, "period_type": "week", "week_start": "sunday", "temporal_method": "sum"});
    let [ours, theirs] = [json!({"dataset_id": derived, "geometries": districts}), from_days]
        .map(|args| ok(server.execute("aggregate_to_chap_csv", args)));
    crate::support::assert_same_table(ours.as_str().unwrap(), theirs.as_str().unwrap());
}

#[test]
fn a_sum_over_absent_periods_is_missing_and_withheld_values_stay_so_through_a_sync() {
    let desk = instance();
    let server = Server::start(&desk, "");
    server.ingest("2024-01-31");
    let total = || {
        let sum = json!({"process_graph": {"r": {"process_id": "sum", "arguments": {"data": {"from_parameter": "data"}}, "result": true}}});
        ok(server.post("/result", graph(json!({
            "a": {"process_id": "load_collection", "arguments": {"id": "rain"}},
            "b": {"process_id": "reduce_dimension", "arguments": {"data": {"from_node": "a"}, "dimension": "t", "reducer": sum}, "result": true},
        }))))["precip"]["values"][0][0].take()
    };
    assert!(total().is_number());
    let ingest = |month: &str, publish: bool| {
        ok(server.post("/ingestions", json!({"dataset_id": "rain", "start": month, "end": month, "publish": publish})))
    };
    ok(server.execute(
        "resample",
        json!({"source_dataset_id": "rain", "frequency": "W-MON", "method": "sum", "start": "2024"}),
    ));
    ingest("2024-03-01", true);
    assert!(total().is_null());

    ingest("2024-02", false);
    ok(server.post("/sync/rain_w_mon_sum", json!({})));
    refused(server.get("/zarr/rain_w_mon_sum/zarr.json"), 404, "published");
    desk.rhain("datasets publish rain_w_mon_sum").ok();
    ingest("2024-03", false);
    ok(server.post("/sync/rain_w_mon_sum", json!({})));
    ok(server.get("/zarr/rain_w_mon_sum/zarr.json"));
}

#[test]
fn the_options_of_an_export_take_effect_and_its_notes_reach_the_client() {
    let desk = instance();
    let server = Server::start(&desk, "");
    server.ingest("2024-02-10");
    let mut districts: Value = serde_json::from_str(&desk.read("districts.geojson")).unwrap();
    let far = json!({"type": "Feature", "id": "Île", "geometry": {"type": "Point", "coordinates": [0, 0]}});
    districts["features"].as_array_mut().unwrap().push(far);
    let graph = |districts: &Value, format: &str, options: Value| {
        let mean = json!({"process_id": "mean", "arguments": {"data": {"from_parameter": "data"}}, "result": true});
        let zonal =
            json!({"data": {"from_node": "a"}, "geometries": districts, "reducer": {"process_graph": {"m": mean}}});
        let saving = json!({"data": {"from_node": "b"}, "format": format, "options": options});
        json!({"process": {"process_graph": {
            "a": {"process_id": "load_collection", "arguments": {"id": "rain"}},
            "b": {"process_id": "aggregate_spatial", "arguments": zonal},
            "c": {"process_id": "save_result", "arguments": saving, "result": true},
        }}})
    };
    let options = json!({"data_element_id": "E", "category_option_combo": "C", "period_type": "month"});
    let response =
        server.ask(Method::POST, "/result").json(&graph(&districts, "DHIS2JSON", options.clone())).send().unwrap();
    let notes = serde_json::from_slice::<Vec<String>>(response.headers()["rhain-notes"].as_bytes()).unwrap().join("\n");
    assert!(notes.contains("202402 (10 of 29)") && notes.contains("Île (off the grid)"), "{notes}");

    let mut args = options;
    args["dataset_id"] = "rain".into();
    args["geometries"] = districts.clone();
    let job = server.submit("/processes/aggregate_to_dhis2_json/execution", args);
    let job = server.await_job(&job, |job| job["status"] == "successful");
    let by_graph: Value = response.json().unwrap();
    let number = |result: &Value| result["dataValues"][0]["value"].as_str().unwrap().parse::<f64>().unwrap();
    assert!(
        (number(&by_graph) / number(&job["result"]) - 1.0).abs() < 1e-6 && job["notes"][2].to_string().contains("Île")
    );
    assert_eq!(
        [&by_graph["dataValues"][1]["categoryOptionCombo"], &by_graph["dataValues"][1]["period"]],
        ["C", "202401"]
    );

    refused(server.post("/result", graph(&districts, "CHAPCSV", json!({"period": "month"}))), 400, "period_type");
    refused(server.post("/result", graph(&districts, "netCDF", json!({"zlib": true}))), 400, "zlib");
    districts["features"][1]["id"].take();
    refused(server.post("/result", graph(&districts, "CHAPCSV", json!({}))), 400, "has no id");
}
