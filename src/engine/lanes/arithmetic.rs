//! Operations on all lanes. The usual ones are vector loops, and the rest go lane by lane through `plain.rs`.

use super::column::{Column, Operand, passing};
use super::mask::Mask;
use super::meter::tick;
use super::program::{Pair, Single};
use super::value::{Kind, Value};
use super::{arrays, exponential, plain};
use crate::array::DType;
use crate::array::time::Time;
use crate::base::Result;
use crate::kernel::{Binary, Special, Unary};

/// Evaluates `$body` with `$op` as a constant, so that each of the variants gets a loop of its own.
macro_rules! specialised {
    ($given:expr, $type:ident::{$($variant:ident),*}, $op:ident => $body:expr, _ => $rest:expr) => {
        match $given {
            $($type::$variant => {
                const $op: $type = $type::$variant;
                $body
            })*
            _ => $rest,
        }
    };
}

pub fn single(op: Single, value: &Value, on: &Mask) -> Result<Value> {
    let value = value.within(on);
    match (op, value) {
        (_, Value::Mixed(_)) => value.by_kind(on, |part, own| single(op, part, own)),
        (_, Value::Array(_) | Value::Map(_)) => plain::single(op, value),
        _ if value.is_plain() => plain::single(op, value),
        _ => match single_at_once(op, value, on) {
            Some(result) => Ok(result),
            None => Value::by_lane(on, |lane| plain::single(op, &value.lane(lane))),
        },
    }
}

fn single_at_once(op: Single, value: &Value, on: &Mask) -> Option<Value> {
    match (op, value) {
        (Single::IsUnit | Single::IsNumber, _) => plain::single(op, value).ok(),
        (Single::AsFlag, Value::Flags(_)) | (Single::ToFloat, Value::Floats(_)) => Some(value.clone()),
        (Single::Function(Unary::Cast(DType::Bool)), Value::Flags(_)) => Some(value.clone()),
        (Single::Function(Unary::Cast(DType::Bool)), Value::Floats(_) | Value::Ints(_)) => {
            Some(compared(Binary::NotEqual, as_floats(value, on)?.floats()?, Operand::Same(0.0), on))
        }
        (Single::AsInt | Single::ToInt, Value::Ints(_)) => Some(value.clone()),
        (Single::Not, Value::Flags(holds)) => Some(Value::flags(*on - **holds, on)),
        (Single::Negate, Value::Floats(column)) => of_floats(Unary::Negate, column.lanes(), on),
        (Single::Function(op) | Single::OfFloat(op), Value::Floats(column)) => of_floats(op, column.lanes(), on),
        (Single::ToFloat, Value::Ints(_)) => as_floats(value, on),
        (Single::ToInt, Value::Floats(column)) => {
            let fits = passing(on, value.floats()?, Operand::Same(i64::MAX as f64), |x, most| x.abs() < most);
            (fits == *on).then(|| Value::Ints(Column::map(on.width, column.lanes(), |x: f64| x as i64)))
        }
        (Single::Negate, Value::Ints(column)) => exactly(on, |lane| column.lanes::<i64>()[lane].checked_neg()),
        (Single::Function(op), Value::Ints(column)) => match op.signature(DType::Int).ok()?.1 {
            DType::Int => exactly(on, |lane| op.of_integer(column.lanes()[lane])),
            _ => single_at_once(Single::Function(op), &as_floats(value, on)?, on),
        },
        (Single::Part(part), Value::Times(column, calendar)) => {
            // Neighbouring cells mostly have the same time.
            let mut last = None;
            exactly(on, |lane| {
                let micros: i64 = column.lanes()[lane];
                last.take_if(|(known, _)| *known != micros);
                Some(last.get_or_insert_with(|| (micros, Time::new(micros, *calendar).part(part))).1)
            })
        }
        _ => None,
    }
}

