//! The cells that a mask covers at one step, and the windows that hold them.

use std::ops::Range;

use crate::array::index::Index;
use crate::base::Result;
use crate::field::{Grain, Values};
use crate::plan::steps::support;

/// Cells are numbered row by row on the mask's own axes.
#[derive(Default)]
pub struct Footprint {
    pub cells: Vec<usize>,
    /// The mask's value at each.
    pub weights: Vec<f64>,
}

/// Storage that is cut finer than this has no tiles worth skipping.
const NARROWEST_TILE: usize = 4;

impl Footprint {
    /// The cells above 0. A missing one is outside.
    pub fn of(mask: &Values) -> Result<Self> {
        fn above_zero(values: impl Iterator<Item = f64>) -> Footprint {
            let (cells, weights) = values.enumerate().filter(|(_, value)| *value > 0.0).unzip();
            Footprint { cells, weights }
        }
        Ok(match mask {
            Values::Int(_) => above_zero(mask.cells::<i64>().iter().map(|&value| value as f64)),
            Values::Bool(_) => above_zero(mask.cells::<bool>().iter().map(|&inside| inside.into())),
            _ => above_zero(mask.to_f64()?.into_iter()),
        })
    }

    /// The rows and the columns that hold a cell of any of `footprints`.
    pub fn lines_of<'a>(footprints: impl Iterator<Item = &'a Self>, shape: [usize; 2]) -> [Index; 2] {
        let mut used = vec![false; shape[0] * shape[1]];
        footprints.flat_map(|footprint| &footprint.cells).for_each(|&cell| used[cell] = true);
        let lines = support(&Values::new(&shape, used));
        [lines[0].clone(), lines[1].clone()]
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, f64)> + Clone + '_ {
        self.cells.iter().copied().zip(self.weights.iter().copied())
    }

    pub fn filtered(&self, keep: impl Fn(usize) -> bool) -> Self {
        let (cells, weights) = self.iter().filter(|(cell, _)| keep(*cell)).unzip();
        Self { cells, weights }
    }
}

/// Rows and columns.
pub type Window = [Range<usize>; 2];

/// The mask's axes, cut where a variable's chunks end.
pub struct Tiles {
    /// The tile of each row, and of each column.
    pieces: [Vec<usize>; 2],
}

impl Tiles {
    pub fn new(grains: [&Grain; 2], shape: [usize; 2]) -> Self {
        let pieces = |axis: usize| {
            let grain = grains[axis];
            let len = shape[axis];
            let tiled = grain.longest(len) >= NARROWEST_TILE;
            (0..len).map(|at| if tiled { grain.piece_at(at) } else { 0 }).collect()
        };
        Self { pieces: [pieces(0), pieces(1)] }
    }

    /// For each tile under any of `lists` of cells, the smallest window that holds those in it.
    pub fn windows<'a>(&self, lists: impl Iterator<Item = &'a [usize]>) -> Vec<Window> {
        let [rows, columns] = &self.pieces;
        let count = |pieces: &[usize]| pieces.last().map_or(0, |last| last + 1);
        let mut windows = vec![None::<Window>; count(rows) * count(columns)];
        for mut cells in lists.flat_map(|cells| cells.chunk_by(|cell, next| cell + 1 == *next)) {
            // Neighbours are taken together, as far as their row and their tile go.
            while let Some(&first) = cells.first() {
                let (row, column) = (first / columns.len(), first % columns.len());
                let end = columns.partition_point(|tile| *tile <= columns[column]).min(column + cells.len());
                let [down, across] =
                    windows[rows[row] * count(columns) + columns[column]].get_or_insert([row..row, column..column]);
                *down = down.start.min(row)..down.end.max(row + 1);
                *across = across.start.min(column)..across.end.max(end);
                cells = &cells[end - column..];
            }
        }
        windows.into_iter().flatten().collect()
    }
}
