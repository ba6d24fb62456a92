//! A GeoTIFF's coordinate system, as a CF grid mapping.

use super::keys::{Placement, key};
use crate::field::crs::Crs;
use crate::field::{Attr, Attrs};

const TRANSFORMATION: u16 = 3075;
const PROJECTION: u16 = 3074;
const LINEAR_UNITS: u16 = 3076;
const METRE: u16 = 9001;
const IN_DOUBLES: u16 = 34736;

/// PROJ's names for the keys that hold a parameter.
const PARAMETERS: [(u16, &str); 17] = [
    (2057, "a"),
    (2058, "b"),
    (2059, "rf"),
    (3078, "lat_1"),
    (3079, "lat_2"),
    (3080, "lon_0"),
    (3081, "lat_0"),
    (3082, "x_0"),
    (3083, "y_0"),
    (3084, "lon_0"),
    (3085, "lat_0"),
    (3086, "x_0"),
    (3087, "y_0"),
    (3088, "lon_0"),
    (3089, "lat_0"),
    (3092, "k_0"),
    (3095, "lon_0"),
];

/// A projection that has no code, in PROJ's words as far as rhain knows them.
fn spelt(directory: &[u16], doubles: &[f64]) -> String {
    let mut numbers = indexmap::IndexMap::new();
    for entry in directory.chunks_exact(4).skip(1).filter(|entry| entry[1] == IN_DOUBLES) {
        let name = PARAMETERS.iter().find(|(id, _)| *id == entry[0]).map(|(_, name)| (*name).to_owned());
        let is_of_projection = entry[0] > LINEAR_UNITS;
        let name = name.or(is_of_projection.then(|| format!("key_{}", entry[0])));
        numbers.extend(name.zip(doubles.get(usize::from(entry[3])).copied()));
    }
    if numbers.get("rf") == Some(&0.0) {
        numbers.shift_remove("rf");
    }
    if numbers.contains_key("a") && !numbers.contains_key("rf") && !numbers.contains_key("b") {
        numbers.insert("b".to_owned(), numbers["a"]);
    }
    let method = match (key(directory, TRANSFORMATION), key(directory, PROJECTION)) {
        (Some(1), _) => "tmerc".to_owned(),
        (Some(7), _) => {
            let true_scale = numbers.shift_remove("lat_1");
            numbers.shift_remove("lat_0");
            numbers.extend(true_scale.map(|latitude| ("lat_ts".to_owned(), latitude)));
            "merc".to_owned()
        }
        (Some(8), _) => "lcc".to_owned(),
        (Some(9), _) => {
            numbers.extend(numbers.get("lat_0").copied().map(|latitude| ("lat_1".to_owned(), latitude)));
            "lcc".to_owned()
        }
        (Some(10), _) => "laea".to_owned(),
        (Some(11), _) => "aea".to_owned(),
        (Some(15), _) => {
            let true_scale = numbers.get("lat_0").copied().unwrap_or(90.0);
            numbers.extend([("lat_ts".to_owned(), true_scale), ("lat_0".to_owned(), 90f64.copysign(true_scale))]);
            "stere".to_owned()
        }
        (Some(14), _) => "stere".to_owned(),
        (Some(24), _) => "sinu".to_owned(),
        (Some(28), _) => {
            let true_scale = numbers.shift_remove("lat_1");
            numbers.extend(true_scale.map(|latitude| ("lat_ts".to_owned(), latitude)));
            "cea".to_owned()
        }
        (None, Some(code @ 16001..=16060)) => format!("utm +zone={}", code - 16000),
        (None, Some(code @ 16101..=16160)) => format!("utm +zone={} +south", code - 16100),
        (method, code) => format!("method_{}_{}", method.unwrap_or(0), code.unwrap_or(0)),
    };
    let (units, metres) = match key(directory, LINEAR_UNITS) {
        None | Some(METRE) => (String::new(), 1.0),
        Some(9002) => (" +units=ft".to_owned(), 0.3048),
        Some(9003) => (" +units=us-ft".to_owned(), 1200.0 / 3937.0),
        Some(code) => (format!(" +units=code_{code}"), 1.0),
    };
    // PROJ counts these in metres.
    numbers.iter_mut().filter(|(name, _)| ["x_0", "y_0"].contains(&name.as_str())).for_each(|(_, it)| *it *= metres);
    let parameters: String = numbers.iter().map(|(name, number)| format!(" +{name}={number}")).collect();
    format!("+proj={method}{parameters}{units}")
}

/// The attributes of the grid mapping, and the units of a projection's axes.
pub fn mapping(placed: &Placement, directory: &[u16], doubles: &[f64], texts: &str) -> (Attrs, Option<String>) {
    let unnamed = if placed.is_geographic { "an unnamed geographic system" } else { "an unnamed projection" };
    let code = placed.epsg.map(|code| format!("EPSG:{code}"));
    let mut attrs = Attrs::from([("epsg_code".to_owned(), Attr::Text(code.clone().unwrap_or(unnamed.to_owned())))]);
    let definition = code.unwrap_or_else(|| spelt(directory, doubles));
    match Crs::defined_by(&definition) {
        Some(known) => attrs.extend(known.0),
        None if placed.is_geographic => drop(attrs.insert("grid_mapping_name".to_owned(), "latitude_longitude".into())),
        None if placed.epsg.is_some() => {}
        None => {
            // GDAL keeps here what the keys cannot say.
            let cited = texts.split('|').find_map(|text| text.strip_prefix("ESRI PE String = "));
            attrs.extend(cited.map(|text| ("crs_wkt".to_owned(), text.into())));
            attrs.insert("geotiff_keys".to_owned(), Attr::Text(format!("{definition} {}", cited.unwrap_or_default())));
        }
    }
    if placed.epsg.is_some() && !attrs.contains_key("crs_wkt") {
        // GDAL takes a bare code from this attribute alone.
        attrs.insert("srid".to_owned(), definition.as_str().into());
    }
    let in_metres = (key(directory, LINEAR_UNITS) == Some(METRE)).then(|| "m".to_owned());
    (attrs, Crs::axis_units(&definition).or(in_metres))
}
