//! Stored cells to values: the lazy source step behind every variable in a file.

use std::ops::{Add, Mul};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use multiversion::multiversion;

use super::Coding;
use super::coding::{Bounds, UNBOUNDED, as_f64};
use super::valid_range::{Tally, WAY_OUT, is_usual_marker, tally};
use crate::array::index::{Index, cells, for_each_offset, shape_of, strides};
use crate::array::time::NOT_A_TIME;
use crate::base::{Result, Within, budget, error};
use crate::chunks::ChunkedArray;
use crate::field::{DType, Name, Values};
use crate::plan::{Address, CellSource, StoredChunk};
use crate::raw::{Stored, with_stored};
use crate::tickets::Origin;

#[derive(Clone)]
pub struct Decoder {
    pub array: Arc<ChunkedArray>,
    pub coding: Coding,
    /// Whether the array's last axis runs along strings, and so is not an axis of the values.
    pub joins_chars: bool,
    /// Whether float times keep their fractions of a second.
    pub exact_times: bool,
    pub file: Arc<str>,
    pub name: Name,
    pub address: Address,
    pub origin: Option<Arc<Origin>>,
    /// Whether the valid range lets any value through, once that is known.
    pub shows_any: Arc<OnceLock<bool>>,
}

impl CellSource for Decoder {
    fn read(&self, window: &[Index]) -> Result<Values> {
        self.decode(window).within(|| format!("variable `{}`", self.name)).within(|| &self.file)
    }

    fn address(&self) -> Option<Address> {
        Some(self.address.clone())
    }

    fn is_remote(&self) -> bool {
        self.array.is_remote()
    }

    fn occupied(&self, axis: usize) -> Option<Vec<bool>> {
        self.array.occupied(axis)
    }

    fn prefetch(&self, windows: &[Vec<Index>]) {
        self.array.prefetch(&windows.iter().map(|window| self.stored_window(window)).collect::<Vec<_>>());
    }

    fn has_located(&self, windows: &[Vec<Index>]) -> bool {
        windows.iter().all(|window| self.array.has_located(&self.stored_window(window)))
    }

    fn chunks(&self, window: &[Index]) -> Result<Vec<StoredChunk>> {
        self.array.chunks(&self.stored_window(window), &self.file, &self.name)
    }

    fn label(&self) -> String {
        self.file.to_string()
    }
}

#[allow(clippy::unnecessary_cast, reason = "each cast is made for every stored type, one of which it already is")]
impl Decoder {
    pub fn decode(&self, window: &[Index]) -> Result<Values> {
        let has_strays = AtomicBool::new(false);
        let values = self.values(window, &has_strays)?;
        if has_strays.into_inner() {
            self.audit(window)?;
        }
        Ok(values)
    }

    /// Sets `has_strays` if the valid range hides a number that is not known to mark missing cells.
    fn values(&self, window: &[Index], has_strays: &AtomicBool) -> Result<Values> {
        let array = &self.array;
        let shape = shape_of(window);
        Ok(match self.coding.dtype() {
            DType::Text if self.coding.stored == Stored::Text => Values::new(&shape, array.texts(window)?),
            DType::Text => Values::new(&shape, self.strings_of_chars(window)?),
            DType::Bool => {
                Values::new(&shape, array.numbers::<u8>(window)?.into_iter().map(|byte| byte != 0).collect())
            }
            DType::Int => Values::new(&shape, self.integers(window)?),
            DType::F32 => Values::new(&shape, self.singles(window, has_strays)?),
            DType::F64 => Values::new(&shape, self.unpacked(self.doubles(window)?, has_strays)),
            DType::Time(calendar) => Values::times(&shape, self.times(window)?, calendar),
        })
    }

    fn integers(&self, window: &[Index]) -> Result<Vec<i64>> {
        if self.coding.stored == Stored::U64 {
            let narrowed =
                |number: u64| i64::try_from(number).map_err(|_| error!("{number} is too large for an int64"));
            return self.array.numbers(window)?.into_iter().map(narrowed).collect();
        }
        with_stored!(self.coding.stored, T => Ok(self.array.numbers::<T>(window)?.into_iter().map(|cell| cell as i64).collect()))
    }

    fn singles(&self, window: &[Index], has_strays: &AtomicBool) -> Result<Vec<f32>> {
        if self.coding.stored == Stored::F32 {
            return self.array.numbers_then(window, |cells| self.unpack(cells, has_strays));
        }
        let cells = with_stored!(self.coding.stored, T => self.array.numbers::<T>(window)?.into_iter().map(|cell| cell as f32).collect());
        Ok(self.unpacked(cells, has_strays))
    }

