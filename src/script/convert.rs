//! Between Rhai's values and rhain's.

use std::sync::Arc;

use rhai::{Array, Dynamic, FnPtr, Map};
use serde_json::Value as Json;

use super::data::{Data, Grouped, Slice};
use crate::array::time::{Calendar, Time};
use crate::base::{Error, Result, Within, bail, budget, error};
use crate::field::compute::Operand;
use crate::field::{Attr, Attrs, Dataset, Field, Labelled, Name, Scalar, Values, Variable};

/// Arrays and maps that nest deeper than this are not data.
const DEEPEST: usize = 64;

pub trait FromScript: Sized {
    fn from_script(value: &Dynamic) -> Result<Self>;
}

pub trait IntoScript {
    fn into_script(self) -> Dynamic;
}

/// What a value is, for a message.
pub fn kind_of(value: &Dynamic) -> &'static str {
    match value {
        _ if value.is_unit() => "nothing",
        _ if value.is_bool() => "a boolean",
        _ if value.is_int() => "a whole number",
        _ if value.is_float() => "a number",
        _ if value.is_string() || value.is_char() => "text",
        _ if value.is_array() => "an array",
        _ if value.is_map() => "a map",
        _ if value.is_fnptr() => "a function",
        _ if value.is::<Field>() => "a field",
        _ if value.is::<Dataset>() => "a dataset",
        _ if value.is::<Time>() => "a time",
        _ if value.is::<Grouped>() => "groups that wait for a reduction such as mean()",
        _ if value.is::<Slice>() => "a slice",
        _ => "another kind of value",
    }
}

pub fn expected(what: &str, found: &Dynamic) -> Error {
    error!("expected {what}, found {}", kind_of(found))
}

/// A copy of the value, if it is a `T`.
pub fn peek<T: rhai::Variant + Clone>(value: &Dynamic) -> Option<T> {
    value.read_lock::<T>().map(|found| T::clone(&found))
}

/// A plain value as a cell.
pub fn scalar_of(value: &Dynamic) -> Option<Scalar> {
    let number = || value.as_float().map(Scalar::Float).or_else(|_| value.as_int().map(Scalar::Int)).ok();
    let text = || (value.is_string() || value.is_char()).then(|| Scalar::Text(value.to_string().into()));
    number().or_else(|| value.as_bool().map(Scalar::Bool).ok()).or_else(text).or_else(|| peek(value).map(Scalar::Time))
}

macro_rules! from_script {
    ($($type:ty: |$value:ident| $body:expr;)*) => {
        $(impl FromScript for $type {
            fn from_script($value: &Dynamic) -> Result<Self> {
                $body
            }
        })*
    };
}

from_script! {
    Dynamic: |value| Ok(value.flatten_clone());
    Map: |value| peek(value).ok_or_else(|| expected("a map such as #{name: value}", value));
    FnPtr: |value| peek(value).ok_or_else(|| expected("a function such as |x| x + 1", value));
    Dataset: |value| peek(value).ok_or_else(|| expected("a dataset", value));
    Scalar: |value| match peek::<Field>(value) {
        Some(field) => field.item(),
        None => scalar_of(value).ok_or_else(|| expected("a number, text, time or boolean", value)),
    };
    bool: |value| match Scalar::from_script(value) {
        Ok(Scalar::Bool(flag)) => Ok(flag),
        Err(cause) if value.is::<Field>() => Err(cause),
        _ => Err(expected("true or false", value)),
    };
    f64: |value| match Scalar::from_script(value) {
        Err(cause) if value.is::<Field>() => Err(cause),
        found => found.ok().and_then(|scalar| scalar.as_f64()).ok_or_else(|| expected("a number", value)),
    };
    i64: |value| value.as_int().or_else(|_| match f64::from_script(value)? {
        whole if whole.fract() == 0.0 && whole.abs() < 9e15 => Ok(whole as i64),
        other => bail!("expected a whole number, found {other}"),
    });
    usize: |value| i64::from_script(value)
        .and_then(|whole| whole.try_into().map_err(|_| error!("expected 0 or more, found {whole}")));
    String: |value| match scalar_of(value) {
        Some(Scalar::Text(text)) => Ok(text.to_string()),
        _ => Err(expected("text", value)),
    };
    Name: |value| String::from_script(value).map(Name::from);
    Time: |value| match Scalar::from_script(value)? {
        Scalar::Time(time) => Ok(time),
        other => other.as_time(Calendar::Standard),
    };
    Values: |value| peek::<Field>(value).map_or_else(|| values_of(value), |field| field.values());
    Field: |value| match peek(value) {
        Some(field) => Ok(field),
        None if value.is_array() || scalar_of(value).is_some() => unnamed(values_of(value)?),
        None if value.is::<Dataset>() => Err(expected("a field", value).help("pick one variable, as in ds.t2m")),
        None => Err(expected("a field", value)),
    };
    Data: |value| match peek(value) {
        Some(dataset) => Ok(Data::Dataset(dataset)),
        None => Field::from_script(value).map(Data::Field),
    };
    Operand: |value| match (peek::<Field>(value), scalar_of(value)) {
        (Some(field), _) => Ok(field.into()),
        (_, Some(scalar)) => Ok(scalar.into()),
        _ if value.is_array() => Err(expected("a field or a number", value).help("make it a field with field()")),
        _ => Err(expected("a field or a number", value)),
    };
    Json: |value| to_json(value, 0);
    Attr: |value| to_attr(value, 0);
    Attrs: |value| match Attr::from_script(value)? {
        Attr::Map(attrs) => Ok(attrs),
        _ => Err(expected("a map such as #{units: \"K\"}", value)),
    };
}

