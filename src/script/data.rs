//! The values that scripts hold besides Rhai's own.

use std::sync::Arc;

use crate::base::{Result, bail};
use crate::exec::{Blocks, Explanation, Output, explain};
use crate::field::classes::Classes;
use crate::field::group::Grouping;
use crate::field::windows::{Coarsen, Rolling};
use crate::field::{Attrs, Dataset, Field, Labelled, Name, Scalar, Sizes, Variable, Variables};
use crate::plan::Plan;

/// What most functions take: a field, or a dataset whose variables they treat alike.
#[derive(Clone, Debug)]
pub enum Data {
    Field(Field),
    Dataset(Dataset),
}

impl Data {
    /// What loading it would take.
    pub fn explained(&self) -> Result<Explanation> {
        let output = |(name, variable): (&Name, &Variable)| {
            Output::of(&variable.data, Blocks::Any).named(format!("variable `{name}`"))
        };
        explain(match self {
            Self::Field(field) => vec![Output::of(field.data(), Blocks::Any)],
            Self::Dataset(dataset) => dataset.variables.iter().map(output).collect(),
        })
    }

    /// `change` of the field, or of each variable of the dataset that holds numbers.
    pub fn each(&self, change: impl Fn(&Field) -> Result<Field>) -> Result<Data> {
        self.each_where(|field| field.dtype().is_numeric(), change)
    }

    fn each_where(&self, applies: impl Fn(&Field) -> bool, change: impl Fn(&Field) -> Result<Field>) -> Result<Data> {
        match self {
            Self::Field(field) => change(field).map(Self::Field),
            Self::Dataset(dataset) => {
                let changed = |field: &Field| match applies(field) && !dataset.is_auxiliary(field) {
                    true => change(field).map(Some),
                    false => Ok(Some(field.clone())),
                };
                dataset.map_fields(changed).map(Self::Dataset)
            }
        }
    }

    /// `change` along `dims`, given those that the field has. In a dataset, variables with none of
    /// them stay as they are, and those that are no quantity, such as time bounds, go.
    pub fn along(&self, dims: &[Name], change: impl Fn(&Field, &[Name]) -> Result<Field>) -> Result<Data> {
        dims.iter().try_for_each(|dim| self.size_of(dim).map(drop))?;
        match self {
            Self::Field(field) => change(field, dims).map(Self::Field),
            Self::Dataset(dataset) => {
                let changed = |field: &Field| {
                    let own: Vec<Name> = dims.iter().filter(|dim| field.variable.has_dim(dim)).cloned().collect();
                    match own.is_empty() {
                        true => Ok(Some(field.clone())),
                        false if !field.dtype().is_numeric() || dataset.is_auxiliary(field) => Ok(None),
                        false => change(field, &own).map(Some),
                    }
                };
                dataset.map_fields(changed).map(Self::Dataset)
            }
        }
    }

    /// With all that describes the grid among the coordinates, which rearranging takes along.
    pub fn on_its_grid(self) -> Result<Data> {
        match self {
            Self::Dataset(dataset) => dataset.quantities().map(Self::Dataset),
            field => Ok(field),
        }
    }

    pub fn attrs(&self) -> &Arc<Attrs> {
        match self {
            Self::Field(field) => &field.variable.attrs,
            Self::Dataset(dataset) => &dataset.attrs,
        }
    }

    pub fn with_attrs(mut self, attrs: Attrs) -> Self {
        match &mut self {
            Self::Field(field) => field.variable.attrs = attrs.into(),
            Self::Dataset(dataset) => dataset.attrs = attrs.into(),
        }
        self
    }

    /// A field without a name becomes the variable `data`.
    pub fn into_dataset(self) -> Result<Dataset> {
        match self {
            Self::Field(field) => field.to_dataset(field.name().unwrap_or("data")),
            Self::Dataset(dataset) => Ok(dataset),
        }
    }
}

impl Labelled for Data {
    fn coords(&self) -> &Arc<Variables> {
        match self {
            Self::Field(field) => field.coords(),
            Self::Dataset(dataset) => dataset.coords(),
        }
    }

    fn sizes(&self) -> Sizes {
        match self {
            Self::Field(field) => field.sizes(),
            Self::Dataset(dataset) => dataset.sizes(),
        }
    }

    fn member(&self, name: &str) -> Option<&Variable> {
        match self {
            Self::Field(field) => field.member(name),
            Self::Dataset(dataset) => dataset.member(name),
        }
    }

    fn grid_coords(&self) -> Result<Arc<Variables>> {
        match self {
            Self::Field(field) => field.grid_coords(),
            Self::Dataset(dataset) => dataset.grid_coords(),
        }
    }

    fn data_plans(&self) -> Vec<Plan> {
        match self {
            Self::Field(field) => field.data_plans(),
            Self::Dataset(dataset) => dataset.data_plans(),
        }
    }

    fn rebuild(&self, coords: Variables, change: impl FnMut(&Variable) -> Result<Variable>) -> Result<Self> {
        match self {
            Self::Field(field) => field.rebuild(coords, change).map(Self::Field),
            Self::Dataset(dataset) => dataset.rebuild(coords, change).map(Self::Dataset),
        }
    }
}

/// Data that waits for a reduction.
#[derive(Clone)]
pub struct Grouped {
    pub data: Data,
    pub by: Arc<Split>,
}

pub enum Split {
    Groups(Grouping),
    /// By the bins of a key on several dimensions.
    Classes(Classes),
    Rolling(Rolling),
    Coarsen(Coarsen),
    Weighted(Field),
}

impl Split {
    /// The dimensions that a reduction takes, where the user has `named` some.
    pub fn dims(by: Option<&Self>, named: Option<Vec<Name>>, data: &Data) -> Result<Vec<Name>> {
        let dims = match by {
            None | Some(Self::Weighted(_)) => return Ok(named.unwrap_or_else(|| data.sizes().into_keys().collect())),
            Some(Self::Groups(grouping)) => vec![grouping.dim.clone()],
            Some(Self::Classes(classes)) => classes.dims().to_vec(),
            Some(Self::Rolling(rolling)) => rolling.dims(),
            Some(Self::Coarsen(coarsen)) => coarsen.widths.iter().map(|(dim, _)| dim.clone()).collect(),
        };
        if named.is_some_and(|named| named != dims) {
            bail!("groups are reduced along `{}`: reduce other dimensions in a step of their own", dims.join("`, `"));
        }
        Ok(dims)
    }
}

/// What `slice(from, to, step)` makes.
#[derive(Clone, Debug)]
pub struct Slice {
    pub from: Option<Scalar>,
    pub to: Option<Scalar>,
    pub step: Option<i64>,
}
