//! What the ways of finding events in a record share: its collections, its period, and fields that are made from it.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use rhai::{Dynamic, Map};

use super::collection::Collection;
use super::derived::words_of;
use crate::array::time::{Calendar, DAY, Time, parse_duration};
use crate::base::Result;
use crate::base::yaml::Node;
use crate::field::objects::Length;
use crate::script::convert::{FromScript, IntoScript};
use crate::script::numpy::Expression;
use crate::script::{Hook, Scripts};

const KEYS: [&str; 4] = ["collection", "start", "end", "every"];

/// A field that is made from the record and the statics.
pub enum Formula {
    Expression(Expression),
    Function(Hook),
}

impl Formula {
    pub fn expression(node: &Node, scripts: &Arc<Scripts>) -> Result<Self> {
        node.parsed(|text| Expression::compile(scripts, text)).map(Self::Expression)
    }

    /// From a mapping that has either an `expression` or a `function`.
    pub fn within(node: &Node, scripts: &Arc<Scripts>) -> Result<Self> {
        match (node.get("expression"), node.get("function")) {
            (Some(text), None) => Self::expression(&text, scripts),
            (None, Some(name)) => {
                let hook = name.parsed(|name| scripts.hook(name, &["ds", "statics", "params"]))?;
                Ok(Self::Function(hook.patient()))
            }
            _ => Err(node.error("expected either an `expression` or a `function`")),
        }
    }

    /// From the text of an expression, or from such a mapping.
    pub fn parse(node: &Node, scripts: &Arc<Scripts>) -> Result<Self> {
        if !node.value().is_mapping() {
            return Self::expression(node, scripts);
        }
        node.refuse_unknown_keys(&["expression", "function"])?;
        Self::within(node, scripts)
    }

    pub fn hook(&self) -> Option<&Hook> {
        if let Self::Function(hook) = self { Some(hook) } else { None }
    }
}

pub struct Search {
    /// Which of the config's. The first gives the grid.
    pub collections: Vec<usize>,
    pub params: Dynamic,
    /// The first and last time, as they were written.
    pub period: [Option<String>; 2],
    pub every: Option<i64>,
    /// Those of its section and its functions, among which are the variables and statics that it reads.
    pub words: HashSet<String>,
    /// The variables that it needs. `None` if it may need any.
    pub variables: Option<Vec<String>>,
}

/// A key that was ignored would change the catalogue in silence.
/// A number above 0.
pub fn positive(node: &Node) -> Result<f64> {
    node.number()
        .and_then(|number| if number > 0.0 { Ok(number) } else { Err(node.error("expected a number above 0")) })
}

/// Steps, or a time such as `6h`.
pub fn length_at(node: &Node, key: &str) -> Result<Option<Length>> {
    let length = |node: Node| Length::from_script(&node.value().into_script()).map_err(|error| node.blame(error));
    node.get(key).map(length).transpose()
}

/// The place of a collection whose whole record can be read.
pub fn archived(named: &Node, collections: &[Collection]) -> Result<usize> {
    let nth = named.parsed(|name| Collection::position(collections, name))?;
    if collections[nth].uris.is_empty() {
        let help = "give it a glob, or a template such as slv.{time:%Y%m%d}.nc";
        return Err(named.error("the collection has no `uris`").help(help));
    }
    Ok(nth)
}

fn variables_in(formulas: &[&Formula]) -> Option<Vec<String>> {
    let mut variables = Vec::new();
    for formula in formulas {
        let Formula::Expression(expression) = formula else { return None };
        for name in expression.names() {
            variables.push(name.clone());
            variables.extend(expression.members_of(name).map(str::to_owned));
        }
    }
    (!formulas.is_empty()).then_some(variables)
}

impl Search {
    /// Refuses any key of `node` that is neither a search's nor one of `more`.
    pub fn check_keys(node: &Node, more: &[&str]) -> Result<()> {
        node.refuse_unknown_keys(&[&KEYS[..], more].concat())
    }

    pub fn parse(node: &Node, collections: &[Collection], formulas: &[&Formula]) -> Result<Self> {
        let named = node.require("collection")?;
        let mut places = Vec::new();
        for item in named.items()? {
            match archived(&item, collections)? {
                nth if places.contains(&nth) => return Err(item.error("it is named twice")),
                nth => places.push(nth),
            }
        }
        if places.is_empty() {
            return Err(named.error("expected the name of a collection"));
        }
        let params =
            node.get("params").map(|params| params.entries().map(|_| params.value().into_script())).transpose()?;
        let every = |node: Node| match node.parsed(parse_duration)? {
            micros @ 1.. if DAY % micros == 0 => Ok(micros),
            _ => Err(node.error("expected a length of time that divides a day, such as 3h")),
        };
        let text = |key| node.get(key).map(|node| node.text()).transpose();
        let search = Self {
            collections: places,
            words: words_of(&node.to_json(), formulas.iter().filter_map(|formula| formula.hook()))?,
            variables: variables_in(formulas),
            params: params.unwrap_or(Map::new().into()),
            period: [text("start")?, text("end")?],
            every: node.get("every").map(every).transpose()?,
        };
        // The granules' calendar is not known yet, and these two have every date between them.
        let is_empty_in = |calendar| search.period_in(calendar).is_ok_and(|period| period.is_empty());
        if is_empty_in(Calendar::AllLeap) || is_empty_in(Calendar::Day360) {
            return Err(node.require("start")?.error("it lies after `end`"));
        }
        Ok(search)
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
