//! Operators with numpy's meanings: on fields, datasets and groups, and on plain numbers too.

use std::any::TypeId;
use std::cmp::Ordering;
use std::sync::Arc;

use rhai::{Dynamic, FuncRegistration, Module, NativeCallContext, RhaiFunc};

use super::convert::{FromScript, IntoScript, kind_of, peek, scalar_of};
use super::data::{Data, Grouped, Split};
use super::errors::{Outcome, raise};
use super::function::{bind, natively};
use crate::array::time::Time;
use crate::base::{Result, bail, error, listing};
use crate::field::compute::{self, Operand};
use crate::field::{Dataset, Field, Scalar};
use crate::kernel::{Binary, Unary};
use crate::lanes::faults::chained_comparison;

pub fn register(module: &mut Module) {
    let any = TypeId::of::<Dynamic>();
    let int = TypeId::of::<i64>();
    let float = TypeId::of::<f64>();
    let flag = TypeId::of::<bool>();
    let ours = [TypeId::of::<Field>(), TypeId::of::<Dataset>(), TypeId::of::<Grouped>(), TypeId::of::<Time>()];
    let numbers = [[int, int], [int, float], [float, int], [float, float]];
    for (symbol, op) in Binary::SYMBOLS.into_iter().filter(|(_, op)| !op.compares()) {
        for types in ours.iter().flat_map(|&own| [[own, any], [any, own]]) {
            bind(module, symbol, &types, move |context, args| natively(context, || binary(op, args[0], args[1])));
        }
        let differs_from_rhai = matches!(op, Binary::Divide | Binary::Modulo | Binary::Power);
        let counts_flags = !op.is_logical();
        let with_flags = [[flag, int], [int, flag], [flag, float], [float, flag], [flag, flag]];
        for types in numbers.iter().filter(|_| differs_from_rhai).chain(with_flags.iter().filter(|_| counts_flags)) {
            bind(module, symbol, types, move |_, args| on_numbers(op, args[0], args[1]).map_err(raise));
            let func = Arc::new(move |_: Option<NativeCallContext>, args: &mut [&mut Dynamic]| -> Outcome {
                *args[0] = on_numbers(op, args[0], args[1]).map_err(raise)?;
                Ok(Dynamic::UNIT)
            });
            let assign = RhaiFunc::Method { func, has_context: false, is_pure: false, is_volatile: false };
            FuncRegistration::new(format!("{symbol}=")).set_into_module_raw(module, types, assign);
        }
    }
    for (symbol, op) in Binary::SYMBOLS.into_iter().filter(|(_, op)| op.compares()) {
        for types in numbers.iter().chain(&[[any, any]]) {
            bind(module, symbol, types, move |context, args| match order(args[0], args[1]) {
                Some(order) => Ok(holds(op, order).into()),
                None => natively(context, || compare(op, args[0], args[1])),
            });
        }
    }
    for (symbol, op) in [("-", Unary::Negate), ("!", Unary::Not)] {
        for &own in &ours[..2] {
            bind(module, symbol, &[own], move |context, args| natively(context, || unary(op, args[0])));
        }
    }
    ours[..2].iter().for_each(|&own| bind(module, "+", &[own], |_, args| Ok(args[0].clone())));
    bind(module, "!", &[flag], |_, args| Ok((args[0].as_bool() == Ok(false)).into()));
}

fn on_numbers(op: Binary, a: &Dynamic, b: &Dynamic) -> Result<Dynamic> {
    let whole = |value: &Dynamic| value.as_int().or_else(|_| value.as_bool().map(i64::from)).ok();
    if let Some((a, b)) = whole(a).zip(whole(b)) {
        return op.operate(a, b).map(Scalar::into_script);
    }
    let float = |value: &Dynamic| value.as_float().unwrap_or_else(|_| whole(value).map_or(f64::NAN, |n| n as f64));
    Ok(op.of_floats(float(a), float(b)).into())
}

/// How two plain values of one kind compare. NaN has no order.
fn order(a: &Dynamic, b: &Dynamic) -> Option<Option<Ordering>> {
    let number = |value: &Dynamic| value.as_float().or_else(|_| value.as_int().map(|whole| whole as f64)).ok();
    if let (Ok(a), Ok(b)) = (a.as_int(), b.as_int()) {
        return Some(a.partial_cmp(&b));
    }
    if let Some((a, b)) = number(a).zip(number(b)) {
        return Some(a.partial_cmp(&b));
    }
    if let (Ok(a), Ok(b)) = (a.as_immutable_string_ref(), b.as_immutable_string_ref()) {
        return Some(a.as_str().partial_cmp(b.as_str()));
    }
    a.as_bool().ok().zip(b.as_bool().ok()).map(|(a, b)| a.partial_cmp(&b))
}

fn holds(op: Binary, order: Option<Ordering>) -> bool {
    match op {
        Binary::Equal => order.is_some_and(Ordering::is_eq),
        Binary::Less => order.is_some_and(Ordering::is_lt),
        Binary::LessOrEqual => order.is_some_and(Ordering::is_le),
        Binary::Greater => order.is_some_and(Ordering::is_gt),
        Binary::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
        _ => !order.is_some_and(Ordering::is_eq),
    }
}

