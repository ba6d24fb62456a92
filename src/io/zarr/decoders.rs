//! Decoders that take the place of those in `zarrs`, which give whatever a chunk claims to hold, or panic.

use std::borrow::Cow;
use std::sync::{Arc, Once};

use libdeflater::{DecompressionError, Decompressor};
use serde_json::{Value, json};
use zarrs::array::codec::api::{
    CodecRuntimePluginV2, CodecRuntimePluginV3, PartialDecoderCapability, PartialEncoderCapability, register_codec_v2,
    register_codec_v3,
};
use zarrs::array::{
    ArrayBytesRaw, BytesRepresentation, BytesToBytesCodecTraits, Codec, CodecError, CodecMetadataOptions, CodecOptions,
    CodecTraits, RecommendedConcurrency,
};
use zarrs::metadata::Configuration;
use zarrs::plugin::{ExtensionName, ZarrVersion};

use super::delta::Delta;
use crate::base::context::memory_limit;
use crate::base::{Error, Result, bail, error};
use crate::chunks::compression::{self, at_most, too_long};

/// The names under which `zarrs` knows them start with this. No store ever holds one.
const PREFIX: &str = "rhain.";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Decoder {
    Blosc,
    Gzip,
    Lz4,
    Zlib,
    Zstd,
    /// It only checks the lengths of strings.
    Strings,
    /// It only checks the places in a shard's index.
    Index,
    /// That of `zarrs` drops the checksum unseen when a part of a shard is read.
    Crc32c,
    Bzip2,
    Xz,
    /// LZMA in its first container.
    Lzma,
    Delta(Delta),
}

const NAMES: [(&str, Decoder); 11] = [
    ("blosc", Decoder::Blosc),
    ("gzip", Decoder::Gzip),
    ("lz4", Decoder::Lz4),
    ("zlib", Decoder::Zlib),
    ("zstd", Decoder::Zstd),
    ("strings", Decoder::Strings),
    ("index", Decoder::Index),
    ("crc32c", Decoder::Crc32c),
    ("bz2", Decoder::Bzip2),
    ("xz", Decoder::Xz),
    ("lzma", Decoder::Lzma),
];

/// Changes an array's document to one that is read with these decoders, and cannot be written.
pub fn substitute(document: &mut Value) {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        NAMES.into_iter().for_each(register);
        register_delta();
    });
    if document["zarr_format"] != 2 {
        return substitute_in_lists(document);
    }
    // In version 2 the compressor is in effect the last filter.
    let mut codecs = document["filters"].as_array().cloned().unwrap_or_default();
    codecs.extend(Some(document["compressor"].take()).filter(|compressor| !compressor.is_null()));
    document["filters"] = codecs.into_iter().flat_map(|codec| substitutes(codec, "id")).collect();
}

