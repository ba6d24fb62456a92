//! What a run gives: the table, each step's values, tracks, and a page to look at.

mod cause;
mod column_units;
mod page;
mod provenance;
mod report;
mod series;
mod tracks;

pub use cause::cause_of;
pub use page::write_page;
pub use provenance::provenance;
pub use report::{Outcomes, Report};
