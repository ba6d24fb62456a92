//! Values as plain data. Floats go as their bits, since JSON has no NaN and no infinity.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::index::cells;
use super::time::Calendar;
use super::values::{Element, Values};
use crate::base::packing::Numbers;

#[derive(Serialize, Deserialize)]
enum Flat<'a> {
    Bool(Cow<'a, [bool]>),
    Int(Numbers<'a, i64>),
    F32(Numbers<'a, u32>),
    F64(Numbers<'a, u64>),
    Time(Numbers<'a, i64>, Calendar),
    Text(Cow<'a, [Arc<str>]>),
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let flat = match self {
            Self::Bool(_) => Flat::Bool(self.cells().into()),
            Self::Int(_) => Flat::Int(Numbers(self.cells().into())),
            Self::F32(_) => Flat::F32(Numbers(bytemuck::cast_slice(self.cells::<f32>()).into())),
            Self::F64(_) => Flat::F64(Numbers(bytemuck::cast_slice(self.cells::<f64>()).into())),
            Self::Time(_, calendar) => Flat::Time(Numbers(self.cells().into()), *calendar),
            Self::Text(_) => Flat::Text(self.cells().into()),
        };
        (self.shape(), flat).serialize(serializer)
    }
}

fn shaped<T: Element>(shape: &[usize], flat: Vec<T>) -> Option<Values> {
    (flat.len() == cells(shape)).then(|| Values::new(shape, flat))
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (shape, flat) = <(Vec<usize>, Flat)>::deserialize(deserializer)?;
        let values = match flat {
            Flat::Bool(flags) => shaped(&shape, flags.into_owned()),
            Flat::Int(numbers) => shaped(&shape, numbers.into_vec()),
            Flat::F32(bits) => shaped::<f32>(&shape, bytemuck::cast_vec(bits.into_vec())),
            Flat::F64(bits) => shaped::<f64>(&shape, bytemuck::cast_vec(bits.into_vec())),
            Flat::Time(micros, calendar) => {
                (micros.0.len() == cells(&shape)).then(|| Values::times(&shape, micros.into_vec(), calendar))
            }
            Flat::Text(texts) => shaped(&shape, texts.into_owned()),
        };
        values.ok_or_else(|| de::Error::custom(format_args!("the cells do not fill the shape {shape:?}")))
    }
}
