//! The events that a config names or detects, or that a manifest lists.

use super::complete::complete;
use super::cyclones::track_cyclones;
use super::detect::detect;
use super::labels::labelled_events;
use super::listed::listed_events;
use super::tables::tabled_events;
use super::truncation::Edges;
use crate::base::{ErrorKind, Result, Within, error, listing};
use crate::events::config::{Config, Finder};
use crate::events::input::{Event, Events, Input, Sources};
use crate::field::objects::adopt;
use crate::field::{Field, Scalar};
use crate::io::{self, OpenOptions, Uri};

/// The events of `manifest`, or else the config's own, each with its granules and statics.
pub fn find_events(config: &Config, manifest: Option<&Uri>) -> Result<Events> {
    let sources = Sources::new(config);
    let listed = match manifest {
        Some(uri) => listed_events(uri, &sources)?,
        None => None,
    };
    let events = match listed {
        Some(events) => events,
        None => found(&sources)?,
    };
    complete(events, &sources)
}

fn found(sources: &Sources) -> Result<Events> {
    let config = sources.config;
    let Some(finder) = &config.finder else {
        let help = "add --events FILE, or events.detect, .cyclones, .tracks, .labels or .masks to the config";
        return Err(error!("a pipeline needs its events").of_kind(ErrorKind::Usage).help(help));
    };
    let events = match finder {
        Finder::Detect(detector) => detect(detector, sources),
        Finder::Cyclones(tracker) => track_cyclones(tracker, sources),
        Finder::Tracks(table) => tabled_events(table, sources),
        Finder::Labels { uris, variable } => labelled(config, uris, variable.as_deref()),
        Finder::Masks(globs) => masked(config, globs),
    };
    events.within(|| format!("events.{}", finder.way()))
}

fn labelled(config: &Config, uris: &[String], variable: Option<&str>) -> Result<Events> {
    let file =
        io::open_all(&config.resolved(uris)?, &OpenOptions { reach: config.reach.clone(), ..OpenOptions::default() })?;
    let cubes: Vec<Field> =
        file.fields().map(|(_, field)| field).filter(|it| it.dims().len() == 3 && !file.is_auxiliary(it)).collect();
    let labels = match (variable, &cubes[..]) {
        (Some(name), _) => file.field(name)?,
        (None, [only]) => only.clone(),
        _ => {
            return Err(error!("cannot tell which of ({}) holds the labels", listing(file.names()))
                .help("write {uris: ..., variable: NAME}"));
        }
    };
    let (found, numbers) = adopt(&labels)?;
    labelled_events(found, Some(&numbers), Edges::ends_only(config))
}

/// An event's key is its file's name without the suffix.
fn masked(config: &Config, globs: &[String]) -> Result<Events> {
    let files = config.resolved(globs)?.iter().map(|uri| io::expand(uri, &config.reach)).collect::<Result<Vec<_>>>()?;
    let event = |uri: Uri| {
        let key = uri.name().rsplit_once('.').map_or(uri.name(), |(stem, _)| stem).into();
        Event::of(Scalar::Text(key), Input::Stored(uri.into()))
    };
    Events::of(files.into_iter().flatten().map(event).map(Ok))?.with_distinct_keys()
}
