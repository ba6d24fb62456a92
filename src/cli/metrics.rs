//! A run's figures, for a Prometheus Pushgateway, under Firecube's names.

use std::fmt::Write;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE;
use serde_json::Value;

use super::firecube::{is_on, variable};
use crate::array::time::Time;
use crate::base::budget::{self, Limits};
use crate::base::grants::Grants;
use crate::base::{Result, error, pool, unix};
use crate::io::storage::http::Request;

const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// In Prometheus's text format.
fn exposition(summary: &Value) -> String {
    let number = |key: &str| summary[key].as_f64().unwrap_or(0.0);
    let has_failed = summary["status"] != "complete";
    let bad = summary["bad_files"].as_array().map_or(0, Vec::len) as f64;
    let kept = |amount: f64| if has_failed { 0.0 } else { amount };
    let figures = [
        ("run_duration_seconds", number("seconds")),
        ("pipeline_duration_seconds", number("seconds")),
        ("pipeline_workers", pool::threads() as f64),
        ("pipeline_batches_total", kept(number("batches"))),
        ("pipeline_batches_failed_total", if has_failed { number("batches").max(1.0) } else { 0.0 }),
        ("files_processed_total", kept(number("files") - number("files_unchanged") - bad)),
        ("bytes_ingested_total", kept(number("bytes_read"))),
        ("rows_processed_total", number("rows_written")),
        ("process_memory_peak_rss_bytes", unix::peak_megabytes().unwrap_or(0.0) * f64::from(1 << 20)),
        // Firecube has none of these.
        ("files_passed_over_total", bad),
        ("steps_written_total", number("steps_written")),
        ("run_success", f64::from(u8::from(!has_failed))),
        ("run_end_timestamp_seconds", (Time::now().micros() / 1_000_000) as f64),
    ];
    let names = ["plugin", "product", "output_format", "write_mode"].into_iter();
    let names = names.chain(is_on("FIRECUBE_METRICS_INCLUDE_RUN_ID_LABEL").then_some("run_id"));
    let label = |name: &str| {
        let value = summary[name].as_str().unwrap_or_default();
        format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
    };
    let labels = Vec::from_iter(names.map(label)).join(",");
    figures.iter().fold(String::new(), |mut text, (name, value)| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        _ = writeln!(text, "# TYPE firecube_{name} {kind}\nfirecube_{name}{{{labels}}} {value}");
        text
    })
}

/// The job and the labels by which the gateway tells this run's figures from others'.
fn grouping(summary: &Value) -> String {
    let keys = variable("FIRECUBE_PUSHGATEWAY_GROUPING_KEYS").unwrap_or_else(|| "instance,plugin,product".to_owned());
    let value_of = |key: &str| match key {
        "plugin" | "product" | "run_id" => summary[key].as_str().map(str::to_owned),
        "instance" => variable("HOSTNAME").or_else(|| Some(unix::host_name())),
        _ => variable(&format!("FIRECUBE_PUSHGATEWAY_GROUP_{}", key.to_uppercase())),
    };
    let keys = keys.split(',').map(|key| key.trim().replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
    let job = ("job".to_owned(), variable("FIRECUBE_PUSHGATEWAY_JOB").unwrap_or_else(|| "firecube".to_owned()));
    let pairs = keys.filter_map(|key| value_of(&key).filter(|value| !value.is_empty()).map(|value| (key, value)));
    let is_plain = |value: &str| {
        value.starts_with(char::is_alphanumeric)
            && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let segment = |(key, value): (String, String)| match is_plain(&value) {
        true => format!("/{key}/{value}"),
        false => format!("/{key}@base64/{}", BASE64_URL_SAFE.encode(value)),
    };
    [job].into_iter().chain(pairs).map(segment).collect()
}

pub fn push(gateway: &str, summary: &Value) -> Result<()> {
    if is_on("FIRECUBE_METRICS_DISABLED") {
        return Ok(());
    }
    let scheme = if gateway.contains("://") { "" } else { "http://" };
    let url = format!("{scheme}{}/metrics{}", gateway.trim_end_matches('/'), grouping(summary));
    let send = |method: &str, body: String| {
        let mut request =
            Request::new(method, &url)?.header("content-type", "text/plain; version=0.0.4")?.body(body.into());
        request.retries = 0;
        match request.send(&Grants::everything().into())?.status {
            ..300 => Ok(()),
            status => Err(error!("{} answers {status}", request.place())),
        }
    };
    let all = || {
        send("PUT", exposition(summary))?;
        if is_on("FIRECUBE_PUSHGATEWAY_DELETE_AFTER_PUSH") { send("DELETE", String::new()) } else { Ok(()) }
    };
    let sent = budget::to_the_end(|| budget::spend(Limits::run(Some(LONGEST_WAIT)), all));
    sent.map_err(|cause| error!("the metrics were not pushed: {cause}"))
}
