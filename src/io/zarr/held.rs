//! Holding one version of an array: each chunk that is read belongs to the state that was opened, or the read fails.
//!
//! A chunk that meets its checksum needs no more. For any other, three objects must not have changed by the time it
//! came: the store's head, the array's document, and its first chunk. If one has, only an append lets the read go on.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use parking_lot::Mutex;

use super::control::{Checksums, Expected, HEAD};
use super::{Hierarchy, Metadata, Snapshot, json};
use crate::base::{Error, ErrorKind, Result, digest_of, error, pool};
use crate::raw::Stamp;
use crate::storage::{Stat, Store, unless_forbidden};

/// A read gives up when this many appends in a row have overtaken it.
const MOST_TRIES: usize = 50;

const LEFT_OUT_OR_FORBIDDEN: &str =
    "if the server says this of chunks that were left out, let it answer 404, or write the store with all its chunks";

pub struct Held {
    live: Hierarchy,
    path: String,
    first_key: String,
    opened: Metadata,
    is_sharded: bool,
    view: Mutex<Arc<View>>,
}

/// The array as it was opened, or as a later append left it.
struct View {
    store: Arc<dyn Store>,
    metadata: Metadata,
    epoch: Option<String>,
    checksums: Checksums,
    /// Whether rhain was the last to write its document.
    is_ours: bool,
    head: Option<Stat>,
    /// Of the document and the first chunk, unless checksums settle every read.
    stamps: Option<[Option<Stat>; 2]>,
    /// Nothing had changed by then.
    confirmed: Mutex<Instant>,
    /// The shards that have been checked, as they were then.
    shards: Mutex<HashMap<String, Option<Stat>>>,
}

fn replaced() -> Error {
    error!("the store has been replaced, changed or removed since it was opened").help("open it again")
}

impl View {
    fn of(snapshot: &Snapshot, path: &str, metadata: Metadata, first_key: &str, is_sharded: bool) -> Result<Self> {
        let store = snapshot.hierarchy.store.clone();
        let recorded = snapshot.head.checksums.get(path);
        let surviving = recorded.map(|sums| sums.surviving(&metadata)).transpose()?.flatten();
        let confirmed = Mutex::new(Instant::now());
        let mut stamps = None;
        if is_sharded || !surviving.as_ref().is_some_and(Checksums::are_exact) {
            let first = unless_forbidden(store.stat(first_key))?;
            let (bytes, document) = store.get_versioned(&metadata.key(path))?.ok_or_else(replaced)?;
            if !metadata.is_from(&json::parse(&bytes)?) {
                return Err(replaced());
            }
            stamps = Some([Some(document), first]);
        }
        let group = path.rsplit_once('/').map_or("", |(group, _)| group);
        Ok(Self {
            store,
            epoch: snapshot.head.epochs.get(group).cloned(),
            checksums: surviving.unwrap_or_default(),
            is_ours: recorded.is_some_and(|sums| sums.are_for(&metadata)),
            metadata,
            head: snapshot.head_stat.clone(),
            stamps,
            confirmed,
            shards: Mutex::default(),
        })
    }

    fn first_chunk(&self) -> Option<&Stat> {
        self.stamps.as_ref()?[1].as_ref()
    }
}

impl Held {
    pub fn new(
        snapshot: &Snapshot,
        path: &str,
        opened: &Metadata,
        first_key: String,
        is_sharded: bool,
    ) -> Result<Self> {
        let view = View::of(snapshot, path, opened.clone(), &first_key, is_sharded)?;
        let live = snapshot.live.clone();
        let path = path.to_owned();
        Ok(Self { live, path, first_key, opened: opened.clone(), is_sharded, view: Mutex::new(view.into()) })
    }

    pub fn stamp(&self) -> Stamp {
        let view = self.view.lock().clone();
        let is_exact = view.is_ours && view.epoch.is_some() && view.checksums.are_exact();
        let stats = view.stamps.iter().flatten().filter(|_| !is_exact);
        let versions = Vec::from_iter(stats.map(|stat| stat.as_ref().map(|stat| &stat.version.0)));
        let version = digest_of(&(view.metadata.without_shape(), &view.epoch, versions));
        Stamp { version, content: is_exact.then(|| digest_of(&view.checksums)) }
    }

    /// The whole chunk or shard at `position`.
    pub fn object(&self, position: &[usize], key: &str) -> Result<Option<Bytes>> {
        self.attempt(key, |view| {
            let expected = view.checksums.get(position);
            let (bytes, came) = match view.store.get_timed(key) {
                Err(cause) if cause.kind() != ErrorKind::Forbidden => return Err(cause),
                Err(_) if expected.is_absent() => (None, Instant::now()),
                outcome => outcome.map_err(|cause| cause.help(LEFT_OUT_OR_FORBIDDEN))?,
            };
            expected.check(bytes.as_deref())?;
            Ok((expected.is_exact() || self.was_current(view, came)?).then_some(bytes))
        })
    }