fn of_floats(op: Unary, values: &[f64], on: &Mask) -> Option<Value> {
    macro_rules! testing {
        ($test:expr) => {
            return Some(Value::flags(passing(on, Operand::Each(values), Operand::Same(0.0), |x, _| $test(x)), on))
        };
    }
    let width = on.width;
    Some(Value::Floats(match op {
        Unary::IsNull => testing!(f64::is_nan),
        Unary::NotNull => testing!(|x: f64| !x.is_nan()),
        Unary::IsFinite => testing!(f64::is_finite),
        Unary::IsInf => testing!(f64::is_infinite),
        Unary::Exp => Column::new(width, |results| exponential::exp(results, values)),
        Unary::Log => Column::new(width, |results| exponential::log(results, values)),
        Unary::Negate => Column::map(width, values, |x| -x),
        Unary::Square => Column::map(width, values, |x| x * x),
        Unary::Abs => Column::map(width, values, f64::abs),
        Unary::Sqrt => Column::map(width, values, f64::sqrt),
        Unary::Floor => Column::map(width, values, f64::floor),
        Unary::Ceil => Column::map(width, values, f64::ceil),
        Unary::Trunc => Column::map(width, values, f64::trunc),
        Unary::Round(0) => Column::map(width, values, f64::round_ties_even),
        _ if op.signature(DType::F64).ok()?.1 == DType::F64 => slowly(on, |lane| op.of_float(values[lane])),
        _ => return None,
    }))
}

pub fn special(function: Special, operands: &[Value; 3], on: &Mask) -> Result<Value> {
    tick(16 * on.count())?;
    let floats = operands.each_ref().map(|value| as_floats(value, on));
    match floats.each_ref().map(|value| value.as_ref()?.floats()) {
        [Some(Operand::Same(a)), Some(Operand::Same(b)), Some(Operand::Same(c))] => {
            Ok(Value::Float(function.of([a, b, c])))
        }
        [Some(a), Some(b), Some(c)] => Ok(Value::Floats(slowly(on, |lane| function.of([a, b, c].map(|x| x.at(lane)))))),
        _ => Value::by_lane(on, |lane| plain::special(function, &operands.each_ref().map(|value| value.lane(lane)))),
    }
}

/// For a function that costs so much that idle lanes are worth skipping.
fn slowly(on: &Mask, make: impl Fn(usize) -> f64) -> Column {
    Column::new(on.width, |results| on.lanes().for_each(|lane| results[lane] = make(lane)))
}

/// Whole numbers, unless `make` has none for some lane.
#[inline]
fn exactly(on: &Mask, make: impl FnMut(usize) -> Option<i64>) -> Option<Value> {
    Column::unless_lacking(on, make).map(Value::Ints)
}

/// Floats and whole numbers, all as floats.
pub fn as_floats(value: &Value, on: &Mask) -> Option<Value> {
    match value.within(on) {
        Value::Int(number) => Some(Value::Float(*number as f64)),
        Value::Ints(column) => Some(Value::Floats(Column::map(on.width, column.lanes(), |n: i64| n as f64))),
        floats @ (Value::Float(_) | Value::Floats(_)) => Some(floats.clone()),
        mixed @ Value::Mixed(_) if mixed.parts(on).all(|(_, part)| matches!(part.kind(), Kind::Int | Kind::Float)) => {
            mixed.by_kind(on, |part, own| Ok(as_floats(part, own).unwrap_or_default())).ok()
        }
        _ => None,
    }
}

/// Flags as 0 and 1.
fn counted(value: &Value, on: &Mask) -> Value {
    let Some(holds) = value.truth(on) else { return value.clone() };
    let mut column = Column::of(on.width, Operand::Same(0u64));
    column.put(&holds, Operand::Same(1));
    Value::Ints(column)
}

/// The other operand of a column of floats.
#[inline(always)]
fn beside_floats(value: &Value) -> Option<Operand<'_, f64>> {
    if let Value::Int(number) = value { Some(Operand::Same(*number as f64)) } else { value.floats() }
}

