//! Work along one axis: shifts, differences, running totals, calculus and runs.

use std::sync::Arc;

use super::compute::binary;
use super::variable::no_attrs;
use super::{DType, Field, Labelled, Name, Plan, Values};
use crate::array::index::Index;
use crate::base::{Result, bail, error};
use crate::kernel::{Binary, Op, Unary};
use crate::plan::{Groups, Halo, Reduction};

/// The derivative at `at`, as numpy's `gradient` takes it: of second order inside, and first at the ends.
/// `step(n)` is the distance from position `n` to the next.
pub fn slope(value: impl Fn(usize) -> f64, step: impl Fn(usize) -> f64, at: usize, len: usize) -> f64 {
    match at {
        _ if len < 2 => f64::NAN,
        0 => (value(1) - value(0)) / step(0),
        _ if at == len - 1 => (value(at) - value(at - 1)) / step(at - 1),
        _ => slope_between([value(at - 1), value(at), value(at + 1)], step(at - 1), step(at)),
    }
}

/// On an even grid the middle value has no weight, and so may be missing.
pub fn slope_between([before, here, after]: [f64; 3], behind: f64, ahead: f64) -> f64 {
    if (behind - ahead).abs() <= 1e-9 * ahead.abs() {
        return (after - before) / (behind + ahead);
    }
    (behind * behind * (after - here) + ahead * ahead * (here - before)) / (behind * ahead * (behind + ahead))
}

impl Field {
    /// The values of `dim`'s coordinate as numbers. Times count in steps of `time_unit` microseconds from the first.
    pub fn positions_along(&self, dim: &str, time_unit: f64) -> Result<Vec<f64>> {
        let labels = self.coord(dim)?.values()?;
        match labels.dtype() {
            DType::Time(_) => {
                let micros = Unary::ToFloat.apply(&labels)?.to_f64()?;
                Ok(micros.iter().map(|time| (time - micros[0]) / time_unit).collect())
            }
            _ => labels.to_f64(),
        }
    }

    /// The values at `sources` along `axis`, missing where there is none.
    fn gathered(&self, axis: usize, sources: &[Option<usize>]) -> Result<Plan> {
        let (mut data, spare) = (self.data().clone(), self.shape()[axis]);
        if sources.contains(&None) {
            let mut shape = self.shape().to_vec();
            shape[axis] = 1;
            data = Plan::concat(&[data, Plan::missing(self.dtype(), &shape)?], axis)?;
        }
        data.select_along(axis, sources.iter().map(|source| source.unwrap_or(spare)).collect())
    }

    /// The values moved `by` positions along `dim`. Coordinates stay.
    pub fn shift(&self, dim: &str, by: i64) -> Result<Field> {
        let axis = self.axis_of(dim)?;
        let len = self.shape()[axis];
        let source = |at: usize| usize::try_from((at as i64).saturating_sub(by)).ok().filter(|&from| from < len);
        Ok(self.with_data(self.gathered(axis, &(0..len).map(source).collect::<Vec<_>>())?))
    }

    /// This field on all of the times of `grid`, if it has only some of them. The rest are missing.
    pub fn padded_to(&self, grid: &impl Labelled, dim: &str) -> Result<Field> {
        let (Some(ours), Some(all)) = (self.labels(dim), grid.labels(dim)) else { return Ok(self.clone()) };
        if ours.shape() == all.shape() {
            return Ok(self.clone());
        }
        let mut sources = vec![None; all.shape()[0]];
        let found = super::select::positions(dim, all, &ours.data.load()?, super::select::Method::Exact)?;
        found.iter().enumerate().for_each(|(from, to)| sources[to] = Some(from));
        let mut coords = (*self.coords).clone();
        coords.retain(|_, coord| !coord.has_dim(dim));
        coords.insert(dim.into(), all.clone());
        let variable = self.variable.with_data(self.gathered(self.axis_of(dim)?, &sources)?);
        Ok(Field::new(self.name.clone(), variable, &Arc::new(coords)))
    }

    /// Each value less the one before, labelled by the later.
    pub fn diff(&self, dim: &str) -> Result<Field> {
        let len = self.size_of(dim)?;
        let (later, earlier) =
            (self.take(dim, &Index::Span(len.min(1)..len))?, self.take(dim, &Index::all(len.saturating_sub(1)))?);
        let op = if self.dtype() == DType::Bool { Binary::NotEqual } else { Binary::Subtract };
        Ok(later.with_data(Plan::elementwise(Op::Binary(op), &[later.data(), earlier.data()])?).into_difference())
    }

    /// Missing values add nothing, and the total is missing until there is a value.
    pub fn cumsum(&self, dim: &str) -> Result<Field> {
        let add = |_, series: &mut [f64]| {
            let mut total = None;
            for value in series {
                if !value.is_nan() {
                    total = Some(total.unwrap_or(0.0) + *value);
                }
                *value = total.unwrap_or(f64::NAN);
            }
        };
        let dtype = if self.dtype() == DType::Bool { DType::Int } else { self.dtype() };
        Ok(self.with_data(self.data().scan(self.axis_of(dim)?, Halo(usize::MAX, 0), dtype, Box::new(add))?))
    }

