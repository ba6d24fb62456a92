//! Objects in a bucket or on a web server, through `object_store`.

use std::ops::Range;
use std::path::Path as LocalPath;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt, PutMode, UpdateVersion, WriteMultipart};
use parking_lot::Mutex;
use reqwest::StatusCode;

use super::ahead::{self, Key};
use super::backends::{self, Backend};
use super::credentials::Keys;
use super::multirange::Multirange;
use super::refusal::Refusal;
use super::remote_file::RemoteFile;
use super::route::Route;
use super::{ByteSource, Children, Condition, Reach, Stat, Store, Version, net};
use crate::base::context::memory_limit;
use crate::base::grants::Access;
use crate::base::{Error, ErrorKind, Result, Within, bail, budget, error, memory};
use crate::{Cloud, Uri};

/// The size of a part of a large upload. S3 takes at most 10,000 parts.
const PART_BYTES: usize = 16 << 20;
/// The guess for an object whose size is not yet known.
const USUAL_OBJECT_BYTES: usize = 256 << 10;

pub struct RemoteStore {
    id: usize,
    uri: Uri,
    reach: Reach,
    access: Access,
    /// The backend, and the keys that it signs with.
    backend: Mutex<Option<(Backend, Option<Keys>)>>,
    /// The last object of which the server would not give a range.
    download: Mutex<Option<(String, Arc<RemoteFile>)>>,
}

/// One object, ready to be asked for from any thread.
#[derive(Clone)]
pub struct Object {
    backend: Backend,
    path: Path,
    has_generations: bool,
}

fn stat_of(meta: &ObjectMeta) -> Stat {
    // Without the header, `object_store` gives the start of 1970.
    let by_time = match meta.last_modified.timestamp() {
        0 => String::new(),
        seconds => format!("{}-{seconds}", meta.size),
    };
    let version = Version(meta.e_tag.clone().unwrap_or(by_time));
    Stat { size: meta.size, version, changed: meta.last_modified.timestamp_micros() }
}

fn refused(cause: &object_store::Error) -> Error {
    let error = net::explain(cause);
    match Refusal::of(cause) {
        _ if !error.to_string().starts_with("the server answered") => error,
        refusal => {
            // Other codes, such as that for a key that has expired, are never given for an absent object.
            let is_plain =
                |it: Refusal| it.status == StatusCode::FORBIDDEN && it.code.is_none_or(|code| code == "AccessDenied");
            let kind = if refusal.is_some_and(is_plain) { ErrorKind::Forbidden } else { ErrorKind::Failed };
            error.of_kind(kind).help("check the credentials: the cloud's variables or profile, the event's own, .netrc, or for Earthdata EARTHDATA_TOKEN")
        }
    }
}

pub fn failure(cause: object_store::Error) -> Error {
    match cause {
        object_store::Error::NotFound { .. } => match Refusal::of(&cause) {
            Some(refusal) if refusal.code.as_deref() == Some("NoSuchBucket") => error!("there is no such bucket"),
            // `object_store` also calls a web server's 405 "not found".
            Some(refusal) if refusal.status != StatusCode::NOT_FOUND => net::explain(&cause),
            _ => error!("there is no such object").of_kind(ErrorKind::Absent),
        },
        object_store::Error::PermissionDenied { .. } | object_store::Error::Unauthenticated { .. } => refused(&cause),
        cause => net::explain(&cause),
    }
}

