//! A variable that a collection derives: by a numpy expression, or by a script function.

use std::collections::HashSet;
use std::sync::Arc;

use rhai::{Dynamic, Map};
use serde_json::Value as Json;

use crate::base::recipe::Recipe;
use crate::base::yaml::Node;
use crate::base::{Error, Result, Span};
use crate::field::axis::Role;
use crate::field::{Dataset, Field, Name};
use crate::script::convert::{FromScript, IntoScript};
use crate::script::numpy::Expression;
use crate::script::{Hook, Host, Scripts, Spread};

pub struct Derived {
    pub name: String,
    formula: Formula,
    pub spread: Spread,
    /// Those of its entry and its code.
    words: HashSet<String>,
    entry: Json,
    written: Option<Span>,
}

enum Formula {
    Expression(Expression),
    Function(Hook, Dynamic),
}

/// Every name in a config's entry, and in the code that its `hooks` reach.
pub fn words_of<'a>(entry: &Json, hooks: impl IntoIterator<Item = &'a Hook>) -> Result<HashSet<String>> {
    let text = entry.to_string();
    let names = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let mut words: HashSet<String> = names.chain(text.split('"')).map(str::to_owned).collect();
    for hook in hooks {
        words.extend(hook.essence()?.tokens().map(|token| token.trim_matches('"').to_owned()));
    }
    Ok(words)
}

/// Whether code that `mentions` such words says what a missing value is to count as.
pub fn treats_gaps(mentions: impl Fn(&str) -> bool) -> bool {
    ["fillna", "nan_to_num", "isnan", "isnull", "notnull", "isfinite"].into_iter().any(mentions)
}

impl Formula {
    fn hook(&self) -> Option<&Hook> {
        if let Self::Function(hook, _) = self { Some(hook) } else { None }
    }
}

impl Derived {
    pub fn parse(name: String, node: &Node, scripts: &Arc<Scripts>) -> Result<Self> {
        let formula = if node.value().is_mapping() {
            node.refuse_unknown_keys(&["function", "params"])?;
            let params =
                node.get("params").map(|params| params.entries().map(|_| params.value().into_script())).transpose()?;
            let hook = node.require("function")?.parsed(|name| scripts.hook(name, &["ds", "params"]))?;
            Formula::Function(hook, params.unwrap_or(Map::new().into()))
        } else {
            Formula::Expression(node.parsed(|text| Expression::compile(scripts, text))?)
        };
        let spread = match &formula {
            Formula::Expression(expression) => expression.reach.spread,
            Formula::Function(hook, _) => hook.essence()?.spread(),
        };
        let entry = node.to_json();
        Ok(Self { name, words: words_of(&entry, formula.hook())?, formula, spread, entry, written: node.span() })
    }

    pub fn is_function(&self) -> bool {
        self.formula.hook().is_some()
    }

    /// The variables that an expression reads.
    pub fn names(&self) -> &[String] {
        if let Formula::Expression(expression) = &self.formula { expression.names() } else { &[] }
    }

    pub fn may_read(&self, name: &str) -> bool {
        self.is_function() || self.names().iter().any(|own| own == name)
    }

    pub fn mentions(&self, word: &str) -> bool {
        self.words.contains(word)
    }

    /// Whether it may make a number of a missing value, as a comparison does.
    pub fn may_hide_gaps(&self) -> bool {
        let skips = ["where", "select", "fmax", "fmin", "sum", "nansum", "any", "all"];
        self.entry.as_str().is_none_or(|text| text.contains(['<', '>', '=']))
            || skips.iter().any(|it| self.mentions(it))
    }

    /// For each dimension that an expression slides along, how many steps it looks back and ahead.
    fn sliding(&self) -> impl Iterator<Item = (&String, &[i64; 2])> {
        let expression = if let Formula::Expression(expression) = &self.formula { Some(expression) } else { None };
        expression.into_iter().flat_map(|expression| &expression.reach.sliding)
    }

    pub fn slides_along(&self, dim: &str) -> Option<[i64; 2]> {
        self.sliding().find(|(own, _)| *own == dim).map(|(_, steps)| *steps)
    }

    /// Whether each value is made from its own cell of the axes `space`, so that it is the same on any part of a grid.
    pub fn keeps_to_cell(&self, space: &[Name]) -> bool {
        let picks = self.mentions("sel") || self.mentions("interp");
        let leaves = |dim: &Name| self.slides_along(dim).is_some() || picks && self.mentions(dim);
        !self.is_function() && self.spread == Spread::Cell && !space.iter().any(leaves)
    }

    /// At least as far as it slides along time, whatever the granules call that. A function is taken to look one step.
    pub fn reach_in_steps(&self) -> i64 {
        let may_be_time = |dim: &str| Role::of(dim, None).is_none_or(|role| role == Role::Time);
        let farthest = self.sliding().filter(|(dim, _)| may_be_time(dim)).flat_map(|(_, steps)| *steps).max();
        farthest.unwrap_or(i64::from(self.is_function() && self.spread == Spread::Record))
    }

    pub fn add_to_recipe(&self, collection: &str, recipe: &mut Recipe) -> Result<()> {
        recipe.set_expression(format_args!("{collection}.derived.{}", self.name), &self.entry);
        self.formula.hook().map_or(Ok(()), |hook| hook.essence().map(|code| recipe.extend(code.recipe())))
    }

    pub fn blame(&self, error: Error) -> Error {
        error.within(format_args!("derived `{}`", self.name)).at(self.written.clone())
    }

    pub fn add_to(&self, dataset: &Dataset) -> Result<Dataset> {
        let field = match &self.formula {
            Formula::Expression(expression) => expression.evaluate(dataset),
            Formula::Function(hook, params) => {
                hook.call(Host::nothing(), vec![dataset.clone().into_script(), params.clone()], Field::from_script)
            }
        };
        let add = |field: Field| {
            let padded = field.dims().iter().try_fold(field.clone(), |field, dim| field.padded_to(dataset, dim))?;
            dataset.with_field(&self.name, &padded)
        };
        field.and_then(add).map_err(|error| self.blame(error))
    }
}
