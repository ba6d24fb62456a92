//! Groups along one dimension: what `groupby` and `resample` both make.

use std::sync::Arc;

use super::apply::{Applied, Function, Inputs};
use crate::array::Scalar;
use crate::array::index::{Index, cells};
use crate::base::{Result, Within, bail, budget, error, listing};
use crate::field::model::select::{Method, equal_positions, positions};
use crate::field::model::{Dataset, Field, Labelled, Name, Sizes, Variable, Variables, align};
use crate::field::verbs::relabel::gather;
use crate::field::verbs::reshape::counting;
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
    /// With several keys, the labels of each. The groups are all their combinations, row by row.
    levels: Vec<Variable>,
    /// If the groups are the cells of a grid, all its coordinates.
    grid: Option<Arc<Variables>>,
}

/// The values of a coordinate, or of a part of one such as `time.month`.
pub fn key_named(grid: &impl Labelled, name: &str) -> Result<Field> {
    match name.split_once('.').filter(|_| !grid.coords().contains_key(name)) {
        Some((coord, part)) => {
            let part = part.trim_start_matches("dt.");
            Ok(grid.coord(coord)?.date_part(part.parse()?)?.named(part))
        }
        None => grid.coord(name),
    }
}

impl Grouping {
    pub fn new(dim: &Name, labels: Variable, members: Arc<[Index]>) -> Self {
        Self { dim: dim.clone(), labels, members, least: None, levels: Vec::new(), grid: None }
    }

    /// With the `members` of each cell of a `grid` that has these `axes`, row by row. An empty cell is missing, but for its count.
    pub fn by_cells(dim: &Name, members: Arc<[Index]>, axes: Vec<Variable>, grid: Arc<Variables>) -> Result<Self> {
        let least = Some(vec![1; members.len()].into());
        Ok(Self {
            levels: axes,
            grid: Some(grid),
            least,
            ..Self::new(dim, counting(&" group".into(), members.len())?, members)
        })
    }

    /// By one key or several, which lie along the same dimension.
    pub fn by_fields(grid: &impl Labelled, keys: &[Field]) -> Result<Self> {
        let mut each: Vec<Self> = keys.iter().map(|key| Self::by_field(grid, key)).collect::<Result<_>>()?;
        if each.len() < 2 {
            return each.pop().ok_or_else(|| error!("groups need a key"));
        }
        let mut group_of = vec![Some(0); grid.size_of(&each[0].dim)?];
        let count = cells(&each.iter().map(|by| by.members.len()).collect::<Vec<_>>());
        budget::reserve(count.saturating_mul(64))?;
        for by in &each {
            let outer = std::mem::replace(&mut group_of, vec![None; grid.size_of(&by.dim)?]);
            for (nth, at) in by.members.iter().enumerate().flat_map(|(nth, all)| all.iter().map(move |at| (nth, at))) {
                group_of[at] = outer[at].map(|outer| outer * by.members.len() + nth);
            }
        }
        let mut members = vec![Vec::new(); count];
        group_of.iter().enumerate().for_each(|(at, group)| group.iter().for_each(|&nth| members[nth].push(at)));
        let all = Self::new(
            &each[0].dim,
            counting(&" group".into(), count)?,
            members.into_iter().map(Index::from_iter).collect(),
        );
        let all = Self { levels: each.into_iter().map(|by| by.labels).collect(), ..all };
        if all.level_sizes().len() < keys.len() {
            return Err(error!("two keys have one name").help("give each its own, with rename()"));
        }
        Ok(all)
    }

    /// By the values of a field along one dimension, in ascending order. Missing ones join no group.
    fn by_field(grid: &impl Labelled, key: &Field) -> Result<Self> {
        let key = align::onto(grid, key)?;
        let [dim] = key.dims() else {
            bail!("labels must lie along one dimension here, not ({})", listing(key.dims()))
        };
        grid.size_of(dim)?;
        let values = key.values()?;
        let present = equal_positions(&values).into_iter().filter(|same| !values.get(same[0]).is_missing());
        let members: Arc<[Index]> = present.map(Index::from_iter).collect();
        let labels = values.take(&[members.iter().map(|group| group.get(0)).collect()]);
        let mut labels =
            Variable::along(&key.name().unwrap_or("group").into(), labels)?.with_attrs(key.variable.attrs.clone());
        if let (Some("month"), Some(times)) = (key.name(), grid.times_along(dim)) {
            labels.note_calendar_of_months(times.dtype());
        }
        Ok(Self::new(dim, labels, members))
    }

    /// The dimension of the result.
    pub fn name(&self) -> &Name {
        &self.labels.dims[0]
    }

    /// The dimensions of the result: one for each key.
    pub fn result_dims(&self) -> Vec<Name> {
        if self.levels.is_empty() { vec![self.name().clone()] } else { self.level_sizes().into_keys().collect() }
    }

