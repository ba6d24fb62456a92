//! Element-wise functions of one operand, and casts.

use std::sync::Arc;

use super::cells::of_each;
use super::float::Float;
use super::math;
use crate::array::time::{DatePart, NOT_A_TIME, Time};
use crate::array::values::Element;
use crate::array::{DType, Scalar, Values};
use crate::base::{Result, bail, error};

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Unary {
    Negate,
    Abs,
    Sign,
    Square,
    Floor,
    Ceil,
    Trunc,
    /// To this many decimals, half to even.
    Round(i32),
    /// numpy's `~`: logical on booleans, bitwise on integers.
    Invert,
    Not,
    IsNull,
    NotNull,
    IsFinite,
    IsInf,
    Sqrt,
    Cbrt,
    Exp,
    Exp2,
    Expm1,
    Log,
    Log2,
    Log10,
    Log1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Degrees,
    Radians,
    /// A time's part, as float64, so that it can be missing.
    Part(DatePart),
    /// A time, this many microseconds later.
    Later(i64),
    Cast(DType),
    /// Integers, or a time's microseconds, as float64.
    ToFloat,
    /// The same, refusing an integer that float64 would round.
    ToExactFloat,
    /// The way back from float64, for the result of a reduction.
    FromFloat(DType),
}

/// Up to here float64 holds every integer.
pub(super) const EXACT: f64 = (1u64 << 53) as f64;

pub(super) fn overflow() -> crate::base::Error {
    error!("an integer is too large to be worked on exactly").help("convert first, with astype(\"float64\")")
}

fn each<T: Element, R: Element>(values: &Values, f: impl Fn(T) -> R) -> Values {
    Values::new(values.shape(), of_each(values.cells::<T>(), f))
}

fn try_each<T: Element, R: Element>(values: &Values, f: impl Fn(T) -> Result<R>) -> Result<Values> {
    Ok(Values::new(values.shape(), values.cells::<T>().iter().cloned().map(f).collect::<Result<_>>()?))
}

impl Unary {
    /// Whether the result is in the units of the operand.
    pub fn keeps_units(self) -> bool {
        use Unary::*;
        matches!(self, Negate | Abs | Floor | Ceil | Trunc | Round(_) | Later(_) | Cast(_))
    }

    /// The type that the operand is cast to, and the type of the result.
    pub fn signature(self, operand: DType) -> Result<(DType, DType)> {
        use Unary::*;
        let float = if operand == DType::F32 { DType::F32 } else { DType::F64 };
        Ok(match (self, operand) {
            (Cast(DType::Time(to)), DType::Time(from)) => (operand, DType::Time(to.shared_with(from)?)),
            (Cast(to), _) if to == DType::Text || (to.is_numeric() && operand.is_numeric()) => (operand, to),
            (Cast(to), _) => bail!("cannot convert {operand} values to {to}"),
            (IsNull | NotNull, _) => (operand, DType::Bool),
            (ToFloat | ToExactFloat, _) | (Part(_), DType::Time(_)) => (operand, DType::F64),
            (FromFloat(to), _) => (DType::F64, to),
            (Later(_), DType::Time(_)) => (operand, operand),
            (Part(_) | Later(_), _) => bail!("expected times, found {operand} values"),
            _ if !operand.is_numeric() => bail!("expected numbers, found {operand} values"),
            (Negate, DType::Bool) => return Err(error!("cannot negate booleans").help("use `!` or `~` for \"not\"")),
            (Invert, DType::F32 | DType::F64) => bail!("`~` needs booleans or integers, found {operand} values"),
            (Not, _) | (Invert, DType::Bool) => (DType::Bool, DType::Bool),
            (IsFinite | IsInf, _) => (float, DType::Bool),
            (Negate | Abs | Sign | Square | Floor | Ceil | Trunc | Round(0..) | Invert, DType::Bool | DType::Int) => {
                (DType::Int, DType::Int)
            }
            _ => (float, float),
        })
    }

