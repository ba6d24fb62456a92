//! The systems that the crate `proj-core` knows, as CF and GDAL write them.

use proj_core::{CrsDef, ProjectedCrsDef, ProjectionMethod};

use super::attrs::{Attr, Attrs};
use super::own_systems::{KIND, elements};

/// EPSG names a system after its prime meridian unless that is Greenwich, which the crate takes for all.
fn has_other_meridian(system: &CrsDef) -> bool {
    let cities = "Athens Bern Bogota Brussels Ferro Jakarta Lisbon Madrid Oslo Paris Rome Stockholm";
    cities.split(' ').any(|city| system.name().contains(&format!("({city})")))
}

/// In PROJ's words, a Lambert cone with one parallel touches the globe there. The crate would cut it at the equator.
fn with_both_parallels(definition: &str) -> String {
    let word = |start| definition.split_whitespace().find_map(|word| word.strip_prefix(start));
    match (word("+proj="), word("+lat_1="), word("+lat_2=")) {
        (Some("lcc"), Some(parallel), None) => format!("{definition} +lat_2={parallel}"),
        _ => definition.to_owned(),
    }
}

/// The names in GDAL's, Esri's and PROJ's well-known text that the crate lacks, each with one that it has.
const OTHER_NAMES: [(&str, &str); 12] = [
    ("Gauss_Kruger", "Transverse_Mercator"),
    ("Albers", "Albers_Equal_Area"),
    ("Albers_Conic_Equal_Area", "Albers_Equal_Area"),
    ("Lambert Conic Conformal (1SP)", "Lambert_Conformal_Conic_1SP"),
    ("Lambert Conic Conformal (2SP)", "Lambert_Conformal_Conic_2SP"),
    ("Hotine_Oblique_Mercator_Azimuth_Center", "Hotine_Oblique_Mercator_Variant_B"),
    ("Stereographic_North_Pole", "Polar_Stereographic_Variant_B"),
    ("Stereographic_South_Pole", "Polar_Stereographic_Variant_B"),
    // One that is not about a pole never gets here.
    ("Stereographic", "Polar_Stereographic"),
    ("Easting at false origin", "False easting"),
    ("Northing at false origin", "False northing"),
    ("Longitude of origin", "Longitude of natural origin"),
];

fn respelt(text: &str) -> String {
    let mut text = with_both_parallels(text);
    if text.contains("PROJECTION[\"Stereographic_") {
        text = text.replace("\"Standard_Parallel_1\"", "\"standard_parallel\"");
    }
    let is_polar = elements(&text, "PARAMETER")
        .any(|(name, value)| name.starts_with("latitude") && value.first().is_some_and(|it| it.abs() == 90.0));
    for (theirs, ours) in OTHER_NAMES.into_iter().filter(|(theirs, _)| *theirs != "Stereographic" || is_polar) {
        for keyword in ["PROJECTION", "METHOD", "PARAMETER"] {
            text = text.replace(&format!("{keyword}[\"{theirs}\""), &format!("{keyword}[\"{ours}\""));
        }
    }
    // Round a pole both axes are said to run south, or north.
    for (axis, way) in [("(X)", "east"), ("(E)", "east"), ("(Y)", "north"), ("(N)", "north")] {
        for polar in ["south", "north"] {
            text = text.replace(&format!("{axis}\",{polar},MERIDIAN["), &format!("{axis}\",{way},REMARK["));
        }
    }
    text
}

/// The code that ends well-known text, and so is that of the whole system. Also gives the text without it.
pub fn last_code(text: &str) -> Option<(u32, String)> {
    let (start, end) = text.rsplit_once("\"EPSG\",").filter(|(_, end)| end.matches(']').count() == 2)?;
    let code = end.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok()?;
    Some((code, format!("{}]", start.rsplit_once(',')?.0)))
}

/// The crate reads some definitions that it would then place kilometres from where GDAL does.
fn is_trusted(system: &CrsDef, text: &str) -> bool {
    let earth = system.datum().ellipsoid();
    let is_misread = match system.as_projected().map(ProjectedCrsDef::method) {
        Some(ProjectionMethod::EquidistantCylindrical { .. }) => earth.flattening() > 0.0,
        Some(ProjectionMethod::PolarStereographic { lat_ts, .. }) => lat_ts == 0.0 && text.contains('['),
        Some(ProjectionMethod::Mercator { .. }) => text.contains("EXTENSION[") && earth.flattening() > 0.0,
        _ => elements(text, "PARAMETER").any(|(name, value)| name == "x_scale" && value != [-1.0]),
    };
    !is_misread && (6.3e6..6.4e6).contains(&earth.semi_major_axis()) && !has_other_meridian(system)
}

