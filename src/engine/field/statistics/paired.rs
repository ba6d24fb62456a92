//! Statistics in which each cell comes with a second number: a weight, its place, or another variable.

use std::sync::Arc;

use crate::array::time::DAY;
use crate::array::{DType, Values};
use crate::base::{Result, bail};
use crate::field::model::companions::REFERENCES;
use crate::field::model::units::Known;
use crate::field::model::{Field, Labelled, Name};
use crate::field::verbs::joint::on_one_grid;
use crate::field::verbs::units::product;
use crate::kernel::Reduction;
use crate::plan::Plan;

#[doc(hidden)]
impl Field {
    /// Both fields on one grid, without `dims`, reduced over them. The result has no attributes.
    fn reduce_with(&self, second: &Field, reduction: Reduction, dims: &[Name]) -> Result<Field> {
        let [first, second] = on_one_grid([self, second])?;
        let sizes =
            first.shape().iter().zip(second.shape()).map(|(&ours, &theirs)| if ours == 1 { theirs } else { ours });
        let first = first.with_data(first.data().broadcast(&sizes.collect::<Vec<_>>())?).without_meaning();
        let reduced = first.data().reduce_with(second.data(), reduction, first.groups_over(dims)?)?;
        Ok(Field::new(first.name.clone(), first.variable.with_data(reduced).without(dims)?, &first.coords))
    }

    /// The label along `dim` of the first value that is the `Min` or `Max`.
    pub fn label_of(&self, extreme: Reduction, dim: &Name) -> Result<Field> {
        let labels = self.coord(dim)?;
        let positions = labels.with_data(Values::vector((0..labels.shape()[0]).map(|at| at as f64).collect()).into());
        let reduction = if extreme == Reduction::Min { Reduction::PlaceOfMin } else { Reduction::PlaceOfMax };
        let first = self.reduce_with(&positions, reduction, std::slice::from_ref(dim))?;
        let table = Plan::concat(&[labels.data().clone(), Plan::missing(labels.dtype(), &[1])?], 0)?.load()?;
        let mut found = labels.lend_meaning(first.with_data(first.data().look_up(table)?));
        Arc::make_mut(&mut found.variable.attrs)
            .retain(|name, _| !REFERENCES.contains(&name.as_str()) && name != "axis");
        Ok(found)
    }

    /// A statistic over `dims` with `weights`. A missing value takes its weight with it.
    pub fn weighted(&self, weights: &Field, reduction: Reduction, dims: &[Name]) -> Result<Field> {
        let Some(weighted) = reduction.weighted() else {
            bail!("weights apply to sum, mean, std and variance, with no ddof")
        };
        let result = self.reduce_with(weights, weighted, dims)?;
        if weighted == Reduction::WeightedSum {
            let own = self.variable.known();
            let has_units = own.units.is_some();
            return Ok(match weights.dtype() {
                DType::Bool => self.after(Reduction::Sum, dims, self.lend_meaning(result))?,
                _ if has_units => result.knowing(product(&own, &weights.variable.known(), 1)),
                _ => result,
            });
        }
        let is_narrow = self.dtype() == DType::F32 && !result.dims().is_empty() && weighted.keeps_units();
        self.after(weighted, dims, self.lend_meaning(if is_narrow { result.cast(DType::F32)? } else { result }))
    }

    /// The least-squares slope along `dim`: per year of its calendar if that is time.
    pub fn trend(&self, dim: &Name) -> Result<Field> {
        let labels = self.coord(dim)?;
        let year = match labels.dtype() {
            DType::Time(calendar) => calendar.days_in_year() * DAY as f64,
            _ => 1.0,
        };
        let places = labels.with_data(Values::vector(self.positions_along(dim, year)?).into());
        let slopes = self.reduce_with(&places, Reduction::Slope, std::slice::from_ref(dim))?;
        let step = if year == 1.0 { labels.variable.known() } else { Known::stated("yr") };
        let known = product(&self.variable.known(), &step, -1).into_difference();
        Ok(Field { name: self.name.clone(), ..slopes }.knowing(known))
    }

    /// Pearson's correlation over `dims`.
    pub fn correlation(&self, other: &Field, dims: &[Name]) -> Result<Field> {
        if dims.is_empty() {
            bail!("a correlation needs a dimension to run along");
        }
        self.reduce_with(other, Reduction::Correlation, dims)
    }
}
