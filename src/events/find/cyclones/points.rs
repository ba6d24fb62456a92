//! The points of one step that meet a tracker's criteria.

use rhai::Dynamic;
use serde::{Deserialize, Serialize};

use super::adjacency::Adjacency;
use super::lows::Relief;
use crate::array::time::Time;
use crate::base::Result;
use crate::events::config::{Contour, POINT_KEYS, Tracker};
use crate::field::geo::{Places, turned};
use crate::field::objects::Maps;
use crate::script::convert::{IntoScript, map_of};

#[derive(Clone, Serialize, Deserialize)]
pub struct Candidate {
    pub step: usize,
    pub cell: usize,
    /// The extreme itself, and then the value of each probe.
    pub values: Vec<f64>,
}

/// `maps` are those of [`Tracker::formulas`].
pub fn candidates(tracker: &Tracker, grid: &Adjacency, maps: &Maps) -> Result<Vec<Candidate>> {
    let relief = |nth: usize, sign: f64| {
        let mut heights = maps.of(nth);
        heights.iter_mut().for_each(|height| *height *= sign);
        Relief { grid, heights }
    };
    let searched = relief(0, tracker.extreme.sign);
    let lows = searched.merged(searched.lows(), tracker.merge_km)?;
    let candidate =
        |cell: usize| Candidate { step: maps.step, cell, values: vec![searched.heights[cell] * tracker.extreme.sign] };
    let mut found: Vec<Candidate> = lows.into_iter().map(candidate).collect();
    for (nth, Contour { extreme, change, within_km, offset_km }) in tracker.contours.iter().enumerate() {
        let relief = relief(1 + nth, extreme.sign);
        let mut enclosed = Vec::new();
        for candidate in found {
            if relief.is_enclosed(relief.lowest_near(candidate.cell, *offset_km), *change, *within_km)? {
                enclosed.push(candidate);
            }
        }
        found = enclosed;
    }
    for (nth, probe) in tracker.probes.iter().enumerate() {
        let relief = relief(1 + tracker.contours.len() + nth, probe.extreme.sign);
        for candidate in &mut found {
            let lowest = relief.heights[relief.lowest_near(candidate.cell, probe.within_km)];
            candidate.values.push(lowest * probe.extreme.sign);
        }
    }
    Ok(found)
}

impl Candidate {
    /// As a hook sees it.
    pub fn shown(&self, tracker: &Tracker, places: &Places, times: &[Time]) -> Dynamic {
        let [latitude, longitude] = places.at(self.cell);
        let numbers = [latitude, turned(longitude)].into_iter().chain(self.values.iter().copied());
        let values = [times[self.step].into_script()].into_iter().chain(numbers.map(Dynamic::from));
        let names = POINT_KEYS.into_iter().chain(tracker.probes.iter().map(|probe| probe.name.as_str()));
        map_of(names.zip(values)).into()
    }
}