    /// Has `read` take a part of the shard at `position`. Unless the parts `check_themselves`, all of it is read once.
    pub fn in_shard<T>(
        &self,
        position: &[usize],
        key: &str,
        check_themselves: bool,
        read: impl Fn() -> Result<T>,
    ) -> Result<T> {
        self.attempt(key, |view| {
            let known = view.shards.lock().get(key).cloned();
            let before = match known {
                Some(stat) => stat,
                None => {
                    let stat = check_shard(&*view.store, key, view.checksums.get(position), check_themselves)?;
                    if !self.was_current(view, Instant::now())? {
                        return Ok(None);
                    }
                    view.shards.lock().insert(key.to_owned(), stat.clone());
                    stat
                }
            };
            let part = read();
            if view.store.stat(key)? == before { part.map(Some) } else { Ok(None) }
        })
    }

    /// `read` gives `None` if its view is out of date. Damage counts only if it is seen again, with no commit between.
    fn attempt<T>(&self, key: &str, read: impl Fn(&View) -> Result<Option<T>>) -> Result<T> {
        let mut faulted_at = None;
        for _ in 0..MOST_TRIES {
            let view = self.view.lock().clone();
            match read(&view) {
                Ok(Some(found)) => return Ok(found),
                Ok(None) => self.look_again(&view)?,
                Err(fault) if fault.kind() == ErrorKind::Damaged => {
                    self.look_again(&view)?;
                    let head = self.view.lock().head.clone();
                    if head == view.head && faulted_at.replace(head.clone()) == Some(head) {
                        return Err(self.with_ways_out(fault, key));
                    }
                }
                Err(failure) => return Err(failure),
            }
        }
        Err(replaced())
    }

    fn with_ways_out(&self, fault: Error, key: &str) -> Error {
        let store = self.live.store.uri();
        fault
            .within(format_args!("the chunk {key}"))
            .help("restore it from a copy, or ingest its inputs again with --option repair=true")
            .help(format_args!("if another program changed it on purpose, run `rhain verify --accept {store}`"))
    }

    /// Whether nothing had changed at `time`. One look answers for all that came before it.
    fn was_current(&self, view: &View, time: Instant) -> Result<bool> {
        let Some([document, first]) = &view.stamps else { return Ok(true) };
        let mut confirmed = view.confirmed.lock();
        if *confirmed >= time {
            return Ok(true);
        }
        let now = Instant::now();
        let document_key = view.metadata.key(&self.path);
        let watched = [
            (&self.live.store, HEAD, &view.head),
            (&view.store, &document_key, document),
            (&view.store, &self.first_key, first),
        ];
        let is_same = |(store, key, then): &(&Arc<dyn Store>, &str, &Option<Stat>)| {
            Ok(unless_forbidden(store.stat(key))? == **then)
        };
        let same = match view.store.is_remote() {
            true => pool::map_waiting(&watched, is_same)?,
            false => watched.iter().map(is_same).collect::<Result<_>>()?,
        };
        if same.contains(&false) {
            return Ok(false);
        }
        *confirmed = now;
        Ok(true)
    }

    /// Moves on from `old` to the array as it is now, if that has at most grown.
    fn look_again(&self, old: &View) -> Result<()> {
        let new = self.live.at_one_time(|snapshot| {
            let metadata = snapshot.hierarchy.node(&self.path)?.filter(Metadata::is_array).ok_or_else(replaced)?;
            View::of(snapshot, &self.path, metadata, &self.first_key, self.is_sharded)
        })?;
        let is_untouched = new.head == old.head && new.stamps == old.stamps && new.metadata == old.metadata;
        let is_our_append = new.is_ours && new.epoch.is_some() && new.metadata.differs_only_in_shape(&self.opened);
        let is_other_append = new.first_chunk().is_some() && new.first_chunk() == old.first_chunk();
        let has_shrunk = new.metadata.shape()?.iter().zip(self.opened.shape()?).any(|(now, then)| *now < then);
        if new.epoch != old.epoch || has_shrunk || !(is_untouched || is_our_append || is_other_append) {
            return Err(replaced());
        }
        *self.view.lock() = new.into();
        Ok(())
    }
}

fn check_shard(store: &dyn Store, key: &str, expected: Expected, parts_check_themselves: bool) -> Result<Option<Stat>> {
    if parts_check_themselves || !expected.is_exact() {
        let stat = store.stat(key)?;
        return expected.check_presence(stat.is_some()).map(|()| stat);
    }
    let (bytes, stat) = store.get_versioned(key)?.unzip();
    expected.check(bytes.as_deref()).map(|()| stat)
}
