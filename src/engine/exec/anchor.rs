//! Where the cells of a job lie on the array that they are made from. That lets jobs of different shapes share a pass.

use super::job::{Job, Reducing};
use crate::array::index::{Index, cells};
use crate::plan::Plan;
use crate::plan::steps::Step;

/// Where one axis of a job lies in the pass.
#[derive(Clone)]
pub enum Anchor {
    /// On this axis, at these ascending places.
    At(usize, Index),
    /// All over this axis, so the pass does not cut it.
    Across(usize),
    Nowhere,
}

/// A job, and where its axes lie on an array of `base`.
#[derive(Clone)]
pub struct Anchored<'a> {
    pub number: usize,
    pub job: &'a Job,
    pub base: &'a [usize],
    pub anchors: Vec<Anchor>,
}

impl<'a> Anchored<'a> {
    pub fn alone(number: usize, job: &'a Job) -> Self {
        let anchors = job.shape().iter().enumerate().map(|(axis, &len)| Anchor::At(axis, Index::all(len)));
        Self { number, job, base: job.shape(), anchors: anchors.collect() }
    }

    /// Follows the largest input of each step down to a source, or to where sources are joined.
    pub fn traced(number: usize, job: &'a Job) -> Self {
        let largest = |plans: &'a [Plan]| {
            plans.iter().rev().filter(|plan| plan.loaded().is_none()).max_by_key(|plan| plan.cells())
        };
        let mut plan = largest(&job.output.plans).unwrap_or(&job.output.plans[0]);
        let mut axes: Vec<Option<(usize, Index)>> = job.output.window.iter().cloned().enumerate().map(Some).collect();
        while let Some((step, input)) = plan.step().zip(largest(plan.inputs())) {
            if matches!(step, Step::Concat(_) | Step::Keep(_))
                || matches!(step, Step::Reduce(reduce) if !reduce.is_local)
            {
                break;
            }
            axes = axes.into_iter().map(|axis| axis.and_then(|(axis, places)| step.follows(axis, &places))).collect();
            plan = input;
        }
        let anchor = |axis: Option<(usize, Index)>| match axis {
            Some((axis, places)) if places.bounds().end > plan.shape()[axis] || !places.is_sorted() => {
                Anchor::Across(axis)
            }
            // One position that stands for a whole group.
            Some((axis, places)) if places.len() == 1 && job.layout.weight > 1.0 && job.reducing.is_none() => {
                Anchor::Across(axis)
            }
            Some((axis, places)) => Anchor::At(axis, places),
            None => Anchor::Nowhere,
        };
        Self { number, job, base: plan.shape(), anchors: axes.into_iter().map(anchor).collect() }
    }

    /// Each of its own axes that follows one of the pass: both numbers, and the places.
    pub fn placed(&self) -> impl Iterator<Item = (usize, usize, &Index)> {
        self.anchors.iter().enumerate().filter_map(|(own, anchor)| match anchor {
            Anchor::At(axis, places) => Some((own, *axis, places)),
            _ => None,
        })
    }

    /// About the shape of its share of a round of these lengths.
    fn block(&self, lengths: &[usize]) -> Vec<usize> {
        let mut block = self.job.shape().to_vec();
        for (own, axis, places) in self.placed() {
            let share = lengths[axis] as f64 / places.bounds().len() as f64;
            block[own] = block[own].min((places.len() as f64 * share).ceil() as usize);
        }
        block
    }

    /// The cells that it holds in such a round.
    pub fn held(&self, lengths: &[usize]) -> f64 {
        self.job.layout.held_for(&self.block(lengths))
    }

    /// The cells that are decoded for it in such a round.
    pub fn decoded(&self, lengths: &[usize]) -> f64 {
        cells(&self.block(lengths)) as f64 * self.job.layout.decoded
    }

    /// About the bytes that a unit of these lengths leaves for the calling thread: cells, or the states of a reduction.
    pub fn bytes_left_by(&self, lengths: &[usize]) -> usize {
        let mut block = self.block(lengths);
        let Some(Reducing { folding, .. }) = &self.job.reducing else {
            return cells(&block).saturating_mul(self.job.layout.dtype.size());
        };
        (0..block.len()).filter(|&axis| folding.is_grouped(axis)).for_each(|axis| block[axis] = 1);
        cells(&block).saturating_mul(2 * folding.state_bytes())
    }
}
