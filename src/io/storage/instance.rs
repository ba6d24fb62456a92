//! The keys of a cloud machine's own role. They are asked for only if the user opts in.

use object_store::aws::{AmazonS3, AmazonS3Builder};

use super::credentials::{Keys, variable};
use super::net;
use crate::base::forks::PerProcess;
use crate::base::{Error, Result};

pub fn keys() -> Result<Option<Keys>> {
    static ROLE: PerProcess<Result<AmazonS3>> = PerProcess::new();
    let find = || AmazonS3Builder::from_env().with_bucket_name("any").build().map_err(|cause| net::explain(&cause));
    if !variable("RHAIN_INSTANCE_CREDENTIALS")
        .is_some_and(|flag| ["1", "true", "yes"].contains(&flag.to_lowercase().as_str()))
    {
        return Ok(None);
    }
    let role = ROLE.get(find).as_ref().map_err(Error::clone)?.credentials();
    let found = net::wait(async {
        role.get_credential().await.map_err(|cause| net::explain(&cause).within("instance credentials"))
    })?;
    Ok(Some(Keys {
        access_key_id: found.key_id.clone(),
        secret_access_key: found.secret_key.clone(),
        session_token: found.token.clone(),
        expiration: None,
        region: None,
        endpoint_url: None,
    }))
}
