//! Runs that keep their results for `--resume`, here or on a fleet, where some events and their scripts are a unit.

mod ledger;
mod lots;
mod results;
mod resume;
mod run;
mod unit;
mod worker;
mod zagg;

pub use lots::{SIZE_KEY, Sharing};
pub use run::Run;
pub use unit::MODE;
pub use worker::work;
pub use zagg::{ZAGG_MODE, answer_zagg, response};
