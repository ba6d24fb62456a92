//! A commit in the making. Readers see none of it until all of it is there.

use std::sync::Arc;

use icechunk::format::manifest::{ChunkPayload, ChunkRef};
use icechunk::format::snapshot::ArrayShape;
use icechunk::format::{ChunkId, ChunkIndices, Path};
use icechunk::session::{Session, SessionErrorKind};
use serde::{Deserialize, Serialize};

use super::state::{HAS_MARKS, MARK, Mark};
use super::{CHUNKS, MAIN, Repository, State};
use crate::base::{Error, ErrorKind, Result, error};
use crate::storage::Store;
use crate::zarr::control::{FORMAT, Head, to_json};
use crate::zarr::{Metadata, json};

/// As in Icechunk: a chunk up to this size is kept in the manifest.
const LARGEST_INLINE: usize = 512;

pub struct Draft {
    repository: Repository,
    session: Session,
}

/// A chunk that has been stored, and is no part of an array yet.
#[derive(Serialize, Deserialize)]
pub enum Stored {
    Inline(Vec<u8>),
    Apart { id: [u8; 12], length: u64 },
}

fn key_of(id: [u8; 12]) -> String {
    format!("{CHUNKS}/{}", ChunkId::new(id))
}

impl Stored {
    /// `store` is the repository's folder.
    pub fn put(store: &dyn Store, bytes: Vec<u8>) -> Result<Self> {
        if bytes.len() <= LARGEST_INLINE {
            return Ok(Self::Inline(bytes));
        }
        let (id, length) = (ChunkId::random().0, bytes.len() as u64);
        store.put(&key_of(id), bytes.into()).map(|()| Self::Apart { id, length })
    }

    /// Removes a chunk that no commit will have.
    pub fn discard(&self, store: &dyn Store) -> Result<()> {
        if let Self::Apart { id, .. } = self { store.delete(&key_of(*id)) } else { Ok(()) }
    }

    fn payload(&self) -> ChunkPayload {
        match *self {
            Self::Inline(ref bytes) => ChunkPayload::Inline(bytes.clone().into()),
            Self::Apart { id, length } => ChunkPayload::Ref(ChunkRef { id: ChunkId::new(id), offset: 0, length }),
        }
    }
}

fn overtaken() -> Error {
    error!("another program has committed meanwhile").help("nothing was written: run it again").of_kind(ErrorKind::Busy)
}

fn path_of(path: &str) -> Result<Path> {
    Path::try_from(format!("/{path}").as_str()).map_err(|_| error!("`{path}` cannot name a node of a repository"))
}

fn narrowed(numbers: &[usize]) -> Result<Vec<u32>> {
    let too_many = |_| error!("Icechunk takes at most {} chunks along an axis", u32::MAX);
    numbers.iter().map(|number| u32::try_from(*number).map_err(too_many)).collect()
}

impl State {
    /// The repository's folder.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.0.directory.store
    }

    /// The commit that is to follow this state on `main`.
    pub fn draft(&self) -> Result<Draft> {
        let known = self.0.directory.opened.as_ref().map(|(repository, _)| repository.clone());
        let repository = known.map_or_else(|| Repository::create(self.store().clone()), Ok)?;
        let session = repository.run(repository.inner.writable_session(MAIN))?;
        if self.snapshot_id().is_some_and(|id| id != session.snapshot_id()) {
            return Err(overtaken());
        }
        Ok(Draft { repository, session })
    }
}

impl Draft {
    pub fn remove_array(&mut self, path: &str) -> Result<()> {
        self.repository.run(self.session.delete_array(path_of(path)?))
    }

    /// Adds or replaces the document of a group or an array. An array keeps its chunks.
    pub fn set_node(&mut self, path: &str, text: String) -> Result<()> {
        let (path, metadata) = (path_of(path)?, Metadata(json::parse(text.as_bytes())?));
        let Self { repository, session } = self;
        let exists = repository.run(session.get_node(&path)).is_ok();
        if !metadata.is_array() {
            return match exists {
                true => repository.run(session.update_group(&path, text.into())),
                false => repository.run(session.add_group(path, text.into())),
            };
        }
        let lengths = metadata.shape()?.into_iter().map(|len| len as u64).zip(narrowed(&metadata.counts()?)?);
        let shape = ArrayShape::new(lengths).ok_or_else(|| error!("Icechunk does not take the array's shape"))?;
        let names = Some(metadata.dims()?.iter().map(|dim| Some(&**dim).into()).collect());
        match exists {
            true => repository.run(session.update_array(&path, shape, names, text.into())),
            false => repository.run(session.add_array(path, shape, names, text.into())),
        }
    }

    pub fn set_chunk(&mut self, path: &str, position: &[usize], chunk: Option<&Stored>) -> Result<()> {
        let (position, payload) = (ChunkIndices(narrowed(position)?), chunk.map(Stored::payload));
        self.repository.run(self.session.set_chunk_ref(path_of(path)?, position, payload))
    }

    /// `record` is that of the run which `head` counts last.
    pub fn commit(self, message: &str, head: &Head, record: String) -> Result<()> {
        let Self { repository, mut session } = self;
        let mark = Mark { run: head.runs, id: uuid::Uuid::new_v4().as_u64_pair().1 >> 12 };
        for (key, text) in mark.keys().iter().zip([to_json(head)?, record]) {
            repository.store.put(key, text.into())?;
        }
        repository.store.put(HAS_MARKS, FORMAT.to_string().into())?;
        let properties = [(MARK.to_owned(), serde_json::json!(mark))].into();
        let commit = async {
            match session.commit(message).properties(properties).allow_empty(true).execute().await {
                Err(cause) if matches!(cause.kind, SessionErrorKind::Conflict { .. }) => Ok(Err(overtaken())),
                outcome => outcome.map(|_| Ok(())),
            }
        };
        repository.run(commit)?
    }
}
