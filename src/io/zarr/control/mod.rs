//! The control files that rhain keeps in a store, as far as readers need them. `docs/stores.md` has their format.

mod checksums;
mod decided;
mod format_1;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use checksums::{Checksums, Expected};
pub use decided::decided;

use crate::base::{Error, Result, error};
use crate::storage::{Store, unless_forbidden};

/// Their folder, at the store's root.
pub const CONTROL: &str = ".rhain";
pub const FORMAT: u32 = 2;
pub const HEAD: &str = ".rhain/store.json";
pub const INTENT: &str = ".rhain/intent.json";

/// The state of a store. A write replaces it before it changes anything that readers see.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Head {
    pub format: u32,
    pub runs: usize,
    /// By group, a mark that is new whenever stored values are replaced. An append leaves it alone.
    #[serde(default)]
    pub epochs: BTreeMap<String, String>,
    /// By the path of each array.
    #[serde(default)]
    pub checksums: BTreeMap<String, Checksums>,
}

/// What the heads of all formats share.
#[derive(Default, Deserialize)]
pub struct Count {
    pub format: u32,
    pub runs: usize,
}

/// A document's CRC-32, or `None` where there is no document.
pub type Seen = Option<u32>;

/// What is left to do once a write is decided, in the order of its fields. Each step can be repeated.
#[derive(Default, Serialize, Deserialize)]
pub struct Intent {
    pub format: u32,
    /// The run's record, then the head.
    pub records: Vec<(String, String)>,
    /// What keeps other programs out while chunks are replaced: a document's text meanwhile, or its absence.
    #[serde(default)]
    pub closing: Vec<(String, Option<String>)>,
    pub deletes: Vec<String>,
    pub moves: Vec<(String, String)>,
    /// With what was under each key before.
    pub documents: Vec<(String, String, Seen)>,
    /// What the old state needs, and the new does not.
    pub obsolete: Vec<String>,
}

pub fn record_key(number: usize) -> String {
    format!("{CONTROL}/runs/{number:06}.json")
}

/// Undoes [`record_key`].
pub fn run_number(key: &str) -> Option<usize> {
    key.strip_prefix(CONTROL)?.strip_prefix("/runs/")?.strip_suffix(".json")?.parse().ok()
}

pub fn check_format(format: u32) -> Result<()> {
    if format <= FORMAT {
        return Ok(());
    }
    Err(error!("its control files have format {format}, and this rhain knows {FORMAT}").help("use a newer rhain"))
}

fn parse<T: DeserializeOwned>(store: &dyn Store, key: &str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|cause| {
        error!("{} is damaged: {cause}", store.uri().join(key))
            .help(format_args!("restore it from a copy, or remove {CONTROL}/ to go on without checksums or history"))
    })
}

/// A control file, if it is there.
pub fn read<T: DeserializeOwned>(store: &dyn Store, key: &str) -> Result<Option<T>> {
    unless_forbidden(store.get(key))?.map(|bytes| parse(store, key, &bytes)).transpose()
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::new)
}

impl Count {
    pub fn read(store: &dyn Store) -> Result<Self> {
        let count: Self = read(store, HEAD)?.unwrap_or_default();
        check_format(count.format).map(|()| count)
    }
}

impl Head {
    /// From what `store` has under [`HEAD`].
    pub fn parse(store: &dyn Store, bytes: &[u8]) -> Result<Self> {
        let Count { format, runs } = parse(store, HEAD, bytes)?;
        match format {
            1 => Ok(Self { format, runs, epochs: BTreeMap::new(), checksums: format_1::checksums(store, runs)? }),
            FORMAT => parse(store, HEAD, bytes),
            // To a reader, a later format is another program's store.
            _ => Ok(Self::default()),
        }
    }

    /// The control files that this head needs and its successor does not.
    pub fn superseded(&self, store: &dyn Store) -> Result<Vec<String>> {
        if self.format == 1 { format_1::superseded(store) } else { Ok(Vec::new()) }
    }
}

impl Intent {
    /// Whether the store's objects, taken as they are, may be wrong until it is done. Format 1 closed nothing.
    pub fn replaces_values(&self) -> bool {
        !self.closing.is_empty() || self.format == 1
    }

    pub fn read(store: &dyn Store) -> Result<Option<Self>> {
        let Some(bytes) = unless_forbidden(store.get(INTENT))? else { return Ok(None) };
        let mut intent: Self = parse(store, INTENT, &bytes)?;
        check_format(intent.format)?;
        if intent.format == 1 {
            intent.obsolete.extend(parse::<format_1::Markers>(store, INTENT, &bytes)?.keys());
        }
        Ok(Some(intent))
    }
}
