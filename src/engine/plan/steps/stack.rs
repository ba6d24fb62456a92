//! Neighbouring axes laid in a row: all of their cells, or some points.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::blockwise::{Blockwise, Need};
use crate::array::index::{Index, cells, shape_of, size_of_window, strides, whole};
use crate::array::{Grain, Values};
use crate::base::Result;
use crate::plan::layout::Layout;

/// Points are read as one window if that has at most this many cells for each. Otherwise they are read row by row.
const MOST_CELLS_A_POINT: usize = 8;
/// The most cells that should have to be computed together.
const LARGEST_PIECE: usize = 1 << 21;

#[derive(Clone, Serialize, Deserialize)]
pub struct Stack {
    /// The first of the axes.
    pub axis: usize,
    pub sizes: Vec<usize>,
    /// The cells that are taken, counted in C order. Without any, all are.
    pub points: Option<Arc<[usize]>>,
}

/// Some of the cells that are wanted.
struct Patch {
    /// On the stacked axes.
    window: Vec<Index>,
    /// Where they are among the cells of that window, and among those that are wanted.
    inside: Index,
    outside: Index,
}

impl Stack {
    fn axes(&self) -> std::ops::Range<usize> {
        self.axis..self.axis + self.sizes.len()
    }

    /// `all`, with one item in place of those of the stacked axes.
    fn replaced<T: Clone>(&self, all: &[T], one: T) -> Vec<T> {
        [&all[..self.axis], &[one], &all[self.axes().end..]].concat()
    }

    /// The least window that holds the cells `flat`.
    fn window_of(&self, flat: impl Iterator<Item = usize> + Clone) -> Vec<Index> {
        let on_axis = |(stride, len): (usize, &usize)| Index::distinct(flat.clone().map(|at| at / stride % len));
        strides(&self.sizes).into_iter().zip(&self.sizes).map(on_axis).collect()
    }

    /// `wanted` has each cell with its place in the result.
    fn patch(&self, window: Vec<Index>, wanted: &[(usize, usize)]) -> Patch {
        let strides = strides(&self.sizes);
        let place = |&(flat, _): &(usize, usize)| {
            let axes = window.iter().zip(&strides).zip(&self.sizes);
            axes.fold(0, |outer, ((index, stride), len)| outer * index.len() + index.count_below(flat / stride % len))
        };
        Patch { inside: wanted.iter().map(place).collect(), outside: wanted.iter().map(|it| it.1).collect(), window }
    }

    fn patches(&self, wanted: &Index) -> Vec<Patch> {
        let row = cells(&self.sizes[1..]);
        if let (Index::Span(span), None) = (wanted, &self.points)
            && (span.len() >= row || span.start / row == (span.end - 1) / row && self.sizes.len() == 2)
        {
            let mut window = whole(&self.sizes);
            window[0] = Index::Span(span.start / row..span.end.div_ceil(row));
            let mut inside = span.start % row..span.start % row + span.len();
            if span.len() < row {
                window[1] = Index::Span(std::mem::replace(&mut inside, 0..span.len()));
            }
            return vec![Patch { window, inside: Index::Span(inside), outside: Index::all(span.len()) }];
        }
        let flat = wanted.iter().map(|at| self.points.as_ref().map_or(at, |points| points[at]));
        let window = self.window_of(flat.clone());
        let mut wanted: Vec<(usize, usize)> = flat.zip(0..).collect();
        if size_of_window(&window) <= MOST_CELLS_A_POINT * wanted.len() {
            return vec![self.patch(window, &wanted)];
        }
        wanted.sort_unstable();
        let last = self.sizes[self.sizes.len() - 1];
        let rows = wanted.chunk_by(|a, b| a.0 / last == b.0 / last);
        rows.map(|row| self.patch(self.window_of(row.iter().map(|it| it.0)), row)).collect()
    }

