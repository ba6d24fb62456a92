//! Reductions over whole dimensions.

use crate::array::{Scalar, Values};
use crate::base::Result;
use crate::field::model::units::Known;
use crate::field::model::{Field, Labelled, Name, Variable};
use crate::field::verbs::compute::binary;
use crate::field::verbs::units::product;
use crate::kernel::{Binary, Reduction};
use crate::plan::{Groups, Plan};

#[doc(hidden)]
impl Field {
    /// The field without `dims`, reduced over them.
    pub fn reduce(&self, reduction: Reduction, dims: &[Name]) -> Result<Field> {
        let groups = self.groups_over(dims)?;
        let variable = self.reduced_variable(reduction, groups, dims)?.without(dims)?;
        Ok(Field::new(self.name.clone(), variable, &self.coords))
    }

    /// Each of `dims` as one group.
    pub(super) fn groups_over(&self, dims: &[Name]) -> Result<Groups> {
        let axes: Vec<usize> = dims.iter().map(|dim| self.axis_of(dim)).collect::<Result<_>>()?;
        Ok(Groups::whole(self.shape(), axes))
    }

    /// `groups` lie along `dims`.
    pub(super) fn reduced_variable(&self, reduction: Reduction, groups: Groups, dims: &[Name]) -> Result<Variable> {
        let reduced = self.variable.with_data(self.data().reduce(reduction, groups)?);
        Ok(self.after(reduction, dims, reduced.into())?.variable)
    }

    /// The reduction over every dimension, computed now.
    pub fn statistic(&self, reduction: Reduction) -> Result<Scalar> {
        let of =
            |plan: &Plan| Ok(plan.reduce(reduction, Groups::whole(self.shape(), 0..self.dims().len()))?.load()?.get(0));
        // Terms that are 0 change a sum only if all others are missing.
        let part = (reduction == Reduction::Sum).then(|| self.data().nonzero_part()).flatten();
        let sum: Option<Scalar> = part.as_ref().map(of).transpose()?;
        sum.filter(|sum| !sum.is_missing()).map_or_else(|| of(self.data()), Ok)
    }

    /// By the trapezoid rule. One missing value makes the integral missing.
    pub fn integrate(&self, dim: &Name, time_unit: f64) -> Result<Field> {
        let axis = self.axis_of(dim)?;
        let places = self.positions_along(dim, time_unit)?;
        let len = places.len();
        let widths = (0..len).map(|at| (places[(at + 1).min(len - 1)] - places[at.saturating_sub(1)]) / 2.0);
        let widths = Variable::along(dim, Values::vector(widths.collect()))?;
        let terms = binary(Binary::Multiply, self.clone().without_meaning(), Field::from(widths))?;
        let groups = Groups::whole(self.shape(), [axis]).needing(axis, [len].into());
        let dims = std::slice::from_ref(dim);
        let total = terms.reduced_variable(Reduction::Sum, groups, dims)?.without(dims)?;
        let own = self.variable.known();
        let step = self.units_along(dim, time_unit);
        let known = match own.unit().zip(step.unit()).and_then(|(rate, step)| rate.over(&step)) {
            Some(amount) if self.times_along(dim).is_some() => {
                Known { units: Some(amount.to_string()), scaling: None, ..own.into_difference() }
            }
            _ if own.units.is_some() => product(&own, &step, 1),
            _ => own,
        };
        Ok(Field::new(self.name.clone(), total, &self.coords).cast(self.dtype().float())?.knowing(known))
    }
}
