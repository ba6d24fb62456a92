//! A shapefile: shapes, their table and their system, in files side by side or in a zip.

use std::io::{Cursor, Read};

use serde_json::{Map, Value};
use shapefile::dbase::encoding::DynEncoding;
use shapefile::dbase::{self, FieldValue};
use shapefile::record::traits::HasXY;
use shapefile::{PolygonRing, ShapeReader};

use super::{Feature, LARGEST_FILE, Layer, Shape, chosen_layer, not_a_zone};
use crate::base::{Error, Result, Within, bail, budget, error, files};
use crate::field::geo::Polygon;
use crate::{Reach, Uri};

type Ring = Vec<[f64; 2]>;

fn holds(ring: &Ring, [x, y]: [f64; 2]) -> bool {
    let crosses = |pair: &&[[f64; 2]]| {
        let [a, b] = [pair[0], pair[1]];
        (a[1] > y) != (b[1] > y) && x < a[0] + (y - a[1]) / (b[1] - a[1]) * (b[0] - a[0])
    };
    ring.windows(2).filter(crosses).count() % 2 == 1
}

/// A ring that runs anticlockwise is a hole in the smallest outline round it. Without one, it was only drawn the wrong way.
fn polygons<P: HasXY>(rings: &[PolygonRing<P>]) -> Result<Vec<Polygon>> {
    let ring = |ring: &PolygonRing<P>| -> Ring { ring.points().iter().map(|point| [point.x(), point.y()]).collect() };
    let (outlines, holes): (Vec<_>, Vec<_>) = rings.iter().partition(|ring| matches!(ring, PolygonRing::Outer(_)));
    let mut polygons: Vec<Polygon> = outlines.into_iter().map(|outline| vec![ring(outline)]).collect();
    let span = |ring: &Ring, axis: usize| {
        ring.iter().fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], it| [low.min(it[axis]), high.max(it[axis])])
    };
    let spans: Vec<[[f64; 2]; 2]> = polygons.iter().map(|rings| [0, 1].map(|axis| span(&rings[0], axis))).collect();
    for hole in holes.into_iter().map(ring).filter(|hole| !hole.is_empty()) {
        budget::checkpoint()?;
        let own = [0, 1].map(|axis| span(&hole, axis));
        let is_round = |nth: &usize| {
            // A hole may touch its outline at a point.
            let inside =
                || (0..3).filter(|third| holds(&polygons[*nth][0], hole[third * (hole.len() - 1) / 3])).count();
            (0..2).all(|axis| spans[*nth][axis][0] <= own[axis][0] && own[axis][1] <= spans[*nth][axis][1])
                && inside() > 1
        };
        let width = |nth: &usize| spans[*nth][0][1] - spans[*nth][0][0];
        match (0..spans.len()).filter(is_round).min_by(|a, b| width(a).total_cmp(&width(b))) {
            Some(nth) => polygons[nth].push(hole),
            None => polygons.push(vec![hole]),
        }
    }
    Ok(polygons)
}

fn shape(given: shapefile::Shape) -> Result<Shape> {
    use shapefile::Shape::*;
    fn points<P: HasXY>(points: &[P]) -> Shape {
        Shape { polygons: Vec::new(), points: points.iter().map(|point| [point.x(), point.y()]).collect() }
    }
    let areas = |polygons| Shape { polygons, points: Vec::new() };
    Ok(match given {
        NullShape => Shape::default(),
        Point(point) => points(&[point]),
        PointM(point) => points(&[point]),
        PointZ(point) => points(&[point]),
        Multipoint(many) => points(many.points()),
        MultipointM(many) => points(many.points()),
        MultipointZ(many) => points(many.points()),
        Polygon(polygon) => areas(polygons(polygon.rings())?),
        PolygonM(polygon) => areas(polygons(polygon.rings())?),
        PolygonZ(polygon) => areas(polygons(polygon.rings())?),
        other => return Err(not_a_zone(&other.shapetype().to_string())),
    })
}

fn value(given: Option<&FieldValue>) -> Value {
    match given {
        Some(FieldValue::Character(text)) => text.clone().into(),
        Some(FieldValue::Numeric(number)) => (*number).into(),
        Some(FieldValue::Float(number)) => (*number).into(),
        Some(FieldValue::Double(number) | FieldValue::Currency(number)) => (*number).into(),
        Some(FieldValue::Integer(number)) => (*number).into(),
        Some(FieldValue::Logical(flag)) => (*flag).into(),
        Some(FieldValue::Date(Some(date))) => {
            format!("{:04}-{:02}-{:02}", date.year(), date.month(), date.day()).into()
        }
        _ => Value::Null,
    }
}

