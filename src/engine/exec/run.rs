//! The ways to ask for values. Each cuts the work into stages, and does their units on the workers.

use std::ops::Range;

use super::afield::Worksite;
use super::demand::{Demand, Demands, Extent};
use super::dispatch::{Handling, dispatch};
use super::explain::Journal;
use super::itinerary::{is_heavy, itinerary};
use super::job::{Blocks, Destination, Job, Output, jobs_of, quantile_room};
use super::receive::Receiver;
use super::schedule::{Schedule, Windows};
use super::shipment::Shipment;
use super::spreader::{Errand, spreader, spreading};
use super::stages::stages;
use super::work::{InnerRuns, Stage, Take};
use crate::array::index::{Index, narrow, shape_of, size_of_window, whole};
use crate::array::{BLOCK_CELLS, Values};
use crate::base::packing::Packed;
use crate::base::{Result, budget, log, pool};
use crate::kernel::quantile::{Share, quantiles_in_passes};
use crate::plan::Plan;
use crate::plan::steps::{Quantile, Step};

/// Work in which no step has more cells than this is done at once, on the caller's thread.
const MOST_DIRECT_CELLS: usize = 4 * BLOCK_CELLS;
pub(super) const INNER_RUNS: InnerRuns = InnerRuns { fetch: |wanted| fetch_all(wanted, false), provide_deferred };

fn staged(jobs: Vec<Job>) -> Vec<Vec<Job>> {
    stages(jobs, INNER_RUNS.fetch, None)
}

/// Computes `outputs`, reading what they have in common once.
///
/// `work` gets the cells of each block on a worker, one array for each of the output's plans. `take` gets what it
/// made of them on this thread, in an order that does not depend on timing. Both are told the number of the output,
/// and where the block lies in its window.
pub fn run<T: Send>(
    outputs: Vec<Output>,
    work: impl Fn(usize, &[Index], Vec<Values>) -> Result<T> + Sync,
    take: impl FnMut(usize, &[Index], T) -> Result<()>,
) -> Result<()> {
    run_with(Ways::default(), outputs, work, take)
}

/// How a caller's `work` is best done.
pub struct Ways<'a, T> {
    /// If it mostly waits on a network, the threads that do it.
    pub width: Option<usize>,
    /// What a fleet's workers do in its place.
    pub errand: Option<Errand<'a, T>>,
}

impl<T> Default for Ways<'_, T> {
    fn default() -> Self {
        Self { width: None, errand: None }
    }
}

/// The same, in these `ways`.
pub fn run_with<T: Send>(
    Ways { width, errand }: Ways<T>,
    outputs: Vec<Output>,
    work: impl Fn(usize, &[Index], Vec<Values>) -> Result<T> + Sync,
    mut take: impl FnMut(usize, &[Index], T) -> Result<()>,
) -> Result<()> {
    run_anywhere(outputs, false, &Handling { work: &work, width, errand }, &mut take)
}

/// Here, or partly on this thread's fleet. `is_fetch` says that the cells are wanted in memory.
fn run_anywhere<T: Send>(
    outputs: Vec<Output>,
    is_fetch: bool,
    handling: &Handling<T>,
    take: &mut Take<T>,
) -> Result<()> {
    let fleet = spreader().filter(|_| !Journal::is_kept());
    let legs = fleet.as_deref().and_then(|fleet| itinerary(&outputs, fleet, INNER_RUNS.fetch, is_fetch));
    let Some((fleet, legs)) = fleet.zip(legs) else {
        Journal::note_run(&outputs)?;
        return spreading(None, || run_stages(staged(jobs_of(outputs)), handling, take));
    };
    // What a stage asks for while it runs stays on this machine.
    spreading(None, || {
        for leg in legs {
            run_stages(vec![leg.near], handling, take)?;
            if !leg.far.is_empty() {
                dispatch(&leg.far, leg.units, &*fleet, INNER_RUNS, handling, take)?;
            }
        }
        Ok(())
    })
}

impl Shipment {
    /// Does some `blocks` of the stage, and gives `done` what each leaves for the submitting machine, in order.
    pub fn work(self, blocks: Range<usize>, site: &Worksite, done: impl FnMut(Packed) -> Result<()>) -> Result<()> {
        self.work_with(INNER_RUNS, blocks, site, done)
    }
}

