//! A local file read by position. Descriptors come from a small pool, so any number of files can be open.

use std::fs::{File, Metadata};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lru::LruCache;
use parking_lot::{Mutex, MutexGuard};

use super::{ByteSource, Version, changed, check_within};
use crate::base::forks::PerProcess;
use crate::base::unix::{self, FileExt, FileId};
use crate::base::{Result, bail, error, files};

/// A quarter of the lowest usual limit on descriptors.
const MOST_OPEN: NonZeroUsize = NonZeroUsize::new(64).unwrap();

fn open_files() -> MutexGuard<'static, LruCache<Fingerprint, Arc<File>>> {
    static OPEN: PerProcess<Mutex<LruCache<Fingerprint, Arc<File>>>> = PerProcess::new();
    OPEN.get(|| LruCache::new(MOST_OPEN).into()).lock()
}

pub fn version_of(file: &Metadata) -> Version {
    Fingerprint::of(file).version()
}

/// Tells one file, and one state of it, from any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Fingerprint {
    id: FileId,
    size: u64,
    modified: (i64, i64),
}

impl Fingerprint {
    fn of(file: &Metadata) -> Self {
        Self { id: FileId::of(file), size: file.len(), modified: unix::modified(file) }
    }

    fn version(self) -> Version {
        Version(format!("{:x}-{:x}-{:x}.{:x}", self.id.inode, self.size, self.modified.0, self.modified.1))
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
        if let Some(file) = open_files().get(&self.fingerprint) {
            return Ok(file.clone());
        }
        let file = Arc::new(File::open(&self.path).map_err(|cause| error!("cannot open the file: {cause}"))?);
        self.check_unchanged(&file.metadata()?)?;
        open_files().put(self.fingerprint, file.clone());
        Ok(file)
    }

    fn check_unchanged(&self, now: &Metadata) -> Result<()> {
        if Fingerprint::of(now) == self.fingerprint && !unix::is_unlinked(now) { Ok(()) } else { Err(changed()) }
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

    fn prefetch(&self, mut ranges: Vec<Range<u64>>) {
        let Ok(file) = self.descriptor() else { return };
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| range.start);
        for run in ranges.chunk_by(|a, b| a.end == b.start) {
            unix::start_reading(&file, &(run[0].start..run[run.len() - 1].end));
        }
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
        open_files().pop(&self.fingerprint);
    }
}
