//! The weights from one grid to another, in tiles of the new one. Those that memory has no room for are in a scratch file.

use std::borrow::Cow;
use std::ops::Range;

use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::array::index::Index;
use crate::array::{Grain, Tiling};
use crate::base::context::Context;
use crate::base::lease::{Lease, Purpose};
use crate::base::scratch::Scratch;
use crate::base::{Error, Result, pool};
use crate::kernel::sparse::Matrix;

/// What a new cell takes from an old one.
#[derive(Clone, Copy)]
pub struct Term {
    /// Counted row by row in its tile.
    pub new: u32,
    /// Its row and column.
    pub old: [u32; 2],
    pub weight: f64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TileTerms {
    /// The old cell of each column of the matrix, by its row and column in the tile's window.
    pub cells: Vec<[u32; 2]>,
    pub matrix: Matrix,
}

enum Held {
    InMemory(TileTerms),
    InScratch(Range<u64>),
}

pub struct Tile {
    /// The old rows and columns that it reads.
    pub window: [Index; 2],
    terms: Held,
}

/// Old cells far apart make a list. Otherwise a stretch is quicker to read.
fn covering(positions: impl Iterator<Item = u32> + Clone) -> Index {
    let (Some(first), Some(last)) = (positions.clone().min(), positions.clone().max()) else { return Index::all(0) };
    let mut is_used = vec![false; (last - first) as usize + 1];
    positions.for_each(|at| is_used[(at - first) as usize] = true);
    let used: Vec<usize> = (first as usize..).zip(&is_used).filter(|(_, is)| **is).map(|(at, _)| at).collect();
    if 2 * used.len() > is_used.len() {
        Index::Span(first as usize..last as usize + 1)
    } else {
        used.into_iter().collect()
    }
}

impl TileTerms {
    /// For `count` new cells. The terms of each keep their order.
    fn of(terms: &[Term], count: usize) -> ([Index; 2], Self) {
        let window = [0, 1].map(|axis| covering(terms.iter().map(|term| term.old[axis])));
        let mut cells: Vec<[u32; 2]> = terms.iter().map(|term| term.old).collect();
        cells.dedup();
        cells.sort_unstable();
        cells.dedup();
        let mut ends = vec![0; count];
        terms.iter().for_each(|term| ends[term.new as usize] += 1);
        let mut total = 0;
        ends.iter_mut().for_each(|count| total += std::mem::replace(count, total));
        let mut matrix = Matrix { ends, columns: vec![0; terms.len()], weights: vec![0.0; terms.len()] };
        for same in terms.chunk_by(|a, b| a.old == b.old) {
            let column = cells.partition_point(|cell| *cell < same[0].old) as u32;
            for term in same {
                let end = &mut matrix.ends[term.new as usize];
                (matrix.columns[*end as usize], matrix.weights[*end as usize]) = (column, term.weight);
                *end += 1;
            }
        }
        let inside = |cell: &[u32; 2]| [0, 1].map(|axis| window[axis].count_below(cell[axis] as usize) as u32);
        let cells = cells.iter().map(inside).collect();
        (window, Self { cells, matrix })
    }

    fn bytes(&self) -> usize {
        8 * self.cells.len() + 4 * self.matrix.ends.len() + 12 * self.matrix.weights.len()
    }
}

struct Tiles {
    all: Vec<Tile>,
    scratch: Scratch,
    lease: Lease,
    held_bytes: usize,
}

impl Tiles {
    fn new() -> Self {
        Self {
            all: Vec::new(),
            scratch: Scratch::default(),
            lease: Context::current().lease(Purpose::Kept),
            held_bytes: 0,
        }
    }

    fn push(&mut self, (window, terms): ([Index; 2], TileTerms)) -> Result<()> {
        let terms = if self.lease.try_resize(self.held_bytes + terms.bytes()) {
            self.held_bytes += terms.bytes();
            Held::InMemory(terms)
        } else {
            let bytes = postcard::to_stdvec(&terms).map_err(Error::new)?;
            let start = self.scratch.append(&bytes)?;
            Held::InScratch(start..start + bytes.len() as u64)
        };
        self.all.push(Tile { window, terms });
        Ok(())
    }

    fn terms_of<'a>(&self, tile: &'a Tile) -> Result<Cow<'a, TileTerms>> {
        match &tile.terms {
            Held::InMemory(terms) => Ok(Cow::Borrowed(terms)),
            Held::InScratch(place) => {
                let mut bytes = vec![0; (place.end - place.start) as usize];
                self.scratch.read_at(place.start, &mut bytes)?;
                postcard::from_bytes(&bytes).map(Cow::Owned).map_err(Error::new)
            }
        }
    }
}

impl Serialize for Tiles {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(Some(self.all.len()))?;
        for tile in &self.all {
            list.serialize_element(&(&tile.window, self.terms_of(tile).map_err(ser::Error::custom)?))?;
        }
        list.end()
    }
}

impl<'de> Deserialize<'de> for Tiles {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut tiles = Self::new();
        Vec::deserialize(deserializer)?.into_iter().try_for_each(|tile| tiles.push(tile)).map_err(de::Error::custom)?;
        Ok(tiles)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Sparse {
    /// The same only for the same weights.
    pub fingerprint: String,
    /// The rows and columns of the new grid, and of a tile.
    pub shape: [usize; 2],
    pub tile_shape: [usize; 2],
    tiles: Tiles,
}

impl Sparse {
    /// `terms` gives those of some new rows and columns. Tiles are made in parallel.
    pub fn build(
        fingerprint: String,
        [shape, tile_shape]: [[usize; 2]; 2],
        terms: impl Fn([Range<usize>; 2]) -> Result<Vec<Term>> + Sync,
    ) -> Result<Self> {
        let tiling = Tiling::new(&shape, tile_shape.map(Grain::Every).into());
        let tile = |nth: usize| {
            let block = tiling.block(nth);
            Ok(TileTerms::of(&terms([block[0].bounds(), block[1].bounds()])?, block[0].len() * block[1].len()))
        };
        let mut tiles = Tiles::new();
        pool::ordered(tiling.count(), 4, tile, |_, tile| tiles.push(tile))?;
        Ok(Self { fingerprint, shape, tile_shape, tiles })
    }

    /// The tiles that hold some of these new rows and columns, each with all of its own.
    pub(super) fn tiles_of(&self, wanted: [&Index; 2]) -> Vec<([Range<usize>; 2], &Tile)> {
        let grains = self.tile_shape.map(Grain::Every);
        let [rows, columns] = [0, 1].map(|axis| {
            let pieces = |run: Range<usize>| grains[axis].piece_at(run.start)..=grains[axis].piece_at(run.end - 1);
            Index::distinct(wanted[axis].runs().into_iter().filter(|run| !run.is_empty()).flat_map(pieces))
        });
        let tile = |place: [usize; 2]| {
            let own = [0, 1].map(|axis| grains[axis].piece(place[axis], self.shape[axis]));
            (own, &self.tiles.all[place[0] * grains[1].count(self.shape[1]) + place[1]])
        };
        rows.iter().flat_map(|row| columns.iter().map(move |column| [row, column])).map(tile).collect()
    }

    pub(super) fn terms_of<'a>(&self, tile: &'a Tile) -> Result<Cow<'a, TileTerms>> {
        self.tiles.terms_of(tile)
    }
}
