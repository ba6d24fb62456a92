//! The work of one reduction: states that take blocks of cells, merge, and finish.
//!
//! The input is cut into parts, by its shape and chunks alone. Each part is added up from an empty state, and the parts
//! merge in C order. So a result's bits are the same however the work is spread, and whatever window is asked for.

use serde::{Deserialize, Serialize};

use super::groups::{Groups, Targets, Zones};
use crate::array::index::{Index, cells, narrow, operand_window, places_in, shape_of, strides, whole};
use crate::array::values::for_each_run;
use crate::array::{DType, Grain, Tiling, Values};
use crate::base::{Result, budget};
use crate::kernel::accumulate::{Operands, Placing, add_block, add_zones};
use crate::kernel::fold::{Fold, result_of, with_fold};
use crate::kernel::{Float, Reduction, Unary};

/// All that decides a reduction's bits.
#[derive(Clone, Serialize, Deserialize)]
pub struct Rule {
    pub reduction: Reduction,
    pub groups: Groups,
    /// How the grouped axes of the input are cut into parts. A kept axis may be cut anywhere.
    pub parts: Vec<Grain>,
    pub dtype: DType,
}

impl Rule {
    /// The bytes of one cell's state.
    pub fn state_bytes(&self) -> usize {
        with_fold!(self.reduction, F => size_of::<<F as Fold>::State>())
    }

    /// The numbers in one cell's state.
    fn state_len(&self) -> usize {
        self.state_bytes() / size_of::<f64>()
    }
}

/// The states of some cells of a result.
#[derive(Serialize, Deserialize)]
pub struct States {
    /// Ascending positions in the window that is being computed.
    pub window: Vec<Index>,
    /// Of float64, with one more axis for the numbers of a state.
    numbers: Values,
}

/// A rule, applied to one window of its result. A block is a window of the members, in their own positions.
pub struct Folding {
    rule: Rule,
    out: Vec<Index>,
    /// The input window.
    pub members: Vec<Index>,
    targets: Vec<Targets>,
    /// The rule's parts, in the members' own positions.
    pub parts: Vec<Grain>,
}

impl Folding {
    pub(super) fn new(rule: Rule, out: &[Index]) -> Self {
        let (members, targets) = rule.groups.members(out);
        let parts = rule.parts.iter().zip(&members).map(|(grain, index)| grain.select(index)).collect();
        Self { rule, out: out.to_vec(), members, targets, parts }
    }

    /// The window of the result.
    pub fn out(&self) -> &[Index] {
        &self.out
    }

    /// The bytes of one cell's state.
    pub fn state_bytes(&self) -> usize {
        self.rule.state_bytes()
    }

    /// The bytes of the states that its parts leave, all together.
    pub fn bytes_of_all_parts(&self) -> usize {
        let on_axis = |(axis, members): (usize, &Index)| match self.is_grouped(axis) {
            true => {
                self.parts[axis].pieces(members.len()).map(|it| self.touched_along(axis, &Index::Span(it)).len()).sum()
            }
            false => members.len(),
        };
        cells(&Vec::from_iter(self.members.iter().enumerate().map(on_axis))).saturating_mul(self.state_bytes())
    }

    pub fn has_zones(&self) -> bool {
        self.rule.groups.as_zones().is_some()
    }

    pub fn is_grouped(&self, axis: usize) -> bool {
        self.rule.groups.is_grouped(axis)
    }

    /// The axis along which a part may come in several blocks, one after another. There is none if the last axis is
    /// grouped, since cells that lie together are then added in lanes.
    pub fn open_axis(&self) -> Option<usize> {
        self.rule.groups.grouped_axes().next().filter(|_| !self.is_grouped(self.members.len() - 1))
    }

    /// The positions of the result that these of the members go to.
    pub fn touched_along(&self, axis: usize, picks: &Index) -> Index {
        self.targets[axis].of(picks)
    }

    /// `block`, cut where parts end. With each piece comes the whole of its part, as far as the kept axes of `block` go.
    pub fn pieces_of(&self, block: &[Index]) -> impl Iterator<Item = (Vec<Index>, Vec<Index>)> {
        let grain = |(axis, index): (usize, &Index)| match self.is_grouped(axis) {
            true => self.parts[axis].select(index),
            false => Grain::Every(index.len().max(1)),
        };
        let cuts = Tiling::new(&shape_of(block), block.iter().enumerate().map(grain).collect());
        (0..cuts.count()).map(move |nth| {
            let piece = narrow(block, &cuts.block(nth));
            let mut part = piece.clone();
            for axis in self.rule.groups.grouped_axes() {
                let grain = &self.parts[axis];
                part[axis] = Index::Span(grain.piece(grain.piece_at(piece[axis].get(0)), self.members[axis].len()));
            }
            (piece, part)
        })
    }

