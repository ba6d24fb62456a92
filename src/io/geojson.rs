//! The features of a GeoJSON document, as zones.

use serde::Deserialize;
use serde_json::Value;

use crate::base::{Error, Result, Within, bail, error, listing};
use crate::field::geo::{Polygon, Zone};

/// What names a feature.
#[derive(Clone, Copy)]
pub enum Naming<'a> {
    Property(&'a str),
    /// Its `id`, beside its properties or among them.
    Id,
    /// Its `id`, its `name` or its position.
    Anyhow,
}

fn choose_property(error: Error, feature: &Value) -> Error {
    let known = listing(feature["properties"].as_object().into_iter().flat_map(|all| all.keys()));
    error.help(format_args!("name the features by one of their properties: {known}"))
}

fn name_of(feature: &Value, nth: usize, naming: Naming) -> Result<String> {
    let properties = &feature["properties"];
    let candidates = match naming {
        Naming::Property(key) => vec![&properties[key]],
        Naming::Id => vec![&feature["id"], &properties["id"]],
        Naming::Anyhow => vec![&feature["id"], &properties["name"], &properties["NAME"], &properties["id"]],
    };
    match (candidates.into_iter().find(|name| !name.is_null() && *name != ""), naming) {
        (Some(Value::String(text)), _) => Ok(text.clone()),
        // A column of whole numbers becomes floats once it has had an empty cell.
        (Some(other), _) => Ok(other.to_string().trim_end_matches(".0").to_owned()),
        (None, Naming::Anyhow) => Ok(nth.to_string()),
        (None, Naming::Id) => Err(choose_property(error!("feature {nth} has no id"), feature)),
        (None, Naming::Property(key)) => Err(choose_property(error!("feature {nth} has no property `{key}`"), feature)),
    }
}

/// One zone for each feature.
pub fn zones(document: &Value, naming: Naming) -> Result<Vec<Zone>> {
    let features =
        document["features"].as_array().or(document.as_array()).map_or(std::slice::from_ref(document), Vec::as_slice);
    let zone = |(nth, feature): (usize, &Value)| {
        let mut zone = Zone { name: name_of(feature, nth, naming)?.into(), polygons: Vec::new(), points: Vec::new() };
        add(feature.get("geometry").unwrap_or(feature), &mut zone).within(|| format!("feature `{}`", zone.name))?;
        Ok(zone)
    };
    let zones: Vec<Zone> = features.iter().enumerate().map(zone).collect::<Result<_>>()?;
    // GeoPandas writes its row numbers as ids.
    let are_positions = zones.iter().enumerate().all(|(nth, zone)| *zone.name == *nth.to_string());
    if let (Naming::Id, true, Some(first)) = (naming, are_positions, features.first()) {
        return Err(choose_property(error!("the features' ids are only their positions, from 0 on"), first));
    }
    let mut seen = std::collections::HashSet::new();
    match zones.iter().zip(features).find(|(zone, _)| !seen.insert(&zone.name)) {
        Some((twice, feature)) => Err(choose_property(error!("two features are named `{}`", twice.name), feature)),
        None => Ok(zones),
    }
}

fn place(position: &[f64]) -> Result<[f64; 2]> {
    match *position {
        [lon, lat, ..] if lon.abs() <= 720.0 && lat.abs() <= 90.001 => Ok([lon, lat]),
        _ => Err(error!("{position:?} is not a longitude and a latitude").help("convert the file to EPSG:4326")),
    }
}

fn places(positions: &[Vec<f64>]) -> Result<Vec<[f64; 2]>> {
    positions.iter().map(|position| place(position)).collect()
}

fn polygon(rings: &[Vec<Vec<f64>>]) -> Result<Polygon> {
    rings.iter().map(|ring| places(ring)).collect()
}

fn coordinates<'a, T: Deserialize<'a>>(geometry: &'a Value) -> Result<Vec<T>> {
    Vec::deserialize(&geometry["coordinates"])
        .map_err(|cause| error!("the coordinates are not those of a {}: {cause}", geometry["type"]))
}

fn add(geometry: &Value, zone: &mut Zone) -> Result<()> {
    match geometry["type"].as_str() {
        _ if geometry.is_null() => {}
        Some("Point") => zone.points.push(place(&coordinates(geometry)?)?),
        Some("MultiPoint") => zone.points.extend(places(&coordinates(geometry)?)?),
        Some("Polygon") => zone.polygons.push(polygon(&coordinates(geometry)?)?),
        Some("MultiPolygon") => {
            for rings in coordinates::<Vec<_>>(geometry)? {
                zone.polygons.push(polygon(&rings)?);
            }
        }
        Some("GeometryCollection") => {
            geometry["geometries"].as_array().into_iter().flatten().try_for_each(|part| add(part, zone))?
        }
        other => bail!("expected a Polygon, a MultiPolygon or a Point, found {}", other.unwrap_or("no geometry type")),
    }
    Ok(())
}
