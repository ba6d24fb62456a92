//! The statics that a config gives every event.

use indexmap::IndexMap;

use crate::base::log;
use crate::base::yaml::Node;

pub const AREAS: &str = "cell_areas";

/// `data_source.static_data`. Areas that are computed from the grid have no path.
#[derive(Default)]
pub struct Defaults(IndexMap<String, Option<String>>);

impl Defaults {
    /// What is malformed gets only a warning, since zagg never reads this section.
    pub fn parse(source: &Node) -> Self {
        let mut listed = match source.get("static_data") {
            Some(node) => node.entries().map_err(log::warn).unwrap_or_default(),
            None => Vec::new(),
        };
        listed.extend(source.get(AREAS).map(|node| (AREAS.to_owned(), node)));
        let mut paths = IndexMap::new();
        for (name, node) in listed {
            let Ok(text) = node.text().map_err(log::warn) else { continue };
            let is_computed = name == AREAS && text.eq_ignore_ascii_case("auto");
            paths.insert(name, (!is_computed).then_some(text));
        }
        Self(paths)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// As it is written.
    pub fn path(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_deref()
    }

    /// Whether the areas are `auto`.
    pub fn computes_areas(&self) -> bool {
        self.0.get(AREAS) == Some(&None)
    }
}
