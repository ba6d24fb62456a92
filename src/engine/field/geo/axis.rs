//! The cells of one axis of a rectilinear, rotated or projected grid.

use super::grid::{Grid, Kind};
use crate::base::{Result, error};
use crate::field::model::Name;
use crate::field::model::axis::is_ordered;
use crate::field::model::edges::{Line, Span, edges, from_labels};

#[derive(Clone)]
pub struct Axis {
    pub dim: Name,
    pub line: Line,
    pub centres: Vec<f64>,
    /// In the units of its labels.
    pub cells: Vec<Span>,
}

/// Whether the second cell starts where the first ends, but for rounding.
pub fn touch(first: Span, second: Span) -> bool {
    (second.0 - first.1).abs() <= 0.02 * (first.1 - first.0).max(second.1 - second.0)
}

impl Grid {
    /// Its rows for 0, and its columns for 1. `None` if nothing shows how large their cells are.
    pub(super) fn axis(&self, nth: usize) -> Result<Option<Axis>> {
        if self.kind == Kind::Curved {
            return Err(self.not_rectilinear());
        }
        let axis = self.axis_of_points(nth)?;
        Ok(edges(self.places()[nth], axis.line)?.map(|cells| Axis { cells, ..axis }))
    }

    /// The same, with cells that have no width.
    pub(super) fn axis_of_points(&self, nth: usize) -> Result<Axis> {
        let coord = self.places()[nth];
        let line = if self.kind == Kind::Projected { Line::Straight } else { [Line::Meridian, Line::Circle][nth] };
        let centres = line.in_a_row(&coord.data.load()?.to_f64()?);
        Ok(Axis { dim: coord.dims[0].clone(), line, cells: centres.iter().map(|it| (*it, *it)).collect(), centres })
    }

    /// The labels of its rows or columns as they follow each other, and the edges of the cell if there is only one.
    pub fn labels_along(&self, nth: usize) -> Result<(Vec<f64>, Option<Span>)> {
        let lone = self.axis(nth)?.filter(|axis| axis.cells.len() == 1).map(|axis| axis.cells[0]);
        Ok((self.axis_of_points(nth)?.centres, lone))
    }

    pub(super) fn axes(&self) -> Result<[Axis; 2]> {
        let axis = |nth: usize| {
            let name = &self.names[nth];
            self.axis(nth)?.ok_or_else(|| match self.places()[nth].shape() {
                [0 | 1] => error!("one label along `{name}` does not show how wide a cell is"),
                _ => error!("the labels of `{name}` repeat or are missing, so they do not show how wide a cell is"),
            })
        };
        Ok([axis(0)?, axis(1)?])
    }
}

impl Axis {
    fn rising(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.cells.len()).collect();
        order.sort_by(|&a, &b| self.centres[a].total_cmp(&self.centres[b]));
        order
    }

    /// Whether its cells go all the way round the globe.
    pub fn is_whole_turn(&self) -> bool {
        self.line == Line::Circle && self.cells.iter().map(|(west, east)| east - west).sum::<f64>() > 359.9
    }

    pub fn has_gaps(&self) -> bool {
        let is_gap = |[first, second]: [Span; 2]| second.0 > first.1 && !touch(first, second);
        self.rising().windows(2).any(|pair| is_gap([self.cells[pair[0]], self.cells[pair[1]]]))
    }

    /// An axis that was thinned evenly stands for the whole stretch, with cells that are as much wider.
    pub fn filled(self) -> Self {
        let order = self.rising();
        let steps = || order.windows(2).map(|pair| self.centres[pair[1]] - self.centres[pair[0]]);
        let is_even = steps().fold(0.0, f64::max) < 1.2 * steps().fold(f64::INFINITY, f64::min);
        match from_labels(&self.centres, self.line).filter(|_| is_even && self.has_gaps()) {
            Some(cells) => Self { cells, ..self },
            None => self,
        }
    }

    /// For work that takes each cell to touch the next.
    pub fn unbroken(self) -> Result<Self> {
        if !is_ordered(&self.centres) {
            return Err(
                error!("`{}` neither rises nor falls throughout", self.dim).help("put it in order with sortby()")
            );
        }
        if self.has_gaps() {
            return Err(error!("`{}` has gaps", self.dim).help("mask with where(), and do not drop the labels"));
        }
        Ok(self)
    }

    /// In proportion to the area that `span` takes along this axis.
    pub fn size(&self, span: Span) -> f64 {
        match self.line {
            Line::Meridian => span.1.to_radians().sin() - span.0.to_radians().sin(),
            Line::Circle => (span.1 - span.0).to_radians(),
            Line::Straight => span.1 - span.0,
        }
    }
}
