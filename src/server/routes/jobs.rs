//! The routes that start, show and stop jobs. What can be refused without a script is refused before the queue.

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio_util::io::ReaderStream;

use super::{Answer, At, ogc};
use crate::base::{ErrorKind, error};
use crate::server::failure::Failure;
use crate::server::jobs::{Done, Ingest, Order, Sync, Task};
use crate::server::request::{Base, Body, Names, Query, prefers_async};
use crate::server::{Service, Shared, records};

/// A proxy allows all headers together 4 kB.
const NOTES_BYTES: usize = 3000;

/// A JSON array in plain ASCII. Notes that are too long end in an ellipsis.
fn as_header(notes: &[String]) -> String {
    let escaped = |letter: char| match letter {
        ' '..='~' if !"\"\\".contains(letter) => letter.to_string(),
        _ => letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
    };
    let shown = |note: &String| {
        let mut text = String::new();
        for letter in note.chars() {
            if text.len() >= NOTES_BYTES / notes.len() {
                return format!("\"{text}...\"");
            }
            text += escaped(letter).as_str();
        }
        format!("\"{text}\"")
    };
    format!("[{}]", Vec::from_iter(notes.iter().map(shown)).join(", "))
}

pub fn send(file: std::fs::File, media_type: String) -> Answer<Response> {
    let headers = [(header::CONTENT_TYPE, media_type), (header::CONTENT_LENGTH, file.metadata()?.len().to_string())];
    let stream = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 18);
    Ok((headers, axum::body::Body::from_stream(stream)).into_response())
}

pub async fn start(service: &Service, base: Base, task: Task, is_async: bool) -> Answer<Response> {
    let order = Order { base: base.0.clone(), task };
    if is_async {
        let record = tokio::task::block_in_place(|| service.jobs.submit(&order, None))?;
        let location = [(header::LOCATION, base.url(&record.path()))];
        let mut shown = record.shown(&base);
        (shown["request"], shown["result"]) = (json!(order.task)["request"].take(), Value::Null);
        return Ok((StatusCode::ACCEPTED, location, Json(shown)).into_response());
    }
    let (file, Done { media_type, notes, .. }) = service.jobs.run(order).await?;
    let notes = (!notes.is_empty()).then(|| [("rhain-notes", as_header(&notes))]);
    Ok((notes, send(file, media_type)?).into_response())
}

pub async fn execute(
    State(service): Shared,
    Extension(base): At,
    Names(id): Names<String>,
    headers: HeaderMap,
    Body(request): Body<Map<String, Value>>,
) -> Answer<Response> {
    let process = super::openeo::exposed(&service, &id)?;
    let standard = ogc::Execution::of(&request, process)?;
    let request = standard.as_ref().map_or(request, |standard| standard.inputs.clone());
    let modes = &process["jobControlOptions"];
    let allows = |mode: &str| modes == mode || modes.as_array().is_some_and(|modes| modes.contains(&mode.into()));
    service.instance.process_arguments(&id, request.clone())?;
    if prefers_async(&headers) && !allows("async-execute") {
        let message = format!("`{id}` does not have async-execute among its jobControlOptions");
        return Err(Failure::new(StatusCode::CONFLICT, "AsyncNotSupported", message));
    }
    let is_async = prefers_async(&headers) || allows("async-execute") && !allows("sync-execute");
    let task = Task::Process { id, request };
    match standard {
        Some(standard) => standard.start(&service, base, task, is_async).await,
        None => start(&service, base, task, is_async).await,
    }
}

pub async fn ingest(
    State(service): Shared,
    Extension(base): At,
    headers: HeaderMap,
    Body(request): Body<Ingest>,
) -> Answer<Response> {
    if !service.instance.has_maker(&request.dataset_id) {
        service.instance.asked_range(&request.dataset_id, request.start.as_deref(), request.end.as_deref())?;
    }
    start(&service, base, Task::Ingest { request }, prefers_async(&headers)).await
}

async fn check_sync(service: &Service, base: &Base, id: &str, request: &Sync) -> Answer<()> {
    let base = base.clone();
    let id = id.to_owned();
    let end = request.end.clone();
    let check = move |instance: &crate::datasets::Instance| {
        records::dataset(instance, &id, &base)?;
        let period = instance.require(&id)?.period();
        end.iter()
            .try_for_each(|end| period.last_in(end).map(drop).map_err(|it| it.within("end").of_kind(ErrorKind::Usage)))
    };
    service.read(check).await
}

pub async fn sync(
    State(service): Shared,
    Extension(base): At,
    Names(id): Names<String>,
    headers: HeaderMap,
    Body(request): Body<Sync>,
) -> Answer<Response> {
    // The job before it may be the dataset's first ingestion.
    if !service.jobs.will_write(&id) {
        check_sync(&service, &base, &id, &request).await?;
    }
    start(&service, base, Task::Sync { id, request }, prefers_async(&headers)).await
}

pub async fn plan(
    State(service): Shared,
    Extension(base): At,
    Names(id): Names<String>,
    Query(request): Query<Sync>,
) -> Answer<Response> {
    check_sync(&service, &base, &id, &request).await?;
    start(&service, base, Task::Plan { id, request }, false).await
}

#[derive(Deserialize)]
pub struct Graph {
    #[serde(default)]
    process: Value,
    pub title: Option<String>,
}

impl Graph {
    pub fn task(self) -> Answer<Task> {
        if !self.process["process_graph"].is_object() {
            let error = error!("`process.process_graph` is missing").of_kind(ErrorKind::Usage);
            return Err(Failure { code: "ProcessGraphMissing".to_owned(), ..error.into() });
        }
        Ok(Task::Graph { request: self.process })
    }
}

pub async fn run_graph(State(service): Shared, Extension(base): At, Body(graph): Body<Graph>) -> Answer<Response> {
    start(&service, base, graph.task()?, false).await
}

pub async fn download(State(service): Shared, Extension(base): At, Names(id): Names<String>) -> Answer<Response> {
    service.instance.published_store(&id)?;
    let request = json!({"process_graph": {
        "load": {"process_id": "load_collection", "arguments": {"id": id}},
        "save": {"process_id": "save_result", "arguments": {"data": {"from_node": "load"}, "format": "netCDF"}, "result": true},
    }});
    let name = [(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{id}.nc\""))];
    Ok((name, start(&service, base, Task::Graph { request }, false).await?).into_response())
}

pub async fn list(State(service): Shared, Extension(base): At) -> Json<Value> {
    let items: Vec<Value> = service.jobs.records().iter().map(|record| record.shown(&base)).collect();
    Json(json!({"kind": "JobList", "items": items}))
}

pub async fn detail(State(service): Shared, Extension(base): At, Names(id): Names<String>) -> Answer {
    let jobs = service.jobs.clone();
    service.read(move |_| jobs.detail(&id, &base)).await.map(Json)
}

pub async fn cancel(
    State(service): Shared,
    Extension(base): At,
    Names(id): Names<String>,
) -> Answer<(StatusCode, Json<Value>)> {
    let jobs = service.jobs.clone();
    let job = service.read(move |_| jobs.cancel(&id).and_then(|()| jobs.detail(&id, &base))).await?;
    Ok((StatusCode::ACCEPTED, Json(job)))
}
