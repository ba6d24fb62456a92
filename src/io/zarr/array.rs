//! One Zarr array: its chunks' keys, and its codecs in both directions.

use std::num::NonZeroU64;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use zarrs::array::{ArrayBytes, ArrayShardedExt, ArraySubset, ArrayToBytesCodecTraits, CodecChain, CodecOptions};

use super::adapter::Adapter;
use super::element::Element;
use super::held::Held;
use super::{Metadata, Snapshot, Version, decoders, json};
use crate::array::index::cells;
use crate::base::{Error, ErrorKind, Result, bail, error, log, pool};
use crate::cf::Encoded;
use crate::field::Attr;
use crate::raw::{Chunk, ChunkSource, RawAttrs, RawVariable, Stamp, Stored, check_chunk};
use crate::storage::Store;

pub struct Array {
    store: Arc<dyn Store>,
    path: String,
    pub metadata: Metadata,
    element: Element,
    /// With the decoders that keep to limits.
    inner: zarrs::array::Array<Adapter>,
    /// The codecs as they are declared, once something is written.
    encoders: OnceLock<Result<Arc<CodecChain>>>,
    /// The cells under one key: a chunk, or a shard of chunks.
    pub object_shape: Vec<usize>,
    chunk_shape: Vec<usize>,
    /// Only an array that has this can be read.
    held: Option<Held>,
}

fn widened(numbers: &[usize]) -> Vec<u64> {
    numbers.iter().map(|&number| number as u64).collect()
}

/// The workers are busy with other chunks already.
fn one_thread() -> CodecOptions {
    CodecOptions::default().with_concurrent_target(1)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    error!("the chunk cannot be read: {cause}").of_kind(ErrorKind::Damaged)
}

/// The array as `zarrs` sees it, after `change` to its document.
fn for_zarrs(
    store: &Arc<dyn Store>,
    path: &str,
    metadata: &Metadata,
    change: fn(&mut serde_json::Value),
) -> Result<zarrs::array::Array<Adapter>> {
    let mut document = metadata.0.clone();
    document["attributes"] = serde_json::json!({});
    Element::of(metadata)?.simplify(metadata.version(), &mut document);
    change(&mut document);
    let invalid = |cause: &dyn std::fmt::Display| error!("the array's metadata cannot be used: {cause}");
    let parsed = serde_json::from_str(&json::print(&document)).map_err(|cause| invalid(&cause))?;
    pool::guarded(|| {
        zarrs::array::Array::new_with_metadata(
            Arc::new(Adapter { store: store.clone(), path: path.to_owned() }),
            "/",
            parsed,
        )
        .map_err(|cause| invalid(&cause))
    })
}

impl Array {
    pub fn new(store: Arc<dyn Store>, path: &str, metadata: Metadata) -> Result<Self> {
        let element = Element::of(&metadata)?;
        let object_shape = metadata.object_shape()?;
        let inner = for_zarrs(&store, path, &metadata, decoders::substitute)?;
        let chunk_shape = match inner.effective_subchunk_shape() {
            Some(shape) => shape.iter().map(|len| len.get() as usize).collect(),
            None => object_shape.clone(),
        };
        if chunk_shape.iter().zip(&object_shape).any(|(&chunk, &object)| chunk == 0 || !object.is_multiple_of(chunk)) {
            bail!("shards of shape {object_shape:?} cannot hold chunks of shape {chunk_shape:?}");
        }
        Ok(Self {
            store,
            path: path.to_owned(),
            metadata,
            element,
            inner,
            encoders: OnceLock::new(),
            object_shape,
            chunk_shape,
            held: None,
        })
    }

    pub(super) fn held_at(self, snapshot: &Snapshot) -> Result<Self> {
        let first_key = self.key(&vec![0; self.object_shape.len()]);
        let held = Held::new(snapshot, &self.path, &self.metadata, first_key, self.is_sharded())?;
        Ok(Self { held: Some(held), ..self })
    }

    fn held(&self) -> Result<&Held> {
        self.held.as_ref().ok_or_else(|| error!("internal error: an array is read outside a snapshot"))
    }

    fn is_sharded(&self) -> bool {
        self.chunk_shape != self.object_shape
    }

    /// Whether the index of a shard and each chunk in it have a checksum of their own.
    fn shards_check_themselves(&self) -> bool {
        let sharding = &self.metadata.0["codecs"][0]["configuration"];
        let last = |list: &str| sharding[list].as_array().and_then(|codecs| codecs.last());
        ["codecs", "index_codecs"].into_iter().all(|list| last(list).is_some_and(|codec| codec["name"] == "crc32c"))
    }

