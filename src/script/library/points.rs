//! Fields among the labels or positions of a selection, which pick points and not whole rows.

use rhai::{Dynamic, Map};

use crate::Data;
use crate::base::{Result, Within, bail};
use crate::convert::peek;
use crate::field::matching::Matching;
use crate::field::points::pick_points;
use crate::field::{DType, Field, Labelled, Name, Values};

/// Takes the fields that pick points out of `wanted`. One that only lists labels along its own dimension stays.
pub(super) fn take_points(wanted: &mut Map) -> Vec<(Name, Field)> {
    let picks_points = |dim: &str, field: &Field| match field.dims() {
        _ if field.dtype() == DType::Bool => false,
        [] => false,
        [own] => **own != *dim && !own.starts_with("dim_") && field.name() != Some(own),
        _ => true,
    };
    let field = |(dim, value): (&str, &Dynamic)| Some((dim.into(), peek(value).filter(|it| picks_points(dim, it))?));
    let points: Vec<(Name, Field)> = wanted.iter().filter_map(|(dim, value)| field((dim, value))).collect();
    wanted.retain(|dim, _| !points.iter().any(|(own, _)| **own == **dim));
    points
}

/// The cells at `positions`.
pub(super) fn at_positions(data: Data, positions: &[(Name, Field)]) -> Result<Data> {
    for (dim, field) in positions {
        data.size_of(dim)?;
        if !field.dtype().is_numeric() {
            bail!("expected positions along `{dim}`, found {} values", field.dtype());
        }
    }
    let keeps = |own: &Name, dim: &Name| own != dim && data.sizes().contains_key(own);
    match positions {
        [] => Ok(data),
        // Where each cell takes a step of its own, all steps are needed, and whole series are cheaper than points.
        [(dim, own)] if own.dims().len() > 1 && own.dims().iter().any(|it| keeps(it, dim)) => {
            data.along(std::slice::from_ref(dim), |field, _| field.take_along(dim, own))
        }
        _ => pick_points(&data.on_its_grid()?, positions),
    }
}

/// The cells at `labels`. A label that is missing gives a missing cell.
pub(super) fn at_labels(data: Data, labels: &[(Name, Field)], matching: &Matching) -> Result<Data> {
    let mut positions = Vec::new();
    for (name, wanted) in labels {
        let (dim, axis) = data.selector(name)?;
        let values = super::select::labels_along(&data, name, &Dynamic::from(wanted.clone()))?;
        let found = matching.required(name, &axis, &values).within(|| format!("along `{name}`"))?;
        let found = match found.iter().map(|at| at.map(|at| at as i64)).collect::<Option<Vec<_>>>() {
            Some(all) => Values::new(wanted.shape(), all),
            None => Values::new(wanted.shape(), found.iter().map(|at| at.map_or(f64::NAN, |at| at as f64)).collect()),
        };
        positions.push((dim, wanted.with_data(found.into()).without_meaning()));
    }
    let mut picked = at_positions(data, &positions)?;
    for (name, places) in labels.iter().filter(|(_, places)| places.dtype().is_float()) {
        if let Some(cells) = picked.coords().get(name).filter(|cells| cells.dims == places.variable.dims) {
            picked = picked.assign_coord(name, cells.clone().picked_for(&places.variable))?;
        }
    }
    Ok(picked)
}