/// Does the commonest operations on a value that nothing else holds, and tells whether it could. That is the first
/// operand, or with `SECOND` the second.
#[inline(always)]
pub fn in_place<const SECOND: bool>(op: Pair, own: &mut Value, other: &Value) -> bool {
    let (Pair::Operator(op) | Pair::Limit(op), Value::Floats(own), Some(other)) = (op, own, beside_floats(other))
    else {
        return false;
    };
    specialised!(op, Binary::{Add, Subtract, Multiply, Divide, Maximum, Minimum},
        OP => own.update(other, |own, other| if SECOND { OP.of_floats(other, own) } else { OP.of_floats(own, other) }),
        _ => false)
}

/// Columns of floats are the usual operands. So are counters and indexes, which are the same in all lanes.
#[inline(always)]
pub fn pair(op: Pair, a: &Value, b: &Value, on: &Mask) -> Result<Value> {
    let (Pair::Operator(binary) | Pair::Limit(binary)) = op else { return any_pair(op, a, b, on) };
    match (a, b) {
        (Value::Int(a), Value::Int(b)) if binary.compares() => Ok(Value::Flag(binary.holds(a, b))),
        (Value::Int(a), Value::Int(b)) => binary
            .of_integers(*a, *b)
            .map_or_else(|| plain::pair(op, &Value::Int(*a), &Value::Int(*b)), |n| Ok(Value::Int(n))),
        _ => match beside_floats(a).zip(beside_floats(b)).filter(|_| !binary.is_logical()) {
            Some((Operand::Same(a), Operand::Same(b))) if binary.compares() => Ok(Value::Flag(binary.holds(a, b))),
            Some((Operand::Same(a), Operand::Same(b))) => Ok(Value::Float(plain::of_floats(binary, a, b))),
            Some((a, b)) => Ok(with_floats(binary, a, b, on)),
            None => any_pair(op, a, b, on),
        },
    }
}

fn any_pair(op: Pair, a: &Value, b: &Value, on: &Mask) -> Result<Value> {
    let a = a.within(on);
    let b = b.within(on);
    if a.is_plain() && b.is_plain() {
        return plain::pair(op, a, b);
    }
    if let Some(result) = pair_at_once(op, a, b, on) {
        return Ok(result);
    }
    match (a, b) {
        (Value::Mixed(_), _) => a.by_kind(on, |part, own| any_pair(op, part, b, own)),
        (_, Value::Mixed(_)) => b.by_kind(on, |part, own| any_pair(op, a, part, own)),
        (Value::Array(_), Value::Array(_)) if op == Pair::Operator(Binary::Add) => arrays::joined(a, b, on),
        _ => Value::by_lane(on, |lane| plain::pair(op, &a.lane(lane), &b.lane(lane))),
    }
}

fn pair_at_once(op: Pair, a: &Value, b: &Value, on: &Mask) -> Option<Value> {
    let is_operator = matches!(op, Pair::Operator(_));
    let binary = match op {
        Pair::Function(Binary::Power) => return None,
        Pair::Operator(binary) | Pair::Function(binary) | Pair::Limit(binary) => binary,
        Pair::Widen => {
            return match (a.kind(), b.kind()) {
                (Kind::Float | Kind::Int, Kind::Int | Kind::Flag) | (Kind::Flag, Kind::Flag) => Some(a.clone()),
                (Kind::Float | Kind::Int, Kind::Float) => as_floats(a, on),
                _ => None,
            };
        }
        Pair::Same if a.kind() == Kind::Int && b.kind() == Kind::Int => Binary::Equal,
        _ => return None,
    };
    let is_logical = binary.is_logical();
    let gives_floats = matches!(binary, Binary::Divide | Binary::Hypot | Binary::Atan2 | Binary::Copysign);
    match (a.kind(), b.kind()) {
        (Kind::Float, Kind::Float) if !is_logical => Some(with_floats(binary, a.floats()?, b.floats()?, on)),
        (Kind::Int, Kind::Int) if !gives_floats => with_ints(binary, a.ints()?, b.ints()?, on),
        (Kind::Flag, Kind::Flag) if is_logical || binary.compares() => {
            with_flags(binary, a.truth(on)?, b.truth(on)?, on)
        }
        (Kind::Flag, _) | (_, Kind::Flag) if is_operator && !is_logical && !binary.compares() => {
            pair_at_once(op, &counted(a, on), &counted(b, on), on)
        }
        (Kind::Unit, other) | (other, Kind::Unit) if other != Kind::Mixed => match binary {
            Binary::Equal | Binary::NotEqual => Some(Value::Flag(binary == Binary::NotEqual)),
            _ => None,
        },
        (first, second) if !is_logical && (gives_floats || first == Kind::Float || second == Kind::Float) => {
            Some(with_floats(binary, as_floats(a, on)?.floats()?, as_floats(b, on)?.floats()?, on))
        }
        _ => None,
    }
}

