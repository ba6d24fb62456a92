//! A key or an attribute's value, as it is written down.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::array::time::Time;
use crate::base::Result;
use crate::field::Scalar;

/// JSON has no NaN or infinity, so there a number is its shortest text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number(pub f64);

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match output.is_human_readable() {
            true => output.collect_str(&format_args!("{:?}", self.0)),
            false => output.serialize_f64(self.0),
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match input.is_human_readable() {
            true => String::deserialize(input)?.parse().map(Self).map_err(de::Error::custom),
            false => f64::deserialize(input).map(Self),
        }
    }
}

/// One value, exactly.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cell {
    Number(Number),
    /// A key or a count of steps. An attribute is never one.
    Whole(i64),
    Flag(bool),
    Text(String),
    Time(i64, String),
}

impl Cell {
    pub fn of(value: &Scalar) -> Self {
        match value {
            Scalar::Float(number) => Self::Number(Number(*number)),
            Scalar::Int(whole) => Self::Whole(*whole),
            Scalar::Bool(flag) => Self::Flag(*flag),
            Scalar::Text(text) => Self::Text(text.to_string()),
            Scalar::Time(time) => Self::Time(time.micros(), time.calendar().to_string()),
        }
    }

    pub fn value(&self) -> Result<Scalar> {
        Ok(match self {
            Self::Number(number) => Scalar::Float(number.0),
            Self::Whole(whole) => Scalar::Int(*whole),
            Self::Flag(flag) => Scalar::Bool(*flag),
            Self::Text(text) => Scalar::Text(text.as_str().into()),
            Self::Time(micros, calendar) => Scalar::Time(Time::new(*micros, calendar.parse()?)),
        })
    }
}
