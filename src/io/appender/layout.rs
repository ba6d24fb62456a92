//! The metadata of a new array: its chunks, shards and codecs.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::base::{Result, bail, unknown};
use crate::cf::{Coding, Encodings, as_f64};
use crate::field::{Attr, Attrs, Sizes, Variable};
use crate::raw::Stored;
use crate::zarr::{Metadata, Version, json as zarr_json};

/// With the small blocks that Blosc would choose, zstd is slower and packs less well.
const BLOSC_BLOCK_BYTES: usize = 1 << 20;

/// What an automatic chunk and an automatic shard come near, before compression.
const CHUNK_BYTES: usize = 4 << 20;
const SHARD_BYTES: usize = 64 << 20;
/// The most steps in an automatic chunk. An append rewrites the last chunk, so this bounds its cost.
const MOST_STEPS: usize = 4096;
const LARGEST_OBJECT: usize = 2 << 30;

#[derive(Clone, Debug, Default)]
pub struct StoreLayout {
    /// By dimension. Once any is given, the others stay whole.
    pub chunks: IndexMap<String, usize>,
    /// With `Some` of nothing, shards are chosen too.
    pub shards: Option<IndexMap<String, usize>>,
    /// Zarr v3 codec objects. The default is Blosc with zstd and bit shuffling.
    pub codecs: Option<Vec<Value>>,
    /// The default is to do so in a new store, and to keep an old one as it is.
    pub consolidate: Option<bool>,
    pub write_empty_chunks: bool,
    pub encodings: Encodings,
}

/// What an array is for, which its chunks follow.
#[derive(Clone, Copy)]
pub struct Contents {
    pub growing_axis: Option<usize>,
    /// Whether it labels or bounds the steps. Every reader loads such an array whole.
    pub is_axis: bool,
}

impl StoreLayout {
    /// The same, with the chunks that the encoding of `name` asks for.
    pub fn of_variable(&self, name: &str, variable: &Variable) -> Result<Self> {
        let named = |lens: Vec<usize>| variable.dims.iter().map(|dim| dim.to_string()).zip(lens).collect();
        let chunks = self.encodings.chunks(name, variable)?.map_or_else(|| self.chunks.clone(), named);
        Ok(Self { chunks, ..self.clone() })
    }

    pub fn check(&self, sizes: &Sizes) -> Result<()> {
        for (dim, len) in self.chunks.iter().chain(self.shards.iter().flatten()) {
            if !sizes.contains_key(dim.as_str()) {
                return Err(unknown("dimension", dim, sizes.keys()).within("the shape of chunks or shards"));
            }
            if *len == 0 {
                bail!("a chunk or shard needs a length of at least 1 along `{dim}`");
            }
        }
        Ok(())
    }

    fn chunk_shape(&self, variable: &Variable, size: usize, purpose: Contents) -> Vec<usize> {
        let named = |axis: usize| self.chunks.get(&*variable.dims[axis]).copied().filter(|_| !purpose.is_axis);
        let mut shape: Vec<usize> = variable
            .shape()
            .iter()
            .enumerate()
            .map(|(axis, &len)| named(axis).unwrap_or(len).min(len).max(1))
            .collect();
        let bytes = |shape: &[usize]| shape.iter().fold(size, |bytes, &len| bytes.saturating_mul(len));
        purpose.growing_axis.into_iter().for_each(|axis| shape[axis] = 1);
        while self.chunks.is_empty() && bytes(&shape) > 2 * CHUNK_BYTES {
            // Levels go first, and then the longer side of the map.
            let level = (0..shape.len().saturating_sub(2)).find(|&axis| shape[axis] > 1);
            let axis = level.or((0..shape.len()).max_by_key(|&axis| shape[axis])).unwrap_or(0);
            shape[axis] = shape[axis].div_ceil(2);
        }
        if let Some(axis) = purpose.growing_axis {
            shape[axis] = named(axis).unwrap_or((CHUNK_BYTES / bytes(&shape)).clamp(1, MOST_STEPS));
        }
        shape
    }

    fn shard_shape(
        &self,
        variable: &Variable,
        chunk: &[usize],
        size: usize,
        purpose: Contents,
    ) -> Result<Option<Vec<usize>>> {
        let Some(given) = self.shards.as_ref().filter(|_| !purpose.is_axis && variable.dims.len() > 1) else {
            return Ok(None);
        };
        let along = |(axis, &chunk): (usize, &usize)| {
            let dim = &*variable.dims[axis];
            let whole = variable.shape()[axis].max(1).next_multiple_of(chunk);
            match given.get(dim) {
                Some(len)
                    if !len.is_multiple_of(self.chunks.get(dim).copied().unwrap_or(chunk))
                        && *len != variable.shape()[axis] =>
                {
                    bail!("a shard of {len} along `{dim}` is not a multiple of the chunk, {chunk}")
                }
                Some(&len) if purpose.growing_axis == Some(axis) => Ok(len.next_multiple_of(chunk)),
                Some(&len) => Ok(len.next_multiple_of(chunk).min(whole)),
                None => Ok(if purpose.growing_axis == Some(axis) { chunk } else { whole }),
            }
        };
        let mut shape = chunk.iter().enumerate().map(along).collect::<Result<Vec<_>>>()?;
        if let Some(axis) = purpose.growing_axis.filter(|&axis| !given.contains_key(&*variable.dims[axis])) {
            shape[axis] *=
                (SHARD_BYTES / shape.iter().fold(size, |bytes, &len| bytes.saturating_mul(len))).clamp(1, 16);
        }
        Ok(Some(shape))
    }

