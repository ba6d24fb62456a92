//! YAML as users write it, read with errors that point at the line.
//!
//! The peers read YAML 1.1, so merge keys apply and `yes` and `no` are booleans where one is expected.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use serde::de::{self, DeserializeSeed, IgnoredAny};
use serde_yaml::Value;

use super::{Error, Result, Source, Span, closest, error, log};

/// Far above any real config, and quick to parse.
pub const LARGEST_CONFIG: u64 = 4 << 20;

pub struct Document {
    source: Arc<Source>,
    root: Value,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(Source::read(path, LARGEST_CONFIG)?)
    }

    pub fn parse(source: Arc<Source>) -> Result<Self> {
        let parse = || {
            let mut root: Value = serde_yaml::from_str(source.text())?;
            // Each pass resolves one level: what is merged in may itself have a merge key.
            (0..16).try_for_each(|_| root.apply_merge()).map(|()| root)
        };
        let root = parse().map_err(|cause: serde_yaml::Error| {
            let span = cause.location().map(|at| source.at(at.line(), at.column()));
            Error::new(cause).within(source.name()).at(span)
        })?;
        Ok(Self { source, root })
    }

    pub fn text(&self) -> &str {
        self.source.text()
    }

    pub fn root(&self) -> Node<'_> {
        Node { source: &self.source, path: Vec::new(), value: &self.root }
    }
}

/// A value in a [`Document`], which knows the way to itself.
#[derive(Clone)]
pub struct Node<'a> {
    source: &'a Arc<Source>,
    path: Vec<String>,
    value: &'a Value,
}

/// A scalar as text, so that a key such as `850` is a name like any other.
fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(flag) => Some(flag.to_string()),
        _ => None,
    }
}

