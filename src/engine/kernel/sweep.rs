//! Loops in which each cell depends on its neighbours along one axis: windows, running totals, slopes and runs.
//!
//! They work on many series side by side, so that the innermost loop runs over neighbours in memory.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::accumulate::{Operands, add_each, add_rows};
use super::float::Float;
use super::fold::{Fold, Total, result_of, with_fold};
use super::quantile::{Share, quantile_of};
use super::reduction::Reduction;
use crate::array::Values;
use crate::array::index::cells;
use crate::base::{Result, budget};

/// Series that are worked on side by side, unless they are so long that their states would leave the cache.
const MOST_LANES: usize = 512;
const STRIP_CELLS: usize = 1 << 16;
/// A window up to this width is cheapest to add up afresh for each result.
const NARROW_WINDOW: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub enum Sweep {
    /// Missing values add nothing, and the total is missing until there is a value.
    CumSum,
    /// The derivative by these places, which are float64.
    Slope(Values),
    Rolling(Moving),
    /// At each true cell, the length of its unbroken run, and 0 elsewhere. Missing cells stay missing. A run also ends
    /// before each of these positions, which ascend.
    RunLengths(Arc<[usize]>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Moving {
    pub reduction: Reduction,
    pub behind: usize,
    pub ahead: usize,
    /// The values below which a window's result is missing.
    pub least: usize,
}

/// The derivative at `at`, as numpy's `gradient` takes it: of second order inside, and first at the ends.
/// `step(n)` is the distance from position `n` to the next.
pub fn slope(value: impl Fn(usize) -> f64, step: impl Fn(usize) -> f64, at: usize, len: usize) -> f64 {
    match at {
        _ if len < 2 => f64::NAN,
        0 => (value(1) - value(0)) / step(0),
        _ if at == len - 1 => (value(at) - value(at - 1)) / step(at - 1),
        _ => slope_between([value(at - 1), value(at), value(at + 1)], step(at - 1), step(at)),
    }
}

/// On an even grid the middle value has no weight, and so may be missing.
pub fn slope_between([before, here, after]: [f64; 3], behind: f64, ahead: f64) -> f64 {
    if (behind - ahead).abs() <= 1e-9 * ahead.abs() {
        return (after - before) / (behind + ahead);
    }
    (behind * behind * (after - here) + ahead * ahead * (here - before)) / (behind * ahead * (behind + ahead))
}

/// Some series side by side, and the room for their results. Positions are those of the whole axis.
struct Strip<'a, T> {
    input: &'a [T],
    output: &'a mut [T],
    /// The positions that `input` holds, and those that `output` does.
    given: Range<usize>,
    wanted: Range<usize>,
    lanes: usize,
    stride: usize,
}

impl<'a, T: Float> Strip<'a, T> {
    fn row(&self, at: usize) -> &'a [T] {
        &self.input[(at - self.given.start) * self.stride..][..self.lanes]
    }

    #[inline(always)]
    fn put(&mut self, at: usize, results: impl Iterator<Item = f64>) {
        if self.wanted.contains(&at) {
            let row = &mut self.output[(at - self.wanted.start) * self.stride..][..self.lanes];
            row.iter_mut().zip(results).for_each(|(cell, result)| *cell = T::narrow(result));
        }
    }
}

impl Sweep {
    /// How many positions behind and ahead a cell depends on.
    pub fn reach(&self) -> [usize; 2] {
        match self {
            Self::CumSum => [usize::MAX, 0],
            Self::Slope(_) => [1, 1],
            Self::Rolling(rolling) => [rolling.behind, rolling.ahead],
            Self::RunLengths(_) => [usize::MAX; 2],
        }
    }

