//! The one reading of a field's horizontal grid: where its cells lie, and in which system.

use std::sync::Arc;

use super::point::Point;
use super::projection::{Projection, Rotation};
use crate::array::index::Index;
use crate::base::{Error, Result, digest_of, error, listing};
use crate::field::model::axis::{Role, find_places, is_rotated, turned};
use crate::field::model::companions::steady_places;
use crate::field::model::crs::{Crs, MAPPING, find_mapping};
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
    /// Rows and columns are straight in the plane of its grid mapping.
    Projected,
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

/// A cell's labels along two axes, and its stated latitude and longitude.
type Sample = ([f64; 2], [f64; 2]);

/// A few cells far apart. `None` if no latitudes and longitudes lie on the axes.
fn samples(axes: [&Variable; 2], coords: &Variables) -> Result<Option<Vec<Sample>>> {
    let lies_on_axes =
        |(_, map): &(&Name, &Variable)| map.dims.len() == 2 && axes.iter().all(|axis| map.has_dim(&axis.dims[0]));
    let maps = find_places(coords).filter(|maps| maps.iter().all(lies_on_axes) && maps[0].1.data.cells() > 1);
    let Some(maps) = maps else { return Ok(None) };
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
    Ok(Some(cells))
}

/// True places win over a grid mapping that puts cells elsewhere, by more than half of one. Less is a rounded parameter.
fn is_as_projected(crs: &Crs, axes: [&Variable; 2], coords: &Variables) -> Result<bool> {
    let Some(cells) = samples(axes, coords)? else { return Ok(true) };
    let Ok(projection) = Projection::of(crs, axes[1].text_attr("units")) else { return Ok(false) };
    let labels = axes[1].uncut().data.load()?.to_f64()?;
    let step = labels.get(1).map_or(0.0, |second| (second - labels[0]).abs());
    let slack = 0.5 * step;
    let fits = |projection: &Projection| {
        cells.iter().all(|([y, x], [north, east])| {
            let found = projection.to_plane(*north, *east);
            (found[0] - x).hypot(found[1] - y) <= slack
        })
    };
    let shifted = || cells.first().and_then(|([y, x], _)| projection.shifted([*x, *y]).ok());
    Ok(fits(&projection) || shifted().is_some_and(|shifted| fits(&shifted)))
}

