//! What fields and datasets share: coordinates, and the operations that only rearrange.

use std::collections::HashMap;
use std::sync::Arc;

use super::axis::Role;
use super::field::Field;
use super::select::{Labels, Method, Pick};
use super::variable::{Name, Sizes, Variable, Variables, sizes_of};
use super::{axis, select};
use crate::array::index::Index;
use crate::array::time::Time;
use crate::array::{DType, Values};
use crate::base::{Result, Within, bail, budget, error, listing, unknown};
use crate::plan::Plan;

pub trait Labelled: Clone {
    fn coords(&self) -> &Arc<Variables>;

    fn sizes(&self) -> Sizes;

    /// The values of its data variables.
    fn data_plans(&self) -> Vec<Plan>;

    /// A copy with these coordinates, and each data variable passed through `change`.
    fn rebuild(&self, coords: Variables, change: impl FnMut(&Variable) -> Result<Variable>) -> Result<Self>;

    /// A copy with data variables and coordinates alike passed through `change`.
    fn map_all(&self, change: impl Fn(&Variable) -> Result<Variable>) -> Result<Self> {
        let coords = self.coords().iter().map(|(name, coord)| Ok((name.clone(), change(coord)?)));
        self.rebuild(coords.collect::<Result<_>>()?, change)
    }

    fn with_coords(&self, coords: Variables) -> Result<Self> {
        self.rebuild(coords, |variable| Ok(variable.clone()))
    }

    fn assign_coord(&self, name: &str, coord: Variable) -> Result<Self> {
        let mut coords = (**self.coords()).clone();
        coords.insert(name.into(), coord);
        self.with_coords(coords)
    }

    /// A coordinate, or in a dataset also a data variable.
    fn member(&self, name: &str) -> Option<&Variable> {
        self.coords().get(name)
    }

    /// The coordinates with all that describes the grid: bounds, cell areas and the grid mapping.
    fn grid_coords(&self) -> Result<Arc<Variables>> {
        Ok(self.coords().clone())
    }

    /// `coord` with its bounds, which a dataset may hold as a variable.
    fn bounded(&self, coord: &Variable) -> Result<Variable> {
        match coord.bounds_name().and_then(|name| Some((name, self.member(name)?))) {
            Some((name, bounds)) => coord.bounded_by(name, bounds),
            None => Ok(coord.clone()),
        }
    }

    /// The times of the steps of `dim`: its labels, or else a coordinate of another name, as WRF's `XTIME`.
    fn times_along(&self, dim: &str) -> Option<&Variable> {
        let are_times = |it: &&Variable| matches!(it.dtype(), DType::Time(_)) && *it.dims == [Name::from(dim)];
        let others =
            || self.coords().values().filter(are_times).min_by_key(|it| it.text_attr("standard_name") != Some("time"));
        self.labels(dim).filter(are_times).or_else(others)
    }

    fn size_of(&self, dim: &str) -> Result<usize> {
        let sizes = self.sizes();
        sizes.get(dim).copied().ok_or_else(|| unknown("dimension", dim, sizes.keys()))
    }

    /// The coordinate that labels the positions of `dim`, if it has one.
    fn labels(&self, dim: &str) -> Option<&Variable> {
        self.coords().get(dim).filter(|coord| matches!(&*coord.dims, [only] if **only == *dim))
    }

    /// A coordinate as a field. A dimension without one counts from 0.
    fn coord(&self, name: &str) -> Result<Field> {
        let coord = match (self.coords().get(name), self.sizes()) {
            (Some(coord), _) => self.bounded(coord)?,
            (None, sizes) => {
                let len = *sizes.get(name).ok_or_else(|| unknown("coordinate", name, self.coords().keys()))?;
                budget::reserve(len.saturating_mul(8))?;
                Variable::along(&name.into(), Values::vector((0..len as i64).collect()))?
            }
        };
        Ok(Field::new(Some(name.into()), coord, self.coords()))
    }