    /// The place of `part` in the order of merging, and the number of places.
    pub fn turn_of(&self, part: &[Index]) -> (usize, usize) {
        self.rule.groups.grouped_axes().fold((0, 1), |(turn, turns), axis| {
            let count = self.parts[axis].count(self.members[axis].len());
            (turn * count + self.parts[axis].piece_at(part[axis].get(0)), turns * count)
        })
    }

    /// Empty states for the cells that `part` goes to.
    pub fn states_for(&self, part: &[Index]) -> Result<States> {
        self.empty(part.iter().enumerate().map(|(axis, picks)| self.touched_along(axis, picks)).collect())
    }

    pub fn empty(&self, window: Vec<Index>) -> Result<States> {
        let mut shape = shape_of(&window);
        let count = cells(&shape);
        shape.push(self.rule.state_len());
        budget::reserve(cells(&shape).saturating_mul(size_of::<f64>()))?;
        let numbers: Vec<f64> = with_fold!(self.rule.reduction, F => vec![F::EMPTY; count].into_flattened());
        Ok(States { window, numbers: Values::new(&shape, numbers) })
    }

    /// Adds `given`, the operands' cells in `block`. That is the next piece of the part that `states` are for.
    pub fn add(&self, states: &mut States, block: &[Index], given: &[Values]) -> Result<()> {
        with_fold!(self.rule.reduction, F => match given[0] {
            Values::F32(_) => self.add_as::<F, f32>(states, block, given),
            _ => self.add_as::<F, f64>(states, block, given),
        })
    }

    fn add_as<F: Fold, T: Float>(&self, states: &mut States, block: &[Index], given: &[Values]) -> Result<()> {
        let zones = self.rule.groups.as_zones();
        let mut shape = shape_of(block);
        let seconds = given.get(1).map(|second| {
            let maps = shape.len().saturating_sub(2);
            if zones.is_some() && cells(&second.shape()[..maps]) == 1 {
                shape[..maps].fill(1);
            }
            second.broadcast(&shape)
        });
        let operands = Operands { values: given[0].cells::<T>(), seconds: seconds.as_ref().map_or(&[], Values::cells) };
        let numbers = bytemuck::cast_slice_mut(states.numbers.floats_mut());
        if let Some(zones) = zones {
            return self.add_zones::<F, T>(numbers, operands, block, zones);
        }
        let mut axes: Vec<Placing> = (0..block.len()).map(|axis| self.placing(axis, block, &states.window)).collect();
        self.join_last(&mut axes);
        let mut strides = strides(&shape_of(&states.window));
        strides.truncate(axes.len());
        add_block::<F, T>(numbers, operands, &axes, &strides);
        Ok(())
    }

    fn placing(&self, axis: usize, block: &[Index], window: &[Index]) -> Placing {
        let picks = &block[axis];
        if !self.is_grouped(axis) {
            return Placing::Kept(picks.len());
        }
        if self.is_one_group(axis) {
            return Placing::Runs(vec![(0, picks.len())]);
        }
        let members = &self.members[axis];
        let mut runs: Vec<(usize, usize)> = Vec::new();
        for nth in picks.iter() {
            let target = window[axis].count_below(self.targets[axis].get(nth));
            match runs.last_mut() {
                // A run ends at a gap, as it would if the group in the gap were also asked for.
                Some((last, len)) if *last == target && members.get(nth - 1) + 1 == members.get(nth) => *len += 1,
                _ => runs.push((target, 1)),
            }
        }
        Placing::Runs(runs)
    }

    /// Whether the axis has one group that is asked for once. Its members then need no sorting out.
    fn is_one_group(&self, axis: usize) -> bool {
        self.rule.groups.along_axis(axis).len() == 1 && self.out[axis].len() == 1
    }

    /// Makes one long axis of the last ones, if they are all kept or each one group.
    fn join_last(&self, axes: &mut Vec<Placing>) {
        while let [.., outer, inner] = &axes[..] {
            let is_whole = (axes.len() - 2..self.members.len()).all(|axis| self.is_one_group(axis));
            let joined = match (outer, inner) {
                (Placing::Kept(outer), Placing::Kept(inner)) => Placing::Kept(outer * inner),
                (Placing::Runs(outer), Placing::Runs(inner)) if is_whole => {
                    Placing::Runs(vec![(0, outer[0].1 * inner[0].1)])
                }
                _ => return,
            };
            axes.truncate(axes.len() - 2);
            axes.push(joined);
        }
    }

