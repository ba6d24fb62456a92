//! From what a function returns to the cells of fields.

use serde::{Deserialize, Serialize};

use super::arithmetic::as_floats;
use super::column::{self, Operand};
use super::mask::Mask;
use super::program::Name;
use super::types::Type;
use super::value::{Value, look_up};
use crate::array::index::cells;
use crate::array::time::NOT_A_TIME;
use crate::array::{DType, Values};
use crate::base::{Error, Result, Within, bail, budget, error};
use crate::kernel::number::to_int;

/// One field that a function gives. `Len` is that of its arrays, outermost first.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part<Len = usize> {
    /// Its key, if the function gives a map.
    pub key: Option<Name>,
    pub dtype: DType,
    pub lens: Vec<Len>,
}

impl Part {
    pub fn is_scalar(&self) -> bool {
        self.lens.is_empty()
    }
}

/// The same, where a length may not be known yet.
pub type Outline = Part<Option<usize>>;

pub fn outlines(result: &Type) -> Result<Vec<Outline>> {
    let Some(entries) = result.map.as_ref().filter(|_| result.array.is_none()) else {
        return Ok(vec![outline(None, result, false)?]);
    };
    if entries.is_empty() {
        bail!("the function gives an empty map");
    }
    let part = |(key, entry): (&Name, _)| outline(Some(key), entry, result.has_plain()).within(|| format!("`{key}`"));
    entries.iter().map(part).collect()
}

fn outline(key: Option<&Name>, mut found: &Type, mut may_be_missing: bool) -> Result<Outline> {
    let mut lens = Vec::new();
    loop {
        may_be_missing |= found.unit || found.absent || found.float;
        if let Some(what) = found.other.as_deref().or(found.map.as_ref().map(|_| "a map inside an array or a map")) {
            return Err(error!("the function gives {what}").help("give numbers, arrays of them, or one map of those"));
        }
        let Some(array) = &found.array else { break };
        lens.push(array.1);
        found = &array.0;
    }
    let dtype = match found.times.first() {
        Some(calendar) => DType::Time(*calendar),
        None if may_be_missing => DType::F64,
        None if found.int.is_some() => DType::Int,
        None if found.flag => DType::Bool,
        None => DType::F64,
    };
    Ok(Part { key: key.cloned(), dtype, lens })
}

enum Store {
    F64(Vec<f64>),
    F32(Vec<f32>),
    Int(Vec<i64>),
    Bool(Vec<bool>),
}

/// The cells of a part, item by item, and in each item lane by lane.
pub struct Results<'a> {
    part: &'a Part,
    lanes: usize,
    store: Store,
}

impl<'a> Results<'a> {
    pub fn new(part: &'a Part, lanes: usize) -> Result<Self> {
        let count = cells(&part.lens).saturating_mul(lanes);
        budget::reserve(count.saturating_mul(part.dtype.size()))?;
        let store = match part.dtype {
            DType::F32 => Store::F32(vec![f32::NAN; count]),
            DType::Int => Store::Int(vec![0; count]),
            DType::Time(_) => Store::Int(vec![NOT_A_TIME; count]),
            DType::Bool => Store::Bool(vec![false; count]),
            _ => Store::F64(vec![f64::NAN; count]),
        };
        Ok(Self { part, lanes, store })
    }

    /// Takes its share of `result` in the lanes `on` of a batch that begins at lane `start`.
    pub fn add(&mut self, result: &Value, on: &Mask, start: usize) -> Result<()> {
        let Some(key) = &self.part.key else { return self.write(result, on, &self.part.lens, start) };
        for (own, result) in result.parts(on) {
            let entry = match result {
                Value::Map(entries) => look_up(entries, key),
                _ if is_missing(result, &own) => result,
                _ => return Err(unlike("a map", result)),
            };
            self.write(entry, &own, &self.part.lens, start).within(|| format!("`{key}`"))?;
        }
        Ok(())
    }

    /// The same, where `value` is its own, and no map.
    pub fn add_own(&mut self, value: &Value, on: &Mask, start: usize) -> Result<()> {
        if on.is_empty() { Ok(()) } else { self.write(value, on, &self.part.lens, start) }
    }

