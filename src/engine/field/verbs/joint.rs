//! Several fields on the grid that they add up to.

use std::sync::Arc;

use crate::base::Result;
use crate::field::model::crs::is_mapping;
use crate::field::model::{Field, Labelled, Name, Sizes, Variable, Variables, align};
use crate::plan::Plan;

/// A grid's dimensions and coordinates, and each field in its order.
type OnOneGrid = (Arc<[Name]>, Arc<Variables>, Vec<Plan>);

pub(super) fn joint_grid(fields: &[&Field]) -> Result<OnOneGrid> {
    let Some(first) = fields.first() else { return Ok(Default::default()) };
    let same = |field: &&Field| {
        Arc::ptr_eq(&field.coords, &first.coords) && field.dims() == first.dims() && field.shape() == first.shape()
    };
    if fields.iter().all(same) {
        return Ok((
            first.variable.dims.clone(),
            first.coords.clone(),
            fields.iter().map(|field| field.data().clone()).collect(),
        ));
    }
    let (sizes, coords, variables) = aligned(fields)?;
    let dims: Arc<[Name]> = sizes.into_keys().collect();
    let plans = variables.iter().map(|variable| Ok(variable.arranged(dims.clone())?.data)).collect::<Result<_>>()?;
    Ok((dims, coords, plans))
}

/// The grid that one or more `fields` add up to, and each with its positions in that grid's order.
pub(in crate::field) fn aligned(fields: &[&Field]) -> Result<(Sizes, Arc<Variables>, Vec<Variable>)> {
    let mut grid = Joint { sizes: fields[0].sizes(), coords: fields[0].coords.clone() };
    let mut variables = vec![fields[0].variable.clone()];
    for field in &fields[1..] {
        let field = align::onto(&grid, *field)?;
        grid.add(&field)?;
        variables.push(field.variable);
    }
    // Unnamed axes have only their order to go by, so `row * matrix` is as in numpy.
    if fields.iter().all(|field| has_unnamed_axes_in_order(field)) {
        grid.sizes.sort_by_cached_key(|dim, _| axis_number(dim));
    }
    Ok((grid.sizes, grid.coords, variables))
}

fn axis_number(dim: &str) -> Option<usize> {
    dim.strip_prefix("dim_")?.parse().ok()
}

fn has_unnamed_axes_in_order(field: &Field) -> bool {
    let numbers = || field.dims().iter().map(|dim| axis_number(dim));
    numbers().all(|number| number.is_some()) && numbers().is_sorted()
}

/// The name that all of `fields` have, if there is one.
pub(in crate::field) fn shared_name(fields: &[&Field]) -> Option<Name> {
    fields.first()?.name.clone().filter(|name| fields.iter().all(|field| field.name() == Some(name)))
}

/// Each of `fields` on the dimensions of all, with length 1 on those that it lacks. Their coordinates are those of all.
pub fn on_one_grid<const N: usize>(fields: [&Field; N]) -> Result<[Field; N]> {
    let (dims, coords, plans) = joint_grid(&fields)?;
    Ok(std::array::from_fn(|nth| Field {
        name: shared_name(&fields),
        variable: Variable::bare(dims.clone(), plans[nth].clone()),
        coords: coords.clone(),
    }))
}

/// The dimensions and coordinates that several fields add up to.
#[derive(Clone)]
struct Joint {
    sizes: Sizes,
    coords: Arc<Variables>,
}

impl Joint {
    /// As in xarray, a scalar coordinate gives way to an axis, and goes if two fields disagree on it.
    fn add(&mut self, field: &Field) -> Result<()> {
        self.sizes.extend(field.variable.sizes());
        let lie_alike = |ours: &Variable, theirs: &Variable| !ours.dims.is_empty() && ours.dims == theirs.dims;
        for (name, theirs) in field.coords.iter() {
            match self.coords.get(name) {
                // That of a slice gives way to that of the whole.
                Some(ours)
                    if theirs.dims.len() > ours.dims.len() && ours.dims.iter().all(|dim| theirs.has_dim(dim)) =>
                {
                    Arc::make_mut(&mut self.coords).insert(name.clone(), theirs.clone());
                }
                // A coordinate that was taken from a dataset knows less of its cells than a variable's does.
                Some(ours) if ours.bounds.is_none() && theirs.bounds.is_some() && lie_alike(ours, theirs) => {
                    let bounded = Variable { bounds: theirs.bounds.clone(), ..ours.clone() };
                    Arc::make_mut(&mut self.coords).insert(name.clone(), bounded);
                }
                Some(ours) if !ours.dims.is_empty() => {}
                _ if is_mapping(theirs) && self.coords.values().any(is_mapping) => {}
                Some(ours) if theirs.dims.is_empty() && ours.same_values(theirs)? => {}
                Some(_) if theirs.dims.is_empty() => drop(Arc::make_mut(&mut self.coords).shift_remove(name)),
                _ => drop(Arc::make_mut(&mut self.coords).insert(name.clone(), theirs.clone())),
            }
        }
        let shadowed = |name: &Name, coord: &Variable| coord.dims.is_empty() && self.sizes.contains_key(name);
        if self.coords.iter().any(|(name, coord)| shadowed(name, coord)) {
            Arc::make_mut(&mut self.coords).retain(|name, coord| !shadowed(name, coord));
        }
        Ok(())
    }
}

impl Labelled for Joint {
    fn coords(&self) -> &Arc<Variables> {
        &self.coords
    }

    fn sizes(&self) -> Sizes {
        self.sizes.clone()
    }

    fn data_plans(&self) -> Vec<Plan> {
        Vec::new()
    }

    fn rebuild(&self, coords: Variables, _: impl FnMut(&Variable) -> Result<Variable>) -> Result<Self> {
        Ok(Self { sizes: self.sizes.clone(), coords: Arc::new(coords) })
    }
}
