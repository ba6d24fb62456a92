//! `/jobs`, which two standards claim. A graph's job is shown as openEO has it, and any other as OGC API Processes has.

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::jobs::{Graph, send};
use super::{Answer, At, ogc, stac};
use crate::server::failure::Failure;
use crate::server::jobs::{Order, Record, Status};
use crate::server::request::{Base, Body, Names};
use crate::server::{Service, Shared};

fn shown(record: &Record) -> Value {
    let status = match record.status {
        Status::Created => "created",
        Status::Accepted => "queued",
        Status::Running | Status::Retrying => "running",
        Status::Successful => "finished",
        Status::Failed => "error",
        Status::Cancelled => "canceled",
    };
    json!({
        "id": record.id,
        "title": record.title,
        "status": status,
        "progress": if record.status == Status::Successful { 100.0 } else { record.progress.percent.unwrap_or_default() },
        "created": record.created_at,
        "updated": record.finished_at.as_ref().or(record.started_at.as_ref()).unwrap_or(&record.created_at),
    })
}

fn record_of(service: &Service, id: &str) -> Answer<Record> {
    service.jobs.record(id).map_err(|absent| Failure { code: "JobNotFound".to_owned(), ..absent.into() })
}

pub async fn list(State(service): Shared, Extension(base): At) -> Json<Value> {
    let jobs: Value = service.jobs.records().iter().filter(|record| record.is_graph()).map(shown).collect();
    Json(json!({"jobs": jobs, "links": [base.link("self", "/jobs")]}))
}

pub async fn create(State(service): Shared, Extension(base): At, Body(graph): Body<Graph>) -> Answer<Response> {
    let title = graph.title.clone();
    let order = Order { base: base.0.clone(), task: graph.task()? };
    let id = tokio::task::block_in_place(|| service.jobs.create(&order, title))?.id;
    Ok((StatusCode::CREATED, [("location", base.url(&format!("/jobs/{id}"))), ("openeo-identifier", id)])
        .into_response())
}

pub async fn detail(State(service): Shared, Extension(base): At, Names(id): Names<String>) -> Answer {
    let record = record_of(&service, &id)?;
    if !record.is_graph() {
        return Ok(Json(ogc::status(&record, &base)));
    }
    let mut job = shown(&record);
    job["process"] = tokio::task::block_in_place(|| service.jobs.request(&id))?;
    Ok(Json(job))
}

pub async fn start(State(service): Shared, Names(id): Names<String>) -> Answer<StatusCode> {
    if !record_of(&service, &id)?.is_graph() {
        return Err(Failure::new(
            StatusCode::BAD_REQUEST,
            "InvalidArgument",
            "only a graph's job is started in this way",
        ));
    }
    tokio::task::block_in_place(|| service.jobs.start(&id)).map(|()| StatusCode::ACCEPTED)
}

pub async fn stop(State(service): Shared, Names(id): Names<String>) -> Answer<StatusCode> {
    record_of(&service, &id)?;
    tokio::task::block_in_place(|| service.jobs.cancel(&id))?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn delete(State(service): Shared, Extension(base): At, Names(id): Names<String>) -> Answer<Response> {
    let record = record_of(&service, &id)?;
    service.jobs.delete(&id).await?;
    Ok(match record.is_graph() {
        true => StatusCode::NO_CONTENT.into_response(),
        false => Json(ogc::status(&Record { status: Status::Cancelled, ..record }, &base)).into_response(),
    })
}

fn finished(service: &Service, id: &str) -> Answer<Record> {
    let record = record_of(service, id)?;
    let status = if record.is_graph() { StatusCode::BAD_REQUEST } else { StatusCode::NOT_FOUND };
    match (record.status, &record.error) {
        (Status::Successful, _) => Ok(record),
        (_, Some(failure)) => Err(failure.clone()),
        _ => Err(Failure::new(status, "JobNotFinished", "the job has no result yet")),
    }
}

/// A STAC item with one asset.
fn item(record: &Record, base: &Base) -> Value {
    let asset = |[name, media_type]: &[String; 2]| {
        let href = base.url(&format!("/jobs/{}/results/{name}", record.id));
        (name.clone(), json!({"href": href, "type": media_type, "roles": ["data"]}))
    };
    json!({
        "type": "Feature",
        "stac_version": stac::VERSION,
        "id": record.id,
        "geometry": null,
        "properties": {"datetime": record.finished_at, "title": record.title},
        "assets": record.file.iter().map(asset).collect::<Value>(),
        "links": [],
    })
}

pub async fn results(State(service): Shared, Extension(base): At, Names(id): Names<String>) -> Answer {
    let record = finished(&service, &id)?;
    if record.is_graph() {
        return Ok(Json(item(&record, &base)));
    }
    let mut detail = tokio::task::block_in_place(|| service.jobs.detail(&id, &base))?;
    Ok(Json(json!({ogc::OUTPUT: detail["result"].take()})))
}

pub async fn asset(State(service): Shared, Names((id, name)): Names<(String, String)>) -> Answer<Response> {
    let file = finished(&service, &id)?.file.filter(|[own, _]| *own == name);
    let [name, media_type] = file.ok_or_else(|| Failure::absent("the job has no such file"))?;
    let saved_as = [(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\""))];
    Ok((saved_as, send(service.jobs.result(&id)?, media_type)?).into_response())
}

pub async fn logs(State(service): Shared, Names(id): Names<String>) -> Answer {
    let record = record_of(&service, &id)?;
    let entries =
        record.notes.iter().map(|note| ("info", note)).chain(record.error.iter().map(|it| ("error", &it.message)));
    let entry =
        |(nth, (level, message)): (usize, _)| json!({"id": nth.to_string(), "level": level, "message": message});
    Ok(Json(json!({"logs": entries.enumerate().map(entry).collect::<Value>(), "links": []})))
}
