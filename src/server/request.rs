//! The parts of a request, with refusals in the server's own form.

use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::failure::Failure;
use crate::base::memory::Bytes;

/// Room for a country's districts in full detail.
const LARGEST_BODY: usize = 16 << 20;
const BODY_TIME: Duration = Duration::from_secs(60);

pub fn text_of(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// The server's address as the client knows it, with no slash at the end.
#[derive(Clone)]
pub struct Base(pub String);

impl Base {
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.0)
    }

    pub fn link(&self, relation: &str, path: &str) -> Value {
        json!({"rel": relation, "href": self.url(path), "type": "application/json"})
    }
}

/// The names in a route's path.
pub struct Names<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Names<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|refusal| Failure::absent(refusal.body_text()))
    }
}

pub struct Query<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let refuse = |cause: String| Failure::new(StatusCode::BAD_REQUEST, "InvalidArgument", cause);
        axum::extract::Query::try_from_uri(&parts.uri).map(|query| Self(query.0)).map_err(|it| refuse(it.body_text()))
    }
}

/// A JSON object. No body at all counts as an empty one.
pub struct Body<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failure> {
        let (Parts { headers, .. }, body) = request.into_parts();
        let too_large = || {
            let message = format!("the body is over the limit of {}", Bytes(LARGEST_BODY));
            Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "PayloadTooLarge", message)
        };
        if text_of(&headers, header::CONTENT_LENGTH).and_then(|text| text.parse().ok()) > Some(LARGEST_BODY) {
            return Err(too_large());
        }
        let too_slow =
            |_| Failure::new(StatusCode::REQUEST_TIMEOUT, "RequestTimeout", "the body did not arrive in time");
        let bytes =
            tokio::time::timeout(BODY_TIME, axum::body::to_bytes(body, LARGEST_BODY)).await.map_err(too_slow)?;
        let bytes = bytes.map_err(|_| too_large())?;
        let malformed =
            |cause| Failure::new(StatusCode::UNPROCESSABLE_ENTITY, "MalformedBody", format_args!("the body: {cause}"));
        let object: serde_json::Map<String, Value> =
            if bytes.is_empty() { Default::default() } else { serde_json::from_slice(&bytes).map_err(malformed)? };
        // Forms, which any page can send, have other types.
        if !bytes.is_empty() && text_of(&headers, header::CONTENT_TYPE).is_some_and(|kind| !is_json(kind)) {
            let message = "send the body with `Content-Type: application/json`";
            return Err(Failure::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "UnsupportedMediaType", message));
        }
        serde_json::from_value(object.into()).map(Self).map_err(malformed)
    }
}

fn is_json(content_type: &str) -> bool {
    let essence = content_type.split(';').next().unwrap_or_default().trim().to_lowercase();
    essence == "application/json" || essence.ends_with("+json")
}

/// A period's id. A year may come as a number.
pub fn period<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    match serde::Deserialize::deserialize(input)? {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        Value::Number(year) => Ok(Some(year.to_string())),
        _ => Err(serde::de::Error::custom("`start` and `end` are periods, such as \"2024-01-31\"")),
    }
}

pub fn prefers_async(headers: &HeaderMap) -> bool {
    let preferences = headers.get_all("prefer").iter().filter_map(|value| value.to_str().ok());
    preferences.flat_map(|all| all.split([',', ';'])).any(|one| one.trim().eq_ignore_ascii_case("respond-async"))
}
