//! `rhain worker`.

use std::io::Read;

use super::{Global, print};
use crate::base::{Result, error};
use crate::fleet;
use crate::io::{Reach, Uri};

/// Lambda sets this, and starts its `bootstrap` with no arguments.
pub fn is_on_lambda() -> bool {
    std::env::var_os("AWS_LAMBDA_RUNTIME_API").is_some()
}

pub fn run(payload: Option<&str>, global: &Global) -> Result<()> {
    let mut bytes = Vec::new();
    match payload {
        None if is_on_lambda() => return fleet::serve(),
        None | Some("-") => drop(std::io::stdin().take(fleet::LARGEST_UNIT).read_to_end(&mut bytes)?),
        Some(uri) => bytes = Reach::default().read(&Uri::parse(uri)?, fleet::LARGEST_UNIT)?,
    }
    let payload = serde_json::from_slice(&bytes).map_err(|cause| error!("the payload is not JSON: {cause}"))?;
    let answer = fleet::answer(payload, global.limits().time)?;
    print(&answer)?;
    answer["statusCode"]
        .as_u64()
        .filter(|status| *status != 200)
        .map_or(Ok(()), |status| Err(error!("the answer has the status {status}")))
}
