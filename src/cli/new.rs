//! `rhain new`.

use std::io::Write;
use std::path::Path;

use clap::ValueEnum;

use super::{editor, print};
use crate::base::{Result, error, files};

#[derive(Clone, Copy, ValueEnum)]
pub enum Project {
    /// A catalogue of storms, from raw fields
    Storms,
    /// A catalogue of tropical cyclones, tracked as points
    Cyclones,
    /// A plugin that appends files to a Zarr store
    Ingest,
    /// Managed datasets, and a server
    Service,
    /// Only the schemas and definitions for an editor, in a project that you have
    Editor,
}

macro_rules! example {
    ($folder:literal: $($name:literal),*) => { &[$(($name, include_str!(concat!("../../examples/", $folder, "/", $name)))),*] };
}

impl Project {
    /// The first is its README.
    fn files(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Storms => example!("storms": "README.md", "pipeline.yaml", "hooks.rhai", "make_data.rhai"),
            Self::Cyclones => example!("cyclones": "README.md", "pipeline.yaml", "hooks.rhai", "make_data.rhai"),
            Self::Editor => &[],
            Self::Ingest => example!("ingest": "README.md", "plugin.rhai", "make_data.rhai"),
            Self::Service => example!("service":
                "README.md", "climate-service.yaml", "census.csv", "districts.geojson", "run.sh", "plugins/local.rhai",
                "plugins/datasets/local.yaml", "plugins/processes/local.yaml", "plugins/sources/census.rhai",
                "plugins/sources/showers.rhai"
            ),
        }
    }
}

/// If one cannot be written, those that were new are taken back.
fn write_all(wanted: &[(String, String)], folder: &Path) -> Result<()> {
    let mut new = Vec::new();
    for (name, text) in wanted {
        let path = folder.join(name);
        let is_new = path.symlink_metadata().is_err();
        let written = files::write_whole(&path, |draft| Ok(draft.file.write_all(text.as_bytes())?));
        written.inspect_err(|_| new.iter().for_each(|path| drop(std::fs::remove_file(path))))?;
        new.extend(is_new.then_some(path));
    }
    Ok(())
}

pub fn run(project: Project, folder: &Path) -> Result<()> {
    let own = project.files();
    let is_there = |name: &str| folder.join(name).symlink_metadata().is_ok();
    if let Some((name, _)) = own.iter().find(|(name, _)| is_there(name)) {
        return Err(error!("{} exists already", folder.join(name).display()).help("name a new or an empty folder"));
    }
    let with_schema =
        |(name, text): &(&str, &str)| ((*name).to_owned(), editor::schema_line(name).unwrap_or_default() + *text);
    let mut wanted: Vec<(String, String)> = own.iter().map(with_schema).collect();
    wanted.extend(editor::descriptions()?);
    wanted.extend(editor::settings().into_iter().filter(|(name, _)| !is_there(name)));
    write_all(&wanted, folder)?;
    let Some((_, readme)) = own.first() else {
        return print(format_args!("Wrote the schemas and definitions for an editor to {}.", folder.display()));
    };
    let commands = readme.lines().filter(|line| line.starts_with("rhain ")).map(|line| format!("\n  {line}"));
    print(format_args!("Wrote a project to {}. In that folder, run:{}", folder.display(), commands.collect::<String>()))
}
