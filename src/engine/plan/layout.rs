//! What is known of a step's result before any of it is computed.

use crate::array::index::{Index, shape_of};
use crate::array::{BLOCK_CELLS, DType, Grain, Tiling};

/// A shape and a type, and what it costs to cut the result in one way or another.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Layout {
    pub shape: Vec<usize>,
    pub dtype: DType,
    /// For each axis, the pieces that are best computed whole, such as a file's chunks.
    pub grain: Vec<Grain>,
    /// For each axis, how many positions beyond its own a block reads. Each cut there repeats that much work.
    pub halo: Vec<usize>,
    /// Cells that are held for each cell of the result.
    pub weight: f64,
    /// Cells that are decoded for each: many, where a few are picked from each chunk.
    pub decoded: f64,
    /// The cells that a block should hold, if memory allows.
    pub block_cells: usize,
}

impl Layout {
    /// A result that costs the same however it is cut.
    pub fn free(shape: &[usize], dtype: DType) -> Self {
        Self {
            shape: shape.to_vec(),
            dtype,
            grain: vec![Grain::FREE; shape.len()],
            halo: vec![0; shape.len()],
            weight: 1.0,
            decoded: 1.0,
            block_cells: BLOCK_CELLS,
        }
    }

    /// An array that is stored in `chunks`.
    pub fn chunked(shape: &[usize], dtype: DType, chunks: &[usize]) -> Self {
        Self { grain: chunks.iter().map(|&len| Grain::Every(len.max(1))).collect(), ..Self::free(shape, dtype) }
    }

    /// That of cells which each need the same cell of all `operands`. Axes of length 1 are repeated.
    pub fn joint(operands: &[&Layout], dtype: DType) -> Self {
        let longest = |axis| operands.iter().map(|operand| operand.shape[axis]).find(|&len| len != 1).unwrap_or(1);
        let shape: Vec<usize> = (0..operands[0].shape.len()).map(longest).collect();
        let mut joint = Self::free(&shape, dtype);
        for operand in operands {
            joint.weight = joint.weight.max(operand.weight);
            joint.decoded = joint.decoded.max(operand.decoded);
            joint.block_cells = joint.block_cells.max(operand.block_cells);
            for (axis, &len) in shape.iter().enumerate().filter(|&(axis, &len)| operand.shape[axis] == len) {
                joint.halo[axis] = joint.halo[axis].max(operand.halo[axis]);
                if operand.grain[axis].count(len) < joint.grain[axis].count(len) {
                    joint.grain[axis] = operand.grain[axis].clone();
                }
            }
        }
        joint
    }

    /// That of `window`, in the window's own positions.
    pub fn select(&self, window: &[Index]) -> Self {
        let grain = self.grain.iter().zip(window).map(|(grain, index)| grain.select(index)).collect();
        let mut selected = Self { shape: shape_of(window), grain, halo: self.halo.clone(), ..*self };
        for (axis, &len) in
            selected.shape.iter().enumerate().filter(|&(axis, &len)| len > 0 && self.grain[axis] != Grain::FREE)
        {
            let usual_piece = self.shape[axis] as f64 / self.grain[axis].count(self.shape[axis]) as f64;
            selected.decoded *= (selected.grain[axis].count(len) as f64 * usual_piece / len as f64).max(1.0);
        }
        for (axis, index) in window.iter().enumerate().filter(|&(axis, index)| self.halo[axis] > 0 && !index.is_empty())
        {
            let runs = index.runs().len();
            // Scattered positions, and a few beside a long halo, hold far more than their own cells.
            if runs > 1 || index.len() < self.halo[axis] {
                let read = self.shape[axis].min(index.len() + runs * self.halo[axis]);
                selected.weight *= (read as f64 / index.len() as f64).max(1.0);
                selected.halo[axis] = self.halo[axis].min(index.len() - 1);
            }
        }
        selected
    }

    /// The same, where each block also reads `more` positions along `axis`.
    pub fn with_halo(mut self, axis: usize, more: usize) -> Self {
        self.halo[axis] = self.halo[axis].saturating_add(more).min(self.shape[axis]);
        self
    }

    /// The length of the longest piece on each axis.
    pub fn piece(&self) -> Vec<usize> {
        self.grain.iter().zip(&self.shape).map(|(grain, &len)| grain.longest(len)).collect()
    }

    /// The smallest block that cuts no piece, and spends at most a third of its reading on the halo.
    pub fn least_block(&self) -> Vec<usize> {
        let axes = self.piece().into_iter().zip(&self.halo).zip(&self.shape);
        axes.map(|((piece, halo), &len)| piece.max(2 * halo).min(len)).collect()
    }

    /// Cells that are held or decoded for each, whichever is more.
    pub fn cost(&self) -> f64 {
        self.weight.max(self.decoded)
    }

    /// Whether each cell is made, or picked, from many.
    pub fn is_shrunk(&self) -> bool {
        self.cost() >= 4.0
    }

    /// The cells that are held for a block of this shape.
    pub fn held_for(&self, block: &[usize]) -> f64 {
        block.iter().map(|&len| len as f64).product::<f64>() * self.weight
    }

    /// Blocks of whole pieces. They depend on shapes and chunks alone.
    pub fn tiling(&self) -> Tiling {
        Tiling::grown(&self.shape, self.grain.clone(), (BLOCK_CELLS as f64 / self.weight) as usize)
    }
}
