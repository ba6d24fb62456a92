//! The outcomes of a run's events, as they come in.

use std::time::{Duration, Instant};

use super::results::{Entry, Results};
use super::unit::{Brief, Id};
use crate::base::{Result, budget};
use crate::events::{Events, Outcomes, Pipeline, Row};
use crate::field::Scalar;
use crate::fleet::{Mailbox, new_name};

/// A killed local run loses at most this much work.
const SAVE_EVERY: Duration = Duration::from_secs(2);

/// Which events have their outcomes.
pub struct Ledger<'a> {
    pub pipeline: &'a Pipeline,
    pub events: &'a Events,
    /// For each event, if results are sent or kept.
    pub ids: Vec<Id>,
    pub outcomes: Outcomes,
    /// Hears of each outcome, and may stop the run.
    pub tell: &'a mut dyn FnMut(&Scalar, &Result<Row>) -> Result<()>,
}

impl Ledger<'_> {
    pub fn open(&self) -> Vec<usize> {
        (0..self.events.len()).filter(|&nth| !self.outcomes.has(nth)).collect()
    }

    pub fn settle(&mut self, nth: usize, outcome: Result<Row>) -> Result<()> {
        let key = self.events.key(nth)?;
        (self.tell)(&key, &outcome)?;
        self.outcomes.put(nth, key, outcome)
    }

    fn keep(&self, entries: Vec<Entry>, brief: &Brief, status: Option<&Mailbox>) -> Result<()> {
        let Some(status) = status.filter(|_| !entries.is_empty()) else { return Ok(()) };
        let also = self.pipeline.config.side_inputs.fingerprints(&self.pipeline.config.reach, |_| true)?;
        status.write(&new_name(), &Results::of(entries, brief.recipe.clone(), also))
    }

    pub fn compute_here(&mut self, brief: &Brief, status: Option<&Mailbox>) -> Result<()> {
        let Self { pipeline, events, .. } = *self;
        let stamps = status.map(|_| brief.stamps()).transpose()?;
        let mut unsaved = Vec::new();
        let mut saved = Instant::now();
        let computed = pipeline.compute(events, self.open(), stamps, |nth, outcome| {
            if status.is_some() && outcome.is_ok() {
                unsaved.push(Entry::new(&self.ids[nth].to_string(), &events.key(nth)?, &outcome));
            }
            self.settle(nth, outcome)?;
            if saved.elapsed() < SAVE_EVERY {
                return Ok(());
            }
            saved = Instant::now();
            self.keep(std::mem::take(&mut unsaved), brief, status)
        });
        let kept = budget::to_the_end(|| self.keep(unsaved, brief, status));
        computed.and(kept)
    }
}
