//! Bytes that are fetched before they are read, so that many requests are in flight at once.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::net;
use crate::base::context::Context;
use crate::base::forks::PerProcess;
use crate::base::lease::{Lease, Purpose};
use crate::base::{Result, error};

const MOST_IN_FLIGHT: usize = 192;
/// Bytes that nobody has read when this many more have been asked for are given up.
const MOST_AHEAD: usize = 128 << 20;
/// A file's head and ranges stay after they are read, since a neighbour in time may want them too.
const MOST_SPENT: usize = 16 << 20;

/// The bytes, or `None` for an absent object, and when the answer came.
pub type Answer = (Option<Bytes>, Instant);
pub type Fetch = Started<Answer>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    /// The first bytes of a file, by the file's id.
    Head(usize),
    Range(usize, Range<u64>),
    Object(usize, String),
    Part(usize, String, Range<u64>),
}

#[derive(Clone)]
struct Entry {
    fetch: Fetch,
    /// The part of the reply that the key stands for, if not all.
    part: Option<Range<usize>>,
    bytes: usize,
    /// How many have said that they will read it later, and have not yet.
    readers: usize,
    /// What the cache's `asked` was when it was last asked for.
    asked_at: usize,
}

/// Entries, of which the least recently used goes first.
struct Queue {
    entries: LruCache<Key, Entry>,
    bytes: usize,
}

impl Queue {
    fn new() -> Self {
        Self { entries: LruCache::unbounded(), bytes: 0 }
    }

    fn put(&mut self, key: Key, entry: Entry) {
        self.bytes += entry.bytes;
        self.bytes -= self.entries.put(key, entry).map_or(0, |old| old.bytes);
    }

    fn pop(&mut self, key: &Key) -> Option<Entry> {
        self.entries.pop(key).inspect(|entry| self.bytes -= entry.bytes)
    }

    fn drop_oldest(&mut self) -> bool {
        self.entries.pop_lru().inspect(|(_, entry)| self.bytes -= entry.bytes).is_some()
    }
}

/// What has been read never pushes out what has not, which would have to be fetched again, one range at a time.
struct Cache {
    awaited: Queue,
    spent: Queue,
    /// The bytes of all that has ever been awaited.
    asked: usize,
    lease: Lease,
}

impl Default for Cache {
    fn default() -> Self {
        let lease = Context::with(|context| context.lease(Purpose::Fetched));
        Self { awaited: Queue::new(), spent: Queue::new(), asked: 0, lease }
    }
}

impl Cache {
    fn add(&mut self, key: Key, entry: Entry) {
        self.asked += entry.bytes;
        self.awaited.put(key, Entry { asked_at: self.asked - entry.bytes, ..entry });
        self.trim();
    }

    fn expects(&mut self, key: &Key, readers: usize) -> bool {
        if let Some(entry) = self.awaited.entries.get_mut(key) {
            entry.readers += readers;
            entry.asked_at = self.asked - entry.bytes;
            return true;
        }
        self.spent.pop(key).map(|entry| self.add(key.clone(), Entry { readers, ..entry })).is_some()
    }

    fn take(&mut self, key: &Key) -> Option<Entry> {
        let Some(entry) = self.awaited.entries.peek_mut(key) else { return self.spent.entries.get(key).cloned() };
        if entry.readers > 1 {
            entry.readers -= 1;
            return Some(entry.clone());
        }
        let entry = self.awaited.pop(key)?;
        // An object may be written again, so a copy of one serves once.
        if matches!(key, Key::Head(_) | Key::Range(..)) {
            self.spent.put(key.clone(), entry.clone());
        }
        self.trim();
        Some(entry)
    }

    fn trim(&mut self) {
        while self.awaited.entries.peek_lru().is_some_and(|(_, oldest)| self.asked - oldest.asked_at > MOST_AHEAD) {
            self.awaited.drop_oldest();
        }
        while self.spent.bytes > MOST_SPENT {
            self.spent.drop_oldest();
        }
        while !self.lease.try_resize(self.awaited.bytes + self.spent.bytes) {
            _ = self.spent.drop_oldest() || self.awaited.drop_oldest();
        }
    }
}

