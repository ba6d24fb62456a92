//! Named sets of districts. Each is a GeoJSON file in `data_dir/districts`, in the system that it came in.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::instance::{Instance, check_id, files_in};
use crate::base::{ErrorKind, Result, Within, bail, files, unknown};
use crate::field::geo::Zones;
use crate::io::zones::{self, Naming, Reading};
use crate::io::{Reach, Uri};

/// Where a set comes from.
pub enum Origin<'a> {
    File { file: &'a Uri, reading: Reading<'a> },
    Dhis2 { connection: Option<&'a str>, level: u32 },
}

const BY_ID: Reading = Reading { naming: Naming::Id, layer: None, crs: None };

impl Instance {
    fn districts_folder(&self) -> PathBuf {
        self.data_dir.join("districts")
    }

    pub fn district_names(&self) -> Result<Vec<String>> {
        let files = files_in(&[self.districts_folder()], &["geojson"])?;
        Ok(files.iter().filter_map(|file| Some(file.file_stem()?.to_str()?.to_owned())).collect())
    }

    pub fn districts_file(&self, name: &str) -> Result<PathBuf> {
        let names = self.district_names()?;
        match names.iter().any(|known| known == name) {
            true => Ok(self.districts_folder().join(format!("{name}.geojson"))),
            false => Err(unknown("set of districts", name, names).of_kind(ErrorKind::Absent)),
        }
    }

    /// The zones of a set, and what people call each.
    pub fn districts(&self, name: &str) -> Result<(Zones, Vec<String>)> {
        let document: Value = files::read_json(&self.districts_file(name)?)?;
        let zones = zones::of_document(&document, BY_ID)?;
        let title = |(nth, zone): (usize, &crate::field::geo::Zone)| {
            let properties = document["features"][nth]["properties"].as_object().into_iter().flatten();
            let mut names = properties.filter(|(key, _)| key.eq_ignore_ascii_case("name"));
            names.find_map(|(_, name)| name.as_str()).unwrap_or(&zone.name).to_owned()
        };
        let titles = zones.all.iter().enumerate().map(title).collect();
        Ok((zones, titles))
    }

    pub fn describe_districts(&self, name: &str) -> Result<Value> {
        let document: Value = files::read_json(&self.districts_file(name)?)?;
        let count = document["features"].as_array().map(Vec::len);
        Ok(json!({"name": name, "districts": count, "source": document["source"], "updated": document["updated"]}))
    }

    /// Takes the place of a set of that name only if the user `replaces` it.
    pub fn add_districts(&self, name: &str, origin: Origin, replaces: bool) -> Result<Value> {
        self.check_writable()?;
        check_id(name).map_err(|mistake| mistake.of_kind(ErrorKind::Usage))?;
        if !replaces && self.districts_file(name).is_ok() {
            return Err(
                crate::base::error!("there is already a set `{name}`").help("choose another name, or replace it")
            );
        }
        let (mut document, source) = match origin {
            Origin::File { file, reading } => {
                (zones::read_as_geojson(file, &Reach::default(), reading)?, file.name().to_owned())
            }
            Origin::Dhis2 { connection, level } => {
                let connection = self.connection(connection)?;
                (connection.organisation_units(level)?, format!("DHIS2 {}, level {level}", connection.id))
            }
        };
        if zones::of_document(&document, BY_ID).within(|| &source)?.all.is_empty() {
            bail!("{source} has no boundaries");
        }
        document["source"] = source.into();
        document["updated"] = format!("{:.0}", jiff::Timestamp::now()).into();
        let path = self.districts_folder().join(format!("{name}.geojson"));
        files::write_whole(&path, |draft| {
            Ok(std::io::Write::write_all(&mut draft.file, document.to_string().as_bytes())?)
        })?;
        self.describe_districts(name)
    }

    pub fn remove_districts(&self, name: &str) -> Result<()> {
        self.check_writable()?;
        let file = self.districts_file(name)?;
        std::fs::remove_file(&file).within(|| file.display())
    }
}
