//! A folder as a store. A put is a hidden draft moved into place.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io::ErrorKind::{AlreadyExists, NotADirectory, NotFound};
use std::io::{Read, Write};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::local_file::version_of;
use super::{Children, Condition, Stat, Store, Version, check_within, net};
use crate::Uri;
use crate::base::grants::{Access, Grants, real_path};
use crate::base::unix::{self, FileExt};
use crate::base::{Result, Within, bail, budget, error, files};

/// Hidden names that are part of a store, and so are granted along with it.
const OWN_HIDDEN_NAMES: [&str; 6] = [".firecube", ".zarray", ".zattrs", ".zgroup", ".zmetadata", ".rhain"];
pub const DRAFT_PREFIX: &str = ".rhain-draft-";

pub struct LocalStore {
    uri: Uri,
    /// With links resolved.
    root: PathBuf,
    grants: Arc<Grants>,
    access: Access,
    unflushed: Mutex<Unflushed>,
}

/// A disk takes syncs that arrive together as one.
const SYNCS_AT_ONCE: usize = 8;

#[derive(Default)]
struct Unflushed {
    /// Files and folders changed since the last flush.
    paths: BTreeSet<PathBuf>,
    /// The folders that are safely in their own folders, or will be after the next flush.
    rooted: BTreeSet<PathBuf>,
}

