//! Objects on S3 or a web server, through `object_store`.

use std::ops::Range;
use std::path::Path as LocalPath;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::http::HttpBuilder;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion, WriteMultipart};
use parking_lot::Mutex;
use reqwest::StatusCode;

use super::ahead::{self, Key};
use super::credentials::{Keys, ambient};
use super::net::{self, Route};
use super::refusal::Refusal;
use super::{Children, Condition, Credentials, Reach, Stat, Store, Version, earthdata, http};
use crate::Uri;
use crate::base::context::memory_limit;
use crate::base::grants::Access;
use crate::base::{Error, ErrorKind, Result, Within, bail, budget, error, memory};

type Backend = Arc<dyn ObjectStore>;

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
}

/// One object, ready to be asked for from any thread.
#[derive(Clone)]
pub struct Object {
    backend: Backend,
    path: Path,
}

pub fn stat_of(meta: &ObjectMeta) -> Stat {
    // Without the header, `object_store` gives the start of 1970.
    let by_time = match meta.last_modified.timestamp() {
        0 => String::new(),
        seconds => format!("{}-{seconds}", meta.size),
    };
    let version = Version(meta.e_tag.clone().unwrap_or(by_time));
    Stat { size: meta.size, version, changed: meta.last_modified.timestamp_micros() }
}

pub fn failure(cause: object_store::Error) -> Error {
    match cause {
        object_store::Error::NotFound { .. } => match Refusal::of(&cause) {
            Some(refusal) if refusal.code.as_deref() == Some("NoSuchBucket") => error!("there is no such bucket"),
            // `object_store` also calls a web server's 405 "not found".
            Some(refusal) if refusal.status != StatusCode::NOT_FOUND => net::explain(&cause),
            _ => error!("there is no such object").of_kind(ErrorKind::Absent),
        },
        object_store::Error::PermissionDenied { .. } | object_store::Error::Unauthenticated { .. } => net::explain(
            &cause,
        )
        .help("check the credentials: the AWS variables or profile, the event's own, or for Earthdata EARTHDATA_TOKEN"),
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
    /// The bytes of `range`, or of all. A body that is cut off is asked for again.
    pub async fn get(&self, range: Option<Range<u64>>) -> object_store::Result<(Bytes, Stat)> {
        let mut attempt = 0;
        loop {
            let reply = self.backend.get_opts(&self.path, GetOptions::new().with_range(range.clone())).await?;
            let stat = stat_of(&reply.meta);
            let length = reply.range.end.saturating_sub(reply.range.start) as usize;
            if length > memory_limit() {
                let source = format!("it takes {}, which is over the memory limit", memory::Bytes(length)).into();
                return Err(object_store::Error::Generic { store: "remote", source });
            }
            match reply.bytes().await {
                Err(_) if attempt < net::RETRIES => tokio::time::sleep(net::backoff(attempt)).await,
                outcome => return Ok((outcome?, stat)),
            }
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
            let stat = stat_of(&reply.meta);
            let mut pieces = reply.into_stream();
            loop {
                match pieces.next().await {
                    None => return Ok(stat),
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
            return Err(error!("cannot write to {uri}").help("write to a path or to s3://"));
        }
        Ok(Self { id: ahead::new_id(), uri: uri.clone(), reach: reach.clone(), access, backend: Mutex::default() })
    }

    fn connect(&self, keys: Option<&Keys>) -> Result<Backend> {
        let mut route = Route::new(self.reach.grants.clone());
        let bucket = match &self.uri {
            Uri::S3 { bucket, .. } => bucket,
            Uri::Http(url) => {
                let mut plain = url.clone();
                let authorization = match (http::take_login(&mut plain), &self.reach.credentials) {
                    (None, Credentials::Unsigned) => None,
                    (None, _) => earthdata::authorization_for(url)?,
                    (login, _) => login,
                };
                route.authorization = authorization.as_deref().map(net::secret).transpose()?;
                route.query = url.query().map(str::to_owned);
                let base = plain[..url::Position::AfterPath].trim_end_matches('/');
                let builder = HttpBuilder::new().with_url(base).with_retry(net::retry_config());
                return Ok(Arc::new(builder.with_http_connector(route).build().map_err(failure)?));
            }
            Uri::Local(_) => bail!("this is not a remote place"),
        };
        let region =
            keys.and_then(|keys| keys.region.clone()).map_or_else(|| Ok::<_, Error>(ambient()?.region.clone()), Ok)?;
        let mut builder =
            AmazonS3Builder::new().with_bucket_name(bucket).with_region(region).with_retry(net::retry_config());
        if let Some(endpoint) = keys.and_then(|keys| keys.endpoint_url.clone()).or(ambient()?.endpoint("S3")) {
            if !matches!(Uri::parse(&endpoint), Ok(Uri::Http(_))) {
                bail!("an S3 endpoint must start with http:// or https://");
            }
            builder = builder.with_endpoint(endpoint.trim());
        }
        // Credentials are always given: without any, `object_store` would ask the instance metadata address.
        let none =
            || object_store::aws::AwsCredential { key_id: String::new(), secret_key: String::new(), token: None };
        let credentials = object_store::StaticCredentialProvider::new(keys.map_or_else(none, Keys::for_signing));
        let builder = builder.with_credentials(Arc::new(credentials)).with_skip_signature(keys.is_none());
        Ok(Arc::new(builder.with_disable_bulk_delete(true).with_http_connector(route).build().map_err(failure)?))
    }

    pub fn object(&self, key: &str) -> Result<Object> {
        if key.split('/').any(|part| part == "..") {
            bail!("`{key}` is not a name inside the store");
        }
        let (keys, path) = match self.uri.join(key) {
            Uri::S3 { key, .. } => (self.reach.credentials.keys()?, key),
            _ => (None, key.to_owned()),
        };
        let mut held = self.backend.lock();
        let backend = match &*held {
            Some((backend, used)) if *used == keys => backend.clone(),
            _ => held.insert((self.connect(keys.as_ref())?, keys)).0.clone(),
        };
        Ok(Object { backend, path: Path::parse(path).map_err(Error::new)? })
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
        self.reading(key, |at| async move { Ok(unless_absent(at.backend.head(&at.path).await)?.as_ref().map(stat_of)) })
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
        let found =
            self.reading(key, |at| async move { unless_absent(at.backend.get_ranges(&at.path, ranges).await) })?;
        if found.iter().flatten().zip(ranges).any(|(bytes, range)| bytes.len() as u64 != range.end - range.start) {
            bail!("{} is cut short", self.uri.join(key));
        }
        Ok(found)
    }

    fn put_if(&self, key: &str, bytes: Bytes, condition: Condition) -> Result<Option<Version>> {
        let mode = match condition {
            Condition::Always => PutMode::Overwrite,
            Condition::Absent => PutMode::Create,
            Condition::Unchanged(version) => PutMode::Update(UpdateVersion { e_tag: Some(version.0), version: None }),
        };
        self.writing(key, |at| async move {
            match at.backend.put_opts(&at.path, bytes.clone().into(), mode.into()).await {
                Ok(done) => Ok(Some(Version(done.e_tag.unwrap_or_default()))),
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
        matches!(self.uri, Uri::S3 { .. })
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
