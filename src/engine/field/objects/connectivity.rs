//! Which cells of a map touch. It is plain data, so that a fleet's workers can find the objects of their own steps.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::runs::Objects;
use crate::array::Values;
use crate::base::Result;
use crate::base::packing::pack;
use crate::exec::Made;

#[derive(Clone, Serialize, Deserialize)]
pub struct Connectivity {
    pub(super) shape: [usize; 2],
    /// Whether the cells are a list, in which only `seams` join any.
    pub(super) is_list: bool,
    pub(super) diagonal: bool,
    pub(super) wraps: bool,
    pub(super) seams: Vec<[u32; 2]>,
}

pub(super) fn numbers(values: &Values, cells: Range<usize>) -> Box<dyn Iterator<Item = f64> + '_> {
    match values {
        Values::F32(_) => Box::new(values.cells::<f32>()[cells].iter().map(|&value| value.into())),
        Values::F64(_) => Box::new(values.cells::<f64>()[cells].iter().copied()),
        _ => Box::new(cells.map(|cell| values.get(cell).as_f64().unwrap_or(f64::NAN))),
    }
}

impl Connectivity {
    /// Those of the map that lies at these `cells` of `values`.
    pub(super) fn objects(&self, values: &Values, cells: Range<usize>) -> Objects {
        let connected = |flags: &[bool]| match self.is_list {
            true => Objects::linked(flags, &self.seams),
            false => Objects::connected(flags, self.shape[1], self.diagonal, self.wraps, &self.seams),
        };
        match values {
            Values::Bool(_) => connected(&values.cells::<bool>()[cells]),
            _ => connected(&numbers(values, cells).map(|value| value.abs() > 0.0).collect::<Vec<bool>>()),
        }
    }

    /// A worker's errand: the objects of each of some `maps`.
    pub fn report_on(&self, maps: &Values) -> Result<Made> {
        let cells = self.shape[0] * self.shape[1];
        let of_step = |step: usize| self.objects(maps, step * cells..(step + 1) * cells);
        Ok(Made::Report(pack(&Vec::from_iter((0..maps.shape()[0]).map(of_step)))?.into()))
    }
}