impl<'a> Node<'a> {
    pub fn value(&self) -> &'a Value {
        self.value
    }

    fn child(&self, step: String, value: &'a Value) -> Self {
        Self { source: self.source, path: [&self.path[..], &[step]].concat(), value }
    }

    /// The value of `key`, unless it is absent or empty.
    pub fn get(&self, key: &str) -> Option<Node<'a>> {
        self.value.get(key).filter(|value| !value.is_null()).map(|value| self.child(key.to_owned(), value))
    }

    pub fn require(&self, key: &str) -> Result<Node<'a>> {
        let entries = self.entries()?;
        self.get(key).ok_or_else(|| {
            let error = error!("`{key}` is missing");
            let typed = closest(key, entries.iter().map(|(name, _)| name)).filter(|typed| *typed != key);
            match entries.iter().find(|(name, _)| Some(name) == typed) {
                Some((typed, node)) => {
                    self.named(error.help(format_args!("found `{typed}`: did you mean `{key}`?"))).at(node.key_span())
                }
                None => self.named(error).at(self.key_span()),
            }
        })
    }

    /// The keys and values of a mapping, in order. Nothing at all counts as an empty one.
    pub fn entries(&self) -> Result<Vec<(String, Node<'a>)>> {
        let entry = |(key, value)| {
            let key = scalar_text(key).ok_or_else(|| self.error("every key must be a name"))?;
            Ok((key.clone(), self.child(key, value)))
        };
        match self.value {
            Value::Mapping(mapping) => mapping.iter().map(entry).collect(),
            Value::Null => Ok(Vec::new()),
            _ => Err(self.expected("a mapping of keys to values")),
        }
    }

    /// The items of a list. A lone scalar counts as a list of one.
    pub fn items(&self) -> Result<Vec<Node<'a>>> {
        match self.value {
            Value::Sequence(items) => {
                Ok(items.iter().enumerate().map(|(nth, item)| self.child(nth.to_string(), item)).collect())
            }
            Value::Mapping(_) => Err(self.expected("a list")),
            _ => Ok(vec![self.clone()]),
        }
    }

    pub fn text(&self) -> Result<String> {
        scalar_text(self.value).ok_or_else(|| self.expected("text"))
    }

    /// The text, read by `parse`, whose error then points here.
    pub fn parsed<T>(&self, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        parse(&self.text()?).map_err(|error| self.blame(error))
    }

    pub fn number(&self) -> Result<f64> {
        // YAML 1.1 allows `3_600`.
        let spelt = self.value.as_str().and_then(|text| text.replace('_', "").parse().ok());
        self.value.as_f64().or(spelt).filter(|number| number.is_finite()).ok_or_else(|| self.expected("a number"))
    }

    pub fn count(&self) -> Result<usize> {
        let count = self.value.as_u64().and_then(|count| count.try_into().ok());
        count.ok_or_else(|| self.expected("a whole number, 0 or more"))
    }

    /// A quoted `"false"` or `"no"` is refused: Python would take it as true.
    pub fn flag(&self) -> Result<bool> {
        let bare = || self.span().is_some_and(|span| !self.source.text()[span.range()].starts_with(['"', '\'']));
        match (self.value, self.value.as_str().map(str::to_lowercase).as_deref()) {
            (Value::Bool(flag), _) => Ok(*flag),
            (_, Some(word @ ("yes" | "on" | "no" | "off"))) if bare() => Ok(matches!(word, "yes" | "on")),
            _ => Err(self.expected("true or false, without quotes")),
        }
    }

    /// Warns of each key outside `known` that looks like a slip, or with `strict` of every one.
    pub fn warn_of_unknown_keys(&self, known: &[&str], strict: bool) {
        for (key, node) in self.entries().unwrap_or_default().iter().filter(|(key, _)| !known.contains(&key.as_str())) {
            let warning = || self.named(error!("the key `{key}` is ignored")).at(node.key_span());
            match closest(key, known) {
                Some(guess) => log::warn(warning().help(format_args!("did you mean `{guess}`?"))),
                None if strict => log::warn(warning().help(format_args!("the keys are: {}", known.join(", ")))),
                None => {}
            }
        }
    }

    pub fn error(&self, message: impl Display) -> Error {
        self.blame(Error::new(message))
    }

    fn expected(&self, what: &str) -> Error {
        match self.value {
            Value::Null => self.error(format_args!("expected {what}, found nothing")),
            Value::Sequence(_) => self.error(format_args!("expected {what}, found a list")),
            Value::String(text) => self.error(format_args!("expected {what}, found {text:?}")),
            other => self
                .error(format_args!("expected {what}, found {}", scalar_text(other).as_deref().unwrap_or("a mapping"))),
        }
    }

    /// Names this node's keys in `error`, and points at its value.
    pub fn blame(&self, error: Error) -> Error {
        self.named(error).at(self.span())
    }

    fn named(&self, error: Error) -> Error {
        if self.path.is_empty() { error.within(self.source.name()) } else { error.within(self.path.join(".")) }
    }

    pub fn span(&self) -> Option<Span> {
        self.locate(false)
    }

    fn key_span(&self) -> Option<Span> {
        self.locate(true)
    }

    /// Values carry no positions, but errors do: so read the text again, and fail on purpose at this
    /// node. A value that a merge key supplied is not in the text here, and its parent stands in.
    fn locate(&self, key: bool) -> Option<Span> {
        (0..=self.path.len()).rev().find_map(|depth| {
            let seek = Seek { path: &self.path[..depth], key };
            let at = seek.deserialize(serde_yaml::Deserializer::from_str(self.source.text())).err()?.location()?;
            Some(self.source.at(at.line(), at.column()))
        })
    }
}

#[derive(Clone, Copy)]
struct Seek<'a> {
    path: &'a [String],
    key: bool,
}

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("nothing")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Some((step, path)) = self.path.split_first() else { return Err(de::Error::custom("here")) };
        while let Some(matches) = map.next_key_seed(SeekKey { name: step, last: self.key && path.is_empty() })? {
            if matches {
                map.next_value_seed(Seek { path, ..self })?
            } else {
                map.next_value::<IgnoredAny>().map(drop)?
            }
        }
        Ok(())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Some((step, path)) = self.path.split_first() else { return Err(de::Error::custom("here")) };
        for _ in 0..step.parse().unwrap_or(0usize) {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element_seed(Seek { path, ..self }).map(drop)
    }
}

struct SeekKey<'a> {
    name: &'a str,
    last: bool,
}

impl<'de> DeserializeSeed<'de> for SeekKey<'_> {
    type Value = bool;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl de::Visitor<'_> for SeekKey<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<bool, E> {
        if key == self.name && self.last { Err(E::custom("here")) } else { Ok(key == self.name) }
    }
}
