//! The CF conventions, both ways: from a format's arrays to a dataset, and from values to what is stored.

mod coding;
mod dataset;
mod decode;
mod encode;
mod references;
mod requested;
mod time_units;
mod valid_range;

pub use coding::{Coding, as_f64};
pub use dataset::{decode, mark_instants};
pub(crate) use decode::Decoder;
pub use encode::Encoded;
pub use references::{CONVENTIONS, check_decoded, describe_axes, with_coordinates};
pub use requested::Encodings;
pub use time_units::TimeUnits;
pub use valid_range::report_hidden;
