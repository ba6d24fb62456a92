//! A refusal or failure, in one body that both the Open Climate Service's clients and openEO's read.

use std::fmt::Display;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::base::{Error, ErrorKind};

/// A script can throw text of any length.
const LONGEST_MESSAGE: usize = 4000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub status: u16,
    #[serde(rename = "type")]
    pub code: String,
    pub message: String,
    /// The script, and the line in it.
    pub file: Option<String>,
    pub line: Option<usize>,
}

impl Failure {
    pub const BUSY: &str = "Busy";

    pub fn new(status: StatusCode, code: &str, message: impl Display) -> Self {
        let message = message.to_string().chars().take(LONGEST_MESSAGE).collect();
        Self { status: status.as_u16(), code: code.to_owned(), message, file: None, line: None }
    }

    pub fn absent(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NotFound", message)
    }

    /// `otherwise` is the status of a failure of no particular kind.
    pub fn of(error: &Error, otherwise: StatusCode) -> Self {
        let (status, code) = match error.kind() {
            ErrorKind::Usage => (StatusCode::BAD_REQUEST, "InvalidArgument"),
            ErrorKind::Absent => (StatusCode::NOT_FOUND, "NotFound"),
            ErrorKind::Busy => (StatusCode::CONFLICT, Self::BUSY),
            ErrorKind::NoData => (StatusCode::CONFLICT, "NoDataAvailable"),
            ErrorKind::Denied => (otherwise, "NotGranted"),
            ErrorKind::Stopped => (otherwise, "LimitExceeded"),
            _ => (otherwise, "Failed"),
        };
        let place = error.span().map(|span| (span.source().name().to_owned(), span.line()));
        let mut failure = Self::new(status, code, error);
        failure.message.extend(place.iter().map(|(file, line)| format!(" ({file}:{line})")));
        failure.message.extend(error.ways_out().iter().map(|help| format!("; {help}")));
        (failure.file, failure.line) = place.unzip();
        failure
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::of(&error, StatusCode::INTERNAL_SERVER_ERROR)
    }
}

impl From<std::io::Error> for Failure {
    fn from(cause: std::io::Error) -> Self {
        Error::from(cause).into()
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self { status, code, message, file, line } = self;
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let body = json!({"detail": message, "code": code, "message": message, "file": file, "line": line});
        let mut response = (status, Json(body)).into_response();
        let hint = match status {
            // Basic has a browser ask for the token, as the password.
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, r#"Basic realm="rhain""#)),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "5")),
            _ => None,
        };
        response.headers_mut().extend(hint.map(|(name, text)| (name, HeaderValue::from_static(text))));
        response
    }
}
