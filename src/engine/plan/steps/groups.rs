//! Which input cells go into which cell of a reduction.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::array::index::{Index, cells};
use crate::array::{BLOCK_CELLS, DType, Grain};
use crate::kernel::accumulate::Stretch;
use crate::plan::layout::Layout;

/// For each zone, its cells in the order of rows.
pub type Zones = Arc<[Vec<Stretch>]>;

/// For each axis, nothing if it is kept, or the input positions of each position of the result.
/// Whole axes, resampling bins, months and coarser cells are all groups, and no two of them overlap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Groups {
    axes: Vec<Option<Arc<[Index]>>>,
    /// An axis, and for each of its groups the values below which the result is missing.
    least: Option<(usize, Arc<[usize]>)>,
    /// These may overlap. They take the place of the groups of the last two axes, which become one of zones and one of
    /// length 1.
    zones: Option<Zones>,
}

/// Where the positions that are read along one axis go in a window of the result.
pub enum Targets {
    Own,
    /// Each to all of this many.
    All(usize),
    Each(Vec<usize>),
}

impl Targets {
    /// Where the `nth` goes first.
    pub fn get(&self, nth: usize) -> usize {
        match self {
            Self::Own => nth,
            Self::All(_) => 0,
            Self::Each(targets) => targets[nth],
        }
    }

    /// Where all of `picks` go, ascending.
    pub fn of(&self, picks: &Index) -> Index {
        match self {
            Self::Own => picks.clone(),
            Self::All(count) => Index::all(*count),
            Self::Each(targets) => Index::distinct(picks.iter().map(|nth| targets[nth])),
        }
    }
}

impl Groups {
    /// Keeps every one of `rank` axes.
    pub fn none(rank: usize) -> Self {
        Self { axes: vec![None; rank], least: None, zones: None }
    }

    /// Each of `axes` of an array of `shape` is one group.
    pub fn whole(shape: &[usize], axes: impl IntoIterator<Item = usize>) -> Self {
        axes.into_iter()
            .fold(Self::none(shape.len()), |groups, axis| groups.along(axis, [Index::all(shape[axis])].into()))
    }

    /// Zones on the last two axes of an array of `shape`.
    pub fn zones(shape: &[usize], zones: Zones) -> Self {
        Self { zones: Some(zones), ..Self::whole(shape, shape.len() - 2..shape.len()) }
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

    pub fn is_grouped(&self, axis: usize) -> bool {
        self.axes[axis].is_some()
    }

    pub fn grouped_axes(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.axes.len()).filter(|&axis| self.is_grouped(axis))
    }

    /// The one axis that is grouped, if there is just one.
    pub fn only_axis(&self) -> Option<usize> {
        self.grouped_axes().next().filter(|_| self.grouped_axes().count() == 1)
    }

    /// None, if the axis is kept.
    pub fn along_axis(&self, axis: usize) -> &[Index] {
        self.axes[axis].as_deref().unwrap_or_default()
    }

    pub fn as_zones(&self) -> Option<&Zones> {
        self.zones.as_ref()
    }

    /// The groups of `axis` alone. If a group's members do not ascend, they are groups of the selection that comes with them.
    pub fn in_order_along(&self, axis: usize) -> (Option<Index>, Self) {
        let groups = self.along_axis(axis);
        let least = self.least.clone().filter(|(own, _)| *own == axis);
        let mut alone = Self { least, ..Self::none(self.axes.len()) };
        if groups.iter().all(Index::is_sorted) {
            alone.axes[axis].clone_from(&self.axes[axis]);
            return (None, alone);
        }
        let mut end = 0;
        let in_turn = |group: &Index| {
            end += group.len();
            Index::Span(end - group.len()..end)
        };
        let alone = alone.along(axis, groups.iter().map(in_turn).collect());
        (Some(groups.iter().flat_map(Index::iter).collect()), alone)
    }

    /// Whether a result can be missing although no input is.
    pub fn has_gaps(&self) -> bool {
        let has_empty = self.axes.iter().flatten().any(|groups| groups.iter().any(Index::is_empty));
        self.least.is_some() || self.zones.is_some() || has_empty
    }

    /// The cells in the largest group.
    pub fn largest(&self) -> usize {
        cells(&self.grouped_axes().map(|axis| self.longest_along(axis)).collect::<Vec<_>>())
    }

    pub fn longest_along(&self, axis: usize) -> usize {
        self.along_axis(axis).iter().map(Index::len).max().unwrap_or(0)
    }

