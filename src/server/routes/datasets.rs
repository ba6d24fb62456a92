//! The routes that tell what an instance has.

use std::collections::HashMap;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, At};
use crate::base::{ErrorKind, Result, error};
use crate::datasets::Instance;
use crate::server::failure::Failure;
use crate::server::maps::Mapped;
use crate::server::records::{self, Ingestion};
use crate::server::request::{Base, Names, Query};
use crate::server::{Service, Shared};

/// The datasets that have data, and those that cannot be read.
fn all(instance: &Instance, base: &Base) -> Result<[Vec<Value>; 2]> {
    let [mut sound, mut unreadable] = [Vec::new(), Vec::new()];
    for id in instance.ids()? {
        match instance.describe(&id) {
            Ok(record) if record["extent"].is_null() => {}
            Ok(record) => sound.push(records::served(instance, record, base)),
            Err(failure) => unreadable.push(json!({"dataset_id": id, "detail": Failure::from(failure).message})),
        }
    }
    Ok([sound, unreadable])
}

pub async fn list(State(service): Shared, Extension(base): At) -> Answer {
    let [items, unreadable] = service.read(move |instance| all(instance, &base)).await?;
    Ok(Json(json!({"kind": "DatasetList", "items": items, "unreadable": unreadable})))
}

pub async fn detail(State(service): Shared, Extension(base): At, Names(id): Names<String>) -> Answer {
    let read = move |instance: &Instance| {
        let mut record = records::dataset(instance, &id, &base)?;
        record["versions"] = records::versions(instance, &record).into();
        Ok(Json(record))
    };
    service.read(read).await
}

pub async fn ingestions(State(service): Shared, Extension(base): At) -> Answer {
    let read = move |instance: &Instance| {
        let [datasets, _] = all(instance, &base)?;
        let by_id: HashMap<_, _> = datasets.iter().map(|it| (it["dataset_id"].as_str(), it)).collect();
        let reply = |it: &Ingestion| by_id.get(&Some(it.dataset_id())).map(|dataset| it.reply(dataset));
        let items: Vec<Value> = Ingestion::all(instance).iter().filter_map(reply).collect();
        Ok(Json(json!({"kind": "IngestionList", "items": items})))
    };
    service.read(read).await
}

pub async fn ingestion(State(service): Shared, Extension(base): At, Names(id): Names<String>) -> Answer {
    let read = move |instance: &Instance| {
        let found = Ingestion::all(instance).into_iter().find(|it| it.id == id);
        let found = found.ok_or_else(|| error!("there is no ingestion `{id}`").of_kind(ErrorKind::Absent))?;
        Ok(Json(found.reply(&records::dataset(instance, found.dataset_id(), &base)?)))
    };
    service.read(read).await
}

pub async fn extent(State(service): Shared) -> Answer {
    let instance = &service.instance;
    let bbox = instance.bbox.ok_or_else(|| Failure::absent("the instance has no extent"))?;
    Ok(Json(json!({"name": instance.extent_name, "description": instance.extent_description, "bbox": bbox})))
}

/// The parts of a template that describe it. People put keys in its params and in settings of their own.
#[rustfmt::skip]
const DESCRIPTIVE: [&str; 35] = [
    "id", "name", "short_name", "description", "variable", "period_type", "units", "standard_name", "cell_methods",
    "source", "source_url", "source_crs", "resolution", "license", "extents", "display", "transforms",
    "temporal_direction", "produced_by",
    "sync", "kind", "execution", "provisional_periods", "expected_lag_days",
    "availability", "latest_available_function", "lag_hours", "lag_days",
    "latest_year", "latest_year_offset", "allow_future", "complete_month_after_day", "ingestion", "plugin", "function",
];

fn descriptive(value: &Value) -> Value {
    let entry = |(key, item): (&String, &Value)| {
        (key.clone(), if ["extents", "display"].contains(&key.as_str()) { item.clone() } else { descriptive(item) })
    };
    match value {
        Value::Array(items) => items.iter().map(descriptive).collect(),
        Value::Object(entries) => {
            entries.iter().filter(|(key, _)| DESCRIPTIVE.contains(&key.as_str())).map(entry).collect()
        }
        other => other.clone(),
    }
}

fn shown_template(instance: &Instance, entry: &Value) -> Value {
    let mut shown = descriptive(entry);
    let id = entry["id"].as_str().unwrap_or_default();
    shown["coverage"] = instance.describe(id).map_or(Value::Null, |mut record| record["extent"].take());
    shown
}

pub async fn templates(State(service): Shared) -> Answer {
    let read = |instance: &Instance| Ok(instance.template_entries().map(|it| shown_template(instance, it)).collect());
    let items: Vec<Value> = service.read(read).await?;
    Ok(Json(json!({"kind": "DatasetTemplateList", "items": items})))
}

pub async fn template(State(service): Shared, Names(id): Names<String>) -> Answer {
    let read = move |instance: &Instance| {
        let found = instance.template_entries().find(|entry| entry["id"] == id).map(|it| shown_template(instance, it));
        found.map(Json).ok_or_else(|| error!("there is no dataset template `{id}`").of_kind(ErrorKind::Absent))
    };
    service.read(read).await
}

pub async fn periods(State(service): Shared, Names(id): Names<String>) -> Answer {
    let read = move |instance: &Instance| {
        let stored = instance.published_store(&id).and_then(|_| instance.require(&id))?;
        let items: Vec<String> = stored.periods.iter().map(|start| stored.period().id(*start)).collect();
        Ok(Json(json!({"kind": "PeriodList", "items": items})))
    };
    service.read(read).await
}

#[derive(Deserialize)]
pub struct MapOf {
    period: Option<String>,
    #[serde(default)]
    layer: usize,
}

async fn mapped<T: Send + 'static>(
    service: &Service,
    id: String,
    make: impl Fn(&Mapped) -> Result<T> + Send + 'static,
) -> Answer<T> {
    service.instance.published_store(&id)?;
    let made =
        service.read(move |instance| Ok(instance.between_writes(&id, || make(&Mapped::of(instance, &id)?)))).await?;
    made.map_err(|error| Failure::of(&error, StatusCode::CONFLICT))
}

pub async fn map(
    State(service): Shared,
    Names(id): Names<String>,
    Query(of): Query<MapOf>,
) -> Answer<impl IntoResponse> {
    Ok(([(header::CONTENT_TYPE, "image/png")], mapped(&service, id, move |it| it.png(of.period.as_deref())).await?))
}

pub async fn frame(State(service): Shared, Names(id): Names<String>) -> Answer {
    mapped(&service, id, |it| it.frame()).await.map(Json)
}

pub async fn cells(State(service): Shared, Names(id): Names<String>, Query(of): Query<MapOf>) -> Answer {
    mapped(&service, id, move |it| it.cells(of.period.as_deref(), of.layer)).await.map(Json)
}

pub async fn outlines(State(service): Shared, Names((id, set)): Names<(String, String)>) -> Answer {
    mapped(&service, id, move |it| it.outlines(&set)).await.map(Json)
}
