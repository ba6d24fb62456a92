//! Zarr, versions 2 and 3. The metadata is read here, and `zarrs` runs the codecs.

mod adapter;
mod array;
mod decoders;
mod element;
pub mod json;
mod metadata;
mod watched;

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use array::Array;
pub use metadata::{Metadata, Version, key};
pub use watched::replacement_key;

use self::watched::{Watch, Watched};
use super::raw::{DEEPEST_GROUP, MOST_MEMBERS, RawGroup};
use super::storage::Store;
use crate::base::memory::Bytes;
use crate::base::{Context, Result, bail, budget, error, log, pool, unknown};

/// The folder of a store's control files.
pub const CONTROL: &str = ".rhain";
/// The file that marks a group while rhain changes it.
pub const PENDING: &str = ".rhain-pending";
/// Consolidated metadata holds that of every array.
const LARGEST_DOCUMENT: usize = 128 << 20;
/// About what a value in a document takes, with the copies that are made of it.
const VALUE_BYTES: usize = 256;

/// What a reader needs to know of a write that has been decided but is not finished.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pending {
    /// Whether visible values change. If so, the group holds a mix of old and new.
    pub replaces: bool,
    /// The new metadata of arrays, by name. All of their chunks are in place.
    pub arrays: IndexMap<String, Value>,
}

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
        for (name, version) in [("zarr.json", Version::V3), (".zgroup", Version::V2), (".zarray", Version::V2)] {
            if store.stat(name)?.is_some() {
                return Ok(Some(Self { store, version }));
            }
        }
        Ok(None)
    }

    pub fn document(&self, key: &str) -> Result<Option<Value>> {
        let parse = |bytes: &[u8]| {
            if bytes.len() > LARGEST_DOCUMENT {
                bail!("the metadata is over the limit of {}", Bytes(LARGEST_DOCUMENT));
            }
            budget::reserve(VALUE_BYTES * bytes.iter().filter(|byte| b",[{".contains(byte)).count())?;
            json::parse(bytes)
        };
        self.store.get(key)?.map(|bytes| parse(&bytes).within(|| self.store.uri().join(key))).transpose()
    }

    pub fn node(&self, path: &str) -> Result<Option<Metadata>> {
        Metadata::read(self.version, path, |key| self.document(key))
    }

    /// The nodes directly below `path`, each by its own metadata, since a consolidated copy may be stale.
    pub fn children(&self, path: &str) -> Result<IndexMap<String, Metadata>> {
        let mut names = match self.store.can_list() {
            true => self.store.children(path)?.folders,
            false => self.consolidated_children(path)?,
        };
        names.retain(|name| !name.starts_with('.'));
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
            let (below, is_group) = (key(path, &name), !node.is_array());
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

    pub fn groups(&self) -> Result<Vec<String>> {
        Ok(self.descendants("")?.into_iter().filter(|(_, node)| !node.is_array()).map(|(path, _)| path).collect())
    }

    /// The group at `path`, as a reader should see it.
    pub fn group(&self, path: &str) -> Result<Option<Group>> {
        let Some(metadata) = self.node(path)? else { return Ok(None) };
        if metadata.is_array() {
            return Err(error!("this is a Zarr array, not a group").help("open the group that holds it"));
        }
        let mut arrays = self.children(path)?;
        arrays.retain(|_, node| node.is_array());
        if let Some(pending) = self.pending(path)? {
            arrays.extend(pending.arrays.into_iter().map(|(name, document)| (name, Metadata(document))));
        }
        Ok(Some(Group { metadata, arrays }))
    }

    /// The append that is under way in a group. A write that replaces values is an error.
    pub fn pending(&self, path: &str) -> Result<Option<Pending>> {
        let Some(pending) = self.document(&key(path, PENDING))? else { return Ok(None) };
        let pending: Pending = serde_json::from_value(pending).map_err(|cause| error!("{PENDING}: {cause}"))?;
        if pending.replaces {
            let help = "wait for it, or if it was killed, run the same write again to finish it";
            return Err(error!("a write that replaces values here is not finished").help(help));
        }
        Ok(Some(pending))
    }

    pub fn open(&self, path: &str) -> Result<RawGroup> {
        // On object storage, watching would double the requests.
        let watch = (!self.store.is_remote()).then(|| Watch::start(&self.store, path)).transpose()?;
        let Some(group) = self.group(path)? else { return Err(unknown("group", path, self.groups()?)) };
        let mut raw = self.raw(path, &group)?;
        for (variable, watch) in raw.variables.iter_mut().zip(watch.iter().cycle()) {
            variable.source = Arc::new(Watched(variable.source.clone(), watch.clone()));
        }
        Ok(raw)
    }

    pub fn raw(&self, path: &str, group: &Group) -> Result<RawGroup> {
        let mut variables = Vec::new();
        for (name, metadata) in &group.arrays {
            if let Err(cause) = element::Element::of(metadata) {
                log::warn(cause.within(format_args!("the variable `{name}` is left out")));
                continue;
            }
            let array = Array::new(self.store.clone(), &key(path, name), metadata.clone());
            variables.push(array.and_then(|array| Arc::new(array).raw(name)).within(|| format!("variable `{name}`"))?);
        }
        let attrs = group.metadata.attrs().into_iter().map(|(name, value)| (name, value.into())).collect();
        Ok(RawGroup { variables, attrs })
    }
}
