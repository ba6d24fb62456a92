//! A step in which each cell of a map is a weighted sum of cells of another: regridding between any two grids.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::blockwise::{Blockwise, Need};
use super::sparse::Sparse;
use crate::array::index::{Index, cells, shape_of, size_of_window};
use crate::array::{BLOCK_CELLS, DType, Grain, Values};
use crate::base::{Result, budget};
use crate::kernel::Float;
use crate::kernel::blend::Blending;
use crate::kernel::sparse::{Maps, UNWANTED};
use crate::plan::layout::Layout;

/// A block should hold this many maps, so that the weights are read once for all of them.
const MAPS_TOGETHER: usize = 8;
const MOST_BLOCK_CELLS: usize = 64 * BLOCK_CELLS;

/// Its input is of `dtype`, which is a float.
#[derive(Clone, Serialize, Deserialize)]
pub struct Remap {
    /// That of the rows. The columns follow, and are the last.
    pub axis: usize,
    pub weights: Arc<Sparse>,
    pub blending: Blending,
    pub dtype: DType,
}

/// The rows and columns of a window.
fn map_of(window: &[Index]) -> [&Index; 2] {
    [&window[window.len() - 2], &window[window.len() - 1]]
}

impl Remap {
    /// The old rows and columns that the new ones `wanted` are made from.
    fn reach(&self, wanted: [&Index; 2]) -> [Index; 2] {
        let tiles = self.weights.tiles_of(wanted);
        [0, 1].map(|axis| Index::union_of(tiles.iter().map(|(_, tile)| &tile.window[axis])))
    }

    /// `wanted` ascends on both axes.
    fn of_floats<T: Float>(&self, wanted: [&Index; 2], shape: &[usize], given: &Values) -> Result<Values> {
        let reach = self.reach(wanted);
        let mut results = vec![T::narrow(f64::NAN); cells(shape)];
        for (own, tile) in self.weights.tiles_of(wanted).into_iter().filter(|(_, tile)| !tile.window[0].is_empty()) {
            budget::checkpoint()?;
            let terms = self.weights.terms_of(tile)?;
            let [rows, columns] = [0, 1].map(|axis| Vec::from_iter(reach[axis].places_of(&tile.window[axis]).iter()));
            let old = |&[row, column]: &[u32; 2]| rows[row as usize] * reach[1].len() + columns[column as usize];
            let old: Vec<usize> = terms.cells.iter().map(old).collect();
            let place = |axis: usize, at: usize| {
                let nth = wanted[axis].count_below(at);
                (nth < wanted[axis].len() && wanted[axis].get(nth) == at).then_some(nth)
            };
            let [rows, columns] = [0, 1].map(|axis| Vec::from_iter(own[axis].clone().map(|at| place(axis, at))));
            let new = |row: Option<usize>, column: Option<usize>| Some(row? * wanted[1].len() + column?);
            let new: Vec<usize> = rows
                .iter()
                .flat_map(|row| columns.iter().map(|column| new(*row, *column).unwrap_or(UNWANTED)))
                .collect();
            let from = Maps { cells: given.cells::<T>(), map_cells: size_of_window(&reach), offsets: &old };
            let mut into =
                Maps { cells: &mut results[..], map_cells: wanted[0].len() * wanted[1].len(), offsets: &new };
            terms.matrix.apply(self.blending, &from, &mut into);
        }
        Ok(Values::new(shape, results))
    }
}

impl Blockwise for Remap {
    fn label(&self) -> String {
        "regrid".to_owned()
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        let mut layout = inputs[0].clone();
        let first = self.axis;
        let weights = &self.weights;
        let old_cells = size_of_window(&self.reach(weights.shape.map(Index::all).each_ref()));
        let new_cells = cells(&weights.shape).max(1);
        layout.shape[first..].copy_from_slice(&weights.shape);
        layout.grain[first..].clone_from_slice(&weights.tile_shape.map(Grain::Every));
        layout.halo[first..].fill(0);
        layout.weight *= (old_cells as f64 / new_cells as f64).max(1.0);
        layout.block_cells = layout.block_cells.max((MAPS_TOGETHER * old_cells.max(new_cells)).min(MOST_BLOCK_CELLS));
        let is_small = MAPS_TOGETHER * old_cells.max(new_cells) <= MOST_BLOCK_CELLS;
        if let Some(outer) = (0..first).rfind(|&axis| layout.shape[axis] > 1).filter(|_| is_small)
            && layout.grain[outer].longest(layout.shape[outer]) < MAPS_TOGETHER
        {
            layout.grain[outer] = layout.grain[outer].coarsened(layout.shape[outer], MAPS_TOGETHER);
        }
        layout
    }

    fn needs(&self, out: &[Index]) -> Vec<Need> {
        Need::only([&out[..self.axis], &self.reach(map_of(out))].concat())
    }

    fn compute(&self, out: &[Index], given: Vec<Values>) -> Result<Values> {
        let first = self.axis;
        let rising = map_of(out).map(|index| Index::union_of([index]));
        let shape = shape_of(&[&out[..first], &rising].concat());
        let results = match self.dtype {
            DType::F32 => self.of_floats::<f32>(rising.each_ref(), &shape, &given[0])?,
            _ => self.of_floats::<f64>(rising.each_ref(), &shape, &given[0])?,
        };
        let as_asked = |axis: usize| match axis.checked_sub(first) {
            Some(nth) => rising[nth].places_of(&out[axis]),
            None => Index::all(shape[axis]),
        };
        Ok(results.take(&(0..out.len()).map(as_asked).collect::<Vec<_>>()))
    }

    fn follows(&self, axis: usize, positions: &Index) -> Option<(usize, Index)> {
        (axis < self.axis).then(|| (axis, positions.clone()))
    }
}
