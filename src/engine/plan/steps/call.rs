//! How a user's function is given its inputs: which cells go into each call, and which calls run side by side.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::blockwise::Need;
use crate::array::index::{Index, cells, operand_window, shape_of, size_of_window, unravel};
use crate::array::{BLOCK_CELLS, DType, Values};
use crate::base::{Error, Result};
use crate::lanes::{Argument, Kernel, Outline, Work};

/// Groups of one size are laid side by side, up to about this many cells at a time.
const MOST_GATHERED: usize = 4 * BLOCK_CELLS;

/// What the function gets of one axis.
#[derive(Clone, Serialize, Deserialize)]
pub enum Role {
    /// One position at a time.
    Each,
    /// All of it. The result's arrays lie along such axes, from the first on.
    Whole,
    /// The members of one group at a time. A group is missing if it is empty, or has fewer values than its `least`.
    Groups { members: Arc<[Index]>, least: Option<Arc<[usize]>> },
    /// This many positions, from each one on that has enough after it.
    Moving { width: usize, least: usize },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Axis {
    pub role: Role,
    /// That of the inputs.
    pub len: usize,
    /// With the labels of the result, it names a cell in an error.
    pub name: Arc<str>,
    pub labels: Option<Values>,
}

impl Axis {
    pub fn is_whole(&self) -> bool {
        matches!(self.role, Role::Whole)
    }

    /// The calls along it.
    pub fn count(&self) -> usize {
        match &self.role {
            Role::Each => self.len,
            Role::Whole => 1,
            Role::Groups { members, .. } => members.len(),
            Role::Moving { width, .. } => (self.len + 1).saturating_sub(*width),
        }
    }

    /// The input positions of one call, and the fewest values that it needs.
    fn members(&self, at: usize) -> (Index, usize) {
        match &self.role {
            Role::Each => (Index::one(at), 0),
            Role::Whole => (Index::all(self.len), 0),
            Role::Groups { members, least } => (members[at].clone(), least.as_ref().map_or(0, |least| least[at])),
            Role::Moving { width, least } => (Index::Span(at..at + width), *least),
        }
    }

    /// The most positions that one call takes.
    pub fn longest(&self) -> usize {
        match &self.role {
            Role::Groups { members, .. } => members.iter().map(Index::len).max().unwrap_or(0),
            _ => self.members(0).0.len(),
        }
    }

    fn needed(&self, calls: &Index) -> Index {
        match (&self.role, calls) {
            (Role::Each, _) => calls.clone(),
            (Role::Whole, _) => Index::all(self.len),
            (Role::Moving { width, .. }, Index::Span(span)) => Index::Span(span.start..span.end + width - 1),
            _ => Index::union_of(&calls.iter().map(|at| self.members(at).0).collect::<Vec<_>>()),
        }
    }

    /// `calls`, sorted into sets that have arrays of one length. None has more than about `most` members.
    fn alike(&self, calls: &Index, most: usize) -> Vec<Alike> {
        let needed = self.needed(calls);
        if let Role::Each | Role::Whole = self.role {
            let len = self.longest();
            return vec![Alike { calls: Index::all(calls.len()), len, least: 0, members: Index::all(needed.len()) }];
        }
        let mut sets = BTreeMap::<(usize, usize), Vec<(usize, Index)>>::new();
        for (nth, (members, least)) in calls.iter().map(|at| self.members(at)).enumerate() {
            sets.entry((members.len(), least)).or_default().push((nth, needed.places_of(&members)));
        }
        let mut all = Vec::new();
        for ((len, least), set) in sets.into_iter().filter(|((len, _), _)| *len > 0) {
            all.extend(set.chunks((most / len).max(1)).map(|set| Alike {
                calls: set.iter().map(|(nth, _)| *nth).collect(),
                members: (0..len).flat_map(|item| set.iter().map(move |(_, own)| own.get(item))).collect(),
                len,
                least,
            }));
        }
        all
    }
}

/// Calls along one axis that can be lanes of one batch.
struct Alike {
    /// Among those that are asked for.
    calls: Index,
    len: usize,
    least: usize,
    /// Among the positions that are read: the first item of every call, then the second, and so on.
    members: Index,
}

/// One input, which has every axis.
#[derive(Clone, Serialize, Deserialize)]
pub struct Input {
    /// It has length 1 on the axes that it lacks.
    pub shape: Vec<usize>,
    /// The axes along which it arrives as an array.
    pub arrays: Vec<usize>,
    /// What its cells arrive as. Its plan is of floats if it has been padded.
    pub dtype: DType,
}

/// A function, and how it is given its inputs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub kernel: Kernel,
    pub axes: Vec<Axis>,
    pub inputs: Vec<Input>,
}

