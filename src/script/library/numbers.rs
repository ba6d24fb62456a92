//! The same functions for plain numbers and arrays, which need no field and so are far quicker.

use std::ops::{Range, RangeInclusive};

use rhai::{Array, Dynamic, FuncRegistration, Module};

use super::{BINARY, UNARY};
use crate::base::Result;
use crate::convert::{IntoScript, scalar_of};
use crate::errors::{Outcome, raise};
use crate::field::Scalar;
use crate::kernel::number::{sort_key, to_int};
use crate::kernel::{Binary, Unary};
use crate::lanes::extracted;
use crate::lanes::faults::unsortable;

fn given(result: Result<Scalar>) -> Outcome {
    result.map(Scalar::into_script).map_err(raise)
}

/// Rhai prefers exact types, so these come before the functions of the same names that take anything.
pub fn register(module: &mut Module) {
    use Scalar::{Float, Int};
    let named = FuncRegistration::new;
    for (name, op) in UNARY.into_iter().chain([("round", Unary::Round(0))]) {
        named(name).set_into_module(module, move |x: f64| given(op.of(&Float(x))));
        named(name).set_into_module(module, move |n: i64| given(op.of(&Int(n))));
    }
    let extremes = [("min", Binary::Minimum), ("max", Binary::Maximum)];
    for (name, op) in BINARY.into_iter().chain(extremes).filter(|(_, op)| !op.is_logical()) {
        named(name).set_into_module(module, move |a: f64, b: f64| given(op.of(&Float(a), &Float(b))));
        named(name).set_into_module(module, move |a: f64, b: i64| given(op.of(&Float(a), &Int(b))));
        named(name).set_into_module(module, move |a: i64, b: f64| given(op.of(&Int(a), &Float(b))));
        named(name).set_into_module(module, move |a: i64, b: i64| given(op.of(&Int(a), &Int(b))));
    }
    register_extract(module);
    // Rhai's own make 0 of NaN, and leave an array that holds one in any order.
    named("to_int").set_into_module(module, |x: f64| to_int(x).map_err(raise));
    for (in_place, copy, descending) in [("sort", "order", false), ("sort_desc", "order_desc", true)] {
        named(in_place).with_purity(false).set_into_module(module, move |items: &mut Array| sort(items, descending));
        named(copy).set_into_module(module, move |mut items: Array| sort(&mut items, descending).map(|()| items));
    }
}

/// Rhai's own refuses a constant, and so a table that a function has captured.
fn register_extract(module: &mut Module) {
    fn extract(items: &Array, start: i64, count: i64) -> Array {
        items[extracted(items.len(), start, count)].to_vec()
    }
    let between = |items: &Array, from: i64, to: i64| extract(items, from.max(0), to.max(0) - from.max(0));
    let named = || FuncRegistration::new("extract");
    named().set_into_module(module, |items: &mut Array, start: i64, count: i64| extract(items, start, count));
    named().set_into_module(module, |items: &mut Array, start: i64| extract(items, start, i64::MAX));
    named().set_into_module(module, move |items: &mut Array, range: Range<i64>| between(items, range.start, range.end));
    named().set_into_module(module, move |items: &mut Array, range: RangeInclusive<i64>| {
        between(items, *range.start(), range.end().saturating_add(1))
    });
}

fn sort(items: &mut Array, descending: bool) -> Outcome<()> {
    let is_alike = items.iter().all(|item| item.type_id() == items[0].type_id());
    let is_plain = |item: &Dynamic| item.is_unit() || scalar_of(item).is_some();
    let are_numbers = items.iter().all(|item| item.is_int() || item.is_float());
    if items.len() > 1 && !are_numbers && !(is_alike && is_plain(&items[0])) {
        return Err(raise(unsortable()));
    }
    if items.first().is_some_and(|item| item.is_string() || item.is_char()) {
        items.sort_by_cached_key(Dynamic::to_string);
        if descending {
            items.reverse();
        }
        return Ok(());
    }
    items.sort_by_cached_key(|item| scalar_of(item).map(|item| sort_key(&item, is_alike, descending)));
    Ok(())
}
