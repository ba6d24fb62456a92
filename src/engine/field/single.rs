//! The Field: one variable with its coordinates.

use std::sync::Arc;

use ndarray::ArrayD;

use super::variable::sizes_of;
use super::{DType, Labelled, Name, Plan, Scalar, Sizes, Values, Variable, Variables};
use crate::base::{Result, bail, error, listing, unknown};

/// An array with named dimensions, coordinates and attributes, whose values may be a lazy plan.
/// It is xarray's `DataArray`. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: Option<Name>,
    pub variable: Variable,
    /// Each lies on dimensions of the variable.
    pub coords: Arc<Variables>,
}

impl Field {
    /// A field of float64 `values` on the named dimensions.
    pub fn from_array(dims: &[&str], values: ArrayD<f64>) -> Result<Self> {
        let values = Values::new(values.shape(), values.iter().copied().collect());
        Ok(Variable::new(dims.iter().map(|&dim| Name::from(dim)).collect::<Vec<_>>(), values)?.into())
    }

    /// The field with these numbers as the coordinate of `dim`.
    pub fn with_coord(&self, dim: &str, labels: &[f64]) -> Result<Self> {
        self.with_labels(dim, Values::vector(labels.to_vec()))
    }

    /// The field with these times, such as `"2020-01-31T06:00"`, as the coordinate of `dim`.
    pub fn with_times(&self, dim: &str, times: &[&str], calendar: &str) -> Result<Self> {
        let calendar = calendar.parse()?;
        let micros = times.iter().map(|text| Ok(crate::array::time::Time::parse(text, calendar)?.micros()));
        self.with_labels(dim, Values::times(&[times.len()], micros.collect::<Result<_>>()?, calendar))
    }

    fn with_labels(&self, dim: &str, labels: Values) -> Result<Self> {
        self.assign_coord(dim, Variable::along(&dim.into(), labels)?)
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
        ArrayD::from_shape_vec(self.shape(), self.values()?.to_f64()?).map_err(crate::base::Error::new)
    }

    /// A field of `variable`, with those of `coords` that lie on its dimensions.
    pub fn new(name: Option<Name>, variable: Variable, coords: &Arc<Variables>) -> Self {
        let applies = |coord: &Variable| coord.dims.iter().all(|dim| variable.has_dim(dim));
        let coords = match coords.values().all(applies) {
            true => coords.clone(),
            false => Arc::new(
                coords
                    .iter()
                    .filter(|(_, coord)| applies(coord))
                    .map(|(name, coord)| (name.clone(), coord.clone()))
                    .collect(),
            ),
        };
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

    /// The field repeated along the dimensions of `grid`, in their order.
    pub fn broadcast_like(&self, grid: &impl Labelled) -> Result<Self> {
        let field = super::align::onto(grid, self)?;
        let (sizes, coords) =
            (grid.sizes().into_iter().chain(field.sizes()), field.coords.iter().chain(grid.coords().iter()));
        let coords = coords.map(|(name, coord)| (name.clone(), coord.clone())).collect::<Variables>();
        Ok(Self::new(field.name, field.variable.broadcast(&sizes.collect())?, &coords.into()))
    }

    /// The cells of `dims` in a row, along the dimension `name`, which takes the place of the first of them.
    pub fn stacked(&self, dims: &[Name], name: &Name) -> Result<Self> {
        let Some((outer, inner)) = dims.split_first().filter(|(_, inner)| !inner.is_empty()) else {
            let bare = Field { coords: Arc::default(), ..self.clone() };
            return dims.iter().try_fold(bare, |field, dim| field.rename_axis(dim, name));
        };
        let row = |at| Ok(self.at(outer, at)?.stacked(inner, name)?.variable);
        let rows: Vec<Variable> = (0..self.size_of(outer)?).map(row).collect::<Result<_>>()?;
        let (Some(first), plans) = (rows.first(), rows.iter().map(|row| row.data.clone())) else {
            bail!("`{outer}` is empty")
        };
        let data = Plan::concat(&plans.collect::<Vec<_>>(), first.axis_of(name).unwrap_or(0))?;
        let mut coords = (*self.coords).clone();
        coords.retain(|_, coord| !dims.iter().any(|dim| coord.has_dim(dim)));
        Ok(Self::new(self.name.clone(), first.with_data(data), &coords.into()))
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
        let none = super::variable::no_attrs();
        Variable { dims: Arc::default(), data: Values::from(scalar).into(), attrs: none.clone(), encoding: none }.into()
    }
}

impl Labelled for Field {
    fn coords(&self) -> &Arc<Variables> {
        &self.coords
    }

    fn sizes(&self) -> Sizes {
        self.variable.sizes().collect()
    }

    fn rebuild(&self, coords: Variables, mut change: impl FnMut(&Variable) -> Result<Variable>) -> Result<Self> {
        let variable = change(&self.variable)?;
        if let Some((name, _)) = coords.iter().find(|(_, coord)| !coord.dims.iter().all(|dim| variable.has_dim(dim))) {
            bail!("the coordinate `{name}` does not lie on the field's dimensions ({})", listing(&*variable.dims));
        }
        sizes_of([(&Name::default(), &variable)].into_iter().chain(&coords))?;
        Ok(Self { name: self.name.clone(), variable, coords: Arc::new(coords) })
    }
}
