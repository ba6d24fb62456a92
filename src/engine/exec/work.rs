//! The workers' side of a stage: a unit's rounds are computed, and what they give is put where it belongs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ahead::{ReadAhead, Wanted};
use super::demand::{Demands, Extent};
use super::job::{Blocks, Destination, Job, most_cells};
use super::pass::Round;
use super::schedule::{Schedule, Windows};
use super::totals::{Partial, Partials};
use crate::array::Values;
use crate::array::index::{Index, narrow, places_in};
use crate::base::Result;
use crate::plan::Plan;

/// What the caller does with each block on a worker, and then with the result on its own thread.
pub type Work<'a, T> = dyn Fn(usize, &[Index], Vec<Values>) -> Result<T> + Sync + 'a;
pub type Take<'a, T> = dyn FnMut(usize, &[Index], T) -> Result<()> + 'a;

/// What is too large for one round is computed by a run inside that round.
#[derive(Clone, Copy)]
pub struct InnerRuns {
    pub fetch: fn(Windows) -> Result<Vec<Values>>,
    pub provide_deferred: fn(&mut Demands) -> Result<()>,
}

/// What a unit leaves for the calling thread.
#[derive(Serialize, Deserialize)]
pub enum Parcel<T> {
    Block { output: usize, block: Vec<Index>, made: T },
    Partial { job: usize, partial: Partial },
}

/// The jobs of one stage.
pub struct Stage<'a, T> {
    pub jobs: &'a [Job],
    schedule: &'a Schedule,
    ahead: Option<ReadAhead>,
    work: &'a Work<'a, T>,
    inner: InnerRuns,
}

impl<'a, T> Stage<'a, T> {
    /// It reads ahead for the units before `end`.
    pub fn new(jobs: &'a [Job], schedule: &'a Schedule, end: usize, work: &'a Work<'a, T>, inner: InnerRuns) -> Self {
        let passes = schedule.passes.iter();
        let unit_cells = passes.map(|pass| pass.round_cells * pass.rounds().div_ceil(pass.units())).max();
        let is_remote = jobs.iter().flat_map(|job| &job.output.plans).any(Plan::is_remote);
        let ahead = is_remote.then(|| ReadAhead::new(end, unit_cells.unwrap_or(0)));
        Self { jobs, schedule, ahead, work, inner }
    }

    fn request<'r>(&self, rounds: impl IntoIterator<Item = &'r Round>) {
        let mut wanted = Wanted::default();
        for (job, block) in rounds.into_iter().flatten() {
            self.jobs[*job].windows_under(block).for_each(|(plan, window)| wanted.add(plan, &window));
        }
        wanted.request();
    }

    pub fn unit(&self, nth: usize) -> Result<Vec<Parcel<T>>> {
        let rounds = self.schedule.rounds_of(nth);
        if let Some(ahead) = &self.ahead {
            self.request(&ahead.due_at(nth).flat_map(|unit| self.schedule.rounds_of(unit)).collect::<Vec<_>>());
        }
        // A unit that is too large to be requested whole asks for its own rounds.
        let too_large = self.ahead.as_ref().filter(|ahead| ahead.is_idle());
        let own_ahead = too_large.map(|_| ReadAhead::new(rounds.len(), self.schedule.pass_of(nth).0.round_cells));
        let mut parcels = Vec::new();
        let mut partials = BTreeMap::<usize, Partials>::new();
        for (place, round) in rounds.iter().enumerate() {
            if let Some(ahead) = &own_ahead {
                self.request(rounds.get(ahead.due_at(place)).unwrap_or_default());
            }
            self.round(round, &mut |number, block, given| match &self.jobs[number].reducing {
                Some(reducing) => partials.entry(number).or_default().add(&reducing.folding, block, &given),
                None => self.deliver(&self.jobs[number], block, given, &mut parcels),
            })?;
        }
        for (job, own) in partials {
            parcels.extend(own.finish().map(|partial| Parcel::Partial { job, partial }));
        }
        Ok(parcels)
    }

    fn round(&self, round: &Round, each: &mut Take<Vec<Values>>) -> Result<()> {
        let blame = |job: usize| move |error| self.jobs[job].blame(error);
        if let [(job, block)] = &round[..]
            && self.jobs[*job].is_oversized()
        {
            let given = (self.inner.fetch)(self.jobs[*job].windows_under(block).collect());
            return given.and_then(|given| each(*job, block, given)).map_err(blame(*job));
        }
        let wanted = round.iter().flat_map(|(job, block)| self.jobs[*job].windows_under(block));
        let mut demands = Demands::trace(wanted, Extent::Round { most_cells: most_cells() });
        (self.inner.provide_deferred)(&mut demands)?;
        let mut traced = 0..;
        for (job, block) in round {
            let own = traced.by_ref().take(self.jobs[*job].output.plans.len());
            let given = own.map(|nth| demands.take(nth)).collect::<Result<_>>();
            given.and_then(|given| each(*job, block, given)).map_err(blame(*job))?;
        }
        Ok(())
    }

    /// Hands on a job's cells in `block`, in the blocks that it asked for.
    fn deliver(&self, job: &Job, block: &[Index], given: Vec<Values>, parcels: &mut Vec<Parcel<T>>) -> Result<()> {
        let (Blocks::Each(tiling) | Blocks::InOrder(tiling)) = &job.output.blocks else {
            return self.hand_over(job, &job.output.window, block.to_vec(), given, parcels);
        };
        for tile in tiling.overlaps(block).map(|overlap| tiling.block(overlap.block)) {
            let picks = places_in(block, &tile);
            let own = given.iter().map(|values| values.take(&picks)).collect();
            self.hand_over(job, &job.output.window, tile, own, parcels)?;
        }
        Ok(())
    }

    /// Gives one block of `window` to the job's destination.
    pub fn hand_over(
        &self,
        job: &Job,
        window: &[Index],
        block: Vec<Index>,
        mut given: Vec<Values>,
        parcels: &mut Vec<Parcel<T>>,
    ) -> Result<()> {
        match job.destination {
            Destination::Shelf(ref shelf) => shelf.put(&narrow(window, &block), given.swap_remove(0))?,
            Destination::Caller(output) => {
                parcels.push(Parcel::Block { output, made: (self.work)(output, &block, given)?, block })
            }
        }
        Ok(())
    }
}
