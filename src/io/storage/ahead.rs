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
/// With half of this, remote events lose ranges before they read them, and take twice as long on an object store.
const MOST_BYTES: usize = 128 << 20;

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
}

struct Cache {
    entries: LruCache<Key, Entry>,
    bytes: usize,
    lease: Lease,
}

impl Default for Cache {
    fn default() -> Self {
        let lease = Context::with(|context| context.lease(Purpose::Fetched));
        Self { entries: LruCache::unbounded(), bytes: 0, lease }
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
    joint: Option<Started<Option<Vec<Bytes>>>>,
    nth: usize,
    request: impl FnOnce() -> BoxFuture<'static, Result<Option<Bytes>>> + Send + 'static,
) -> Fetch {
    let Some(joint) = joint else { return start(request()) };
    detached(async move {
        let bytes = match joint.await? {
            Some(mut parts) => Some(parts.swap_remove(nth)),
            None => in_turn(request()).await?,
        };
        Ok((bytes, Instant::now()))
    })
}

pub fn ready(bytes: Bytes) -> Fetch {
    futures::future::ready(Ok((Some(bytes), Instant::now()))).boxed().shared()
}

/// Whether `key` is here or on its way. If so, it is kept longer.
pub fn expects(key: &Key) -> bool {
    cache().lock().entries.get(key).is_some()
}

/// Keeps `part` of what `fetch` will give, which takes about `bytes`.
pub fn keep(key: Key, fetch: Fetch, part: Option<Range<usize>>, bytes: usize) {
    let shared = cache();
    let cache = &mut *shared.lock();
    cache.bytes += bytes;
    cache.bytes -= cache.entries.put(key, Entry { fetch, part, bytes }).map_or(0, |old| old.bytes);
    while cache.bytes > MOST_BYTES || !cache.lease.try_resize(cache.bytes) {
        cache.bytes -= cache.entries.pop_lru().map_or(cache.bytes, |(_, oldest)| oldest.bytes);
    }
}

/// Waits for what was kept under `key`. `None` if nothing was, or if it failed and should be asked for again.
pub fn take(key: &Key) -> Option<Answer> {
    let entry = {
        let shared = cache();
        let cache = &mut *shared.lock();
        let entry = cache.entries.get(key)?.clone();
        // An object may be written again, so this copy serves once.
        if let Key::Object(..) | Key::Part(..) = key {
            cache.bytes -= cache.entries.pop(key).map_or(0, |entry| entry.bytes);
            cache.lease.resize(cache.bytes);
        }
        entry
    };
    let (bytes, came) = net::wait(entry.fetch).ok()?;
    Some((bytes.map(|bytes| entry.part.map_or(bytes.clone(), |part| bytes.slice(part))), came))
}
