//! The cells of a latitude or longitude axis.

use crate::base::{Result, bail, error};
use crate::field::model::axis::{Role, unwrapped};
use crate::field::model::{Labelled, Name};

/// The step of a regular axis from which labels have been dropped: most gaps are that step, and the rest multiples.
fn step_with_gaps(centres: &[f64]) -> Option<f64> {
    let gaps = || centres.windows(2).map(|pair| (pair[1] - pair[0]).abs());
    let step = gaps().reduce(f64::min)?;
    let single = gaps().filter(|gap| *gap < 1.5 * step).count();
    let is_multiple = |gap: f64| (gap / step - (gap / step).round()).abs() < 0.02;
    (2 * single > gaps().count() && single < gaps().count() && gaps().all(is_multiple)).then_some(step)
}

/// A latitude or longitude axis of a rectilinear grid.
pub struct Axis {
    pub dim: Name,
    pub centres: Vec<f64>,
    /// The lower and upper edge of each cell, in degrees.
    pub cells: Vec<(f64, f64)>,
}

impl Axis {
    /// Edges are the grid's own bounds if it has them, and otherwise lie halfway between centres.
    pub fn of(grid: &impl Labelled, role: Role) -> Result<Self> {
        let dim =
            grid.dim_for(role).map_err(|cause| cause.help("this needs one-dimensional latitude and longitude"))?;
        let labels = grid.labels(&dim).ok_or_else(|| error!("`{dim}` has no coordinate"))?;
        let centres = labels.data.load()?.to_f64()?;
        let is_ordered = |labels: &[f64]| labels.is_sorted_by(|a, b| a < b) || labels.is_sorted_by(|a, b| a > b);
        let turned = Some(unwrapped(&centres)).filter(|turned| role == Role::Longitude && is_ordered(turned));
        let centres = turned.unwrap_or(centres);
        let len = centres.len();
        if !is_ordered(&centres) {
            return Err(error!("`{dim}` neither rises nor falls throughout").help("put it in order with sortby()"));
        }
        let bounds =
            labels.text_attr("bounds").and_then(|name| grid.member(name)).filter(|bounds| bounds.shape() == [len, 2]);
        let pairs = bounds.map(|bounds| bounds.data.load()?.to_f64()).transpose()?.unwrap_or_default();
        let near =
            |(pair, centre): (&[f64; 2], &f64)| pair.map(|edge| edge - 360.0 * ((edge - centre) / 360.0).round());
        let given: Vec<[f64; 2]> = pairs.as_chunks::<2>().0.iter().zip(&centres).map(near).collect();
        // Some files have bounds that were never filled in.
        let holds =
            |([a, b], centre): (&[f64; 2], &f64)| a != b && (a.min(*b) - 1e-3..=a.max(*b) + 1e-3).contains(centre);
        let edges: Vec<[f64; 2]> = match step_with_gaps(&centres) {
            _ if given.len() == len && given.iter().zip(&centres).all(holds) => given,
            _ if len < 2 => bail!("one label along `{dim}` does not show how wide a cell is"),
            Some(step) => centres.iter().map(|centre| [centre - step / 2.0, centre + step / 2.0]).collect(),
            None => {
                let edge = |at: usize| match at {
                    0 => 1.5 * centres[0] - 0.5 * centres[1],
                    _ if at == len => 1.5 * centres[len - 1] - 0.5 * centres[len - 2],
                    _ => (centres[at - 1] + centres[at]) / 2.0,
                };
                (0..len).map(|at| [edge(at), edge(at + 1)]).collect()
            }
        };
        // A grid that repeats its first column at the end covers that ground only once.
        let west = edges.iter().flatten().fold(f64::INFINITY, |west, edge| west.min(*edge));
        let (least, most) = if role == Role::Latitude { (-90.0, 90.0) } else { (west, west + 360.0) };
        let cells =
            edges.iter().map(|[a, b]| (a.min(*b).max(least).min(most), a.max(*b).min(most).max(least))).collect();
        Ok(Self { dim, centres, cells })
    }

    /// For work that takes each cell to touch the next.
    pub fn unbroken(self) -> Result<Self> {
        match step_with_gaps(&self.centres) {
            Some(_) => Err(error!("`{}` has gaps", self.dim).help("mask with where(), and do not drop the labels")),
            None => Ok(self),
        }
    }
}

/// Proportional to the area between two latitudes.
pub fn band((south, north): (f64, f64)) -> f64 {
    north.to_radians().sin() - south.to_radians().sin()
}
