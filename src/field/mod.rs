//! Fields, datasets, axes, calendars, the lazy plan and its kernels. Knows no file format and no Rhai.

pub mod align;
pub mod along;
mod attrs;
pub mod axis;
pub mod combine;
pub mod compute;
mod dataset;
pub mod geo;
mod grain;
pub mod group;
pub mod index;
mod interpolate;
pub mod kernel;
mod labelled;
pub mod objects;
pub mod plan;
mod reduce;
pub mod resample;
mod scalar;
pub mod select;
mod single;
mod summary;
#[cfg(test)]
mod tests;
pub mod time;
pub mod units;
pub mod values;
mod variable;
pub mod windows;

pub use attrs::{Attr, Attrs};
pub use dataset::Dataset;
pub use grain::{BLOCK_CELLS, Grain, Tiling};
pub use labelled::Labelled;
pub use plan::Plan;
pub use scalar::{DType, Scalar};
pub use single::Field;
pub use values::Values;
pub use variable::{Name, Sizes, Variable, Variables};
