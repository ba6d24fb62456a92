//! Some positions of each axis.

use serde::{Deserialize, Serialize};

use super::blockwise::{Blockwise, Need};
use crate::array::Values;
use crate::array::index::{Index, narrow};
use crate::base::Result;
use crate::plan::layout::Layout;

#[derive(Clone, Serialize, Deserialize)]
pub struct Select {
    pub window: Vec<Index>,
}

impl Blockwise for Select {
    fn label(&self) -> String {
        "select".to_owned()
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        inputs[0].select(&self.window)
    }

    fn needs(&self, out: &[Index]) -> Vec<Need> {
        Need::only(narrow(&self.window, out))
    }

    fn compute(&self, _: &[Index], mut given: Vec<Values>) -> Result<Values> {
        Ok(given.swap_remove(0))
    }

    fn follows(&self, axis: usize, positions: &Index) -> Option<(usize, Index)> {
        Some((axis, self.window[axis].then(positions)))
    }
}
