//! Arrays in memory: types of cells, calendars, windows, and ways to cut an array into blocks.

mod grain;
pub mod index;
mod scalar;
pub mod time;
pub mod values;

pub use grain::{BLOCK_CELLS, Grain, Tiling};
pub use scalar::{DType, Scalar};
pub use values::Values;
