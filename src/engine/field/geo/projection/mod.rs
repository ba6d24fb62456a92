//! Between true latitudes and longitudes, and the plane in which a grid's axes lie.

mod datum;
mod formulas;
mod method;
mod rotation;
mod ways;

use proj_core::{CrsDef, Datum, DatumToWgs84, Ellipsoid, GeographicCrsDef, LinearUnit, ProjectedCrsDef};
pub use rotation::Rotation;

use self::datum::Footing;
use self::formulas::Formula;
use self::method::method;
use self::ways::{Ways, converted, ways};
use crate::base::{Result, Within, error};
use crate::field::model::axis::turned;
use crate::field::model::crs::{Crs, unknown_system};
use crate::field::model::own_systems::is_plain;
use crate::field::model::projections::parsed;
use crate::field::model::units::conversion;

#[derive(Clone, Default)]
enum Map {
    /// Longitude and latitude themselves.
    #[default]
    Plain,
    Rotated(Rotation),
    Library(Ways),
    Own(Formula),
}

/// Latitudes are those of its own datum until it is [`Projection::shifted`].
#[derive(Clone)]
pub struct Projection {
    map: Map,
    /// Metres in the plane for a step of 1 along an axis.
    unit: f64,
    /// `None` where latitudes are taken as they are: on a model's sphere, and within a few metres of WGS 84.
    footing: Option<Footing>,
    /// To WGS 84.
    shift: Option<Ways>,
}

impl Default for Projection {
    fn default() -> Self {
        Self { map: Map::Plain, unit: 1.0, footing: None, shift: None }
    }
}

impl From<Rotation> for Projection {
    fn from(rotation: Rotation) -> Self {
        Self { map: Map::Rotated(rotation), ..Self::default() }
    }
}

fn by_library(earth: Ellipsoid, method: proj_core::ProjectionMethod) -> proj_core::Result<Map> {
    let datum = Datum::new(earth, DatumToWgs84::Identity)?;
    let globe = CrsDef::Geographic(GeographicCrsDef::new(0, datum.clone(), ""));
    let plane = CrsDef::Projected(ProjectedCrsDef::new(0, datum, method, LinearUnit::metre(), ""));
    ways(&globe, &plane, Default::default()).map(Map::Library)
}

/// Metres for one of `units`. A satellite's axes are the angles at which it looks.
fn length_of(units: &str, crs: &Crs) -> Result<f64> {
    match (conversion(units, "m"), crs.number("perspective_point_height")) {
        (Err(_), Some(height)) => Ok(conversion(units, "rad")?.0 * height),
        (length, _) => Ok(length?.0),
    }
}

impl Projection {
    /// For axes in `units`, or else in those of the system itself.
    pub fn of(crs: &Crs, units: Option<&str>) -> Result<Self> {
        if let Some(pole) = crs.pole() {
            return Ok(Rotation::new(pole).into());
        }
        let suits = |system: &CrsDef| system.is_geographic() == crs.is_geographic();
        let defined = crs.definitions().find_map(|text| Some((parsed(&text).filter(suits)?, text)));
        let globe = || Some(crs.globe_text()).and_then(|text| Some((parsed(&text)?, text)));
        let footing = defined.clone().or_else(globe).and_then(|(system, text)| Footing::of(&system, &text));
        if crs.is_geographic() {
            return Ok(Self { footing, ..Self::default() });
        }
        let projected = defined.as_ref().and_then(|(system, _)| system.as_projected());
        let stated = units.map(|units| length_of(units, crs).within(|| "the units of the grid's axes")).transpose()?;
        let unit = stated.or(projected.map(ProjectedCrsDef::linear_unit_to_meter)).unwrap_or(1.0);
        let map = match (Formula::of(crs, unit), projected) {
            (Some(formula), _) => Ok(Map::Own(formula)),
            (None, Some(system)) => by_library(system.datum().ellipsoid(), system.method()),
            (None, None) => {
                let is_from_greenwich = crs.number("longitude_of_prime_meridian").is_none_or(|it| it == 0.0);
                let is_in_metres = stated.is_some() || crs.definitions().all(|text| is_plain(&text));
                let method = method(crs, unit)
                    .filter(|_| is_from_greenwich && is_in_metres)
                    .ok_or_else(|| unknown_system(&crs.label()))?;
                let [major, minor] = crs.radii();
                Ellipsoid::from_a_f(major, 1.0 - minor / major).and_then(|earth| by_library(earth, method))
            }
        };
        let map = map.map_err(|cause| error!("the CRS {} is not valid: {cause}", crs.label()))?;
        Ok(Self { map, unit, footing, shift: None })
    }

