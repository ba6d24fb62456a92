//! Which jobs of each stage are worth sending to other machines, and in how many units.

use std::collections::HashSet;
use std::sync::Arc;

use super::demand::{Demand, Demands, Extent};
use super::held::shelf_of;
use super::job::{Destination, Job, Output, all_windows, jobs_of};
use super::spreader::Spreader;
use super::stages::{Afar, stages};
use super::stream::Fetch;
use crate::array::Shelf;
use crate::array::index::{cells, size_of_window};
use crate::base::{error, log};
use crate::plan::steps::Step;
use crate::plan::{CellSource, Plan};

/// Effort is counted in cells that are read or computed. Less than this takes one machine a few seconds.
const LEAST_EFFORT: usize = 1 << 29;
/// A unit has at least the first, to be worth starting, and at most the second, to end well within Lambda's time.
const UNIT_EFFORT: [usize; 2] = [1 << 27, 1 << 32];
/// A user's function is taken to cost this much for each cell that it is given.
const KERNEL_EFFORT: usize = 8;

/// One stage: the jobs that stay, and those that go out.
pub struct Leg {
    pub near: Vec<Job>,
    pub far: Vec<Job>,
    pub units: usize,
}

/// Whether a step computes more than a choice or an arrangement of cells.
pub fn computes(plan: &Plan) -> bool {
    use Step::{Arrange, Concat, Keep, Named, Select, Shift, Stack, Unstack};
    !matches!(
        plan.step(),
        None | Some(Select(_) | Arrange(_) | Concat(_) | Keep(_) | Named(_) | Shift(_) | Stack(_) | Unstack(_))
    )
}

/// Whether a step makes few cells of many, or is a user's own.
pub fn is_heavy(plan: &Plan) -> bool {
    matches!(plan.step(), Some(Step::Reduce(_) | Step::Quantile(_) | Step::Apply(_) | Step::Remap(_) | Step::Blend(_)))
}

struct Judge<'a> {
    spreader: &'a dyn Spreader,
    /// The shelves that earlier stages of this run fill from afar.
    away: HashSet<*const Shelf>,
    /// Whether the caller's cells come back as they are, into memory.
    is_fetch: bool,
}

impl Judge<'_> {
    fn is_file(&self, plan: &Plan) -> bool {
        plan.as_source().is_some_and(|source| self.spreader.can_send(source))
    }

    /// Whether other machines read its cells as cheaply as this one.
    fn lies_afar(&self, plan: &Plan) -> bool {
        let is_away = |shelf: &Arc<Shelf>| shelf.is_away() || self.away.contains(&Arc::as_ptr(shelf));
        self.is_file(plan) || shelf_of(plan).is_some_and(is_away)
    }

    fn is_bound_here(&self, plan: &Plan) -> bool {
        plan.is_interpreted() || plan.as_source().is_some() && !self.is_file(plan) && shelf_of(plan).is_none()
    }

    fn effort_of(&self, Demand { plan, window, .. }: &Demand) -> usize {
        match plan.step() {
            Some(step @ Step::Apply(_)) => {
                let given = step.needs(window).iter().map(|need| size_of_window(&need.window)).max();
                given.unwrap_or(0).saturating_mul(KERNEL_EFFORT)
            }
            _ if computes(plan) || self.lies_afar(plan) => size_of_window(window),
            _ => 0,
        }
    }

    fn effort(&self, jobs: &[Job]) -> usize {
        let demands = Demands::trace(all_windows(jobs), Extent::Stage);
        let added_up = jobs.iter().filter(|job| job.reducing.is_some()).map(|job| cells(job.shape()));
        demands.all.iter().map(|demand| self.effort_of(demand)).chain(added_up).fold(0, usize::saturating_add)
    }

    fn is_worth_it(&self, effort: usize) -> bool {
        effort >= LEAST_EFFORT || effort > 0 && self.spreader.forced_units().is_some()
    }

    fn can_go(&self, job: &Job) -> bool {
        let job_alone = std::slice::from_ref(job);
        let demands = Demands::trace(all_windows(job_alone), Extent::Stage);
        let has = |test: &dyn Fn(&Plan) -> bool| demands.all.iter().any(|demand| test(demand.plan));
        if has(&|plan| self.is_bound_here(plan)) {
            if has(&Plan::is_interpreted) && self.is_worth_it(self.effort(job_alone)) {
                let warning = error!("a function that is not compiled runs on this machine alone");
                log::warn(warning.help("`rhain check` tells what keeps it from compiling"));
            }
            return false;
        }
        let only_copies = job.reducing.is_none() && !has(&computes);
        let is_worth_copying = || has(&|plan| self.is_file(plan)) || self.effort(job_alone) >= LEAST_EFFORT;
        let gains = match job.destination {
            _ if !only_copies || job.output.is_stored_by_workers => true,
            Destination::Caller(_) if self.is_fetch => false,
            _ => is_worth_copying(),
        };
        gains && has(&|plan| self.lies_afar(plan) || matches!(plan.step(), Some(Step::Apply(_))))
    }

    fn leg(&mut self, jobs: Vec<Job>) -> Leg {
        let (mut far, mut near): (Vec<Job>, Vec<Job>) = jobs.into_iter().partition(|job| self.can_go(job));
        let effort = self.effort(&far);
        if !self.is_worth_it(effort) {
            near.append(&mut far);
        }
        let [least, most] = UNIT_EFFORT;
        let usual = (effort / least).min(self.spreader.concurrency()).max(effort.div_ceil(most));
        let units = self.spreader.forced_units().unwrap_or(usual).max(1);
        for job in &mut far {
            // A small job needs small blocks, to have one for each unit.
            let share = job.layout.held_for(job.shape()) / (2 * units) as f64;
            job.layout.block_cells = job.layout.block_cells.min(share as usize).max(1);
            if let (Destination::Shelf(shelf), None) = (&job.destination, &job.reducing) {
                self.away.insert(Arc::as_ptr(shelf));
            }
        }
        Leg { near, far, units }
    }
}

/// The stages of `outputs`, unless all are best done here. `is_fetch` says that their cells are wanted in memory.
pub fn itinerary(outputs: &[Output], spreader: &dyn Spreader, fetch: Fetch, is_fetch: bool) -> Option<Vec<Leg>> {
    let can_send = |source: &dyn CellSource| spreader.can_send(source);
    let forced = spreader.forced_units();
    let afar =
        Afar { can_send: &can_send, units: forced.unwrap_or(spreader.concurrency()), is_forced: forced.is_some() };
    let mut judge = Judge { spreader, away: HashSet::new(), is_fetch };
    let stages = stages(jobs_of(outputs.to_vec()), fetch, Some(afar));
    let legs: Vec<Leg> = stages.into_iter().map(|jobs| judge.leg(jobs)).collect();
    legs.iter().any(|leg| !leg.far.is_empty()).then_some(legs)
}
