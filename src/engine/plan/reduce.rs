//! Reductions that stream: each stretch of blocks gives a state, and states merge in a fixed order.

use super::groups::Targets;
use super::series::{Pick, Series};
use super::{Groups, Node, Plan};
use crate::array::index::{Index, cells, narrow, shape_of, strides};
use crate::array::{BLOCK_CELLS, DType, Values};
use crate::base::{Result, bail, budget, pool};
use crate::kernel::fold::{Extreme, Fold, Moments, Product, Total, Truths, add_each, add_run};
use crate::kernel::{Float, Op, Unary};

/// A way to turn many cells into one. All skip missing cells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    Sum,
    Product,
    Mean,
    Min,
    Max,
    Variance {
        ddof: f64,
    },
    Std {
        ddof: f64,
    },
    Count,
    Any,
    All,
    /// Interpolated linearly, as numpy does by default.
    Quantile(f64),
    First,
    Last,
}

impl Reduction {
    /// Whether the result is in the units of the input.
    pub fn keeps_units(self) -> bool {
        !matches!(self, Self::Product | Self::Variance { .. } | Self::Count | Self::Any | Self::All)
    }

    pub fn applies_to(self, dtype: DType) -> bool {
        match dtype {
            DType::Text => false,
            DType::Time(_) => !matches!(
                self,
                Self::Sum | Self::Product | Self::Variance { .. } | Self::Std { .. } | Self::Any | Self::All
            ),
            _ => true,
        }
    }

    fn dtype(self, input: DType, groups: &Groups, single: bool) -> DType {
        let dtype = match (self, input) {
            (Self::Count, _) => return DType::Int,
            (Self::Any | Self::All, _) => return DType::Bool,
            // A lone number keeps the precision that it was summed in.
            (_, DType::F32) if single => DType::F64,
            (Self::Sum, DType::Bool) => DType::Int,
            (Self::Sum | Self::Min | Self::Max | Self::First | Self::Last, _) | (_, DType::F32 | DType::Time(_)) => {
                input
            }
            _ => DType::F64,
        };
        if groups.has_gaps() { dtype.nullable() } else { dtype }
    }
}

impl Plan {
    /// One cell for each combination of `groups`. Grouped axes stay, with one position per group.
    pub fn reduce(&self, reduction: Reduction, groups: Groups) -> Result<Plan> {
        if !reduction.applies_to(self.dtype()) {
            bail!("cannot take the {} of {} values", format!("{reduction:?}").to_lowercase(), self.dtype());
        }
        let single = (0..self.shape().len()).all(|axis| groups.is_grouped(axis)) && groups.largest() == self.cells();
        let dtype = reduction.dtype(self.dtype(), &groups, single);
        let input = match self.dtype() {
            DType::Bool => self.cast(DType::F32)?,
            DType::Int | DType::Time(_) if !dtype.is_float() && reduction.keeps_units() => {
                Plan::elementwise(Op::Unary(Unary::ToExactFloat), &[self])?
            }
            DType::Int | DType::Time(_) => Plan::elementwise(Op::Unary(Unary::ToFloat), &[self])?,
            _ => self.clone(),
        };
        let pick = match reduction {
            Reduction::Quantile(q) if !(0.0..=1.0).contains(&q) => bail!("a quantile lies between 0 and 1, not at {q}"),
            Reduction::Quantile(q) => Pick::Quantile(q),
            Reduction::First => Pick::First,
            Reduction::Last => Pick::Last,
            _ => {
                let node = Reduce { input: input.clone(), reduction, groups, dtype };
                return Plan::derive(node.groups.layout(&input, dtype), &[&input], node);
            }
        };
        Series::plan(input, pick, groups, dtype)
    }
}

struct Reduce {
    /// Of float32 or float64.
    input: Plan,
    reduction: Reduction,
    groups: Groups,
    dtype: DType,
}

/// A state is worth allocating and merging once it has taken this many times its own size.
const CELLS_PER_STATE: usize = 16;

