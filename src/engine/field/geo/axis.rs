//! The cells of one axis of a rectilinear or rotated grid.

use super::grid::{Grid, Kind};
use crate::base::{Result, error};
use crate::field::model::Name;
use crate::field::model::axis::{in_a_row, is_ordered};
use crate::field::model::edges::{Span, edges, from_labels};

pub struct Axis {
    pub dim: Name,
    pub is_circular: bool,
    pub centres: Vec<f64>,
    /// In degrees.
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
        let coord = self.places()[nth];
        let is_circular = nth == 1;
        let labels = coord.data.load()?.to_f64()?;
        let centres = if is_circular { in_a_row(&labels) } else { labels };
        Ok(edges(coord, is_circular)?.map(|cells| Axis { dim: coord.dims[0].clone(), is_circular, centres, cells }))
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

    fn has_gaps(&self) -> bool {
        let is_gap = |[first, second]: [Span; 2]| second.0 > first.1 && !touch(first, second);
        self.rising().windows(2).any(|pair| is_gap([self.cells[pair[0]], self.cells[pair[1]]]))
    }

    /// An axis that was thinned evenly stands for the whole stretch, with cells that are as much wider.
    pub fn filled(self) -> Self {
        let order = self.rising();
        let steps = || order.windows(2).map(|pair| self.centres[pair[1]] - self.centres[pair[0]]);
        let is_even = steps().fold(0.0, f64::max) < 1.2 * steps().fold(f64::INFINITY, f64::min);
        match from_labels(&self.centres, self.is_circular).filter(|_| is_even && self.has_gaps()) {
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
        if self.is_circular {
            (span.1 - span.0).to_radians()
        } else {
            span.1.to_radians().sin() - span.0.to_radians().sin()
        }
    }
}
