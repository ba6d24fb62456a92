//! The edges of the cells along one horizontal axis: its bounds, or else what its labels showed before any were dropped.

use std::sync::Arc;

use super::axis::{in_a_row, is_circular, is_in_degrees, turned, turns_toward};
use super::variable::Variable;
use crate::array::Values;
use crate::base::Result;

/// The lower and the upper edge.
pub type Span = (f64, f64);

/// What an axis runs along.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Line {
    /// From pole to pole.
    Meridian,
    /// Round the globe.
    Circle,
    /// Across the plane of a projection.
    Straight,
}

impl Line {
    pub fn of(name: &str, coord: &Variable) -> Self {
        match (is_circular(name, coord), is_in_degrees(name, coord)) {
            (true, _) => Self::Circle,
            (_, true) => Self::Meridian,
            _ => Self::Straight,
        }
    }

    /// Labels as they follow each other along it.
    pub fn in_a_row(self, labels: &[f64]) -> Vec<f64> {
        if self == Self::Circle { in_a_row(labels) } else { labels.to_vec() }
    }
}

/// The usual step of a regular axis from which labels have been dropped: most gaps are that step, and the rest
/// multiples. Several equal wider gaps in a row are coarser cells instead.
fn step_with_gaps(gaps: &[f64]) -> Option<f64> {
    let step = gaps.iter().copied().reduce(f64::min)?;
    let single = gaps.iter().filter(|gap| **gap < 1.5 * step).count();
    let is_multiple = |gap: &f64| (gap / step - (gap / step).round()).abs() < 0.02;
    let is_coarser = |run: &[f64]| run.iter().all(|gap| *gap > 1.5 * step && (gap - run[0]).abs() < 0.5 * step);
    let is_regular = 2 * single > gaps.len() && gaps.iter().all(is_multiple) && !gaps.windows(3).any(is_coarser);
    (is_regular && single < gaps.len()).then_some(step)
}

/// Halfway between rising labels, except across a gap that is far wider than those beside it.
fn between(rising: &[f64]) -> Vec<Span> {
    let gaps: Vec<f64> = rising.windows(2).map(|pair| pair[1] - pair[0]).collect();
    if let Some(step) = step_with_gaps(&gaps) {
        return rising.iter().map(|centre| (centre - step / 2.0, centre + step / 2.0)).collect();
    }
    let is_hole =
        |nth: usize| nth > 0 && gaps.get(nth + 1).is_some_and(|next| gaps[nth] > 1.9 * next.max(gaps[nth - 1]));
    let edge = |nth: usize| (nth < gaps.len() && !is_hole(nth)).then(|| (rising[nth] + rising[nth + 1]) / 2.0);
    let cell = |(at, &centre): (usize, &f64)| match (edge(at.wrapping_sub(1)), edge(at)) {
        (Some(low), Some(high)) => (low, high),
        (Some(low), None) => (low, 2.0 * centre - low),
        (None, high) => (2.0 * centre - high.unwrap_or(centre), high.unwrap_or(centre)),
    };
    rising.iter().enumerate().map(cell).collect()
}

/// A grid that repeats its first column at the end covers that ground only once.
fn clamped(cells: Vec<Span>, line: Line) -> Vec<Span> {
    let west = cells.iter().fold(f64::INFINITY, |west, cell| west.min(cell.0));
    let (least, most) = match line {
        Line::Meridian => (-90.0, 90.0),
        Line::Circle => (west, west + 360.0),
        Line::Straight => return cells,
    };
    cells.into_iter().map(|(low, high)| (low.max(least).min(most), high.min(most).max(least))).collect()
}

/// From labels in any order. `None` unless there are two or more, all different.
pub fn from_labels(labels: &[f64], line: Line) -> Option<Vec<Span>> {
    unclamped(labels, line).map(|cells| clamped(cells, line))
}

fn unclamped(labels: &[f64], line: Line) -> Option<Vec<Span>> {
    let centres = line.in_a_row(labels);
    let mut order: Vec<usize> = (0..centres.len()).collect();
    order.sort_by(|&a, &b| centres[a].total_cmp(&centres[b]));
    let rising: Vec<f64> = order.iter().map(|&at| centres[at]).collect();
    if rising.len() < 2 || !rising.is_sorted_by(|a, b| a < b) {
        return None;
    }
    let mut cells = vec![(0.0, 0.0); centres.len()];
    order.into_iter().zip(between(&rising)).for_each(|(at, cell)| cells[at] = cell);
    Some(cells)
}

