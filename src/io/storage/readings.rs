//! Which inputs a piece of work has read, and the fingerprints that tell later whether they have changed.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::{Reach, Stat, Store, local};
use crate::Uri;
use crate::base::grants::Access;
use crate::base::{Result, budget, digest, pool};

/// A remote store with more objects than this is not listed, since that may take hours.
const MOST_SURVEYED: usize = 50_000;
const DOCUMENTS: [&str; 4] = ["zarr.json", ".zmetadata", ".zarray", ".zattrs"];
/// rhain and Icechunk change one of these with every write.
const LEDGERS: [&str; 3] = [".rhain/store.json", "repo", "branch.main/ref.json"];

/// What is taken of another program's store that cannot be listed.
#[derive(Clone, Copy, PartialEq)]
enum Unlisted {
    Nothing,
    Documents,
}

/// By place. `None` is an input of which nothing can be told, and so counts as changed.
pub type Fingerprints = BTreeMap<String, Option<String>>;

/// Each input by its real place. A file's fingerprint is taken as it is opened, so that a later change shows.
#[derive(Debug, Default)]
pub struct Readings {
    noted: Mutex<IndexMap<Uri, Option<String>>>,
    /// Those that were found to have none, which may have taken long.
    untold: Mutex<HashSet<Uri>>,
}

impl Stat {
    pub(super) fn fingerprint(&self, is_remote: bool) -> Option<String> {
        // An upload of the same bytes is no change, and a local file's version misses one that keeps its date.
        let detail = if is_remote { self.size } else { self.changed as u64 };
        (!self.version.0.is_empty()).then(|| format!("{}+{detail:x}", self.version.0))
    }
}

impl Readings {
    pub fn note(&self, uri: &Uri) {
        self.keep(uri, uri.as_path().and_then(|path| local::stat(path).ok()??.fingerprint(false)));
    }

    pub(super) fn keep(&self, uri: &Uri, fingerprint: Option<String>) {
        self.noted.lock().entry(uri.real()).or_insert(fingerprint);
    }

    /// What the file at `uri` had when it was opened.
    pub fn fingerprint_of(&self, uri: &Uri) -> Option<String> {
        self.noted.lock().get(&uri.real()).cloned().flatten()
    }

    pub fn retain(&self, keeps: impl Fn(&Uri) -> bool) {
        self.noted.lock().retain(|uri, _| keeps(uri));
    }

    pub fn has(&self, uri: &Uri) -> bool {
        self.noted.lock().contains_key(&uri.real())
    }

    pub fn add(&self, other: &Self) {
        let more = other.noted.lock().clone();
        let mut own = self.noted.lock();
        more.into_iter().for_each(|(uri, fingerprint)| _ = own.entry(uri).or_insert(fingerprint));
    }

    /// Also gives what `work` alone has read.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> (T, Self) {
        let before = Self { noted: std::mem::take(&mut *self.noted.lock()).into(), ..Self::default() };
        let result = work();
        let during = Self { noted: self.noted.lock().clone().into(), ..Self::default() };
        self.add(&before);
        (result, during)
    }

    /// Those of the inputs that `counts`.
    pub fn fingerprints(&self, reach: &Reach, counts: impl Fn(&Uri) -> bool) -> Result<Fingerprints> {
        self.fingerprints_with(self, reach, counts)
    }

    /// The same. A store's takes long, so it is kept in `known`, for other work that reads the store.
    pub fn fingerprints_with(
        &self,
        known: &Self,
        reach: &Reach,
        counts: impl Fn(&Uri) -> bool,
    ) -> Result<Fingerprints> {
        let noted = self.noted.lock().clone();
        let complete = |(uri, own): (Uri, Option<String>)| {
            if let Some(fingerprint) = own.or_else(|| known.fingerprint_of(&uri)) {
                return Ok((uri.to_string(), Some(fingerprint)));
            }
            if known.untold.lock().contains(&uri) {
                return Ok((uri.to_string(), None));
            }
            let fingerprint = reach.fingerprint(&uri)?;
            known.untold.lock().extend(fingerprint.is_none().then(|| uri.clone()));
            known.noted.lock().insert(uri.clone(), fingerprint.clone());
            Ok((uri.to_string(), fingerprint))
        };
        noted.into_iter().filter(|(uri, _)| counts(uri)).map(complete).collect()
    }
}

