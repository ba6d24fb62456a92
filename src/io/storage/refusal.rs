//! What a server said when it refused a request.
//!
//! `object_store` keeps its error for that private, so the status and the body can be had only from the message.
//! Nothing else reads its text, and the test below fails if the wording changes.

use reqwest::StatusCode;

pub struct Refusal {
    pub status: StatusCode,
    /// S3's name for the reason, such as `NoSuchBucket`.
    pub code: Option<String>,
}

pub type Cause = dyn std::error::Error + 'static;

pub fn chain(cause: &Cause) -> impl Iterator<Item = &Cause> {
    std::iter::successors(Some(cause), |cause| cause.source())
}

pub fn innermost(cause: &Cause) -> String {
    chain(cause).last().map(ToString::to_string).unwrap_or_default()
}

pub fn between<'a>(text: &'a str, start: &str, end: char) -> Option<&'a str> {
    text.split_once(start)?.1.split(end).next()
}

impl Refusal {
    /// `None` if the request failed in another way.
    pub fn of(cause: &Cause) -> Option<Self> {
        let message = innermost(cause);
        let status = between(&message, "status code: ", ' ')?.parse().ok()?;
        let code = between(&message, "<Code>", '<').map(str::to_owned);
        Some(Self { status, code })
    }
}

/// Whether the server redirected and named no place, as S3 does for a bucket in another region.
pub fn is_bare_redirect(cause: &Cause) -> bool {
    innermost(cause).contains("redirect without LOCATION")
}

#[cfg(test)]
mod tests {
    use futures::future::BoxFuture;
    use object_store::client::{HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService};
    use object_store::http::HttpBuilder;
    use object_store::{ClientOptions, ObjectStoreExt};

    use super::*;
    use crate::storage::net;
    use crate::storage::remote::failure;

    /// Stands in for the network, and gives every request the same answer.
    #[derive(Clone, Debug)]
    struct Answer(StatusCode, &'static str);

    impl HttpService for Answer {
        fn call<'own: 'call, 'call>(&'own self, _: HttpRequest) -> BoxFuture<'call, Result<HttpResponse, HttpError>> {
            let mut response = HttpResponse::new(self.1.to_owned().into());
            *response.status_mut() = self.0;
            Box::pin(async { Ok(response) })
        }
    }

    impl HttpConnector for Answer {
        fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
            Ok(HttpClient::new(self.clone()))
        }
    }

    fn failure_after(status: StatusCode, body: &'static str) -> object_store::Error {
        let builder = HttpBuilder::new().with_url("https://store.invalid").with_http_connector(Answer(status, body));
        let store = builder.build().unwrap();
        net::wait(async { Ok(store.get(&"a".into()).await) }).unwrap().unwrap_err()
    }

    #[test]
    fn the_wording_of_object_store_is_as_expected() {
        let cause = failure_after(StatusCode::RANGE_NOT_SATISFIABLE, "");
        assert_eq!(Refusal::of(&cause).unwrap().status, StatusCode::RANGE_NOT_SATISFIABLE);
        for (status, body, words) in [
            (StatusCode::NOT_FOUND, "<Error><Code>NoSuchBucket</Code></Error>", "no such bucket"),
            (StatusCode::NOT_FOUND, "<Error><Code>NoSuchKey</Code></Error>", "no such object"),
            (StatusCode::METHOD_NOT_ALLOWED, "", "answered 405 Method Not Allowed"),
            (StatusCode::FORBIDDEN, "<Code>AccessDenied</Code>", "answered 403 Forbidden (AccessDenied)"),
            (StatusCode::MOVED_PERMANENTLY, "", "another region"),
        ] {
            let message = failure(failure_after(status, body)).to_string();
            assert!(message.contains(words), "{status}: {message}");
        }
    }
}
