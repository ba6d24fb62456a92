//! Districts that a client sends.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{Error, Result, bail, error};
use crate::datasets::{Instance, Origin};
use crate::io::Uri;
use crate::io::zones::{Naming, Reading};

/// A set of districts: from a file that comes with it, or else from DHIS2.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewDistricts {
    file_name: Option<String>,
    /// In base64.
    content: Option<String>,
    id_property: Option<String>,
    layer: Option<String>,
    crs: Option<String>,
    connection: Option<String>,
    level: Option<u32>,
    replace: Option<bool>,
}

impl NewDistricts {
    /// The file is put in `folder` first.
    pub(super) fn add(&self, instance: &Instance, name: &str, folder: &Path) -> Result<Value> {
        let replaces = self.replace == Some(true);
        let given = self.file_name.as_deref().and_then(|name| Path::new(name).file_name()).zip(self.content.as_ref());
        let (file_name, content) = match (given, self.level) {
            (Some(given), None) => given,
            (None, Some(level)) => {
                return instance.add_districts(
                    name,
                    Origin::Dhis2 { connection: self.connection.as_deref(), level },
                    replaces,
                );
            }
            _ => bail!("give `file_name` and `content`, or else `level`"),
        };
        let upload = folder.join("upload");
        let file = upload.join(file_name);
        if Uri::from(file.as_path()).suffix() == "shp" {
            return Err(error!("a shapefile is several files")
                .help("put the .shp, .dbf, .shx and .prj in a zip, and send that"));
        }
        std::fs::create_dir_all(&upload)?;
        std::fs::write(&file, BASE64_STANDARD.decode(content).map_err(|_| error!("`content` is not base64"))?)?;
        let naming = self.id_property.as_deref().map_or(Naming::Id, Naming::Property);
        let reading = Reading { naming, layer: self.layer.as_deref(), crs: self.crs.as_deref() };
        instance.add_districts(name, Origin::File { file: &file.into(), reading }, replaces).map_err(|failure| {
            let message = failure.to_string().replace(&format!("{}/", upload.display()), "");
            failure.ways_out().iter().fold(Error::new(message), Error::help)
        })
    }
}
