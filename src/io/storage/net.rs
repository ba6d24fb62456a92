//! The network under all remote storage: one runtime and one client.

use std::sync::OnceLock;
use std::time::Duration;

use object_store::{BackoffConfig, RetryConfig};
use reqwest::header::HeaderValue;
use tokio::runtime::Runtime;

use super::earthdata;
use super::refusal::{Cause, Refusal, chain, innermost, is_bare_redirect};
use crate::base::forks::PerProcess;
use crate::base::{Error, Result, budget, error};

pub const RETRIES: usize = 5;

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

pub fn client(is_patient: bool) -> Result<&'static reqwest::Client> {
    let client = clients()[usize::from(is_patient)].get_or_init(|| {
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
    RetryConfig { backoff, max_retries: RETRIES, retry_timeout: Duration::from_secs(900) }
}

/// A header value that is kept out of logs.
pub fn secret(value: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::from_str(value.trim())
        .map_err(|_| error!("a header or token holds a character that HTTP does not allow"))?;
    value.set_sensitive(true);
    Ok(value)
}

/// A failure of the network in a few words. A reply's body is left out, since it may echo a key or a token.
pub fn explain(cause: &Cause) -> Error {
    if let Some(ours) = chain(cause).find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    if let Some(refusal) = earthdata::unaccepted_licence(&innermost(cause)) {
        return refusal;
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
