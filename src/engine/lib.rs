//! rhain's arrays, lazy plans, executor and fields. It knows no file format and no Rhai.
//!
//! This crate is internal: only what the crate `rhain` exports is promised to stay.

pub mod array;
pub mod base;
pub mod exec;
pub mod field;
pub mod kernel;
pub mod lanes;
pub mod plan;

#[cfg(test)]
#[global_allocator]
static ALLOCATOR: base::memory::MeteredAllocator = base::memory::MeteredAllocator;