    pub fn apply(self, values: &Values) -> Result<Values> {
        use Unary::*;
        let shape = values.shape();
        Ok(match (self, values) {
            (Cast(to), _) => cast(values, to)?,
            (FromFloat(to), _) => from_float(values, to)?,
            (Exp, Values::F32(_)) => Values::new(shape, math::exp(values.cells())),
            (Log, Values::F32(_)) => Values::new(shape, math::log(values.cells())),
            (_, Values::F32(_)) => self.on_floats::<f32>(values),
            (_, Values::F64(_)) => self.on_floats::<f64>(values),
            (_, Values::Time(_, calendar)) => self.on_times(values, *calendar)?,
            (IsNull | NotNull, _) => Values::new(shape, vec![self == NotNull; values.len()]),
            (_, Values::Bool(_)) => each(values, |flag: bool| !flag),
            _ => self.on_integers(values)?,
        })
    }

    fn on_integers(self, values: &Values) -> Result<Values> {
        match self {
            Self::ToExactFloat if values.cells::<i64>().iter().any(|n| n.unsigned_abs() > EXACT as u64) => {
                Err(overflow())
            }
            Self::ToFloat | Self::ToExactFloat => cast(values, DType::F64),
            _ => try_each(values, |n: i64| self.of_integer(n).ok_or_else(overflow)),
        }
    }

    /// For a function that keeps integers whole. There is none after an overflow.
    #[inline]
    pub fn of_integer(self, n: i64) -> Option<i64> {
        match self {
            Self::Negate => n.checked_neg(),
            Self::Abs => n.checked_abs(),
            Self::Square => n.checked_mul(n),
            Self::Sign => Some(n.signum()),
            Self::Invert => Some(!n),
            _ => Some(n),
        }
    }

    fn on_times(self, values: &Values, calendar: crate::array::time::Calendar) -> Result<Values> {
        let number =
            |f: &dyn Fn(i64) -> i64| each(values, |at: i64| if at == NOT_A_TIME { f64::NAN } else { f(at) as f64 });
        Ok(match self {
            Self::IsNull | Self::NotNull => each(values, |at: i64| (at == NOT_A_TIME) == (self == Self::IsNull)),
            Self::Part(part) => number(&|at| Time::new(at, calendar).part(part)),
            Self::Later(by) => {
                let later =
                    |&at: &i64| if at == NOT_A_TIME { Ok(at) } else { Ok(Time::new(at, calendar).plus(by)?.micros()) };
                Values::times(values.shape(), values.cells().iter().map(later).collect::<Result<_>>()?, calendar)
            }
            _ => number(&|at| at),
        })
    }

    fn on_floats<T: Float>(self, values: &Values) -> Values {
        use Unary::*;
        match self {
            Negate => each(values, |x: T| -x),
            Square => each(values, |x: T| x * x),
            Abs => each(values, |x: T| T::narrow(x.widen().abs())),
            Sqrt => each(values, |x: T| T::narrow(x.widen().sqrt())),
            IsNull => each(values, |x: T| x.is_missing()),
            NotNull => each(values, |x: T| !x.is_missing()),
            IsFinite => each(values, |x: T| x.widen().is_finite()),
            IsInf => each(values, |x: T| x.widen().is_infinite()),
            Round(decimals) => each(values, |x: T| round(x, decimals)),
            // These are rare or slow anyway, so they share one loop.
            _ => each(values, |x: T| T::narrow(self.of_float(x.widen()))),
        }
    }

