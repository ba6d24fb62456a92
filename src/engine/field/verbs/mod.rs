//! Work that keeps or rearranges cells: arithmetic, joining, interpolation, and steps along an axis.

mod along;
pub mod combine;
pub mod compute;
pub mod interpolate;
pub(super) mod joint;
mod months;
pub mod points;
mod reduced;
pub mod relabel;
pub mod reshape;
pub(super) mod units;
