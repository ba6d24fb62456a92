//! A grid's coordinate system as the keys of a GeoTIFF.

use geotiff_writer::{GeoKeyValue, GeoTiffBuilder, ModelType};

use crate::base::{Result, error};
use crate::field::crs::Crs;
use crate::field::geo::{Grid, Kind, Projection};

const USER_DEFINED: GeoKeyValue = GeoKeyValue::Short(32767);
const CENTRE: &str = "longitude_of_central_meridian";
const ORIGIN: &str = "latitude_of_projection_origin";
const SCALE: &str = "scale_factor_at_central_meridian";

fn number(value: f64) -> GeoKeyValue {
    GeoKeyValue::Double(vec![value])
}

/// The code of a projection's method, and its parameters by key. `unit` is the metres in a step of 1 along the axes.
fn method(crs: &Crs, unit: f64) -> Option<(u16, Vec<(u16, f64)>)> {
    let parallels = crs.numbers("standard_parallel");
    let [first, last] = [parallels.first().copied(), parallels.last().copied()];
    let (centre, origin, scale) =
        (crs.number(CENTRE).unwrap_or(0.0), crs.number(ORIGIN), crs.number(SCALE).unwrap_or(1.0));
    let [east, north] = crs.origin(unit);
    let (code, mut keys) = match crs.kind()? {
        "transverse_mercator" => (1, vec![(3080, centre), (3081, origin?), (3092, scale)]),
        "mercator" => (7, vec![(3080, centre), (3081, 0.0), first.map_or((3092, scale), |parallel| (3078, parallel))]),
        "lambert_conformal_conic" => {
            return Some((
                8,
                vec![
                    (3078, first?),
                    (3079, last?),
                    (3084, centre),
                    (3085, origin.or(first)?),
                    (3086, east),
                    (3087, north),
                ],
            ));
        }
        "lambert_azimuthal_equal_area" => (10, vec![(3088, centre), (3089, origin?)]),
        "albers_conical_equal_area" => (11, vec![(3078, first?), (3079, last?), (3080, centre), (3081, origin?)]),
        "azimuthal_equidistant" => (12, vec![(3088, centre), (3089, origin?)]),
        "stereographic" if origin?.abs() < 90.0 => (14, vec![(3088, centre), (3089, origin?), (3092, scale)]),
        "polar_stereographic" | "stereographic" => {
            let pole = origin.or(first)?;
            let (true_scale, scale) = first.map_or((pole, scale), |parallel| (parallel.copysign(pole), 1.0));
            (15, vec![(3081, true_scale), (3095, centre), (3092, scale)])
        }
        "sinusoidal" => (24, vec![(3088, centre)]),
        "lambert_cylindrical_equal_area" => {
            (28, vec![(3078, first.or((scale == 1.0).then_some(0.0))?), (3080, centre)])
        }
        _ => return None,
    };
    keys.extend([(3082, east), (3083, north)]);
    Some((code, keys))
}

fn with_earth(builder: GeoTiffBuilder, crs: &Crs, projection: &Projection) -> GeoTiffBuilder {
    if let Some(code) = projection.geographic_code().and_then(|code| u16::try_from(code).ok()) {
        return builder.geokey(2048, GeoKeyValue::Short(code));
    }
    let [major, minor] = crs.radii();
    let keys = [(2048, USER_DEFINED), (2050, USER_DEFINED), (2054, GeoKeyValue::Short(9102)), (2056, USER_DEFINED)];
    let shift = projection.stated_shift().map(|numbers| (2062, GeoKeyValue::Double(numbers.into())));
    let keys = keys.into_iter().chain([(2057, number(major)), (2058, number(minor))]).chain(shift);
    keys.fold(builder, |builder, (id, value)| builder.geokey(id, value))
}

/// Also gives what the grid's labels must be multiplied by, to be in the units of that system.
pub fn with_system(builder: GeoTiffBuilder, grid: &Grid, crs: Option<Crs>) -> Result<(GeoTiffBuilder, f64)> {
    let projection = grid.projection()?;
    let code = crs
        .as_ref()
        .and_then(Crs::code)
        .and_then(|code| Some((code.strip_prefix("EPSG:")?.parse::<u16>().ok()?, Crs::defined_by(&code)?)));
    let crs = match crs {
        Some(crs) if grid.kind == Kind::Projected && !crs.is_geographic() => crs,
        Some(crs) if !projection.shares_datum(&Projection::default()) => {
            return Ok((with_earth(builder.model_type(ModelType::Geographic), &crs, &projection), 1.0));
        }
        _ => return Ok((builder.geographic_epsg(code.filter(|it| it.1.is_geographic()).map_or(4326, |it| it.0)), 1.0)),
    };
    let unit = 1.0 / projection.steps_in(1.0);
    if let Some((code, named)) = code.filter(|(_, named)| !named.is_geographic()) {
        return Ok((builder.projected_epsg(code), Projection::of(&named, None)?.steps_in(unit)));
    }
    let own = Projection::of(&crs, None)?.steps_in(unit);
    let builder = builder.geokey(3072, USER_DEFINED);
    let Some((method, parameters)) = method(&crs, if own == unit { unit } else { unit / own }) else {
        // GDAL keeps here what the keys cannot say.
        let text = crs.well_known_text().ok_or_else(|| {
            error!("a GeoTIFF cannot state the CRS {}", crs.label()).help("reproject() to one with an EPSG code first")
        })?;
        let cited = GeoKeyValue::Ascii(format!("ESRI PE String = {text}"));
        return Ok((builder.geokey(1024, USER_DEFINED).geokey(3073, cited), own));
    };
    let keys = [(3074, USER_DEFINED), (3075, GeoKeyValue::Short(method)), (3076, GeoKeyValue::Short(9001))];
    let keys = keys.into_iter().chain(parameters.into_iter().map(|(id, value)| (id, number(value))));
    let builder = with_earth(builder.model_type(ModelType::Projected), &crs, &projection);
    Ok((keys.fold(builder, |builder, (id, value)| builder.geokey(id, value)), unit))
}
