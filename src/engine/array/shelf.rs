//! A result that is computed once and read many times, in any order. Its tiles stay in memory while the pool has
//! room, and then go to a scratch file. Those that other machines compute or read lie in a depot.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::depot::{Deposit, Depot, bare_bytes};
use super::grain::Tiling;
use super::index::{Index, holds, places_in, shape_of, size_of_window, whole};
use super::scalar::DType;
use super::values::{Values, for_each_run};
use crate::base::context::{Context, room_for};
use crate::base::lease::{Lease, Purpose};
use crate::base::scratch::Scratch;
use crate::base::{Result, bail, digest_of, error, pool};

/// Cells between two runs cost less to read than a second system call, if they are this few.
const CHEAP_GAP: usize = 64;
/// Runs are joined into reads of up to this many cells.
const LONGEST_JOINED: usize = 1 << 16;

/// Of a result that cannot all stay in memory, only this much does. More would save little.
const FIRST_BYTES: usize = 16 << 20;

/// Tiles that go to or from a depot at one time.
const TILES_AT_ONCE: usize = 16;

type Deposited = (Arc<Deposit>, Arc<dyn Depot>);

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
    /// Whether it is read across the way that it is cut.
    is_turned: bool,
    deposits: Mutex<Vec<Deposited>>,
}

/// A shelf, as another machine knows it.
#[derive(Clone, Serialize, Deserialize)]
pub struct ShelfLabel {
    window: Vec<Index>,
    tiling: Tiling,
    dtype: DType,
    /// That of the axes in a new deposit.
    order: Vec<usize>,
    deposits: Vec<Arc<Deposit>>,
}

impl ShelfLabel {
    pub fn shelf(&self, depot: &Arc<dyn Depot>) -> Shelf {
        let deposits = Vec::from_iter(self.deposits.iter().map(|deposit| (deposit.clone(), depot.clone()))).into();
        Shelf { deposits, ..Shelf::new(self.window.clone(), self.tiling.clone(), self.dtype) }
    }

    /// Puts one whole tile, which has the cells of `window`, in a `folder` of the depot.
    pub fn put(&self, depot: &dyn Depot, folder: String, window: &[Index], values: Values) -> Result<()> {
        let Some(tile) = self.tiling.overlaps(&places_in(&self.window, window)).next() else { return Ok(()) };
        Deposit { folder, tiles: Index::one(tile.block), order: self.order.clone() }.put(depot, tile.block, values)
    }
}

enum Tile {
    Memory { values: Values, _lease: Lease },
    Scratch { offset: u64, shape: Vec<usize> },
}

impl Shelf {
    pub fn new(window: Vec<Index>, tiling: Tiling, dtype: DType) -> Self {
        Self {
            window,
            tiling,
            dtype,
            tiles: Mutex::default(),
            scratch: Scratch::default(),
            is_passing: false,
            is_turned: false,
            deposits: Mutex::default(),
        }
    }

    pub fn passing(self, is_passing: bool) -> Self {
        Self { is_passing, ..self }
    }

