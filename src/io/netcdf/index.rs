//! The chunk index of an HDF5 dataset: where in the file each chunk lies.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};

use hdf5_reader::btree_v1::{BTreeV1Key, BTreeV1Node, collect_btree_v1_leaves_storage};
use hdf5_reader::chunk_index::{self, ChunkEntry};
use hdf5_reader::extensible_array::collect_extensible_array_chunk_entries_storage;
use hdf5_reader::fixed_array::collect_fixed_array_chunk_entries_storage;
use hdf5_reader::io::Cursor;
use hdf5_reader::messages::layout::ChunkIndexing;
use hdf5_reader::storage::Storage;
use parking_lot::Mutex;

use super::{File, damaged, metadata_blocks, metadata_storage};
use crate::array::index::cells;
use crate::base::{Result, pool};

/// The index is read in slabs along the first axis, of about this many chunks.
const SLAB_CHUNKS: usize = 4096;
/// Of one level of a tree. A slab whose nodes are half full has 128.
const MOST_REQUESTED_NODES: usize = 256;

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
        let entries = pool::guarded(|| self.entries(address, (&first, &last)).map_err(damaged))?;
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

    /// Asks for the nodes of a version 1 B-tree that lead to `rows` of chunks, a level at a time. The parser would wait
    /// for each in its turn. It also reports any damage.
    fn request_nodes(&self, storage: &dyn Storage, root: u64, rows: RangeInclusive<u64>) -> Option<()> {
        const DEEPEST: usize = 8;
        let (offsets, lengths) = self.widths;
        let rank = self.shape.len();
        // A header, and then keys with children between them. Few files set other than 64 children to a node.
        let node_bytes = (8 + 2 * u64::from(offsets)) + 65 * (16 + 8 * rank as u64) + 64 * u64::from(offsets);
        let extent = |address: u64| address..address.saturating_add(node_bytes).min(storage.len());
        let row_of = |key: &BTreeV1Key| match key {
            BTreeV1Key::RawData { offsets, .. } => offsets.first().map(|at| at / u64::from(self.chunk_shape[0])),
            BTreeV1Key::Group { .. } => None,
        };
        let mut nodes = vec![root];
        for _ in 0..DEEPEST {
            let mut children = Vec::new();
            let mut level = 0;
            for range in nodes.into_iter().map(extent) {
                let bytes = storage.read_range(range.start, range.end.checked_sub(range.start)? as usize).ok()?;
                let node =
                    BTreeV1Node::parse(&mut Cursor::new(bytes.as_ref()), offsets, lengths, Some(rank as u32)).ok()?;
                level = Some(node.level).filter(|level| *level > 0)?;
                let is_wanted = |keys: &[BTreeV1Key]| {
                    row_of(&keys[0]) <= Some(*rows.end()) && row_of(&keys[1]) >= Some(*rows.start())
                };
                children
                    .extend(node.keys.windows(2).zip(node.children).filter(|(keys, _)| is_wanted(keys)).map(|it| it.1));
            }
            children.truncate(MOST_REQUESTED_NODES);
            self.file.prefetch(children.iter().flat_map(|child| metadata_blocks(&self.file, extent(*child))).collect());
            nodes = if level > 1 { children } else { Vec::new() };
        }
        Some(())
    }

    fn entries(&self, address: u64, bounds: (&[u64], &[u64])) -> hdf5_reader::error::Result<Vec<ChunkEntry>> {
        let storage = metadata_storage(&self.file);
        let (offsets, lengths) = self.widths;
        let storage = &*storage;
        if self.kind.is_none() && self.file.is_remote() {
            self.request_nodes(storage, address, bounds.0[0]..=bounds.1[0]);
        }
        let bounds = Some(bounds);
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
