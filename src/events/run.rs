//! Many events on this machine: in time order, so that they share chunks, and each on its own.

use super::input::{Event, Events, Records, Sources, stamp_of_event};
use super::measure::{Opened, Row};
use super::pacing::Pacing;
use crate::base::{Result, Within, budget, memory, pool};
use crate::script::Printer;

/// Small events go to a worker in lots of up to this many, since handing one over costs as much as measuring it.
const LARGEST_LOT: usize = 64;

/// Computes the events at `places`, and gives `take` the place and the outcome of each, as they finish.
pub fn compute(
    sources: &Sources,
    events: &Events,
    places: Vec<usize>,
    take: impl FnMut(usize, Result<Row>) -> Result<()>,
) -> Result<()> {
    let pacing = Pacing::new();
    let row = |event: &Event, opened: &Opened| {
        let inputs = match &sources.stamps {
            Some(stamps) => stamp_of_event(stamps, sources, event)?,
            None => None,
        };
        let remote: Vec<_> = opened.groups.iter().filter(|group| group.is_remote()).collect();
        remote.iter().try_for_each(|group| group.fetch_indexes())?;
        // Many remote events are open at once, and only a few may hold values.
        let _turn = (!remote.is_empty()).then(|| pacing.measuring(&opened.groups[0].mask));
        Ok(Row { inputs, ..opened.row()? })
    };
    each(sources, events, places, row, take)
}

/// Opens the events at the places `order`, does `work` on each, and gives `take` each place with its outcome.
pub fn each<T: Send>(
    sources: &Sources,
    events: &Events,
    mut order: Vec<usize>,
    work: impl Fn(&Event, &Opened) -> Result<T> + Sync,
    mut take: impl FnMut(usize, Result<T>) -> Result<()>,
) -> Result<()> {
    events.sort_by_time(&mut order);
    let records = Records::new(sources);
    if !order.is_empty() {
        // Opening a record uses the pool, so no worker may be the first to ask. Each event reports a failure itself.
        (0..sources.config.collections.len()).for_each(|nth| _ = records.whole(nth));
    }
    let one = |nth: usize| {
        let event = &events.get(order[nth])?;
        let outcome = Printer::labelling(&event.key, || pool::guarded(|| work(event, &Opened::new(&records, event)?)));
        // An interruption, or the end of the whole run's time, is not this event's failure.
        budget::checkpoint()?;
        Ok(outcome.within(|| format!("event `{}`", event.key)))
    };
    let mut take = |nth: usize, outcome| take(order[nth], outcome);
    if reads_remote_files(events)? {
        let width = Pacing::new().most_open(order.len(), |nth| sources.mask(&events.get(order[nth])?))?;
        let one_then_tidy = |nth: usize| {
            let outcome = one(nth);
            memory::return_unused();
            outcome
        };
        return pool::ordered_waiting(order.len(), width, one_then_tidy, take);
    }
    let size = (order.len() / (64 * pool::threads())).clamp(1, LARGEST_LOT);
    let lot = |nth: usize| nth * size..order.len().min((nth + 1) * size);
    let measure = |nth: usize| lot(nth).map(one).collect::<Result<Vec<_>>>();
    pool::ordered(order.len().div_ceil(size), 64, measure, |nth, outcomes| {
        lot(nth).zip(outcomes).try_for_each(|(nth, outcome)| take(nth, outcome))
    })
}

fn reads_remote_files(events: &Events) -> Result<bool> {
    let mut is_remote = false;
    events.each_uri(|uri| {
        is_remote |= uri.as_path().is_none();
        Ok(())
    })?;
    Ok(is_remote)
}
