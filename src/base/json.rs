//! JSON that users wrote: a repeated key is refused, and the value counts against the memory limit as it grows.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess};
use serde_json::{Map, Value};

use super::{Error, Result, budget};

pub fn parse(text: &str) -> Result<Value> {
    serde_json::from_str(text).map(|Strict(value)| value).map_err(failure)
}

/// Gives `take` each value of `text` in turn, and a list item by item, so that no long list is held whole.
pub fn each(text: &str, take: impl FnMut(Value) -> Result<()>) -> Result<()> {
    let (mut source, mut items) = (serde_json::Deserializer::from_str(text), Items { take, refusal: None });
    while source.end().is_err() {
        source.deserialize_any(&mut items).map_err(|cause| items.refusal.take().unwrap_or_else(|| failure(cause)))?;
    }
    Ok(())
}

struct Items<F> {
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
        while let Some(Strict(item)) = source.next_element()? {
            self.give(item)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, source: A) -> Result<(), A::Error> {
        self.give(Builder.visit_map(source)?)
    }
}

/// A budget that has run out stays so, and its own error has the way out.
fn failure(cause: serde_json::Error) -> Error {
    budget::reserve(0).err().unwrap_or_else(|| Error::new(cause))
}

/// A [`Value`] that is read in this way.
struct Strict(Value);

impl<'de> Deserialize<'de> for Strict {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder).map(Self)
    }
}

struct Builder;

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
        while let Some(Strict(item)) = source.next_element()? {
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
            entries.insert(key, source.next_value::<Strict>()?.0);
        }
        Ok(entries.into())
    }
}
