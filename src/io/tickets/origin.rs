//! Where a source was opened, and whether its values are still the ones that were planned on.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use parking_lot::Mutex;

use super::changed;
use crate::base::workspace::Workspace;
use crate::base::{Result, digest_of, pool};
use crate::cf::Decoder;
use crate::plan::CellSource;
use crate::{OpenOptions, Uri, zarr};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Store,
    Repository,
    References,
}

/// How a group was opened.
pub struct Origin {
    /// As from any working directory.
    pub(crate) uris: Vec<Uri>,
    kind: Kind,
    pub(crate) options: OpenOptions,
    /// The fingerprints of the places that are watched, as they were first seen.
    seen: Mutex<HashMap<Uri, Option<String>>>,
}

impl Origin {
    pub(crate) fn new(uris: Vec<Uri>, kind: Kind, options: OpenOptions) -> Self {
        Self { uris, kind, options, seen: Mutex::default() }
    }

    fn first_seen(&self, place: &Uri) -> Result<Option<String>> {
        if let Some(known) = self.seen.lock().get(place) {
            return Ok(known.clone());
        }
        let now = self.options.reach.best_fingerprint(place)?;
        Ok(self.seen.lock().entry(place.clone()).or_insert(now).clone())
    }
}

/// A variable that another machine can open.
pub struct Sendable<'a> {
    pub(super) decoder: &'a Decoder,
    pub(super) origin: &'a Origin,
}

impl<'a> Sendable<'a> {
    /// `shares_files` says that the other machine has this one's paths, scratch files aside.
    pub fn of(source: &'a dyn CellSource, shares_files: bool) -> Option<Self> {
        let decoder = (source as &dyn Any).downcast_ref::<Decoder>()?;
        let origin = decoder.origin.as_deref()?;
        let is_shared = |path: &Path| shares_files && path.to_str().is_some() && !Workspace::is_temporary(path);
        origin.uris.iter().filter_map(Uri::as_path).all(is_shared).then_some(Self { decoder, origin })
    }

    /// The places at which a change could get past a worker. It checks an object's tag, and a chunk's checksum.
    fn watched(&self) -> Vec<Uri> {
        let Origin { uris, kind, .. } = self.origin;
        let has_checksums = || self.decoder.array.stamp().is_some_and(|stamp| stamp.content.is_some());
        match kind {
            Kind::File => uris.iter().filter(|uri| uri.as_path().is_some()).cloned().collect(),
            Kind::Store if !has_checksums() => {
                vec![uris[0].join(&zarr::key(&self.decoder.address.group, &self.decoder.name))]
            }
            Kind::References => uris.clone(),
            Kind::Store | Kind::Repository => Vec::new(),
        }
    }

    /// What tells its present values from any others, if anything does.
    pub fn state(&self) -> Result<Option<String>> {
        let Decoder { address, coding, array, .. } = self.decoder;
        let watched = self.watched().iter().map(|place| self.origin.first_seen(place)).collect::<Result<Vec<_>>>()?;
        let is_known = match self.origin.kind {
            Kind::File => address.fingerprint.is_some(),
            Kind::Store | Kind::Repository => true,
            // Nothing is known of the files that they lead to.
            Kind::References => false,
        };
        let stamp = array.stamp().map(|stamp| (stamp.version, stamp.content));
        Ok((is_known && !watched.contains(&None)).then(|| digest_of(&(address, coding, stamp, watched))))
    }

    /// Fails if one of `sources` has changed since its state was first taken. The `target` of a write is expected to.
    pub fn check_unchanged(sources: &[Self], target: Option<&Uri>) -> Result<()> {
        let target = target.map(Uri::real);
        let is_target =
            |source: &Self| source.origin.kind == Kind::Store && Some(source.origin.uris[0].real()) == target;
        let mut listed = HashSet::new();
        let mut places = Vec::new();
        for source @ Self { origin, .. } in sources.iter().filter(|source| !is_target(source)) {
            let is_new = |place: &Uri| listed.insert((std::ptr::from_ref(*origin), place.clone()));
            places.extend(source.watched().into_iter().filter(is_new).map(|place| (*origin, place)));
        }
        let check = |(origin, place): &(&Origin, Uri)| match origin.first_seen(place)? {
            then if then == origin.options.reach.best_fingerprint(place)? => Ok(()),
            _ => Err(changed(place)),
        };
        pool::map_waiting(&places, check).map(drop)
    }
}
