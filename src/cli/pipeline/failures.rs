//! Failures of events as a user sees them: each cause once, and then how many events it has cost.

use indexmap::IndexMap;

use crate::array::time::{Calendar, Time};
use crate::base::{Error, ErrorKind, Result, bail, log};
use crate::cli::counted;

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

/// What stays the same from event to event. A fleet's failures come as text, so this goes by the text.
fn cause_of(key: &str, failure: &Error) -> String {
    let text = failure.render(false);
    let (headline, details) = text.split_once('\n').unwrap_or((&text, ""));
    let message = headline.rsplit(": ").next().unwrap_or(headline);
    let line = details.lines().find_map(|line| line.trim_start().strip_prefix("--> "));
    let is_unknown_name = message.starts_with("there is no ") && message.ends_with('`');
    // A mistake in a config or a script is the same, whichever granule brings it to light.
    if failure.kind() == ErrorKind::Failed && (line.is_some() || is_unknown_name) {
        return format!("{} {message}", line.unwrap_or_default());
    }
    let is_step = |place: &str| place.contains('T') && Time::parse(place, Calendar::AllLeap).is_ok();
    let anonymous = headline.replacen(&format!("event `{key}`"), "", 1);
    anonymous.split(": ").filter(|place| !is_step(place)).collect()
}

impl Failures {
    /// Shows the failure of the event `key`, unless an earlier one had the same cause.
    pub fn show(&mut self, key: &str, failure: &Error) {
        self.count += 1;
        let cause = cause_of(key, failure);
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
