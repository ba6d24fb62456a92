//! Where a plan is cheap to cut, and the blocks that follow from that.

use std::ops::Range;
use std::sync::Arc;

use super::index::{Index, cells, shape_of, unravel};
use super::{DType, Values};
use crate::base::Result;

/// The cells in a block: small enough that its temporaries stay in the processor's cache.
pub const BLOCK_CELLS: usize = 1 << 16;

/// The pieces of an axis that are best read whole, such as a file's chunks.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Grain {
    Every(usize),
    /// The start of each piece, ascending from 0.
    Cuts(Arc<[usize]>),
}

impl Grain {
    /// An axis that can be cut anywhere.
    pub const FREE: Grain = Grain::Every(1);

    /// The number of pieces in an axis of `len` positions.
    pub fn count(&self, len: usize) -> usize {
        match self {
            Self::Every(size) => len.div_ceil(*size),
            Self::Cuts(starts) => starts.len(),
        }
    }

    #[inline]
    pub fn piece_at(&self, position: usize) -> usize {
        match self {
            Self::Every(size) => position / size,
            Self::Cuts(starts) => starts.partition_point(|&start| start <= position) - 1,
        }
    }

    pub fn piece(&self, nth: usize, len: usize) -> Range<usize> {
        match self {
            Self::Every(size) => nth * size..len.min((nth + 1) * size),
            Self::Cuts(starts) => starts[nth]..starts.get(nth + 1).copied().unwrap_or(len),
        }
    }

    pub fn pieces(&self, len: usize) -> impl Iterator<Item = Range<usize>> + '_ {
        (0..self.count(len)).map(move |nth| self.piece(nth, len))
    }

    pub fn longest(&self, len: usize) -> usize {
        match self {
            Self::Every(size) => len.min(*size),
            Self::Cuts(_) => self.pieces(len).map(|piece| piece.len()).max().unwrap_or(0),
        }
    }

    /// The first start of a piece at or after `position`, or else the end of the axis.
    pub fn next_cut(&self, position: usize, len: usize) -> usize {
        if position == 0 { 0 } else { self.piece(self.piece_at(position - 1), len).end }
    }

    /// The grain of the axis that `index` selects.
    pub fn select(&self, index: &Index) -> Grain {
        match (self, index) {
            _ if *self == Self::FREE || index.len() < 2 => Self::FREE,
            (Self::Every(size), Index::Span(span)) if span.start % size == 0 => self.clone(),
            (_, Index::Span(span)) => {
                let pieces = self.piece_at(span.start)..=self.piece_at(span.end - 1);
                Self::Cuts(pieces.map(|nth| self.piece(nth, span.end).start.saturating_sub(span.start)).collect())
            }
            (_, Index::List(list)) => Self::where_changes(list.iter().map(|&position| self.piece_at(position))),
        }
    }

    /// Cuts wherever `keys` changes.
    pub fn where_changes(keys: impl Iterator<Item = usize>) -> Grain {
        let mut last = None;
        Self::Cuts(keys.enumerate().filter(|&(_, key)| last.replace(key) != Some(key)).map(|(at, _)| at).collect())
    }

    /// Neighbouring pieces joined, as far as `most` positions allow.
    pub fn coarsened(&self, len: usize, most: usize) -> Grain {
        match self {
            _ if most >= len => Self::Every(len.max(1)),
            Self::Every(size) => Self::Every(size * (most / size).max(1)),
            Self::Cuts(_) => {
                let mut starts = vec![0];
                for piece in self.pieces(len).skip(1) {
                    if piece.end - starts[starts.len() - 1] > most {
                        starts.push(piece.start);
                    }
                }
                Self::Cuts(starts.into())
            }
        }
    }
}

/// An array cut into blocks, numbered in C order.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Tiling {
    shape: Vec<usize>,
    grains: Vec<Grain>,
    counts: Vec<usize>,
}

impl Tiling {
    /// One block for each piece of `grains`.
    pub fn new(shape: &[usize], grains: Vec<Grain>) -> Self {
        let counts = grains.iter().zip(shape).map(|(grain, &len)| grain.count(len)).collect();
        Self { shape: shape.to_vec(), grains, counts }
    }

