//! The compressors that both HDF5 and Zarr use. None gives more than the `most` bytes that a chunk may hold.

use std::io::Read;

use zarrs::array::codec::bytes_to_bytes::blosc::{blosc_decompress_bytes, blosc_validate};

use crate::base::memory::Bytes;
use crate::base::{Error, Result, error};

pub fn too_long(most: usize) -> Error {
    error!("it unpacks to more than the {} that it may hold", Bytes(most))
}

pub fn at_most(unpacked: impl Read, most: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    unpacked.take(most as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() <= most { Ok(bytes) } else { Err(too_long(most)) }
}

pub fn blosc(stored: &[u8], most: usize) -> Result<Vec<u8>> {
    match blosc_validate(stored).ok_or_else(|| error!("its Blosc header is damaged"))? {
        length if length <= most => blosc_decompress_bytes(stored, length, 1).map_err(Error::new),
        _ => Err(too_long(most)),
    }
}

pub fn bzip2(stored: &[u8], most: usize) -> Result<Vec<u8>> {
    at_most(bzip2::bufread::BzDecoder::new(stored), most)
}