    fn doubles(&self, window: &[Index]) -> Result<Vec<f64>> {
        with_stored!(self.coding.stored, T => Ok(self.array.numbers::<T>(window)?.into_iter().map(|cell| cell as f64).collect()))
    }

    fn unpacked<F: Float>(&self, mut cells: Vec<F>, has_strays: &AtomicBool) -> Vec<F> {
        self.unpack(&mut cells, has_strays);
        cells
    }

    fn tally(&self) -> Tally {
        let Coding { valid_stored, valid_unpacked, .. } = self.coding;
        let (least, most) = if valid_unpacked == UNBOUNDED { valid_stored } else { valid_unpacked };
        let spelt = |end: f64| if end.abs() < 1e9 { format!("{}", end as f32) } else { format!("{:e}", end as f32) };
        tally(&self.name, format!("{} to {}", spelt(least), spelt(most)))
    }

    fn is_marker(&self, number: f64) -> bool {
        number.is_nan() || self.coding.missing.iter().any(|marker| as_f64(marker) == number)
    }

    /// Notes the numbers in `window` that the valid range hides. Fails if it hides all of the variable.
    fn audit(&self, window: &[Index]) -> Result<()> {
        let (least, most) = self.coding.valid_as_stored();
        let is_valid = |number: &f64| (least..=most).contains(number) && !self.is_marker(*number);
        let numbers = self.doubles(window)?;
        let mut places = Vec::with_capacity(numbers.len());
        for_each_offset(window, &strides(self.array.shape()), 0, &mut |place| places.push(place));
        let is_stray = |(_, number): &(usize, f64)| !is_valid(number) && !self.is_marker(*number);
        let strays = places.into_iter().zip(numbers.iter().copied()).filter(is_stray);
        if !numbers.iter().any(is_valid) && !strays.clone().all(|(_, number)| is_usual_marker(number)) {
            let tiling = self.array.tiling();
            let mut blocks = tiling.blocks().take_while(|_| self.shows_any.get().is_none());
            let found = blocks
                .find_map(|block| self.doubles(&block).map(|it| it.iter().any(is_valid).then_some(())).transpose());
            let is_found = found.transpose()?.is_some();
            if !self.shows_any.get_or_init(|| is_found) {
                return Err(error!("its valid_range hides all of its values").help(WAY_OUT));
            }
        }
        self.tally().lock().add(&self.file, strays);
        Ok(())
    }

    /// Masks and unpacks stored numbers, in place.
    fn unpack<F: Float>(&self, cells: &mut [F], has_strays: &AtomicBool) {
        let Coding { missing, packing, valid_stored, .. } = &self.coding;
        let markers: Vec<F> = missing.iter().map(as_f64).filter(|marker| !marker.is_nan()).map(F::narrowed).collect();
        let (least, most) = self.coding.valid_as_stored();
        let first = markers.first().copied().unwrap_or(F::NAN);
        let range = (F::narrowed(least), F::narrowed(most));
        if (least, most) != UNBOUNDED && has_outside(cells, [first; 2], range) {
            let (sentinel, is_full) =
                Some(self.tally().lock()).map(|it| (it.sentinel(), it.is_full())).unwrap_or_default();
            let known = sentinel.map(F::narrowed).or(markers.get(1).copied()).unwrap_or(first);
            has_strays.fetch_or(!is_full && has_outside(cells, [first, known], range), Ordering::Relaxed);
        }
        for &marker in markers.iter().skip(1) {
            mask(cells, marker, F::narrowed(valid_stored.0), F::narrowed(valid_stored.1), None);
        }
        let packing = packing.filter(|packing| (packing.scale, packing.offset) != (1.0, 0.0));
        if !markers.is_empty() || (least, most) != UNBOUNDED || packing.is_some() {
            let packing = packing.map(|packing| (F::narrowed(packing.scale), F::narrowed(packing.offset)));
            mask(cells, first, range.0, range.1, packing);
        }
    }

