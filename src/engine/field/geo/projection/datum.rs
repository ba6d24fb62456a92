//! Datums whose latitudes and longitudes are not those of WGS 84, and the shift to that.

use proj_core::{AreaOfInterest, Coord, CrsDef, Datum, GeographicCrsDef, HelmertParams, SelectionOptions, datum};

use super::{Ways, converted, ways};
use crate::base::{Result, error};
use crate::field::model::axis::turned;
use crate::field::model::own_systems::{WGS84, elements};

#[derive(Clone)]
pub struct Footing {
    pub datum: Datum,
    /// That of its geographic system, or 0.
    pub code: u32,
    name: String,
}

impl PartialEq for Footing {
    fn eq(&self, other: &Self) -> bool {
        self.datum.same_datum(&other.datum) || self.datum.epsg() == other.datum.epsg() && self.name == other.name
    }
}

impl Footing {
    /// That of a `system` which `text` defines. `None` if there is nothing to shift, or if it names no datum.
    pub fn of(system: &CrsDef, text: &str) -> Option<Self> {
        let datum = system.datum().clone();
        let code = system.base_geographic_crs_epsg().unwrap_or(0);
        let name = elements(text, "DATUM").next().map(|(name, _)| name).filter(|name| !name.contains("unknown"));
        let name =
            name.filter(|name| !["undefined", "unnamed", "not_specified"].iter().any(|word| name.contains(word)));
        let earth = datum.ellipsoid();
        let is_named = datum.epsg() != 0 || name.is_some() || datum.declares_shift();
        let has_no_shift = datum.is_wgs84_compatible() || datum.helmert_to_wgs84() == Some(&HelmertParams::identity());
        let is_modern = [earth.semi_major_axis(), earth.b()].map(f64::round) == WGS84.map(f64::round);
        if !is_named || earth.flattening() == 0.0 || is_modern && has_no_shift {
            return None;
        }
        let footing = Self { datum, code, name: name.unwrap_or_else(|| system.name().to_owned()) };
        // Of the datums on a modern ellipsoid, only a few lie more than some metres off, and those have a known shift.
        let moves =
            |ways: Ways| converted(&ways[0], [20.0, 40.0]).iter().zip([20.0, 40.0]).any(|(a, b)| (a - b).abs() > 1e-4);
        (!is_modern || footing.shift([f64::NAN; 2]).is_ok_and(moves)).then_some(footing)
    }

    /// To WGS 84, near a latitude and a longitude if those are known.
    pub fn shift(&self, [north, east]: [f64; 2]) -> Result<Ways> {
        let own = CrsDef::Geographic(GeographicCrsDef::new(self.code, self.datum.clone(), ""));
        let common = CrsDef::Geographic(GeographicCrsDef::new(4326, datum::WGS84, ""));
        let mut options = SelectionOptions::new();
        if north.is_finite() {
            options = options.with_area_of_interest(AreaOfInterest::geographic_point(Coord::new(turned(east), north)));
        }
        ways(&own, &common, options).map_err(|_| {
            error!("no shift is known from the datum of `{}` to WGS 84", self.name)
                .help("give both sides in one datum, or state the shift with +towgs84 in write_crs()")
        })
    }
}
