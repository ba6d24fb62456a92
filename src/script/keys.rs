//! The keys that a map has, for the message that it lacks one. Rhai tells only where that was, so the map is looked up
//! again, by the names that lead to it there.

use std::sync::Arc;

use rhai::{Engine, EvalAltResult, Map, Scope};

use crate::base::{Error, Source};
use crate::lanes::faults::with_keys;

/// A key that a map did not have.
pub struct Lacking {
    key: String,
    /// Such as `ds.attrs`.
    path: String,
    is_in_function: bool,
}

impl Lacking {
    pub fn of(mut failure: &EvalAltResult, source: &Arc<Source>) -> Option<Self> {
        let mut is_in_function = false;
        while let EvalAltResult::ErrorInFunctionCall(_, home, inner, _) = failure {
            (home.is_empty() || home == source.name()).then_some(())?;
            (failure, is_in_function) = (inner, true);
        }
        let EvalAltResult::ErrorPropertyNotFound(key, position) = failure else { return None };
        let start = source.at(position.line()?, position.position()?).range().start;
        let before = source.text().get(..start)?.trim_end().strip_suffix(['.', '['])?;
        let path = &before[before.trim_end_matches(|c: char| c.is_alphanumeric() || "_.".contains(c)).len()..];
        Some(Self { key: key.clone(), path: path.to_owned(), is_in_function })
    }

    /// Adds the keys to `error`, if `scope` or the host still holds that map.
    pub fn explain(self, error: Error, engine: &Engine, scope: &Scope) -> Error {
        let mut visible = if self.is_in_function { Scope::new() } else { scope.clone() };
        match engine.eval_expression_with_scope::<Map>(&mut visible, &self.path) {
            Ok(map) if !map.contains_key(self.key.as_str()) => with_keys(error, map.keys()),
            _ => error,
        }
    }
}