/// The documents of a store's root and of what lies directly in it.
fn documents_of(store: &dyn Store) -> Result<Vec<(String, Stat)>> {
    let folders = if store.can_list() { store.children("")?.folders } else { Vec::new() };
    let prefixes = [String::new()].into_iter().chain(folders.into_iter().map(|folder| folder + "/"));
    let below = |prefix: String| DOCUMENTS.iter().chain(&LEDGERS).map(move |name| format!("{prefix}{name}"));
    let keys: Vec<String> = prefixes.flat_map(below).collect();
    let stats = pool::map_waiting(&keys, |key| store.stat(key))?;
    Ok(keys.into_iter().zip(stats).filter_map(|(key, stat)| Some((key, stat?))).collect())
}

/// `None` if it cannot be listed.
fn survey(store: &dyn Store) -> Result<Option<Vec<(String, Stat)>>> {
    store.survey(if store.is_remote() { MOST_SURVEYED } else { usize::MAX })
}

fn fingerprint_of(store: &dyn Store, unlisted: Unlisted) -> Result<Option<String>> {
    let is_remote = store.is_remote();
    let is_store = is_remote && store.uri().is_named_as_store();
    if !is_store && let Some(file) = store.stat("")? {
        return Ok(file.fingerprint(is_remote));
    }
    let listed = survey(store)?;
    let is_listed = listed.is_some();
    let objects = listed.map_or_else(|| documents_of(store), Ok)?;
    let has_ledger = || objects.iter().any(|(key, _)| LEDGERS.contains(&key.as_str()));
    if !is_listed && unlisted == Unlisted::Nothing && !has_ledger() {
        return Ok(None);
    }
    let each = objects.iter().map(|(key, stat)| Some(format!("{key} {}\n", stat.fingerprint(is_remote)?)));
    let lines = each.collect::<Option<Vec<String>>>().filter(|lines| !lines.is_empty());
    Ok(lines.map(|lines| digest(lines.iter().map(String::as_str))))
}

impl Reach {
    /// Changes whenever the file or store at `uri` does. `None` if it is absent, or a change could not be told.
    pub fn fingerprint(&self, uri: &Uri) -> Result<Option<String>> {
        self.fingerprint_taking(Unlisted::Nothing, uri)
    }

    /// The same, but where a store cannot be listed it shows at least a change to the metadata.
    pub fn best_fingerprint(&self, uri: &Uri) -> Result<Option<String>> {
        self.fingerprint_taking(Unlisted::Documents, uri)
    }

    fn fingerprint_taking(&self, unlisted: Unlisted, uri: &Uri) -> Result<Option<String>> {
        let found = self.store(uri, Access::Read).and_then(|store| fingerprint_of(&*store, unlisted));
        budget::checkpoint().map(|()| found.ok().flatten())
    }

    /// When the file or store at `uri` last changed, in microseconds since 1970, if that can be told.
    pub fn last_change(&self, uri: &Uri) -> Option<i64> {
        let store = self.store(uri, Access::Read).ok()?;
        let of_store = || survey(&*store).ok()??.iter().map(|(_, stat)| stat.changed).max();
        store.stat("").ok()?.map(|file| file.changed).or_else(of_store)
    }

    /// The places whose fingerprints are no longer those of `earlier`.
    pub fn changed_since<'a>(&self, earlier: &'a Fingerprints) -> Result<Vec<&'a str>> {
        let earlier = Vec::from_iter(earlier);
        let is_same = |(place, then): &(&String, &Option<String>)| {
            Ok(then.is_some() && self.fingerprint(&Uri::parse(place)?)? == **then)
        };
        let is_remote = earlier.iter().any(|(place, _)| place.contains("://"));
        let same: Vec<bool> = match is_remote {
            true => pool::map_waiting(&earlier, is_same)?,
            false => earlier.iter().map(is_same).collect::<Result<_>>()?,
        };
        Ok(earlier.iter().zip(same).filter(|(_, same)| !same).map(|((place, _), _)| place.as_str()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_chunk_shows_in_a_large_local_store() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
        write("zarr.json", "{}");
        (0..MOST_SURVEYED).for_each(|nth| write(&nth.to_string(), ""));
        let fingerprint = || Reach::default().fingerprint(&folder.path().into()).unwrap().unwrap();
        let before = fingerprint();
        write("7", "other");
        assert_ne!(fingerprint(), before);
    }
}
