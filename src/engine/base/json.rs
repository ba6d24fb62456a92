//! JSON that users wrote: a repeated key is refused, and the value counts against the memory limit as it grows.

use std::fmt;
use std::io::BufRead;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Error, Result, budget};

pub fn parse(text: &str) -> Result<Value> {
    let mut source = serde_json::Deserializer::from_str(text);
    Builder::default().deserialize(&mut source).and_then(|value| source.end().map(|()| value)).map_err(failure)
}

/// Gives `take` each value of `input` in turn, and a list item by item, so that no long list is held whole.
/// A number under the key `of_names` is the text that was typed, unless it is a plain whole number.
pub fn each(input: impl BufRead, of_names: &'static str, take: impl FnMut(Value) -> Result<()>) -> Result<()> {
    let builder = Builder { of_names: Some(of_names) };
    let mut source = serde_json::Deserializer::from_reader(input);
    let mut items = Items { builder, take, refusal: None };
    while source.end().is_err() {
        source.deserialize_any(&mut items).map_err(|cause| items.refusal.take().unwrap_or_else(|| failure(cause)))?;
    }
    Ok(())
}

struct Items<F> {
    builder: Builder,
    take: F,
    refusal: Option<Error>,
}

impl<F: FnMut(Value) -> Result<()>> Items<F> {
    fn give<E: de::Error>(&mut self, value: Value) -> Result<(), E> {
        (self.take)(value).map_err(|refusal| E::custom(self.refusal.insert(refusal)))
    }
}

impl<'de, F: FnMut(Value) -> Result<()>> de::Visitor<'de> for &mut Items<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a mapping")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<(), A::Error> {
        while let Some(item) = source.next_element_seed(self.builder)? {
            self.give(item)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, source: A) -> Result<(), A::Error> {
        self.give(self.builder.visit_map(source)?)
    }
}

/// A budget that has run out stays so, and its own error has the way out.
fn failure(cause: serde_json::Error) -> Error {
    // serde_json keeps the code of an error to itself, so only its text tells this one from others of syntax.
    let is_encoding = cause.is_syntax() && cause.to_string().starts_with("invalid unicode code point");
    let error = if is_encoding { Error::new(cause).help("save it as UTF-8") } else { Error::new(cause) };
    budget::reserve(0).err().unwrap_or(error)
}

#[derive(Clone, Copy, Default)]
struct Builder {
    of_names: Option<&'static str>,
}

impl<'de> DeserializeSeed<'de> for Builder {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

fn name(json: &str) -> Result<Value> {
    let is_number = json.starts_with(|first: char| first == '-' || first.is_ascii_digit());
    if is_number && json.parse::<i64>().is_err() { Ok(json.into()) } else { parse(json) }
}

/// A full list doubles.
fn make_room<E: de::Error>(len: usize) -> Result<(), E> {
    budget::reserve(len * size_of::<Value>()).map_err(E::custom)
}

impl<'de> de::Visitor<'de> for Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = source.next_element_seed(self)? {
            make_room(items.len())?;
            items.push(item);
        }
        // Most lists in GeoJSON are pairs.
        items.shrink_to_fit();
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut entries = Map::new();
        while let Some(key) = source.next_key::<String>()? {
            if entries.contains_key(&key) {
                return Err(de::Error::custom(format_args!("the key `{key}` occurs twice")));
            }
            make_room(entries.len())?;
            let value = match self.of_names == Some(&key) {
                true => name(source.next_value::<Box<RawValue>>()?.get()).map_err(de::Error::custom)?,
                false => source.next_value_seed(self)?,
            };
            entries.insert(key, value);
        }
        Ok(entries.into())
    }
}
