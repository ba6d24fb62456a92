//! An event's mask, whose axes every other input is put on.

use super::footprint::Footprint;
use crate::base::{Result, bail, error, listing};
use crate::field::axis::Role;
use crate::field::index::{Index, whole};
use crate::field::time::Time;
use crate::field::{Dataset, Field, Labelled, Name, Scalar, align, combine};

/// A mask up to this size is read in one piece.
const MOST_LOADED_CELLS: usize = 1 << 22;

pub struct Mask {
    /// On time, rows and columns.
    pub field: Field,
    pub time: Name,
    pub space: [Name; 2],
    pub times: Vec<Time>,
}

impl Mask {
    /// The first variable that lies on time and space, whatever its name.
    pub fn of(file: &Dataset) -> Result<Self> {
        let Some(time) = combine::time_name(file) else { bail!("it has no time axis") };
        let candidates = file
            .fields()
            .map(|(_, field)| field)
            .filter(|field| field.dtype().is_numeric() && !file.is_auxiliary(field));
        let spatial = |field: &Field| field.dims().iter().filter(|dim| **dim != time).count();
        let fits =
            |field: &Field| spatial(field) >= 2 && field.variable.has_dim(&time) == file.sizes().contains_key(&time);
        let Some(mut field) = candidates.into_iter().find(fits) else {
            bail!("none of its variables ({}) lies on time and two spatial dimensions", listing(file.names()));
        };
        if !field.variable.has_dim(&time) {
            field = field.expand_dims(&time, None)?;
        }
        let roles = [Role::Latitude, Role::Longitude].map(|role| field.find_dim(role));
        let others: Vec<Name> = field.dims().iter().filter(|dim| **dim != time).cloned().collect();
        let space = match (roles, &others[..]) {
            ([Some(rows), Some(columns)], _) if rows != columns => [rows, columns],
            (_, [rows, columns]) => [rows.clone(), columns.clone()],
            _ => bail!("cannot tell which of ({}) are the two spatial dimensions", listing(&others)),
        };
        field = without_others(field, &[&time, &space[0], &space[1]])?.transpose(&[
            time.clone(),
            space[0].clone(),
            space[1].clone(),
        ])?;
        if field.data().cells() <= MOST_LOADED_CELLS {
            field = field.loaded()?;
        }
        let as_time = |label| {
            if let Scalar::Time(time) = label {
                Ok(time)
            } else {
                Err(error!("`{time}` holds {label}, which is not a time"))
            }
        };
        let times: Vec<Time> = field.coord(&time)?.values()?.scalars().map(as_time).collect::<Result<_>>()?;
        let mut sorted: Vec<&Time> = times.iter().collect();
        sorted.sort_by_key(|time| time.micros());
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            bail!("the time {} occurs twice", pair[0]);
        }
        Ok(Self { field, time, space, times })
    }

    pub fn shape(&self) -> [usize; 2] {
        [self.field.shape()[1], self.field.shape()[2]]
    }

    pub fn cells(&self) -> usize {
        self.shape().iter().product()
    }

    pub fn footprint(&self, step: usize) -> Result<Footprint> {
        let mut window = whole(self.field.shape());
        window[0] = Index::one(step);
        Footprint::of(&self.field.data().fetch(&window)?)
    }

    /// `field` on this mask's rows and columns, which come last, after any dimensions of its own.
    pub fn fit(&self, field: &Field) -> Result<Field> {
        let mut field = align::cut(&self.field, field, &self.space)?;
        if field.dims().ends_with(&self.space) {
            return Ok(field);
        }
        let mut sizes = field.sizes();
        sizes.retain(|dim, _| !self.space.contains(dim));
        sizes.extend(self.space.iter().cloned().zip(self.shape()));
        field.variable = field.variable.broadcast(&sizes)?;
        Ok(field)
    }

    /// The same, for what must be one map.
    pub fn fit_map(&self, field: &Field) -> Result<Field> {
        without_others(self.fit(field)?, &[&self.space[0], &self.space[1]])
    }
}

/// Drops dimensions of length 1 that are not among `dims`. A longer one is an error.
fn without_others(field: Field, dims: &[&Name]) -> Result<Field> {
    field.sizes().iter().filter(|(dim, _)| !dims.contains(dim)).try_fold(field.clone(), |field, (dim, len)| match len {
        1 => field.at(dim, 0),
        _ => bail!("it has the dimension `{dim}`, and may only lie on ({})", listing(dims)),
    })
}
