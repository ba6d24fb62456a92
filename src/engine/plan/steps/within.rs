//! An input of which only some positions matter, so that the others are neither read nor computed.

use serde::{Deserialize, Serialize};

use super::blockwise::{Blockwise, Need};
use crate::array::index::{Index, narrow, shape_of, size_of_window, strides};
use crate::array::{DType, Values};
use crate::base::Result;
use crate::plan::layout::Layout;

/// Outside `window`, which ascends, each cell is missing, or zero in a type that cannot be.
#[derive(Clone, Serialize, Deserialize)]
pub struct Within {
    pub window: Vec<Index>,
    pub dtype: DType,
}

/// On each axis, the positions at which `mask` has a cell that is true or not 0.
pub fn support(mask: &Values) -> Vec<Index> {
    match mask.dtype() {
        DType::Bool => support_of(mask.cells(), mask.shape(), |flag: bool| flag),
        DType::Int => support_of(mask.cells(), mask.shape(), |n: i64| n != 0),
        DType::F32 => support_of(mask.cells(), mask.shape(), |x: f32| x != 0.0),
        DType::F64 => support_of(mask.cells(), mask.shape(), |x: f64| x != 0.0),
        DType::Time(_) | DType::Text => mask.shape().iter().map(|&len| Index::all(len)).collect(),
    }
}

fn support_of<T: Copy>(cells: &[T], shape: &[usize], matters: impl Fn(T) -> bool) -> Vec<Index> {
    let mut used: Vec<Vec<bool>> = shape.iter().map(|&len| vec![false; len]).collect();
    let strides = strides(shape);
    if let Some((columns, outer)) = used.split_last_mut() {
        for (nth, row) in cells.chunks(columns.len().max(1)).enumerate() {
            if row.iter().fold(false, |any, cell| any | matters(*cell)) {
                columns.iter_mut().zip(row).for_each(|(used, cell)| *used |= matters(*cell));
                for (used, stride) in outer.iter_mut().zip(&strides) {
                    let at = nth * row.len() / stride % used.len();
                    used[at] = true;
                }
            }
        }
    }
    used.iter().map(|used| (0..used.len()).filter(|&at| used[at]).collect()).collect()
}

impl Within {
    /// Where in `out` the cells lie that matter.
    fn places(&self, out: &[Index]) -> Vec<Index> {
        let on_axis = |(own, out): (&Index, &Index)| match (own, out) {
            (_, Index::Span(span)) if span.start == 0 && span.end >= own.bounds().end => own.clone(),
            _ => (0..out.len())
                .filter(|&nth| own.count_below(out.get(nth) + 1) > own.count_below(out.get(nth)))
                .collect(),
        };
        self.window.iter().zip(out).map(on_axis).collect()
    }
}

impl Blockwise for Within {
    fn label(&self) -> String {
        String::new()
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        inputs[0].clone()
    }

    fn needs(&self, out: &[Index]) -> Vec<Need> {
        let places = self.places(out);
        if size_of_window(&places) == 0 { Vec::new() } else { Need::only(narrow(out, &places)) }
    }

    fn compute(&self, out: &[Index], mut given: Vec<Values>) -> Result<Values> {
        if let Some(all) = given.pop_if(|values| values.len() == size_of_window(out)) {
            return Ok(all);
        }
        let mut values = Values::blank(self.dtype, &shape_of(out))?;
        given.iter().for_each(|inside| values.put(&self.places(out), inside));
        Ok(values)
    }
}
