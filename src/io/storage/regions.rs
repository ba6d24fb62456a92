//! Following S3 to the region of a bucket, as boto3 does.

use std::collections::HashMap;

use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpRequest, HttpResponse};
use parking_lot::{Mutex, MutexGuard};
use reqwest::header::AUTHORIZATION;

use super::credentials::Keys;
use super::net;
use crate::base::forks::PerProcess;
use crate::base::{Result, error};

/// A custom endpoint, if any, and the name of a bucket.
type Name = (Option<String>, String);

fn learnt() -> MutexGuard<'static, HashMap<Name, String>> {
    static LEARNT: PerProcess<Mutex<HashMap<Name, String>>> = PerProcess::new();
    LEARNT.get(Default::default).lock()
}

pub struct Bucket {
    pub name: Name,
    /// The one for which `object_store` addresses and signs.
    pub region: String,
    pub keys: Option<Keys>,
}

/// The digest of the body, as the first signature had it.
fn digest_of(request: &HttpRequest) -> Option<Vec<u8>> {
    let text = request.headers().get("x-amz-content-sha256")?.to_str().ok()?;
    (0..32).map(|nth| u8::from_str_radix(text.get(2 * nth..2 * nth + 2)?, 16).ok()).collect()
}

impl Bucket {
    /// `request` for the region that is known by now, and that region.
    pub fn redirected(&self, mut request: HttpRequest) -> Result<(HttpRequest, String)> {
        let Some(region) = learnt().get(&self.name).filter(|region| **region != self.region).cloned() else {
            return Ok((request, self.region.clone()));
        };
        if self.name.0.is_none() {
            let host = |region: &str| format!("s3.{region}.amazonaws.com");
            let address = request.uri().to_string().replacen(&host(&self.region), &host(&region), 1);
            *request.uri_mut() = address.parse().map_err(|_| error!("an address is not valid"))?;
        }
        if let Some(keys) = &self.keys {
            request.headers_mut().remove(AUTHORIZATION);
            let digest = digest_of(&request);
            let signed =
                AwsAuthorizer::new(&keys.for_signing(), "s3", &region).try_authorize(&mut request, digest.as_deref());
            signed.map_err(|cause| net::explain(&cause))?;
        }
        Ok((request, region))
    }

    /// Whether `response` refuses a request for the region `asked`, and names another.
    pub fn learn(&self, response: &HttpResponse, asked: &str) -> bool {
        let named = response.headers().get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
        let is_plain = |region: &&str| region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let is_refused = [301, 302, 307, 400].contains(&response.status().as_u16());
        let other = named.filter(is_plain).filter(|region| is_refused && *region != asked);
        other.inspect(|region| drop(learnt().insert(self.name.clone(), (*region).to_owned()))).is_some()
    }
}
