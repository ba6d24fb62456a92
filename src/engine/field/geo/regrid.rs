//! Moving a field to another latitude-longitude grid.

use std::sync::Arc;

use super::axis::Axis;
use super::grid::{Grid, Kind};
use crate::base::Result;
use crate::field::model::companions::{describes_grid, is_measure};
use crate::field::model::crs::{find_mapping, is_mapping};
use crate::field::model::edges::Span;
use crate::field::model::select::Method;
use crate::field::model::{Field, Labelled, Name, Variable};
use crate::field::verbs::interpolate::weights;
use crate::plan::{Blending, Weights};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Regridding {
    Nearest,
    Bilinear,
    /// The mean by area of what lies under each new cell.
    Conservative,
    /// Each old cell's amount, such as its people, shared out by area.
    Sum,
}

/// The old cells that share ground with each of `wanted`, and what they share.
fn overlaps(from: &Axis, wanted: &[Span]) -> Vec<Vec<(usize, Span)>> {
    let turns: &[f64] = if from.is_circular { &[-720.0, -360.0, 0.0, 360.0, 720.0] } else { &[0.0] };
    let mut rising: Vec<usize> = (0..from.cells.len()).collect();
    rising.sort_by(|&a, &b| from.cells[a].0.total_cmp(&from.cells[b].0));
    let under = |&(low, high): &(f64, f64)| {
        let mut found = Vec::new();
        for (low, high) in turns.iter().map(|turn| (low + turn, high + turn)) {
            let first = rising.partition_point(|&at| from.cells[at].1 < low);
            let touching = rising[first..].iter().take_while(|&&at| from.cells[at].0 <= high);
            found.extend(touching.map(|&at| (at, (from.cells[at].0.max(low), from.cells[at].1.min(high)))));
        }
        found
    };
    wanted.iter().map(under).collect()
}

/// What each new cell takes from the old ones that lie under it.
fn shares(from: &Axis, to: &Axis, method: Regridding) -> Weights {
    let weigh = |shared: &Vec<(usize, Span)>| {
        // A sliver is the rounding of two edges that are meant to be one.
        let width = |(low, high): Span| high - low;
        let widest = shared.iter().map(|part| width(part.1)).fold(0.0, f64::max);
        let real = shared.iter().filter(|(at, part)| width(*part) > 1e-4 * widest.max(width(from.cells[*at]) * 1e-3));
        let whole = |at: usize| if method == Regridding::Sum { from.size(from.cells[at]) } else { 1.0 };
        real.map(|&(at, part)| (at, from.size(part) / whole(at))).collect()
    };
    overlaps(from, &to.cells).iter().map(weigh).collect()
}

/// The way from one grid to another.
pub struct Regridder {
    /// For rows and then columns: the old dimension, the weights, and the new labels.
    axes: Vec<(Name, Weights, Variable)>,
    target: Grid,
    blending: Blending,
}

impl Regridder {
    pub fn new(source: &Grid, target: Grid, method: Regridding) -> Result<Self> {
        if source.kind != target.kind || source.kind == Kind::Rotated(None) {
            source.true_axes().and(target.true_axes())?;
        }
        let mut axes = Vec::new();
        for (nth, from) in source.axes()?.into_iter().enumerate() {
            let dim = from.dim.clone();
            let name = &target.names[nth];
            let mut labels = target.places()[nth].clone();
            let wanted = labels.data.load()?.to_f64()?;
            let weights = match method {
                _ if target.kind == Kind::Curved => return Err(target.not_rectilinear()),
                Regridding::Bilinear => weights(&from.filled().unbroken()?.centres, &wanted, nth == 1, Method::Exact)?,
                Regridding::Nearest => {
                    let holders = overlaps(&from.filled(), &wanted.iter().map(|&it| (it, it)).collect::<Vec<_>>());
                    holders.iter().map(|all| all.first().map(|holder| (holder.0, 1.0)).into_iter().collect()).collect()
                }
                Regridding::Conservative | Regridding::Sum => {
                    let [rows, columns] = target.axes()?;
                    let to = if nth == 0 { rows } else { columns };
                    let given = to.cells.clone();
                    let to = to.filled();
                    labels = if to.cells == given { labels } else { labels.with_edges(name, &to.cells)? };
                    shares(&from, &to, method)
                }
            };
            if target.kind == Kind::Rectilinear {
                let described = [
                    [("standard_name", "latitude"), ("units", "degrees_north")],
                    [("standard_name", "longitude"), ("units", "degrees_east")],
                ];
                for (key, text) in described[nth] {
                    Arc::make_mut(&mut labels.attrs).entry(key.to_owned()).or_insert(text.into());
                }
            }
            axes.push((dim, weights, labels));
        }
        let blending = match method {
            Regridding::Nearest | Regridding::Bilinear => Blending::Strict,
            Regridding::Conservative => Blending::Mean,
            Regridding::Sum => Blending::Sum,
        };
        Ok(Self { axes, target, blending })
    }

    /// `field` lies on the source's grid. It gets the target's names for its axes.
    pub fn apply(&self, field: &Field) -> Result<Field> {
        let mut renamed = field.clone();
        let mut axes = Vec::new();
        for (dim, weights, labels) in &self.axes {
            renamed = renamed.rename_axis(dim, &labels.dims[0])?;
            axes.push((labels.dims[0].clone(), weights.clone(), labels.clone()));
        }
        let mut result = renamed.blended(axes, self.blending)?;
        let has_mapping = find_mapping(&self.target.coords).is_some();
        let dims = self.target.dims();
        let is_of_grid = |coord: &Variable| {
            is_mapping(coord) || is_measure(coord) || coord.dims.len() == 2 && dims.iter().all(|dim| coord.has_dim(dim))
        };
        let coords = Arc::make_mut(&mut result.coords);
        coords.retain(|_, coord| !(has_mapping && is_mapping(coord)));
        let theirs =
            self.target.coords.iter().filter(|(_, it)| is_of_grid(it) && it.dims.iter().all(|dim| dims.contains(dim)));
        coords.extend(theirs.map(|(name, coord)| (name.clone(), coord.clone())));
        Arc::make_mut(&mut result.variable.attrs).retain(|name, _| !describes_grid(name));
        Ok(result)
    }
}
