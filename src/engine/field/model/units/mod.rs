//! Units, as UDUNITS and the data centres spell them, and what a field knows of its own.

mod names;
mod parse;
mod quantity;
mod unit;

pub use quantity::{FORMER_UNITS, Known, Scaling};
pub use unit::{Unit, are_same, conversion, is_physical};