/// Whether `holds` is true of the cells of `plans` in every block. They have one shape.
pub fn side_by_side(plans: &[&Plan], holds: impl Fn(&[Values]) -> Result<bool> + Sync) -> Result<bool> {
    let output = Output { plans: plans.iter().copied().cloned().collect(), ..Output::of(plans[0], Blocks::Any) };
    let mut all_hold = true;
    let note = |_, _: &[Index], held: bool| {
        all_hold &= held;
        Ok(())
    };
    // All the cells would have to come back.
    spreading(None, || run(vec![output], |_, _, given| holds(&given), note))?;
    Ok(all_hold)
}

impl Plan {
    /// All the values, within the memory budget.
    pub fn load(&self) -> Result<Values> {
        self.loaded().cloned().map_or_else(|| self.fetch(&whole(self.shape())), Ok)
    }

    /// Values among which all of its own are. Labels that are looked up need not be computed to know that.
    pub fn load_superset(&self) -> Result<Values> {
        let mut plan = self;
        while let Some(Step::Arrange(_) | Step::Select(_)) = plan.step() {
            plan = &plan.inputs()[0];
        }
        if let Some(Step::LookUp(look_up)) = plan.step() { Ok(look_up.table.clone()) } else { self.load() }
    }

    /// All the values of several plans, in one run.
    pub fn load_all(plans: &[&Plan]) -> Result<Vec<Values>> {
        let lazy: Vec<&Plan> = plans.iter().copied().filter(|plan| plan.loaded().is_none()).collect();
        let wanted = lazy.into_iter().map(|plan| (plan, whole(plan.shape()))).collect();
        let mut computed = fetch_all(wanted, true)?.into_iter();
        Ok(plans.iter().filter_map(|plan| plan.loaded().cloned().or_else(|| computed.next())).collect())
    }

    /// The cells of a window of any size, within the memory budget.
    pub fn fetch(&self, window: &[Index]) -> Result<Values> {
        match self.loaded() {
            Some(values) => Ok(values.take(window)),
            None => Ok(fetch_all(vec![(self, window.to_vec())], true)?.swap_remove(0)),
        }
    }
}

/// What the executor fetches for its own use is part of a run that the journal has already.
fn fetch_all(wanted: Windows, is_noted: bool) -> Result<Vec<Values>> {
    let is_small = |(_, window): &(&Plan, Vec<Index>)| size_of_window(window) <= MOST_DIRECT_CELLS;
    if wanted.iter().all(is_small) {
        let mut demands = Demands::trace(wanted.iter().cloned(), Extent::Round { most_cells: MOST_DIRECT_CELLS });
        let is_forced = is_noted && spreader().is_some_and(|fleet| fleet.forced_units().is_some());
        let needs_a_run = |demand: &Demand| demand.is_deferred || is_forced && is_heavy(demand.plan);
        if demands.largest() <= MOST_DIRECT_CELLS && !demands.all.iter().any(needs_a_run) {
            return (0..wanted.len()).map(|nth| demands.take(nth)).collect();
        }
    }
    let output = |(plan, window): &(&Plan, Vec<Index>)| Output::new(vec![(*plan).clone()], window.clone(), Blocks::Any);
    let outputs = wanted.iter().map(output).collect();
    match is_noted {
        true => gather(&wanted, |handling, paste| run_anywhere(outputs, true, handling, paste)),
        false => gather(&wanted, |handling, paste| run_stages(staged(jobs_of(outputs)), handling, paste)),
    }
}

/// The whole of each of the caller's results, which are these windows of these plans.
fn gather(
    wanted: &[(&Plan, Vec<Index>)],
    run: impl FnOnce(&Handling<Values>, &mut Take<Values>) -> Result<()>,
) -> Result<Vec<Values>> {
    let blank = |nth: usize| Values::blank(wanted[nth].0.dtype(), &shape_of(&wanted[nth].1));
    // A result that cannot be held is refused before any of it is computed.
    let bytes = wanted.iter().map(|(plan, window)| size_of_window(window).saturating_mul(plan.dtype().size()));
    budget::reserve(bytes.fold(0, usize::saturating_add))?;
    let mut results: Vec<Option<Values>> = vec![None; wanted.len()];
    let mut paste = |nth: usize, block: &[Index], values: Values| {
        match &mut results[nth] {
            Some(result) => result.put(block, &values),
            empty if values.len() == size_of_window(&wanted[nth].1) => *empty = Some(values),
            empty => empty.insert(blank(nth)?).put(block, &values),
        }
        Ok(())
    };
    run(&Handling::of(&|_, _, mut given| Ok(given.swap_remove(0))), &mut paste)?;
    results.into_iter().enumerate().map(|(nth, result)| result.map_or_else(|| blank(nth), Ok)).collect()
}

