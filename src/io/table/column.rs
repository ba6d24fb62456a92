//! The columns of a table that grows, and what each may become as rows are added.

use serde::{Deserialize, Serialize};

use super::parquet::is_timestamp;
use crate::array::time::Calendar;
use crate::base::{Result, error};
use crate::field::DType;
use crate::field::units::conversion;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// It has had no value yet, and is stored as float64.
    Unknown,
    Bool,
    Int64,
    Float32,
    Float64,
    Time,
    Text,
}

impl Kind {
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::Bool,
            DType::Int => Self::Int64,
            DType::F32 => Self::Float32,
            DType::F64 => Self::Float64,
            DType::Time(calendar) if is_timestamp(calendar) => Self::Time,
            DType::Time(_) | DType::Text => Self::Text,
        }
    }

    pub(super) fn dtype(self) -> DType {
        match self {
            Self::Bool => DType::Bool,
            Self::Int64 => DType::Int,
            Self::Float32 => DType::F32,
            Self::Float64 | Self::Unknown => DType::F64,
            Self::Time => DType::Time(Calendar::Standard),
            Self::Text => DType::Text,
        }
    }

    fn holding(self, other: Self) -> Option<Self> {
        let is_number = |kind| matches!(kind, Self::Int64 | Self::Float32 | Self::Float64);
        match (self, other) {
            (kind, Self::Unknown) | (Self::Unknown, kind) => Some(kind),
            _ if self == other => Some(self),
            _ => (is_number(self) && is_number(other)).then_some(Self::Float64),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub units: Option<String>,
}

impl Column {
    /// Columns in the order of `ours` that also hold the rows of `theirs`.
    pub fn holding(ours: &[Self], theirs: &[Self]) -> Result<Vec<Self>> {
        let lacking =
            |from: &[Self], of: &[Self]| of.iter().find(|it| from.iter().all(|own| own.name != it.name)).cloned();
        if let Some(Self { name, .. }) = lacking(theirs, ours).or_else(|| lacking(ours, theirs)) {
            return Err(error!("only one of them has the column `{name}`")
                .help("give every input the same columns, in read_dataset"));
        }
        let join = |own: &Self| {
            let other = theirs.iter().find(|other| other.name == own.name).unwrap_or(own);
            let is_same = |(a, b): (&String, &String)| a == b || conversion(a, b).is_ok_and(|it| it == (1.0, 0.0));
            if own.units.is_some() != other.units.is_some()
                || !own.units.as_ref().zip(other.units.as_ref()).is_none_or(is_same)
            {
                let [given, held] = [other, own].map(|it| it.units.as_deref().unwrap_or("no units"));
                return Err(error!("the column `{}` is in `{given}`, against `{held}`", own.name));
            }
            let kind = own.kind.holding(other.kind).ok_or_else(|| {
                let error =
                    error!("the column `{}` is of {}, against {}", own.name, other.kind.dtype(), own.kind.dtype());
                error.help("give it one type in read_dataset, as with the option `text` of parse_csv()")
            })?;
            Ok(Self { kind, ..own.clone() })
        };
        ours.iter().map(join).collect()
    }
}
