//! Element-wise functions of two operands.

use std::sync::Arc;

use super::cells::{of_each, of_pairs};
use super::float::Float;
use super::math;
use super::unary::overflow;
use crate::array::time::{NOT_A_TIME, SECOND};
use crate::array::values::Element;
use crate::array::{DType, Values};
use crate::base::{Result, bail, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Binary {
    Add,
    /// Of times, the seconds between them.
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    /// With the sign of the divisor.
    Modulo,
    /// With the sign of the dividend.
    Fmod,
    Power,
    Hypot,
    Atan2,
    Copysign,
    /// Missing if either is.
    Maximum,
    Minimum,
    /// The other, if one is missing.
    Fmax,
    Fmin,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// Logical on booleans, bitwise on integers.
    And,
    Or,
    Xor,
}

impl Binary {
    /// Those that are operators in a script.
    #[rustfmt::skip]
    pub const SYMBOLS: [(&str, Self); 15] = [
        ("+", Self::Add), ("-", Self::Subtract), ("*", Self::Multiply), ("/", Self::Divide), ("%", Self::Modulo),
        ("**", Self::Power), ("&", Self::And), ("|", Self::Or), ("^", Self::Xor), ("==", Self::Equal),
        ("!=", Self::NotEqual), ("<", Self::Less), ("<=", Self::LessOrEqual), (">", Self::Greater),
        (">=", Self::GreaterOrEqual),
    ];

    pub fn symbol(self) -> &'static str {
        Self::SYMBOLS.iter().find(|(_, op)| *op == self).map_or("", |(symbol, _)| symbol)
    }

    pub fn is_logical(self) -> bool {
        matches!(self, Self::And | Self::Or | Self::Xor)
    }

    #[inline]
    pub fn compares(self) -> bool {
        use Binary::*;
        matches!(self, Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual)
    }

    /// The type that both operands are cast to, and the type of the result.
    pub fn signature(self, a: DType, b: DType) -> Result<(DType, DType)> {
        use Binary::*;
        let both = a.common(b)?;
        let float = if both == DType::F32 { DType::F32 } else { DType::F64 };
        Ok(match (self, both) {
            _ if self.compares() => (both, DType::Bool),
            (Subtract, DType::Time(_)) => (both, DType::F64),
            _ if !both.is_numeric() => bail!("cannot do arithmetic on {both} values"),
            (And | Or | Xor, DType::F32 | DType::F64) => {
                let help = "compare first, and put each comparison in brackets: (a > 0) & (b < 1)";
                return Err(error!("`&`, `|` and `^` need booleans or integers, found {both} values").help(help));
            }
            (Subtract, DType::Bool) => {
                return Err(error!("cannot subtract booleans").help("use `^`, or multiply by 1 to make numbers"));
            }
            (Divide | Power | Hypot | Atan2 | Copysign, _) => (float, float),
            (FloorDivide | Modulo | Fmod, DType::Bool) => (DType::Int, DType::Int),
            _ => (both, both),
        })
    }

    /// Either operand may be a single cell.
    pub(super) fn apply(self, a: &Values, b: &Values, shape: &[usize]) -> Result<Values> {
        Ok(match a.dtype() {
            DType::Time(_) => self.on_times(a.cells(), b.cells(), shape),
            DType::Text => Values::new(shape, self.compare::<Arc<str>>(a, b)),
            DType::Bool if self.compares() => Values::new(shape, self.compare::<bool>(a, b)),
            DType::Int if self.compares() => Values::new(shape, self.compare::<i64>(a, b)),
            DType::F32 if self.compares() => Values::new(shape, self.compare::<f32>(a, b)),
            DType::F64 if self.compares() => Values::new(shape, self.compare::<f64>(a, b)),
            DType::Bool => Values::new(shape, self.on_booleans(a.cells(), b.cells())),
            DType::Int => Values::new(shape, self.on_integers(a.cells(), b.cells())?),
            DType::F32 => match (self, b.cells::<f32>()) {
                (Self::Power, &[power]) if power.is_finite() && ![0.0, 0.5, 2.0].contains(&power) => {
                    Values::new(shape, math::pow(a.cells(), power))
                }
                _ => Values::new(shape, self.on_floats::<f32>(a.cells(), b.cells())),
            },
            DType::F64 => Values::new(shape, self.on_floats::<f64>(a.cells(), b.cells())),
        })
    }

    fn compare<T: Element + PartialOrd>(self, a: &Values, b: &Values) -> Vec<bool> {
        let a = a.cells::<T>();
        let b = b.cells::<T>();
        match self {
            Self::Equal => pairwise(a, b, |a, b| a == b),
            Self::Less => pairwise(a, b, |a, b| a < b),
            Self::LessOrEqual => pairwise(a, b, |a, b| a <= b),
            Self::Greater => pairwise(b, a, |b, a| b < a),
            Self::GreaterOrEqual => pairwise(b, a, |b, a| b <= a),
            _ => pairwise(a, b, |a, b| a != b),
        }
    }

    fn on_times(self, a: &[i64], b: &[i64], shape: &[usize]) -> Values {
        let apart =
            |a, b| if a == NOT_A_TIME || b == NOT_A_TIME { f64::NAN } else { (i128::from(a) - i128::from(b)) as f64 };
        let seconds = Values::new(shape, pairwise(a, b, |a, b| apart(a, b) / SECOND as f64));
        if self.compares() {
            Values::new(shape, self.compare::<f64>(&seconds, &Values::vector(vec![0.0])))
        } else {
            seconds
        }
    }

    /// As in numpy, a sum of booleans is "or" and a product is "and".
    fn on_booleans(self, a: &[bool], b: &[bool]) -> Vec<bool> {
        match self {
            Self::Xor => pairwise(a, b, |a, b| a ^ b),
            Self::Or | Self::Add | Self::Maximum | Self::Fmax => pairwise(a, b, |a, b| a | b),
            _ => pairwise(a, b, |a, b| a & b),
        }
    }

    fn on_integers(self, a: &[i64], b: &[i64]) -> Result<Vec<i64>> {
        if matches!(self, Self::FloorDivide | Self::Modulo | Self::Fmod) && b.contains(&0) {
            return Err(error!("an integer is divided by zero").help("convert first, with astype(\"float64\")"));
        }
        let mut overflowed = false;
        let mut checked = |result: Option<i64>| {
            overflowed |= result.is_none();
            result.unwrap_or(0)
        };
        let results = match self {
            Self::Add => pairwise(a, b, |a, b| checked(a.checked_add(b))),
            Self::Multiply => pairwise(a, b, |a, b| checked(a.checked_mul(b))),
            _ => pairwise(a, b, |a, b| checked(self.of_integers(a, b))),
        };
        if overflowed { Err(overflow()) } else { Ok(results) }
    }

    /// The whole number that comes of two. There is none after an overflow or a division by zero.
    #[inline]
    pub fn of_integers(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::FloorDivide => floored_integers(a, b).map(|pair| pair.0),
            Self::Modulo => floored_integers(a, b).map(|pair| pair.1),
            Self::Fmod => a.checked_rem(b),
            Self::Power => a.checked_pow(b.try_into().ok()?),
            Self::Maximum | Self::Fmax => Some(a.max(b)),
            Self::Minimum | Self::Fmin => Some(a.min(b)),
            Self::And => Some(a & b),
            Self::Or => Some(a | b),
            Self::Xor => Some(a ^ b),
            _ => None,
        }
    }

    fn on_floats<T: Float>(self, a: &[T], b: &[T]) -> Vec<T> {
        let power = if let (Self::Power, [power]) = (self, b) { power.widen() } else { f64::NAN };
        match self {
            Self::Add => pairwise(a, b, |a, b| a + b),
            Self::Subtract => pairwise(a, b, |a, b| a - b),
            Self::Multiply => pairwise(a, b, |a, b| a * b),
            Self::Divide => pairwise(a, b, |a, b| a / b),
            Self::Maximum => pairwise(a, b, |a, b| Self::Maximum.pick(a, b)),
            Self::Minimum => pairwise(a, b, |a, b| Self::Minimum.pick(a, b)),
            Self::Fmax => pairwise(a, b, |a, b| Self::Fmax.pick(a, b)),
            Self::Fmin => pairwise(a, b, |a, b| Self::Fmin.pick(a, b)),
            Self::Power if power == 2.0 => a.iter().map(|&a| a * a).collect(),
            Self::Power if power == 0.5 => a.iter().map(|a| T::narrow(a.widen().sqrt())).collect(),
            Self::Hypot if size_of::<T>() == 4 => pairwise(a, b, |a, b| T::narrow(narrow_hypot(a.widen(), b.widen()))),
            // These are rare or slow anyway, so they share one loop.
            _ => pairwise(a, b, |a, b| T::narrow(self.of_floats(a.widen(), b.widen()))),
        }
    }

    /// For the four kinds of maximum and minimum.
    #[inline(always)]
    fn pick<T: Float>(self, a: T, b: T) -> T {
        let wins = if matches!(self, Self::Maximum | Self::Fmax) { a > b } else { a < b };
        let settles_it = if matches!(self, Self::Maximum | Self::Minimum) { a } else { b };
        if wins || settles_it.is_missing() { a } else { b }
    }

    /// For an operation that gives a float.
    #[inline(always)]
    pub fn of_floats(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Maximum | Self::Minimum | Self::Fmax | Self::Fmin => self.pick(a, b),
            Self::Hypot => a.hypot(b),
            Self::Power => a.powf(b),
            Self::Atan2 => a.atan2(b),
            Self::Copysign => a.copysign(b),
            Self::FloorDivide => floored_floats(a, b).0,
            Self::Modulo => floored_floats(a, b).1,
            _ => a % b,
        }
    }

    /// For a comparison. NaN has no order.
    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Equal => a == b,
            Self::Less => a < b,
            Self::LessOrEqual => a <= b,
            Self::Greater => a > b,
            Self::GreaterOrEqual => a >= b,
            _ => a != b,
        }
    }
}

