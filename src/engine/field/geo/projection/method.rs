//! One of the crate `proj-core`'s methods, from CF's name and parameters.

use proj_core::ProjectionMethod;

use crate::field::model::axis::turned;
use crate::field::model::crs::Crs;

/// `unit` is the length in metres of a step of 1 along the axes.
pub fn method(crs: &Crs, unit: f64) -> Option<ProjectionMethod> {
    use ProjectionMethod::*;
    let [false_easting, false_northing] = crs.origin(unit);
    let lon0 = turned(crs.number("longitude_of_central_meridian")?);
    let origin = crs.number("latitude_of_projection_origin");
    let k0 = crs.number("scale_factor_at_central_meridian").unwrap_or(1.0);
    let parallels = crs.numbers("standard_parallel");
    let [lat1, lat2] = [parallels.first().copied(), parallels.last().copied()];
    Some(match crs.kind()? {
        "transverse_mercator" => TransverseMercator { lon0, lat0: origin?, k0, false_easting, false_northing },
        "lambert_conformal_conic" => {
            let lat0 = origin.or(lat1.filter(|_| lat1 == lat2))?;
            LambertConformalConic { lon0, lat0, lat1: lat1?, lat2: lat2?, k0: 1.0, false_easting, false_northing }
        }
        "albers_conical_equal_area" => {
            AlbersEqualArea { lon0, lat0: origin?, lat1: lat1?, lat2: lat2?, false_easting, false_northing }
        }
        "lambert_azimuthal_equal_area" => {
            LambertAzimuthalEqualArea { lon0, lat0: origin?, false_easting, false_northing }
        }
        "azimuthal_equidistant" => AzimuthalEquidistant { lon0, lat0: origin?, false_easting, false_northing },
        "polar_stereographic" | "stereographic" => {
            let pole = origin.or(lat1)?;
            let (lat_ts, k0) = lat1.map_or((pole, k0), |parallel| (parallel.copysign(pole), 1.0));
            PolarStereographic { lon0, lat_ts, k0, false_easting, false_northing }
        }
        "mercator" => {
            let (lat_ts, k0) = lat1.map_or((0.0, k0), |parallel| (parallel, 1.0));
            Mercator { lon0, lat_ts, k0, false_easting, false_northing }
        }
        _ => return None,
    })
}
