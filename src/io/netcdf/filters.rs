//! Undoing HDF5's filters on one chunk.

use std::borrow::Cow;
use std::cell::RefCell;

use hdf5_reader::messages::filter_pipeline::{
    FILTER_DEFLATE, FILTER_FLETCHER32, FILTER_NBIT, FILTER_SHUFFLE, FILTER_SZIP, FilterDescription,
};
use libdeflater::{DecompressionError, Decompressor};

use crate::base::{Result, error};
use crate::chunks::{compression, spare, unshuffle};
use crate::raw::Chunk;

/// Numbers from the HDF Group's register of filters.
const FILTER_BZIP2: u16 = 307;
const FILTER_LZF: u16 = 32000;
const FILTER_BLOSC: u16 = 32001;
const FILTER_LZ4: u16 = 32004;
const FILTER_ZSTD: u16 = 32015;
/// Room for checksums that were added before compression.
const SLACK_BYTES: usize = 16;

thread_local! {
    static INFLATER: RefCell<Decompressor> = RefCell::new(Decompressor::new());
}

pub fn is_known(filter: &FilterDescription) -> bool {
    let built_in = [FILTER_DEFLATE, FILTER_SHUFFLE, FILTER_FLETCHER32, FILTER_SZIP, FILTER_NBIT];
    let plugins = [FILTER_BZIP2, FILTER_LZF, FILTER_BLOSC, FILTER_LZ4, FILTER_ZSTD];
    built_in.contains(&filter.id) || plugins.contains(&filter.id)
}

/// The chunk of `chunk_bytes` that `stored` holds. Bit `n` of `skipped` says that filter `n` was not applied.
pub fn decode(
    stored: &[u8],
    filters: &[FilterDescription],
    skipped: u32,
    cell_bytes: usize,
    chunk_bytes: usize,
) -> Result<Chunk> {
    let damaged = |cause: &dyn std::fmt::Display| error!("the chunk is damaged: {cause}");
    let applied = filters.iter().zip(0..u32::BITS).filter(|(_, bit)| skipped >> bit & 1 == 0);
    let mut pending: Vec<&FilterDescription> = applied.map(|(filter, _)| filter).collect();
    let mut bytes = Cow::Borrowed(stored);
    let room = chunk_bytes + SLACK_BYTES;
    while let Some(filter) = pending.pop() {
        let width = filter.client_data.first().map_or(cell_bytes, |&width| width as usize);
        bytes = Cow::Owned(match filter.id {
            // A reader that wants a few cells then unshuffles only those.
            FILTER_SHUFFLE if pending.is_empty() && width == cell_bytes => return Ok(Chunk::Shuffled(bytes.into())),
            FILTER_SHUFFLE => unshuffle(&bytes, width),
            FILTER_DEFLATE => {
                let mut inflated = spare::buffer(room);
                let length = INFLATER.with_borrow_mut(|inflater| inflater.zlib_decompress(&bytes, &mut inflated));
                inflated.truncate(length.map_err(|cause| match cause {
                    DecompressionError::InsufficientSpace => damaged(&"it unpacks to more than it may hold"),
                    DecompressionError::BadData => damaged(&"its compressed bytes are not valid"),
                })?);
                inflated
            }
            FILTER_BLOSC => compression::blosc(&bytes, room).map_err(|cause| damaged(&cause))?,
            FILTER_BZIP2 => compression::bzip2(&bytes, room).map_err(|cause| damaged(&cause))?,
            FILTER_LZF => lzf::decompress(&bytes, room).map_err(|cause| damaged(&cause))?,
            FILTER_ZSTD => zstd::bulk::decompress(&bytes, room).map_err(|cause| damaged(&cause))?,
            _ => {
                let only = std::slice::from_ref(filter);
                let most = Some(room.max(bytes.len()));
                hdf5_reader::filters::apply_pipeline_with_limit(&bytes, only, 0, cell_bytes, None, most)
                    .map_err(|cause| damaged(&cause))?
            }
        });
    }
    Ok(Chunk::Plain(bytes.into()))
}
