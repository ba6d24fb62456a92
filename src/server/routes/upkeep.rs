//! The routes by which an operator looks after an instance.

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, At, jobs};
use crate::base::{ErrorKind, Result, unknown};
use crate::datasets::{Ending, Instance};
use crate::server::failure::Failure;
use crate::server::jobs::{NewDistricts, Task};
use crate::server::request::{Base, Body, Names, Query, prefers_async};
use crate::server::{Service, Shared, records};

/// Any dataset: with data, without, or unreadable.
fn state_of(instance: &Instance, id: &str, base: &Base) -> Value {
    let entry = instance.template_entry(id);
    let mut record = match instance.describe(id) {
        Ok(record) if record["extent"].is_null() => record,
        Ok(record) => records::served(instance, record, base),
        Err(failure) => {
            json!({"dataset_id": id, "dataset_name": entry["name"], "problem": Failure::from(failure).message})
        }
    };
    record.as_object_mut().map(|keys| keys.shift_remove("store"));
    record["origin"] = instance.origin_of(id).into();
    for key in ["description", "temporal_direction", "produced_by"] {
        record[key] = entry[key].clone();
    }
    record["begins"] = entry["extents"]["temporal"]["begin"].clone();
    record["is_static"] = (entry["sync"]["kind"] == "static" && entry["ingestion"].is_object()).into();
    record["damage"] = json!(instance.known_damage(id));
    record["last_attempt"] = json!(instance.attempts(id, 1).pop());
    record
}

#[derive(Deserialize)]
pub struct Depth {
    /// How many jobs that are over.
    #[serde(default)]
    jobs: usize,
}

/// All that the page shows, in one answer.
pub async fn overview(State(service): Shared, Extension(base): At, Query(depth): Query<Depth>) -> Answer {
    let (over, active): (Vec<_>, Vec<_>) = service.jobs.records().into_iter().partition(|record| record.is_idle());
    let needs_token = service.token.is_some();
    let read = move |instance: &Instance| {
        let ids = instance.ids()?;
        let mut commands =
            Vec::from_iter(ids.iter().flat_map(|id| instance.attempts(id, depth.jobs.saturating_add(1))));
        commands.retain(|attempt| !attempt.by_server);
        commands.sort_by_cached_key(|it| std::cmp::Reverse((it.status == Ending::Running, it.started.clone())));
        let has_more = over.len().max(commands.len()) > depth.jobs;
        commands.truncate(depth.jobs);
        let schedules = instance.schedules.iter().filter(|_| !instance.read_only);
        Ok(Json(json!({
            "name": instance.name,
            "area": instance.extent_name,
            "bbox": instance.bbox,
            "crs": instance.crs,
            "read_only": instance.read_only,
            "needs_token": needs_token,
            "datasets": Vec::from_iter(ids.iter().map(|id| state_of(instance, id, &base))),
            "districts": instance.district_names()?,
            "dhis2": instance.connection_ids(),
            "schedules": Vec::from_iter(schedules.map(|schedule| schedule.describe())),
            "jobs": Vec::from_iter(active.iter().chain(over.iter().take(depth.jobs)).map(|record| record.shown(&base))),
            "commands": commands,
            "has_more": has_more,
        })))
    };
    service.read(read).await
}

pub async fn leftovers(State(service): Shared) -> Answer {
    service.read(|instance| Ok(Json(json!(instance.leftovers()?)))).await
}

pub async fn check(State(service): Shared, Extension(base): At) -> Answer<Response> {
    jobs::start(&service, base, Task::Check, false).await
}

async fn known(service: &Service, id: String) -> Answer<String> {
    let find = move |instance: &Instance| {
        let ids = instance.ids()?;
        if ids.contains(&id) { Ok(id) } else { Err(unknown("dataset", &id, ids).of_kind(ErrorKind::Absent)) }
    };
    service.read(find).await
}

pub async fn remove(
    State(service): Shared,
    Extension(base): At,
    Names(id): Names<String>,
    headers: HeaderMap,
) -> Answer<Response> {
    jobs::start(&service, base, Task::Remove { id: known(&service, id).await? }, prefers_async(&headers)).await
}

pub async fn verify(
    State(service): Shared,
    Extension(base): At,
    Names(id): Names<String>,
    headers: HeaderMap,
) -> Answer<Response> {
    jobs::start(&service, base, Task::Verify { id: known(&service, id).await? }, prefers_async(&headers)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Publication {
    publish: bool,
}

pub async fn publish(
    State(service): Shared,
    Extension(base): At,
    Names(id): Names<String>,
    Body(wish): Body<Publication>,
) -> Answer {
    let set = move |instance: &Instance| {
        records::dataset(instance, &id, &base)?;
        instance.set_published(&id, wish.publish)?;
        records::dataset(instance, &id, &base)
    };
    service.read(set).await.map(Json)
}

pub async fn districts(State(service): Shared) -> Answer {
    let read = |instance: &Instance| -> Result<Vec<Value>> {
        let described = |name: &String| {
            instance.describe_districts(name).unwrap_or_else(|why| json!({"name": name, "problem": why.to_string()}))
        };
        Ok(instance.district_names()?.iter().map(described).collect())
    };
    Ok(Json(json!({"kind": "DistrictSetList", "items": service.read(read).await?})))
}

pub async fn district_file(State(service): Shared, Names(name): Names<String>) -> Answer<Response> {
    let file = service.read(move |instance| Ok(std::fs::File::open(instance.districts_file(&name)?)?)).await?;
    jobs::send(file, "application/geo+json".to_owned())
}

pub async fn add_districts(
    State(service): Shared,
    Extension(base): At,
    Names(name): Names<String>,
    Body(request): Body<NewDistricts>,
) -> Answer<Response> {
    jobs::start(&service, base, Task::Districts { name, request }, false).await
}

pub async fn remove_districts(State(service): Shared, Names(name): Names<String>) -> Answer<StatusCode> {
    service.read(move |instance| instance.remove_districts(&name)).await.map(|()| StatusCode::NO_CONTENT)
}
