//! The loop in which each cell of a map is a weighted sum of some cells of another.

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::blend::Blending;
use super::float::Float;

/// The maps that are done side by side, in one vector.
const LANES: usize = 8;
/// A mean needs this much weight. Less comes from the rounding of two edges that are meant to be one.
const LEAST_WEIGHT: f64 = 1e-4;

/// The rows of a sparse matrix.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Matrix {
    /// Where the terms of each row end.
    pub ends: Vec<u32>,
    pub columns: Vec<u32>,
    pub weights: Vec<f64>,
}

/// Maps that follow each other, and the cells of each that a matrix stands for.
pub struct Maps<'a, C> {
    pub cells: C,
    pub map_cells: usize,
    pub offsets: &'a [usize],
}

/// The offset of a row whose result is not wanted.
pub const UNWANTED: usize = usize::MAX;

#[multiversion(targets("x86_64+avx2"))]
fn side_by_side<T: Float, const N: usize>(
    matrix: &Matrix,
    blending: Blending,
    from: &Maps<&[T]>,
    into: &mut Maps<&mut [T]>,
    first: usize,
    gathered: &mut Vec<[T; N]>,
) {
    let maps: [&[T]; N] = std::array::from_fn(|lane| &from.cells[(first + lane) * from.map_cells..][..from.map_cells]);
    gathered.clear();
    gathered.extend(from.offsets.iter().map(|&offset| maps.map(|map| map[offset])));
    let results = &mut into.cells[first * into.map_cells..];
    let mut start = 0;
    for (&end, &offset) in matrix.ends.iter().zip(into.offsets) {
        let terms = std::mem::replace(&mut start, end as usize)..end as usize;
        if offset == UNWANTED {
            continue;
        }
        let mut sums = [0.0; N];
        let mut present = [0.0; N];
        let mut all = 0.0;
        for (&column, &weight) in matrix.columns[terms.clone()].iter().zip(&matrix.weights[terms]) {
            let values = gathered[column as usize].map(T::widen);
            all += weight;
            for lane in 0..N {
                sums[lane] += if values[lane].is_nan() { 0.0 } else { weight * values[lane] };
                present[lane] += if values[lane].is_nan() { 0.0 } else { weight };
            }
        }
        let finished: [f64; N] = std::array::from_fn(|lane| match blending {
            Blending::Strict if present[lane] == all && all > 0.0 => sums[lane],
            Blending::Mean if present[lane] >= LEAST_WEIGHT => sums[lane] / present[lane],
            Blending::Sum if present[lane] > 0.0 => sums[lane],
            _ => f64::NAN,
        });
        for (lane, result) in finished.into_iter().enumerate() {
            results[lane * into.map_cells + offset] = T::narrow(result);
        }
    }
}

impl Matrix {
    /// Its weights are above 0. A result's bits do not depend on the maps beside it.
    pub fn apply<T: Float>(&self, blending: Blending, from: &Maps<&[T]>, into: &mut Maps<&mut [T]>) {
        let count = into.cells.len() / into.map_cells;
        let together = count / LANES * LANES;
        let (mut wide, mut narrow) = (Vec::new(), Vec::new());
        for first in (0..together).step_by(LANES) {
            side_by_side::<T, LANES>(self, blending, from, into, first, &mut wide);
        }
        for first in together..count {
            side_by_side::<T, 1>(self, blending, from, into, first, &mut narrow);
        }
    }
}
