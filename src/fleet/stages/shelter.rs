//! The part of the status folder in which one command's stages lie, from its first try until it succeeds.

use std::ops::Range;
use std::sync::Arc;

use super::super::mailbox::{is_given, new_name};
use crate::array::Depot;
use crate::base::grants::Access;
use crate::base::{ErrorKind, Result, Within, error, pool};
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

pub struct Shelter {
    /// It has a folder for each run that was not resumed, so that a late unit of one is nothing to the next.
    all: Arc<dyn Store>,
    pub objects: Arc<Objects>,
}

fn clear(store: &dyn Store) -> Result<()> {
    match store.uri().as_path() {
        Some(path) if path.exists() => std::fs::remove_dir_all(path).within(|| path.display()),
        Some(_) => Ok(()),
        None => pool::map_waiting(&store.list("")?, |key| store.delete(key)).map(drop),
    }
}

impl Shelter {
    /// `command` is a digest, so that commands can share one `status` folder.
    pub fn open(status: &Uri, command: &str, reach: &Reach, resumes: bool) -> Result<Self> {
        let all = reach.store(&status.absolute()?.join(&format!("stages-{}", &command[..16])), Access::Write)?;
        let last = all.children("")?.folders.into_iter().filter(|name| is_given(name)).max();
        if last.is_some() && !resumes {
            clear(&*all)?;
        }
        let own = all.uri().join(&last.filter(|_| resumes).unwrap_or_else(new_name));
        Ok(Self { objects: Objects(reach.store(&own, Access::Write)?).into(), all })
    }

    pub fn uri(&self) -> &Uri {
        self.all.uri()
    }

    /// The status folder goes too, if that leaves it empty.
    pub fn remove(&self) -> Result<()> {
        clear(&*self.all)?;
        self.uri().parent().as_path().iter().for_each(|status| drop(std::fs::remove_dir(status)));
        Ok(())
    }
}
