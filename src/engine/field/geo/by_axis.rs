//! The methods of regridding, and their weights along each axis between two grids in one plane.

use super::axis::Axis;
use super::grid::Grid;
use crate::base::Result;
use crate::field::model::edges::{Line, Span};
use crate::field::model::select::Method;
use crate::field::verbs::interpolate::weights;
use crate::plan::Weights;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Regridding {
    Nearest,
    Bilinear,
    /// The mean by area of what lies under each new cell.
    Conservative,
    /// Each old cell's amount, such as its people, shared out by area.
    Sum,
}

impl Regridding {
    pub const NAMES: [(&str, Self); 5] = [
        ("bilinear", Self::Bilinear),
        ("linear", Self::Bilinear),
        ("nearest", Self::Nearest),
        ("conservative", Self::Conservative),
        ("sum", Self::Sum),
    ];
}

/// The old cells that share ground with each of `wanted`, and what they share.
fn overlaps(from: &Axis, wanted: &[Span]) -> Vec<Vec<(usize, Span)>> {
    let turns: &[f64] = if from.line == Line::Circle { &[-720.0, -360.0, 0.0, 360.0, 720.0] } else { &[0.0] };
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

/// For rows and for columns. On a global grid, the places beyond the last row take its values.
pub(super) fn linear_weights(axes: &[Axis; 2], [ys, xs]: [&[f64]; 2]) -> Result<[Weights; 2]> {
    let rows = &axes[0].centres;
    let mut rising = rows.clone();
    rising.sort_by(f64::total_cmp);
    let is_global = axes[0].line == Line::Meridian && axes[1].is_whole_turn() && rows.len() > 1;
    let end = |last: usize, next: usize, pole: f64| match is_global {
        true if (pole - rising[last]).abs() <= 1.01 * (rising[last] - rising[next]).abs() => rising[last],
        _ => pole * f64::INFINITY,
    };
    let (least, most) = (end(0, 1, -90.0), end(rows.len().saturating_sub(1), rows.len().saturating_sub(2), 90.0));
    let ys: Vec<f64> = ys.iter().map(|y| if y.abs() <= 90.001 { y.clamp(least, most) } else { *y }).collect();
    Ok([
        weights(rows, &ys, false, Method::Exact)?,
        weights(&axes[1].centres, xs, axes[1].line == Line::Circle, Method::Exact)?,
    ])
}

/// For rows and for columns, between grids in one plane.
pub(super) fn weights_by_axis(source: &Grid, target: &Grid, method: Regridding) -> Result<[Weights; 2]> {
    let from = source.axes()?.map(Axis::filled);
    let labels = |nth: usize| target.places()[nth].data.load()?.to_f64();
    let wanted = [labels(0)?, labels(1)?];
    Ok(match method {
        Regridding::Bilinear => {
            let [rows, columns] = from;
            linear_weights(&[rows.unbroken()?, columns.unbroken()?], [&wanted[0], &wanted[1]])?
        }
        Regridding::Nearest => [0, 1].map(|nth| {
            let holders = overlaps(&from[nth], &wanted[nth].iter().map(|&it| (it, it)).collect::<Vec<_>>());
            holders.iter().map(|all| all.first().map(|holder| (holder.0, 1.0)).into_iter().collect()).collect()
        }),
        Regridding::Conservative | Regridding::Sum => {
            let to = target.axes()?.map(Axis::filled);
            [0, 1].map(|nth| shares(&from[nth], &to[nth], method))
        }
    })
}
