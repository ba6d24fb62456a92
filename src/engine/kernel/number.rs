//! The same operations on plain numbers. The interpreter and compiled functions both take their meanings from here.

use super::accumulate::{Operands, add_run};
use super::binary::Binary;
use super::fold::{Fold, result_of, with_fold};
use super::quantile::{Share, key_of, quantile_of};
use super::reduction::Reduction;
use super::unary::{EXACT, Unary, overflow};
use crate::array::{DType, Scalar, Values};
use crate::base::{Result, bail, error};

fn cell(scalar: &Scalar, dtype: DType) -> Result<Values> {
    Unary::Cast(dtype).apply(&scalar.clone().into())
}

fn whole(scalar: &Scalar) -> Option<i64> {
    match *scalar {
        Scalar::Int(number) => Some(number),
        Scalar::Bool(flag) => Some(flag.into()),
        _ => None,
    }
}

impl Unary {
    pub fn of(self, operand: &Scalar) -> Result<Scalar> {
        let (wanted, result) = self.signature(operand.dtype())?;
        Ok(match (self, operand.as_f64(), whole(operand), result) {
            (Self::IsNull, ..) => Scalar::Bool(operand.is_missing()),
            (Self::NotNull, ..) => Scalar::Bool(!operand.is_missing()),
            (Self::IsFinite, Some(x), ..) => Scalar::Bool(x.is_finite()),
            (Self::IsInf, Some(x), ..) => Scalar::Bool(x.is_infinite()),
            (Self::Not, Some(x), ..) => Scalar::Bool(x == 0.0),
            (_, Some(x), _, DType::F64) => Scalar::Float(self.of_float(x)),
            (_, _, Some(n), DType::Int) => Scalar::Int(self.of_integer(n).ok_or_else(overflow)?),
            _ => self.apply(&cell(operand, wanted)?)?.get(0),
        })
    }
}

impl Binary {
    /// As a function such as `minimum`, which gives what it would for the cells of fields.
    pub fn of(self, a: &Scalar, b: &Scalar) -> Result<Scalar> {
        let (both, result) = self.signature(a.dtype(), b.dtype())?;
        let exact = || self.of_integers(whole(a)?, whole(b)?);
        match (a.as_f64().zip(b.as_f64()), result) {
            (Some((x, 0.5)), DType::F64) if self == Self::Power => Ok(Scalar::Float(x.sqrt())),
            (Some((a, b)), DType::F64) => Ok(Scalar::Float(self.of_floats(a, b))),
            (Some(_), DType::Int) if let Some(exact) = exact() => Ok(Scalar::Int(exact)),
            _ => Ok(self.apply(&cell(a, both)?, &cell(b, both)?, &[])?.get(0)),
        }
    }

    /// As an operator on whole numbers. It is Python's, except that a division by zero follows IEEE, and a power that is
    /// too large is a float.
    pub fn operate(self, a: i64, b: i64) -> Result<Scalar> {
        match (self.of_integers(a, b), self) {
            (Some(exact), _) => Ok(Scalar::Int(exact)),
            (_, Self::Add) => bail!("Addition overflow: {a} + {b}"),
            (_, Self::Subtract) => bail!("Subtraction overflow: {a} - {b}"),
            (_, Self::Multiply) => bail!("Multiplication overflow: {a} * {b}"),
            _ => Ok(Scalar::Float(self.of_floats(a as f64, b as f64))),
        }
    }
}

/// `x` without its fraction.
pub fn to_int(x: f64) -> Result<i64> {
    if (i64::MIN as f64..i64::MAX as f64).contains(&x) {
        return Ok(x as i64);
    }
    if x.is_nan() {
        return Err(error!("a missing value has no whole number").help("test for it first, with isnan()"));
    }
    bail!("Integer overflow: to_int({x:?})")
}

/// Bits that sort as floats do, with the missing ones last.
#[inline]
pub fn float_key(x: f64, descending: bool) -> u64 {
    match x {
        _ if x.is_nan() => u64::MAX,
        _ if descending => !key_of(x),
        _ => key_of(x),
    }
}

/// The same for any item of an array. Whole numbers keep every digit, unless they are among floats.
pub fn sort_key(item: &Scalar, are_all_alike: bool, descending: bool) -> u64 {
    let whole_key = |n: i64| (n ^ i64::MIN ^ -i64::from(descending)).cast_unsigned();
    match item {
        Scalar::Int(n) if are_all_alike => whole_key(*n),
        Scalar::Time(time) => whole_key(time.micros()),
        _ => float_key(item.as_f64().unwrap_or(0.0), descending),
    }
}

impl Reduction {
    /// The statistic of a plain array of floats, which it may reorder.
    pub fn of_floats(self, series: &mut Vec<f64>) -> f64 {
        if let Self::Quantile(share) = self {
            if series.iter().fold(false, |any, x| any | x.is_nan()) {
                series.retain(|x| !x.is_nan());
            }
            return if series.is_empty() { f64::NAN } else { quantile_of(series, share) };
        }
        with_fold!(self, F => {
            let mut state = F::EMPTY;
            add_run::<F, f64>(&mut state, Operands { values: series, seconds: &[] });
            result_of::<F>(state, self, self.least())
        })
    }

    /// The fewest values that give a result.
    pub fn least(self) -> f64 {
        if self.is_never_missing() { 0.0 } else { 1.0 }
    }

    /// The statistic of a plain array of numbers, which are all of type `dtype` and are here as floats.
    pub fn of_numbers(self, series: &mut Vec<f64>, dtype: DType) -> Result<Scalar> {
        self.check()?;
        let result = self.dtype(dtype);
        let is_inexact = |x: &f64| x.abs() >= EXACT;
        if result == DType::Int && self.keeps_units() && series.iter().any(is_inexact) {
            return Err(overflow());
        }
        match (self.of_floats(series), result) {
            (found, DType::Int) if is_inexact(&found) => Err(overflow()),
            (found, DType::Int) => Ok(Scalar::Int(found as i64)),
            (found, DType::Bool) => Ok(Scalar::Bool(found != 0.0)),
            (found, _) => Ok(Scalar::Float(found)),
        }
    }

    pub fn check(self) -> Result<()> {
        match self {
            Self::Quantile(Share { share, .. }) if !(0.0..=1.0).contains(&share) => {
                bail!("a quantile lies between 0 and 1, not at {share}")
            }
            _ => Ok(()),
        }
    }
}
