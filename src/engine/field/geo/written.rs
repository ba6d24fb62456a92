//! A dataset's grid as CF stores it, so that a reader finds the same cells in the same places.

use std::sync::Arc;

use super::grid::{Grid, Kind};
use crate::array::Values;
use crate::base::Result;
use crate::field::model::axis::{is_horizontal, is_in_degrees, is_projected, turns_toward};
use crate::field::model::companions::{CELL_AREA, is_measure, name_rotated_axes};
use crate::field::model::crs::find_mapping;
use crate::field::model::edges::{Line, edges};
use crate::field::model::{Dataset, Field, Labelled, Name, Variable, Variables};

fn set(variable: &mut Variable, key: &str, text: &str) {
    if variable.text_attr(key) != Some(text) {
        Arc::make_mut(&mut variable.attrs).insert(key.to_owned(), text.into());
    }
}

/// Longitudes may have changed their convention since their bounds were given.
fn with_bounds_beside(axis: &Variable, (name, bounds): &(Name, Variable)) -> Result<Variable> {
    let labels = axis.data.load()?.to_f64()?;
    let pairs = bounds.data.load()?.to_f64()?;
    if pairs.len() != 2 * labels.len() {
        return Ok(axis.clone());
    }
    let near = |(nth, edge): (usize, &f64)| match (pairs[nth ^ 1] - edge).abs() {
        360.0 => *edge,
        _ => edge + turns_toward(*edge, labels[nth / 2]),
    };
    let turned: Vec<f64> = pairs.iter().enumerate().map(near).collect();
    if turned == pairs {
        return Ok(axis.clone());
    }
    let bounds = bounds.with_data(Values::new(bounds.shape(), turned).into());
    Ok(Variable { bounds: Some(Arc::new((name.clone(), bounds))), ..axis.clone() })
}

/// The coordinates, with bounds wherever the labels of an axis would show other cells.
fn with_true_edges(dataset: &Dataset) -> Result<Variables> {
    let mut coords = Variables::new();
    let mut axes = Vec::new();
    for (name, coord) in dataset.coords.iter() {
        let mut coord = dataset.bounded(coord)?;
        if (is_in_degrees(name, &coord) || is_projected(name, &coord)) && *coord.dims == [name.clone()] {
            let line = Line::of(name, &coord);
            coord = match (coord.bounds.as_deref(), &coord.cut) {
                (Some(bounds), _) if line == Line::Circle => with_bounds_beside(&coord, bounds)?,
                (None, Some(_)) => edges(&coord, line)?.map_or(Ok(coord.clone()), |it| coord.with_edges(name, &it))?,
                _ => coord,
            };
            axes.push((name, line));
        }
        coords.insert(name.clone(), coord);
    }
    // CDO passes over the bounds of one axis unless the other has some too.
    let is_added = |axis: &Variable| axis.bounds.as_ref().is_some_and(|bounds| dataset.member(&bounds.0).is_none());
    if axes.iter().any(|(name, _)| is_added(&coords[*name])) {
        for (name, line) in axes {
            if let (None, Some(cells)) = (&coords[name].bounds, edges(&coords[name], line)?) {
                coords[name] = coords[name].with_bounds(name, &cells)?;
            }
        }
    }
    Ok(coords)
}

/// The areas of a curvilinear grid that has been cut, if what is left of it would show others.
fn areas_before_cut(field: &Field) -> Result<Option<Variable>> {
    let is_cut =
        |(name, coord): (&Name, &Variable)| coord.cut.is_some() && !coord.dims.is_empty() && !coord.has_dim(name);
    let grid = if field.coords.iter().any(is_cut) { Grid::find(field)? } else { None };
    let Some(grid) = grid.filter(|grid| grid.kind == Kind::Curved && grid.measure().is_none()) else { return Ok(None) };
    let Ok(areas) = grid.areas_with(None) else { return Ok(None) };
    let uncut = grid.coords.iter().map(|(name, coord)| (name.clone(), Variable { cut: None, ..coord.clone() }));
    let shown = Grid { coords: Arc::new(uncut.collect()), ..grid }.areas_with(None);
    let is_shown = shown.map_or(Ok(false), |shown| shown.variable.same_values(&areas.variable))?;
    Ok((!is_shown).then_some(areas.variable))
}

