//! The statics that a config gives every event.

use indexmap::IndexMap;

use crate::base::log;
use crate::base::yaml::Node;

pub const AREAS: &str = "cell_areas";

/// `data_source.static_data`. Areas that are computed from the grid have no path.
#[derive(Default)]
pub struct Defaults(IndexMap<String, Option<String>>);

impl Defaults {
    pub fn parse(source: &Node) -> Self {
        let listed = source.get("static_data").map(|node| node.entries()).transpose();
        let listed = listed.map_err(log::warn).ok().flatten().unwrap_or_default();
        let entry = |(name, node): (String, Node)| {
            let text = node.text().map_err(log::warn).ok()?;
            let is_computed = name == AREAS && text.eq_ignore_ascii_case("auto");
            Some((name, (!is_computed).then_some(text)))
        };
        Self(
            listed
                .into_iter()
                .chain(source.get(AREAS).map(|node| (AREAS.to_owned(), node)))
                .filter_map(entry)
                .collect(),
        )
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