/// `f` on each pair, where either side may be a single cell.
#[inline(always)]
fn pairwise<T: Clone, R>(a: &[T], b: &[T], mut f: impl FnMut(T, T) -> R) -> Vec<R> {
    match (a, b) {
        (_, [b]) => of_each(a, {
            let b = b.clone();
            move |a| f(a, b.clone())
        }),
        ([a], _) => of_each(b, {
            let a = a.clone();
            move |b| f(a.clone(), b)
        }),
        _ => of_pairs(a, b, f),
    }
}

/// Squares of float32 values cannot overflow in float64, so this needs none of `hypot`'s scaling.
#[inline(always)]
fn narrow_hypot(a: f64, b: f64) -> f64 {
    if a.is_infinite() | b.is_infinite() { f64::INFINITY } else { (a * a + b * b).sqrt() }
}

/// Python's `divmod`.
fn floored_integers(a: i64, b: i64) -> Option<(i64, i64)> {
    let quotient = a.checked_div(b)?;
    let rest = a.checked_rem(b)?;
    Some(if rest != 0 && (rest < 0) != (b < 0) { (quotient - 1, rest + b) } else { (quotient, rest) })
}

/// numpy's `divmod`.
fn floored_floats(a: f64, b: f64) -> (f64, f64) {
    let rest = a % b;
    let quotient = if b == 0.0 { a / b } else { ((a - rest) / b).round() };
    match rest {
        0.0 => (quotient, 0f64.copysign(b)),
        _ if (rest < 0.0) != (b < 0.0) && !rest.is_nan() => (quotient - 1.0, rest + b),
        _ => (quotient, rest),
    }
}
