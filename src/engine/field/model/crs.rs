//! A grid's coordinate system. It travels as a scalar coordinate whose attributes describe it, as CF's grid mapping does.

use std::ops::RangeInclusive;
use std::sync::Arc;

use proj_core::CrsDef;

use super::attrs::{Attr, Attrs};
use super::axis::{Role, turned};
use super::own_systems::{self, KIND, ROTATED};
use super::projections::{last_code, parsed, projection, well_known_text};
use super::variable::{Name, Variable, Variables};
use crate::array::{Scalar, Values};
use crate::base::{Error, Result, error};

/// The name of a grid mapping that no file gave.
pub const MAPPING: &str = "spatial_ref";
/// The datums that stand only for an ellipsoid, such as that of Hughes under maps of sea ice.
pub const FIGURES: [RangeInclusive<u32>; 2] = [6001..=6055, 1359..=1359];
const GEOGRAPHIC: &str = "latitude_longitude";
/// The attributes that define a system in one text, the fullest first.
const DEFINITIONS: [&str; 11] = [
    "crs_wkt",
    "spatial_ref",
    "esri_pe_string",
    "proj4",
    "proj4_params",
    "proj4text",
    "proj4string",
    "geotiff_keys",
    "epsg_code",
    "EPSG_code",
    "epsg",
];
/// The attributes by which a file or a variable names its system, where it has no grid mapping.
const MENTIONS: [&str; 6] = ["crs", "proj:code", "proj:epsg", "epsg", "proj4", "pyproj_srs"];
/// The key of such a text in the encoding of an x axis, with which it then travels.
const MENTIONED: &str = "mentioned_crs";
/// In metres. No false easting or northing is as large.
const FARTHEST_ORIGIN: f64 = 1e8;

/// CF's parameters, each with the value that is meant where it is left out.
const PARAMETERS: [(&str, f64); 12] = [
    ("longitude_of_central_meridian", 0.0),
    ("latitude_of_projection_origin", 0.0),
    ("standard_parallel", f64::NAN),
    ("scale_factor_at_central_meridian", 1.0),
    ("false_easting", 0.0),
    ("false_northing", 0.0),
    ("grid_north_pole_latitude", 90.0),
    ("grid_north_pole_longitude", 0.0),
    ("north_pole_grid_longitude", 0.0),
    ("perspective_point_height", 0.0),
    ("azimuth_of_central_line", 0.0),
    ("longitude_of_prime_meridian", 0.0),
];
/// Other names of those.
const ALIASES: [(&str, &str); 4] = [
    ("longitude_of_central_meridian", "straight_vertical_longitude_from_pole"),
    ("longitude_of_central_meridian", "longitude_of_projection_origin"),
    ("scale_factor_at_central_meridian", "scale_factor_at_projection_origin"),
    ("semi_major_axis", "earth_radius"),
];

pub fn is_mapping(coord: &Variable) -> bool {
    coord.dims.is_empty() && describes_system(&coord.attrs)
}

pub fn describes_system(attrs: &Attrs) -> bool {
    attrs.keys().any(|name| name == KIND || DEFINITIONS.contains(&name.as_str()))
}

pub fn find_mapping(coords: &Variables) -> Option<(&Name, &Variable)> {
    coords.iter().find(|(_, coord)| is_mapping(coord))
}

/// Whether an attribute of a file or a variable holds only in its own system.
pub fn is_of_system(attr: &str) -> bool {
    MENTIONS.contains(&attr) || attr.starts_with("proj:") || attr.starts_with("spatial:")
}

/// Notes on the x axes the system that the file's `attrs`, or its variables' own, name. They must not differ.
pub fn note_mentioned_system(attrs: &Attrs, variables: &Variables, coords: &mut Variables) {
    let all = variables.values().map(|variable| &*variable.attrs).chain([attrs]);
    let mut texts: Vec<&Attr> = all.filter_map(|attrs| MENTIONS.iter().find_map(|name| attrs.get(*name))).collect();
    texts.dedup();
    let [text] = texts[..] else { return };
    for (_, axis) in
        coords.iter_mut().filter(|(name, it)| it.dims.len() == 1 && Role::of(name, Some(it)) == Some(Role::X))
    {
        Arc::make_mut(&mut axis.encoding).insert(MENTIONED.to_owned(), text.clone());
    }
}

/// A coordinate system, as the attributes of a grid mapping.
#[derive(Clone, Debug, PartialEq)]
pub struct Crs(pub Attrs);

