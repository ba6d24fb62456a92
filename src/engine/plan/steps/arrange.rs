//! Axes in another order, with some added, repeated or dropped.

use serde::{Deserialize, Serialize};

use super::blockwise::{Blockwise, Need};
use crate::array::index::{Index, shape_of};
use crate::array::{Grain, Values};
use crate::base::Result;
use crate::plan::layout::Layout;

#[derive(Clone, Serialize, Deserialize)]
pub struct Arrange {
    /// For each axis of the result, the input's, or none for a new one. Those that are left out have length 1.
    pub axes: Vec<Option<usize>>,
    pub shape: Vec<usize>,
    pub input_rank: usize,
}

impl Blockwise for Arrange {
    fn label(&self) -> String {
        "arrange".to_owned()
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        let input = inputs[0];
        let grain = self.axes.iter().map(|axis| axis.map_or(Grain::FREE, |axis| input.grain[axis].clone())).collect();
        let halo = self.axes.iter().map(|axis| axis.map_or(0, |axis| input.halo[axis])).collect();
        Layout { shape: self.shape.clone(), grain, halo, ..*input }
    }

    fn needs(&self, out: &[Index]) -> Vec<Need> {
        let mut window = vec![Index::one(0); self.input_rank];
        for (axis, index) in self.axes.iter().zip(out) {
            if let Some(axis) = *axis {
                window[axis] = index.clone();
            }
        }
        Need::only(window)
    }

    fn compute(&self, out: &[Index], mut given: Vec<Values>) -> Result<Values> {
        let values = given.swap_remove(0);
        let unrepeated: Vec<usize> = self.axes.iter().map(|axis| axis.map_or(1, |axis| values.shape()[axis])).collect();
        let dropped = (0..self.input_rank).filter(|axis| !self.axes.contains(&Some(*axis)));
        let order: Vec<usize> = dropped.chain(self.axes.iter().flatten().copied()).collect();
        Ok(values.transposed(&order).reshaped(&unrepeated).broadcast(&shape_of(out)))
    }

    fn follows(&self, axis: usize, positions: &Index) -> Option<(usize, Index)> {
        Some((self.axes[axis]?, positions.clone()))
    }
}
