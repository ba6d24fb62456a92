//! The event pipeline: one row of attributes for each storm, from a zagg temporal config.

mod collection;
mod config;
mod event;
mod footprint;
mod functions;
mod gradient;
pub mod manifest;
mod mask;
mod measure;
mod prepared;
mod reducer;
mod report;
mod run;
mod sources;
mod spatial;
mod spec;
mod statics;
#[cfg(test)]
mod tests;

pub use config::{Compat, Pipeline};
pub use event::Event;
pub use functions::TOPIC;
pub use report::{Report, Row};
