//! What every other folder stands on: errors, budgets, grants, the context and its worker pool.

pub mod budget;
pub mod context;
mod diagnostic;
mod digest;
pub mod files;
pub mod forks;
pub mod grants;
pub mod json;
pub mod lease;
pub mod log;
pub mod memory;
pub mod packing;
pub mod pool;
pub mod recipe;
pub mod scratch;
mod source;
mod suggest;
pub mod together;
pub mod unix;
pub mod workspace;
pub mod yaml;

pub use diagnostic::{Error, ErrorKind, Result, Within};

pub use digest::{digest, digest_of, digest_rest};
pub use source::{Source, Span};
pub use suggest::{closest, listing, unknown};

pub use crate::{bail, error};
