//! The real server, over loopback. tests/peers/test_clients.py drives it with other people's clients.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::support::Desk;

const TRIALS: &str = r#"
fn spin(args, ctx) { ctx.progress(1, 4, "spinning"); loop {} }
fn hoard() { let all = []; loop { all.push(arange(10000000)); } }
fn overflow() { let chain = || 0; for nth in 0..3000000 { let link = chain; chain = || link; } }
fn await_file(args, ctx) { ctx.progress(0, 1, "waiting"); while !exists("go") {} "went" }
fn broken(args) {
    throw `no ${args.what}`;
}
fn peek() { read_text("climate-service.yaml") }
fn doubled(args) { args.data * args.factor }
"#;

fn instance() -> Desk {
    let desk = Desk::new();
    let entry = |id: &str| {
        format!(
            "- {{id: {id}, title: T, jobControlOptions: [sync-execute, async-execute], execution: {{function: trials.{id}}}}}\n"
        )
    };
    let entries =
        ["spin", "hoard", "overflow", "await_file", "broken", "peek", "doubled", "absent"].map(entry).concat();
    desk.copy("examples/service", "").write("plugins/trials.rhai", TRIALS).write(
        "plugins/processes/trials.yaml",
        entries + "- {id: hidden, title: T, expose: false, execution: {function: trials.peek}}",
    );
    desk.write("climate-service.yaml", desk.read("climate-service.yaml").replace("[census.csv]", "[census.csv, go]"));
    desk
}

struct Server {
    process: Child,
    address: String,
    client: Client,
}

impl Drop for Server {
    fn drop(&mut self) {
        drop((self.process.kill(), self.process.wait()));
    }
}

fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.json().unwrap_or_default())
}

#[track_caller]
fn ok((status, body): (u16, Value)) -> Value {
    assert_eq!(status, 200, "{body}");
    body
}

#[track_caller]
fn refused((status, body): (u16, Value), expected: u16, word: &str) {
    assert!(status == expected && body["detail"].as_str().unwrap().contains(word), "{status} {body}");
}

impl Server {
    fn start(desk: &Desk, flags: &str) -> Self {
        let words: Vec<&str> = ["serve", "--port", "0"].into_iter().chain(flags.split_whitespace()).collect();
        let mut process = desk.command(&words).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address =
            lines.find_map(|line| Some(line.strip_prefix("Serving on http://")?.split_once(',')?.0.to_owned()));
        std::thread::spawn(move || lines.count());
        let client = Client::builder().no_proxy().timeout(Duration::from_secs(120)).build().unwrap();
        Self { process, address: address.unwrap(), client }
    }

