//! Zarr, versions 2 and 3. The metadata is read here, and `zarrs` runs the codecs.

mod adapter;
mod array;
pub mod control;
mod decoders;
mod delta;
mod element;
mod held;
pub mod json;
mod metadata;
mod snapshot;

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

pub use array::Array;
pub use metadata::{Metadata, Version, key, without};
pub use snapshot::Snapshot;

use super::raw::{DEEPEST_GROUP, MOST_MEMBERS};
use super::storage::{Store, unless_forbidden};
use crate::base::memory::Bytes;
use crate::base::{ErrorKind, Result, Within, bail, budget, error, pool};

/// Consolidated metadata holds that of every array.
const LARGEST_DOCUMENT: usize = 128 << 20;
/// About what a value in a document takes, with the copies that are made of it.
const VALUE_BYTES: usize = 256;

/// The groups and arrays of one store.
#[derive(Clone)]
pub struct Hierarchy {
    pub store: Arc<dyn Store>,
    pub version: Version,
}

/// A group's own metadata and that of its arrays.
pub struct Group {
    pub metadata: Metadata,
    pub arrays: IndexMap<String, Metadata>,
}

impl Hierarchy {
    /// `None` if the store's root has no Zarr metadata.
    pub fn detect(store: Arc<dyn Store>) -> Result<Option<Self>> {
        // A first write that is decided may have no document yet.
        let signs = [
            ("zarr.json", Version::V3),
            (".zgroup", Version::V2),
            (".zarray", Version::V2),
            (control::INTENT, Version::V3),
        ];
        let mut refusal = None;
        for (name, version) in signs {
            match store.stat(name) {
                Ok(Some(_)) => return Ok(Some(Self { store, version })),
                Err(cause) if cause.kind() == ErrorKind::Forbidden => refusal = refusal.or(Some(cause)),
                outcome => drop(outcome?),
            }
        }
        refusal.map_or(Ok(None), Err)
    }

    /// Where a server forbids what it lacks, the consolidated copy tells whether a document of version 2 is there.
    fn stored_document(&self, key: &str) -> Result<Option<bytes::Bytes>> {
        const COPY: &str = ".zmetadata";
        match self.store.get(key) {
            found if key == COPY => unless_forbidden(found),
            Err(cause) if cause.kind() == ErrorKind::Forbidden && self.version == Version::V2 => {
                let copy = self.document(COPY)?.ok_or_else(|| cause.clone())?;
                if copy["metadata"].get(key).is_some() { Err(cause) } else { Ok(None) }
            }
            found => found,
        }
    }

    pub fn document(&self, key: &str) -> Result<Option<Value>> {
        let parse = |bytes: &[u8]| {
            if bytes.len() > LARGEST_DOCUMENT {
                bail!("the metadata is over the limit of {}", Bytes(LARGEST_DOCUMENT));
            }
            budget::reserve(VALUE_BYTES * bytes.iter().filter(|byte| b",[{".contains(byte)).count())?;
            json::parse(bytes)
        };
        self.stored_document(key)?.map(|bytes| parse(&bytes).within(|| self.store.uri().join(key))).transpose()
    }

    pub fn node(&self, path: &str) -> Result<Option<Metadata>> {
        Metadata::read(self.version, path, |key| self.document(key))
    }

    /// The nodes directly below `path`, each by its own metadata, since a consolidated copy may be stale.
    pub fn children(&self, path: &str) -> Result<IndexMap<String, Metadata>> {
        let listed = self.store.can_list().then(|| self.store.children(path)).transpose();
        let mut names = match listed {
            Err(cause) if cause.kind() == ErrorKind::Forbidden => {
                self.consolidated_children(path).map_err(|_| cause)?
            }
            listed => listed?.map_or_else(|| self.consolidated_children(path), |listed| Ok(listed.folders))?,
        };
        names.retain(|name| !name.is_empty() && !name.starts_with('.'));
        let read = |name: &String| Ok(self.node(&key(path, name))?.map(|node| (name.clone(), node)));
        let nodes = if self.store.is_remote() {
            pool::map_waiting(&names, read)?
        } else {
            names.iter().map(read).collect::<Result<_>>()?
        };
        Ok(nodes.into_iter().flatten().collect())
    }

    fn consolidated_children(&self, path: &str) -> Result<Vec<String>> {
        let (name, pointer) = match self.version {
            Version::V3 => ("zarr.json", "/consolidated_metadata/metadata"),
            Version::V2 => (".zmetadata", "/metadata"),
        };
        let document = self.document(name)?.unwrap_or_default();
        let listed = document.pointer(pointer).and_then(Value::as_object).ok_or_else(|| {
            error!("a web server cannot list a store's arrays").help("consolidate the store's metadata, or use s3://")
        })?;
        let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
        let names = listed.keys().filter_map(|key| key.strip_prefix(&prefix)?.split('/').next());
        Ok(names.map(str::to_owned).collect::<indexmap::IndexSet<_>>().into_iter().collect())
    }

    /// Every node below `path`, by its path from the root.
    pub fn descendants(&self, path: &str) -> Result<IndexMap<String, Metadata>> {
        let mut found = IndexMap::new();
        self.gather(path, &mut found).map(|()| found)
    }

    fn gather(&self, path: &str, found: &mut IndexMap<String, Metadata>) -> Result<()> {
        budget::checkpoint()?;
        if path.split('/').count() > DEEPEST_GROUP {
            let error = error!("its groups nest more than {DEEPEST_GROUP} levels deep");
            return Err(error.help(format_args!("look for a link that leads in a circle, along {path}")));
        }
        for (name, node) in self.children(path)? {
            let below = key(path, &name);
            let is_group = !node.is_array();
            found.insert(below.clone(), node);
            if found.len() > MOST_MEMBERS {
                bail!("it has more than {MOST_MEMBERS} groups and variables");
            }
            if is_group {
                self.gather(&below, found)?;
            }
        }
        Ok(())
    }

    /// The group at `path`.
    pub fn group(&self, path: &str) -> Result<Option<Group>> {
        let Some(metadata) = self.node(path)? else { return Ok(None) };
        if metadata.is_array() {
            return Err(error!("this is a Zarr array, not a group").help("open the group that holds it"));
        }
        let mut arrays = self.children(path)?;
        arrays.retain(|_, node| node.is_array());
        Ok(Some(Group { metadata, arrays }))
    }
}
