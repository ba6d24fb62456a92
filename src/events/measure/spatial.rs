//! The built-in spatial functions: what one step of a field comes to under a footprint.

use super::reducer::Measure;
use crate::events::config::Spatial;
use crate::events::input::Footprint;

/// One step of a field: maps of `cells` values, one for each level. Only the cells in use are valid.
pub struct Levels<'a> {
    pub values: &'a [f64],
    pub cells: usize,
    /// -1 for `negate`.
    pub sign: f64,
}

impl Levels<'_> {
    pub fn column(&self, cell: usize) -> impl Iterator<Item = f64> + '_ {
        self.values[cell..].iter().step_by(self.cells).map(|value| value * self.sign)
    }

    /// `pick` is `f64::max` or `f64::min`, which skip NaN.
    pub fn extreme(&self, footprint: &Footprint, pick: impl Fn(f64, f64) -> f64 + Copy) -> Measure {
        let level = |map: &[f64]| footprint.cells.iter().map(|&cell| map[cell] * self.sign).fold(f64::NAN, pick);
        Measure::number(self.values.chunks(self.cells.max(1)).map(level).fold(f64::NAN, pick))
    }

    /// The values of one level that are not missing.
    pub fn present(&self, footprint: &Footprint) -> Vec<f64> {
        footprint.cells.iter().map(|&cell| self.values[cell] * self.sign).filter(|value| !value.is_nan()).collect()
    }

    /// With `weighs_missing` the area of missing cells counts, and the sum of only those is 0.
    pub fn weighted(&self, how: Spatial, footprint: &Footprint, areas: &[f64], weighs_missing: bool) -> Measure {
        let (mut sum, mut weight, mut seen) = (0.0, 0.0, false);
        let mut add = |value: f64, share: f64| {
            let (term, counts) = (value * share, !(value * share).is_nan());
            sum += if counts { term } else { 0.0 };
            weight += if counts || weighs_missing && !share.is_nan() { share } else { 0.0 };
            seen |= counts;
        };
        let shares = footprint.iter().map(|(cell, mask)| (cell, mask * areas[cell]));
        match how {
            Spatial::MinOverLevels => {
                shares.for_each(|(cell, share)| add(self.column(cell).fold(f64::NAN, f64::min), share))
            }
            _ => self
                .values
                .chunks(self.cells.max(1))
                .for_each(|map| shares.clone().for_each(|(cell, share)| add(map[cell] * self.sign, share))),
        }
        let is_missing =
            if footprint.cells.is_empty() { how == Spatial::MinOverLevels } else { !seen && !weighs_missing };
        match how {
            _ if is_missing => {
                Measure { sum: f64::NAN, weight: if how == Spatial::WeightedSum { 1.0 } else { f64::NAN } }
            }
            Spatial::WeightedSum => Measure::number(sum),
            _ => Measure { sum, weight },
        }
    }
}