    fn times(&self, window: &[Index]) -> Result<Vec<i64>> {
        let Some(units) = self.coding.time else { return Ok(Vec::new()) };
        if self.coding.stored.is_float() || self.coding.packing.is_some() {
            let counts = self.unpacked(self.doubles(window)?, &AtomicBool::new(false));
            return counts.into_iter().map(|count| units.time_of(count, self.exact_times)).collect();
        }
        let (least, most) = self.coding.valid_stored;
        let is_missing = |count: f64| {
            count < least || count > most || self.coding.missing.iter().any(|marker| as_f64(marker) == count)
        };
        // numpy's "not a time" is the least int64, and xarray writes it with no attribute to say so.
        let time = |count: i64| {
            if count == i64::MIN || is_missing(count as f64) { Ok(NOT_A_TIME) } else { units.time_of_whole(count) }
        };
        self.integers(window)?.into_iter().map(time).collect()
    }

    /// The window of the stored array under a window of the values.
    fn stored_window(&self, window: &[Index]) -> Vec<Index> {
        let along_string = self.array.shape().last().filter(|_| self.joins_chars).map(|&len| Index::all(len));
        window.iter().cloned().chain(along_string).collect()
    }

    fn strings_of_chars(&self, window: &[Index]) -> Result<Vec<Arc<str>>> {
        let count = cells(&shape_of(window));
        let stored = self.stored_window(window);
        budget::reserve(cells(&shape_of(&stored)))?;
        let chars: Vec<u8> = self.array.numbers(&stored)?;
        let width = chars.len() / count.max(1);
        let string = |nth| String::from_utf8_lossy(&chars[nth * width..][..width]).trim_end_matches('\0').into();
        Ok((0..count).map(string).collect())
    }
}

impl Coding {
    /// Both valid ranges as one range of stored numbers.
    pub(super) fn valid_as_stored(&self) -> Bounds {
        let Some(packing) = self.packing.filter(|packing| packing.scale != 0.0) else { return self.valid_stored };
        let stored = |end: f64| (end - packing.offset) / packing.scale;
        let a = stored(self.valid_unpacked.0);
        let b = stored(self.valid_unpacked.1);
        // An end was rounded when it was written, and the step that it stands for is still valid.
        let slack =
            |end: f64| ((end.abs() + (packing.offset / packing.scale).abs()) * 4.0 * f64::from(f32::EPSILON)).min(0.5);
        let least = (a.min(b) - slack(a.min(b))).ceil();
        let most = (a.max(b) + slack(a.max(b))).floor();
        (self.valid_stored.0.max(least), self.valid_stored.1.min(most))
    }
}

trait Float: Copy + PartialOrd + Add<Output = Self> + Mul<Output = Self> {
    const NAN: Self;
    fn narrowed(number: f64) -> Self;
}

impl Float for f32 {
    const NAN: Self = f32::NAN;
    fn narrowed(number: f64) -> Self {
        number as f32
    }
}

impl Float for f64 {
    const NAN: Self = f64::NAN;
    fn narrowed(number: f64) -> Self {
        number
    }
}

/// Whether any cell but these `markers` lies outside the range. It does not stop early, so that it is vectorised.
#[multiversion(targets("x86_64+avx2"))]
fn has_outside<F: Float>(cells: &[F], markers: [F; 2], range: (F, F)) -> bool {
    let is_outside = |cell: F| ((cell < range.0) | (cell > range.1)) & (cell != markers[0]) & (cell != markers[1]);
    cells.iter().fold(false, |found, cell| found | is_outside(*cell))
}

/// One pass that masks on the stored number, and then applies any scale and offset.
/// Without those it multiplies by 1, or the compiler would use masked stores, which AMD's processors are slow at.
#[multiversion(targets("x86_64+avx2"))]
fn mask<F: Float>(cells: &mut [F], marker: F, least: F, most: F, packing: Option<(F, F)>) {
    let masked = |cell: F| if (cell == marker) | (cell < least) | (cell > most) { F::NAN } else { cell };
    // Only a negative zero leaves both zeros as they are.
    let (scale, offset) = std::hint::black_box(packing.unwrap_or((F::narrowed(1.0), F::narrowed(-0.0))));
    cells.iter_mut().for_each(|cell| *cell = masked(*cell) * scale + offset);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masking_leaves_the_bits_of_other_cells() {
        let kept = [0.0, -0.0, f32::from_bits(1), f32::MAX, f32::NEG_INFINITY];
        let mut cells = [&kept[..], &[1e15]].concat();
        mask(&mut cells, 1e15, f32::NEG_INFINITY, f32::INFINITY, None);
        assert!(cells.pop().unwrap().is_nan());
        assert!(cells.into_iter().map(f32::to_bits).eq(kept.map(f32::to_bits)));
    }
}
