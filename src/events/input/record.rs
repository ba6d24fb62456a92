//! A collection's whole record, for derived variables that reduce over time. Events share it, and so its means.

use std::collections::HashSet;
use std::sync::OnceLock;

use parking_lot::Mutex;

use super::archive::Archive;
use super::assemble;
use super::assemble::Assembly;
use super::event::Input;
use super::mask::Mask;
use super::shared::SharedAssemblies;
use super::sources::Sources;
use crate::base::{ErrorKind, Result, error};
use crate::events::config::Collection;
use crate::field::Dataset;
use crate::field::combine::Part;
use crate::io::Uri;

pub struct Record {
    pub granules: Vec<Part>,
    /// Each granule as it is named, and where that leads.
    places: HashSet<Uri>,
    /// One for each way in which events need the bins of `resample` laid.
    assemblies: Mutex<Vec<Result<Assembly>>>,
}

impl Record {
    fn open(sources: &Sources, collection: &Collection) -> Result<Self> {
        let archive = Archive::new(sources, collection);
        let uris = archive.record()?;
        let places = uris.iter().flat_map(|uri| [uri.clone(), uri.real()]).collect();
        Ok(Self { granules: archive.open(&uris)?, places, assemblies: Mutex::default() })
    }

    /// Fails unless the granule that an event lists is part of the record.
    pub fn check_holds(&self, input: &Input) -> Result<()> {
        match input.uri() {
            Some(uri) if self.places.contains(uri) || self.places.contains(&uri.real()) => Ok(()),
            _ => Err(error!("a derived variable reduces over the record that `uris` names, and {input} is not in it")
                .help("have `uris` name that granule too; without `uris`, a reduction sees the event's granules")),
        }
    }

    pub fn around(&self, collection: &Collection, mask: &Mask) -> Result<Assembly> {
        let first = mask.times.get(..1).unwrap_or_default();
        let has_bin = |assembly: &Assembly| {
            assembly.times().is_ok_and(|times| first.iter().all(|time| times.has(*time) == Some(true)))
        };
        let fits = |known: &&Result<Assembly>| collection.frequency().is_none() || known.as_ref().map_or(true, has_bin);
        let known = || self.assemblies.lock().iter().find(fits).cloned();
        if let Some(assembly) = known() {
            return assembly?.named_like(mask);
        }
        // No lock is held here, since a script may use the pool. Of several that are made at once, the first is shared.
        let made = assemble::for_record(collection, &self.granules, first);
        let lacks_step = made.as_ref().map_or_else(|error| error.kind() == ErrorKind::NoData, |made| !has_bin(made));
        if !lacks_step {
            self.assemblies.lock().push(made.clone());
        }
        known().unwrap_or(made)?.named_like(mask)
    }
}

/// What all events of a run share of each collection's record. Each part is found when it is first needed.
pub struct Records<'a> {
    pub sources: &'a Sources<'a>,
    pub shared: SharedAssemblies,
    /// By collection.
    whole: Vec<OnceLock<Result<Record>>>,
    ends: Vec<OnceLock<Vec<Uri>>>,
}

impl<'a> Records<'a> {
    pub fn new(sources: &'a Sources<'a>) -> Self {
        let collections = &sources.config.collections;
        let whole = collections.iter().map(|_| OnceLock::new()).collect();
        let ends = collections.iter().map(|_| OnceLock::new()).collect();
        Self { sources, shared: SharedAssemblies::default(), whole, ends }
    }

    /// The whole of the collection `nth`, if its attributes need that. Ask first from outside the pool.
    pub fn whole(&self, nth: usize) -> Option<Result<&Record>> {
        let config = self.sources.config;
        let collection = &config.collections[nth];
        if !collection.needs_record(config.policy()) {
            return None;
        }
        let record = self.whole[nth].get_or_init(|| Record::open(self.sources, collection));
        Some(record.as_ref().map_err(Clone::clone))
    }

    /// Those granules at the ends of the record of the collection `nth` that can be opened.
    pub fn ends(&self, nth: usize) -> impl Iterator<Item = Dataset> {
        let collection = &self.sources.config.collections[nth];
        // Listing may use the pool, so no thread waits for another here.
        let ends = self.ends[nth].get().unwrap_or_else(|| {
            let listed = Archive::new(self.sources, collection).ends();
            self.ends[nth].get_or_init(|| listed)
        });
        ends.iter().filter_map(|uri| Some(self.sources.granule(collection, uri, None).ok()?.1))
    }
}
