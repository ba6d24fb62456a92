//! Managed datasets: templates, their sources, sync, and processes, over the appender.

mod catalog;
mod functions;
mod grid;
mod instance;
mod materialize;
mod period;
mod process;
mod source;
mod sync;
mod template;
mod web;

pub use functions::TOPIC;
pub use instance::Instance;
pub use web::TOPIC as WEB_TOPIC;
