//! A variable that a collection derives: by a numpy expression, or by a script function.

use std::sync::Arc;

use rhai::{Dynamic, Map};

use crate::base::yaml::Node;
use crate::base::{Error, Result, Span, error, log};
use crate::field::{Dataset, Field};
use crate::script::convert::{FromScript, IntoScript};
use crate::script::numpy::Expression;
use crate::script::{Hook, Host, Scripts};

/// The methods that make a value from those of neighbouring steps.
const SLIDING: [&str; 4] = [".shift(", ".diff(", ".differentiate(", ".rolling("];
/// Those that make one from a whole axis, unless it follows `rolling`.
const REDUCING: [&str; 10] =
    [".mean(", ".sum(", ".min(", ".max(", ".std(", ".var(", ".median(", ".quantile(", ".cumsum(", ".integrate("];
const FARTHEST_REACH: i64 = 10_000;

pub struct Derived {
    pub name: String,
    recipe: Recipe,
    written: Option<Span>,
}

enum Recipe {
    /// With its text, less any spaces.
    Expression(Expression, String),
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
            Recipe::Expression(node.parsed(|text| Expression::compile(scripts, text))?, node.text()?.replace(' ', ""))
        };
        Ok(Self { name, recipe, written: node.span() })
    }

    pub fn is_function(&self) -> bool {
        matches!(self.recipe, Recipe::Function(..))
    }

    /// The variables that an expression reads.
    pub fn names(&self) -> &[String] {
        if let Recipe::Expression(expression, _) = &self.recipe { expression.names() } else { &[] }
    }

    pub fn may_read(&self, name: &str) -> bool {
        self.is_function() || self.names().iter().any(|own| own == name)
    }

    /// At least as far as it looks along time. A function is taken to look one step.
    pub fn reach_in_steps(&self) -> i64 {
        let Recipe::Expression(_, text) = &self.recipe else { return 1 };
        let count = |call: &str| {
            let arguments = call.split(')').next().unwrap_or_default();
            let numbers =
                arguments.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse::<i64>().ok());
            numbers.max().unwrap_or(1).min(FARTHEST_REACH)
        };
        SLIDING.iter().flat_map(|method| text.split(method).skip(1)).map(count).sum()
    }

    pub fn warn_if_reducing(&self) {
        let Recipe::Expression(_, text) = &self.recipe else { return };
        if REDUCING.iter().map(|method| text.matches(method).count()).sum::<usize>() > text.matches(".rolling(").count()
        {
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
            Recipe::Expression(expression, _) => expression.evaluate(dataset),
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
