//! Ingestion: source discovery and script plugins, over the appender.

mod discover;
mod functions;
mod gather;
mod job;
pub mod options;
mod parquet;
mod past;
pub mod pattern;
mod plugin;
mod unzip;

pub use discover::Filters;
pub use functions::TOPIC;
pub use job::{Format, Job};
pub use plugin::Ingestor;
