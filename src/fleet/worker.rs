//! A unit on a worker's machine, whatever its kind.

use serde_json::{Value, json};

use crate::base::grants::Access;
use crate::base::{Result, budget, error};
use crate::io::storage::{Credentials, Keys};
use crate::io::{Reach, Uri};

/// Where a worker on Slurm finds the keys that a payload would have under `secrets`.
pub const SECRETS_VARIABLE: &str = "RHAIN_UNIT_SECRETS";
pub const LARGEST_UNIT: u64 = 256 << 20;

pub struct Delivery {
    pub unit: Value,
    pub secrets: Value,
    /// For the status folder.
    pub reach: Reach,
}

pub fn signed(keys: Option<&Keys>) -> Reach {
    keys.map_or_else(Reach::default, |keys| Reach::default().signed(Credentials::Keys(keys.clone().into())))
}

pub fn put(url: &str, reach: &Reach, document: &Value) -> Result<()> {
    let uri = Uri::parse(url)?;
    budget::to_the_end(|| reach.store(&uri.parent(), Access::Write)?.put(uri.name(), document.to_string().into()))
}

/// The response to `payload`: what `work` makes of it, or the `result_url` at which that has been put.
pub fn answer(mut payload: Value, work: impl FnOnce(Delivery) -> Result<Value>) -> Result<Value> {
    let in_environment = || serde_json::from_str(&std::env::var(SECRETS_VARIABLE).ok()?).ok();
    let secrets: Value = payload.get_mut("secrets").map(Value::take).or_else(in_environment).unwrap_or_default();
    let server = serde_json::from_value(secrets["server"].clone()).unwrap_or_default();
    let reach = Reach { server, ..Reach::default() }.signed(Credentials::from_json(&secrets["output"])?);
    let unit: Value = match payload["unit_url"].as_str() {
        Some(url) => serde_json::from_slice(&reach.read(&Uri::parse(url)?, LARGEST_UNIT)?)
            .map_err(|cause| error!("this is not a work unit: {cause}"))?,
        None => payload,
    };
    let result_url = unit["result_url"].as_str().map(str::to_owned);
    let answer = work(Delivery { unit, secrets, reach: reach.clone() })?;
    match result_url {
        Some(url) => put(&url, &reach, &answer).map(|()| json!({"result_url": url})),
        None => Ok(answer),
    }
}
