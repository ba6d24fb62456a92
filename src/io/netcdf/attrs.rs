//! NetCDF attributes, as the parser and the library give them, and as the library takes them.

use netcdf::AttributeValue;
use netcdf_reader::{NcAttrValue, NcAttribute};

use crate::cf::as_f64;
use crate::field::Attr;
use crate::raw::{RawAttr, RawAttrs, Stored};

fn listed<T>(items: impl IntoIterator<Item = T>, stored: Option<Stored>, each: impl Fn(T) -> Attr) -> RawAttr {
    let mut items: Vec<Attr> = items.into_iter().map(each).collect();
    RawAttr { value: if items.len() == 1 { items.remove(0) } else { Attr::List(items) }, stored }
}

fn integers<T: Into<i128>>(items: impl IntoIterator<Item = T>, stored: Stored) -> RawAttr {
    listed(items, Some(stored), |item| {
        let whole: i128 = item.into();
        i64::try_from(whole).map_or(Attr::Float(whole as f64), Attr::Int)
    })
}

fn floats<T: Into<f64>>(items: impl IntoIterator<Item = T>, stored: Stored) -> RawAttr {
    listed(items, Some(stored), |item| Attr::Float(item.into()))
}

fn texts(items: impl IntoIterator<Item = String>) -> RawAttr {
    listed(items, None, |text| text.trim_end_matches('\0').into())
}

pub fn parsed(attributes: &[NcAttribute]) -> RawAttrs {
    let convert = |attribute: &NcAttribute| {
        let value = match attribute.value.clone() {
            NcAttrValue::Bytes(items) => integers(items, Stored::I8),
            NcAttrValue::UBytes(items) => integers(items, Stored::U8),
            NcAttrValue::Shorts(items) => integers(items, Stored::I16),
            NcAttrValue::UShorts(items) => integers(items, Stored::U16),
            NcAttrValue::Ints(items) => integers(items, Stored::I32),
            NcAttrValue::UInts(items) => integers(items, Stored::U32),
            NcAttrValue::Int64s(items) => integers(items, Stored::I64),
            NcAttrValue::UInt64s(items) => integers(items, Stored::U64),
            NcAttrValue::Floats(items) => floats(items, Stored::F32),
            NcAttrValue::Doubles(items) => floats(items, Stored::F64),
            NcAttrValue::Chars(text) => texts([text]),
            NcAttrValue::Strings(items) => texts(items),
            // The fill value of an enumeration is one of these.
            NcAttrValue::UserDefined { values, .. } => {
                let whole =
                    |value| if let netcdf_reader::NcValue::Enum(item) = value { item.value.as_i128() } else { None };
                RawAttr {
                    stored: None,
                    ..integers(values.into_iter().map(whole).collect::<Option<Vec<_>>>()?, Stored::I64)
                }
            }
        };
        Some((attribute.name.clone(), value))
    };
    attributes.iter().filter_map(convert).collect()
}

pub fn from_library<'a>(attributes: impl Iterator<Item = netcdf::Attribute<'a>>) -> RawAttrs {
    use AttributeValue::*;
    let convert = |attribute: netcdf::Attribute| {
        let value = match attribute.value().ok()? {
            Schar(item) => integers([item], Stored::I8),
            Schars(items) => integers(items, Stored::I8),
            Uchar(item) => integers([item], Stored::U8),
            Uchars(items) => integers(items, Stored::U8),
            Short(item) => integers([item], Stored::I16),
            Shorts(items) => integers(items, Stored::I16),
            Ushort(item) => integers([item], Stored::U16),
            Ushorts(items) => integers(items, Stored::U16),
            Int(item) => integers([item], Stored::I32),
            Ints(items) => integers(items, Stored::I32),
            Uint(item) => integers([item], Stored::U32),
            Uints(items) => integers(items, Stored::U32),
            Longlong(item) => integers([item], Stored::I64),
            Longlongs(items) => integers(items, Stored::I64),
            Ulonglong(item) => integers([item], Stored::U64),
            Ulonglongs(items) => integers(items, Stored::U64),
            Float(item) => floats([item], Stored::F32),
            Floats(items) => floats(items, Stored::F32),
            Double(item) => floats([item], Stored::F64),
            Doubles(items) => floats(items, Stored::F64),
            Str(text) => texts([text]),
            Strs(items) => texts(items),
        };
        Some((attribute.name().to_owned(), value))
    };
    attributes.filter_map(convert).collect()
}

/// What NetCDF has no type for, such as a map, is written as JSON text.
pub fn for_library(attr: &RawAttr) -> AttributeValue {
    let items = match &attr.value {
        Attr::List(items) => &items[..],
        single => std::slice::from_ref(single),
    };
    let all = |wanted: fn(&Attr) -> bool| !items.is_empty() && items.iter().all(wanted);
    if all(|item| matches!(item, Attr::Int(_))) && attr.stored.is_none_or(Stored::is_integer) {
        let whole = items.iter().map(|item| if let Attr::Int(whole) = item { *whole } else { 0 });
        return match whole.clone().map(i32::try_from).collect() {
            Ok(narrow) => AttributeValue::Ints(narrow),
            Err(_) => AttributeValue::Longlongs(whole.collect()),
        };
    }
    match &attr.value {
        _ if all(|item| matches!(item, Attr::Int(_) | Attr::Float(_))) => match attr.stored {
            Some(Stored::F32) => AttributeValue::Floats(items.iter().map(|item| as_f64(item) as f32).collect()),
            _ => AttributeValue::Doubles(items.iter().map(as_f64).collect()),
        },
        Attr::List(_) if all(|item| matches!(item, Attr::Text(_))) => {
            AttributeValue::Strs(items.iter().map(|item| item.to_string().replace('\0', "")).collect())
        }
        other => AttributeValue::Str(other.to_string()),
    }
}