impl Crs {
    /// From a code such as `EPSG:4326`, well-known text or PROJ's parameters. `None` if rhain cannot read it.
    pub fn defined_by(text: &str) -> Option<Self> {
        if let Some(attrs) = own_systems::defined_by(text) {
            return Some(Self(attrs));
        }
        let system = parsed(text)?;
        let mut attrs = match &system {
            CrsDef::Projected(projected) => projection(projected),
            _ => Attrs::from([(KIND.to_owned(), GEOGRAPHIC.into())]),
        };
        let ellipsoid = system.datum().ellipsoid();
        attrs.insert("semi_major_axis".to_owned(), Attr::Float(ellipsoid.semi_major_axis()));
        attrs.insert("semi_minor_axis".to_owned(), Attr::Float(ellipsoid.b()));
        attrs.extend(well_known_text(&system).map(|text| ("crs_wkt".to_owned(), Attr::Text(text))));
        attrs.extend(
            (system.epsg() != 0).then(|| ("epsg_code".to_owned(), Attr::Text(format!("EPSG:{}", system.epsg())))),
        );
        Some(Self(attrs))
    }

    /// The same, for a definition that a user gives or a file of zones holds.
    pub fn required(text: &str) -> Result<Self> {
        let text = &*with_authority(text);
        let mut crs = Self::defined_by(text).ok_or_else(|| unknown_system(text))?;
        // Without CF's parameters or a code, only the text itself says what it is.
        let is_complete = crs.0.contains_key("crs_wkt") || crs.0.contains_key("epsg_code") || crs.is_rotated();
        let key = if text.contains("+proj=") { "proj4" } else { "crs_wkt" };
        if !is_complete || text.contains('[') {
            crs.0.insert(key.to_owned(), text.into());
        }
        // GDAL takes a bare code from this attribute alone.
        let bare_code = crs.code().filter(|_| !crs.0.contains_key("crs_wkt"));
        crs.0.extend(bare_code.map(|code| ("srid".to_owned(), Attr::Text(code))));
        Ok(crs)
    }

    /// The texts that each define it, the fullest first.
    pub fn definitions(&self) -> impl Iterator<Item = String> {
        let text = |attr: &Attr| with_authority(&attr.to_string());
        DEFINITIONS.iter().filter_map(move |name| self.0.get(*name).map(text))
    }

    /// That of a grid mapping with these attributes.
    pub fn stated(attrs: &Attrs) -> Self {
        let mut crs = Self(attrs.clone());
        let read = crs.definitions().filter(|_| !attrs.contains_key(KIND)).find_map(|text| Self::defined_by(&text));
        // What was read is written in one way, and so can be compared. The file's own text may say more of its datum.
        let is_new = |(name, _): &(String, Attr)| name != "crs_wkt" || !attrs.contains_key(name);
        crs.0.extend(read.into_iter().flat_map(|read| read.0).filter(is_new));
        crs
    }

    pub fn of(coords: &Variables) -> Option<Self> {
        find_mapping(coords).map(|(_, mapping)| Self::stated(&mapping.attrs))
    }

    /// The one that was noted on an x axis.
    pub fn mentioned(coords: &Variables) -> Option<Self> {
        Self::required(&coords.values().find_map(|axis| axis.encoding.get(MENTIONED))?.to_string()).ok()
    }

    /// Such as `EPSG:4326`.
    pub fn code(&self) -> Option<String> {
        let digits = |text: &str| text.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u32>().ok();
        let in_text = |name: &str| Some(last_code(self.0.get(name)?.as_text()?)?.0);
        let stated = ["epsg_code", "EPSG_code", "epsg"]
            .iter()
            .find_map(|name| self.0.get(*name))
            .and_then(|code| digits(&code.to_string()));
        stated.or_else(|| in_text("crs_wkt")).or_else(|| in_text("spatial_ref")).map(|code| format!("EPSG:{code}"))
    }

    pub fn is_geographic(&self) -> bool {
        self.kind() == Some(GEOGRAPHIC)
    }

    pub fn kind(&self) -> Option<&str> {
        self.0.get(KIND)?.as_text().map(str::trim)
    }

    /// The length of a step of 1 along a projection's axes.
    pub fn axis_units(code: &str) -> Option<String> {
        Some(Self::length_units(parsed(code)?.as_projected()?.linear_unit_to_meter()))
    }

    pub fn length_units(metres: f64) -> String {
        if metres == 1.0 { "m".to_owned() } else { format!("{metres} m") }
    }

    /// The latitude and longitude of a rotated pole, and the rotated longitude of the true one.
    pub fn pole(&self) -> Option<[f64; 3]> {
        let number = |name| self.number(name);
        let pole = [number("grid_north_pole_latitude")?, number("grid_north_pole_longitude")?];
        self.is_rotated().then(|| [pole[0], pole[1], number("north_pole_grid_longitude").unwrap_or(0.0)])
    }

    pub fn is_rotated(&self) -> bool {
        self.kind() == Some(ROTATED)
    }

