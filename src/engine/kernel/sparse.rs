//! The loop in which each cell of a map is a weighted sum of some cells of another.

use std::ops::Range;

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

/// Puts the cells of `N` maps from the `first` on side by side. Tells whether any is missing.
#[multiversion(targets("x86_64+avx2"))]
fn gather<T: Float, const N: usize>(from: &Maps<&[T]>, first: usize, gathered: &mut [[T; N]]) -> bool {
    for lane in 0..N {
        let map = &from.cells[(first + lane) * from.map_cells..][..from.map_cells];
        for (values, &offset) in gathered.iter_mut().zip(from.offsets) {
            values[lane] = map[offset];
        }
    }
    gathered.as_flattened().iter().fold(false, |any, value| any | value.is_missing())
}

#[multiversion(targets("x86_64+avx2"))]
fn multiply<T: Float, const N: usize, const HAS_GAPS: bool>(
    matrix: &Matrix,
    blending: Blending,
    gathered: &[[T; N]],
    results: &mut [[T; N]],
) {
    let mut start = 0;
    for (&end, result) in matrix.ends.iter().zip(results) {
        let terms = std::mem::replace(&mut start, end as usize)..end as usize;
        let mut sums = [0.0; N];
        let mut present = [0.0; N];
        let mut all = 0.0;
        for (&column, &weight) in matrix.columns[terms.clone()].iter().zip(&matrix.weights[terms]) {
            let values = &gathered[column as usize];
            all += weight;
            for lane in 0..N {
                let value = values[lane].widen();
                sums[lane] += if HAS_GAPS && value.is_nan() { 0.0 } else { weight * value };
                present[lane] += if HAS_GAPS && value.is_nan() { 0.0 } else { weight };
            }
        }
        let least = match blending {
            Blending::Strict => all.max(f64::MIN_POSITIVE),
            Blending::Mean => LEAST_WEIGHT,
            Blending::Sum => f64::MIN_POSITIVE,
        };
        for lane in 0..N {
            let divisor = if blending == Blending::Mean { present[lane] } else { 1.0 };
            result[lane] = T::narrow(if present[lane] >= least { sums[lane] / divisor } else { f64::NAN });
        }
    }
}

impl Matrix {
    /// Its weights are above 0. A result's bits do not depend on the maps beside it.
    pub fn apply<T: Float>(&self, blending: Blending, from: &Maps<&[T]>, into: &mut Maps<&mut [T]>) {
        let count = into.cells.len() / into.map_cells;
        let together = count / LANES * LANES;
        self.side_by_side::<T, LANES>(0..together, blending, from, into);
        self.side_by_side::<T, 1>(together..count, blending, from, into);
    }

    fn side_by_side<T: Float, const N: usize>(
        &self,
        maps: Range<usize>,
        blending: Blending,
        from: &Maps<&[T]>,
        into: &mut Maps<&mut [T]>,
    ) {
        let blank = |len: usize| vec![[T::narrow(0.0); N]; if maps.is_empty() { 0 } else { len }];
        let (mut gathered, mut results) = (blank(from.offsets.len()), blank(self.ends.len()));
        for first in maps.step_by(N) {
            match gather::<T, N>(from, first, &mut gathered) {
                true => multiply::<T, N, true>(self, blending, &gathered, &mut results),
                false => multiply::<T, N, false>(self, blending, &gathered, &mut results),
            }
            for (lane, map) in into.cells[first * into.map_cells..].chunks_mut(into.map_cells).take(N).enumerate() {
                let wanted = results.iter().zip(into.offsets).filter(|(_, offset)| **offset != UNWANTED);
                wanted.for_each(|(result, offset)| map[*offset] = result[lane]);
            }
        }
    }
}
