//! A [`Store`] as the crate `icechunk` reads and writes one. So its requests keep to our grants, logins and retries.

use std::fmt;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use icechunk::storage::{
    DeleteObjectsResult, GetModifiedResult, ListInfo, Settings, Storage, StorageContext, StorageError,
    StorageErrorKind, StorageInfo, StorageResult, VersionInfo, VersionedUpdateResult,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::base::context::Context;
use crate::base::{Error, Result, budget, error};
use crate::storage::{Condition, Stat, Store, Version, unless_forbidden};

/// The trait wants this to be serialisable. It never is sent anywhere.
#[derive(Serialize, Deserialize)]
pub struct Objects {
    #[serde(skip)]
    store: Option<(Arc<dyn Store>, Context)>,
    /// The crate keeps only the text of a failure, and the kind and help of ours matter.
    #[serde(skip)]
    pub last_failure: Mutex<Option<Error>>,
}

impl fmt::Debug for Objects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("rhain's storage")
    }
}

impl fmt::Display for Objects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl icechunk_types::sealed::Sealed for Objects {}

fn other(cause: impl fmt::Display) -> StorageError {
    StorageError::capture(StorageErrorKind::Other(cause.to_string()))
}

fn condition_of(version: Option<&VersionInfo>) -> Condition {
    match version.map(VersionInfo::etag) {
        None => Condition::Always,
        Some(None) => Condition::Absent,
        Some(Some(tag)) => Condition::Unchanged(Version(tag.clone())),
    }
}

fn outcome_of(version: Option<Version>) -> VersionedUpdateResult {
    let updated =
        |version: Version| VersionedUpdateResult::Updated { new_version: VersionInfo::from_etag_only(version.0) };
    version.map_or(VersionedUpdateResult::NotOnLatestVersion, updated)
}

impl Objects {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store: Some((store, Context::current())), last_failure: Mutex::default() }
    }

    /// A store waits, which a task must not. `work` gives `None` for an absent object.
    async fn with<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&dyn Store, &str) -> Result<Option<T>> + Send + 'static,
    ) -> StorageResult<T> {
        let (store, context) = self.store.clone().ok_or_else(|| other("the storage is closed"))?;
        let key = key.trim_matches('/').to_owned();
        let task = tokio::task::spawn_blocking(move || context.enter(|| budget::to_the_end(|| work(&*store, &key))));
        match task.await.map_err(other)? {
            Ok(found) => found.ok_or_else(|| StorageError::capture(StorageErrorKind::ObjectNotFound)),
            Err(cause) => Err(other(self.last_failure.lock().insert(cause))),
        }
    }

    async fn whole(&self, key: &str) -> StorageResult<(Bytes, Stat)> {
        // The crate looks for these, of which a repository has only some.
        let may_lack = |key: &str| key == "repo" || key == "config.yaml" || key.starts_with("refs/");
        let read = move |store: &dyn Store, key: &str| match store.get_versioned(key) {
            found if may_lack(key) => unless_forbidden(found),
            found => found,
        };
        self.with(key, read).await
    }
}

#[async_trait]
#[typetag::serde(name = "rhain")]
impl Storage for Objects {
    fn storage_info(&self) -> StorageInfo {
        StorageInfo { backend_type: "rhain", fields: Vec::new() }
    }

    async fn default_settings(&self) -> StorageResult<Settings> {
        Ok(Settings { unsafe_use_metadata: Some(false), ..Settings::default() })
    }

    async fn can_write(&self) -> StorageResult<bool> {
        Ok(true)
    }

    async fn get_object_range(
        &self,
        _: &StorageContext<'_>,
        path: &str,
        range: Option<&Range<u64>>,
    ) -> StorageResult<(Pin<Box<dyn Stream<Item = Result<Bytes, StorageError>> + Send>>, VersionInfo)> {
        let (bytes, version) = match range.cloned() {
            Some(range) => {
                let read = move |store: &dyn Store, key: &str| {
                    Ok(store.get_ranges(key, &[range])?.and_then(|mut it| it.pop()))
                };
                (self.with(path, read).await?, VersionInfo::for_creation())
            }
            None => self.whole(path).await.map(|(bytes, stat)| (bytes, VersionInfo::from_etag_only(stat.version.0)))?,
        };
        Ok((Box::pin(futures::stream::iter([Ok(bytes)])), version))
    }

    async fn get_object_conditional(
        &self,
        _: &StorageContext<'_>,
        path: &str,
        _: Option<&VersionInfo>,
    ) -> StorageResult<GetModifiedResult> {
        let (bytes, stat) = self.whole(path).await?;
        let new_version = VersionInfo::from_etag_only(stat.version.0);
        Ok(GetModifiedResult::Modified { data: Box::pin(std::io::Cursor::new(bytes)), new_version })
    }

    async fn put_object(
        &self,
        _: &StorageContext<'_>,
        path: &str,
        bytes: Bytes,
        _: Option<&str>,
        _: Vec<(String, String)>,
        previous: Option<&VersionInfo>,
    ) -> StorageResult<VersionedUpdateResult> {
        let condition = condition_of(previous);
        let put = move |store: &dyn Store, key: &str| {
            // These are what a commit is decided by. All that they lead to must outlast a power cut first.
            let decides = key == "repo" || key.starts_with("refs/");
            let flush = || if decides { store.flush() } else { Ok(()) };
            let version = flush().and_then(|()| store.put_if(key, bytes, condition))?;
            flush().map(|()| Some(outcome_of(version)))
        };
        self.with(path, put).await
    }

    async fn copy_object(
        &self,
        _: &StorageContext<'_>,
        from: &str,
        to: &str,
        _: Option<&str>,
        version: &VersionInfo,
    ) -> StorageResult<VersionedUpdateResult> {
        let (bytes, stat) = self.whole(from).await?;
        if version.etag().is_some_and(|tag| *tag != stat.version.0) {
            return Ok(VersionedUpdateResult::NotOnLatestVersion);
        }
        self.with(to, |store, key| store.put_if(key, bytes, Condition::Always).map(|it| Some(outcome_of(it)))).await
    }

    async fn list_objects<'a>(
        &'a self,
        _: &StorageContext<'_>,
        prefix: &str,
    ) -> StorageResult<BoxStream<'a, StorageResult<ListInfo<String>>>> {
        let keys = self.with(prefix, |store, prefix| store.list(prefix).map(Some)).await?;
        let start = prefix.trim_matches('/').len();
        // Only the crate's own collection of garbage looks at more than the name.
        let listed = move |key: String| {
            Ok(ListInfo {
                id: key[start..].trim_start_matches('/').to_owned(),
                created_at: DateTime::UNIX_EPOCH,
                size_bytes: 0,
            })
        };
        Ok(futures::stream::iter(keys).map(listed).boxed())
    }

    async fn delete_batch(
        &self,
        _: &StorageContext<'_>,
        _: &str,
        _: Vec<(String, u64)>,
    ) -> StorageResult<DeleteObjectsResult> {
        Err(other(error!("rhain deletes nothing from a repository")))
    }

    async fn get_object_last_modified(&self, _: &StorageContext<'_>, path: &str) -> StorageResult<DateTime<Utc>> {
        let stat = self.with(path, |store, key| store.stat(key)).await?;
        Ok(DateTime::from_timestamp_micros(stat.changed).unwrap_or_default())
    }
}
