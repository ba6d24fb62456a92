//! Statistics in which each cell comes with a second number: a weight, its place, or another variable.

use std::sync::Arc;

use super::group::Grouping;
use crate::array::time::DAY;
use crate::array::{DType, Values};
use crate::base::{Result, bail};
use crate::field::model::companions::REFERENCES;
use crate::field::model::units::Known;
use crate::field::model::{Field, Labelled, Name};
use crate::field::verbs::compute::binary;
use crate::field::verbs::joint::on_one_grid;
use crate::field::verbs::reshape::counting;
use crate::field::verbs::units::product;
use crate::kernel::{Binary, Reduction};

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

    /// The position along `dim`, as a float, of the first value that is the `Min` or `Max`: of all, or of each group.
    fn place_of(&self, extreme: Reduction, dim: &Name, grouping: Option<&Grouping>) -> Result<Field> {
        let positions = counting(dim, self.size_of(dim)?)?;
        let reduction = if extreme == Reduction::Min { Reduction::PlaceOfMin } else { Reduction::PlaceOfMax };
        let Some(grouping) = grouping else {
            return self.reduce_with(&positions.into(), reduction, std::slice::from_ref(dim));
        };
        let positions = positions.arranged(self.dims())?.data;
        let places = self.data().reduce_with(&positions, reduction, grouping.groups_of(self)?)?;
        Ok(grouping.result(self, self.variable.with_data(places))?.without_meaning())
    }

    /// The same, where a position counts from the start of its group.
    pub fn position_of(&self, extreme: Reduction, dim: &Name, grouping: Option<&Grouping>) -> Result<Field> {
        let places = self.place_of(extreme, dim, grouping)?;
        let Some(grouping) = grouping else { return Ok(places) };
        let mut within = vec![f64::NAN; self.size_of(dim)? + 1];
        grouping
            .members
            .iter()
            .flat_map(|group| group.iter().zip(0..))
            .for_each(|(at, nth)| within[at] = f64::from(nth));
        Ok(places.with_data(places.data().look_up(Values::vector(within))?))
    }

    /// The label at that position.
    pub fn label_of(&self, extreme: Reduction, dim: &Name, grouping: Option<&Grouping>) -> Result<Field> {
        let labels = self.coord(dim)?;
        let mut found = labels.lend_meaning(labels.labels_at(&self.place_of(extreme, dim, grouping)?)?);
        if found.variable.has_dim(dim) {
            found.name.clone_from(&self.name);
        }
        Arc::make_mut(&mut found.variable.attrs)
            .retain(|name, _| !REFERENCES.contains(&name.as_str()) && name != "axis");
        Ok(found)
    }

    /// The sum over `dims` of the products. As in numpy, one missing value makes it missing.
    pub fn dot(&self, other: &Field, dims: &[Name]) -> Result<Field> {
        let products = binary(Binary::Multiply, self, other)?;
        let Some(first) = dims.first() else { return Ok(products) };
        let mut groups = products.groups_over(dims)?;
        if products.dtype().is_float() {
            let count = groups.largest();
            groups = groups.needing(products.axis_of(first)?, [count].into());
        }
        let sums = products.variable.with_data(products.data().reduce(Reduction::Sum, groups)?);
        Ok(Field::new(products.name.clone(), sums.without(dims)?, &products.coords))
    }

    /// Over `dims`, where both have a value.
    pub fn covariance(&self, other: &Field, dims: &[Name], ddof: f64) -> Result<Field> {
        let [ours, theirs] = [self, other].map(|field| field.variable.known().into_difference());
        Ok(self.reduce_with(other, Reduction::Covariance { ddof }, dims)?.knowing(product(&ours, &theirs, 1)))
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
