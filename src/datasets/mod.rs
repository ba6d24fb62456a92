//! Managed datasets: templates, their sources, sync, and processes, over the appender.

mod catalog;
mod comparison;
mod derived;
mod filling;
mod functions;
mod graph;
mod grid;
mod instance;
mod materialize;
mod period;
mod process;
mod publication;
mod saving;
mod source;
mod sync;
mod system;
mod takeover;
mod template;
mod trial;
mod units;
mod web;

pub use catalog::Stored;
pub use functions::TOPIC;
pub use graph::{FORMATS, Format};
pub use instance::{GEOGRAPHIC, Instance};
pub use materialize::Ingesting;
pub use web::TOPIC as WEB_TOPIC;
