//! From the cells of an input to the values that a function is given.

use std::ops::Range;
use std::rc::Rc;

use super::column::{Column, Operand, passing};
use super::mask::Mask;
use super::meter::{make_room, tick};
use super::program::Constant;
use super::value::{Array, Value};
use crate::array::index::cells;
use crate::array::time::NOT_A_TIME;
use crate::array::{DType, Scalar, Values};
use crate::base::Result;
use crate::kernel::Float;

/// One input: item by item, and in each item lane by lane. With one lane, it is the same for all.
pub struct Argument {
    pub values: Values,
    /// That of the nested arrays that it arrives as.
    pub shape: Vec<usize>,
    /// That of its cells. Whole numbers and flags are held as floats if they have been padded with missing values.
    pub dtype: DType,
}

impl Argument {
    pub(super) fn lanes(&self) -> usize {
        self.values.shape()[1]
    }

    /// Its value in `lanes`, which are those of `on`.
    pub(super) fn in_batch(&self, lanes: &Range<usize>, on: &Mask) -> Result<Value> {
        if self.lanes() == 1 { self.value(&(0..1), &Mask::first(1)) } else { self.value(lanes, on) }
    }

    pub(super) fn value(&self, lanes: &Range<usize>, on: &Mask) -> Result<Value> {
        match (&self.shape[..], self.dtype) {
            (&[len], DType::F32) if lanes.len() > 1 => Ok(self.series::<f32>(len, lanes.clone(), on.width)),
            (&[len], DType::F64) if lanes.len() > 1 => Ok(self.series::<f64>(len, lanes.clone(), on.width)),
            _ => self.nested(&self.shape, &mut 0, lanes, on),
        }
    }

    fn series<T: Float>(&self, len: usize, lanes: Range<usize>, width: usize) -> Value {
        let values = self.values.clone();
        let stride = self.lanes();
        let load = move |item: usize| floats::<T>(&values.cells()[item * stride..][lanes.clone()], width);
        Value::Array(Rc::new(Array::of_input(len, Rc::new(load), 4 * len)))
    }

    fn nested(&self, shape: &[usize], next: &mut usize, lanes: &Range<usize>, on: &Mask) -> Result<Value> {
        let Some((&len, inner)) = shape.split_first() else {
            let start = *next * self.lanes() + lanes.start;
            *next += 1;
            tick(1)?;
            return self.item(start..start + lanes.len(), on);
        };
        make_room::<Value>(len)?;
        let mut items = Vec::with_capacity(len);
        for _ in 0..len {
            items.push(self.nested(inner, next, lanes, on)?);
        }
        Ok(items.into())
    }

    fn item(&self, cells: Range<usize>, on: &Mask) -> Result<Value> {
        let values = &self.values;
        let copied = || Column::map(on.width, &values.cells::<i64>()[cells.clone()], |n| n);
        Ok(match values.dtype() {
            _ if cells.len() == 1 => self.get(cells.start).into(),
            DType::F64 if self.dtype != DType::F64 => {
                self.unpadded(floats::<f64>(&values.cells()[cells], on.width), on)?
            }
            DType::F32 => floats::<f32>(&values.cells()[cells], on.width),
            DType::F64 => floats::<f64>(&values.cells()[cells], on.width),
            DType::Int => Value::Ints(copied()),
            DType::Bool => Value::flags(on.filter(|lane| values.cells()[cells.start + lane]), on),
            DType::Time(calendar) if !values.cells()[cells.clone()].contains(&NOT_A_TIME) => {
                Value::Times(copied(), calendar)
            }
            _ => Value::by_lane(on, |lane| Ok(values.get(cells.start + lane).into()))?,
        })
    }

    fn get(&self, offset: usize) -> Scalar {
        match (self.values.get(offset), self.dtype) {
            (Scalar::Float(x), DType::Int) if !x.is_nan() => Scalar::Int(x as i64),
            (Scalar::Float(x), DType::Bool) if !x.is_nan() => Scalar::Bool(x != 0.0),
            (cell, _) => cell,
        }
    }

    /// The same as `get`, for a column.
    fn unpadded(&self, padded: Value, on: &Mask) -> Result<Value> {
        let Some(floats @ Operand::Each(cells)) = padded.floats() else { return Ok(padded) };
        let mut value = match self.dtype {
            DType::Bool => Value::flags(passing(on, floats, Operand::Same(0.0), |x, zero| x != zero), on),
            _ => Value::Ints(Column::map(on.width, cells, |x| x as i64)),
        };
        let missing = passing(on, floats, Operand::Same(0.0), |x, _| x.is_nan());
        if !missing.is_empty() {
            value.put(&missing, &Value::Float(f64::NAN))?;
        }
        Ok(value)
    }

    pub(super) fn constant(&self, lane: usize) -> Result<Constant> {
        fn nest(shape: &[usize], cells: &mut impl Iterator<Item = Scalar>) -> Constant {
            match shape.split_first() {
                Some((&len, inner)) => Constant::Array((0..len).map(|_| nest(inner, cells)).collect()),
                None => cells.next().map_or(Constant::Unit, Constant::from),
            }
        }
        make_room::<Constant>(cells(&self.shape))?;
        let lane = lane.min(self.lanes() - 1);
        Ok(nest(&self.shape, &mut (0..).map(|item| self.get(item * self.lanes() + lane))))
    }

    /// For each lane, the items that are not missing.
    pub(super) fn present(&self) -> Vec<usize> {
        fn count<T: Copy>(counts: &mut [usize], cells: &[T], is_present: impl Fn(T) -> bool) {
            for item in cells.chunks(counts.len()) {
                counts.iter_mut().zip(item).for_each(|(count, cell)| *count += usize::from(is_present(*cell)));
            }
        }
        let mut counts = vec![0; self.lanes()];
        match self.values.dtype() {
            DType::F32 => count(&mut counts, self.values.cells(), |x: f32| !x.is_nan()),
            DType::F64 => count(&mut counts, self.values.cells(), |x: f64| !x.is_nan()),
            DType::Time(_) => count(&mut counts, self.values.cells(), |micros: i64| micros != NOT_A_TIME),
            _ => counts.fill(cells(&self.shape)),
        }
        counts
    }
}

fn floats<T: Float>(cells: &[T], width: usize) -> Value {
    Value::Floats(Column::map(width, cells, T::widen))
}
