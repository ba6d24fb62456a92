//! The chunk index of an HDF5 dataset: where in the file each chunk lies.

use std::collections::HashMap;
use std::ops::Range;

use hdf5_reader::chunk_index::{self, ChunkEntry};
use hdf5_reader::extensible_array::collect_extensible_array_chunk_entries_storage;
use hdf5_reader::fixed_array::collect_fixed_array_chunk_entries_storage;
use hdf5_reader::messages::layout::ChunkIndexing;
use hdf5_reader::storage::Storage;
use parking_lot::Mutex;

use super::array_sums::SummedArray;
use super::old_tree::OldTree;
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
type Slab = HashMap<usize, Place>;

fn number_of(position: &[usize], counts: &[usize]) -> usize {
    position.iter().zip(counts).fold(0, |number, (at, count)| number * count + at)
}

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
    /// Held while a slab is read, so that threads which want it wait for one reading.
    pub reading: Mutex<()>,
}

impl ChunkIndex {
    /// The chunks along each axis, and how many of those along the first are in a slab.
    fn counts(&self) -> (Vec<usize>, usize) {
        let counts: Vec<usize> =
            self.shape.iter().zip(&self.chunk_shape).map(|(len, &chunk)| len.div_ceil(chunk.into()) as usize).collect();
        let rows = (SLAB_CHUNKS / cells(&counts[1..]).max(1)).max(1);
        (counts, rows)
    }

    /// Whether `find` would read nothing, and wait for no other thread.
    pub fn has_read(&self, position: &[usize]) -> bool {
        self.address.is_none() || self.slabs.lock().contains_key(&(position[0] / self.counts().1))
    }

    /// `None` if the chunk was never written.
    pub fn find(&self, position: &[usize]) -> Result<Option<Place>> {
        let Some(address) = self.address else { return Ok(None) };
        let (counts, rows) = self.counts();
        let nth = position[0] / rows;
        let place_in =
            |slabs: &HashMap<usize, Slab>| slabs.get(&nth).map(|slab| slab.get(&number_of(position, &counts)).cloned());
        if let Some(place) = place_in(&self.slabs.lock()) {
            return Ok(place);
        }
        let _reading = self.reading.lock();
        if !self.slabs.lock().contains_key(&nth) {
            let slab = self.slab(address, nth * rows..(nth + 1) * rows, &counts)?;
            self.slabs.lock().insert(nth, slab);
        }
        Ok(place_in(&self.slabs.lock()).flatten())
    }

    fn slab(&self, address: u64, rows: Range<usize>, counts: &[usize]) -> Result<Slab> {
        let mut first = vec![0; counts.len()];
        let mut last = counts.iter().map(|&n| n as u64 - 1).collect::<Vec<_>>();
        (first[0], last[0]) = (rows.start as u64, last[0].min(rows.end as u64 - 1));
        let entries = pool::guarded(|| self.entries(address, (&first, &last)))?;
        let placed = entries.into_iter().filter_map(|entry| {
            let at = entry.offsets.iter().zip(&self.chunk_shape).map(|(at, &len)| (at / u64::from(len)) as usize);
            let at: Vec<usize> = at.collect();
            // A dataset that shrank keeps chunks outside its shape.
            let inside = at.iter().zip(counts).all(|(at, count)| at < count);
            let range = entry.address..entry.address.saturating_add(entry.size);
            inside.then(|| (number_of(&at, counts), Place { range, skipped: entry.filter_mask }))
        });
        Ok(placed.collect())
    }

    fn entries(&self, address: u64, bounds: (&[u64], &[u64])) -> Result<Vec<ChunkEntry>> {
        let storage = &*metadata_storage(&self.file);
        let mut entries = match &self.kind {
            Some(kind) => self.entries_of(kind, storage, address, bounds).map_err(damaged)?,
            None => {
                let tree = OldTree { file: &self.file, storage, widths: self.widths, chunk_shape: &self.chunk_shape };
                tree.entries(address, bounds.0[0]..=bounds.1[0])?
            }
        };
        // Indexes of unfiltered chunks record no size.
        let whole =
            self.chunk_shape.iter().fold(self.cell_bytes as u64, |bytes, &len| bytes.saturating_mul(len.into()));
        entries.iter_mut().filter(|entry| entry.size == 0).for_each(|entry| entry.size = whole);
        Ok(entries)
    }

    fn entries_of(
        &self,
        kind: &ChunkIndexing,
        storage: &dyn Storage,
        address: u64,
        bounds: (&[u64], &[u64]),
    ) -> hdf5_reader::error::Result<Vec<ChunkEntry>> {
        let (offsets, lengths) = self.widths;
        let bounds = Some(bounds);
        let chunk = &self.chunk_shape[..];
        let rank = self.shape.len();
        // Arrays of a fixed size number their chunks over the largest shape that they may take.
        let largest = self.max_shape.as_ref().unwrap_or(&self.shape);
        Ok(match kind {
            ChunkIndexing::SingleChunk { filtered_size, filters } => {
                vec![chunk_index::single_chunk_entry(address, *filtered_size, *filters, rank)]
            }
            ChunkIndexing::BTreeV2 => chunk_index::collect_v2_chunk_entries_storage(
                storage,
                address,
                offsets,
                lengths,
                rank as u32,
                chunk,
                bounds,
            )?,
            ChunkIndexing::Implicit => chunk_index::collect_implicit_chunk_entries(
                address,
                largest,
                chunk,
                self.cell_bytes,
                bounds,
                storage.len(),
            )?,
            ChunkIndexing::FixedArray { .. } => {
                let storage = &SummedArray::new(storage, address, self.widths)?;
                collect_fixed_array_chunk_entries_storage(storage, address, offsets, lengths, largest, chunk, bounds)?
            }
            ChunkIndexing::ExtensibleArray { .. } => {
                let storage = &SummedArray::new(storage, address, self.widths)?;
                let shape = &self.shape;
                let most = self.max_shape.as_deref();
                collect_extensible_array_chunk_entries_storage(
                    storage, address, offsets, lengths, shape, most, chunk, bounds,
                )?
            }
        })
    }
}
