//! Who may ask: the token, and what keeps a web page elsewhere from using a visitor's browser against this server.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use subtle::ConstantTimeEq;

use super::failure::Failure;
use super::request::{Base, text_of};
use super::{Service, Shared};

/// Monitors ask for these, and openEO clients and the page before they log in.
const OPEN_TO_ALL: [&str; 5] = ["/", "/health", "/conformance", "/.well-known/openeo", "/ui"];
/// The page sends this. It has a sign-in of its own, so the browser's is neither asked for nor heeded.
const OF_THE_PAGE: &str = "x-requested-with";
const CONTENT_POLICY: &str = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'; base-uri 'none'";

/// The token as a bearer's, or as the password of Basic authentication. openEO clients put `basic//` before it.
fn offered_token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, rest) = text_of(headers, header::AUTHORIZATION)?.split_once(' ')?;
    match scheme.to_lowercase().as_str() {
        "bearer" => Some(rest.trim().trim_start_matches("basic//").into()),
        "basic" if !headers.contains_key(OF_THE_PAGE) => {
            let pair = base64::engine::general_purpose::STANDARD.decode(rest.trim()).ok()?;
            pair.splitn(2, |byte| *byte == b':').nth(1).map(Vec::from)
        }
        _ => None,
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

impl Service {
    /// The address by which the client knows this server, if the client may ask.
    fn admit(&self, request: &Request) -> Result<Base, Failure> {
        let host = text_of(request.headers(), header::HOST).and_then(|host| host.parse::<Authority>().ok());
        let host =
            host.ok_or_else(|| Failure::new(StatusCode::BAD_REQUEST, "BadRequest", "the Host header is missing"))?;
        let is_public = self.public_url.as_ref().is_some_and(|url| url.host_str() == Some(host.host()));
        match &self.token {
            Some(_) if OPEN_TO_ALL.contains(&request.uri().path()) || request.uri().path().starts_with("/ui/") => {}
            Some(token) if offered_token(request.headers()).is_some_and(|it| it.ct_eq(token.as_bytes()).into()) => {}
            Some(_) => {
                let message = "send the server's token as `Authorization: Bearer TOKEN`, or as the password";
                return Err(Failure::new(StatusCode::UNAUTHORIZED, "AuthenticationRequired", message));
            }
            None if is_loopback(host.host()) || is_public => {}
            // A page can have its own name resolve to loopback, and would then count as the same origin.
            None => {
                let message = format!("this server is not known as {host}; behind a proxy, give it --public-url");
                return Err(Failure::new(StatusCode::FORBIDDEN, "Forbidden", message));
            }
        }
        // A graph only computes, and its job can save nothing.
        let only_reads = matches!(*request.method(), Method::GET | Method::HEAD) || request.uri().path() == "/result";
        if self.instance.read_only && !only_reads {
            return Err(Failure::new(
                StatusCode::FORBIDDEN,
                "PermissionsInsufficient",
                "the instance has `read_only: true`",
            ));
        }
        let public = self.public_url.as_ref().map(|url| url.as_str().trim_end_matches('/').to_owned());
        Ok(Base(public.unwrap_or_else(|| format!("http://{host}"))))
    }
}

/// Stands before every route.
pub async fn admit(State(service): Shared, mut request: Request, next: Next) -> Response {
    let is_of_page = request.headers().contains_key(OF_THE_PAGE);
    let mut response = match service.admit(&request) {
        Ok(base) => {
            request.extensions_mut().insert(base);
            next.run(request).await
        }
        Err(refusal) => refusal.into_response(),
    };
    if is_of_page && response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    let policies = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(policies.map(|(name, text)| (name, HeaderValue::from_static(text))));
    response
}

/// Stands before each route that starts or stops a job. Browsers say where a request comes from.
pub async fn same_origin(State(service): Shared, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let is_own = |address: &HeaderValue| {
        let origin =
            url::Url::parse(address.to_str().unwrap_or_default()).map(|url| url.origin().ascii_serialization());
        origin.is_ok_and(|origin| {
            service.public_url.as_ref().is_some_and(|url| url.origin().ascii_serialization() == origin)
                || origin.split_once("://").is_some_and(|(_, host)| Some(host) == text_of(headers, header::HOST))
        })
    };
    let starts = |name, start: &str| text_of(headers, name).is_some_and(|text| text.starts_with(start));
    let is_own_site = match headers.get("sec-fetch-site") {
        Some(site) => site == "same-origin" || site == "none",
        // Over plain HTTP a browser sends neither header with a GET, and does send a password that it remembers.
        None if matches!(*request.method(), Method::GET | Method::HEAD)
            && starts(header::USER_AGENT, "Mozilla/")
            && starts(header::AUTHORIZATION, "Basic ") =>
        {
            headers.get(header::REFERER).is_some_and(is_own)
        }
        None => true,
    };
    if is_own_site && headers.get(header::ORIGIN).is_none_or(is_own) {
        return next.run(request).await;
    }
    Failure::new(StatusCode::FORBIDDEN, "Forbidden", "a page from another origin may not start or stop a job")
        .into_response()
}
