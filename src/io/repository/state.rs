//! One snapshot of a repository, as a Zarr store.
//!
//! A commit of rhain's names its control files in its metadata. They lie in `.rhain/commits/`, since Icechunk
//! rewrites the metadata of all commits with each new one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use futures::TryStreamExt;
use icechunk::format::manifest::{Checksum, ChunkPayload, VirtualChunkRef};
use icechunk::format::snapshot::{NodeData, SnapshotInfo};
use icechunk::format::{ChunkIndices, Path, SnapshotId};
use icechunk::repository::VersionInfo;
use icechunk::session::Session;
use once_cell::sync::OnceCell;
use serde::{Deserialize, Serialize};

use super::{Repository, Revision, is_at};
use crate::array::time::SECOND;
use crate::base::{Result, bail, error};
use crate::indirect::{Directory, Entry, Indirect, Targets, range_at};
use crate::raw::MOST_MEMBERS;
use crate::storage::{Store, unless_forbidden};
use crate::zarr::control::{FORMAT, HEAD, Head, run_number, to_json};
use crate::zarr::{Hierarchy, Version, key};
use crate::{Reach, Uri};

/// The key of a [`Mark`] in a commit's metadata.
pub(super) const MARK: &str = "rhain";
/// This is there once rhain has committed, so that no other repository's history is searched.
pub(super) const HAS_MARKS: &str = ".rhain/commits/format";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Mark {
    /// The number of the run.
    pub run: usize,
    /// Its files are named by this.
    pub id: u64,
}

impl Mark {
    fn of(commit: &SnapshotInfo) -> Option<Self> {
        Self::deserialize(commit.metadata.get(MARK)?).ok()
    }

    /// The head, and the run's record.
    pub fn keys(&self) -> [String; 2] {
        ["store", "run"].map(|name| format!(".rhain/commits/{:016x}.{name}.json", self.id))
    }
}

pub(super) struct Contents {
    pub store: Arc<dyn Store>,
    /// `None` where the first write will make the repository.
    pub opened: Option<(Repository, Session)>,
    /// By key, with the path of each array.
    documents: BTreeMap<String, (Bytes, Option<Path>)>,
    /// Of this commit, if rhain made it.
    mark: Option<Mark>,
    /// Of all commits up to it, newest first.
    marks: OnceCell<Vec<Mark>>,
    targets: Targets,
}

pub struct State(pub(super) Arc<Indirect<Contents>>);

/// Icechunk notes how a file was when a chunk in it was listed.
fn check_unchanged(target: &dyn Store, expected: &Checksum) -> Result<()> {
    let Some(stat) = target.stat("")? else { return Ok(()) };
    let is_same = match (expected, target.uri().as_path()) {
        (Checksum::LastModified(then), Some(path)) => {
            path.metadata()?.modified()?.duration_since(UNIX_EPOCH).is_ok_and(|now| now.as_secs() <= then.0.into())
        }
        (Checksum::LastModified(then), None) => stat.changed / SECOND <= then.0.into(),
        (Checksum::ETag(tag), _) => stat.version.tag().trim_matches('"') == tag.0.trim_matches('"'),
    };
    if !is_same {
        let error = error!("{} has changed since the repository listed its chunks", target.uri());
        return Err(error.help("make the virtual references again"));
    }
    Ok(())
}

impl Contents {
    fn marks(&self) -> Result<&[Mark]> {
        let find = || match &self.opened {
            Some((repository, session)) if unless_forbidden(self.store.stat(HAS_MARKS))?.is_some() => {
                let version = VersionInfo::SnapshotId(session.snapshot_id().clone());
                let commits = repository.run(repository.inner.ancestry(&version))?;
                repository.run(commits.try_filter_map(|commit| async move { Ok(Mark::of(&commit)) }).try_collect())
            }
            _ => Ok(Vec::new()),
        };
        self.marks.get_or_try_init(find).map(Vec::as_slice)
    }

    fn control_file(&self, key: &str) -> Result<Option<Bytes>> {
        let read = |mark: &Mark, nth: usize| unless_forbidden(self.store.get(&mark.keys()[nth]));
        match (key, run_number(key), &self.mark) {
            (HEAD, _, Some(mark)) if let Some(head) = read(mark, 0)? => Ok(Some(head)),
            // Another program has committed since, and may have changed any chunk.
            (HEAD, ..) => {
                let head = |mark: &Mark| to_json(&Head { format: FORMAT, runs: mark.run, ..Head::default() });
                Ok(self.marks()?.first().map(head).transpose()?.map(Bytes::from))
            }
            (_, Some(run), Some(mark)) if mark.run == run => read(mark, 1),
            (_, Some(run), _) => {
                self.marks()?.iter().find(|mark| mark.run == run).map_or(Ok(None), |mark| read(mark, 1))
            }
            _ => Ok(None),
        }
    }