    /// For a function that gives a float.
    pub fn of_float(self, x: f64) -> f64 {
        use Unary::*;
        let function: fn(f64) -> f64 = match self {
            Round(decimals) => return round(x, decimals),
            Negate => |x| -x,
            Square => |x| x * x,
            Abs => f64::abs,
            Sqrt => f64::sqrt,
            Sign => |x| if x == 0.0 { 0.0 } else { x.signum() },
            Floor => f64::floor,
            Ceil => f64::ceil,
            Trunc => f64::trunc,
            Cbrt => f64::cbrt,
            Exp => f64::exp,
            Exp2 => f64::exp2,
            Expm1 => f64::exp_m1,
            Log => f64::ln,
            Log2 => f64::log2,
            Log10 => f64::log10,
            Log1p => f64::ln_1p,
            Sin => f64::sin,
            Cos => f64::cos,
            Tan => f64::tan,
            Asin => f64::asin,
            Acos => f64::acos,
            Atan => f64::atan,
            Sinh => f64::sinh,
            Cosh => f64::cosh,
            Tanh => f64::tanh,
            Asinh => f64::asinh,
            Acosh => f64::acosh,
            Atanh => f64::atanh,
            Degrees => f64::to_degrees,
            Radians => f64::to_radians,
            Invert | Not | IsNull | NotNull | IsFinite | IsInf => |x| x,
            Part(_) | Later(_) | Cast(_) | ToFloat | ToExactFloat | FromFloat(_) => |x| x,
        };
        function(x)
    }
}

/// Scales, rounds and scales back in the value's own precision, as numpy does.
fn round<T: Float>(x: T, decimals: i32) -> T {
    let scale = T::narrow(10f64.powi(decimals.saturating_abs()));
    let nearest = |x: T| T::narrow(x.widen().round_ties_even());
    let rounded = if decimals < 0 { nearest(x / scale) * scale } else { nearest(x * scale) / scale };
    if rounded.widen().is_finite() { rounded } else { x }
}

fn cast(values: &Values, to: DType) -> Result<Values> {
    Ok(match (values, to) {
        _ if values.dtype() == to => values.clone(),
        (Values::Time(micros, _), DType::Time(calendar)) => Values::Time(micros.clone(), calendar),
        (Values::Bool(_), DType::Int) => each::<bool, i64>(values, i64::from),
        (Values::Bool(_), DType::F32) => each::<bool, f32>(values, f32::from),
        (Values::Bool(_), DType::F64) => each::<bool, f64>(values, f64::from),
        (Values::Int(_), DType::Bool) => each(values, |n: i64| n != 0),
        (Values::Int(_), DType::F32) => each(values, |n: i64| n as f32),
        (Values::Int(_), DType::F64) => each(values, |n: i64| n as f64),
        (Values::F32(_), DType::Bool) => each(values, |x: f32| x != 0.0),
        (Values::F64(_), DType::Bool) => each(values, |x: f64| x != 0.0),
        (Values::F32(_), DType::F64) => each::<f32, f64>(values, f64::from),
        (Values::F64(_), DType::F32) => each(values, |x: f64| x as f32),
        (Values::F32(_), DType::Int) => try_each(values, |x: f32| truncate(x.into()))?,
        (Values::F64(_), DType::Int) => try_each(values, truncate)?,
        (_, DType::Text) => {
            let text = |scalar: Scalar| Arc::<str>::from(scalar.to_string());
            Values::new(values.shape(), values.scalars().map(text).collect())
        }
        _ => bail!("cannot convert {} values to {to}", values.dtype()),
    })
}

fn truncate(x: f64) -> Result<i64> {
    if x.abs() < i64::MAX as f64 {
        return Ok(x as i64);
    }
    Err(error!("an integer cannot hold {x}").help("replace such values first, as with fillna(0)"))
}

fn from_float(values: &Values, to: DType) -> Result<Values> {
    match to {
        DType::Int => try_each(values, |x: f64| if x.abs() < EXACT { Ok(x as i64) } else { Err(overflow()) }),
        DType::Time(calendar) => {
            let micros = values.cells::<f64>().iter().map(|x| if x.is_nan() { NOT_A_TIME } else { x.round() as i64 });
            Ok(Values::times(values.shape(), micros.collect(), calendar))
        }
        _ => cast(values, to),
    }
}