    fn level_sizes(&self) -> Sizes {
        self.levels.iter().flat_map(Variable::sizes).collect()
    }

    /// `data`, which has a position for each of the groups `filled`, with all groups and their labels.
    pub fn labelled<T: Labelled>(&self, data: &T, filled: &[usize]) -> Result<T> {
        let sources: Vec<Option<usize>> = (0..self.members.len()).map(|nth| filled.binary_search(&nth).ok()).collect();
        let all = gather(data, self.name(), &sources, &Scalar::MISSING)?;
        self.by_keys(all.assign_coord(self.name(), self.labels.clone())?)
    }

    /// `data`, which lies along the groups, with a dimension for each key in their place.
    fn by_keys<T: Labelled>(&self, data: T) -> Result<T> {
        if self.levels.is_empty() {
            return Ok(data);
        }
        let mut coords = (**data.coords()).clone();
        coords.retain(|_, coord| !coord.has_dim(self.name()));
        coords.extend(self.levels.iter().map(|labels| (labels.dims[0].clone(), labels.clone())));
        coords.extend(self.grid.iter().flat_map(|grid| (**grid).clone()));
        data.rebuild(coords, |variable| variable.unstacked(self.name(), &self.level_sizes()))
    }

    pub(super) fn groups_of(&self, field: &Field) -> Result<Groups> {
        let axis = field.axis_of(&self.dim)?;
        let groups = Groups::none(field.dims().len()).along(axis, self.members.clone());
        Ok(match &self.least {
            Some(least) => groups.needing(axis, least.clone()),
            None => groups,
        })
    }

    /// The field of `reduced`, which has a value for each group of `field`.
    pub(super) fn result(&self, field: &Field, reduced: Variable) -> Result<Field> {
        self.by_keys(Field::new(
            field.name.clone(),
            reduced.renamed_dims(|dim| self.renamed(dim))?,
            &self.coords_of(field),
        ))
    }

    /// One value for each group, where the split dimension was.
    pub fn reduce(&self, field: &Field, reduction: Reduction) -> Result<Field> {
        let groups = match (reduction, &self.grid) {
            (Reduction::Count, Some(_)) => Self { least: None, ..self.clone() }.groups_of(field)?,
            _ => self.groups_of(field)?,
        };
        self.result(field, field.reduced_variable(reduction, groups, std::slice::from_ref(&self.dim))?)
    }

    /// The same, with a user's function of each group's members.
    pub fn apply(&self, field: &Field, function: Function) -> Result<Applied> {
        let role = Role::Groups { members: self.members.clone(), least: self.least.clone() };
        let dims: Vec<Name> = field.dims().iter().map(|dim| self.renamed(dim)).collect();
        let roles = vec![(field.axis_of(&self.dim)?, role)];
        let applied =
            function.on(Inputs::grouped(field, field.data().clone(), &dims, roles, self.coords_of(field))?)?;
        applied.into_iter().map(|(key, part)| Ok((key, self.by_keys(part)?))).collect()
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

    /// `per_group` with its values in the order of the groups, along one dimension.
    fn in_order(&self, per_group: &Field) -> Result<Field> {
        let mut ordered = per_group.with_data(per_group.data().kept());
        for wanted in if self.levels.is_empty() { std::slice::from_ref(&self.labels) } else { &self.levels } {
            let name = &wanted.dims[0];
            let Some(labels) = per_group.labels(name) else {
                let error =
                    error!("expected values for each `{name}`, found a field on ({})", listing(per_group.dims()));
                return Err(error.help("use a reduction of the same grouping, such as its mean()"));
            };
            let found = positions(name, labels, &wanted.data.load()?, Method::Exact);
            ordered = ordered.take(name, &found.within(|| format!("along `{name}`"))?)?;
        }
        if self.levels.is_empty() { Ok(ordered) } else { ordered.stacked(&self.result_dims(), self.name()) }
    }

    /// `per_group`, which has a value for each group, with that value at each of the group's
    /// positions in `grid`: a climatology laid along time.
    pub fn spread(&self, grid: &impl Labelled, per_group: &Field) -> Result<Field> {
        let name = self.name();
        let per_group = &self.in_order(per_group)?;
        let mut sources = vec![None; grid.size_of(&self.dim)?];
        for (from, group) in self.members.iter().enumerate() {
            group.iter().for_each(|at| sources[at] = Some(from));
        }
        let variable = per_group.variable.gathered(name, &sources, &Scalar::MISSING)?;
        let variable = variable.renamed_dims(|dim| if dim == name { self.dim.clone() } else { dim.clone() })?;
        let mut coords = (*per_group.coords).clone();
        coords.retain(|_, coord| !coord.has_dim(name));
        coords.extend(grid.labels(&self.dim).map(|labels| (self.dim.clone(), labels.clone())));
        Ok(Field::new(per_group.name.clone(), variable, &Arc::new(coords)))
    }
}