    /// Whether each group lies in one piece of `grain`, so that no result needs more than one block.
    pub fn lie_within(&self, grain: &[Grain]) -> bool {
        let is_within = |axis: usize, group: &Index| match group {
            Index::Span(span) => {
                span.is_empty() || grain[axis].piece_at(span.start) == grain[axis].piece_at(span.end - 1)
            }
            Index::List(list) => list.iter().all(|&at| grain[axis].piece_at(at) == grain[axis].piece_at(list[0])),
        };
        self.grouped_axes().all(|axis| self.along_axis(axis).iter().all(|group| is_within(axis, group)))
    }

    /// How many of the cells of `window` in a row need the same number of values.
    pub(super) fn alike_in(&self, window: &[Index]) -> usize {
        window[self.least.as_ref().map_or(0, |(axis, _)| axis + 1)..].iter().map(Index::len).product::<usize>().max(1)
    }

    /// The values that each cell of `window` needs, in C order.
    pub fn least_in<'a>(&'a self, window: &'a [Index]) -> impl Fn(usize) -> usize + 'a {
        let stride = self.alike_in(window);
        move |cell| match &self.least {
            Some((axis, counts)) => counts[window[*axis].get(cell / stride % window[*axis].len())].max(1),
            None => 1,
        }
    }

    /// The input window of a result window, in stored order, and where each position goes.
    pub fn members(&self, window: &[Index]) -> (Vec<Index>, Vec<Targets>) {
        let of_axis = |(groups, index): (&Option<Arc<[Index]>>, &Index)| match groups {
            None => (index.clone(), Targets::Own),
            Some(groups) if self.zones.is_some() => (groups[0].clone(), Targets::All(index.len())),
            Some(groups) if index.len() == 1 && groups[index.get(0)].is_sorted() => {
                (groups[index.get(0)].clone(), Targets::All(1))
            }
            Some(groups) => {
                let each =
                    index.iter().enumerate().flat_map(|(nth, at)| groups[at].iter().map(move |from| (from, nth)));
                let mut pairs: Vec<(usize, usize)> = each.collect();
                pairs.sort();
                (pairs.iter().map(|pair| pair.0).collect(), Targets::Each(pairs.iter().map(|pair| pair.1).collect()))
            }
        };
        let (mut members, targets): (Vec<_>, _) = self.axes.iter().zip(window).map(of_axis).unzip();
        if let (Some(zones), [.., rows, columns]) = (&self.zones, &mut members[..]) {
            let mut used = [vec![false; rows.len()], vec![false; columns.len()]];
            for stretch in window[window.len() - 2].iter().flat_map(|zone| &zones[zone]) {
                used[0][stretch.row] = true;
                used[1][stretch.columns.clone()].fill(true);
            }
            [*rows, *columns] = used.map(|used| (0..used.len()).filter(|&at| used[at]).collect());
        }
        (members, targets)
    }

    /// Where each of the groups at `positions` starts on the input's axis.
    pub(super) fn starts(&self, axis: usize, positions: &Index) -> Option<Index> {
        let Some(groups) = &self.axes[axis] else { return Some(positions.clone()) };
        let mut last = 0;
        let start = |at: usize| {
            last = groups[at].iter().next().unwrap_or(last);
            last
        };
        self.zones.is_none().then(|| positions.iter().map(start).collect())
    }

    /// Groups that start in the same piece of the input stay in one piece of the result.
    pub(super) fn layout(&self, input: &Layout, dtype: DType) -> Layout {
        let mut layout = Layout { dtype, ..input.clone() };
        layout.weight *= self.largest().max(1) as f64;
        for axis in self.grouped_axes() {
            let groups = self.along_axis(axis);
            let grain = &input.grain[axis];
            let pieces =
                groups.iter().map(|group| group.iter().next().map_or(usize::MAX, |first| grain.piece_at(first)));
            layout.grain[axis] = if *grain == Grain::FREE { Grain::FREE } else { Grain::where_changes(pieces) };
            layout.shape[axis] = groups.len();
            layout.halo[axis] =
                (input.halo[axis] / self.longest_along(axis).max(1)).min(groups.len().saturating_sub(1));
        }
        if let Some(zones) = &self.zones {
            // All zones are found together, since they share chunks.
            let axis = layout.shape.len() - 2;
            layout.shape[axis] = zones.len();
            layout.grain[axis] = Grain::Every(zones.len().max(1));
            layout.weight = (layout.weight / zones.len().max(1) as f64).max(input.weight);
            // Each block looks up the cells of every zone, which pays only over many maps.
            layout.block_cells =
                layout.block_cells.max((8 * cells(&input.shape[axis..])).clamp(16 * BLOCK_CELLS, 192 * BLOCK_CELLS));
        }
        layout
    }
}
