//! Unpacking one field.

use std::ops::Range;

use grib_reader::data::{DataRepresentation, bitmap_payload, decode_field_into};
use grib_reader::grib1::{self, BinaryDataSection};

use super::grid::Grid;
use super::messages::{Field, Packed};
use super::octets::Octets;
use crate::base::{Error, ErrorKind, Result, budget, error, pool};
use crate::storage::{ByteSource, check_within};

const JPEG_2000: i64 = 40;
const PNG: i64 = 41;
/// In section 5, counted from 0.
const BITS_AT: usize = 19;

impl Packed {
    /// Its own bytes, and those of a bitmap that an earlier field of its message lends it.
    pub fn ranges(&self) -> (Range<u64>, Option<Range<u64>>) {
        match self {
            Self::First { bitmap, data, .. } => (bitmap.as_ref().unwrap_or(data).start..data.end, None),
            Self::Second { representation, bitmap, data } => {
                (representation.start..data.end, bitmap.clone().filter(|bitmap| bitmap.start < representation.start))
            }
        }
    }
}

fn unreadable(cause: grib_reader::Error) -> Error {
    match cause {
        grib_reader::Error::UnsupportedDataTemplate(template) => {
            let help = "repack the file, as with grib_set -r -s packingType=grid_simple";
            error!("rhain does not know its packing, number {template}").help(help)
        }
        cause => error!("its values cannot be unpacked: {cause}").of_kind(ErrorKind::Damaged),
    }
}

fn read(file: &dyn ByteSource, range: &Range<u64>) -> Result<Vec<u8>> {
    check_within(file.size(), range.start, range.end - range.start)?;
    budget::reserve((range.end - range.start) as usize)?;
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_at(range.start, &mut bytes).map(|()| bytes)
}

fn of_edition_1(data: &[u8], bitmap: Option<&[u8]>, decimal_scale: i16, into: &mut [f32]) -> Result<()> {
    let bitmap = bitmap.map(grib1::bitmap_payload).transpose().map_err(unreadable)?.flatten();
    let is_set = |bitmap: &[u8], at: usize| bitmap.get(at / 8).is_some_and(|byte| byte << (at % 8) & 0x80 != 0);
    let present = bitmap.map_or(into.len(), |bitmap| (0..into.len()).filter(|at| is_set(bitmap, *at)).count());
    let (_, representation) = BinaryDataSection::parse(data, decimal_scale, present).map_err(unreadable)?;
    if !matches!(representation, DataRepresentation::SimplePacking(_)) {
        let values = grib1::decode_simple_field(data, &representation, bitmap, into.len()).map_err(unreadable)?;
        into.iter_mut().zip(values).for_each(|(cell, value)| *cell = value as f32);
        return Ok(());
    }
    // Only the entry for GRIB 2 writes float32, and it wants that edition's five bytes in front.
    let section = [&[0, 0, 0, 0, 7], &data[11..]].concat();
    decode_field_into(&section, &representation, bitmap, into.len(), into).map_err(unreadable)
}

/// Section 5 as the crate wants it. Writers leave out the image of a constant, and widen a PNG to whole bytes.
fn mended(section: &[u8], data: &[u8]) -> Result<Vec<u8>> {
    let mut mended = section.to_vec();
    let template = Octets(section).unsigned(10, 2)?;
    if [JPEG_2000, PNG].contains(&template) && Octets(section).byte(BITS_AT + 1)? == 0 {
        mended[9..11].fill(0);
    } else if template == PNG {
        let header = Octets(data.get(5..).unwrap_or_default());
        let channels = [1, 0, 3, 0, 0, 0, 4].get(usize::from(header.byte(26)?)).copied().unwrap_or(0);
        mended[BITS_AT] = header.byte(25)?.saturating_mul(channels);
    }
    Ok(mended)
}

/// From the order of the scan to rows that all run one way.
fn put_in_rows(grid: &Grid, cells: &mut [f32]) {
    let [rows, columns] = grid.shape[..] else { return };
    if grid.scanning.alternates() {
        let run = if grid.scanning.is_by_columns() { rows } else { columns };
        cells.chunks_mut(run).skip(1).step_by(2).for_each(<[f32]>::reverse);
    }
    if grid.scanning.is_by_columns() {
        let by_columns = cells.to_vec();
        cells.iter_mut().enumerate().for_each(|(at, cell)| *cell = by_columns[at % columns * rows + at / columns]);
    }
}

/// The field's cells as float32, with NaN for those that are missing.
pub fn unpack(file: &dyn ByteSource, field: &Field) -> Result<Vec<u8>> {
    let (own, lent) = field.packed.ranges();
    let bytes = read(file, &own)?;
    let lent = lent.map(|range| read(file, &range)).transpose()?;
    let part = |range: &Range<u64>| &bytes[(range.start - own.start) as usize..(range.end - own.start) as usize];
    let mut stored = vec![0u8; field.grid.points() * size_of::<f32>()];
    let cells = bytemuck::try_cast_slice_mut(&mut stored).map_err(|cause| error!("internal error: {cause}"))?;
    let unpacked = pool::guarded(|| match &field.packed {
        Packed::First { decimal_scale, bitmap, data } => {
            of_edition_1(part(data), bitmap.as_ref().map(part), *decimal_scale, cells)
        }
        Packed::Second { representation, bitmap, data } => {
            let bitmap = lent.as_deref().or_else(|| bitmap.as_ref().map(part));
            let bitmap = bitmap.map(bitmap_payload).transpose().map_err(unreadable)?.flatten();
            let representation = DataRepresentation::parse(&mended(part(representation), part(data))?);
            decode_field_into(part(data), &representation.map_err(unreadable)?, bitmap, cells.len(), cells)
                .map_err(unreadable)
        }
    });
    unpacked.map(|()| put_in_rows(&field.grid, cells))?;
    Ok(stored)
}
