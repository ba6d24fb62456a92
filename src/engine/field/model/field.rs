//! The Field: one variable with its coordinates.

use std::sync::Arc;

use ndarray::ArrayD;

use super::axis::is_horizontal;
use super::crs::is_mapping;
use super::variable::{Name, Variable, Variables};
use crate::array::{DType, Scalar, Values};
use crate::base::{Error, Result, error, listing, unknown};
use crate::plan::Plan;

/// An array with named dimensions, coordinates and attributes, whose values may be a lazy plan.
/// It is xarray's `DataArray`. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Field {
    #[doc(hidden)]
    pub name: Option<Name>,
    #[doc(hidden)]
    pub variable: Variable,
    /// Each lies on dimensions of the variable.
    #[doc(hidden)]
    pub coords: Arc<Variables>,
}

impl Field {
    /// A field of float64 `values` on the named dimensions.
    pub fn from_array(dims: &[&str], values: ArrayD<f64>) -> Result<Self> {
        let values = Values::new(values.shape(), values.iter().copied().collect());
        Ok(Variable::new(dims.iter().map(|&dim| Name::from(dim)).collect::<Vec<_>>(), values)?.into())
    }

    /// The field's name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The names of the dimensions.
    pub fn dims(&self) -> &[Arc<str>] {
        &self.variable.dims
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        self.variable.shape()
    }

    /// Computes the values, as float64 with NaN where one is missing.
    pub fn to_array(&self) -> Result<ArrayD<f64>> {
        ArrayD::from_shape_vec(self.shape(), self.values()?.to_f64()?).map_err(Error::new)
    }
}

#[doc(hidden)]
impl Field {
    /// A field of `variable`, with those of `coords` that lie on its dimensions.
    pub fn new(name: Option<Name>, variable: Variable, coords: &Arc<Variables>) -> Self {
        let applies = |coord: &Variable| coord.dims.iter().all(|dim| variable.has_dim(dim));
        let mut coords = coords.clone();
        if !coords.values().all(applies) {
            let has_place = |coords: &Variables| coords.iter().any(|(name, coord)| is_horizontal(name, coord));
            let had_place = coords.values().any(is_mapping) && has_place(&coords);
            let kept = Arc::make_mut(&mut coords);
            let loses_steps = |it: &Variable| {
                it.dims.len() == 3 && !applies(it) && it.dims[1..].iter().all(|dim| variable.has_dim(dim))
            };
            if kept.values().any(loses_steps) {
                kept.extend(super::companions::steady_places(kept));
            }
            kept.retain(|_, coord| applies(coord));
            if had_place && !has_place(kept) {
                kept.retain(|_, coord| !is_mapping(coord));
            }
        }
        Self { name, variable, coords }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// New values on the same grid, with the same name and attributes.
    pub fn with_data(&self, data: Plan) -> Self {
        Self { variable: self.variable.with_data(data), ..self.clone() }
    }

    pub fn data(&self) -> &Plan {
        &self.variable.data
    }

    pub fn dtype(&self) -> DType {
        self.variable.dtype()
    }

    pub fn values(&self) -> Result<Values> {
        self.data().load()
    }

    /// The only cell.
    pub fn item(&self) -> Result<Scalar> {
        if self.data().cells() != 1 {
            let error =
                error!("expected one value, found a field on ({}) of shape {:?}", listing(self.dims()), self.shape());
            return Err(error.help("select one cell, or reduce the field, as with mean() or any()"));
        }
        Ok(self.values()?.get(0))
    }

    pub fn axis_of(&self, dim: &str) -> Result<usize> {
        self.variable.axis_of(dim).ok_or_else(|| unknown("dimension", dim, self.dims()))
    }
}

impl From<Variable> for Field {
    fn from(variable: Variable) -> Self {
        Self { name: None, variable, coords: Arc::default() }
    }
}

impl From<Scalar> for Field {
    fn from(scalar: Scalar) -> Self {
        Variable::bare(Arc::default(), Values::from(scalar).into()).into()
    }
}