/// For each shape, its properties. `None` for one that was deleted, which the crate passes over without a word.
fn rows(table: &[u8], encoding: Option<String>) -> Result<Vec<Option<Map<String, Value>>>> {
    let mut builder = dbase::ReaderBuilder::new();
    if let Some(name) = encoding.as_deref().map(str::trim).filter(|name| !name.is_empty()) {
        let label = if name.starts_with("125") || name == "874" { &format!("windows-{name}") } else { name };
        let label = label.replace("88591", "latin1").replace("ANSI ", "windows-").replace("65001", "utf-8");
        let found = dbase::encoding_rs::Encoding::for_label(label.as_bytes()).map(dbase::encoding::EncodingRs::from);
        let found = found.map(DynEncoding::from).or_else(|| DynEncoding::from_name(name));
        builder =
            builder.with_encoding(found.ok_or_else(|| error!("the encoding `{name}` of its .cpg file is not known"))?);
    }
    let mut reader = builder.build(Cursor::new(table)).map_err(Error::new)?;
    let names: Vec<String> = reader.fields().iter().map(|field| field.name().to_owned()).collect();
    let header = *reader.header();
    let records = table
        .get(header.offset_to_first_record.into()..)
        .unwrap_or_default()
        .chunks_exact(header.size_of_record.max(1).into());
    let mut kept = reader.iter_records();
    let row = |bytes: &[u8]| {
        let record = (bytes[0] != b'*').then(|| kept.next()).flatten().transpose().map_err(Error::new)?;
        budget::reserve(0)?;
        Ok(record.map(|record| names.iter().map(|name| (name.clone(), value(record.get(name)))).collect()))
    };
    records.take(header.num_records as usize).map(row).collect()
}

/// `beside` gives the file with another suffix, if there is one.
fn layer(shapes: &[u8], mut beside: impl FnMut(&str) -> Result<Option<Vec<u8>>>) -> Result<Layer> {
    let reader = match beside("shx")? {
        Some(index) => ShapeReader::with_shx(Cursor::new(shapes), Cursor::new(index)),
        None => ShapeReader::new(Cursor::new(shapes)),
    };
    let damaged = |cause| error!("it is damaged, or not a shapefile: {cause}");
    let mut all = Vec::new();
    for given in reader.map_err(damaged)?.iter_shapes() {
        budget::checkpoint().and_then(|()| budget::reserve(0))?;
        all.push(shape(given.map_err(damaged)?));
    }
    let mut text = |suffix: &str| {
        Ok::<_, Error>(beside(suffix)?.map(|bytes| String::from_utf8_lossy(&bytes).replace('\u{feff}', "")))
    };
    let (encoding, definition) = (text("cpg")?, text("prj")?.filter(|text| !text.trim().is_empty()));
    let rows = beside("dbf")?.map(|table| rows(&table, encoding).within(|| "its .dbf file")).transpose()?;
    let rows = rows.unwrap_or_else(|| vec![Some(Map::new()); all.len()]);
    if rows.len() != all.len() {
        bail!("it has {} shapes, and its .dbf file {} rows", all.len(), rows.len());
    }
    let feature = |(shape, row): (_, Option<_>)| Some(Feature { id: Value::Null, properties: row?, shape });
    Ok(Layer {
        features: all.into_iter().zip(rows).filter_map(feature).collect(),
        definitions: definition.into_iter().collect(),
    })
}

pub(super) fn with_companions(shapes: &[u8], uri: &Uri, reach: &Reach) -> Result<Layer> {
    let stem = &uri.name()[..uri.name().len() - "shp".len()];
    layer(shapes, |suffix| {
        for suffix in [suffix.to_owned(), suffix.to_uppercase()] {
            match reach.open_beside(uri, &format!("{stem}{suffix}"))? {
                Some(file) if file.size() > LARGEST_FILE => return Err(files::over_limit(LARGEST_FILE)),
                Some(file) => return file.read_range(0..file.size()).map(Some),
                None => {}
            }
        }
        Ok(None)
    })
}

pub(super) fn zipped(bytes: &[u8], wanted: Option<&str>) -> Result<Layer> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(Error::new)?;
    let name = |nth: usize| {
        Ok(String::from_utf8_lossy(archive.by_index_raw(nth).map_err(Error::new)?.name_raw()).replace('\\', "/"))
    };
    let names = (0..zip::ZipArchive::new(Cursor::new(bytes)).map_or(0, |it| it.len()))
        .map(name)
        .collect::<Result<Vec<String>>>()?;
    let stem = |name: &String| {
        name.rsplit_once('.').filter(|(_, suffix)| suffix.eq_ignore_ascii_case("shp")).map(|(stem, _)| stem.to_owned())
    };
    // What macOS adds beside each file has that file's suffix, and is not data.
    let stems: Vec<String> = names.iter().filter(|name| !name.starts_with("__MACOSX/")).filter_map(stem).collect();
    let stem = chosen_layer(&stems, wanted)?;
    let mut member = |suffix: &str| {
        let name = format!("{stem}.{suffix}");
        let Some(nth) = names.iter().position(|own| own.eq_ignore_ascii_case(&name)) else { return Ok(None) };
        let member = archive.by_index(nth).map_err(Error::new)?;
        let size = member.size();
        if size > LARGEST_FILE {
            return Err(files::over_limit(LARGEST_FILE).within(name));
        }
        budget::reserve(size as usize)?;
        let mut bytes = Vec::new();
        member.take(size + 1).read_to_end(&mut bytes).within(|| name)?;
        Ok(Some(bytes))
    };
    layer(&member("shp")?.unwrap_or_default(), member)
}