    /// The results at the positions `wanted` of `axis`. `values` are floats at the positions `given`, which hold all
    /// that is within reach of those.
    pub fn apply(&self, values: Values, axis: usize, given: Range<usize>, wanted: Range<usize>) -> Result<Values> {
        let rank = values.shape().len();
        let has_few_lanes = cells(&values.shape()[axis + 1..]) < 16 && cells(&values.shape()[..axis]) > 1;
        if has_few_lanes {
            let axis_first: Vec<usize> = [axis].into_iter().chain((0..rank).filter(|&other| other != axis)).collect();
            let back: Vec<usize> = (1..=axis).chain([0]).chain(axis + 1..rank).collect();
            return Ok(self.apply(values.transposed(&axis_first), 0, given, wanted)?.transposed(&back));
        }
        match values {
            Values::F32(_) => self.in_strips::<f32>(&values, axis, given, wanted),
            _ => self.in_strips::<f64>(&values, axis, given, wanted),
        }
    }

    fn in_strips<T: Float>(
        &self,
        values: &Values,
        axis: usize,
        given: Range<usize>,
        wanted: Range<usize>,
    ) -> Result<Values> {
        let mut shape = values.shape().to_vec();
        shape[axis] = wanted.len();
        let stride = cells(&shape[axis + 1..]);
        let most_lanes = (STRIP_CELLS / given.len()).clamp(16, MOST_LANES);
        let mut results = vec![T::narrow(0.0); cells(&shape)];
        let inputs = values.cells::<T>().chunks_exact(given.len() * stride);
        for (input, output) in inputs.zip(results.chunks_exact_mut(wanted.len() * stride)) {
            for first in (0..stride).step_by(most_lanes) {
                budget::checkpoint()?;
                let mut strip = Strip {
                    input: &input[first..],
                    output: &mut output[first..],
                    given: given.clone(),
                    wanted: wanted.clone(),
                    lanes: most_lanes.min(stride - first),
                    stride,
                };
                match self {
                    Self::CumSum => running_totals(&mut strip),
                    Self::Slope(places) => slopes(&mut strip, places.cells()),
                    Self::Rolling(rolling) => rolling.over(&mut strip)?,
                    Self::RunLengths(breaks) => run_lengths(&mut strip, breaks),
                }
            }
        }
        Ok(Values::new(&shape, results))
    }
}

fn running_totals<T: Float>(strip: &mut Strip<T>) {
    let mut totals = vec![Total::EMPTY; strip.lanes];
    for at in strip.given.clone() {
        add_each::<Total, T>(&mut totals, strip.row(at), &[]);
        strip.put(at, totals.iter().map(|total| result_of::<Total>(*total, Reduction::Sum, 1.0)));
    }
}

fn slopes<T: Float>(strip: &mut Strip<T>, places: &[f64]) {
    let step = |at: usize| places[at + 1] - places[at];
    for at in strip.wanted.clone() {
        let near = [at.saturating_sub(1), at, (at + 1).min(places.len() - 1)].map(|at| strip.row(at));
        let of_lane = |lane: usize| slope(|other| near[other + 1 - at][lane].widen(), step, at, places.len());
        strip.put(at, (0..strip.lanes).map(of_lane));
    }
}

fn run_lengths<T: Float>(strip: &mut Strip<T>, breaks: &[usize]) {
    let lanes = strip.lanes;
    let first = strip.given.start;
    let goes_on = |at: usize| at > first && breaks.binary_search(&at).is_err();
    // Each cell counts its run so far. Then, from the end, each takes the count of the last cell of its run.
    let mut lengths = vec![0.0; strip.given.len() * lanes];
    for at in strip.given.clone() {
        let here = (at - first) * lanes;
        let continues = goes_on(at);
        for (lane, value) in strip.row(at).iter().enumerate() {
            let before = if continues { lengths[here - lanes + lane] } else { 0.0 };
            lengths[here + lane] = if value.widen().abs() > 0.0 { before + 1.0 } else { 0.0 };
        }
    }
    for at in strip.given.clone().rev() {
        let here = (at - first) * lanes;
        if at + 1 < strip.given.end && goes_on(at + 1) {
            for cell in here..here + lanes {
                lengths[cell] = if lengths[cell] > 0.0 { f64::max(lengths[cell], lengths[cell + lanes]) } else { 0.0 };
            }
        }
        let row = strip.row(at).iter().zip(&lengths[here..]);
        strip.put(at, row.map(|(value, length)| if value.is_missing() { f64::NAN } else { *length }));
    }
}

