//! The Rhai engine: thin bindings, the sandbox, name lookup, and numpy expressions.

mod check;
mod compile;
pub mod convert;
mod data;
mod engine;
mod errors;
mod essence;
mod exports;
pub mod function;
mod guards;
mod hook;
mod host;
mod keys;
mod library;
mod modules;
pub mod numpy;
mod operators;
pub mod options;
pub mod reference;
mod session;
pub mod show;
mod spread;
mod stdlib;
#[cfg(test)]
mod tests;
mod types;

pub use data::Data;
pub use engine::{Scripts, Setup};
pub use hook::{Hook, Plugin};
pub use host::{Host, Printer};
pub use library::{csv, objects};
pub use modules::{Bundle, LARGEST_SCRIPT};
use rhain_engine::{array, base, exec, field, kernel, lanes, plan};
use rhain_io as io;
pub use session::Session;
pub use spread::Spread;