/// True places win over a `stated` pole. `None` if no rotation leads to them.
fn rotated_kind(stated: Option<Rotation>, axes: [&Variable; 2], coords: &Variables) -> Result<Option<Kind>> {
    let Some(cells) = samples(axes, coords)? else { return Ok(Some(Kind::Rotated(stated))) };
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
                Some(_) => error!("the grid ({dims}) has no CRS, and no latitudes and longitudes")
                    .help("say what its CRS is with write_crs(), as in write_crs(\"EPSG:32633\")"),
                None => error!("there are not both latitudes and longitudes along ({dims})").help(
                    "add them with assign_coords(). For a HEALPix file that has none, `cdo setgridtype,unstructured` does",
                ),
            }
        })
    }

    /// `None` if nothing says where the cells along its dimensions lie.
    pub fn find(data: &impl Labelled) -> Result<Option<Self>> {
        let mut coords = data.grid_coords()?;
        for (name, once) in steady_places(&coords) {
            Arc::make_mut(&mut coords).insert(name, once);
        }
        if let Some(crs) = find_mapping(&coords).is_none().then(|| Crs::mentioned(&coords)).flatten() {
            Arc::make_mut(&mut coords).insert(MAPPING.into(), crs.mapping());
        }
        let axis = |role| axis_of(&coords, |name, coord| Role::of(name, Some(coord)) == Some(role));
        let rotated =
            |role| axis_of(&coords, |name, it| Role::of(name, Some(it)) == Some(role) && is_rotated(name, it));
        if let (Some(rows), Some(columns)) = (rotated(Role::Y), rotated(Role::X)) {
            let stated = Crs::of(&coords).and_then(|crs| crs.pole()).map(Rotation::new);
            if let Some(kind) = rotated_kind(stated, [&coords[&rows], &coords[&columns]], &coords)? {
                return Ok(Some(Self { kind, names: [rows, columns], coords }));
            }
        }
        let planar = |role, letter: &str| {
            let is_lettered =
                |name: &str, it: &Variable| Role::of(name, Some(it)).is_none() && it.text_attr("axis") == Some(letter);
            axis(role).or_else(|| axis_of(&coords, is_lettered)).filter(|name| coords[name].dtype().is_numeric())
        };
        if let (Some(rows), Some(columns)) = (planar(Role::Y, "Y"), planar(Role::X, "X"))
            && coords[&rows].dims != coords[&columns].dims
            && let Some(crs) = Crs::of(&coords).filter(|crs| !crs.is_rotated())
            && (!crs.is_geographic() || find_places(&coords).is_none())
            && is_as_projected(&crs, [&coords[&rows], &coords[&columns]], &coords)?
        {
            return Ok(Some(Self { kind: Kind::Projected, names: [rows, columns], coords }));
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

    /// From true places to the plane of its axes. That of a curved grid is the plane of longitude and latitude.
    pub fn projection(&self) -> Result<Projection> {
        match (&self.kind, Crs::of(&self.coords)) {
            (Kind::Rotated(Some(rotation)), _) => Ok((*rotation).into()),
            (Kind::Rotated(None), _) => Err(self.not_rectilinear().within("no grid mapping gives the pole")),
            (Kind::Projected, Some(crs)) => Projection::of(&crs, self.places()[1].text_attr("units")),
            (Kind::Rectilinear, Some(crs)) if crs.is_geographic() => Projection::of(&crs, None),
            _ => Ok(Projection::default()),
        }
    }

    /// The same, for the latitudes and longitudes of WGS 84.
    pub fn shifted_projection(&self) -> Result<Projection> {
        let projection = self.projection()?;
        if projection.shares_datum(&Projection::default()) {
            return Ok(projection);
        }
        let middle = |nth: usize| {
            let labels = self.places()[nth].data.load()?.to_f64()?;
            Ok::<_, Error>(labels.get(labels.len() / 2).copied().unwrap_or(f64::NAN))
        };
        projection.shifted([middle(1)?, middle(0)?])
    }

    /// Whether its axes are those of `crs`, in that system's own units.
    pub fn is_in(&self, crs: &Crs) -> Result<bool> {
        let [ours, theirs] = [self.projection()?, Projection::of(crs, None)?];
        let is_same = match self.kind {
            Kind::Rectilinear => crs.is_geographic(),
            Kind::Curved => false,
            _ => {
                Crs::of(&self.coords).is_some_and(|own| own.is_same(crs)) && ours.steps_in(1.0) == theirs.steps_in(1.0)
            }
        };
        Ok(is_same && ours.shares_datum(&theirs))
    }

    /// Whether both have axes, in one plane and in the same units.
    pub(super) fn shares_plane(&self, other: &Self) -> Result<bool> {
        if self.kind != other.kind || matches!(self.kind, Kind::Curved | Kind::Rotated(None)) {
            return Ok(false);
        }
        let [ours, theirs] = [self.projection()?, other.projection()?];
        let is_same =
            Crs::of(&self.coords).zip(Crs::of(&other.coords)).is_some_and(|(ours, theirs)| ours.is_same(&theirs));
        Ok(ours.shares_datum(&theirs)
            && (self.kind != Kind::Projected || is_same && ours.steps_in(1.0) == theirs.steps_in(1.0)))
    }

    /// The same only for grids whose cells are.
    pub(super) fn fingerprint(&self) -> Result<String> {
        let mut parts = vec![format!("{:?} {:?}", self.kind, find_mapping(&self.coords).map(|(_, it)| &it.attrs))];
        for place in self.places() {
            let picks = place.cut.as_deref().map(|cut| &cut.picks);
            parts.push(digest_of(&(place.text_attr("units"), place.dims == self.places()[0].dims, picks)));
            let bounds = place.bounds.as_deref().map(|(_, bounds)| bounds);
            for part in [place, place.uncut()].into_iter().chain(bounds) {
                parts.push(match self.kind {
                    Kind::Curved => format!("{:?}", part.data.digest()),
                    _ => digest_of(&part.data.load()?),
                });
            }
        }
        Ok(digest_of(&parts))
    }

    /// The refusal of work that needs rows and columns along parallels and meridians.
    pub(super) fn not_rectilinear(&self) -> Error {
        let [north, east] = &self.names;
        let error = match self.kind {
            Kind::Curved => error!("the grid is curvilinear: `{north}` and `{east}` lie on ({})", listing(self.dims())),
            Kind::Projected => error!("the grid is projected: `{north}` and `{east}` are not latitudes and longitudes"),
            _ => error!("the grid is rotated: `{north}` and `{east}` are not true latitudes and longitudes"),
        };
        error.help("this needs one-dimensional latitude and longitude, which regrid() or reproject(4326) can give")
    }

    /// The dimensions of its rows and columns, if those are true parallels and meridians.
    pub fn true_axes(&self) -> Result<Vec<Name>> {
        if self.kind == Kind::Rectilinear { Ok(self.dims()) } else { Err(self.not_rectilinear()) }
    }
}
