//! What makes a result, besides its inputs: scripts and options. Stores, kept rows and saved events each keep one.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Error, digest, error, listing};

const DIGITS: usize = 32;

/// By the digest of each ingredient, what messages call it. No value is kept, since an option may be a secret.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recipe(BTreeMap<String, String>);

/// What to tell a user whose recipe has changed.
pub struct WaysOn<'a> {
    /// Makes all of the result again.
    pub redo: &'a str,
    /// Keeps what is there, and goes on with the new recipe.
    pub accept: &'a str,
}

impl PartialEq for Recipe {
    /// A script that has only been renamed or moved is the same.
    fn eq(&self, other: &Self) -> bool {
        self.0.keys().eq(other.0.keys())
    }
}

impl Recipe {
    /// Adds an ingredient, which counts by its `content` alone.
    pub fn add(&mut self, name: impl Display, content: &str) {
        self.0.insert(digest([content])[..DIGITS].to_owned(), name.to_string());
    }

    /// Adds a setting, which counts by its name and its value. One that is not set is left out.
    pub fn set(&mut self, name: impl Display, value: &Value) {
        if !value.is_null() {
            let mut sorted = value.clone();
            sorted.sort_all_objects();
            self.add(&name, &format!("{name} = {sorted}"));
        }
    }

    /// The same for a setting that may be an expression, whose spaces do not count.
    pub fn set_expression(&mut self, name: impl Display, value: &Value) {
        self.set(name, &value.as_str().map_or(value.clone(), |text| String::from_iter(text.split_whitespace()).into()));
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Equal for equal recipes.
    pub fn digest(&self) -> String {
        digest(self.0.keys().map(String::as_str))[..DIGITS].to_owned()
    }

    /// The ingredients that only one of the two has.
    pub fn changes_since<'a>(&'a self, earlier: &'a Self) -> Vec<&'a str> {
        let added = self.0.iter().filter(|(digest, _)| !earlier.0.contains_key(*digest));
        let gone = earlier.0.iter().filter(|(digest, _)| !self.0.contains_key(*digest));
        let mut names: Vec<&str> = added.chain(gone).map(|(_, name)| name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

impl WaysOn<'_> {
    pub fn refusal(&self, result: impl Display, changes: &[&str]) -> Error {
        error!("what made {result} has changed: {}", listing(changes))
            .help(format_args!("to redo all, {}", self.redo))
            .help(format_args!("to keep what is there, and accept the change from here on, {}", self.accept))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn recipe(script: &str, options: Value) -> Recipe {
        let mut recipe = Recipe::default();
        recipe.add(script, "fn f ( ) { 1 }");
        options.as_object().unwrap().iter().for_each(|(name, value)| recipe.set(name, value));
        recipe
    }

    #[test]
    fn only_content_counts_and_no_value_is_kept() {
        let earlier = recipe("a.rhai", json!({"gain": 1, "site": {"id": "hunter2", "x": 2}, "unset": null}));
        assert_eq!(recipe("b.rhai", json!({"site": {"x": 2, "id": "hunter2"}, "gain": 1})), earlier);
        let changed = recipe("a.rhai", json!({"gain": 2, "offset": 1}));
        assert_eq!(changed.changes_since(&earlier), ["gain", "offset", "site"]);
        assert!(!serde_json::to_string(&earlier).unwrap().contains("hunter2"));
    }
}
