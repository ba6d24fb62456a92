//! State that a forked child must not share. It has none of its parent's threads, and so no one to release their locks.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

static GENERATION: AtomicUsize = AtomicUsize::new(0);

/// How many forks lie between the process that was started and this one.
pub fn generation() -> usize {
    GENERATION.load(Ordering::Relaxed)
}

/// A program that forks calls this in the child, before any other work.
pub fn begin_child() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

/// A value that each process makes for itself, when it first needs it. A child never drops its parent's.
pub struct PerProcess<T> {
    own: OnceLock<(usize, T)>,
    childs: OnceLock<Box<Self>>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self { own: OnceLock::new(), childs: OnceLock::new() }
    }

    pub fn get(&self, make: impl Fn() -> T) -> &T {
        match self.own.get_or_init(|| (generation(), make())) {
            (made_in, value) if *made_in == generation() => value,
            _ => self.childs.get_or_init(Box::default).get(make),
        }
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        std::mem::forget(self.own.take().filter(|(made_in, _)| *made_in != generation()));
    }
}