    fn without_meaning(mut self) -> Field {
        self.variable.attrs = no_attrs();
        self
    }

    pub fn differentiate(&self, dim: &str, time_unit: f64) -> Result<Field> {
        let (axis, places) = (self.axis_of(dim)?, self.positions_along(dim, time_unit)?);
        if places.len() < 2 {
            bail!("a derivative needs two positions along `{dim}`");
        }
        let slopes = move |start: usize, series: &mut [f64]| {
            let (values, step) = (series.to_vec(), |at: usize| places[start + at + 1] - places[start + at]);
            series
                .iter_mut()
                .enumerate()
                .for_each(|(at, result)| *result = slope(|at| values[at], step, at, values.len()));
        };
        Ok(self
            .with_data(self.data().scan(axis, Halo(1, 1), self.dtype().float(), Box::new(slopes))?)
            .without_meaning())
    }

    /// By the trapezoid rule. One missing value makes the integral missing.
    pub fn integrate(&self, dim: &Name, time_unit: f64) -> Result<Field> {
        let (axis, places) = (self.axis_of(dim)?, self.positions_along(dim, time_unit)?);
        let len = places.len();
        let widths = (0..len).map(|at| (places[(at + 1).min(len - 1)] - places[at.saturating_sub(1)]) / 2.0);
        let terms =
            binary(Binary::Multiply, self, self.coord(dim)?.with_data(Values::vector(widths.collect()).into()))?;
        let groups = Groups::none(self.dims().len()).along(axis, [Index::all(len)].into()).needing(axis, [len].into());
        let total = terms.reduced_variable(Reduction::Sum, groups)?.without(std::slice::from_ref(dim))?;
        Field::new(self.name.clone(), total, &self.coords).cast(self.dtype().float())
    }

    /// At each true cell, the length of the unbroken run that it belongs to, and 0 elsewhere.
    /// A run does not continue from one of `groups` into another. Missing cells stay missing.
    pub fn run_lengths(&self, dim: &str, groups: &[Index]) -> Result<Field> {
        let axis = self.axis_of(dim)?;
        let mut group_of = vec![usize::MAX; self.shape()[axis]];
        groups.iter().enumerate().for_each(|(nth, group)| group.iter().for_each(|at| group_of[at] = nth));
        let measure = move |_, series: &mut [f64]| {
            let mut start = 0;
            while start < series.len() {
                let continues =
                    |at: &usize| series[*at] != 0.0 && !series[*at].is_nan() && group_of[*at] == group_of[start];
                let length = (start..series.len()).take_while(continues).count();
                series[start..start + length].fill(length as f64);
                start += length.max(1);
            }
        };
        let dtype = if self.dtype().is_float() { self.dtype() } else { DType::Int };
        Ok(self.with_data(self.data().scan(axis, Halo::WHOLE, dtype, Box::new(measure))?).without_meaning())
    }

    /// The means over `dims` of the products of both fields' deviations, where both have a value:
    /// of this with the other, of this with itself, and of the other with itself.
    fn moments(&self, other: &Field, dims: &[Name]) -> Result<[Field; 3]> {
        let both = binary(Binary::And, self.unary(Unary::NotNull)?, other.unary(Unary::NotNull)?)?;
        let deviation = |field: &Field| {
            let kept = super::compute::choose(&both, field.cast(DType::F64)?, f64::NAN)?;
            binary(Binary::Subtract, &kept, kept.reduce(Reduction::Mean, dims)?)
        };
        let (ours, theirs) = (deviation(self)?, deviation(other)?);
        let mean = |a: &Field, b: &Field| binary(Binary::Multiply, a, b)?.reduce(Reduction::Mean, dims);
        Ok([mean(&ours, &theirs)?, mean(&ours, &ours)?, mean(&theirs, &theirs)?])
    }

    /// The least-squares slope along `dim`: per year of its calendar if that is time.
    pub fn trend(&self, dim: &Name) -> Result<Field> {
        let labels = self.coord(dim)?;
        let year = match labels.dtype() {
            DType::Time(calendar) => calendar.days_in_year() * crate::array::time::DAY as f64,
            _ => 1.0,
        };
        let places = labels.with_data(Values::vector(self.positions_along(dim, year)?).into());
        let [shared, _, spread] = self.moments(&places, std::slice::from_ref(dim))?;
        Ok(Field { name: self.name.clone(), ..binary(Binary::Divide, shared, spread)? })
    }

    /// Pearson's correlation over `dims`.
    pub fn correlation(&self, other: &Field, dims: &[Name]) -> Result<Field> {
        if dims.is_empty() {
            return Err(error!("a correlation needs a dimension to run along"));
        }
        let [shared, ours, theirs] = self.moments(other, dims)?;
        binary(Binary::Divide, shared, binary(Binary::Multiply, ours, theirs)?.unary(Unary::Sqrt)?)
    }
}