fn register((name, decoder): (&'static str, Decoder)) {
    let matches = move |other: &str| other.strip_prefix(PREFIX) == Some(name);
    register_codec_v2(CodecRuntimePluginV2::new(matches, move |_| Ok(Codec::BytesToBytes(Arc::new(decoder)))));
    register_codec_v3(CodecRuntimePluginV3::new(matches, move |_| Ok(Codec::BytesToBytes(Arc::new(decoder)))));
}

/// Its two types are in its settings.
fn register_delta() {
    let matches = |name: &str| name.strip_prefix(PREFIX) == Some("delta");
    let create = |settings: Value| {
        let delta = Delta::of(&settings).ok_or_else(|| format!("rhain has no delta filter for {settings}"))?;
        Ok(Codec::BytesToBytes(Arc::new(Decoder::Delta(delta))))
    };
    register_codec_v2(CodecRuntimePluginV2::new(matches, move |codec| create(json!(codec.configuration()))));
    register_codec_v3(CodecRuntimePluginV3::new(matches, move |codec| create(json!(codec.configuration()))));
}

/// Version 3 takes the differences of cells before it makes bytes of them. The other order gives the same bytes.
fn put_delta_after_bytes(codecs: &mut [Value]) {
    if let [delta, bytes, ..] = codecs
        && delta["name"] == "numcodecs.delta"
        && bytes["name"] == "bytes"
        && bytes["configuration"]["endian"] != "big"
    {
        delta["name"] = format!("{PREFIX}delta").into();
        std::mem::swap(delta, bytes);
    }
}

/// A codec such as sharding has lists of its own.
fn substitute_in_lists(holder: &mut Value) {
    for (_, list) in holder.as_object_mut().into_iter().flatten().filter(|(key, _)| key.ends_with("codecs")) {
        if let Value::Array(codecs) = list {
            put_delta_after_bytes(codecs);
            *codecs = codecs.drain(..).flat_map(|codec| substitutes(codec, "name")).collect();
        }
    }
    if let Some(Value::Array(codecs)) = holder.get_mut("index_codecs")
        && codecs.first().is_some_and(|first| first["configuration"]["endian"] == "little")
    {
        codecs.insert(1, json!({"name": format!("{PREFIX}index")}));
    }
}

fn substitutes(mut codec: Value, key: &str) -> Vec<Value> {
    let name = codec.as_str().or(codec[key].as_str()).unwrap_or_default().trim_start_matches("numcodecs.").to_owned();
    let ours = |name| json!({key: format!("{PREFIX}{name}")});
    let settings = codec.get("configuration").unwrap_or(&codec);
    match name.as_str() {
        // These round when they write, and leave nothing to undo.
        "bitround" => Vec::new(),
        "quantize" if settings["astype"].is_null() || settings["astype"] == settings["dtype"] => Vec::new(),
        "delta" if key == "id" => {
            vec![json!({key: format!("{PREFIX}delta"), "dtype": codec["dtype"], "astype": codec["astype"]})]
        }
        // Python's numbers for its containers. A raw stream is left to be refused by name.
        "lzma" if settings["format"] == 3 => vec![codec],
        "lzma" if settings["format"] != 2 => vec![ours("xz")],
        "crc32c" if settings["location"] == "start" => vec![codec],
        name if NAMES.iter().any(|(known, _)| *known == name) => vec![ours(name)],
        name if name.contains("vlen-") || name.ends_with("vlen_v2") => vec![codec, ours("strings")],
        _ => {
            codec.get_mut("configuration").into_iter().for_each(substitute_in_lists);
            vec![codec]
        }
    }
}

/// A count of strings, and then each after its length.
fn check_strings(bytes: &[u8]) -> Option<()> {
    let (count, mut rest) = bytes.split_first_chunk()?;
    for _ in 0..u32::from_le_bytes(*count) {
        let (length, after) = rest.split_first_chunk()?;
        rest = after.get(u32::from_le_bytes(*length) as usize..)?;
    }
    Some(())
}

/// An offset and a length, which are both all ones for a chunk that is absent.
fn is_a_place(entry: &[u8; 16]) -> bool {
    let entry = u128::from_le_bytes(*entry);
    entry == u128::MAX || (entry as u64).checked_add((entry >> 64) as u64).is_some()
}

fn without_checksum(stored: Cow<[u8]>) -> Result<Cow<[u8]>> {
    let checked = stored.split_last_chunk().filter(|(bytes, sum)| crc32c::crc32c(bytes) == u32::from_le_bytes(**sum));
    let length = checked.ok_or_else(|| error!("it differs from its checksum"))?.0.len();
    Ok(match stored {
        Cow::Borrowed(bytes) => bytes[..length].into(),
        Cow::Owned(mut bytes) => {
            bytes.truncate(length);
            bytes.into()
        }
    })
}

impl Decoder {
    /// At most `most` bytes, and likely no more than `likely`.
    fn decompress(self, stored: Cow<[u8]>, likely: usize, most: usize) -> Result<Cow<[u8]>> {
        let within = |length: usize| if length <= most { Ok(length) } else { Err(too_long(most)) };
        let kilobytes = u32::try_from(memory_limit() >> 11).unwrap_or(u32::MAX);
        match self {
            Self::Blosc => compression::blosc(&stored, most).map(Cow::Owned),
            Self::Bzip2 => compression::bzip2(&stored, most).map(Cow::Owned),
            Self::Xz => at_most(lzma_rust2::XzReader::new_mem_limit(&*stored, false, kilobytes), most).map(Cow::Owned),
            Self::Lzma => {
                at_most(lzma_rust2::LzmaReader::new_mem_limit(&*stored, kilobytes, None)?, most).map(Cow::Owned)
            }
            Self::Delta(delta) => delta.undo(&stored, most).map(Cow::Owned),
            Self::Lz4 => {
                let (length, block) = lz4_flex::block::uncompressed_size(&stored).map_err(Error::new)?;
                Ok(lz4_flex::decompress(block, within(length)?).map_err(Error::new)?.into())
            }
            Self::Zstd => {
                let streamed = |_| at_most(zstd::Decoder::with_buffer(&*stored)?, most);
                zstd::bulk::decompress(&stored, likely).or_else(streamed).map(Cow::Owned)
            }
            Self::Gzip | Self::Zlib => {
                let inflate =
                    if self == Self::Gzip { Decompressor::gzip_decompress } else { Decompressor::zlib_decompress };
                let mut room = likely;
                loop {
                    let mut bytes = vec![0; room];
                    match inflate(&mut Decompressor::new(), &stored, &mut bytes) {
                        Ok(length) => {
                            bytes.truncate(length);
                            return Ok(bytes.into());
                        }
                        Err(DecompressionError::InsufficientSpace) if room < most => room = most.min(4 * room + 1),
                        Err(DecompressionError::InsufficientSpace) => return Err(too_long(most)),
                        Err(DecompressionError::BadData) => bail!("its compressed bytes are damaged"),
                    }
                }
            }
            Self::Index if stored.as_chunks().0.iter().all(is_a_place) => Ok(stored),
            Self::Index => bail!("the index of its shard is damaged"),
            Self::Crc32c => without_checksum(stored),
            Self::Strings => match check_strings(&stored) {
                Some(()) => Ok(stored),
                None => bail!("its strings are longer than it is"),
            },
        }
    }
}

impl BytesToBytesCodecTraits for Decoder {
    fn into_dyn(self: Arc<Self>) -> Arc<dyn BytesToBytesCodecTraits> {
        self
    }

    fn recommended_concurrency(&self, _: &BytesRepresentation) -> Result<RecommendedConcurrency, CodecError> {
        Ok(RecommendedConcurrency::new_maximum(1))
    }

    /// Bytes that do not compress grow a little.
    fn encoded_representation(&self, decoded: &BytesRepresentation) -> BytesRepresentation {
        match (self, decoded) {
            (Self::Strings | Self::Index, _) => return *decoded,
            (Self::Delta(delta), BytesRepresentation::FixedSize(size)) => {
                return BytesRepresentation::FixedSize(delta.stored_size(*size));
            }
            // A shard's index is found by its length.
            (Self::Crc32c, BytesRepresentation::FixedSize(size)) => {
                return BytesRepresentation::FixedSize(size.saturating_add(4));
            }
            _ => {}
        }
        let grown = decoded.size().and_then(|size| size.checked_add(size / 4 + 1024));
        grown.map_or(BytesRepresentation::UnboundedSize, BytesRepresentation::BoundedSize)
    }

    fn encode<'a>(&self, _: ArrayBytesRaw<'a>, _: &CodecOptions) -> Result<ArrayBytesRaw<'a>, CodecError> {
        Err(CodecError::Other("this codec only reads".to_owned()))
    }

    fn decode<'a>(
        &self,
        stored: ArrayBytesRaw<'a>,
        decoded: &BytesRepresentation,
        _: &CodecOptions,
    ) -> Result<ArrayBytesRaw<'a>, CodecError> {
        // Strings have no set size, and are copied several times on their way.
        let most = decoded.size().map_or(memory_limit() / 8, |size| memory_limit().min(size as usize));
        let likely =
            if matches!(decoded, BytesRepresentation::FixedSize(_)) { most } else { most.min(8 * stored.len()) };
        self.decompress(stored, likely, most).map_err(|cause| CodecError::Other(cause.to_string()))
    }
}

impl CodecTraits for Decoder {
    fn as_any(&self) -> &dyn std::any::Any {
        self
    }

    fn configuration(&self, _: ZarrVersion, _: &CodecMetadataOptions) -> Option<Configuration> {
        None
    }

    fn partial_decoder_capability(&self) -> PartialDecoderCapability {
        PartialDecoderCapability { partial_read: false, partial_decode: false }
    }

    fn partial_encoder_capability(&self) -> PartialEncoderCapability {
        PartialEncoderCapability { partial_encode: false }
    }
}

impl ExtensionName for Decoder {
    fn name(&self, _: ZarrVersion) -> Option<Cow<'static, str>> {
        let name = NAMES.iter().find(|(_, known)| known == self).map_or("delta", |(name, _)| name);
        Some(format!("{PREFIX}{name}").into())
    }
}
