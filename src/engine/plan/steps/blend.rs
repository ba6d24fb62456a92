//! A step in which each position of an axis is a weighted sum of others: interpolation and regridding.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::blockwise::{Blockwise, Need};
use crate::array::index::{Index, shape_of};
use crate::array::{BLOCK_CELLS, DType, Grain, Values};
use crate::base::Result;
use crate::kernel::blend::{Blending, Terms, blend};
use crate::plan::layout::Layout;

/// For each new position, the old positions and their weights. With none, it is missing.
pub type Weights = Arc<[Vec<(usize, f64)>]>;

/// Its input is of `dtype`, which is a float.
#[derive(Clone, Serialize, Deserialize)]
pub struct Blend {
    pub axes: Vec<(usize, Weights)>,
    pub blending: Blending,
    pub dtype: DType,
}

fn used_by(weights: &Weights, positions: &Index) -> Index {
    Index::distinct(positions.iter().flat_map(|at| weights[at].iter().map(|term| term.0)))
}

impl Blockwise for Blend {
    fn label(&self) -> String {
        "interpolate".to_owned()
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        let input = inputs[0];
        // Each block sorts out its own terms, which pays only over several maps.
        let mut layout = Layout { block_cells: input.block_cells.max(4 * BLOCK_CELLS), ..input.clone() };
        for (axis, weights) in &self.axes {
            let grain = &input.grain[*axis];
            let pieces = weights.iter().map(|terms| terms.first().map_or(usize::MAX, |term| grain.piece_at(term.0)));
            // New positions much denser than the old would make one piece too large.
            let is_dense = weights.len() > 4 * input.shape[*axis];
            let is_free = *grain == Grain::FREE || is_dense;
            layout.grain[*axis] = if is_free { Grain::FREE } else { Grain::where_changes(pieces) };
            layout.shape[*axis] = weights.len();
            let terms: usize = weights.iter().map(Vec::len).sum();
            let used = used_by(weights, &Index::all(weights.len())).len();
            let old_per_new = used.max(1) as f64 / weights.len().max(1) as f64;
            layout.weight *= old_per_new.max(1.0);
            // Neighbours that share an old position each read it.
            let old_halo = input.halo[*axis] + usize::from(terms > used);
            layout.halo[*axis] = ((old_halo as f64 / old_per_new).ceil() as usize).min(weights.len());
        }
        layout
    }

    fn needs(&self, out: &[Index]) -> Vec<Need> {
        let mut window = out.to_vec();
        for (axis, weights) in &self.axes {
            window[*axis] = used_by(weights, &out[*axis]);
        }
        Need::only(window)
    }

    fn compute(&self, out: &[Index], given: Vec<Values>) -> Result<Values> {
        if given[0].is_empty() {
            return Values::blank(self.dtype, &shape_of(out));
        }
        let in_block = |(axis, weights): &(usize, Weights)| {
            let used = used_by(weights, &out[*axis]);
            let row = |at: usize| weights[at].iter().map(|&(old, weight)| (used.count_below(old), weight)).collect();
            Terms { axis: *axis, rows: out[*axis].iter().map(row).collect() }
        };
        blend(&given[0], &self.axes.iter().map(in_block).collect::<Vec<_>>(), self.blending)
    }

    fn follows(&self, axis: usize, positions: &Index) -> Option<(usize, Index)> {
        let Some((_, weights)) = self.axes.iter().find(|(own, _)| *own == axis) else {
            return Some((axis, positions.clone()));
        };
        let mut last = 0;
        let first_term = |at: usize| {
            last = weights[at].iter().map(|term| term.0).min().unwrap_or(last);
            last
        };
        Some((axis, positions.iter().map(first_term).collect()))
    }
}
