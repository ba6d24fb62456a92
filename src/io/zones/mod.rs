//! Zones from GeoJSON, shapefiles and GeoPackages, each in its own system.

mod geojson;
mod geopackage;
mod shapefile;

use serde_json::{Map, Value};

use crate::base::{Error, Result, Within, error, json, listing, pool};
use crate::field::crs::Crs;
use crate::field::geo::{Polygon, Zone, Zones};
use crate::{Reach, Uri};

/// Of a file, or of a member of a zip.
const LARGEST_FILE: u64 = 1 << 30;

/// What names a feature.
#[derive(Clone, Copy, Default)]
pub enum Naming<'a> {
    Property(&'a str),
    /// Its `id`, beside its properties or among them.
    Id,
    /// Its `id`, its `name` or its position.
    #[default]
    Anyhow,
    Position,
}

#[derive(Clone, Copy, Default)]
pub struct Reading<'a> {
    pub naming: Naming<'a>,
    /// One table of a GeoPackage, or one shapefile of a zip.
    pub layer: Option<&'a str>,
    /// In place of what the file states.
    pub crs: Option<&'a str>,
}

#[derive(Default)]
struct Shape {
    polygons: Vec<Polygon>,
    points: Vec<[f64; 2]>,
}

struct Feature {
    id: Value,
    properties: Map<String, Value>,
    /// A failure is told once the feature has a name.
    shape: Result<Shape>,
}

struct Layer {
    features: Vec<Feature>,
    /// Texts that each define its system, the best first.
    definitions: Vec<String>,
}

fn not_a_zone(found: &str) -> Error {
    error!("expected a Polygon, a MultiPolygon or a Point, found {found}")
}

/// The one of `names` that is `wanted`, or the only one.
fn chosen_layer<'a>(names: &'a [String], wanted: Option<&str>) -> Result<&'a String> {
    let is_wanted = |name: &&String| {
        wanted.is_none_or(|it| {
            name.rsplit('/').next().into_iter().chain([name.as_str()]).any(|own| own.eq_ignore_ascii_case(it))
        })
    };
    match names.iter().filter(is_wanted).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        _ if names.is_empty() => Err(error!("it holds no shapes")),
        [] => {
            Err(error!("it has no layer `{}`", wanted.unwrap_or_default())
                .help(format_args!("it has: {}", listing(names))))
        }
        _ => Err(error!("it has several layers")
            .help(format_args!("choose one with the option `layer`: {}", listing(names)))),
    }
}

impl Feature {
    fn choose_property(&self, error: Error) -> Error {
        error.help(format_args!("name the features by one of their properties: {}", listing(self.properties.keys())))
    }

    fn name(&self, nth: usize, naming: Naming) -> Result<String> {
        let property = |key: &str| self.properties.get(key).unwrap_or(&Value::Null);
        let candidates = match naming {
            Naming::Property(key) => vec![property(key)],
            Naming::Id => vec![&self.id, property("id")],
            Naming::Anyhow => vec![&self.id, property("name"), property("NAME"), property("id")],
            Naming::Position => Vec::new(),
        };
        match (candidates.into_iter().find(|name| !name.is_null() && *name != ""), naming) {
            (Some(Value::String(text)), _) => Ok(text.clone()),
            // A column of whole numbers becomes floats once it has had an empty cell.
            (Some(other), _) => Ok(other.to_string().trim_end_matches(".0").to_owned()),
            (None, Naming::Anyhow | Naming::Position) => Ok(nth.to_string()),
            (None, Naming::Id) => Err(self.choose_property(error!("feature {nth} has no id"))),
            (None, Naming::Property(key)) => Err(self.choose_property(error!("feature {nth} has no property `{key}`"))),
        }
    }
}