    pub fn stored(&self) -> Stored {
        self.element.stored()
    }

    /// The key of the chunk or shard at `position`.
    pub fn key(&self, position: &[usize]) -> String {
        super::key(&self.path, self.inner.chunk_key(&widened(position)).as_str())
    }

    /// The bytes of a cell that was never written.
    pub fn fill(&self) -> &[u8] {
        self.inner.fill_value().as_ne_bytes()
    }

    /// The attributes, with the marker of missing cells as a number under `_FillValue`.
    pub fn attrs(&self) -> RawAttrs {
        let mut attrs = self.metadata.attrs();
        let is_number = self.stored().is_float() || self.stored().is_integer();
        let fill = &self.metadata.0["fill_value"];
        match (&self.element, attrs.get("_FillValue")) {
            (Element::Time(units), _) => {
                attrs.insert("units".to_owned(), units.as_str().into());
                attrs.insert("calendar".to_owned(), "proleptic_gregorian".into());
            }
            _ if self.metadata.version() == Version::V2 && is_number && !fill.is_null() => {
                let number = fill.as_i64().map(Attr::Int).or(json::number(fill).map(Attr::Float));
                attrs.extend(number.map(|number| ("_FillValue".to_owned(), number)));
            }
            // xarray writes a float's marker as a little-endian float64, in base64.
            (_, Some(Attr::Text(text))) if self.stored().is_float() => {
                let bytes = BASE64_STANDARD.decode(text).ok().filter(|_| text.ends_with('='));
                if let Some(bytes) = bytes.and_then(|bytes| bytes.try_into().ok()) {
                    attrs.insert("_FillValue".to_owned(), Attr::Float(f64::from_le_bytes(bytes)));
                }
            }
            _ => {}
        }
        attrs.into_iter().map(|(name, value)| (name, value.into())).collect()
    }

    pub fn raw(self: &Arc<Self>, name: &str) -> Result<RawVariable> {
        let dims = self.metadata.dims()?;
        let fill = &self.metadata.0["fill_value"];
        let hides_zeros = self.metadata.version() == Version::V2 && fill.as_f64() == Some(0.0);
        if hides_zeros && !dims.is_empty() && !dims.iter().any(|dim| **dim == *name) && self.stored() != Stored::Text {
            let warning = error!("`{name}` has a fill_value of 0, so its zeros read as missing");
            log::warn(warning.within(self.store.uri()).help("if they are data, use fillna(0)"));
        }
        Ok(RawVariable {
            name: name.into(),
            dims,
            shape: self.metadata.shape()?,
            chunk_shape: self.chunk_shape.clone(),
            stored: self.stored(),
            big_endian: cfg!(target_endian = "big"),
            attrs: self.attrs(),
            default_fill: None,
            source: self.clone(),
        })
    }

    fn extent(&self) -> Vec<NonZeroU64> {
        widened(&self.object_shape).into_iter().filter_map(NonZeroU64::new).collect()
    }

    /// What to store for a whole chunk or shard of `cells`. `None` if all are the fill value and
    /// such objects are left out.
    pub fn encode(&self, cells: Encoded, keep_empty: bool) -> Result<Option<Vec<u8>>> {
        let bytes = match (cells, &self.element) {
            (Encoded::Texts(texts), &Element::Padded { bytes, utf32 }) => Element::padded(&texts, bytes, utf32)?.into(),
            (Encoded::Texts(texts), _) => {
                let texts: Vec<&str> = texts.iter().map(|text| &**text).collect();
                zarrs::array::Element::to_array_bytes(self.inner.data_type(), &texts).map_err(Error::new)?.into_owned()
            }
            (Encoded::Bytes(bytes), _) => return self.encode_numbers(&bytes, keep_empty),
        };
        self.through_codecs(bytes, keep_empty)
    }

    /// The same, for cells that are not text, in this machine's byte order.
    pub fn encode_numbers(&self, cells: &[u8], keep_empty: bool) -> Result<Option<Vec<u8>>> {
        if self.element == Element::Half {
            bail!("rhain does not write float16");
        }
        self.through_codecs(cells.into(), keep_empty)
    }

