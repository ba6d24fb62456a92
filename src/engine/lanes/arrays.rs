//! Rhai's methods that change an array. Each lane has its own length.

use super::column::{Operand, passing};
use super::faults::mismatch;
use super::mask::Mask;
use super::meter::{make_room, tick};
use super::program::{Edit, Pair};
use super::reach::{Reach, each_part};
use super::series;
use super::value::{Array, Merged, Value, position};
use crate::base::Result;
use crate::kernel::Binary;

/// Makes `edit` to the array `target`, and adds what that gives to `result`.
pub fn edit(target: &mut Value, reach: Reach, edit: Edit, arguments: &[Value], result: &mut Merged) -> Result<()> {
    let Value::Array(array) = target else {
        if let Value::Mixed(_) = target {
            return each_part(target, reach, &mut |part, reach| self::edit(part, reach, edit, arguments, result));
        }
        return target.array(edit.name()).map(drop);
    };
    let array = Array::to_change(array)?;
    match edit {
        Edit::Push => push(array, reach, &arguments[0]),
        Edit::Append => append(array, reach, &arguments[0]),
        Edit::Pop => result.add(reach.on, pop(array, reach)?),
        Edit::Sort { descending } => series::sort(array, reach, descending),
        _ => {
            let len = array.len.clone();
            let number = arguments.first().unwrap_or(&Value::Int(0));
            each_alike(reach.on, [&len, number], |on, [len, number]| {
                let item = arguments.get(1).unwrap_or(&Value::Unit);
                let reach = Reach { on, is_all: reach.is_all && on == reach.on };
                result.add(on, rearrange(array, reach, len as usize, |items| apply(edit, items, number, item))?)
            })
        }
    }
}

/// Calls `work` for each set of lanes that agree on all of `numbers`.
fn each_alike<const N: usize>(
    on: &Mask,
    numbers: [&Value; N],
    mut work: impl FnMut(&Mask, [i64; N]) -> Result<()>,
) -> Result<()> {
    let mut left = *on;
    while let Some(lane) = left.lanes().next() {
        let mut alike = left;
        let mut shared = [0; N];
        for (shared, number) in shared.iter_mut().zip(numbers) {
            if let Some((_, other)) = number.parts(on).find(|(_, part)| part.ints().is_none()) {
                return Err(mismatch("i64", other.kind().name()));
            }
            let each = number.within(on).ints().unwrap_or(Operand::Same(0));
            *shared = each.at(lane);
            alike = passing(&alike, each, Operand::Same(*shared), |a, b| a == b);
        }
        work(&alike, shared)?;
        left = left - alike;
    }
    Ok(())
}

/// Has `work` change the items of lanes that all have the length `len`.
fn rearrange(
    array: &mut Array,
    reach: Reach,
    len: usize,
    work: impl FnOnce(&mut Vec<Value>) -> Result<Value>,
) -> Result<Value> {
    if reach.is_all {
        tick(len)?;
        array.items_mut().truncate(len);
        let result = work(array.items_mut())?;
        array.len = Value::Int(array.items().len() as i64);
        return Ok(result);
    }
    make_room::<Value>(len)?;
    let mut items = array.items()[..len].to_vec();
    let result = work(&mut items)?;
    array.put(reach.on, &Array::new(items))?;
    Ok(result)
}

/// A negative one counts from the end, and one that is out of bounds is the nearest end.
fn nearest_position(index: i64, len: usize) -> usize {
    position(index, len).unwrap_or(if index < 0 { 0 } else { len })
}

fn apply(edit: Edit, items: &mut Vec<Value>, number: i64, item: &Value) -> Result<Value> {
    let count = usize::try_from(number).unwrap_or(0);
    match edit {
        Edit::Pad if count > items.len() => {
            make_room::<Value>(count - items.len())?;
            items.resize(count, item.clone());
        }
        Edit::Insert => items.insert(nearest_position(number, items.len()), item.clone()),
        Edit::Remove => return Ok(position(number, items.len()).map(|at| items.remove(at)).unwrap_or_default()),
        Edit::Truncate => items.truncate(count),
        Edit::Reverse => items.reverse(),
        _ => {}
    }
    Ok(Value::Unit)
}

