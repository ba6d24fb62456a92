//! What every other folder stands on: errors, budgets, grants and the worker pool.

pub mod budget;
mod diagnostic;
mod digest;
pub mod files;
pub mod grants;
pub mod json;
pub mod log;
pub mod memory;
pub mod pool;
pub mod recipe;
pub mod scratch;
mod source;
mod suggest;
pub mod workspace;
pub mod yaml;

pub use diagnostic::{Error, ErrorKind, Result, Within};

pub use digest::{digest, digest_rest};
pub use source::{Source, Span};
pub use suggest::{closest, listing, unknown};

pub use crate::{bail, error};
