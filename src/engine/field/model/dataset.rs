//! The Dataset: variables that share coordinates.

use std::sync::Arc;

use super::attrs::{Attr, Attrs};
use super::companions::{Companions, is_measure, is_scalar_level};
use super::crs::{Crs, describes_system, is_mapping};
use super::field::Field;
use super::labelled::Labelled;
use super::variable::{Name, Sizes, Variable, Variables, sizes_of};
use super::{align, gaps};
use crate::base::{Error, Result, Within, error, unknown};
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
            Some((name, variable)) => self.companions()?.field(name, variable),
            None => self.coord(name).map_err(|_| self.lacks(name)),
        }
    }

    /// The dataset with `field` added or replaced. Its grid must match, in any order.
    pub fn with_field(&self, name: &str, field: &Field) -> Result<Self> {
        let field = gaps::spread(field.clone(), self, self.variables.values())?;
        let field = align::onto(self, &field).within(|| format!("variable `{name}`"))?;
        let mut gathering = Gathering::of(self);
        gathering.add(name.into(), field)?;
        gathering.finish(self.attrs.clone())
    }
}

#[doc(hidden)]
impl Dataset {
    /// Checks that all agree on the length of each dimension.
    pub fn new(variables: Variables, coords: Variables, attrs: impl Into<Arc<Attrs>>) -> Result<Self> {
        sizes_of(coords.iter().chain(&variables))?;
        Ok(Self { variables: Arc::new(variables), coords: Arc::new(coords), attrs: attrs.into() })
    }

    fn lacks(&self, name: &str) -> Error {
        let start = format!("{name}_");
        match Vec::from_iter(self.names().filter(|other| other.starts_with(&start))) {
            kinds if kinds.len() > 1 => {
                error!("there is no variable `{name}`").help(format_args!("name one of {}", kinds.join(", ")))
            }
            _ => unknown("variable", name, self.variables.keys().chain(self.coords.keys())),
        }
    }

    /// As [`Self::field`], without the times and levels that a file has only for its other variables.
    pub fn own_field(&self, name: &str) -> Result<Field> {
        gaps::tightened(self.field(name)?, |field| vec![field.variable.clone()])
    }

    /// Without the times and levels that a file has only for variables that are gone.
    pub fn tightened(self) -> Result<Self> {
        gaps::tightened(self, |dataset| dataset.variables.values().cloned().collect())
    }

    fn companions(&self) -> Result<Companions<'_>> {
        Companions::of(&self.variables, &self.coords)
    }

    /// Each variable with its coordinates, but without the companions that [`Self::field`] gives it.
    pub fn fields(&self) -> impl Iterator<Item = (&Name, Field)> {
        self.variables.iter().map(|(name, variable)| {
            (name, Field::new(Some(name.clone()), variable.clone().alone(), &variable.own_among(&self.coords)))
        })
    }

    /// Each variable as [`Self::field`] gives it.
    pub fn whole_fields(&self) -> Result<Vec<(&Name, Field)>> {
        let companions = self.companions()?;
        self.variables.iter().map(|(name, variable)| Ok((name, companions.field(name, variable)?))).collect()
    }

    /// Whether `field` only describes the grid, as cell bounds, cell areas and a grid mapping do.
    pub fn is_auxiliary(&self, field: &Field) -> bool {
        let Some(name) = field.name() else { return false };
        let is_named = |name_in: fn(&Variable) -> Option<&str>| {
            self.variables.iter().any(|(other, variable)| **other != *name && name_in(variable) == Some(name))
        };
        let may_be_areas = is_measure(&field.variable) || name.to_lowercase().contains("area");
        self.coords.values().any(|coord| coord.bounds_name() == Some(name))
            || field.variable.attrs.contains_key("grid_mapping_name")
            || is_mapping(&field.variable)
            || (field.dims().is_empty() || describes_system(&field.variable.attrs)) && is_named(Variable::mapping_name)
            || may_be_areas && is_named(Variable::measure_name)
    }

    /// Without these variables and coordinates.
    pub fn without(&self, names: &[Name]) -> Result<Self> {
        let rest = |all: &Variables| all.clone().into_iter().filter(|(name, _)| !names.contains(name)).collect();
        let mut coords: Variables = rest(&self.coords);
        for coord in coords.values_mut() {
            coord.bounds.take_if(|bounds| names.contains(&bounds.0));
        }
        Self::new(rest(&self.variables), coords, self.attrs.clone())
    }

    /// Only the named data variables, in that order. Their grid stays whole, in the coordinates.
    pub fn only<S: AsRef<str>>(&self, names: &[S]) -> Result<Self> {
        let companions = self.companions()?;
        let mut variables = Variables::new();
        let mut coords = (*companions.coords).clone();
        for name in names.iter().map(AsRef::as_ref).filter(|name| !self.coords.contains_key(*name)) {
            let variable =
                self.variables.get(name).cloned().map_or_else(|| self.field(name).map(|it| it.variable), Ok)?;
            let lent = Arc::unwrap_or_clone(companions.coords_of(&variable)?);
            coords.extend(lent.into_iter().filter(|(_, coord)| is_mapping(coord) || is_measure(coord)));
            variables.insert(name.into(), variable);
        }
        coords.retain(|name, _| !variables.contains_key(name));
        Self::new(variables, coords, self.attrs.clone())
    }

    /// The variables that do more than describe the grid.
    pub fn quantity_names(&self) -> Vec<&Name> {
        self.fields().filter(|(_, it)| !self.is_auxiliary(it)).map(|(name, _)| name).collect()
    }

    /// With what only describes the grid moved from the variables to the coordinates.
    pub fn quantities(&self) -> Result<Self> {
        let names = self.quantity_names();
        if names.len() == self.variables.len() { Ok(self.clone()) } else { self.only(&names) }
    }

    /// As [`Self::only`], with only the coordinates that they lie on.
    pub fn subset<S: AsRef<str>>(&self, names: &[S]) -> Result<Self> {
        let Self { variables, mut coords, attrs } = self.only(names)?;
        let used = |dim: &Name| variables.values().any(|variable| variable.has_dim(dim));
        let is_wanted = |name: &Name| names.iter().any(|wanted| wanted.as_ref() == &**name);
        Arc::make_mut(&mut coords).retain(|name, coord| coord.dims.iter().all(used) || is_wanted(name));
        Ok(Self { variables, coords, attrs })
    }

    /// A dataset of what `change` makes of each field. Fields for which it gives nothing are left out.
    pub fn map_fields(&self, mut change: impl FnMut(&Field) -> Result<Option<Field>>) -> Result<Self> {
        let mut gathering = Gathering::default();
        for (name, field) in self.whole_fields()? {
            if let Some(changed) = change(&field).within(|| format!("variable `{name}`"))? {
                gathering.coords.shift_remove(name);
                gathering.add(name.clone(), changed)?;
            }
        }
        gathering.finish(self.attrs.clone())
    }
}

