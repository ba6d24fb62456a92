//! Putting one grid onto another. Grids that do not match are an error, never an inner join.

use super::axis;
use super::axis::Role;
use super::labelled::Labelled;
use super::lookup::tolerance;
use super::select::{Method, positions};
use super::variable::{Name, Variable};
use crate::array::DType;
use crate::array::index::Index;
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
    let mut by_position = false;
    for dim in dims {
        let Ok(len) = other.size_of(dim) else { continue };
        let (Some(wanted), Some(labels)) = (base.labels(dim), other.labels(dim)) else {
            if base.size_of(dim)? != len {
                bail!("the grids differ along `{dim}`: {} against {}", describe(base, dim), describe(&other, dim));
            }
            by_position = true;
            continue;
        };
        let index = matching(dim, wanted, labels).within(|| {
            format!("the grids differ along `{dim}` ({} against {})", describe(base, dim), describe(&other, dim))
        })?;
        if !index.is_all(len) {
            other = other.take(dim, &index)?;
        }
    }
    if by_position {
        same_places(base, &other, dims)?;
    }
    Ok(other)
}

fn matching(dim: &str, wanted: &Variable, labels: &Variable) -> Result<Index> {
    if wanted.data.id() == labels.data.id() {
        return Ok(Index::all(labels.shape()[0]));
    }
    wanted.dtype().common(labels.dtype())?;
    let values = wanted.data.load()?;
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

/// Axes without labels can only be told apart by the latitudes and longitudes that lie on them.
fn same_places(base: &impl Labelled, other: &impl Labelled, dims: &[Name]) -> Result<()> {
    for role in [Role::Latitude, Role::Longitude] {
        let (Some((name, ours)), Some((_, theirs))) =
            (axis::find_coord(base.coords(), role), axis::find_coord(other.coords(), role))
        else {
            continue;
        };
        let comparable = ours.dims.len() == theirs.dims.len()
            && ours.dims.iter().all(|dim| theirs.has_dim(dim) && dims.contains(dim));
        if ours.dims.is_empty() || !comparable || ours.data.id() == theirs.data.id() {
            continue;
        }
        let places = ours.data.load()?.to_f64()?;
        let others = theirs.arranged(ours.dims.clone())?.data.load()?.to_f64()?;
        let apart = |a: f64, b: f64| ((a - b + 180.0).rem_euclid(360.0) - 180.0).abs();
        let row = ours.shape()[ours.shape().len() - 1];
        let mean_step = |gap: usize| {
            let steps =
                places.iter().zip(places.iter().skip(gap)).map(|(&a, &b)| apart(a, b)).filter(|step| step.is_finite());
            steps.sum::<f64>() / places.len() as f64
        };
        let tolerance = tolerance(Some(mean_step(1).max(mean_step(row))).filter(|step| *step > 0.0), 360.0);
        if let Some((a, b)) = places.iter().zip(&others).find(|(a, b)| apart(**a, **b) > tolerance) {
            bail!("the grids differ: `{name}` is {a} in one where it is {b} in the other");
        }
    }
    Ok(())
}

/// An axis in a few words, for a message.
pub fn describe(grid: &impl Labelled, dim: &str) -> String {
    let len = grid.size_of(dim).unwrap_or(0);
    match grid.labels(dim).and_then(|labels| labels.data.loaded()).filter(|_| len > 0) {
        Some(labels) if matches!(labels.dtype(), DType::Text) => format!("{len} labels"),
        Some(labels) => format!("{len} from {} to {}", labels.get(0), labels.get(len - 1)),
        None => format!("{len} positions"),
    }
}
