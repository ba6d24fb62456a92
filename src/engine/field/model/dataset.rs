//! The Dataset: variables that share coordinates.

use std::sync::Arc;

use super::align;
use super::attrs::Attrs;
use super::field::Field;
use super::labelled::Labelled;
use super::variable::{Name, Sizes, Variable, Variables, sizes_of};
use crate::base::{Result, Within, unknown};
use crate::plan::Plan;

/// Fields by name, on shared coordinates, as in xarray. Clones are cheap.
#[derive(Clone, Debug, Default)]
pub struct Dataset {
    #[doc(hidden)]
    pub variables: Arc<Variables>,
    #[doc(hidden)]
    pub coords: Arc<Variables>,
    #[doc(hidden)]
    pub attrs: Arc<Attrs>,
}

impl Dataset {
    /// The names of the data variables.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().map(|name| &**name)
    }

    /// A data variable or a coordinate.
    pub fn field(&self, name: &str) -> Result<Field> {
        match self.variables.get_key_value(name) {
            Some((name, variable)) => Ok(Field::new(Some(name.clone()), variable.clone(), &self.coords)),
            None => {
                self.coord(name).map_err(|_| unknown("variable", name, self.variables.keys().chain(self.coords.keys())))
            }
        }
    }

    /// The dataset with `field` added or replaced. Its grid must match, in any order.
    pub fn with_field(&self, name: &str, field: &Field) -> Result<Self> {
        let field = align::onto(self, field).within(|| format!("variable `{name}`"))?;
        let mut variables = (*self.variables).clone();
        let mut coords = (*self.coords).clone();
        for (name, coord) in field.coords.iter().filter(|(name, _)| !variables.contains_key(*name)) {
            coords.entry(name.clone()).or_insert_with(|| coord.clone());
        }
        let home = if coords.contains_key(name) { &mut coords } else { &mut variables };
        home.insert(name.into(), field.variable);
        Self::new(variables, coords, self.attrs.clone())
    }
}

#[doc(hidden)]
impl Dataset {
    /// Checks that all agree on the length of each dimension.
    pub fn new(variables: Variables, coords: Variables, attrs: impl Into<Arc<Attrs>>) -> Result<Self> {
        sizes_of(coords.iter().chain(&variables))?;
        Ok(Self { variables: Arc::new(variables), coords: Arc::new(coords), attrs: attrs.into() })
    }

    pub fn fields(&self) -> impl Iterator<Item = (&Name, Field)> {
        self.variables
            .iter()
            .map(|(name, variable)| (name, Field::new(Some(name.clone()), variable.clone(), &self.coords)))
    }

    /// Whether `field` only describes the grid, as cell bounds and a grid mapping do.
    pub fn is_auxiliary(&self, field: &Field) -> bool {
        let names = |variable: &Variable, key| field.name().is_some() && variable.text_attr(key) == field.name();
        self.coords.values().any(|coord| names(coord, "bounds") || names(coord, "climatology"))
            || field.variable.attrs.contains_key("grid_mapping_name")
            || field.dims().is_empty() && self.variables.values().any(|variable| names(variable, "grid_mapping"))
    }

    /// Without these variables and coordinates.
    pub fn without(&self, names: &[Name]) -> Result<Self> {
        let rest = |all: &Variables| all.clone().into_iter().filter(|(name, _)| !names.contains(name)).collect();
        Self::new(rest(&self.variables), rest(&self.coords), self.attrs.clone())
    }

    /// Only the named data variables, in that order, with the coordinates that they lie on.
    pub fn subset<S: AsRef<str>>(&self, names: &[S]) -> Result<Self> {
        let mut variables = Variables::new();
        for name in names.iter().map(AsRef::as_ref).filter(|name| !self.coords.contains_key(*name)) {
            variables.insert(name.into(), self.field(name)?.variable);
        }
        let used = |dim: &Name| variables.values().any(|variable| variable.has_dim(dim));
        let mut coords = (*self.coords).clone();
        coords
            .retain(|name, coord| coord.dims.iter().all(used) || names.iter().any(|wanted| wanted.as_ref() == &**name));
        Self::new(variables, coords, self.attrs.clone())
    }

    /// A dataset of what `change` makes of each field. Fields for which it gives nothing are left out.
    pub fn map_fields(&self, mut change: impl FnMut(&Field) -> Result<Option<Field>>) -> Result<Self> {
        let mut variables = Variables::new();
        let mut coords = Variables::new();
        for (name, field) in self.fields() {
            let Some(changed) = change(&field).within(|| format!("variable `{name}`"))? else { continue };
            for (name, coord) in changed.coords.iter() {
                coords.entry(name.clone()).or_insert_with(|| coord.clone());
            }
            variables.insert(name.clone(), changed.variable);
        }
        Self::new(variables, coords, self.attrs.clone())
    }
}

impl Labelled for Dataset {
    fn coords(&self) -> &Arc<Variables> {
        &self.coords
    }

    fn member(&self, name: &str) -> Option<&Variable> {
        self.variables.get(name).or_else(|| self.coords.get(name))
    }

    fn sizes(&self) -> Sizes {
        self.variables.values().chain(self.coords.values()).flat_map(Variable::sizes).collect()
    }

    fn data_plans(&self) -> Vec<Plan> {
        self.variables.values().map(|variable| variable.data.clone()).collect()
    }

    fn rebuild(&self, coords: Variables, mut change: impl FnMut(&Variable) -> Result<Variable>) -> Result<Self> {
        let variables = self.variables.iter().map(|(name, variable)| Ok((name.clone(), change(variable)?)));
        Self::new(variables.collect::<Result<_>>()?, coords, self.attrs.clone())
    }
}
