//! A runtime for gridded climate data whose pipelines are Rhai scripts.

mod cli;
mod datasets;
mod embed;
mod events;
mod fleet;
#[cfg(test)]
mod fuzz;
mod ingest;
mod server;
mod topics;

pub use array::time::Time;
pub use base::grants::Grants;
pub use base::memory::MeteredAllocator;
pub use base::{Error, ErrorKind, Result};
pub use cli::command_line;
pub use embed::Runtime;
pub use events::{Event, Pipeline, Report};
pub use field::{Dataset, Field, Scalar};
use rhain_engine::{array, base, exec, field, kernel, plan};
use rhain_io as io;
use rhain_script as script;
pub use {ndarray, rhai};
