//! One writer at a time: by a file lock locally, and by a lease on object storage. A dead writer's claim frees itself.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::array::time::{SECOND, Time};
use crate::base::unix::{self, FileExt, FileId};
use crate::base::{Error, Result, budget, error, files};
use crate::storage::{Condition, Store, Version};
use crate::zarr::control::to_json;

const LOCK: &str = ".rhain/lock";
const LEASE: &str = ".rhain/lease.json";
/// With this set, the user vouches that no other writer comes.
const SOLE_WRITER: &str = "RHAIN_SOLE_WRITER";
const LEASE_LASTS: i64 = 60 * SECOND;
const RENEW_EVERY: Duration = Duration::from_secs(10);
/// A holder stops this long before its lease ends, for requests on their way and clocks that differ.
const MARGIN: i64 = 20 * SECOND;

pub enum Claim {
    Locked(Lock),
    Leased(Lease),
}

fn taken(by: &str) -> Error {
    error!("another writer{by} is at work on this store")
        .help("wait for it to finish; the claim of one that has died frees itself")
        .of_kind(crate::base::ErrorKind::Busy)
}

fn name_or_new(inherited: String) -> String {
    if inherited.is_empty() { uuid::Uuid::new_v4().simple().to_string() } else { inherited }
}

impl Claim {
    pub fn take(store: &Arc<dyn Store>) -> Result<Self> {
        match store.uri().as_path() {
            // Asking the store first has it judge where the path really leads.
            Some(root) => store.stat(LOCK).and_then(|_| Lock::take(root)).map(Self::Locked),
            None => Lease::take(store).map(Self::Leased),
        }
    }

    /// A claim that is taken over from the dead keeps its name. So a run that has this name was not seen to end.
    pub fn name(&self) -> &str {
        match self {
            Self::Locked(lock) => &lock.name,
            Self::Leased(lease) => &lease.name,
        }
    }

    /// Fails once another writer could have taken over.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Leased(lease) if Time::now().micros() > lease.held.lock().1 - MARGIN => {
                Err(error!("the lease on the store could not be renewed in time").help("run the same command again"))
            }
            _ => Ok(()),
        }
    }
}

pub struct Lock {
    _file: File,
    name: String,
    path: PathBuf,
    /// The folders that were made for it, innermost first.
    made: Vec<PathBuf>,
}

impl Lock {
    fn take(root: &Path) -> Result<Self> {
        let path = root.join(LOCK);
        let made: Vec<PathBuf> =
            path.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Path::to_owned).collect();
        loop {
            budget::checkpoint()?;
            std::fs::create_dir_all(files::folder_of(&path))?;
            let mut file = match File::options().read(true).write(true).create(true).truncate(false).open(&path) {
                Err(cause) if cause.kind() == std::io::ErrorKind::NotFound && !path.is_symlink() => continue,
                opened => opened?,
            };
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Err(taken("")),
                Err(TryLockError::Error(cause)) => return Err(error!("cannot lock the store: {cause}")),
                // A writer removes the file as it leaves, and a lock on a removed file stops nobody.
                Ok(()) if path.metadata().ok().as_ref().map(FileId::of) != Some(FileId::of(&file.metadata()?)) => {}
                Ok(()) => {
                    let name = name_or_new(std::io::read_to_string(&mut file).unwrap_or_default());
                    // A disk that is full fails the write that follows, with a better message.
                    drop(file.write_all_at(name.as_bytes(), 0));
                    return Ok(Self { _file: file, name, path, made });
                }
            }
        }
    }
}

impl Drop for Lock {
    /// A run that wrote nothing leaves nothing. What cannot be removed does no harm.
    fn drop(&mut self) {
        drop(std::fs::remove_file(&self.path));
        self.path
            .parent()
            .into_iter()
            .chain(self.made.iter().map(PathBuf::as_path))
            .for_each(|folder| drop(std::fs::remove_dir(folder)));
    }
}

