//! Finding the time, latitude, longitude and level axes: by CF metadata, then by the usual names.

use std::fmt;

use super::variable::{Name, Sizes, Variable, Variables};
use crate::array::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Time,
    Latitude,
    Longitude,
    Level,
}

impl Role {
    const ALL: [Role; 4] = [Self::Time, Self::Latitude, Self::Longitude, Self::Level];

    pub fn has_usual_name(self, name: &str) -> bool {
        let names: &[&str] = match self {
            Self::Time => &["time", "valid_time", "t", "timestamp", "date"],
            Self::Latitude => &["lat", "latitude", "lats", "nav_lat", "xlat"],
            Self::Longitude => &["lon", "longitude", "lons", "long", "nav_lon", "xlong"],
            Self::Level => {
                &["lev", "level", "levels", "plev", "pressure_level", "model_level", "isobaricInhPa", "depth"]
            }
        };
        names.iter().any(|usual| usual.eq_ignore_ascii_case(name))
    }

    fn is_declared_by(self, coord: &Variable) -> bool {
        let is = |attr, values: &[&str]| {
            coord
                .text_attr(attr)
                .is_some_and(|found| values.iter().any(|value| value.eq_ignore_ascii_case(found.trim())))
        };
        // A rotated pole's axes are sometimes given the units of true latitude and longitude.
        let rotated = is("standard_name", &["grid_latitude", "grid_longitude"]);
        match self {
            Self::Time => {
                matches!(coord.dtype(), DType::Time(_)) || is("axis", &["T"]) || is("standard_name", &["time"])
            }
            Self::Latitude => {
                let units = ["degrees_north", "degree_north", "degree_N", "degrees_N", "degreeN", "degreesN"];
                is("standard_name", &["latitude"]) || (is("units", &units) && !rotated)
            }
            Self::Longitude => {
                let units = ["degrees_east", "degree_east", "degree_E", "degrees_E", "degreeE", "degreesE"];
                is("standard_name", &["longitude"]) || (is("units", &units) && !rotated)
            }
            Self::Level => {
                is("axis", &["Z"])
                    || is("positive", &["up", "down"])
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

/// Longitudes that do not jump by a full turn from one to the next.
pub fn unwrapped(longitudes: &[f64]) -> Vec<f64> {
    let mut turned = longitudes.to_vec();
    for at in 1..turned.len() {
        if (turned[at] - turned[at - 1]).abs() > 180.0 {
            turned[at] -= 360.0 * ((turned[at] - turned[at - 1]) / 360.0).round();
        }
    }
    turned
}
