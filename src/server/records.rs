//! Datasets and ingestions, in the Open Climate Service's shapes.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::FOLDER;
use super::request::Base;
use crate::base::{ErrorKind, Result, digest, error, files, log};
use crate::datasets::{GEOGRAPHIC, Instance};

/// What was asked for once, by an ingestion or by a sync that found something new.
#[derive(Serialize, Deserialize)]
pub struct Ingestion {
    pub id: String,
    dataset_id: String,
    created_at: Value,
    coverage: Value,
    request_scope: Value,
}

fn folder(instance: &Instance) -> PathBuf {
    instance.data_dir.join(FOLDER).join("ingestions")
}

impl Ingestion {
    /// Records what has just been written. The same range has the same id.
    pub fn record(instance: &Instance, dataset_id: &str, request_scope: Value, is_changed: bool) -> Result<Self> {
        let id = digest([dataset_id, &request_scope.to_string()])[..32].to_owned();
        let described = instance.describe(dataset_id)?;
        let path = folder(instance).join(format!("{id}.json"));
        if !is_changed && path.exists() {
            return files::read_json(&path);
        }
        let created_at = described["last_updated"].clone();
        let coverage = described["extent"].clone();
        let ingestion = Self { id, dataset_id: dataset_id.to_owned(), created_at, coverage, request_scope };
        files::write_json(&path, &ingestion).map(|()| ingestion)
    }

    /// Oldest first.
    pub fn all(instance: &Instance) -> Vec<Self> {
        let paths = folder(instance).read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let whole = paths.filter(|path| path.extension().is_some_and(|suffix| suffix == "json"));
        let mut all: Vec<Self> = whole.filter_map(|path| files::read_json(&path).map_err(log::warn).ok()).collect();
        all.sort_by_cached_key(|it| (it.created_at.to_string(), it.coverage["temporal"]["end"].to_string()));
        all
    }

    pub fn dataset_id(&self) -> &str {
        &self.dataset_id
    }

    pub fn reply(&self, dataset: &Value) -> Value {
        json!({"ingestion_id": self.id, "status": "completed", "dataset": dataset})
    }

    fn version(&self) -> Value {
        json!({"created_at": self.created_at, "format": "zarr", "coverage": self.coverage, "request_scope": self.request_scope})
    }
}

/// Removes a dataset's data, and the records of its ingestions.
pub fn remove_dataset(instance: &Instance, id: &str) -> Result<Value> {
    let reply = instance.remove(id)?;
    for ingestion in Ingestion::all(instance).iter().filter(|it| it.dataset_id == id) {
        std::fs::remove_file(folder(instance).join(format!("{}.json", ingestion.id)))?;
    }
    Ok(reply)
}

/// Edges in the instance's system, as degrees from -180 to 180. A projected grid gives the instance's extent.
pub fn in_degrees(instance: &Instance, edges: [f64; 4]) -> [f64; 4] {
    let [west, south, east, north] =
        if instance.crs == GEOGRAPHIC { edges } else { instance.bbox.unwrap_or([-180.0, -90.0, 180.0, 90.0]) };
    let turned = |edge: f64| if edge.abs() > 180.0 { edge - 360f64.copysign(edge) } else { edge };
    let [west, east] = if east - west > 359.999 { [-180.0, 180.0] } else { [west, east].map(turned) };
    [west, south.max(-90.0), east, north.min(90.0)]
}

/// The record of a dataset that has data.
pub fn dataset(instance: &Instance, id: &str, base: &Base) -> Result<Value> {
    let absent = || error!("there is no dataset `{id}` with data").of_kind(ErrorKind::Absent);
    if !instance.ids()?.iter().any(|known| known == id) {
        return Err(absent());
    }
    Some(instance.describe(id)?)
        .filter(|it| !it["extent"].is_null())
        .map(|it| served(instance, it, base))
        .ok_or_else(absent)
}

/// A dataset's record with links in the place of its folder.
pub fn served(instance: &Instance, mut record: Value, base: &Base) -> Value {
    let Some(fields) = record.as_object_mut() else { return record };
    fields.shift_remove("store");
    let is_published = fields.shift_remove("published") == Some(true.into());
    let id = record["dataset_id"].as_str().unwrap_or_default();
    let routes = [("self", "datasets"), ("zarr", "zarr"), ("stac", "stac/collections")];
    let links = routes.iter().take(if is_published { 3 } else { 1 });
    record["links"] = links.map(|(relation, route)| base.link(relation, &format!("/{route}/{id}"))).collect();
    record["publication"] = match is_published {
        true => json!({"status": "published", "published_at": record["last_updated"]}),
        false => json!({"status": "unpublished", "published_at": null}),
    };
    let edges = ["xmin", "ymin", "xmax", "ymax"].map(|edge| record["extent"]["spatial"][edge].as_f64().unwrap_or(0.0));
    let [xmin, ymin, xmax, ymax] = in_degrees(instance, edges);
    record["extent"]["spatial_wgs84"] = json!({"xmin": xmin, "ymin": ymin, "xmax": xmax, "ymax": ymax});
    record
}

/// Each recorded ingestion, and last the store as it stands, if the command line or a process has written it since.
pub fn versions(instance: &Instance, dataset: &Value) -> Vec<Value> {
    let own = Ingestion::all(instance).into_iter().filter(|it| it.dataset_id == dataset["dataset_id"]);
    let mut versions: Vec<Value> = own.map(|it| it.version()).collect();
    let extent = &dataset["extent"];
    if versions.last().is_none_or(|last| last["created_at"] != dataset["last_updated"]) {
        versions.push(json!({
            "created_at": dataset["last_updated"],
            "format": "zarr",
            "coverage": {"spatial": extent["spatial"], "temporal": extent["temporal"]},
            "request_scope": extent["temporal"],
        }));
    }
    versions
}
