//! NASA Earthdata: the user's token, and the temporary S3 keys that it buys.

use std::sync::{Arc, OnceLock};

use url::Url;

use super::credentials::{Keys, Provider, variable};
use super::http::{Request, basic_authorization};
use super::logins;
use super::refusal::between;
use crate::base::context::Context;
use crate::base::grants::Grants;
use crate::base::{Error, Result, Within, error};

pub const PROVIDERS: [(&str, &str); 3] = [
    ("nsidc", "https://data.nsidc.earthdatacloud.nasa.gov"),
    ("gesdisc", "https://data.gesdisc.earthdata.nasa.gov"),
    ("lpdaac", "https://data.lpdaac.earthdatacloud.nasa.gov"),
];
const LOGIN_HOST: &str = "urs.earthdata.nasa.gov";
const TRUSTED_DOMAINS: [&str; 4] =
    [".earthdata.nasa.gov", ".earthdatacloud.nasa.gov", ".eosdis.nasa.gov", ".gesdisc.nasa.gov"];

/// A server that stands in for all of Earthdata, such as a mirror or a test's.
fn stand_in() -> Option<Url> {
    Url::parse(&variable("RHAIN_EARTHDATA_URL")?).ok()
}

fn address(host: &str, path: &str) -> String {
    format!("{}/{path}", stand_in().map_or(host.to_owned(), String::from).trim_end_matches('/'))
}

fn json(request: &Request) -> Result<serde_json::Value> {
    let reply = request.send(&Arc::new(Grants::everything()))?.successful().within(|| request.place())?;
    serde_json::from_slice(&reply.body).map_err(|_| error!("{} did not answer with JSON", request.place()))
}

fn login() -> Result<Option<(String, String)>> {
    if let Some(login) = variable("EARTHDATA_USERNAME").zip(variable("EARTHDATA_PASSWORD")) {
        return Ok(Some(login));
    }
    Ok(logins::netrc()?.remove(LOGIN_HOST))
}

fn find_token() -> Result<Option<String>> {
    if let Some(token) = variable("EARTHDATA_TOKEN") {
        return Ok(Some(token));
    }
    let Some((user, password)) = login()? else { return Ok(None) };
    let request = Request::new("POST", &address(&format!("https://{LOGIN_HOST}"), "api/users/find_or_create_token"))?;
    let reply = json(&request.header("authorization", &basic_authorization(&user, &password))?)?;
    reply["access_token"]
        .as_str()
        .map(|token| Some(token.to_owned()))
        .ok_or_else(|| error!("the reply has no access_token"))
}

fn bearer() -> Result<Option<String>> {
    #[derive(Default)]
    struct Token(OnceLock<Result<Option<String>>>);
    let known = Context::with(Context::of_call::<Token>);
    let token = known.0.get_or_init(|| find_token().within(|| "Earthdata login")).clone()?;
    Ok(token.map(|token| format!("Bearer {token}")))
}

/// The header for a request to `url`. The token goes only to Earthdata's own hosts, over HTTPS.
pub fn authorization_for(url: &Url) -> Result<Option<String>> {
    let host = url.host_str().unwrap_or_default();
    let trusted = match stand_in() {
        Some(server) => server.origin() == url.origin(),
        None => url.scheme() == "https" && TRUSTED_DOMAINS.iter().any(|domain| host.ends_with(domain)),
    };
    if trusted { bearer() } else { Ok(None) }
}

/// Such a page would hand the user's tokens to a script that has the login sent there.
pub fn is_account_page(url: &Url) -> bool {
    url.host_str() == Some(LOGIN_HOST) && !url.path().starts_with("/oauth/")
}

/// Of the link, only the name of the application is kept, since the rest may identify the user's session.
fn licence_at(link: &Url) -> Error {
    let application =
        link.query_pairs().find(|(name, _)| name == "client_id").map(|(_, id)| format!("?client_id={id}"));
    let link = format!("{}{}", crate::Uri::Http(link.clone()), application.unwrap_or_default());
    error!("Earthdata has these data under a licence (EULA) that your account has not accepted")
        .help(format_args!("accept it at {link}"))
}

/// The error for a `reply` in which Earthdata says so.
pub fn unaccepted_licence(reply: &str) -> Option<Error> {
    let link = between(reply.split_once("\"resolution_url\"")?.1, "\"", '"')?;
    Url::parse(&link.replace("\\/", "/")).ok().as_ref().map(licence_at)
}

/// A browser is sent to the licence, whose page must not pass for the data.
pub fn check_redirect(to: &Url) -> Result<()> {
    if to.path().ends_with("/approve_app") { Err(licence_at(to)) } else { Ok(()) }
}

/// The provider of this name, if it is built in.
pub fn provider(name: &str) -> Option<Arc<Provider>> {
    let &(name, host) = PROVIDERS.iter().find(|(known, _)| *known == name)?;
    let fetch = move || {
        let help = format!(
            "set EARTHDATA_TOKEN, or EARTHDATA_USERNAME and EARTHDATA_PASSWORD, or add {LOGIN_HOST} to ~/.netrc"
        );
        let bearer = bearer()?.ok_or_else(|| error!("there is no Earthdata login").help(help))?;
        let keys = Keys::from_json(&json(
            &Request::new("GET", &address(host, "s3credentials"))?.header("authorization", &bearer)?,
        )?)?;
        Ok::<_, Error>(Keys { region: Some("us-west-2".to_owned()), ..keys })
    };
    Some(Provider::new(move || fetch().within(|| format!("credentials provider `{name}`"))))
}
