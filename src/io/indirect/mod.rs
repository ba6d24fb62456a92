//! Zarr stores whose chunks lie in other files: kerchunk's references, and the state of an Icechunk repository.

pub mod kerchunk;
mod parquet;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::base::grants::Access;
use crate::base::{Result, bail, error};
use crate::storage::{Children, Stat, Store, Version, check_within};
use crate::{Reach, Uri};

/// Where the bytes under a key are.
#[derive(Clone)]
pub enum Entry {
    Inline(Bytes),
    /// A part of an object, or all of it.
    Elsewhere {
        store: Arc<dyn Store>,
        key: String,
        range: Option<Range<u64>>,
    },
}

pub trait Directory: Send + Sync {
    const KEEPS_VERSIONS: bool = false;

    fn find(&self, key: &str) -> Result<Option<Entry>>;

    /// The keys of all documents.
    fn documents(&self) -> impl Iterator<Item = &str>;

    fn is_remote(&self) -> bool;
}

/// The files that references point at. Each is checked against the grants.
pub struct Targets {
    reach: Reach,
    opened: Mutex<HashMap<Uri, Arc<dyn Store>>>,
}

impl Targets {
    pub fn new(reach: &Reach) -> Self {
        Self { reach: reach.clone(), opened: Mutex::default() }
    }

    /// `check` sees the file when it is first needed.
    pub fn entry(
        &self,
        uri: &Uri,
        range: Option<Range<u64>>,
        check: impl FnOnce(&dyn Store) -> Result<()>,
    ) -> Result<Entry> {
        let known = self.opened.lock().get(uri).cloned();
        let store = match known {
            Some(store) => store,
            None => {
                let store = self.reach.store(uri, Access::Read)?;
                check(&*store)?;
                self.reach.note(uri);
                self.opened.lock().entry(uri.clone()).or_insert(store).clone()
            }
        };
        Ok(Entry::Elsewhere { store, key: String::new(), range })
    }
}

pub fn range_at(offset: u64, length: u64) -> Result<Range<u64>> {
    Ok(offset
        ..offset.checked_add(length).ok_or_else(|| error!("a reference to {length} bytes at {offset} is damaged"))?)
}

/// A chunk that is listed is never taken for one that was left out.
fn unless_lost<T>(found: Option<T>, store: &dyn Store, key: &str) -> Result<T> {
    found.ok_or_else(|| error!("a chunk is in {}, which is not there", store.uri().join(key)))
}

impl Entry {
    fn stat(&self) -> Result<Stat> {
        let (size, mark) = match self {
            Self::Inline(bytes) => (bytes.len() as u64, libdeflater::crc32(bytes)),
            Self::Elsewhere { store, key, range: Some(range) } => {
                let place = store.uri().absolute()?.join(key);
                (range.end - range.start, libdeflater::crc32(format!("{place} {range:?}").as_bytes()))
            }
            Self::Elsewhere { store, key, range: None } => return unless_lost(store.stat(key)?, &**store, key),
        };
        Ok(Stat { size, version: Version(format!("{size:x}-{mark:x}")), changed: 0 })
    }

    /// `size` is the entry's own.
    fn parts(&self, size: u64, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        ranges.iter().try_for_each(|part| check_within(size, part.start, part.end.wrapping_sub(part.start)))?;
        match self {
            Self::Inline(bytes) => {
                Ok(ranges.iter().map(|part| bytes.slice(part.start as usize..part.end as usize)).collect())
            }
            Self::Elsewhere { store, key, range } => {
                let start = range.as_ref().map_or(0, |range| range.start);
                let moved: Vec<_> = ranges.iter().map(|part| start + part.start..start + part.end).collect();
                unless_lost(store.get_ranges(key, &moved)?, &**store, key)
            }
        }
    }
}

/// It can only be read.
pub struct Indirect<D> {
    pub uri: Uri,
    pub directory: D,
}

impl<D: Directory> Store for Indirect<D> {
    fn uri(&self) -> &Uri {
        &self.uri
    }

    fn stat(&self, key: &str) -> Result<Option<Stat>> {
        self.directory.find(key)?.map(|entry| entry.stat()).transpose()
    }

    fn get_versioned(&self, key: &str) -> Result<Option<(Bytes, Stat)>> {
        let Some(entry) = self.directory.find(key)? else { return Ok(None) };
        let stat = entry.stat()?;
        Ok(entry.parts(stat.size, std::slice::from_ref(&(0..stat.size)))?.pop().map(|bytes| (bytes, stat)))
    }

    fn get_ranges(&self, key: &str, ranges: &[Range<u64>]) -> Result<Option<Vec<Bytes>>> {
        self.directory.find(key)?.map(|entry| entry.parts(entry.stat()?.size, ranges)).transpose()
    }

    fn children(&self, prefix: &str) -> Result<Children> {
        let start = crate::zarr::key(prefix, "");
        let folders = self.directory.documents().filter_map(|key| Some(key.strip_prefix(&start)?.split_once('/')?.0));
        let folders = BTreeSet::from_iter(folders).into_iter().map(str::to_owned).collect();
        Ok(Children { folders, objects: Vec::new() })
    }

    fn list(&self, _: &str) -> Result<Vec<String>> {
        bail!("internal error: the chunks of {} are not listed", self.uri)
    }

    fn is_remote(&self) -> bool {
        self.directory.is_remote()
    }

    fn keeps_versions(&self) -> bool {
        D::KEEPS_VERSIONS
    }

    fn is_indirect(&self) -> bool {
        true
    }

    fn prefetch(&self, keys: Vec<String>) {
        // A failure here comes again, and is reported, when the chunk is read.
        for entry in keys.iter().map_while(|key| self.directory.find(key).ok()).flatten() {
            if let Entry::Elsewhere { store, key, range: Some(range) } = entry {
                store.prefetch_range(&key, range);
            }
        }
    }
}
