//! Failures of events as a user sees them: each cause once, and then how many events it has cost.

use indexmap::IndexMap;

use crate::base::{Error, Result, bail, log};
use crate::cli::counted;
use crate::events::cause_of;

/// After this many causes, one is shown on one line.
const CAUSES_IN_FULL: usize = 10;
/// Of the events that fail as an earlier one did, so many are named.
const KEYS_SHOWN: usize = 10;

/// The events that have failed for one cause.
struct Alike {
    first: String,
    others: usize,
    /// Some of the others.
    named: Vec<String>,
}

#[derive(Default)]
pub struct Failures {
    pub count: usize,
    by_cause: IndexMap<String, Alike>,
}

impl Failures {
    /// Shows the failure of the event `key`, unless an earlier one had the same cause.
    pub fn show(&mut self, key: &str, failure: &Error) {
        self.count += 1;
        let cause = cause_of(failure);
        if let Some(alike) = self.by_cause.get_mut(&cause) {
            alike.others += 1;
            alike.named.extend((alike.others <= KEYS_SHOWN).then(|| format!("`{key}`")));
            return;
        }
        self.by_cause.insert(cause, Alike { first: key.to_owned(), others: 0, named: Vec::new() });
        if self.by_cause.len() <= CAUSES_IN_FULL {
            log::report(failure)
        } else {
            log::report_in_words(format!("error: {failure}"))
        }
    }

    pub fn verdict(&self, events: usize) -> Result<()> {
        for Alike { first, others, named } in self.by_cause.values().filter(|alike| alike.others > 0) {
            let rest = if *others > named.len() { " and others" } else { "" };
            let more = counted(*others, "more event");
            log::report(&Error::new(format_args!("{more} failed as `{first}` did: {}{rest}", named.join(", "))));
        }
        if self.count > 0 { bail!("{} of {} failed", self.count, counted(events, "event")) } else { Ok(()) }
    }
}