impl Reduce {
    fn states<F: Fold>(&self, window: &[Index]) -> Result<Vec<F>> {
        let (members, targets) = self.groups.members(window);
        let (size, strides) = (cells(&shape_of(window)), strides(&shape_of(window)));
        budget::reserve(size.saturating_mul(size_of::<F>()))?;
        let tiling = self.input.tiling(&members);
        let block_cells = (cells(&shape_of(&members)) / tiling.count().max(1)).max(1);
        let blocks_per_part = (size * CELLS_PER_STATE).max(4 * BLOCK_CELLS).div_ceil(block_cells);
        let blocks_per_part = (blocks_per_part as f64 / self.input.layout().weight).ceil() as usize;
        let ahead = super::ReadAhead::new(&self.input, &members, &tiling);
        let part = |nth: usize| {
            let mut states = vec![F::EMPTY; size];
            for nth in (nth * blocks_per_part..tiling.count()).take(blocks_per_part) {
                let block = tiling.block(nth);
                ahead.reach(nth);
                budget::checkpoint()?;
                match self.input.read(&narrow(&members, &block))? {
                    values @ Values::F32(_) => {
                        accumulate(&mut states, values.cells::<f32>(), &block, &targets, &strides)
                    }
                    values => accumulate(&mut states, values.cells::<f64>(), &block, &targets, &strides),
                }
            }
            Ok(states)
        };
        let mut total: Option<Vec<F>> = None;
        pool::ordered(tiling.count().div_ceil(blocks_per_part), 2, part, |_, states| {
            match &mut total {
                Some(total) => total.iter_mut().zip(states).for_each(|(total, state)| total.merge(state)),
                None => total = Some(states),
            }
            Ok(())
        })?;
        Ok(total.unwrap_or_else(|| vec![F::EMPTY; size]))
    }

    fn finish<F: Fold>(&self, window: &[Index], value: impl Fn(&F) -> f64) -> Result<Values> {
        let (states, least) = (self.states::<F>(window)?, self.groups.least_in(window));
        let always = matches!(self.reduction, Reduction::Count | Reduction::Any | Reduction::All);
        let (alike, mut results) = (self.groups.alike_in(window), Vec::with_capacity(states.len()));
        for (nth, run) in states.chunks(alike).enumerate() {
            let least = if always { 0.0 } else { least(nth * alike) as f64 };
            results.extend(run.iter().map(|state| if state.count() >= least { value(state) } else { f64::NAN }));
        }
        Unary::FromFloat(self.dtype).apply(&Values::new(&shape_of(window), results))
    }
}

/// Adds the cells of `block`, a window of the members, to the states that they belong to.
fn accumulate<F: Fold, T: Float>(
    states: &mut [F],
    values: &[T],
    block: &[Index],
    targets: &[Targets],
    strides: &[usize],
) {
    match (block, targets) {
        ([], _) | ([_], [Targets::Only]) => add_run(&mut states[0], values),
        ([row], [Targets::Own]) => add_each(&mut states[row.get(0)..], values),
        ([row], [each]) => row.iter().zip(values).for_each(|(at, value)| states[each.get(at)].add(value.widen())),
        _ if targets.iter().all(|targets| matches!(targets, Targets::Only)) => add_run(&mut states[0], values),
        ([first, rest @ ..], _) => {
            for (at, slab) in first.iter().zip(values.chunks_exact(values.len() / first.len())) {
                accumulate(&mut states[targets[0].get(at) * strides[0]..], slab, rest, &targets[1..], &strides[1..]);
            }
        }
    }
}

impl Node for Reduce {
    fn read(&self, window: &[Index]) -> Result<Values> {
        match self.reduction {
            Reduction::Sum => self.finish(window, Total::sum),
            Reduction::Mean => self.finish(window, |total: &Total| total.sum() / total.count()),
            Reduction::Product => self.finish(window, Product::product),
            Reduction::Min => self.finish(window, Extreme::<false>::best),
            Reduction::Max => self.finish(window, Extreme::<true>::best),
            Reduction::Variance { ddof } => self.finish(window, |moments: &Moments| moments.variance(ddof)),
            Reduction::Std { ddof } => self.finish(window, |moments: &Moments| moments.variance(ddof).sqrt()),
            Reduction::Any => self.finish(window, |truths: &Truths| f64::from(truths.true_ones() > 0.0)),
            Reduction::All => self.finish(window, |truths: &Truths| f64::from(truths.true_ones() == truths.count())),
            _ => self.finish(window, Total::count),
        }
    }

    fn inputs(&self, window: &[Index]) -> Vec<(Plan, Vec<Index>)> {
        vec![(self.input.clone(), self.groups.members(window).0)]
    }

    fn label(&self) -> String {
        "reduce".to_owned()
    }
}
