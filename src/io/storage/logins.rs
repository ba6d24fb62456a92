//! The user's own logins for web servers: the entries of `.netrc`, and the token for Earthdata.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use reqwest::header::HeaderValue;
use url::{Host, Url};

use super::credentials::variable;
use super::http::basic_authorization;
use super::{earthdata, net};
use crate::base::context::Context;
use crate::base::{Result, error, log};

/// By host, a user and a password.
pub type Netrc = HashMap<String, (String, String)>;

/// The entry `default` is left out, since any server would get it.
pub fn netrc() -> Result<Netrc> {
    let path = variable("NETRC").map(Into::into).or_else(|| Some(std::env::home_dir()?.join(".netrc")));
    let Some(path) = path.filter(|path: &std::path::PathBuf| path.is_file()) else { return Ok(Netrc::new()) };
    let entries = netrc::Netrc::from_file(&path).map_err(|_| error!("{} is not a valid netrc file", path.display()))?;
    let named = entries.hosts.into_iter().filter(|(host, _)| host != "default");
    Ok(named.map(|(host, entry)| (host.to_lowercase(), (entry.login, entry.password))).collect())
}

pub struct Logins {
    netrc: Arc<OnceLock<Netrc>>,
    /// Only for the server that was first asked.
    earthdata: Option<(url::Origin, HeaderValue)>,
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        _ => url.host_str() == Some("localhost"),
    }
}

fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || is_loopback(url)
}

impl Logins {
    /// For a request to `url`, and wherever that is redirected.
    pub fn from(url: &Url) -> Result<Arc<Self>> {
        let known = Context::with(Context::of_call::<OnceLock<Netrc>>);
        // A file that cannot be read must not keep public data away.
        known.get_or_init(|| netrc().map_err(log::warn).unwrap_or_default());
        let token = earthdata::authorization_for(url)?.as_deref().map(net::secret).transpose()?;
        Ok(Arc::new(Self { netrc: known, earthdata: token.map(|token| (url.origin(), token)) }))
    }

    pub fn for_url(&self, url: &Url) -> Option<HeaderValue> {
        if let Some((_, token)) = self.earthdata.as_ref().filter(|(origin, _)| *origin == url.origin()) {
            return Some(token.clone());
        }
        let (user, password) = self.netrc.get()?.get(url.host_str()?)?;
        let may_have_it = is_private(url) && !earthdata::is_account_page(url);
        net::secret(&basic_authorization(user, password)).ok().filter(|_| may_have_it)
    }
}
