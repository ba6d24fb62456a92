//! Each operation on plain values. This is its meaning, and what `arithmetic.rs` does for many lanes must agree.

use super::exponential;
use super::faults::mismatch;
use super::program::{Pair, Single};
use super::value::{Kind, Value};
use crate::array::Scalar;
use crate::array::time::Time;
use crate::base::{Error, Result, error};
use crate::kernel::number::to_int;
use crate::kernel::{Binary, Special, Unary};

fn no_function(name: &str, operands: &[&Value]) -> Error {
    let kinds: Vec<&str> = operands.iter().map(|operand| operand.kind().name()).collect();
    let error = error!("there is no function {name} ({})", kinds.join(", "));
    if kinds.contains(&Kind::Array.name()) { error.help("work on its items, in a loop") } else { error }
}

fn number(value: &Value) -> Result<Scalar> {
    value.scalar().ok_or_else(|| mismatch("a number", value.kind().name()))
}

fn alone(function: fn(&mut [f64], &[f64]), x: f64) -> Value {
    let mut result = [0.0];
    function(&mut result, &[x]);
    Value::Float(result[0])
}

pub fn special(function: Special, operands: &[Value; 3]) -> Result<Value> {
    let float = |value: &Value| number(value)?.as_f64().ok_or_else(|| mismatch("a number", value.kind().name()));
    Ok(Value::Float(function.of([float(&operands[0])?, float(&operands[1])?, float(&operands[2])?])))
}

pub fn single(op: Single, value: &Value) -> Result<Value> {
    Ok(match (op, value) {
        (Single::Function(op), _) => match (op, number(value)?) {
            (Unary::Exp, operand) if let Some(x) = operand.as_f64() => alone(exponential::exp, x),
            (Unary::Log, operand) if let Some(x) = operand.as_f64() => alone(exponential::log, x),
            (_, operand) => op.of(&operand)?.into(),
        },
        (Single::Exact(op), _) => op.of(&number(value)?)?.into(),
        (Single::OfFloat(op), Value::Float(_)) => single(Single::Function(op), value)?,
        (Single::OfFloat(_), _) => return Err(mismatch("a float", value.kind().name())),
        (Single::Negate, Value::Float(x)) => Value::Float(-x),
        (Single::Negate, Value::Int(n)) => {
            Value::Int(n.checked_neg().ok_or_else(|| error!("Negation overflow: -{n}"))?)
        }
        (Single::Negate, _) => return Err(no_function("-", &[value])),
        (Single::Not, Value::Flag(flag)) => Value::Flag(!flag),
        (Single::Not, _) => return Err(no_function("!", &[value])),
        (Single::ToInt, Value::Float(x)) => Value::Int(to_int(*x)?),
        (Single::ToFloat, Value::Int(n)) => Value::Float(*n as f64),
        (Single::ToInt | Single::AsInt, Value::Int(_)) => value.clone(),
        (Single::ToFloat, Value::Float(_)) | (Single::AsFlag, Value::Flag(_)) => value.clone(),
        (Single::ToInt, _) => return Err(no_function("to_int", &[value])),
        (Single::ToFloat, _) => return Err(no_function("to_float", &[value])),
        (Single::AsInt, _) => return Err(mismatch("i64", value.kind().name())),
        (Single::AsFlag, _) => return Err(mismatch("bool", value.kind().name())),
        (Single::IsUnit, _) => Value::Flag(matches!(value, Value::Unit)),
        (Single::IsNumber, _) => Value::Flag(matches!(value.kind(), Kind::Int | Kind::Float)),
        (Single::Len, _) => value.array("len")?.len.clone(),
        (Single::Part(part), Value::Time(micros, calendar)) => Value::Int(Time::new(*micros, *calendar).part(part)),
        (Single::Part(_), _) => return Err(mismatch("a time", value.kind().name())),
    })
}

