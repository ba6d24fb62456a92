//! The shapes of OGC API Processes 1.0.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Map, Value, json};

use super::{Answer, jobs};
use crate::base::{Error, ErrorKind, error};
use crate::server::Service;
use crate::server::jobs::{Order, Record, Status, Task};
use crate::server::request::Base;

/// The name of every process's one output.
pub const OUTPUT: &str = "result";

/// A request in the standard's body, `{"inputs": {...}}`.
pub struct Execution {
    pub inputs: Map<String, Value>,
    /// Whether the result is wanted under its name.
    is_document: bool,
}

/// The standard wraps a value that is an object, or that has a media type.
fn plain(name: &str, input: &Value) -> Answer<Value> {
    let keys = Vec::from_iter(input.as_object().into_iter().flatten().map(|(key, _)| key.as_str()));
    if keys.contains(&"href") && keys.iter().all(|key| ["href", "type", "rel", "title"].contains(key)) {
        return Err(error!("the input `{name}` is a link").help("send its value").of_kind(ErrorKind::Usage).into());
    }
    let is_wrapped =
        keys.contains(&"value") && keys.iter().all(|key| ["value", "mediaType", "encoding", "schema"].contains(key));
    Ok(if is_wrapped { input["value"].clone() } else { input.clone() })
}

impl Execution {
    /// `None` for a body that holds the arguments themselves.
    pub fn of(body: &Map<String, Value>, process: &Value) -> Answer<Option<Self>> {
        let has_own = process["parameters"].as_array().into_iter().flatten().any(|it| it["name"] == "inputs");
        let is_standard = !has_own && body.keys().all(|key| ["inputs", "outputs", "response"].contains(&key.as_str()));
        let Some(inputs) = body.get("inputs").and_then(Value::as_object).filter(|_| is_standard) else {
            return Ok(None);
        };
        let inputs =
            inputs.iter().map(|(name, input)| Ok((name.clone(), plain(name, input)?))).collect::<Answer<_>>()?;
        Ok(Some(Self { inputs, is_document: body.get("response").is_some_and(|it| it == "document") }))
    }

    pub async fn start(&self, service: &Service, base: Base, task: Task, is_async: bool) -> Answer<Response> {
        if is_async {
            let order = Order { base: base.0.clone(), task };
            let record = tokio::task::block_in_place(|| service.jobs.submit(&order, None))?;
            let headers = [
                ("location", base.url(&format!("/jobs/{}", record.id))),
                ("preference-applied", "respond-async".to_owned()),
            ];
            return Ok((StatusCode::CREATED, headers, Json(status(&record, &base))).into_response());
        }
        let (mut head, body) = jobs::start(service, base, task, false).await?.into_parts();
        if !self.is_document {
            return Ok(Response::from_parts(head, body));
        }
        let bytes = axum::body::to_bytes(body, usize::MAX).await.map_err(Error::new)?;
        head.headers.remove(header::CONTENT_LENGTH);
        Ok((head, Json(json!({OUTPUT: serde_json::from_slice::<Value>(&bytes).map_err(Error::new)?}))).into_response())
    }
}

pub fn status(record: &Record, base: &Base) -> Value {
    let path = format!("/jobs/{}", record.id);
    let status = match record.status {
        Status::Created | Status::Accepted => "accepted",
        Status::Running | Status::Retrying => "running",
        Status::Successful => "successful",
        Status::Failed => "failed",
        Status::Cancelled => "dismissed",
    };
    let results = base.link("http://www.opengis.net/def/rel/ogc/1.0/results", &format!("{path}/results"));
    let mut shown = json!({
        "type": "process",
        "jobID": record.id,
        "processID": record.process,
        "status": status,
        "message": record.error.as_ref().map(|it| &it.message).or(record.outcome.as_ref()),
        "created": record.created_at,
        "started": record.started_at,
        "finished": record.finished_at,
        "progress": record.progress.percent.map(|percent| percent as u8),
        "links": [base.link("self", &path), results],
    });
    shown.as_object_mut().into_iter().for_each(|all| all.retain(|_, value| !value.is_null()));
    shown
}
