//! A result that is computed once and read many times: a broadcast operand, or an archive whose
//! chunks lie the wrong way. Tiles stay in memory up to a share of the limit, then go to scratch.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;
use parking_lot::Mutex;

use super::{Layout, Node, Plan};
use crate::array::index::{Index, cells, shape_of, whole};
use crate::array::values::for_each_run;
use crate::array::{DType, Tiling, Values};
use crate::base::scratch::scratch_failure;
use crate::base::{Error, Result, memory, pool};

/// Bytes that all memos together hold in memory.
static HELD: AtomicUsize = AtomicUsize::new(0);
/// Cells that one read from scratch takes at least, so that short runs share a system call.
const PAGE_CELLS: usize = 1024;

pub struct Memo {
    input: Plan,
    tiling: Tiling,
    tiles: Mutex<HashMap<usize, Arc<Tile>>>,
    scratch: OnceLock<Result<File>>,
    scratch_end: AtomicU64,
}

enum Tile {
    Memory(Values),
    Scratch { offset: u64, shape: Vec<usize> },
}

fn bytes_in(values: &Values) -> usize {
    values.len() * values.dtype().size()
}

impl Drop for Tile {
    fn drop(&mut self) {
        if let Self::Memory(values) = self {
            HELD.fetch_sub(bytes_in(values), Ordering::Relaxed);
        }
    }
}

impl Plan {
    /// The same values, each computed at most once and then cheap to read in any order.
    pub fn memoized(&self) -> Plan {
        if self.loaded().is_some() || self.node::<Memo>().is_some() {
            return self.clone();
        }
        let memo = Memo {
            input: self.clone(),
            tiling: self.tiling(&whole(self.shape())),
            tiles: Mutex::default(),
            scratch: OnceLock::new(),
            scratch_end: AtomicU64::new(0),
        };
        Plan::over(Layout::free(self.shape(), self.dtype()), &[self], memo)
    }
}

impl Memo {
    fn missing(&self, window: &[Index]) -> Vec<usize> {
        let tiles = self.tiles.lock();
        self.tiling.overlaps(window).map(|overlap| overlap.block).filter(|nth| !tiles.contains_key(nth)).collect()
    }

    /// Computes the tiles under `window` that are still missing.
    pub fn fill(&self, window: &[Index]) -> Result<()> {
        pool::map(&self.missing(window), |&nth| self.tile(nth).map(drop)).map(drop)
    }

    /// No lock is held while a tile is computed: two threads may both do it, but none can deadlock.
    fn tile(&self, nth: usize) -> Result<Arc<Tile>> {
        if let Some(tile) = self.tiles.lock().get(&nth) {
            return Ok(tile.clone());
        }
        let tile = Arc::new(self.keep(self.input.read(&self.tiling.block(nth))?)?);
        Ok(self.tiles.lock().entry(nth).or_insert(tile).clone())
    }

    fn keep(&self, values: Values) -> Result<Tile> {
        let size = bytes_in(&values);
        let fits = HELD.fetch_add(size, Ordering::Relaxed) + size <= memory::limit() / 16;
        let bytes: &[u8] = match values.dtype() {
            _ if fits => return Ok(Tile::Memory(values)),
            DType::Text => return Ok(Tile::Memory(values)),
            DType::Bool => bytemuck::cast_slice(values.cells::<bool>()),
            DType::Int | DType::Time(_) => bytemuck::cast_slice(values.cells::<i64>()),
            DType::F32 => bytemuck::cast_slice(values.cells::<f32>()),
            DType::F64 => bytemuck::cast_slice(values.cells::<f64>()),
        };
        HELD.fetch_sub(size, Ordering::Relaxed);
        let offset = self.scratch_end.fetch_add(size as u64, Ordering::Relaxed);
        self.scratch()?.write_all_at(bytes, offset).map_err(scratch_failure)?;
        Ok(Tile::Scratch { offset, shape: values.shape().to_vec() })
    }

    fn scratch(&self) -> Result<&File> {
        self.scratch.get_or_init(|| tempfile::tempfile().map_err(scratch_failure)).as_ref().map_err(Error::clone)
    }

    fn take(&self, tile: &Tile, window: &[Index]) -> Result<Values> {
        let (&offset, shape) = match tile {
            Tile::Memory(values) => return Ok(values.take(window)),
            Tile::Scratch { offset, shape } => (offset, shape),
        };
        let taken = shape_of(window);
        Ok(match self.input.dtype() {
            DType::F32 => Values::new::<f32>(&taken, self.read_back(offset, shape, window)?),
            DType::F64 => Values::new::<f64>(&taken, self.read_back(offset, shape, window)?),
            DType::Int => Values::new::<i64>(&taken, self.read_back(offset, shape, window)?),
            DType::Time(calendar) => Values::times(&taken, self.read_back(offset, shape, window)?, calendar),
            DType::Bool | DType::Text => Values::new(
                &taken,
                self.read_back::<u8>(offset, shape, window)?.iter().map(|&byte| byte != 0).collect(),
            ),
        })
    }

    fn read_back<T: Pod>(&self, offset: u64, shape: &[usize], window: &[Index]) -> Result<Vec<T>> {
        let file = self.scratch()?;
        let (mut taken, mut page, mut held) = (Vec::with_capacity(cells(&shape_of(window))), Vec::<T>::new(), 0..0);
        let mut outcome = Ok(());
        for_each_run(shape, window, |run| {
            if run.start < held.start || run.end > held.end {
                held = run.start..run.end.max(run.start + PAGE_CELLS).min(cells(shape));
                page.resize(held.len(), T::zeroed());
                let at = offset + (held.start * size_of::<T>()) as u64;
                if let Err(cause) = file.read_exact_at(bytemuck::cast_slice_mut(&mut page), at) {
                    outcome = Err(scratch_failure(cause));
                }
            }
            taken.extend_from_slice(&page[run.start - held.start..run.end - held.start]);
        });
        outcome.map(|()| taken)
    }
}

impl Node for Memo {
    fn read(&self, window: &[Index]) -> Result<Values> {
        self.tiling.assemble(self.input.dtype(), window, |nth, inside| self.take(&*self.tile(nth)?, inside))
    }

    fn inputs(&self, window: &[Index]) -> Vec<(Plan, Vec<Index>)> {
        if self.missing(window).is_empty() { Vec::new() } else { vec![(self.input.clone(), window.to_vec())] }
    }

    fn label(&self) -> String {
        "keep".to_owned()
    }
}
