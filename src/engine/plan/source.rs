//! Where a plan's cells come from. Each format implements [`CellSource`].

use std::any::Any;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::array::Values;
use crate::array::index::Index;
use crate::base::Result;

pub trait CellSource: Any + Send + Sync {
    /// The cells of `window`, which is within bounds and not empty. Many threads call this at once.
    fn read(&self, window: &[Index]) -> Result<Values>;

    /// A word for summaries, such as its URI.
    fn label(&self) -> String;

    /// How another process would open it.
    fn address(&self) -> Option<Address> {
        None
    }

    /// Equal for sources that are made together, and so are best read in one pass.
    fn family(&self) -> Option<usize> {
        None
    }

    /// Whether its reads wait on a network.
    fn is_remote(&self) -> bool {
        false
    }

    /// Has a remote source start to fetch `windows`.
    fn prefetch(&self, _windows: &[Vec<Index>]) {}

    /// Whether it knows where `windows` are stored, so that `prefetch` waits for nothing.
    fn has_located(&self, _windows: &[Vec<Index>]) -> bool {
        false
    }

    /// For each position along `axis`, whether it has any value. `None` if that is not known without reading.
    fn occupied(&self, _axis: usize) -> Option<Vec<bool>> {
        None
    }

    /// The stored chunks that it decodes for `window`.
    fn chunks(&self, _window: &[Index]) -> Result<Vec<StoredChunk>> {
        Ok(Vec::new())
    }
}

#[derive(Clone)]
pub struct Occupied {
    /// For each position along an axis, whether it has any value.
    pub positions: Vec<bool>,
    /// Whether only one had before any selection, so that the variable has no such axis of its own.
    pub is_single: bool,
}

impl Occupied {
    pub fn of(positions: Vec<bool>) -> Self {
        Self { is_single: positions.iter().filter(|is| **is).count() == 1, positions }
    }
}

/// How much of what its attributes say is done to a variable's stored numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Decoding {
    #[default]
    All,
    WithoutRange,
    /// Nothing is masked or unpacked.
    Raw,
}

/// A variable in a file or store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// As from any working directory.
    pub uri: Arc<str>,
    pub group: Arc<str>,
    pub variable: Arc<str>,
    pub decoding: Decoding,
    /// What else was asked for when it was opened, in words that only the formats read.
    pub choices: Arc<str>,
    /// The state of the file. Two sources are one only if both have this, and it is the same.
    pub fingerprint: Option<Arc<str>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct StoredChunk {
    pub file: Arc<str>,
    pub variable: Arc<str>,
    pub number: usize,
    /// Not every format tells this without a request.
    pub stored_bytes: Option<u64>,
    pub decoded_bytes: u64,
}