    fn add_zones<F: Fold, T: Float>(
        &self,
        states: &mut [F::State],
        operands: Operands<T>,
        block: &[Index],
        zones: &Zones,
    ) -> Result<()> {
        let axis = block.len() - 2;
        let [rows, columns] = [axis, axis + 1].map(|axis| self.members[axis].then(&block[axis]));
        let bounds = rows.bounds();
        // Zones that lie side by side share what the processor has cached.
        let mut order: Vec<usize> = (0..self.out[axis].len()).collect();
        order.sort_by_cached_key(|nth| {
            zones[self.out[axis].get(*nth)].first().map(|it| (it.row / 16, it.columns.start))
        });
        add_zones::<F, T>(states, operands, rows.len() * columns.len(), &order, |nth, terms| {
            let all = &zones[self.out[axis].get(nth)];
            let near = all[all.partition_point(|stretch| stretch.row < bounds.start)..].iter();
            for stretch in near.take_while(|stretch| stretch.row < bounds.end) {
                let row = rows.count_below(stretch.row) * columns.len();
                let inside = columns.count_below(stretch.columns.start)..columns.count_below(stretch.columns.end);
                terms.extend(inside.map(|column| (row + column, stretch.share)));
            }
        })
    }

    /// Merges the states at the positions `picks` of `later` into those at `places` of `states`.
    pub fn merge(&self, states: &mut States, places: &[Index], later: &States, picks: &[Index]) {
        let picked = later.numbers.take(&[picks, &[Index::all(self.rule.state_len())]].concat());
        let shape = shape_of(&states.window);
        with_fold!(self.rule.reduction, F => {
            let totals: &mut [<F as Fold>::State] = bytemuck::cast_slice_mut(states.numbers.floats_mut());
            let mut rest: &[<F as Fold>::State] = bytemuck::cast_slice(picked.cells::<f64>());
            for_each_run(&shape, places, |run| {
                let (next, after) = rest.split_at(run.len());
                totals[run].iter_mut().zip(next).for_each(|(total, state)| *total = F::merge(*total, *state));
                rest = after;
            });
        });
    }

    pub fn finish(&self, states: &States) -> Result<Values> {
        let reduction = self.rule.reduction;
        let window = narrow(&self.out, &states.window);
        let alike = self.rule.groups.alike_in(&window);
        let least_at = self.rule.groups.least_in(&window);
        let mut results = Vec::with_capacity(cells(&shape_of(&window)));
        with_fold!(reduction, F => {
            let all: &[<F as Fold>::State] = bytemuck::cast_slice(states.numbers.cells::<f64>());
            for run in all.chunks(alike) {
                let least = if reduction.is_never_missing() { 0.0 } else { least_at(results.len()) as f64 };
                results.extend(run.iter().map(|state| result_of::<F>(*state, reduction, least)));
            }
        });
        Unary::FromFloat(self.rule.dtype).apply(&Values::new(&shape_of(&window), results))
    }

    /// The result, from all of the members at once.
    pub(super) fn all_at_once(&self, given: &[Values]) -> Result<Values> {
        let mut totals = self.empty(whole(&shape_of(&self.out)))?;
        let all = whole(&shape_of(&self.members));
        // Events and hooks reduce many small fields. Merging one part into empty states would change nothing.
        let is_one_part = self.rule.groups.grouped_axes().all(|axis| self.parts[axis].count(all[axis].len()) == 1);
        if is_one_part && !given[0].is_empty() {
            self.add(&mut totals, &all, given)?;
            return self.finish(&totals);
        }
        for (part, _) in self.pieces_of(&all) {
            budget::checkpoint()?;
            let mut states = self.states_for(&part)?;
            self.add(&mut states, &part, &operands_in(given, &all, &part))?;
            self.merge(&mut totals, &states.window, &states, &whole(&shape_of(&states.window)));
        }
        self.finish(&totals)
    }
}

/// The cells of `piece`, from `given`, which are those of `block` or are repeated to fill it.
pub fn operands_in(given: &[Values], block: &[Index], piece: &[Index]) -> Vec<Values> {
    let picks = places_in(block, piece);
    given.iter().map(|values| values.take(&operand_window(values.shape(), &picks))).collect()
}
