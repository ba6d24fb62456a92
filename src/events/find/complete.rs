//! Giving each event the granules and statics that it does not bring.

use std::sync::Arc;

use super::areas::computed_areas;
use super::granules::with_granules;
use crate::base::{Result, Within, closest, error};
use crate::events::config::{AREAS, Config};
use crate::events::input::{Archive, Events, Input, Setting, Sources};
use crate::field::Dataset;

pub fn complete(events: Events, sources: &Sources) -> Result<Events> {
    let config = sources.config;
    check_names(config, events.settings())?;
    // A record that cannot be listed fails the run once, and not each event.
    for collection in config.collections.iter().filter(|it| it.needs_record(config.policy())) {
        Archive::new(sources, collection).record().within(|| format!("collection `{}`", collection.name))?;
    }
    let mut events = with_granules(events, sources)?;
    add_statics(&mut events, sources)?;
    Ok(events)
}

/// What is given under a wrong name would not be missed, since a default takes its place.
fn check_names(config: &Config, settings: &[Setting]) -> Result<()> {
    let mut statics = Vec::from_iter(config.attributes.statics().chain([AREAS]));
    let defaults = Vec::from_iter(config.defaults.names());
    check_spelling("data_source.static_data", &defaults, &statics, &[])?;
    statics.retain(|name| *name == AREAS || defaults.contains(name));
    let found = config.measured_collections().filter(|collection| !collection.uris.is_empty());
    let found: Vec<&str> = found.map(|collection| collection.name.as_str()).collect();
    let collections: Vec<&str> = config.collections.iter().map(|collection| collection.name.as_str()).collect();
    for setting in settings {
        let own_statics = Vec::from_iter(setting.statics.keys().map(|name| &**name));
        check_spelling("an event's static_uris", &own_statics, &statics, &defaults)?;
        let own_collections = Vec::from_iter(setting.collections.iter().map(|name| &**name));
        check_spelling("an event's collection_uris", &own_collections, &found, &collections)?;
    }
    Ok(())
}

/// Refuses a name that is neither `wanted` nor `known`, if it is close to a wanted one that is not `given`.
fn check_spelling(place: &str, given: &[&str], wanted: &[&str], known: &[&str]) -> Result<()> {
    for name in given.iter().filter(|name| !wanted.contains(name) && !known.contains(name)) {
        let absent = wanted.iter().filter(|name| !given.contains(name));
        if let Some(guess) = closest(name, absent) {
            return Err(error!("{place}: no attribute names `{name}`").help(format_args!("did you mean `{guess}`?")));
        }
    }
    Ok(())
}

/// A static that the config offers.
struct Offer {
    name: Arc<str>,
    input: Input,
    /// Whether it also goes to events that have statics of their own.
    is_for_all: bool,
}

fn add_statics(events: &mut Events, sources: &Sources) -> Result<()> {
    let config = sources.config;
    let mut offers = Vec::new();
    for name in config.defaults.names() {
        let Some(uri) = config.static_uri(name)? else { continue };
        // zagg never reads static_data, so its configs name files that are not there.
        let is_read = config.attributes.statics().any(|used| used == name);
        let is_for_all = is_read || uri.as_path().is_some_and(|path| path.exists());
        offers.push(Offer { name: name.into(), input: Input::Stored(uri.into()), is_for_all });
    }
    if let Some(areas) = areas_to_offer(events, sources)? {
        offers.push(Offer { name: AREAS.into(), input: Input::Given(areas), is_for_all: true });
    }
    for own in events.statics_mut() {
        let has_none = own.is_empty();
        for offer in offers.iter().filter(|offer| offer.is_for_all || has_none) {
            Arc::make_mut(own).entry(offer.name.clone()).or_insert_with(|| offer.input.clone());
        }
    }
    Ok(())
}

/// Areas are computed where the config asks for that, and where they would help and it names none.
fn areas_to_offer(events: &Events, sources: &Sources) -> Result<Option<Dataset>> {
    let config = sources.config;
    if events.settings().iter().all(|setting| setting.statics.contains_key(AREAS)) {
        return Ok(None);
    }
    if config.defaults.computes_areas() {
        return computed_areas(events, sources).within(|| "cell_areas: auto");
    }
    let would_help = config.attributes.descriptions().next().is_some() || events.are_traced();
    if !would_help || config.defaults.has(AREAS) {
        return Ok(None);
    }
    // Nobody asked for them, so failing is no error.
    Ok(computed_areas(events, sources).unwrap_or(None))
}