impl Companions<'_> {
    fn field(&self, name: &Name, variable: &Variable) -> Result<Field> {
        Ok(Field::new(Some(name.clone()), variable.clone().alone(), &self.coords_of(variable)?))
    }
}

/// A dataset in the making, from fields that are aligned.
#[derive(Default)]
pub struct Gathering {
    pub variables: Variables,
    pub coords: Variables,
}

impl Gathering {
    pub fn of(dataset: &Dataset) -> Self {
        Self { variables: (*dataset.variables).clone(), coords: (*dataset.coords).clone() }
    }

    /// Whether a scalar coordinate is other than what has the name `name` here.
    fn clashes(&self, name: &str, scalar: &Variable) -> Result<bool> {
        Ok(match self.coords.get(name).or(self.variables.get(name)) {
            Some(held) if is_mapping(scalar) => {
                held.attrs != scalar.attrs && !Crs::stated(&held.attrs).is_same(&Crs::stated(&scalar.attrs))
            }
            Some(held) => held.dims.is_empty() && !held.same_values(scalar)?,
            None => false,
        })
    }

    /// Each variable keeps its own height and system. A second of one name is numbered, as `height_2`.
    pub fn add(&mut self, name: Name, field: Field) -> Result<()> {
        let mut variable = field.variable;
        let mut own_levels = Vec::new();
        for (given, coord) in field.coords.iter() {
            let is_level = is_scalar_level(given, coord);
            let mut home = given.clone();
            for nth in 2.. {
                if !coord.dims.is_empty() || !self.clashes(&home, coord)? {
                    break;
                }
                variable.disown(&home);
                if !is_level && !is_mapping(coord) {
                    break;
                }
                home = format!("{given}_{nth}").into();
            }
            if is_measure(coord) && home != name && variable.measure_name() != Some(&home) {
                Arc::make_mut(&mut variable.attrs)
                    .insert("cell_measures".to_owned(), Attr::Text(format!("area: {home}")));
            }
            if is_mapping(coord) && home != *given {
                Arc::make_mut(&mut variable.attrs).insert("grid_mapping".to_owned(), (*home).into());
            }
            if !self.coords.contains_key(&home) && !self.variables.contains_key(&home) {
                self.variables.values_mut().filter(|_| is_level).for_each(|other| other.disown(&home));
                self.coords.insert(home.clone(), coord.clone());
            }
            own_levels.extend(is_level.then_some(home));
        }
        let levels = self.coords.iter().filter(|(name, coord)| is_scalar_level(name, coord));
        levels.filter(|(name, _)| !own_levels.contains(name)).for_each(|(name, _)| variable.disown(name));
        let is_coord = self.coords.get(&name).is_some_and(|coord| !is_measure(coord) && !is_mapping(coord));
        if !is_coord {
            self.coords.shift_remove(&name);
        }
        if is_coord { &mut self.coords } else { &mut self.variables }.insert(name, variable);
        Ok(())
    }

    pub fn finish(self, attrs: Arc<Attrs>) -> Result<Dataset> {
        Dataset::new(self.variables, self.coords, attrs)
    }
}

impl Labelled for Dataset {
    fn coords(&self) -> &Arc<Variables> {
        &self.coords
    }

    fn member(&self, name: &str) -> Option<&Variable> {
        self.variables.get(name).or_else(|| self.coords.get(name))
    }

    fn grid_coords(&self) -> Result<Arc<Variables>> {
        let companions = self.companions()?;
        match self.variables.values().max_by_key(|variable| {
            (variable.measure_name().is_some(), variable.mapping_name().is_some(), variable.dims.len())
        }) {
            Some(widest) => companions.coords_of(&widest.clone().alone()),
            None => Ok(companions.coords),
        }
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
