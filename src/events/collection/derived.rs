//! A variable that a collection derives: by a numpy expression, or by a script function.

use std::sync::Arc;

use rhai::{Dynamic, Map};

use crate::base::yaml::Node;
use crate::base::{Error, Result, Span, error, log};
use crate::field::axis::Role;
use crate::field::{Dataset, Field};
use crate::script::convert::{FromScript, IntoScript};
use crate::script::numpy::{Expression, Reach};
use crate::script::{Hook, Host, Scripts};

pub struct Derived {
    pub name: String,
    recipe: Recipe,
    written: Option<Span>,
}

enum Recipe {
    Expression(Expression),
    Function(Hook, Dynamic),
}

impl Derived {
    pub fn parse(name: String, node: &Node, scripts: &Arc<Scripts>) -> Result<Self> {
        let recipe = if node.value().is_mapping() {
            node.warn_of_unknown_keys(&["function", "params"], true);
            let params =
                node.get("params").map(|params| params.entries().map(|_| params.value().into_script())).transpose()?;
            let hook = node.require("function")?.parsed(|name| scripts.hook(name, &["ds", "params"]))?;
            Recipe::Function(hook, params.unwrap_or(Map::new().into()))
        } else {
            Recipe::Expression(node.parsed(|text| Expression::compile(scripts, text))?)
        };
        Ok(Self { name, recipe, written: node.span() })
    }

    pub fn is_function(&self) -> bool {
        matches!(self.recipe, Recipe::Function(..))
    }

    /// The variables that an expression reads.
    pub fn names(&self) -> &[String] {
        if let Recipe::Expression(expression) = &self.recipe { expression.names() } else { &[] }
    }

    pub fn may_read(&self, name: &str) -> bool {
        self.is_function() || self.names().iter().any(|own| own == name)
    }

    fn reach(&self) -> Option<&Reach> {
        if let Recipe::Expression(expression) = &self.recipe { Some(&expression.reach) } else { None }
    }

    /// How many steps an expression looks back and ahead along `dim`.
    pub fn slides_along(&self, dim: &str) -> Option<[i64; 2]> {
        self.reach()?.sliding.get(dim).copied()
    }

    /// Whether its value at a cell is the same however far the grid goes on, once the cell's neighbours are there.
    pub fn is_local(&self) -> bool {
        self.reach().is_some_and(|reach| !reach.reduces)
    }

    /// At least as far as it looks along time, whatever the granules call that. A function is taken to look one step.
    pub fn reach_in_steps(&self) -> i64 {
        let Some(reach) = self.reach() else { return 1 };
        let may_be_time = |dim: &str| Role::of(dim, None).is_none_or(|role| role == Role::Time);
        reach.sliding.iter().filter(|(dim, _)| may_be_time(dim)).flat_map(|(_, steps)| *steps).max().unwrap_or(0)
    }

    pub fn warn_if_reducing(&self) {
        if self.reach().is_some_and(|reach| reach.reduces) {
            let warning = error!(
                "its reduction sees the whole record in detection, and only an event's cells and granules in attributes"
            );
            log::warn(self.blame(warning.help("for one meaning in both, give the mean as a climatology")));
        }
    }

    pub fn blame(&self, error: Error) -> Error {
        error.within(format_args!("derived `{}`", self.name)).at(self.written.clone())
    }

    pub fn add_to(&self, dataset: &Dataset) -> Result<Dataset> {
        let field = match &self.recipe {
            Recipe::Expression(expression) => expression.evaluate(dataset),
            Recipe::Function(hook, params) => {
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
