//! `rhain worker`.

use std::io::Read;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Global, print};
use crate::base::{Result, error};
use crate::events::units::{self, ZAGG_MODE};
use crate::fleet::{self, stages};
use crate::io::{Reach, Uri};
use crate::topics::TOPICS;

/// Lambda sets this, and starts its `bootstrap` with no arguments.
pub fn is_on_lambda() -> bool {
    std::env::var_os("AWS_LAMBDA_RUNTIME_API").is_some()
}

/// The response to a payload of any kind. Work stops after `time`.
fn answer(payload: Value, time: Option<Duration>) -> Result<Value> {
    match payload["mode"].as_str() {
        Some(stages::MODE) => fleet::answer(payload, |delivery| stages::work(delivery, time)),
        Some(units::MODE) => fleet::answer(payload, |delivery| units::work(delivery, time, &TOPICS)),
        Some(ZAGG_MODE) => units::answer_zagg(&payload, time, &TOPICS),
        _ => {
            let mistake = format!("`mode` must be {}, {} or {ZAGG_MODE}", stages::MODE, units::MODE);
            Ok(units::response(400, &json!({"error": mistake})))
        }
    }
}

pub fn run(payload: Option<&str>, global: &Global) -> Result<()> {
    let mut bytes = Vec::new();
    match payload {
        None if is_on_lambda() => return fleet::serve(answer),
        None | Some("-") => drop(std::io::stdin().take(fleet::LARGEST_UNIT).read_to_end(&mut bytes)?),
        Some(uri) => bytes = Reach::default().read(&Uri::parse(uri)?, fleet::LARGEST_UNIT)?,
    }
    let payload = serde_json::from_slice(&bytes).map_err(|cause| error!("the payload is not JSON: {cause}"))?;
    let answer = answer(payload, global.limits().time)?;
    print(&answer)?;
    answer["statusCode"]
        .as_u64()
        .filter(|status| *status != 200)
        .map_or(Ok(()), |status| Err(error!("the answer has the status {status}")))
}
