//! Ingestion: source discovery and script plugins, over the appender.

mod contents;
mod deleted;
mod discover;
mod functions;
mod gather;
mod job;
pub mod options;
mod past;
pub mod pattern;
mod plugin;
mod repair;
mod rows;
mod store;
mod tables;
mod tiles;
mod unzip;
pub mod upkeep;
mod versions;
mod work;

pub use discover::Filters;
pub use functions::TOPIC;
pub use job::{Format, Job};
pub use plugin::Ingestor;
