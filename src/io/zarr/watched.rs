//! Chunks of a local store that rhain may replace after it was opened, when old labels would meet new values.

use std::sync::Arc;

use super::CONTROL;
use crate::base::{Result, digest, error};
use crate::io::raw::{Chunk, ChunkSource};
use crate::io::storage::{Store, Version};

/// The control file that is written anew before any value of `group` is replaced. An append leaves it alone.
pub fn replacement_key(group: &str) -> String {
    format!("{CONTROL}/replaced/{}", &digest([group])[..16])
}

#[derive(Clone)]
pub struct Watch {
    store: Arc<dyn Store>,
    key: String,
    seen: Option<Version>,
}

impl Watch {
    /// Call this before the group's metadata is read.
    pub fn start(store: &Arc<dyn Store>, group: &str) -> Result<Self> {
        let key = replacement_key(group);
        Ok(Self { store: store.clone(), seen: store.stat(&key)?.map(|stat| stat.version), key })
    }
}

pub struct Watched(pub Arc<dyn ChunkSource>, pub Watch);

impl ChunkSource for Watched {
    fn read(&self, position: &[usize]) -> Result<Chunk> {
        let (chunk, Watch { store, key, seen }) = (self.0.read(position), &self.1);
        match store.stat(key)?.map(|stat| stat.version) == *seen {
            true => chunk,
            false => Err(error!("its values have been replaced since it was opened").help("open it again")),
        }
    }
}
