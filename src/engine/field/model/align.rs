//! Putting one grid onto another. Grids that do not match are an error, never an inner join.

use super::axis::Role;
use super::crs::check_same_system;
use super::labelled::Labelled;
use super::select::{Method, positions};
use super::variable::{Name, Variable};
use super::{auxiliary, units};
use crate::array::index::Index;
use crate::array::{DType, Values};
use crate::base::{Result, Within, bail, error};

/// `other` with the axes that it shares with `base` under the same names and in the same order.
pub fn onto<T: Labelled>(base: &impl Labelled, other: &T) -> Result<T> {
    onto_except(base, other, None)
}

/// The same, but free along `joined`, the dimension of a concatenation.
pub fn onto_except<T: Labelled>(base: &impl Labelled, other: &T, joined: Option<&str>) -> Result<T> {
    let sizes = base.sizes();
    let other = with_names_of(base, other)?;
    let theirs = other.sizes();
    let shared: Vec<Name> =
        sizes.keys().filter(|dim| theirs.contains_key(*dim) && joined != Some(dim)).cloned().collect();
    if let Some(dim) = shared.iter().find(|dim| sizes[*dim] != theirs[*dim]) {
        let ours = describe(base, dim);
        let theirs = describe(&other, dim);
        let help = "select the same part of both first, or use interp() or regrid()";
        return Err(error!("the grids differ along `{dim}`: {ours} against {theirs}").help(help));
    }
    cut(base, &other, &shared)
}

/// The part of `other` that lies on the `dims` of `base`, in the order of `base`.
/// Where either has no labels, positions are matched.
pub fn cut<T: Labelled>(base: &impl Labelled, other: &T, dims: &[Name]) -> Result<T> {
    let mut other = with_names_of(base, other)?;
    let sizes = other.sizes();
    let dims: Vec<Name> = dims.iter().filter(|dim| sizes.contains_key(*dim)).cloned().collect();
    same_system(base, &other, &dims)?;
    for dim in &dims {
        let differ =
            || format!("the grids differ along `{dim}` ({} against {})", describe(base, dim), describe(&other, dim));
        let labels = base.labels(dim).zip(other.labels(dim));
        if labels.is_none() && base.size_of(dim)? != sizes[dim] {
            bail!("the grids differ along `{dim}`: {} against {}", describe(base, dim), describe(&other, dim));
        }
        if let Some(index) = auxiliary::reordering(base, &other, dim)? {
            other = other.take(dim, &index)?;
            other = base.labels(dim).map_or(Ok(other.clone()), |ours| other.assign_coord(dim, ours.clone()))?;
        } else if let Some((wanted, labels)) = labels {
            other = match wanted.dtype() {
                DType::Time(_) => on_steps(&other, dim, &base.bounded(wanted)?, &other.bounded(labels)?),
                _ => matching(dim, wanted, labels).and_then(|index| picked(&other, dim, labels, &index)),
            }
            .within(differ)?;
        }
    }
    auxiliary::check(base, &other, &dims)?;
    Ok(other)
}

fn picked<T: Labelled>(data: &T, dim: &str, labels: &Variable, index: &Index) -> Result<T> {
    if index.is_all(labels.shape()[0]) { Ok(data.clone()) } else { data.take(dim, index) }
}

/// `data`, whose steps have the `times`, on the `wanted` steps: by their stamps, or else by the periods of their bounds.
fn on_steps<T: Labelled>(data: &T, dim: &str, wanted: &Variable, times: &Variable) -> Result<T> {
    let has_bounds = wanted.bounds.is_some() && times.bounds.is_some();
    let refusal = match matching(dim, wanted, times) {
        Ok(index) if has_bounds && wanted.misses_periods_of(&times.take(dim, &index)?)? => {
            error!("steps with the same stamp stand for different periods, by their time bounds")
                .help("select the same periods of both by day, month or year, as with slice(\"2001-01\", \"2001-06\")")
        }
        Ok(index) => return picked(data, dim, times, &index),
        Err(refusal) => refusal,
    };
    let index = wanted.periods_among(times)?.ok_or(refusal)?;
    picked(data, dim, times, &index)?.assign_coord(dim, times.take(dim, &index)?.relabelled(wanted.data.clone()))
}

fn same_system(base: &impl Labelled, other: &impl Labelled, dims: &[Name]) -> Result<()> {
    let roles = || dims.iter().map(|dim| Role::of(dim, base.coords().get(dim)));
    let shares_map = roles().flatten().any(|role| role != Role::Time && role != Role::Level)
        || roles().filter(Option::is_none).count() > 1;
    if shares_map { check_same_system(&*base.grid_coords()?, &*other.grid_coords()?) } else { Ok(()) }
}

fn matching(dim: &str, wanted: &Variable, labels: &Variable) -> Result<Index> {
    let mut values = None;
    if let (Some(ours), Some(theirs)) = (wanted.text_attr("units"), labels.text_attr("units"))
        && ours != theirs
        && wanted.dtype().is_numeric()
        && [ours, theirs].into_iter().all(units::is_physical)
    {
        let (scale, offset) = units::conversion(ours, theirs)?;
        let converted = wanted.data.load()?.to_f64()?.into_iter().map(|label| label * scale + offset);
        values = ((scale, offset) != (1.0, 0.0)).then(|| Values::vector(converted.collect()));
    }
    if values.is_none() && wanted.data.id() == labels.data.id() {
        return Ok(Index::all(labels.shape()[0]));
    }
    wanted.dtype().common(labels.dtype())?;
    let values = values.map_or_else(|| wanted.data.load(), Ok)?;
    if values.same_as(&labels.data.load()?) {
        return Ok(Index::all(values.len()));
    }
    positions(dim, labels, &values, Method::Exact)
}

/// `latitude` and `lat` are one axis, and so are `valid_time` and `time`.
fn with_names_of<T: Labelled>(base: &impl Labelled, other: &T) -> Result<T> {
    let ours = base.sizes();
    let theirs = other.sizes();
    let mut renamed = other.clone();
    if theirs.keys().all(|dim| ours.contains_key(dim)) || ours.keys().all(|dim| theirs.contains_key(dim)) {
        return Ok(renamed);
    }
    for role in [Role::Latitude, Role::Longitude, Role::Time] {
        if let (Some(name), Some(alias)) = (base.find_dim(role), other.find_dim(role))
            && !theirs.contains_key(&name)
            && !ours.contains_key(&alias)
            && (role != Role::Time || role.has_usual_name(&name) && role.has_usual_name(&alias))
        {
            renamed = renamed.rename_axis(&alias, &name)?;
        }
    }
    Ok(renamed)
}

/// An axis in a few words, for a message.
pub fn describe(grid: &impl Labelled, dim: &str) -> String {
    let len = grid.size_of(dim).unwrap_or(0);
    match grid.labels(dim).and_then(|labels| labels.data.loaded()).filter(|_| len > 0) {
        Some(labels) if matches!(labels.dtype(), DType::Text) => format!("{len} labels"),
        Some(labels) => {
            let units = grid.labels(dim).filter(|it| Role::of(dim, Some(it)) == Some(Role::Level));
            let units = units.and_then(|it| it.text_attr("units")).map(|it| format!(" in the units `{it}`"));
            format!("{len} from {} to {}{}", labels.get(0), labels.get(len - 1), units.unwrap_or_default())
        }
        None => format!("{len} positions"),
    }
}
