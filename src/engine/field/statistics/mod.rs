//! Work that makes one cell of many: over dimensions, groups, bins of time, and windows.

pub mod apply;
pub mod classes;
mod fits;
pub mod group;
mod paired;
mod reduce;
pub mod resample;
pub mod series;
mod svd;
pub mod windows;
