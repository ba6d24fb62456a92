//! What every step tells the executor.

use crate::array::Values;
use crate::array::index::Index;
use crate::base::Result;
use crate::plan::layout::Layout;

/// A window of one of a step's inputs.
pub struct Need {
    pub input: usize,
    pub window: Vec<Index>,
}

impl Need {
    /// The needs of a step that reads one window of its one input.
    pub fn only(window: Vec<Index>) -> Vec<Need> {
        vec![Need { input: 0, window }]
    }
}

/// A cell's bits must not depend on the window `out` that it is computed in. That window is within bounds and not empty.
pub trait Blockwise {
    /// A word for summaries.
    fn label(&self) -> String;

    fn layout(&self, inputs: &[&Layout]) -> Layout;

    /// The windows that `out` is computed from.
    fn needs(&self, out: &[Index]) -> Vec<Need> {
        Need::only(out.to_vec())
    }

    /// The cells of `out`, from those of its needs, in their order.
    fn compute(&self, out: &[Index], given: Vec<Values>) -> Result<Values>;

    /// The input's axis that `axis` follows, and about where `positions` start on it. The executor lines up the blocks
    /// of several outputs by this, so a wrong answer costs time and never changes a value.
    fn follows(&self, axis: usize, positions: &Index) -> Option<(usize, Index)> {
        Some((axis, positions.clone()))
    }
}
