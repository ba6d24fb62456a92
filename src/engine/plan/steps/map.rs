//! An operation on each cell.

use serde::{Deserialize, Serialize};

use super::blockwise::{Blockwise, Need};
use crate::array::index::{Index, operand_window, shape_of};
use crate::array::{DType, Values};
use crate::base::Result;
use crate::kernel::Op;
use crate::plan::layout::Layout;

#[derive(Clone, Serialize, Deserialize)]
pub struct Map {
    pub op: Op,
    /// For each operand: the result's shape, or length 1 on the axes where it is repeated.
    pub shapes: Vec<Vec<usize>>,
    pub dtype: DType,
}

impl Blockwise for Map {
    fn label(&self) -> String {
        "compute".to_owned()
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        Layout::joint(inputs, self.dtype)
    }

    fn needs(&self, out: &[Index]) -> Vec<Need> {
        self.shapes
            .iter()
            .enumerate()
            .map(|(input, shape)| Need { input, window: operand_window(shape, out) })
            .collect()
    }

    fn compute(&self, out: &[Index], given: Vec<Values>) -> Result<Values> {
        self.op.apply(&given.iter().collect::<Vec<_>>(), &shape_of(out))
    }
}
