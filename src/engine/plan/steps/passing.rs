//! Steps that pass their input on as it is, and tell the executor something.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::blockwise::Blockwise;
use crate::array::Values;
use crate::array::index::Index;
use crate::base::Result;
use crate::plan::layout::Layout;

/// Each cell is computed once, and stays for as long as the plan lives.
#[derive(Clone, Serialize, Deserialize)]
pub struct Keep;

impl Blockwise for Keep {
    fn label(&self) -> String {
        "keep".to_owned()
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        Layout::free(&inputs[0].shape, inputs[0].dtype)
    }

    fn compute(&self, _: &[Index], mut given: Vec<Values>) -> Result<Values> {
        Ok(given.swap_remove(0))
    }
}

/// A failure below it names this place.
#[derive(Clone, Serialize, Deserialize)]
pub struct Named(pub Arc<str>);

impl Blockwise for Named {
    fn label(&self) -> String {
        String::new()
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        inputs[0].clone()
    }

    fn compute(&self, _: &[Index], mut given: Vec<Values>) -> Result<Values> {
        Ok(given.swap_remove(0))
    }
}