    /// The different numbers of a parameter, in rising order.
    pub fn numbers(&self, name: &str) -> Vec<f64> {
        let aliases = ALIASES.iter().filter(|(own, _)| *own == name).map(|(_, alias)| *alias);
        let text = [name].into_iter().chain(aliases).find_map(|name| self.0.get(name)).map(Attr::to_string);
        let words = text.iter().flat_map(|text| text.split([' ', ',', '[', ']']));
        let mut numbers: Vec<f64> = words.filter_map(|word| word.parse().ok()).collect();
        numbers.sort_by(f64::total_cmp);
        numbers.dedup();
        numbers
    }

    /// The first of those.
    pub fn number(&self, name: &str) -> Option<f64> {
        self.numbers(name).first().copied()
    }

    /// The false easting and northing in metres, for axes whose step of 1 is `unit` metres. CF counts them in those steps,
    /// and many files in metres all the same.
    pub fn origin(&self, unit: f64) -> [f64; 2] {
        let stated = ["false_easting", "false_northing"].map(|name| self.number(name).unwrap_or(0.0));
        if stated.iter().any(|it| (it * unit).abs() > FARTHEST_ORIGIN) { stated } else { stated.map(|it| it * unit) }
    }

    /// The Earth's two radii in metres. They are those of WGS 84 unless it says, as in GDAL.
    pub fn radii(&self) -> [f64; 2] {
        let Some(major) = self.number("semi_major_axis") else { return own_systems::WGS84 };
        let flattened = self.number("inverse_flattening").filter(|it| *it > 1.0).map(|it| major - major / it);
        [major, self.number("semi_minor_axis").or(flattened).unwrap_or(major)]
    }

    /// Its own, or for a satellite's view one that is made from its parameters.
    pub fn well_known_text(&self) -> Option<String> {
        self.definitions().find(|text| text.contains('[')).or_else(|| {
            own_systems::well_known_text(self.kind()?, self.radii(), self.sweeps_x() == Some(true), |name| {
                self.number(name)
            })
        })
    }

