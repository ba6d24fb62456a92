//! Tracks as GeoJSON.

use std::io::{BufWriter, Write};

use serde_json::{Value, json};

use super::report::Report;
use crate::base::Result;
use crate::events::measure::Detail;
use crate::field::Scalar;
use crate::io::table::Table;
use crate::io::{Reach, Uri};

/// Missing and infinite numbers are null.
pub fn json_of(value: Scalar) -> Value {
    match value {
        Scalar::Bool(flag) => flag.into(),
        Scalar::Int(whole) => whole.into(),
        Scalar::Float(number) => number.into(),
        Scalar::Text(text) if text.is_empty() => Value::Null,
        other => other.to_string().into(),
    }
}

/// A line that crosses the antimeridian is cut there, as RFC 7946 asks.
fn geometry(detail: &Detail) -> Value {
    let rounded = |degrees: f64| (degrees * 1e5).round() / 1e5;
    let mut lines: Vec<Vec<[f64; 2]>> = Vec::new();
    for &(_, latitude, longitude) in &detail.track {
        let here = [longitude, latitude].map(rounded);
        match lines.last_mut().map(|line| (line[line.len() - 1], line)) {
            Some(([x, y], line)) if (here[0] - x).abs() > 180.0 => {
                let edge = 180f64.copysign(x);
                let across = 360.0 - (here[0] - x).abs();
                let crossing = rounded(y + (here[1] - y) * if across > 0.0 { (edge - x).abs() / across } else { 0.0 });
                line.push([edge, crossing]);
                lines.push(vec![[-edge, crossing], here]);
            }
            Some((_, line)) => line.push(here),
            None => lines.push(vec![here]),
        }
    }
    match &lines[..] {
        [] => Value::Null,
        [line] if line.len() == 1 => json!({"type": "Point", "coordinates": line[0]}),
        [line] => json!({"type": "LineString", "coordinates": line}),
        _ => json!({"type": "MultiLineString", "coordinates": lines}),
    }
}

/// An event's row and the times of its centroids are the properties.
fn feature(table: &Table, row: usize, detail: Option<&Detail>) -> Value {
    let mut properties: Value =
        table.columns.iter().map(|(name, values)| (name.clone(), json_of(values.get(row)))).collect();
    let times = detail.iter().flat_map(|detail| detail.track.iter().map(|fix| detail.time(fix.0).to_string()));
    if properties.get("track_times").is_none() {
        properties["track_times"] = times.collect();
    }
    let id = json_of(table.columns[0].1.get(row));
    let geometry = detail.map(geometry);
    json!({"type": "Feature", "id": id, "geometry": geometry, "properties": properties})
}

impl Report {
    pub(crate) fn write_tracks(&self, uri: &Uri, reach: &Reach) -> Result<()> {
        reach.write_file(uri, |draft| {
            let mut file = BufWriter::new(&mut draft.file);
            let mut separator = "";
            file.write_all(br#"{"type": "FeatureCollection", "features": ["#)?;
            self.each_batch(|table, details| {
                for (row, detail) in details.iter().enumerate() {
                    write!(file, "{}\n{}", std::mem::replace(&mut separator, ","), feature(table, row, *detail))?;
                }
                Ok(())
            })?;
            Ok(file.write_all(b"\n]}\n").and_then(|()| file.flush())?)
        })
    }
}
