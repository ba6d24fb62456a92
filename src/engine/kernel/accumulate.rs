//! Loops that add a block of cells to the states that they belong to.

use std::ops::Range;

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::float::Float;
use super::fold::Fold;
use crate::base::{Result, budget};

/// Fewer cells than this go into a state one after another.
pub const LEAST_INTERLEAVED: usize = 256;

/// Cells in C order, and beside them their second numbers, if the fold is paired.
#[derive(Clone, Copy)]
pub struct Operands<'a, T> {
    pub values: &'a [T],
    pub seconds: &'a [f64],
}

impl<T> Operands<'_, T> {
    fn part(&self, range: Range<usize>) -> Operands<'_, T> {
        Operands { values: &self.values[range.clone()], seconds: self.seconds.get(range).unwrap_or_default() }
    }
}

/// Adds each cell to the state beside it.
#[multiversion(targets("x86_64+avx2"))]
pub fn add_each<F: Fold, T: Float>(states: &mut [F::State], values: &[T], seconds: &[f64]) {
    if F::IS_PAIRED {
        for ((state, value), second) in states.iter_mut().zip(values).zip(seconds) {
            *state = F::add(*state, value.widen(), *second);
        }
    } else {
        for (state, value) in states.iter_mut().zip(values) {
            *state = F::add(*state, value.widen(), 1.0);
        }
    }
}

/// Adds `count` rows that lie `stride` apart, in their order, each cell to the state beside it.
pub fn add_rows<F: Fold, T: Float>(states: &mut [F::State], cells: Operands<T>, stride: usize, count: usize) {
    let len = states.len();
    let row = |nth: usize| cells.part(nth * stride..nth * stride + len);
    let together = if F::IS_PAIRED { 0 } else { count / 4 * 4 };
    for first in (0..together).step_by(4) {
        add_four::<F, T>(states, std::array::from_fn(|nth| row(first + nth).values));
    }
    for row in (together..count).map(row) {
        add_each::<F, T>(states, row.values, row.seconds);
    }
}

/// Loading and storing a state costs more than adding to it.
#[multiversion(targets("x86_64+avx2"))]
fn add_four<F: Fold, T: Float>(states: &mut [F::State], [a, b, c, d]: [&[T]; 4]) {
    for ((((state, a), b), c), d) in states.iter_mut().zip(a).zip(b).zip(c).zip(d) {
        let half = F::add(F::add(*state, a.widen(), 1.0), b.widen(), 1.0);
        *state = F::add(F::add(half, c.widen(), 1.0), d.widen(), 1.0);
    }
}

/// Adds all cells to one state. Many go in interleaved lanes, so that no addition waits for the last.
pub(super) fn add_run<F: Fold, T: Float>(state: &mut F::State, cells: Operands<T>) {
    const LANES: usize = 64;
    let len = cells.values.len();
    if len < LEAST_INTERLEAVED || F::IS_ORDERED {
        for (nth, value) in cells.values.iter().enumerate() {
            *state = F::add(*state, value.widen(), if F::IS_PAIRED { cells.seconds[nth] } else { 1.0 });
        }
        return;
    }
    let mut lanes = [F::EMPTY; LANES];
    add_rows::<F, T>(&mut lanes, cells, LANES, len / LANES);
    let rest = cells.part(len / LANES * LANES..len);
    add_each::<F, T>(&mut lanes, rest.values, rest.seconds);
    *state = lanes.into_iter().fold(*state, F::merge);
}

/// Where the positions along one axis of a block go among the states.
pub enum Placing {
    /// Each of this many to a state of its own.
    Kept(usize),
    /// Stretches of the axis, in order: the state of each, and its length.
    Runs(Vec<(usize, usize)>),
}

impl Placing {
    fn len(&self) -> usize {
        match self {
            Self::Kept(len) => *len,
            Self::Runs(runs) => runs.iter().map(|(_, len)| len).sum(),
        }
    }
}

/// Adds a block, which is not empty, to `states`, whose axes have these `strides`.
pub fn add_block<F: Fold, T: Float>(states: &mut [F::State], cells: Operands<T>, axes: &[Placing], strides: &[usize]) {
    let (axis, inner) = match axes {
        [] | [Placing::Kept(_)] => return add_each::<F, T>(states, cells.values, cells.seconds),
        [axis, inner @ ..] => (axis, inner),
    };
    let slab = cells.values.len() / axis.len();
    let mut start = 0;
    let mut add = |target: usize, len: usize| {
        let states = &mut states[target * strides[0]..];
        let stretch = cells.part(start * slab..(start + len) * slab);
        match inner {
            [] => add_run::<F, T>(&mut states[0], stretch),
            [Placing::Kept(_)] => add_rows::<F, T>(&mut states[..slab], stretch, slab, len),
            _ => (0..len).for_each(|at| {
                add_block::<F, T>(states, stretch.part(at * slab..(at + 1) * slab), inner, &strides[1..])
            }),
        }
        start += len;
    };
    match axis {
        Placing::Kept(len) => (0..*len).for_each(|target| add(target, 1)),
        Placing::Runs(runs) => runs.iter().for_each(|&(target, len)| add(target, len)),
    }
}

/// Neighbouring cells of one row that a zone covers alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub row: usize,
    pub columns: Range<usize>,
    pub share: f64,
}

/// Adds maps of `map_cells` to `states`, which has one for each zone of each map. `terms` fills in a zone's cells, each
/// with its share. Weights multiply the shares, and may be those of one map alone. Zones are done in `order`.
#[multiversion(targets("x86_64+avx2"))]
pub fn add_zones<F: Fold, T: Float>(
    states: &mut [F::State],
    cells: Operands<T>,
    map_cells: usize,
    order: &[usize],
    terms: impl Fn(usize, &mut Vec<(usize, f64)>),
) -> Result<()> {
    let zones = states.len() / (cells.values.len() / map_cells);
    let weights_differ = cells.seconds.len() > map_cells;
    let mut own = Vec::new();
    for &zone in order {
        budget::checkpoint()?;
        own.clear();
        terms(zone, &mut own);
        if cells.seconds.len() == map_cells {
            own.iter_mut().for_each(|(cell, share)| *share *= cells.seconds[*cell]);
        }
        // Each addition waits for the last of its own map, so several maps go side by side.
        let together = if weights_differ { 0 } else { cells.values.len() / map_cells / 4 * 4 };
        for first in (0..together).step_by(4) {
            let maps: [&[T]; 4] = std::array::from_fn(|nth| &cells.values[(first + nth) * map_cells..][..map_cells]);
            let mut four: [F::State; 4] = std::array::from_fn(|nth| states[(first + nth) * zones + zone]);
            for &(cell, share) in &own {
                for nth in 0..4 {
                    four[nth] = F::add(four[nth], maps[nth][cell].widen(), share);
                }
            }
            (0..4).for_each(|nth| states[(first + nth) * zones + zone] = four[nth]);
        }
        for (nth, map) in cells.values.chunks_exact(map_cells).enumerate().skip(together) {
            let state = &mut states[nth * zones + zone];
            *state = own.iter().fold(*state, |state, &(cell, share)| {
                let weight = if weights_differ { share * cells.seconds[nth * map_cells + cell] } else { share };
                F::add(state, map[cell].widen(), weight)
            });
        }
    }
    Ok(())
}
