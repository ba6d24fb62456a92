//! Built-in work on whole series: gaps, ranks, and values at each cell's own place.

use std::slice;
use std::sync::Arc;

use super::apply::Inputs;
use crate::array::{DType, Scalar, Values};
use crate::base::{Result, bail, error};
use crate::field::model::companions::REFERENCES;
use crate::field::model::matching::distance_along;
use crate::field::model::{Field, Labelled, Name, Sizes, Variable};
use crate::field::verbs::compute::binary;
use crate::field::verbs::points::own_sizes;
use crate::kernel::{Binary, Routine};
use crate::lanes::{Kernel, Part};

/// What a routine gives for each series.
pub(super) enum Gives {
    /// As many values, in their place.
    Series,
    /// An array on these dimensions, or with none a number.
    Array(Sizes),
}

impl Gives {
    pub fn along(dim: &str, len: usize) -> Self {
        Self::Array([(dim.into(), len)].into())
    }
}

/// `routine` on `inputs`, with arrays along `dims`. Of its `results`, those that are arrays have the same dimensions.
pub(super) fn by_series<const N: usize>(
    routine: Routine,
    inputs: &[&Field],
    dims: &[Name],
    results: [(Gives, DType); N],
) -> Result<[Field; N]> {
    let floats: Vec<Field> = inputs.iter().map(|input| input.as_exact_floats()).collect::<Result<_>>()?;
    let own: Vec<usize> = inputs[0].variable.sizes().filter(|(dim, _)| dims.contains(dim)).map(|it| it.1).collect();
    let mut new_dims = Vec::new();
    let parts = results.map(|(gives, dtype)| match gives {
        Gives::Series => (Part { key: None, dtype, lens: own.clone() }, true),
        Gives::Array(sizes) => {
            new_dims = if sizes.is_empty() { new_dims.clone() } else { sizes.keys().cloned().collect() };
            (Part { key: None, dtype, lens: sizes.into_values().collect() }, false)
        }
    });
    let fields = Inputs::aligned(&floats, dims)?.given_to(Kernel::Native(routine), parts.into(), &new_dims)?;
    Ok(std::array::from_fn(|nth| Field { name: inputs[0].name.clone(), ..fields[nth].1.clone() }))
}

/// How `interpolate_na` fills a gap.
pub struct Bridging {
    pub is_nearest: bool,
    /// Whether distances are those of the coordinate, and not counts of steps.
    pub uses_coordinate: bool,
    pub limit: Option<usize>,
    pub max_gap: Option<Scalar>,
}

#[doc(hidden)]
impl Field {
    /// The same quantity at the same places, by a routine that may take a second input.
    fn changed_along(&self, dim: &Name, routine: Routine, second: Option<&Field>) -> Result<Field> {
        self.axis_of(dim)?;
        if self.dtype() != self.dtype().nullable() {
            return Ok(self.clone());
        }
        let inputs: Vec<&Field> = [self].into_iter().chain(second).collect();
        let [changed] = by_series(routine, &inputs, slice::from_ref(dim), [(Gives::Series, self.dtype())])?;
        Ok(self.with_data(changed.variable.data))
    }

    pub fn fill_along(&self, dim: &Name, is_forward: bool, limit: Option<usize>) -> Result<Field> {
        self.changed_along(dim, Routine::Fill { is_forward, limit: limit.unwrap_or(usize::MAX) }, None)
    }

    pub fn interpolate_na(&self, dim: &Name, how: &Bridging) -> Result<Field> {
        let (places, dtype) = match how.uses_coordinate {
            true => (self.positions_along(dim, 1.0)?, self.coord(dim)?.dtype()),
            false => ((0..self.size_of(dim)?).map(|at| at as f64).collect(), DType::F64),
        };
        if !places.is_sorted_by(|a, b| a < b) && !places.is_sorted_by(|a, b| a > b) {
            return Err(error!("the labels of `{dim}` are not in order").help("order them first, with sortby()"));
        }
        let max_gap = how.max_gap.as_ref().map_or(Ok(f64::MAX), |gap| distance_along(dtype, gap))?.min(f64::MAX);
        let routine = Routine::Bridge { is_nearest: how.is_nearest, limit: how.limit.unwrap_or(usize::MAX), max_gap };
        self.changed_along(dim, routine, Some(&Variable::along(dim, Values::vector(places))?.into()))
    }

