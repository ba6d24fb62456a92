//! More than one row tells: each step's values, tracks, and a page to look at.

mod page;
mod raster;
mod series;
mod tracks;

use std::collections::{BTreeMap, BTreeSet};

pub use raster::Raster;
use serde::{Deserialize, Serialize};

use super::cell::Number;
use super::prepared::Prepared;
use super::spec::Region;
use crate::array::time::{Calendar, Time};
use crate::base::Result;

/// What is kept of an event beside its row, when something is to show it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detail {
    calendar: String,
    /// Of the event's steps, and of those that footprints add.
    times: Vec<i64>,
    /// For each attribute, a value for each time, or nothing if it has no steps.
    series: Vec<Vec<Number>>,
    /// Each step's time, and the latitude and longitude of its centroid.
    track: Vec<(i64, f64, f64)>,
    footprint: Option<Raster>,
}

impl Detail {
    pub fn of(event: &Prepared, series: &[BTreeMap<i64, f64>]) -> Result<Self> {
        let (own, track) = (&event.mask.times, event.track(Region::Full)?);
        let times: BTreeSet<i64> =
            own.iter().map(|time| time.micros()).chain(series.iter().flat_map(BTreeMap::keys).copied()).collect();
        let spread = |values: &BTreeMap<i64, f64>| {
            times
                .iter()
                .filter(|_| !values.is_empty())
                .map(|time| Number(values.get(time).copied().unwrap_or(f64::NAN)))
                .collect()
        };
        let fixes = track.iter().map(|fix| (fix.time.micros(), fix.centre.degrees()[0], fix.centre.degrees()[1]));
        Ok(Self {
            calendar: own.first().map_or(Calendar::Standard, |time| time.calendar()).to_string(),
            series: series.iter().map(spread).collect(),
            track: fixes.filter(|fix| fix.1.is_finite()).collect(),
            footprint: Raster::of_footprint(event, &track)?,
            times: times.into_iter().collect(),
        })
    }

    fn time(&self, micros: i64) -> Time {
        Time::new(micros, self.calendar.parse().unwrap_or(Calendar::Standard))
    }
}
