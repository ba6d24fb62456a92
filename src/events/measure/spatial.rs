//! The built-in spatial functions: what one step of a field comes to under a footprint.

use super::reducer::Measure;
use crate::events::config::Spatial;
use crate::events::input::Footprint;
use crate::kernel::Reduction;
use crate::kernel::fold::{Total, WeightedTotal, fold_pairs};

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

    /// Each level's cells under `footprint`, with the mask's value there.
    fn under<'f>(&'f self, footprint: &'f Footprint) -> impl Iterator<Item = (usize, f64, f64)> + Clone + 'f {
        let maps = self.values.chunks(self.cells.max(1));
        maps.flat_map(move |map| footprint.iter().map(move |(cell, mask)| (cell, map[cell] * self.sign, mask)))
    }

    /// A statistic in which every cell counts alike.
    pub fn plain(&self, reduction: Reduction, footprint: &Footprint) -> Measure {
        Measure::number(reduction.of(self.under(footprint).map(|(_, value, _)| value)))
    }

    pub fn mean(&self, footprint: &Footprint) -> Measure {
        let [sum, weight] = fold_pairs::<Total>(self.under(footprint).map(|(_, value, _)| (value, 1.0)));
        Measure { sum, weight }
    }

    /// With `weighs_missing` the area of missing cells counts, and the sum of only those is 0.
    pub fn weighted(&self, how: Spatial, footprint: &Footprint, areas: &[f64], weighs_missing: bool) -> Measure {
        let term = |cell: usize, value: f64, mask: f64| {
            let area = mask * areas[cell];
            (if weighs_missing && (value * area).is_nan() { 0.0 } else { value }, area)
        };
        let [sum, weight, count] = match how {
            Spatial::MinOverLevels => {
                let lowest = |(cell, mask)| term(cell, Reduction::Min.of(self.column(cell)), mask);
                fold_pairs::<WeightedTotal>(footprint.iter().map(lowest))
            }
            _ => fold_pairs::<WeightedTotal>(self.under(footprint).map(|(cell, value, mask)| term(cell, value, mask))),
        };
        let is_missing =
            if footprint.cells.is_empty() { how == Spatial::MinOverLevels } else { count == 0.0 && !weighs_missing };
        match how {
            Spatial::WeightedSum => Measure::number(if is_missing { f64::NAN } else { sum }),
            _ if is_missing => Measure { sum: f64::NAN, weight: f64::NAN },
            _ => Measure { sum, weight },
        }
    }
}
