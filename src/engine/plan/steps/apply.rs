//! A user's function, for each cell, series, map, group or window.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::blockwise::{Blockwise, Need};
use super::call::{Axis, Call, Input, Role};
use super::groups::Groups;
use crate::array::index::{Index, shape_of, size_of_window, unravel, whole};
use crate::array::{Grain, Values};
use crate::base::{Error, Result, bail, digest_of};
use crate::lanes::{Argument, Kernel, MOST_LANES, Part, Recurrence, Share, Signature, Stretch};
use crate::plan::layout::Layout;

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

    pub fn is_interpreted(&self) -> bool {
        matches!(self.call.kernel, Kernel::Interpreted(..))
    }

    /// The most positions that one call takes of each axis.
    pub fn least_read(&self) -> Vec<usize> {
        self.call.axes.iter().map(Axis::longest).collect()
    }

    /// Whether `other` is a part of the same result, and its window `theirs` takes the same calls as `ours` does.
    pub fn shares_calls(&self, ours: &[Index], other: &Self, theirs: &[Index]) -> bool {
        !self.family.is_empty() && self.family == other.family && self.calls(ours) == other.calls(theirs)
    }

    pub fn call(&self) -> &Call {
        &self.call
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

    /// Takes `share` through the `arguments` of some `steps`.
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
        match &self.call.kernel {
            Kernel::Compiled(_) => "apply",
            Kernel::Native(routine) => routine.label(),
            Kernel::Interpreted(..) => "apply (interpreted)",
        }
        .to_owned()
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        let part = &self.parts[self.part];
        let axes = &self.call.axes;
        let shape = self.shape(part, axes.iter().map(Axis::count));
        let mut layout = Layout::joint(inputs, part.dtype);
        let mut call_cells = layout.weight;
        let mut shrinking = 1.0;
        for (nth, axis) in axes.iter().enumerate() {
            call_cells *= axis.longest().max(1) as f64;
            match &axis.role {
                Role::Each => {}
                Role::Whole if self.follows_input => layout = layout.with_halo(nth, axis.len),
                Role::Whole => {
                    shrinking *= axis.len as f64 / shape[nth].max(1) as f64;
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
        layout.weight *= f64::max(shrinking, 1.0);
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
