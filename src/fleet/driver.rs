//! Shares events out as units, collects their results, and sends again what was lost.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use super::results::{Results, Status};
use super::run::Ledger;
use super::settings::Sharing;
use super::unit::{Brief, Secrets, Unit};
use crate::base::{Result, budget, error, log};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// How a unit ended, as far as its fleet can tell.
pub enum End {
    /// It sent its results back directly.
    Answered(Results),
    /// It is no longer running. If it left no results, this is why.
    Gone(String),
    /// It was turned away unstarted, for want of room.
    Postponed,
}

/// Somewhere that runs units. Dropping it cancels those that have not ended.
pub trait Fleet {
    /// How many more units it takes now, when `running` have not ended.
    fn room(&self, running: usize) -> usize;

    /// Tells how many it took, from the first on.
    fn start(&mut self, units: Vec<(String, Unit)>, secrets: &Secrets) -> Result<usize>;

    /// The units that have ended since the last call, by name.
    fn ended(&mut self) -> Result<Vec<(String, End)>>;

    /// Tells that a unit's results have been found.
    fn forget(&mut self, name: &str);
}

/// Events that go out together.
struct Lot {
    events: Vec<usize>,
    /// Tries so far that finished none of them.
    failed_tries: usize,
}

pub struct Driver<'a, 'b> {
    pub ledger: &'a mut Ledger<'b>,
    pub brief: &'a Brief,
    pub status: Option<&'a Status>,
    pub sharing: &'a Sharing,
}

impl Driver<'_, '_> {
    pub fn run(&mut self, fleet: &mut dyn Fleet) -> Result<()> {
        let mut open = self.ledger.open();
        self.ledger.events.sort_by_time(&mut open);
        let size = self.sharing.events_per_unit.unwrap_or(open.len().div_ceil(self.sharing.concurrency).clamp(4, 200));
        let mut waiting: VecDeque<Lot> =
            open.chunks(size).map(|events| Lot { events: events.to_vec(), failed_tries: 0 }).collect();
        let mut running = HashMap::<String, Lot>::new();
        let mut pause = FIRST_PAUSE;
        while !waiting.is_empty() || !running.is_empty() {
            let lots = waiting.drain(..fleet.room(running.len()).min(waiting.len()));
            let mut named: Vec<(String, Lot)> = lots.map(|lot| (self.ledger.next_name(), lot)).collect();
            let taken = self.send(fleet, &named)?;
            named.drain(taken..).rev().for_each(|(_, lot)| waiting.push_front(lot));
            running.extend(named);
            budget::sleep(pause)?;
            let ended = self.collect(fleet, &running)?;
            pause = if ended.is_empty() { LONGEST_PAUSE.min(pause * 5 / 4) } else { FIRST_PAUSE.max(pause / 2) };
            for (name, end) in ended {
                fleet.forget(&name);
                waiting.extend(
                    running.remove(&name).map(|lot| self.settle(&name, lot, end)).transpose()?.into_iter().flatten(),
                );
            }
        }
        Ok(())
    }

    fn send(&self, fleet: &mut dyn Fleet, lots: &[(String, Lot)]) -> Result<usize> {
        if lots.is_empty() {
            return Ok(0);
        }
        let Ledger { pipeline, events, ids, .. } = &*self.ledger;
        let mut secrets = Secrets::current(pipeline)?;
        let unit = |(name, lot): &(String, Lot)| {
            Ok((
                name.clone(),
                Unit::new(
                    self.brief,
                    pipeline.config.hook_limits,
                    lot.events.iter().map(|&nth| (events.get(nth), ids[nth])),
                    &mut secrets,
                )?,
            ))
        };
        let units = lots.iter().map(unit).collect::<Result<_>>()?;
        fleet.start(units, &secrets)
    }

    /// The fleet is asked first, so that a unit which ends in between is not taken for lost.
    fn collect(&self, fleet: &mut dyn Fleet, running: &HashMap<String, Lot>) -> Result<HashMap<String, End>> {
        let mut ended: HashMap<String, End> = fleet.ended()?.into_iter().collect();
        let Some(status) = self.status else { return Ok(ended) };
        for (name, end) in &ended {
            if let End::Answered(results) = end {
                status.write(name, results)?;
            }
        }
        for name in status.names()?.into_iter().filter(|name| running.contains_key(name)) {
            ended.extend(status.read(&name)?.map(|results| (name, End::Answered(results))));
        }
        Ok(ended)
    }

    /// Takes a unit's results, and gives what must go out again: in halves, so that one bad event holds up few others.
    fn settle(&mut self, name: &str, lot: Lot, end: End) -> Result<Vec<Lot>> {
        let (entries, cause) = match end {
            End::Answered(results) => {
                (results.events, results.stopped.unwrap_or_else(|| "its results were incomplete".to_owned()))
            }
            End::Gone(cause) => (Vec::new(), cause),
            End::Postponed => return Ok(vec![lot]),
        };
        let entries: HashMap<_, _> = entries.iter().map(|entry| (&entry.id, entry)).collect();
        let mut left = Vec::new();
        for &nth in &lot.events {
            match entries.get(&self.ledger.ids[nth].to_string()) {
                Some(entry) => self.ledger.settle(nth, entry.outcome(self.ledger.pipeline))?,
                None => left.push(nth),
            }
        }
        let failed_tries = lot.failed_tries + usize::from(left.len() == lot.events.len());
        if failed_tries > self.sharing.retries {
            for nth in left.drain(..) {
                let failure = error!("its unit was lost {failed_tries} times, the last because {cause}")
                    .help("--resume computes only the events that have no result");
                self.ledger
                    .settle(nth, Err(failure.within(format_args!("event `{}`", self.ledger.events.key(nth)?))))?;
            }
        }
        if !left.is_empty() {
            log::warn(error!("unit {name} is sent again, because {cause}"));
        }
        Ok(left
            .chunks(left.len().div_ceil(2).max(1))
            .map(|events| Lot { events: events.to_vec(), failed_tries })
            .collect())
    }
}