/// Adds `bounds` to `variables`, on a dimension of corners that none of them uses for something else.
fn add_bounds(name: &Name, bounds: &Variable, variables: &mut Variables, coords: &Variables) -> Result<()> {
    let Some((corners, count)) = bounds.sizes().last() else { return Ok(()) };
    let is_other = |(dim, len): (Name, usize)| dim == corners && len != count;
    let is_taken = variables.values().chain(coords.values()).flat_map(Variable::sizes).any(is_other);
    let renamed = |dim: &Name| if *dim == corners && is_taken { format!("{dim}{count}").into() } else { dim.clone() };
    variables.insert(name.clone(), bounds.renamed_dims(renamed)?);
    Ok(())
}

#[doc(hidden)]
impl Dataset {
    /// Its variables and coordinates, with the bounds among those.
    fn with_bounds_spelt_out(&self) -> Result<(Variables, Variables)> {
        let mut variables = (*self.variables).clone();
        let mut coords = with_true_edges(self)?;
        let all: Vec<_> = coords.values_mut().filter_map(|coord| coord.bounds.take()).collect();
        for (name, bounds) in all.iter().map(|it| &**it) {
            match self.member(name) {
                Some(held) if held.dims != bounds.dims || held.data.id() == bounds.data.id() => {}
                _ if coords.contains_key(name) => coords[name] = bounds.clone(),
                _ => add_bounds(name, bounds, &mut variables, &coords)?,
            }
        }
        Ok((variables, coords))
    }

    /// With its bounds and cell areas as variables, and with attributes that name those and the grid mapping.
    pub fn with_grid_spelt_out(&self) -> Result<Self> {
        let (mut variables, mut coords) = self.with_bounds_spelt_out()?;
        let mut areas = None;
        for (name, field) in self.whole_fields()? {
            let has_place = field.coords.iter().any(|(name, coord)| is_horizontal(name, coord));
            if !field.dtype().is_numeric() || self.is_auxiliary(&field) || !has_place && field.dims().len() < 2 {
                continue;
            }
            let mut measure = field.coords.iter().find(|(_, coord)| is_measure(coord)).map(|(name, _)| name.clone());
            if measure.is_none() && self.member(CELL_AREA).is_none() && !is_measure(&field.variable) {
                areas = areas.map_or_else(|| areas_before_cut(&field), |known| Ok(Some(known)))?;
                let applies = |areas: &Variable| areas.dims.iter().all(|dim| field.variable.has_dim(dim));
                measure = areas.as_ref().is_some_and(applies).then(|| CELL_AREA.into());
            }
            let variable = &mut variables[name];
            find_mapping(&field.coords).into_iter().for_each(|(mapping, _)| set(variable, "grid_mapping", mapping));
            if let Some(measure) = measure.filter(|measure| variable.measure_name() != Some(measure)) {
                set(variable, "cell_measures", &format!("area: {measure}"));
            }
        }
        variables.extend(areas.map(|areas| (CELL_AREA.into(), areas)));
        let is_named = |name: &Name| variables.values().any(|variable| variable.measure_name() == Some(name));
        let measures: Vec<Name> =
            coords.keys().filter(|name| is_measure(&coords[*name]) && is_named(name)).cloned().collect();
        variables.extend(measures.iter().filter_map(|name| coords.shift_remove_entry(name)));
        let mut coords = Arc::new(coords);
        name_rotated_axes(&variables, &mut coords);
        Self::new(variables, Arc::unwrap_or_clone(coords), self.attrs.clone())
    }
}
