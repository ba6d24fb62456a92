//! Loops over cells in memory. Their meanings are numpy's, except that integers never wrap.

pub mod accumulate;
mod binary;
pub mod blend;
mod cells;
mod float;
pub mod fold;
mod math;
pub mod number;
mod op;
pub mod quantile;
mod reduction;
mod routine;
pub mod sparse;
mod special;
pub mod sweep;
mod unary;

pub use binary::Binary;
pub use float::Float;
pub use op::Op;
pub use quantile::{Estimator, Share};
pub use reduction::Reduction;
pub use routine::Routine;
pub use special::Special;
pub use unary::Unary;
