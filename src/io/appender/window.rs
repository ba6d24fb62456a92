//! A rolling window: how much of a group's end is kept.

use std::str::FromStr;

use crate::array::time::{format_duration, parse_duration, usual_step};
use crate::base::{Error, Result, bail, error};

/// A hole of up to this many steps is never taken for a wrong date.
const USUAL_OUTAGE: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Extent {
    Steps(usize),
    /// In microseconds, back from the newest step.
    Length(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    extent: Extent,
    /// Whether steps that lie far ahead may push out all the others.
    pub may_leap: bool,
}

impl FromStr for Window {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().parse().map(Extent::Steps).or_else(|_| parse_duration(text.trim()).map(Extent::Length)) {
            Ok(Extent::Steps(0) | Extent::Length(..=0)) | Err(_) => {
                bail!("expected a number of steps, or a length of time such as 30D or 12h, and found `{text}`")
            }
            Ok(extent) => Ok(Self { extent, may_leap: false }),
        }
    }
}

impl Window {
    /// The earliest step that stays, of those that are `stored` and those that are `given`.
    pub(super) fn start(self, stored: &[i64], given: &[i64], are_times: bool) -> Result<i64> {
        let mut all = [stored, given].concat();
        all.sort_unstable();
        all.dedup();
        let Some(newest) = all.last() else { return Ok(i64::MIN) };
        let (start, longest_hole) = match self.extent {
            Extent::Length(_) if !are_times => bail!("the steps are not times, so `keep` must be a number of steps"),
            Extent::Length(micros) => (newest.saturating_sub(micros - 1), Some(micros)),
            Extent::Steps(count) => {
                let usual = usual_step(all.iter().copied()).filter(|_| are_times);
                let hole = usual.map(|step| step.saturating_mul(count.max(USUAL_OUTAGE) as i64));
                (all[all.len().saturating_sub(count)], hole)
            }
        };
        let (going, staying) = all.split_at(all.partition_point(|key| *key < start));
        let Some((last, longest_hole)) = going.last().zip(longest_hole).filter(|_| !self.may_leap) else {
            return Ok(start);
        };
        // One wrong date in the future would otherwise empty the store.
        let loses_stored = stored.iter().any(|key| *key < start);
        let is_at_stake = match self.extent {
            Extent::Length(_) => loses_stored || stored.is_empty(),
            Extent::Steps(_) => stored.iter().all(|key| *key < start),
        };
        let last_stored = stored.iter().filter(|key| **key < start).max().unwrap_or(last);
        let crossed = &all[all.partition_point(|key| key < last_stored)..=going.len()];
        if is_at_stake && crossed.windows(2).any(|pair| pair[1].saturating_sub(pair[0]) > longest_hole) {
            let error = error!(
                "the newest {} of the steps lie more than {} after the others, which would all go",
                staying.len(),
                format_duration(longest_hole)
            );
            return Err(error.help("if their dates are right, add --option drop_old_steps=true once"));
        }
        Ok(start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_far_ahead_empties_no_window() {
        const DAY: i64 = 86_400_000_000;
        let start = |keep: &str, stored: &[i64], given: &[i64]| {
            let [stored, given] = [stored, given].map(|days| Vec::from_iter(days.iter().map(|day| day * DAY)));
            keep.parse::<Window>().unwrap().start(&stored, &given, true).ok().map(|start| (start + DAY - 1) / DAY)
        };
        for keep in ["3D", "3"] {
            assert_eq!(start(keep, &[1, 2, 3], &[4]), Some(2));
            assert_eq!(start(keep, &[50, 51, 52], &[1]), Some(50));
            assert_eq!(start(keep, &[1, 2, 3], &[900, 901, 902]), None);
            assert_eq!(start(keep, &[], &[1, 2, 3, 900, 901, 902]), None);
        }
        assert_eq!(start("3D", &[1, 2, 3, 900], &[]), None);
        assert_eq!(start("1", &[1], &[2, 3, 6]), Some(6));
    }
}