    /// The dimension that plays `role`, by CF metadata or else by its name.
    fn find_dim(&self, role: Role) -> Option<Name> {
        axis::find_dim(self.coords(), &self.sizes(), role)
    }

    fn dim_for(&self, role: Role) -> Result<Name> {
        self.find_dim(role)
            .ok_or_else(|| error!("there is no {role} dimension among ({})", listing(self.sizes().keys())))
    }

    /// The positions `index`, which are within bounds, along `dim`.
    fn take(&self, dim: &str, index: &Index) -> Result<Self> {
        let coords = self.coords().iter().map(|(name, coord)| Ok((name.clone(), coord.take_labels(dim, index)?)));
        self.rebuild(coords.collect::<Result<_>>()?, |variable| variable.take(dim, index))
    }

    /// One position along `dim`. The dimension goes, and its label stays as a scalar coordinate.
    fn at(&self, dim: &str, position: usize) -> Result<Self> {
        let gone = [Name::from(dim)];
        let index = Index::one(position);
        let coords = self.coords().iter();
        let coords = coords.map(|(name, coord)| Ok((name.clone(), coord.take_labels(dim, &index)?.without(&gone)?)));
        self.rebuild(coords.collect::<Result<_>>()?, |variable| variable.take(dim, &index)?.without(&gone))
    }

    /// The coordinate `name`, with its bounds, if it can be selected by, and the dimension along which it lies.
    fn selector(&self, name: &str) -> Result<(Name, Variable)> {
        match self.coords().get(name) {
            Some(coord) if coord.dims.len() == 1 => Ok((coord.dims[0].clone(), self.bounded(coord)?)),
            Some(coord) => {
                let error = error!("cannot select by `{name}`, which lies on ({})", listing(&*coord.dims));
                Err(error.help("use where() with a condition on it, or isel()"))
            }
            None => {
                self.size_of(name)?;
                Err(error!("`{name}` has no coordinate to select by").help("select by position, with isel()"))
            }
        }
    }

    /// Selects by label along `dim`.
    fn sel(&self, dim: &str, wanted: &Labels, method: Method) -> Result<Self> {
        let (_, labels) = self.selector(dim)?;
        match select::locate(dim, &labels, wanted, method).within(|| format!("along `{dim}`"))? {
            Pick::One(position) => self.at(&labels.dims[0], position),
            Pick::Many(index) => self.take(&labels.dims[0], &index),
            Pick::Wrapped(index, unwrapped) => {
                let taken = self.take(&labels.dims[0], &index)?;
                taken.assign_coord(dim, taken.coords()[dim].relabelled(unwrapped.into()))
            }
        }
    }

    /// Renames a dimension, a coordinate, or both. Other names are left alone.
    fn rename_axis(&self, old: &str, new: &str) -> Result<Self> {
        if old != new && self.coords().contains_key(old) && self.coords().contains_key(new) {
            bail!("cannot rename `{old}` to `{new}`, which exists");
        }
        let rename = |name: &Name| if **name == *old { new.into() } else { name.clone() };
        let coords = self.coords().iter().map(|(name, coord)| Ok((rename(name), coord.renamed_dims(rename)?)));
        self.rebuild(coords.collect::<Result<_>>()?, |variable| variable.renamed_dims(rename))
    }

    /// Puts `dims` first, in that order. The others follow as they were.
    fn transpose(&self, dims: &[Name]) -> Result<Self> {
        dims.iter().try_for_each(|dim| self.size_of(dim).map(drop))?;
        self.map_all(|variable| {
            let mut order = variable.dims.to_vec();
            order.sort_by_key(|dim| dims.iter().position(|first| first == dim).unwrap_or(dims.len()));
            variable.arranged(order)
        })
    }

