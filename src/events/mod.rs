//! The event pipeline: one row of attributes for each storm, from a zagg temporal config that may also
//! find the storms.

mod attributes;
mod collection;
mod config;
mod describe;
mod event;
mod extension;
mod find;
mod footprint;
mod functions;
mod gradient;
pub mod manifest;
mod mask;
mod measure;
mod prepared;
mod reducer;
mod report;
mod row;
mod run;
mod show;
mod sketch;
mod sources;
mod spatial;
mod spec;
mod statics;
#[cfg(test)]
mod tests;
mod track;

pub use config::{Compat, Pipeline};
pub use event::Event;
pub use find::{SAVED_MANIFEST, warn_of_other_masks};
pub use functions::TOPIC;
pub use report::{Report, Row};
pub use show::Detail;
