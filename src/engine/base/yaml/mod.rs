//! YAML as users write it, read with errors that point at the line.
//!
//! The peers read YAML 1.1, so merge keys apply and `yes` and `no` are booleans where one is expected.

mod events;
mod limits;
mod places;

use std::collections::HashSet;
use std::fmt::Display;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde_yaml::{Mapping, Value};

use self::places::Place;
use super::{Error, Result, Source, Span, Within, bail, closest, error, log};

/// Far above any real config, and quick to parse.
pub const LARGEST_CONFIG: u64 = 4 << 20;
/// For each mapping. A file with more is of another kind.
const MOST_UNKNOWN_KEYS: usize = 20;

const FOR_SCRIPTS: [&str; 4] = ["params", "default_params", "parameters", "availability"];

pub struct Document {
    source: Arc<Source>,
    root: Value,
    /// Found when one is first asked for.
    places: OnceLock<Option<Place>>,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(Source::read(path, LARGEST_CONFIG)?)
    }

    pub fn parse(source: Arc<Source>) -> Result<Self> {
        let mut document = Self::parse_as_written(source)?;
        let mut flags = Vec::new();
        document.root().gather_flags(false, &mut flags);
        document.replace(flags);
        Ok(document)
    }

    /// Makes a number under `key` the text that was typed, unless it is a plain whole number: `2020.10` is a name.
    pub fn with_names_under(mut self, key: &str) -> Self {
        let mut names = Vec::new();
        self.root().gather_names(key, &mut names);
        self.replace(names);
        self
    }

    fn replace(&mut self, changes: Vec<(Vec<String>, impl Into<Value>)>) {
        for (path, new) in changes {
            let found = path.iter().try_fold(&mut self.root, |value, step| match step.parse::<usize>() {
                Ok(nth) if value.is_sequence() => value.get_mut(nth),
                _ => value.get_mut(step),
            });
            if let Some(value) = found {
                *value = new.into();
            }
        }
    }

    /// For text that rhain wrote from a document, in which `yes` and `no` are words even without quotes.
    pub fn parse_as_written(source: Arc<Source>) -> Result<Self> {
        limits::check(&source).within(|| source.name())?;
        let mut root = serde_yaml::from_str(source.text()).map_err(|cause| {
            let span = cause.location().map(|at| source.at(at.line(), at.column()));
            Error::new(cause).within(source.name()).at(span)
        })?;
        merge(&mut root).within(|| source.name())?;
        Ok(Self { source, root, places: OnceLock::new() })
    }

    pub fn text(&self) -> &str {
        self.source.text()
    }

    pub fn root(&self) -> Node<'_> {
        Node { document: self, path: Vec::new(), value: &self.root }
    }
}

/// Resolves merge keys as PyYAML does: merged keys come first, a mapping's own values win, and then the earlier.
fn merge(value: &mut Value) -> Result<()> {
    let mapping = match value {
        Value::Mapping(mapping) => mapping,
        Value::Sequence(items) => return items.iter_mut().try_for_each(merge),
        Value::Tagged(tagged) => {
            let error = error!("the tag `{}` has no meaning here", tagged.tag);
            return Err(error.help("put text that starts with ! in quotes"));
        }
        _ => return Ok(()),
    };
    mapping.values_mut().try_for_each(merge)?;
    let sources = match mapping.shift_remove("<<") {
        None => return Ok(()),
        Some(Value::Sequence(several)) => several,
        Some(one) => vec![one],
    };
    let mut merged = Mapping::new();
    for source in sources.into_iter().rev() {
        let Value::Mapping(source) = source else { bail!("`<<` takes a mapping or a list of them, as in `<<: *name`") };
        merged.extend(source);
    }
    merged.extend(std::mem::take(mapping));
    *mapping = merged;
    Ok(())
}

