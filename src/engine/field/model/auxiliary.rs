//! Whether two grids agree in what the labels of their axes do not show, such as the names and places of stations.

use std::sync::Arc;

use super::attrs::Attr;
use super::axis::{Role, find_places, turned};
use super::labelled::Labelled;
use super::lookup::{sorted_order, tolerance};
use super::variable::{Name, Variable};
use crate::array::index::Index;
use crate::array::{DType, Scalar, Values};
use crate::base::{Error, Result, error};

/// In degrees: how far a numbered station may lie from the cell that was picked for it.
const NEAREST_CELL: f64 = 2.0;

/// The key, in the encoding of the places of cells, of their own digest and that of the places that they were picked for.
const PICKED_FOR: &str = "picked_for";

fn digest_of(places: &Variable) -> Attr {
    Attr::Text(format!("{:?}", places.data.digest()))
}

impl Variable {
    /// These latitudes or longitudes, as those of the cells that were picked for the `places`.
    pub fn picked_for(mut self, places: &Self) -> Self {
        let mark = Attr::List(vec![digest_of(&self), places.stands_for()]);
        Arc::make_mut(&mut self.encoding).insert(PICKED_FOR.to_owned(), mark);
        self
    }

    fn is_known_to_match(&self, other: &Self) -> bool {
        self.data.digest() == other.data.digest() || self.stands_for() == other.stands_for()
    }

    /// A later selection changes the digest, and so ends the mark.
    fn stands_for(&self) -> Attr {
        let own = digest_of(self);
        match self.encoding.get(PICKED_FOR) {
            Some(Attr::List(mark)) if mark.first() == Some(&own) => mark[mark.len() - 1].clone(),
            _ => own,
        }
    }
}

/// Whether the labels of `dim` say no more than its positions do.
fn only_counts(grid: &impl Labelled, dim: &str) -> bool {
    let counts = |labels: &Values| {
        let numbers = labels.to_f64().unwrap_or_default();
        numbers.first().is_some_and(|first| [0.0, 1.0].contains(first))
            && numbers.windows(2).all(|it| it[1] == it[0] + 1.0)
    };
    let is_axis = || Role::of(dim, grid.labels(dim)).is_some_and(|role| role != Role::X && role != Role::Y);
    !is_axis() && grid.labels(dim).is_none_or(|it| it.dtype().is_numeric() && it.data.loaded().is_some_and(counts))
}

/// The coordinates of one name that both have along `dim` alone, where only those tell its positions apart.
fn keys<'a>(
    base: &'a impl Labelled,
    other: &'a impl Labelled,
    dim: &Name,
) -> Vec<(&'a Name, &'a Variable, &'a Variable)> {
    let shared = base.coords().iter().filter_map(|(name, ours)| Some((name, ours, other.coords().get(name)?)));
    let is_key = |(name, ours, theirs): &(&Name, &Variable, &Variable)| {
        let lie_alike = *ours.dims == [dim.clone()] && theirs.dims == ours.dims && ours.shape() == theirs.shape();
        *name != dim && lie_alike && ours.data.id() != theirs.data.id() && !matches!(ours.dtype(), DType::Time(_))
    };
    let mut keys: Vec<_> = shared.filter(is_key).collect();
    keys.retain(|_| only_counts(base, dim) && only_counts(other, dim));
    keys.sort_by_key(|(_, ours, _)| (ours.dtype() != DType::Text, ours.dtype().is_float()));
    keys
}

/// The positions of `other` in the order of `base`, if it lists the same things along `dim` in another order.
pub(super) fn reordering(base: &impl Labelled, other: &impl Labelled, dim: &Name) -> Result<Option<Index>> {
    for (_, ours, theirs) in keys(base, other, dim) {
        let [ours, theirs] = [ours.data.load()?, theirs.data.load()?];
        let [our_order, their_order] = [&ours, &theirs].map(sorted_order);
        let is_distinct = our_order.windows(2).all(|pair| ours.get(pair[0]) != ours.get(pair[1]));
        if is_distinct && our_order.iter().zip(&their_order).all(|(&a, &b)| ours.get(a) == theirs.get(b)) {
            let mut positions = vec![0; our_order.len()];
            our_order.iter().zip(&their_order).for_each(|(&at, &from)| positions[at] = from);
            return Ok((our_order != their_order).then(|| positions.into_iter().collect()));
        }
    }
    Ok(None)
}

fn differs(name: &str, ours: impl std::fmt::Display, theirs: impl std::fmt::Display) -> Error {
    error!("the grids differ: `{name}` is {ours} in one where it is {theirs} in the other")
        .help(format_args!("if they are meant to be matched by position, use drop_vars(\"{name}\") on one"))
}

