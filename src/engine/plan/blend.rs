//! Steps in which each position of an axis is a weighted sum of others: interpolation and regridding.

use std::sync::Arc;

use super::{Layout, Node, Plan};
use crate::array::index::{Index, cells, shape_of};
use crate::array::{DType, Grain, Values};
use crate::base::{Result, bail, budget};
use crate::kernel::Unary;

/// For each new position, the old positions and their weights. With none, it is missing.
pub type Weights = Arc<[Vec<(usize, f64)>]>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blending {
    /// Missing if any term is.
    Strict,
    /// The weighted mean of the terms that are present.
    Mean,
    /// The sum of the terms that are present.
    Sum,
}

struct Blend {
    input: Plan,
    axes: Vec<(usize, Weights)>,
    blending: Blending,
    dtype: DType,
}

impl Plan {
    pub fn blend(&self, axes: Vec<(usize, Weights)>, blending: Blending) -> Result<Plan> {
        if !self.dtype().is_numeric() {
            bail!("cannot interpolate {} values", self.dtype());
        }
        let dtype = if self.dtype() == DType::F32 { DType::F32 } else { DType::F64 };
        let mut layout = Layout { dtype, ..self.layout().clone() };
        for (axis, weights) in &axes {
            let grain = &self.layout().grain[*axis];
            let pieces = weights.iter().map(|terms| terms.first().map_or(usize::MAX, |term| grain.piece_at(term.0)));
            // New positions much denser than the old would make one piece too large.
            let dense = weights.len() > 4 * self.shape()[*axis];
            layout.grain[*axis] =
                if *grain == Grain::FREE || dense { Grain::FREE } else { Grain::where_changes(pieces) };
            layout.weight *=
                (weights.iter().map(Vec::len).sum::<usize>() as f64 / weights.len().max(1) as f64).max(1.0);
            layout.shape[*axis] = weights.len();
        }
        Plan::derive(layout, &[self], Blend { input: self.clone(), axes, blending, dtype })
    }
}

impl Blend {
    fn sources(&self, window: &[Index]) -> Vec<Index> {
        let mut sources = window.to_vec();
        for (axis, weights) in &self.axes {
            let used: std::collections::BTreeSet<usize> =
                window[*axis].iter().flat_map(|at| weights[at].iter().map(|term| term.0)).collect();
            sources[*axis] = used.into_iter().collect();
        }
        sources
    }

    /// Applies the weights of every axis to `numbers`, the cells of `sources`.
    fn apply(&self, mut numbers: Vec<f64>, sources: &[Index], window: &[Index]) -> Result<Vec<f64>> {
        let mut shape = shape_of(sources);
        for (axis, weights) in &self.axes {
            let (used, inner) = (sources[*axis].iter().collect::<Vec<_>>(), cells(&shape[axis + 1..]));
            shape[*axis] = window[*axis].len();
            budget::reserve(cells(&shape).saturating_mul(8))?;
            let mut blended = vec![0.0; cells(&shape)];
            for (nth, row) in blended.chunks_exact_mut(inner.max(1)).enumerate() {
                let (outer, terms) = (nth / shape[*axis], &weights[window[*axis].get(nth % shape[*axis])]);
                if terms.is_empty() && self.blending == Blending::Strict {
                    row.fill(f64::NAN);
                }
                for (source, weight) in terms {
                    let from = &numbers[(outer * used.len() + used.partition_point(|at| at < source)) * inner..];
                    row.iter_mut().zip(from).for_each(|(sum, value)| *sum += weight * value);
                }
            }
            numbers = blended;
        }
        Ok(numbers)
    }
}

impl Node for Blend {
    fn read(&self, window: &[Index]) -> Result<Values> {
        let sources = self.sources(window);
        let mut numbers = self.input.fetch_prepared(&sources)?.to_f64()?;
        let results = if self.blending == Blending::Strict {
            self.apply(numbers, &sources, window)?
        } else {
            let present = numbers.iter().map(|number| f64::from(!number.is_nan())).collect();
            numbers.iter_mut().filter(|number| number.is_nan()).for_each(|number| *number = 0.0);
            let (sums, weights) = (self.apply(numbers, &sources, window)?, self.apply(present, &sources, window)?);
            let finish = |(sum, weight): (f64, f64)| match self.blending {
                _ if weight == 0.0 => f64::NAN,
                Blending::Mean => sum / weight,
                _ => sum,
            };
            sums.into_iter().zip(weights).map(finish).collect()
        };
        Unary::FromFloat(self.dtype).apply(&Values::new(&shape_of(window), results))
    }

    fn inputs(&self, window: &[Index]) -> Vec<(Plan, Vec<Index>)> {
        vec![(self.input.clone(), self.sources(window))]
    }

    fn label(&self) -> String {
        "interpolate".to_owned()
    }
}