fn unless_absent<T>(outcome: std::io::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

impl LocalStore {
    pub fn new(root: &Path, grants: Arc<Grants>, access: Access) -> Result<Self> {
        let real = real_path(root).within(|| root.display())?;
        Ok(Self { uri: root.into(), root: real, grants, access, unflushed: Mutex::default() })
    }

    /// The path of `key`, if the grants cover where it really leads.
    fn locate(&self, key: &str) -> Result<PathBuf> {
        if !Path::new(key).components().all(|part| matches!(part, Component::Normal(_))) {
            bail!("`{key}` is not a name inside the store");
        }
        let path = if key.is_empty() { self.root.clone() } else { self.root.join(key) };
        if !self.grants.is_unlimited() {
            let is_own = |part: &Component| {
                OWN_HIDDEN_NAMES.iter().any(|own| part.as_os_str().as_encoded_bytes().starts_with(own.as_bytes()))
            };
            let real = real_path(&path).ok();
            let judged = match real.as_ref().and_then(|real| real.strip_prefix(&self.root).ok()) {
                Some(below) => {
                    self.root.components().chain(below.components().take_while(|part| !is_own(part))).collect()
                }
                None => path.clone(),
            };
            self.grants.check_path(self.access, &judged)?;
        }
        Ok(path)
    }

    fn reading<T>(&self, key: &str, work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        self.locate(key).and_then(|path| work(&path)).within(|| self.uri.join(key))
    }

    fn writing<T>(&self, key: &str, work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        self.reading(key, |path| {
            if self.access != Access::Write {
                bail!("the store was opened for reading");
            }
            let folder = files::folder_of(path);
            let is_new = !folder.is_dir();
            let result = work(path)?;
            let Unflushed { paths, rooted } = &mut *self.unflushed.lock();
            paths.insert(folder.to_owned());
            for above in folder.ancestors().take_while(|above| above.starts_with(&self.root)) {
                if rooted.insert(above.to_owned()) || is_new {
                    paths.insert(files::folder_of(above).to_owned());
                }
            }
            Ok(result)
        })
    }

    /// Removes the folders above `path` that have become empty, as object storage would.
    fn prune(&self, path: &Path) {
        let mut folders =
            path.ancestors().skip(1).take_while(|above| *above != self.root && above.starts_with(&self.root));
        while let Some(folder) = folders.next().filter(|folder| std::fs::remove_dir(folder).is_ok()) {
            let mut unflushed = self.unflushed.lock();
            unflushed.rooted.remove(folder);
            unflushed.paths.insert(files::folder_of(folder).to_owned());
        }
    }
}

fn sync_all(paths: &[PathBuf]) -> Result<()> {
    let sync = |path: &PathBuf| File::open(path).and_then(|file| file.sync_all());
    paths.iter().try_for_each(|path| unless_absent(sync(path)).map(drop).within(|| path.display()))
}

fn stat_of(file: &Metadata) -> Stat {
    Stat { size: file.len(), version: version_of(file), changed: unix::changed(file) }
}

pub fn stat(path: &Path) -> Result<Option<Stat>> {
    Ok(unless_absent(path.metadata())?.filter(Metadata::is_file).as_ref().map(stat_of))
}

/// Opens only a regular file: a pipe would wait for ever.
fn open(path: &Path) -> Result<Option<File>> {
    if stat(path)?.is_some() { unless_absent(File::open(path)) } else { Ok(None) }
}

/// Does `place` in the folder of `path`, making that folder if it is not there, or was just pruned.
fn in_folder_of<T>(path: &Path, place: impl Fn(&Path) -> std::io::Result<T>) -> Result<T> {
    const TRIES: usize = 4;
    let folder = files::folder_of(path);
    let mut outcome = place(folder);
    for _ in 1..TRIES {
        if outcome.as_ref().is_err_and(|cause| cause.kind() == NotFound) {
            outcome = std::fs::create_dir_all(folder).and_then(|()| place(folder));
        }
    }
    Ok(outcome?)
}

impl Store for LocalStore {
    fn uri(&self) -> &Uri {
        &self.uri
    }

    fn stat(&self, key: &str) -> Result<Option<Stat>> {
        self.reading(key, stat)
    }

    fn get_versioned(&self, key: &str) -> Result<Option<(Bytes, Stat)>> {
        self.reading(key, |path| {
            let Some(mut file) = open(path)? else { return Ok(None) };
            let found = file.metadata()?;
            let mut bytes = Vec::new();
            budget::reserve(found.len() as usize)?;
            file.read_to_end(&mut bytes)?;
            Ok(Some((bytes.into(), stat_of(&found))))
        })
    }

    fn get_ranges(&self, key: &str, ranges: &[Range<u64>]) -> Result<Option<Vec<Bytes>>> {
        self.reading(key, |path| {
            let Some(file) = open(path)? else { return Ok(None) };
            let size = file.metadata()?.len();
            let read = |range: &Range<u64>| {
                let length = range.end.saturating_sub(range.start);
                check_within(size, range.start, length)?;
                budget::reserve(length as usize)?;
                let mut bytes = vec![0; length as usize];
                file.read_exact_at(&mut bytes, range.start)?;
                Ok(Bytes::from(bytes))
            };
            ranges.iter().map(read).collect::<Result<_>>().map(Some)
        })
    }

    fn put_if(&self, key: &str, bytes: Bytes, condition: Condition) -> Result<Option<Version>> {
        self.writing(key, |path| {
            files::check_replaceable(path)?;
            let create = |folder: &Path| {
                tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(folder, |at| File::create_new(at))
            };
            let mut draft = in_folder_of(path, create)?;
            if let Err(cause) = draft.write_all(&bytes) {
                drop(draft);
                self.prune(path);
                return Err(cause.into());
            }
            unix::start_saving(draft.as_file());
            unix::inherit_access(draft.path(), path)?;
            let version = version_of(&draft.as_file().metadata()?);
            let placed = match &condition {
                Condition::Always => draft.persist(path),
                Condition::Absent => draft.persist_noclobber(path),
                Condition::Unchanged(expected) => {
                    // Conditional writers take turns, by a lock on the folder.
                    let turn = File::open(files::folder_of(path))?;
                    turn.lock()?;
                    if stat(path)?.is_none_or(|now| now.version != *expected) {
                        return Ok(None);
                    }
                    draft.persist(path)
                }
            };
            match placed {
                Err(failure) if condition == Condition::Absent && failure.error.kind() == AlreadyExists => Ok(None),
                Err(failure) => Err(failure.error.into()),
                Ok(_) => {
                    self.unflushed.lock().paths.insert(path.to_owned());
                    Ok(Some(version))
                }
            }
        })
    }

    fn delete(&self, key: &str) -> Result<()> {
        self.writing(key, |path| unless_absent(std::fs::remove_file(path)).map(|_| self.prune(path)))
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.writing(from, |source| {
            self.writing(to, |target| {
                unix::inherit_access(source, target)?;
                in_folder_of(target, |_| std::fs::rename(source, target))?;
                let paths = &mut self.unflushed.lock().paths;
                if paths.remove(source) {
                    paths.insert(target.to_owned());
                }
                Ok(())
            })?;
            self.prune(source);
            Ok(())
        })
    }

    fn children(&self, prefix: &str) -> Result<Children> {
        self.reading(prefix, |folder| {
            let mut children = Children::default();
            for entry in unless_absent(folder.read_dir())?.into_iter().flatten() {
                let entry = entry?;
                let names = if entry.path().is_dir() { &mut children.folders } else { &mut children.objects };
                names.push(entry.file_name().to_string_lossy().into_owned());
            }
            children.objects.sort();
            children.folders.sort();
            Ok(children)
        })
    }

    /// Links are listed as objects and not followed. Drafts that a killed writer left are listed too.
    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.reading(prefix, |folder| {
            let mut keys = Vec::new();
            for entry in walkdir::WalkDir::new(folder).min_depth(1) {
                budget::checkpoint()?;
                let entry = match entry {
                    Err(cause) if cause.io_error().is_some_and(|cause| cause.kind() == NotFound) => continue,
                    entry => entry.map_err(std::io::Error::from)?,
                };
                if !entry.file_type().is_dir() {
                    keys.extend(entry.path().strip_prefix(&self.root).map(|key| key.to_string_lossy().into_owned()));
                }
            }
            keys.sort();
            Ok(keys)
        })
    }

    fn survey(&self, most: usize) -> Result<Option<Vec<(String, Stat)>>> {
        self.reading("", |root| {
            let mut found = Vec::new();
            for entry in walkdir::WalkDir::new(root).sort_by_file_name() {
                budget::checkpoint()?;
                let path = entry.map_err(std::io::Error::from)?.into_path();
                let key = path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into_owned();
                found.extend(stat(&path)?.map(|stat| (key, stat)));
                if found.len() > most {
                    return Ok(None);
                }
            }
            Ok(Some(found))
        })
    }

    fn flush(&self) -> Result<()> {
        let paths = Vec::from_iter(std::mem::take(&mut self.unflushed.lock().paths));
        let mut shares = paths.chunks(paths.len().div_ceil(SYNCS_AT_ONCE).max(1));
        let own = shares.next().unwrap_or_default();
        let (sender, outcomes) = std::sync::mpsc::channel();
        let others = shares.len();
        for share in shares.map(<[PathBuf]>::to_vec) {
            let sender = sender.clone();
            // The runtime keeps these threads, and starting one costs as much as a sync.
            net::runtime()?.spawn_blocking(move || sender.send(sync_all(&share)));
        }
        drop(sender);
        let lost = |_| Err(error!("a sync was lost"));
        std::iter::once(sync_all(own)).chain((0..others).map(|_| outcomes.recv().unwrap_or_else(lost))).collect()
    }
}
