//! The features of a GeoJSON document.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Feature, Layer, Shape, not_a_zone};
use crate::base::{Result, error};
use crate::field::geo::{Polygon, Zone, Zones};

pub(super) fn layer(document: &Value) -> Layer {
    let features =
        document["features"].as_array().or(document.as_array()).map_or(std::slice::from_ref(document), Vec::as_slice);
    let feature = |feature: &Value| {
        let mut shape = Shape::default();
        Feature {
            id: feature["id"].clone(),
            properties: feature["properties"].as_object().cloned().unwrap_or_default(),
            shape: add(feature.get("geometry").unwrap_or(feature), &mut shape).map(|()| shape),
        }
    };
    Layer {
        features: features.iter().map(feature).collect(),
        definitions: system(&document["crs"]).into_iter().collect(),
    }
}

/// From the member that GeoJSON had before 2016, and that GDAL still writes: `urn:ogc:def:crs:EPSG::32632`.
fn system(crs: &Value) -> Option<String> {
    let code = crs["properties"]["code"].as_u64().map(|code| format!("EPSG:{code}"));
    let name = crs["properties"]["name"].as_str().map(str::to_owned).or(code)?;
    let words: Vec<&str> = name.split([':', '/']).collect();
    let authority = words.iter().find(|word| ["EPSG", "ESRI"].contains(&word.to_uppercase().as_str()));
    match (authority, words[words.len() - 1]) {
        (_, "CRS84" | "4326") => None,
        (Some(authority), code) if !name.contains('[') => Some(format!("{}:{code}", authority.to_uppercase())),
        _ => Some(name),
    }
}

fn place(position: &[f64]) -> Result<[f64; 2]> {
    position.first_chunk().copied().ok_or_else(|| error!("{position:?} is not a longitude and a latitude"))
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

fn add(geometry: &Value, shape: &mut Shape) -> Result<()> {
    match geometry["type"].as_str() {
        _ if geometry.is_null() => {}
        Some("Point") => shape.points.push(place(&coordinates(geometry)?)?),
        Some("MultiPoint") => shape.points.extend(places(&coordinates(geometry)?)?),
        Some("Polygon") => shape.polygons.push(polygon(&coordinates(geometry)?)?),
        Some("MultiPolygon") => {
            for rings in coordinates::<Vec<_>>(geometry)? {
                shape.polygons.push(polygon(&rings)?);
            }
        }
        Some("GeometryCollection") => {
            geometry["geometries"].as_array().into_iter().flatten().try_for_each(|part| add(part, shape))?
        }
        other => return Err(not_a_zone(other.unwrap_or("no geometry type"))),
    }
    Ok(())
}

/// One feature for each zone, with its `properties`.
pub(super) fn document(zones: &Zones, properties: Vec<Map<String, Value>>) -> Value {
    let feature = |(zone, properties): (&Zone, _)| {
        let geometry = match zone.polygons.is_empty() {
            true => json!({"type": "MultiPoint", "coordinates": zone.points}),
            false => json!({"type": "MultiPolygon", "coordinates": zone.polygons}),
        };
        json!({"type": "Feature", "id": *zone.name, "properties": properties, "geometry": geometry})
    };
    let features: Vec<Value> = zones.all.iter().zip(properties).map(feature).collect();
    let mut document = json!({"type": "FeatureCollection", "features": features});
    if let Some(definition) = zones.crs.as_ref().and_then(|crs| crs.definitions().next().or(crs.well_known_text())) {
        document["crs"] = json!({"type": "name", "properties": {"name": definition}});
    }
    document
}
