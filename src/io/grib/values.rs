//! Unpacking one field.

use std::ops::Range;

use grib_reader::data::{DataRepresentation, bitmap_payload, decode_field_into};
use grib_reader::grib1::{self, BinaryDataSection};

use super::grid::Grid;
use super::messages::{Field, Packed};
use super::octets::Octets;
use super::packing::{self, Ccsds, Scale};
use crate::base::{Error, ErrorKind, Result, error, pool};
use crate::storage::ByteSource;

const SIMPLE: i64 = 0;
const COMPLEX: [i64; 2] = [2, 3];
const JPEG_2000: i64 = 40;
const PNG: i64 = 41;
const CCSDS: i64 = 42;
/// The octet of section 5 that has the bits of a value.
const BITS: usize = 20;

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
            let help = "repack it with the program that wrote it, as with cdo -f grb2 copy";
            error!("rhain does not know its packing, number {template}").help(help)
        }
        cause => error!("its values cannot be unpacked: {cause}").of_kind(ErrorKind::Damaged),
    }
}

fn too_few() -> Error {
    error!("its packed values are cut short or damaged").of_kind(ErrorKind::Damaged)
}

/// ecCodes and NCEP's library both keep a constant, which has 0 bits, without its decimal scale.
fn scale_of(reference: f32, [binary, decimal]: [i64; 2], bits: usize) -> Scale {
    let decimal = if bits == 0 { 1.0 } else { 10f64.powi(-decimal as i32) };
    Scale { reference: reference.into(), binary: if bits == 0 { 1.0 } else { 2f64.powi(binary as i32) }, decimal }
}

fn of_edition_1(data: &[u8], decimal_scale: i16, into: &mut [f32]) -> Result<()> {
    let (head, representation) = BinaryDataSection::parse(data, decimal_scale, into.len()).map_err(unreadable)?;
    let bits = usize::from(head.bits_per_value);
    if matches!(representation, DataRepresentation::SimplePacking(_)) && bits <= 32 {
        let scale = scale_of(head.reference_value, [head.binary_scale, decimal_scale].map(i64::from), bits);
        return packing::simple(&data[11..], bits, scale, into).ok_or_else(too_few);
    }
    let packed = if matches!(representation, DataRepresentation::SimplePacking(_)) { &data[11..] } else { data };
    let values = grib1::decode_simple_field(packed, &representation, None, into.len()).map_err(unreadable)?;
    into.iter_mut().zip(values).for_each(|(cell, value)| *cell = value as f32);
    Ok(())
}

/// The settings of a CCSDS stream, if it is of the kind that ecCodes writes.
fn usual_ccsds(section: Octets, bits: usize) -> Result<Option<Ccsds>> {
    /// The others say how a decoder lays out its bytes.
    const FLAGS: u8 = 0b1111_1001;
    const ONLY_PREDICTED: u8 = 0b1000;
    let (block, interval) = (usize::from(section.byte(23)?), section.unsigned(24, 2)? as usize);
    let is_usual = section.byte(22)? & FLAGS == ONLY_PREDICTED
        && [8, 16, 32, 64].contains(&block)
        && (1..=4096).contains(&interval);
    Ok(is_usual.then_some(Ccsds { bits, block, interval }))
}

fn of_edition_2(section: Octets, data: &[u8], into: &mut [f32]) -> Result<()> {
    let (template, count) = (section.unsigned(10, 2)?, section.unsigned(6, 4)?);
    if count != into.len() as i64 {
        return Err(error!("it has {count} values for {} points", into.len()).of_kind(ErrorKind::Damaged));
    }
    let mut mended = section.0.to_vec();
    if [SIMPLE, JPEG_2000, PNG, CCSDS].contains(&template) || COMPLEX.contains(&template) {
        // Writers leave out the image or the groups of a constant.
        let is_constant =
            if COMPLEX.contains(&template) { section.unsigned(32, 4)? == 0 } else { section.byte(BITS)? == 0 };
        let bits = if is_constant { 0 } else { usize::from(section.byte(BITS)?) };
        let reference = f32::from_bits(section.unsigned(12, 4)? as u32);
        let scale = scale_of(reference, [section.signed(16, 2)?, section.signed(18, 2)?], bits);
        if is_constant || template == SIMPLE && bits <= 32 {
            return packing::simple(&data[5..], bits, scale, into).ok_or_else(too_few);
        }
        if template == CCSDS
            && bits <= 32
            && let Some(coding) = usual_ccsds(section, bits)?
        {
            return packing::ccsds(&data[5..], coding, scale, into).ok_or_else(too_few);
        }
    }
    if template == PNG {
        // Writers widen the image to whole bytes, and the crate wants its depth here.
        let header = Octets(&data[5..]);
        let channels = [1, 0, 3, 0, 0, 0, 4].get(usize::from(header.byte(26)?)).copied().unwrap_or(0);
        mended[BITS - 1] = header.byte(25)?.saturating_mul(channels);
    }
    let representation = DataRepresentation::parse(&mended).map_err(unreadable)?;
    decode_field_into(data, &representation, None, into.len(), into).map_err(unreadable)
}

/// Has `unpack` give the values of the points that `bitmap` marks, and puts them in their places.
fn under(bitmap: Option<&[u8]>, cells: &mut [f32], unpack: impl FnOnce(&mut [f32]) -> Result<()>) -> Result<()> {
    let Some(bitmap) = bitmap else { return unpack(cells) };
    let bitmap = bitmap.get(..cells.len().div_ceil(8)).ok_or_else(too_few)?;
    let is_set = |at: usize| bitmap[at / 8] << (at % 8) & 0x80 != 0;
    let mut left = (0..cells.len()).filter(|at| is_set(*at)).count();
    if left > 0 {
        unpack(&mut cells[..left])?;
    }
    for at in (0..cells.len()).rev() {
        left -= usize::from(is_set(at));
        cells[at] = if is_set(at) { cells[left] } else { f32::NAN };
    }
    Ok(())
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
    let bytes = file.read_range(own.clone())?;
    let lent = lent.map(|range| file.read_range(range)).transpose()?;
    let part = |range: &Range<u64>| &bytes[(range.start - own.start) as usize..(range.end - own.start) as usize];
    let mut stored = vec![0u8; field.grid.points() * size_of::<f32>()];
    let cells = bytemuck::try_cast_slice_mut(&mut stored).map_err(|cause| error!("internal error: {cause}"))?;
    let unpacked = pool::distrusting(|| match &field.packed {
        Packed::First { decimal_scale, bitmap, data } => {
            let bitmap = bitmap.as_ref().map(part).map(grib1::bitmap_payload).transpose().map_err(unreadable)?;
            under(bitmap.flatten(), cells, |present| of_edition_1(part(data), *decimal_scale, present))
        }
        Packed::Second { representation, bitmap, data } => {
            let bitmap = lent.as_deref().or_else(|| bitmap.as_ref().map(part));
            let bitmap = bitmap.map(bitmap_payload).transpose().map_err(unreadable)?;
            under(bitmap.flatten(), cells, |present| of_edition_2(Octets(part(representation)), part(data), present))
        }
    });
    unpacked.map(|()| put_in_rows(&field.grid, cells))?;
    Ok(stored)
}
