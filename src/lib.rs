//! A runtime for gridded climate data whose pipelines are Rhai scripts.

mod base;
mod cli;
mod cube;
mod datasets;
mod embed;
mod events;
mod field;
mod fleet;
#[cfg(test)]
mod fuzz;
mod ingest;
mod io;
mod script;
mod server;
mod topics;

pub use base::grants::Grants;
pub use base::memory::MeteredAllocator;
pub use base::{Error, ErrorKind, Result};
pub use cli::command_line;
pub use embed::Runtime;
pub use events::{Event, Pipeline, Report};
pub use field::time::Time;
pub use field::{Dataset, Field, Scalar};
pub use {ndarray, rhai};