fn cache() -> Arc<Mutex<Cache>> {
    Context::with(Context::cache)
}

pub fn new_id() -> usize {
    static NEXT: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
}

/// Work that is under way, whose result many may wait for.
pub type Started<T> = Shared<BoxFuture<'static, Result<T>>>;

fn detached<T: Clone + Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Started<T> {
    let task = net::runtime().map(|runtime| runtime.spawn(work));
    async { task?.await.map_err(|cause| error!("a request was lost: {cause}"))? }.boxed().shared()
}

async fn in_turn<T>(request: impl Future<Output = T>) -> T {
    static ROOM: PerProcess<Semaphore> = PerProcess::new();
    let _turn = ROOM.get(|| Semaphore::new(MOST_IN_FLIGHT)).acquire().await;
    request.await
}

/// Starts `request` as soon as there is room among those in flight.
pub fn spawn<T: Clone + Send + 'static>(request: impl Future<Output = Result<T>> + Send + 'static) -> Started<T> {
    detached(in_turn(request))
}

pub fn start(request: impl Future<Output = Result<Option<Bytes>>> + Send + 'static) -> Fetch {
    spawn(async { Ok((request.await?, Instant::now())) })
}

/// The same, unless a `joint` request brings these bytes as its part `nth`.
pub fn start_unless(
    joint: Option<Started<Option<Arc<[Bytes]>>>>,
    nth: usize,
    request: impl FnOnce() -> BoxFuture<'static, Result<Option<Bytes>>> + Send + 'static,
) -> Fetch {
    let Some(joint) = joint else { return start(request()) };
    detached(async move {
        let bytes = match joint.await? {
            Some(parts) => Some(parts[nth].clone()),
            None => in_turn(request()).await?,
        };
        Ok((bytes, Instant::now()))
    })
}

pub fn ready(bytes: Bytes) -> Fetch {
    futures::future::ready(Ok((Some(bytes), Instant::now()))).boxed().shared()
}

/// Whether `key` is here or on its way. If so, it is kept until it is read.
pub fn expects(key: &Key) -> bool {
    cache().lock().expects(key, 0)
}

/// The same, and it stays for the caller even if another reads it first.
pub fn reserve(key: &Key) -> bool {
    cache().lock().expects(key, 1)
}

/// Keeps `part` of what `fetch` will give, which takes about `bytes`.
pub fn keep(key: Key, fetch: Fetch, part: Option<Range<usize>>, bytes: usize) {
    cache().lock().add(key, Entry { fetch, part, bytes, readers: 1, asked_at: 0 });
}

/// Waits for what was kept under `key`. `None` if nothing was, or if it failed and should be asked for again.
pub fn take(key: &Key) -> Option<Answer> {
    let entry = cache().lock().take(key)?;
    let (bytes, came) = net::wait(entry.fetch).ok()?;
    Some((bytes.map(|bytes| entry.part.map_or(bytes.clone(), |part| bytes.slice(part))), came))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: usize = 1 << 20;

    fn key(nth: usize) -> Key {
        Key::Range(0, nth as u64..nth as u64 + 1)
    }

    fn entry() -> Entry {
        Entry { fetch: ready(Bytes::new()), part: None, bytes: MB, readers: 1, asked_at: 0 }
    }

    #[test]
    fn what_is_read_makes_room_and_what_is_awaited_stays() {
        let mut cache = Context::new(None, Some(4 << 30)).enter(Cache::default);
        (0..2).for_each(|nth| cache.add(key(nth), entry()));
        assert!(cache.expects(&key(1), 1) && cache.take(&key(1)).is_some());
        let mut read = |keys: Range<usize>| {
            for nth in keys {
                cache.add(key(nth), entry());
                assert!(cache.take(&key(nth)).is_some());
            }
            ([0, 1].map(|nth| cache.awaited.entries.contains(&key(nth))), cache.awaited.bytes + cache.spent.bytes)
        };

        assert_eq!(read(2..100), ([true; 2], 2 * MB + MOST_SPENT));
        assert_eq!(read(100..200), ([false; 2], MOST_SPENT));
    }
}