    /// The well-known text of its latitudes and longitudes, from CF's attributes.
    pub fn globe_text(&self) -> String {
        let [major, minor] = self.radii();
        let flattening = if major == minor { 0.0 } else { major / (major - minor) };
        let name =
            self.0.get("horizontal_datum_name").map_or("unknown".to_owned(), |name| name.to_string().replace('"', ""));
        let shift = self.0.get("towgs84").map(|it| format!(",TOWGS84[{}]", it.to_string().trim_matches(['[', ']'])));
        let datum = format!(r#"DATUM["{name}",SPHEROID["unknown",{major},{flattening}]{}]"#, shift.unwrap_or_default());
        format!(r#"GEOGCS["{name}",{datum},PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]]"#)
    }

    /// Whether a satellite's instrument sweeps along x.
    pub fn sweeps_x(&self) -> Option<bool> {
        let axis = |name: &str| self.0.get(name).map(|axis| axis.to_string().to_lowercase());
        axis("sweep_angle_axis").map(|it| it == "x").or(axis("fixed_angle_axis").map(|it| it == "y"))
    }

    /// As a scalar coordinate.
    pub fn mapping(&self) -> Variable {
        Variable::bare(Arc::default(), Values::from(Scalar::Int(0)).into()).with_attrs(self.0.clone())
    }

    /// The code of its datum, and whether that is on the ellipsoid of WGS 84. `None` for a mere figure of the Earth.
    fn datum(&self) -> Option<(u32, bool)> {
        let system = self.definitions().find_map(|text| parsed(&text))?;
        let code = system.datum().epsg();
        let earth = system.datum().ellipsoid();
        let is_named = code != 0 && !FIGURES.iter().any(|codes| codes.contains(&code)) && earth.flattening() != 0.0;
        let is_modern = [earth.semi_major_axis(), earth.b()].map(f64::round) == own_systems::WGS84.map(f64::round);
        is_named.then_some((code, is_modern))
    }

    /// Modern datums lie within metres of each other, and models take latitudes as they are, on a sphere of their own.
    fn has_other_datum_than(&self, other: &Self) -> bool {
        let Some(((ours, is_modern), (theirs, is_other_modern))) = self.datum().zip(other.datum()) else {
            return false;
        };
        ours != theirs && !(is_modern && is_other_modern)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        let agree = |name: &str, default: f64| {
            let [ours, theirs] =
                [self, other].map(|it| it.numbers(name)).map(|it| if it.is_empty() { vec![default] } else { it });
            let apart = |a: f64, b: f64| if name.contains("longitude") { turned(a - b) } else { a - b };
            let is_near =
                |(a, b): (&f64, &f64)| a.is_nan() && b.is_nan() || apart(*a, *b).abs() <= 2e-7 * a.abs().max(100.0);
            ours.len() == theirs.len() && ours.iter().zip(&theirs).all(is_near)
        };
        let states_size = [self, other].iter().all(|it| !it.numbers("semi_major_axis").is_empty());
        // A polar projection's parallel tells its pole.
        let is_implied = |name: &str| {
            let is_polar = self.kind() == Some("polar_stereographic") && !self.numbers("standard_parallel").is_empty();
            is_polar && name == "latitude_of_projection_origin"
        };
        match (self.kind().zip(other.kind()), self.code().zip(other.code())) {
            (_, Some((ours, theirs))) if ours == theirs => true,
            _ if self.has_other_datum_than(other) => false,
            (Some((GEOGRAPHIC, GEOGRAPHIC)), _) => true,
            (Some((ours, theirs)), _) => {
                ours == theirs
                    && PARAMETERS.iter().all(|(name, default)| is_implied(name) || agree(name, *default))
                    && (!states_size || self.is_rotated() || agree("semi_major_axis", 0.0))
            }
            (None, Some(_)) => false,
            // Two systems that rhain cannot read differ if texts of the same kind do.
            (None, None) => {
                let differs = |name: &&str| self.0.get(*name).zip(other.0.get(*name)).is_some_and(|(a, b)| a != b);
                !["proj4", "proj4_params", "proj4text", "geotiff_keys"].iter().any(differs)
                    && self.kind() == other.kind()
                    && self.code() == other.code()
            }
        }
    }

    pub fn label(&self) -> String {
        let kind = self
            .kind()
            .or_else(|| DEFINITIONS.iter().find_map(|name| self.0.get(*name)?.as_text()))
            .unwrap_or_default();
        let stated = PARAMETERS.iter().map(|(name, _)| (name, self.numbers(name))).filter(|(_, it)| !it.is_empty());
        let parameters: String = stated.map(|(name, numbers)| format!(", {name} {numbers:?}")).collect();
        self.code().unwrap_or_else(|| format!("({kind}{})", parameters.replace(['[', ']'], "")))
    }
}

/// An EPSG code in the one usual form, whether it came bare, as a float or in an address. Other text is only trimmed.
fn with_authority(text: &str) -> String {
    let text = text.trim();
    let (start, code) =
        text.trim_end_matches(".0").rsplit_once([':', '/']).unwrap_or(("epsg", text.trim_end_matches(".0")));
    match code.trim().parse::<u32>() {
        Ok(code) if start.to_lowercase().contains("epsg") && !start.contains(['[', '{', ' ']) => format!("EPSG:{code}"),
        _ => text.to_owned(),
    }
}

pub fn unknown_system(text: &str) -> Error {
    let start: String = text.chars().take(80).collect();
    error!("the CRS `{start}{}` is not known", if start.len() < text.len() { "..." } else { "" })
        .help("give an EPSG code, well-known text or PROJ's parameters of a projection that docs/grids.md lists")
}

/// Fails if both say what their system is, and differ.
pub fn check_same_system(ours: &Variables, theirs: &Variables) -> Result<()> {
    let (Some((_, first)), Some((name, second))) = (find_mapping(ours), find_mapping(theirs)) else { return Ok(()) };
    if first.attrs == second.attrs {
        return Ok(());
    }
    let [ours, theirs] = [first, second].map(|mapping| Crs::stated(&mapping.attrs));
    if ours.is_same(&theirs) {
        return Ok(());
    }
    let error = error!("the grids differ in their CRS: {} against {}", ours.label(), theirs.label());
    Err(error
        .help(format_args!("regrid() one onto the other. If its CRS is stated wrongly, use drop_vars(\"{name}\")")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_is_the_same_however_it_is_written() {
        let of = |text: &str| Crs::defined_by(text).unwrap();
        let zone = of("EPSG:32632");
        assert!(zone.is_same(&of("+proj=utm +zone=32 +datum=WGS84")));
        assert!(zone.is_same(&of(&zone.0["crs_wkt"].to_string())));
        assert!(zone.is_same(&of("EPSG:25832")));
        assert!(of("EPSG:4326").is_same(&of("EPSG:4269")));
        assert!(!of("EPSG:4326").is_same(&of("EPSG:4230")));
        assert!(of("EPSG:4230").is_same(&of("+proj=longlat +R=6371000")));
        for other in ["EPSG:32633", "EPSG:32732", "EPSG:23032", "EPSG:4326", "EPSG:3857"] {
            assert!(!zone.is_same(&of(other)), "{other}");
        }
        assert!(of("EPSG:3413").is_same(&of(&of("EPSG:3413").0["crs_wkt"].to_string())));
        assert!(!of("EPSG:3413").is_same(&of("EPSG:3995")));
        assert!(!of("EPSG:3857").is_same(&of("EPSG:2056")));
    }
}
