//! Letting the web pages in the config's `allowed_origins` read what is published.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Shared;
use super::request::text_of;

/// These tell nothing of a dataset that is withheld, and start no job.
fn is_published_read(path: &str) -> bool {
    let parts = Vec::from_iter(path.split('/').skip(1));
    matches!(
        parts[..],
        ["" | "conformance" | "file_formats" | "extent" | "health" | "openapi.json"]
            | ["zarr" | "stac" | "collections" | "processes" | "process_graphs" | ".well-known", ..]
            | ["datasets", _, "periods" | "map.png"]
    )
}

/// Stands before the token's check, since a browser first asks without it.
pub async fn share(State(service): Shared, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let is_allowed =
        |origin: &&HeaderValue| service.instance.allowed_origins.iter().any(|it| it == "*" || it == *origin);
    let is_preflight = request.method() == Method::OPTIONS;
    let method = if is_preflight {
        text_of(headers, header::ACCESS_CONTROL_REQUEST_METHOD)
    } else {
        Some(request.method().as_str())
    };
    let is_read = matches!(method, Some("GET" | "HEAD")) && is_published_read(request.uri().path());
    let Some(origin) = headers.get(header::ORIGIN).filter(is_allowed).filter(|_| is_read).cloned() else {
        return next.run(request).await;
    };
    let mut response = if is_preflight { StatusCode::NO_CONTENT.into_response() } else { next.run(request).await };
    let terms = [
        (header::VARY, "Origin"),
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, HEAD"),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, "Authorization, Range, Content-Type"),
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, "Content-Range, Content-Length, Accept-Ranges, ETag"),
    ];
    response.headers_mut().extend(terms.map(|(name, text)| (name, HeaderValue::from_static(text))));
    response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    response
}
