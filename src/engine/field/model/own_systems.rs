//! Definitions of the projections that the crate `proj-core` lacks, read into CF's attributes.

use super::attrs::{Attr, Attrs};
use super::axis::turned;

pub const KIND: &str = "grid_mapping_name";
pub const ROTATED: &str = "rotated_latitude_longitude";

/// Its two radii, in metres.
pub const WGS84: [f64; 2] = [6_378_137.0, 6_356_752.314_245_179];
const GRS80: [f64; 2] = [6_378_137.0, 6_356_752.314_140_356];

/// EASE-Grid 2 and 1, MODIS, and the world maps of population grids.
const CODES: [(&str, &str); 6] = [
    ("EPSG:6933", "+proj=cea +lat_ts=30 +datum=WGS84"),
    ("EPSG:3410", "+proj=cea +lat_ts=30 +R=6371228"),
    ("SR-ORG:6974", "+proj=sinu +R=6371007.181"),
    ("ESRI:54008", "+proj=sinu +datum=WGS84"),
    ("ESRI:54009", "+proj=moll +datum=WGS84"),
    ("ESRI:54034", "+proj=cea +datum=WGS84"),
];

/// A method's name in PROJ, in CF, and in well-known text.
const METHODS: [[&str; 3]; 5] = [
    ["sinu", "sinusoidal", "Sinusoidal"],
    ["cea", "lambert_cylindrical_equal_area", "Cylindrical_Equal_Area"],
    ["moll", "mollweide", "Mollweide"],
    ["geos", "geostationary", "Geostationary_Satellite"],
    ["stere", "stereographic", "Stereographic"],
];

/// A parameter's name in PROJ and in CF, and then its names in well-known text.
const PARAMETERS: [(&str, &str, &[&str]); 7] = [
    (
        "lon_0",
        "longitude_of_projection_origin",
        &["central_meridian", "longitude_of_center", "longitude_of_natural_origin"],
    ),
    ("lat_0", "latitude_of_projection_origin", &["latitude_of_origin", "latitude_of_natural_origin"]),
    ("lat_ts", "standard_parallel", &["standard_parallel_1", "latitude_of_1st_standard_parallel"]),
    ("k_0", "scale_factor_at_projection_origin", &["scale_factor", "scale_factor_at_natural_origin"]),
    ("h", "perspective_point_height", &["satellite_height", "height"]),
    ("x_0", "false_easting", &["false_easting"]),
    ("y_0", "false_northing", &["false_northing"]),
];

/// The name of each element of well-known text with this keyword, in lower case, and the numbers that follow it.
pub fn elements<'a>(text: &'a str, keyword: &'a str) -> impl Iterator<Item = (String, Vec<f64>)> + 'a {
    text.split(keyword).skip(1).filter_map(|rest| {
        let (name, rest) = rest.strip_prefix("[\"")?.split_once('"')?;
        let numbers = rest.split([',', ']']).skip(1).map_while(|word| word.trim().parse().ok());
        Some((name.to_lowercase().replace(' ', "_"), numbers.collect()))
    })
}

/// Whether well-known text has only metres, and degrees from Greenwich.
pub fn is_plain(text: &str) -> bool {
    let is_usual = |unit: &f64| *unit == 1.0 || (unit.to_degrees() - 1.0).abs() < 1e-9;
    elements(text, "UNIT").all(|(_, size)| size.first().is_some_and(is_usual))
        && elements(text, "PRIMEM").all(|(_, longitude)| longitude == [0.0])
}

/// Well-known text in PROJ's words, if it has one of our methods, in metres and degrees from Greenwich.
fn in_words(text: &str) -> Option<String> {
    let (method, _) = elements(text, "PROJECTION").chain(elements(text, "METHOD")).next()?;
    let plain = method.trim_start_matches("lambert_").split("_(").next()?;
    let plain = if plain == "behrmann" { "cylindrical_equal_area" } else { plain };
    let [name, ..] = METHODS.iter().find(|names| names[2].eq_ignore_ascii_case(plain))?;
    let (_, earth) = elements(text, "SPHEROID").chain(elements(text, "ELLIPSOID")).next().filter(|_| is_plain(text))?;
    let mut words = format!("+proj={name} +a={} +rf={}", earth.first()?, earth.get(1)?);
    for (name, numbers) in elements(text, "PARAMETER") {
        let own = PARAMETERS.iter().find(|(.., names)| names.contains(&name.as_str()));
        words.extend(own.zip(numbers.first()).map(|((word, ..), number)| format!(" +{word}={number}")));
    }
    words.extend((method == "behrmann").then_some(" +lat_ts=30"));
    words.extend((method.contains("sweep_x") || text.contains("+sweep=x")).then_some(" +sweep=x"));
    Some(words)
}

struct Words<'a>(&'a str);