impl Moving {
    fn width(&self) -> usize {
        self.behind + self.ahead + 1
    }

    fn window_at(&self, at: usize, given: &Range<usize>) -> Range<usize> {
        at.saturating_sub(self.behind)..given.end.min(at.saturating_add(self.ahead) + 1)
    }

    fn over<T: Float>(&self, strip: &mut Strip<T>) -> Result<()> {
        match self.reduction {
            Reduction::Quantile(share) => return self.quantiles(strip, share),
            reduction if self.width() <= NARROW_WINDOW => with_fold!(reduction, F => self.afresh::<F, T>(strip)),
            reduction => with_fold!(reduction, F => self.in_segments::<F, T>(strip)),
        }
        Ok(())
    }

    #[inline(always)]
    fn result<F: Fold>(&self, state: F::State) -> f64 {
        result_of::<F>(state, self.reduction, self.least as f64)
    }

    fn afresh<F: Fold, T: Float>(&self, strip: &mut Strip<T>) {
        let mut states = vec![F::EMPTY; strip.lanes];
        for at in strip.wanted.clone() {
            states.fill(F::EMPTY);
            let window = self.window_at(at, &strip.given);
            let rows =
                Operands { values: &strip.input[(window.start - strip.given.start) * strip.stride..], seconds: &[] };
            add_rows::<F, T>(&mut states, rows, strip.stride, window.len());
            strip.put(at, states.iter().map(|state| self.result::<F>(*state)));
        }
    }

    /// Each window is the end of one segment of `width` and the start of the next, so the cost does not depend on the
    /// width. Segments count from the start of the axis, so the result does not depend on the blocks.
    fn in_segments<F: Fold, T: Float>(&self, strip: &mut Strip<T>) {
        let lanes = strip.lanes;
        let width = self.width();
        let given = strip.given.clone();
        let mut running = vec![F::EMPTY; lanes];
        // For each position, the state from there to the end of its segment.
        let mut to_end = vec![F::EMPTY; given.len() * lanes];
        for (at, states) in given.clone().zip(to_end.chunks_exact_mut(lanes)).rev() {
            if (at + 1).is_multiple_of(width) {
                running.fill(F::EMPTY);
            }
            add_each::<F, T>(&mut running, strip.row(at), &[]);
            states.copy_from_slice(&running);
        }
        // From here on, `running` goes from the start of a segment to `reached`.
        let mut reached = given.start;
        running.fill(F::EMPTY);
        for at in strip.wanted.clone() {
            let window = self.window_at(at, &given);
            for next in reached..window.end {
                if next.is_multiple_of(width) {
                    running.fill(F::EMPTY);
                }
                add_each::<F, T>(&mut running, strip.row(next), &[]);
            }
            reached = window.end;
            let head = to_end[(window.start - given.start) * lanes..].iter();
            if window.start.is_multiple_of(width) {
                strip.put(at, running.iter().map(|state| self.result::<F>(*state)));
            } else if window.start / width == (window.end - 1) / width {
                strip.put(at, head.map(|state| self.result::<F>(*state)));
            } else {
                strip.put(at, head.zip(&running).map(|(head, tail)| self.result::<F>(F::merge(*head, *tail))));
            }
        }
    }

    fn quantiles<T: Float>(&self, strip: &mut Strip<T>, share: Share) -> Result<()> {
        let mut present = Vec::new();
        let mut results = vec![0.0; strip.lanes];
        for at in strip.wanted.clone() {
            budget::checkpoint()?;
            for (lane, result) in results.iter_mut().enumerate() {
                let near = self.window_at(at, &strip.given).map(|near| strip.row(near)[lane]);
                present.clear();
                present.extend(near.filter(|value| !value.is_missing()));
                *result = if present.len() >= self.least { quantile_of(&mut present, share) } else { f64::NAN };
            }
            strip.put(at, results.iter().copied());
        }
        Ok(())
    }
}
