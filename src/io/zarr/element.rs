//! The data types of Zarr arrays, and the stored type that each is read as.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Metadata, Version};
use crate::base::{Result, bail, error};
use crate::raw::{Chunk, Stored};

#[derive(Clone, Debug, PartialEq)]
pub enum Element {
    Number(Stored),
    Half,
    /// numpy's `datetime64`, in these CF units.
    Time(String),
    /// A string of any length.
    Text,
    /// A string padded to `bytes`, in UTF-32 or else in UTF-8.
    Padded {
        bytes: usize,
        utf32: bool,
    },
}

fn time(unit: &str) -> Option<Element> {
    let names =
        [("D", "days"), ("h", "hours"), ("m", "minutes"), ("s", "seconds"), ("ms", "ms"), ("us", "us"), ("ns", "ns")];
    names.iter().find(|(known, _)| *known == unit).map(|(_, name)| Element::Time(format!("{name} since 1970-01-01")))
}

fn numeric(name: &str) -> Option<Element> {
    if name == "float16" { Some(Element::Half) } else { name.parse().ok().map(Element::Number) }
}

fn of_numpy(code: &str) -> Option<Element> {
    let (kind, size) = code.trim_start_matches(['<', '>', '|']).split_at_checked(1)?;
    let count = || size.parse::<u16>().ok().map(usize::from).filter(|&count| count > 0);
    match kind {
        "b" => numeric("bool"),
        "i" => numeric(&format!("int{}", 8 * count()?)),
        "u" => numeric(&format!("uint{}", 8 * count()?)),
        "f" => numeric(&format!("float{}", 8 * count()?)),
        "M" => time(size.strip_prefix("8[")?.strip_suffix(']')?).filter(|_| !code.starts_with('>')),
        "O" => Some(Element::Text),
        "S" => Some(Element::Padded { bytes: count()?, utf32: false }),
        "U" if !code.starts_with('>') => Some(Element::Padded { bytes: 4 * count()?, utf32: true }),
        _ => None,
    }
}

fn of_version_3(dtype: &Value) -> Option<Element> {
    let settings = &dtype["configuration"];
    let bytes =
        || settings["length_bytes"].as_u64().filter(|bytes| (1..1 << 18).contains(bytes)).map(|bytes| bytes as usize);
    match dtype.as_str().or(dtype["name"].as_str())? {
        "string" => Some(Element::Text),
        "fixed_length_utf32" => Some(Element::Padded { bytes: bytes()?, utf32: true }),
        "null_terminated_bytes" => Some(Element::Padded { bytes: bytes()?, utf32: false }),
        "numpy.datetime64" if settings["scale_factor"] == 1 => time(settings["unit"].as_str()?),
        name => numeric(name),
    }
}

impl Element {
    pub fn of(metadata: &Metadata) -> Result<Self> {
        let dtype = &metadata.0[if metadata.version() == Version::V2 { "dtype" } else { "data_type" }];
        let found =
            if metadata.version() == Version::V2 { dtype.as_str().and_then(of_numpy) } else { of_version_3(dtype) };
        found.ok_or_else(|| error!("rhain does not read the type {dtype}"))
    }

    pub fn stored(&self) -> Stored {
        match self {
            Self::Number(stored) => *stored,
            Self::Half => Stored::F32,
            Self::Time(_) => Stored::I64,
            Self::Text | Self::Padded { .. } => Stored::Text,
        }
    }

    /// Changes `document` to a type of the same size that needs no interpreting.
    pub fn simplify(&self, version: Version, document: &mut Value) {
        let (v2, v3, fill) = match self {
            Self::Time(_) => ("<i8".to_owned(), "int64".to_owned(), json!(i64::MIN)),
            Self::Padded { bytes, .. } => (format!("|V{bytes}"), format!("r{}", 8 * bytes), json!(vec![0; *bytes])),
            Self::Text if !document["fill_value"].is_string() => return document["fill_value"] = json!(""),
            _ => return,
        };
        match version {
            Version::V2 => (document["dtype"], document["fill_value"]) = (v2.into(), fill),
            Version::V3 => (document["data_type"], document["fill_value"]) = (v3.into(), fill),
        }
    }

    /// The chunk that decoded bytes of a fixed size stand for.
    pub fn chunk(&self, decoded: Vec<u8>) -> Chunk {
        match *self {
            Self::Half => {
                let widen = |pair: &[u8; 2]| half::f16::from_ne_bytes(*pair).to_f32().to_ne_bytes();
                Chunk::Plain(decoded.as_chunks().0.iter().flat_map(widen).collect())
            }
            Self::Padded { bytes, utf32 } => {
                let letter =
                    |code: &[u8; 4]| char::from_u32(u32::from_le_bytes(*code)).unwrap_or(char::REPLACEMENT_CHARACTER);
                let text = |cell: &[u8]| match utf32 {
                    true => cell.as_chunks().0.iter().map(letter).collect(),
                    false => String::from_utf8_lossy(cell).into_owned(),
                };
                Chunk::Texts(decoded.chunks(bytes).map(|cell| text(cell).trim_end_matches('\0').into()).collect())
            }
            _ => Chunk::Plain(decoded),
        }
    }

    /// Strings as an array of padded ones holds them.
    pub fn padded(texts: &[Arc<str>], bytes: usize, utf32: bool) -> Result<Vec<u8>> {
        let mut all = Vec::with_capacity(texts.len() * bytes);
        for text in texts {
            let mut cell: Vec<u8> = match utf32 {
                true => text.chars().flat_map(|letter| u32::from(letter).to_le_bytes()).collect(),
                false => text.bytes().collect(),
            };
            if cell.len() > bytes {
                bail!("`{text}` is longer than the store's strings can be");
            }
            cell.resize(bytes, 0);
            all.extend(cell);
        }
        Ok(all)
    }
}
