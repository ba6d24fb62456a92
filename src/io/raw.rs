//! What a format knows of its arrays, before any CF rule is applied.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::array::index::cells;
use crate::base::context::memory_limit;
use crate::base::{Error, Result, bail, error, memory, unknown};
use crate::field::{Attr, Name};
use crate::plan::{Address, Decoding};
use crate::tickets::Origin;

pub const DEEPEST_GROUP: usize = 32;
/// The groups and arrays of one file or store. One that links reach in several ways counts for each.
pub const MOST_MEMBERS: usize = 250_000;
/// As in numpy.
const MOST_DIMENSIONS: usize = 64;

pub fn check_rank(shape: &[usize]) -> Result<()> {
    if shape.len() > MOST_DIMENSIONS {
        bail!("an array may have {MOST_DIMENSIONS} dimensions, and this has {}", shape.len());
    }
    Ok(())
}

/// Fails unless a chunk of `shape`, which is decoded whole, fits in memory.
pub fn check_chunk(shape: &[usize], cell_bytes: usize) -> Result<()> {
    match cells(shape).saturating_mul(cell_bytes) {
        bytes if bytes <= memory_limit() => Ok(()),
        bytes => {
            let error = error!("one chunk takes {}, which is over the memory limit", memory::Bytes(bytes));
            Err(error.help("allow more with --memory"))
        }
    }
}

/// The type of a cell in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Stored {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    /// One byte of a string that runs along the last dimension.
    Char,
    /// A whole string.
    Text,
}

/// Each type, in order, with numpy's name for it and its size in bytes.
const TYPES: [(Stored, &str, usize); 13] = [
    (Stored::Bool, "bool", 1),
    (Stored::I8, "int8", 1),
    (Stored::U8, "uint8", 1),
    (Stored::I16, "int16", 2),
    (Stored::U16, "uint16", 2),
    (Stored::I32, "int32", 4),
    (Stored::U32, "uint32", 4),
    (Stored::I64, "int64", 8),
    (Stored::U64, "uint64", 8),
    (Stored::F32, "float32", 4),
    (Stored::F64, "float64", 8),
    (Stored::Char, "S1", 1),
    (Stored::Text, "str", size_of::<Arc<str>>()),
];

/// Evaluates `$body` with `$T` as the Rust type of a stored number. Other types count as bytes.
#[macro_export]
macro_rules! with_stored {
    ($stored:expr, $T:ident => $body:expr) => {{
        use $crate::raw::Stored;
        match $stored {
            Stored::U8 | Stored::Bool | Stored::Char | Stored::Text => {
                type $T = u8;
                $body
            }
            Stored::I8 => {
                type $T = i8;
                $body
            }
            Stored::I16 => {
                type $T = i16;
                $body
            }
            Stored::U16 => {
                type $T = u16;
                $body
            }
            Stored::I32 => {
                type $T = i32;
                $body
            }
            Stored::U32 => {
                type $T = u32;
                $body
            }
            Stored::I64 => {
                type $T = i64;
                $body
            }
            Stored::U64 => {
                type $T = u64;
                $body
            }
            Stored::F32 => {
                type $T = f32;
                $body
            }
            Stored::F64 => {
                type $T = f64;
                $body
            }
        }
    }};
}
pub use with_stored;

impl Stored {
    pub fn size(self) -> usize {
        TYPES[self as usize].2
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub fn is_integer(self) -> bool {
        self.limits().is_some()
    }

    /// The least and greatest value of an integer type.
    pub fn limits(self) -> Option<(i128, i128)> {
        let count = || 1i128 << (8 * self.size());
        match self {
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => Some((-count() / 2, count() / 2 - 1)),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Some((0, count() - 1)),
            _ => None,
        }
    }

    /// The integer type of the same size, with or without a sign.
    pub fn with_sign(self, signed: bool) -> Self {
        let matches = |other: &Self| {
            other.size() == self.size() && other.limits().is_some_and(|(least, _)| (least < 0) == signed)
        };
        TYPES.iter().map(|entry| entry.0).find(matches).filter(|_| self.is_integer()).unwrap_or(self)
    }
}

impl fmt::Display for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(TYPES[*self as usize].1)
    }
}

impl FromStr for Stored {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = TYPES.iter().find(|entry| entry.1 == name);
        found.map(|entry| entry.0).ok_or_else(|| unknown("type", name, TYPES.map(|entry| entry.1)))
    }
}

