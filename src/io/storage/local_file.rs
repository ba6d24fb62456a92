//! A local file read by position. Descriptors come from a small pool, so any number of files can be open.

use std::fs::{File, Metadata};
use std::num::NonZeroUsize;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use lru::LruCache;
use parking_lot::Mutex;

use super::{ByteSource, Version, changed, check_within};
use crate::base::{Result, bail, error, files};

/// A quarter of the lowest usual limit on descriptors.
const MOST_OPEN: NonZeroUsize = NonZeroUsize::new(64).unwrap();

static OPEN: LazyLock<Mutex<LruCache<Fingerprint, Arc<File>>>> = LazyLock::new(|| LruCache::new(MOST_OPEN).into());

/// Tells one file, and one state of it, from any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl Fingerprint {
    pub fn of(file: &Metadata) -> Self {
        Self { device: file.dev(), inode: file.ino(), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }

    pub fn version(self) -> Version {
        Version(format!("{:x}-{:x}-{:x}.{:x}", self.inode, self.size, self.modified.0, self.modified.1))
    }
}

pub struct LocalFile {
    path: PathBuf,
    fingerprint: Fingerprint,
}

impl LocalFile {
    pub fn open(path: &Path) -> Result<Self> {
        let found = path.metadata().map_err(files::unreadable)?;
        // Opening a pipe would wait for ever.
        if !found.is_file() {
            bail!("this is not a regular file");
        }
        Ok(Self { path: std::path::absolute(path)?, fingerprint: Fingerprint::of(&found) })
    }

    fn descriptor(&self) -> Result<Arc<File>> {
        if let Some(file) = OPEN.lock().get(&self.fingerprint) {
            return Ok(file.clone());
        }
        let file = Arc::new(File::open(&self.path).map_err(|cause| error!("cannot open the file: {cause}"))?);
        self.check_unchanged(&file.metadata()?)?;
        OPEN.lock().put(self.fingerprint, file.clone());
        Ok(file)
    }

    fn check_unchanged(&self, now: &Metadata) -> Result<()> {
        // A file that was deleted or replaced has no links left.
        if Fingerprint::of(now) == self.fingerprint && now.nlink() > 0 { Ok(()) } else { Err(changed()) }
    }
}

impl ByteSource for LocalFile {
    fn fingerprint(&self) -> Option<String> {
        Some(self.fingerprint.version().0)
    }

    fn size(&self) -> u64 {
        self.fingerprint.size
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        check_within(self.size(), offset, into.len() as u64)?;
        let file = self.descriptor()?;
        let outcome = file.read_exact_at(into, offset);
        self.check_unchanged(&file.metadata()?)?;
        Ok(outcome?)
    }

    fn with_path(&self, work: &mut dyn FnMut(&Path) -> Result<()>) -> Result<()> {
        self.check_unchanged(&self.path.metadata()?)?;
        let outcome = work(&self.path);
        self.check_unchanged(&self.path.metadata()?).and(outcome)
    }
}

impl Drop for LocalFile {
    /// An open descriptor would keep a deleted file's space in use.
    fn drop(&mut self) {
        OPEN.lock().pop(&self.fingerprint);
    }
}
