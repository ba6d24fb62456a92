//! The fingerprints of a run's inputs.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::base::Result;
use crate::io::storage::Readings;
use crate::io::{Reach, Uri};

/// The fingerprint of each input, from when a run first looked at it.
#[derive(Default)]
pub struct Stamps {
    /// Where masks were saved for workers. They are made anew by each run, and are no input.
    made: Option<Uri>,
    known: Mutex<HashMap<Uri, Option<String>>>,
    /// Of the collections that are needed whole.
    pub(super) records: OnceLock<Result<Option<String>>>,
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
        if uri.as_path().is_some() || uri.is_named_as_store() {
            return self.of(uri, reach).and_then(|_| open(reach));
        }
        let readings = Arc::<Readings>::default();
        let opened = open(&reach.noting_in(&readings))?;
        if let Some(fingerprint) = readings.fingerprint_of(uri) {
            self.known.lock().entry(uri.clone()).or_insert(Some(fingerprint));
        }
        Ok(opened)
    }

    pub(super) fn forget(&self, uri: &Uri) {
        self.known.lock().remove(uri);
    }

    pub(super) fn is_made(&self, uri: &Uri) -> bool {
        self.made.as_ref().is_some_and(|made| uri.to_string().starts_with(&format!("{made}/")))
    }

    pub(super) fn line(&self, uri: &Uri, reach: &Reach) -> Result<Option<String>> {
        if self.is_made(uri) {
            return Ok(Some(String::new()));
        }
        Ok(self.of(uri, reach)?.map(|fingerprint| format!("{} {fingerprint}\n", uri.name())))
    }
}