/// A value in a [`Document`], which knows the way to itself.
#[derive(Clone)]
pub struct Node<'a> {
    document: &'a Document,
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

    /// For comparing with another. What JSON cannot hold becomes its YAML text.
    pub fn to_json(&self) -> serde_json::Value {
        serde_json::to_value(self.value).unwrap_or_else(|_| serde_yaml::to_string(self.value).ok().into())
    }

    fn child(&self, step: String, value: &'a Value) -> Self {
        Self { document: self.document, path: [&self.path[..], &[step]].concat(), value }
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
        let mut seen = HashSet::new();
        let entry = |(key, value)| {
            let key = scalar_text(key).ok_or_else(|| self.error("every key must be a name"))?;
            // To YAML, 850 and "850" differ.
            if !seen.insert(key.clone()) {
                return Err(self.error(format_args!("the key `{key}` occurs twice")));
            }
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
        let spelt = || self.value.as_str()?.replace('_', "").parse().ok();
        let count = self.value.as_u64().and_then(|count| count.try_into().ok()).or_else(spelt);
        count.ok_or_else(|| self.expected("a whole number, 0 or more"))
    }

    /// Finds each bare `yes` and `no` among the values that go to scripts, which cannot tell that it had no quotes.
    /// `NO` stays a word, since it is also a country and a gas.
    fn gather_flags(&self, goes_to_scripts: bool, flags: &mut Vec<(Vec<String>, bool)>) {
        match self.value {
            Value::String(word) if goes_to_scripts && ["yes", "Yes", "YES", "no", "No"].contains(&word.as_str()) => {
                flags.extend(self.flag().map(|flag| (self.path.clone(), flag)));
            }
            Value::Sequence(_) => {
                self.items().iter().flatten().for_each(|item| item.gather_flags(goes_to_scripts, flags))
            }
            Value::Mapping(_) => self.entries().iter().flatten().for_each(|(key, node)| {
                node.gather_flags(goes_to_scripts || FOR_SCRIPTS.contains(&key.as_str()), flags)
            }),
            _ => {}
        }
    }

    fn gather_names(&self, key: &str, names: &mut Vec<(Vec<String>, String)>) {
        match (self.get(key), self.value) {
            (Some(node), _) if node.value.is_number() => {
                let plain = node.value.as_i64().map(|number| number.to_string());
                let spelling = node.place().and_then(|place| place.spelling.clone());
                names.extend(spelling.filter(|text| Some(text) != plain.as_ref()).map(|text| (node.path, text)));
            }
            (None, Value::Sequence(_)) => self.items().iter().flatten().for_each(|item| item.gather_names(key, names)),
            (None, Value::Mapping(_)) => {
                self.entries().iter().flatten().for_each(|(_, node)| node.gather_names(key, names))
            }
            _ => {}
        }
    }

    /// A quoted `"false"` or `"no"` is refused: Python would take it as true.
    pub fn flag(&self) -> Result<bool> {
        let bare = || self.place().is_some_and(|place| !place.quoted);
        match (self.value, self.value.as_str().map(str::to_lowercase).as_deref()) {
            (Value::Bool(flag), _) => Ok(*flag),
            (_, Some(word @ ("yes" | "on" | "no" | "off"))) if bare() => Ok(matches!(word, "yes" | "on")),
            _ => Err(self.expected("true or false, without quotes")),
        }
    }

    /// For a mapping in which any key may decide a number.
    pub fn refuse_unknown_keys(&self, known: &[&str]) -> Result<()> {
        match self.entries()?.into_iter().find(|(key, _)| !known.contains(&key.as_str())) {
            Some((key, value)) => Err(value.blame(super::unknown("key", &key, known))),
            None => Ok(()),
        }
    }

    /// Refuses `keys`, which would do nothing here, and belong in `home`.
    pub fn refuse_misplaced(&self, keys: &[&str], home: &str) -> Result<()> {
        match keys.iter().find_map(|key| self.get(key)) {
            Some(node) => Err(node.error("it has no effect here").help(format_args!("move it into {home}"))),
            None => Ok(()),
        }
    }

    /// Refuses a key that is a near miss of one of `known`, since its setting would be lost, and warns of any other.
    pub fn check_keys(&self, known: &[&str]) -> Result<()> {
        self.check_near_misses(known)?;
        let entries = self.entries()?;
        let unknown = entries.iter().filter(|(key, _)| !known.contains(&key.as_str()));
        for (key, node) in unknown.take(MOST_UNKNOWN_KEYS) {
            let warning = self.named(error!("the key `{key}` is ignored")).at(node.key_span());
            log::warn(warning.help(format_args!("the keys are: {}", known.join(", "))));
        }
        Ok(())
    }

    /// The same without the warnings, for a mapping that may also hold keys for scripts or for other programs.
    pub fn check_near_misses(&self, known: &[&str]) -> Result<()> {
        let entries = self.entries()?;
        let unknown = entries.iter().filter(|(key, _)| !known.contains(&key.as_str()));
        let slips = unknown.filter_map(|(key, node)| {
            let guess = closest(key, known)?;
            let mistake = self.named(error!("there is no key `{key}`")).at(node.key_span());
            Some(mistake.help(format_args!("did you mean `{guess}`?")))
        });
        Error::all(slips.take(MOST_UNKNOWN_KEYS).collect())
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
        let Some((first, rest)) = self.path.split_first() else { return error.within(self.document.source.name()) };
        // In a file that is a list, people know an entry by its id.
        let id = first.parse::<usize>().ok().and_then(|nth| self.document.root.as_sequence()?.get(nth)?["id"].as_str());
        error.within([&[id.unwrap_or(first).to_owned()], rest].concat().join("."))
    }

    pub fn span(&self) -> Option<Span> {
        self.place().map(|place| self.document.source.at(place.value.0, place.value.1))
    }

    fn key_span(&self) -> Option<Span> {
        self.place().map(|place| self.document.source.at(place.key.0, place.key.1))
    }

    fn place(&self) -> Option<&'a Place> {
        let Document { source, places, .. } = self.document;
        places.get_or_init(|| Place::of(source.text())).as_ref().map(|root| root.find(&self.path))
    }
}
