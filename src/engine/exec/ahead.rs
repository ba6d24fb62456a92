//! Asking remote sources for what a plan will read soon.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use indexmap::IndexMap;

use super::demand::{Demand, Demands, Extent};
use super::job::most_cells;
use crate::array::index::Index;
use crate::base::context::room_for;
use crate::base::lease::Purpose;
use crate::base::{pool, together};
use crate::plan::{Digest, Plan};

/// A source, and windows of it.
type Reads = (Plan, Vec<Vec<Index>>);

/// The windows that will be read from each remote source. They are gathered first, so that a source can merge
/// neighbours into one request.
#[derive(Default)]
pub struct Wanted {
    sources: IndexMap<Digest, Reads>,
    seen: HashSet<(Digest, Vec<Index>)>,
    takes_local: bool,
}

impl Wanted {
    /// One that asks local sources too, which pays where their files are not in the page cache.
    pub fn with_local(takes_local: bool) -> Self {
        Self { takes_local, ..Self::default() }
    }

    /// What is too large for one round is left out, since it reads ahead by itself.
    pub fn add(&mut self, plan: &Plan, window: &[Index]) {
        if !plan.is_remote() && !self.takes_local {
            return;
        }
        let demands = Demands::trace([(plan, window.to_vec())], Extent::Round { most_cells: most_cells() });
        for Demand { plan: source, window, .. } in demands.all {
            let is_slow_source = source.as_source().is_some() && (source.is_remote() || self.takes_local);
            if is_slow_source && self.seen.insert((source.digest(), window.clone())) {
                self.sources.entry(source.digest()).or_insert_with(|| (source.clone(), Vec::new())).1.push(window);
            }
        }
    }

    /// The sources that would first have to fetch an index, and the others.
    fn by_readiness(self) -> (Vec<Reads>, Vec<Reads>) {
        let waits = |(plan, windows): &Reads| {
            plan.is_remote() && plan.as_source().is_some_and(|source| !source.has_located(windows))
        };
        self.sources.into_values().partition(waits)
    }

    /// Fetches the indexes that tell where the windows are stored, and no values. A failure comes again when they are read.
    pub fn locate(self) {
        let locate = |(plan, windows): &Reads| {
            windows.iter().for_each(|window| drop(plan.as_source().map(|source| source.chunks(window))));
            Ok(())
        };
        drop(pool::map_waiting(&self.by_readiness().0, locate));
    }

    /// Returns once the requests are under way.
    pub fn request(self) {
        let request =
            |(plan, windows): &Reads| plan.as_source().into_iter().for_each(|source| source.prefetch(windows));
        let (waiting, ready) = self.by_readiness();
        together::gathering(|| ready.iter().for_each(request));
        // An interruption is seen again by the read that follows.
        drop(pool::map_waiting(&waiting, |reads| {
            together::gathering(|| request(reads));
            Ok(())
        }));
    }
}

/// Keeps requests one or two batches ahead of a loop.
pub struct ReadAhead {
    count: usize,
    /// Items that are requested together. With none, an item is too large to be held ahead.
    batch: usize,
    requested: AtomicUsize,
}

impl ReadAhead {
    pub fn new(count: usize, cells_each: usize) -> Self {
        let batch_cells = (room_for(Purpose::Fetched) / 64).min(1 << 21);
        Self { count, batch: (batch_cells / cells_each.max(1)).min(256), requested: AtomicUsize::new(0) }
    }

    pub fn is_idle(&self) -> bool {
        self.batch == 0
    }

    /// The items to request now that item `nth` is about to be read.
    pub fn due_at(&self, nth: usize) -> Range<usize> {
        let Some(batches) = nth.checked_div(self.batch) else { return 0..0 };
        let end = ((batches + 2) * self.batch).min(self.count);
        self.requested.fetch_max(end, Ordering::Relaxed).max(nth)..end
    }
}