    fn codecs_for(&self, stored: Stored) -> Vec<Value> {
        let mut codecs = self.codecs.clone().unwrap_or_else(|| vec![json!({"name": "blosc"})]);
        let is_serializer =
            |codec: &Value| ["bytes", "vlen-utf8", "sharding_indexed"].iter().any(|name| codec["name"] == *name);
        if stored == Stored::Text {
            return vec![
                json!({"name": "vlen-utf8", "configuration": {}}),
                json!({"name": "zstd", "configuration": {"level": 0, "checksum": false}}),
            ];
        }
        if !codecs.iter().any(is_serializer) {
            codecs.insert(
                codecs.iter().take_while(|codec| codec["name"] == "transpose").count(),
                json!({"name": "bytes"}),
            );
        }
        for codec in codecs.iter_mut().filter(|codec| codec.is_object()) {
            let mut settings = match codec["name"].as_str() {
                Some("bytes") => json!({"endian": "little"}),
                Some("blosc") => {
                    json!({
                        "typesize": stored.size(),
                        "cname": "zstd",
                        "clevel": 1,
                        "shuffle": "bitshuffle",
                        "blocksize": BLOSC_BLOCK_BYTES,
                    })
                }
                Some("zstd") => json!({"level": 0, "checksum": false}),
                Some("gzip") => json!({"level": 5}),
                _ => continue,
            };
            codec["configuration"]
                .as_object()
                .into_iter()
                .flatten()
                .for_each(|(key, value)| settings[key] = value.clone());
            codec["configuration"] = settings;
        }
        codecs
    }

    /// The document of a new array that holds `variable`.
    pub fn metadata(
        &self,
        version: Version,
        variable: &Variable,
        coding: &Coding,
        purpose: Contents,
    ) -> Result<Metadata> {
        let stored = coding.stored;
        let size = if coding.stored == Stored::Text { 64 } else { coding.stored.size() };
        let chunk = self.chunk_shape(variable, size, purpose);
        let shard = self.shard_shape(variable, &chunk, size, purpose)?.filter(|_| stored != Stored::Text);
        let object = shard.as_ref().unwrap_or(&chunk);
        if object.iter().fold(size, |bytes, &len| bytes.saturating_mul(len)) > LARGEST_OBJECT {
            bail!("a chunk or shard of {object:?} is over the limit of 2 GiB");
        }
        let mut attrs: Attrs =
            coding.attrs_with(&variable.attrs).into_iter().map(|(name, attr)| (name, attr.value)).collect();
        let marker = attrs.shift_remove("_FillValue");
        let fill = match stored {
            Stored::Text => json!(""),
            Stored::Bool => json!(false),
            _ if stored.is_float() => json!("NaN"),
            _ => marker.as_ref().map_or(json!(0), zarr_json::from_attr),
        };
        let mut metadata = Metadata(match version {
            Version::V2 if self.codecs.is_some() || shard.is_some() => {
                bail!("codecs and shards need Zarr v3, and this store is v2")
            }
            // In version 2 the fill value is the marker of missing cells.
            Version::V2 => version_2(variable, stored, &chunk, if marker.is_some() { fill } else { Value::Null }),
            Version::V3 => {
                // xarray wants a float's marker as a little-endian float64, in base64.
                let spelt = |marker| {
                    if stored.is_float() {
                        Attr::Text(BASE64_STANDARD.encode(as_f64(&marker).to_le_bytes()))
                    } else {
                        marker
                    }
                };
                attrs.extend(marker.map(|marker| ("_FillValue".to_owned(), spelt(marker))));
                let index_codecs =
                    json!([{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]);
                let mut codecs = self.codecs_for(stored);
                // A reader takes only a part of a shard, so the shard's own checksum would not serve it.
                if shard.is_some() && codecs.last().is_none_or(|last| last["name"] != "crc32c") {
                    codecs.push(json!({"name": "crc32c"}));
                }
                let settings = json!({
                    "chunk_shape": chunk,
                    "codecs": codecs,
                    "index_codecs": index_codecs,
                    "index_location": "end",
                });
                json!({
                    "zarr_format": 3,
                    "node_type": "array",
                    "shape": variable.shape(),
                    "data_type": if stored == Stored::Text { "string".to_owned() } else { stored.to_string() },
                    "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": object}},
                    "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
                    "fill_value": fill,
                    "codecs": if shard.is_some() { json!([{"name": "sharding_indexed", "configuration": settings}]) } else { settings["codecs"].clone() },
                })
            }
        });
        metadata.0["attributes"] = zarr_json::from_attrs(&attrs);
        metadata.set_dims(&variable.dims);
        Ok(metadata)
    }
}

fn version_2(variable: &Variable, stored: Stored, chunk: &[usize], fill: Value) -> Value {
    let (kind, filters) = match stored {
        Stored::Text => ("|O".to_owned(), json!([{"id": "vlen-utf8"}])),
        Stored::Bool => ("|b1".to_owned(), Value::Null),
        _ => (
            format!("{}{}{}", if stored.size() == 1 { '|' } else { '<' }, &stored.to_string()[..1], stored.size()),
            Value::Null,
        ),
    };
    let compressor = json!({"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 2, "blocksize": BLOSC_BLOCK_BYTES});
    json!({
        "zarr_format": 2,
        "shape": variable.shape(),
        "chunks": chunk,
        "dtype": kind,
        "compressor": compressor,
        "fill_value": fill,
        "order": "C",
        "filters": filters,
    })
}
