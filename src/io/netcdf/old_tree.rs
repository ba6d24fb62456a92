//! The version 1 B-tree, which indexes the chunks of most NetCDF-4 files. It has no checksums, so its keys are checked
//! against one another: a chunk whose key is damaged would otherwise count as never written.

use std::collections::HashSet;
use std::ops::{Range, RangeInclusive};

use hdf5_reader::btree_v1::{BTreeV1Key, BTreeV1Node};
use hdf5_reader::chunk_index::ChunkEntry;
use hdf5_reader::io::Cursor;
use hdf5_reader::storage::Storage;

use super::{File, damaged, metadata_blocks};
use crate::base::{Result, budget};

/// Few files are made with another number of children to a node.
const USUAL_CHILDREN: u64 = 64;

pub struct OldTree<'a> {
    pub file: &'a File,
    pub storage: &'a dyn Storage,
    /// The bytes of an address and of a length in this file.
    pub widths: (u8, u8),
    pub chunk_shape: &'a [u32],
}

/// A node, and what its parent says of it.
struct Branch {
    address: u64,
    level: Option<u8>,
    /// Its chunks start at or after the one corner, and before the other.
    from: Vec<u64>,
    before: Option<Vec<u64>>,
}

impl OldTree<'_> {
    fn extent(&self, address: u64, children: u64) -> Range<u64> {
        let address_bytes = u64::from(self.widths.0);
        let key_bytes = 16 + 8 * self.chunk_shape.len() as u64;
        address..address.saturating_add(8 + 2 * address_bytes + key_bytes + children * (key_bytes + address_bytes))
    }

    /// Its level, and its children, each with the first chunk that it leads to.
    fn node(&self, branch: &Branch) -> Result<(u8, Vec<ChunkEntry>)> {
        let rank = self.chunk_shape.len();
        let head = self.storage.read_range(branch.address, 8).map_err(damaged)?;
        let extent = self.extent(branch.address, u16::from_le_bytes([head[6], head[7]]).into());
        budget::reserve((extent.end - extent.start) as usize)?;
        let bytes = self.storage.read_range(extent.start, (extent.end - extent.start) as usize).map_err(damaged)?;
        let parsed = BTreeV1Node::parse(&mut Cursor::new(&bytes), self.widths.0, self.widths.1, Some(rank as u32));
        let BTreeV1Node { level, keys, children, .. } = parsed.map_err(damaged)?;
        let entry = |(key, address)| match key {
            BTreeV1Key::RawData { chunk_size, filter_mask, offsets } => {
                Some(ChunkEntry { address, size: chunk_size.into(), filter_mask, offsets: offsets[..rank].to_vec() })
            }
            BTreeV1Key::Group { .. } => None,
        };
        let entries: Option<Vec<ChunkEntry>> = keys.into_iter().zip(children).map(entry).collect();
        let is_sound = |entries: &Vec<ChunkEntry>| {
            branch.level.is_none_or(|expected| level == expected && !entries.is_empty())
                && entries.is_sorted_by(|a, b| a.offsets < b.offsets)
                && entries.iter().all(|entry| self.fits(entry, branch))
        };
        Ok((level, entries.filter(is_sound).ok_or_else(|| damaged("the index of its chunks contradicts itself"))?))
    }

    fn fits(&self, entry: &ChunkEntry, branch: &Branch) -> bool {
        let is_corner = entry.offsets.iter().zip(self.chunk_shape).all(|(at, len)| at.is_multiple_of(u64::from(*len)));
        let is_within = entry.offsets >= branch.from && branch.before.as_ref().is_none_or(|end| entry.offsets < *end);
        // The file's own header is at 0.
        is_corner && is_within && entry.address != 0
    }

    /// The chunks in these `rows` along the first axis. A level's nodes are asked for together, which a network needs.
    pub fn entries(&self, root: u64, rows: RangeInclusive<u64>) -> Result<Vec<ChunkEntry>> {
        let row_of = |corner: &Vec<u64>| corner[0] / u64::from(self.chunk_shape[0]);
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        let mut branches = vec![Branch { address: root, level: None, from: Vec::new(), before: None }];
        while !branches.is_empty() {
            if self.file.is_remote() {
                let extents = branches.iter().map(|branch| self.extent(branch.address, USUAL_CHILDREN));
                self.file.prefetch(extents.flat_map(|extent| metadata_blocks(self.file, extent)).collect());
            }
            for branch in std::mem::take(&mut branches) {
                budget::checkpoint()?;
                if !seen.insert(branch.address) {
                    return Err(damaged("the index of its chunks leads to one node twice"));
                }
                let (level, entries) = self.node(&branch)?;
                let Some(below) = level.checked_sub(1) else {
                    found.extend(entries.into_iter().filter(|entry| rows.contains(&row_of(&entry.offsets))));
                    continue;
                };
                let ends = entries.iter().skip(1).map(|next| Some(next.offsets.clone())).chain([branch.before]);
                let children = entries.iter().zip(ends).map(|(entry, before)| Branch {
                    address: entry.address,
                    level: Some(below),
                    from: entry.offsets.clone(),
                    before,
                });
                let reaches = |child: &Branch| child.before.as_ref().is_none_or(|end| row_of(end) >= *rows.start());
                branches.extend(children.filter(|child| row_of(&child.from) <= *rows.end() && reaches(child)));
            }
        }
        Ok(found)
    }
}
