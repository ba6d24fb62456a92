//! Whether the server shows a dataset's values. It does, unless a marker says otherwise.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use super::instance::{Instance, check_id};
use crate::base::{ErrorKind, Result, Within, error, files};

impl Instance {
    fn marker(&self, id: &str) -> Result<PathBuf> {
        check_id(id).map(|()| self.data_dir.join(".unpublished").join(id))
    }

    pub(super) fn is_withheld(&self, id: &str) -> bool {
        self.marker(id).map_or(true, |marker| marker.try_exists().unwrap_or(true))
    }

    /// Its own store, or until the first write the one that it inherits.
    pub fn store_with_data(&self, id: &str) -> Option<PathBuf> {
        let has_data =
            |store: &PathBuf| store.join("zarr.json").is_file() || !matches!(self.own_hierarchy(id), Ok(None));
        self.store_of(id).ok().filter(has_data).or_else(|| self.inherited_store(id))
    }

    /// The folder of a dataset that has data and is published.
    pub fn published_store(&self, id: &str) -> Result<PathBuf> {
        let store = self.store_with_data(id).filter(|_| !self.is_withheld(id));
        store.ok_or_else(|| error!("there is no published dataset `{id}`").of_kind(ErrorKind::Absent))
    }

    /// From now on, results go to a client of the server.
    pub fn start_serving(&self) {
        self.is_served.store(true, Ordering::Relaxed);
    }

    pub(super) fn check_shown(&self, id: &str) -> Result<()> {
        if self.is_served.load(Ordering::Relaxed) { self.published_store(id).map(drop) } else { Ok(()) }
    }

    pub(super) fn check_writable(&self) -> Result<()> {
        match self.read_only && self.is_served.load(Ordering::Relaxed) {
            true => Err(error!("the instance has `read_only: true`").of_kind(ErrorKind::Denied)),
            false => Ok(()),
        }
    }

    pub fn set_published(&self, id: &str, published: bool) -> Result<()> {
        self.check_writable()?;
        let marker = self.marker(id)?;
        match (published, marker.exists()) {
            (true, true) => std::fs::remove_file(&marker).within(|| marker.display()),
            (false, false) => files::write_whole(&marker, |_| Ok(())),
            _ => Ok(()),
        }
    }

    /// Does `write` so that what is to be withheld is never seen. With `None`, the dataset stays as it was.
    pub fn publishing<T>(&self, id: &str, publish: Option<bool>, write: impl FnOnce() -> Result<T>) -> Result<T> {
        let withholds = publish == Some(false) && !self.is_withheld(id);
        let version = || self.stored(id).map(|it| it.map(|it| it.version())).ok();
        let before = withholds.then(version).flatten();
        if withholds {
            self.set_published(id, false)?;
        }
        let written = write().or_else(|failure| {
            // What wrote nothing changes nothing.
            if before.is_some() && version() == before {
                self.set_published(id, true)?;
            }
            Err(failure)
        })?;
        publish.map_or(Ok(()), |published| self.set_published(id, published)).map(|()| written)
    }
}
