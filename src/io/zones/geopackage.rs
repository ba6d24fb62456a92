//! A table of features in a GeoPackage.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, MAIN_DB, OptionalExtension};
use serde_json::Value;

use super::{Feature, Layer, Shape, chosen_layer, not_a_zone};
use crate::base::{Error, Result, bail, budget, error};
use crate::{Reach, Uri};

const DEEPEST_COLLECTION: usize = 16;

/// Well-known binary, as it is read.
struct Binary<'a> {
    rest: &'a [u8],
    is_little: bool,
    /// The numbers after x and y in each point.
    further: usize,
}

impl Binary<'_> {
    /// In the order of a little-endian machine.
    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (&(mut bytes), rest) = self.rest.split_first_chunk().ok_or_else(|| error!("its geometry is cut short"))?;
        self.rest = rest;
        if !self.is_little {
            bytes.reverse();
        }
        Ok(bytes)
    }

    fn count(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn point(&mut self) -> Result<[f64; 2]> {
        let point = [self.bytes()?, self.bytes()?].map(f64::from_le_bytes);
        (0..self.further).try_for_each(|_| self.bytes::<8>().map(drop))?;
        Ok(point)
    }

    fn many<T>(&mut self, mut one: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.count()?).map(|_| one(self)).collect()
    }

    fn add_to(&mut self, shape: &mut Shape, depth: usize) -> Result<()> {
        self.is_little = self.bytes()? == [1];
        let code = self.count()?;
        // ISO counts heights and measures in thousands, and older writers in the top bits.
        self.further = ((code & 0xffff) / 1000).count_ones() as usize + (code >> 30).count_ones() as usize;
        match (code & 0xffff) % 1000 {
            1 => shape.points.extend(Some(self.point()?).filter(|point| !point[0].is_nan())),
            3 => shape.polygons.push(self.many(|ring| ring.many(Self::point))?),
            4 | 6 | 7 | 12 if depth < DEEPEST_COLLECTION => drop(self.many(|part| part.add_to(shape, depth + 1))?),
            2 | 5 => return Err(not_a_zone("a line")),
            kind => return Err(not_a_zone(&format!("a curve, or another geometry of kind {kind}"))),
        }
        Ok(())
    }
}

fn shape(geometry: ValueRef) -> Result<Shape> {
    let mut shape = Shape::default();
    let blob = match geometry {
        ValueRef::Null => return Ok(shape),
        ValueRef::Blob(blob @ [b'G', b'P', _, _, ..]) => blob,
        _ => bail!("its geometry is not that of a GeoPackage"),
    };
    let envelope = [0, 32, 48, 48, 64].get(usize::from(blob[3] >> 1 & 7));
    let rest = envelope.and_then(|bytes| blob.get(8 + bytes..)).unwrap_or_default();
    Binary { rest, is_little: true, further: 0 }.add_to(&mut shape, 0).map(|()| shape)
}

fn value(given: ValueRef) -> Value {
    match given {
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Null | ValueRef::Blob(_) => Value::Null,
    }
}

