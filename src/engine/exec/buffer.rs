//! For reading one step after another from an archive whose chunks are long in time: each is read once.

use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::array::index::Index;
use crate::array::{Grain, Tiling, Values};
use crate::base::{Result, pool};
use crate::plan::{CellSource, Layout, Plan};

/// Steps that are read at once may lie on both sides of a chunk's end.
const STRETCHES_KEPT: NonZeroUsize = NonZeroUsize::new(3).unwrap();

struct Buffer {
    input: Plan,
    /// Cut along the first axis alone, where chunks end.
    stretches: Tiling,
    /// A stretch is locked while it is read, so that no two threads fetch the same.
    kept: Mutex<LruCache<usize, Arc<Mutex<Plan>>>>,
}

impl Plan {
    /// The same values. Those of the chunks that were last read along the first axis stay in memory or scratch.
    pub fn buffered(&self) -> Plan {
        if self.loaded().is_some() || self.shape().is_empty() {
            return self.clone();
        }
        let mut grains: Vec<Grain> = self.shape().iter().map(|len| Grain::Every((*len).max(1))).collect();
        grains[0] = self.layout().grain[0].clone();
        let stretches = Tiling::new(self.shape(), grains);
        let buffer = Buffer { input: self.clone(), stretches, kept: Mutex::new(LruCache::new(STRETCHES_KEPT)) };
        Plan::source(Layout::free(self.shape(), self.dtype()), Arc::new(buffer))
    }
}

impl CellSource for Buffer {
    fn read(&self, window: &[Index]) -> Result<Values> {
        self.stretches.assemble(self.input.dtype(), window, |nth, inside| {
            let keep = || self.input.select(&self.stretches.block(nth)).map(|part| Arc::new(Mutex::new(part.kept())));
            let stretch = self.kept.lock().try_get_or_insert(nth, keep)?.clone();
            // Every worker may be waiting for this lock.
            pool::on_this_thread(|| stretch.lock().fetch(inside))
        })
    }

    fn label(&self) -> String {
        format!("{} > buffer", self.input.lineage())
    }
}
