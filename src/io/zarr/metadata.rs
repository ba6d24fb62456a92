//! The metadata of a group or an array, in one shape for both versions of Zarr.

use serde::Deserialize;
use serde_json::{Value, json};

use super::json;
use crate::base::{Result, bail, error};
use crate::field::units::FORMER_UNITS;
use crate::field::{Attrs, Name};
use crate::raw::check_rank;

/// Where xarray names the dimensions of a version 2 array.
const V2_DIMENSIONS: &str = "_ARRAY_DIMENSIONS";

/// In place of a group's version while its values are replaced. No reader of Zarr takes it, and most show it.
const CLOSED: &str = "unfinished: wait for rhain, or run its write again";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V2,
    V3,
}

/// `name` below `path`, which is empty for the root.
pub fn key(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}/{name}") }
}

/// A node's document, with every field kept as it was found. Version 2's `.zattrs` is under `attributes`.
#[derive(Clone, Debug, PartialEq)]
pub struct Metadata(pub Value);

impl Metadata {
    pub fn group(version: Version, attrs: &Attrs) -> Self {
        Self(match version {
            Version::V2 => json!({"zarr_format": 2, "attributes": json::from_attrs(attrs)}),
            Version::V3 => json!({"zarr_format": 3, "node_type": "group", "attributes": json::from_attrs(attrs)}),
        })
    }

    /// The node at `path`, if there is one among the documents that `get` gives by key.
    pub fn read(version: Version, path: &str, get: impl Fn(&str) -> Result<Option<Value>>) -> Result<Option<Self>> {
        let names: &[&str] = if version == Version::V3 { &["zarr.json"] } else { &[".zarray", ".zgroup"] };
        let Some(mut document) = names.iter().find_map(|name| get(&key(path, name)).transpose()).transpose()? else {
            return Ok(None);
        };
        if document["zarr_format"] == CLOSED {
            let help = "wait for it, or if it was killed, run the same write again to finish it";
            return Err(error!("a write that replaces values here is not finished").help(help));
        }
        let number = if version == Version::V3 { 3 } else { 2 };
        if document["zarr_format"] != number {
            bail!("the metadata of `/{path}` does not say that it is Zarr version {number}");
        }
        if version == Version::V2 {
            document["attributes"] = get(&key(path, ".zattrs"))?.unwrap_or_default();
        }
        if !document["attributes"].is_object() {
            document["attributes"] = json!({});
        }
        Ok(Some(Self(document)))
    }

    /// A group that other programs refuse to open.
    pub fn closed_group() -> Value {
        json!({"zarr_format": CLOSED, "node_type": "group"})
    }

    /// The key of the document that makes this a node at `path`.
    pub fn key(&self, path: &str) -> String {
        match self.version() {
            Version::V3 => key(path, "zarr.json"),
            Version::V2 => key(path, if self.is_array() { ".zarray" } else { ".zgroup" }),
        }
    }

    /// That document.
    fn own_document(&self) -> Value {
        if self.version() == Version::V3 { self.0.clone() } else { without(&self.0, "attributes") }
    }

    /// Its CRC-32, as rhain writes it.
    pub fn checksum(&self) -> u32 {
        libdeflater::crc32(json::print(&self.own_document()).as_bytes())
    }

    /// Whether that document is `stored`.
    pub fn is_from(&self, stored: &Value) -> bool {
        let has_attributes = self.version() == Version::V3 && stored["attributes"].is_object();
        if has_attributes { self.0 == *stored } else { without(&self.0, "attributes") == without(stored, "attributes") }
    }

    /// An append may also note the units of what it brings.
    pub fn differs_only_in_shape(&self, other: &Self) -> bool {
        self.without_shape() == other.without_shape()
    }

    /// All that an append leaves as it is.
    pub fn without_shape(&self) -> String {
        let mut rest = without(&self.0, "shape");
        rest["attributes"] = without(&rest["attributes"], FORMER_UNITS);
        json::print(&rest)
    }

    /// The documents that hold this node at `path`, by key. The last is the one that makes it a node.
    pub fn documents(&self, path: &str) -> Vec<(String, Value)> {
        let attributes = (self.version() == Version::V2).then(|| (key(path, ".zattrs"), self.0["attributes"].clone()));
        attributes.into_iter().chain([(self.key(path), self.own_document())]).collect()
    }

    pub fn version(&self) -> Version {
        if self.0["zarr_format"] == 2 { Version::V2 } else { Version::V3 }
    }

    pub fn is_array(&self) -> bool {
        self.0.get("shape").is_some()
    }

    pub fn attrs(&self) -> Attrs {
        let mut attrs = json::to_attrs(&self.0["attributes"]);
        attrs.retain(|name, _| name != V2_DIMENSIONS && !name.starts_with("_nczarr") && name != "_zarrs");
        attrs
    }

    pub fn shape(&self) -> Result<Vec<usize>> {
        lengths(&self.0["shape"], "shape")
    }

    /// The shape of what each key holds: a chunk, or a shard of chunks.
    pub fn object_shape(&self) -> Result<Vec<usize>> {
        match (self.version(), &self.0["chunk_grid"]) {
            (Version::V2, _) => lengths(&self.0["chunks"], "chunk shape"),
            (_, grid) if grid["name"] == "regular" => lengths(&grid["configuration"]["chunk_shape"], "chunk shape"),
            (_, grid) => bail!("the chunk grid {} is not supported", grid["name"]),
        }
    }

    /// How many objects lie along each axis.
    pub fn counts(&self) -> Result<Vec<usize>> {
        let object_shape = self.object_shape()?;
        if object_shape.contains(&0) {
            bail!("a chunk cannot have the shape {object_shape:?}");
        }
        Ok(self.shape()?.iter().zip(object_shape).map(|(len, object)| len.div_ceil(object)).collect())
    }

    /// A dimension that the store leaves unnamed is named for its length, so that equal ones pair up.
    pub fn dims(&self) -> Result<Vec<Name>> {
        let names = self.0.get("dimension_names").unwrap_or(&self.0["attributes"][V2_DIMENSIONS]);
        let shape = self.shape()?;
        if names.as_array().is_some_and(|names| names.len() != shape.len()) {
            bail!("the dimensions {names} do not fit the shape {shape:?}");
        }
        let unnamed = |axis: usize| match shape[..axis].iter().filter(|&&len| len == shape[axis]).count() {
            0 => format!("dim_{}", shape[axis]),
            earlier => format!("dim_{}_{earlier}", shape[axis]),
        };
        Ok((0..shape.len()).map(|axis| names[axis].as_str().map_or_else(|| unnamed(axis).into(), Name::from)).collect())
    }

    pub fn set_dims(&mut self, dims: &[Name]) {
        let names = dims.iter().map(|dim| &**dim).collect();
        match self.version() {
            Version::V2 => self.0["attributes"][V2_DIMENSIONS] = names,
            Version::V3 => self.0["dimension_names"] = names,
        }
    }
}

pub fn without(document: &Value, field: &str) -> Value {
    let mut rest = document.clone();
    rest.as_object_mut().map(|fields| fields.shift_remove(field));
    rest
}

pub fn lengths(list: &Value, what: &str) -> Result<Vec<usize>> {
    let lengths = Vec::deserialize(list).map_err(|_| error!("the {what} {list} is not a list of lengths"))?;
    check_rank(&lengths).map(|()| lengths)
}
