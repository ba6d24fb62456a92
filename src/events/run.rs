//! Many events on this machine: in time order, so that they share chunks, and each on its own.

use std::collections::HashSet;

use super::config::Pipeline;
use super::event::Event;
use super::list::Events;
use super::report::{Outcomes, Report, Row};
use super::row::Opened;
use super::sources::Sources;
use super::stamps::Stamps;
use crate::base::{Result, Within, budget, pool};
use crate::plan::StoredChunk;

/// Remote events mostly wait, so this many are measured at once for each worker.
const WAITING_PER_WORKER: usize = 6;
/// Opening takes many round trips and little memory, so this many times as many events are under way.
const OPENED_AHEAD: usize = 4;

/// About what one event that is being measured takes, with those that are opened ahead of it.
const BYTES_PER_TURN: usize = 96 << 20;

/// Small events go to a worker in lots of up to this many, since handing one over costs as much as measuring it.
const LARGEST_LOT: usize = 64;

fn waiting() -> usize {
    (WAITING_PER_WORKER * pool::threads().min(crate::base::context::cores()).clamp(2, 4))
        .min(crate::base::context::memory_limit() / BYTES_PER_TURN)
        .max(1)
}

impl Pipeline {
    /// Computes the attributes of `events`. One that fails costs only its own row.
    pub fn run(&self, events: &[Event]) -> Result<Report> {
        self.report(&self.given(events.iter().cloned().map(Ok))?)
    }

    /// A caller's own events, each with its granules and statics.
    pub(super) fn given(&self, events: impl Iterator<Item = Result<Event>>) -> Result<Events> {
        self.complete(Events::of(events)?.with_distinct_keys()?, &Sources::new(self))
    }

    pub(super) fn report(&self, events: &Events) -> Result<Report> {
        let mut outcomes = Outcomes::new(self.columns(), false);
        self.compute(events, events.all_places(), None, |nth, outcome| outcomes.put(nth, events.key(nth)?, outcome))?;
        outcomes.report()
    }

    /// Computes the events at `places`, and gives `take` the place and the outcome of each, as they finish.
    pub(crate) fn compute(
        &self,
        events: &Events,
        places: Vec<usize>,
        stamps: Option<Stamps>,
        take: impl FnMut(usize, Result<Row>) -> Result<()>,
    ) -> Result<()> {
        let turns = tokio::sync::Semaphore::new(waiting());
        let sources = Sources::stamping(self, stamps);
        let row = |event: &Event, opened: &Opened| {
            let stamp = |stamps: &Stamps| stamps.of_event(&sources, event);
            let inputs = sources.stamps.as_ref().map_or(Ok(None), stamp)?;
            let remote = || opened.0.iter().filter(|group| group.is_remote());
            remote().try_for_each(|group| group.request_indexes())?;
            let _turn = remote().next().map(|_| futures::executor::block_on(turns.acquire()));
            Ok(Row { inputs, ..opened.row()? })
        };
        self.each(&sources, events, places, row, take)
    }

    /// Opens and checks all that each event needs, and reads no collection's values. The outcome is its number of steps.
    pub(crate) fn rehearse(&self, events: &Events, take: impl FnMut(usize, Result<usize>) -> Result<()>) -> Result<()> {
        self.each(&Sources::new(self), events, events.all_places(), |_, event| Ok(event.steps()), take)
    }

    /// The same, with the chunks that measuring would decode.
    pub(crate) fn explain(
        &self,
        events: &Events,
        take: impl FnMut(usize, Result<(usize, HashSet<StoredChunk>)>) -> Result<()>,
    ) -> Result<()> {
        self.each(
            &Sources::new(self),
            events,
            events.all_places(),
            |_, event| Ok((event.steps(), event.chunks()?)),
            take,
        )
    }

    fn each<T: Send>(
        &self,
        sources: &Sources,
        events: &Events,
        mut order: Vec<usize>,
        work: impl Fn(&Event, &Opened) -> Result<T> + Sync,
        mut take: impl FnMut(usize, Result<T>) -> Result<()>,
    ) -> Result<()> {
        events.sort_by_time(&mut order);
        if !order.is_empty() {
            (0..self.collections.len()).for_each(|nth| _ = sources.record(nth));
        }
        let one = |nth: usize| {
            let event = &events.get(order[nth])?;
            let outcome = pool::guarded(|| work(event, &Opened::new(self, sources, event)?));
            // An interruption, or the end of the whole run's time, is not this event's failure.
            budget::checkpoint().map(|()| outcome.within(|| format!("event `{}`", event.key)))
        };
        let mut take = |nth: usize, outcome| take(order[nth], outcome);
        let mut is_remote = false;
        events.each_uri(|uri| {
            is_remote |= uri.as_path().is_none();
            Ok(())
        })?;
        if is_remote {
            return pool::ordered_waiting(order.len(), OPENED_AHEAD * waiting(), one, take);
        }
        let size = (order.len() / (64 * pool::threads())).clamp(1, LARGEST_LOT);
        let lot = |nth: usize| nth * size..order.len().min((nth + 1) * size);
        let measure = |nth: usize| lot(nth).map(one).collect::<Result<Vec<_>>>();
        pool::ordered(order.len().div_ceil(size), 64, measure, |nth, outcomes| {
            lot(nth).zip(outcomes).try_for_each(|(nth, outcome)| take(nth, outcome))
        })
    }
}
