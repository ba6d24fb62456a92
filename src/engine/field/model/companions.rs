//! The variables that describe a grid: bounds, cell areas and the grid mapping.
//!
//! A dataset from a file lists them as variables, as xarray does. A field takes them along in its coordinates.

use std::sync::Arc;

use super::attrs::Attr;
use super::axis::{Role, find_dim, has_places};
use super::crs::{Crs, describes_system, is_mapping};
use super::own_systems::ROTATED;
use super::variable::{Name, Sizes, Variable, Variables};
use crate::array::index::Index;
use crate::array::{Scalar, Values};
use crate::base::Result;

/// Attributes whose words are names of variables, except those that end in a colon.
pub const REFERENCES: [&str; 6] =
    ["bounds", "climatology", "grid_mapping", "cell_measures", "ancillary_variables", "formula_terms"];
/// The standard name of a measure, and the name of one that no file gave.
pub const CELL_AREA: &str = "cell_area";
/// The key, in a variable's encoding, of the scalar coordinates of its dataset that are those of other variables.
const FOREIGN: &str = "foreign_coordinates";

/// Whether a variable's attribute of this name holds only on its own grid. CDO's start with `CDI_grid`.
pub fn describes_grid(attr: &str) -> bool {
    ["cell_measures", "grid_mapping"].contains(&attr) || attr.starts_with("CDI_grid")
}

pub fn is_measure(coord: &Variable) -> bool {
    !coord.dims.is_empty() && coord.text_attr("standard_name") == Some(CELL_AREA)
}

/// Whether it is a height or level at which only some variables of a dataset may be.
pub fn is_scalar_level(name: &str, coord: &Variable) -> bool {
    coord.dims.is_empty() && (name.starts_with("height") || Role::of(name, Some(coord)) == Some(Role::Level))
}

/// WRF repeats its latitudes and longitudes for each step. These are without that dimension, if the last step has those of
/// the first.
pub fn steady_places(coords: &Variables) -> Vec<(Name, Variable)> {
    let repeats = |(name, coord): &(&Name, &Variable)| {
        let is_along_time =
            || Role::of(&coord.dims[0], coords.get(&coord.dims[0])) == Some(Role::Time) && coord.shape()[0] > 0;
        coord.dims.len() == 3
            && is_along_time()
            && matches!(Role::of(name, Some(coord)), Some(Role::Latitude | Role::Longitude))
    };
    let once = |(name, coord): (&Name, &Variable)| {
        let at = |step: usize| coord.take(&coord.dims[0], &Index::one(step))?.without(&coord.dims[..1]);
        let first = at(0).ok()?;
        first
            .same_values(&at(coord.shape()[0] - 1).ok()?)
            .ok()?
            .then(|| (name.clone(), Variable { cut: None, ..first }))
    };
    coords.iter().filter(repeats).filter_map(once).collect()
}

impl Variable {
    pub fn bounds_name(&self) -> Option<&str> {
        self.text_attr("bounds").or(self.text_attr("climatology")).map(str::trim)
    }

    /// From `crs`, or from the long form `crs: x y`.
    pub fn mapping_name(&self) -> Option<&str> {
        self.text_attr("grid_mapping")?.split([' ', ':']).find(|word| !word.is_empty())
    }

    /// From `area: areacello volume: volcello`.
    pub fn measure_name(&self) -> Option<&str> {
        self.text_attr("cell_measures")?.split_once("area:")?.1.split_whitespace().next()
    }

    pub fn is_foreign(&self, coord: &str) -> bool {
        matches!(self.encoding.get(FOREIGN), Some(Attr::List(names)) if names.iter().any(|it| it.as_text() == Some(coord)))
    }

    pub fn disown(&mut self, coord: &str) {
        let entry = Arc::make_mut(&mut self.encoding).entry(FOREIGN.to_owned()).or_insert(Attr::List(Vec::new()));
        if let Attr::List(names) = entry {
            names.push(coord.into());
        }
    }

