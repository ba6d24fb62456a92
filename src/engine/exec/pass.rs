//! One walk over some sources, for all the jobs that read them.
//!
//! The walk goes in rounds, each of which is computed at once. A unit is the rounds that one worker does in a row: one,
//! or as many as a reduction's part takes. Both are cut on the axes of the array that the jobs are made from.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::anchor::Anchored;
use super::job::{Job, most_cells};
use super::sharing::families;
use super::sizing::{Axis, axes_of, least_unit, most_held, round_lengths, unit_fits, unit_lengths};
use crate::array::Grain;
use crate::array::index::{Index, cells, unravel};

/// The rounds of one axis: where each starts, and which is the first of each unit.
#[derive(Clone, Serialize, Deserialize)]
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
#[derive(Clone, Serialize, Deserialize)]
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
#[derive(Clone, Serialize, Deserialize)]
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

#[derive(Clone, Serialize, Deserialize)]
pub struct Pass {
    cuts: Vec<Cuts>,
    seats: Vec<Seat>,
    /// About the cells that a round holds for one job.
    pub round_cells: usize,
    /// About the bytes that a worker holds for one unit.
    pub unit_bytes: usize,
}

impl Pass {
    fn new(jobs: &[Anchored], axes: &[Axis]) -> Self {
        let mut round = round_lengths(jobs, axes);
        if let [only] = jobs {
            only.job.straighten(&mut round);
        }
        let unit = unit_lengths(jobs, axes, &round);
        let cuts: Vec<Cuts> =
            axes.iter().enumerate().map(|(nth, axis)| Cuts::new(axis, round[nth], unit[nth])).collect();
        let seats = jobs.iter().map(|job| Seat::new(job, &cuts)).collect();
        let round_cells = most_held(jobs, &round) as usize;
        let left = jobs.iter().map(|job| job.bytes_left_by(&unit)).max().unwrap_or(0);
        Self { cuts, seats, round_cells, unit_bytes: round_cells.saturating_mul(12).saturating_add(left) }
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
