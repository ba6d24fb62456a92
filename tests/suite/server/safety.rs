//! Strangers, runaway scripts, kills and crowds.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::{Server, answer, instance, ok, refused};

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
    let browser =
        || server.ask(Method::GET, "/sync/none/plan").basic_auth("", Some(token)).header("User-Agent", "Mozilla/5.0");
    refused(answer(browser()), 403, "another origin");
    refused(answer(browser().header("Referer", "http://elsewhere.example/")), 403, "another origin");
    refused(answer(browser().header("Referer", format!("http://{}/ui", server.address))), 404, "none");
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

#[test]
fn the_server_finishes_the_commit_of_a_writer_that_was_killed() {
    for (flag, periods) in [(Some("--overwrite"), 20), (None, 51)] {
        let is_caught = |desk: &crate::support::Desk| {
            desk.rhain("datasets ingest rain --start 2024-01 --end 2024-01 --overwrite").ok();
            let marker = desk.path("data/rain.zarr/.rhain/intent.json");
            let mut next = desk.command(&["datasets", "ingest", "rain", "--start", "2024-02", "--end", "2024-02-20"]);
            let mut writer = next.args(flag).stdout(std::process::Stdio::null()).spawn().unwrap();
            while !marker.exists() && writer.try_wait().unwrap().is_none() {}
            drop((writer.kill(), writer.wait()));
            marker.exists()
        };
        let desk = (0..200).map(|_| instance()).find(is_caught).unwrap();
        let server = Server::start(&desk, "");
        assert_eq!(ok(server.get("/zarr/rain/time/zarr.json"))["shape"][0], periods);
        assert!(!desk.path("data/rain.zarr/.rhain/intent.json").exists());
        desk.rhain("verify data/rain.zarr").ok();
    }
}

#[test]
fn a_read_only_instance_takes_no_write_by_any_route() {
    let desk = instance();
    desk.rhain("datasets ingest rain --start 2024-01 --end 2024-02").ok();
    desk.rhain(
        "process run resample --arg source_dataset_id=rain --arg frequency=MS --arg method=sum --arg start=2024",
    )
    .ok();
    let config = desk.read("climate-service.yaml");
    desk.write("climate-service.yaml", format!("{config}readonly: true"))
        .rhain("datasets list")
        .fails(&["`read_only`"]);
    desk.write("climate-service.yaml", format!("{config}read_only: true")).rhain("datasets sync rain").ok();
    let server = Server::start(&desk, "");
    let stores = || ["data/rain.zarr", "data/rain_ms_sum.zarr"].map(|store| desk.files(store));
    let before = stores();
    let graph = |id: &str, arguments: Value| {
        server.post(
            "/result",
            json!({"process": {"process_graph": {"n": {"process_id": id, "arguments": arguments, "result": true}}}}),
        )
    };
    let weekly = json!({"source_dataset_id": "rain", "frequency": "W-MON", "method": "sum", "start": "2024"});
    refused(
        server.post("/ingestions", json!({"dataset_id": "rain", "start": "2024", "overwrite": true})),
        403,
        "read_only",
    );
    refused(server.post("/sync/rain", json!({"publish": false})), 403, "read_only");
    refused(server.execute("resample", weekly.clone()), 403, "read_only");
    refused(graph("resample", weekly), 400, "read_only");
    refused(graph("load_collection", json!({"id": "rain_ms_sum"})), 400, "stale");
    assert_eq!(ok(graph("wet_days", json!({"dataset_id": "rain"})))["days"], 91);
    assert!(stores() == before && !desk.path("data/rain_w_mon_sum.zarr").exists());
}