/// An attribute, with the type of its numbers if the format records one.
#[derive(Clone, Debug, PartialEq)]
pub struct RawAttr {
    pub value: Attr,
    pub stored: Option<Stored>,
}

impl From<Attr> for RawAttr {
    fn from(value: Attr) -> Self {
        Self { value, stored: None }
    }
}

pub type RawAttrs = IndexMap<String, RawAttr>;

pub fn attrs_of<'a>(pairs: impl IntoIterator<Item = (&'a str, Attr)>) -> RawAttrs {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect()
}

/// The cells of one chunk, in C order. A chunk at the array's edge is full size too.
#[derive(Clone, Debug, PartialEq)]
pub enum Chunk {
    /// Cells one after another, in the array's byte order.
    Plain(Vec<u8>),
    /// The first byte of every cell, then the second of every cell, and so on.
    Shuffled(Vec<u8>),
    /// The bytes of one cell, which stands for all: a chunk that was never written.
    Filled(Vec<u8>),
    Texts(Vec<Arc<str>>),
}

/// The state of an array in a store.
#[derive(Clone)]
pub struct Stamp {
    /// The same in any process, for as long as the array has at most grown.
    pub version: String,
    /// A digest of all its chunks, if they have checksums.
    pub content: Option<String>,
}

/// The chunks of one array. A position counts chunks along each axis.
pub trait ChunkSource: Send + Sync {
    /// Fetches and decompresses a chunk. Many threads call this at once.
    fn read(&self, position: &[usize]) -> Result<Chunk>;

    /// Whether reads wait on a network, so that `prefetch` is worth calling.
    fn is_remote(&self) -> bool {
        false
    }

    /// Starts to fetch chunks that will soon be read.
    fn prefetch(&self, _positions: &[Vec<usize>]) {}

    /// Whether it knows where a chunk is, so that `prefetch` waits for nothing.
    fn has_located(&self, _position: &[usize]) -> bool {
        false
    }

    /// The bytes that a chunk takes in its file, if the index tells.
    fn stored_bytes(&self, _position: &[usize]) -> Result<Option<u64>> {
        Ok(None)
    }

    /// An array in a file has none, since the file has a fingerprint.
    fn stamp(&self) -> Option<Stamp> {
        None
    }

    /// For each position along `axis`, whether the file has anything for it. Only a format that lists its fields tells.
    fn occupied(&self, _axis: usize) -> Option<Vec<bool>> {
        None
    }
}

#[derive(Clone)]
pub struct RawVariable {
    pub name: Name,
    pub dims: Vec<Name>,
    pub shape: Vec<usize>,
    pub chunk_shape: Vec<usize>,
    pub stored: Stored,
    pub big_endian: bool,
    /// A format's own marker of missing cells, such as Zarr 2's `fill_value`, goes here as `_FillValue`.
    pub attrs: RawAttrs,
    /// What the format leaves in unwritten cells. It marks them missing if there is no `_FillValue`.
    pub default_fill: Option<Attr>,
    pub source: Arc<dyn ChunkSource>,
}

impl RawVariable {
    /// In this machine's byte order. Each of `axes` is a dimension, its length, and that of its chunks.
    pub fn new(
        name: &str,
        axes: &[(&str, usize, usize)],
        stored: Stored,
        attrs: RawAttrs,
        source: Arc<dyn ChunkSource>,
    ) -> Self {
        let (dims, (shape, chunk_shape)) =
            axes.iter().map(|(dim, len, chunk)| (Name::from(*dim), (*len, *chunk))).unzip();
        let big_endian = cfg!(target_endian = "big");
        Self { name: name.into(), dims, shape, chunk_shape, stored, big_endian, attrs, default_fill: None, source }
    }
}

/// The arrays and attributes of one group.
#[derive(Clone, Default)]
pub struct RawGroup {
    pub variables: Vec<RawVariable>,
    pub attrs: RawAttrs,
    /// Its path in its file, the state of that file and how it was opened, for the addresses of its variables.
    pub path: Arc<str>,
    pub fingerprint: Option<Arc<str>>,
    pub choices: Arc<str>,
    pub decoding: Decoding,
    /// How another machine would open it.
    pub origin: Option<Arc<Origin>>,
}

impl RawGroup {
    /// `file` is as from any working directory.
    pub fn address_of(&self, file: &Arc<str>, variable: &Name) -> Address {
        Address {
            uri: file.clone(),
            group: self.path.clone(),
            variable: variable.clone(),
            decoding: self.decoding,
            choices: self.choices.clone(),
            fingerprint: self.fingerprint.clone(),
        }
    }
}