    /// The coordinates of its dataset without those of other variables. Its `height_2` is then `height` again.
    pub(super) fn own_among(&self, coords: &Arc<Variables>) -> Arc<Variables> {
        if !self.encoding.contains_key(FOREIGN) {
            return coords.clone();
        }
        let own = coords.iter().filter(|(name, coord)| !coord.dims.is_empty() || !self.is_foreign(name));
        let plain = |(name, coord): (&Name, &Variable)| {
            let numbered =
                name.rsplit_once('_').filter(|(plain, nth)| nth.parse::<u16>().is_ok() && self.is_foreign(plain));
            let is_renamed = coord.dims.is_empty() && !is_mapping(coord);
            (numbered.filter(|_| is_renamed).map_or(name.clone(), |(plain, _)| plain.into()), coord.clone())
        };
        Arc::new(own.map(plain).collect())
    }

    /// With the attributes that name other variables following them to their `new_name`.
    pub fn referring_to(&self, new_name: impl Fn(&str) -> Option<String>) -> Self {
        let mut variable = self.clone();
        for key in REFERENCES {
            let Some(text) = self.text_attr(key) else { continue };
            let words: Vec<String> =
                text.split(' ').map(|word| new_name(word).unwrap_or_else(|| word.to_owned())).collect();
            Arc::make_mut(&mut variable.attrs).insert(key.to_owned(), Attr::Text(words.join(" ")));
        }
        if let Some(bounds) = variable.bounds.as_mut().map(Arc::make_mut) {
            bounds.0 = new_name(&bounds.0).map_or(bounds.0.clone(), Name::from);
        }
        variable
    }

    /// As a field's, whose coordinates are all its own.
    pub(super) fn alone(mut self) -> Self {
        if self.encoding.contains_key(FOREIGN) {
            Arc::make_mut(&mut self.encoding).shift_remove(FOREIGN);
        }
        self
    }

    /// At the first position of each dimension that is not `kept`. Joining files often repeats a grid along time.
    fn only_on(&self, kept: &[Name]) -> Result<Option<Self>> {
        let others: Vec<(Name, usize)> = self.sizes().filter(|(dim, _)| !kept.contains(dim)).collect();
        if !kept.iter().all(|dim| self.has_dim(dim)) || others.iter().any(|(_, len)| *len == 0) {
            return Ok(None);
        }
        let first = others.iter().try_fold(self.clone(), |variable, (dim, _)| variable.take(dim, &Index::one(0)))?;
        first.arranged(kept).map(Some)
    }

    /// This coordinate with `bounds` as those of its cells, if they have the shape for it.
    pub fn bounded_by(&self, name: &str, bounds: &Self) -> Result<Self> {
        let Some((corners, _)) = bounds.sizes().filter(|(dim, len)| !self.has_dim(dim) && *len > 1).last() else {
            return Ok(self.clone());
        };
        let fitted = bounds.only_on(&[&self.dims, &[corners][..]].concat())?;
        Ok(Self { bounds: fitted.map(|fitted| Arc::new((name.into(), fitted))), ..self.clone() })
    }
}

/// The axes of a variable whose grid mapping is a rotated pole are rotated, unless they are declared to be true ones.
pub fn name_rotated_axes(variables: &Variables, coords: &mut Arc<Variables>) {
    let has_pole = |variable: &&Variable| {
        let mapping = variable.mapping_name().and_then(|name| variables.get(name).or(coords.get(name)));
        mapping.is_some_and(|mapping| mapping.text_attr("grid_mapping_name") == Some(ROTATED))
    };
    let dims: Vec<&Name> = variables.values().filter(has_pole).flat_map(|variable| variable.dims.iter()).collect();
    for dim in dims {
        let Some(axis) = coords.get(dim).filter(|it| it.dtype().is_float() && !it.attrs.contains_key("standard_name"))
        else {
            continue;
        };
        let name = match (Role::of(dim, Some(axis)), axis.text_attr("axis")) {
            (Some(Role::Latitude | Role::Y), _) | (_, Some("Y")) => "grid_latitude",
            (Some(Role::Longitude | Role::X), _) | (_, Some("X")) => "grid_longitude",
            _ => continue,
        };
        Arc::make_mut(&mut Arc::make_mut(coords)[dim].attrs).insert("standard_name".to_owned(), name.into());
    }
}

