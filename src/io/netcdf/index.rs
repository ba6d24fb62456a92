//! The chunk index of an HDF5 dataset: where in the file each chunk lies.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use hdf5_reader::btree_v1::{BTreeV1Key, collect_btree_v1_leaves_storage};
use hdf5_reader::chunk_index::{self, ChunkEntry};
use hdf5_reader::extensible_array::collect_extensible_array_chunk_entries_storage;
use hdf5_reader::fixed_array::collect_fixed_array_chunk_entries_storage;
use hdf5_reader::messages::layout::ChunkIndexing;
use parking_lot::Mutex;

use super::{File, damaged, metadata_storage};
use crate::array::index::cells;
use crate::base::{Result, pool};

/// The index is read in slabs along the first axis, of about this many chunks.
const SLAB_CHUNKS: usize = 4096;

#[derive(Clone)]
pub struct Place {
    pub range: Range<u64>,
    /// A bit for each filter that was not applied.
    pub skipped: u32,
}

/// Places by the chunk's number in C order.
type Slab = Arc<HashMap<usize, Place>>;

pub struct ChunkIndex {
    pub file: File,
    /// Absent if no chunk was ever written.
    pub address: Option<u64>,
    pub kind: Option<ChunkIndexing>,
    /// The bytes of an address and of a length in this file.
    pub widths: (u8, u8),
    pub shape: Vec<u64>,
    pub max_shape: Option<Vec<u64>>,
    pub chunk_shape: Vec<u32>,
    pub cell_bytes: usize,
    pub slabs: Mutex<HashMap<usize, Slab>>,
}

impl ChunkIndex {
    /// `None` if the chunk was never written.
    pub fn find(&self, position: &[usize]) -> Result<Option<Place>> {
        let Some(address) = self.address else { return Ok(None) };
        let counts: Vec<usize> =
            self.shape.iter().zip(&self.chunk_shape).map(|(len, &chunk)| len.div_ceil(chunk.into()) as usize).collect();
        let rows = (SLAB_CHUNKS / cells(&counts[1..]).max(1)).max(1);
        let number =
            |position: &[usize]| position.iter().zip(&counts).fold(0, |number, (at, count)| number * count + at);
        let mut slabs = self.slabs.lock();
        let nth = position[0] / rows;
        if let std::collections::hash_map::Entry::Vacant(slab) = slabs.entry(nth) {
            let mut first = vec![0; counts.len()];
            let mut last = counts.iter().map(|&n| n as u64 - 1).collect::<Vec<_>>();
            (first[0], last[0]) = ((nth * rows) as u64, last[0].min(((nth + 1) * rows - 1) as u64));
            let entries = pool::guarded(|| self.entries(address, (&first, &last)).map_err(damaged))?;
            let placed = entries.into_iter().filter_map(|entry| {
                let at = entry.offsets.iter().zip(&self.chunk_shape).map(|(at, &len)| (at / u64::from(len)) as usize);
                let at: Vec<usize> = at.collect();
                // A dataset that shrank keeps chunks outside its shape.
                let inside = at.iter().zip(&counts).all(|(at, count)| at < count);
                let range = entry.address..entry.address.saturating_add(entry.size);
                inside.then(|| (number(&at), Place { range, skipped: entry.filter_mask }))
            });
            slab.insert(Arc::new(placed.collect()));
        }
        Ok(slabs[&nth].get(&number(position)).cloned())
    }

    fn entries(&self, address: u64, bounds: (&[u64], &[u64])) -> hdf5_reader::error::Result<Vec<ChunkEntry>> {
        let storage = metadata_storage(&self.file);
        let (offsets, lengths) = self.widths;
        let bounds = Some(bounds);
        let storage = &*storage;
        let chunk = &self.chunk_shape[..];
        let rank = self.shape.len();
        // Arrays of a fixed size number their chunks over the largest shape that they may take.
        let largest = self.max_shape.as_ref().unwrap_or(&self.shape);
        let mut entries = match &self.kind {
            None => {
                let leaves = collect_btree_v1_leaves_storage(
                    storage,
                    address,
                    offsets,
                    lengths,
                    Some(rank as u32),
                    chunk,
                    bounds,
                )?;
                let entry = |(key, address)| match key {
                    BTreeV1Key::RawData { chunk_size, filter_mask, offsets } => {
                        Some(ChunkEntry { address, size: chunk_size.into(), filter_mask, offsets })
                    }
                    BTreeV1Key::Group { .. } => None,
                };
                leaves.into_iter().filter_map(entry).collect()
            }
            Some(ChunkIndexing::SingleChunk { filtered_size, filters }) => {
                vec![chunk_index::single_chunk_entry(address, *filtered_size, *filters, rank)]
            }
            Some(ChunkIndexing::BTreeV2) => chunk_index::collect_v2_chunk_entries_storage(
                storage,
                address,
                offsets,
                lengths,
                rank as u32,
                chunk,
                bounds,
            )?,
            Some(ChunkIndexing::Implicit) => chunk_index::collect_implicit_chunk_entries(
                address,
                largest,
                chunk,
                self.cell_bytes,
                bounds,
                storage.len(),
            )?,
            Some(ChunkIndexing::FixedArray { .. }) => {
                collect_fixed_array_chunk_entries_storage(storage, address, offsets, lengths, largest, chunk, bounds)?
            }
            Some(ChunkIndexing::ExtensibleArray { .. }) => {
                let shape = &self.shape;
                let most = self.max_shape.as_deref();
                collect_extensible_array_chunk_entries_storage(
                    storage, address, offsets, lengths, shape, most, chunk, bounds,
                )?
            }
        };
        // Indexes of unfiltered chunks record no size.
        let whole = chunk.iter().fold(self.cell_bytes as u64, |bytes, &len| bytes.saturating_mul(len.into()));
        entries.iter_mut().filter(|entry| entry.size == 0).for_each(|entry| entry.size = whole);
        Ok(entries)
    }
}