/// The horizontal system that a code, well-known text or PROJ's parameters define.
pub fn parsed(text: &str) -> Option<CrsDef> {
    let read = |text: &str| proj_wkt::parse_crs(text).ok();
    let respelt = respelt(text);
    // The crate refuses a text that differs from its own for that code, even in the last digit.
    let by_parts = || {
        let (code, rest) = last_code(&respelt)?;
        let coded = read(&format!("EPSG:{code}"))?;
        // An extension overrides the rest, as for the sphere of web maps.
        Some(rest).filter(|rest| !rest.contains("EXTENSION[")).and_then(|rest| read(&rest)).or(Some(coded))
    };
    read(&respelt).or_else(by_parts)?.horizontal_crs().filter(|system| is_trusted(system, text))
}

/// Only for methods whose text GDAL reads rightly. It takes some others, as the crate writes them, for another place.
pub fn well_known_text(system: &CrsDef) -> Option<String> {
    use ProjectionMethod::*;
    let text = proj_wkt::to_wkt(system).ok()?;
    match system.as_projected().map(ProjectedCrsDef::method) {
        // GDAL takes the latitude of true scale from the origin's parameter.
        Some(PolarStereographic { lat_ts, .. }) if lat_ts.abs() != 90.0 => {
            let origin = format!(r#"PARAMETER["latitude_of_origin",{}],"#, 90f64.copysign(lat_ts));
            Some(text.replace(&origin, "").replace("standard_parallel", "latitude_of_origin"))
        }
        Some(AlbersEqualArea { .. }) => Some(
            text.replace("Albers_Equal_Area\"],", "Albers_Conic_Equal_Area\"],")
                .replace("latitude_of_origin", "latitude_of_center")
                .replace("central_meridian", "longitude_of_center"),
        ),
        None
        | Some(
            WebMercator
            | TransverseMercator { .. }
            | LambertConformalConic { .. }
            | LambertAzimuthalEqualArea { .. }
            | PolarStereographic { .. }
            | ObliqueStereographic { .. }
            | Mercator { k0: 1.0, .. },
        ) => Some(text),
        _ => None,
    }
}

/// CF's name and parameters for a projection. Those that CF has no name for get none.
pub fn projection(system: &ProjectedCrsDef) -> Attrs {
    use ProjectionMethod::*;
    const MERIDIAN: &str = "longitude_of_central_meridian";
    const CENTRE: &str = "longitude_of_projection_origin";
    const ORIGIN: &str = "latitude_of_projection_origin";
    let number = Attr::Float;
    let conic = |lon0, lat0, parallels: [f64; 2]| {
        let parallels = Attr::List(parallels.map(number).into());
        vec![(MERIDIAN, number(lon0)), (ORIGIN, number(lat0)), ("standard_parallel", parallels)]
    };
    let true_scale = |is_by_factor: bool, k0, lat_ts| match is_by_factor {
        true => ("scale_factor_at_projection_origin", number(k0)),
        false => ("standard_parallel", number(lat_ts)),
    };
    let (kind, parameters, origin) = match system.method() {
        TransverseMercator { lon0, lat0, k0, false_easting, false_northing } => (
            "transverse_mercator",
            vec![(MERIDIAN, number(lon0)), (ORIGIN, number(lat0)), ("scale_factor_at_central_meridian", number(k0))],
            [false_easting, false_northing],
        ),
        LambertConformalConic { lon0, lat0, lat1, lat2, k0: 1.0, false_easting, false_northing } => {
            ("lambert_conformal_conic", conic(lon0, lat0, [lat1, lat2]), [false_easting, false_northing])
        }
        AlbersEqualArea { lon0, lat0, lat1, lat2, false_easting, false_northing } => {
            ("albers_conical_equal_area", conic(lon0, lat0, [lat1, lat2]), [false_easting, false_northing])
        }
        LambertAzimuthalEqualArea { lon0, lat0, false_easting, false_northing } => (
            "lambert_azimuthal_equal_area",
            vec![(CENTRE, number(lon0)), (ORIGIN, number(lat0))],
            [false_easting, false_northing],
        ),
        PolarStereographic { lon0, lat_ts, k0, false_easting, false_northing } => (
            "polar_stereographic",
            vec![
                ("straight_vertical_longitude_from_pole", number(lon0)),
                (ORIGIN, number(90f64.copysign(lat_ts))),
                true_scale(lat_ts.abs() == 90.0, k0, lat_ts),
            ],
            [false_easting, false_northing],
        ),
        Mercator { lon0, lat_ts, k0, false_easting, false_northing } => (
            "mercator",
            vec![(CENTRE, number(lon0)), true_scale(lat_ts == 0.0, k0, lat_ts)],
            [false_easting, false_northing],
        ),
        _ => return Attrs::new(),
    };
    // CF counts these in the units of the axes.
    let origin = ["false_easting", "false_northing"]
        .into_iter()
        .zip(origin.map(|it| number(it / system.linear_unit_to_meter())));
    let all = [(KIND, kind.into())].into_iter().chain(parameters).chain(origin);
    all.map(|(name, value)| (name.to_owned(), value)).collect()
}