    /// Bands of whole rows, unless one would be too large.
    fn grain_of_all(&self, input: &Layout, beside: usize) -> Grain {
        let grains = &input.grain[self.axes()];
        let row = cells(&self.sizes[1..]).max(1);
        let piece = input.piece();
        match &grains[0] {
            _ if grains.iter().all(|grain| *grain == Grain::FREE) => Grain::FREE,
            _ if cells(&[beside, piece[self.axis], row]) > LARGEST_PIECE.max(cells(&piece)) => {
                Grain::Every(piece[self.axes().end - 1].max(1))
            }
            Grain::Every(rows) => Grain::Every(rows.saturating_mul(row)),
            Grain::Cuts(starts) => Grain::Cuts(starts.iter().map(|start| start * row).collect()),
        }
    }
}

impl Blockwise for Stack {
    fn label(&self) -> String {
        if self.points.is_some() { "points" } else { "stack" }.to_owned()
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        let input = inputs[0];
        let piece = input.piece();
        let beside = cells(&self.replaced(&piece, 1)).max(1);
        let halos = input.halo[self.axes()].iter().zip(strides(&self.sizes));
        let mut halo = halos.map(|(halo, stride)| halo * stride).max().unwrap_or(0);
        let mut layout = input.clone();
        let (len, grain) = match self.points.as_deref() {
            None => (cells(&self.sizes), self.grain_of_all(input, beside)),
            Some(points) => {
                // Points share chunks, in any order, so they are best computed together.
                let together = (LARGEST_PIECE / beside).clamp(1, points.len().max(1));
                let decoded = cells(&self.sizes).min(together.saturating_mul(cells(&piece[self.axes()])));
                layout.decoded *= (decoded as f64 / together as f64).max(1.0);
                let reach = input.halo[self.axes()].iter().map(|&halo| 1.0 + halo as f64).product::<f64>();
                layout.weight *= (reach * 2.0).min(cells(&self.sizes) as f64 / together as f64).max(1.0);
                halo = 0;
                (points.len(), Grain::Every(together))
            }
        };
        layout.shape = self.replaced(&input.shape, len);
        layout.grain = self.replaced(&input.grain, grain);
        layout.halo = self.replaced(&input.halo, halo.min(len));
        layout
    }

    fn needs(&self, out: &[Index]) -> Vec<Need> {
        let window = |patch: Patch| [&out[..self.axis], &patch.window, &out[self.axis + 1..]].concat();
        self.patches(&out[self.axis]).into_iter().map(|patch| Need { input: 0, window: window(patch) }).collect()
    }

    fn compute(&self, out: &[Index], given: Vec<Values>) -> Result<Values> {
        let shape = shape_of(out);
        let dtype = given[0].dtype();
        let along = |index: &Index| {
            let mut window = whole(&shape);
            window[self.axis] = index.clone();
            window
        };
        let cells_of = |patch: &Patch, values: Values| {
            let in_row = self.replaced(values.shape(), size_of_window(&patch.window));
            values.reshaped(&in_row).take(&along(&patch.inside))
        };
        let mut result = None;
        for (patch, values) in self.patches(&out[self.axis]).iter().zip(given) {
            let own = cells_of(patch, values);
            match &mut result {
                None if patch.outside.is_all(shape[self.axis]) => return Ok(own),
                None => result.insert(Values::blank(dtype, &shape)?),
                Some(result) => result,
            }
            .put(&along(&patch.outside), &own);
        }
        result.map_or_else(|| Values::blank(dtype, &shape), Ok)
    }

    fn follows(&self, axis: usize, positions: &Index) -> Option<(usize, Index)> {
        let row = cells(&self.sizes[1..]).max(1);
        match axis {
            _ if axis < self.axis => Some((axis, positions.clone())),
            _ if axis > self.axis => Some((axis + self.sizes.len() - 1, positions.clone())),
            _ => self.points.is_none().then(|| (axis, positions.iter().map(|at| at / row).collect())),
        }
    }
}