#[derive(Serialize, Deserialize)]
struct Holder {
    #[serde(default)]
    name: String,
    /// Equal for processes that can see each other.
    machine: Option<String>,
    process: u32,
    /// In microseconds since 1970.
    until: i64,
}

impl Holder {
    fn this_process(name: &str) -> Self {
        let machine = unix::process_space();
        Self { name: name.to_owned(), machine, process: std::process::id(), until: Time::now().micros() + LEASE_LASTS }
    }

    fn is_gone(&self) -> bool {
        let is_here = self.machine.is_some() && self.machine == unix::process_space();
        Time::now().micros() > self.until || is_here && !unix::is_running(self.process)
    }

    /// Gives the lease's new version and its end, unless `condition` is false.
    fn claim(store: &dyn Store, name: &str, condition: Condition) -> Result<Option<(Version, i64)>> {
        let holder = Self::this_process(name);
        Ok(store.put_if(LEASE, to_json(&holder)?.into(), condition)?.map(|version| (version, holder.until)))
    }
}

pub struct Lease {
    store: Arc<dyn Store>,
    name: String,
    /// Its version and its end.
    held: Arc<Mutex<(Version, i64)>>,
    renewal: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Lease {
    fn take(store: &Arc<dyn Store>) -> Result<Self> {
        let (condition, inherited) = match store.get_versioned(LEASE)? {
            None => (Condition::Absent, String::new()),
            Some((bytes, stat)) => match serde_json::from_slice::<Holder>(&bytes) {
                Ok(holder) if !holder.is_gone() => return Err(taken(&format!(" (process {})", holder.process))),
                gone => (Condition::Unchanged(stat.version), gone.map(|holder| holder.name).unwrap_or_default()),
            },
        };
        let name = name_or_new(inherited);
        let held = Holder::claim(&**store, &name, condition)?.ok_or_else(|| taken(""))?;
        let mut lease = Self { store: store.clone(), name, held: Arc::new(Mutex::new(held)), renewal: None };
        if std::env::var_os(SOLE_WRITER).is_none_or(|value| value != "1") {
            lease.check_server()?;
        }
        lease.keep_renewing().map(|()| lease)
    }

    /// Some servers ignore a put's condition, and so give the lease to all who ask. Both of these puts must fail.
    fn check_server(&self) -> Result<()> {
        let no_version = Version(format!("\"{}\"", "0".repeat(32)));
        for condition in [Condition::Absent, Condition::Unchanged(no_version)] {
            if Holder::claim(&*self.store, &self.name, condition)?.is_some() {
                let error = error!("the server ignores conditional puts, so it cannot keep two writers apart");
                return Err(error.help(format_args!(
                    "use a server that honours If-None-Match and If-Match, or if nothing else writes this store, set {SOLE_WRITER}=1"
                )));
            }
        }
        Ok(())
    }

    fn keep_renewing(&mut self) -> Result<()> {
        let (stop, stopped) = mpsc::channel();
        let renewed = self.held.clone();
        let store = self.store.clone();
        let name = self.name.clone();
        let renew = move || {
            while stopped.recv_timeout(RENEW_EVERY) == Err(mpsc::RecvTimeoutError::Timeout) {
                let version = renewed.lock().0.clone();
                match budget::to_the_end(|| Holder::claim(&*store, &name, Condition::Unchanged(version))) {
                    Ok(Some(lease)) => *renewed.lock() = lease,
                    Ok(None) => return renewed.lock().1 = 0,
                    // It is tried again, and `Claim::check` notices if it never works.
                    Err(_) => {}
                }
            }
        };
        self.renewal = Some((stop, std::thread::Builder::new().spawn(renew)?));
        Ok(())
    }
}

impl Drop for Lease {
    /// A lease that cannot be given back runs out.
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.renewal.take() {
            drop(stop);
            drop(thread.join());
        }
        if Time::now().micros() < self.held.lock().1 - MARGIN {
            drop(budget::to_the_end(|| self.store.delete(LEASE)));
        }
    }
}