    /// The array, and the position of the chunk.
    fn chunk_under(&self, name: &str) -> Option<(&Path, ChunkIndices)> {
        let array = |(at, _)| Some((self.documents.get(&key(&name[..at], "zarr.json"))?.1.as_ref()?, &name[at + 1..]));
        let (path, rest) = name.match_indices('/').find_map(array)?;
        let numbers = rest.split(['/', '.']).skip_while(|part| *part == "c").map(|part| part.parse().ok());
        Some((path, ChunkIndices(numbers.collect::<Option<_>>()?)))
    }

    fn virtual_entry(&self, session: &Session, chunk: &VirtualChunkRef) -> Result<Entry> {
        let address = session.resolve_virtual_location(&chunk.location).map_err(|cause| error!("{}", cause.kind))?;
        let check = |target: &dyn Store| chunk.checksum.iter().try_for_each(|sum| check_unchanged(target, sum));
        self.targets.entry(&Uri::parse(&address)?, Some(range_at(chunk.offset, chunk.length)?), check)
    }
}

impl Directory for Contents {
    const KEEPS_VERSIONS: bool = true;

    fn find(&self, key: &str) -> Result<Option<Entry>> {
        if let Some((document, _)) = self.documents.get(key) {
            return Ok(Some(Entry::Inline(document.clone())));
        }
        let (Some((path, position)), Some((repository, session))) = (self.chunk_under(key), &self.opened) else {
            return Ok(self.control_file(key)?.map(Entry::Inline));
        };
        Ok(match repository.run(session.get_chunk_ref(path, &position))? {
            None => None,
            Some(ChunkPayload::Inline(bytes)) => Some(Entry::Inline(bytes)),
            Some(ChunkPayload::Virtual(chunk)) => Some(self.virtual_entry(session, &chunk)?),
            Some(ChunkPayload::Ref(chunk)) => Some(Entry::Elsewhere {
                store: self.store.clone(),
                key: format!("chunks/{}", chunk.id),
                range: Some(range_at(chunk.offset, chunk.length)?),
            }),
            #[allow(unreachable_patterns, reason = "later versions of the crate may have more kinds")]
            Some(_) => bail!("a chunk is kept in a way that rhain does not know"),
        })
    }

    fn documents(&self) -> impl Iterator<Item = &str> {
        self.documents.keys().map(String::as_str)
    }

    fn is_remote(&self) -> bool {
        let has_remote_chunks = |(repository, _): &(Repository, Session)| {
            repository.inner.config().virtual_chunk_containers().any(|it| !it.url_prefix().starts_with("file:"))
        };
        self.store.is_remote() || self.opened.as_ref().is_some_and(has_remote_chunks)
    }
}

impl State {
    /// Without a `revision`, the tip of `main`. That is empty if there is no repository yet.
    pub fn at(store: Arc<dyn Store>, revision: Option<&Revision>, reach: &Reach) -> Result<Self> {
        let (uri, targets) = (store.uri().clone(), Targets::new(reach));
        let (documents, marks) = (BTreeMap::new(), OnceCell::new());
        let mut directory = Contents { store: store.clone(), opened: None, documents, mark: None, marks, targets };
        if is_at(&*store)? {
            let repository = Repository::open(store)?;
            let id = repository.snapshot_of(revision)?;
            directory.mark = Mark::of(&repository.run(repository.inner.lookup_snapshot(&id))?);
            let session = repository.run(repository.inner.readonly_session(&VersionInfo::SnapshotId(id)))?;
            let listed = async {
                session.list_nodes(&Path::root()).await?.take(MOST_MEMBERS + 1).collect::<Result<Vec<_>, _>>()
            };
            for node in repository.run(listed)? {
                let name = key(node.path.to_string().trim_matches('/'), "zarr.json");
                let is_array = matches!(node.node_data, NodeData::Array { .. });
                directory.documents.insert(name, (node.user_data, is_array.then_some(node.path)));
            }
            if directory.documents.len() > MOST_MEMBERS {
                bail!("it has more than {MOST_MEMBERS} groups and variables");
            }
            directory.opened = Some((repository, session));
        }
        Ok(Self(Arc::new(Indirect { uri, directory })))
    }

    pub fn snapshot_id(&self) -> Option<&SnapshotId> {
        self.0.directory.opened.as_ref().map(|(_, session)| session.snapshot_id())
    }

    pub fn hierarchy(&self) -> Hierarchy {
        Hierarchy { store: self.0.clone(), version: Version::V3 }
    }
}
