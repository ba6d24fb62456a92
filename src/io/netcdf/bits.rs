//! HDF5 numbers that are not the machine's: integers that take some of their bits, and floats that are not IEEE's.
//! The parser reports only their size, so the rest is read here from the datatype message.

use std::sync::Arc;

use hdf5_reader::RawAttribute;

use super::{Cells, damaged};
use crate::base::{Result, Within, bail};
use crate::chunks::unshuffle;
use crate::field::Attr;
use crate::raw::{Chunk, ChunkSource, RawAttr, RawAttrs, Stored};

const INTEGER: u8 = 0;
const FLOAT: u8 = 1;
const ENUMERATION: u8 = 8;

/// The lowest of some bits, and their count.
#[derive(Clone, Copy, PartialEq)]
struct Bits(u32, u32);

impl Bits {
    fn of(self, word: u128) -> u128 {
        word >> self.0 & u128::MAX >> (128 - self.1)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Integer { value: Bits, signed: bool },
    Float { sign: Bits, exponent: Bits, mantissa: Bits, bias: u32, implied_one: bool },
}

const fn ieee(exponent: u32, mantissa: u32) -> Form {
    Form::Float {
        sign: Bits(exponent + mantissa, 1),
        exponent: Bits(mantissa, exponent),
        mantissa: Bits(0, mantissa),
        bias: (1 << (exponent - 1)) - 1,
        implied_one: true,
    }
}

#[derive(Clone, Copy)]
pub struct Unusual {
    size: usize,
    big_endian: bool,
    form: Form,
}

impl Unusual {
    /// `None` for the machine's own numbers, and for what is no number.
    pub fn of(datatype: &[u8]) -> Result<Option<Self>> {
        let field = |at: usize, len: usize| {
            let bytes = datatype.get(at..at + len).ok_or_else(|| damaged("a type is cut short"));
            bytes.map(|bytes| bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | u32::from(byte)))
        };
        let class = field(0, 1)? as u8 & 15;
        let flags = field(1, 1)?;
        let size = field(4, 4)?;
        let form = match class {
            INTEGER => Form::Integer { value: Bits(field(8, 2)?, field(10, 2)?), signed: flags & 8 != 0 },
            FLOAT if flags & 64 != 0 => bail!("its floats are in VAX byte order, which rhain does not read"),
            FLOAT => Form::Float {
                sign: Bits(field(2, 1)?, 1),
                exponent: Bits(field(12, 1)?, field(13, 1)?),
                mantissa: Bits(field(14, 1)?, field(15, 1)?),
                bias: field(16, 4)?,
                implied_one: flags >> 4 & 3 == 2,
            },
            ENUMERATION => return Self::of(&datatype[8..]),
            _ => return Ok(None),
        };
        let fits = |bits: Bits, most: u32| size <= 16 && (1..=most).contains(&bits.1) && bits.0 + bits.1 <= 8 * size;
        match form {
            Form::Integer { value, .. } if [1, 2, 4, 8].contains(&size) && value == Bits(0, 8 * size) => {
                return Ok(None);
            }
            _ if [(4, ieee(8, 23)), (8, ieee(11, 52))].contains(&(size, form)) => return Ok(None),
            Form::Integer { value, .. } if fits(value, 127) => {}
            Form::Float { sign, exponent, mantissa, .. }
                if fits(sign, 1) && fits(exponent, 30) && fits(mantissa, 126) => {}
            _ => bail!("its numbers of {size} bytes have a layout that rhain does not read"),
        }
        Ok(Some(Self { size: size as usize, big_endian: flags & 1 != 0, form }))
    }

    fn word(&self, cell: &[u8]) -> u128 {
        let push = |word: u128, &byte: &u8| word << 8 | u128::from(byte);
        if self.big_endian { cell.iter().fold(0, push) } else { cell.iter().rev().fold(0, push) }
    }

    fn number(&self, cell: &[u8]) -> Number {
        let word = self.word(cell);
        match self.form {
            Form::Integer { value, signed } => {
                let unused = if signed { 128 - value.1 } else { 0 };
                Number::Whole((value.of(word) as i128) << unused >> unused)
            }
            Form::Float { sign, exponent, mantissa, bias, implied_one } => {
                let power = exponent.of(word);
                let digits = mantissa.of(word);
                let one = 1 << (mantissa.1 - u32::from(!implied_one));
                let size = match power == exponent.of(u128::MAX) {
                    true if digits % one == 0 => f64::INFINITY,
                    true => f64::NAN,
                    false => {
                        let digits = if implied_one && power > 0 { digits + one } else { digits };
                        let power = ((power as i64).max(1) - i64::from(bias)).clamp(-2000, 2000) as i32;
                        // In two steps, since a power of two alone may be out of range where the number is not.
                        digits as f64 / one as f64 * 2f64.powi(power / 2) * 2f64.powi(power - power / 2)
                    }
                };
                Number::Float(if sign.of(word) == 1 { -size } else { size })
            }
        }
    }

    /// `cells` as the machine's numbers: integers keep their type, and floats become float64.
    pub fn converting(self, cells: Cells) -> Cells {
        let stored = if matches!(self.form, Form::Float { .. }) { Stored::F64 } else { cells.stored };
        Cells { stored, big_endian: false, source: Arc::new(Converted(self, cells.source)), ..cells }
    }
}

enum Number {
    Whole(i128),
    Float(f64),
}

struct Converted(Unusual, Arc<dyn ChunkSource>);

impl Converted {
    fn little_endian(&self, cells: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(cells.len());
        for cell in cells.chunks_exact(self.0.size) {
            match self.0.number(cell) {
                Number::Whole(whole) => bytes.extend(&whole.to_le_bytes()[..cell.len()]),
                Number::Float(float) => bytes.extend(float.to_le_bytes()),
            }
        }
        bytes
    }
}

impl ChunkSource for Converted {
    fn read(&self, position: &[usize]) -> Result<Chunk> {
        Ok(match self.1.read(position)? {
            Chunk::Plain(bytes) => Chunk::Plain(self.little_endian(&bytes)),
            Chunk::Shuffled(planes) => Chunk::Plain(self.little_endian(&unshuffle(&planes, self.0.size))),
            Chunk::Filled(cell) => Chunk::Filled(self.little_endian(&cell)),
            texts @ Chunk::Texts(_) => texts,
        })
    }

    fn is_remote(&self) -> bool {
        self.1.is_remote()
    }

    fn prefetch(&self, positions: &[Vec<usize>]) {
        self.1.prefetch(positions);
    }
}

/// Puts right the attributes that the parser has misread or left out, such as a `_FillValue` of such a type.
pub fn mend_attrs(attrs: &mut RawAttrs, as_stored: &[RawAttribute]) -> Result<()> {
    for attribute in as_stored {
        let name = attribute.name();
        let Some(unusual) = Unusual::of(attribute.raw_datatype()).within(|| format!("attribute `{name}`"))? else {
            continue;
        };
        let item = |cell| match unusual.number(cell) {
            Number::Whole(whole) => i64::try_from(whole).map_or(Attr::Float(whole as f64), Attr::Int),
            Number::Float(float) => Attr::Float(float),
        };
        let mut items: Vec<Attr> = attribute.message().raw_data.chunks_exact(unusual.size).map(item).collect();
        let value = if items.len() == 1 { items.remove(0) } else { Attr::List(items) };
        let stored = match unusual.form {
            Form::Integer { .. } => attrs.get(name).and_then(|misread| misread.stored),
            Form::Float { .. } => Some(Stored::F64),
        };
        attrs.insert(name.to_owned(), RawAttr { value, stored });
    }
    Ok(())
}
