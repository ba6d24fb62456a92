//! A user's function, for each cell, series, map, group or window.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::blockwise::{Blockwise, Need};
use super::groups::Groups;
use crate::array::index::{Index, cells, operand_window, shape_of, size_of_window, unravel, whole};
use crate::array::{BLOCK_CELLS, DType, Grain, Values};
use crate::base::{Error, Result, bail, digest_of};
use crate::lanes::{Argument, Kernel, MOST_LANES, Outline, Part, Recurrence, Share, Signature, Stretch, Work};
use crate::plan::layout::Layout;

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
    fn is_whole(&self) -> bool {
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

    /// Gives `visit` each set of `calls` that can run side by side, and where among `calls` it lies.
    fn each_set(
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

    fn at_cell(&self, error: Error, positions: impl Iterator<Item = usize>) -> Error {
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

/// One of the parts of a function's result.
#[derive(Clone, Serialize, Deserialize)]
pub struct Apply {
    call: Arc<Call>,
    parts: Arc<[Part]>,
    part: usize,
    /// Whether the arrays of that part lie along the positions of the inputs.
    follows_input: bool,
    /// Equal for the parts of one result.
    family: Arc<str>,
}

impl Apply {
    /// A step for each of `parts`, with whether its arrays follow those of the inputs.
    pub fn all(call: Call, parts: Vec<(Part, bool)>) -> Vec<Self> {
        let (parts, follow): (Vec<Part>, Vec<bool>) = parts.into_iter().unzip();
        let parts: Arc<[Part]> = parts.into();
        let call = Arc::new(call);
        let step = |(part, follows_input)| Self {
            call: call.clone(),
            parts: parts.clone(),
            follows_input,
            part,
            family: "".into(),
        };
        follow.into_iter().enumerate().map(step).collect()
    }

    /// The same, marked so that the executor computes them together.
    pub fn related(steps: Vec<Self>) -> Vec<Self> {
        let family: Arc<str> = if steps.len() > 1 { digest_of(&steps[0]).into() } else { "".into() };
        steps.into_iter().map(|step| Self { family: family.clone(), ..step }).collect()
    }

    pub fn is_compiled(&self) -> bool {
        matches!(self.call.kernel, Kernel::Compiled(_))
    }

    /// The most positions that one call takes of each axis.
    pub fn least_read(&self) -> Vec<usize> {
        self.call.axes.iter().map(Axis::longest).collect()
    }

    /// Whether `other` is a part of the same result, and its window `theirs` takes the same calls as `ours` does.
    pub fn shares_calls(&self, ours: &[Index], other: &Self, theirs: &[Index]) -> bool {
        !self.family.is_empty() && self.family == other.family && self.calls(ours) == other.calls(theirs)
    }

    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Which of them it is.
    pub fn part(&self) -> usize {
        self.part
    }

    /// How it walks along the first axis, if it does so once and takes no other.
    pub fn recurrence(&self) -> Option<Recurrence> {
        let (Kernel::Compiled(program), [steps, others @ ..]) = (&self.call.kernel, &self.call.axes[..]) else {
            return None;
        };
        let shape = |input: &Input| vec![Some(steps.len); input.arrays.len()];
        let argument = |input: &Input| Signature { dtype: input.dtype, shape: shape(input), is_padded: false };
        let arguments: Vec<Signature> = self.call.inputs.iter().map(argument).collect();
        let is_along_steps = steps.is_whole() && others.iter().all(|axis| matches!(axis.role, Role::Each));
        Recurrence::of(program, &arguments, steps.len, &self.parts).filter(|_| is_along_steps)
    }

    /// For such a function: what it takes of `given`, which are this many `steps` of `calls`.
    pub fn arguments(&self, calls: &[Index], steps: usize, given: &[Values]) -> Vec<Argument> {
        let mut set: Vec<Alike> =
            self.call.axes.iter().zip(calls).flat_map(|(axis, calls)| axis.alike(calls, 0)).collect();
        set[0] = Alike { calls: Index::one(0), len: steps, least: 0, members: Index::all(steps) };
        let set: Vec<&Alike> = set.iter().collect();
        self.call.inputs.iter().zip(given).map(|(input, values)| argument(input, values, &set)).collect()
    }

    /// Takes `share` through those `arguments`.
    pub fn advance(
        &self,
        share: &mut Share,
        recurrence: &Recurrence,
        calls: &[Index],
        steps: Range<usize>,
        arguments: &[Argument],
    ) -> Result<Vec<Option<Values>>> {
        let Kernel::Compiled(program) = &self.call.kernel else {
            bail!("internal error: a recurrence is not compiled")
        };
        let positions =
            |lane| unravel(lane, &shape_of(calls)).into_iter().zip(calls).map(|(nth, calls)| calls.get(nth));
        let blame = |lane: usize, error: Error| self.call.at_cell(error, positions(lane));
        let len = self.call.axes[0].len;
        share.advance(&Stretch { program, recurrence, parts: &self.parts, arguments, steps, len, blame: &blame })
    }

    /// The calls that give `out`.
    pub fn calls(&self, out: &[Index]) -> Vec<Index> {
        let on_axis = |(axis, index): (&Axis, &Index)| if axis.is_whole() { Index::one(0) } else { index.clone() };
        self.call.axes.iter().zip(out).map(on_axis).collect()
    }

    /// `counts`, with the lengths of the arrays of `part` on the whole axes.
    fn shape(&self, part: &Part, counts: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut lens = part.lens.iter().copied();
        let on_axis = |(axis, count): (&Axis, usize)| if axis.is_whole() { lens.next().unwrap_or(1) } else { count };
        self.call.axes.iter().zip(counts).map(on_axis).collect()
    }

    /// Every part, for the calls of `out`. On the whole axes each has all of its positions.
    pub fn all_parts(&self, out: &[Index], given: &[Values]) -> Result<Vec<Values>> {
        let axes = &self.call.axes;
        let calls = self.calls(out);
        let (wholes, others): (Vec<usize>, Vec<usize>) = (0..axes.len()).partition(|&axis| axes[axis].is_whole());
        let order = [wholes, others].concat();
        let back: Vec<usize> = (0..axes.len()).filter_map(|axis| order.iter().position(|own| *own == axis)).collect();
        let blank = |part: &Part| Values::blank(part.dtype, &self.shape(part, calls.iter().map(Index::len)));
        let mut all: Option<Vec<Values>> = None;
        self.call.each_set(&calls, given, |work, places| {
            let mut results = Vec::new();
            for (part, values) in self.parts.iter().zip(work.results(&self.parts)?) {
                let shape = self.shape(part, places.iter().map(Index::len));
                results.push(
                    values.reshaped(&order.iter().map(|&axis| shape[axis]).collect::<Vec<_>>()).transposed(&back),
                );
            }
            if work.lanes == size_of_window(&calls) {
                all = Some(results);
                return Ok(());
            }
            let all = match &mut all {
                Some(all) => all,
                none => none.insert(self.parts.iter().map(blank).collect::<Result<_>>()?),
            };
            for (all, own) in all.iter_mut().zip(results) {
                let on_axis = |axis: usize| {
                    if axes[axis].is_whole() { Index::all(own.shape()[axis]) } else { places[axis].clone() }
                };
                all.put(&(0..axes.len()).map(on_axis).collect::<Vec<_>>(), &own);
            }
            Ok(())
        })?;
        all.map_or_else(|| self.parts.iter().map(blank).collect(), Ok)
    }

    /// Its own cells in `out`, from `all_parts`.
    pub fn pick(&self, out: &[Index], parts: &[Values]) -> Values {
        let own = &parts[self.part];
        let mut picks = whole(own.shape());
        for (nth, _) in self.call.axes.iter().enumerate().filter(|(_, axis)| axis.is_whole()) {
            picks[nth] = out[nth].clone();
        }
        own.take(&picks)
    }
}

impl Blockwise for Apply {
    fn label(&self) -> String {
        if self.is_compiled() { "apply" } else { "apply (interpreted)" }.to_owned()
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        let part = &self.parts[self.part];
        let axes = &self.call.axes;
        let shape = self.shape(part, axes.iter().map(Axis::count));
        let mut layout = Layout::joint(inputs, part.dtype);
        let mut call_cells = layout.weight;
        for (nth, axis) in axes.iter().enumerate() {
            call_cells *= axis.longest().max(1) as f64;
            match &axis.role {
                Role::Each => {}
                Role::Whole if self.follows_input => layout = layout.with_halo(nth, axis.len),
                Role::Whole => {
                    layout.weight *= (axis.len as f64 / shape[nth].max(1) as f64).max(1.0);
                    layout.grain[nth] = Grain::Every(shape[nth].max(1));
                    layout.halo[nth] = if shape[nth] > 1 { shape[nth] } else { 0 };
                }
                Role::Groups { members, .. } => {
                    layout = Groups::none(axes.len()).along(nth, members.clone()).layout(&layout, part.dtype);
                }
                Role::Moving { width, .. } => {
                    layout.grain[nth] = layout.grain[nth].select(&Index::Span(width - 1..axis.len));
                    layout = layout.with_halo(nth, width - 1);
                }
            }
        }
        // A block should fill a batch, and be worth laying out what the function has captured.
        let worthwhile = (call_cells as usize).saturating_mul(MOST_LANES).max(8 * self.call.kernel.captured());
        Layout { shape, block_cells: layout.block_cells.max(worthwhile), ..layout }
    }

    fn needs(&self, out: &[Index]) -> Vec<Need> {
        self.call.needs(&self.calls(out))
    }

    fn compute(&self, out: &[Index], given: Vec<Values>) -> Result<Values> {
        Ok(self.pick(out, &self.all_parts(out, &given)?))
    }

    fn follows(&self, axis: usize, positions: &Index) -> Option<(usize, Index)> {
        match &self.call.axes[axis].role {
            Role::Whole if !self.follows_input && positions.len() > 1 => None,
            Role::Groups { members, .. } => {
                Some((axis, Groups::none(self.call.axes.len()).along(axis, members.clone()).starts(axis, positions)?))
            }
            _ => Some((axis, positions.clone())),
        }
    }
}
