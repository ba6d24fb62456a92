//! A rolling window: how much of a group's end is kept.

use std::str::FromStr;

use crate::array::time::{format_duration, parse_duration};
use crate::base::{Error, Result, bail, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    Steps(usize),
    /// In microseconds, back from the newest step.
    Length {
        micros: i64,
        may_leap: bool,
    },
}

impl FromStr for Window {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let length = || parse_duration(text.trim()).map(|micros| Self::Length { micros, may_leap: false });
        match text.trim().parse().map(Self::Steps).or_else(|_| length()) {
            Ok(Self::Steps(0) | Self::Length { micros: ..=0, .. }) | Err(_) => {
                bail!("expected a number of steps, or a length of time such as 30D or 12h, and found `{text}`")
            }
            window => window,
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
        let (micros, may_leap) = match self {
            Self::Steps(count) => return Ok(all[all.len().saturating_sub(count)]),
            Self::Length { .. } if !are_times => bail!("the steps are not times, so `keep` must be a number of steps"),
            Self::Length { micros, may_leap } => (micros, may_leap),
        };
        // One wrong date in the future would otherwise empty the store.
        let after_stored = stored.iter().max().map_or(all.len(), |last| all.partition_point(|key| key < last));
        if !may_leap && all[after_stored..].windows(2).any(|pair| pair[1].saturating_sub(pair[0]) > micros) {
            let error = error!(
                "a new step lies more than {} after all that is stored, which would all go",
                format_duration(micros)
            );
            return Err(error.help("if its date is right, add --option drop_old_steps=true once"));
        }
        Ok(newest.saturating_sub(micros - 1))
    }
}
