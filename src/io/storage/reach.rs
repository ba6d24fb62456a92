//! What a caller may reach, and as whom: the one door to storage.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use tempfile::NamedTempFile;

use super::local::LocalStore;
use super::local_file::LocalFile;
use super::{ByteSource, Credentials, Store};
use crate::base::grants::{Access, Grants};
use crate::base::memory::Bytes;
use crate::base::{Context, Result, bail, files};
use crate::io::Uri;

/// Grants and credentials. The default is the user's own access: everything.
#[derive(Clone, Debug)]
pub struct Reach {
    pub grants: Arc<Grants>,
    pub credentials: Credentials,
    /// Counts the chunks decoded from all that was opened through this reach or a clone of it.
    pub chunks_decoded: Arc<AtomicUsize>,
}

impl Default for Reach {
    fn default() -> Self {
        Self::new(Grants::everything())
    }
}

impl Reach {
    pub fn new(grants: impl Into<Arc<Grants>>) -> Self {
        Self { grants: grants.into(), credentials: Credentials::default(), chunks_decoded: Arc::default() }
    }

    pub fn check(&self, access: Access, uri: &Uri) -> Result<()> {
        match uri {
            Uri::Local(path) => self.grants.check_path(access, path),
            _ => bail!("only local files can be reached"),
        }
    }

    /// The objects below `uri`, which need not exist yet. A store opened for writing can also be read.
    pub fn store(&self, uri: &Uri, access: Access) -> Result<Arc<dyn Store>> {
        self.check(access, uri)?;
        match uri {
            Uri::Local(path) => Ok(Arc::new(LocalStore::new(path, self.grants.clone(), access)?)),
            _ => bail!("only local files can be reached"),
        }
    }

    /// One file, to be read by range.
    pub fn open_file(&self, uri: &Uri) -> Result<Arc<dyn ByteSource>> {
        self.check(Access::Read, uri)?;
        match uri {
            Uri::Local(path) => Ok(Arc::new(LocalFile::open(path)?)),
            _ => bail!("only local files can be reached"),
        }
    }

    /// A whole UTF-8 file of at most `limit` bytes, without a byte-order mark.
    pub fn read_text(&self, uri: &Uri, limit: u64) -> Result<String> {
        self.check(Access::Read, uri)?;
        match uri {
            Uri::Local(path) => files::read_text(path, limit),
            _ => bail!("only local files can be reached"),
        }
    }

    /// Has `write` fill a local draft, which then appears at `uri` whole or not at all.
    pub fn write_file<T>(&self, uri: &Uri, write: impl FnOnce(&mut NamedTempFile) -> Result<T>) -> Result<T> {
        self.check(Access::Write, uri)?;
        match uri {
            Uri::Local(path) => files::write_whole(path, write),
            _ => bail!("only local files can be reached"),
        }
    }
}
