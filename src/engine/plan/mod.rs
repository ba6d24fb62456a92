//! The lazy plan behind a field's values: a graph of steps, as plain data.
//!
//! A step says which windows of its inputs it needs, and computes from what it is given. Nothing here reads a source or
//! starts a thread: that is the work of [`crate::exec`].

mod build;
mod gaps;
mod graph;
mod layout;
mod lazy;
mod source;
pub mod steps;

pub use graph::Graph;
pub use layout::Layout;
pub use lazy::{Digest, Plan};
pub use source::{Address, CellSource, Decoding, Occupied, StoredChunk};
pub use steps::{Groups, Weights};

pub use crate::kernel::Reduction;
pub use crate::kernel::blend::Blending;
