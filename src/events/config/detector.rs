//! `events.detect`: a condition on the record, and the rules that make objects of it.

use std::sync::Arc;

use rhai::Map;

use super::collection::Collection;
use super::search::{Formula, Search};
use crate::base::Result;
use crate::base::yaml::Node;
use crate::field::objects::Rules;
use crate::script::convert::IntoScript;
use crate::script::function::Options;
use crate::script::objects::{RULES, rules_of};
use crate::script::{Hook, Scripts};

const KEYS: [&str; 3] = ["expression", "function", "params"];

pub struct Detector {
    pub search: Search,
    pub condition: Formula,
    pub rules: Rules,
    pub filter: Option<Hook>,
}

fn rules_in(node: &Node) -> Result<Rules> {
    let mut options = Map::new();
    for (key, value) in node.entries()? {
        if !RULES.contains(&key.as_str()) || value.value().is_null() {
            continue;
        }
        let option = match key.as_str() {
            "diagonal" | "wrap" => value.flag()?.into(),
            "min_area_km2" => value.number()?.into(),
            _ => value.value().into_script(),
        };
        options.insert(key.into(), option);
    }
    Options::new(options, &RULES).and_then(|options| rules_of(&options)).map_err(|error| node.blame(error))
}

impl Detector {
    pub fn parse(node: &Node, collections: &[Collection], scripts: &Arc<Scripts>) -> Result<Self> {
        Search::check_keys(node, &[&KEYS[..], &RULES].concat())?;
        let rules = rules_in(node)?;
        let condition = Formula::within(node, scripts)?;
        let filter = |name: Node| name.parsed(|name| scripts.hook(name, &["object", "params"]));
        Ok(Self {
            search: Search::parse(node, collections, &[&condition])?,
            condition,
            rules,
            filter: node.get("filter").map(filter).transpose()?,
        })
    }
}
