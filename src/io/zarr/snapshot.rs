//! One state of a store: its documents, with the checksums that belong to them.

use std::sync::Arc;

use super::control::{self, HEAD, Head};
use super::element::Element;
use super::{Array, Group, Hierarchy, Metadata, key};
use crate::base::{ErrorKind, Result, Within, error, log, pool, unknown};
use crate::raw::RawGroup;
use crate::storage::{Stat, unless_forbidden};

/// A reader gives up when this many commits in a row have overtaken it.
const MOST_TRIES: usize = 50;

pub struct Snapshot {
    /// As it will be once a write that has been decided is finished.
    pub hierarchy: Hierarchy,
    pub head: Head,
    /// The store as it is, and its head there.
    pub(super) live: Hierarchy,
    pub(super) head_stat: Option<Stat>,
}

impl Hierarchy {
    /// For the store's one writer. A reader needs [`Self::at_one_time`].
    pub fn snapshot(&self) -> Result<Snapshot> {
        let (bytes, head_stat) = unless_forbidden(self.store.get_versioned(HEAD))?.unzip();
        let store = control::decided(&self.store)?;
        let bytes = if Arc::ptr_eq(&store, &self.store) { bytes } else { store.get(HEAD)? };
        let head = bytes.map(|bytes| Head::parse(&*store, &bytes)).transpose()?.unwrap_or_default();
        Ok(Snapshot { hierarchy: Self { store, version: self.version }, head, live: self.clone(), head_stat })
    }

    /// Has `read` look at metadata, and look again if a commit began meanwhile.
    pub fn at_one_time<T>(&self, read: impl Fn(&Snapshot) -> Result<T>) -> Result<T> {
        for _ in 0..MOST_TRIES {
            let snapshot = self.snapshot()?;
            let outcome = read(&snapshot);
            if unless_forbidden(self.store.stat(HEAD))? == snapshot.head_stat {
                return outcome;
            }
        }
        Err(error!("it is being written too often to be read").help("try again").of_kind(ErrorKind::Busy))
    }

    pub fn open(&self, path: &str) -> Result<RawGroup> {
        self.at_one_time(|snapshot| match snapshot.hierarchy.group(path)? {
            Some(group) => snapshot.raw(path, &group),
            None => Err(unknown("group", path, snapshot.hierarchy.group_paths()?)),
        })
    }

    pub fn groups(&self) -> Result<Vec<String>> {
        self.at_one_time(|snapshot| snapshot.hierarchy.group_paths())
    }

    fn group_paths(&self) -> Result<Vec<String>> {
        Ok(self.descendants("")?.into_iter().filter(|(_, node)| !node.is_array()).map(|(path, _)| path).collect())
    }
}

impl Snapshot {
    /// An array that gives the chunks of this state, or fails.
    pub fn array(&self, path: &str, metadata: &Metadata) -> Result<Array> {
        Array::new(self.hierarchy.store.clone(), path, metadata.clone())?.held_at(self)
    }

    pub fn raw(&self, path: &str, group: &Group) -> Result<RawGroup> {
        let is_readable = |(name, metadata): &(&String, &Metadata)| {
            let warn =
                |cause: crate::base::Error| log::warn(cause.within(format_args!("the variable `{name}` is left out")));
            Element::of(metadata).map_err(warn).is_ok()
        };
        let arrays: Vec<_> = group.arrays.iter().filter(is_readable).collect();
        let raw = |(name, metadata): &(&String, &Metadata)| {
            let array = self.array(&key(path, name), metadata);
            array.and_then(|array| Arc::new(array).raw(name)).within(|| format!("variable `{name}`"))
        };
        let variables = match self.hierarchy.store.is_remote() {
            true => pool::map_waiting(&arrays, raw)?,
            false => arrays.iter().map(raw).collect::<Result<_>>()?,
        };
        let attrs = group.metadata.attrs().into_iter().map(|(name, value)| (name, value.into())).collect();
        Ok(RawGroup { variables, attrs, ..RawGroup::default() })
    }
}
