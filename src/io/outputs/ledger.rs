//! The files that a script or config has made where it may not replace others, so that it can be run twice.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::{Mutex, MutexGuard};

use crate::Uri;
use crate::base::{digest, files};

/// It is kept with the user's other state, and holds only digests. Without it, a second run asks for a flag.
pub struct Ledger {
    file: Option<PathBuf>,
    entries: OnceLock<Mutex<HashSet<String>>>,
}

fn entry_for(place: &Uri) -> String {
    digest([place.real().to_string().as_str()])[..32].to_owned()
}

impl Ledger {
    pub fn of(author: &Path) -> Self {
        let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let state = named.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        let file = state.map(|state| state.join("rhain/outputs").join(entry_for(&author.into())));
        Self { file, entries: OnceLock::new() }
    }

    fn entries(&self) -> MutexGuard<'_, HashSet<String>> {
        let read = || {
            let text = self.file.as_ref().and_then(|file| std::fs::read_to_string(file).ok());
            Mutex::new(text.unwrap_or_default().lines().map(str::to_owned).collect())
        };
        self.entries.get_or_init(read).lock()
    }

    pub fn has(&self, place: &Uri) -> bool {
        self.entries().contains(&entry_for(place))
    }

    /// Call this before the file is made, so that a kill cannot come between.
    pub fn add(&self, place: &Uri) {
        if !self.entries().insert(entry_for(place)) {
            return;
        }
        let append = |file: &PathBuf| {
            std::fs::create_dir_all(files::folder_of(file))?;
            let line = format!("{}\n", entry_for(place));
            std::fs::File::options().append(true).create(true).open(file)?.write_all(line.as_bytes())
        };
        drop(self.file.as_ref().map(append));
    }
}
