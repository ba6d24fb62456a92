//! The stored steps that an input gives up, because its dates have been corrected.
//!
//! A file such as `latest.nc` also comes again with other dates, and its earlier steps must stay. It has no number in
//! its name, and goes on where it ended, with new values. A correction moves the same values. All else is unclear.

use std::collections::{HashMap, HashSet};

use super::history::{Delivery, OldSteps};
use super::schema::members;
use super::steps::{Keys, Origin, Steps};
use crate::array::time::usual_step;
use crate::base::{Result, error, log};
use crate::exec::side_by_side;
use crate::field::{DType, Variable};

impl Steps<'_> {
    /// Their positions in the store. `keys` are those of each part, and `stored` gives each stored key's position.
    pub(super) fn withdrawn(&self, keys: &[Keys], stored: &HashMap<i64, usize>) -> Result<HashSet<usize>> {
        let Some(past) = self.past.filter(|past| !past.deliveries.is_empty()) else { return Ok(HashSet::new()) };
        let mut by_input = HashMap::<usize, Vec<(i64, Origin)>>::new();
        for (part, own) in keys[..self.store()].iter().enumerate() {
            for input in &self.parts[part].inputs {
                let steps = own.keys.iter().zip(0..).map(|(key, at)| (*key, Origin { part, at }));
                by_input.entry(*input).or_default().extend(steps);
            }
        }
        let given: HashSet<i64> = by_input.values().flatten().map(|(key, _)| *key).collect();
        let labels = &keys[self.store()].labels;
        let step = usual_step(keys[self.store()].keys.iter().copied());
        let mut withdrawn = HashSet::new();
        for delivery in &past.deliveries {
            let Some(mut now) = by_input.remove(&delivery.input) else { continue };
            now.sort_by_key(|(key, _)| *key);
            let is_claimed = |key: &i64| given.contains(key) || past.vouched.contains(key);
            let is_lost = |key: &i64| delivery.own.contains(key) && stored.contains_key(key) && !is_claimed(key);
            let lost: Vec<i64> = delivery.steps.iter().copied().filter(is_lost).collect();
            let is_new = |(key, _): &(i64, Origin)| delivery.steps.binary_search(key).is_err();
            let gained: Vec<(i64, Origin)> = now.iter().copied().filter(is_new).collect();
            let (Some(first), Some((_, origin)), false) = (lost.first(), now.first(), delivery.has_rolled) else {
                continue;
            };
            let name = &self.parts[origin.part].name;
            let label = labels.get(stored[first]);
            let goes_on = gained
                .first()
                .zip(delivery.steps.last())
                .is_some_and(|((next, _), last)| follows_on(*last, *next, step));
            let looks_rolling = goes_on && !has_number(name);
            let has_moved =
                now.len() == delivery.steps.len() && self.has_moved(delivery, [&now, &gained], &lost, stored)?;
            let old_steps = match (looks_rolling, has_moved) {
                (true, false) if past.old_steps == OldSteps::Ask => OldSteps::Keep,
                (false, true) => OldSteps::Drop,
                _ => past.old_steps,
            };
            if old_steps == OldSteps::Drop {
                log::warn(error!("{name} has other dates now, and gives up its steps from {label} on"));
                withdrawn.extend(lost.iter().map(|key| stored[key]));
            } else if old_steps == OldSteps::Ask {
                return Err(error!("{name} no longer has its steps from {label} on")
                    .help("if those were wrong, add --option drop_old_steps=true once")
                    .help("if its name is only used again, add --option accept_changes=true once, and they stay"));
            }
        }
        Ok(withdrawn)
    }

    /// Whether the values of the `lost` steps are given again: all of the file has moved, or just those steps have.
    fn has_moved(
        &self,
        delivery: &Delivery,
        [now, gained]: [&[(i64, Origin)]; 2],
        lost: &[i64],
        stored: &HashMap<i64, usize>,
    ) -> Result<bool> {
        let is_data = |name: &str, variable: &Variable| name != self.dim && !matches!(variable.dtype(), DType::Time(_));
        let are_same = |before: &[i64], after: &[(i64, Origin)]| {
            let mut tells = false;
            for (key, (_, given)) in before.iter().zip(after) {
                let Some(&at) = stored.get(key) else { return Ok(false) };
                if self.difference_in(*given, Origin { part: self.store(), at }, is_data)?.is_some() {
                    return Ok(false);
                }
                let step = self.step(*given)?;
                for (_, variable) in members(&step).filter(|(name, it)| it.has_dim(self.dim) && is_data(name, it)) {
                    tells = tells || !is_blank(variable)?;
                }
            }
            Ok::<_, crate::base::Error>(tells)
        };
        Ok(are_same(&delivery.steps, now)? || lost.len() == gained.len() && are_same(lost, gained)?)
    }
}

/// Whether `next` is the step after `last`, in a record whose steps are usually `step` apart.
pub fn follows_on(last: i64, next: i64, step: Option<i64>) -> bool {
    next > last && step.is_none_or(|step| next.saturating_sub(last) <= step + step / 2)
}

/// Whether a file's name starts with a digit or has two in a row, as with a date or a count.
pub fn has_number(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).as_bytes();
    name.first().is_some_and(u8::is_ascii_digit) || name.windows(2).any(|pair| pair.iter().all(u8::is_ascii_digit))
}

/// One dry day is like the next.
pub fn is_blank(variable: &Variable) -> Result<bool> {
    side_by_side(&[&variable.data], |given| Ok(given[0].to_f64().is_ok_and(|all| !all.iter().any(|it| it.abs() > 0.0))))
}