/// What a dataset has to lend to its fields.
pub(super) struct Companions<'a> {
    /// With their bounds.
    pub coords: Arc<Variables>,
    mappings: Vec<(&'a Name, &'a Variable)>,
    measures: Vec<(&'a Name, &'a Variable)>,
}

impl<'a> Companions<'a> {
    pub fn of(variables: &'a Variables, coords: &'a Arc<Variables>) -> Result<Self> {
        let member = |name: &str| variables.get_key_value(name).or_else(|| coords.get_key_value(name));
        let mut bounded = coords.clone();
        for (name, coord) in coords.iter() {
            if let Some((bounds_name, bounds)) = coord.bounds_name().and_then(member) {
                Arc::make_mut(&mut bounded).insert(name.clone(), coord.bounded_by(bounds_name, bounds)?);
            }
        }
        name_rotated_axes(variables, &mut bounded);
        let named = |name_in: fn(&Variable) -> Option<&str>| {
            let found = variables.values().filter_map(name_in).filter_map(member);
            found.collect::<indexmap::IndexMap<_, _>>().into_iter().collect::<Vec<_>>()
        };
        let mut mappings = named(Variable::mapping_name);
        mappings.retain(|(_, mapping)| describes_system(&mapping.attrs));
        mappings.extend(coords.iter().chain(variables).filter(|(_, it)| is_mapping(it)));
        Ok(Self { coords: bounded, mappings, measures: named(Variable::measure_name) })
    }

    /// The one that `variable` names. Arithmetic drops that name, so any other serves that suits its axes.
    fn mapping_of(&self, variable: &Variable, sizes: &Sizes) -> Option<(&'a Name, &'a Variable)> {
        let named = self.mappings.iter().find(|(name, _)| variable.mapping_name() == Some(name));
        let is_on_latitudes = || find_dim(&self.coords, sizes, Role::Latitude).is_some();
        let suits = |(_, mapping): &&(&Name, &Variable)| {
            sizes.len() > 1 && Crs::stated(&mapping.attrs).is_geographic() == is_on_latitudes()
                || self.coords.values().any(|coord| coord.data.id() == mapping.data.id()) && !is_on_latitudes()
        };
        named.or_else(|| self.mappings.iter().find(suits)).copied()
    }

    fn measure_of(&self, variable: &Variable) -> Result<Option<(Name, Variable)>> {
        let is_meant = |(name, measure): &&(&Name, &Variable)| {
            measure.data.id() != variable.data.id() && variable.measure_name().is_none_or(|own| own == &***name)
        };
        for (name, measure) in self.measures.iter().filter(is_meant) {
            let space: Vec<Name> = measure.dims.iter().filter(|dim| has_places(&self.coords, dim)).cloned().collect();
            if let Some(mut lent) = measure.only_on(&space)?.filter(|_| space.iter().all(|dim| variable.has_dim(dim))) {
                Arc::make_mut(&mut lent.attrs).insert("standard_name".to_owned(), CELL_AREA.into());
                return Ok(Some(((*name).clone(), lent)).filter(|_| !space.is_empty()));
            }
        }
        Ok(None)
    }

    /// All coordinates that `variable` may have.
    pub fn coords_of(&self, variable: &Variable) -> Result<Arc<Variables>> {
        let mut coords = variable.own_among(&self.coords);
        if !self.mappings.is_empty() && !describes_system(&variable.attrs) {
            let own = self.mapping_of(variable, &variable.sizes().collect());
            let coords = Arc::make_mut(&mut coords);
            coords.retain(|name, coord| !is_mapping(coord) || own.is_some_and(|(own, _)| own == name));
            if let Some((name, mapping)) = own.filter(|(name, _)| !coords.get(*name).is_some_and(is_mapping)) {
                let blank = Variable::bare(Arc::default(), Values::from(Scalar::Int(0)).into());
                coords.insert(name.clone(), blank.with_attrs(mapping.attrs.clone()));
            }
        }
        if let Some((name, measure)) = self.measure_of(variable)? {
            Arc::make_mut(&mut coords).insert(name, measure);
        }
        Ok(coords)
    }
}
