//! Rolling windows, and blocks of neighbouring cells.

use std::sync::Arc;

use super::{DType, Field, Name, Variable, Variables};
use crate::array::index::Index;
use crate::base::{Result, bail, error};
use crate::kernel::fold::{Extreme, Fold, Moments, Product, Total, Truths};
use crate::plan::{Groups, Halo, Kernel, Reduction, quantile_of};

#[derive(Clone, Debug)]
pub struct Rolling {
    pub dim: Name,
    pub width: usize,
    /// Whether a window is labelled by its middle and not by its end.
    pub center: bool,
    /// The values below which a window's result is missing.
    pub min_periods: usize,
}

impl Rolling {
    fn halo(&self) -> Halo {
        let ahead = if self.center { (self.width - 1) / 2 } else { 0 };
        Halo(self.width - 1 - ahead, ahead)
    }

    /// Each window is the end of one segment of `width` and the start of the next, so the cost does
    /// not depend on the width. Segments count from the start of the axis, so neither does the result.
    fn folding<F: Fold + 'static>(&self, finish: impl Fn(&F) -> f64 + Send + Sync + 'static) -> Kernel {
        let (Halo(behind, ahead), width, least) = (self.halo(), self.width, self.min_periods as f64);
        Box::new(move |start, series| {
            let (mut to_here, mut from_here) = (vec![F::EMPTY; series.len()], vec![F::EMPTY; series.len()]);
            let (segment, last) = (|at: usize| (start + at) / width, series.len() - 1);
            for at in 0..series.len() {
                let back = last - at;
                to_here[at] = if at > 0 && segment(at - 1) == segment(at) { to_here[at - 1] } else { F::EMPTY };
                from_here[back] =
                    if at > 0 && segment(back + 1) == segment(back) { from_here[back + 1] } else { F::EMPTY };
                to_here[at].add(series[at]);
                from_here[back].add(series[back]);
            }
            for (at, result) in series.iter_mut().enumerate() {
                let (first, end) = (at.saturating_sub(behind), at.saturating_add(ahead).min(last));
                let mut state = from_here[first];
                if segment(first) != segment(end) {
                    state.merge(to_here[end]);
                } else if first == 0 || (start + first) % width == 0 {
                    state = to_here[end];
                }
                *result = if state.count() >= least { finish(&state) } else { f64::NAN };
            }
        })
    }

    fn quantiles(&self, q: f64) -> Kernel {
        let (Halo(behind, ahead), least) = (self.halo(), self.min_periods);
        Box::new(move |_, series| {
            let (values, mut window) = (series.to_vec(), Vec::<f64>::new());
            for (at, result) in series.iter_mut().enumerate() {
                window.clear();
                let near = &values[at.saturating_sub(behind)..values.len().min(at.saturating_add(ahead) + 1)];
                window.extend(near.iter().filter(|value| !value.is_nan()));
                *result = if window.len() >= least { quantile_of(&mut window, q) } else { f64::NAN };
            }
        })
    }

    pub fn reduce(&self, field: &Field, reduction: Reduction) -> Result<Field> {
        if !(1..=self.width).contains(&self.min_periods) {
            bail!("a window needs a width of 1 or more, and min_periods from 1 to that width");
        }
        let kernel = match reduction {
            Reduction::Sum => self.folding(Total::sum),
            Reduction::Mean => self.folding(|total: &Total| total.sum() / total.count()),
            Reduction::Count => self.folding(Total::count),
            Reduction::Product => self.folding(Product::product),
            Reduction::Min => self.folding(Extreme::<false>::best),
            Reduction::Max => self.folding(Extreme::<true>::best),
            Reduction::Variance { ddof } => self.folding(move |moments: &Moments| moments.variance(ddof)),
            Reduction::Std { ddof } => self.folding(move |moments: &Moments| moments.variance(ddof).sqrt()),
            Reduction::Any => self.folding(|truths: &Truths| f64::from(truths.true_ones() > 0.0)),
            Reduction::All => self.folding(|truths: &Truths| f64::from(truths.true_ones() == truths.count())),
            Reduction::Quantile(q) if (0.0..=1.0).contains(&q) => self.quantiles(q),
            Reduction::Quantile(q) => bail!("a quantile lies between 0 and 1, not at {q}"),
            Reduction::First | Reduction::Last => {
                return Err(error!("a rolling window has no first or last").help("use shift()"));
            }
        };
        let rolled = field.data().scan(field.axis_of(&self.dim)?, self.halo(), field.dtype().float(), kernel)?;
        Ok(field.with_data(rolled).meaning(reduction))
    }
}

/// What becomes of the cells that do not fill a last block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    Exact,
    Trim,
    Pad,
}

#[derive(Clone, Debug)]
pub struct Coarsen {
    pub widths: Vec<(Name, usize)>,
    pub boundary: Boundary,
}

impl Coarsen {
    fn groups(&self, variable: &Variable) -> Result<Groups> {
        let mut groups = Groups::none(variable.dims.len());
        for (dim, width) in &self.widths {
            let Some(axis) = variable.axis_of(dim) else { continue };
            let len = variable.shape()[axis];
            let count = match self.boundary {
                _ if *width == 0 => bail!("a block needs a width of 1 or more"),
                Boundary::Exact if !len.is_multiple_of(*width) => {
                    let help = "pass #{boundary: \"trim\"} to drop the rest, or \"pad\" to keep a short block";
                    return Err(error!("{len} positions along `{dim}` do not divide into blocks of {width}").help(help));
                }
                Boundary::Pad => len.div_ceil(*width),
                _ => len / width,
            };
            groups = groups
                .along(axis, (0..count).map(|nth| Index::Span(nth * width..len.min((nth + 1) * width))).collect());
        }
        Ok(groups)
    }

    /// Coordinates become the mean of each block.
    pub fn reduce(&self, field: &Field, reduction: Reduction) -> Result<Field> {
        let mut coords = Variables::new();
        for (name, coord) in field.coords.iter() {
            if !self.widths.iter().any(|(dim, _)| coord.has_dim(dim)) {
                coords.insert(name.clone(), coord.clone());
            } else if coord.dtype() != DType::Text {
                coords.insert(name.clone(), coord.with_data(coord.data.reduce(Reduction::Mean, self.groups(coord)?)?));
            }
        }
        let variable = field.reduced_variable(reduction, self.groups(&field.variable)?)?;
        Ok(Field::new(field.name.clone(), variable, &Arc::new(coords)))
    }
}
