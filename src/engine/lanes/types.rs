//! All that a value may be, as far as can be told before any cell is known.

use std::collections::BTreeMap;

use super::program::{Constant, Name};
use super::value::Value;
use crate::array::DType;
use crate::array::time::Calendar;

/// What is known of an argument.
pub struct Signature {
    pub dtype: DType,
    /// That of its nested arrays, with each length that is always the same.
    pub shape: Vec<Option<usize>>,
    /// Whether it may hold NaN, although its type has none.
    pub is_padded: bool,
}

/// By default it is nothing: the type of what never ends with a value.
#[derive(Clone, Default, PartialEq)]
pub struct Type {
    pub unit: bool,
    /// For a map's entry, whether the map may lack it.
    pub absent: bool,
    pub flag: bool,
    pub float: bool,
    /// With the number, if it is always the same.
    pub int: Option<Option<i64>>,
    pub times: Vec<Calendar>,
    /// The items, and the length if it is always the same.
    pub array: Option<Box<(Type, Option<usize>)>>,
    pub map: Option<BTreeMap<Name, Type>>,
    /// What else it may be, in words.
    pub other: Option<Name>,
}

impl Type {
    pub fn unit() -> Self {
        Self { unit: true, ..Self::default() }
    }

    pub fn int(number: Option<i64>) -> Self {
        Self { int: Some(number), ..Self::default() }
    }

    pub fn array(item: Self, len: Option<usize>) -> Self {
        Self { array: Some(Box::new((item, len))), ..Self::default() }
    }

    pub fn map(entries: impl IntoIterator<Item = (Name, Self)>) -> Self {
        Self { map: Some(entries.into_iter().collect()), ..Self::default() }
    }

    pub fn of_cells(dtype: DType, shape: &[Option<usize>]) -> Self {
        let cell = match dtype {
            DType::Bool => Self { flag: true, ..Self::default() },
            DType::Int => Self::int(None),
            DType::F32 | DType::F64 => Self { float: true, ..Self::default() },
            DType::Time(calendar) => Self { times: vec![calendar], ..Self::default() },
            DType::Text => Self { other: Some("text".into()), ..Self::default() },
        };
        shape.iter().rfold(cell, |item, &len| Self::array(item, len))
    }

    pub fn of_arguments(arguments: &[Signature]) -> Vec<Self> {
        let of_argument = |argument: &Signature| {
            let own = Self::of_cells(argument.dtype, &argument.shape);
            if argument.is_padded { own.or(&Self::of_cells(DType::F64, &argument.shape)) } else { own }
        };
        arguments.iter().map(of_argument).collect()
    }

    pub fn of_constant(constant: &Constant) -> Self {
        match constant {
            Constant::Array(items) => Self::array(Self::any_of(items.iter().map(Self::of_constant)), Some(items.len())),
            Constant::Map(entries) => {
                Self::map(entries.iter().map(|(key, item)| (key.clone(), Self::of_constant(item))))
            }
            Constant::Text(_) => Self::of_cells(DType::Text, &[]),
            Constant::Other(what) => Self { other: Some(what.clone()), ..Self::default() },
            plain => Self::of_value(&plain.into()),
        }
    }

    /// Of a value that is the same in every lane.
    pub fn of_value(value: &Value) -> Self {
        match value {
            Value::Int(number) => Self::int(Some(*number)),
            Value::Array(array) => {
                let items = &array.items()[..array.len_at(0)];
                Self::array(Self::any_of(items.iter().map(Self::of_value)), Some(items.len()))
            }
            Value::Map(entries) => Self::map(entries.iter().map(|(key, item)| (key.clone(), Self::of_value(item)))),
            _ => value.scalar().map_or_else(Self::unit, |scalar| Self::of_cells(scalar.dtype(), &[])),
        }
    }

    pub fn any_of(types: impl IntoIterator<Item = Self>) -> Self {
        types.into_iter().fold(Self::default(), |all, one| all.or(&one))
    }

    pub fn or(mut self, other: &Self) -> Self {
        self.widen(other);
        self
    }

    /// Makes it hold `other` too.
    pub fn widen(&mut self, other: &Self) {
        self.unit |= other.unit;
        self.absent |= other.absent;
        self.flag |= other.flag;
        self.float |= other.float;
        if let Some(theirs) = other.int {
            self.int = Some(theirs.filter(|_| self.int.is_none_or(|ours| ours == theirs)));
        }
        for calendar in &other.times {
            if !self.times.contains(calendar) {
                self.times.push(*calendar);
            }
        }
        match (&mut self.array, &other.array) {
            (Some(ours), Some(theirs)) => {
                ours.0.widen(&theirs.0);
                ours.1 = ours.1.filter(|_| ours.1 == theirs.1);
            }
            (None, theirs) => self.array.clone_from(theirs),
            _ => {}
        }
        match (&mut self.map, &other.map) {
            (Some(ours), Some(theirs)) => {
                ours.iter_mut().for_each(|(key, item)| item.absent |= !theirs.contains_key(key));
                for (key, item) in theirs {
                    Self::entry(ours, key).widen(item);
                }
            }
            (None, theirs) => self.map.clone_from(theirs),
            _ => {}
        }
        self.other = self.other.take().or_else(|| other.other.clone());
    }

    /// One that is added here may be absent.
    pub fn entry<'a>(entries: &'a mut BTreeMap<Name, Self>, key: &Name) -> &'a mut Self {
        entries.entry(key.clone()).or_insert_with(|| Self { absent: true, ..Self::default() })
    }

    pub fn item(&self) -> Self {
        self.array.as_ref().map(|array| array.0.clone()).unwrap_or_default()
    }

    pub fn has_plain(&self) -> bool {
        self.unit || self.flag || self.float || self.int.is_some() || !self.times.is_empty()
    }

    pub fn has_container(&self) -> bool {
        self.array.is_some() || self.map.is_some()
    }

    /// It and all the types inside it.
    pub fn all(&self) -> Vec<(&Self, usize)> {
        let mut all = vec![(self, 0)];
        let mut next = 0;
        while let Some(&(outer, depth)) = all.get(next) {
            let entries = outer.map.iter().flat_map(BTreeMap::values);
            all.extend(outer.array.iter().map(|array| &array.0).chain(entries).map(|inner| (inner, depth + 1)));
            next += 1;
        }
        all
    }

    /// Plain values that between them bring out every kind of result that an operation can have.
    pub fn samples(&self) -> Vec<Value> {
        let mut samples = Vec::new();
        samples.extend(self.unit.then_some(Value::Unit));
        samples.extend([Value::Flag(false), Value::Flag(true)].into_iter().filter(|_| self.flag));
        samples.extend(self.float.then_some(Value::Float(1.5)));
        match self.int {
            Some(Some(number)) => samples.push(Value::Int(number)),
            Some(None) => samples.extend([0, 1, -1, i64::MIN].map(Value::Int)),
            None => {}
        }
        samples.extend(self.times.iter().map(|calendar| Value::Time(0, *calendar)));
        samples
    }

    /// The same, where a whole number may be any.
    pub fn varied(self) -> Self {
        Self { int: self.int.map(|_| None), ..self }
    }
}
