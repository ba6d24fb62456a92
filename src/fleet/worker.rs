//! Answers one payload: a unit, or zagg's own `process_event`.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::results::{Entry, Results};
use super::unit::{self, Secrets, Unit};
use crate::base::budget::{self, Limits};
use crate::base::grants::Access;
use crate::base::yaml::Document;
use crate::base::{Error, Result, Source, Within, bail, error};
use crate::events::{Pipeline, manifest};
use crate::field::{Attr, Scalar};
use crate::io::storage::{Credentials, Keys};
use crate::io::table::TableFormat;
use crate::io::{Reach, Uri, zarr};
use crate::script::Setup;

/// Where a worker on Slurm finds the keys that a payload would have under `secrets`.
pub const SECRETS_VARIABLE: &str = "RHAIN_UNIT_SECRETS";
pub const LARGEST_UNIT: u64 = 256 << 20;
const LOOK_FOR_CANCEL_EVERY: Duration = Duration::from_secs(3);

fn signed(keys: Option<&Keys>) -> Reach {
    keys.map_or_else(Reach::default, |keys| Reach::default().signed(Credentials::Keys(keys.clone().into())))
}

fn put(url: &str, reach: &Reach, document: &Value) -> Result<()> {
    let uri = Uri::parse(url)?;
    budget::to_the_end(|| reach.store(&uri.parent(), Access::Write)?.put(uri.name(), document.to_string().into()))
}

/// The response to `payload`, which is also put at its `result_url`. Work stops after `time`, and what is done is kept.
pub fn answer(mut payload: Value, time: Option<Duration>) -> Result<Value> {
    if payload["mode"] == "process_event" {
        return answer_zagg(&payload, time);
    }
    if payload["mode"] != unit::MODE {
        return Ok(response(400, &json!({"error": format!("`mode` must be {} or process_event", unit::MODE)})));
    }
    let given = payload
        .get_mut("secrets")
        .map(Value::take)
        .or_else(|| serde_json::from_str(&std::env::var(SECRETS_VARIABLE).ok()?).ok());
    let secrets: Secrets = given
        .map(serde_json::from_value)
        .transpose()
        .map_err(|_| error!("the unit's credentials cannot be read"))?
        .unwrap_or_default();
    let reach = signed(secrets.output.as_ref());
    let unit: Unit = match payload["unit_url"].as_str() {
        Some(url) => serde_json::from_slice(&reach.read(&Uri::parse(url)?, LARGEST_UNIT)?),
        None => serde_json::from_value(payload),
    }
    .map_err(|cause| error!("this is not a work unit: {cause}"))?;
    let mut entries = Vec::new();
    let stopped = budget::spend(Limits::run(time), || work(&unit, &secrets, &reach, &mut entries))
        .err()
        .map(|cause| cause.to_string());
    let results = Results::of(entries, unit.brief.recipe.clone(), Default::default());
    let results = serde_json::to_value(Results { stopped, ..results }).map_err(Error::new)?;
    match &unit.result_url {
        Some(url) => put(url, &reach, &results).map(|()| json!({"result_url": url})),
        None => Ok(results),
    }
}

fn work(unit: &Unit, secrets: &Secrets, reach: &Reach, entries: &mut Vec<Entry>) -> Result<()> {
    let pipeline = unit.pipeline(secrets)?;
    let (events, ids) = unit.events(secrets)?;
    let mut looked = Instant::now();
    let check_wanted =
        || match unit.cancel_url.as_deref().map(|url| reach.stat(&Uri::parse(url)?)).transpose()?.flatten() {
            Some(_) => bail!("the run was cancelled"),
            None => Ok(()),
        };
    check_wanted()?;
    pipeline.compute(&events, events.all_places(), Some(unit.brief.stamps()?), |nth, outcome| {
        // That is no fault of the event. The driver sends it again, with fresh keys.
        if outcome.is_err() && secrets.provided.as_ref().is_some_and(Keys::has_expired) {
            bail!("the provider's keys have expired");
        }
        entries.push(Entry::new(&ids[nth], &events.key(nth)?, &outcome));
        if looked.elapsed() < LOOK_FOR_CANCEL_EVERY {
            return Ok(());
        }
        looked = Instant::now();
        check_wanted()
    })
}

/// Stands for a number that JSON lacks, until the body is text. It is a Unicode noncharacter.
const BARE: char = '\u{fdd0}';

/// zagg's body is JSON in a string, with a bare `NaN` as Python writes it.
fn response(status: u16, body: &Value) -> Value {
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

fn answer_zagg(payload: &Value, time: Option<Duration>) -> Result<Value> {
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
        Ok(_) => match budget::spend(Limits::run(time), || process_event(payload, &reach)) {
            Ok(body) => response(200, &body),
            Err(failure) => response(
                500,
                &json!({"error": failure.to_string(), "mode": "process_event", "event_key": payload["event_key"]}),
            ),
        },
    };
    payload["result_url"].as_str().map_or(Ok(()), |url| put(url, &reach, &answer)).map(|()| answer)
}

fn process_event(payload: &Value, reach: &Reach) -> Result<Value> {
    let start = Instant::now();
    let setup = Setup { shipped: Some(Default::default()), topics: &crate::topics::TOPICS, ..Setup::default() };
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
        "mode": "process_event",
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