impl Words<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.split_whitespace().find_map(|word| word.strip_prefix('+')?.strip_prefix(name)?.strip_prefix('='))
    }

    fn number(&self, name: &str) -> Option<f64> {
        self.get(name).or(self.get("k").filter(|_| name == "k_0"))?.parse().ok()
    }

    fn radii(&self) -> Option<[f64; 2]> {
        let Some(major) = self.number("R").or(self.number("a")) else {
            return match self.get("ellps").or(self.get("datum")) {
                None | Some("WGS84") => Some(WGS84),
                Some("GRS80" | "NAD83") => Some(GRS80),
                Some(name) => (name == "sphere").then_some([6_370_997.0; 2]),
            };
        };
        let flattened = self.number("rf").filter(|it| *it > 1.0).map(|it| major - major / it);
        Some([major, self.number("b").or(flattened).unwrap_or(major)])
    }

    fn rotated(&self) -> Option<Attrs> {
        self.get("o_proj").filter(|inner| inner.contains("lat") && inner.contains("lon"))?;
        let numbers = [
            ("grid_north_pole_latitude", self.number("o_lat_p")?),
            ("grid_north_pole_longitude", turned(self.number("lon_0").unwrap_or(0.0) - 180.0)),
            ("north_pole_grid_longitude", self.number("o_lon_p").unwrap_or(0.0)),
        ];
        let numbers = numbers.map(|(name, number)| (name.to_owned(), Attr::Float(number)));
        Some([(KIND.to_owned(), ROTATED.into())].into_iter().chain(numbers).collect())
    }

    fn well_known_text(&self, method: &str, [major, minor]: [f64; 2]) -> String {
        let flattening = if major == minor { 0.0 } else { major / (major - minor) };
        let earth = match [major, minor].map(f64::round) == WGS84.map(f64::round) {
            true => r#""WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]]"#.to_owned(),
            false => format!(r#""unknown",DATUM["unknown",SPHEROID["unknown",{major},{flattening}]]"#),
        };
        let parameter = |(word, _, names): &(&str, &str, &[&str])| {
            Some(format!(r#"PARAMETER["{}",{}],"#, names[0], self.number(word)?))
        };
        let parameters: String = PARAMETERS.iter().filter_map(parameter).collect();
        // This is how GDAL says which axis a satellite sweeps.
        let sweep = self.get("sweep").map(|_| format!(r#",EXTENSION["PROJ4","{}"]"#, self.0)).unwrap_or_default();
        let globe = format!(r#"GEOGCS[{earth},PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]]"#);
        format!(r#"PROJCS["{method}",{globe},PROJECTION["{method}"],{parameters}UNIT["metre",1]{sweep}]"#)
    }

    fn attrs(&self) -> Option<Attrs> {
        if self.get("proj")? == "ob_tran" {
            return self.rotated();
        }
        let [name, kind, method] = *METHODS.iter().find(|names| Some(names[0]) == self.get("proj"))?;
        let is_polar = name == "stere" && self.number("lat_0").is_some_and(|latitude| latitude.abs() == 90.0);
        let is_unusual = ["pm", "towgs84", "nadgrids", "to_meter", "axis"]
            .iter()
            .any(|word| self.get(word).is_some_and(|text| text != "@null" && text.split(',').any(|part| part != "0")));
        if is_polar || is_unusual || self.get("units").is_some_and(|units| units != "m") {
            return None;
        }
        let radii = self.radii()?;
        let mut attrs = Attrs::from([(KIND.to_owned(), kind.into())]);
        for (word, own, _) in PARAMETERS {
            let usual = ["lon_0", "x_0", "y_0"].contains(&word).then_some(0.0);
            attrs.extend(self.number(word).or(usual).map(|number| (own.to_owned(), Attr::Float(number))));
        }
        attrs
            .extend((name == "geos").then(|| ("sweep_angle_axis".to_owned(), self.get("sweep").unwrap_or("y").into())));
        attrs.extend(["semi_major_axis", "semi_minor_axis"].map(str::to_owned).into_iter().zip(radii.map(Attr::Float)));
        attrs.insert("crs_wkt".to_owned(), Attr::Text(self.well_known_text(method, radii)));
        Some(attrs)
    }
}

/// From CF's attributes of one of these projections.
pub fn well_known_text(
    kind: &str,
    radii: [f64; 2],
    sweeps_x: bool,
    number: impl Fn(&str) -> Option<f64>,
) -> Option<String> {
    let [name, _, method] = METHODS.iter().find(|names| names[1] == kind)?;
    let [major, minor] = radii;
    let parameter = |(word, own, _): &(&str, &str, _)| Some(format!(" +{word}={}", number(own)?));
    let parameters: String = PARAMETERS.iter().filter_map(parameter).collect();
    let sweep = if sweeps_x { " +sweep=x" } else { "" };
    Some(Words(&format!("+proj={name} +a={major} +b={minor}{parameters}{sweep}")).well_known_text(method, radii))
}

/// From a code, well-known text or PROJ's parameters. `None` for any other projection.
pub fn defined_by(text: &str) -> Option<Attrs> {
    if let Some((code, words)) = CODES.iter().find(|(code, _)| code.eq_ignore_ascii_case(text.trim())) {
        let mut attrs = Words(words).attrs()?;
        attrs.extend(code.starts_with("EPSG").then(|| ("epsg_code".to_owned(), (*code).into())));
        return Some(attrs);
    }
    if text.contains('[') { Words(&in_words(text)?).attrs() } else { Words(text).attrs() }
}
