//! Reading and changing what lies inside arrays and maps. Every index is checked.

use std::rc::Rc;

use super::arithmetic;
use super::column::{Column, Operand, passing};
use super::faults::{mismatch, no_key, out_of_bounds, with_keys};
use super::mask::Mask;
use super::program::Key;
use super::reach::{Change, Reach, each_part};
use super::value::{Array, Kind, Value, entry, look_up, position};
use crate::base::{Error, Result, error};

/// Keys, and the values of those among them that are indexes.
#[derive(Clone, Copy)]
pub struct Path<'a> {
    pub keys: &'a [Key],
    pub indexes: &'a [Value],
}

impl<'a> Path<'a> {
    fn rest(self) -> Self {
        let used = usize::from(matches!(self.keys[0], Key::Index(_)));
        Self { keys: &self.keys[1..], indexes: &self.indexes[used..] }
    }
}

fn refusal(value: &Value, key: &Key) -> Error {
    match key {
        Key::Index(_) => error!("a value of type {} has no items", value.kind().name())
            .help("an input is an array if it has the `dims` that apply() is given"),
        Key::Name { name, .. } => error!("a value of type {} has no `{name}`", value.kind().name()),
    }
}

#[inline]
fn position_in_lane(array: &Array, index: &Value, lane: usize) -> Result<usize> {
    let index = index.holding(lane);
    let index = index.ints().ok_or_else(|| mismatch("i64", index.kind().name()))?.at(lane);
    position(index, array.len_at(lane)).ok_or_else(|| out_of_bounds(index, array.len_at(lane)))
}

/// The position that all of the lanes `on` mean, if there is one and it is within bounds.
#[inline]
fn same_position(array: &Array, index: &Value, on: &Mask) -> Option<usize> {
    let index = index.same_int(on)?;
    match array.lens() {
        lens @ Operand::Each(_) if index >= 0 => {
            passing(on, lens, Operand::Same(index), |len, index| len <= index).is_empty().then_some(index as usize)
        }
        _ => position(index, array.same_len(on)?),
    }
}

pub fn read(mut value: &Value, mut path: Path, on: &Mask) -> Result<Value> {
    while let Some(key) = path.keys.first() {
        value = match (value.within(on), key) {
            (mixed @ Value::Mixed(_), _) => return mixed.by_kind(on, |part, own| read(part, path, own)),
            (Value::Array(array), Key::Index(_)) => match same_position(array, &path.indexes[0], on) {
                Some(position) if let Some(item) = array.load(position) => {
                    return if path.keys.len() == 1 { Ok(item) } else { read(&item, path.rest(), on) };
                }
                Some(position) => &array.items()[position],
                None => return gather(array, path, on),
            },
            (Value::Map(entries), Key::Name { name, .. }) => {
                let item = look_up(entries, name);
                if item.parts(on).any(|(_, part)| part.kind() == Kind::Absent) {
                    let keys = entries.iter().filter(|(key, item)| key != name && item.kind() != Kind::Absent);
                    return Err(with_keys(no_key(name), keys.map(|(key, _)| key)));
                }
                item
            }
            (other, Key::Name { otherwise: Some(property), .. }) => {
                return read(&arithmetic::single(*property, other, on)?, path.rest(), on);
            }
            (other, _) => return Err(refusal(other, key)),
        };
        path = path.rest();
    }
    Ok(value.clone())
}

/// Reads where the lanes mean different positions.
fn gather(array: &Array, path: Path, on: &Mask) -> Result<Value> {
    let index = &path.indexes[0];
    if let (Some(indexes), [_]) = (index.within(on).ints(), path.keys) {
        let item = |lane: usize| Some(array.items()[position(indexes.at(lane), array.len_at(lane))?].holding(lane));
        let found = match item(on.leader()).map(Value::kind) {
            Some(Kind::Float) => {
                Column::unless_lacking(on, |lane| Some(item(lane)?.floats()?.at(lane))).map(Value::Floats)
            }
            Some(Kind::Int) => Column::unless_lacking(on, |lane| Some(item(lane)?.ints()?.at(lane))).map(Value::Ints),
            _ => None,
        };
        if let Some(found) = found {
            return Ok(found);
        }
    }
    Value::by_lane(on, |lane| {
        let item = &array.items()[position_in_lane(array, index, lane)?];
        Ok(read(item, path.rest(), &on.only(lane))?.lane(lane))
    })
}

/// Has `act` change what lies at `path`: once, or for each lane where they mean different places.
pub fn change(value: &mut Value, path: Path, reach: Reach, act: &mut Change) -> Result<()> {
    let Some(key) = path.keys.first() else { return act(value, reach) };
    match (&mut *value, key) {
        (Value::Mixed(_), _) => each_part(value, reach, &mut |part, reach| change(part, path, reach, act)),
        (Value::Map(entries), Key::Name { name, .. }) => match entry(Rc::make_mut(entries), name) {
            Value::Absent if path.keys.len() > 1 => Err(no_key(name)),
            item => change(item, path.rest(), reach, act),
        },
        (Value::Array(array), Key::Index(_)) => {
            let array = Array::to_change(array)?;
            let index = &path.indexes[0];
            if let Some(position) = same_position(array, index, reach.on) {
                return change(&mut array.items_mut()[position], path.rest(), reach, act);
            }
            reach.on.lanes().try_for_each(|lane| {
                let position = position_in_lane(array, index, lane)?;
                change(
                    &mut array.items_mut()[position],
                    path.rest(),
                    Reach { on: &reach.on.only(lane), is_all: false },
                    act,
                )
            })
        }
        _ => Err(refusal(value, key)),
    }
}

pub fn write(value: &mut Value, path: Path, reach: Reach, new: &Value) -> Result<()> {
    if let (Value::Array(array), [Key::Index(_)], [index @ Value::Ints(_)]) = (&mut *value, path.keys, path.indexes)
        && index.same_int(reach.on).is_none()
    {
        let array = Array::to_change(array)?;
        return reach.on.lanes().try_for_each(|lane| {
            let position = position_in_lane(array, index, lane)?;
            array.items_mut()[position].put_lane(reach.on, lane, new)
        });
    }
    change(value, path, reach, &mut |place, reach| reach.set(place, new.clone()))
}
