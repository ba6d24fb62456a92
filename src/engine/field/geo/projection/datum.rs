//! Datums whose latitudes and longitudes are not those of WGS 84, and the shift to that.

use proj_core::{
    AreaOfInterest, AreaOfUse, Coord, CoordinateOperation, CrsDef, Datum, GeographicCrsDef, HelmertParams,
    SelectionOptions, datum,
};

use super::ways::{Ways, both_ways, converted, ways};
use crate::base::{Error, Result, error};
use crate::field::geo::point::{EARTH_RADIUS, Point};
use crate::field::model::axis::turned;
use crate::field::model::crs::FIGURES;
use crate::field::model::own_systems::{WGS84, elements};

/// In metres. No datum lies so far off, but the crate misreads a few shifts.
const FARTHEST: f64 = 3000.0;

/// In degrees: a shift still serves this far from the region that it is for, as off its coast.
const BEYOND_AREA: f64 = 2.0;

#[derive(Clone)]
pub struct Footing {
    datum: Datum,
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
        // EPSG numbered most geographic systems after their datums.
        let by_datum = (6000..7000).contains(&datum.epsg()).then(|| datum.epsg() - 2000);
        let code = system
            .base_geographic_crs_epsg()
            .filter(|code| *code != 0)
            .or(by_datum)
            .filter(|_| !datum.declares_shift())
            .unwrap_or(0);
        let name = elements(text, "DATUM").next().map(|(name, _)| name).filter(|name| !name.contains("unknown"));
        let name =
            name.filter(|name| !["undefined", "unnamed", "not_specified"].iter().any(|word| name.contains(word)));
        let earth = datum.ellipsoid();
        let is_named = datum.epsg() != 0 || name.is_some() || datum.declares_shift();
        let has_no_shift = datum.is_wgs84_compatible() || datum.helmert_to_wgs84() == Some(&HelmertParams::identity());
        let is_modern = [earth.semi_major_axis(), earth.b()].map(f64::round) == WGS84.map(f64::round);
        let is_only_a_figure = FIGURES.iter().any(|codes| codes.contains(&datum.epsg())) || text.contains("Hughes");
        if !is_named || is_only_a_figure || earth.flattening() == 0.0 || is_modern && has_no_shift {
            return None;
        }
        let footing = Self { datum, code, name: name.unwrap_or_else(|| system.name().to_owned()) };
        // Of the datums on a modern ellipsoid, only a few lie more than some metres off, and those have a known shift.
        let moves =
            |ways: Ways| converted(&ways[0], [20.0, 40.0]).iter().zip([20.0, 40.0]).any(|(a, b)| (a - b).abs() > 1e-4);
        (!is_modern || footing.shift([f64::NAN; 2]).is_ok_and(moves)).then_some(footing)
    }

    /// The seven parameters to WGS 84, if it has those.
    pub fn helmert(&self) -> Option<[f64; 7]> {
        let shift = self.datum.helmert_to_wgs84()?;
        Some([shift.dx(), shift.dy(), shift.dz(), shift.rx(), shift.ry(), shift.rz(), shift.ds()])
    }

    /// To WGS 84, near a latitude and a longitude if those are known.
    pub fn shift(&self, [north, east]: [f64; 2]) -> Result<Ways> {
        if let Some(numbers) = self.helmert().filter(|_| self.datum.declares_shift()) {
            let earth = self.datum.ellipsoid();
            let numbers = numbers.map(|number| number.to_string()).join(",");
            let own = format!("+proj=longlat +a={} +b={} +towgs84={numbers}", earth.semi_major_axis(), earth.b());
            let there = proj_wkt::transform_from_crs_strings(&own, "EPSG:4326").map_err(Error::new)?;
            return both_ways(there).map_err(Error::new);
        }
        let own = CrsDef::Geographic(GeographicCrsDef::new(self.code, self.datum.clone(), ""));
        let common = CrsDef::Geographic(GeographicCrsDef::new(4326, datum::WGS84, ""));
        let here = Coord::new(turned(east), north);
        let mut options = SelectionOptions::new();
        if north.is_finite() {
            options = options.with_area_of_interest(AreaOfInterest::geographic_point(here));
        }
        let is_sound = |ways: &Ways| {
            let [x, y] = converted(&ways[0], [turned(east), north]);
            north.is_nan() || Point::at(y, x).angle_to(Point::at(north, east)) * EARTH_RADIUS < FARTHEST
        };
        let others = || {
            let all = proj_core::operations_between(&own, &common).into_iter();
            let is_here = |it: &CoordinateOperation| it.areas_of_use.iter().any(|area| area.contains_point(here));
            let chosen = all.filter(|it| !it.deprecated && is_here(it)).filter_map(|it| it.id);
            chosen.filter_map(|id| ways(&own, &common, SelectionOptions::new().with_operation(id)).ok()).find(is_sound)
        };
        let usual = ways(&own, &common, options).ok().filter(is_sound);
        let reaches = |ways: &Ways, degrees: f64| {
            let beside = (0..9).map(|nth| [nth / 3 - 1, nth % 3 - 1].map(|way| f64::from(way) * degrees));
            let holds = |area: &AreaOfUse| {
                beside.clone().any(|[x, y]| area.contains_point(Coord::new(turned(east + x), north + y)))
            };
            north.is_nan() || ways[0].selected_operation().area_of_use.as_ref().is_none_or(holds)
        };
        let nearly = || usual.clone().filter(|ways| reaches(ways, BEYOND_AREA));
        usual.clone().filter(|ways| reaches(ways, 0.0)).or_else(others).or_else(nearly).ok_or_else(|| {
            error!("no shift is known from the datum of `{}` to WGS 84 in this region", self.name)
                .help("give both sides in one datum, or state the shift with +towgs84 in write_crs()")
        })
    }
}