    pub fn rank(&self, dim: &Name, as_share: bool) -> Result<Field> {
        let results = [(Gives::Series, DType::F64)];
        let [ranks] = by_series(Routine::Rank { as_share }, &[self], slice::from_ref(dim), results)?;
        Ok(ranks)
    }

    /// `routine` along `dim`, with one result for each cell of `wanted`, which is its last input. Dimensions that only
    /// that has take the place of `dim`.
    fn at_each(
        &self,
        dim: &Name,
        routine: Routine,
        places: Option<&Field>,
        wanted: &Field,
        dtype: DType,
    ) -> Result<Field> {
        let new = own_sizes(wanted, self, dim);
        let along = Name::from(" along");
        let mut inputs: Vec<Field> = Vec::new();
        for field in [self].into_iter().chain(places) {
            let mut coords = (*field.coords).clone();
            coords.retain(|_, coord| !coord.has_dim(dim));
            inputs.push(field.with_coords(coords)?.rename_axis(dim, &along)?);
        }
        inputs.push(wanted.clone());
        let dims: Vec<Name> = [along].into_iter().chain(new.keys().cloned()).collect();
        let [found] =
            by_series(routine, &inputs.iter().collect::<Vec<_>>(), &dims, [(Gives::Array(new.clone()), dtype)])?;
        let mut coords = (*found.coords).clone();
        let lies_on_new = |coord: &Variable| coord.dims.iter().any(|own| new.contains_key(own));
        coords.extend(
            wanted.coords.iter().filter(|(_, it)| lies_on_new(it)).map(|(name, it)| (name.clone(), it.clone())),
        );
        let order = self.dims().iter().flat_map(|own| if own == dim { new.keys().collect() } else { vec![own] });
        self.lend_meaning(found.with_coords(coords)?).transpose(&order.cloned().collect::<Vec<_>>())
    }

    /// The value at each cell's own position along `dim`. The label of that position comes along as a coordinate.
    pub fn take_along(&self, dim: &Name, positions: &Field) -> Result<Field> {
        let dtype = if positions.dtype().is_float() { self.dtype().nullable() } else { self.dtype() };
        let taken = self.at_each(dim, Routine::Take, None, positions, dtype)?;
        let Some(labels) = self.labels(dim).filter(|_| !taken.variable.has_dim(dim)) else { return Ok(taken) };
        let from_start =
            binary(Binary::Modulo, positions.cast(DType::F64)?.without_meaning(), labels.shape()[0] as f64)?;
        let picked = Field::from(labels.clone()).labels_at(&crate::field::align::onto(&taken, &from_start)?)?;
        let mut picked = picked.variable.with_attrs(labels.attrs.clone());
        Arc::make_mut(&mut picked.attrs).retain(|name, _| !REFERENCES.contains(&name.as_str()) && name != "axis");
        taken.assign_coord(dim, picked)
    }

    /// The values where the coordinate `name`, which lies along `dim` and maybe more, has the values `wanted`.
    pub fn interpolate_along(&self, name: &str, dim: &Name, wanted: &Field, is_nearest: bool) -> Result<Field> {
        let places = self.coord(name)?;
        if !places.variable.has_dim(dim) {
            bail!("`{name}` does not lie along `{dim}`");
        }
        if !self.dtype().is_numeric() {
            bail!("cannot interpolate {} values", self.dtype());
        }
        places.dtype().common(wanted.dtype())?;
        let wanted = wanted.in_units_of(&places)?;
        let routine = Routine::Interpolate { is_nearest };
        let found = self.at_each(dim, routine, Some(&places), &wanted, self.dtype().float())?;
        let mut labels = crate::field::align::onto(&found, &wanted)?.variable.with_attrs(places.variable.attrs.clone());
        Arc::make_mut(&mut labels.attrs).retain(|name, _| !REFERENCES.contains(&name.as_str()));
        found.assign_coord(name, labels)
    }
}
