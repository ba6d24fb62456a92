//! One event's row, from its open inputs.

mod describe;
mod detail;
mod extend;
mod gaps;
mod gradient;
mod prepared;
mod raster;
mod reducer;
mod row;
mod shown;
mod spatial;
mod steps;
mod track;

pub use detail::Detail;
pub use raster::Raster;
pub use row::{Opened, Row};
