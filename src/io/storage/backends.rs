//! The clients of `object_store`, for each kind of server.
//!
//! Each is always given credentials or told to sign nothing. Left alone, it would ask the instance metadata address.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AwsCredential};
use object_store::azure::{AzureCredential, MicrosoftAzureBuilder, split_sas};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use object_store::http::HttpBuilder;
use object_store::{ObjectStore, StaticCredentialProvider};
use url::Url;

use super::credentials::{Keys, is_set, variable};
use super::logins::Logins;
use super::profile::ambient;
use super::regions::Bucket;
use super::remote::failure;
use super::route::Route;
use super::{Credentials, Reach, Server, http, instance, net};
use crate::base::{Error, Result, bail, error};
use crate::{Cloud, Uri};

pub type Backend = Arc<dyn ObjectStore>;

/// The route with the logins and the query of `url`, and the address without those.
pub fn web_route(url: &Url, mut route: Route, credentials: &Credentials) -> Result<(Route, Url)> {
    let mut plain = url.clone();
    route.authorization = http::take_login(&mut plain).as_deref().map(net::secret).transpose()?;
    if route.authorization.is_none() && !matches!(credentials, Credentials::Unsigned) {
        route.logins = Some(Logins::from(url)?);
    }
    route.query = url.query().map(str::to_owned);
    Ok((route, plain))
}

fn web(url: &Url, route: Route, credentials: &Credentials) -> Result<Backend> {
    let (route, plain) = web_route(url, route, credentials)?;
    let base = plain[..url::Position::AfterPath].trim_end_matches('/');
    let builder = HttpBuilder::new().with_url(base).with_retry(net::retry_config());
    Ok(Arc::new(builder.with_http_connector(route).build().map_err(failure)?))
}

fn checked(endpoint: &str) -> Result<&str> {
    match Uri::parse(endpoint) {
        Ok(Uri::Http(_)) => Ok(endpoint.trim()),
        _ => bail!("an endpoint must start with http:// or https://"),
    }
}

