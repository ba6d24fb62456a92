//! Selecting by fields of positions: stations, a track, or a step of each cell's own.

use std::sync::Arc;

use super::joint::aligned;
use super::reshape::{counting, sizes_along};
use crate::array::index::cells;
use crate::array::{DType, Values};
use crate::base::{Result, bail, budget};
use crate::field::model::{Field, Labelled, Name, Sizes, Variable, Variables, align};
use crate::kernel::{Op, Unary};
use crate::plan::Plan;

/// The cells of `data` at `positions`, which has a field for each of some dimensions. Those fields broadcast, and their
/// dimensions take the place of those. Along one that the data keeps, each position takes its own cell.
pub fn pick_points<T: Labelled>(data: &T, positions: &[(Name, Field)]) -> Result<T> {
    let (grid, grid_coords, variables) = aligned(&positions.iter().map(|(_, field)| field).collect::<Vec<_>>())?;
    let mut along: Vec<(Name, Variable)> = positions.iter().map(|(dim, _)| dim.clone()).zip(variables).collect();
    let mut data = data.clone();
    let is_shared = |dim: &&Name| data.sizes().contains_key(*dim) && !along.iter().any(|(own, _)| own == *dim);
    let shared: Vec<Name> = grid.keys().filter(is_shared).cloned().collect();
    for dim in &shared {
        let places = Field::new(None, counting(dim, grid[dim])?, &grid_coords);
        data = align::cut(&places, &data, std::slice::from_ref(dim))?;
        along.push((dim.clone(), places.variable));
    }
    let order = data.sizes();
    along.sort_by_key(|(dim, _)| order.get_index_of(dim));
    let sizes = sizes_along(&data, &along.iter().map(|(dim, _)| dim.clone()).collect::<Vec<_>>())?;
    let shape: Vec<usize> = grid.values().copied().collect();
    budget::reserve(cells(&shape).saturating_mul(32))?;
    let mut flat = vec![0.0; cells(&shape)];
    for (dim, variable) in &along {
        let len = sizes[dim] as f64;
        for (flat, at) in flat.iter_mut().zip(variable.broadcast(&grid)?.data.load()?.to_f64()?) {
            if !at.is_nan() && (at.fract() != 0.0 || !(-len..len).contains(&at)) {
                bail!("position {at} is outside `{dim}`, which has {len}");
            }
            *flat = *flat * len + at.rem_euclid(len);
        }
    }
    let points: Arc<[usize]> = flat.iter().map(|&at| at as usize).collect();
    let is_known = Values::new(&shape, flat.iter().map(|at| !at.is_nan()).collect());
    let is_known = Variable::new(grid.keys().cloned().collect::<Vec<_>>(), is_known)?;
    let point = Name::from(" point");
    let pick = |variable: &Variable| {
        if variable.dims.iter().all(|dim| shared.contains(dim) || !sizes.contains_key(dim)) {
            return Ok(variable.clone());
        }
        let picked = variable.stacked(&sizes, &point, Some(points.clone()))?.unstacked(&point, &grid)?;
        if flat.iter().any(|at| at.is_nan()) { missing_unless(&picked, &is_known) } else { Ok(picked) }
    };
    let mut coords = Variables::new();
    for (name, coord) in data.coords().iter().filter(|(name, _)| shared.contains(name) || !grid.contains_key(*name)) {
        coords.insert(name.clone(), pick(coord)?);
    }
    for (name, coord) in grid_coords.iter().filter(|(name, coord)| coord.has_dim(name) || data.member(name).is_none()) {
        if !coord.dims.is_empty() {
            coords.entry(name.clone()).or_insert_with(|| coord.clone());
        }
    }
    data.rebuild(coords, pick)
}

fn missing_unless(variable: &Variable, flags: &Variable) -> Result<Variable> {
    let missing = Plan::missing(variable.dtype(), &vec![1; variable.dims.len()])?;
    let flags = flags.arranged(variable.dims.clone())?.data;
    Ok(variable.with_data(Plan::elementwise(Op::Where, &[&flags, &variable.data, &missing])?))
}

#[doc(hidden)]
impl Field {
    /// The labels, which lie along one dimension, at the float64 `positions`. A missing position gives a missing label.
    pub(in crate::field) fn labels_at(&self, positions: &Field) -> Result<Field> {
        let table = Plan::concat(&[self.data().clone(), Plan::missing(self.dtype(), &[1])?], 0)?.load()?;
        Ok(positions.with_data(positions.data().look_up(table)?))
    }

    /// The values as floats, for a step that moves them unchanged.
    pub(in crate::field) fn as_exact_floats(&self) -> Result<Field> {
        match self.dtype() {
            DType::Int | DType::Time(_) => self.unary(Unary::ToExactFloat),
            DType::Text => bail!("expected numbers or times, found text"),
            dtype => self.cast(dtype.float()),
        }
    }
}

/// The dimensions of `field` that `data` lacks, or has only as `dim`.
pub(in crate::field) fn own_sizes(field: &Field, data: &Field, dim: &Name) -> Sizes {
    field.variable.sizes().filter(|(own, _)| own == dim || !data.variable.has_dim(own)).collect()
}