    /// Whether its plane is that of longitude and latitude themselves.
    pub fn is_plain(&self) -> bool {
        matches!(self.map, Map::Plain) && self.shift.is_none()
    }

    /// The EPSG code of its latitudes and longitudes, if those need a shift.
    pub fn geographic_code(&self) -> Option<u32> {
        self.footing.as_ref().map(|footing| footing.code).filter(|code| *code != 0)
    }

    /// Helmert's seven parameters to WGS 84, if its datum has those.
    pub fn stated_shift(&self) -> Option<[f64; 7]> {
        self.footing.as_ref()?.helmert()
    }

    pub fn shares_datum(&self, other: &Self) -> bool {
        self.footing == other.footing
    }

    /// With the latitudes and longitudes of WGS 84, by the best shift there is for the point `near` of its plane.
    pub fn shifted(&self, near: [f64; 2]) -> Result<Self> {
        let near = self.to_globe(near[0], near[1]);
        Ok(Self { shift: self.footing.as_ref().map(|footing| footing.shift(near)).transpose()?, ..self.clone() })
    }

    /// The steps along an axis in `metres`, which for degrees are those along the equator.
    pub fn steps_in(&self, metres: f64) -> f64 {
        match self.map {
            Map::Plain | Map::Rotated(_) => (metres / super::point::EARTH_RADIUS).to_degrees(),
            _ => metres / self.unit,
        }
    }

    /// x and y, or NaN for a place that the map does not show.
    pub fn to_plane(&self, latitude: f64, longitude: f64) -> [f64; 2] {
        let place = [longitude, latitude];
        let [east, north] =
            self.shift.as_ref().map_or(place, |ways| converted(&ways[1], [turned(longitude), latitude]));
        match &self.map {
            Map::Plain => [east, north],
            Map::Rotated(rotation) => {
                let [north, east] = rotation.rotated(north, east);
                [east, north]
            }
            Map::Library(ways) => converted(&ways[0], [turned(east), north]).map(|metres| metres / self.unit),
            Map::Own(formula) => formula.to_plane(north, east).map(|metres| metres / self.unit),
        }
    }

    /// Latitude and longitude, or NaN for a point off the globe.
    pub fn to_globe(&self, x: f64, y: f64) -> [f64; 2] {
        self.inverse([x, y], false)
    }

    /// The same, except that a point beside a map of the world is taken to its rim. For corners.
    pub fn to_rim(&self, x: f64, y: f64) -> [f64; 2] {
        self.inverse([x, y], true)
    }

    fn inverse(&self, [x, y]: [f64; 2], takes_rim: bool) -> [f64; 2] {
        let metres = [x * self.unit, y * self.unit];
        let [north, east] = match &self.map {
            Map::Plain => [y, x],
            Map::Rotated(rotation) => rotation.unrotated(y, x),
            Map::Library(ways) => {
                let [east, north] = converted(&ways[1], metres);
                [north, east]
            }
            Map::Own(formula) => formula.to_globe(metres, takes_rim),
        };
        let [east, north] =
            self.shift.as_ref().map_or([east, north], |ways| converted(&ways[0], [turned(east), north]));
        [north, east]
    }
}
