//! Measures the events of one unit.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::results::{Entry, Results};
use super::unit::{Secrets, Unit};
use crate::base::budget::{self, Limits};
use crate::base::{Result, bail, error};
use crate::events::Pipeline;
use crate::fleet::Delivery;
use crate::io::storage::Keys;
use crate::io::{Reach, Uri};
use crate::script::function::Topic;

const LOOK_FOR_CANCEL_EVERY: Duration = Duration::from_secs(3);

/// The answer to a unit, whose scripts have these `topics`. Work stops after `time`, and what is done is kept.
pub fn work(delivery: Delivery, time: Option<Duration>, topics: &'static [&'static Topic]) -> Result<Value> {
    let secrets: Option<Secrets> =
        serde_json::from_value(delivery.secrets).map_err(|_| error!("the unit's credentials cannot be read"))?;
    let secrets = secrets.unwrap_or_default();
    let unit: Unit =
        serde_json::from_value(delivery.unit).map_err(|cause| error!("this is not a work unit: {cause}"))?;
    let mut entries = Vec::new();
    let all = || measure(&unit, &unit.pipeline(&secrets, topics)?, &secrets, &delivery.reach, &mut entries);
    let stopped = budget::spend(Limits::run(time), all).err().map(|cause| cause.to_string());
    Ok(json!(Results { stopped, ..Results::of(entries, unit.brief.recipe, Default::default()) }))
}

fn measure(unit: &Unit, pipeline: &Pipeline, secrets: &Secrets, reach: &Reach, entries: &mut Vec<Entry>) -> Result<()> {
    let (events, ids) = unit.events(secrets)?;
    let mut looked = Instant::now();
    let check_wanted =
        || match unit.cancel_url.as_deref().map(|url| reach.stat(&Uri::parse(url)?)).transpose()?.flatten() {
            Some(_) => bail!("the run was cancelled"),
            None => Ok(()),
        };
    check_wanted()?;
    pipeline.compute(&events, events.all_places(), Some(unit.brief.stamps()?), |nth, outcome| {
        // That is no fault of the event. The driver sends it again, with fresh keys.
        if outcome.is_err() && secrets.provided.as_ref().is_some_and(Keys::has_expired) {
            bail!("the provider's keys have expired");
        }
        entries.push(Entry::new(&ids[nth], &events.key(nth)?, &outcome));
        if looked.elapsed() < LOOK_FOR_CANCEL_EVERY {
            return Ok(());
        }
        looked = Instant::now();
        check_wanted()
    })
}
