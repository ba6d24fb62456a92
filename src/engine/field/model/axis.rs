//! Finding the axes of time, place and level: by CF metadata, then by the usual names.

use std::fmt;

use super::variable::{Name, Sizes, Variable, Variables};
use crate::array::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Time,
    Latitude,
    Longitude,
    Level,
    /// The axes of a projected or rotated grid.
    Y,
    X,
}

impl Role {
    /// A rotated pole's axes are sometimes given the units of true latitude and longitude, so they go first.
    const ALL: [Role; 6] = [Self::Time, Self::Y, Self::X, Self::Latitude, Self::Longitude, Self::Level];

    pub fn has_usual_name(self, name: &str) -> bool {
        let names: &[&str] = match self {
            Self::Time => &["time", "valid_time", "t", "timestamp", "date"],
            Self::Latitude => &["lat", "latitude", "lats", "nav_lat", "xlat"],
            Self::Longitude => &["lon", "longitude", "lons", "long", "nav_lon", "xlong"],
            Self::Level => {
                &["lev", "level", "levels", "plev", "pressure_level", "model_level", "isobaricInhPa", "depth"]
            }
            Self::Y => &["y", "rlat", "grid_latitude", "northing"],
            Self::X => &["x", "rlon", "grid_longitude", "easting"],
        };
        names.iter().any(|usual| usual.eq_ignore_ascii_case(name))
    }

    fn is_declared_by(self, coord: &Variable) -> bool {
        let is = |attr, values: &[&str]| {
            coord
                .text_attr(attr)
                .is_some_and(|found| values.iter().any(|value| value.eq_ignore_ascii_case(found.trim())))
        };
        let title = || coord.text_attr("long_name").unwrap_or_default().to_lowercase();
        let is_rotated = |word| coord.dims.len() < 2 && title().contains("rotated") && title().contains(word);
        match self {
            Self::Time => {
                matches!(coord.dtype(), DType::Time(_)) || is("axis", &["T"]) || is("standard_name", &["time"])
            }
            Self::Latitude => {
                let units = ["degrees_north", "degree_north", "degree_N", "degrees_N", "degreeN", "degreesN"];
                is("standard_name", &["latitude"]) || is("units", &units)
            }
            Self::Longitude => {
                let units = ["degrees_east", "degree_east", "degree_E", "degrees_E", "degreeE", "degreesE"];
                is("standard_name", &["longitude"]) || is("units", &units)
            }
            Self::Y => {
                is("standard_name", &["grid_latitude", "projection_y_coordinate", "projection_y_angular_coordinate"])
                    || is_rotated("latitude")
            }
            Self::X => {
                is("standard_name", &["grid_longitude", "projection_x_coordinate", "projection_x_angular_coordinate"])
                    || is_rotated("longitude")
            }
            Self::Level => {
                is("axis", &["Z"])
                    || is("positive", &["up", "down"])
                    || is("standard_name", &["height", "depth", "altitude"])
                    || is("units", &["Pa", "hPa", "mb", "mbar", "millibar", "millibars"])
            }
        }
    }

    /// The role of the coordinate, or bare dimension, called `name`.
    pub fn of(name: &str, coord: Option<&Variable>) -> Option<Role> {
        let declared = coord.and_then(|coord| Self::ALL.into_iter().find(|role| role.is_declared_by(coord)));
        declared.or_else(|| Self::ALL.into_iter().find(|role| role.has_usual_name(name)))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Of several with one role, such as a forecast's two times, the one with a usual name.
fn best<'a>(candidates: impl Iterator<Item = &'a Name>, role: Role) -> Option<&'a Name> {
    candidates.min_by_key(|name| !role.has_usual_name(name))
}

pub fn find_dim(coords: &Variables, sizes: &Sizes, role: Role) -> Option<Name> {
    best(sizes.keys().filter(|dim| Role::of(dim, coords.get(*dim)) == Some(role)), role).cloned()
}

/// The coordinate that plays `role`, of any rank: a curvilinear grid's latitude has two dimensions.
pub fn find_coord(coords: &Variables, role: Role) -> Option<(&Name, &Variable)> {
    let is_bounds = |name: &str| coords.values().any(|coord| coord.text_attr("bounds") == Some(name));
    let playing = coords.iter().filter(|(name, coord)| Role::of(name, Some(coord)) == Some(role) && !is_bounds(name));
    coords.get_key_value(best(playing.map(|(name, _)| name), role)?)
}