#[inline]
fn grow(items: &mut Vec<Value>, item: &Value) -> Result<()> {
    if items.len() == items.capacity() {
        make_room::<Value>(items.len())?;
    }
    items.push(item.clone());
    Ok(())
}

#[inline]
pub fn push(array: &mut Array, reach: Reach, item: &Value) -> Result<()> {
    if let Some(len) = array.same_len(reach.on) {
        match array.items_mut().get_mut(len) {
            Some(place) => reach.set(place, item.clone())?,
            None => grow(array.items_mut(), item)?,
        }
        return reach.set(&mut array.len, Value::Int(len as i64 + 1));
    }
    let Value::Ints(mut column) = std::mem::take(&mut array.len) else { return Ok(()) };
    let lens = column.lanes_mut::<i64>();
    let items = array.items_mut();
    for lane in reach.on.lanes() {
        match items.get_mut(lens[lane] as usize) {
            Some(place) => place.put_lane(reach.on, lane, item)?,
            None => grow(items, item)?,
        }
        lens[lane] += 1;
    }
    array.len = Value::Ints(column);
    Ok(())
}

fn pop(array: &mut Array, reach: Reach) -> Result<Value> {
    let last = |len: usize| len.checked_sub(1).map_or(&Value::Unit, |at| &array.items()[at]);
    let (item, shorter) = match array.same_len(reach.on) {
        Some(len) => (last(len).clone(), Value::Int(len.saturating_sub(1) as i64)),
        None => {
            let item = Value::by_lane(reach.on, |lane| Ok(last(array.len_at(lane)).lane(lane)))?;
            (item, Value::by_lane(reach.on, |lane| Ok(Value::Int(array.len_at(lane).saturating_sub(1) as i64)))?)
        }
    };
    reach.set(&mut array.len, shorter)?;
    Ok(item)
}

fn append(array: &mut Array, reach: Reach, more: &Value) -> Result<()> {
    for (own, more) in more.parts(reach.on) {
        let more = more.array("append")?;
        for (nth, item) in more.used(&own).iter().enumerate() {
            tick(1)?;
            let on = passing(&own, more.lens(), Operand::Same(nth as i64), |len, nth| nth < len);
            push(array, Reach { on: &on, is_all: reach.is_all && on == *reach.on }, item)?;
        }
    }
    Ok(())
}

pub fn joined(first: &Value, second: &Value, on: &Mask) -> Result<Value> {
    let mut both = first.clone();
    edit(&mut both, Reach { on, is_all: true }, Edit::Append, std::slice::from_ref(second), &mut Merged::default())?;
    Ok(both)
}

/// Whether `+=` adds items to `target`, and not numbers.
pub fn is_extended(target: &Value, op: Pair, on: &Mask) -> bool {
    op == Pair::Operator(Binary::Add) && matches!(target.within(on), Value::Array(_))
}

/// Rhai's `+=` on an array, which takes one item or an array of them.
pub fn extend(target: &mut Value, reach: Reach, more: &Value) -> Result<()> {
    more.parts(reach.on).try_for_each(|(on, more)| {
        let how = if let Value::Array(_) = more { Edit::Append } else { Edit::Push };
        let reach = Reach { on: &on, is_all: reach.is_all && on == *reach.on };
        edit(target, reach, how, std::slice::from_ref(more), &mut Merged::default())
    })
}

/// The positions that Rhai's `extract` takes of an array of `len` items.
pub fn extracted(len: usize, start: i64, count: i64) -> std::ops::Range<usize> {
    let start = nearest_position(start, len);
    start..len.min(start.saturating_add(usize::try_from(count).unwrap_or(0)))
}

pub fn extract(source: &Value, start: &Value, count: &Value, on: &Mask) -> Result<Value> {
    source.by_kind(on, |source, on| {
        let array = source.array("extract")?;
        let mut result = Merged::default();
        each_alike(on, [&array.len, start, count], |on, [len, start, count]| {
            let items = &array.items()[extracted(len as usize, start, count)];
            make_room::<Value>(items.len())?;
            result.add(on, items.to_vec().into())
        })?;
        Ok(result.finish())
    })
}
