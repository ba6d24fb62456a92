//! `events.detect`: a condition on a collection, and the rules that make objects of it.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use rhai::{Dynamic, Map};

use super::collection::Collection;
use super::derived::words_of;
use crate::array::time::{Calendar, DAY, Time, parse_duration};
use crate::base::yaml::Node;
use crate::base::{Result, unknown};
use crate::field::objects::Rules;
use crate::script::convert::IntoScript;
use crate::script::function::Options;
use crate::script::numpy::Expression;
use crate::script::objects::{RULES, rules_of};
use crate::script::{Hook, Scripts};

const KEYS: [&str; 7] = ["collection", "expression", "function", "params", "start", "end", "every"];

pub enum Condition {
    Expression(Expression),
    Function(Hook),
}

pub struct Detector {
    pub collection: usize,
    pub condition: Condition,
    pub params: Dynamic,
    /// The first and last time, as they were written.
    pub period: [Option<String>; 2],
    pub every: Option<i64>,
    pub rules: Rules,
    pub filter: Option<Hook>,
    /// Those of the condition, among which are the variables and statics that it reads.
    pub words: HashSet<String>,
}

impl Condition {
    pub fn hook(&self) -> Option<&Hook> {
        if let Self::Function(hook) = self { Some(hook) } else { None }
    }

    /// The names that it reads. A function may read any.
    pub fn names(&self) -> Option<&[String]> {
        if let Self::Expression(expression) = self { Some(expression.names()) } else { None }
    }
}

/// Also refuses any key that is not known.
fn rules_in(node: &Node) -> Result<Rules> {
    let mut options = Map::new();
    for (key, value) in node.entries()? {
        let is_rule = RULES.contains(&key.as_str());
        // One that was ignored would change the catalogue in silence.
        if !is_rule && !KEYS.contains(&key.as_str()) {
            return Err(value.blame(unknown("key", &key, [&KEYS[..], &RULES].concat())));
        }
        if !is_rule || value.value().is_null() {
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
        let rules = rules_in(node)?;
        let named = node.require("collection")?;
        let collection = named.parsed(|name| Collection::position(collections, name))?;
        if collections[collection].uris.is_empty() {
            return Err(named
                .error("the collection has no `uris`")
                .help("give it a glob, or a template such as slv.{time:%Y%m%d}.nc"));
        }
        let hook = |node: Node, parameters: &[&str]| node.parsed(|name| scripts.hook(name, parameters));
        let condition = match (node.get("expression"), node.get("function")) {
            (Some(text), None) => Condition::Expression(text.parsed(|text| Expression::compile(scripts, text))?),
            (None, Some(name)) => Condition::Function(hook(name, &["ds", "statics", "params"])?.patient()),
            _ => return Err(node.error("expected either an `expression` or a `function`")),
        };
        let params =
            node.get("params").map(|params| params.entries().map(|_| params.value().into_script())).transpose()?;
        let every = |node: Node| match node.parsed(parse_duration)? {
            micros @ 1.. if DAY % micros == 0 => Ok(micros),
            _ => Err(node.error("expected a length of time that divides a day, such as 3h")),
        };
        let text = |key| node.get(key).map(|node| node.text()).transpose();
        let detector = Self {
            collection,
            words: words_of(&node.to_json(), condition.hook())?,
            condition,
            params: params.unwrap_or(Map::new().into()),
            period: [text("start")?, text("end")?],
            every: node.get("every").map(every).transpose()?,
            rules,
            filter: node.get("filter").map(|name| hook(name, &["object", "params"])).transpose()?,
        };
        // The granules' calendar is not known yet, and these two have every date between them.
        let is_empty_in = |calendar| detector.period_in(calendar).is_ok_and(|period| period.is_empty());
        if is_empty_in(Calendar::AllLeap) || is_empty_in(Calendar::Day360) {
            return Err(node.require("start")?.error("it lies after `end`"));
        }
        Ok(detector)
    }

    pub fn period_in(&self, calendar: Calendar) -> Result<Range<i64>> {
        let [from, to] = self
            .period
            .each_ref()
            .map(|text| text.as_ref().map_or(Ok(i64::MIN..i64::MAX), |text| Time::parse_period(text, calendar)));
        Ok(from?.start..to?.end)
    }

    /// If it has both ends.
    pub fn period(&self) -> Option<Range<i64>> {
        self.period_in(Calendar::Standard).ok().filter(|_| self.period.iter().all(Option::is_some))
    }
}