/// A server that takes the bucket as a part of its host has an endpoint for each.
fn with_bucket_in_host(endpoint: &str, bucket: &str) -> Result<String> {
    let mut url = Url::parse(endpoint).map_err(Error::new)?;
    let host = format!("{bucket}.{}", url.host_str().unwrap_or_default());
    url.set_host(Some(&host)).map_err(|_| error!("`{host}` is not a host").help("use path_style = true"))?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

fn amazon(bucket: &str, mut route: Route, keys: Option<&Keys>, server: &Server) -> Result<Backend> {
    let region = keys.and_then(|keys| keys.region.clone()).or(server.region.clone());
    let region = region.map_or_else(|| Ok::<_, Error>(ambient()?.region.clone()), Ok)?;
    let endpoint = keys.and_then(|keys| keys.endpoint_url.clone()).or(server.endpoint.clone());
    let endpoint = endpoint.or(ambient()?.endpoint("S3"));
    let mut builder =
        AmazonS3Builder::new().with_bucket_name(bucket).with_region(&region).with_retry(net::retry_config());
    if let Some(endpoint) = endpoint.as_deref().map(checked).transpose()? {
        builder = match server.is_virtual_hosted {
            true => {
                builder.with_virtual_hosted_style_request(true).with_endpoint(with_bucket_in_host(endpoint, bucket)?)
            }
            false => builder.with_endpoint(endpoint),
        };
    }
    let pays = is_set("AWS_REQUEST_PAYER")
        || variable("AWS_REQUEST_PAYER").is_some_and(|it| it.eq_ignore_ascii_case("requester"));
    route.bucket = Some(Arc::new(Bucket { name: (endpoint, bucket.to_owned()), region, keys: keys.cloned() }));
    let none = || AwsCredential { key_id: String::new(), secret_key: String::new(), token: None };
    let builder =
        builder.with_credentials(Arc::new(StaticCredentialProvider::new(keys.map_or_else(none, Keys::for_signing))));
    let builder = builder.with_skip_signature(keys.is_none()).with_request_payer(pays).with_disable_bulk_delete(true);
    Ok(Arc::new(builder.with_http_connector(route).build().map_err(failure)?))
}

fn google(bucket: &str, route: Route, signs: bool) -> Result<Backend> {
    let mut builder = GoogleCloudStorageBuilder::new().with_bucket_name(bucket).with_retry(net::retry_config());
    let emulator = variable("STORAGE_EMULATOR_HOST")
        .map(|host| if host.contains("://") { host } else { format!("http://{host}") });
    if let Some(emulator) = &emulator {
        builder = builder.with_base_url(checked(emulator)?.trim_end_matches('/'));
    }
    let of_gcloud = || Some(std::env::home_dir()?.join(".config/gcloud/application_default_credentials.json"));
    let named = variable("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
    let file = named.or_else(|| of_gcloud().filter(|path| path.is_file() && emulator.is_none())).filter(|_| signs);
    builder = match &file {
        Some(path) => builder.with_application_credentials(path.to_string_lossy()),
        None if signs && instance::is_allowed() => builder,
        None => {
            let none = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
            builder.with_credentials(Arc::new(none)).with_skip_signature(true)
        }
    };
    // The parser's own message could quote a key.
    let unusable = |cause| match &file {
        Some(path) => error!("{} is not the key of a Google service account, or the login of a user", path.display()),
        None => failure(cause),
    };
    Ok(Arc::new(builder.with_http_connector(route).build().map_err(unusable)?))
}

/// The variables are those of adlfs and of Azure's own tools.
fn azure(container: &str, route: Route, signs: bool) -> Result<Backend> {
    let text = variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let parts: HashMap<&str, &str> = text.split(';').filter_map(|part| part.trim().split_once('=')).collect();
    let setting = |part: &str, names: &[&str]| {
        parts
            .get(part)
            .map(|it| (*it).to_owned())
            .or_else(|| names.iter().find_map(|it| variable(&format!("AZURE_{it}"))))
    };
    let account = setting("AccountName", &["STORAGE_ACCOUNT_NAME", "STORAGE_ACCOUNT"]);
    let account =
        account.ok_or_else(|| error!("an az:// URI needs its account").help("set AZURE_STORAGE_ACCOUNT_NAME"))?;
    let mut builder = MicrosoftAzureBuilder::new().with_account(account).with_container_name(container);
    if let Some(endpoint) = setting("BlobEndpoint", &["STORAGE_ENDPOINT"]) {
        builder = builder.with_endpoint(checked(&endpoint)?.to_owned());
    }
    let key = setting("AccountKey", &["STORAGE_ACCOUNT_KEY", "STORAGE_KEY"]).filter(|_| signs);
    let token = setting("SharedAccessSignature", &["STORAGE_SAS_TOKEN"]).filter(|_| signs);
    let client = ["CLIENT_ID", "CLIENT_SECRET", "TENANT_ID"].map(|name| setting("", &[name]).filter(|_| signs));
    let invalid = |_| error!("the Azure key, token or account is not valid");
    builder = match (key, token, client) {
        (Some(key), ..) => builder.with_access_key(key),
        (_, Some(token), _) => builder.with_sas_authorization(split_sas(&token).map_err(invalid)?),
        (.., [Some(id), Some(secret), Some(tenant)]) => builder.with_client_secret_authorization(id, secret, tenant),
        _ if signs && instance::is_allowed() => builder,
        _ => {
            let none = StaticCredentialProvider::new(AzureCredential::SASToken(Vec::new()));
            builder.with_credentials(Arc::new(none)).with_skip_signature(true)
        }
    };
    Ok(Arc::new(builder.with_retry(net::retry_config()).with_http_connector(route).build().map_err(invalid)?))
}

/// `keys` are for S3.
pub fn connect(uri: &Uri, reach: &Reach, keys: Option<&Keys>) -> Result<Backend> {
    let route = Route::new(reach.grants.clone());
    // A channel with keys of its own never signs as the user.
    let signs = matches!(reach.credentials, Credentials::Ambient);
    match uri {
        Uri::Bucket { cloud: Cloud::Amazon, bucket, .. } => amazon(bucket, route, keys, &reach.server),
        Uri::Bucket { cloud: Cloud::Google, bucket, .. } => google(bucket, route, signs),
        Uri::Bucket { cloud: Cloud::Azure, bucket, .. } => azure(bucket, route, signs),
        Uri::Http(url) => web(url, route, &reach.credentials),
        Uri::Local(_) => bail!("this is not a remote place"),
    }
}
