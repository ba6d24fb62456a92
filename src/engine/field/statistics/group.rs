//! Groups along one dimension: what `groupby` and `resample` both make.

use std::sync::Arc;

use super::apply::{Applied, Function, Inputs};
use crate::array::index::Index;
use crate::base::{Result, Within, bail, error, listing};
use crate::field::model::select::{Method, positions, sorted_order};
use crate::field::model::{Dataset, Field, Labelled, Name, Variable, Variables, align};
use crate::kernel::Reduction;
use crate::plan::Groups;
use crate::plan::steps::Role;

#[derive(Clone, Debug)]
pub struct Grouping {
    /// The dimension that is split.
    pub dim: Name,
    /// One label for each group, along the dimension of the result.
    pub labels: Variable,
    pub members: Arc<[Index]>,
    /// For each group, the values below which its result is missing.
    pub least: Option<Arc<[usize]>>,
}

impl Grouping {
    /// By a coordinate, or a part of one such as `time.month`.
    pub fn by_name(grid: &impl Labelled, name: &str) -> Result<Self> {
        let key = match name.split_once('.').filter(|_| !grid.coords().contains_key(name)) {
            Some((coord, part)) => {
                let part = part.trim_start_matches("dt.");
                grid.coord(coord)?.date_part(part.parse()?)?.named(part)
            }
            None => grid.coord(name)?,
        };
        Self::by_field(grid, &key)
    }

    /// By the values of a field along one dimension, in ascending order. Missing ones join no group.
    pub fn by_field(grid: &impl Labelled, key: &Field) -> Result<Self> {
        let key = align::onto(grid, key)?;
        let [dim] = key.dims() else {
            bail!("labels must lie along one dimension here, not ({})", listing(key.dims()))
        };
        grid.size_of(dim)?;
        let values = key.values()?;
        let mut order = sorted_order(&values);
        order.retain(|&at| !values.get(at).is_missing());
        let members: Arc<[Index]> = order
            .chunk_by(|&a, &b| values.get(a) == values.get(b))
            .map(|same| same.iter().copied().collect())
            .collect();
        let labels = values.take(&[members.iter().map(|group| group.get(0)).collect()]);
        let labels =
            Variable::along(&key.name().unwrap_or("group").into(), labels)?.with_attrs(key.variable.attrs.clone());
        Ok(Self { dim: dim.clone(), labels, members, least: None })
    }

    /// The dimension of the result.
    pub fn name(&self) -> &Name {
        &self.labels.dims[0]
    }

    /// One value for each group, where the split dimension was.
    pub fn reduce(&self, field: &Field, reduction: Reduction) -> Result<Field> {
        let axis = field.axis_of(&self.dim)?;
        let mut groups = Groups::none(field.dims().len()).along(axis, self.members.clone());
        if let Some(least) = &self.least {
            groups = groups.needing(axis, least.clone());
        }
        let reduced = field.reduced_variable(reduction, groups, std::slice::from_ref(&self.dim))?;
        Ok(Field::new(field.name.clone(), reduced.renamed_dims(|dim| self.renamed(dim))?, &self.coords_of(field)))
    }

    /// The same, with a user's function of each group's members.
    pub fn apply(&self, field: &Field, function: Function) -> Result<Applied> {
        let role = Role::Groups { members: self.members.clone(), least: self.least.clone() };
        let dims: Vec<Name> = field.dims().iter().map(|dim| self.renamed(dim)).collect();
        let roles = vec![(field.axis_of(&self.dim)?, role)];
        function.on(Inputs::grouped(field, field.data().clone(), &dims, roles, self.coords_of(field))?)
    }

    fn renamed(&self, dim: &Name) -> Name {
        if *dim == self.dim { self.name() } else { dim }.clone()
    }

    /// Those of a result.
    fn coords_of(&self, field: &Field) -> Arc<Variables> {
        let mut coords: Variables = (*field.coords).clone();
        coords.retain(|_, coord| !coord.has_dim(&self.dim));
        coords.insert(self.name().clone(), self.labels.clone());
        Arc::new(coords)
    }

    /// The same for each variable. Those without the dimension stay, and those that `reduction`
    /// does not apply to, such as time bounds in a sum, go.
    pub fn reduce_dataset(&self, dataset: &Dataset, reduction: Reduction) -> Result<Dataset> {
        dataset.map_fields(|field| match field.variable.has_dim(&self.dim) {
            true if !field.dtype().is_numeric() => Ok(None),
            true => self.reduce(field, reduction).map(Some),
            false => Ok(Some(field.clone())),
        })
    }

    /// `per_group`, which has a value for each group, with that value at each of the group's
    /// positions in `grid`: a climatology laid along time.
    pub fn spread(&self, grid: &impl Labelled, per_group: &Field) -> Result<Field> {
        let name = self.name();
        let Some(labels) = per_group.labels(name) else {
            let error = error!("expected values for each `{name}`, found a field on ({})", listing(per_group.dims()));
            return Err(error.help("use a reduction of the same grouping, such as its mean()"));
        };
        let found =
            positions(name, labels, &self.labels.data.load()?, Method::Exact).within(|| format!("along `{name}`"))?;
        let mut sources = vec![None; grid.size_of(&self.dim)?];
        for (group, from) in self.members.iter().zip(found.iter()) {
            group.iter().for_each(|at| sources[at] = Some(from));
        }
        let kept = per_group.with_data(per_group.data().kept());
        let variable = per_group.variable.with_data(kept.gathered(per_group.axis_of(name)?, &sources)?);
        let variable = variable.renamed_dims(|dim| if dim == name { self.dim.clone() } else { dim.clone() })?;
        let mut coords = (*per_group.coords).clone();
        coords.retain(|_, coord| !coord.has_dim(name));
        coords.extend(grid.labels(&self.dim).map(|labels| (self.dim.clone(), labels.clone())));
        Ok(Field::new(per_group.name.clone(), variable, &Arc::new(coords)))
    }
}
