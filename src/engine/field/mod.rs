//! Fields, datasets, axes, calendars, the lazy plan and its kernels. Knows no file format and no Rhai.

pub mod align;
pub mod along;
mod attrs;
pub mod axis;
pub mod combine;
pub mod compute;
mod dataset;
pub mod geo;
pub mod group;
mod interpolate;
mod labelled;
pub mod objects;
mod reduce;
pub mod resample;
pub mod select;
mod single;
mod summary;
#[cfg(test)]
mod tests;
pub mod units;
mod variable;
pub mod windows;

pub use attrs::{Attr, Attrs};
pub use dataset::Dataset;
pub use labelled::Labelled;
pub use single::Field;
pub use variable::{Name, Sizes, Variable, Variables};

pub use crate::array::{BLOCK_CELLS, DType, Grain, Scalar, Tiling, Values};
pub use crate::plan::Plan;
