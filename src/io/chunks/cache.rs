//! A context's cache of decompressed chunks. Threads that want the same chunk wait for one decoding.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lru::LruCache;
use parking_lot::Mutex;

use crate::base::context::{Context, room_for};
use crate::base::lease::{Lease, Purpose};
use crate::base::{Result, pool};
use crate::field::Values;
use crate::raw::Chunk;

/// An array's id, and the number of one of its chunks.
pub type Key = (usize, usize);

/// A number that no other array has.
pub fn new_array_id() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// The most that ordinary chunks take. More would not stay in the processor's caches or be read again.
const USUAL_BYTES: usize = 48 << 20;
/// Large chunks get more room: this many for each worker.
const CHUNKS_PER_WORKER: usize = 4;
/// What an entry costs besides its cells.
const ENTRY_BYTES: usize = 200;

/// Locked while its chunk is being decoded.
type Slot<T> = Arc<Mutex<Option<Arc<T>>>>;

struct Slots<T> {
    /// Each slot, and the bytes counted for it.
    all: LruCache<Key, (Slot<T>, usize)>,
    bytes: usize,
    lease: Lease,
}

pub struct ChunkCache<T = Chunk>(Mutex<Slots<T>>);

impl<T> Default for ChunkCache<T> {
    fn default() -> Self {
        let lease = Context::with(|context| context.lease(Purpose::Chunks));
        Self(Mutex::new(Slots { all: LruCache::unbounded(), bytes: 0, lease }))
    }
}

impl<T: Cached> ChunkCache<T> {
    pub fn current() -> Arc<Self> {
        Context::with(Context::cache)
    }

    pub fn holds(&self, key: Key) -> bool {
        self.0.lock().all.contains(&key)
    }

    pub fn get_or_decode(&self, key: Key, decode: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let slot = self.0.lock().all.get_or_insert(key, Default::default).0.clone();
        let mut content = slot.lock();
        if let Some(chunk) = &*content {
            return Ok(chunk.clone());
        }
        let chunk = Arc::new(decode().inspect_err(|_| self.0.lock().remove(key))?);
        *content = Some(chunk.clone());
        self.0.lock().admit(key, slot.clone(), ENTRY_BYTES + chunk.weight());
        Ok(chunk)
    }
}

pub trait Cached: Sized + Send + Sync + 'static {
    /// The bytes that it takes.
    fn weight(&self) -> usize;

    /// What is done with one that has left the cache.
    fn retire(self) {}
}

impl Cached for Chunk {
    fn weight(&self) -> usize {
        match self {
            Self::Plain(bytes) | Self::Shuffled(bytes) | Self::Filled(bytes) => bytes.capacity(),
            Self::Texts(texts) => texts.iter().map(|text| text.len() + 2 * size_of_val(text)).sum(),
        }
    }

    fn retire(self) {
        super::spare::recycle(self);
    }
}

impl Cached for Values {
    fn weight(&self) -> usize {
        self.bytes()
    }
}

impl<T: Cached> Slots<T> {
    fn remove(&mut self, key: Key) {
        self.bytes -= self.all.pop(&key).map_or(0, |(_, bytes)| bytes);
    }

    /// The newest chunk stays, whatever its size.
    fn admit(&mut self, key: Key, slot: Slot<T>, bytes: usize) {
        self.bytes += bytes;
        self.bytes -= self.all.put(key, (slot, bytes)).map_or(0, |(_, before)| before);
        let useful = USUAL_BYTES.min(room_for(Purpose::Chunks) / 2).max(bytes * CHUNKS_PER_WORKER * pool::threads());
        while (self.bytes > useful || !self.lease.try_resize(self.bytes)) && self.all.len() > 1 {
            let Some((_, (oldest, freed))) = self.all.pop_lru() else { break };
            self.bytes -= freed;
            let unshared = Arc::into_inner(oldest).and_then(Mutex::into_inner).and_then(Arc::into_inner);
            unshared.into_iter().for_each(T::retire);
        }
        self.lease.resize(self.bytes);
    }
}
