//! `rhain districts`.

use clap::Subcommand;
use serde_json::Value;

use super::datasets::Config;
use super::listing::Listing;
use super::{Global, print};
use crate::base::Result;
use crate::datasets::Origin;
use crate::io::Uri;
use crate::io::zones::{Naming, Reading};

#[derive(Subcommand)]
pub enum Districts {
    /// List the sets
    #[command(after_help = "Example:\n  rhain districts list")]
    List(Listing),
    /// Keep a set under a name, from a file or from DHIS2
    #[command(after_help = "Examples:\n  rhain districts add provinces admin1.shp --id-property pcode\n  \
                            rhain districts add districts --level 2")]
    Add {
        name: String,
        /// GeoJSON, a shapefile, a zip of one, or a GeoPackage
        #[arg(required_unless_present = "level")]
        file: Option<String>,
        /// The property that holds each district's id [default: the feature's id]
        #[arg(long, value_name = "NAME", requires = "file")]
        id_property: Option<String>,
        /// The layer, where the file has several
        #[arg(long, value_name = "NAME", requires = "file")]
        layer: Option<String>,
        /// The file's coordinate system, where it states none
        #[arg(long, requires = "file")]
        crs: Option<String>,
        /// Take DHIS2's organisation units of this level. The country is 1
        #[arg(long, value_name = "N", conflicts_with = "file")]
        level: Option<u32>,
        /// The DHIS2 connection, where the instance has several
        #[arg(long, value_name = "ID", requires = "level")]
        connection: Option<String>,
        /// Replace the set of this name
        #[arg(long)]
        replace: bool,
    },
    /// Delete a set
    #[command(after_help = "Example:\n  rhain districts remove provinces")]
    Remove { name: String },
}

pub fn run(command: &Districts, config: &Config, global: &Global) -> Result<()> {
    let instance = config.load(global)?;
    match command {
        Districts::List(listing) => {
            let names = instance.district_names()?;
            let records = names.iter().map(|name| instance.describe_districts(name)).collect::<Result<Vec<_>>>()?;
            listing.show_records(&records, Value::clone)
        }
        Districts::Add { name, file, id_property, layer, crs, level, connection, replace } => {
            let file = file.as_deref().map(Uri::parse).transpose()?;
            let naming = id_property.as_deref().map_or(Naming::Id, Naming::Property);
            let origin = match &file {
                Some(file) => {
                    Origin::File { file, reading: Reading { naming, layer: layer.as_deref(), crs: crs.as_deref() } }
                }
                None => Origin::Dhis2 { connection: connection.as_deref(), level: level.unwrap_or_default() },
            };
            print(format_args!("{:#}", instance.add_districts(name, origin, *replace)?))
        }
        Districts::Remove { name } => instance.remove_districts(name),
    }
}
