//! One fingerprint for all that an event's row is computed from. A kept row is good while that stays the same.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::config::Pipeline;
use super::event::{Event, Input};
use super::find::Archive;
use super::sources::Sources;
use super::statics::AREAS;
use crate::base::{Result, budget, digest, pool};
use crate::io::storage::Readings;
use crate::io::{self, Reach, Uri};

/// The fingerprint of each input, from when a run first looked at it.
#[derive(Default)]
pub struct Stamps {
    /// Where masks were saved for workers. They are made anew by each run, and are no input.
    made: Option<Uri>,
    known: Mutex<HashMap<Uri, Option<String>>>,
    /// Of the collections that are needed whole.
    records: OnceLock<Result<Option<String>>>,
}

impl Stamps {
    pub fn except(made: Option<Uri>) -> Self {
        Self { made, ..Self::default() }
    }

    fn of(&self, uri: &Uri, reach: &Reach) -> Result<Option<String>> {
        if let Some(known) = self.known.lock().get(uri) {
            return Ok(known.clone());
        }
        // zagg's events name statics that are not there.
        let found = reach.fingerprint(uri)?.or_else(|| uri.as_path().map(|_| "absent".to_owned()));
        Ok(self.known.lock().entry(uri.clone()).or_insert(found).clone())
    }

    /// Takes the fingerprint before `open` reads anything. A remote file's comes with the first request.
    pub(super) fn opening<T>(&self, uri: &Uri, reach: &Reach, open: impl FnOnce(&Reach) -> Result<T>) -> Result<T> {
        if uri.as_path().is_some() || uri.suffix() == "zarr" {
            return self.of(uri, reach).and_then(|_| open(reach));
        }
        let readings = Arc::<Readings>::default();
        let opened = open(&reach.noting_in(&readings))?;
        if let Some(fingerprint) = readings.fingerprint_of(uri) {
            self.known.lock().entry(uri.clone()).or_insert(Some(fingerprint));
        }
        Ok(opened)
    }

    fn is_made(&self, uri: &Uri) -> bool {
        self.made.as_ref().is_some_and(|made| uri.to_string().starts_with(&format!("{made}/")))
    }

    fn line(&self, uri: &Uri, reach: &Reach) -> Result<Option<String>> {
        if self.is_made(uri) {
            return Ok(Some(String::new()));
        }
        Ok(self.of(uri, reach)?.map(|fingerprint| format!("{} {fingerprint}\n", uri.name())))
    }

    fn of_records(&self, sources: &Sources) -> Result<Option<String>> {
        let pipeline = sources.pipeline;
        let stamp = || {
            let mut lines = Vec::new();
            for collection in pipeline.collections.iter().filter(|it| it.needs_record(pipeline.like_zagg())) {
                let archive = Archive::new(sources, collection);
                lines.extend(archive.each(&archive.record()?, |uri| self.line(uri, &sources.granule_reach(None)))?);
            }
            Ok(joined(lines))
        };
        if let Some(known) = self.records.get() {
            return known.clone();
        }
        let stamp = stamp();
        self.records.get_or_init(|| stamp).clone()
    }

    /// `None` if a server tells nothing of an input's version.
    pub(super) fn of_event(&self, sources: &Sources, event: &Event) -> Result<Option<String>> {
        let inputs = sources.inputs_of(event)?;
        let mut lines: Vec<_> = inputs.iter().map(|(uri, reach)| self.line(uri, reach)).collect::<Result<_>>()?;
        lines.push(self.of_records(sources)?);
        // There are too many masks to remember.
        event.mask.uri().inspect(|mask| _ = self.known.lock().remove(*mask));
        Ok(joined(lines))
    }
}

fn joined(lines: Vec<Option<String>>) -> Option<String> {
    let mut lines: Vec<String> = lines.into_iter().collect::<Option<_>>()?;
    lines.sort_unstable();
    Some(digest(lines.iter().map(String::as_str))[..32].to_owned())
}

impl Sources<'_> {
    /// The files that an event's row may be computed from, each with what it is read with.
    fn inputs_of(&self, event: &Event) -> Result<Vec<(Uri, Reach)>> {
        let attributes = &self.pipeline.attributes;
        let has_hooks = attributes.specs().any(|spec| spec.hooks().next().is_some());
        let is_used = |name: &str| has_hooks || name == AREAS || attributes.statics().any(|used| used == name);
        let statics = event.statics.iter().filter(|(name, _)| is_used(name)).map(|(_, input)| input);
        let own = self.signed(event.input_credentials.clone());
        let mut inputs: Vec<_> =
            statics.chain([&event.mask]).filter_map(Input::uri).map(|uri| (uri.clone(), own.clone())).collect();
        let reach = self.granule_reach(event.source_credentials.as_ref());
        for collection in self.pipeline.measured_collections() {
            for uri in event.granules_of(&collection.name).unwrap_or_default().iter().filter_map(Input::uri) {
                inputs.extend(io::expand(uri, &reach)?.into_iter().map(|granule| (granule, reach.clone())));
            }
        }
        Ok(inputs)
    }
}

/// Tells whether what rows were computed from is still there as it was.
pub struct Auditor<'a> {
    sources: Sources<'a>,
    stamps: Stamps,
}

impl<'a> Auditor<'a> {
    pub fn new(pipeline: &'a Pipeline, stamps: Stamps) -> Self {
        let sources = Sources::new(pipeline);
        // Once, and not by every thread.
        drop(stamps.of_records(&sources));
        Self { sources, stamps }
    }

    pub fn has_stamp(&self, event: &Event, stamp: &str) -> Result<bool> {
        let now = pool::guarded(|| self.stamps.of_event(&self.sources, event));
        budget::checkpoint().map(|()| now.is_ok_and(|now| now.as_deref() == Some(stamp)))
    }

    /// For a row of format 1, which has only the time when it was made.
    pub fn is_unchanged_since(&self, event: &Event, made: i64) -> bool {
        let is_older = |(uri, reach): &(Uri, Reach)| {
            self.stamps.is_made(uri) || reach.last_change(uri).is_some_and(|changed| changed <= made)
        };
        self.sources.inputs_of(event).is_ok_and(|inputs| inputs.iter().all(is_older))
    }
}
