//! Plain HTTP requests, for services that are not object storage.

use std::io::Write;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::StreamExt;
use object_store::client::{HttpErrorKind, HttpRequest};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName};
use reqwest::{Method, StatusCode};
use url::Url;

use super::credentials::Keys;
use super::logins::Logins;
use super::route::{Route, asked_pause};
use super::{earthdata, net};
use crate::Uri;
use crate::base::grants::{Access, Grants};
use crate::base::{Result, Within, budget, error};

/// So much of a refusal is kept, to tell why.
const LONGEST_REFUSAL: usize = 64 << 10;

#[derive(Clone)]
pub struct Request {
    url: Url,
    method: Method,
    headers: HeaderMap,
    body: Vec<u8>,
    /// Further tries after a failure of the network, a 429 or a 5xx.
    pub retries: usize,
    /// Whether the server may work in silence for as long as a Lambda function can.
    pub is_patient: bool,
    /// Whether the user's own logins go with it, to the hosts that they are for.
    pub logs_in: bool,
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

pub fn basic_authorization(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

/// Takes the user name and password out of `url`, and gives the header that stands for them.
pub(super) fn take_login(url: &mut Url) -> Option<String> {
    let plain = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = url.password().map(|password| basic_authorization(&plain(url.username()), &plain(password)));
    url.set_password(None).and_then(|()| url.set_username("")).ok().and(login)
}

impl Request {
    pub fn new(method: &str, url: &str) -> Result<Self> {
        let Uri::Http(mut url) = Uri::parse(url)? else {
            return Err(error!("an address must start with http:// or https://"));
        };
        let method = method.to_uppercase().parse().map_err(|_| error!("`{method}` is not an HTTP method"))?;
        let login = take_login(&mut url);
        let request = Self {
            url,
            method,
            headers: HeaderMap::new(),
            body: Vec::new(),
            retries: net::RETRIES,
            is_patient: false,
            logs_in: false,
        };
        login.into_iter().try_fold(request, |request, login| request.header(AUTHORIZATION.as_str(), &login))
    }

    pub fn header(mut self, name: &str, value: &str) -> Result<Self> {
        let name: HeaderName = name.parse().map_err(|_| error!("`{name}` is not the name of a header"))?;
        if name == reqwest::header::HOST {
            return Err(error!("the Host header follows from the address, and cannot be set"));
        }
        self.headers.insert(name, net::secret(value)?);
        Ok(self)
    }

    /// Adds to the query. Both are escaped.
    pub fn query(mut self, name: &str, value: &str) -> Self {
        self.url.query_pairs_mut().append_pair(name, value);
        self
    }

    pub fn body(self, body: Vec<u8>) -> Self {
        Self { body, ..self }
    }

    /// Signs the request for an AWS `service`.
    pub fn signed(mut self, keys: &Keys, service: &str, region: &str) -> Result<Self> {
        let mut request = self.build()?;
        let credential = keys.for_signing();
        let signer = object_store::aws::AwsAuthorizer::new(&credential, service, region);
        signer.try_authorize(&mut request, None).map_err(|cause| net::explain(&cause))?;
        self.headers = request.headers().clone();
        Ok(self)
    }

    fn build(&self) -> Result<HttpRequest> {
        let mut request = HttpRequest::new(self.body.clone().into());
        *request.uri_mut() = self.url.as_str().parse().map_err(|_| error!("the address is not valid"))?;
        (*request.method_mut(), *request.headers_mut()) = (self.method.clone(), self.headers.clone());
        Ok(request)
    }

    /// The address, without its secrets.
    pub fn place(&self) -> Uri {
        Uri::Http(self.url.clone())
    }

    /// The reply, whatever its status.
    pub fn send(&self, grants: &Arc<Grants>) -> Result<Response> {
        let mut body = Vec::new();
        let response = self.exchange(grants, &mut |bytes| match bytes {
            Some(bytes) => budget::reserve(body.len() + bytes.len()).map(|()| body.extend_from_slice(bytes)),
            None => {
                body.clear();
                Ok(())
            }
        })?;
        Ok(Response { body, ..response })
    }

    /// Writes the body of the reply to `file`. The response has only its start.
    pub fn download(&self, grants: &Arc<Grants>, file: &mut std::fs::File) -> Result<Response> {
        let mut start = Vec::new();
        let response = self.exchange(grants, &mut |bytes| match bytes {
            Some(bytes) => {
                start.extend(bytes.iter().take(LONGEST_REFUSAL - start.len()));
                Ok(file.write_all(bytes)?)
            }
            None => {
                start.clear();
                Ok(file.set_len(0).and_then(|()| std::io::Seek::rewind(file))?)
            }
        })?;
        Ok(Response { body: start, ..response })
    }

    /// `sink` gets the body piece by piece, and `None` when it must start again.
    fn exchange(&self, grants: &Arc<Grants>, sink: &mut dyn FnMut(Option<&[u8]>) -> Result<()>) -> Result<Response> {
        if self.method == Method::GET {
            grants.check_url(Access::Read, &self.url)?
        } else {
            grants.check_host(&self.url)?
        }
        let mut route = Route::new(grants.clone());
        route.is_patient = self.is_patient;
        if self.logs_in && !self.headers.contains_key(AUTHORIZATION) {
            route.logins = Some(Logins::from(&self.url)?);
        }
        let exchange = async {
            let mut attempt = 0;
            loop {
                let last = attempt >= self.retries;
                let mut pause = net::backoff(attempt);
                sink(None)?;
                match route.send(self.build()?).await {
                    Err(cause) if last || cause.kind() == HttpErrorKind::Unknown => return Err(net::explain(&cause)),
                    Err(_) => {}
                    Ok(reply)
                        if !last
                            && (reply.status().is_server_error()
                                || reply.status() == StatusCode::TOO_MANY_REQUESTS) =>
                    {
                        pause = asked_pause(&reply)?.unwrap_or(pause);
                    }
                    Ok(reply) => {
                        let (head, body) = reply.into_parts();
                        let mut pieces = body.bytes_stream();
                        let mut cut = None;
                        while let Some(piece) =
                            pieces.next().await.and_then(|piece| piece.map_err(|cause| cut = Some(cause)).ok())
                        {
                            budget::checkpoint().and_then(|()| sink(Some(&piece)))?;
                        }
                        let text = |(name, value): (&HeaderName, &reqwest::header::HeaderValue)| {
                            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
                        };
                        match cut {
                            None => {
                                return Ok(Response {
                                    status: head.status.as_u16(),
                                    headers: head.headers.iter().map(text).collect(),
                                    body: Vec::new(),
                                });
                            }
                            Some(cause) if last => return Err(net::explain(&cause)),
                            Some(_) => {}
                        }
                    }
                }
                tokio::time::sleep(pause).await;
                attempt += 1;
            }
        };
        net::wait(exchange).within(|| self.place())
    }
}

impl Response {
    /// Fails unless the status says that all went well.
    pub fn successful(self) -> Result<Self> {
        match StatusCode::from_u16(self.status) {
            Ok(status) if !status.is_success() => {
                Err(earthdata::unaccepted_licence(&String::from_utf8_lossy(&self.body))
                    .unwrap_or_else(|| error!("the server answered {status}")))
            }
            _ => Ok(self),
        }
    }
}
