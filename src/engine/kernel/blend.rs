//! Loops in which each position of an axis is a weighted sum of others: interpolation and regridding.

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::cells::of_pairs;
use super::float::Float;
use crate::array::Values;
use crate::array::index::cells;
use crate::base::{Result, budget};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Blending {
    /// Missing if any term is.
    Strict,
    /// The weighted mean of the terms that are present.
    Mean,
    /// The sum of the terms that are present.
    Sum,
}

/// For each new position along one axis of a block, the old positions in the block, and their weights.
pub struct Terms {
    pub axis: usize,
    pub rows: Vec<Vec<(usize, f64)>>,
}

/// Applies the terms of every axis to one slab after another.
struct Blender<'a> {
    axes: &'a [Terms],
    /// The first axis that is blended, and the shape from there on.
    first_axis: usize,
    shape: &'a [usize],
    /// The result where there are no terms.
    nothing: f64,
    spare: Vec<f64>,
}

impl Blender<'_> {
    fn apply<T: Float>(&mut self, slab: &[T], results: &mut Vec<f64>) {
        let mut shape = self.shape.to_vec();
        for (nth, terms) in self.axes.iter().enumerate() {
            let axis = terms.axis - self.first_axis;
            let inner = cells(&shape[axis + 1..]);
            let old_len = std::mem::replace(&mut shape[axis], terms.rows.len());
            std::mem::swap(results, &mut self.spare);
            results.resize(cells(&shape), 0.0);
            match nth {
                0 => along::<T>(slab, results, &terms.rows, old_len, inner, self.nothing),
                _ => along::<f64>(&self.spare, results, &terms.rows, old_len, inner, self.nothing),
            }
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn along<T: Float>(
    from: &[T],
    into: &mut [f64],
    rows: &[Vec<(usize, f64)>],
    old_len: usize,
    inner: usize,
    nothing: f64,
) {
    // Along the last axis each sum waits for its last term, so several lines go side by side.
    const LINES: usize = 4;
    let together = if inner == 1 { from.len() / old_len / LINES * LINES } else { 0 };
    let (first_from, from) = from.split_at(together * old_len);
    let (first_into, into) = into.split_at_mut(together * rows.len());
    for (from, into) in first_from.chunks_exact(LINES * old_len).zip(first_into.chunks_exact_mut(LINES * rows.len())) {
        let lines: [&[T]; LINES] = std::array::from_fn(|nth| &from[nth * old_len..][..old_len]);
        for (place, terms) in rows.iter().enumerate() {
            let mut sums = [if terms.is_empty() { nothing } else { 0.0 }; LINES];
            for (old, weight) in terms {
                (0..LINES).for_each(|nth| sums[nth] += weight * lines[nth][*old].widen());
            }
            (0..LINES).for_each(|nth| into[nth * rows.len() + place] = sums[nth]);
        }
    }
    for (from, into) in from.chunks_exact(old_len * inner).zip(into.chunks_exact_mut(rows.len() * inner)) {
        for (row, terms) in into.chunks_exact_mut(inner).zip(rows) {
            let start = if terms.is_empty() { nothing } else { 0.0 };
            if let [only] = row {
                *only = terms.iter().fold(start, |sum, (old, weight)| sum + weight * from[*old].widen());
                continue;
            }
            row.fill(start);
            for (old, weight) in terms {
                row.iter_mut().zip(&from[old * inner..]).for_each(|(sum, value)| *sum += weight * value.widen());
            }
        }
    }
}

/// Applies `axes` in their order to `values`, which are floats, and not empty.
pub fn blend(values: &Values, axes: &[Terms], blending: Blending) -> Result<Values> {
    match values {
        Values::F32(_) => blend_slabs::<f32>(values, axes, blending),
        _ => blend_slabs::<f64>(values, axes, blending),
    }
}

/// One slab, such as a map, is done at a time, so that what lies between the axes stays in the cache.
#[multiversion(targets("x86_64+avx2"))]
fn blend_slabs<T: Float>(values: &Values, axes: &[Terms], blending: Blending) -> Result<Values> {
    let first_axis = axes.iter().map(|terms| terms.axis).min().unwrap_or(0);
    let mut shape = values.shape().to_vec();
    axes.iter().for_each(|terms| shape[terms.axis] = terms.rows.len());
    let nothing = if blending == Blending::Strict { f64::NAN } else { 0.0 };
    let mut blender = Blender { axes, first_axis, shape: &values.shape()[first_axis..], nothing, spare: Vec::new() };
    let slab_cells = cells(blender.shape);
    let mut results: Vec<T> = Vec::with_capacity(cells(&shape));
    let mut sums = Vec::new();
    let mut weights = Vec::new();
    // Most slabs lack the same cells as the one before, such as none, or the land. Then the weights stay.
    let mut missing = vec![false; slab_cells];
    let mut weighed: Vec<bool> = Vec::new();
    for slab in values.cells::<T>().chunks_exact(slab_cells) {
        budget::checkpoint()?;
        if blending == Blending::Strict {
            blender.apply(slab, &mut sums);
            results.extend(sums.iter().map(|sum| T::narrow(*sum)));
            continue;
        }
        missing.iter_mut().zip(slab).for_each(|(flag, value)| *flag = value.is_missing());
        if missing != weighed {
            let present: Vec<f32> = missing.iter().map(|is_missing| f32::from(!is_missing)).collect();
            blender.apply(&present, &mut weights);
            weighed.clone_from(&missing);
        }
        if missing.iter().fold(false, |any, flag| any | flag) {
            let zeroed: Vec<T> =
                slab.iter().map(|value| if value.is_missing() { T::narrow(0.0) } else { *value }).collect();
            blender.apply(&zeroed, &mut sums);
        } else {
            blender.apply(slab, &mut sums);
        }
        results.extend(of_pairs(&sums, &weights, |sum, weight| {
            let result = if blending == Blending::Mean { sum / weight } else { sum };
            T::narrow(if weight == 0.0 { f64::NAN } else { result })
        }));
    }
    Ok(Values::new(&shape, results))
}
