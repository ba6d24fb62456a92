//! The event pipeline: one row of attributes for each storm, from a zagg temporal config that may also
//! find the storms.
//!
//! Data goes through `config`, `input`, `find`, `measure`, `output` and `products`, and each uses only those before it.
//! `run` drives many events through them, and [`Pipeline`] is the way in. `units` keeps results, and sends events to a fleet.

mod config;
mod find;
mod functions;
mod input;
mod measure;
mod output;
mod pacing;
mod pipeline;
mod products;
mod run;
#[cfg(test)]
mod tests;
pub mod units;

pub use config::Compat;
pub use find::{Origin, SAVED_MANIFEST};
pub use functions::TOPIC;
pub use input::{Auditor, Cell, Event, Events, Stamps, manifest};
pub use measure::{Detail, Row, Units};
pub use output::{Outcomes, Report, cause_of};
pub use pipeline::Pipeline;
