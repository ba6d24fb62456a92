//! Which kept rows a run can use: those whose inputs are as they were, and whose recipe is this run's.

use super::ledger::Ledger;
use super::results::{Entry, Making, Results, each_kept};
use super::unit::{self, Brief, Id};
use crate::base::recipe::WaysOn;
use crate::base::scratch::Spool;
use crate::base::{Error, Result, log, pool};
use crate::events::{Auditor, Events};
use crate::fleet::{Mailbox, new_name};
use crate::io::storage::Fingerprints;

const WAYS_ON: WaysOn = WaysOn { redo: "leave out --resume", accept: "add --accept-changes once" };
const ROWS_AT_ONCE: usize = 1024;

/// Finds an event by its id.
struct Lookup(Vec<(Id, usize)>);

impl Lookup {
    fn of(ids: &[Id]) -> Self {
        let mut sorted: Vec<(Id, usize)> = ids.iter().copied().zip(0..).collect();
        sorted.sort_unstable();
        Self(sorted)
    }

    fn place_of(&self, id: &str) -> Option<usize> {
        self.0.binary_search_by_key(&Id::parse(id)?, |(id, _)| *id).ok().map(|found| self.0[found].1)
    }
}

/// For each event, the latest row that is kept.
struct Kept {
    makings: Vec<Making>,
    /// Which of the makings, and the entry as JSON.
    rows: Spool<(usize, String)>,
}

impl Kept {
    /// `found` are the events before any was saved for workers.
    fn read(ledger: &Ledger, found: &Events, status: &Mailbox) -> Result<Self> {
        let mut kept = Self { makings: Vec::new(), rows: Spool::default() };
        let current = Lookup::of(&ledger.ids);
        let mut format_1 = None;
        each_kept(status, |Results { making, events, .. }| {
            let lookup = match (&making.recipe, &mut format_1) {
                (Some(_), _) => &current,
                (None, _) if !ledger.pipeline.means_the_same_as_in_format_1() => return Ok(()),
                (None, Some(known)) => &*known,
                (None, none) => &*none.insert(Lookup::of(&unit::ids_in_format_1(ledger.pipeline, found)?)),
            };
            let made = making.made;
            kept.makings.push(making);
            for entry in events.iter().filter(|entry| entry.outcome(ledger.pipeline).is_ok()) {
                let Some(nth) = lookup.place_of(&entry.id) else { continue };
                if !kept.rows.has(nth) || kept.makings[kept.rows.get(nth)?.0].made <= made {
                    kept.rows.put(nth, &(kept.makings.len() - 1, serde_json::to_string(entry).map_err(Error::new)?))?;
                }
            }
            Ok(())
        })?;
        Ok(kept)
    }

    fn get(&self, nth: usize) -> Result<(usize, Entry)> {
        let (making, entry) = self.rows.get(nth)?;
        Ok((making, serde_json::from_str(&entry).map_err(Error::new)?))
    }

    /// The events whose inputs have not changed since their rows were made.
    fn unchanged(&self, ledger: &Ledger, brief: &Brief) -> Result<Vec<usize>> {
        let Ledger { pipeline, events, .. } = *ledger;
        let is_whole = |making: &Making| Ok(pipeline.config.reach.changed_since(&making.also)?.is_empty());
        let has_side_inputs = self.makings.iter().map(is_whole).collect::<Result<Vec<bool>>>()?;
        let auditor = Auditor::new(&pipeline.config, brief.stamps()?);
        let is_unchanged = |nth: &usize| {
            let (which, entry) = self.get(*nth)?;
            let event = events.get(*nth)?;
            match (&self.makings[which], &entry.inputs) {
                (Making { recipe: None, made, .. }, _) => Ok(auditor.is_unchanged_since(&event, *made)),
                (_, Some(stamp)) if has_side_inputs[which] => auditor.has_stamp(&event, stamp),
                _ => Ok(false),
            }
        };
        let mut unchanged = Vec::new();
        for batch in Vec::from_iter((0..events.len()).filter(|&nth| self.rows.has(nth))).chunks(ROWS_AT_ONCE) {
            let verdicts = pool::map_waiting(batch, is_unchanged)?;
            unchanged.extend(batch.iter().zip(verdicts).filter(|(_, is_good)| *is_good).map(|(nth, _)| *nth));
        }
        Ok(unchanged)
    }
}

impl Ledger<'_> {
    /// Settles the events whose kept rows are good.
    pub fn resume(&mut self, found: &Events, brief: &Brief, status: &Mailbox) -> Result<()> {
        let kept = Kept::read(self, found, status)?;
        let unchanged = kept.unchanged(self, brief)?;
        let mut of_other_recipes = Vec::new();
        for &nth in &unchanged {
            let recipes = brief.recipe.as_ref().zip(kept.makings[kept.rows.get(nth)?.0].recipe.as_ref());
            match recipes.filter(|(now, earlier)| now != earlier) {
                Some(_) if self.pipeline.config.accepts_changes => of_other_recipes.push(nth),
                Some((now, earlier)) => {
                    let rows = format_args!("the rows in {}", status.store.uri());
                    return Err(WAYS_ON.refusal(rows, &now.changes_since(earlier)));
                }
                None => {}
            }
        }
        // Written again under this recipe, they need not be accepted a second time.
        for batch in of_other_recipes.chunks(ROWS_AT_ONCE) {
            let rows = batch.iter().map(|&nth| kept.get(nth)).collect::<Result<Vec<_>>>()?;
            let also: Fingerprints = rows.iter().flat_map(|(which, _)| kept.makings[*which].also.clone()).collect();
            let entries = rows.into_iter().map(|(_, entry)| entry).collect();
            status.write(&new_name(), &Results::of(entries, brief.recipe.clone(), also))?;
        }
        for &nth in &unchanged {
            self.settle(nth, kept.get(nth)?.1.outcome(self.pipeline))?;
        }
        log::line(format_args!("kept the results of {} of {} events", unchanged.len(), self.events.len()));
        let changed = (0..self.events.len()).filter(|&nth| kept.rows.has(nth)).count() - unchanged.len();
        if changed > 0 {
            log::line(format_args!("the inputs of {changed} have changed, or have no version to compare"));
        }
        Ok(())
    }
}