    pub fn turned(self, is_turned: bool) -> Self {
        Self { is_turned, ..self }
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

    pub fn tiles_under(&self, window: &[Index]) -> impl ExactSizeIterator<Item = usize> + use<> {
        self.tiling.overlaps(&places_in(&self.window, window)).map(|overlap| overlap.block)
    }

    /// The tiles under `window` that have not been computed yet.
    pub fn missing(&self, window: &[Index]) -> Vec<usize> {
        let tiles = self.tiles.lock();
        self.tiles_under(window).filter(|nth| !tiles.contains_key(nth) && self.deposit_of(*nth).is_none()).collect()
    }

    pub fn has(&self, window: &[Index]) -> bool {
        holds(&self.window, window) && self.missing(window).is_empty()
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
        let Some(bytes) = bare_bytes(&values).filter(|_| !fits) else {
            return Ok(Tile::Memory { values, _lease: lease });
        };
        Ok(Tile::Scratch { offset: self.scratch.append(bytes)?, shape: values.shape().to_vec() })
    }

    /// The cells of `window`, under which no tile is missing.
    pub fn get(&self, window: &[Index]) -> Result<Values> {
        if !holds(&self.window, window) {
            bail!("internal error: a stage reads cells that no earlier one has computed");
        }
        let places = places_in(&self.window, window);
        if !self.is_away() {
            return self.tiling.assemble(self.dtype, &places, |nth, inside| self.part_of(nth, inside));
        }
        let overlaps: Vec<_> = self.tiling.overlaps(&places).collect();
        let mut values = Values::blank(self.dtype, &shape_of(window))?;
        let fetch = |nth: usize| self.part_of(overlaps[nth].block, &overlaps[nth].inside);
        pool::ordered_waiting(overlaps.len(), TILES_AT_ONCE, fetch, |nth, part| {
            values.put(&overlaps[nth].outside, &part);
            Ok(())
        })?;
        Ok(values)
    }

    fn part_of(&self, nth: usize, inside: &[Index]) -> Result<Values> {
        let tile = self.tiles.lock().get(&nth).cloned();
        match tile.as_deref() {
            Some(Tile::Memory { values, .. }) => Ok(values.take(inside)),
            Some(Tile::Scratch { offset, shape }) => self.read_back(*offset, shape, inside),
            None => {
                let absent = || error!("internal error: tile {nth} is read before it is computed");
                let (deposit, depot) = self.deposit_of(nth).ok_or_else(absent)?;
                deposit.get(&*depot, nth, self.dtype, &shape_of(&self.tiling.block(nth)), inside)
            }
        }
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

/// Tiles in a depot.
impl Shelf {
    /// Whether it has deposits, and no tile on this machine.
    pub fn is_away(&self) -> bool {
        let has_deposits = !self.deposits.lock().is_empty();
        has_deposits && self.tiles.lock().is_empty()
    }

    fn deposit_of(&self, tile: usize) -> Option<(Arc<Deposit>, Arc<dyn Depot>)> {
        self.deposits.lock().iter().find(|(deposit, _)| deposit.has(tile)).cloned()
    }

    /// Readers of a turned shelf take all of the axes on which it is cut, so those are stored last.
    fn order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.window.len()).collect();
        order.sort_by_key(|&axis| if self.is_turned { self.tiling.counts()[axis] } else { 0 });
        order
    }

    pub fn label(&self) -> ShelfLabel {
        ShelfLabel {
            window: self.window.clone(),
            tiling: self.tiling.clone(),
            dtype: self.dtype,
            order: self.order(),
            deposits: self.deposits.lock().iter().map(|(deposit, _)| deposit.clone()).collect(),
        }
    }

    /// Other machines have put the tiles under `window` in a `folder` of the depot.
    pub fn note_deposit(&self, window: &[Index], folder: String, depot: &Arc<dyn Depot>) {
        let deposit = Deposit { folder, tiles: self.tiles_under(window).collect(), order: self.order() };
        self.deposits.lock().push((deposit.into(), depot.clone()));
    }

    /// Copies to the depot the tiles under `window` that only this machine has. Their folder is named by their content.
    pub fn deposit(&self, window: &[Index], depot: &Arc<dyn Depot>) -> Result<()> {
        let is_only_here = |nth: &usize| self.deposit_of(*nth).is_none() && self.tiles.lock().contains_key(nth);
        let tiles: Vec<usize> = self.tiles_under(window).filter(is_only_here).collect();
        if tiles.is_empty() {
            return Ok(());
        }
        let all_of = |nth: usize| self.part_of(nth, &whole(&shape_of(&self.tiling.block(nth))));
        let digests = pool::map(&tiles, |nth| all_of(*nth).map(|values| digest_of(&values)))?;
        let folder = format!("sent/{}", &digest_of(&(digests, &tiles, self.order()))[..32]);
        let deposit = Deposit { folder, tiles: tiles.iter().copied().collect(), order: self.order() };
        let put = |nth: usize| deposit.put(&**depot, tiles[nth], all_of(tiles[nth])?);
        pool::ordered_waiting(tiles.len(), TILES_AT_ONCE / 4, put, |_, ()| Ok(()))?;
        self.deposits.lock().push((deposit.into(), depot.clone()));
        Ok(())
    }
}
