//! Reductions over whole dimensions.

use std::sync::Arc;

use super::compute::binary;
use super::variable::no_attrs;
use super::{DType, Field, Labelled, Name, Plan, Scalar, Values, Variable};
use crate::array::index::Index;
use crate::base::Result;
use crate::kernel::{Binary, Unary};
use crate::plan::{Groups, Reduction};

impl Field {
    /// The field without `dims`, reduced over them.
    pub fn reduce(&self, reduction: Reduction, dims: &[Name]) -> Result<Field> {
        let mut groups = Groups::none(self.dims().len());
        for dim in dims {
            let axis = self.axis_of(dim)?;
            groups = groups.along(axis, [Index::all(self.shape()[axis])].into());
        }
        let variable = self.reduced_variable(reduction, groups)?.without(dims)?;
        Ok(Field::new(self.name.clone(), variable, &self.coords))
    }

    pub(super) fn reduced_variable(&self, reduction: Reduction, groups: Groups) -> Result<Variable> {
        Ok(Field::from(self.variable.with_data(self.data().reduce(reduction, groups)?)).meaning(reduction).variable)
    }

    /// A result that still has its input's attributes, with those that hold after `reduction`.
    pub(super) fn meaning(mut self, reduction: Reduction) -> Field {
        if !reduction.keeps_units() {
            self.variable.attrs = no_attrs();
        }
        if matches!(reduction, Reduction::Std { .. }) { self.into_difference() } else { self }
    }

    /// The reduction over every dimension, computed now.
    pub fn reduce_all(&self, reduction: Reduction) -> Result<Scalar> {
        let whole = |groups: Groups, (axis, &len): (usize, &usize)| groups.along(axis, [Index::all(len)].into());
        let groups = self.shape().iter().enumerate().fold(Groups::none(self.dims().len()), whole);
        Ok(self.data().reduce(reduction, groups)?.load()?.get(0))
    }

    /// The label along `dim` of the first value that is the `Min` or `Max`.
    pub fn label_of(&self, extreme: Reduction, dim: &Name) -> Result<Field> {
        let dims = std::slice::from_ref(dim);
        let labels = self.coord(dim)?;
        let is_extreme = binary(Binary::Equal, self, self.reduce(extreme, dims)?)?;
        let len = labels.shape()[0];
        let positions = labels.with_data(Values::vector((0..len).map(|at| at as f64).collect()).into());
        let first = super::compute::choose(is_extreme, positions, f64::NAN)?.reduce(Reduction::Min, dims)?;
        let table = Plan::concat(&[labels.data().clone(), Plan::missing(labels.dtype(), &[1])?], 0)?.load()?;
        let node = LookUp { positions: first.data().clone(), table: table.clone() };
        let layout = crate::plan::Layout { dtype: table.dtype(), ..first.data().layout().clone() };
        Ok(labels.lend_meaning(first.with_data(Plan::derive(layout, &[first.data()], node)?)))
    }

    /// The sum or mean over `dims` with `weights`. A missing value takes its weight with it.
    pub fn weighted(&self, weights: &Field, reduction: Reduction, dims: &[Name]) -> Result<Field> {
        let weights = weights.cast(DType::F64)?;
        let total = |field: Field| field.reduce(Reduction::Sum, dims);
        let weight = || total(binary(Binary::Multiply, self.unary(Unary::NotNull)?, &weights)?);
        let mean_of = |field: &Field| {
            let weight = weight()?;
            let weight = weight.keep_where(binary(Binary::NotEqual, &weight, 0.0)?, f64::NAN)?;
            binary(Binary::Divide, total(binary(Binary::Multiply, field, &weights)?)?, weight)
        };
        let variance = || mean_of(&binary(Binary::Subtract, self, mean_of(self)?)?.unary(Unary::Square)?);
        let result = match reduction {
            Reduction::Sum => return total(binary(Binary::Multiply, self, &weights)?),
            Reduction::Variance { ddof: 0.0 } => return variance(),
            Reduction::Mean => mean_of(self)?,
            Reduction::Std { ddof: 0.0 } => variance()?.unary(Unary::Sqrt)?,
            _ => crate::base::bail!("weights apply to sum, mean, std and variance, with no ddof"),
        };
        let narrow = self.dtype() == DType::F32 && !result.dims().is_empty();
        Ok(self.lend_meaning(if narrow { result.cast(DType::F32)? } else { result }).meaning(reduction))
    }
}

/// The entries of `table` at `positions`. Its last entry stands for a missing position.
struct LookUp {
    positions: Plan,
    table: Values,
}

impl crate::plan::Node for LookUp {
    fn read(&self, window: &[Index]) -> Result<Values> {
        let positions = self.positions.read(window)?;
        let entry = |&at: &f64| if at.is_nan() { self.table.len() - 1 } else { at as usize };
        let index = Index::List(positions.cells::<f64>().iter().map(entry).collect::<Arc<[usize]>>());
        Ok(self.table.take(&[index]).reshaped(positions.shape()))
    }

    fn inputs(&self, window: &[Index]) -> Vec<(Plan, Vec<Index>)> {
        vec![(self.positions.clone(), window.to_vec())]
    }

    fn label(&self) -> String {
        "look up".to_owned()
    }
}
