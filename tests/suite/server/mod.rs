//! The real server, over loopback. tests/peers/test_clients.py drives it with other people's clients.

mod graphs;
mod routes;
mod safety;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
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
fn doubled(args) { args.data.precip * args.factor }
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