    /// Adds `dim` in front, labelled by `labels` or else by a scalar coordinate of that name.
    fn expand_dims(&self, dim: &str, labels: Option<Values>) -> Result<Self> {
        if self.sizes().contains_key(dim) {
            bail!("the dimension `{dim}` exists already");
        }
        let dim = Name::from(dim);
        let mut coords = (**self.coords()).clone();
        let len = labels.as_ref().map_or(1, Values::len);
        if let Some(labels) = labels {
            coords.insert(dim.clone(), Variable::along(&dim, labels)?);
        } else if let Some(scalar) = coords.get_mut(&dim).filter(|coord| coord.dims.is_empty()) {
            *scalar = scalar.arranged([dim.clone()])?;
        }
        self.rebuild(coords, |variable| {
            variable.broadcast(&[(dim.clone(), len)].into_iter().chain(variable.sizes()).collect())
        })
    }

    /// Orders the dimension of the one-dimensional `key` by its values. Equal ones keep their order.
    fn sort_by(&self, key: &Variable, ascending: bool) -> Result<Self> {
        let [dim] = &*key.dims else { bail!("cannot sort by values on ({})", listing(&*key.dims)) };
        if self.size_of(dim)? != key.shape()[0] {
            bail!("cannot sort {} positions along `{dim}` by {} values", self.size_of(dim)?, key.shape()[0]);
        }
        let order = select::sorted_order(&key.data.load()?);
        self.take(dim, &if ascending { order.into_iter().collect() } else { order.into_iter().rev().collect() })
    }

    /// With one position for each label of `dim`: its first, or its last. Their order stays.
    fn without_repeats(&self, dim: &str, keeps_last: bool) -> Result<Self> {
        let labels = self.coord(dim)?.values()?;
        let alike = select::equal_positions(&labels).into_iter();
        let mut kept: Vec<usize> = alike.map(|all| all[if keeps_last { all.len() - 1 } else { 0 }]).collect();
        kept.sort();
        self.take(dim, &kept.into_iter().collect())
    }

    /// The same, with every value in memory. They are computed in one run.
    fn loaded(&self) -> Result<Self> {
        let mut plans: Vec<Plan> = self.coords().values().map(|coord| coord.data.clone()).collect();
        plans.extend(self.data_plans());
        plans.retain(|plan| plan.loaded().is_none());
        let computed = Plan::load_all(&plans.iter().collect::<Vec<_>>())?;
        let loaded: HashMap<usize, Plan> = plans
            .iter()
            .zip(computed)
            .map(|(plan, values)| (plan.id(), Plan::from(values).with_gaps(|axis| plan.occupied(axis))))
            .collect();
        self.map_all(|variable| {
            let data = loaded.get(&variable.data.id()).unwrap_or(&variable.data).clone();
            Ok(Variable { data, ..variable.clone() })
        })
    }
}

impl Labelled for Field {
    fn coords(&self) -> &Arc<Variables> {
        &self.coords
    }

    fn sizes(&self) -> Sizes {
        self.variable.sizes().collect()
    }

    fn data_plans(&self) -> Vec<Plan> {
        vec![self.data().clone()]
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

impl Field {
    /// The field with these numbers as the coordinate of `dim`.
    pub fn with_coord(&self, dim: &str, labels: &[f64]) -> Result<Self> {
        self.with_labels(dim, Values::vector(labels.to_vec()))
    }

    /// The field with these times, such as `"2020-01-31T06:00"`, as the coordinate of `dim`.
    pub fn with_times(&self, dim: &str, times: &[&str], calendar: &str) -> Result<Self> {
        let calendar = calendar.parse()?;
        let micros = times.iter().map(|text| Ok(Time::parse(text, calendar)?.micros()));
        self.with_labels(dim, Values::times(&[times.len()], micros.collect::<Result<_>>()?, calendar))
    }

    fn with_labels(&self, dim: &str, labels: Values) -> Result<Self> {
        self.assign_coord(dim, Variable::along(&dim.into(), labels)?)
    }
}
