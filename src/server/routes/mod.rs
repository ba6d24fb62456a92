//! Every route. `openapi.yaml` describes them.

mod batch;
mod datasets;
mod jobs;
mod ogc;
mod openeo;
mod page;
mod stac;
mod upkeep;
mod zarr;

use std::sync::Arc;

use axum::http::{StatusCode, Uri};
use axum::middleware::from_fn_with_state;
use axum::routing::{delete, get, post, put};
use axum::{Extension, Json, Router};
use serde_json::{Value, json};

use super::failure::Failure;
use super::request::Base;
use super::{Service, guard, origins};
use crate::base::Source;
use crate::base::yaml::Document;

type Answer<T = Json<Value>> = Result<T, Failure>;
type At = Extension<Base>;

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
        .route("/jobs", post(batch::create))
        .route("/jobs/{id}", delete(batch::delete))
        .route("/jobs/{id}/results", post(batch::start).delete(batch::stop))
        .route("/check", post(upkeep::check))
        .route("/datasets/{id}", delete(upkeep::remove))
        .route("/datasets/{id}/verify", post(upkeep::verify))
        .route("/datasets/{id}/publication", put(upkeep::publish))
        .route("/districts/{id}", put(upkeep::add_districts).delete(upkeep::remove_districts))
        .route_layer(from_fn_with_state(service.clone(), guard::same_origin));
    Router::new()
        .route("/", get(openeo::capabilities))
        .route("/.well-known/openeo", get(openeo::versions))
        .route("/conformance", get(openeo::conformance))
        .route("/credentials/basic", get(openeo::log_in))
        .route("/process_graphs", get(openeo::workflows))
        .route("/process_graphs/{id}", get(openeo::workflow))
        .route("/jobs", get(batch::list))
        .route("/jobs/{id}", get(batch::detail))
        .route("/jobs/{id}/logs", get(batch::logs))
        .route("/jobs/{id}/results", get(batch::results))
        .route("/jobs/{id}/results/{name}", get(batch::asset))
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
        .route("/datasets/{id}/map", get(datasets::frame))
        .route("/datasets/{id}/map/cells", get(datasets::cells))
        .route("/datasets/{id}/map/districts/{name}", get(datasets::outlines))
        .route("/districts", get(upkeep::districts))
        .route("/districts/{id}", get(upkeep::district_file))
        .route("/overview", get(upkeep::overview))
        .route("/leftovers", get(upkeep::leftovers))
        .route("/ingestions", get(datasets::ingestions))
        .route("/ingestions/{id}", get(datasets::ingestion))
        .route("/ingestions/jobs/{id}", get(jobs::detail))
        .route("/internal/jobs", get(jobs::list))
        .route("/internal/jobs/{id}", get(jobs::detail))
        .route("/health", get(async || Json(json!({"status": "healthy"}))))
        .route("/openapi.json", get(openapi))
        .route("/ui", get(page::document))
        .route("/ui/", get(page::redirect))
        .route("/ui/{name}", get(page::file))
        .merge(acting)
        .method_not_allowed_fallback(async || {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed", "the route does not take this method")
        })
        .fallback(async |uri: Uri| Failure::absent(format_args!("there is no route {}; see /openapi.json", uri.path())))
        .layer(from_fn_with_state(service.clone(), guard::admit))
        .layer(from_fn_with_state(service.clone(), origins::share))
        .with_state(service)
}
