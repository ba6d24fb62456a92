//! Adding a step to a plan. Types are checked here, and small work on values in memory is done at once.

use std::sync::Arc;

use super::gaps;
use super::lazy::Plan;
use super::steps::{
    Along, Apply, Arrange, Blend, Blockwise, Call, Concat, Groups, IsIn, Keep, LookUp, Map, Named, Quantile, Reduce,
    Remap, Select, Shift, Sparse, Stack, Step, Unstack, Weights, Within, support,
};
use crate::array::index::{Index, cells, narrow, size_of_window, whole};
use crate::array::{BLOCK_CELLS, DType, Scalar, Values};
use crate::base::{Result, bail, budget, error};
use crate::kernel::blend::Blending;
use crate::kernel::sweep::Sweep;
use crate::kernel::{Binary, Op, Reduction, Unary};
use crate::lanes::Part;

/// Work up to this size on values in memory is done at once, which keeps plans short.
const EAGER_CELLS: usize = 1 << 22;
/// Computing and dropping a plan recurse, so its depth is bounded.
const DEEPEST: usize = 4000;

impl Plan {
    fn derive(step: Step, inputs: Vec<Plan>) -> Result<Plan> {
        if let Some(values) = at_once(&step, &inputs)? {
            let plan = Plan::from(values);
            let gappy = inputs.first().filter(|input| input.noted_gaps().is_some());
            return Ok(match gappy {
                Some(input) => plan.with_gaps(|axis| gaps::after(&step, input, axis)),
                None => plan,
            });
        }
        Self::deferred(step, inputs)
    }

    fn deferred(step: Step, inputs: Vec<Plan>) -> Result<Plan> {
        if inputs.iter().any(|input| input.depth() >= DEEPEST) {
            let help = "call load() on a field that a loop keeps building on";
            return Err(error!("a field is more than {DEEPEST} lazy steps deep").help(help));
        }
        Ok(Plan::lazy(step, inputs))
    }

    fn then(&self, step: Step) -> Result<Plan> {
        Self::derive(step, vec![self.clone()])
    }

    /// The same values, each computed at most once and then cheap to read in any order.
    pub fn kept(&self) -> Plan {
        if self.loaded().is_some() || self.shelf().is_some() {
            return self.clone();
        }
        Plan::lazy(Step::Keep(Keep), vec![self.clone()])
    }

    /// The same values. A failure in computing them names `place`.
    pub fn named(&self, place: impl Into<Arc<str>>) -> Plan {
        Plan::lazy(Step::Named(Named(place.into())), vec![self.clone()])
    }

    /// The cells of `window`, which must be within bounds.
    pub fn select(&self, window: &[Index]) -> Result<Plan> {
        if window.iter().zip(self.shape()).all(|(index, &len)| index.is_all(len)) {
            return Ok(self.clone());
        }
        match self.step() {
            Some(Step::Select(earlier)) if self.noted_gaps().is_none() => {
                self.inputs()[0].select(&narrow(&earlier.window, window))
            }
            _ => self.then(Step::Select(Select { window: window.to_vec() })),
        }
    }

    /// A selection along one axis.
    pub fn select_along(&self, axis: usize, index: Index) -> Result<Plan> {
        let mut window = whole(self.shape());
        window[axis] = index;
        self.select(&window)
    }

    /// Axis `n` of the result is axis `axes[n]` of this plan, or a new one of length 1.
    /// Axes left out must have length 1.
    pub fn arrange(&self, axes: &[Option<usize>]) -> Result<Plan> {
        let shape: Vec<usize> = axes.iter().map(|axis| axis.map_or(1, |axis| self.shape()[axis])).collect();
        self.spread(axes, shape)
    }

