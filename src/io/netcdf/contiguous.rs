//! An array that is stored in one piece, or in one piece per record, read as if it had chunks.

use std::ops::Range;
use std::sync::Arc;

use super::{Cells, File};
use crate::array::index::{cells, strides};
use crate::base::Result;
use crate::raw::{Chunk, ChunkSource, Stored};
use crate::storage::check_within;

const CHUNK_CELLS: usize = 1 << 14;

/// The shape of stretches of about `target` cells that are consecutive in C order.
pub fn stretch(shape: &[usize], target: usize) -> Vec<usize> {
    let along = |(&len, stride): (&usize, usize)| (target / stride.max(1)).clamp(1, len.max(1));
    shape.iter().zip(strides(shape)).map(along).collect()
}

pub struct Contiguous {
    file: File,
    start: u64,
    shape: Vec<usize>,
    chunk_shape: Vec<usize>,
    /// Bytes between neighbours along each axis.
    strides: Vec<u64>,
    cell_bytes: usize,
}

impl Contiguous {
    /// `record_stride` is the distance along the first axis, if other data lies between its steps.
    pub fn cells(
        file: &File,
        start: u64,
        shape: &[usize],
        stored: Stored,
        record_stride: Option<u64>,
        big_endian: bool,
    ) -> Result<Cells> {
        let mut chunk_shape = stretch(shape, CHUNK_CELLS);
        let cell_bytes = stored.size();
        let mut strides: Vec<u64> =
            strides(shape).iter().map(|cells| cells.saturating_mul(cell_bytes) as u64).collect();
        if let Some(stride) = record_stride.filter(|stride| strides.first().is_some_and(|own| own != stride)) {
            (strides[0], chunk_shape[0]) = (stride, 1);
        }
        if cells(shape) > 0 {
            let reach =
                |end: u64, (&len, stride): (&usize, &u64)| end.saturating_add(stride.saturating_mul(len as u64 - 1));
            check_within(file.size(), start, shape.iter().zip(&strides).fold(cell_bytes as u64, reach))?;
        }
        let source = Self {
            file: file.clone(),
            start,
            shape: shape.to_vec(),
            chunk_shape: chunk_shape.clone(),
            strides,
            cell_bytes,
        };
        Ok(Cells { stored, chunk_shape, big_endian, source: Arc::new(source) })
    }

    fn range(&self, position: &[usize]) -> Range<u64> {
        let mut start = self.start;
        let mut length = self.cell_bytes;
        for (axis, at) in position.iter().enumerate() {
            let first = at * self.chunk_shape[axis];
            start += first as u64 * self.strides[axis];
            length *= self.chunk_shape[axis].min(self.shape[axis] - first);
        }
        start..start + length as u64
    }
}

impl ChunkSource for Contiguous {
    fn read(&self, position: &[usize]) -> Result<Chunk> {
        let range = self.range(position);
        let mut bytes = vec![0; cells(&self.chunk_shape) * self.cell_bytes];
        self.file.read_at(range.start, &mut bytes[..(range.end - range.start) as usize])?;
        Ok(Chunk::Plain(bytes))
    }

    fn stored_bytes(&self, position: &[usize]) -> Result<Option<u64>> {
        let range = self.range(position);
        Ok(Some(range.end - range.start))
    }

    fn is_remote(&self) -> bool {
        self.file.is_remote()
    }

    fn has_located(&self, _: &[usize]) -> bool {
        true
    }

    fn prefetch(&self, positions: &[Vec<usize>]) {
        self.file.prefetch(positions.iter().map(|position| self.range(position)).collect());
    }
}