fn run_stages<T: Send>(stages: Vec<Vec<Job>>, handling: &Handling<T>, take: &mut Take<T>) -> Result<()> {
    // A stage is dropped when it is done, and with it the shelves that no later one reads.
    let count = stages.len();
    let mut patience = log::Patience::start();
    for (nth, jobs) in stages.into_iter().enumerate() {
        let schedule = Schedule::of(&jobs);
        let stage = Stage::new(&jobs, &schedule, schedule.units, handling.work, INNER_RUNS);
        let mut receiver = Receiver::new(&stage, take);
        let unit = |nth| stage.unit(nth);
        let receive = |done: usize, parcels| {
            patience.advance([nth + 1, count], [done + 1, schedule.units]);
            receiver.take(parcels)
        };
        match handling.width.filter(|_| jobs.iter().any(|job| matches!(job.destination, Destination::Caller(_)))) {
            Some(width) => pool::ordered_waiting(schedule.units, width, unit, receive)?,
            None => pool::ordered_sized(schedule.units, 8, Some(schedule.unit_bytes()), unit, receive)?,
        }
        receiver.finish()?;
    }
    Ok(())
}

/// Computes what is too large for one round, each by a run of its own. Reductions share theirs.
fn provide_deferred(demands: &mut Demands) -> Result<()> {
    let deferred: Vec<usize> = (0..demands.all.len()).filter(|&nth| demands.all[nth].is_deferred).collect();
    let mut reductions = Vec::new();
    let mut jobs = Vec::new();
    let mut quantiles_done = Vec::new();
    for nth in deferred {
        let plan = demands.all[nth].plan;
        let window = demands.all[nth].window.clone();
        match plan.step() {
            Some(Step::Reduce(reduce)) => {
                jobs.push(Job::reducing(plan, reduce, &window, Destination::Caller(jobs.len())));
                reductions.push((nth, (plan, window)));
            }
            Some(Step::Quantile(_)) if quantiles_done.contains(&nth) => {}
            Some(Step::Quantile(quantile)) => {
                let (alike, shares) = demands.quantiles_like(nth);
                let results = large_quantiles(&plan.inputs()[0], quantile, &shares, &window);
                alike
                    .iter()
                    .zip(results.map_err(|error| plan.blame(error))?)
                    .for_each(|(nth, values)| demands.provide(*nth, values));
                quantiles_done.extend(alike);
            }
            // A run of its own fills what is kept, in its first stage.
            _ => demands.provide(nth, fetch_all(vec![(plan, window)], false)?.swap_remove(0)),
        }
    }
    if !jobs.is_empty() {
        let (places, wanted): (Vec<usize>, Vec<_>) = reductions.into_iter().unzip();
        let results = gather(&wanted, |handling, paste| run_stages(staged(jobs), handling, paste))?;
        places.into_iter().zip(results).for_each(|(nth, values)| demands.provide(nth, values));
    }
    Ok(())
}

/// A window whose members are too many for memory is halved, down to single cells, which are found in passes.
fn large_quantiles(input: &Plan, quantile: &Quantile, shares: &[Share], window: &[Index]) -> Result<Vec<Values>> {
    let (members, _) = quantile.groups.members(window);
    let shape = shape_of(window);
    if size_of_window(&members).saturating_mul(input.dtype().size()) <= quantile_room() {
        return quantile.at_shares(shares, window, &fetch_all(vec![(input, members)], false)?[0]);
    }
    let Some(axis) = shape.iter().position(|&len| len > 1) else {
        let output = Output { window: members, ..Output::of(input, Blocks::Any) };
        let results = quantiles_in_passes(shares, quantile.groups.least_in(window)(0), |sieve, count| {
            let mut take = |_, _: &[Index], digits| {
                count(digits);
                Ok(())
            };
            run_stages(staged(jobs_of(vec![output.clone()])), &Handling::of(&|_, _, given| sieve(&given[0])), &mut take)
        })?;
        return results.into_iter().map(|result| quantile.typed(&shape, vec![result])).collect();
    };
    let mut results = vec![Values::blank(quantile.dtype, &shape)?; shares.len()];
    let mut half = whole(&shape);
    for span in [0..shape[axis] / 2, shape[axis] / 2..shape[axis]] {
        half[axis] = Index::Span(span);
        let parts = large_quantiles(input, quantile, shares, &narrow(window, &half))?;
        results.iter_mut().zip(parts).for_each(|(result, part)| result.put(&half, &part));
    }
    Ok(results)
}
