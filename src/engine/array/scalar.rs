//! Types of cells, and single cells.

use std::fmt;
use std::sync::Arc;

use super::time::{Calendar, Time};
use crate::base::{Result, bail};

/// The type of a field's cells. Every stored integer widens to `Int`, so that none wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum DType {
    Bool,
    Int,
    F32,
    F64,
    Time(Calendar),
    Text,
}

impl DType {
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether arithmetic applies. Booleans count as 0 and 1.
    pub fn is_numeric(self) -> bool {
        !matches!(self, Self::Time(_) | Self::Text)
    }

    /// Bytes per cell in memory.
    pub fn size(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::F32 => 4,
            Self::Int | Self::F64 | Self::Time(_) => 8,
            Self::Text => size_of::<Arc<str>>(),
        }
    }

    /// The type of a result that need not be whole.
    pub fn float(self) -> Self {
        if self == Self::F32 { self } else { Self::F64 }
    }

    /// The nearest type that has a missing value.
    pub fn nullable(self) -> Self {
        match self {
            Self::Bool | Self::Int => Self::F64,
            _ => self,
        }
    }

    /// The type that holds the values of both.
    pub fn common(self, other: Self) -> Result<Self> {
        Ok(match (self, other) {
            _ if self == other => self,
            (Self::Time(ours), Self::Time(theirs)) => Self::Time(ours.shared_with(theirs)?),
            _ if !self.is_numeric() || !other.is_numeric() => bail!("cannot combine {self} with {other}"),
            (Self::Bool, wider) | (wider, Self::Bool) => wider,
            _ => Self::F64,
        })
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bool => "bool",
            Self::Int => "int64",
            Self::F32 => "float32",
            Self::F64 => "float64",
            Self::Time(_) => "time",
            Self::Text => "string",
        })
    }
}

/// One cell of a field or a table. A missing number or time is `Float(NaN)`.
#[derive(Clone, Debug, PartialEq)]
pub enum Scalar {
    /// True or false.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A number, or NaN for a missing value.
    Float(f64),
    /// An instant in a CF calendar.
    Time(Time),
    /// A string.
    Text(Arc<str>),
}

impl Scalar {
    pub const MISSING: Scalar = Scalar::Float(f64::NAN);

    /// The value as a number, if it is one. Booleans are 0 and 1.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Bool(flag) => Some(f64::from(*flag)),
            Self::Int(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            Self::Time(_) | Self::Text(_) => None,
        }
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Float(number) if number.is_nan())
    }

    pub fn dtype(&self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Int(_) => DType::Int,
            Self::Float(_) => DType::F64,
            Self::Time(time) => DType::Time(time.calendar()),
            Self::Text(_) => DType::Text,
        }
    }

    /// The value as a time in `calendar`: a time of another calendar keeps its date, and text is parsed.
    pub fn as_time(&self, calendar: Calendar) -> Result<Time> {
        match self {
            Self::Time(time) => time.in_calendar(calendar),
            Self::Text(text) => Time::parse(text, calendar),
            other => bail!("expected a time such as \"2020-01-31\", found {other}"),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(flag) => flag.fmt(f),
            Self::Int(number) => number.fmt(f),
            // `Debug` is the shortest text that reads back the same, with an exponent where it helps.
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Time(time) => time.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}