/// A lone item counts as a list of one.
impl<T: FromScript> FromScript for Vec<T> {
    fn from_script(value: &Dynamic) -> Result<Self> {
        match value.read_lock::<Array>() {
            Some(items) => items.iter().map(T::from_script).collect(),
            None => Ok(vec![T::from_script(value)?]),
        }
    }
}

/// Dimensions are named as xarray names them: `dim_0`, `dim_1`.
pub fn unnamed(values: Values) -> Result<Field> {
    let dims: Vec<Name> = (0..values.shape().len()).map(|axis| format!("dim_{axis}").into()).collect();
    Ok(Variable::new(dims, values)?.into())
}

/// Nested arrays as cells. `()` is a missing value.
fn values_of(value: &Dynamic) -> Result<Values> {
    fn gather(value: &Dynamic, depth: usize, shape: &mut Vec<usize>, cells: &mut Vec<Scalar>) -> Result<()> {
        const RAGGED: &str = "the nested arrays differ in length";
        let Some(items) = value.read_lock::<Array>() else {
            if depth != shape.len() {
                bail!("{RAGGED}");
            }
            cells.push(if value.is_unit() { Scalar::MISSING } else { Scalar::from_script(value)? });
            return budget::reserve(0);
        };
        if depth == shape.len() && cells.is_empty() {
            shape.push(items.len());
        }
        if shape.get(check_depth(depth)?) != Some(&items.len()) {
            bail!("{RAGGED}");
        }
        items.iter().try_for_each(|item| gather(item, depth + 1, shape, cells))
    }
    let mut shape = Vec::new();
    let mut cells = Vec::new();
    gather(value, 0, &mut shape, &mut cells)?;
    Values::from_scalars(&shape, &cells)
}

pub fn check_depth(depth: usize) -> Result<usize> {
    if depth > DEEPEST {
        bail!("a value nests more than {DEEPEST} levels deep");
    }
    budget::reserve(0).map(|()| depth)
}

/// Cells as nested arrays, or as the one value of an array without dimensions.
pub fn nested(values: &Values) -> Result<Dynamic> {
    fn build(values: &Values, shape: &[usize], next: &mut usize) -> Dynamic {
        let Some((&len, inner)) = shape.split_first() else {
            *next += 1;
            return values.get(*next - 1).into_script();
        };
        (0..len).map(|_| build(values, inner, next)).collect::<Array>().into()
    }
    let slots = values.shape().iter().fold(1usize, |slots, &len| slots.saturating_mul(len.max(1)));
    budget::reserve(slots.saturating_mul(size_of::<Dynamic>()))?;
    Ok(build(values, values.shape(), &mut 0))
}

fn to_attr(value: &Dynamic, depth: usize) -> Result<Attr> {
    let inner = |item: &Dynamic| to_attr(item, check_depth(depth)? + 1);
    if let Some(items) = value.read_lock::<Array>() {
        return items.iter().map(inner).collect::<Result<_>>().map(Attr::List);
    }
    if let Some(entries) = value.read_lock::<Map>() {
        let entry = |key: &str, item| Ok((key.to_owned(), inner(item).within(|| key)?));
        return entries.iter().map(|(key, item)| entry(key, item)).collect::<Result<_>>().map(Attr::Map);
    }
    if let Some(field) = peek::<Field>(value) {
        return inner(&nested(&field.values()?)?);
    }
    Ok(match scalar_of(value) {
        Some(Scalar::Bool(flag)) => Attr::Bool(flag),
        Some(Scalar::Int(number)) => Attr::Int(number),
        Some(Scalar::Float(number)) => Attr::Float(number),
        Some(other) => Attr::Text(other.to_string()),
        None if value.is_unit() => Attr::Null,
        None => return Err(expected("plain data", value)),
    })
}

