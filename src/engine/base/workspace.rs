//! Folders for drafts and scratch files. One goes when its work ends, and after a kill when the next is made beside it.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;

use super::forks::PerProcess;
use super::scratch::scratch_failure;
use super::{Result, digest, unix};

const PREFIX: &str = ".rhain-work-";
/// A shared file system need not show another machine's locks, so its workspaces go only when they are this old.
const LONGEST_IDLE: Duration = Duration::from_secs(7 * 24 * 3600);

/// The start of the names of this machine's workspaces.
static OWN_PREFIX: LazyLock<String> =
    LazyLock::new(|| format!("{PREFIX}{}-", &digest([unix::host_name().as_str()])[..8]));

/// A private folder, which is locked for as long as its process lives.
#[derive(Debug)]
pub struct Workspace {
    folder: TempDir,
    _lock: File,
}

impl Workspace {
    /// In `TMPDIR`.
    pub fn new() -> Result<Self> {
        Self::inside(&std::env::temp_dir()).map_err(scratch_failure)
    }

    pub fn inside(parent: &Path) -> std::io::Result<Self> {
        static SWEPT: PerProcess<Mutex<HashSet<PathBuf>>> = PerProcess::new();
        let parent = std::path::absolute(parent)?;
        if SWEPT.get(Mutex::default).lock().insert(parent.clone()) {
            sweep(&parent);
        }
        let mut builder = tempfile::Builder::new();
        builder.prefix(&*OWN_PREFIX).permissions(unix::private_folder());
        loop {
            let folder = builder.tempdir_in(&parent)?;
            // Until it is locked, another process may take it for abandoned.
            let lock = match File::open(folder.path()) {
                Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            let is_taken = matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
            if !is_taken && folder.path().exists() {
                return Ok(Self { folder, _lock: lock });
            }
        }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Whether `path` lies in one that is in `TMPDIR`, which other machines do not share.
    pub fn is_temporary(path: &Path) -> bool {
        let first = path.strip_prefix(std::env::temp_dir()).ok().and_then(|below| below.iter().next());
        first.is_some_and(|name| Self::is_name(&name.to_string_lossy()))
    }

    /// Whether `name` is that of a workspace.
    pub fn is_name(name: &str) -> bool {
        name.starts_with(PREFIX)
    }
}

/// Removes the workspaces in `parent` whose processes have died. What cannot be removed is tried again by the next run.
pub fn sweep(parent: &Path) {
    for entry in parent.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if !Workspace::is_name(&name) || !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            continue;
        }
        if !name.starts_with(&*OWN_PREFIX) && !is_idle(&entry.path()) {
            continue;
        }
        if let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            drop(std::fs::remove_dir_all(entry.path()));
        }
    }
}

fn is_idle(folder: &Path) -> bool {
    let age = |entry: walkdir::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
    walkdir::WalkDir::new(folder).into_iter().flatten().all(|entry| age(entry).is_some_and(|age| age > LONGEST_IDLE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_takes_only_what_is_abandoned() {
        let parent = tempfile::tempdir().unwrap();
        let living = Workspace::inside(parent.path()).unwrap();
        let names =
            [format!("{}dead", *OWN_PREFIX), format!("{PREFIX}far-old"), format!("{PREFIX}far-new"), ".mine".into()];
        let [dead, old, recent, mine] = names.map(|name| parent.path().join(name));
        for folder in [&dead, &old, &recent, &mine] {
            std::fs::create_dir(folder).unwrap();
        }
        File::open(&old).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();

        sweep(parent.path());
        let left = [living.path(), &dead, &old, &recent, &mine].map(Path::exists);
        assert_eq!(left, [true, false, false, true, true]);
    }
}
