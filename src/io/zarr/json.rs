//! Zarr's JSON, which Python writes with a bare `NaN` or `Infinity` where it has such a number.

use serde_json::Value;

use crate::base::{Result, error};
use crate::field::{Attr, Attrs};

/// Marks a string that stands for a bare word while a document is in memory. It is a Unicode
/// noncharacter, which text from elsewhere does not hold.
const BARE: char = '\u{fdd0}';
const WORDS: [(&str, f64); 3] = [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];

pub fn parse(bytes: &[u8]) -> Result<Value> {
    let strict_or_quoted = serde_json::from_slice(bytes).or_else(|_| serde_json::from_slice(&quote_bare_words(bytes)));
    strict_or_quoted.map_err(|cause| error!("this is not valid JSON: {cause}"))
}

fn quote_bare_words(mut rest: &[u8]) -> Vec<u8> {
    let mut quoted = Vec::with_capacity(rest.len());
    let mut in_string = false;
    while let Some(&byte) = rest.first() {
        if let Some((word, _)) = WORDS.iter().find(|(word, _)| !in_string && rest.starts_with(word.as_bytes())) {
            quoted.extend(format!("\"{BARE}{word}\"").bytes());
            rest = &rest[word.len()..];
            continue;
        }
        in_string ^= byte == b'"';
        let (kept, after) = rest.split_at(if byte == b'\\' { rest.len().min(2) } else { 1 });
        quoted.extend(kept);
        rest = after;
    }
    quoted
}

/// Strict JSON: numbers that it cannot hold become the strings `"NaN"` and `"Infinity"`.
pub fn print(document: &Value) -> String {
    format!("{document:#}").replace(BARE, "")
}

/// The number that `value` is, or that it spells as Zarr does.
pub fn number(value: &Value) -> Option<f64> {
    let spelled = |text: &str| WORDS.iter().find(|(word, _)| *word == text.trim_start_matches(BARE)).map(|pair| pair.1);
    value.as_f64().or_else(|| value.as_str().and_then(spelled))
}

pub fn to_attr(value: &Value) -> Attr {
    match value {
        Value::Null => Attr::Null,
        Value::Bool(flag) => Attr::Bool(*flag),
        Value::String(text) if !text.starts_with(BARE) => Attr::Text(text.clone()),
        Value::Number(_) | Value::String(_) => {
            value.as_i64().map_or_else(|| number(value).map_or(Attr::Null, Attr::Float), Attr::Int)
        }
        Value::Array(items) => Attr::List(items.iter().map(to_attr).collect()),
        Value::Object(_) => Attr::Map(to_attrs(value)),
    }
}

pub fn to_attrs(object: &Value) -> Attrs {
    object.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), to_attr(value))).collect()
}

pub fn from_attr(attr: &Attr) -> Value {
    match attr {
        Attr::Null => Value::Null,
        Attr::Bool(flag) => (*flag).into(),
        Attr::Int(number) => (*number).into(),
        Attr::Float(number) if number.is_finite() => (*number).into(),
        Attr::Float(number) => WORDS.iter().find(|(_, known)| known == number).map_or("NaN", |(word, _)| word).into(),
        Attr::Text(text) => text.as_str().into(),
        Attr::List(items) => items.iter().map(from_attr).collect(),
        Attr::Map(attrs) => from_attrs(attrs),
    }
}

pub fn from_attrs(attrs: &Attrs) -> Value {
    attrs.iter().map(|(name, attr)| (name.clone(), from_attr(attr))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bare_words_are_read_and_never_written() {
        let document = parse(br#"{"range": [-Infinity, Infinity], "note": "a \" NaN", "fill": NaN}"#).unwrap();
        let attrs = to_attrs(&document);
        assert_eq!(attrs["range"], Attr::List(vec![Attr::Float(f64::NEG_INFINITY), Attr::Float(f64::INFINITY)]));
        assert_eq!(attrs["note"], Attr::from("a \" NaN"));
        assert!(matches!(attrs["fill"], Attr::Float(fill) if fill.is_nan()));
        let expected = serde_json::json!({"range": ["-Infinity", "Infinity"], "note": "a \" NaN", "fill": "NaN"});
        assert_eq!(serde_json::from_str::<Value>(&print(&document)).unwrap(), expected);
        assert_eq!(from_attrs(&attrs), expected);
    }
}
