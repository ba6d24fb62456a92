//! The one reading of a field's horizontal grid: where its cells lie, and in which system.

use std::sync::Arc;

use super::point::Point;
use super::rotation::Rotation;
use crate::array::index::Index;
use crate::base::{Error, Result, error, listing};
use crate::field::model::axis::{Role, find_places, is_rotated, turned};
use crate::field::model::crs::Crs;
use crate::field::model::select::tolerance;
use crate::field::model::{Labelled, Name, Variable, Variables};

/// In degrees: how far a rotation may put a cell from its stated place.
const LARGEST_MISS: f64 = 0.01;

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// Rows are parallels, and columns meridians.
    Rectilinear,
    /// The same about another pole, which the file may fail to name.
    Rotated(Option<Rotation>),
    /// Each cell has a latitude and a longitude of its own.
    Curved,
}

pub struct Grid {
    /// With bounds, any cell areas, and any grid mapping.
    pub coords: Arc<Variables>,
    pub kind: Kind,
    /// The coordinates that place its cells northward and eastward.
    pub names: [Name; 2],
}

/// The coordinate along one dimension for which `is_meant` holds.
fn axis_of(coords: &Variables, is_meant: impl Fn(&str, &Variable) -> bool) -> Option<Name> {
    let axes = coords.iter().filter(|(name, coord)| coord.dims.len() == 1 && is_meant(name, coord));
    axes.min_by_key(|(name, coord)| !coord.has_dim(name)).map(|(name, _)| name.clone())
}

/// Whether `map` only repeats the labels of `axis`.
fn repeats(map: &Variable, axis: &Variable) -> Result<bool> {
    if !map.has_dim(&axis.dims[0]) {
        return Ok(false);
    }
    let places = map.data.load()?.to_f64()?;
    let repeated = axis.broadcast(&map.sizes().collect())?.data.load()?.to_f64()?;
    Ok(places.iter().zip(repeated).all(|(place, label)| turned(place - label).abs() <= tolerance(None, 360.0)))
}

/// True places win over a `stated` pole. `None` if no rotation leads to them.
fn rotated_kind(stated: Option<Rotation>, axes: [&Variable; 2], coords: &Variables) -> Result<Option<Kind>> {
    let lies_on_axes =
        |(_, map): &(&Name, &Variable)| map.dims.len() == 2 && axes.iter().all(|axis| map.has_dim(&axis.dims[0]));
    let maps = find_places(coords).filter(|maps| maps.iter().all(lies_on_axes) && maps[0].1.data.cells() > 1);
    let Some(maps) = maps else { return Ok(Some(Kind::Rotated(stated))) };
    let [rows, columns] = axes.map(|axis| axis.shape()[0] - 1);
    let mut cells = Vec::new();
    for at in [[rows / 4, 0], [rows, columns / 2], [0, 0], [0, columns], [rows, 0], [rows, columns]] {
        let value = |variable: &Variable| {
            let cell =
                (0..2).try_fold(variable.clone(), |it, nth| it.take(&axes[nth].dims[0], &Index::one(at[nth])))?;
            Ok::<_, Error>(cell.data.load()?.to_f64()?[0])
        };
        cells.push(([value(axes[0])?, value(axes[1])?], [value(maps[0].1)?, value(maps[1].1)?]));
    }
    cells.retain(|(_, [north, east])| north.abs() <= 90.0 && east.is_finite());
    let fits = |rotation: &Rotation| {
        let point = |[north, east]: [f64; 2]| Point::at(north, east);
        let miss = |&([north, east], truly): &([f64; 2], [f64; 2])| {
            point(rotation.unrotated(north, east)).angle_to(point(truly))
        };
        cells.iter().all(|cell| miss(cell).to_degrees() < LARGEST_MISS)
    };
    let other = cells.iter().find(|cell| cell.0 != cells[0].0);
    let fitted = other.map(|other| Rotation::through([cells[0].0, other.0], [cells[0].1, other.1]));
    Ok(stated.into_iter().chain(fitted).find(fits).map(|rotation| Kind::Rotated(Some(rotation))))
}

impl Grid {
    pub fn of(data: &impl Labelled) -> Result<Self> {
        Self::find(data)?.ok_or_else(|| {
            let dims = listing(data.sizes().keys());
            match data.find_dim(Role::Y).and(data.find_dim(Role::X)) {
                Some(_) => error!("the grid ({dims}) is projected, or has no latitudes and longitudes")
                    .help("give it those as coordinates, or warp it first"),
                None => error!("there are not both latitudes and longitudes along ({dims})"),
            }
        })
    }

    /// `None` if it has no latitudes and longitudes along its dimensions.
    pub fn find(data: &impl Labelled) -> Result<Option<Self>> {
        let coords = data.grid_coords()?;
        let axis = |role| axis_of(&coords, |name, coord| Role::of(name, Some(coord)) == Some(role));
        let rotated =
            |role| axis_of(&coords, |name, it| Role::of(name, Some(it)) == Some(role) && is_rotated(name, it));
        if let (Some(rows), Some(columns)) = (rotated(Role::Y), rotated(Role::X)) {
            let stated = Crs::of(&coords).and_then(|crs| crs.pole()).map(Rotation::new);
            if let Some(kind) = rotated_kind(stated, [&coords[&rows], &coords[&columns]], &coords)? {
                return Ok(Some(Self { kind, names: [rows, columns], coords }));
            }
        }
        let Some([north, east]) = find_places(&coords).filter(|both| both.iter().all(|it| !it.1.dims.is_empty()))
        else {
            return Ok(None);
        };
        let (kind, names) = match (axis(Role::Latitude), axis(Role::Longitude)) {
            _ if north.1.dims.len() == 1 && east.1.dims.len() == 1 && north.1.dims != east.1.dims => {
                (Kind::Rectilinear, [north.0.clone(), east.0.clone()])
            }
            (Some(rows), Some(columns))
                if north.1.dims.len() == 2
                    && repeats(north.1, &coords[&rows])?
                    && repeats(east.1, &coords[&columns])? =>
            {
                (Kind::Rectilinear, [rows, columns])
            }
            _ => (Kind::Curved, [north.0.clone(), east.0.clone()]),
        };
        Ok(Some(Self { coords, kind, names }))
    }

    /// The coordinate that places cells northward, and the one that places them eastward.
    pub fn places(&self) -> [&Variable; 2] {
        [&self.coords[&self.names[0]], &self.coords[&self.names[1]]]
    }

    pub fn dims(&self) -> Vec<Name> {
        let [north, east] = self.places();
        north.dims.iter().chain(east.dims.iter().filter(|dim| !north.has_dim(dim))).cloned().collect()
    }

    /// The refusal of work that needs rows and columns along parallels and meridians.
    pub(super) fn not_rectilinear(&self) -> Error {
        let [north, east] = &self.names;
        let error = match self.kind {
            Kind::Curved => error!("the grid is curvilinear: `{north}` and `{east}` lie on ({})", listing(self.dims())),
            _ => error!("the grid is rotated: `{north}` and `{east}` are not true latitudes and longitudes"),
        };
        error.help("this needs one-dimensional latitude and longitude")
    }

    /// The dimensions of its rows and columns, if those are true parallels and meridians.
    pub fn true_axes(&self) -> Result<Vec<Name>> {
        if self.kind == Kind::Rectilinear { Ok(self.dims()) } else { Err(self.not_rectilinear()) }
    }
}
