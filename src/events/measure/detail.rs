//! More than a row tells: each step's values, the track and the footprint.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::prepared::Prepared;
use super::raster::Raster;
use super::track::track_of;
use crate::array::time::{Calendar, Time};
use crate::base::Result;
use crate::events::config::Region;
use crate::events::input::Number;

/// What is kept of an event beside its row, when something is to show it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detail {
    pub calendar: String,
    /// Of the event's steps, and of those that footprints add.
    pub times: Vec<i64>,
    /// The first and last of the event's own. A row that an earlier version kept has none.
    #[serde(default)]
    pub life: Option<[i64; 2]>,
    /// For each attribute, a value for each time, or nothing if it has no steps.
    pub series: Vec<Vec<Number>>,
    /// Each step's time, and the latitude and longitude of its centroid.
    pub track: Vec<(i64, f64, f64)>,
    pub footprint: Option<Raster>,
}

impl Detail {
    pub fn of(event: &Prepared, series: &[BTreeMap<i64, f64>]) -> Result<Self> {
        let own = &event.mask.times;
        let track = track_of(event, Region::Full)?;
        let mut times: BTreeSet<i64> = own.iter().map(|time| time.micros()).collect();
        times.extend(series.iter().flat_map(BTreeMap::keys));
        let spread = |values: &BTreeMap<i64, f64>| match values.is_empty() {
            true => Vec::new(),
            false => times.iter().map(|time| Number(values.get(time).copied().unwrap_or(f64::NAN))).collect(),
        };
        let fixes = track.iter().map(|fix| {
            let [latitude, longitude] = fix.centre.degrees();
            (fix.time.micros(), latitude, longitude)
        });
        Ok(Self {
            calendar: own.first().map_or(Calendar::Standard, |time| time.calendar()).to_string(),
            life: track.first().zip(track.last()).map(|(first, last)| [first.time.micros(), last.time.micros()]),
            series: series.iter().map(spread).collect(),
            track: fixes.filter(|fix| fix.1.is_finite()).collect(),
            footprint: Raster::of_footprint(event, &track)?,
            times: times.into_iter().collect(),
        })
    }

    pub fn time(&self, micros: i64) -> Time {
        Time::new(micros, self.calendar.parse().unwrap_or(Calendar::Standard))
    }
}
