//! One walk over some sources, for all the jobs that read them.
//!
//! The walk goes in rounds, each of which is computed at once. A unit is the rounds that one worker does in a row: one,
//! or as many as a reduction's part takes. Both are cut on the axes of the array that the jobs are made from.

use std::collections::BTreeMap;
use std::ops::Range;

use super::job::{Job, most_cells};
use super::rounds::{Claim, Claims};
use super::sharing::families;
use crate::array::Grain;
use crate::array::index::{Index, cells, unravel};
use crate::plan::Plan;
use crate::plan::steps::Step;

/// A round is made this many times as long as what it reads twice, if memory allows.
const OVERLAPS_PER_ROUND: usize = 8;
const STEPS_AT_ONCE: usize = 4;

/// Where one axis of a job lies in the pass.
#[derive(Clone)]
enum Anchor {
    /// On this axis, at these ascending places.
    At(usize, Index),
    /// All over this axis, so the pass does not cut it.
    Across(usize),
    Nowhere,
}

/// A job, and where its axes lie on an array of `base`.
#[derive(Clone)]
struct Anchored<'a> {
    number: usize,
    job: &'a Job,
    base: &'a [usize],
    anchors: Vec<Anchor>,
}

impl<'a> Anchored<'a> {
    fn alone(number: usize, job: &'a Job) -> Self {
        let anchors = job.shape().iter().enumerate().map(|(axis, &len)| Anchor::At(axis, Index::all(len)));
        Self { number, job, base: job.shape(), anchors: anchors.collect() }
    }

    /// Follows the largest input of each step down to a source, or to where sources are joined.
    fn traced(number: usize, job: &'a Job) -> Self {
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

    fn placed(&self) -> impl Iterator<Item = (usize, usize, &Index)> {
        self.anchors.iter().enumerate().filter_map(|(own, anchor)| match anchor {
            Anchor::At(axis, places) => Some((own, *axis, places)),
            _ => None,
        })
    }

    /// The cells that it holds in a round of these lengths.
    fn held(&self, lengths: &[usize]) -> f64 {
        let mut block = self.job.shape().to_vec();
        for (own, axis, places) in self.placed() {
            let share = lengths[axis] as f64 / places.bounds().len() as f64;
            block[own] = block[own].min((places.len() as f64 * share).ceil() as usize);
        }
        self.job.layout.held_for(&block)
    }
}

/// What the jobs ask of one axis of the pass.
#[derive(Default)]
struct Axis {
    span: Option<Range<usize>>,
    is_uncut: bool,
    /// Whether a reduction takes one step after another along it.
    is_reduced: bool,
    halo: usize,
    /// What rounds should not cut, and what units should not.
    in_rounds: Claims,
    in_units: Claims,
}

impl Axis {
    fn span(&self) -> Range<usize> {
        self.span.clone().unwrap_or(0..1)
    }

