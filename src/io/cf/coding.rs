//! How one variable's values are stored: its type, missing markers, packing and time units.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::TimeUnits;
use crate::base::{Result, error};
use crate::field::{Attr, Attrs, DType, Variable};
use crate::raw::{RawAttr, RawAttrs, Stored};

/// Attributes that describe stored numbers and not values, so a decoded variable has them in its `encoding`.
pub(super) const STORAGE_ATTRS: [&str; 9] = [
    "_FillValue",
    "missing_value",
    "scale_factor",
    "add_offset",
    "valid_range",
    "valid_min",
    "valid_max",
    "_Unsigned",
    "_Encoding",
];

/// A value is `stored * scale + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Packing {
    pub scale: f64,
    pub offset: f64,
    /// Whether unpacking works in float32.
    pub single: bool,
}

/// The least and greatest valid number.
pub(super) type Bounds = (f64, f64);
pub(super) const UNBOUNDED: Bounds = (f64::NEG_INFINITY, f64::INFINITY);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coding {
    /// With `_Unsigned` applied.
    pub stored: Stored,
    /// The stored numbers that mean missing. The first is the one that is written.
    #[serde(serialize_with = "pack_markers", deserialize_with = "unpack_markers")]
    pub missing: Vec<Attr>,
    pub packing: Option<Packing>,
    pub time: Option<TimeUnits>,
    /// Whether the numbers are truth values.
    pub boolean: bool,
    pub(super) valid_stored: Bounds,
    pub(super) valid_unpacked: Bounds,
}

/// An attribute does not say what kind it is, which packed data needs.
#[derive(Serialize, Deserialize)]
enum Marker {
    Int(i64),
    Float(f64),
}

fn pack_markers<S: Serializer>(markers: &[Attr], output: S) -> Result<S::Ok, S::Error> {
    output.collect_seq(markers.iter().map(|marker| match marker {
        Attr::Int(whole) => Marker::Int(*whole),
        other => Marker::Float(as_f64(other)),
    }))
}

fn unpack_markers<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Attr>, D::Error> {
    let attr = |marker| match marker {
        Marker::Int(whole) => Attr::Int(whole),
        Marker::Float(number) => Attr::Float(number),
    };
    Ok(Vec::deserialize(input)?.into_iter().map(attr).collect())
}

/// NaN if the attribute is no number.
pub fn as_f64(number: &Attr) -> f64 {
    match number {
        Attr::Int(whole) => *whole as f64,
        Attr::Float(number) => *number,
        _ => f64::NAN,
    }
}

/// The numbers in an attribute of any type, each an `Int` or a `Float`. Text means the numbers that it spells.
fn numbers(value: &Attr) -> Option<Vec<Attr>> {
    let spelt = |word: &str| {
        let float = || word.parse().or_else(|_| word.trim_end_matches(['f', 'F']).parse()).map(Attr::Float);
        word.parse().map(Attr::Int).or_else(|_| float()).ok()
    };
    match value {
        Attr::Null => Some(Vec::new()),
        Attr::Bool(flag) => Some(vec![Attr::Int(i64::from(*flag))]),
        Attr::Int(_) | Attr::Float(_) => Some(vec![value.clone()]),
        Attr::Text(text) => text.split([' ', ',', '[', ']']).filter(|word| !word.is_empty()).map(spelt).collect(),
        Attr::List(items) => items.iter().map(numbers).collect::<Option<Vec<_>>>().map(|lists| lists.concat()),
        Attr::Map(_) => None,
    }
}

pub(super) fn text<'a>(attrs: &'a RawAttrs, name: &str) -> Option<&'a str> {
    match &attrs.get(name)?.value {
        Attr::List(items) if items.len() == 1 => items[0].as_text(),
        value => value.as_text(),
    }
}

/// The time units that `attrs` declare, if any.
pub(super) fn time_units(attrs: &RawAttrs) -> Result<Option<TimeUnits>> {
    let calendar =
        text(attrs, "calendar").map(str::to_owned).or_else(|| Some(attrs.get("calendar")?.value.to_string()));
    text(attrs, "units").map_or(Ok(None), |units| TimeUnits::parse(units, calendar.as_deref()))
}

