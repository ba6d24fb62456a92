//! The sandbox's limits, for all that repeats or grows.

use std::cell::Cell;

use crate::base::{Result, budget};

/// The clock is read after about this many operations.
const BETWEEN_CHECKPOINTS: usize = 256;

thread_local! {
    static SINCE_CHECKPOINT: Cell<usize> = const { Cell::new(0) };
}

/// Counts `operations`, and fails if time or memory has run out, or the user has interrupted.
#[inline]
pub fn tick(operations: usize) -> Result<()> {
    let since = SINCE_CHECKPOINT.get().saturating_add(operations);
    if since < BETWEEN_CHECKPOINTS {
        SINCE_CHECKPOINT.set(since);
        return Ok(());
    }
    SINCE_CHECKPOINT.set(0);
    budget::reserve(0)?;
    budget::checkpoint()
}

/// The same, before `count` values of type `T` are allocated.
pub fn make_room<T>(count: usize) -> Result<()> {
    budget::reserve(count.saturating_mul(size_of::<T>()))?;
    tick(count)
}