    fn write(&mut self, value: &Value, on: &Mask, lens: &[usize], offset: usize) -> Result<()> {
        let Some((&len, inner)) = lens.split_first() else { return self.write_cells(value.within(on), on, offset) };
        for (own, value) in value.parts(on) {
            let items = match value {
                Value::Array(array) if array.same_len(&own) == Some(len) => &array.items()[..len],
                Value::Array(array) => return Err(wrong_length(array.len_at(own.leader()), len)),
                _ if is_missing(value, &own) => &[],
                _ => return Err(unlike("an array", value)),
            };
            for nth in 0..len {
                self.write(items.get(nth).unwrap_or(value), &own, inner, offset + nth * cells(inner) * self.lanes)?;
            }
        }
        Ok(())
    }

    fn write_cells(&mut self, value: &Value, on: &Mask, offset: usize) -> Result<()> {
        let count = on.count();
        let is_dense = count > 1 && *on == Mask { width: on.width, ..Mask::first(count) };
        let floats = as_floats(value, on).filter(|_| is_dense && self.part.dtype.is_float());
        match (&mut self.store, floats.as_ref().and_then(Value::floats)) {
            (Store::F64(cells), Some(Operand::Each(new))) => cells[offset..][..count].copy_from_slice(&new[..count]),
            (Store::F32(cells), Some(Operand::Each(new))) => {
                column::map(&mut cells[offset..][..count], new, |x| x as f32)
            }
            _ => return on.lanes().try_for_each(|lane| self.write_cell(&value.lane(lane), offset + lane)),
        }
        Ok(())
    }

    #[inline]
    fn write_cell(&mut self, value: &Value, at: usize) -> Result<()> {
        let dtype = self.part.dtype;
        let number = match (value, dtype) {
            (Value::Unit | Value::Absent, _) => f64::NAN,
            (Value::Float(x), _) if x.is_nan() || dtype.is_numeric() => *x,
            (Value::Int(n), _) if dtype.is_numeric() => *n as f64,
            (Value::Flag(flag), _) if dtype.is_numeric() => f64::from(*flag),
            (Value::Time(_, own), DType::Time(calendar)) if own.shared_with(calendar).is_ok() => 0.0,
            _ => return Err(unlike(if dtype.is_numeric() { "a number" } else { "a time" }, value)),
        };
        match (&mut self.store, value) {
            (Store::F64(cells), _) => cells[at] = number,
            (Store::F32(cells), _) => cells[at] = number as f32,
            (Store::Int(cells), Value::Int(n) | Value::Time(n, _)) => cells[at] = *n,
            (Store::Int(cells), _) if !dtype.is_numeric() => cells[at] = NOT_A_TIME,
            (Store::Int(cells), _) if !number.is_nan() => cells[at] = to_int(number)?,
            (Store::Bool(cells), _) if number == 0.0 || number == 1.0 => cells[at] = number == 1.0,
            _ => {
                let error = error!("the function gives {number:?}, which a field of {dtype} cannot hold");
                return Err(error.help("pass #{dtype: \"float64\"}"));
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Values {
        let shape = [cells(&self.part.lens), self.lanes];
        match (self.store, self.part.dtype) {
            (Store::Int(micros), DType::Time(calendar)) => Values::times(&shape, micros, calendar),
            (Store::Int(cells), _) => Values::new(&shape, cells),
            (Store::F64(cells), _) => Values::new(&shape, cells),
            (Store::F32(cells), _) => Values::new(&shape, cells),
            (Store::Bool(cells), _) => Values::new(&shape, cells),
        }
    }
}

/// Either `()` or NaN stands for a whole array or map that is missing.
pub fn is_missing(value: &Value, on: &Mask) -> bool {
    let is_nan = |floats: Operand<f64>| on.lanes().all(|lane| floats.at(lane).is_nan());
    matches!(value, Value::Unit | Value::Absent) || value.floats().is_some_and(is_nan)
}

/// Refuses a key that no part has, which would be lost.
pub fn check_keys(result: &Value, parts: &[Part]) -> Result<()> {
    let Value::Map(entries) = result else { return Ok(()) };
    match entries.iter().find(|(key, _)| parts[0].key.is_some() && parts.iter().all(|it| it.key.as_ref() != Some(key)))
    {
        Some((key, _)) => Err(error!("the function gives `{key}` here, and did not for its first cell")
            .help("give every key each time, with () for a missing value")),
        None => Ok(()),
    }
}

fn unlike(wanted: &str, found: &Value) -> Error {
    error!("the function gives {} here, and {wanted} for other cells", found.kind().name())
        .help("give the same kind of value each time, or () for a missing one")
}

pub fn wrong_length(found: usize, wanted: usize) -> Error {
    error!("the function gives an array of length {found}, where one of {wanted} is expected")
        .help("an array as long as the input keeps its dimension; one of another length needs #{dim: \"name\"}, and that length in every cell")
}