fn unless_absent<T>(outcome: object_store::Result<T>) -> Result<Option<T>> {
    match outcome.map_err(failure) {
        Err(cause) if cause.kind() == ErrorKind::Absent => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Object {
    fn versioned(&self, version: Version, generation: Option<&String>) -> Version {
        match generation.filter(|_| self.has_generations) {
            Some(generation) => Version(format!("{}{}{generation}", version.0, Version::GENERATION)),
            None => version,
        }
    }

    /// `size` is what came, where all of it did: a reply may have no length.
    fn stat_of(&self, meta: &ObjectMeta, size: Option<u64>) -> Stat {
        let stat = stat_of(&ObjectMeta { size: size.unwrap_or(meta.size), ..meta.clone() });
        Stat { version: self.versioned(stat.version, meta.version.as_ref()), ..stat }
    }

    async fn stat(&self) -> object_store::Result<Stat> {
        let takes_no_head = |cause| Refusal::of(cause).is_some_and(|it| [405, 501].contains(&it.status.as_u16()));
        match self.backend.head(&self.path).await {
            Ok(meta) if meta.size > 0 => Ok(self.stat_of(&meta, None)),
            Err(cause) if !takes_no_head(&cause) => Err(cause),
            _ => match self.get(Some(0..1)).await {
                Ok((_, stat)) => Ok(stat),
                Err(_) => self.get(None).await.map(|(_, stat)| stat),
            },
        }
    }

    /// The bytes of `range`, or of all. A body that is cut off is asked for again.
    pub async fn get(&self, range: Option<Range<u64>>) -> object_store::Result<(Bytes, Stat)> {
        let within_memory = |length: usize| {
            let source =
                || format!("it takes {} or more, which is over the memory limit", memory::Bytes(length)).into();
            if length <= memory_limit() {
                Ok(())
            } else {
                Err(object_store::Error::Generic { store: "remote", source: source() })
            }
        };
        let mut attempt = 0;
        loop {
            let reply = self.backend.get_opts(&self.path, GetOptions::new().with_range(range.clone())).await?;
            let meta = reply.meta.clone();
            within_memory(reply.range.end.saturating_sub(reply.range.start) as usize)?;
            let (mut pieces, mut stream, mut length) = (Vec::new(), reply.into_stream(), 0);
            let cut = loop {
                match stream.try_next().await {
                    Ok(Some(piece)) => {
                        length += piece.len();
                        within_memory(length).map(|()| pieces.push(piece))?;
                    }
                    Ok(None) => {
                        let bytes = if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() };
                        return Ok((bytes, self.stat_of(&meta, range.is_none().then_some(length as u64))));
                    }
                    Err(cause) => break cause,
                }
            };
            if attempt == net::RETRIES {
                return Err(cut);
            }
            tokio::time::sleep(net::backoff(attempt)).await;
            attempt += 1;
        }
    }

    /// Writes the whole object to `file`.
    pub async fn download(&self, mut file: &std::fs::File) -> Result<Stat> {
        use std::io::{Seek, Write};
        let mut attempt = 0;
        loop {
            file.set_len(0).and_then(|()| file.rewind())?;
            let reply = self.backend.get(&self.path).await.map_err(failure)?;
            let meta = reply.meta.clone();
            let mut pieces = reply.into_stream();
            loop {
                match pieces.next().await {
                    None => return Ok(self.stat_of(&meta, Some(file.stream_position()?))),
                    Some(Ok(piece)) => budget::checkpoint().and_then(|()| Ok(file.write_all(&piece)?))?,
                    Some(Err(cause)) if attempt == net::RETRIES => return Err(failure(cause)),
                    Some(Err(_)) => break,
                }
            }
            tokio::time::sleep(net::backoff(attempt)).await;
            attempt += 1;
        }
    }
}

impl RemoteStore {
    pub fn new(uri: &Uri, reach: &Reach, access: Access) -> Result<Self> {
        if access == Access::Write && matches!(uri, Uri::Http(_)) {
            return Err(error!("cannot write to {uri}").help("write to a path or a bucket"));
        }
        Ok(Self {
            id: ahead::new_id(),
            uri: uri.clone(),
            reach: reach.clone(),
            access,
            backend: Mutex::default(),
            download: Mutex::default(),
        })
    }

    /// For a file at the root of a web store.
    pub fn multirange(&self) -> Option<Multirange> {
        let Uri::Http(url) = &self.uri else { return None };
        let route = Route::new(self.reach.grants.clone());
        backends::web_route(url, route, &self.reach.credentials).ok().map(|(route, url)| Multirange::new(route, url))
    }

    fn cloud(&self) -> Option<Cloud> {
        if let Uri::Bucket { cloud, .. } = self.uri { Some(cloud) } else { None }
    }

    /// From one download of all of the object.
    fn ranges_of_whole(&self, key: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let mut held = self.download.lock();
        let file = match held.as_ref().filter(|(own, _)| own == key) {
            Some((_, file)) => file.clone(),
            None => {
                let file = RemoteFile::open(Self::new(&self.uri.join(key), &self.reach, Access::Read)?)?;
                held.insert((key.to_owned(), file.into())).1.clone()
            }
        };
        ranges.iter().map(|range| file.read_range(range.clone()).map(Bytes::from)).collect()
    }

    pub fn object(&self, key: &str) -> Result<Object> {
        if key.split('/').any(|part| part == "..") {
            bail!("`{key}` is not a name inside the store");
        }
        let (keys, path) = match self.uri.join(key) {
            Uri::Bucket { cloud: Cloud::Amazon, key, .. } => (self.reach.credentials.keys()?, key),
            Uri::Bucket { key, .. } => (None, key),
            _ => (None, key.to_owned()),
        };
        let mut held = self.backend.lock();
        let backend = match &*held {
            Some((backend, used)) if *used == keys => backend.clone(),
            _ => held.insert((backends::connect(&self.uri, &self.reach, keys.as_ref())?, keys)).0.clone(),
        };
        Ok(Object {
            backend,
            path: Path::parse(path).map_err(Error::new)?,
            has_generations: self.cloud() == Some(Cloud::Google),
        })
    }

    fn reading<T, F: Future<Output = Result<T>>>(&self, key: &str, work: impl FnOnce(Object) -> F) -> Result<T> {
        self.object(key).and_then(|object| net::wait(work(object))).within(|| self.uri.join(key))
    }

    fn writing<T, F: Future<Output = Result<T>>>(&self, key: &str, work: impl FnOnce(Object) -> F) -> Result<T> {
        if self.access != Access::Write {
            bail!("{} was opened for reading", self.uri);
        }
        self.reading(key, work)
    }

    /// The keys and states of the first objects below `prefix`, up to `most`.
    fn list_stats(&self, prefix: &str, most: usize) -> Result<Vec<(String, Stat)>> {
        let root = self.object("")?.path;
        let relative = |meta: ObjectMeta| {
            (meta.location.as_ref()[root.as_ref().len()..].trim_start_matches('/').to_owned(), stat_of(&meta))
        };
        let mut found: Vec<(String, Stat)> = self.reading(prefix, |at| async move {
            at.backend.list(Some(&at.path)).take(most).map_ok(relative).try_collect().await.map_err(failure)
        })?;
        found.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(found)
    }

    /// Puts a local file of any size at the root. It appears only when it is whole.
    pub fn upload(&self, path: &LocalPath) -> Result<()> {
        use std::io::Read;
        let mut file = std::fs::File::open(path)?;
        let size = path.metadata()?.len() as usize;
        if size <= PART_BYTES {
            return self.put("", std::fs::read(path)?.into());
        }
        self.writing("", |at| async move {
            let upload = at.backend.put_multipart(&at.path).await.map_err(failure)?;
            let mut parts = WriteMultipart::new_with_chunk_size(upload, PART_BYTES.max(size / 9000));
            let mut piece = vec![0; 1 << 20];
            loop {
                let room = parts.wait_for_capacity(4).await.map_err(failure);
                match room.and_then(|()| Ok(file.read(&mut piece)?)) {
                    Ok(0) => return parts.finish().await.map(drop).map_err(failure),
                    Ok(length) => parts.write(&piece[..length]),
                    Err(cause) => return parts.abort().await.map_err(failure).and(Err(cause)),
                }
            }
        })
    }
}

impl Store for RemoteStore {
    fn uri(&self) -> &Uri {
        &self.uri
    }

    fn stat(&self, key: &str) -> Result<Option<Stat>> {
        self.reading(key, |at| async move { unless_absent(at.stat().await) })
    }

    fn get_versioned(&self, key: &str) -> Result<Option<(Bytes, Stat)>> {
        self.reading(key, |at| async move { unless_absent(at.get(None).await) })
    }

    fn get(&self, key: &str) -> Result<Option<Bytes>> {
        Ok(self.get_timed(key)?.0)
    }

    fn get_timed(&self, key: &str) -> Result<(Option<Bytes>, Instant)> {
        match ahead::take(&Key::Object(self.id, key.to_owned())) {
            Some(fetched) => Ok(fetched),
            None => Ok((self.get_versioned(key)?.map(|(bytes, _)| bytes), Instant::now())),
        }
    }

    fn get_ranges(&self, key: &str, ranges: &[Range<u64>]) -> Result<Option<Vec<Bytes>>> {
        let fetched = |range: &Range<u64>| ahead::take(&Key::Part(self.id, key.to_owned(), range.clone()));
        let is_downloaded = self.download.lock().as_ref().is_some_and(|(own, _)| own == key);
        let asked = match ranges {
            _ if is_downloaded => None,
            [only] if let Some((bytes, _)) = fetched(only) => Some(bytes.map(|bytes| vec![bytes])),
            _ => self.reading(key, |at| async move {
                match at.backend.get_ranges(&at.path, ranges).await {
                    Err(object_store::Error::NotSupported { .. }) => Ok(None),
                    outcome => unless_absent(outcome).map(Some),
                }
            })?,
        };
        let found =
            asked.map_or_else(|| self.ranges_of_whole(key, ranges).map(Some).within(|| self.uri.join(key)), Ok)?;
        if found.iter().flatten().zip(ranges).any(|(bytes, range)| bytes.len() as u64 != range.end - range.start) {
            bail!("{} is cut short", self.uri.join(key));
        }
        Ok(found)
    }

    fn put_if(&self, key: &str, bytes: Bytes, condition: Condition) -> Result<Option<Version>> {
        let mode = match condition {
            Condition::Always => PutMode::Overwrite,
            Condition::Absent => PutMode::Create,
            Condition::Unchanged(version) => {
                // No object has the generation 1.
                let generation = version.0.split(Version::GENERATION).nth(1).unwrap_or("1").to_owned();
                PutMode::Update(UpdateVersion { e_tag: Some(version.tag().to_owned()), version: Some(generation) })
            }
        };
        self.writing(key, |at| async move {
            match at.backend.put_opts(&at.path, bytes.clone().into(), mode.into()).await {
                Ok(done) => Ok(Some(at.versioned(Version(done.e_tag.unwrap_or_default()), done.version.as_ref()))),
                // If the reply to a first try was lost, the retry trips over that try's own success.
                Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => {
                    Ok(unless_absent(at.get(None).await)?
                        .filter(|(found, _)| *found == bytes)
                        .map(|(_, stat)| stat.version))
                }
                Err(cause) => Err(failure(cause)),
            }
        })
    }

    fn delete(&self, key: &str) -> Result<()> {
        self.writing(key, |at| async move { unless_absent(at.backend.delete(&at.path).await).map(drop) })
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        let target = self.object(to)?.path;
        self.writing(from, |at| async move { at.backend.rename(&at.path, &target).await.map_err(failure) })
    }

    fn children(&self, prefix: &str) -> Result<Children> {
        let listed =
            self.reading(
                prefix,
                |at| async move { at.backend.list_with_delimiter(Some(&at.path)).await.map_err(failure) },
            )?;
        let names = |paths: &mut dyn Iterator<Item = &Path>| {
            let mut names: Vec<String> = paths.filter_map(Path::filename).map(str::to_owned).collect();
            names.sort();
            names
        };
        Ok(Children {
            objects: names(&mut listed.objects.iter().map(|meta| &meta.location)),
            folders: names(&mut listed.common_prefixes.iter()),
        })
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(self.list_stats(prefix, usize::MAX)?.into_iter().map(|(key, _)| key).collect())
    }

    fn survey(&self, most: usize) -> Result<Option<Vec<(String, Stat)>>> {
        let found = self.can_list().then(|| self.list_stats("", most + 1)).transpose()?;
        Ok(found.filter(|found| found.len() <= most))
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn can_list(&self) -> bool {
        self.cloud().is_some()
    }

    fn prefetch_range(&self, key: &str, range: Range<u64>) {
        let part = Key::Part(self.id, key.to_owned(), range.clone());
        let Some(object) = self.object(key).ok().filter(|_| !ahead::expects(&part) && self.download.lock().is_none())
        else {
            return;
        };
        let length = (range.end - range.start) as usize;
        let fetch =
            ahead::start(async move { Ok(unless_absent(object.get(Some(range)).await)?.map(|(bytes, _)| bytes)) });
        ahead::keep(part, fetch, None, length.min(memory_limit()));
    }

    fn prefetch(&self, keys: Vec<String>) {
        for key in keys {
            let Ok(object) = self.object(&key) else { return };
            let key = Key::Object(self.id, key);
            if !ahead::expects(&key) {
                let fetch =
                    ahead::start(async move { Ok(unless_absent(object.get(None).await)?.map(|(bytes, _)| bytes)) });
                ahead::keep(key, fetch, None, USUAL_OBJECT_BYTES);
            }
        }
    }
}