impl Shape {
    fn check(&self, crs: Option<&Crs>) -> Result<()> {
        let is_in_degrees = crs.is_none_or(|crs| crs.is_geographic() || crs.is_rotated());
        let most = if is_in_degrees { [720.0, 90.001] } else { [1e9; 2] };
        let mut points = self.polygons.iter().flatten().flatten().chain(&self.points);
        match points.find(|[x, y]| !(x.abs() <= most[0] && y.abs() <= most[1])) {
            Some(point) if is_in_degrees => Err(error!("{point:?} is not a longitude and a latitude")
                .help("say which system the file is in with the option `crs`, or convert it to EPSG:4326")),
            Some(point) => Err(error!("{point:?} is no place on Earth")),
            None => Ok(()),
        }
    }
}

impl Layer {
    fn crs(&self, given: Option<&str>) -> Result<Option<Crs>> {
        let mut read = given
            .into_iter()
            .chain(self.definitions.iter().map(String::as_str).filter(|_| given.is_none()))
            .map(Crs::required);
        let Some(first) = read.next() else { return Ok(None) };
        first.or_else(|cause| read.find_map(Result::ok).ok_or(cause)).map(Some)
    }

    /// One zone for each feature.
    fn zones(mut self, reading: Reading) -> Result<Zones> {
        let crs = self.crs(reading.crs)?;
        let zone = |(nth, feature): (usize, &mut Feature)| {
            let name = feature.name(nth, reading.naming)?;
            if name.contains(char::REPLACEMENT_CHARACTER) {
                return Err(error!("the name `{name}` is in another encoding than its file says")
                    .help("beside a shapefile, put a .cpg file that holds the encoding's name, such as 1252"));
            }
            let shape = std::mem::replace(&mut feature.shape, Ok(Shape::default()));
            let shape =
                shape.and_then(|it| it.check(crs.as_ref()).map(|()| it)).within(|| format!("feature `{name}`"))?;
            Ok(Zone { name: name.into(), polygons: shape.polygons, points: shape.points })
        };
        let all: Vec<Zone> = self.features.iter_mut().enumerate().map(zone).collect::<Result<_>>()?;
        // GeoPandas writes its row numbers as ids.
        let are_positions = all.iter().enumerate().all(|(nth, zone)| *zone.name == *nth.to_string());
        if let (Naming::Id, true, Some(first)) = (reading.naming, are_positions, self.features.first()) {
            return Err(first.choose_property(error!("the features' ids are only their positions, from 0 on")));
        }
        let mut seen = std::collections::HashSet::new();
        match all.iter().zip(&self.features).find(|(zone, _)| !seen.insert(&zone.name)) {
            Some((twice, feature)) => Err(feature.choose_property(error!("two features are named `{}`", twice.name))),
            None => Ok(Zones { all, crs }),
        }
    }
}

/// From parsed GeoJSON.
pub fn of_document(document: &Value, reading: Reading) -> Result<Zones> {
    geojson::layer(document).zones(reading)
}

fn layer_at(uri: &Uri, reach: &Reach, wanted: Option<&str>) -> Result<Layer> {
    match &*uri.suffix() {
        suffix @ ("shp" | "zip" | "shz" | "gpkg") => {
            let bytes = reach.read(uri, LARGEST_FILE)?;
            pool::distrusting(|| match suffix {
                "shp" => shapefile::with_companions(&bytes, uri, reach),
                "gpkg" => geopackage::layer(bytes, uri, reach, wanted),
                _ => shapefile::zipped(&bytes, wanted),
            })
            .within(|| uri)
        }
        _ => json::parse(&reach.read_text(uri, LARGEST_FILE)?).map(|document| geojson::layer(&document)).within(|| uri),
    }
}

/// The suffix tells the format, and any other than `shp`, `zip` and `gpkg` means GeoJSON.
pub fn read(uri: &Uri, reach: &Reach, reading: Reading) -> Result<Zones> {
    layer_at(uri, reach, reading.layer)?.zones(reading).within(|| uri)
}

/// The same as GeoJSON, in the file's own system, with each zone's name as its feature's id.
pub fn read_as_geojson(uri: &Uri, reach: &Reach, reading: Reading) -> Result<Value> {
    let layer = layer_at(uri, reach, reading.layer)?;
    let properties = layer.features.iter().map(|feature| feature.properties.clone()).collect();
    Ok(geojson::document(&layer.zones(reading).within(|| uri)?, properties))
}
