//! Every route. `openapi.yaml` describes them.

mod datasets;
mod jobs;
mod openeo;
mod stac;
mod zarr;

use std::sync::Arc;

use axum::http::{StatusCode, Uri, header};
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, delete, get, post};
use axum::{Extension, Json, Router};
use serde_json::{Value, json};

use super::failure::Failure;
use super::request::Base;
use super::{Service, guard};
use crate::base::Source;
use crate::base::yaml::Document;

type Answer<T = Json<Value>> = Result<T, Failure>;
type At = Extension<Base>;

fn file(media_type: &'static str, text: &'static str) -> MethodRouter<Arc<Service>> {
    get(async move || ([(header::CONTENT_TYPE, format!("{media_type}; charset=utf-8"))], text))
}

async fn openapi(Extension(base): At) -> Answer {
    let mut document =
        json!(Document::parse(Source::new("openapi.yaml", include_str!("openapi.yaml")))?.root().value());
    // It only holds anchors.
    document.as_object_mut().map(|keys| keys.shift_remove("x-shared"));
    document["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    document["servers"] = json!([{"url": base.0}]);
    Ok(Json(document))
}

pub fn all(service: Arc<Service>) -> Router {
    let acting = Router::new()
        .route("/processes/{id}/execution", post(jobs::execute))
        .route("/ingestions", post(jobs::ingest))
        .route("/sync/{id}", post(jobs::sync))
        .route("/sync/{id}/plan", get(jobs::plan))
        .route("/result", post(jobs::run_graph))
        .route("/datasets/{id}/download", get(jobs::download))
        .route("/ingestions/jobs/{id}", delete(jobs::cancel))
        .route("/internal/jobs/{id}", delete(jobs::cancel))
        .route_layer(from_fn_with_state(service.clone(), guard::same_origin));
    Router::new()
        .route("/", get(openeo::capabilities))
        .route("/.well-known/openeo", get(openeo::versions))
        .route("/file_formats", get(openeo::file_formats))
        .route("/processes", get(openeo::processes))
        .route("/processes/{id}", get(openeo::process))
        .route("/collections", get(stac::collections))
        .route("/collections/{id}", get(stac::collection_with_bands))
        .route("/stac/catalog.json", get(stac::catalog))
        .route("/stac/collections/{id}", get(stac::collection))
        .route("/zarr/{id}/{*key}", get(zarr::object))
        .route("/extent", get(datasets::extent))
        .route("/dataset-templates", get(datasets::templates))
        .route("/dataset-templates/{id}", get(datasets::template))
        .route("/datasets", get(datasets::list))
        .route("/datasets/{id}", get(datasets::detail))
        .route("/datasets/{id}/periods", get(datasets::periods))
        .route("/datasets/{id}/map.png", get(datasets::map))
        .route("/ingestions", get(datasets::ingestions))
        .route("/ingestions/{id}", get(datasets::ingestion))
        .route("/ingestions/jobs/{id}", get(jobs::detail))
        .route("/internal/jobs", get(jobs::list))
        .route("/internal/jobs/{id}", get(jobs::detail))
        .route("/health", get(async || Json(json!({"status": "healthy"}))))
        .route("/openapi.json", get(openapi))
        .route("/ui", file("text/html", include_str!("../ui/page.html")))
        .route("/ui/page.js", file("text/javascript", include_str!("../ui/page.js")))
        .route("/ui/page.css", file("text/css", include_str!("../ui/page.css")))
        .merge(acting)
        .method_not_allowed_fallback(async || {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed", "the route does not take this method")
        })
        .fallback(async |uri: Uri| Failure::absent(format_args!("there is no route {}; see /openapi.json", uri.path())))
        .layer(from_fn_with_state(service.clone(), guard::admit))
        .with_state(service)
}
