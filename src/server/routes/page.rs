//! The files of the operator's page.

use axum::http::header;
use axum::response::{Html, IntoResponse, Redirect};

use super::Answer;
use crate::server::failure::Failure;
use crate::server::request::Names;

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../ui/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files!(
    "page.css",
    "page.js",
    "server.js",
    "dom.js",
    "forms.js",
    "words.js",
    "datasets.js",
    "dataset.js",
    "map.js",
    "export.js",
    "districts.js",
    "processes.js",
    "jobs.js",
    "setup.js"
);

pub async fn document() -> Html<&'static str> {
    Html(include_str!("../ui/page.html"))
}

/// Relative, so that it holds behind a proxy that adds a prefix.
pub async fn redirect() -> Redirect {
    Redirect::permanent("../ui")
}

pub async fn file(Names(name): Names<String>) -> Answer<impl IntoResponse> {
    let (_, text) =
        FILES.iter().find(|(known, _)| *known == name).ok_or_else(|| Failure::absent("the page has no such file"))?;
    let media_type = if name.ends_with(".css") { "text/css; charset=utf-8" } else { "text/javascript; charset=utf-8" };
    Ok(([(header::CONTENT_TYPE, media_type)], *text))
}