pub fn pair(op: Pair, a: &Value, b: &Value) -> Result<Value> {
    Ok(match (op, a, b) {
        (Pair::Operator(op), ..) if op.compares() => Value::Flag(compare(op, a, b)?),
        (Pair::Operator(op), ..) => operate(op, a, b, of_floats)?,
        (Pair::Exact(op), ..) => operate(op, a, b, Binary::of_floats)?,
        (Pair::Limit(_), _, Value::Unit) => number(a)?.into(),
        (Pair::Limit(op), Value::Time(..), Value::Time(..)) => {
            if compare(Binary::Less, a, b)? == (op == Binary::Minimum) { a } else { b }.clone()
        }
        (Pair::Function(op) | Pair::Limit(op), ..) => op.of(&number(a)?, &number(b)?)?.into(),
        (Pair::ShiftLeft, Value::Int(n), Value::Int(by)) => Value::Int(shift(*n, *by)),
        (Pair::ShiftRight, Value::Int(n), Value::Int(by)) => Value::Int(shift(*n, by.saturating_neg())),
        (Pair::ShiftLeft, ..) => return Err(no_function("<<", &[a, b])),
        (Pair::ShiftRight, ..) => return Err(no_function(">>", &[a, b])),
        (Pair::Same, Value::Float(a), Value::Float(b)) => Value::Flag(a.to_bits() == b.to_bits()),
        (Pair::Same, ..) => Value::Flag(a.kind() == b.kind() && a.scalar() == b.scalar()),
        (Pair::Widen, ..) => Unary::Cast(number(a)?.dtype().common(number(b)?.dtype())?).of(&number(a)?)?.into(),
    })
}

/// To the left, or if `by` is negative to the right.
fn shift(n: i64, by: i64) -> i64 {
    let bits = by.unsigned_abs().min(64) as u32;
    if by < 0 { n.unbounded_shr(bits) } else { n.unbounded_shl(bits) }
}

/// Small whole powers are products, which are quicker than `pow` and within 2 ulp of it.
#[inline(always)]
pub fn power(x: f64, exponent: f64) -> f64 {
    match exponent {
        2.0 => x * x,
        3.0 => x * x * x,
        4.0 => (x * x) * (x * x),
        0.5 if x == f64::NEG_INFINITY => f64::INFINITY,
        0.5 => (x + 0.0).sqrt(),
        _ => x.powf(exponent),
    }
}

#[inline(always)]
pub fn of_floats(op: Binary, a: f64, b: f64) -> f64 {
    if op == Binary::Power { power(a, b) } else { op.of_floats(a, b) }
}

fn operate(op: Binary, a: &Value, b: &Value, of_floats: fn(Binary, f64, f64) -> f64) -> Result<Value> {
    let is_logical = op.is_logical();
    let whole = |value: &Value| match *value {
        Value::Int(number) => Some(number),
        Value::Flag(flag) if !is_logical => Some(flag.into()),
        _ => None,
    };
    let float = |value: &Value| value.scalar()?.as_f64().filter(|_| !is_logical);
    Ok(match (a, b) {
        _ if let Some((a, b)) = whole(a).zip(whole(b)) => op.operate(a, b)?.into(),
        _ if let Some((a, b)) = float(a).zip(float(b)) => Value::Float(of_floats(op, a, b)),
        (Value::Flag(_), Value::Flag(_)) | (Value::Time(..), Value::Time(..)) => {
            op.of(&number(a)?, &number(b)?)?.into()
        }
        (Value::Time(..), Value::Float(x)) | (Value::Float(x), Value::Time(..))
            if x.is_nan() && op == Binary::Subtract =>
        {
            Value::Float(f64::NAN)
        }
        _ => return Err(no_function(op.symbol(), &[a, b])),
    })
}

fn compare(op: Binary, a: &Value, b: &Value) -> Result<bool> {
    let is_equality = matches!(op, Binary::Equal | Binary::NotEqual);
    let takes = |value: &Value| is_equality || matches!(value, Value::Int(_) | Value::Float(_));
    let float = |value: &Value| value.scalar()?.as_f64().filter(|_| takes(value));
    Ok(match (a, b) {
        (Value::Int(a), Value::Int(b)) => op.holds(a, b),
        (Value::Flag(a), Value::Flag(b)) => op.holds(a, b),
        (Value::Time(a, ours), Value::Time(b, theirs)) => ours.shared_with(*theirs).map(|_| op.holds(a, b))?,
        _ if let Some((a, b)) = float(a).zip(float(b)) => op.holds(a, b),
        _ if is_equality => op.holds(a.kind() == Kind::Unit && b.kind() == Kind::Unit, true),
        (Value::Flag(_), _) if b.scalar().is_some() => return Err(super::faults::chained_comparison()),
        _ => return Err(error!("cannot compare {} with {}", a.kind().name(), b.kind().name())),
    })
}
