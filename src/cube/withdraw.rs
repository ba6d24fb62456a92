//! The stored steps that an input gives up, because its dates have been corrected.
//!
//! A file such as `latest.nc` also comes again with other dates, and its earlier steps must stay. It only moves forward
//! and brings new values. So a correction is a move back in time, or a move of the same values.

use std::collections::{HashMap, HashSet};

use super::history::Delivery;
use super::schema::members;
use super::steps::{Keys, Origin, Steps};
use crate::base::{Result, error, log};
use crate::field::index::{Index, whole};
use crate::field::resample::usual_step;
use crate::field::{DType, Values, Variable};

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
            let (Some(first), Some(&(first_gained, origin))) = (lost.first(), gained.first()) else { continue };
            let (name, label) = (&self.parts[origin.part].name, labels.get(stored[first]));
            let is_corrected = now.len() == delivery.steps.len()
                && (first_gained < *first || self.has_moved(delivery, [&now, &gained], &lost, stored)?);
            let follows_on = |last: &i64| step.is_none_or(|step| first_gained.saturating_sub(*last) <= step + step / 2);
            if is_corrected {
                log::line(format_args!("{name} has other dates now, and gives up its steps from {label} on"));
                withdrawn.extend(lost.iter().map(|key| stored[key]));
            } else if !delivery.has_rolled && !delivery.steps.last().is_some_and(follows_on) {
                let warning = error!("{name} has other dates and values now, so its steps from {label} on are kept");
                log::warn(warning.help("if those were wrong, write the store again without them"));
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
        if delivery.has_rolled {
            return Ok(false);
        }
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

/// One dry day is like the next.
pub fn is_blank(variable: &Variable) -> Result<bool> {
    let (window, mut is_blank) = (whole(variable.shape()), true);
    let judge = |_: &[Index], values: Values| Ok(values.to_f64().is_ok_and(|all| !all.iter().any(|it| it.abs() > 0.0)));
    variable.data.stream(&window, &variable.data.tiling(&window), judge, |_, block_is_blank| {
        is_blank &= block_is_blank;
        Ok(())
    })?;
    Ok(is_blank)
}
