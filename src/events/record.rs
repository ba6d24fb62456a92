//! A collection's whole record, for derived variables that reduce over time. Events share it, and so its means.

use std::collections::HashSet;

use parking_lot::Mutex;

use super::collection::{Assembly, Collection};
use super::event::Input;
use super::find::Archive;
use super::mask::Mask;
use super::sources::Sources;
use crate::base::{ErrorKind, Result, error};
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
    pub fn open(sources: &Sources, collection: &Collection) -> Result<Self> {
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
            let Ok((times, calendar)) = assembly.times() else { return false };
            first
                .iter()
                .all(|time| time.in_calendar(calendar).is_ok_and(|it| times.binary_search(&it.micros()).is_ok()))
        };
        let fits = |known: &&Result<Assembly>| collection.frequency().is_none() || known.as_ref().map_or(true, has_bin);
        let known = || self.assemblies.lock().iter().find(fits).cloned();
        if let Some(assembly) = known() {
            return assembly?.cut(mask);
        }
        // No lock is held here, since a script may use the pool. Of several that are made at once, the first is shared.
        let made = collection.assemble_record(&self.granules, first);
        let lacks_step = made.as_ref().map_or_else(|error| error.kind() == ErrorKind::NoData, |made| !has_bin(made));
        if !lacks_step {
            self.assemblies.lock().push(made.clone());
        }
        known().unwrap_or(made)?.cut(mask)
    }
}
