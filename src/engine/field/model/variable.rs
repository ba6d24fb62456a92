//! An array with named dimensions and attributes, but no coordinates: what fields, datasets and
//! coordinates are all made of.

use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;

use super::attrs::{Attr, Attrs};
use crate::array::index::{Index, whole};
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
    /// What holds for these very values, such as how a file stored them: xarray's `encoding`.
    /// It survives selection, and no step that changes values.
    pub encoding: Arc<Attrs>,
    /// Of a coordinate, the edges or corners of its cells: on its own dimensions, and then one more.
    pub bounds: Option<Arc<(Name, Variable)>>,
    /// Of a coordinate from which positions were selected, what shows how large the cells are.
    pub cut: Option<Arc<Cut>>,
}

/// Some positions of a coordinate.
#[derive(Clone, Debug)]
pub struct Cut {
    pub whole: Variable,
    /// One for each dimension of the whole.
    pub picks: Vec<Index>,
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
        Ok(Self::bare(dims, data))
    }

    /// `data` has an axis for each of `dims`.
    pub(in crate::field) fn bare(dims: Arc<[Name]>, data: Plan) -> Self {
        Self { dims, data, attrs: no_attrs(), encoding: no_attrs(), bounds: None, cut: None }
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
        Self::bare(self.dims.clone(), data).with_attrs(self.attrs.clone())
    }

    /// Other labels for the same cells, such as longitudes in the other convention.
    pub fn relabelled(&self, labels: Plan) -> Self {
        Self { bounds: self.bounds.clone(), cut: self.cut.clone(), ..self.with_data(labels) }
    }

    fn changed_bounds(&self, change: impl FnOnce(&Self) -> Result<Self>) -> Result<Option<Arc<(Name, Self)>>> {
        self.bounds.as_deref().map(|(name, bounds)| Ok(Arc::new((name.clone(), change(bounds)?)))).transpose()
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
        let mut cut = self.cut.clone();
        if let Some((cut, axis)) = cut.as_mut().and_then(|cut| cut.whole.axis_of(dim).map(|axis| (cut, axis))) {
            Arc::make_mut(cut).picks[axis] = cut.picks[axis].then(index);
        }
        let bounds = self.changed_bounds(|bounds| bounds.take(dim, index))?;
        Ok(Self { data: self.data.select_along(axis, index.clone())?, bounds, cut, ..self.clone() })
    }

    /// The same for a coordinate, which remembers what it was cut from.
    pub fn take_labels(&self, dim: &str, index: &Index) -> Result<Self> {
        let loses_some = self.axis_of(dim).is_some_and(|axis| index.len() < self.shape()[axis]);
        if self.cut.is_some() || !loses_some || self.dtype() == DType::Text {
            return self.take(dim, index);
        }
        let cut = Cut { whole: Self { bounds: None, ..self.clone() }, picks: whole(self.shape()) };
        Self { cut: Some(Arc::new(cut)), ..self.clone() }.take(dim, index)
    }

    /// This coordinate before any positions were left out.
    pub fn uncut(&self) -> &Self {
        self.cut.as_deref().map_or(self, |cut| &cut.whole)
    }

    /// The variable on `dims`, with length 1 on those that it lacks. Those left out must have length 1.
    pub fn arranged(&self, dims: impl Into<Arc<[Name]>>) -> Result<Self> {
        let dims = dims.into();
        if dims == self.dims {
            return Ok(self.clone());
        }
        let axes: Vec<_> = dims.iter().map(|dim| self.axis_of(dim)).collect();
        let with_corners = |bounds: &Self| [&dims, &bounds.dims[self.dims.len()..]].concat();
        let bounds = self.changed_bounds(|bounds| bounds.arranged(with_corners(bounds)))?;
        Ok(Self { data: self.data.arrange(&axes)?, dims, bounds, ..self.clone() })
    }

    /// The variable repeated to fill `sizes`, which include its own.
    pub fn broadcast(&self, sizes: &Sizes) -> Result<Self> {
        let arranged = self.arranged(sizes.keys().cloned().collect::<Vec<_>>())?;
        let data = arranged.data.broadcast(&sizes.values().copied().collect::<Vec<_>>())?;
        Ok(Self { data, bounds: None, cut: None, ..arranged })
    }

    /// The variable without those of `dims` that it has, each of length 1.
    pub fn without(&self, dims: &[Name]) -> Result<Self> {
        self.arranged(self.dims.iter().filter(|dim| !dims.contains(dim)).cloned().collect::<Vec<_>>())
    }

    pub fn renamed_dims(&self, new_name: impl Fn(&Name) -> Name) -> Result<Self> {
        let renamed = |variable: &Self| {
            let checked = Self::new(variable.dims.iter().map(&new_name).collect::<Vec<_>>(), variable.data.clone())?;
            Ok(Self { dims: checked.dims, ..variable.clone() })
        };
        // The whole may have a dimension that is gone here, and whose name is taken anew.
        let cut = self.cut.as_deref().and_then(|cut| Some(Cut { whole: renamed(&cut.whole).ok()?, ..cut.clone() }));
        Ok(Self { bounds: self.changed_bounds(renamed)?, cut: cut.map(Arc::new), ..renamed(self)? })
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
        if self.data.digest() == other.data.digest() || self.shape() != other.shape() {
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
