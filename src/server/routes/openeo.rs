//! What an openEO client asks before it sends a graph.

use axum::extract::State;
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::{Answer, At, ogc, stac};
use crate::datasets::FORMATS;
use crate::server::failure::Failure;
use crate::server::request::{Base, Names};
use crate::server::{Service, Shared};

const API_VERSION: &str = "1.2.0";

const LOGIN: &str = "/credentials/basic";
const ENDPOINTS: [(&str, &[&str]); 13] = [
    ("/collections", &["GET"]),
    ("/collections/{collection_id}", &["GET"]),
    ("/conformance", &["GET"]),
    (LOGIN, &["GET"]),
    ("/file_formats", &["GET"]),
    ("/jobs", &["GET", "POST"]),
    ("/jobs/{job_id}", &["GET", "DELETE"]),
    ("/jobs/{job_id}/logs", &["GET"]),
    ("/jobs/{job_id}/results", &["GET", "POST", "DELETE"]),
    ("/process_graphs", &["GET"]),
    ("/process_graphs/{process_graph_id}", &["GET"]),
    ("/processes", &["GET"]),
    ("/result", &["POST"]),
];
const CONFORMS_TO: [&str; 5] = [
    "https://api.openeo.org/1.2.0",
    "https://api.stacspec.org/v1.0.0/collections",
    "http://www.opengis.net/spec/ogcapi-processes-1/1.0/conf/core",
    "http://www.opengis.net/spec/ogcapi-processes-1/1.0/conf/json",
    "http://www.opengis.net/spec/ogcapi-processes-1/1.0/conf/ogc-process-description",
];

pub async fn conformance() -> Json<Value> {
    Json(json!({"conformsTo": CONFORMS_TO}))
}

/// Only a client that has sent the token as its password gets here.
pub async fn log_in(State(service): Shared) -> Answer {
    let token = service.token.as_ref().ok_or_else(|| Failure::absent("this server needs no login"))?;
    Ok(Json(json!({"access_token": token})))
}

pub async fn capabilities(State(service): Shared, Extension(base): At) -> Json<Value> {
    let endpoints = ENDPOINTS.iter().filter(|(path, _)| *path != LOGIN || service.token.is_some());
    let endpoints = Vec::from_iter(endpoints.map(|(path, methods)| json!({"path": path, "methods": methods})));
    Json(json!({
        "api_version": API_VERSION,
        "backend_version": env!("CARGO_PKG_VERSION"),
        "stac_version": stac::VERSION,
        "type": "Catalog",
        "id": service.instance.id,
        "title": service.instance.name,
        "description": service.instance.name,
        "conformsTo": CONFORMS_TO,
        "endpoints": endpoints,
        "links": [
            base.link("self", "/"),
            base.link("data", "/collections"),
            base.link("child", "/stac/catalog.json"),
            base.link("conformance", "/conformance"),
            base.link("http://www.opengis.net/def/rel/ogc/1.0/conformance", "/conformance"),
            base.link("http://www.opengis.net/def/rel/ogc/1.0/processes", "/processes"),
            base.link("service-desc", "/openapi.json"),
        ],
    }))
}

pub async fn versions(Extension(base): At) -> Json<Value> {
    Json(json!({"versions": [{"url": base.url("/"), "api_version": API_VERSION}]}))
}

pub async fn file_formats() -> Json<Value> {
    let described = |name: &str| {
        let kind = if ["netCDF", "GTiff", "JSON"].contains(&name) { "raster" } else { "table" };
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
    let parameters = Vec::from_iter(record["parameters"].as_array().into_iter().flatten().map(parameter));
    let input = |it: &Value| {
        let least = u8::from(it["optional"] != true);
        (
            it["name"].as_str().unwrap_or_default().to_owned(),
            json!({"description": it["description"], "schema": it["schema"], "minOccurs": least}),
        )
    };
    json!({
        "id": record["id"],
        "title": record["title"],
        "summary": record["title"],
        "description": record["description"].as_str().or(record["title"].as_str()),
        "version": record["version"].as_str().unwrap_or(env!("CARGO_PKG_VERSION")),
        "format": record["format"],
        "jobControlOptions": record["jobControlOptions"],
        "inputs": parameters.iter().map(input).collect::<Value>(),
        "outputs": {ogc::OUTPUT: {"schema": {}}},
        "parameters": parameters,
        "returns": {"schema": {}},
        "links": [base.link("self", &path), base.link("execute", &format!("{path}/execution"))],
    })
}

pub async fn processes(State(service): Shared, Extension(base): At) -> Json<Value> {
    let marked = |record: &Value| {
        let mut process = shown(record, &base);
        let is_own = service.instance.describe_processes().any(|own| own["id"] == record["id"]);
        process["categories"] = json!([if is_own { "instance" } else { "cubes" }]);
        process
    };
    let processes: Value = service.instance.exposed_processes().map(marked).collect();
    Json(json!({"processes": processes, "links": [base.link("self", "/processes")]}))
}

pub async fn process(State(service): Shared, Extension(base): At, Names(id): Names<String>) -> Answer {
    Ok(Json(shown(exposed(&service, &id)?, &base)))
}

fn workflows_of(service: &Service, base: &Base) -> Vec<Value> {
    let with_graph = |(record, graph): (&Value, Value)| {
        let mut workflow = shown(record, base);
        workflow["process_graph"] = graph;
        workflow
    };
    service.instance.workflow_graphs().into_iter().map(with_graph).collect()
}

pub async fn workflows(State(service): Shared, Extension(base): At) -> Json<Value> {
    Json(json!({"processes": workflows_of(&service, &base), "links": [base.link("self", "/process_graphs")]}))
}

pub async fn workflow(State(service): Shared, Extension(base): At, Names(id): Names<String>) -> Answer {
    let found = workflows_of(&service, &base).into_iter().find(|workflow| workflow["id"] == id);
    found.map(Json).ok_or_else(|| Failure::absent(format_args!("there is no workflow `{id}`")))
}
