//! Between latitudes and longitudes, and the plane of a map projection.

use proj_core::{CrsDef, Datum, DatumToWgs84, GeographicCrsDef, LinearUnit, ProjectedCrsDef, Transform};

/// No datum is shifted: models take latitudes as they are, on an Earth of their own.
pub struct Projection {
    onto_plane: Transform,
    onto_globe: Transform,
}

impl Projection {
    /// From a code, well-known text or PROJ's parameters. The plane is in metres.
    pub fn defined_by(text: &str) -> Option<Self> {
        let system = proj_wkt::parse_crs(text).ok()?;
        let datum = Datum::new(system.datum().ellipsoid(), DatumToWgs84::Identity).ok()?;
        let method = system.as_projected()?.method();
        let globe = CrsDef::Geographic(GeographicCrsDef::new(0, datum.clone(), ""));
        let plane = CrsDef::Projected(ProjectedCrsDef::new(0, datum, method, LinearUnit::metre(), ""));
        let onto_plane = Transform::from_crs_defs(&globe, &plane).ok()?;
        Some(Self { onto_globe: onto_plane.inverse().ok()?, onto_plane })
    }

    /// x and y, or NaN for a place that the map does not show.
    pub fn to_plane(&self, latitude: f64, longitude: f64) -> [f64; 2] {
        self.onto_plane.convert((longitude, latitude)).map_or([f64::NAN; 2], <[f64; 2]>::from)
    }

    /// Latitude and longitude, or NaN for a point off the globe.
    pub fn to_globe(&self, x: f64, y: f64) -> [f64; 2] {
        self.onto_globe.convert((x, y)).map_or([f64::NAN; 2], |(longitude, latitude)| [latitude, longitude])
    }
}
