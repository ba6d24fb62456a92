//! Grids on the sphere: cell edges and areas, regridding, and statistics over polygons.

mod areas;
mod coverage;
mod regrid;
mod zonal;

pub use areas::{cell_areas, displacement};
pub use coverage::Polygon;
pub use regrid::Regridding;
pub use zonal::{Statistic, Zone};

use super::axis::Role;
use super::{Labelled, Name};
use crate::base::{Result, bail, error};

/// Longitudes that do not jump by a full turn from one to the next.
pub fn unwrapped(longitudes: &[f64]) -> Vec<f64> {
    let mut turned = longitudes.to_vec();
    for at in 1..turned.len() {
        if (turned[at] - turned[at - 1]).abs() > 180.0 {
            turned[at] -= 360.0 * ((turned[at] - turned[at - 1]) / 360.0).round();
        }
    }
    turned
}

/// A latitude or longitude axis of a rectilinear grid.
struct Axis {
    dim: Name,
    centres: Vec<f64>,
    /// The lower and upper edge of each cell, in degrees.
    cells: Vec<(f64, f64)>,
}

impl Axis {
    /// Edges are the grid's own bounds if it has them, and otherwise lie halfway between centres.
    fn of(grid: &impl Labelled, role: Role) -> Result<Self> {
        let dim =
            grid.dim_for(role).map_err(|cause| cause.help("this needs one-dimensional latitude and longitude"))?;
        let labels = grid.labels(&dim).ok_or_else(|| error!("`{dim}` has no coordinate"))?;
        let centres = labels.data.load()?.to_f64()?;
        let centres = if role == Role::Longitude { unwrapped(&centres) } else { centres };
        let len = centres.len();
        if !centres.windows(2).all(|pair| pair[0] < pair[1]) && !centres.windows(2).all(|pair| pair[0] > pair[1]) {
            return Err(error!("`{dim}` neither rises nor falls throughout").help("put it in order with sortby()"));
        }
        let bounds =
            labels.text_attr("bounds").and_then(|name| grid.member(name)).filter(|bounds| bounds.shape() == [len, 2]);
        let edges: Vec<[f64; 2]> = match bounds {
            Some(bounds) => {
                let near = |edge: f64, centre: f64| edge - 360.0 * ((edge - centre) / 360.0).round();
                let pairs = bounds.data.load()?.to_f64()?;
                pairs
                    .as_chunks::<2>()
                    .0
                    .iter()
                    .zip(&centres)
                    .map(|(pair, &centre)| pair.map(|edge| near(edge, centre)))
                    .collect()
            }
            None if len < 2 => bail!("one label along `{dim}` does not show how wide a cell is"),
            None => {
                let edge = |at: usize| match at {
                    0 => 1.5 * centres[0] - 0.5 * centres[1],
                    _ if at == len => 1.5 * centres[len - 1] - 0.5 * centres[len - 2],
                    _ => (centres[at - 1] + centres[at]) / 2.0,
                };
                (0..len).map(|at| [edge(at), edge(at + 1)]).collect()
            }
        };
        let limit = if role == Role::Latitude { 90.0 } else { f64::INFINITY };
        let cells = edges.iter().map(|[a, b]| (a.min(*b).max(-limit), a.max(*b).min(limit))).collect();
        Ok(Self { dim, centres, cells })
    }
}

/// Proportional to the area between two latitudes.
fn band((south, north): (f64, f64)) -> f64 {
    north.to_radians().sin() - south.to_radians().sin()
}