/// NaN is null, and a time is text. A field is what `field()` would make it from.
fn to_json(value: &Dynamic, depth: usize) -> Result<Json> {
    let inner = |item: &Dynamic| to_json(item, check_depth(depth)? + 1);
    if let Some(items) = value.read_lock::<Array>() {
        return items.iter().map(inner).collect();
    }
    if let Some(entries) = value.read_lock::<Map>() {
        return entries.iter().map(|(key, item)| Ok((key.to_string(), inner(item)?))).collect();
    }
    if let Some(dataset) = peek::<Dataset>(value) {
        return dataset.fields().map(|(name, field)| Ok((name.to_string(), inner(&field.into_script())?))).collect();
    }
    if let Some(field) = peek::<Field>(value).filter(|field| !field.dims().is_empty()) {
        let cells = |variable: &Variable| inner(&nested(&variable.data.load()?)?);
        let labelled = field.dims().iter().filter_map(|dim| Some((dim, field.labels(dim)?)));
        let coords: Json =
            labelled.map(|(dim, labels)| Ok((dim.to_string(), cells(labels)?))).collect::<Result<_>>()?;
        let dims: Vec<&str> = field.dims().iter().map(|dim| &**dim).collect();
        let name = field.name();
        let attrs = &*field.variable.attrs;
        let values = cells(&field.variable)?;
        return Ok(serde_json::json!({"name": name, "dims": dims, "coords": coords, "attrs": attrs, "values": values}));
    }
    if let Some(error) = peek::<Error>(value) {
        return Ok(error.to_string().into());
    }
    serde_json::to_value(to_attr(value, depth)?).map_err(Error::new)
}

macro_rules! into_script {
    ($($type:ty: |$value:ident| $body:expr;)*) => {
        $(impl IntoScript for $type {
            fn into_script(self) -> Dynamic {
                let $value = self;
                $body
            }
        })*
    };
}

into_script! {
    Dynamic: |value| value;
    (): |value| value.into();
    bool: |value| value.into();
    i64: |value| value.into();
    usize: |value| (value as i64).into();
    f64: |value| value.into();
    String: |value| value.into();
    &str: |value| value.into();
    Arc<str>: |value| (*value).into();
    Map: |value| value.into();
    Time: |value| Dynamic::from(value);
    Field: |value| Dynamic::from(value);
    Dataset: |value| Dynamic::from(value);
    Grouped: |value| Dynamic::from(value);
    Slice: |value| Dynamic::from(value);
    Data: |value| match value {
        Data::Field(field) => field.into_script(),
        Data::Dataset(dataset) => dataset.into_script(),
    };
    Scalar: |value| match value {
        Scalar::Bool(flag) => flag.into(),
        Scalar::Int(number) => number.into(),
        Scalar::Float(number) => number.into(),
        Scalar::Time(time) => time.into_script(),
        Scalar::Text(text) => text.into_script(),
    };
    &Attrs: |value| map_of(value).into();
    &Attr: |value| match value {
        Attr::Null => Dynamic::UNIT,
        Attr::Bool(flag) => (*flag).into(),
        Attr::Int(number) => (*number).into(),
        Attr::Float(number) => (*number).into(),
        Attr::Text(text) => text.into(),
        Attr::List(items) => items.iter().collect::<Vec<_>>().into_script(),
        Attr::Map(entries) => entries.into_script(),
    };
    &Json: |value| match value {
        Json::Null => Dynamic::UNIT,
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into_script(), Dynamic::from),
        Json::String(text) => text.into(),
        Json::Array(items) => items.iter().collect::<Vec<_>>().into_script(),
        Json::Object(entries) => map_of(entries).into(),
    };
    &serde_yaml::Value: |value| match value {
        serde_yaml::Value::Null => Dynamic::UNIT,
        serde_yaml::Value::Bool(flag) => (*flag).into(),
        serde_yaml::Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into_script(), Dynamic::from),
        serde_yaml::Value::String(text) => text.into(),
        serde_yaml::Value::Sequence(items) => items.iter().collect::<Vec<_>>().into_script(),
        serde_yaml::Value::Mapping(entries) => {
            map_of(entries.iter().map(|(key, item)| (key.into_script().to_string(), item))).into()
        }
        serde_yaml::Value::Tagged(tagged) => (&tagged.value).into_script(),
    };
}

impl<T: IntoScript> IntoScript for Vec<T> {
    fn into_script(self) -> Dynamic {
        self.into_iter().map(T::into_script).collect::<Array>().into()
    }
}

impl<T: IntoScript> IntoScript for Option<T> {
    fn into_script(self) -> Dynamic {
        self.map_or(Dynamic::UNIT, T::into_script)
    }
}

pub fn map_of<K: AsRef<str>, V: IntoScript>(entries: impl IntoIterator<Item = (K, V)>) -> Map {
    entries.into_iter().map(|(key, value)| (key.as_ref().into(), value.into_script())).collect()
}

/// Without `names`, every key is a column.
pub fn table_of(rows: &[Map], names: Option<Vec<String>>) -> Result<crate::io::table::Table> {
    let keys = || rows.iter().flat_map(Map::keys).map(|key| key.to_string()).collect::<indexmap::IndexSet<_>>();
    let column = |name: String| {
        let cell =
            |row: &Map| row.get(&*name).filter(|cell| !cell.is_unit()).map_or(Ok(Scalar::MISSING), Scalar::from_script);
        let cells = rows.iter().map(cell).collect::<Result<Vec<_>>>();
        let values = cells.and_then(|cells| Values::from_scalars(&[cells.len()], &cells));
        Ok((name.clone(), values.map_err(|cause| cause.within(format_args!("column `{name}`")))?))
    };
    let names = names.unwrap_or_else(|| keys().into_iter().collect());
    let columns = names.into_iter().map(column).collect::<Result<_>>()?;
    Ok(crate::io::table::Table { columns })
}
