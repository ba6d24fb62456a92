//! An attribute's `footprint`: the mask, extended in time or by a distance.

use super::steps::{months_in, unknown_step};
use crate::array::time::{Time, format_duration, parse_duration};
use crate::base::yaml::Node;
use crate::base::{ErrorKind, Result, bail, error, unknown};

/// A year of hours.
const MOST_ADDED_STEPS: i64 = 10_000;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Extension {
    before: i64,
    after: i64,
    pub distance_km: f64,
}

impl Extension {
    pub fn parse(node: &Node) -> Result<Self> {
        const KEYS: [&str; 3] = ["before", "after", "distance_km"];
        if let Some((key, node)) = node.entries()?.iter().find(|(key, _)| !KEYS.contains(&key.as_str())) {
            return Err(node.blame(unknown("footprint option", key, KEYS)));
        }
        let length = |key| match node.get(key) {
            Some(node) if node.value().is_number() && node.number()? != 0.0 => {
                Err(node.error("expected a unit, as in 24h"))
            }
            given => given.map_or(Ok(0), |node| node.parsed(parse_duration)),
        };
        let distance_km = node.get("distance_km").map_or(Ok(0.0), |node| node.number())?;
        match (length("before")?, length("after")?) {
            (before @ 0.., after @ 0..) if distance_km >= 0.0 => Ok(Self { before, after, distance_km }),
            _ => Err(node.error("a footprint can only grow")),
        }
    }

    /// The times that a cell which is covered at `time` is covered at.
    pub fn times_around(&self, time: Time, step: Option<i64>) -> Result<Vec<Time>> {
        let step = match step {
            _ if self.before == 0 && self.after == 0 => return Ok(vec![time]),
            Some(step) if months_in(step).is_some() => bail!("a footprint cannot be extended by steps of months"),
            Some(step) => step,
            None => return Err(unknown_step().of_kind(ErrorKind::NoData)),
        };
        if let Some(length) = [self.before, self.after].into_iter().find(|length| length % step != 0) {
            let error = error!(
                "the footprint's {} is not a whole number of steps of {}",
                format_duration(length),
                format_duration(step)
            );
            return Err(error.help("if the steps are shorter, set aggregation.time_step"));
        }
        if (self.before / step).saturating_add(self.after / step) > MOST_ADDED_STEPS {
            bail!("a footprint may add {MOST_ADDED_STEPS} steps");
        }
        (-self.before / step..=self.after / step).map(|nth| time.plus(nth * step)).collect()
    }
}
