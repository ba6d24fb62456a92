//! A quantile of groups of cells. It has no small state, so it needs whole groups at once.

use serde::{Deserialize, Serialize};

use super::blockwise::{Blockwise, Need};
use super::groups::Groups;
use crate::array::index::{Index, cells, for_each_offset, shape_of, strides, unravel};
use crate::array::{DType, Values};
use crate::base::{Result, budget};
use crate::kernel::quantile::quantiles_of;
use crate::kernel::{Float, Share, Unary};
use crate::plan::layout::Layout;

/// Series gathered together, so that a strided read uses each cache line that it touches.
const BATCH: usize = 16;

/// Its input is of floats.
#[derive(Clone, Serialize, Deserialize)]
pub struct Quantile {
    pub share: Share,
    pub groups: Groups,
    pub dtype: DType,
}

fn offsets(window: &[Index], strides: &[usize]) -> Vec<usize> {
    let mut offsets = Vec::new();
    for_each_offset(window, strides, 0, &mut |offset| offsets.push(offset));
    offsets
}

impl Quantile {
    /// The cells of `out` for each of `shares` in place of its own. They share the gathering of each series.
    pub fn at_shares(&self, shares: &[Share], out: &[Index], members: &Values) -> Result<Vec<Values>> {
        let results = match members {
            Values::F32(_) => self.pick::<f32>(shares, out, members)?,
            _ => self.pick::<f64>(shares, out, members)?,
        };
        results.into_iter().map(|numbers| self.typed(&shape_of(out), numbers)).collect()
    }

    pub fn typed(&self, shape: &[usize], numbers: Vec<f64>) -> Result<Values> {
        Unary::FromFloat(self.dtype).apply(&Values::new(shape, numbers))
    }

    /// For each axis and each of its groups in `out`, their positions among the members. A kept axis has just its first.
    fn members_by_group(&self, out: &[Index]) -> Vec<Vec<Index>> {
        let (members, targets) = self.groups.members(out);
        let of_axis = |axis: usize| {
            if !self.groups.is_grouped(axis) {
                return vec![Index::one(0)];
            }
            if out[axis].len() == 1 {
                return vec![Index::all(members[axis].len())];
            }
            let mut groups = vec![Vec::new(); out[axis].len()];
            (0..members[axis].len()).for_each(|nth| groups[targets[axis].get(nth)].push(nth));
            groups.into_iter().map(Index::from_iter).collect()
        };
        (0..out.len()).map(of_axis).collect()
    }

    fn pick<T: Float>(&self, shares: &[Share], out: &[Index], members: &Values) -> Result<Vec<Vec<f64>>> {
        let shape = shape_of(out);
        let input = members.cells::<T>();
        let input_strides = strides(members.shape());
        let least_at = self.groups.least_in(out);
        let by_group = self.members_by_group(out);
        let group_counts: Vec<usize> = by_group.iter().map(Vec::len).collect();
        let kept_len = |axis: usize| if self.groups.is_grouped(axis) { 1 } else { shape[axis] };
        let kept: Vec<Index> = (0..shape.len()).map(|axis| Index::all(kept_len(axis))).collect();
        let sources = offsets(&kept, &input_strides);
        let places = offsets(&kept, &strides(&shape));
        let mut results = vec![vec![f64::NAN; cells(&shape)]; shares.len()];
        let mut batch: Vec<Vec<T>> = vec![Vec::new(); BATCH];
        for group in (0..cells(&group_counts)).map(|nth| unravel(nth, &group_counts)) {
            let series: Vec<Index> = group.iter().zip(&by_group).map(|(&nth, all)| all[nth].clone()).collect();
            let first: usize = group.iter().zip(strides(&shape)).map(|(at, stride)| at * stride).sum();
            for (sources, places) in sources.chunks(BATCH).zip(places.chunks(BATCH)) {
                budget::checkpoint()?;
                batch.iter_mut().for_each(Vec::clear);
                for_each_offset(&series, &input_strides, 0, &mut |offset| {
                    let cells = sources.iter().map(|source| input[source + offset]).zip(&mut batch);
                    cells.filter(|(cell, _)| !cell.is_missing()).for_each(|(cell, present)| present.push(cell));
                });
                for (present, place) in batch.iter_mut().zip(places) {
                    if present.len() >= least_at(first + place) {
                        let found = quantiles_of(present, shares);
                        results.iter_mut().zip(found).for_each(|(results, found)| results[first + place] = found);
                    }
                }
            }
        }
        Ok(results)
    }
}

impl Blockwise for Quantile {
    fn label(&self) -> String {
        "quantile".to_owned()
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        self.groups.layout(inputs[0], self.dtype)
    }

    fn needs(&self, out: &[Index]) -> Vec<Need> {
        Need::only(self.groups.members(out).0)
    }

    fn compute(&self, out: &[Index], given: Vec<Values>) -> Result<Values> {
        Ok(self.at_shares(&[self.share], out, &given[0])?.swap_remove(0))
    }

    fn follows(&self, axis: usize, positions: &Index) -> Option<(usize, Index)> {
        Some((axis, self.groups.starts(axis, positions)?))
    }
}
