//! The polygons of a GeoJSON document, as zones.

use serde::Deserialize;
use serde_json::Value;

use crate::base::{Context, Result, bail, error, listing};
use crate::field::geo::{Polygon, Zone};

/// One zone for each feature, named by the property `key`, or else by its `id`, its `name` or its position.
pub fn zones(document: &Value, key: Option<&str>) -> Result<Vec<Zone>> {
    let features =
        document["features"].as_array().or(document.as_array()).map_or(std::slice::from_ref(document), Vec::as_slice);
    let zone = |(nth, feature): (usize, &Value)| {
        let properties = &feature["properties"];
        let name = match key {
            Some(key) => Some(&properties[key]).filter(|name| !name.is_null()).ok_or_else(|| {
                let known = listing(properties.as_object().into_iter().flat_map(|all| all.keys()));
                error!("feature {nth} has no property `{key}`").help(format_args!("it has: {known}"))
            })?,
            None => [&feature["id"], &properties["name"], &properties["NAME"], &properties["id"]]
                .into_iter()
                .find(|name| !name.is_null())
                .unwrap_or(&Value::Null),
        };
        let name = match name {
            Value::String(text) => text.clone(),
            Value::Null => nth.to_string(),
            other => other.to_string(),
        };
        let geometry = feature.get("geometry").unwrap_or(feature);
        Ok(Zone { polygons: polygons(geometry).within(|| format!("feature `{name}`"))?, name: name.into() })
    };
    let zones: Vec<Zone> = features.iter().enumerate().map(zone).collect::<Result<_>>()?;
    let mut seen = std::collections::HashSet::new();
    match zones.iter().find(|zone| !seen.insert(&zone.name)) {
        Some(twice) => Err(error!("two features are named `{}`", twice.name)
            .help("name them by another property, with #{id: \"code\"}")),
        None => Ok(zones),
    }
}

fn polygons(geometry: &Value) -> Result<Vec<Polygon>> {
    type Rings = Vec<Vec<Vec<f64>>>;
    let coordinates = &geometry["coordinates"];
    let all = match geometry["type"].as_str() {
        _ if geometry.is_null() => Ok(Vec::new()),
        Some("Polygon") => Rings::deserialize(coordinates).map(|rings| vec![rings]),
        Some("MultiPolygon") => Vec::<Rings>::deserialize(coordinates),
        Some("GeometryCollection") => {
            let parts = geometry["geometries"].as_array().into_iter().flatten();
            return Ok(parts.map(polygons).collect::<Result<Vec<_>>>()?.concat());
        }
        other => bail!("expected a Polygon or MultiPolygon, found {}", other.unwrap_or("no geometry type")),
    };
    let place = |position: &Vec<f64>| match position[..] {
        [lon, lat, ..] if lon.abs() <= 720.0 && lat.abs() <= 90.001 => Ok([lon, lat]),
        _ => Err(error!("{position:?} is not a longitude and a latitude").help("convert the file to EPSG:4326")),
    };
    let all = all.map_err(|cause| error!("the coordinates are not those of a polygon: {cause}"))?;
    all.iter().map(|rings| rings.iter().map(|ring| ring.iter().map(place).collect()).collect()).collect()
}
