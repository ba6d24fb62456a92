//! Telling the failures of events that have one cause.

use crate::array::time::{Calendar, Time};
use crate::base::{Error, ErrorKind};

/// What stays the same from event to event. A fleet's failures come as text, so this goes by the text.
pub fn cause_of(failure: &Error) -> String {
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
    let anonymous =
        headline.split_once("event `").and_then(|(_, rest)| rest.split_once("`: ")).map_or(headline, |it| it.1);
    anonymous.split(": ").filter(|place| !is_step(place)).collect()
}
