//! numcodecs' delta filter, which keeps each cell's difference from the one before.

use serde_json::Value;

use crate::base::{Result, bail};

/// A type as numpy spells it, such as `<i4`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Number {
    kind: u8,
    size: usize,
    is_big_endian: bool,
}

impl Number {
    fn parse(text: &str) -> Option<Self> {
        let bare = text.trim_start_matches(['<', '>', '|', '=']);
        let (kind, size) = match bare.parse::<crate::raw::Stored>() {
            Ok(_) if bare == "bool" => return None,
            Ok(stored) => (bare.bytes().next()?, stored.size()),
            Err(_) => (bare.bytes().next()?, bare.get(1..)?.parse().ok()?),
        };
        let is_known = matches!((kind, size), (b'i' | b'u', 1 | 2 | 4 | 8) | (b'f', 4 | 8));
        is_known.then_some(Self { kind, size, is_big_endian: text.starts_with('>') })
    }

    /// A signed number keeps its sign.
    fn bits(self, cell: &[u8]) -> u64 {
        let add = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        let bits = if self.is_big_endian { cell.iter().fold(0, add) } else { cell.iter().rev().fold(0, add) };
        let spare = 64 - 8 * self.size;
        if self.kind == b'i' { ((bits << spare) as i64 >> spare) as u64 } else { bits }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Delta {
    cells: Number,
    differences: Number,
}

impl Delta {
    /// `None` unless both types are integers, or they are the same.
    pub fn of(settings: &Value) -> Option<Self> {
        let cells = Number::parse(settings["dtype"].as_str()?)?;
        let differences = settings["astype"].as_str().map_or(Some(cells), Number::parse)?;
        (cells == differences || cells.kind != b'f' && differences.kind != b'f').then_some(Self { cells, differences })
    }

    pub fn stored_size(self, size: u64) -> u64 {
        (size / self.cells.size as u64).saturating_mul(self.differences.size as u64)
    }

    pub fn undo(self, stored: &[u8], most: usize) -> Result<Vec<u8>> {
        let Self { cells, differences } = self;
        if !stored.len().is_multiple_of(differences.size) || stored.len() / differences.size * cells.size > most {
            bail!("its differences do not fit its cells");
        }
        let add = |sum: u64, next: u64| match (cells.kind, cells.size) {
            (b'f', 4) => (f32::from_bits(sum as u32) + f32::from_bits(next as u32)).to_bits().into(),
            (b'f', _) => (f64::from_bits(sum) + f64::from_bits(next)).to_bits(),
            _ => sum.wrapping_add(next),
        };
        let (mut bytes, mut sum) = (Vec::new(), 0);
        for difference in stored.chunks(differences.size) {
            sum = add(sum, differences.bits(difference));
            match cells.is_big_endian {
                true => bytes.extend(&sum.to_be_bytes()[8 - cells.size..]),
                false => bytes.extend(&sum.to_le_bytes()[..cells.size]),
            }
        }
        Ok(bytes)
    }
}
