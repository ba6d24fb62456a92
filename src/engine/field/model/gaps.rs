//! Datasets whose variables each have only some of the labels of an axis, as those of a GRIB file do.

use std::collections::HashMap;
use std::sync::Arc;

use super::field::Field;
use super::labelled::Labelled;
use super::select::{Method, positions};
use super::variable::{Name, Variable};
use crate::array::Scalar;
use crate::base::Result;
use crate::plan::Occupied;

fn occupied(variable: &Variable, dim: &str) -> Option<Occupied> {
    variable.data.occupied(variable.axis_of(dim)?)
}

/// `data` without the positions at which none of its `variables` has a value.
pub(super) fn tightened<T: Labelled>(mut data: T, variables: impl Fn(&T) -> Vec<Variable>) -> Result<T> {
    for (dim, size) in data.sizes() {
        let along = variables(&data).into_iter().filter(|variable| variable.has_dim(&dim));
        let Some(known) = along.map(|variable| occupied(&variable, &dim)).collect::<Option<Vec<_>>>() else { continue };
        let own: Vec<usize> = (0..size).filter(|at| known.iter().any(|each| each.positions[*at])).collect();
        data = match own[..] {
            [only] if known.iter().all(|each| each.is_single) => data.at(&dim, only)?,
            [_, ..] if own.len() < size => data.take(&dim, &own.into_iter().collect())?,
            _ => data,
        };
    }
    Ok(data)
}

/// The way back: `field` on all labels of `whole`, along the axes where one of `variables` has gaps.
pub(super) fn spread<'a>(
    mut field: Field,
    whole: &impl Labelled,
    variables: impl Iterator<Item = &'a Variable> + Clone,
) -> Result<Field> {
    let has_gaps =
        |dim: &Name| variables.clone().filter_map(|it| occupied(it, dim)).any(|it| it.positions.contains(&false));
    let gappy: Vec<Name> = whole.sizes().into_keys().filter(has_gaps).collect();
    let mut padded = HashMap::new();
    for dim in &gappy {
        let (Some(all), Some(own)) = (whole.labels(dim), field.coords.get(dim)) else { continue };
        let own = own.data.load()?;
        let own = own.clone().reshaped(&[own.len()]);
        let Some(places) = positions(dim, all, &own, Method::Exact).ok().filter(|it| it.len() < all.shape()[0]) else {
            continue;
        };
        let mut sources = vec![None; all.shape()[0]];
        places.iter().zip(0..).for_each(|(place, nth)| sources[place] = Some(nth));
        if !field.variable.has_dim(dim) {
            field = field.expand_dims(dim, None)?;
        }
        let axis = field.variable.axis_of(dim).unwrap_or_default();
        field.variable.data = field.data().gathered(axis, &sources, &Scalar::MISSING)?;
        // The dataset has these for all of its labels.
        Arc::make_mut(&mut field.coords)
            .retain(|name, coord| !coord.has_dim(dim) && whole.coords().get(name).is_none_or(|it| !it.has_dim(dim)));
        Arc::make_mut(&mut field.coords).insert(dim.clone(), all.clone());
        padded.insert(dim.clone(), Occupied::of(sources.iter().map(Option::is_some).collect()));
    }
    if !padded.is_empty() {
        let order: Vec<Name> = whole.sizes().into_keys().filter(|dim| field.variable.has_dim(dim)).collect();
        field = field.transpose(&order)?;
        let dims = field.variable.dims.clone();
        field.variable.data = field.variable.data.with_gaps(|axis| padded.get(&dims[axis]).cloned());
    }
    Ok(field)
}