/// Rhai would call unlike values unequal, and neither less than the other, in silence.
fn compare(op: Binary, a: &Dynamic, b: &Dynamic) -> Result<Dynamic> {
    let equality = matches!(op, Binary::Equal | Binary::NotEqual);
    let is_data = |value: &Dynamic| value.is::<Field>() || value.is::<Dataset>() || value.is::<Grouped>();
    let equal = match (scalar_of(a), scalar_of(b)) {
        _ if equality && (a.is_unit() || b.is_unit()) => a.is_unit() && b.is_unit(),
        _ if is_data(a) || is_data(b) => return binary(op, a, b),
        (Some(Scalar::Time(_) | Scalar::Text(_)), Some(Scalar::Time(_) | Scalar::Text(_))) => return binary(op, a, b),
        (Some(Scalar::Bool(_)), Some(_)) if !equality => return Err(chained_comparison()),
        (Some(a), Some(b)) if equality => a.as_f64().is_some() && a.as_f64() == b.as_f64(),
        _ if equality && a.type_id() == b.type_id() => super::show::code(a)? == super::show::code(b)?,
        _ if equality => false,
        _ => bail!("cannot compare {} with {}", kind_of(a), kind_of(b)),
    };
    Ok((equal == (op == Binary::Equal)).into())
}

/// Applies `work` cell by cell: to plain values, to fields, or to each variable of datasets.
pub fn elementwise(args: &[&Dynamic], work: impl Fn(&[Operand]) -> Result<Field>) -> Result<Dynamic> {
    let datasets: Vec<Option<Dataset>> = args.iter().map(|arg| peek(arg)).collect();
    let Some(leader) = datasets.iter().flatten().next() else {
        let mut operands: Vec<Operand> = args.iter().map(|arg| Operand::from_script(arg)).collect::<Result<_>>()?;
        if operands.iter().any(|operand| operand.field().is_some()) {
            return Ok(work(&operands)?.into_script());
        }
        let lead = args.iter().position(|arg| arg.is::<Time>()).unwrap_or(0);
        operands[lead] = operands[lead].clone().into_field().into();
        return Ok(work(&operands)?.item()?.into_script());
    };
    let quantities = |dataset: &Dataset| {
        let kept = dataset.fields().filter(|(_, field)| field.dtype().is_numeric() && !dataset.is_auxiliary(field));
        kept.map(|(name, _)| name.clone()).collect::<std::collections::BTreeSet<_>>()
    };
    if let Some(other) = datasets.iter().flatten().find(|other| quantities(other) != quantities(leader)) {
        bail!("the datasets have different variables: {} against {}", listing(leader.names()), listing(other.names()));
    }
    let each = |field: &Field| {
        let operand = |(arg, dataset): (&&Dynamic, &Option<Dataset>)| match dataset {
            Some(dataset) => dataset.field(field.name().unwrap_or_default()).map(Operand::from),
            None => Operand::from_script(arg),
        };
        work(&args.iter().zip(&datasets).map(operand).collect::<Result<Vec<_>>>()?)
    };
    Ok(Data::Dataset(leader.clone()).each(each)?.into_script())
}

pub fn unary(op: Unary, value: &Dynamic) -> Result<Dynamic> {
    elementwise(&[value], |operands| operands[0].clone().into_field().unary(op))
}

pub fn binary(op: Binary, a: &Dynamic, b: &Dynamic) -> Result<Dynamic> {
    match (peek::<Grouped>(a), peek::<Grouped>(b)) {
        (Some(grouped), None) => binary(op, &grouped.data.clone().into_script(), &spread(&grouped, b)?),
        // The grouped side leads the order of dimensions, as in xarray.
        (None, Some(grouped)) => {
            let result = Data::from_script(&binary(op, &spread(&grouped, a)?, &grouped.data.clone().into_script())?)?;
            let dims: Vec<_> = crate::field::Labelled::sizes(&grouped.data).into_keys().collect();
            Ok(crate::field::Labelled::transpose(&result, &dims)?.into_script())
        }
        _ => elementwise(&[a, b], |operands| compute::binary(op, operands[0].clone(), operands[1].clone())),
    }
}

/// `per_group` laid along the dimension that was split.
fn spread(grouped: &Grouped, per_group: &Dynamic) -> Result<Dynamic> {
    let Split::Groups(grouping) = &*grouped.by else {
        return Err(error!("only groupby() and resample() take arithmetic").help("reduce first, as with mean()"));
    };
    if scalar_of(per_group).is_some() {
        return Ok(per_group.clone());
    }
    let dims = grouping.result_dims();
    match Data::from_script(per_group)? {
        Data::Field(field) => Ok(grouping.spread(&grouped.data, &field)?.into_script()),
        dataset => Ok(dataset.along(&dims, |field, _| grouping.spread(&grouped.data, field))?.into_script()),
    }
}
