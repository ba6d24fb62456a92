//! A remote file, read by byte range, or from one download if that is all that will do.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{FutureExt, TryFutureExt};
use lru::LruCache;
use parking_lot::{Mutex, MutexGuard};
use reqwest::StatusCode;

use super::ahead::{self, Key};
use super::multirange::{self, Multirange};
use super::refusal::Refusal;
use super::remote::{Object, RemoteStore, failure};
use super::{ByteSource, Stat, changed, check_within, net};
use crate::base::files::Draft;
use crate::base::forks::PerProcess;
use crate::base::memory;
use crate::base::unix::FileExt;
use crate::base::workspace::Workspace;
use crate::base::{Result, bail, together};

/// The first request takes this much, which is all the metadata of most files and the whole of a mask.
const HEAD_BYTES: u64 = 128 << 10;
/// Ranges this close share a request, up to the size below.
const GAP_BYTES: u64 = 8 << 10;
const REQUEST_BYTES: u64 = 8 << 20;

type Download = Arc<Mutex<Option<Arc<Draft>>>>;

/// Whole copies by the file's id, with their sizes.
fn downloads() -> MutexGuard<'static, LruCache<usize, (Download, u64)>> {
    static DOWNLOADS: PerProcess<Mutex<LruCache<usize, (Download, u64)>>> = PerProcess::new();
    DOWNLOADS.get(|| LruCache::unbounded().into()).lock()
}

/// The disk that downloads may take.
fn download_room() -> Result<u64> {
    let asked = super::credentials::variable("RHAIN_DOWNLOAD_CACHE").map(|size| size.parse::<memory::Bytes>());
    Ok(asked.transpose()?.map_or(8 << 30, |size| size.0 as u64))
}

fn keep_download(id: usize, size: u64) -> Result<Download> {
    /// Each download holds two descriptors.
    const MOST_DOWNLOADS: usize = 64;
    let mut downloads = downloads();
    let room = download_room()?;
    let slot = downloads.get_or_insert(id, || (Download::default(), size)).0.clone();
    while downloads.len() > MOST_DOWNLOADS
        || downloads.len() > 1 && downloads.iter().map(|(_, held)| held.1).sum::<u64>() > room
    {
        downloads.pop_lru();
    }
    Ok(slot)
}

fn download(object: &Object) -> Result<(Arc<Draft>, Stat)> {
    let copy = Draft::new(Workspace::new()?)?;
    let stat = net::wait(object.download(&copy.file))?;
    Ok((Arc::new(copy), stat))
}

/// The mirrors behind one address may give one file several dates.
fn is_same(a: &Stat, b: &Stat) -> bool {
    a.size == b.size && a.version == b.version
}

async fn fetch(object: Object, range: Range<u64>, expected: Stat) -> Result<Bytes> {
    let (bytes, stat) = object.get(Some(range.clone())).await.map_err(failure)?;
    if !is_same(&stat, &expected) {
        return Err(changed());
    }
    if bytes.len() as u64 != range.end - range.start {
        bail!("the server sent {} bytes where {} were asked for", bytes.len(), range.end - range.start);
    }
    // A reply is part of a larger buffer, all of which would stay as long as it does.
    Ok(Bytes::copy_from_slice(&bytes))
}

/// Bytes that are asked for as one range, and the ranges that lie in them.
type Stretch<'a> = (Range<u64>, &'a [Range<u64>]);

/// `ranges` are in order.
fn stretches_of(mut ranges: &[Range<u64>]) -> Vec<Stretch<'_>> {
    let mut stretches = Vec::new();
    while let Some(first) = ranges.first() {
        let mut all = first.clone();
        let joins = |next: &&Range<u64>| {
            let near = next.start <= all.end + GAP_BYTES && (*next == first || next.end - all.start <= REQUEST_BYTES);
            all.end = if near { all.end.max(next.end) } else { all.end };
            near
        };
        let together;
        (together, ranges) = ranges.split_at(ranges.iter().take_while(joins).count());
        stretches.push((all, together));
    }
    stretches
}

/// What it takes to ask for a file's ranges ahead of their reading.
struct Asker {
    id: usize,
    object: Object,
    stat: Stat,
    multirange: Option<Multirange>,
    /// Whether they are for later. A read also asks for its own ranges, and is no second reader.
    is_ahead: bool,
}

impl Asker {
    fn ask_for(&self, mut ranges: Vec<Range<u64>>) {
        ranges.sort_by_key(|range| (range.start, range.end));
        ranges.dedup();
        let is_there = if self.is_ahead { ahead::reserve } else { ahead::expects };
        ranges.retain(|range| !is_there(&Key::Range(self.id, range.clone())));
        let stretches = stretches_of(&ranges);
        let multirange = self.multirange.as_ref().filter(|it| it.is_worth_asking_for(stretches.len()));
        let mut rest = &stretches[..];
        while !rest.is_empty() {
            let mut bytes = 0;
            let fits = |(all, _): &&Stretch| {
                bytes += all.end - all.start;
                multirange.is_some() && bytes <= REQUEST_BYTES
            };
            let together;
            (together, rest) = rest.split_at(rest.iter().take(multirange::MOST).take_while(fits).count().max(1));
            let wanted = Vec::from_iter(together.iter().map(|(all, _)| all.clone()));
            let multirange = multirange.filter(|_| wanted.len() > 1).cloned();
            let joint = multirange
                .map(|it| (it, self.stat.clone()))
                .map(|(multirange, stat)| ahead::spawn(async move { Ok(multirange.get(&wanted, &stat).await) }));
            for (nth, (all, members)) in together.iter().enumerate() {
                let (object, range, stat) = (self.object.clone(), all.clone(), self.stat.clone());
                let alone = || fetch(object, range, stat).map_ok(Some).boxed();
                let reply = ahead::start_unless(joint.clone(), nth, alone);
                for range in *members {
                    let part = (range.start - all.start) as usize..(range.end - all.start) as usize;
                    ahead::keep(Key::Range(self.id, range.clone()), reply.clone(), Some(part.clone()), part.len());
                }
            }
        }
    }
}