fn damaged(cause: rusqlite::Error) -> Error {
    error!("it is damaged, or not a GeoPackage: {cause}")
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

struct Package(Connection);

impl Package {
    fn texts(&self, query: &str, given: impl rusqlite::Params) -> Result<Vec<String>> {
        self.0.prepare(query).and_then(|mut it| it.query_map(given, |row| row.get(0))?.collect()).map_err(damaged)
    }

    /// Its columns. A view or a computed column could make a query run for ever, so those are not read.
    fn columns(&self, table: &str) -> Result<Vec<String>> {
        let stored = "SELECT name FROM pragma_table_list WHERE name = ?1 COLLATE NOCASE AND type = 'table'";
        if self.texts(stored, [table])?.is_empty() {
            bail!("it has no stored table `{table}`, so it cannot be read as a GeoPackage");
        }
        self.texts("SELECT name FROM pragma_table_info(?1)", [table])
    }

    fn check_has(&self, table: &str, wanted: &[&str]) -> Result<()> {
        let columns = self.columns(table)?;
        match wanted.iter().find(|name| !columns.iter().any(|own| own.eq_ignore_ascii_case(name))) {
            Some(name) => bail!("its table `{table}` has no column `{name}`"),
            None => Ok(()),
        }
    }

    fn definitions(&self, system: i64) -> Result<Vec<String>> {
        self.check_has("gpkg_spatial_ref_sys", &["srs_id", "organization", "organization_coordsys_id", "definition"])?;
        let query = "SELECT organization || ':' || organization_coordsys_id, definition FROM gpkg_spatial_ref_sys WHERE srs_id = ?1";
        let found: Option<(String, String)> =
            self.0.query_row(query, [system], |row| Ok((row.get(0)?, row.get(1)?))).optional().map_err(damaged)?;
        let Some((code, text)) = found.filter(|_| system > 0) else { return Ok(Vec::new()) };
        let code = Some(code.to_uppercase()).filter(|code| code.starts_with("EPSG:") || code.starts_with("ESRI:"));
        Ok(code
            .into_iter()
            .chain(Some(text).filter(|text| text.contains('[') && !text.starts_with("LOCAL_CS")))
            .collect())
    }

    fn features(&self, table: &str, geometry: &str) -> Result<Vec<Feature>> {
        self.check_has(table, &[geometry])?;
        let mut names = self.columns(table)?;
        names.retain(|name| !name.eq_ignore_ascii_case(geometry));
        let columns: Vec<String> = names.iter().map(String::as_str).chain([geometry]).map(quoted).collect();
        let query = format!("SELECT {} FROM {} NOT INDEXED", columns.join(", "), quoted(table));
        let mut statement = self.0.prepare(&query).map_err(damaged)?;
        let mut rows = statement.query([]).map_err(damaged)?;
        let mut features = Vec::new();
        while let Some(row) = rows.next().map_err(damaged)? {
            budget::checkpoint().and_then(|()| budget::reserve(0))?;
            let properties =
                names.iter().enumerate().map(|(nth, name)| (name.clone(), value(row.get_ref_unwrap(nth)))).collect();
            features.push(Feature { id: Value::Null, properties, shape: shape(row.get_ref_unwrap(names.len())) });
        }
        Ok(features)
    }
}

pub(super) fn layer(mut bytes: Vec<u8>, uri: &Uri, reach: &Reach, wanted: Option<&str>) -> Result<Layer> {
    if bytes.get(18..20) == Some(&[2, 2]) {
        if reach.open_beside(uri, &format!("{}-wal", uri.name()))?.is_some_and(|log| log.size() > 0) {
            return Err(
                error!("its latest changes are still in a -wal file").help("close the program that has it open")
            );
        }
        // SQLite opens a file in memory only if it keeps no such log.
        bytes[18..20].fill(1);
    }
    let mut connection = Connection::open_in_memory().map_err(damaged)?;
    connection.deserialize_read_exact(MAIN_DB, &bytes[..], bytes.len(), true).map_err(damaged)?;
    connection.execute_batch("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON").map_err(damaged)?;
    let package = Package(connection);
    package.check_has("gpkg_geometry_columns", &["table_name", "column_name", "srs_id"])?;
    let tables = package.texts("SELECT table_name FROM gpkg_geometry_columns", [])?;
    let table = chosen_layer(&tables, wanted)?;
    let query = "SELECT column_name, srs_id FROM gpkg_geometry_columns WHERE table_name = ?1";
    let (geometry, system): (String, i64) =
        package.0.query_row(query, [table], |row| Ok((row.get(0)?, row.get(1)?))).map_err(damaged)?;
    Ok(Layer { features: package.features(table, &geometry)?, definitions: package.definitions(system)? })
}