fn compared<T: Copy + PartialOrd>(op: Binary, a: Operand<T>, b: Operand<T>, on: &Mask) -> Value {
    let holds = specialised!(op, Binary::{Equal, Less, LessOrEqual, Greater, GreaterOrEqual},
        OP => passing(on, a, b, |a, b| OP.holds(a, b)),
        _ => passing(on, a, b, |a, b| a != b));
    Value::flags(holds, on)
}

fn with_floats(op: Binary, a: Operand<f64>, b: Operand<f64>, on: &Mask) -> Value {
    let width = on.width;
    Value::Floats(match (op, a, b) {
        _ if op.compares() => return compared(op, a, b, on),
        (Binary::Power, Operand::Each(a), Operand::Same(2.0)) => Column::map(width, a, |x| plain::power(x, 2.0)),
        (Binary::Power, Operand::Each(a), Operand::Same(3.0)) => Column::map(width, a, |x| plain::power(x, 3.0)),
        (Binary::Power, Operand::Each(a), Operand::Same(4.0)) => Column::map(width, a, |x| plain::power(x, 4.0)),
        (Binary::Power, Operand::Each(a), Operand::Same(0.5)) => Column::map(width, a, |x| plain::power(x, 0.5)),
        (Binary::Power, ..) => slowly(on, |lane| plain::power(a.at(lane), b.at(lane))),
        _ => specialised!(op, Binary::{Add, Subtract, Multiply, Divide, Maximum, Minimum, Fmax, Fmin},
            OP => Column::zip(width, a, b, |a, b| OP.of_floats(a, b)),
            _ => slowly(on, |lane| op.of_floats(a.at(lane), b.at(lane)))),
    })
}

/// There is none if a lane overflows, or does not give a whole number.
fn with_ints(op: Binary, a: Operand<i64>, b: Operand<i64>, on: &Mask) -> Option<Value> {
    let width = on.width;
    match op {
        _ if op.compares() => Some(compared(op, a, b, on)),
        Binary::Add => {
            let overflows = passing(on, a, b, |a, b| (a ^ a.wrapping_add(b)) & (b ^ a.wrapping_add(b)) < 0);
            overflows.is_empty().then(|| Value::Ints(Column::zip(width, a, b, i64::wrapping_add)))
        }
        Binary::Subtract => {
            let overflows = passing(on, a, b, |a, b| (a ^ b) & (a ^ a.wrapping_sub(b)) < 0);
            overflows.is_empty().then(|| Value::Ints(Column::zip(width, a, b, i64::wrapping_sub)))
        }
        Binary::Maximum | Binary::Fmax => Some(Value::Ints(Column::zip(width, a, b, i64::max))),
        Binary::Minimum | Binary::Fmin => Some(Value::Ints(Column::zip(width, a, b, i64::min))),
        Binary::Multiply => exactly(on, |lane| a.at(lane).checked_mul(b.at(lane))),
        _ => exactly(on, |lane| op.of_integers(a.at(lane), b.at(lane))),
    }
}

fn with_flags(op: Binary, a: Mask, b: Mask, on: &Mask) -> Option<Value> {
    let holds = match op {
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor | Binary::NotEqual => a ^ b,
        Binary::Equal => *on - (a ^ b),
        _ => return None,
    };
    Some(Value::flags(holds, on))
}
