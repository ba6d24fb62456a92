//! Work along one axis: shifts, differences, running totals, calculus and runs.

use std::sync::Arc;

use super::units::product;
use crate::array::index::Index;
use crate::array::time::SECOND;
use crate::array::{DType, Scalar, Values};
use crate::base::{Result, bail};
use crate::field::model::axis::{in_a_row, is_circular};
use crate::field::model::select::{Method, positions};
use crate::field::model::units::{Known, Unit};
use crate::field::model::{Field, Labelled};
use crate::kernel::sweep::Sweep;
use crate::kernel::{Binary, Op, Reduction, Unary};
use crate::plan::Plan;

#[doc(hidden)]
impl Field {
    /// The values of `dim`'s coordinate as numbers. Times count in steps of `time_unit` microseconds from the first.
    pub fn positions_along(&self, dim: &str, time_unit: f64) -> Result<Vec<f64>> {
        let labels = self.coord(dim)?.values()?;
        match labels.dtype() {
            DType::Time(_) => {
                let micros = Unary::ToFloat.apply(&labels)?.to_f64()?;
                Ok(micros.iter().map(|time| (time - micros[0]) / time_unit).collect())
            }
            _ if self.labels(dim).is_some_and(|it| is_circular(dim, it)) => Ok(in_a_row(&labels.to_f64()?)),
            _ => labels.to_f64(),
        }
    }

    /// The units of [`Self::positions_along`].
    pub(in crate::field) fn units_along(&self, dim: &str, time_unit: f64) -> Known {
        match self.labels(dim) {
            Some(labels) if !matches!(labels.dtype(), DType::Time(_)) => labels.known(),
            Some(_) => Unit::of_seconds(time_unit / SECOND as f64).map(Known::stated).unwrap_or_default(),
            None => Known::default(),
        }
    }

    /// The values moved `by` positions along `dim`. Coordinates stay.
    pub fn shift(&self, dim: &str, by: i64) -> Result<Field> {
        let dtype = if by == 0 { self.dtype() } else { self.dtype().nullable() };
        Ok(self.with_data(self.data().cast(dtype)?.shift(self.axis_of(dim)?, by)?))
    }

    /// This field on all of the times of `grid`, if it has only some of them. The rest are missing.
    pub fn padded_to(&self, grid: &impl Labelled, dim: &str) -> Result<Field> {
        let (Some(ours), Some(all)) = (self.labels(dim), grid.labels(dim)) else { return Ok(self.clone()) };
        if ours.shape() == all.shape() {
            return Ok(self.clone());
        }
        let mut sources = vec![None; all.shape()[0]];
        let found = positions(dim, all, &ours.data.load()?, Method::Exact)?;
        found.iter().enumerate().for_each(|(from, to)| sources[to] = Some(from));
        let mut coords = (*self.coords).clone();
        coords.retain(|_, coord| !coord.has_dim(dim));
        coords.insert(dim.into(), all.clone());
        let variable = self.variable.gathered(dim, &sources, &Scalar::MISSING)?;
        Ok(Field::new(self.name.clone(), variable, &Arc::new(coords)))
    }

    /// Each value less the one before, labelled by the later.
    pub fn diff(&self, dim: &str) -> Result<Field> {
        let axis = self.axis_of(dim)?;
        let len = self.shape()[axis];
        let rest = Index::Span(len.min(1)..len);
        let later = self.take(dim, &rest)?;
        // A shift, unlike a second selection, tells the executor that each block reads the step before it.
        let earlier = self.data().shift(axis, 1)?.select_along(axis, rest)?;
        let op = if self.dtype() == DType::Bool { Binary::NotEqual } else { Binary::Subtract };
        Ok(later.with_data(Plan::elementwise(Op::Binary(op), &[later.data(), &earlier])?).into_difference())
    }

    /// Missing values add nothing, and the total is missing until there is a value.
    pub fn cumsum(&self, dim: &str) -> Result<Field> {
        let dtype = if self.dtype() == DType::Bool { DType::Int } else { self.dtype() };
        let totals = self.with_data(self.data().sweep(self.axis_of(dim)?, Sweep::CumSum, dtype)?);
        self.after(Reduction::Sum, &[dim.into()], totals)
    }

    pub fn differentiate(&self, dim: &str, time_unit: f64) -> Result<Field> {
        let axis = self.axis_of(dim)?;
        let places = self.positions_along(dim, time_unit)?;
        if places.len() < 2 {
            bail!("a derivative needs two positions along `{dim}`");
        }
        let slopes = self.data().sweep(axis, Sweep::Slope(Values::vector(places)), self.dtype().float())?;
        let known = product(&self.variable.known(), &self.units_along(dim, time_unit), -1).into_difference();
        Ok(self.with_data(slopes).without_meaning().knowing(known))
    }

    /// At each true cell, the length of the unbroken run that it belongs to, and 0 elsewhere.
    /// A run does not continue from one of `groups` into another. Missing cells stay missing.
    pub fn run_lengths(&self, dim: &str, groups: &[Index]) -> Result<Field> {
        let axis = self.axis_of(dim)?;
        let mut group_of = vec![usize::MAX; self.shape()[axis]];
        groups.iter().enumerate().for_each(|(nth, group)| group.iter().for_each(|at| group_of[at] = nth));
        let breaks = (1..group_of.len()).filter(|&at| group_of[at] != group_of[at - 1]).collect();
        let dtype = if self.dtype().is_float() { self.dtype() } else { DType::Int };
        Ok(self.with_data(self.data().sweep(axis, Sweep::RunLengths(breaks), dtype)?).without_meaning())
    }
}