impl Call {
    /// The windows of the inputs for `calls`, which has one position on each whole axis.
    pub fn needs(&self, calls: &[Index]) -> Vec<Need> {
        let window: Vec<Index> = self.axes.iter().zip(calls).map(|(axis, calls)| axis.needed(calls)).collect();
        let need = |(input, own): (usize, &Input)| Need { input, window: operand_window(&own.shape, &window) };
        self.inputs.iter().enumerate().map(need).collect()
    }

    /// What the first of `calls` that is not missing gives.
    pub fn outlines(&self, calls: &[Index], given: &[Values]) -> Result<Option<Vec<Outline>>> {
        let mut found = None;
        self.each_set(calls, given, |work, _| {
            if found.is_none() {
                found = work.outlines()?;
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// What a recurrence takes of `given`, which are this many `steps` of `calls`.
    pub fn arguments(&self, calls: &[Index], steps: usize, given: &[Values]) -> Vec<Argument> {
        let mut set: Vec<Alike> = self.axes.iter().zip(calls).flat_map(|(axis, calls)| axis.alike(calls, 0)).collect();
        set[0] = Alike { calls: Index::one(0), len: steps, least: 0, members: Index::all(steps) };
        let set: Vec<&Alike> = set.iter().collect();
        self.inputs.iter().zip(given).map(|(input, values)| argument(input, values, &set)).collect()
    }

    /// Gives `visit` each set of `calls` that can run side by side, and where among `calls` it lies.
    pub(super) fn each_set(
        &self,
        calls: &[Index],
        given: &[Values],
        mut visit: impl FnMut(Work, &[Index]) -> Result<()>,
    ) -> Result<()> {
        let mut sets: Vec<Vec<Alike>> = Vec::new();
        let is_grouped = |axis: &Axis| !matches!(axis.role, Role::Each | Role::Whole);
        let first = self.axes.iter().position(is_grouped);
        for (nth, (axis, own)) in self.axes.iter().zip(calls).enumerate() {
            let beside = given[0].len() / given[0].shape()[nth].max(1);
            sets.push(axis.alike(own, if Some(nth) == first { MOST_GATHERED / beside.max(1) } else { usize::MAX }));
        }
        let counts: Vec<usize> = sets.iter().map(Vec::len).collect();
        for nth in 0..cells(&counts) {
            let set: Vec<&Alike> = unravel(nth, &counts).into_iter().zip(&sets).map(|(nth, all)| &all[nth]).collect();
            let places: Vec<Index> = set.iter().map(|alike| alike.calls.clone()).collect();
            let blame = |lane: usize, error: Error| {
                let place = unravel(lane, &shape_of(&places)).into_iter().zip(&places).zip(calls);
                self.at_cell(error, place.map(|((nth, own), calls)| calls.get(own.get(nth))))
            };
            let work = Work {
                kernel: &self.kernel,
                arguments: self.inputs.iter().zip(given).map(|(input, values)| argument(input, values, &set)).collect(),
                lanes: size_of_window(&places),
                least: set.iter().map(|alike| alike.least).max().unwrap_or(0),
                blame: &blame,
            };
            visit(work, &places)?;
        }
        Ok(())
    }

    pub(super) fn at_cell(&self, error: Error, positions: impl Iterator<Item = usize>) -> Error {
        let word = |(axis, at): (&Axis, usize)| match &axis.labels {
            Some(labels) => format!("{} {}", axis.name, labels.get(at)),
            None => format!("position {at} of {}", axis.name),
        };
        let words: Vec<String> =
            self.axes.iter().zip(positions).filter(|(axis, _)| !axis.is_whole()).map(word).collect();
        if words.is_empty() { error } else { error.within(format_args!("at {}", words.join(", "))) }
    }
}

/// `values` with the items of a call outermost, and the calls within them. Series in the usual order are not copied.
fn argument(input: &Input, values: &Values, set: &[&Alike]) -> Argument {
    let rank = set.len();
    let picks: Vec<Index> = set.iter().map(|alike| alike.members.clone()).collect();
    let picked = values.take(&operand_window(&input.shape, &picks));
    let items = |axis: usize| if input.arrays.contains(&axis) { set[axis].len } else { 1 };
    let own = |axis: usize| if input.shape[axis] == 1 { 1 } else { set[axis].calls.len() };
    let split: Vec<usize> = (0..rank).flat_map(|axis| [items(axis), own(axis)]).collect();
    let order: Vec<usize> = (0..2).flat_map(|half| (0..rank).map(move |axis| 2 * axis + half)).collect();
    let mut turned = picked.reshaped(&split).transposed(&order);
    let mut lanes = 1;
    if (0..rank).any(|axis| own(axis) > 1) {
        let calls: Vec<usize> = set.iter().map(|alike| alike.calls.len()).collect();
        turned = turned.broadcast(&[&turned.shape()[..rank], &calls].concat());
        lanes = cells(&calls);
    }
    let shape: Vec<usize> = input.arrays.iter().map(|&axis| items(axis)).collect();
    Argument { values: turned.reshaped(&[cells(&shape), lanes]), shape, dtype: input.dtype }
}
