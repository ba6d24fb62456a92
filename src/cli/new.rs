//! `rhain new`.

use std::path::Path;

use clap::ValueEnum;

use super::print;
use crate::base::{Result, error, files};

#[derive(Clone, Copy, ValueEnum)]
pub enum Project {
    /// A catalogue of storms, from raw fields
    Storms,
    /// A plugin that appends files to a Zarr store
    Ingest,
    /// Managed datasets, and a server
    Service,
}

macro_rules! example {
    ($folder:literal: $($name:literal),*) => { &[$(($name, include_str!(concat!("../../examples/", $folder, "/", $name)))),*] };
}

impl Project {
    /// The first is its README.
    fn files(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Storms => example!("storms": "README.md", "pipeline.yaml", "hooks.rhai", "make_data.rhai"),
            Self::Ingest => example!("ingest": "README.md", "plugin.rhai", "make_data.rhai"),
            Self::Service => example!("service":
                "README.md", "climate-service.yaml", "census.csv", "districts.geojson", "run.sh", "plugins/local.rhai",
                "plugins/datasets/local.yaml", "plugins/processes/local.yaml", "plugins/sources/census.rhai",
                "plugins/sources/showers.rhai"
            ),
        }
    }
}

pub fn run(project: Project, folder: &Path) -> Result<()> {
    let own = project.files();
    if let Some((name, _)) = own.iter().find(|(name, _)| folder.join(name).symlink_metadata().is_ok()) {
        return Err(error!("{} exists already", folder.join(name).display()).help("name a new or an empty folder"));
    }
    for (nth, (name, text)) in own.iter().enumerate() {
        files::write_whole(&folder.join(name), |draft| {
            Ok(std::io::Write::write_all(&mut draft.file, text.as_bytes())?)
        })
        .inspect_err(|_| own[..nth].iter().for_each(|(name, _)| drop(std::fs::remove_file(folder.join(name)))))?;
    }
    let commands = own[0].1.lines().filter(|line| line.starts_with("rhain ")).map(|line| format!("\n  {line}"));
    print(format_args!("Wrote a project to {}. In that folder, run:{}", folder.display(), commands.collect::<String>()))
}
