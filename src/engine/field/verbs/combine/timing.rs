//! What puts the steps of a file in order.

use crate::array::DType;
use crate::field::model::axis::{Role, find_coord};
use crate::field::model::{Dataset, Labelled, Name, Variable};

/// The time dimension, or else a scalar time coordinate, which makes the dataset one step, or else the dimension
/// along which a coordinate has times.
pub fn time_name(dataset: &Dataset) -> Option<Name> {
    let by_coord = || {
        let (name, coord) = find_coord(&dataset.coords, Role::Time)?;
        match &*coord.dims {
            [] => Some(name.clone()),
            [dim] if dataset.labels(dim).is_none() => Some(dim.clone()),
            _ => None,
        }
    };
    dataset.find_dim(Role::Time).or_else(by_coord)
}

/// What orders the steps of `dim`, whatever it is called. WRF spells its times in the variable `Times`.
pub(super) fn clock<'a>(dataset: &'a Dataset, dim: &str) -> Option<&'a Variable> {
    let is_clock = |(name, it): &(&Name, &Variable)| {
        *it.dims == [Name::from(dim)] && (matches!(it.dtype(), DType::Time(_)) || &***name == "Times")
    };
    let variable = || dataset.variables.iter().find(is_clock).map(|(_, variable)| variable);
    dataset.times_along(dim).or(dataset.labels(dim)).or_else(variable)
}