impl Coding {
    /// Numbers stored as they are.
    pub fn bare(stored: Stored) -> Self {
        let valid_stored = UNBOUNDED;
        let valid_unpacked = UNBOUNDED;
        let boolean = stored == Stored::Bool;
        Self { stored, missing: Vec::new(), packing: None, time: None, boolean, valid_stored, valid_unpacked }
    }

    /// The coding that an array's attributes declare. Time units that cannot be read are left out.
    pub fn declared(stored: Stored, attrs: &RawAttrs) -> Result<Self> {
        if !stored.is_float() && !stored.is_integer() {
            return Ok(Self::bare(stored));
        }
        let mut coding = Self::bare(match attrs.get("_Unsigned").map(|flag| flag.value.to_string().to_lowercase()) {
            Some(flag) if flag == "true" => stored.with_sign(false),
            Some(flag) if flag == "false" => stored.with_sign(true),
            _ => stored,
        });
        let listed = |name: &str| attrs.get(name).and_then(|attr| numbers(&attr.value)).unwrap_or_default();
        for marker in [listed("_FillValue"), listed("missing_value")].concat() {
            coding.add_missing(&marker, stored);
        }
        coding.packing = packing(coding.stored, attrs)?;
        coding.time = time_units(attrs).unwrap_or(None);
        coding.boolean = stored.size() == 1 && text(attrs, "dtype") == Some("bool");
        let ends = match &listed("valid_range")[..] {
            [least, most] => [("valid_range", Some(least.clone())), ("valid_range", Some(most.clone()))],
            _ => ["valid_min", "valid_max"].map(|name| (name, listed(name).into_iter().next())),
        };
        // The two ends are one range, so if either is a float, both are.
        let is_float = ends.iter().any(|(name, end)| match end {
            Some(end) => matches!(end, Attr::Float(_)) || attrs[*name].stored.is_some_and(Stored::is_float),
            None => false,
        });
        for (upper, (_, end)) in [false, true].into_iter().zip(ends) {
            let Some(end) = end.filter(|end| !as_f64(end).is_nan()) else { continue };
            let (bounds, end) = match coding.packing.is_some() && stored.is_integer() && is_float {
                true => (&mut coding.valid_unpacked, as_f64(&end)),
                false => (&mut coding.valid_stored, as_f64(&as_stored(&end, stored, coding.stored))),
            };
            *(if upper { &mut bounds.1 } else { &mut bounds.0 }) = end;
        }
        // A range with its ends crossed would hide every cell, and no producer means that.
        for bounds in [&mut coding.valid_stored, &mut coding.valid_unpacked] {
            *bounds = if bounds.0 > bounds.1 { UNBOUNDED } else { *bounds };
        }
        Ok(coding)
    }

    /// The coding that `variable` was read with, if it still holds the values that were read.
    pub fn as_read(variable: &Variable) -> Option<Self> {
        let stored = variable.encoding.get("dtype")?.as_text()?.parse().ok()?;
        let single = (variable.dtype() == DType::F32).then_some(Stored::F32);
        let typed = |(name, value): (&String, &Attr)| {
            (name.clone(), RawAttr { value: value.clone(), stored: single.filter(|_| matches!(value, Attr::Float(_))) })
        };
        let coding = Self::declared(stored, &variable.encoding.iter().map(typed).collect()).ok()?;
        Some(Self { boolean: variable.dtype() == DType::Bool, ..coding })
    }

    /// Adds a marker that was written for the type `declared`, unless no cell could equal it.
    pub(super) fn add_missing(&mut self, marker: &Attr, declared: Stored) {
        let marker = as_stored(marker, declared, self.stored);
        let number = as_f64(&marker);
        let fits =
            |(least, most): (i128, i128)| number.fract() == 0.0 && (least as f64..=most as f64).contains(&number);
        let known = self.missing.iter().any(|known| as_f64(known).total_cmp(&number).is_eq());
        if self.stored.limits().is_none_or(fits) && !known {
            self.missing.push(if self.stored.is_integer() && number.abs() < 9e15 {
                Attr::Int(number as i64)
            } else {
                marker
            });
        }
    }