    fn ask(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.address))
    }

    fn get(&self, path: &str) -> (u16, Value) {
        answer(self.ask(Method::GET, path))
    }

    fn post(&self, path: &str, body: Value) -> (u16, Value) {
        answer(self.ask(Method::POST, path).json(&body))
    }

    fn execute(&self, id: &str, args: Value) -> (u16, Value) {
        self.post(&format!("/processes/{id}/execution"), args)
    }

    fn ingest(&self, end: &str) -> Value {
        ok(self.post("/ingestions", json!({"dataset_id": "rain", "start": "2024-01-01", "end": end})))
    }

    /// Gives the job's path.
    fn submit(&self, path: &str, body: Value) -> String {
        let response = self.ask(Method::POST, path).header("Prefer", "respond-async").json(&body).send().unwrap();
        assert_eq!(response.status(), 202);
        response.headers()["location"].to_str().unwrap().split_once(&self.address).unwrap().1.to_owned()
    }

    #[track_caller]
    fn await_job(&self, path: &str, is_ready: impl Fn(&Value) -> bool) -> Value {
        let start = Instant::now();
        loop {
            let job = ok(self.get(path));
            if is_ready(&job) {
                return job;
            }
            assert!(start.elapsed().as_secs() < 100 && job["finishedAt"].is_null(), "{job}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Sends a head that no client library would, and gives the status.
    fn raw(&self, line: &str, headers: &str) -> u16 {
        let (mut stream, mut start) = (TcpStream::connect(&self.address).unwrap(), [0; 12]);
        write!(stream, "{line} HTTP/1.1\r\nHost: {}\r\n{headers}\r\n", self.address).unwrap();
        stream.read_exact(&mut start).unwrap();
        str::from_utf8(&start[9..]).unwrap().parse().unwrap()
    }
}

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
    refused(ingest(json!({"dataset_id": "rain"})), 422, "start");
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
    // The end is left out, so February lacks its last day.
    let (single, double) = (run("2024-02-29", 1.0)["dataValues"].take(), run("2024-02-29", 2.0)["dataValues"].take());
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
fn strangers_and_other_origins_are_refused() {
    let desk = instance();
    desk.rhain("serve --host 0.0.0.0 --port 0").exits(2, &["needs a token", "RHAIN_TOKEN"]);
    desk.write("token", "short").rhain("serve --token-file token").exits(2, &["at least 16"]);
    let server = Server::start(&desk, "");
    desk.rhain("serve --port 0").fails(&["another server"]);
    let from =
        |name: &str, value: &str| answer(server.ask(Method::POST, "/processes/broken/execution").header(name, value));
    for (name, value) in [
        ("Origin", "http://elsewhere.example"),
        ("Origin", "null"),
        ("Origin", "http://127.0.0.1:1"),
        ("Sec-Fetch-Site", "same-site"),
    ] {
        refused(from(name, value), 403, "another origin");
    }
    refused(from("Origin", &format!("http://{}", server.address)), 400, "`what`");
    refused(from("Host", "rebound.example"), 403, "--public-url");
    refused(
        answer(server.ask(Method::GET, "/sync/rain/plan").header("Sec-Fetch-Site", "cross-site")),
        403,
        "another origin",
    );
    refused(
        answer(server.ask(Method::POST, "/ingestions").header("Content-Type", "text/plain").body("{}")),
        415,
        "application/json",
    );
    drop(server);

    let token = "sixteen-or-more-letters";
    let server = Server::start(
        desk.write("token", format!("{token}\r\n")),
        "--token-file token --public-url https://climate.example/api/",
    );
    refused(server.get("/datasets"), 401, "token");
    refused(answer(server.ask(Method::GET, "/zarr/rain/zarr.json").bearer_auth(&token[1..])), 401, "token");
    ok(server.get("/health"));
    ok(answer(server.ask(Method::GET, "/datasets").basic_auth("anyone", Some(token))));
    let listed = ok(answer(server.ask(Method::GET, "/processes").bearer_auth(token)));
    assert_eq!(listed["links"][0]["href"], "https://climate.example/api/processes");
}

#[test]
fn a_runaway_script_fails_only_its_own_job() {
    let desk = instance();
    let server = Server::start(&desk, "--job-timeout 3");
    let spinning = server.submit("/processes/spin/execution", json!({}));
    let job = server.await_job(&spinning, |job| job["status"] == "failed");
    assert!(job["error"]["message"].as_str().unwrap().contains("--job-timeout"), "{job}");
    drop(server);
    let server = Server::start(&desk, "--hook-memory 2GB");
    let waiting = server.submit("/processes/await_file/execution", json!({}));
    refused(server.execute("hoard", json!({})), 400, "memory limit");
    refused(server.execute("overflow", json!({})), 500, "ended early");
    desk.write("go", "");
    assert_eq!(server.await_job(&waiting, |job| job["status"] == "successful")["result"], "went");
}

#[test]
fn a_full_queue_and_a_large_body_are_refused_and_jobs_can_be_cancelled() {
    let desk = instance();
    let server = Server::start(&desk, "--workers 1 --queue 1");
    let running = server.submit("/processes/spin/execution", json!({}));
    let job = server.await_job(&running, |job| job["progress"]["done"] == 1);
    assert_eq!(
        (&job["status"], &job["progress"]["percent"], &job["progress"]["message"]),
        (&json!("running"), &json!(25.0), &json!("spinning"))
    );
    let waiting = server.submit("/processes/spin/execution", json!({}));
    refused(server.execute("broken", json!({})), 429, "queue is full");
    assert_eq!(server.raw("POST /result", "Content-Length: 16777217\r\n"), 413);
    for path in [&waiting, &running] {
        assert_eq!(answer(server.ask(Method::DELETE, path)).0, 202);
        server.await_job(path, |job| job["status"] == "cancelled");
    }
    assert_eq!(ok(server.get(&waiting))["attempt"], 0);
    refused(server.execute("broken", json!({})), 400, "`what`");
}

#[test]
fn jobs_survive_sigterm_and_a_kill() {
    let desk = instance();
    let mut server = Server::start(&desk, "--workers 1");
    let first = server.submit("/processes/await_file/execution", json!({}));
    let second = server.submit("/ingestions", json!({"dataset_id": "rain", "start": "2024-01", "end": "2024-01"}));
    server.await_job(&first, |job| job["progress"]["message"] == "waiting");
    assert!(Command::new("sh").args(["-c", &format!("kill {}", server.process.id())]).status().unwrap().success());
    assert_eq!(server.process.wait().unwrap().code(), Some(0));
    Server::start(&desk, "--workers 1").await_job(&first, |job| job["attempt"] == 2);
    desk.write("go", "");
    let server = Server::start(&desk, "");
    assert_eq!(server.await_job(&first, |job| job["status"] == "successful")["attempt"], 3);
    assert_eq!(server.await_job(&second, |job| job["status"] == "successful")["result"]["dataset"]["periods"], 31);
}

#[test]
fn fifty_readers_see_only_whole_states_during_appends() {
    let desk = instance();
    let script = desk.read("plugins/sources/showers.rhai").replace("BATCH_SIZE = 30", "BATCH_SIZE = 1");
    let server = Server::start(desk.write("plugins/sources/showers.rhai", script), "");
    server.ingest("2024-01-02");
    let (is_done, store) = (AtomicBool::new(false), format!("http://{}/zarr/rain", server.address));
    let lengths = |nth: usize| match nth % 3 {
        0 => ok(server.get("/datasets/rain"))["periods"].clone(),
        _ => {
            let arrays = ok(server.get("/zarr/rain/zarr.json"))["consolidated_metadata"]["metadata"].take();
            assert_eq!(arrays["time"]["shape"][0], arrays["precip"]["shape"][0]);
            assert_eq!(server.get("/zarr/rain/precip/c/0/0/0").0, 200);
            arrays["time"]["shape"][0].clone()
        }
    };
    std::thread::scope(|scope| {
        for nth in 0..50 {
            let (is_done, lengths) = (&is_done, &lengths);
            scope.spawn(move || {
                let mut seen = 2;
                while !is_done.load(Ordering::Relaxed) {
                    let now = lengths(nth).as_u64().unwrap();
                    assert!(now >= std::mem::replace(&mut seen, now));
                    std::thread::sleep(Duration::from_millis(20));
                }
            });
        }
        let appended = server.post("/sync/rain", json!({"end": "2024-01-25"}));
        is_done.store(true, Ordering::Relaxed);
        ok(appended);
    });
    let total = |uri: &str| desk.eval(&format!("open({uri:?}).precip.sum()"));
    assert_eq!(total(&store), total("data/rain.zarr"));
}

#[test]
fn the_openapi_document_names_only_real_routes() {
    let desk = instance();
    let server = Server::start(&desk, "");
    let document = ok(server.get("/openapi.json"));
    for (path, operations) in document["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let method = method.to_uppercase().parse().unwrap();
            let (status, body) = answer(server.ask(method, &path.replace("{id}", "x").replace("{key}", "y")));
            assert!(status < 500 && status != 405 && !body.to_string().contains("no route"), "{path}: {status} {body}");
        }
    }
}
