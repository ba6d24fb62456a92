//! Arrays in memory: types of cells, calendars, windows, and ways to cut an array into blocks.

mod depot;
mod grain;
pub mod index;
mod scalar;
mod shelf;
pub mod time;
pub mod values;
mod wire;

pub use depot::Depot;
pub use grain::{BLOCK_CELLS, Grain, Overlap, Tiling};
pub use scalar::{DType, Scalar};
pub use shelf::{Shelf, ShelfLabel};
pub use values::Values;
