//! `rhain check`.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{Global, counted, has_suffix, is_config, plugins, print, script};
use crate::base::yaml::Document;
use crate::base::{Error, Result, Source, Within, bail, error, files, log};
use crate::datasets::{Instance, Leftovers};
use crate::events::Pipeline;
use crate::ingest::Ingestor;
use crate::script::LARGEST_SCRIPT;

/// Each of `paths` that is a file, and the visible files that are `wanted` in each that is a folder.
pub fn files_in(paths: &[PathBuf], wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in paths {
        path.metadata().map_err(files::unreadable).within(|| path.display())?;
        let visible = |entry: &walkdir::DirEntry| {
            entry.depth() == 0
                || !entry.file_name().as_encoded_bytes().starts_with(b".")
                    && !has_suffix(entry.path(), &["zarr", "icechunk"])
        };
        for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(visible) {
            let entry = entry.map_err(Error::new)?;
            if entry.path().is_file() && (entry.depth() == 0 || wanted(entry.path())) {
                found.push(entry.into_path());
            }
        }
    }
    Ok(found)
}

/// A `.d.rhai` file only describes functions.
pub fn is_script(path: &Path) -> bool {
    has_suffix(path, &["rhai"]) && !has_suffix(&path.with_extension(""), &["d"])
}

pub fn run(paths: &[PathBuf], global: &Global) -> Result<()> {
    let may_be_pipeline = |path: &Path| {
        Document::read(path).map_or(true, |document| {
            ["aggregation", "data_source", "pipeline", "data_dir", "plugins_dir"]
                .iter()
                .any(|key| document.root().get(key).is_some())
        })
    };
    let files = files_in(paths, |path| is_script(path) || has_suffix(path, &["yaml", "yml"]) && may_be_pipeline(path))?;
    let failed = files.iter().filter_map(|file| check(file, global).err()).inspect(log::report).count();
    match (files.len(), failed) {
        (0, _) => bail!("there is no config or script to check"),
        (all, 0) => print(format_args!("no mistakes in {}", counted(all, "file"))),
        (all, _) => bail!("mistakes in {failed} of {}", counted(all, "file")),
    }
}

fn check(file: &Path, global: &Global) -> Result<()> {
    let folder = files::folder_of(file);
    match is_config(file) {
        true if Document::read(file)?.root().value().is_sequence() => {
            let help = "templates and processes are checked with their instance, and events by `rhain run --dry-run`";
            Err(error!("{} is a list, not a config", file.display()).help(help))
        }
        true if ["data_dir", "plugins_dir"]
            .iter()
            .any(|key| Document::read(file).is_ok_and(|it| it.root().get(key).is_some())) =>
        {
            let instance = Instance::load(file, global.setup()?)?;
            let Leftovers { to_port, unused } = instance.leftovers()?;
            for (title, lines) in [("Left to port", to_port), ("rhain does not act on", unused)] {
                if !lines.is_empty() {
                    print(format_args!("{title}:\n  {}", lines.join("\n  ")))?;
                }
            }
            instance.check()
        }
        true => {
            let config = Pipeline::read(file, global.setup()?)?.config;
            config.output(None).and(super::fleet::Flags::default().site(Some(&config.document))).map(drop)
        }
        false if plugins::looks_like_plugin(file) => {
            Ingestor::load(&file.to_string_lossy(), &[], global.setup()?)?.dim(None).map(drop)
        }
        false => script::Flags::default()
            .session(folder, global.grants()?, global)?
            .check(&Source::read(file, LARGEST_SCRIPT)?),
    }
}