/// `None` if they do not hold their labels, as in files whose bounds were never filled in.
fn from_bounds(pairs: &[f64], centres: &[f64], line: Line) -> Option<Vec<Span>> {
    let cell = |(&[a, b], &centre): (&[f64; 2], &f64)| {
        let is_whole_turn = (a - b).abs() == 360.0;
        let near = |edge: f64| edge + turns_toward(if is_whole_turn { (a + b) / 2.0 } else { edge }, centre);
        let [a, b] = if line == Line::Circle { [a, b].map(near) } else { [a, b] };
        (a.min(b) - 1e-3..=a.max(b) + 1e-3).contains(&centre).then_some((a.min(b), a.max(b)))
    };
    let (pairs, _) = pairs.as_chunks::<2>();
    let cells: Vec<Span> = pairs.iter().zip(centres).map(cell).collect::<Option<_>>()?;
    let wide = cells.iter().filter(|(low, high)| low < high).count();
    (pairs.len() == centres.len() && 2 * wide >= cells.len()).then(|| clamped(cells, line))
}

/// For a coordinate along one dimension. Each cell lies beside its label as [`Line::in_a_row`] has that.
pub fn edges(coord: &Variable, line: Line) -> Result<Option<Vec<Span>>> {
    let centres = line.in_a_row(&coord.data.load()?.to_f64()?);
    if let Some((_, bounds)) = coord.bounds.as_deref()
        && let Some(given) = from_bounds(&bounds.data.load()?.to_f64()?, &centres, line)
    {
        return Ok(Some(given));
    }
    if let Some(cut) = coord.cut.as_deref().filter(|cut| cut.picks.len() == 1 && cut.picks[0].len() == centres.len())
        && let Some(all) = unclamped(&cut.whole.data.load()?.to_f64()?, line)
    {
        let beside = |(at, centre): (usize, &f64)| {
            let turns = if line == Line::Circle { turns_toward(all[at].0, *centre) } else { 0.0 };
            (all[at].0 + turns, all[at].1 + turns)
        };
        return Ok(Some(clamped(cut.picks[0].iter().zip(&centres).map(beside).collect(), line)));
    }
    Ok(from_labels(&centres, line))
}

/// Whether two lists of cells are the same, but for rounding and whole turns.
fn are_alike(ours: &[Span], theirs: &[Span], line: Line) -> bool {
    let apart = |a: f64, b: f64| if line == Line::Circle { turned(a - b) } else { a - b }.abs();
    let is_alike = |(a, b): (&Span, &Span)| {
        let slack = 1e-7 * (a.1 - a.0) + f64::from(f32::EPSILON) * a.0.abs().max(a.1.abs());
        apart(a.0, b.0) <= slack && apart(a.1, b.1) <= slack
    };
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(is_alike)
}

impl Variable {
    /// This axis, which is called `name`, with these cells. They become bounds unless its labels show them
    /// to any reader, which takes cells to touch.
    pub fn with_edges(&self, name: &str, cells: &[Span]) -> Result<Self> {
        let line = Line::of(name, self);
        match from_labels(&self.data.load()?.to_f64()?, line) {
            Some(shown)
                if are_alike(&shown, cells, line)
                    && shown.windows(2).all(|it| it[0].1 == it[1].0 || it[0].0 == it[1].1) =>
            {
                Ok(Self { bounds: None, cut: None, ..self.clone() })
            }
            _ => self.with_bounds(name, cells),
        }
    }

    /// The same, with bounds in any case.
    pub fn with_bounds(&self, name: &str, cells: &[Span]) -> Result<Self> {
        let labels = self.data.load()?.to_f64()?;
        let is_circular = is_circular(name, self);
        let mut axis = Self { cut: None, ..self.clone() };
        // CF wants each pair in the direction of the axis.
        let falls = labels.len() > 1 && !is_circular && labels[0] > labels[1];
        let pair = |(&(low, high), &label): (&Span, &f64)| {
            let turns = if is_circular { turns_toward((low + high) / 2.0, label) } else { 0.0 };
            if falls { [high, low] } else { [low + turns, high + turns] }
        };
        let pairs = Values::new(&[cells.len(), 2], cells.iter().zip(&labels).flat_map(pair).collect());
        let bounds_name = self.bounds_name().map_or_else(|| format!("{name}_bnds"), str::to_owned);
        Arc::make_mut(&mut axis.attrs).insert("bounds".to_owned(), bounds_name.as_str().into());
        axis.bounds = Some(Arc::new((bounds_name.into(), Self::new([self.dims[0].clone(), "bnds".into()], pairs)?)));
        Ok(axis)
    }
}
