//! An array with named dimensions and attributes, but no coordinates: what fields, datasets and
//! coordinates are all made of.

use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;

use super::attrs::{Attr, Attrs};
use crate::array::index::Index;
use crate::array::{DType, Values};
use crate::base::{Result, bail, listing};
use crate::exec::side_by_side;
use crate::plan::Plan;

/// The name of a dimension, variable or coordinate.
pub type Name = Arc<str>;
/// Variables by name, in order.
pub type Variables = IndexMap<Name, Variable>;
/// Dimensions and their lengths, in order.
pub type Sizes = IndexMap<Name, usize>;

#[derive(Clone, Debug)]
pub struct Variable {
    pub dims: Arc<[Name]>,
    pub data: Plan,
    pub attrs: Arc<Attrs>,
    /// How a file stored it, as xarray's `encoding`. Only readers and writers look inside.
    /// It survives selection, and no step that changes values.
    pub encoding: Arc<Attrs>,
}

pub fn no_attrs() -> Arc<Attrs> {
    static EMPTY: LazyLock<Arc<Attrs>> = LazyLock::new(Arc::default);
    EMPTY.clone()
}

impl Variable {
    pub fn new(dims: impl Into<Arc<[Name]>>, data: impl Into<Plan>) -> Result<Self> {
        let dims: Arc<[Name]> = dims.into();
        let data: Plan = data.into();
        if dims.len() != data.shape().len() {
            bail!("values of shape {:?} cannot have the dimensions ({})", data.shape(), listing(&*dims));
        }
        if let Some((_, twice)) = dims.iter().enumerate().find(|(axis, dim)| dims[..*axis].contains(dim)) {
            bail!("the dimension `{twice}` is named twice");
        }
        Ok(Self { dims, data, attrs: no_attrs(), encoding: no_attrs() })
    }

    /// A variable along one dimension.
    pub fn along(dim: &Name, values: Values) -> Result<Self> {
        Self::new([dim.clone()], values)
    }

    pub fn with_attrs(self, attrs: impl Into<Arc<Attrs>>) -> Self {
        Self { attrs: attrs.into(), ..self }
    }

    /// New values on the same dimensions, with the same meaning.
    pub fn with_data(&self, data: Plan) -> Self {
        Self { dims: self.dims.clone(), data, attrs: self.attrs.clone(), encoding: no_attrs() }
    }

    pub fn shape(&self) -> &[usize] {
        self.data.shape()
    }

    pub fn dtype(&self) -> DType {
        self.data.dtype()
    }

    pub fn sizes(&self) -> impl Iterator<Item = (Name, usize)> + '_ {
        self.dims.iter().cloned().zip(self.shape().iter().copied())
    }

    pub fn axis_of(&self, dim: &str) -> Option<usize> {
        self.dims.iter().position(|name| **name == *dim)
    }

    pub fn has_dim(&self, dim: &str) -> bool {
        self.axis_of(dim).is_some()
    }

    pub fn text_attr(&self, name: &str) -> Option<&str> {
        self.attrs.get(name).and_then(Attr::as_text)
    }

    /// The positions `index` along `dim`. Without that dimension, the variable as it is.
    pub fn take(&self, dim: &str, index: &Index) -> Result<Self> {
        let Some(axis) = self.axis_of(dim) else { return Ok(self.clone()) };
        Ok(Self { data: self.data.select_along(axis, index.clone())?, ..self.clone() })
    }

    /// The variable on `dims`, with length 1 on those that it lacks. Those left out must have length 1.
    pub fn arranged(&self, dims: impl Into<Arc<[Name]>>) -> Result<Self> {
        let dims = dims.into();
        if dims == self.dims {
            return Ok(self.clone());
        }
        let axes: Vec<_> = dims.iter().map(|dim| self.axis_of(dim)).collect();
        Ok(Self { data: self.data.arrange(&axes)?, dims, ..self.clone() })
    }

    /// The variable repeated to fill `sizes`, which include its own.
    pub fn broadcast(&self, sizes: &Sizes) -> Result<Self> {
        let arranged = self.arranged(sizes.keys().cloned().collect::<Vec<_>>())?;
        Ok(Self { data: arranged.data.broadcast(&sizes.values().copied().collect::<Vec<_>>())?, ..arranged })
    }

    /// The variable without those of `dims` that it has, each of length 1.
    pub fn without(&self, dims: &[Name]) -> Result<Self> {
        self.arranged(self.dims.iter().filter(|dim| !dims.contains(dim)).cloned().collect::<Vec<_>>())
    }

    pub fn renamed_dims(&self, new_name: impl Fn(&Name) -> Name) -> Result<Self> {
        let checked = Self::new(self.dims.iter().map(new_name).collect::<Vec<_>>(), self.data.clone())?;
        Ok(Self { dims: checked.dims, ..self.clone() })
    }

    /// The same variable, with its values in memory.
    pub fn loaded(&self) -> Result<Self> {
        if self.data.loaded().is_some() {
            Ok(self.clone())
        } else {
            Ok(Self { data: self.data.load()?.into(), ..self.clone() })
        }
    }

    /// Whether both hold the same values on the same dimensions, in any order. Missing equals missing.
    pub fn same_values(&self, other: &Variable) -> Result<bool> {
        if self.dims.len() != other.dims.len() || !self.dims.iter().all(|dim| other.has_dim(dim)) {
            return Ok(false);
        }
        let other = other.arranged(self.dims.clone())?;
        if self.data.id() == other.data.id() || self.shape() != other.shape() {
            return Ok(self.shape() == other.shape());
        }
        side_by_side(&[&self.data, &other.data], |both| Ok(both[0].same_as(&both[1])))
    }
}

/// The dimensions of `variables`, which must agree on their lengths.
pub fn sizes_of<'a>(variables: impl IntoIterator<Item = (&'a Name, &'a Variable)>) -> Result<Sizes> {
    let mut sizes = Sizes::new();
    for (name, variable) in variables {
        for (dim, len) in variable.sizes() {
            let known = *sizes.entry(dim.clone()).or_insert(len);
            if known != len {
                bail!("`{name}` has {len} positions along `{dim}`, where the rest have {known}");
            }
        }
    }
    Ok(sizes)
}
