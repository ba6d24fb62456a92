//! The exact share of each cell that polygons cover, in the plane of a grid's axes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::axis::{Axis, touch};
use super::rings::{Polygon, is_clockwise, sides};
use crate::base::{Result, bail, budget};
use crate::field::model::edges::Line;
use crate::kernel::accumulate::Stretch;

#[derive(Clone, Debug)]
pub struct Zone {
    pub name: Arc<str>,
    pub polygons: Vec<Polygon>,
    /// Each stands for the cell that holds it, in a zone that has no polygon.
    pub points: Vec<[f64; 2]>,
}

/// Less than this is rounding, not cover.
pub const LEAST_SHARE: f64 = 1e-9;

/// One longitude is the same as these added to it.
const TURNS: [f64; 3] = [0.0, -360.0, 360.0];

/// Cells side by side that are also stored side by side, in either direction.
struct Run {
    rising: Range<usize>,
    /// Where the first of them is stored.
    first: usize,
    reversed: bool,
}

/// An axis's edges in rising order, in whatever order it is stored. A gap between its cells is in no run.
pub struct Edges {
    edges: Vec<f64>,
    runs: Vec<Run>,
    is_circular: bool,
}

impl Edges {
    pub(super) fn of(axis: &Axis) -> Result<Self> {
        let cells = &axis.cells;
        let mut order: Vec<usize> = (0..cells.len()).filter(|&at| cells[at].0 < cells[at].1).collect();
        order.sort_by(|&a, &b| cells[a].0.total_cmp(&cells[b].0));
        let Some(&last) = order.last() else { bail!("there is no cell along `{}`", axis.dim) };
        let mut edges = Vec::new();
        let mut runs: Vec<Run> = Vec::new();
        for (nth, &at) in order.iter().enumerate() {
            let before = order.get(nth.wrapping_sub(1)).copied();
            match before.map(|before| cells[before]) {
                Some(before) if before.0 == cells[at].0 => {
                    bail!("two cells along `{}` start at {}", axis.dim, before.0)
                }
                Some(before) if before.1 < cells[at].0 && !touch(before, cells[at]) => edges.push(before.1),
                _ => {}
            }
            let falls = before == Some(at + 1);
            let goes_on = |run: &&mut Run| {
                let is_beside = before.is_some_and(|before| before.abs_diff(at) == 1);
                is_beside && run.rising.end == edges.len() && (run.rising.len() == 1 || run.reversed == falls)
            };
            match runs.last_mut().filter(goes_on) {
                Some(run) => (run.rising.end, run.reversed) = (run.rising.end + 1, falls),
                None => runs.push(Run { rising: edges.len()..edges.len() + 1, first: at, reversed: false }),
            }
            edges.push(cells[at].0);
        }
        edges.push(cells[last].1);
        Ok(Self { edges, runs, is_circular: axis.line == Line::Circle })
    }

    /// What may be added to a place along it, and leaves that the same.
    pub(super) fn turns(&self) -> &'static [f64] {
        if self.is_circular { &TURNS } else { &[0.0] }
    }

    /// Its cells, each cut wherever one of `other` ends, at any of `turns` from there.
    pub(super) fn refined(&self, other: &Self, turns: &[f64]) -> Self {
        let span = self.edges[0]..self.edges[self.len()];
        let more = turns.iter().flat_map(|turn| other.edges.iter().map(move |edge| edge + turn));
        let mut edges: Vec<f64> = more.filter(|edge| span.contains(edge)).chain(self.edges.iter().copied()).collect();
        edges.sort_by(f64::total_cmp);
        edges.dedup_by(|later, earlier| *later - *earlier < LEAST_SHARE);
        Self { runs: vec![Run { rising: 0..edges.len() - 1, first: 0, reversed: false }], edges, ..*self }
    }

    /// The lower and upper edge of each cell, in rising order.
    pub(super) fn cells(&self) -> impl Iterator<Item = (f64, f64)> {
        self.edges.windows(2).map(|pair| (pair[0], pair[1]))
    }

    /// The cell that holds `place`, at any of `turns` from there. An edge goes with the cell above, if there is one.
    pub(super) fn holder(&self, place: f64, turns: &[f64]) -> Option<usize> {
        let span = self.edges[0] - LEAST_SHARE..=self.edges[self.len()] + LEAST_SHARE;
        let place = turns.iter().map(|turn| place + turn).find(|place| span.contains(place))?;
        let rising = self.edges.partition_point(|&edge| edge <= place + LEAST_SHARE).clamp(1, self.len()) - 1;
        self.as_stored(rising..rising + 1).next().map(|stored| stored.start)
    }

    fn len(&self) -> usize {
        self.edges.len().saturating_sub(1)
    }

    /// The shares of the way from `a` to `b` at which an edge is crossed.
    fn crossings(&self, a: f64, b: f64) -> impl Iterator<Item = f64> {
        let first = self.edges.partition_point(|&edge| edge <= a.min(b));
        self.edges[first..].iter().take_while(move |&&edge| edge < a.max(b)).map(move |edge| (edge - a) / (b - a))
    }

    fn as_stored(&self, rising: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let from_first = &self.runs[self.runs.partition_point(|run| run.rising.end <= rising.start)..];
        from_first.iter().take_while(move |run| run.rising.start < rising.end).map(move |run| {
            let [start, end] =
                [rising.start, rising.end].map(|at| at.clamp(run.rising.start, run.rising.end) - run.rising.start);
            if run.reversed { run.first + 1 - end..run.first + 1 - start } else { run.first + start..run.first + end }
        })
    }

    fn has_gaps(&self) -> bool {
        self.runs.iter().map(|run| run.rising.len()).sum::<usize>() < self.len()
    }
}