    /// Axes of length 1 repeated to fill `shape`.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Plan> {
        let axes: Vec<_> = (0..shape.len()).map(|axis| (self.shape()[axis] == shape[axis]).then_some(axis)).collect();
        if self.shape() == shape { Ok(self.clone()) } else { self.kept().spread(&axes, shape.to_vec()) }
    }

    fn spread(&self, axes: &[Option<usize>], shape: Vec<usize>) -> Result<Plan> {
        let input_rank = self.shape().len();
        if axes.iter().copied().eq((0..input_rank).map(Some)) {
            return Ok(self.clone());
        }
        self.then(Step::Arrange(Arrange { axes: axes.to_vec(), shape, input_rank }))
    }

    /// The `count` axes from `axis` on as one: all of their cells, or these `points` among them, counted in C order.
    pub fn stack(&self, axis: usize, count: usize, points: Option<Arc<[usize]>>) -> Result<Plan> {
        match points {
            None if count == 1 => Ok(self.clone()),
            points => {
                let sizes = self.shape()[axis..axis + count].to_vec();
                // A table that is laid along a longer axis, as a climatology is, would be computed again for each block.
                let is_repeated = points.as_ref().is_some_and(|points| points.len() > cells(&sizes));
                let is_table = is_repeated && self.layout().is_shrunk();
                if is_table { self.kept() } else { self.clone() }.then(Step::Stack(Stack { axis, sizes, points }))
            }
        }
    }

    /// `axis` as two: this many `rows` of this `width`, which start `stride` apart.
    pub fn rows(&self, axis: usize, [rows, width]: [usize; 2], stride: usize) -> Result<Plan> {
        self.then(Step::Unstack(Unstack { axis, rows, width, stride }))
    }

    /// The values at `sources` along `axis`, and `fill` where there is none.
    pub fn gathered(&self, axis: usize, sources: &[Option<usize>], fill: &Scalar) -> Result<Plan> {
        let spare = self.shape()[axis];
        let index = sources.iter().map(|source| source.unwrap_or(spare)).collect();
        if !sources.contains(&None) {
            return self.select_along(axis, index);
        }
        let mut shape = self.shape().to_vec();
        shape[axis] = 1;
        let filler = match fill {
            _ if fill.is_missing() => Plan::missing(self.dtype(), &shape)?,
            _ => {
                let one = Plan::from(Values::from(fill.clone()).reshaped(&vec![1; shape.len()]));
                let dtype = self.dtype().common(one.dtype())?;
                one.cast(if self.dtype() == DType::F32 { DType::F32 } else { dtype })?.broadcast(&shape)?
            }
        };
        Plan::concat(&[self.clone(), filler], axis)?.select_along(axis, index)
    }

    /// An array of missing values that takes no memory.
    pub fn missing(dtype: DType, shape: &[usize]) -> Result<Plan> {
        Plan::from(Values::blank(dtype.nullable(), &vec![1; shape.len()])?).broadcast(shape)
    }

    /// One or more `parts`, equal in shape on every other axis, joined along `axis`.
    pub fn concat(parts: &[Plan], axis: usize) -> Result<Plan> {
        let dtype = parts.iter().map(Plan::dtype).try_fold(parts[0].dtype(), DType::common)?;
        let filled = parts.iter().filter(|part| part.shape()[axis] > 0);
        let filled: Vec<Plan> = filled.map(|part| part.cast(dtype)).collect::<Result<_>>()?;
        if filled.len() < 2 {
            return filled.first().unwrap_or(&parts[0]).cast(dtype);
        }
        let concat = Concat::new(axis, filled.iter().map(|part| part.shape()[axis]), dtype);
        Self::derive(Step::Concat(concat), filled)
    }

    /// With this many missing values before and after it along `axis`.
    pub fn padded(&self, axis: usize, [before, after]: [usize; 2]) -> Result<Plan> {
        if before == 0 && after == 0 {
            return Ok(self.clone());
        }
        let missing = |len: usize| {
            let mut shape = self.shape().to_vec();
            shape[axis] = len;
            Plan::missing(self.dtype(), &shape)
        };
        let own = if self.dtype() == DType::Int { self.unary(Unary::ToExactFloat)? } else { self.clone() };
        Plan::concat(&[missing(before)?, own, missing(after)?], axis)
    }

    /// The values moved `by` positions along `axis`. What comes in is missing, or zero in a type that cannot be.
    pub fn shift(&self, axis: usize, by: i64) -> Result<Plan> {
        if by == 0 {
            return Ok(self.clone());
        }
        self.then(Step::Shift(Shift { axis, by, len: self.shape()[axis], dtype: self.dtype() }))
    }

    /// `op` on each cell of `operands`, which have the same axes, each of one length or of length 1.
    pub fn elementwise(op: Op, operands: &[&Plan]) -> Result<Plan> {
        let (wanted, dtype) = op.signature(&operands.iter().map(|operand| operand.dtype()).collect::<Vec<_>>())?;
        let operands = operands.iter().zip(wanted).map(|(operand, dtype)| operand.cast(dtype));
        let mut operands: Vec<Plan> = operands.collect::<Result<_>>()?;
        let shape = joint_shape(&operands);
        if op == Op::Where && operands[1].shape() == shape {
            operands[1] = operands[1].under(&operands[0]).unwrap_or_else(|| operands[1].clone());
        }
        // Hooks make many small steps, so these skip all bookkeeping.
        if let Some(loaded) = operands.iter().map(Plan::loaded).collect::<Option<Vec<_>>>()
            && cells(&shape) <= BLOCK_CELLS
        {
            return Ok(op.apply(&loaded, &shape)?.into());
        }
        let shapes = operands.iter().map(|operand| operand.shape().to_vec()).collect();
        Self::derive(Step::Map(Map { op, shapes, dtype }), with_repeated_ones_kept(operands, &shape))
    }

    /// The same cells where `mask` is true or not 0, for much less work. There is none unless the mask is small and in
    /// memory, and leaves out a good part of some axis.
    pub fn under(&self, mask: &Plan) -> Option<Plan> {
        let mask = mask.loaded().filter(|mask| self.loaded().is_none() && (2..=EAGER_CELLS).contains(&mask.len()))?;
        let mut window = support(mask);
        for axis in (0..window.len()).filter(|&axis| mask.shape()[axis] == 1) {
            window[axis] = Index::all(self.shape()[axis]);
        }
        let is_worthwhile = size_of_window(&window) <= self.cells() / 8 * 7 && self.depth() < DEEPEST;
        is_worthwhile.then(|| Plan::lazy(Step::Within(Within { window, dtype: self.dtype() }), vec![self.clone()]))
    }

    /// For a product of floats with a factor in memory: the same cells where that is not 0. The others are 0 or missing.
    pub fn nonzero_part(&self) -> Option<Plan> {
        let mut product = self;
        loop {
            let Some(Step::Map(Map { op: Op::Binary(Binary::Multiply), dtype: DType::F32 | DType::F64, .. })) =
                product.step()
            else {
                return None;
            };
            if let Some(part) = product.inputs().iter().find_map(|factor| self.under(factor)) {
                return Some(part);
            }
            product = product.inputs().iter().find(|factor| factor.loaded().is_none())?;
        }
    }

    /// The cells as another type. What the type cannot hold is an error when it is computed.
    pub fn cast(&self, dtype: DType) -> Result<Plan> {
        if self.dtype() == dtype { Ok(self.clone()) } else { self.unary(Unary::Cast(dtype)) }
    }

    fn unary(&self, op: Unary) -> Result<Plan> {
        Self::elementwise(Op::Unary(op), &[self])
    }

    /// The entries of `table` at these float64 positions. Its last entry stands for a missing position.
    pub fn look_up(&self, table: Values) -> Result<Plan> {
        self.then(Step::LookUp(LookUp { table }))
    }

    /// Whether each cell is among `sorted`: ascending values of the same type, of which none is missing.
    pub fn is_in(&self, sorted: Values) -> Result<Plan> {
        self.then(Step::IsIn(IsIn { sorted }))
    }

    pub fn sweep(&self, axis: usize, sweep: Sweep, dtype: DType) -> Result<Plan> {
        if !self.dtype().is_numeric() {
            bail!("expected numbers, found {} values", self.dtype());
        }
        self.then(Step::Along(Along { axis, len: self.shape()[axis], sweep, dtype }))
    }

    /// Takes the last two axes to those of another grid.
    pub fn remap(&self, weights: Arc<Sparse>, blending: Blending) -> Result<Plan> {
        if !self.dtype().is_numeric() {
            bail!("cannot regrid {} values", self.dtype());
        }
        let remap = Remap { axis: self.shape().len() - 2, weights, blending, dtype: self.dtype().float() };
        self.cast(remap.dtype)?.then(Step::Remap(remap))
    }

    pub fn blend(&self, axes: Vec<(usize, Weights)>, blending: Blending) -> Result<Plan> {
        if !self.dtype().is_numeric() {
            bail!("cannot interpolate {} values", self.dtype());
        }
        self.cast(self.dtype().float())?.then(Step::Blend(Blend { axes, blending, dtype: self.dtype().float() }))
    }

    /// Each of the `parts` that `call` gives on `inputs`, with whether its arrays follow those of the inputs.
    pub fn apply(call: Call, parts: Vec<(Part, bool)>, inputs: Vec<Plan>) -> Result<Vec<Plan>> {
        let steps = Apply::all(call, parts);
        let layouts: Vec<_> = inputs.iter().map(Plan::layout).collect();
        let outs: Vec<Vec<Index>> = steps.iter().map(|step| whole(&step.layout(&layouts).shape)).collect();
        let is_small = |out: &Vec<Index>| (1..=EAGER_CELLS).contains(&size_of_window(out));
        if let Some(loaded) = inputs.iter().map(Plan::loaded).collect::<Option<Vec<_>>>()
            && loaded.iter().all(|values| values.len() <= EAGER_CELLS)
            && outs.iter().all(is_small)
        {
            let given: Vec<Values> =
                steps[0].needs(&outs[0]).iter().map(|it| loaded[it.input].take(&it.window)).collect();
            return Ok(steps[0].all_parts(&outs[0], &given)?.into_iter().map(Plan::from).collect());
        }
        // An input that lacks only axes that are taken whole is still read once.
        let axes = &steps[0].call().axes;
        let is_repeated =
            |input: &Plan| axes.iter().zip(input.shape()).any(|(it, len)| !it.is_whole() && it.len != *len);
        let inputs: Vec<Plan> = inputs.into_iter().map(|it| if is_repeated(&it) { it.kept() } else { it }).collect();
        Apply::related(steps).into_iter().map(|step| Self::deferred(Step::Apply(step), inputs.clone())).collect()
    }

    /// One cell for each combination of `groups`. Grouped axes stay, with one position per group.
    pub fn reduce(&self, reduction: Reduction, groups: Groups) -> Result<Plan> {
        let dtype = self.reduced_dtype(reduction, &groups)?;
        reduction.check()?;
        match reduction {
            Reduction::Quantile(share) => {
                self.as_floats(reduction, dtype)?.then(Step::Quantile(Quantile { share, groups, dtype }))
            }
            Reduction::First | Reduction::Last => self.ends(reduction, &groups, dtype),
            Reduction::Max if self.has_runs_within(&groups) => self.inputs()[0].reduce(Reduction::LongestRun, groups),
            _ => fold(reduction, groups, dtype, vec![self.as_floats(reduction, dtype)?]),
        }
    }

    /// The same, for a statistic of pairs. Axes of length 1 are repeated.
    pub fn reduce_with(&self, second: &Plan, reduction: Reduction, groups: Groups) -> Result<Plan> {
        let dtype = self.reduced_dtype(reduction, &groups)?;
        let first = self.as_floats(reduction, dtype)?;
        let second = second.cast(DType::F64)?;
        let shape = joint_shape(&[first.clone(), second.clone()]);
        fold(reduction, groups, dtype, with_repeated_ones_kept(vec![first.broadcast(&shape)?, second], &shape))
    }

    fn reduced_dtype(&self, reduction: Reduction, groups: &Groups) -> Result<DType> {
        if !reduction.applies_to(self.dtype()) {
            bail!("cannot take the {} of {} values", reduction.name(), self.dtype());
        }
        let is_single = (0..self.shape().len()).all(|axis| groups.is_grouped(axis)) && groups.largest() == self.cells();
        Ok(match reduction.dtype(self.dtype()) {
            // A lone number keeps the precision that it was summed in.
            DType::F32 if is_single => DType::F64,
            dtype if groups.has_gaps() && !reduction.is_never_missing() => dtype.nullable(),
            dtype => dtype,
        })
    }

    /// The cells as a reduction takes them, for a result of type `result`.
    fn as_floats(&self, reduction: Reduction, result: DType) -> Result<Plan> {
        match self.dtype() {
            DType::Bool => self.cast(DType::F32),
            DType::Int | DType::Time(_) if !result.is_float() && reduction.keeps_units() => {
                self.unary(Unary::ToExactFloat)
            }
            DType::Int | DType::Time(_) => self.unary(Unary::ToFloat),
            _ => Ok(self.clone()),
        }
    }

    /// A fold keeps the order of cells along one axis alone, and takes them as they are stored. So the first of a map is
    /// the first of its rows' firsts, and the members of a group are put in their order beforehand.
    fn ends(&self, reduction: Reduction, groups: &Groups, dtype: DType) -> Result<Plan> {
        let mut plan = self.as_floats(reduction, dtype)?;
        for axis in (0..self.shape().len()).rev().filter(|&axis| groups.is_grouped(axis)) {
            let (order, groups) = groups.in_order_along(axis);
            let ordered = order.map_or(Ok(plan.clone()), |order| plan.select_along(axis, order))?;
            plan = fold(reduction, groups, DType::F64, vec![ordered])?;
        }
        plan.unary(Unary::FromFloat(dtype))
    }

    /// Whether these are the lengths of runs that `groups` neither cut nor join. Their maximum then needs no whole series.
    fn has_runs_within(&self, groups: &Groups) -> bool {
        let Some(Step::Along(Along { axis, len, sweep: Sweep::RunLengths(breaks), .. })) = self.step() else {
            return false;
        };
        let is_break = |at: usize| at == 0 || at == *len || breaks.binary_search(&at).is_ok();
        let is_one_stretch = |group: &Index| match group {
            Index::Span(span) => {
                let next_break = breaks.get(breaks.partition_point(|&at| at <= span.start)).unwrap_or(len);
                span.is_empty() || is_break(span.start) && *next_break == span.end
            }
            Index::List(_) => false,
        };
        groups.only_axis() == Some(*axis) && groups.along_axis(*axis).iter().all(is_one_stretch)
    }
}

