//! The numbers in a section, by the octet numbers of the WMO's manual, which count from 1.

use crate::base::{Result, error};

#[derive(Clone, Copy)]
pub struct Octets<'a>(pub &'a [u8]);

impl Octets<'_> {
    pub fn bytes(&self, first: usize, count: usize) -> Result<&[u8]> {
        let found = self.0.get(first.saturating_sub(1)..).and_then(|rest| rest.get(..count));
        found.ok_or_else(|| error!("a section of {} bytes is too short for what it describes", self.0.len()))
    }

    pub fn byte(&self, at: usize) -> Result<u8> {
        Ok(self.bytes(at, 1)?[0])
    }

    /// Of at most four octets.
    pub fn unsigned(&self, first: usize, count: usize) -> Result<i64> {
        Ok(self.bytes(first, count)?.iter().fold(0, |number, byte| number << 8 | i64::from(*byte)))
    }

    /// The first bit is the sign, and the others are the size.
    pub fn signed(&self, first: usize, count: usize) -> Result<i64> {
        let sign = 1 << (8 * count - 1);
        self.unsigned(first, count).map(|number| if number & sign == 0 { number } else { sign - number })
    }

    /// All ones mean that there is no number.
    pub fn unless_missing(&self, first: usize, count: usize) -> Result<Option<i64>> {
        let is_missing = self.bytes(first, count)?.iter().all(|byte| *byte == u8::MAX);
        self.signed(first, count).map(|number| (!is_missing).then_some(number))
    }

    /// A power of ten in one octet, and in the next four a number to divide by it.
    pub fn scaled(&self, first: usize) -> Result<Option<f64>> {
        let power = self.unless_missing(first, 1)?.unwrap_or(0);
        Ok(self.unless_missing(first + 1, 4)?.map(|number| shifted(number, power)))
    }
}

/// `number` over ten to the `power`, as near as a float comes.
pub fn shifted(number: i64, power: i64) -> f64 {
    let factor = 10f64.powi(power.abs() as i32);
    if power < 0 { number as f64 * factor } else { number as f64 / factor }
}
