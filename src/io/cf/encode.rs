//! Values to stored cells. Whatever would not read back as it was written is refused.

use std::sync::Arc;

use super::coding::as_f64;
use super::{Coding, TimeUnits};
use crate::array::time::{DAY, NOT_A_TIME, Time};
use crate::base::{Error, Result, bail, error};
use crate::field::{Attr, DType, Values, Variable, Variables};
use crate::raw::{Stored, with_stored};

/// A block as it is stored, in C order.
#[derive(Clone, Debug, PartialEq)]
pub enum Encoded {
    /// In this machine's byte order.
    Bytes(Vec<u8>),
    Texts(Vec<Arc<str>>),
}

fn bytes_of<T: bytemuck::NoUninit>(cells: &[T]) -> Encoded {
    Encoded::Bytes(bytemuck::cast_slice(cells).to_vec())
}

impl Coding {
    /// The plainest coding that holds any value of `dtype`: NaN for missing, and times in microseconds.
    pub fn holding(dtype: DType) -> Self {
        let floats = |stored| Self { missing: vec![Attr::Float(f64::NAN)], ..Self::bare(stored) };
        match dtype {
            DType::Bool => Self::bare(Stored::Bool),
            DType::Int => Self::bare(Stored::I64),
            DType::F32 => floats(Stored::F32),
            DType::F64 => floats(Stored::F64),
            DType::Time(calendar) => Self::of_times(TimeUnits::since_1970(1, calendar), Stored::I64),
            DType::Text => Self::bare(Stored::Text),
        }
    }

    pub fn of_times(units: TimeUnits, stored: Stored) -> Self {
        Self { time: Some(units), ..Self::bare(stored) }
    }

    /// A coding that holds all of `times`, which share a calendar: the one that the first was read
    /// with if that will do, and else the longest steps that count them exactly.
    pub fn fitting_times(times: &[&Variable]) -> Result<Self> {
        let loaded: Vec<Values> = times.iter().map(|each| each.data.load_superset()).collect::<Result<_>>()?;
        let Some(DType::Time(calendar)) = loaded.first().map(Values::dtype) else { bail!("expected times") };
        let holds_all = |coding: &Self| {
            let is_same = coding.time.is_some_and(|units| units.is_portable() && units.calendar() == calendar);
            is_same && loaded.iter().all(|values| coding.encode(values).is_ok())
        };
        if let Some(coding) = Self::as_read(times[0]).filter(holds_all) {
            return Ok(coding);
        }
        let all: Vec<i64> = loaded.iter().flat_map(|values| values.cells::<i64>()).copied().collect();
        let mut coding = Self::of_times(TimeUnits::fitting(&all, calendar, DAY), Stored::I64);
        coding.missing.extend(all.contains(&NOT_A_TIME).then_some(Attr::Int(i64::MIN)));
        Ok(coding)
    }

    /// How a new file stores `name`, one of `variables`. Values are written as they are, never
    /// packed again. A time shares its units with its bounds, and labels have no fill value.
    pub fn for_new_file(name: &str, variables: &Variables) -> Result<Self> {
        let variable = &variables[name];
        let is_labels = matches!(&*variable.dims, [only] if **only == *name);
        let parent = variables.values().find(|each| each.text_attr("bounds") == Some(name));
        if !matches!(variable.dtype(), DType::Time(_)) {
            let coding = Self::holding(variable.dtype());
            return Ok(if is_labels || parent.is_some() { Self { missing: Vec::new(), ..coding } } else { coding });
        }
        let time = parent.filter(|parent| parent.dtype() == variable.dtype()).unwrap_or(variable);
        let bounds = time.text_attr("bounds").and_then(|bounds| variables.get(bounds));
        let family: Vec<&Variable> =
            [Some(time), bounds.filter(|bounds| bounds.dtype() == time.dtype())].into_iter().flatten().collect();
        Self::fitting_times(&family)
    }

