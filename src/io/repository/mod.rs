//! Icechunk repositories. The crate `icechunk` keeps their books, and chunks are read and written here.

mod draft;
mod state;
mod storage;

use std::sync::Arc;

use icechunk::config::{ManifestConfig, ManifestPreloadConfig};
use icechunk::format::SnapshotId;
use icechunk::repository::VersionInfo;
use serde::{Deserialize, Serialize};

pub use self::draft::{Draft, Stored};
pub use self::state::State;
use self::storage::Objects;
use crate::base::{Result, error, pool, unknown};
use crate::storage::{Store, unless_forbidden, wait};

pub const SUFFIX: &str = "icechunk";
/// The folder of chunks. They are put before the first commit makes the repository.
pub const CHUNKS: &str = "chunks";
const MAIN: &str = "main";
/// Formats 2 and 1 have these.
const SIGNS: [&str; 2] = ["repo", "refs/branch.main/ref.json"];

/// A state of a repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Revision {
    Branch(String),
    Tag(String),
    Snapshot(String),
}

pub fn is_at(store: &dyn Store) -> Result<bool> {
    SIGNS.iter().try_fold(false, |found, key| Ok(found || unless_forbidden(store.stat(key))?.is_some()))
}

#[derive(Clone)]
struct Repository {
    store: Arc<dyn Store>,
    objects: Arc<Objects>,
    inner: Arc<icechunk::Repository>,
}

/// Waits for the crate, and gives its failure in our words.
fn run<T, E: std::fmt::Display>(objects: &Objects, work: impl Future<Output = Result<T, E>>) -> Result<T> {
    pool::distrusting(|| wait(async { Ok(work.await) }))?.map_err(|cause| {
        let text = cause.to_string();
        let ours = objects.last_failure.lock().take();
        ours.unwrap_or_else(|| {
            error!("the Icechunk repository cannot be used: {}", text.lines().next().unwrap_or_default())
        })
    })
}

impl Repository {
    fn open(store: Arc<dyn Store>) -> Result<Self> {
        let objects = Arc::new(Objects::new(store.clone()));
        let preload = Some(ManifestPreloadConfig { max_total_refs: Some(0), ..Default::default() });
        let manifest = Some(ManifestConfig { preload, ..Default::default() });
        // A repository that Python made on a disk asks for no conditional writes, which our storage has everywhere.
        let storage = Some(icechunk::storage::Settings {
            unsafe_use_conditional_update: Some(true),
            unsafe_use_conditional_create: Some(true),
            unsafe_use_metadata: Some(false),
            ..Default::default()
        });
        let config = icechunk::RepositoryConfig { manifest, storage, ..Default::default() };
        let inner = run(&objects, icechunk::Repository::open(objects.clone()).config(config).execute())?.into();
        Ok(Self { store, objects, inner })
    }

    fn create(store: Arc<dyn Store>) -> Result<Self> {
        let objects = Arc::new(Objects::new(store.clone()));
        run(&objects, icechunk::Repository::create(objects.clone()).check_clean_root(false).execute())?;
        Self::open(store)
    }

    fn run<T, E: std::fmt::Display>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T> {
        run(&self.objects, work)
    }

    fn snapshot_of(&self, revision: Option<&Revision>) -> Result<SnapshotId> {
        let resolved = |version| self.run(self.inner.resolve_version(&version));
        let among = |kind: &str, name: &str, names: Result<std::collections::BTreeSet<String>>, cause| match names {
            Ok(names) if !names.contains(name) => unknown(kind, name, names),
            _ => cause,
        };
        match revision {
            None => resolved(VersionInfo::BranchTipRef(MAIN.to_owned())),
            Some(Revision::Branch(name)) => resolved(VersionInfo::BranchTipRef(name.clone()))
                .map_err(|cause| among("branch", name, self.run(self.inner.list_branches()), cause)),
            Some(Revision::Tag(name)) => resolved(VersionInfo::TagRef(name.clone()))
                .map_err(|cause| among("tag", name, self.run(self.inner.list_tags()), cause)),
            Some(Revision::Snapshot(id)) => {
                let parsed =
                    SnapshotId::try_from(id.trim()).map_err(|_| error!("`{id}` is not the id of a snapshot"))?;
                resolved(VersionInfo::SnapshotId(parsed))
            }
        }
    }
}
