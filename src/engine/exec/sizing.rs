//! How long the rounds and units of a pass are: long enough that little is read twice, and short enough for memory.

use std::ops::Range;

use super::anchor::{Anchor, Anchored};
use super::claims::{Claim, Claims};
use super::job::most_cells;
use crate::base::context::room_for;
use crate::base::lease::Purpose;
use crate::base::pool;

/// A round is made this many times as long as what it reads twice, if memory allows.
const OVERLAPS_PER_ROUND: usize = 8;
/// The steps that a reduction adds to its states in one go.
const STEPS_AT_ONCE: usize = 4;
/// Each run of cells along the last axis may be one read of a scratch file.
const SHORTEST_RUN: usize = 128;
const MOST_DECODED: usize = 1 << 21;

/// What the jobs ask of one axis of the pass.
#[derive(Default)]
pub struct Axis {
    span: Option<Range<usize>>,
    is_uncut: bool,
    /// Whether a reduction takes one step after another along it.
    is_reduced: bool,
    halo: usize,
    /// What rounds should not cut, and what units should not.
    pub in_rounds: Claims,
    pub in_units: Claims,
}

impl Axis {
    pub fn span(&self) -> Range<usize> {
        self.span.clone().unwrap_or(0..1)
    }

    pub fn least(&self) -> usize {
        let len = self.span().len();
        if self.is_uncut { len } else { self.in_rounds.longest().max(2 * self.halo).min(len) }
    }
}

pub fn axes_of(jobs: &[Anchored]) -> Vec<Axis> {
    let mut axes: Vec<Axis> = jobs[0].base.iter().map(|_| Axis::default()).collect();
    for anchored in jobs {
        let job = anchored.job;
        for anchor in &anchored.anchors {
            if let Anchor::Across(axis) = anchor {
                axes[*axis].is_uncut = true;
            }
        }
        for (own, axis, places) in anchored.placed() {
            let axis = &mut axes[axis];
            let bounds = places.bounds();
            axis.is_reduced |= job.reducing.as_ref().is_some_and(|reducing| reducing.folding.open_axis() == Some(own));
            axis.halo = axis.halo.max(job.layout.halo[own] * bounds.len().div_ceil(places.len()));
            axis.span = Some(
                axis.span.take().map_or(bounds.clone(), |span| span.start.min(bounds.start)..span.end.max(bounds.end)),
            );
            for grain in [&job.layout.grain[own], job.atoms(own)] {
                axis.in_rounds.add(Claim::of(grain, places));
                axis.in_units.add(Claim::of(grain, places));
            }
            axis.in_units.add(Claim::of(job.parts(own), places));
        }
    }
    axes
}

pub fn most_held<'a>(jobs: impl IntoIterator<Item = &'a Anchored<'a>>, lengths: &[usize]) -> f64 {
    jobs.into_iter().map(|job| job.held(lengths)).fold(0.0, f64::max)
}

/// Doubles the length on `axis` until it reaches `wanted`, for as long as the result `fits`.
fn lengthen(lengths: &mut [usize], axis: usize, wanted: usize, fits: impl Fn(&[usize]) -> bool) {
    while lengths[axis] < wanted {
        let before = lengths[axis];
        lengths[axis] = (2 * before).min(wanted);
        if !fits(lengths) {
            lengths[axis] = before;
            return;
        }
    }
}

pub fn round_lengths(jobs: &[Anchored], axes: &[Axis]) -> Vec<usize> {
    let most = most_cells() as f64;
    let fits = |lengths: &[usize]| most_held(jobs, lengths) <= most;
    let target = jobs.iter().map(|job| 1.5 * job.job.layout.block_cells as f64).fold(0.0, f64::max).min(most);
    // Where a few cells are picked from each chunk, a round's chunks should stay in the cache for all that want them.
    let most_decoded = (room_for(Purpose::Chunks) / 16 / pool::threads()).min(MOST_DECODED) as f64;
    let decodes_little = |lengths: &[usize]| jobs.iter().all(|job| job.decoded(lengths) <= most_decoded.max(target));
    let mut lengths: Vec<usize> = axes.iter().map(Axis::least).collect();
    if let Some(last) = axes.last() {
        let wanted = last.span().len().min(SHORTEST_RUN);
        lengthen(&mut lengths, axes.len() - 1, wanted, |lengths| fits(lengths) && decodes_little(lengths));
    }
    for (nth, axis) in axes.iter().enumerate() {
        // A halo brings in whole pieces.
        let overlap = axis.halo.next_multiple_of(axis.in_rounds.longest());
        lengthen(&mut lengths, nth, axis.span().len().min(OVERLAPS_PER_ROUND * overlap), fits);
    }
    let is_modest = |lengths: &[usize]| most_held(jobs, lengths) <= target && decodes_little(lengths);
    // States are cheapest to add to if they are few, and each takes several steps in a row.
    for (nth, axis) in axes.iter().enumerate().filter(|(_, axis)| axis.is_reduced) {
        lengthen(&mut lengths, nth, axis.span().len().min(STEPS_AT_ONCE), is_modest);
    }
    for (nth, axis) in axes.iter().enumerate().rev() {
        lengthen(&mut lengths, nth, axis.span().len(), is_modest);
    }
    for (nth, axis) in axes.iter().enumerate() {
        let overlap = axis.in_rounds.divided(&axis.in_rounds.cuts(axis.span(), lengths[nth]));
        lengthen(&mut lengths, nth, axis.span().len().min(OVERLAPS_PER_ROUND * overlap), fits);
    }
    lengths
}

/// A unit's results wait for their turn together. Those of a reduction are only states.
pub fn unit_fits(jobs: &[Anchored], lengths: &[usize]) -> bool {
    most_held(jobs.iter().filter(|job| job.job.reducing.is_none()), lengths) <= 2.0 * most_cells() as f64
}

pub fn least_unit(axes: &[Axis], round: &[usize]) -> Vec<usize> {
    axes.iter().zip(round).map(|(axis, &length)| length.max(axis.in_units.longest())).collect()
}

pub fn unit_lengths(jobs: &[Anchored], axes: &[Axis], round: &[usize]) -> Vec<usize> {
    let mut unit = least_unit(axes, round);
    for (nth, axis) in axes.iter().enumerate().filter(|(_, axis)| axis.in_units.longest() > axis.in_rounds.longest()) {
        let overlap = axis.in_units.divided(&axis.in_units.cuts(axis.span(), unit[nth]));
        lengthen(&mut unit, nth, axis.span().len().min(OVERLAPS_PER_ROUND * overlap), |unit| unit_fits(jobs, unit));
    }
    unit
}