/// Latitude and longitude. Those on two dimensions are the true ones, whatever the axes say.
pub fn find_places(coords: &Variables) -> Option<[(&Name, &Variable); 2]> {
    let maps = coords.iter().filter(|(_, coord)| coord.dims.len() >= 2);
    let map = |role, on: Option<&Variable>| {
        let lies_alike = |coord: &Variable| on.is_none_or(|on| on.dims.iter().all(|dim| coord.has_dim(dim)));
        let found = maps.clone().filter(|(name, coord)| Role::of(name, Some(coord)) == Some(role) && lies_alike(coord));
        coords.get_key_value(best(found.map(|(name, _)| name), role)?)
    };
    let curved = || map(Role::Latitude, None).and_then(|north| Some([north, map(Role::Longitude, Some(north.1))?]));
    curved().or_else(|| Some([find_coord(coords, Role::Latitude)?, find_coord(coords, Role::Longitude)?]))
}

pub fn is_horizontal(name: &str, coord: &Variable) -> bool {
    matches!(Role::of(name, Some(coord)), Some(Role::Latitude | Role::Longitude | Role::Y | Role::X))
}

/// Whether positions along `dim` are places on the map.
pub fn has_places(coords: &Variables, dim: &str) -> bool {
    coords.iter().any(|(name, coord)| coord.has_dim(dim) && is_horizontal(name, coord))
}

/// Whether it is an axis about a rotated pole, in degrees.
pub fn is_rotated(name: &str, coord: &Variable) -> bool {
    let says = |attr, word| coord.text_attr(attr).is_some_and(|text| text.to_lowercase().contains(word));
    let is_named = name.starts_with("rl") || name.starts_with("grid_l");
    matches!(Role::of(name, Some(coord)), Some(Role::Y | Role::X))
        && (is_named || says("standard_name", "grid_l") || says("long_name", "rotated"))
}

/// Whether it says that it is an axis in the plane of a projection.
pub fn is_projected(name: &str, coord: &Variable) -> bool {
    let is_declared = [Role::Y, Role::X].iter().any(|role| role.is_declared_by(coord));
    is_declared && coord.dtype().is_numeric() && !is_rotated(name, coord)
}

/// Whether it is a latitude or a longitude, true or rotated.
pub fn is_in_degrees(name: &str, coord: &Variable) -> bool {
    matches!(Role::of(name, Some(coord)), Some(Role::Latitude | Role::Longitude)) || is_rotated(name, coord)
}

/// Whether its labels are degrees on a circle.
pub fn is_circular(name: &str, coord: &Variable) -> bool {
    match Role::of(name, Some(coord)) {
        Some(Role::X) => is_rotated(name, coord),
        role => role == Some(Role::Longitude),
    }
}

/// A longitude, or a difference of two, from -180 up to 180.
pub fn turned(longitude: f64) -> f64 {
    longitude - 360.0 * ((longitude + 180.0) / 360.0).floor()
}

/// The whole turns that take `longitude` nearest to `near`, in degrees.
pub fn turns_toward(longitude: f64, near: f64) -> f64 {
    360.0 * ((near - longitude) / 360.0).round()
}

pub fn is_ordered(labels: &[f64]) -> bool {
    labels.is_sorted_by(|a, b| a < b) || labels.is_sorted_by(|a, b| a > b)
}

/// The longitudes of an axis as they follow each other round the globe, if they do.
pub fn in_a_row(longitudes: &[f64]) -> Vec<f64> {
    Some(unwrapped(longitudes)).filter(|turned| is_ordered(turned)).unwrap_or_else(|| longitudes.to_vec())
}

/// Longitudes that do not jump by a full turn from one to the next.
pub fn unwrapped(longitudes: &[f64]) -> Vec<f64> {
    let mut turned = longitudes.to_vec();
    for at in 1..turned.len() {
        if (turned[at] - turned[at - 1]).abs() > 180.0 {
            turned[at] += turns_toward(turned[at], turned[at - 1]);
        }
    }
    turned
}
