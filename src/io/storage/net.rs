//! The network under all remote storage: one runtime, one client, and redirects that keep to the grants.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::BoxFuture;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode};
use tokio::runtime::Runtime;
use url::Url;

use super::refusal::{Cause, Refusal, chain, innermost, is_bare_redirect};
use crate::base::forks::PerProcess;
use crate::base::grants::{Access, Grants};
use crate::base::{Error, Result, budget, error};

const MOST_REDIRECTS: usize = 10;
pub const RETRIES: usize = 5;
/// All that a request keeps when it is redirected to another host. Any other header may be a secret.
const HARMLESS: [HeaderName; 5] =
    [header::RANGE, header::ACCEPT, header::USER_AGENT, header::CONTENT_TYPE, header::CONTENT_LENGTH];

pub fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: PerProcess<Result<Runtime>> = PerProcess::new();
    let start = || {
        let threads = crate::base::pool::threads().min(4);
        Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?)
    };
    RUNTIME.get(start).as_ref().map_err(Error::clone)
}

/// Waits for `work` on this thread, until the user interrupts or the time is up.
pub fn wait<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    runtime()?.block_on(async {
        let mut work = std::pin::pin!(work);
        loop {
            match tokio::time::timeout(Duration::from_millis(50), &mut work).await {
                Ok(outcome) => return outcome,
                Err(_) => budget::checkpoint()?,
            }
        }
    })
}

/// How long a server may stay silent before the request is tried again.
fn patience() -> Duration {
    let seconds = std::env::var("RHAIN_HTTP_TIMEOUT").ok().and_then(|seconds| seconds.parse().ok());
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(Duration::from_secs(30))
}

fn clients() -> &'static [OnceLock<Result<reqwest::Client>>; 2] {
    static CLIENTS: PerProcess<[OnceLock<Result<reqwest::Client>>; 2]> = PerProcess::new();
    CLIENTS.get(Default::default)
}

/// Whether this process has sent any request.
pub fn has_asked_servers() -> bool {
    clients().iter().any(|client| client.get().is_some())
}

fn client(is_patient: bool) -> Result<&'static reqwest::Client> {
    let client = clients()[usize::from(is_patient)].get_or_init(|| {
        // A program that embeds rhain may have chosen its own provider, which then stays.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, and builds three minutes sooner than aws-lc"
        )]
        drop(rustls::crypto::ring::default_provider().install_default());
        let silence = if is_patient { Duration::from_secs(16 * 60) } else { patience() };
        let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).http1_only();
        let builder = builder.user_agent(concat!("rhain/", env!("CARGO_PKG_VERSION"))).connect_timeout(patience());
        builder.read_timeout(silence).build().map_err(|cause| error!("cannot start the HTTP client: {cause}"))
    });
    client.as_ref().map_err(Error::clone)
}

pub fn backoff(attempt: usize) -> Duration {
    Duration::from_millis(100 << attempt.min(6))
}

pub fn retry_config() -> RetryConfig {
    let backoff = BackoffConfig { init_backoff: backoff(0), max_backoff: backoff(RETRIES), base: 2.0 };
    RetryConfig { backoff, max_retries: RETRIES, retry_timeout: Duration::from_secs(180) }
}

/// A header value that is kept out of logs.
pub fn secret(value: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::from_str(value.trim())
        .map_err(|_| error!("a header or token holds a character that HTTP does not allow"))?;
    value.set_sensitive(true);
    Ok(value)
}

/// Sends requests. It holds the secret parts of an address, so that no message of `object_store` can show them.
#[derive(Clone)]
pub struct Route {
    pub grants: Arc<Grants>,
    pub query: Option<String>,
    pub authorization: Option<HeaderValue>,
    pub is_patient: bool,
}

impl std::fmt::Debug for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Route")
    }
}

fn unsent(cause: Error) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, cause)
}

impl Route {
    pub fn new(grants: Arc<Grants>) -> Self {
        Self { grants, query: None, authorization: None, is_patient: false }
    }

    pub async fn send(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut url = Url::parse(&request.uri().to_string()).map_err(|cause| unsent(Error::new(cause)))?;
        if let Some(query) = &self.query {
            url.set_query(Some(query));
        }
        if let Some(authorization) = &self.authorization {
            request.headers_mut().entry(header::AUTHORIZATION).or_insert(authorization.clone());
        }
        for _ in 0..MOST_REDIRECTS {
            *request.uri_mut() = url.as_str().parse().map_err(|_| unsent(error!("an address is not valid")))?;
            let response = client(self.is_patient).map_err(unsent)?.call(request.clone()).await?;
            let location = response.headers().get(header::LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok());
            let Some(next) = location.filter(|_| response.status().is_redirection()) else { return Ok(response) };
            self.redirect(&mut request, response.status(), &url, &next).map_err(unsent)?;
            url = next;
        }
        Err(unsent(error!("the server redirected more than {MOST_REDIRECTS} times")))
    }

    fn redirect(&self, request: &mut HttpRequest, status: StatusCode, from: &Url, to: &Url) -> Result<()> {
        if !to.scheme().starts_with("http") {
            return Err(error!("the server redirected to a {}: address", to.scheme()));
        }
        if request.method() == Method::POST
            && ![StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT].contains(&status)
        {
            (*request.method_mut(), *request.body_mut()) = (Method::GET, Vec::new().into());
            request.headers_mut().remove(header::CONTENT_LENGTH);
        }
        let only_reads = matches!(*request.method(), Method::GET | Method::HEAD);
        if only_reads {
            self.grants.check_url(Access::Read, to)?
        } else {
            self.grants.check_host(to)?
        }
        if from.origin() != to.origin() {
            if !only_reads {
                return Err(error!("the server redirected a request with a body to another host"));
            }
            let kept = request.headers().iter().filter(|(name, _)| HARMLESS.contains(name));
            *request.headers_mut() = kept.map(|(name, value)| (name.clone(), value.clone())).collect::<HeaderMap>();
        }
        Ok(())
    }
}

impl HttpService for Route {
    fn call<'route: 'call, 'call>(
        &'route self,
        request: HttpRequest,
    ) -> BoxFuture<'call, Result<HttpResponse, HttpError>> {
        Box::pin(self.send(request))
    }
}

impl HttpConnector for Route {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

/// A failure of the network in a few words. A reply's body is left out, since it may echo a key or a token.
pub fn explain(cause: &Cause) -> Error {
    if let Some(ours) = chain(cause).find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    match Refusal::of(cause) {
        Some(Refusal { status, code: Some(code) }) => error!("the server answered {status} ({code})"),
        Some(Refusal { status, code: None }) => error!("the server answered {status}"),
        None if is_bare_redirect(cause) => {
            error!("the bucket is in another region").help("name its region in AWS_REGION")
        }
        None => error!("the request failed: {}", innermost(cause).split('<').next().unwrap_or_default()),
    }
}
