//! The event pipeline: one row of attributes for each storm, from a zagg temporal config that may also
//! find the storms.

mod attributes;
mod cell;
mod collection;
mod config;
mod describe;
mod event;
mod extension;
mod find;
mod footprint;
mod functions;
mod gaps;
mod gradient;
mod list;
pub mod manifest;
mod mask;
mod measure;
mod prepared;
mod recipe;
mod record;
mod reducer;
mod report;
mod row;
mod run;
mod show;
mod sketch;
mod sources;
mod spatial;
mod spec;
mod stamps;
mod statics;
#[cfg(test)]
mod tests;
mod track;

pub use cell::Cell;
pub use config::{Compat, Pipeline};
pub use event::Event;
pub use find::SAVED_MANIFEST;
pub use functions::TOPIC;
pub use list::Events;
pub use report::{Outcomes, Report, Row};
pub use show::Detail;
pub use stamps::{Auditor, Stamps};
