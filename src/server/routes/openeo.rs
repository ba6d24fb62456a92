//! What an openEO client asks before it sends a graph.

use axum::extract::State;
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::{Answer, At, stac};
use crate::datasets::FORMATS;
use crate::server::failure::Failure;
use crate::server::request::{Base, Names};
use crate::server::{Service, Shared};

const API_VERSION: &str = "1.2.0";

pub async fn capabilities(State(service): Shared, Extension(base): At) -> Json<Value> {
    let read = ["/collections", "/collections/{collection_id}", "/processes", "/file_formats"];
    let mut endpoints = read.map(|path| json!({"path": path, "methods": ["GET"]})).to_vec();
    endpoints.push(json!({"path": "/result", "methods": ["POST"]}));
    Json(json!({
        "api_version": API_VERSION,
        "backend_version": env!("CARGO_PKG_VERSION"),
        "stac_version": stac::VERSION,
        "type": "Catalog",
        "id": service.instance.id,
        "title": service.instance.name,
        "description": service.instance.name,
        "conformsTo": [],
        "endpoints": endpoints,
        "links": [
            base.link("self", "/"),
            base.link("data", "/collections"),
            base.link("child", "/stac/catalog.json"),
            base.link("service-desc", "/openapi.json"),
        ],
    }))
}

pub async fn versions(Extension(base): At) -> Json<Value> {
    Json(json!({"versions": [{"url": base.url("/"), "api_version": API_VERSION}]}))
}

pub async fn file_formats() -> Json<Value> {
    let described = |name: &str| {
        let kind = if ["netCDF", "JSON"].contains(&name) { "raster" } else { "table" };
        (name.to_owned(), json!({"title": name, "gis_data_types": [kind], "parameters": {}}))
    };
    Json(json!({"input": {}, "output": FORMATS.iter().map(|(name, _)| described(name)).collect::<Value>()}))
}

pub fn exposed<'a>(service: &'a Service, id: &str) -> Answer<&'a Value> {
    let found = service.instance.exposed_processes().find(|record| record["id"] == id);
    found.ok_or_else(|| Failure::absent(format_args!("there is no process `{id}`")))
}

fn parameter(declared: &Value) -> Value {
    let schema = match declared["type"].as_str().unwrap_or("any") {
        "any" => json!({}),
        "bool" => json!({"type": "boolean"}),
        "int" => json!({"type": "integer"}),
        "float" => json!({"type": "number"}),
        "list" => json!({"type": "array"}),
        "map" => json!({"type": "object"}),
        other => json!({"type": other}),
    };
    let mut shown = json!({"name": declared["name"], "description": declared["help"], "schema": schema});
    if declared["required"] != true {
        (shown["optional"], shown["default"]) = (true.into(), declared["default"].clone());
    }
    shown
}

fn shown(record: &Value, base: &Base) -> Value {
    let path = format!("/processes/{}", record["id"].as_str().unwrap_or_default());
    json!({
        "id": record["id"],
        "title": record["title"],
        "summary": record["title"],
        "description": record["description"].as_str().or(record["title"].as_str()),
        "version": record["version"],
        "jobControlOptions": record["jobControlOptions"],
        "parameters": record["parameters"].as_array().into_iter().flatten().map(parameter).collect::<Value>(),
        "returns": {"schema": {}},
        "links": [base.link("self", &path), base.link("execute", &format!("{path}/execution"))],
    })
}

pub async fn processes(State(service): Shared, Extension(base): At) -> Json<Value> {
    let processes: Value = service.instance.exposed_processes().map(|record| shown(record, &base)).collect();
    Json(json!({"processes": processes, "links": [base.link("self", "/processes")]}))
}

pub async fn process(State(service): Shared, Extension(base): At, Names(id): Names<String>) -> Answer {
    Ok(Json(shown(exposed(&service, &id)?, &base)))
}
