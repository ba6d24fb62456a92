//! Values moved along one axis.

use serde::{Deserialize, Serialize};

use super::blockwise::{Blockwise, Need};
use crate::array::index::{Index, shape_of, whole};
use crate::array::{DType, Values};
use crate::base::Result;
use crate::plan::layout::Layout;

/// A shift this short reads nearly the same cells as its input does where the two are combined.
const NEAR: u64 = 8;

/// What comes in is missing, or zero in a type that cannot be.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shift {
    pub axis: usize,
    pub by: i64,
    pub len: usize,
    pub dtype: DType,
}

impl Shift {
    fn origin_of(&self, position: usize) -> Option<usize> {
        usize::try_from((position as i64).saturating_sub(self.by)).ok().filter(|&from| from < self.len)
    }
}

impl Blockwise for Shift {
    fn label(&self) -> String {
        "shift".to_owned()
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        let distance = self.by.unsigned_abs();
        inputs[0].clone().with_halo(self.axis, if distance <= NEAR { distance as usize } else { 0 })
    }

    fn needs(&self, out: &[Index]) -> Vec<Need> {
        let mut window = out.to_vec();
        window[self.axis] = out[self.axis].iter().filter_map(|at| self.origin_of(at)).collect();
        Need::only(window)
    }

    fn compute(&self, out: &[Index], mut given: Vec<Values>) -> Result<Values> {
        let moved = given.swap_remove(0);
        let shape = shape_of(out);
        if moved.shape() == shape {
            return Ok(moved);
        }
        let mut place = whole(&shape);
        place[self.axis] =
            (0..shape[self.axis]).filter(|&nth| self.origin_of(out[self.axis].get(nth)).is_some()).collect();
        let mut shifted = Values::blank(self.dtype, &shape)?;
        shifted.put(&place, &moved);
        Ok(shifted)
    }
}
