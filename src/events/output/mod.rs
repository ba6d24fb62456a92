//! What a run gives: the table, each step's values, tracks, and a page to look at.

mod page;
mod report;
mod series;
mod tracks;

pub use page::write_page;
pub use report::{Outcomes, Report};
