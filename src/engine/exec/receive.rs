//! The calling thread's side of a stage: it takes what the units leave, and merges the states of reductions.

use std::collections::BTreeMap;

use super::totals::{Finished, Totals};
use super::work::{Parcel, Stage, Take};
use crate::base::{Error, Result, budget};

pub struct Receiver<'a, 't, T> {
    stage: &'a Stage<'a, T>,
    /// By the number of the job.
    totals: BTreeMap<usize, Totals<'a>>,
    take: &'a mut Take<'t, T>,
}

impl<'a, 't, T> Receiver<'a, 't, T> {
    pub fn new(stage: &'a Stage<'a, T>, take: &'a mut Take<'t, T>) -> Self {
        let reducing =
            stage.jobs.iter().enumerate().filter_map(|(nth, job)| Some((nth, Totals::new(job.reducing.as_ref()?))));
        Self { stage, totals: reducing.collect(), take }
    }

    pub fn take(&mut self, parcels: Vec<Parcel<T>>) -> Result<()> {
        for parcel in parcels {
            budget::checkpoint()?;
            match parcel {
                Parcel::Block { output, block, made } => (self.take)(output, &block, made)?,
                Parcel::Partial { job, partial } => {
                    let mut tiles = Vec::new();
                    let totals = self.totals.get_mut(&job).ok_or_else(|| Error::new("internal error: no reduction"))?;
                    totals.take(partial, &mut tiles).map_err(|error| self.stage.jobs[job].blame(error))?;
                    tiles.into_iter().try_for_each(|tile| self.complete(job, tile))?;
                }
            }
        }
        Ok(())
    }

    fn complete(&mut self, job: usize, (block, values): Finished) -> Result<()> {
        let job = &self.stage.jobs[job];
        let mut parcels = Vec::new();
        let window = job.reducing.as_ref().map_or(&job.output.window[..], |reducing| reducing.folding.out());
        self.stage.hand_over(job, window, block, vec![values], &mut parcels)?;
        self.take(parcels)
    }

    pub fn finish(mut self) -> Result<()> {
        for (job, totals) in std::mem::take(&mut self.totals) {
            totals.rest()?.try_for_each(|tile| self.complete(job, tile?))?;
        }
        Ok(())
    }
}
