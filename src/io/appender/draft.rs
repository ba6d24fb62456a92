//! A write that is not decided yet: where its chunks lie, and how they are discarded.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::chunks::Object;
use crate::base::{Result, budget, digest, pool};
use crate::storage::{DRAFT_PREFIX, Store};
use crate::zarr::control::{self, FORMAT, Intent, Seen, to_json};
use crate::zarr::key;

pub const DRAFT: &str = ".rhain/draft.json";
const STAGED: &str = ".rhain/staged";

pub fn seen(store: &dyn Store, key: &str) -> Result<Seen> {
    Ok(store.get(key)?.map(|bytes| libdeflater::crc32(&bytes)))
}

/// Does `work` on each item. On object storage, many go at once.
pub fn each<T: Sync>(store: &dyn Store, items: &[T], work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    if store.is_remote() { pool::map_waiting(items, work).map(drop) } else { items.iter().try_for_each(work) }
}

/// Removes what a local store's writers left half written in the folders of `keys`.
pub fn sweep<'a>(store: &dyn Store, keys: impl Iterator<Item = &'a str>) -> Result<()> {
    let folders: BTreeSet<&str> = keys.map(|key| key.rsplit_once('/').map_or("", |(folder, _)| folder)).collect();
    for folder in folders.into_iter().filter(|_| !store.is_remote()) {
        let names = store.children(folder)?.objects;
        let mut halves = names.iter().filter(|name| name.starts_with(DRAFT_PREFIX));
        halves.try_for_each(|name| store.delete(&key(folder, name)))?;
    }
    Ok(())
}

/// Tells one write's staged chunks from any other's, so that a reader of an earlier intent cannot find them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Staging(String);

impl Staging {
    /// Where the object for `key` waits until the write is decided.
    pub(super) fn key_for(&self, key: String, is_visible: bool) -> String {
        if is_visible { format!("{}-{}", self.fence(), &digest([key.as_str()])[..32]) } else { key }
    }

    /// While this is there, a fleet's workers may put chunks, and none that they have put is gone.
    pub(super) fn fence(&self) -> String {
        format!("{STAGED}/{}", self.0)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Draft {
    format: u32,
    /// By the key of each array's document, the chunks that go straight to their places, beyond what readers see.
    arrays: BTreeMap<String, (Seen, Vec<String>)>,
    #[serde(default)]
    pub staging: Staging,
    #[serde(default)]
    pub has_workers: bool,
    /// Equal for writes whose workers put the same bytes in the same places.
    #[serde(default)]
    identity: Option<String>,
}

impl Draft {
    /// For the store's run of this `number`.
    pub fn of(objects: &[Object], intent: &Intent, number: usize) -> Self {
        let before: HashMap<&String, Seen> = intent.documents.iter().map(|(key, _, before)| (key, *before)).collect();
        let mut arrays = BTreeMap::new();
        for object in objects.iter().filter(|object| !object.is_visible()) {
            let document = object.target.array.metadata.key(&object.target.path);
            let (_, keys) =
                arrays.entry(document).or_insert_with_key(|key| (before.get(key).copied().flatten(), Vec::new()));
            keys.push(object.key());
        }
        Self { format: FORMAT, arrays, staging: Staging(number.to_string()), has_workers: false, identity: None }
    }

    pub fn for_workers(self, identity: Option<String>) -> Self {
        let staging = Staging(format!("{}-{}", self.staging.0, uuid::Uuid::new_v4().simple()));
        Self { staging, has_workers: true, identity, ..self }
    }

    fn read(store: &dyn Store) -> Result<Option<Self>> {
        let draft = control::read::<Self>(store, DRAFT)?;
        draft.iter().try_for_each(|draft| control::check_format(draft.format)).map(|()| draft)
    }

    /// Records it in the store. If the store has kept a draft of the same write, that is taken up instead.
    pub fn begin(self, store: &dyn Store) -> Result<Self> {
        if !self.has_workers {
            return store.put(DRAFT, to_json(&self)?.into()).map(|()| self);
        }
        if let Some(kept) = Self::read(store)?
            && kept.identity.is_some()
            && (&kept.identity, &kept.arrays) == (&self.identity, &self.arrays)
            && store.stat(&kept.staging.fence())?.is_some()
        {
            return Ok(kept);
        }
        discard(store)?;
        store.put(DRAFT, to_json(&self)?.into())?;
        store.put(&self.staging.fence(), Default::default())?;
        store.flush().map(|()| self)
    }

    /// Lets no worker put more, and removes what killed ones have left.
    pub fn dismiss_workers(&self, store: &dyn Store) -> Result<()> {
        if !self.has_workers {
            return Ok(());
        }
        let fence = self.staging.fence();
        store.delete(&fence)?;
        sweep(store, self.arrays.values().flat_map(|(_, keys)| keys).chain([&fence]).map(String::as_str))
    }
}

/// Removes all that a write which was not decided has left.
pub fn discard(store: &dyn Store) -> Result<()> {
    /// For a put that had passed the fence.
    const GRACE: std::time::Duration = std::time::Duration::from_secs(1);
    budget::to_the_end(|| {
        let Some(draft) = Draft::read(store)? else { return Ok(()) };
        if draft.has_workers {
            store.delete(&draft.staging.fence())?;
            store.flush()?;
            std::thread::sleep(GRACE);
        }
        for (document, (before, keys)) in &draft.arrays {
            // If another program has grown the array since, these chunks are now its own.
            if seen(store, document)? == *before {
                sweep(store, keys.iter().map(String::as_str))?;
                each(store, keys, |key| store.delete(key))?;
            }
        }
        each(store, &store.list(STAGED)?, |key| store.delete(key))?;
        store.delete(DRAFT)
    })
}
