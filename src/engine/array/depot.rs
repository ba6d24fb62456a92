//! Tiles that lie where other machines can read them. Each is one object of bare cells, so a part of it is a few ranges.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::index::{Index, places_in, shape_of, size_of_window, whole};
use super::scalar::DType;
use super::values::{Values, for_each_run};
use crate::base::Result;
use crate::base::packing::{pack, unpack};

/// Fetching this many bytes in vain costs less than another request.
const CHEAP_BYTES: usize = 64 << 10;

/// Objects that all the machines of a run reach. One that is absent is an error.
pub trait Depot: Send + Sync {
    fn put(&self, key: &str, bytes: Vec<u8>) -> Result<()>;

    fn get(&self, key: &str) -> Result<Vec<u8>>;

    /// The bytes of `ranges`, one after another.
    fn get_ranges(&self, key: &str, ranges: &[Range<u64>]) -> Result<Vec<u8>>;
}

/// Some tiles of a shelf, in one folder of a depot.
#[derive(Clone, Serialize, Deserialize)]
pub struct Deposit {
    pub folder: String,
    /// Their numbers, ascending.
    pub tiles: Index,
    /// The axes, as they are stored.
    pub order: Vec<usize>,
}

/// The bytes of cells that are not text.
pub(super) fn bare_bytes(values: &Values) -> Option<&[u8]> {
    Some(match values.dtype() {
        DType::Bool => bytemuck::cast_slice(values.cells::<bool>()),
        DType::Int | DType::Time(_) => bytemuck::cast_slice(values.cells::<i64>()),
        DType::F32 => bytemuck::cast_slice(values.cells::<f32>()),
        DType::F64 => bytemuck::cast_slice(values.cells::<f64>()),
        DType::Text => return None,
    })
}

fn from_bare_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Values {
    match dtype {
        DType::F32 => Values::new::<f32>(shape, bytemuck::pod_collect_to_vec(bytes)),
        DType::F64 => Values::new::<f64>(shape, bytemuck::pod_collect_to_vec(bytes)),
        DType::Int => Values::new::<i64>(shape, bytemuck::pod_collect_to_vec(bytes)),
        DType::Time(calendar) => Values::times(shape, bytemuck::pod_collect_to_vec(bytes), calendar),
        DType::Bool | DType::Text => Values::new(shape, bytes.iter().map(|byte| *byte != 0).collect()),
    }
}

/// A box round `window` that takes few ranges: as many of the last axes are whole as is cheap.
fn worth_fetching(shape: &[usize], window: &[Index], cell_bytes: usize) -> Vec<Index> {
    let mut fetched: Vec<Index> = window.iter().map(|index| Index::Span(Index::union_of([index]).bounds())).collect();
    let most_cells = 2 * size_of_window(&fetched) + CHEAP_BYTES / cell_bytes;
    for (axis, all) in whole(shape).into_iter().enumerate().skip(1).rev() {
        if size_of_window(&fetched) / fetched[axis].len() * all.len() > most_cells {
            break;
        }
        fetched[axis] = all;
    }
    fetched
}

impl Deposit {
    pub fn has(&self, tile: usize) -> bool {
        let place = self.tiles.count_below(tile);
        place < self.tiles.len() && self.tiles.get(place) == tile
    }

    fn key(&self, tile: usize) -> String {
        format!("{}/{tile}", self.folder)
    }

    pub fn put(&self, depot: &dyn Depot, tile: usize, values: Values) -> Result<()> {
        let stored = values.transposed(&self.order);
        depot.put(&self.key(tile), bare_bytes(&stored).map_or_else(|| pack(&stored), |bytes| Ok(bytes.to_vec()))?)
    }

    /// The cells `inside` a tile of this `shape`.
    pub fn get(
        &self,
        depot: &dyn Depot,
        tile: usize,
        dtype: DType,
        shape: &[usize],
        inside: &[Index],
    ) -> Result<Values> {
        let shape: Vec<usize> = self.order.iter().map(|&axis| shape[axis]).collect();
        let wanted: Vec<Index> = self.order.iter().map(|&axis| inside[axis].clone()).collect();
        let stored = if dtype == DType::Text {
            unpack::<Values>(&depot.get(&self.key(tile))?)?.take(&wanted)
        } else {
            let size = dtype.size();
            let fetched = worth_fetching(&shape, &wanted, size);
            let mut ranges = Vec::new();
            for_each_run(&shape, &fetched, |run| ranges.push((run.start * size) as u64..(run.end * size) as u64));
            let bytes = depot.get_ranges(&self.key(tile), &ranges)?;
            from_bare_bytes(dtype, &shape_of(&fetched), &bytes).take(&places_in(&fetched, &wanted))
        };
        let place_of = |axis: usize| self.order.iter().position(|own| *own == axis);
        Ok(stored.transposed(&Vec::from_iter((0..shape.len()).filter_map(place_of))))
    }
}
