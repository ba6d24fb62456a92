//! The way of a request: its logins, its cookies, and redirects that keep to the grants.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cookie_store::CookieStore;
use futures::future::BoxFuture;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use parking_lot::Mutex;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode};
use url::Url;

use super::logins::Logins;
use super::regions::Bucket;
use super::{earthdata, net};
use crate::base::grants::{Access, Grants};
use crate::base::{Error, Result, error};

const MOST_REDIRECTS: usize = 10;
/// A server that asks for a longer pause is not waited for.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// All that a request keeps when it is redirected to another host. Any other header may be a secret.
const HARMLESS: [HeaderName; 5] =
    [header::RANGE, header::ACCEPT, header::USER_AGENT, header::CONTENT_TYPE, header::CONTENT_LENGTH];

/// Sends requests. It holds the secret parts of an address, so that no message of `object_store` can show them.
#[derive(Clone)]
pub struct Route {
    pub grants: Arc<Grants>,
    pub query: Option<String>,
    pub authorization: Option<HeaderValue>,
    pub logins: Option<Arc<Logins>>,
    pub bucket: Option<Arc<Bucket>>,
    pub is_patient: bool,
    cookies: Arc<Mutex<CookieStore>>,
}

impl std::fmt::Debug for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Route")
    }
}

fn unsent(cause: Error) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, cause)
}

/// How long a server that is busy asks to be left alone.
pub fn asked_pause(reply: &HttpResponse) -> Result<Option<Duration>> {
    let is_busy = reply.status() == StatusCode::TOO_MANY_REQUESTS || reply.status().is_server_error();
    let text = reply.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()).filter(|_| is_busy);
    let until =
        |date| Some(httpdate::parse_http_date(date).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    match text.and_then(|text| text.trim().parse().map(Duration::from_secs).ok().or_else(|| until(text))) {
        Some(pause) if pause > LONGEST_PAUSE => {
            Err(error!("the server answered {}, and asks for a pause of {} seconds", reply.status(), pause.as_secs()))
        }
        pause => Ok(pause),
    }
}

impl Route {
    pub fn new(grants: Arc<Grants>) -> Self {
        let cookies = Arc::default();
        Self { grants, query: None, authorization: None, logins: None, bucket: None, is_patient: false, cookies }
    }

    /// One request to `url`, with the login and the cookies for there.
    async fn hop(&self, mut request: HttpRequest, url: &Url) -> Result<HttpResponse, HttpError> {
        *request.uri_mut() = url.as_str().parse().map_err(|_| unsent(error!("an address is not valid")))?;
        let only_reads = matches!(*request.method(), Method::GET | Method::HEAD);
        if let Some(login) = self.logins.as_ref().filter(|_| only_reads).and_then(|logins| logins.for_url(url)) {
            request.headers_mut().entry(header::AUTHORIZATION).or_insert(login);
        }
        let pairs: Vec<_> =
            self.cookies.lock().get_request_values(url).map(|(name, it)| format!("{name}={it}")).collect();
        if !pairs.is_empty() {
            request.headers_mut().entry(header::COOKIE).or_insert(net::secret(&pairs.join("; ")).map_err(unsent)?);
        }
        let response = net::client(self.is_patient).map_err(unsent)?.call(request).await?;
        for cookie in response.headers().get_all(header::SET_COOKIE).iter().filter_map(|value| value.to_str().ok()) {
            // A browser passes over one that is not valid, too.
            drop(self.cookies.lock().parse(cookie, url));
        }
        Ok(response)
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
            let response = self.hop(request.clone(), &url).await?;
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
        earthdata::check_redirect(to)?;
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

    async fn send_to_region(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Some(bucket) = &self.bucket else { return self.send(request).await };
        let (first, region) = bucket.redirected(request.clone()).map_err(unsent)?;
        match self.send(first).await? {
            response if bucket.learn(&response, &region) => {
                self.send(bucket.redirected(request).map_err(unsent)?.0).await
            }
            response => Ok(response),
        }
    }

    /// A request of `object_store`, which tries again by itself but heeds no `Retry-After`.
    async fn serve(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut response = self.send_to_region(request).await?;
        if let Some(pause) = asked_pause(&response).map_err(unsent)? {
            tokio::time::sleep(pause).await;
        }
        // It refuses a reply without a length, and holds none to it. `Object` counts the bytes that come.
        response.headers_mut().entry(header::CONTENT_LENGTH).or_insert(0.into());
        Ok(response)
    }
}

impl HttpService for Route {
    fn call<'route: 'call, 'call>(
        &'route self,
        request: HttpRequest,
    ) -> BoxFuture<'call, Result<HttpResponse, HttpError>> {
        Box::pin(self.serve(request))
    }
}

impl HttpConnector for Route {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
