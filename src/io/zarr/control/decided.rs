//! A store as it will be once the write that has been decided is finished. Readers need not wait for that.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::Intent;
use crate::Uri;
use crate::base::{Result, bail};
use crate::storage::{Children, Stat, Store, Version};

enum Fate {
    Text(Bytes),
    /// It is under this key until it has been moved.
    Staged(String),
    Gone,
}

struct Decided {
    store: Arc<dyn Store>,
    fates: HashMap<String, Fate>,
}

/// `store` itself, unless it has an intent.
pub fn decided(store: &Arc<dyn Store>) -> Result<Arc<dyn Store>> {
    let Some(Intent { records, deletes, moves, documents, obsolete, .. }) = Intent::read(&**store)? else {
        return Ok(store.clone());
    };
    let gone = deletes.into_iter().chain(obsolete).map(|key| (key, Fate::Gone));
    let staged = moves.into_iter().map(|(from, to)| (to, Fate::Staged(from)));
    let texts = documents.into_iter().map(|(key, text, _)| (key, text)).chain(records);
    let fates = gone.chain(staged).chain(texts.map(|(key, text)| (key, Fate::Text(text.into())))).collect();
    Ok(Arc::new(Decided { store: store.clone(), fates }))
}

fn stat_of(text: &Bytes) -> Stat {
    Stat { size: text.len() as u64, version: Version(libdeflater::crc32(text).to_string()), changed: 0 }
}

impl Decided {
    /// Asks for the object wherever it is. `of_text` answers for a document.
    fn find<T>(
        &self,
        key: &str,
        of_text: impl FnOnce(&Bytes) -> Result<T>,
        ask: impl Fn(&str) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        match self.fates.get(key) {
            None => ask(key),
            Some(Fate::Text(text)) => of_text(text).map(Some),
            Some(Fate::Staged(from)) => ask(from)?.map_or_else(|| ask(key), |found| Ok(Some(found))),
            Some(Fate::Gone) => Ok(None),
        }
    }
}

impl Store for Decided {
    fn uri(&self) -> &Uri {
        self.store.uri()
    }

    fn stat(&self, key: &str) -> Result<Option<Stat>> {
        self.find(key, |text| Ok(stat_of(text)), |key| self.store.stat(key))
    }

    fn get_versioned(&self, key: &str) -> Result<Option<(Bytes, Stat)>> {
        self.find(key, |text| Ok((text.clone(), stat_of(text))), |key| self.store.get_versioned(key))
    }

    fn get_timed(&self, key: &str) -> Result<(Option<Bytes>, Instant)> {
        if self.fates.contains_key(key) { Ok((self.get(key)?, Instant::now())) } else { self.store.get_timed(key) }
    }

    fn get_ranges(&self, key: &str, ranges: &[Range<u64>]) -> Result<Option<Vec<Bytes>>> {
        self.find(key, |_| bail!("`{key}` is not a shard"), |key| self.store.get_ranges(key, ranges))
    }

    /// An array that is new need not have a folder yet. One that goes keeps its folder, without a document.
    fn children(&self, prefix: &str) -> Result<Children> {
        let mut children = self.store.children(prefix)?;
        let start = crate::zarr::key(prefix, "");
        let documents = self.fates.iter().filter(|(_, fate)| matches!(fate, Fate::Text(_)));
        let folders = documents.filter_map(|(key, _)| Some(key.strip_prefix(&start)?.split_once('/')?.0.to_owned()));
        children.folders.extend(folders);
        children.folders.sort();
        children.folders.dedup();
        Ok(children)
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.store.list(prefix)
    }

    fn prefetch(&self, mut keys: Vec<String>) {
        keys.retain(|key| !self.fates.contains_key(key));
        self.store.prefetch(keys);
    }

    fn is_remote(&self) -> bool {
        self.store.is_remote()
    }

    fn can_list(&self) -> bool {
        self.store.can_list()
    }
}
