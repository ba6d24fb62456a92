//! Moving a field to another latitude-longitude grid.

use super::axis::{Axis, band};
use crate::base::{Result, error};
use crate::field::model::axis::Role;
use crate::field::model::select::Method;
use crate::field::model::{Field, Labelled};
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
fn overlaps(from: &Axis, wanted: &[(f64, f64)], role: Role) -> Vec<Vec<(usize, (f64, f64))>> {
    let turns: &[f64] = if role == Role::Longitude { &[-720.0, -360.0, 0.0, 360.0, 720.0] } else { &[0.0] };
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

fn axis_weights(source: &impl Labelled, target: &impl Labelled, role: Role, method: Regridding) -> Result<Weights> {
    let from = Axis::of(source, role)?;
    let dim = target.dim_for(role)?;
    let wanted = target.coord(&dim)?.values()?.to_f64()?;
    let size = |(low, high): (f64, f64)| if role == Role::Latitude { band((low, high)) } else { high - low };
    Ok(match method {
        Regridding::Bilinear => weights(&from.unbroken()?.centres, &wanted, role == Role::Longitude, Method::Exact)?,
        Regridding::Nearest => {
            let holders = overlaps(&from, &wanted.iter().map(|&place| (place, place)).collect::<Vec<_>>(), role);
            holders.iter().map(|holders| holders.first().map(|holder| (holder.0, 1.0)).into_iter().collect()).collect()
        }
        Regridding::Conservative | Regridding::Sum => {
            let weigh = |shared: &Vec<(usize, (f64, f64))>| {
                // A sliver is the rounding of two edges that are meant to be one.
                let width = |(low, high): (f64, f64)| high - low;
                let widest = shared.iter().map(|part| width(part.1)).fold(0.0, f64::max);
                let real =
                    shared.iter().filter(|(at, part)| width(*part) > 1e-4 * widest.max(width(from.cells[*at]) * 1e-3));
                real.map(|&(at, part)| {
                    (at, size(part) / if method == Regridding::Sum { size(from.cells[at]) } else { 1.0 })
                })
                .collect()
            };
            overlaps(&from, &Axis::of(target, role)?.cells, role).iter().map(weigh).collect()
        }
    })
}

#[doc(hidden)]
impl Field {
    /// This field, which lies on the grid of `source`, on the grid of `target` and under its names.
    pub fn regrid(&self, source: &impl Labelled, target: &impl Labelled, method: Regridding) -> Result<Field> {
        let mut axes = Vec::new();
        let mut renamed = self.clone();
        for role in [Role::Latitude, Role::Longitude] {
            let weights = axis_weights(source, target, role, method)?;
            let dim = target.dim_for(role)?;
            let labels = target.labels(&dim).ok_or_else(|| error!("`{dim}` has no coordinate"))?;
            renamed = renamed.rename_axis(&source.dim_for(role)?, &dim)?;
            axes.push((dim, weights, labels.clone()));
        }
        let blending = match method {
            Regridding::Nearest | Regridding::Bilinear => Blending::Strict,
            Regridding::Conservative => Blending::Mean,
            Regridding::Sum => Blending::Sum,
        };
        renamed.blended(axes, blending)
    }
}
