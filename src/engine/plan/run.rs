//! Running a plan: block by block, on the workers, with the blocks taken in order.

use std::collections::HashSet;

use super::memo::Memo;
use super::{Plan, ReadAhead};
use crate::array::index::{Index, cells, narrow, shape_of, whole};
use crate::array::{BLOCK_CELLS, Grain, Tiling, Values};
use crate::base::{Result, memory, pool};

impl Plan {
    /// The grain of `window`, in the window's own positions.
    pub fn grain_of(&self, window: &[Index]) -> Vec<Grain> {
        self.layout().grain.iter().zip(window).map(|(grain, index)| grain.select(index)).collect()
    }

    /// The blocks in which `window` is cheapest to read, in the window's own positions.
    pub fn tiling(&self, window: &[Index]) -> Tiling {
        let target = (BLOCK_CELLS as f64 / self.layout().weight) as usize;
        Tiling::grown(&shape_of(window), self.grain_of(window), target)
    }

    /// All the values, within the memory budget.
    pub fn load(&self) -> Result<Values> {
        self.loaded().cloned().map_or_else(|| self.fetch(&whole(self.shape())), Ok)
    }

    /// The cells of a window of any size, within the memory budget.
    pub fn fetch(&self, window: &[Index]) -> Result<Values> {
        let (shape, tiling) = (shape_of(window), self.tiling(window));
        if self.loaded().is_some() || tiling.count() < 2 {
            self.prepare(window)?;
            return self.read(window);
        }
        let mut values = Values::blank(self.dtype(), &shape)?;
        let paste = |block: &[Index], cells| {
            values.put(block, &cells);
            Ok(())
        };
        self.stream(window, &tiling, |_, cells| Ok(cells), paste)?;
        Ok(values)
    }

    /// Reads each block of `tiling`, which cuts `window`, and passes it through `work` on a worker.
    /// `take` gets the results in order. Both are told where the block lies in the window.
    pub fn stream<T: Send>(
        &self,
        window: &[Index],
        tiling: &Tiling,
        work: impl Fn(&[Index], Values) -> Result<T> + Sync,
        mut take: impl FnMut(&[Index], T) -> Result<()>,
    ) -> Result<()> {
        self.prepare(window)?;
        let ahead = ReadAhead::new(self, window, tiling);
        let compute = |nth| {
            ahead.reach(nth);
            let block = tiling.block(nth);
            work(&block, self.fetch_prepared(&narrow(window, &block))?)
        };
        pool::ordered(tiling.count(), 2, compute, |nth, result| take(&tiling.block(nth), result))
    }

    /// Like `fetch`, on one thread, inside a larger read that has been prepared.
    pub fn fetch_prepared(&self, window: &[Index]) -> Result<Values> {
        let tiling = self.tiling(window);
        if self.loaded().is_some() || tiling.count() < 2 {
            return self.read(window);
        }
        let mut values = Values::blank(self.dtype(), &shape_of(window))?;
        let ahead = ReadAhead::new(self, window, &tiling);
        for block in (0..tiling.count()).inspect(|&nth| ahead.reach(nth)).map(|nth| tiling.block(nth)) {
            crate::base::budget::checkpoint()?;
            values.put(&block, &self.read(&narrow(window, &block))?);
        }
        Ok(values)
    }

    /// This plan, or a memo of it if blocks shaped like `block` would decode each chunk many times.
    /// A writer whose chunks lie across the source's reads through this.
    pub fn readable_in(&self, block: &[usize]) -> Plan {
        let pieces = self.layout().grain.iter().zip(self.shape()).map(|(grain, &len)| grain.longest(len));
        let rereads: f64 = pieces.zip(block).map(|(piece, &len)| (piece as f64 / len.max(1) as f64).max(1.0)).product();
        let cached = self.cells().saturating_mul(self.dtype().size()) < (memory::limit() / 16).min(16 << 20);
        if rereads > 2.0 && (!cached || self.layout().weight > 1.0) { self.memoized() } else { self.clone() }
    }

    /// Computes, in parallel, the shared results that `window` needs, so that no block repeats them.
    pub fn prepare(&self, window: &[Index]) -> Result<()> {
        if self.0.holds_memo { self.prepare_unless(window, &mut HashSet::new()) } else { Ok(()) }
    }

    fn prepare_unless(&self, window: &[Index], done: &mut HashSet<(usize, Vec<Index>)>) -> Result<()> {
        if !self.0.holds_memo || cells(&shape_of(window)) == 0 || !done.insert((self.id(), window.to_vec())) {
            return Ok(());
        }
        for (input, part) in self.inputs(window) {
            input.prepare_unless(&part, done)?;
        }
        self.node::<Memo>().map_or(Ok(()), |memo| memo.fill(window))
    }
}