/// Each ring with the sign that makes outlines add and holes take away, however they are wound.
fn signed_rings(polygons: &[Polygon]) -> impl Iterator<Item = (&[[f64; 2]], f64)> {
    polygons
        .iter()
        .flat_map(|rings| rings.iter().enumerate())
        .map(|(nth, ring)| (&ring[..], if is_clockwise(ring) == (nth == 0) { 1.0 } else { -1.0 }))
}

/// The area of polygons on the unit sphere, with sides that are straight in longitude and latitude.
pub fn area(polygons: &[Polygon]) -> f64 {
    let under = |(a, b): ([f64; 2], [f64; 2])| {
        let middle = ((a[1] + b[1]) / 2.0).to_radians();
        let half = ((b[1] - a[1]) / 2.0).to_radians();
        (b[0] - a[0]).to_radians() * middle.sin() * if half == 0.0 { 1.0 } else { half.sin() / half }
    };
    signed_rings(polygons).map(|(ring, sign)| sign * sides(ring).map(under).sum::<f64>()).sum()
}

/// Each side adds, to every cell east of it in its row, the share of the row's height that it spans.
/// So only the cells that a side crosses are visited, and the rest follow from a running total.
pub fn cover(polygons: &[Polygon], rows: &Edges, columns: &Edges) -> Result<Vec<Stretch>> {
    // By row and column: what a cell gets itself, and what it and all cells east of it get.
    let mut marks = BTreeMap::<(usize, usize), (f64, f64)>::new();
    let mut cuts = Vec::new();
    let xs = &columns.edges;
    let ys = &rows.edges;
    for ((ring, sign), turn) in
        signed_rings(polygons).flat_map(|ring| columns.turns().iter().map(move |turn| (ring, *turn)))
    {
        if ring.iter().all(|point| point[0] + turn <= xs[0])
            || ring.iter().all(|point| point[0] + turn >= xs[xs.len() - 1])
        {
            continue;
        }
        for (a, b) in sides(ring).filter(|(a, b)| a[1] != b[1]) {
            budget::checkpoint().and_then(|()| budget::reserve(0))?;
            cuts.clear();
            cuts.extend(
                [0.0, 1.0]
                    .into_iter()
                    .chain(columns.crossings(a[0] + turn, b[0] + turn))
                    .chain(rows.crossings(a[1], b[1])),
            );
            cuts.sort_by(f64::total_cmp);
            for pair in cuts.windows(2) {
                let middle = (pair[0] + pair[1]) / 2.0;
                let x = a[0] + turn + middle * (b[0] - a[0]);
                let y = a[1] + middle * (b[1] - a[1]);
                let row = ys.partition_point(|&edge| edge <= y).wrapping_sub(1);
                let east = xs.partition_point(|&edge| edge <= x);
                if row >= rows.len() || east > columns.len() {
                    continue;
                }
                let rise = sign * (pair[1] - pair[0]) * (b[1] - a[1]) / (ys[row + 1] - ys[row]);
                marks.entry((row, east)).or_default().1 += rise;
                if east > 0 {
                    marks.entry((row, east - 1)).or_default().0 += rise * (xs[east] - x) / (xs[east] - xs[east - 1]);
                }
            }
        }
    }
    let marks: Vec<_> = marks.into_iter().collect();
    let mut stretches = Vec::new();
    for row in marks.chunk_by(|a, b| a.0.0 == b.0.0) {
        let mut total = 0.0;
        for (nth, &((at, column), (own, onward))) in row.iter().enumerate().filter(|(_, mark)| mark.0.1 < columns.len())
        {
            total += onward;
            let next = row.get(nth + 1).map_or(columns.len(), |mark| mark.0.1);
            for (span, share) in [(column..column + 1, total + own), (column + 1..next, total)] {
                if share > LEAST_SHARE && !span.is_empty() {
                    let share = if share > 1.0 - LEAST_SHARE { 1.0 } else { share };
                    for row in rows.as_stored(at..at + 1).map(|stored| stored.start) {
                        stretches.extend(columns.as_stored(span.clone()).map(|columns| Stretch {
                            row,
                            columns,
                            share,
                        }));
                    }
                }
            }
        }
    }
    stretches.sort_by_key(|stretch| (stretch.row, stretch.columns.start));
    Ok(stretches)
}

/// Whether the grid holds all of the polygons.
pub fn lies_within(polygons: &[Polygon], rows: &Edges, columns: &Edges) -> bool {
    let ends = |axis: &Edges| axis.edges[0] - LEAST_SHARE..=axis.edges[axis.len()] + LEAST_SHARE;
    let across = ends(columns);
    let up = ends(rows);
    let is_global = columns.is_circular && across.end() - across.start() >= 360.0 - 1e-3;
    let holds = |ring: &Vec<[f64; 2]>| {
        let fits = |turn: &f64| ring.iter().all(|point| across.contains(&(point[0] + turn)));
        ring.iter().all(|point| up.contains(&point[1])) && (is_global || columns.turns().iter().any(fits))
    };
    !rows.has_gaps() && !columns.has_gaps() && polygons.iter().flatten().all(holds)
}
