//! Fields and datasets: arrays with names, labels and attributes, and what can be done with them.
//!
//! `model` has the types. `verbs` and then `statistics` make new fields of them, `geo` works on the sphere, and
//! `objects` finds connected things.

pub mod geo;
mod model;
pub mod objects;
mod statistics;
#[cfg(test)]
mod tests;
mod verbs;

pub use model::{Attr, Attrs, Dataset, Field, Labelled, Name, Sizes, Variable, Variables, is_small};
pub use model::{align, axis, companions, crs, identity, matching, select, units};
pub use statistics::{apply, classes, group, resample, series, windows};
pub use verbs::{combine, compute, points, relabel, reshape};

pub use crate::array::{BLOCK_CELLS, DType, Grain, Scalar, Tiling, Values};
pub use crate::plan::Plan;