    fn through_codecs(&self, bytes: ArrayBytes, keep_empty: bool) -> Result<Option<Vec<u8>>> {
        // With no fill value declared, other readers may put anything where a chunk is absent.
        let has_fill = !self.metadata.0["fill_value"].is_null() && matches!(self.element, Element::Number(_));
        if !keep_empty && has_fill && bytes.is_fill_value(self.inner.fill_value()) {
            return Ok(None);
        }
        let declared = || for_zarrs(&self.store, "", &self.metadata, |_| {}).map(|array| array.codecs());
        let codecs =
            self.encoders.get_or_init(declared).clone().map_err(|cause| cause.within("cannot encode a chunk"))?;
        let inner = &self.inner;
        let encoded = codecs.encode(bytes, &self.extent(), inner.data_type(), inner.fill_value(), &one_thread());
        Ok(Some(encoded.map_err(|cause| error!("cannot encode a chunk: {cause}"))?.into_owned()))
    }

    fn decoded(&self, bytes: ArrayBytes) -> Result<Chunk> {
        if self.element != Element::Text {
            return Ok(self.element.chunk(bytes.into_fixed().map_err(damaged)?.into_owned()));
        }
        let texts: Vec<String> =
            zarrs::array::ElementOwned::from_array_bytes(self.inner.data_type(), bytes).map_err(damaged)?;
        Ok(Chunk::Texts(texts.into_iter().map(Arc::from).collect()))
    }

    /// The cells of a whole chunk or shard, from what is stored for it.
    pub fn decode_object(&self, stored: &[u8]) -> Result<Chunk> {
        check_chunk(&self.object_shape, self.fill().len())?;
        let data_type = self.inner.data_type();
        let fill = self.inner.fill_value();
        self.decoded(
            self.inner
                .codecs()
                .decode(stored.into(), &self.extent(), data_type, fill, &one_thread())
                .map_err(damaged)?,
        )
    }

    /// A whole chunk or shard, in the form that [`Array::encode`] takes.
    pub fn read_object(&self, position: &[usize]) -> Result<Encoded> {
        Ok(match self.whole_object(position)? {
            Chunk::Plain(bytes) => Encoded::Bytes(bytes),
            Chunk::Shuffled(planes) => Encoded::Bytes(crate::chunks::unshuffle(&planes, self.stored().size())),
            Chunk::Filled(cell) => Encoded::Bytes(cell.repeat(cells(&self.object_shape))),
            Chunk::Texts(texts) => Encoded::Texts(texts),
        })
    }

    fn whole_object(&self, position: &[usize]) -> Result<Chunk> {
        check_chunk(&self.object_shape, self.fill().len())?;
        let data_type = self.inner.data_type();
        let count = cells(&self.object_shape) as u64;
        match self.held()?.object(position, &self.key(position))? {
            Some(stored) => self.decode_object(&stored),
            None if matches!(self.element, Element::Number(_)) => Ok(Chunk::Filled(self.fill().to_vec())),
            None => {
                self.decoded(ArrayBytes::new_fill_value(data_type, count, self.inner.fill_value()).map_err(damaged)?)
            }
        }
    }

    fn read_from_shard(&self, position: &[usize]) -> Result<Chunk> {
        check_chunk(&self.chunk_shape, self.fill().len())?;
        let first = |axis: usize| position[axis] * self.chunk_shape[axis];
        let shard: Vec<usize> = (0..position.len()).map(|axis| first(axis) / self.object_shape[axis]).collect();
        let inside = |axis: usize| {
            let start = (first(axis) % self.object_shape[axis]) as u64;
            start..start + self.chunk_shape[axis] as u64
        };
        let inside = ArraySubset::new_with_ranges(&(0..position.len()).map(inside).collect::<Vec<_>>());
        self.held()?.in_shard(&shard, &self.key(&shard), self.shards_check_themselves(), || {
            let decoder = self.inner.partial_decoder_opt(&widened(&shard), &one_thread()).map_err(damaged)?;
            self.decoded(decoder.partial_decode(&inside, &one_thread()).map_err(damaged)?)
        })
    }
}

impl ChunkSource for Array {
    fn read(&self, position: &[usize]) -> Result<Chunk> {
        if self.is_sharded() { self.read_from_shard(position) } else { self.whole_object(position) }
    }

    fn is_remote(&self) -> bool {
        self.store.is_remote()
    }

    fn stamp(&self) -> Option<Stamp> {
        self.held.as_ref().map(Held::stamp)
    }

    fn has_located(&self, _: &[usize]) -> bool {
        !self.store.is_indirect()
    }

    fn prefetch(&self, positions: &[Vec<usize>]) {
        if !self.is_sharded() {
            self.store.prefetch(positions.iter().map(|position| self.key(position)).collect());
        }
    }
}
