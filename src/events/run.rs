//! Many events on this machine: in time order, so that they share chunks, and each on its own.

use std::collections::HashSet;

use super::config::Pipeline;
use super::event::Event;
use super::report::{Report, Row};
use super::row::Opened;
use super::sources::Sources;
use crate::base::{Context, Result, budget, pool};
use crate::field::plan::StoredChunk;

/// Remote events mostly wait, so this many are measured at once for each worker.
const WAITING_PER_WORKER: usize = 6;
/// Opening takes many round trips and little memory, so this many times as many events are under way.
const OPENED_AHEAD: usize = 4;

/// About what one event that is being measured takes, with those that are opened ahead of it.
const BYTES_PER_TURN: usize = 96 << 20;

/// Small events go to a worker in lots of up to this many, since handing one over costs as much as measuring it.
const LARGEST_LOT: usize = 64;

fn waiting() -> usize {
    (WAITING_PER_WORKER * pool::threads().min(pool::cores()).clamp(2, 4))
        .min(crate::base::memory::limit() / BYTES_PER_TURN)
        .max(1)
}

impl Pipeline {
    /// Computes the attributes of `events`. One that fails costs only its own row.
    pub fn run(&self, events: &[Event]) -> Result<Report> {
        super::manifest::check_keys(events)?;
        let events = self.complete(events.to_vec(), &Sources::new(self))?;
        let mut outcomes = Vec::new();
        self.compute(&events.iter().collect::<Vec<_>>(), |nth, outcome| {
            outcomes.push((nth, outcome));
            Ok(())
        })?;
        outcomes.sort_by_key(|(nth, _)| *nth);
        Ok(Report::new(self.columns(), outcomes.into_iter().map(|(nth, outcome)| (events[nth].key.clone(), outcome))))
    }

    /// Gives `take` the place in `events` and the outcome of each, as they finish.
    pub(crate) fn compute(&self, events: &[&Event], take: impl FnMut(usize, Result<Row>) -> Result<()>) -> Result<()> {
        let turns = tokio::sync::Semaphore::new(waiting());
        let row = |event: &Opened| {
            let remote = || event.0.iter().filter(|group| group.is_remote());
            remote().try_for_each(|group| group.request_indexes())?;
            let _turn = remote().next().map(|_| futures::executor::block_on(turns.acquire()));
            event.row()
        };
        self.each(events, row, take)
    }

    /// Opens and checks all that each event needs, and reads no collection's values. The outcome is its number of steps.
    pub(crate) fn rehearse(
        &self,
        events: &[&Event],
        take: impl FnMut(usize, Result<usize>) -> Result<()>,
    ) -> Result<()> {
        self.each(events, |event| Ok(event.steps()), take)
    }

    /// The same, with the chunks that measuring would decode.
    pub(crate) fn explain(
        &self,
        events: &[&Event],
        take: impl FnMut(usize, Result<(usize, HashSet<StoredChunk>)>) -> Result<()>,
    ) -> Result<()> {
        self.each(events, |event| Ok((event.steps(), event.chunks()?)), take)
    }

    fn each<T: Send>(
        &self,
        events: &[&Event],
        work: impl Fn(&Opened) -> Result<T> + Sync,
        mut take: impl FnMut(usize, Result<T>) -> Result<()>,
    ) -> Result<()> {
        let (sources, order) = (Sources::new(self), Event::in_time_order(events));
        let one = |nth: usize| {
            let event = events[order[nth]];
            let outcome = pool::guarded(|| work(&Opened::new(self, &sources, event)?));
            // An interruption, or the end of the whole run's time, is not this event's failure.
            budget::checkpoint().map(|()| outcome.within(|| format!("event `{}`", event.key)))
        };
        let mut take = |nth: usize, outcome| take(order[nth], outcome);
        if !events.iter().flat_map(|event| event.uris()).all(|uri| uri.as_path().is_some()) {
            return pool::ordered_waiting(events.len(), OPENED_AHEAD * waiting(), one, take);
        }
        let size = (events.len() / (64 * pool::threads())).clamp(1, LARGEST_LOT);
        let lot = |nth: usize| nth * size..events.len().min((nth + 1) * size);
        let measure = |nth: usize| lot(nth).map(one).collect::<Result<Vec<_>>>();
        pool::ordered(events.len().div_ceil(size), 64, measure, |nth, outcomes| {
            lot(nth).zip(outcomes).try_for_each(|(nth, outcome)| take(nth, outcome))
        })
    }
}
