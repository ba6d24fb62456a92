//! The folder in which workers leave their answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::array::time::Time;
use crate::base::grants::Access;
use crate::base::{Error, Result, pool};
use crate::io::storage::Store;
use crate::io::{Reach, Uri};

const ANSWERS: &str = "results";

/// No two are alike, and later ones sort after earlier.
pub fn new_name() -> String {
    static GIVEN: AtomicUsize = AtomicUsize::new(0);
    format!("{:016}-{}-{}", Time::now().micros(), std::process::id(), GIVEN.fetch_add(1, Ordering::Relaxed))
}

/// Whether [`new_name`] gave it. A folder may also hold the user's files.
pub fn is_given(name: &str) -> bool {
    let is_number = |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let parts: Vec<&str> = name.split('-').collect();
    parts.len() == 3 && parts[0].len() == 16 && parts.iter().all(is_number)
}

pub struct Mailbox {
    pub store: Arc<dyn Store>,
}

fn key_of(name: &str) -> String {
    format!("{ANSWERS}/{name}.json")
}

impl Mailbox {
    pub fn open(uri: &Uri, reach: &Reach) -> Result<Self> {
        Ok(Self { store: reach.store(&uri.absolute()?, Access::Write)? })
    }

    /// Where the unit of this name answers.
    pub fn url_of(&self, name: &str) -> String {
        self.store.uri().join(&key_of(name)).unredacted()
    }

    pub fn names(&self) -> Result<Vec<String>> {
        let objects = self.store.children(ANSWERS)?.objects;
        let names = objects.iter().filter_map(|name| name.strip_suffix(".json"));
        Ok(names.filter(|name| is_given(name)).map(str::to_owned).collect())
    }

    /// What cannot be understood counts as no answer.
    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.store.get(&key_of(name))?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    pub fn write(&self, name: &str, answer: &impl Serialize) -> Result<()> {
        self.store.put(&key_of(name), serde_json::to_vec(answer).map_err(Error::new)?.into())
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        self.store.delete(&key_of(name))
    }

    pub fn clear(&self) -> Result<()> {
        pool::map_waiting(&self.names()?, |name| self.delete(name)).map(drop)
    }
}
