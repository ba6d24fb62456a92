//! One axis cut into rows, which may overlap, as windows do.

use serde::{Deserialize, Serialize};

use super::blockwise::{Blockwise, Need};
use crate::array::index::{Index, shape_of, whole};
use crate::array::{Grain, Values};
use crate::base::Result;
use crate::plan::layout::Layout;

#[derive(Clone, Serialize, Deserialize)]
pub struct Unstack {
    /// It becomes the axis of the rows, and a new one after it that runs along each.
    pub axis: usize,
    pub rows: usize,
    pub width: usize,
    /// From the start of one row to that of the next.
    pub stride: usize,
}

impl Unstack {
    /// For each row of `out`, its positions in the input.
    fn rows_of(&self, out: &[Index]) -> Vec<Index> {
        let row = |nth: usize| Index::Span(nth * self.stride..nth * self.stride + self.width).then(&out[self.axis + 1]);
        out[self.axis].iter().map(row).collect()
    }

    fn window(&self, out: &[Index], along: Index) -> Vec<Index> {
        [&out[..self.axis], &[along], &out[self.axis + 2..]].concat()
    }
}

impl Blockwise for Unstack {
    fn label(&self) -> String {
        if self.stride == self.width { "unstack" } else { "windows" }.to_owned()
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        let mut layout = inputs[0].clone();
        let axis = self.axis;
        let starts: Index = (0..self.rows).map(|nth| nth * self.stride).collect();
        let shared = layout.halo[axis] + self.width.saturating_sub(self.stride);
        let is_free = layout.grain[axis] == Grain::FREE && shared == 0;
        let row_grain = if is_free { Grain::FREE } else { Grain::Every(self.width.max(1)) };
        let grains = [layout.grain[axis].select(&starts), row_grain];
        layout.shape.splice(axis..=axis, [self.rows, self.width]);
        layout.grain.splice(axis..=axis, grains);
        layout.halo.splice(axis..=axis, [shared.div_ceil(self.stride.max(1)).min(self.rows), 0]);
        layout
    }

    fn needs(&self, out: &[Index]) -> Vec<Need> {
        Need::only(self.window(out, Index::union_of(&self.rows_of(out))))
    }

    fn compute(&self, out: &[Index], given: Vec<Values>) -> Result<Values> {
        let rows = self.rows_of(out);
        let read = Index::union_of(&rows);
        let places: Vec<Index> = rows.iter().map(|row| read.places_of(row)).collect();
        let shape = shape_of(out);
        let picks = self.window(&whole(&shape), places.iter().flat_map(Index::iter).collect());
        Ok(given[0].take(&picks).reshaped(&shape))
    }

    fn follows(&self, axis: usize, positions: &Index) -> Option<(usize, Index)> {
        match axis {
            _ if axis < self.axis => Some((axis, positions.clone())),
            _ if axis == self.axis => Some((axis, positions.iter().map(|row| row * self.stride).collect())),
            _ => (axis > self.axis + 1).then(|| (axis - 1, positions.clone())),
        }
    }
}
