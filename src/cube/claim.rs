//! One writer at a time: by a file lock locally, and by a lease on object storage. A dead writer's claim frees itself.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{control, to_json};
use crate::base::{Error, Result, budget, error, files};
use crate::field::time::{SECOND, Time};
use crate::io::storage::{Condition, Store, Version};

const LEASE: &str = "lease.json";
const LEASE_LASTS: i64 = 60 * SECOND;
const RENEW_EVERY: Duration = Duration::from_secs(10);
/// A holder stops this long before its lease ends, for requests on their way and clocks that differ.
const MARGIN: i64 = 20 * SECOND;

pub enum Claim {
    Locked { _lock: Lock },
    Leased(Lease),
}

fn taken(by: &str) -> Error {
    error!("another writer{by} is at work on this store")
        .help("wait for it to finish; the claim of one that has died frees itself")
        .of_kind(crate::base::ErrorKind::Busy)
}

impl Claim {
    pub fn take(store: &Arc<dyn Store>) -> Result<Self> {
        match store.uri().as_path() {
            // Asking the store first has it judge where the path really leads.
            Some(root) => {
                store.stat(&control("lock")).and_then(|_| Lock::take(root)).map(|lock| Self::Locked { _lock: lock })
            }
            None => Lease::take(store).map(Self::Leased),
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
    path: PathBuf,
    /// The folders that were made for it, innermost first.
    made: Vec<PathBuf>,
}

impl Lock {
    fn take(root: &Path) -> Result<Self> {
        let path = root.join(control("lock"));
        let made: Vec<PathBuf> =
            path.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Path::to_owned).collect();
        loop {
            budget::checkpoint()?;
            std::fs::create_dir_all(files::folder_of(&path))?;
            let file = match File::options().write(true).create(true).truncate(false).open(&path) {
                Err(cause) if cause.kind() == std::io::ErrorKind::NotFound && !path.is_symlink() => continue,
                opened => opened?,
            };
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Err(taken("")),
                Err(TryLockError::Error(cause)) => return Err(error!("cannot lock the store: {cause}")),
                // A writer removes the file as it leaves, and a lock on a removed file stops nobody.
                Ok(()) if path.metadata().ok().map(|now| now.ino()) != Some(file.metadata()?.ino()) => {}
                Ok(()) => return Ok(Self { _file: file, path, made }),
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
    /// Equal for processes that can see each other.
    machine: Option<String>,
    process: u32,
    /// In microseconds since 1970.
    until: i64,
}

impl Holder {
    fn this_process() -> Self {
        let (boot, namespace) =
            (std::fs::read_to_string("/proc/sys/kernel/random/boot_id"), std::fs::read_link("/proc/self/ns/pid"));
        let machine =
            boot.ok().zip(namespace.ok()).map(|(boot, namespace)| format!("{} {}", boot.trim(), namespace.display()));
        Self { machine, process: std::process::id(), until: Time::now().micros() + LEASE_LASTS }
    }

    fn is_gone(&self) -> bool {
        let is_here = self.machine.is_some() && self.machine == Self::this_process().machine;
        Time::now().micros() > self.until || is_here && !Path::new(&format!("/proc/{}", self.process)).exists()
    }

    /// Gives the lease's new version and its end, unless `condition` is false.
    fn claim(store: &dyn Store, condition: Condition) -> Result<Option<(Version, i64)>> {
        let holder = Self::this_process();
        let text = to_json(&holder)?;
        if let Some(version) = store.put_if(&control(LEASE), text.clone().into(), condition)? {
            return Ok(Some((version, holder.until)));
        }
        // A put whose answer was lost is sent again, and then fails on its own success.
        Ok(store
            .get_versioned(&control(LEASE))?
            .filter(|(found, _)| *found == text)
            .map(|(_, version)| (version, holder.until)))
    }
}

pub struct Lease {
    store: Arc<dyn Store>,
    /// Its version and its end.
    held: Arc<Mutex<(Version, i64)>>,
    renewal: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Lease {
    fn take(store: &Arc<dyn Store>) -> Result<Self> {
        let condition = match store.get_versioned(&control(LEASE))? {
            None => Condition::Absent,
            Some((bytes, version)) => match serde_json::from_slice::<Holder>(&bytes) {
                Ok(holder) if !holder.is_gone() => return Err(taken(&format!(" (process {})", holder.process))),
                _ => Condition::Unchanged(version),
            },
        };
        let held = Arc::new(Mutex::new(Holder::claim(&**store, condition)?.ok_or_else(|| taken(""))?));
        let ((stop, stopped), renewed, target) = (mpsc::channel(), held.clone(), store.clone());
        let renew = move || {
            while stopped.recv_timeout(RENEW_EVERY) == Err(mpsc::RecvTimeoutError::Timeout) {
                let version = renewed.lock().0.clone();
                match budget::to_the_end(|| Holder::claim(&*target, Condition::Unchanged(version))) {
                    Ok(Some(lease)) => *renewed.lock() = lease,
                    Ok(None) => return renewed.lock().1 = 0,
                    // It is tried again, and `Claim::check` notices if it never works.
                    Err(_) => {}
                }
            }
        };
        Ok(Self { store: store.clone(), held, renewal: Some((stop, std::thread::Builder::new().spawn(renew)?)) })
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
            drop(budget::to_the_end(|| self.store.delete(&control(LEASE))));
        }
    }
}