    /// The bytes of `values`, if they are stored just as they are in memory.
    pub fn unchanged<'a>(&self, values: &'a Values) -> Option<&'a [u8]> {
        let is_plain = self.packing.is_none() && self.valid_as_stored() == super::coding::UNBOUNDED;
        let is_unmarked = self.missing.iter().all(|marker| as_f64(marker).is_nan());
        match (values, self.stored) {
            _ if !is_plain || !is_unmarked || self.boolean || self.time.is_some() => None,
            (Values::F32(_), Stored::F32) => Some(bytemuck::cast_slice(values.cells::<f32>())),
            (Values::F64(_), Stored::F64) => Some(bytemuck::cast_slice(values.cells::<f64>())),
            _ => None,
        }
    }

    pub fn encode(&self, values: &Values) -> Result<Encoded> {
        if let Some(bytes) = self.unchanged(values) {
            return Ok(Encoded::Bytes(bytes.to_vec()));
        }
        match (values, self.stored, self.time) {
            (Values::Text(_), Stored::Text, _) => Ok(Encoded::Texts(values.cells().to_vec())),
            (Values::Bool(_), ..) if self.boolean => Ok(bytes_of(values.cells::<bool>())),
            (Values::Time(_, calendar), _, Some(units)) => {
                units.calendar().shared_with(*calendar)?;
                self.encode_times(values.cells(), units)
            }
            _ if !values.dtype().is_numeric() || !self.dtype().is_numeric() || self.boolean => {
                bail!("{} values cannot be stored among {} values", values.dtype(), self.dtype())
            }
            (Values::Int(_), ..) if self.packing.is_none() && self.stored.is_integer() => {
                self.encode_whole(values.cells::<i64>().iter().map(|&whole| Ok(Some(whole))))
            }
            (Values::Int(_), Stored::F32 | Stored::F64, _) if self.packing.is_none() => {
                let stored =
                    |whole: i64| if self.stored == Stored::F32 { whole as f32 as i128 } else { whole as f64 as i128 };
                match values.cells::<i64>().iter().find(|&&whole| stored(whole) != whole.into()) {
                    Some(whole) => Err(self.refuse(whole, "it has too many digits")),
                    None => self.encode_numbers(values.to_f64()?),
                }
            }
            _ => self.encode_numbers(values.to_f64()?),
        }
    }

    fn refuse(&self, value: impl std::fmt::Display, why: &str) -> Error {
        let packed = self.packing.map(|packing| format!(" with scale {} and offset {}", packing.scale, packing.offset));
        error!("{value} cannot be stored as {}{}: {why}", self.stored, packed.unwrap_or_default())
    }

    /// Fails if the stored `number`, which stands for `value`, would read back as missing.
    fn check_visible(&self, number: f64, value: f64, (least, most): (f64, f64)) -> Result<()> {
        if self.missing.iter().any(|marker| as_f64(marker) == number) {
            return Err(self.refuse(value, "it lands on the fill value"));
        }
        if number < least || number > most {
            return Err(self.refuse(value, "it is outside the valid range"));
        }
        Ok(())
    }

    fn encode_whole(&self, numbers: impl Iterator<Item = Result<Option<i64>>>) -> Result<Encoded> {
        let (least, most) = self.stored.limits().unwrap_or_default();
        let valid = self.valid_as_stored();
        let fill = match self.missing.first() {
            Some(Attr::Int(fill)) => Some(i128::from(*fill)),
            Some(other) => Some((as_f64(other) as i128).clamp(least, most)),
            None => (self.time.is_some() && self.stored == Stored::I64).then_some(least),
        };
        let checked = numbers.map(|number| match number? {
            None => fill.ok_or_else(|| self.refuse("a missing value", "there is no fill value")),
            Some(whole) if !(least..=most).contains(&whole.into()) => Err(self.refuse(whole, "it is out of range")),
            Some(whole) => self.check_visible(whole as f64, whole as f64, valid).map(|()| whole.into()),
        });
        with_stored!(self.stored, T => Ok(bytes_of(&checked.map(|whole| Ok(whole? as T)).collect::<Result<Vec<T>>>()?)))
    }

    fn encode_numbers(&self, mut numbers: Vec<f64>) -> Result<Encoded> {
        let (scale, offset) = self.packing.map_or((1.0, 0.0), |packing| (packing.scale, packing.offset));
        let valid = self.valid_as_stored();
        if let Some((least, most)) = self.stored.limits() {
            return self.encode_whole(numbers.into_iter().map(|value| {
                let number = ((value - offset) / scale).round_ties_even();
                match value {
                    _ if value.is_nan() => Ok(None),
                    _ if self.packing.is_none() && number != value => {
                        Err(self.refuse(value, "it is not a whole number"))
                    }
                    _ if !(least as f64..(most as f64 + 1.0).min(i64::MAX as f64)).contains(&number) => {
                        Err(self.refuse(value, "it is out of range"))
                    }
                    _ => self.check_visible(number, value, valid).map(|()| Some(number as i64)),
                }
            }));
        }
        let fill = self.missing.first().map_or(f64::NAN, as_f64);
        let single = self.stored == Stored::F32;
        for cell in &mut numbers {
            let number = (*cell - offset) / scale;
            let number = if single { f64::from(number as f32) } else { number };
            if number.is_infinite() && cell.is_finite() {
                return Err(self.refuse(cell, "it is out of range"));
            }
            self.check_visible(number, *cell, valid)?;
            *cell = if number.is_nan() { fill } else { number };
        }
        Ok(if single {
            bytes_of(&numbers.iter().map(|&number| number as f32).collect::<Vec<_>>())
        } else {
            bytes_of(&numbers)
        })
    }

    fn encode_times(&self, times: &[i64], units: TimeUnits) -> Result<Encoded> {
        let inexact =
            |time| self.refuse(Time::new(time, units.calendar()), &format!("{units} do not count it exactly"));
        if self.packing.is_some() {
            bail!("times cannot be stored with a scale or an offset");
        }
        if self.stored.is_integer() {
            let count =
                |&time: &i64| (time != NOT_A_TIME).then(|| units.whole_count_of(time).ok_or_else(|| inexact(time)));
            return self.encode_whole(times.iter().map(count).map(Option::transpose));
        }
        let count = |&time: &i64| {
            let count = units
                .count_of(time)
                .map(|count| if self.stored == Stored::F32 { f64::from(count as f32) } else { count });
            let exact = count.filter(|&count| units.time_of(count, false).is_ok_and(|back| back == time));
            if time == NOT_A_TIME { Ok(f64::NAN) } else { exact.ok_or_else(|| inexact(time)) }
        };
        self.encode_numbers(times.iter().map(count).collect::<Result<_>>()?)
    }
}
