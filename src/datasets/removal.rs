//! Removing a dataset's data. Its template stays.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::activity::REMOVAL;
use super::instance::Instance;
use crate::base::workspace::Workspace;
use crate::base::{ErrorKind, Result, Within, error, files, listing};
use crate::io::Reach;
use crate::io::appender::Cube;

impl Instance {
    /// It says that what the Open Climate Service downloaded is no longer the dataset's.
    pub(super) fn disowning_marker(&self, id: &str) -> PathBuf {
        self.data_dir.join(".removed").join(id)
    }

    pub fn remove(&self, id: &str) -> Result<Value> {
        self.check_writable()?;
        let store = self.store_of(id)?;
        if !store.is_dir() && self.inherited_store(id).is_none() {
            return Err(error!("`{id}` has no data").of_kind(ErrorKind::Absent));
        }
        self.recording(id, REMOVAL, || {
            // A damaged store may not open, and must be removable.
            let _claim = match store.is_dir().then(|| Cube::open(&store.as_path().into(), &Reach::default(), false)) {
                Some(Err(failure)) if failure.kind() == ErrorKind::Busy => return Err(failure),
                claim => claim,
            };
            let mut message = "Removed its data.".to_owned();
            if self.inherited_store(id).is_some() {
                files::write_whole(&self.disowning_marker(id), |_| Ok(()))?;
                message += &format!(" downloads/{id}.icechunk stays on disk, and is no longer read.");
            }
            // One rename, so that nobody sees a part of it.
            let bin = Workspace::inside(&self.data_dir).within(|| self.data_dir.display())?;
            for (nth, folder) in [store.clone(), self.data_dir.join(".cache/datasets").join(id)].iter().enumerate() {
                if folder.is_dir() {
                    std::fs::rename(folder, bin.path().join(nth.to_string())).within(|| folder.display())?;
                }
            }
            let is_made_from_it = |other: &String| {
                let made = self.stored(other).ok().flatten().and_then(|stored| stored.derivation());
                made.is_some_and(|made| made.sources.contains_key(id))
            };
            let orphans = Vec::from_iter(self.ids()?.into_iter().filter(is_made_from_it));
            if !orphans.is_empty() {
                message += &format!(" These were made from it, and are now stale: {}.", listing(&orphans));
            }
            Ok(json!({"dataset_id": id, "status": "removed", "message": message}))
        })
    }
}
