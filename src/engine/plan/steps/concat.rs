//! Arrays joined along one axis.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::blockwise::{Blockwise, Need};
use crate::array::index::{Index, shape_of, whole};
use crate::array::{BLOCK_CELLS, DType, Grain, Overlap, Tiling, Values};
use crate::base::Result;
use crate::plan::layout::Layout;

#[derive(Clone, Serialize, Deserialize)]
pub struct Concat {
    axis: usize,
    /// Where each part starts. None is empty.
    starts: Arc<[usize]>,
    len: usize,
    dtype: DType,
}

impl Concat {
    pub fn new(axis: usize, lengths: impl Iterator<Item = usize>, dtype: DType) -> Self {
        let mut starts = Vec::new();
        let mut len = 0;
        for length in lengths {
            starts.push(len);
            len += length;
        }
        Self { axis, starts: starts.into(), len, dtype }
    }

    /// The parts that `out` touches, along the joined axis alone.
    fn overlaps(&self, out: &[Index]) -> impl Iterator<Item = Overlap> + use<> {
        Tiling::new(&[self.len], vec![Grain::Cuts(self.starts.clone())]).overlaps(&out[self.axis..=self.axis])
    }
}

impl Blockwise for Concat {
    fn label(&self) -> String {
        format!("concat of {}", self.starts.len())
    }

    fn layout(&self, parts: &[&Layout]) -> Layout {
        let axis = self.axis;
        let is_free = |grain: &Grain| *grain == Grain::FREE;
        // A part that is in memory has no chunks to follow.
        let leader = parts.iter().find(|part| !part.grain.iter().all(is_free)).unwrap_or(&parts[0]);
        let mut layout = Layout { dtype: self.dtype, ..(*leader).clone() };
        layout.shape[axis] = self.len;
        for part in parts {
            layout.weight = layout.weight.max(part.weight);
            layout.block_cells = layout.block_cells.max(part.block_cells);
            layout.halo.iter_mut().zip(&part.halo).for_each(|(halo, own)| *halo = (*halo).max(*own));
        }
        if !parts.iter().all(|part| is_free(&part.grain[axis])) {
            let mut cuts = Vec::new();
            for (part, start) in parts.iter().zip(&*self.starts) {
                cuts.extend(part.grain[axis].pieces(part.shape[axis]).map(|piece| start + piece.start));
            }
            layout.grain[axis] = Grain::Cuts(cuts.into());
        }
        // Stations and statistics are made one by one from the same chunks, so they are best computed together.
        if self.len == parts.len() && layout.is_shrunk() && layout.halo[axis] == 0 {
            let held = leader.held_for(&leader.piece()).max(1.0);
            let together = ((4.0 * BLOCK_CELLS as f64 / held) as usize).clamp(1, self.len);
            layout.grain[axis] = Grain::Every(together);
            layout.decoded = (layout.decoded / together as f64).max(1.0);
            layout.block_cells = layout.block_cells.max(together * 64);
        }
        layout
    }

    fn needs(&self, out: &[Index]) -> Vec<Need> {
        // Events ask for one step at a time, very often.
        if let Index::Span(span) = &out[self.axis] {
            let input = self.starts.partition_point(|&start| start <= span.start) - 1;
            if span.end <= self.starts.get(input + 1).copied().unwrap_or(self.len) {
                let mut window = out.to_vec();
                window[self.axis] = Index::Span(span.start - self.starts[input]..span.end - self.starts[input]);
                return vec![Need { input, window }];
            }
        }
        let need = |mut overlap: Overlap| {
            let mut window = out.to_vec();
            window[self.axis] = overlap.inside.swap_remove(0);
            Need { input: overlap.block, window }
        };
        self.overlaps(out).map(need).collect()
    }

    fn compute(&self, out: &[Index], mut given: Vec<Values>) -> Result<Values> {
        if given.len() == 1 {
            return Ok(given.swap_remove(0));
        }
        if self.axis == 0 && out[0].is_sorted() {
            return Ok(Values::stacked(&given));
        }
        let shape = shape_of(out);
        let mut joined = Values::blank(self.dtype, &shape)?;
        let mut place = whole(&shape);
        for (mut overlap, part) in self.overlaps(out).zip(given) {
            place[self.axis] = overlap.outside.swap_remove(0);
            joined.put(&place, &part);
        }
        Ok(joined)
    }
}
