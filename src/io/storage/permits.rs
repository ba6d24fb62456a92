//! Places and the right to reach them, as they go to another machine. Secrets travel apart, and never through a file.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::{Credentials, Reach, Server};
use crate::Uri;
use crate::base::grants::Grants;
use crate::base::{Result, digest_of, error};

/// Its numbers are places in the lists of its [`Issuer`].
#[derive(Serialize, Deserialize)]
pub struct Permit {
    place: String,
    /// For a web address with a password or a query.
    secret: Option<usize>,
    grants: usize,
    login: usize,
}

#[derive(Default)]
pub struct Issuer {
    grants: IndexMap<String, Arc<Grants>>,
    logins: IndexMap<(u64, String), (Credentials, Arc<Server>)>,
    /// Web addresses without their paths.
    servers: IndexSet<String>,
}

impl Issuer {
    pub fn permit(&mut self, uri: &Uri, reach: &Reach) -> Result<Permit> {
        let place = uri.absolute()?.to_string();
        let secret = match uri {
            Uri::Http(url) if uri.unredacted() != place => {
                let mut server = url.clone();
                server.set_path("");
                Some(self.servers.insert_full(server.into()).0)
            }
            _ => None,
        };
        let grants = self.grants.insert_full(digest_of(&reach.grants), reach.grants.clone()).0;
        let Reach { credentials, server, .. } = reach;
        let login = self
            .logins
            .insert_full((credentials.identity(), digest_of(server)), (credentials.clone(), server.clone()))
            .0;
        Ok(Permit { place, secret, grants, login })
    }

    pub fn grants(&self) -> Vec<Arc<Grants>> {
        self.grants.values().cloned().collect()
    }

    /// A provider is asked each time, so that its keys are fresh.
    pub fn secrets(&self) -> Result<Value> {
        let login = |(credentials, server): &(Credentials, Arc<Server>)| Ok(json!([credentials.to_json()?, server]));
        Ok(json!({"logins": self.logins.values().map(login).collect::<Result<Value>>()?, "servers": self.servers}))
    }
}

/// What an [`Issuer`] has sent along with its permits.
pub struct Bearer {
    pub grants: Vec<Arc<Grants>>,
    pub secrets: Value,
}

impl Bearer {
    pub fn redeem(&self, permit: &Permit) -> Result<(Uri, Reach)> {
        let lost = || error!("the unit's credentials did not arrive");
        let mut uri = Uri::parse(&permit.place)?;
        if let (Uri::Http(url), Some(nth)) = (&mut uri, permit.secret) {
            let server = self.secrets["servers"][nth].as_str().and_then(|text| Url::parse(text).ok());
            let bare = std::mem::replace(url, server.ok_or_else(lost)?);
            url.set_path(bare.path());
        }
        let login = self.secrets["logins"].get(permit.login).ok_or_else(lost)?;
        let server = serde_json::from_value(login[1].clone()).map_err(|_| lost())?;
        let reach = Reach { server, ..Reach::new(self.grants.get(permit.grants).ok_or_else(lost)?.clone()) };
        Ok((uri, reach.signed(Credentials::from_json(&login[0])?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_permit_leads_to_its_place_and_holds_no_secret() {
        let keys = json!({"accessKeyId": "me", "secretAccessKey": "hunter2"});
        let web = "https://me:hunter2@example.org/a%20b/c.nc?token=hunter2";
        let reach =
            Reach::new(Grants::default().allow_read(web).unwrap()).signed(Credentials::from_json(&keys).unwrap());
        let places = [web, "s3://bucket/a b.nc"].map(|text| Uri::parse(text).unwrap());
        let mut issuer = Issuer::default();
        let permits = places.each_ref().map(|uri| issuer.permit(uri, &reach).unwrap());
        let bearer = Bearer { grants: issuer.grants(), secrets: issuer.secrets().unwrap() };

        assert!(!json!([&permits, &bearer.grants]).to_string().contains("hunter2"));
        let [(web, web_reach), (bucket, bucket_reach)] = permits.map(|permit| bearer.redeem(&permit).unwrap());
        assert!(web_reach.check(crate::base::grants::Access::Read, &web).is_ok());
        assert!(bucket_reach.check(crate::base::grants::Access::Read, &bucket).is_err());
        assert_eq!(bucket_reach.credentials.keys().unwrap().unwrap().secret_access_key, "hunter2");
        assert_eq!([web, bucket], places);
    }
}
