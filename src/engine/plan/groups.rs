//! Which input cells go into which cell of a reduction.

use std::sync::Arc;

use super::{Layout, Plan};
use crate::array::index::{Index, cells};
use crate::array::{DType, Grain};

/// For each axis, nothing if it is kept, or the input positions of each position of the result.
/// Whole axes, resampling bins, months and coarser cells are all groups.
#[derive(Clone, Debug)]
pub struct Groups {
    axes: Vec<Option<Arc<[Index]>>>,
    /// An axis, and for each of its groups the values below which the result is missing.
    least: Option<(usize, Arc<[usize]>)>,
}

/// Where the positions that are read along one axis go in the result.
pub enum Targets {
    Own,
    Only,
    Each(Vec<usize>),
}

impl Targets {
    pub fn get(&self, nth: usize) -> usize {
        match self {
            Self::Own => nth,
            Self::Only => 0,
            Self::Each(targets) => targets[nth],
        }
    }
}

impl Groups {
    /// Keeps every one of `rank` axes.
    pub fn none(rank: usize) -> Self {
        Self { axes: vec![None; rank], least: None }
    }

    pub fn along(mut self, axis: usize, groups: Arc<[Index]>) -> Self {
        self.axes[axis] = Some(groups);
        self
    }

    /// Makes a group along `axis` missing unless it has its count of values.
    pub fn needing(mut self, axis: usize, counts: Arc<[usize]>) -> Self {
        self.least = Some((axis, counts));
        self
    }

    pub(super) fn is_grouped(&self, axis: usize) -> bool {
        self.axes[axis].is_some()
    }

    /// Whether a result can be missing although no input is.
    pub(super) fn has_gaps(&self) -> bool {
        self.least.is_some() || self.axes.iter().flatten().any(|groups| groups.iter().any(Index::is_empty))
    }

    /// How many of the cells of `window` in a row need the same number of values.
    pub(super) fn alike_in(&self, window: &[Index]) -> usize {
        window[self.least.as_ref().map_or(0, |(axis, _)| axis + 1)..].iter().map(Index::len).product::<usize>().max(1)
    }

    /// The values that each cell of `window` needs, in C order.
    pub(super) fn least_in<'a>(&'a self, window: &'a [Index]) -> impl Fn(usize) -> usize + 'a {
        let stride = self.alike_in(window);
        move |cell| match &self.least {
            Some((axis, counts)) => counts[window[*axis].get(cell / stride % window[*axis].len())].max(1),
            None => 1,
        }
    }

    /// The input window of a result window, in stored order, and where each position goes.
    pub(super) fn members(&self, window: &[Index]) -> (Vec<Index>, Vec<Targets>) {
        let members = |(groups, index): (&Option<Arc<[Index]>>, &Index)| match groups {
            None => (index.clone(), Targets::Own),
            Some(groups) if index.len() == 1 => (groups[index.get(0)].clone(), Targets::Only),
            Some(groups) => {
                let each =
                    index.iter().enumerate().flat_map(|(nth, at)| groups[at].iter().map(move |from| (from, nth)));
                let mut pairs: Vec<(usize, usize)> = each.collect();
                pairs.sort_unstable();
                (pairs.iter().map(|pair| pair.0).collect(), Targets::Each(pairs.iter().map(|pair| pair.1).collect()))
            }
        };
        self.axes.iter().zip(window).map(members).unzip()
    }

    /// The cells in the largest group.
    pub(super) fn largest(&self) -> usize {
        cells(
            &self
                .axes
                .iter()
                .flatten()
                .map(|groups| groups.iter().map(Index::len).max().unwrap_or(0))
                .collect::<Vec<_>>(),
        )
    }

    /// Groups that start in the same piece of the input stay in one piece of the result.
    pub(super) fn layout(&self, input: &Plan, dtype: DType) -> Layout {
        let mut layout = Layout { dtype, ..input.layout().clone() };
        layout.weight *= self.largest().max(1) as f64;
        for (axis, groups) in self.axes.iter().enumerate() {
            let Some(groups) = groups else { continue };
            let grain = &input.layout().grain[axis];
            let pieces =
                groups.iter().map(|group| group.iter().next().map_or(usize::MAX, |first| grain.piece_at(first)));
            layout.grain[axis] = if *grain == Grain::FREE { Grain::FREE } else { Grain::where_changes(pieces) };
            layout.shape[axis] = groups.len();
        }
        layout
    }
}
