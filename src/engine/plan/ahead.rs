//! Asking remote sources for what a plan will read soon.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use indexmap::IndexMap;

use super::{Body, Plan};
use crate::array::Tiling;
use crate::array::index::{Index, cells, narrow, shape_of};
use crate::base::{memory, pool};

/// The windows that will be read from each remote source. They are gathered first, so that a
/// source can merge neighbours into one request.
#[derive(Default)]
pub struct Wanted {
    sources: IndexMap<usize, (Plan, Vec<Vec<Index>>)>,
    seen: HashSet<(usize, Vec<Index>)>,
}

impl Wanted {
    pub fn add(&mut self, plan: &Plan, window: &[Index]) {
        let Body::Lazy(node) = &plan.0.body else { return };
        if !plan.is_remote() || window.iter().any(Index::is_empty) || !self.seen.insert((plan.id(), window.to_vec())) {
            return;
        }
        if node.is_remote() {
            self.sources.entry(plan.id()).or_insert_with(|| (plan.clone(), Vec::new())).1.push(window.to_vec());
        }
        node.inputs(window).iter().for_each(|(input, part)| self.add(input, part));
    }

    /// Returns once the requests are under way. Each source may have to fetch its index first.
    pub fn request(self) {
        let request = |(plan, windows): &(Plan, Vec<Vec<Index>>)| {
            if let Body::Lazy(node) = &plan.0.body {
                node.prefetch(windows);
            }
            Ok(())
        };
        // An interruption is seen again by the read that follows.
        drop(pool::map_waiting(&self.sources.into_values().collect::<Vec<_>>(), request));
    }
}

impl Plan {
    pub fn is_remote(&self) -> bool {
        self.0.remote
    }
}

/// Keeps requests ahead of a loop over blocks.
pub struct ReadAhead<'a> {
    plan: &'a Plan,
    window: &'a [Index],
    tiling: &'a Tiling,
    /// Blocks that are requested together. With none, a block is too large, and its own loop reads ahead.
    batch: usize,
    requested: AtomicUsize,
}

impl<'a> ReadAhead<'a> {
    pub fn new(plan: &'a Plan, window: &'a [Index], tiling: &'a Tiling) -> Self {
        let per_block = cells(&shape_of(window)) as f64 * plan.layout().weight / tiling.count().max(1) as f64;
        let batch_cells = (memory::limit() / 256).min(1 << 21) as f64;
        let batch = if plan.is_remote() { ((batch_cells / per_block) as usize).min(256) } else { 0 };
        Self { plan, window, tiling, batch, requested: AtomicUsize::new(0) }
    }

    /// Tells that block `nth` is about to be read.
    pub fn reach(&self, nth: usize) {
        if self.batch == 0 {
            return;
        }
        let end = ((nth / self.batch + 2) * self.batch).min(self.tiling.count());
        let mut wanted = Wanted::default();
        for block in self.requested.fetch_max(end, Ordering::Relaxed).max(nth)..end {
            wanted.add(self.plan, &narrow(self.window, &self.tiling.block(block)));
        }
        wanted.request();
    }
}
