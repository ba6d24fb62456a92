//! zagg's own payload for one event, and its answer.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::base::budget::{self, Limits};
use crate::base::yaml::Document;
use crate::base::{Error, Result, Source, Within, error};
use crate::events::{Pipeline, manifest};
use crate::field::{Attr, Scalar};
use crate::fleet::{put, signed};
use crate::io::storage::Keys;
use crate::io::table::TableFormat;
use crate::io::{Reach, Uri, zarr};
use crate::script::Setup;
use crate::script::function::Topic;

pub const ZAGG_MODE: &str = "process_event";

/// Stands for a number that JSON lacks, until the body is text. It is a Unicode noncharacter.
const BARE: char = '\u{fdd0}';

/// zagg's body is JSON in a string, with a bare `NaN` as Python writes it.
pub fn response(status: u16, body: &Value) -> Value {
    let bare = |text: String, number: f64| {
        let quoted = marked(number).to_string();
        text.replace(&quoted, quoted.trim_matches(['"', BARE]))
    };
    let body = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].into_iter().fold(body.to_string(), bare);
    json!({"statusCode": status, "body": body})
}

/// The number, or if JSON lacks it, its word after [`BARE`].
fn marked(number: f64) -> Value {
    match zarr::json::from_attr(&Attr::Float(number)) {
        Value::String(word) => json!(format!("{BARE}{word}")),
        finite => finite,
    }
}

/// The answer is also put at the payload's `result_url`.
pub fn answer_zagg(payload: &Value, time: Option<Duration>, topics: &'static [&'static Topic]) -> Result<Value> {
    let needs_store = (payload["return_results"] != true).then_some("store_path");
    let required = ["event_key", "event_mask_uri", "collection_uris", "config"].into_iter().chain(needs_store);
    let missing: Vec<&str> = required.filter(|key| payload[key].is_null()).collect();
    let keys = Some(&payload["output_credentials"])
        .filter(|keys| !keys.is_null())
        .map(Keys::from_json)
        .transpose()
        .within(|| "output_credentials");
    let reach = signed(keys.as_ref().ok().and_then(Option::as_ref));
    let answer = match keys {
        _ if !missing.is_empty() => {
            response(400, &json!({"error": format!("Missing required parameters: {}", missing.join(", "))}))
        }
        Err(mistake) => response(400, &json!({"error": mistake.to_string()})),
        Ok(_) => match budget::spend(Limits::run(time), || process_event(payload, &reach, topics)) {
            Ok(body) => response(200, &body),
            Err(failure) => response(
                500,
                &json!({"error": failure.to_string(), "mode": ZAGG_MODE, "event_key": payload["event_key"]}),
            ),
        },
    };
    payload["result_url"].as_str().map_or(Ok(()), |url| put(url, &reach, &answer)).map(|()| answer)
}

fn process_event(payload: &Value, reach: &Reach, topics: &'static [&'static Topic]) -> Result<Value> {
    let start = Instant::now();
    let setup = Setup { shipped: Some(Default::default()), topics, ..Setup::default() };
    let pipeline =
        Pipeline::new(Document::parse(Source::new("config", payload["config"].to_string()))?, Uri::parse(".")?, setup)?;
    let described: Value = manifest::KEYS.into_iter().map(|key| (key, payload[key].clone())).collect();
    let event = manifest::event(&described, &Uri::parse(".")?, true)?;
    let report = pipeline.run(std::slice::from_ref(&event))?;
    Error::all(report.failures().to_vec())?;
    let table = report.table()?;
    let store = payload["store_path"].as_str().filter(|_| payload["return_results"] != true);
    if let Some(uri) = store.map(Uri::parse).transpose()? {
        table.write(
            &uri,
            reach,
            TableFormat::from_suffix(&uri.suffix())
                .ok_or_else(|| error!("`store_path` must end in .csv, .parquet or .pq"))?,
        )?;
    }
    let cell = |value: Scalar| match value {
        Scalar::Float(number) => marked(number),
        Scalar::Int(whole) => json!(whole),
        Scalar::Bool(flag) => json!(flag),
        other => json!(other.to_string()),
    };
    let key = &payload["event_key"];
    let steps = cell(table.columns[1].1.get(0));
    let mut collections = event.collections.iter().map(|(name, _)| &**name).collect::<Vec<_>>();
    let mut body = json!({
        "ok": true,
        "mode": ZAGG_MODE,
        "event_key": key,
        "timesteps_processed": steps,
        "output_path": store,
        "duration_s": start.elapsed().as_secs_f64(),
        "max_memory_mb": crate::base::unix::peak_megabytes(),
    });
    if store.is_none() {
        collections.sort();
        body["results"] = table.columns[2..].iter().map(|(name, values)| (name.clone(), cell(values.get(0)))).collect();
        body["meta"] = json!({
            "event_key": key,
            "timesteps_processed": steps,
            "n_specs": table.columns.len() - 2,
            "collections": collections,
        });
    }
    Ok(body)
}
