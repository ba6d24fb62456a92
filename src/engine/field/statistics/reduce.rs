//! Reductions over whole dimensions.

use crate::array::Values;
use crate::base::Result;
use crate::field::model::{Field, Labelled, Name, Variable, no_attrs};
use crate::field::verbs::compute::binary;
use crate::kernel::{Binary, Reduction};
use crate::plan::Groups;

#[doc(hidden)]
impl Field {
    /// The field without `dims`, reduced over them.
    pub fn reduce(&self, reduction: Reduction, dims: &[Name]) -> Result<Field> {
        let groups = self.groups_over(dims)?;
        let variable = self.reduced_variable(reduction, groups)?.without(dims)?;
        Ok(Field::new(self.name.clone(), variable, &self.coords))
    }

    /// Each of `dims` as one group.
    pub(super) fn groups_over(&self, dims: &[Name]) -> Result<Groups> {
        let axes: Vec<usize> = dims.iter().map(|dim| self.axis_of(dim)).collect::<Result<_>>()?;
        Ok(Groups::whole(self.shape(), axes))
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

    /// The reduction over every dimension, without a name, attributes or coordinates.
    pub fn reduce_all(&self, reduction: Reduction) -> Result<Field> {
        let groups = Groups::whole(self.shape(), 0..self.dims().len());
        Ok(Variable::new([], self.data().reduce(reduction, groups)?.arrange(&[])?)?.into())
    }

    /// By the trapezoid rule. One missing value makes the integral missing.
    pub fn integrate(&self, dim: &Name, time_unit: f64) -> Result<Field> {
        let axis = self.axis_of(dim)?;
        let places = self.positions_along(dim, time_unit)?;
        let len = places.len();
        let widths = (0..len).map(|at| (places[(at + 1).min(len - 1)] - places[at.saturating_sub(1)]) / 2.0);
        let terms =
            binary(Binary::Multiply, self, self.coord(dim)?.with_data(Values::vector(widths.collect()).into()))?;
        let groups = Groups::whole(self.shape(), [axis]).needing(axis, [len].into());
        let total = terms.reduced_variable(Reduction::Sum, groups)?.without(std::slice::from_ref(dim))?;
        Field::new(self.name.clone(), total, &self.coords).cast(self.dtype().float())
    }
}