    pub(super) fn masks(&self) -> bool {
        !self.missing.is_empty() || self.valid_stored != UNBOUNDED || self.valid_unpacked != UNBOUNDED
    }

    /// The type of the decoded values.
    pub fn dtype(&self) -> DType {
        match (self.stored, self.time, self.packing) {
            (Stored::Char | Stored::Text, ..) => DType::Text,
            _ if self.boolean => DType::Bool,
            (_, Some(units), _) => DType::Time(units.calendar()),
            (.., Some(packing)) if packing.single => DType::F32,
            (Stored::F64, ..) | (.., Some(_)) => DType::F64,
            (Stored::F32, ..) => DType::F32,
            _ if !self.masks() => DType::Int,
            _ if self.stored.size() <= 2 => DType::F32,
            _ => DType::F64,
        }
    }

    /// The attributes that tell a reader of this coding. `stored` says the rest.
    pub fn attrs(&self) -> RawAttrs {
        let mut attrs = RawAttrs::new();
        let mut add = |name: &str, value, stored| attrs.insert(name.to_owned(), RawAttr { value, stored });
        if let Some(fill) = self.missing.first() {
            add("_FillValue", fill.clone(), Some(self.stored));
        }
        if let Some(Packing { scale, offset, single }) = self.packing {
            let stored = Some(if single { Stored::F32 } else { Stored::F64 });
            add("scale_factor", Attr::Float(scale), stored);
            add("add_offset", Attr::Float(offset), stored);
        }
        if let Some(units) = self.time {
            add("units", Attr::Text(units.to_string()), None);
            add("calendar", Attr::Text(units.calendar().to_string()), None);
        }
        if self.boolean && self.stored != Stored::Bool {
            add("dtype", "bool".into(), None);
        }
        attrs
    }

    /// All the attributes to write: a variable's `own`, less any that would misdescribe what is stored, and then `attrs`.
    pub fn attrs_with(&self, own: &Attrs) -> RawAttrs {
        let kept = own.iter().filter(|(name, _)| !STORAGE_ATTRS.contains(&name.as_str()));
        kept.map(|(name, value)| (name.clone(), value.clone().into())).chain(self.attrs()).collect()
    }
}

/// A number that was written for the type `declared`, as cells of type `stored` hold it.
fn as_stored(number: &Attr, declared: Stored, stored: Stored) -> Attr {
    match (number, stored.limits()) {
        (_, None) if stored == Stored::F32 => Attr::Float(f64::from(as_f64(number) as f32)),
        (_, None) => Attr::Float(as_f64(number)),
        // The same bits, read with the other sign.
        (&Attr::Int(whole), Some((least, most))) if declared != stored => {
            let whole = i128::from(whole);
            let count = most - least + 1;
            let turned = match whole {
                _ if whole < least && whole >= -count / 2 => whole + count,
                _ if whole > most && whole < count => whole - count,
                _ => whole,
            };
            i64::try_from(turned).map_or(Attr::Float(turned as f64), Attr::Int)
        }
        _ => number.clone(),
    }
}

fn packing(stored: Stored, attrs: &RawAttrs) -> Result<Option<Packing>> {
    let number = |name: &str| match attrs.get(name) {
        None => Ok(None),
        Some(attr) => match numbers(&attr.value).as_deref() {
            Some([]) => Ok(None),
            Some([only]) if as_f64(only).is_finite() => Ok(Some((as_f64(only), attr.stored))),
            _ => Err(error!("the attribute {name} is `{}`, which is not one number", attr.value)),
        },
    };
    let scale = number("scale_factor")?;
    let offset = number("add_offset")?;
    let narrow = stored == Stored::F32 || stored.size() <= 2;
    let single = narrow && scale.iter().chain(&offset).all(|(_, stored)| *stored == Some(Stored::F32));
    let packing =
        Packing { scale: scale.map_or(1.0, |scale| scale.0), offset: offset.map_or(0.0, |offset| offset.0), single };
    Ok(scale.or(offset).map(|_| packing))
}
