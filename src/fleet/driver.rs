//! Sends lots of items out as units, collects their answers, and sends again what was lost.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use serde_json::Value;

use super::mailbox::{Mailbox, new_name};
use crate::array::index::Index;
use crate::base::{Error, Result, budget, error, log, pool};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// One kind of unit. Its items are numbers.
pub trait Work {
    /// The payload of each lot, with its `mode`, and the secrets that they need. Those under `output` sign the answers.
    fn units(&mut self, lots: &[&Index]) -> Result<(Vec<Value>, Value)>;

    /// Takes what a unit has done, if only in part. Every answer has a `format`.
    fn settle(&mut self, lot: &Index, answer: Option<Value>) -> Result<Left>;

    /// These items are not sent again.
    fn give_up(&mut self, items: &Index, failure: Error) -> Result<()>;

    /// Whether its answers stay in the mailbox.
    fn keeps_answers(&self) -> bool;
}

/// What a unit has not done.
pub struct Left {
    pub items: Index,
    /// Why, if its answer says.
    pub cause: Option<String>,
}

/// How a unit ended, as far as its fleet can tell.
pub enum End {
    Answered(Value),
    /// It is no longer running. If it left no answer, this is why.
    Gone(String),
    /// It was turned away unstarted, for want of room.
    Postponed,
}

/// Somewhere that runs units. Dropping it cancels those that have not ended, if it can.
pub trait Fleet {
    /// How many more units it takes now, when `running` have not ended.
    fn room(&self, running: usize) -> usize;

    /// Tells how many it took, from the first on.
    fn start(&mut self, units: Vec<(String, Value)>, secrets: &Value) -> Result<usize>;

    /// The units that have ended since the last call, by name.
    fn ended(&mut self) -> Result<Vec<(String, End)>>;

    /// Tells that a unit's answer has been found.
    fn forget(&mut self, name: &str);
}

/// Items that go out together.
struct Lot {
    items: Index,
    /// Tries so far that finished none of them.
    failed_tries: usize,
}

pub struct Driver<'a> {
    pub work: &'a mut dyn Work,
    pub mailbox: Option<&'a Mailbox>,
    pub retries: usize,
}

impl Driver<'_> {
    pub fn run(&mut self, fleet: &mut dyn Fleet, lots: Vec<Index>) -> Result<()> {
        let mut waiting: VecDeque<Lot> = lots.into_iter().map(|items| Lot { items, failed_tries: 0 }).collect();
        let mut running = HashMap::<String, Lot>::new();
        let mut pause = FIRST_PAUSE;
        while !waiting.is_empty() || !running.is_empty() {
            let lots = waiting.drain(..fleet.room(running.len()).min(waiting.len()));
            let mut named: Vec<(String, Lot)> = lots.map(|lot| (new_name(), lot)).collect();
            let taken = self.send(fleet, &named)?;
            named.drain(taken..).rev().for_each(|(_, lot)| waiting.push_front(lot));
            running.extend(named);
            budget::sleep(pause)?;
            let ended = self.collect(fleet, &running)?;
            pause = if ended.is_empty() { LONGEST_PAUSE.min(pause * 9 / 8) } else { FIRST_PAUSE.max(pause / 2) };
            for (name, end) in ended {
                fleet.forget(&name);
                let Some(lot) = running.remove(&name) else { continue };
                // Results are taken in order, so what is late goes first.
                self.settle(&name, lot, end)?.into_iter().rev().for_each(|lot| waiting.push_front(lot));
            }
        }
        Ok(())
    }

    fn send(&mut self, fleet: &mut dyn Fleet, lots: &[(String, Lot)]) -> Result<usize> {
        if lots.is_empty() {
            return Ok(0);
        }
        let (units, secrets) = self.work.units(&Vec::from_iter(lots.iter().map(|(_, lot)| &lot.items)))?;
        fleet.start(lots.iter().map(|(name, _)| name.clone()).zip(units).collect(), &secrets)
    }

    /// The fleet is asked first, so that a unit which ends in between is not taken for lost.
    fn collect(&self, fleet: &mut dyn Fleet, running: &HashMap<String, Lot>) -> Result<HashMap<String, End>> {
        let mut ended: HashMap<String, End> = fleet.ended()?.into_iter().collect();
        let Some(mailbox) = self.mailbox else { return Ok(ended) };
        let keeps_answers = self.work.keeps_answers();
        let mut found = mailbox.names()?;
        found.retain(|name| running.contains_key(name));
        for (name, end) in ended.iter().filter(|_| keeps_answers) {
            if let End::Answered(answer) = end {
                mailbox.write(name, answer)?;
            }
        }
        let take = |name: &String| {
            let answer = mailbox.read::<Value>(name)?;
            if keeps_answers { Ok(answer) } else { mailbox.delete(name).map(|()| answer) }
        };
        let answers = pool::map_waiting(&found, take)?;
        ended.extend(found.into_iter().zip(answers).filter_map(|(name, it)| Some((name, End::Answered(it?)))));
        Ok(ended)
    }

    /// Gives what must go out again: in halves, so that one bad item holds up few others.
    fn settle(&mut self, name: &str, lot: Lot, end: End) -> Result<Vec<Lot>> {
        let (answer, silence) = match end {
            End::Answered(answer) => (Some(answer), "its results were incomplete".to_owned()),
            End::Gone(cause) => (None, cause),
            End::Postponed => return Ok(vec![lot]),
        };
        let Left { items, cause } = self.work.settle(&lot.items, answer)?;
        if items.is_empty() {
            return Ok(Vec::new());
        }
        let cause = cause.unwrap_or(silence);
        let failed_tries = lot.failed_tries + usize::from(items.len() == lot.items.len());
        if failed_tries > self.retries {
            let failure = error!("its unit was lost {failed_tries} times, the last because {cause}");
            return self.work.give_up(&items, failure).map(|()| Vec::new());
        }
        log::warn(error!("unit {name} is sent again, because {cause}"));
        let middle = items.len().div_ceil(2);
        let halves = [0..middle, middle..items.len()].into_iter().filter(|half| !half.is_empty());
        Ok(halves.map(|half| Lot { items: items.then(&Index::Span(half)), failed_tries }).collect())
    }
}
