//! One fingerprint for all that an event's row is computed from. A kept row is good while that stays the same.

use super::archive::Archive;
use super::event::{Event, Input};
use super::sources::Sources;
use super::stamps::Stamps;
use crate::base::{Result, budget, digest, pool};
use crate::events::config::{AREAS, Config};
use crate::io::{self, Reach, Uri};

fn stamp_of_records(stamps: &Stamps, sources: &Sources) -> Result<Option<String>> {
    if let Some(known) = stamps.records.get() {
        return known.clone();
    }
    // Listing may use the pool, so no thread waits for another here.
    let stamp = lines_of_records(stamps, sources).map(digest_of);
    stamps.records.get_or_init(|| stamp).clone()
}

fn lines_of_records(stamps: &Stamps, sources: &Sources) -> Result<Vec<Option<String>>> {
    let config = sources.config;
    let mut lines = Vec::new();
    for collection in config.collections.iter().filter(|it| it.needs_record(config.policy())) {
        let archive = Archive::new(sources, collection);
        lines.extend(archive.each(&archive.record()?, |uri| stamps.line(uri, &sources.granule_reach(None)))?);
    }
    Ok(lines)
}

/// `None` if a server tells nothing of an input's version.
pub fn stamp_of_event(stamps: &Stamps, sources: &Sources, event: &Event) -> Result<Option<String>> {
    let inputs = inputs_of(sources, event)?;
    let mut lines: Vec<_> = inputs.iter().map(|(uri, reach)| stamps.line(uri, reach)).collect::<Result<_>>()?;
    lines.push(stamp_of_records(stamps, sources)?);
    // There are too many masks to remember.
    if let Some(mask) = event.mask.uri() {
        stamps.forget(mask);
    }
    Ok(digest_of(lines))
}

fn digest_of(lines: Vec<Option<String>>) -> Option<String> {
    let mut lines: Vec<String> = lines.into_iter().collect::<Option<_>>()?;
    lines.sort_unstable();
    Some(digest(lines.iter().map(String::as_str))[..32].to_owned())
}

/// The files that an event's row may be computed from, each with what it is read with.
fn inputs_of(sources: &Sources, event: &Event) -> Result<Vec<(Uri, Reach)>> {
    let attributes = &sources.config.attributes;
    let has_hooks = attributes.specs().any(|spec| spec.hooks().next().is_some());
    let is_used = |name: &str| has_hooks || name == AREAS || attributes.statics().any(|used| used == name);
    let statics = event.statics.iter().filter(|(name, _)| is_used(name)).map(|(_, input)| input);
    let own = sources.signed(event.input_credentials.clone());
    let mut inputs: Vec<_> =
        statics.chain([&event.mask]).filter_map(Input::uri).map(|uri| (uri.clone(), own.clone())).collect();
    let reach = sources.granule_reach(event.source_credentials.as_ref());
    for collection in sources.config.measured_collections() {
        for uri in event.granules_of(&collection.name).unwrap_or_default().iter().filter_map(Input::uri) {
            inputs.extend(io::expand(uri, &reach)?.into_iter().map(|granule| (granule, reach.clone())));
        }
    }
    Ok(inputs)
}

/// Tells whether what rows were computed from is still there as it was.
pub struct Auditor<'a> {
    sources: Sources<'a>,
    stamps: Stamps,
}

impl<'a> Auditor<'a> {
    pub fn new(config: &'a Config, stamps: Stamps) -> Self {
        let sources = Sources::new(config);
        // Once, and not by every thread.
        drop(stamp_of_records(&stamps, &sources));
        Self { sources, stamps }
    }

    pub fn has_stamp(&self, event: &Event, stamp: &str) -> Result<bool> {
        let now = pool::guarded(|| stamp_of_event(&self.stamps, &self.sources, event));
        budget::checkpoint().map(|()| now.is_ok_and(|now| now.as_deref() == Some(stamp)))
    }

    /// For a row of format 1, which has only the time when it was made.
    pub fn is_unchanged_since(&self, event: &Event, made: i64) -> bool {
        let is_older = |(uri, reach): &(Uri, Reach)| {
            self.stamps.is_made(uri) || reach.last_change(uri).is_some_and(|changed| changed <= made)
        };
        inputs_of(&self.sources, event).is_ok_and(|inputs| inputs.iter().all(is_older))
    }
}