pub struct RemoteFile {
    id: usize,
    store: RemoteStore,
    pub stat: Stat,
    takes_ranges: bool,
    multirange: Option<Multirange>,
    /// Ranges that wait for those of the file's other variables.
    unsent: Arc<Mutex<Vec<Range<u64>>>>,
}

impl RemoteFile {
    /// `store` has the file at its root.
    pub fn open(store: RemoteStore) -> Result<Self> {
        let id = ahead::new_id();
        let object = store.object("")?;
        match net::wait(async { Ok(object.get(Some(0..HEAD_BYTES)).await) })? {
            Ok((head, stat)) => {
                let size = head.len();
                ahead::keep(Key::Head(id), ahead::ready(head), None, size);
                Ok(Self { id, multirange: store.multirange(), store, stat, takes_ranges: true, unsent: Arc::default() })
            }
            // An empty file has no first range either.
            Err(cause)
                if matches!(cause, object_store::Error::NotSupported { .. })
                    || Refusal::of(&cause).is_some_and(|it| it.status == StatusCode::RANGE_NOT_SATISFIABLE) =>
            {
                let (copy, stat) = download(&object)?;
                *keep_download(id, stat.size)?.lock() = Some(copy);
                Ok(Self { id, store, stat, takes_ranges: false, multirange: None, unsent: Arc::default() })
            }
            Err(cause) => Err(failure(cause)),
        }
    }

    fn copy(&self) -> Result<Arc<Draft>> {
        let slot = keep_download(self.id, self.stat.size)?;
        let mut held = slot.lock();
        if let Some(copy) = &*held {
            return Ok(copy.clone());
        }
        let (copy, stat) = download(&self.store.object("")?)?;
        if is_same(&stat, &self.stat) { Ok(held.insert(copy).clone()) } else { Err(changed()) }
    }

    fn at_hand(&self, range: &Range<u64>) -> Option<Bytes> {
        let head = (range.end <= HEAD_BYTES).then(|| ahead::take(&Key::Head(self.id))?.0).flatten();
        match head.filter(|head| range.end <= head.len() as u64) {
            Some(head) => Some(head.slice(range.start as usize..range.end as usize)),
            None => ahead::take(&Key::Range(self.id, range.clone()))?.0,
        }
    }
}

impl ByteSource for RemoteFile {
    fn fingerprint(&self) -> Option<String> {
        // Messages leave a query out of the URI, and it may be all that tells two files apart.
        let place = crate::base::digest([super::Store::uri(&self.store).unredacted().as_str()]);
        Some(format!("{place}:{}", self.stat.fingerprint(true)?))
    }

    fn size(&self) -> u64 {
        self.stat.size
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        check_within(self.size(), offset, into.len() as u64)?;
        if !self.takes_ranges {
            return Ok(self.copy()?.file.read_exact_at(into, offset)?);
        }
        let range = offset..offset + into.len() as u64;
        into.copy_from_slice(&match self.at_hand(&range) {
            Some(bytes) => bytes,
            None if range.is_empty() => Bytes::new(),
            None => net::wait(fetch(self.store.object("")?, range, self.stat.clone()))?,
        });
        Ok(())
    }

    fn is_remote(&self) -> bool {
        self.takes_ranges
    }

    fn prefetch(&self, mut ranges: Vec<Range<u64>>) {
        let Ok(object) = self.store.object("") else { return };
        let has_head = ranges.iter().any(|range| range.end <= HEAD_BYTES) && ahead::expects(&Key::Head(self.id));
        let first_end = if has_head { HEAD_BYTES + 1 } else { 0 };
        ranges.retain(|range| (first_end..=self.size()).contains(&range.end) && !range.is_empty());
        self.unsent.lock().append(&mut ranges);
        let unsent = self.unsent.clone();
        let is_ahead = together::is_gathering();
        let asker =
            Asker { id: self.id, object, stat: self.stat.clone(), multirange: self.multirange.clone(), is_ahead };
        together::later(move || {
            let ranges = std::mem::take(&mut *unsent.lock());
            asker.ask_for(ranges);
        });
    }

    fn with_path(&self, work: &mut dyn FnMut(&std::path::Path) -> Result<()>) -> Result<()> {
        work(&self.copy()?.path)
    }
}

impl Drop for RemoteFile {
    fn drop(&mut self) {
        downloads().pop(&self.id);
    }
}
