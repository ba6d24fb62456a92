//! The CF conventions, both ways: from a format's arrays to a dataset, and from values to what is stored.

mod coding;
mod dataset;
mod decode;
mod encode;
mod time_units;

pub use coding::{Coding, as_f64};
pub use dataset::{decode, with_coordinates};
pub use encode::Encoded;
pub use time_units::TimeUnits;
