//! The one cache of decompressed chunks. Threads that want the same chunk wait for one decoding.

use std::sync::{Arc, LazyLock};

use lru::LruCache;
use parking_lot::Mutex;

use crate::base::{Result, memory, pool};
use crate::raw::Chunk;

/// An array's id, and the number of one of its chunks.
pub type Key = (usize, usize);

/// The most that ordinary chunks take. More would not stay in the processor's caches or be read again.
const USUAL_BYTES: usize = 48 << 20;
/// Large chunks get more room: this many for each worker.
const CHUNKS_PER_WORKER: usize = 4;
/// What an entry costs besides its cells.
const ENTRY_BYTES: usize = 200;

/// Locked while its chunk is being decoded.
type Slot = Arc<Mutex<Option<Arc<Chunk>>>>;

struct Cache {
    /// Each slot, and the bytes counted for it.
    slots: LruCache<Key, (Slot, usize)>,
    bytes: usize,
}

static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(|| Mutex::new(Cache { slots: LruCache::unbounded(), bytes: 0 }));

pub fn holds(key: Key) -> bool {
    CACHE.lock().slots.contains(&key)
}

pub fn get_or_decode(key: Key, decode: impl FnOnce() -> Result<Chunk>) -> Result<Arc<Chunk>> {
    let slot = CACHE.lock().slots.get_or_insert(key, Default::default).0.clone();
    let mut content = slot.lock();
    if let Some(chunk) = &*content {
        return Ok(chunk.clone());
    }
    let chunk = Arc::new(decode().inspect_err(|_| CACHE.lock().remove(key))?);
    *content = Some(chunk.clone());
    CACHE.lock().admit(key, slot.clone(), weight(&chunk));
    Ok(chunk)
}

fn weight(chunk: &Chunk) -> usize {
    ENTRY_BYTES
        + match chunk {
            Chunk::Plain(bytes) | Chunk::Shuffled(bytes) | Chunk::Filled(bytes) => bytes.capacity(),
            Chunk::Texts(texts) => texts.iter().map(|text| text.len() + 2 * size_of_val(text)).sum(),
        }
}

impl Cache {
    fn remove(&mut self, key: Key) {
        self.bytes -= self.slots.pop(&key).map_or(0, |(_, bytes)| bytes);
    }

    fn admit(&mut self, key: Key, slot: Slot, bytes: usize) {
        self.bytes += bytes;
        self.bytes -= self.slots.put(key, (slot, bytes)).map_or(0, |(_, before)| before);
        let for_large_chunks = (bytes * CHUNKS_PER_WORKER * pool::threads()).min(memory::limit() / 4);
        let capacity = USUAL_BYTES.min(memory::limit() / 8).max(for_large_chunks).max(bytes);
        while self.bytes > capacity
            && let Some((_, (_, freed))) = self.slots.pop_lru()
        {
            self.bytes -= freed;
        }
    }
}