pub(super) fn check(base: &impl Labelled, other: &impl Labelled, dims: &[Name]) -> Result<()> {
    for (name, ours, theirs) in dims.iter().flat_map(|dim| keys(base, other, dim)) {
        let is_place = matches!(Role::of(name, Some(ours)), Some(Role::Latitude | Role::Longitude));
        if is_place || !is_text_or_level(name, ours) && ours.dtype().is_float() {
            continue;
        }
        let [ours, theirs] = [ours.data.load()?, theirs.data.load()?];
        let is_other = |(a, b): &(Scalar, Scalar)| match a.as_f64().zip(b.as_f64()) {
            Some((a, b)) => (a - b).abs() > if ours.dtype().is_float() { tolerance(None, a.abs()) } else { 0.0 },
            None => a.to_string().trim() != b.to_string().trim(),
        };
        if let Some((a, b)) = ours.scalars().zip(theirs.scalars()).find(is_other) {
            return Err(differs(name, a, b));
        }
    }
    same_places(base, other, dims)
}

fn is_text_or_level(name: &str, coord: &Variable) -> bool {
    coord.dtype() == DType::Text || Role::of(name, Some(coord)) == Some(Role::Level)
}

/// Whether each cell has no place, or one that an ocean model writes for land that it skipped: the same number for
/// latitude and longitude, in cells side by side. Rows are `row` long.
pub fn placeless(north: &[f64], east: &[f64], row: usize) -> Vec<bool> {
    let is_blank = |at: usize| north[at] == east[at];
    let repeats = |at: usize| {
        [at + 1, at + row].iter().any(|&next| next < north.len() && is_blank(next) && north[next] == north[at])
    };
    let mut blanks: Vec<f64> = (0..north.len()).filter(|&at| is_blank(at) && repeats(at)).map(|at| north[at]).collect();
    blanks.sort_by(f64::total_cmp);
    blanks.dedup();
    let is_listed = |at: usize| blanks.binary_search_by(|blank| blank.total_cmp(&north[at])).is_ok();
    let is_on_earth = |at: usize| north[at].abs() <= 90.001 && east[at].abs() <= 720.0;
    (0..north.len()).map(|at| !is_on_earth(at) || is_blank(at) && is_listed(at)).collect()
}

fn same_places(base: &impl Labelled, other: &impl Labelled, dims: &[Name]) -> Result<()> {
    let is_auxiliary = |(name, coord): (&Name, &Variable)| !coord.dims.is_empty() && !coord.has_dim(name);
    if !base.coords().iter().any(is_auxiliary) {
        return Ok(());
    }
    let Some((ours, theirs)) = find_places(base.coords()).zip(find_places(other.coords())) else { return Ok(()) };
    let lie_alike = |nth: usize| {
        let [ours, theirs] = [ours[nth].1, theirs[nth].1];
        ours.dims.len() == theirs.dims.len() && ours.dims.iter().all(|dim| theirs.has_dim(dim) && dims.contains(dim))
    };
    let is_compared =
        |nth: &usize| is_auxiliary(ours[*nth]) && lie_alike(*nth) && !ours[*nth].1.is_known_to_match(theirs[*nth].1);
    let compared: Vec<usize> = (0..2).filter(is_compared).collect();
    let Some(on) = compared.first().map(|&nth| ours[nth].1) else { return Ok(()) };
    let is_labelled = |dim: &Name| base.labels(dim).is_some() && other.labels(dim).is_some();
    let least_tolerance = match &*on.dims {
        [dim] if is_labelled(dim) && !only_counts(base, dim) => return Ok(()),
        [dim] if is_labelled(dim) => NEAREST_CELL,
        _ => 0.0,
    };
    let load = |nth: usize| {
        let dims = &ours[nth].1.dims;
        Ok::<_, Error>([
            ours[nth].1.data.load()?.to_f64()?,
            theirs[nth].1.arranged(dims.clone())?.data.load()?.to_f64()?,
        ])
    };
    let loaded: Vec<[Vec<f64>; 2]> = compared.iter().map(|&nth| load(nth)).collect::<Result<_>>()?;
    let row = on.shape()[on.shape().len() - 1];
    let blanks = match &loaded[..] {
        [north, east] if on.dims.len() > 1 && ours[1].1.dims == on.dims => {
            [0, 1].map(|side| placeless(&north[side], &east[side], row)).into()
        }
        _ => Vec::new(),
    };
    for (&nth, [places, others]) in compared.iter().zip(&loaded) {
        let apart = |a: f64, b: f64| turned(a - b).abs();
        let mean_step = |gap: usize| {
            let steps = places.iter().zip(places.iter().skip(gap)).map(|(&a, &b)| apart(a, b));
            steps.filter(|step| step.is_finite()).sum::<f64>() / places.len() as f64
        };
        let step = Some(mean_step(1).max(mean_step(row))).filter(|step| *step > 0.0);
        let tolerance = tolerance(step, 360.0).max(least_tolerance);
        let is_other = |at: &usize| apart(places[*at], others[*at]) > tolerance && !blanks.iter().any(|it| it[*at]);
        if let Some(at) = (0..places.len().min(others.len())).find(is_other) {
            return Err(differs(ours[nth].0, places[at], others[at]));
        }
    }
    Ok(())
}
