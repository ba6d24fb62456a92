//! `rhain plugins`.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::check::{files_in, is_script};
use super::listing::{Listing, Style, show};
use super::{Global, print, usage};
use crate::base::{Error, ErrorKind, Result, Within, bail, files, log};
use crate::ingest::Ingestor;
use crate::script::{LARGEST_SCRIPT, Printer};

const BUILT_IN: [&str; 2] = ["netcdf", "grib"];
const TEMPLATE: &str = include_str!("plugin_template.rhai");

#[derive(Args)]
pub struct Folders {
    /// A folder of plugins, searched after the working directory [default: plugins]
    #[arg(long, value_name = "FOLDER")]
    plugins_dir: Vec<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// List the built-in plugins, and those in the working directory and the plugins folder
    #[command(after_help = "Example:\n  rhain plugins list --json")]
    List {
        #[command(flatten)]
        listing: Listing,
        #[command(flatten)]
        folders: Folders,
    },
    /// Show a plugin's product, time dimension, hooks and options
    #[command(after_help = "Example:\n  rhain plugins describe netcdf")]
    Describe {
        name: String,
        #[command(flatten)]
        listing: Listing,
        #[command(flatten)]
        folders: Folders,
    },
    /// Write NAME.rhai, a plugin that runs as it is and has a test
    #[command(after_help = "Example:\n  rhain plugins create my_plugin")]
    Create {
        name: String,
        #[arg(long, default_value = ".", value_name = "FOLDER")]
        target_dir: PathBuf,
        /// Firecube's flag. One plugin serves every output format here
        #[arg(long, hide = true, value_parser = ["zarr", "parquet", "base"])]
        template: Option<String>,
    },
}

impl Folders {
    fn all(&self) -> Vec<PathBuf> {
        let usual = self.plugins_dir.is_empty().then(|| PathBuf::from("plugins")).filter(|folder| folder.is_dir());
        [PathBuf::from(".")].into_iter().chain(self.plugins_dir.iter().cloned()).chain(usual).collect()
    }

    pub fn load(&self, name: &str, global: &Global) -> Result<Ingestor> {
        let is_misnamed = |error: &Error| error.kind() == ErrorKind::Absent && error.span().is_none();
        let loaded = Ingestor::load(name, &self.all(), global.setup()?);
        loaded.map_err(|error| if is_misnamed(&error) { error.of_kind(ErrorKind::Usage) } else { error })
    }

    /// The names of the scripts that look like plugins. Others are not loaded, since that would run them.
    fn names(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for folder in self.all() {
            let paths = match folder == Path::new(".") {
                true => folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?,
                false => files_in(std::slice::from_ref(&folder), is_script)?,
            };
            let plugins = paths.iter().filter(|path| is_script(path) && looks_like_plugin(path));
            names.extend(plugins.filter_map(|path| {
                Some(path.strip_prefix(&folder).ok()?.with_extension("").to_str()?.replace('/', "."))
            }));
        }
        names.extend(BUILT_IN.map(str::to_owned));
        names.sort();
        names.dedup();
        Ok(names)
    }
}

pub fn looks_like_plugin(path: &Path) -> bool {
    files::read_text(path, LARGEST_SCRIPT)
        .is_ok_and(|text| text.contains("fn read_dataset") || text.contains("fn build_dataset"))
}

fn overview(plugin: &Ingestor) -> Value {
    let file = plugin.module.source().name();
    let doc = plugin.module.doc();
    json!({
        "name": plugin.name,
        "product": plugin.product,
        "time_dim": plugin.time_dim,
        "file": file,
        "description": doc.lines().next(),
    })
}

fn option_rows(plugin: &Ingestor) -> Vec<Value> {
    plugin.all_options().iter().map(|option| json!(option)).collect()
}

pub fn show_options(plugin: &Ingestor) -> Result<()> {
    show(&option_rows(plugin), Style::Table)
}

fn describe(plugin: &Ingestor, style: Style) -> Result<()> {
    let mut all = overview(plugin);
    all["hooks"] = json!(plugin.hook_names());
    match style {
        Style::Json => {
            all["options"] = json!(option_rows(plugin));
            print(format_args!("{all:#}"))
        }
        Style::Csv => show(&option_rows(plugin), style),
        Style::Table => {
            let dim = plugin.time_dim.as_deref().unwrap_or("not set");
            let hooks = plugin.hook_names().join(", ");
            let text = format!(
                "{} ({})\n{}\n\nproduct: {}\ntime dimension: {dim}\nhooks: {hooks}\n",
                plugin.name,
                plugin.module.source().name(),
                plugin.module.doc(),
                plugin.product
            );
            print(Printer::harmless(&text)).and_then(|()| show_options(plugin))
        }
    }
}

fn create(name: &str, folder: &Path) -> Result<()> {
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) {
        return Err(usage(format_args!("`{name}` cannot name a plugin")).help("use letters, digits, _ and -"));
    }
    let path = folder.join(format!("{name}.rhai"));
    if path.exists() {
        bail!("{} exists", path.display());
    }
    std::fs::create_dir_all(folder).within(|| folder.display())?;
    let text = TEMPLATE.replace("PRODUCT_NAME", "\0").replace("NAME", name).replace('\0', "PRODUCT_NAME");
    files::write_whole(&path, |draft| draft.file.write_all(text.as_bytes()).map_err(Error::from))?;
    print(format_args!("wrote {0}\n  rhain test {0}\n  rhain ingest {0} -i FOLDER -t {name}.zarr", path.display()))
}

pub fn run(command: &Command, global: &Global) -> Result<()> {
    match command {
        Command::List { listing, folders } => {
            let loaded =
                folders.names()?.into_iter().filter_map(|name| folders.load(&name, global).map_err(log::warn).ok());
            show(&loaded.map(|plugin| overview(&plugin)).collect::<Vec<_>>(), listing.style())
        }
        Command::Describe { name, listing, folders } => describe(&folders.load(name, global)?, listing.style()),
        Command::Create { name, target_dir, .. } => create(name, target_dir),
    }
}