fn fold(reduction: Reduction, groups: Groups, dtype: DType, operands: Vec<Plan>) -> Result<Plan> {
    let layouts: Vec<_> = operands.iter().map(Plan::layout).collect();
    Plan::derive(Step::Reduce(Reduce::new(reduction, groups, dtype, &layouts)), operands)
}

fn joint_shape(operands: &[Plan]) -> Vec<usize> {
    let longest = |axis| operands.iter().map(|operand| operand.shape()[axis]).find(|&len| len != 1).unwrap_or(1);
    (0..operands[0].shape().len()).map(longest).collect()
}

/// An operand that is repeated to fill `shape` would otherwise be computed for each block.
fn with_repeated_ones_kept(operands: Vec<Plan>, shape: &[usize]) -> Vec<Plan> {
    operands.into_iter().map(|operand| if operand.shape() == shape { operand } else { operand.kept() }).collect()
}

/// The result, if all of `inputs` are in memory and the work is small.
fn at_once(step: &Step, inputs: &[Plan]) -> Result<Option<Values>> {
    let Some(loaded) = inputs.iter().map(Plan::loaded).collect::<Option<Vec<_>>>() else { return Ok(None) };
    let layout = step.layout(&inputs.iter().map(Plan::layout).collect::<Vec<_>>());
    let count = cells(&layout.shape);
    if count == 0 {
        return Values::blank(layout.dtype, &layout.shape).map(Some);
    }
    if count > EAGER_CELLS {
        return Ok(None);
    }
    let out = whole(&layout.shape);
    let needs = step.needs(&out);
    if needs.iter().any(|need| size_of_window(&need.window) > EAGER_CELLS) {
        return Ok(None);
    }
    budget::reserve(count * layout.dtype.size())?;
    step.compute(&out, needs.iter().map(|need| loaded[need.input].take(&need.window)).collect()).map(Some)
}
