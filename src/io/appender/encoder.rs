//! From the values of one chunk or shard to the bytes that are stored for it.

use crate::array::index::{Index, cells, narrow, whole};
use crate::array::values::for_each_run;
use crate::base::{Result, bail, budget};
use crate::cf::{Coding, Encoded};
use crate::field::{BLOCK_CELLS, Grain, Tiling, Values};
use crate::raw::Stored;
use crate::zarr::Array;

/// Lengthens `into` to at least `count` cells, each a copy of `fill`.
fn pad<T: Clone>(into: &mut Vec<T>, fill: &[T], count: usize) {
    let start = into.len();
    let end = count * fill.len();
    if start < end {
        into.extend_from_slice(fill);
    }
    while into.len() < end {
        into.extend_from_within(start..into.len().min(start + end - into.len()));
    }
}

/// Copies `from` to `place` in an array of `shape`. The array grows as it is written, so most cells are written once.
fn scatter<T: Clone>(mut from: &[T], into: &mut Vec<T>, fill: &[T], shape: &[usize], place: &[Index]) {
    let size = fill.len();
    for_each_run(shape, place, |run| {
        let (piece, rest) = from.split_at(run.len() * size);
        if run.start * size == into.len() {
            into.extend_from_slice(piece);
        } else {
            pad(into, fill, run.end);
            into[run.start * size..run.end * size].clone_from_slice(piece);
        }
        from = rest;
    });
}

/// What one object of `array` takes before it is compressed.
pub fn object_bytes(array: &Array) -> usize {
    cells(&array.object_shape).saturating_mul(array.stored().size().max(1))
}

pub struct Encoder<'a> {
    pub array: &'a Array,
    pub coding: &'a Coding,
    pub keeps_empty: bool,
    /// Whether values are only checked.
    pub is_dry: bool,
}

impl Encoder<'_> {
    /// What is to be stored for an object whose `new` cells `lay_out` puts among any others.
    /// That is nothing in a dry run, or if all are fill.
    pub fn stored_form(
        &self,
        new: Values,
        lay_out: impl FnOnce(&Values) -> Result<Encoded>,
    ) -> Result<Option<Vec<u8>>> {
        let Self { array, coding, keeps_empty, is_dry } = *self;
        if let Some(bytes) = coding.unchanged(&new).filter(|_| new.shape() == array.object_shape) {
            return if is_dry { Ok(None) } else { array.encode_numbers(bytes, keeps_empty) };
        }
        budget::reserve(object_bytes(array))?;
        let mut all = lay_out(&new)?;
        drop(new);
        if let Encoded::Bytes(bytes) = &mut all {
            pad(bytes, array.fill(), cells(&array.object_shape));
        }
        if is_dry { Ok(None) } else { array.encode(all, keeps_empty) }
    }

    /// The same, where `new` starts at the object's first cell and is all that it has.
    pub fn stored_form_of_all(&self, new: Values) -> Result<Option<Vec<u8>>> {
        self.stored_form(new, |new| {
            let mut all = self.blank();
            self.copy(new, &whole(new.shape()), &mut all).map(|()| all)
        })
    }

    pub fn blank(&self) -> Encoded {
        match self.array.stored() {
            Stored::Text => Encoded::Texts(vec!["".into(); cells(&self.array.object_shape)]),
            _ => Encoded::Bytes(Vec::with_capacity(object_bytes(self.array))),
        }
    }

    /// Encodes `values` into `place` of the object, a block at a time, so that no second copy of them is made.
    pub fn copy(&self, values: &Values, place: &[Index], all: &mut Encoded) -> Result<()> {
        let shape = &self.array.object_shape;
        for block in Tiling::grown(values.shape(), vec![Grain::FREE; place.len()], BLOCK_CELLS).blocks() {
            let place = narrow(place, &block);
            match (&self.coding.encode(&values.take(&block))?, &mut *all) {
                (Encoded::Bytes(from), Encoded::Bytes(into)) => scatter(from, into, self.array.fill(), shape, &place),
                (Encoded::Texts(from), Encoded::Texts(into)) => scatter(from, into, &["".into()], shape, &place),
                _ => bail!("text and numbers cannot share an array"),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_land_in_their_places_in_any_order_with_fill_between() {
        let mut into = Vec::new();
        let fill = [8, 9];
        let shape = [4, 3];
        for (from, rows, columns) in [(&[1, 1][..], 0..1, 0..1), (&[3, 3], 2..3, 1..2), (&[2, 2, 4, 4], 0..2, 2..3)] {
            scatter(from, &mut into, &fill, &shape, &[Index::Span(rows), Index::Span(columns)]);
        }
        pad(&mut into, &fill, 12);
        assert_eq!(into, [[1, 1, 8, 9, 2, 2], [8, 9, 8, 9, 4, 4], [8, 9, 3, 3, 8, 9], [8, 9, 8, 9, 8, 9]].concat());
    }
}
