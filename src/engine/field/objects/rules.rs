//! What makes cells one object, and objects one track.

use crate::base::{Result, error};

#[derive(Clone, Copy)]
pub enum Length {
    Steps(usize),
    Micros(i64),
}

impl Length {
    /// How many steps of `step` microseconds it is. No length is 0.
    pub fn in_steps(length: Option<Self>, step: Option<i64>, round: fn(f64) -> f64) -> Result<usize> {
        match (length, step) {
            (None, _) => Ok(0),
            (Some(Self::Steps(steps)), _) => Ok(steps),
            (Some(Self::Micros(micros)), Some(step)) => Ok(round(micros as f64 / step as f64) as usize),
            (Some(Self::Micros(_)), None) => {
                Err(error!("a length of time needs two or more times").help("give it in steps"))
            }
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Rules {
    pub diagonal: bool,
    /// Whether the first and last column are neighbours. The default is what the grid says.
    pub wrap: Option<bool>,
    pub min_cells: usize,
    pub min_area_km2: f64,
    /// The share of the smaller of two objects that the other must cover.
    pub min_overlap: f64,
    pub min_duration: Option<Length>,
    pub max_gap: Option<Length>,
    /// Whether an object goes on only as the one that it overlaps most, or joins all that it overlaps.
    pub follows_largest: bool,
}
