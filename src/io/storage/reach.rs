//! What a caller may reach, and as whom: the one door to storage.

use std::io::{Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use super::local::LocalStore;
use super::local_file::LocalFile;
use super::remote::RemoteStore;
use super::remote_file::RemoteFile;
use super::{ByteSource, Credentials, Readings, Stat, Store};
use crate::Uri;
use crate::base::files::Draft;
use crate::base::grants::{Access, Grants};
use crate::base::workspace::Workspace;
use crate::base::{ErrorKind, Result, Within, files};

/// Where `s3://` leads, in place of what the AWS variables and profile say. Keys that name a server come first.
#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Server {
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// Whether the bucket is named in the endpoint's host, and not in the path.
    pub is_virtual_hosted: bool,
}

/// Grants and credentials. The default is the user's own access: everything.
#[derive(Clone, Debug)]
pub struct Reach {
    pub grants: Arc<Grants>,
    pub credentials: Credentials,
    pub server: Arc<Server>,
    /// Counts the chunks decoded from all that was opened through this reach or a clone of it.
    pub chunks_decoded: Arc<AtomicUsize>,
    /// Hears of each file and store that is opened in the same way.
    pub readings: Option<Arc<Readings>>,
}

impl Default for Reach {
    fn default() -> Self {
        Self::new(Grants::everything())
    }
}

impl Reach {
    pub fn new(grants: impl Into<Arc<Grants>>) -> Self {
        Self {
            grants: grants.into(),
            credentials: Credentials::default(),
            server: Arc::default(),
            chunks_decoded: Arc::default(),
            readings: None,
        }
    }

    pub fn signed(&self, credentials: Credentials) -> Self {
        Self { credentials, ..self.clone() }
    }

    pub fn granted(&self, grants: Grants) -> Self {
        Self { grants: grants.into(), ..self.clone() }
    }

    pub fn noting_in(&self, readings: &Arc<Readings>) -> Self {
        Self { readings: Some(readings.clone()), ..self.clone() }
    }

    pub fn note(&self, uri: &Uri) {
        self.readings.iter().for_each(|readings| readings.note(uri));
    }

    pub fn check(&self, access: Access, uri: &Uri) -> Result<()> {
        uri.check_granted(&self.grants, access)
    }

    /// The objects below `uri`, which need not exist yet. A store opened for writing can also be read.
    pub fn store(&self, uri: &Uri, access: Access) -> Result<Arc<dyn Store>> {
        self.check(access, uri)?;
        match uri {
            Uri::Local(path) => Ok(Arc::new(LocalStore::new(path, self.grants.clone(), access)?)),
            _ => Ok(Arc::new(RemoteStore::new(uri, self, access)?)),
        }
    }

    /// One file, to be read by range.
    pub fn open_file(&self, uri: &Uri) -> Result<Arc<dyn ByteSource>> {
        self.check(Access::Read, uri)?;
        if let Uri::Local(path) = uri {
            let file = LocalFile::open(path)?;
            self.note(uri);
            return Ok(Arc::new(file));
        }
        let file = RemoteFile::open(RemoteStore::new(uri, self, Access::Read)?)?;
        self.readings.iter().for_each(|readings| readings.keep(uri, file.stat.fingerprint(true)));
        Ok(Arc::new(file))
    }

    /// The file called `name` that goes with the one at `uri`, if there is one. A local file's grant holds for it too,
    /// unless it is a link.
    pub fn open_beside(&self, uri: &Uri, name: &str) -> Result<Option<Arc<dyn ByteSource>>> {
        let uri = uri.parent().join(name);
        let Some(path) = uri.as_path() else {
            // A server may answer anything for a file that it lacks.
            let found = self.open_file(&uri).map(Some);
            return found.or_else(|cause| if cause.kind() == ErrorKind::Stopped { Err(cause) } else { Ok(None) });
        };
        if !path.is_file() {
            return Ok(None);
        }
        let grants = (*self.grants).clone();
        let grants = if path.is_symlink() { grants } else { grants.allow_read(&uri.unredacted())? };
        self.granted(grants).open_file(&uri).map(Some).within(|| &uri)
    }

    /// The size and version of the file at `uri`, if there is one.
    pub fn stat(&self, uri: &Uri) -> Result<Option<Stat>> {
        self.store(uri, Access::Read)?.stat("")
    }

    /// A whole file of at most `limit` bytes.
    pub fn read(&self, uri: &Uri, limit: u64) -> Result<Vec<u8>> {
        let read = || {
            let file = self.open_file(uri)?;
            if file.size() > limit {
                return Err(files::over_limit(limit));
            }
            file.read_range(0..file.size())
        };
        read().within(|| uri)
    }

    /// A whole UTF-8 file of at most `limit` bytes, without a byte-order mark.
    pub fn read_text(&self, uri: &Uri, limit: u64) -> Result<String> {
        match uri {
            // This also reads a pipe, such as the shell's `<(...)`.
            Uri::Local(path) if self.grants.is_unlimited() => {
                self.note(uri);
                files::read_text(path, limit)
            }
            _ => files::text_of(self.read(uri, limit)?).within(|| uri),
        }
    }

    /// The bytes of [`Self::read_text`]. The user's own local file is read as they are asked for.
    pub fn stream(&self, uri: &Uri, limit: u64) -> Result<Box<dyn Read>> {
        Ok(match uri {
            Uri::Local(path) if self.grants.is_unlimited() => {
                self.note(uri);
                Box::new(files::open_limited(path, limit).within(|| uri)?)
            }
            _ => Box::new(Cursor::new(self.read(uri, limit)?)),
        })
    }

    /// Has `write` fill a local draft, which then appears at `uri` whole or not at all.
    pub fn write_file<T>(&self, uri: &Uri, write: impl FnOnce(&mut Draft) -> Result<T>) -> Result<T> {
        self.check(Access::Write, uri)?;
        if let Uri::Local(path) = uri {
            return files::write_whole(path, write);
        }
        let store = RemoteStore::new(uri, self, Access::Write)?;
        let mut draft = Draft::new(Workspace::new()?)?;
        let result = write(&mut draft)?;
        store.upload(&draft.path).map(|()| result)
    }
}
