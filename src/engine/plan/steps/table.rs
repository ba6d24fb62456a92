//! Steps that look each cell up in a table.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::blockwise::Blockwise;
use crate::array::index::Index;
use crate::array::values::Element;
use crate::array::{DType, Values};
use crate::base::Result;
use crate::plan::layout::Layout;

/// The entries at float64 positions. The last entry stands for a missing position.
#[derive(Clone, Serialize, Deserialize)]
pub struct LookUp {
    pub table: Values,
}

impl Blockwise for LookUp {
    fn label(&self) -> String {
        "look up".to_owned()
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        Layout { dtype: self.table.dtype(), ..inputs[0].clone() }
    }

    fn compute(&self, _: &[Index], given: Vec<Values>) -> Result<Values> {
        let entry = |&at: &f64| if at.is_nan() { self.table.len() - 1 } else { at as usize };
        let entries = Index::List(given[0].cells::<f64>().iter().map(entry).collect());
        Ok(self.table.take(&[entries]).reshaped(given[0].shape()))
    }
}

/// Whether each cell is among ascending values of its own type.
#[derive(Clone, Serialize, Deserialize)]
pub struct IsIn {
    pub sorted: Values,
}

impl IsIn {
    fn search<T: Element + PartialOrd>(&self, values: &Values) -> Vec<bool> {
        let sorted = self.sorted.cells::<T>();
        let is_in = |cell: &T| sorted.get(sorted.partition_point(|entry| entry < cell)) == Some(cell);
        values.cells().iter().map(is_in).collect()
    }
}

impl Blockwise for IsIn {
    fn label(&self) -> String {
        "compute".to_owned()
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        Layout { dtype: DType::Bool, ..inputs[0].clone() }
    }

    fn compute(&self, _: &[Index], given: Vec<Values>) -> Result<Values> {
        let values = &given[0];
        let flags = match values.dtype() {
            DType::Bool => self.search::<bool>(values),
            DType::Int | DType::Time(_) => self.search::<i64>(values),
            DType::F32 => self.search::<f32>(values),
            DType::F64 => self.search::<f64>(values),
            DType::Text => self.search::<Arc<str>>(values),
        };
        Ok(Values::new(values.shape(), flags))
    }
}
