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
mod units;

pub use detail::Detail;
pub use extend::Ground;
pub use prepared::Prepared;
pub use raster::Raster;
pub use row::{Opened, Row};
pub use track::track_of;
pub use units::{Units, stated_units};
