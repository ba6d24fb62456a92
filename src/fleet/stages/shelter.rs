//! The part of the status folder in which one command's stages lie, from its first try until it succeeds.

use std::fs::{File, TryLockError};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::array::Depot;
use crate::array::time::{DAY, Time};
use crate::base::grants::Access;
use crate::base::{ErrorKind, Result, Within, error, pool};
use crate::fleet::mailbox::is_given;
use crate::io::storage::Store;
use crate::io::{Reach, Uri};

/// A store as the executor's depot.
pub struct Objects(pub Arc<dyn Store>);

impl Objects {
    fn present<T>(&self, key: &str, found: Option<T>) -> Result<T> {
        let lost = || error!("{} is not there", self.0.uri().join(key)).help("run the command again, without --resume");
        found.ok_or_else(|| lost().of_kind(ErrorKind::Absent))
    }
}

impl Depot for Objects {
    fn put(&self, key: &str, bytes: Vec<u8>) -> Result<()> {
        self.0.put(key, bytes.into())
    }

    fn get(&self, key: &str) -> Result<Vec<u8>> {
        self.present(key, self.0.get(key)?).map(Vec::from)
    }

    fn get_ranges(&self, key: &str, ranges: &[Range<u64>]) -> Result<Vec<u8>> {
        let mut parts = self.present(key, self.0.get_ranges(key, ranges)?)?;
        Ok(if parts.len() == 1 { parts.swap_remove(0).into() } else { parts.concat() })
    }
}

/// A try that has failed leaves this.
const ENDED: &str = "ended";
/// A try on a disk holds this while it lives.
const LOCK: &str = "lock";
/// In a bucket, nothing else tells that a try was killed.
const LONGEST_TRY: i64 = 30 * DAY;

/// The folders of one command's tries. A try that is not resumed has its own, so no other's late unit can reach it.
pub struct Tries {
    all: Uri,
    reach: Reach,
}

/// When a try began, in microseconds since 1970.
pub fn start_of(name: &str) -> Option<i64> {
    name.split('-').next()?.parse().ok()
}

fn clear(store: &dyn Store) -> Result<()> {
    match store.uri().as_path() {
        Some(path) if path.exists() => std::fs::remove_dir_all(path).within(|| path.display()),
        Some(_) => Ok(()),
        None => pool::map_waiting(&store.list("")?, |key| store.delete(key)).map(drop),
    }
}

impl Tries {
    /// `command` is a digest, so that commands can share one `status` folder.
    pub fn of(status: &Uri, command: &str, reach: &Reach) -> Result<Self> {
        Ok(Self { all: status.absolute()?.join(&format!("stages-{}", &command[..16])), reach: reach.clone() })
    }

    fn store(&self, name: &str) -> Result<Arc<dyn Store>> {
        self.reach.store(&self.all.join(name), Access::Write)
    }

    fn names(&self) -> Result<Vec<String>> {
        Ok(self.store("")?.children("")?.folders.into_iter().filter(|name| is_given(name)).collect())
    }

    fn is_running_here(&self, name: &str) -> bool {
        let lock = self.all.join(name).as_path().and_then(|folder| File::open(folder.join(LOCK)).ok());
        lock.is_some_and(|lock| matches!(lock.try_lock(), Err(TryLockError::WouldBlock)))
    }

    /// The one that `--resume` goes on with.
    pub fn last(&self) -> Result<Option<String>> {
        Ok(self.names()?.into_iter().rfind(|name| !self.is_running_here(name)))
    }

    fn remove_ended(&self) -> Result<()> {
        for name in self.names()? {
            let store = self.store(&name)?;
            let is_old = start_of(&name).is_some_and(|start| Time::now().micros() - start > LONGEST_TRY);
            let has_ended = match store.is_remote() {
                true => is_old || store.stat(ENDED)?.is_some(),
                false => !self.is_running_here(&name),
            };
            if has_ended {
                clear(&*store)?;
            }
        }
        Ok(())
    }

    /// `name` is that of a new try.
    pub fn enter(self, name: &str, resumes: bool) -> Result<Shelter> {
        let resumed = if resumes { self.last()? } else { self.remove_ended().map(|()| None)? };
        let store = self.store(resumed.as_deref().unwrap_or(name))?;
        if resumed.is_some() {
            store.delete(ENDED)?;
        }
        let hold = |folder: &Path| {
            let lock = std::fs::create_dir_all(folder).and_then(|()| File::create(folder.join(LOCK)));
            // A file system without locks only loses the guard against a second run of the same command.
            lock.inspect(|lock| drop(lock.try_lock())).within(|| folder.display())
        };
        let lock = store.uri().as_path().map(hold).transpose()?;
        Ok(Shelter { tries: self, objects: Objects(store).into(), _lock: lock })
    }
}

/// The folder of one try.
pub struct Shelter {
    tries: Tries,
    pub objects: Arc<Objects>,
    _lock: Option<File>,
}

impl Shelter {
    pub fn uri(&self) -> &Uri {
        &self.tries.all
    }

    pub fn leave(&self) -> Result<()> {
        self.objects.0.put(ENDED, Default::default())
    }

    /// The status folder goes too, if that leaves it empty.
    pub fn remove(&self) -> Result<()> {
        clear(&*self.objects.0)?;
        self.tries.remove_ended()?;
        let folders = self.uri().as_path().into_iter().flat_map(|all| all.ancestors().take(2));
        folders.for_each(|folder| drop(std::fs::remove_dir(folder)));
        Ok(())
    }
}
