//! A result that is computed once and read many times, in any order. Its tiles stay in memory while the pool has
//! room, and then go to a scratch file.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;

use super::grain::Tiling;
use super::index::{Index, places_in, shape_of, size_of_window};
use super::scalar::DType;
use super::values::{Values, for_each_run};
use crate::base::context::{Context, room_for};
use crate::base::lease::{Lease, Purpose};
use crate::base::scratch::Scratch;
use crate::base::{Result, bail, error};

/// Cells between two runs cost less to read than a second system call, if they are this few.
const CHEAP_GAP: usize = 64;
/// Runs are joined into reads of up to this many cells.
const LONGEST_JOINED: usize = 1 << 16;

/// Of a result that cannot all stay in memory, only this much does. More would save little.
const FIRST_BYTES: usize = 16 << 20;

pub struct Shelf {
    /// The part of the array that it is for, ascending on each axis.
    window: Vec<Index>,
    /// In the window's own positions.
    tiling: Tiling,
    dtype: DType,
    tiles: Mutex<HashMap<usize, Arc<Tile>>>,
    scratch: Scratch,
    /// Whether tiles are forgotten soon after they come.
    is_passing: bool,
}

enum Tile {
    Memory { values: Values, _lease: Lease },
    Scratch { offset: u64, shape: Vec<usize> },
}

impl Shelf {
    pub fn new(window: Vec<Index>, tiling: Tiling, dtype: DType) -> Self {
        Self { window, tiling, dtype, tiles: Mutex::default(), scratch: Scratch::default(), is_passing: false }
    }

    pub fn passing(self, is_passing: bool) -> Self {
        Self { is_passing, ..self }
    }

    /// Lets go of the tiles under `window`.
    pub fn forget(&self, window: &[Index]) {
        let under = self.tiling.overlaps(&places_in(&self.window, window));
        let mut tiles = self.tiles.lock();
        under.for_each(|overlap| drop(tiles.remove(&overlap.block)));
    }

    pub fn tiling(&self) -> &Tiling {
        &self.tiling
    }

    /// The tiles under `window` that are not here yet.
    pub fn missing(&self, window: &[Index]) -> Vec<usize> {
        let under = self.tiling.overlaps(&places_in(&self.window, window)).map(|overlap| overlap.block);
        let tiles = self.tiles.lock();
        under.filter(|nth| !tiles.contains_key(nth)).collect()
    }

    /// Keeps `values`, which are the cells of `window`: one whole tile.
    pub fn put(&self, window: &[Index], values: Values) -> Result<()> {
        let mut under = self.tiling.overlaps(&places_in(&self.window, window));
        let Some(overlap) = under.next().filter(|overlap| !self.tiles.lock().contains_key(&overlap.block)) else {
            return Ok(());
        };
        let tile = Arc::new(self.stow(values)?);
        self.tiles.lock().insert(overlap.block, tile);
        Ok(())
    }

    fn stow(&self, values: Values) -> Result<Tile> {
        let mut lease =
            Context::with(|context| context.lease(if self.is_passing { Purpose::Fetched } else { Purpose::Kept }));
        let may_all_fit = size_of_window(&self.window).saturating_mul(self.dtype.size()) <= room_for(Purpose::Kept);
        let is_among_first = self.tiles.lock().len() * values.bytes() < FIRST_BYTES;
        let fits = (may_all_fit || is_among_first || self.is_passing) && lease.try_resize(values.bytes());
        let bytes: &[u8] = match values.dtype() {
            DType::Bool if !fits => bytemuck::cast_slice(values.cells::<bool>()),
            DType::Int | DType::Time(_) if !fits => bytemuck::cast_slice(values.cells::<i64>()),
            DType::F32 if !fits => bytemuck::cast_slice(values.cells::<f32>()),
            DType::F64 if !fits => bytemuck::cast_slice(values.cells::<f64>()),
            _ => return Ok(Tile::Memory { values, _lease: lease }),
        };
        Ok(Tile::Scratch { offset: self.scratch.append(bytes)?, shape: values.shape().to_vec() })
    }

    /// The cells of `window`, under which no tile is missing.
    pub fn get(&self, window: &[Index]) -> Result<Values> {
        let places = places_in(&self.window, window);
        let is_held = |((ours, places), wanted): ((&Index, &Index), &Index)| {
            places.len() == wanted.len()
                && places.iter().zip(wanted.iter()).all(|(place, at)| place < ours.len() && ours.get(place) == at)
        };
        if !self.window.iter().zip(&places).zip(window).all(is_held) {
            bail!("internal error: a stage reads cells that no earlier one has computed");
        }
        self.tiling.assemble(self.dtype, &places, |nth, inside| {
            let tile = self.tiles.lock().get(&nth).cloned();
            match &*tile.ok_or_else(|| error!("internal error: tile {nth} is read before it is computed"))? {
                Tile::Memory { values, .. } => Ok(values.take(inside)),
                Tile::Scratch { offset, shape } => self.read_back(*offset, shape, inside),
            }
        })
    }

    fn read_back(&self, offset: u64, shape: &[usize], window: &[Index]) -> Result<Values> {
        let taken = shape_of(window);
        Ok(match self.dtype {
            DType::F32 => Values::new::<f32>(&taken, self.read_cells(offset, shape, window)?),
            DType::F64 => Values::new::<f64>(&taken, self.read_cells(offset, shape, window)?),
            DType::Int => Values::new::<i64>(&taken, self.read_cells(offset, shape, window)?),
            DType::Time(calendar) => Values::times(&taken, self.read_cells(offset, shape, window)?, calendar),
            DType::Bool | DType::Text => {
                let bytes = self.read_cells::<u8>(offset, shape, window)?;
                Values::new(&taken, bytes.into_iter().map(|byte| byte != 0).collect())
            }
        })
    }

    /// Neighbouring runs share a read, as long as that at most doubles the bytes.
    fn read_cells<T: Pod>(&self, offset: u64, shape: &[usize], window: &[Index]) -> Result<Vec<T>> {
        let mut runs = Vec::new();
        for_each_run(shape, window, |run| runs.push(run));
        if let [only] = &runs[..] {
            let mut taken = vec![T::zeroed(); only.len()];
            self.scratch
                .read_at(offset + (only.start * size_of::<T>()) as u64, bytemuck::cast_slice_mut(&mut taken))?;
            return Ok(taken);
        }
        let is_near = |a: &Range<usize>, b: &Range<usize>| {
            let follows = (a.end..=a.end + a.len().max(CHEAP_GAP)).contains(&b.start);
            follows && a.start / LONGEST_JOINED == b.start / LONGEST_JOINED
        };
        let mut taken = Vec::with_capacity(size_of_window(window));
        let mut page = Vec::new();
        for joined in runs.chunk_by(is_near) {
            let start = joined[0].start;
            page.resize(joined[joined.len() - 1].end - start, T::zeroed());
            self.scratch.read_at(offset + (start * size_of::<T>()) as u64, bytemuck::cast_slice_mut(&mut page))?;
            joined.iter().for_each(|run| taken.extend_from_slice(&page[run.start - start..run.end - start]));
        }
        Ok(taken)
    }
}