    fn least(&self) -> usize {
        let len = self.span().len();
        if self.is_uncut { len } else { self.in_rounds.longest().max(2 * self.halo).min(len) }
    }
}

fn axes_of(jobs: &[Anchored]) -> Vec<Axis> {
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

fn most_held<'a>(jobs: impl IntoIterator<Item = &'a Anchored<'a>>, lengths: &[usize]) -> f64 {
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

fn round_lengths(jobs: &[Anchored], axes: &[Axis]) -> Vec<usize> {
    let most = most_cells() as f64;
    let fits = |lengths: &[usize]| most_held(jobs, lengths) <= most;
    let mut lengths: Vec<usize> = axes.iter().map(Axis::least).collect();
    for (nth, axis) in axes.iter().enumerate() {
        // A halo brings in whole pieces.
        let overlap = axis.halo.next_multiple_of(axis.in_rounds.longest());
        lengthen(&mut lengths, nth, axis.span().len().min(OVERLAPS_PER_ROUND * overlap), fits);
    }
    let target = jobs.iter().map(|job| 1.5 * job.job.layout.block_cells as f64).fold(0.0, f64::max).min(most);
    // States are cheapest to add to if they are few, and each takes several steps in a row.
    for (nth, axis) in axes.iter().enumerate().filter(|(_, axis)| axis.is_reduced) {
        lengthen(&mut lengths, nth, axis.span().len().min(STEPS_AT_ONCE), |lengths| most_held(jobs, lengths) <= target);
    }
    for (nth, axis) in axes.iter().enumerate().rev() {
        lengthen(&mut lengths, nth, axis.span().len(), |lengths| most_held(jobs, lengths) <= target);
    }
    for (nth, axis) in axes.iter().enumerate() {
        let overlap = axis.in_rounds.divided(&axis.in_rounds.cuts(axis.span(), lengths[nth]));
        lengthen(&mut lengths, nth, axis.span().len().min(OVERLAPS_PER_ROUND * overlap), fits);
    }
    lengths
}

/// A unit's results wait for their turn together. Those of a reduction are only states.
fn unit_fits(jobs: &[Anchored], lengths: &[usize]) -> bool {
    most_held(jobs.iter().filter(|job| job.job.reducing.is_none()), lengths) <= 2.0 * most_cells() as f64
}

fn least_unit(axes: &[Axis], round: &[usize]) -> Vec<usize> {
    axes.iter().zip(round).map(|(axis, &length)| length.max(axis.in_units.longest())).collect()
}

/// The rounds of one axis: where each starts, and which is the first of each unit.
struct Cuts {
    rounds: Vec<usize>,
    units: Vec<usize>,
}

impl Cuts {
    fn new(axis: &Axis, round: usize, unit: usize) -> Self {
        let span = axis.span();
        let claims = if unit > round || axis.in_units.longest() > axis.in_rounds.longest() {
            &axis.in_units
        } else {
            &axis.in_rounds
        };
        let starts = claims.cuts(span.clone(), unit);
        let mut cuts = Self { rounds: Vec::new(), units: Vec::new() };
        for (nth, &start) in starts.iter().enumerate() {
            let end = starts.get(nth + 1).copied().unwrap_or(span.end);
            let even_length = (end - start).div_ceil(((end - start) / round).max(1));
            cuts.units.push(cuts.rounds.len());
            cuts.rounds.extend(axis.in_rounds.cuts(start..end, even_length));
        }
        cuts
    }

    fn rounds_of(&self, unit: usize) -> Range<usize> {
        self.units[unit]..self.units.get(unit + 1).copied().unwrap_or(self.rounds.len())
    }
}

/// One axis of a job, cut for the rounds of an axis of the pass.
struct Shares {
    axis: usize,
    first_round: usize,
    /// Where its share of each round starts from that one on, and where the last ends.
    edges: Vec<usize>,
}

impl Shares {
    /// An atom goes with the round in which it starts, and a part with the unit.
    fn new(axis: usize, cuts: &Cuts, places: &Index, atoms: &Grain, parts: &Grain) -> Self {
        let len = places.len();
        let edge = |grain: &Grain, round: usize| {
            cuts.rounds.get(round).map_or(len, |&place| grain.next_cut(places.count_below(place), len))
        };
        let first_unit = cuts.units.partition_point(|&round| cuts.rounds[round] <= places.get(0)) - 1;
        let mut edges = Vec::new();
        for rounds in (first_unit..cuts.units.len()).map(|unit| cuts.rounds_of(unit)) {
            let own = edge(parts, rounds.start)..edge(parts, rounds.end);
            edges.extend(rounds.map(|round| edge(atoms, round).clamp(own.start, own.end)));
            if own.end == len {
                break;
            }
        }
        edges.push(len);
        Self { axis, first_round: cuts.units[first_unit], edges }
    }

    fn in_round(&self, round: &[usize]) -> Option<Index> {
        let nth = round[self.axis].checked_sub(self.first_round)?;
        let span = *self.edges.get(nth)?..*self.edges.get(nth + 1)?;
        (!span.is_empty()).then_some(Index::Span(span))
    }
}

/// A job's place in a pass.
struct Seat {
    job: usize,
    shape: Vec<usize>,
    /// An axis without these is taken whole.
    shares: Vec<Option<Shares>>,
    /// On these axes of the pass, it takes part in the first round alone.
    absent_from: Vec<usize>,
}

impl Seat {
    fn new(anchored: &Anchored, cuts: &[Cuts]) -> Self {
        let job = anchored.job;
        let mut shares: Vec<Option<Shares>> = job.shape().iter().map(|_| None).collect();
        let mut absent_from: Vec<usize> = (0..cuts.len()).collect();
        for (own, axis, places) in anchored.placed() {
            shares[own] = Some(Shares::new(axis, &cuts[axis], places, job.atoms(own), job.parts(own)));
            absent_from.retain(|other| *other != axis);
        }
        Self { job: anchored.number, shape: job.shape().to_vec(), shares, absent_from }
    }

    fn block_in(&self, round: &[usize]) -> Option<Vec<Index>> {
        if self.absent_from.iter().any(|&axis| round[axis] > 0) {
            return None;
        }
        let on_axis = |(shares, &len): (&Option<Shares>, &usize)| {
            shares.as_ref().map_or(Some(Index::all(len)), |shares| shares.in_round(round))
        };
        self.shares.iter().zip(&self.shape).map(on_axis).collect()
    }
}

/// Each job that takes part, by its number in the stage, with its block in its own positions.
pub type Round = Vec<(usize, Vec<Index>)>;

pub struct Pass {
    cuts: Vec<Cuts>,
    seats: Vec<Seat>,
    /// About the cells that a round holds for one job.
    pub round_cells: usize,
}

impl Pass {
    fn new(jobs: &[Anchored], axes: &[Axis]) -> Self {
        let mut round = round_lengths(jobs, axes);
        if let [only] = jobs {
            only.job.straighten(&mut round);
        }
        let mut unit = least_unit(axes, &round);
        for (nth, axis) in
            axes.iter().enumerate().filter(|(_, axis)| axis.in_units.longest() > axis.in_rounds.longest())
        {
            let overlap = axis.in_units.divided(&axis.in_units.cuts(axis.span(), unit[nth]));
            lengthen(&mut unit, nth, axis.span().len().min(OVERLAPS_PER_ROUND * overlap), |unit| unit_fits(jobs, unit));
        }
        let cuts: Vec<Cuts> =
            axes.iter().enumerate().map(|(nth, axis)| Cuts::new(axis, round[nth], unit[nth])).collect();
        let seats = jobs.iter().map(|job| Seat::new(job, &cuts)).collect();
        Self { cuts, seats, round_cells: most_held(jobs, &round) as usize }
    }

    pub fn jobs(&self) -> impl Iterator<Item = usize> + '_ {
        self.seats.iter().map(|seat| seat.job)
    }

    pub fn units(&self) -> usize {
        self.cuts.iter().map(|cuts| cuts.units.len()).product()
    }

    pub fn rounds(&self) -> usize {
        self.cuts.iter().map(|cuts| cuts.rounds.len()).product()
    }

    /// The rounds of one unit, in their order.
    pub fn rounds_of(&self, unit: usize) -> Vec<Round> {
        let place = unravel(unit, &self.cuts.iter().map(|cuts| cuts.units.len()).collect::<Vec<_>>());
        let spans: Vec<Range<usize>> = self.cuts.iter().zip(place).map(|(cuts, unit)| cuts.rounds_of(unit)).collect();
        let counts: Vec<usize> = spans.iter().map(Range::len).collect();
        let round = |nth: usize| -> Round {
            let place: Vec<usize> =
                unravel(nth, &counts).iter().zip(&spans).map(|(at, span)| span.start + at).collect();
            self.seats.iter().filter_map(|seat| Some((seat.job, seat.block_in(&place)?))).collect()
        };
        (0..cells(&counts)).map(round).filter(|round| !round.is_empty()).collect()
    }
}

/// The passes that do the `jobs` of one stage. Jobs with a step in common share one, if their blocks agree well enough.
pub fn passes(jobs: &[Job]) -> Vec<Pass> {
    let families = families(&jobs.iter().map(|job| &job.output.plans[..]).collect::<Vec<_>>(), |_| false);
    let mut companies = BTreeMap::<(usize, Option<&[usize]>), Vec<Anchored>>::new();
    for (number, job) in jobs.iter().enumerate().filter(|(_, job)| cells(job.shape()) > 0) {
        let can_share = jobs.len() > 1 && !job.is_in_order() && !job.is_oversized();
        let anchored = if can_share { Anchored::traced(number, job) } else { Anchored::alone(number, job) };
        let key = if can_share { (families[number], Some(anchored.base)) } else { (number, None) };
        companies.entry(key).or_default().push(anchored);
    }
    let mut passes = Vec::new();
    companies.into_values().for_each(|company| seat(company, &mut passes));
    passes
}

fn seat(mut company: Vec<Anchored>, passes: &mut Vec<Pass>) {
    if let [only] = &company[..] {
        let alone = [Anchored::alone(only.number, only.job)];
        return passes.push(Pass::new(&alone, &axes_of(&alone)));
    }
    let axes = axes_of(&company);
    let least: Vec<usize> = axes.iter().map(Axis::least).collect();
    let held_alone = |anchored: &Anchored| anchored.job.layout.held_for(&anchored.job.least_round());
    let room = company.iter().map(held_alone).fold(most_cells() as f64, f64::max);
    let unit = least_unit(&axes, &least);
    if most_held(&company, &least) <= room && (unit == least || unit_fits(&company, &unit)) {
        return passes.push(Pass::new(&company, &axes));
    }
    // Part them where their own rounds differ most, or else in the middle.
    company.sort_by(|a, b| held_alone(a).total_cmp(&held_alone(b)));
    let ratio = |nth: usize| held_alone(&company[nth]) / held_alone(&company[nth - 1]);
    let widest = (1..company.len()).max_by(|&a, &b| ratio(a).total_cmp(&ratio(b))).filter(|&nth| ratio(nth) > 2.0);
    let larger = company.split_off(widest.unwrap_or(company.len() / 2));
    seat(company, passes);
    seat(larger, passes);
}
