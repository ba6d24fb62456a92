//! Events as a fleet's work: those that are close in time go out together.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::ledger::Ledger;
use super::results::Results;
use super::unit::{Brief, Secrets, Unit};
use crate::array::index::Index;
use crate::base::{Error, Result, budget, log};
use crate::fleet::{Left, Mailbox, Site, Work, new_name};

/// In a backend's section of the config.
pub const SIZE_KEY: &str = "events_per_unit";

pub struct Sharing<'a> {
    pub site: &'a Site,
    /// The number that the user has asked for.
    pub units: Option<usize>,
}

impl Sharing<'_> {
    /// The events in each unit, when there are `count` in all.
    pub fn size_for(&self, count: usize) -> usize {
        let settings = self.site.sharing();
        let asked = self.units.map(|units| count.div_ceil(units).max(1)).or(settings.items_per_unit);
        asked.unwrap_or(count.div_ceil(settings.concurrency).clamp(4, 200))
    }
}

struct Lots<'a, 'b> {
    ledger: &'a mut Ledger<'b>,
    brief: &'a Brief,
    cancel_url: Option<String>,
}

/// Has the events that have no outcome yet computed on a fleet.
pub fn send(ledger: &mut Ledger, brief: &Brief, sharing: &Sharing, status: Option<&Mailbox>) -> Result<()> {
    let mut open = ledger.open();
    ledger.events.sort_by_time(&mut open);
    let lots = open.chunks(sharing.size_for(open.len())).map(|events| events.iter().copied().collect()).collect();
    // Lambda cannot stop an invocation, so its workers look for a mark.
    let marked = status.filter(|status| matches!(sharing.site, Site::Lambda(_)) && status.store.is_remote());
    let mark = format!("cancelled/{}", new_name());
    let cancel_url = marked.map(|status| status.store.uri().join(&mark).unredacted());
    sharing.site.drive(&mut Lots { ledger, brief, cancel_url }, lots, status).inspect_err(|_| {
        let cancel = |status: &Mailbox| budget::to_the_end(|| status.store.put(&mark, "cancelled".into()));
        marked.map_or(Ok(()), cancel).unwrap_or_else(log::warn);
    })
}

impl Work for Lots<'_, '_> {
    fn units(&mut self, lots: &[&Index]) -> Result<(Vec<Value>, Value)> {
        let Ledger { pipeline, events, ids, .. } = &*self.ledger;
        let mut secrets = Secrets::current(pipeline)?;
        let unit = |lot: &&Index| {
            let own = lot.iter().map(|nth| (events.get(nth), ids[nth]));
            let mut unit = Unit::new(self.brief, pipeline.config.hook_limits, own, &mut secrets)?;
            unit.cancel_url.clone_from(&self.cancel_url);
            Ok(json!(unit))
        };
        let units = lots.iter().map(unit).collect::<Result<_>>()?;
        Ok((units, json!(secrets)))
    }

    fn settle(&mut self, lot: &Index, answer: Option<Value>) -> Result<Left> {
        let results =
            answer.and_then(|answer| serde_json::from_value::<Results>(answer).ok()).filter(Results::is_known);
        let (entries, cause) = results.map(|results| (results.events, results.stopped)).unwrap_or_default();
        let entries: HashMap<_, _> = entries.iter().map(|entry| (&entry.id, entry)).collect();
        let mut left = Vec::new();
        for nth in lot.iter() {
            match entries.get(&self.ledger.ids[nth].to_string()) {
                Some(entry) => self.ledger.settle(nth, entry.outcome(self.ledger.pipeline))?,
                None => left.push(nth),
            }
        }
        Ok(Left { items: left.into_iter().collect(), cause })
    }

    fn give_up(&mut self, items: &Index, failure: Error) -> Result<()> {
        let failure = failure.help("--resume computes only the events that have no result");
        items.iter().try_for_each(|nth| {
            let key = self.ledger.events.key(nth)?;
            self.ledger.settle(nth, Err(failure.clone().within(format_args!("event `{key}`"))))
        })
    }

    fn keeps_answers(&self) -> bool {
        true
    }
}