    /// Blocks of whole pieces, grown from the last axis to the first up to about `target` cells.
    pub fn grown(shape: &[usize], mut grains: Vec<Grain>, target: usize) -> Self {
        let mut block: Vec<usize> = grains.iter().zip(shape).map(|(grain, &len)| grain.longest(len)).collect();
        for axis in (0..shape.len()).rev() {
            block[axis] = 1;
            grains[axis] = grains[axis].coarsened(shape[axis], target / cells(&block).max(1));
            block[axis] = grains[axis].longest(shape[axis]);
        }
        Self::new(shape, grains)
    }

    pub fn count(&self) -> usize {
        cells(&self.counts)
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn counts(&self) -> &[usize] {
        &self.counts
    }

    pub fn grains(&self) -> &[Grain] {
        &self.grains
    }

    pub fn block(&self, nth: usize) -> Vec<Index> {
        let pieces = unravel(nth, &self.counts);
        (0..pieces.len()).map(|axis| Index::Span(self.grains[axis].piece(pieces[axis], self.shape[axis]))).collect()
    }

    pub fn blocks(&self) -> impl Iterator<Item = Vec<Index>> + '_ {
        (0..self.count()).map(|nth| self.block(nth))
    }

    /// The blocks that `window` touches, each once, in order.
    pub fn overlaps(&self, window: &[Index]) -> impl ExactSizeIterator<Item = Overlap> + use<> {
        let per_axis: Vec<_> = (0..window.len()).map(|axis| self.axis_overlaps(axis, &window[axis])).collect();
        let touched: Vec<usize> = per_axis.iter().map(Vec::len).collect();
        let counts = self.counts.clone();
        (0..cells(&touched)).map(move |nth| {
            let mut overlap = Overlap { block: 0, inside: Vec::new(), outside: Vec::new() };
            for (axis, at) in unravel(nth, &touched).into_iter().enumerate() {
                let (piece, inside, outside) = per_axis[axis][at].clone();
                overlap.block = overlap.block * counts[axis] + piece;
                overlap.inside.push(inside);
                overlap.outside.push(outside);
            }
            overlap
        })
    }

    /// Builds `window` from the parts that `part` gives, each for a block and a window inside it.
    pub fn assemble(
        &self,
        dtype: DType,
        window: &[Index],
        mut part: impl FnMut(usize, &[Index]) -> Result<Values>,
    ) -> Result<Values> {
        let mut overlaps = self.overlaps(window);
        if overlaps.len() == 1
            && let Some(only) = overlaps.next()
        {
            return part(only.block, &only.inside);
        }
        let mut values = Values::blank(dtype, &shape_of(window))?;
        for overlap in overlaps {
            values.put(&overlap.outside, &part(overlap.block, &overlap.inside)?);
        }
        Ok(values)
    }

    fn axis_overlaps(&self, axis: usize, index: &Index) -> Vec<(usize, Index, Index)> {
        let grain = &self.grains[axis];
        let len = self.shape[axis];
        match index {
            Index::Span(span) if span.is_empty() => Vec::new(),
            Index::Span(span) => (grain.piece_at(span.start)..=grain.piece_at(span.end - 1))
                .map(|nth| {
                    let piece = grain.piece(nth, len);
                    let start = piece.start.max(span.start);
                    let end = piece.end.min(span.end);
                    let from = |origin| Index::Span(start - origin..end - origin);
                    (nth, from(piece.start), from(span.start))
                })
                .collect(),
            Index::List(list) => {
                let mut order: Vec<_> = list.iter().enumerate().map(|(nth, &at)| (grain.piece_at(at), nth)).collect();
                order.sort_unstable();
                let overlap = |same: &[(usize, usize)]| {
                    let start = grain.piece(same[0].0, len).start;
                    let outside = same.iter().map(|&(_, nth)| nth);
                    (same[0].0, outside.clone().map(|nth| list[nth] - start).collect(), outside.collect())
                };
                order.chunk_by(|a, b| a.0 == b.0).map(overlap).collect()
            }
        }
    }
}

/// The cells that a window and one block share.
#[derive(Debug)]
pub struct Overlap {
    pub block: usize,
    /// Where they are in the block.
    pub inside: Vec<Index>,
    /// Where they are in the window.
    pub outside: Vec<Index>,
}
