//! The routes that tell what an instance has.

use std::collections::HashMap;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, At};
use crate::base::{ErrorKind, Result, error, log};
use crate::datasets::Instance;
use crate::field::Labelled;
use crate::io::plot::{Figure, Format, Style};
use crate::server::Shared;
use crate::server::failure::Failure;
use crate::server::records::{self, Ingestion};
use crate::server::request::{Base, Names, Query};

/// The datasets that have data. One that cannot be read does not hide the others.
fn all(instance: &Instance, base: &Base) -> Result<Vec<Value>> {
    let described = instance.ids()?.into_iter().filter_map(|id| instance.describe(&id).map_err(log::warn).ok());
    Ok(described.filter(|it| !it["extent"].is_null()).map(|it| records::served(instance, it, base)).collect())
}

pub async fn list(State(service): Shared, Extension(base): At) -> Answer {
    let items = service.read(move |instance| all(instance, &base)).await?;
    Ok(Json(json!({"kind": "DatasetList", "items": items})))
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
        let datasets = all(instance, &base)?;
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
const DESCRIPTIVE: [&str; 33] = [
    "id", "name", "short_name", "description", "variable", "period_type", "units", "standard_name", "cell_methods",
    "source", "source_url", "source_crs", "resolution", "license", "extents", "display", "transforms",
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
}

fn draw(instance: &Instance, id: &str, period: Option<&str>) -> Result<Vec<u8>> {
    let stored = instance.require(id)?;
    let wanted =
        period.map(|text| stored.period().first_in(text)).transpose().map_err(|it| it.of_kind(ErrorKind::Usage))?;
    let nth = stored.periods.iter().rposition(|start| wanted.is_none_or(|wanted| wanted.micros() == start.micros()));
    let nth = nth.ok_or_else(|| error!("`{id}` does not have this period").of_kind(ErrorKind::Absent))?;
    let field = stored.dataset.field(stored.text("variable").unwrap_or_default())?.at("time", nth)?;
    let others: Vec<_> = field.dims().iter().filter(|dim| !["y", "x"].contains(&&***dim)).cloned().collect();
    let field = others.iter().try_fold(field, |field, dim| field.at(dim, 0))?;
    let entry = instance.template_entries().find(|entry| entry["id"] == id);
    let [vmin, vmax] = [0, 1].map(|end| entry.and_then(|entry| entry["display"]["range"][end].as_f64()));
    let title = format!("{}, {}", stored.text("title").unwrap_or(id), stored.period().id(stored.periods[nth]));
    let mut png = Vec::new();
    let style = Style { title: Some(title), vmin, vmax, ..Style::default() };
    Figure::of(&[field], &style)?.draw(&mut png, Format::Png).map(|()| png)
}

pub async fn map(
    State(service): Shared,
    Names(id): Names<String>,
    Query(of): Query<MapOf>,
) -> Answer<impl IntoResponse> {
    service.instance.published_store(&id)?;
    let drawn = service
        .read(move |instance| Ok(instance.between_writes(&id, || draw(instance, &id, of.period.as_deref()))))
        .await?;
    Ok(([(header::CONTENT_TYPE, "image/png")], drawn.map_err(|error| Failure::of(&error, StatusCode::CONFLICT))?))
}
