//! Saved events stand for the config's own, and so are used only while the config would find the same.

use std::sync::Arc;

use super::note::{Note, SAVED_AREAS};
use super::origin::origin_by;
use crate::base::recipe::WaysOn;
use crate::base::{Result, Within, error, log};
use crate::events::config::{AREAS, Config};
use crate::events::input::{Events, Input, Sources, manifest};
use crate::io::Uri;

const WAYS_ON: WaysOn = WaysOn { redo: "leave out --events, or save them again", accept: "add --accept-changes once" };

/// The events of a manifest. `None` if they were saved, and must be found again.
pub fn listed_events(uri: &Uri, sources: &Sources) -> Result<Option<Events>> {
    let config = sources.config;
    let read = || manifest::read(uri, &config.reach, config.needs_listed_granules());
    let Some(mut note) = Note::beside(uri, &config.reach)? else { return read().map(Some) };
    if note.manifest.is_none() {
        return Err(error!("{uri}: saving these events was stopped").help("run the command with --save-events again"));
    }
    let Some(earlier) = note.origin.clone() else { return read().map(Some) };
    let is_edited = !note.is_for(uri, &config.reach)?;
    if let Some(finder) = &config.finder {
        let now = origin_by(finder, sources)?;
        let input = now.changed_input(&earlier, &config.reach)?;
        let mut changes = now.recipe.changes_since(&earlier.recipe);
        // Finding them again would undo the user's choice among them.
        let can_redo = changes.is_empty() && !is_edited;
        changes.extend(input.as_deref());
        match changes.first().filter(|_| !note.accepted.contains(&now.digest())) {
            None => {}
            Some(_) if config.accepts_changes => {
                note.accepted.push(now.digest());
                note.write(&uri.parent(), &config.reach).unwrap_or_else(log::warn);
            }
            Some(input) if can_redo => {
                log::line(format_args!("{input} has changed since the events were saved, so they are found again"));
                log::line("to use them as they are, add --accept-changes");
                return Ok(None);
            }
            Some(_) => return Err(WAYS_ON.refusal("the saved events", &changes)).within(|| uri),
        }
    }
    let saved = read()?;
    // A list that the user has edited is taken as it is.
    Ok(Some(if is_edited { saved } else { as_if_found(config, saved, &note)? }))
}

/// Without the granules that the config finds itself, and with its statics, since attributes may have been added.
fn as_if_found(config: &Config, saved: Events, note: &Note) -> Result<Events> {
    let is_found = |name: &str| config.collections.iter().any(|own| own.name == name && !own.uris.is_empty());
    let mut events = Events::default();
    for event in saved.iter() {
        let mut event = event?;
        event.collections.retain(|(name, _)| !is_found(name));
        events.push(event)?;
    }
    for statics in events.statics_mut().map(Arc::make_mut) {
        statics.retain(|name, _| config.finder.is_none() || **name == *AREAS && note.files.contains(SAVED_AREAS));
        for name in config.defaults.names() {
            statics.extend(config.static_uri(name)?.map(|uri| (name.into(), Input::Stored(uri.into()))));
        }
    }
    Ok(events)
}
