//! Fields, datasets, axes, calendars, the lazy plan and its kernels. Knows no file format and no Rhai.

pub mod align;
pub mod along;
mod attrs;
pub mod geo;
mod interpolate;
pub mod units;
pub mod windows;
pub mod axis;
pub mod combine;
pub mod compute;
mod dataset;
mod grain;
pub mod group;
pub mod index;
pub mod kernel;
mod labelled;
pub mod plan;
mod reduce;
pub mod resample;
mod scalar;
pub mod select;
mod single;
mod summary;
pub mod time;
pub mod values;
mod variable;

pub use attrs::{Attr, Attrs};
pub use dataset::Dataset;
pub use grain::{BLOCK_CELLS, Grain, Tiling};
pub use labelled::Labelled;
pub use plan::Plan;
pub use scalar::{DType, Scalar};
pub use single::Field;
pub use values::Values;
pub use variable::{Name, Sizes, Variable, Variables};
