//! The keys of a cloud machine's own role. They are asked for only if the user opts in.

use object_store::aws::{AmazonS3, AmazonS3Builder};

use super::credentials::{Keys, is_set};
use super::net;
use crate::base::forks::PerProcess;
use crate::base::{Error, Result};

pub fn is_allowed() -> bool {
    is_set("RHAIN_INSTANCE_CREDENTIALS")
}

pub fn keys() -> Result<Option<Keys>> {
    static ROLE: PerProcess<Result<AmazonS3>> = PerProcess::new();
    let find = || AmazonS3Builder::from_env().with_bucket_name("any").build().map_err(|cause| net::explain(&cause));
    if !is_allowed() {
        return Ok(None);
    }
    let role = ROLE.get(find).as_ref().map_err(Error::clone)?.credentials();
    let found = net::wait(async {
        role.get_credential().await.map_err(|cause| net::explain(&cause).within("instance credentials"))
    })?;
    Keys::new(found.key_id.clone(), found.secret_key.clone(), found.token.clone()).map(Some)
}
