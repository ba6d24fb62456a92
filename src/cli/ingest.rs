//! `rhain ingest` and `rhain verify`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde_json::Value;

use super::plugins::{self, Folders};
use super::{Global, counted, fleet, print, script};
use crate::base::yaml::LARGEST_CONFIG;
use crate::base::{Error, ErrorKind, Result, Within, bail, closest, error, files, log, unknown};
use crate::fleet::Spread;
use crate::ingest::options::Options;
use crate::ingest::{Filters, Format, Ingestor, Job};
use crate::io::storage::Credentials;
use crate::io::{Reach, Uri};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum WriteMode {
    /// Write each chunk to the target as it is made
    Direct,
    /// Make all chunks in the workspace first
    Staged,
}

#[derive(Args)]
pub struct Flags {
    /// `netcdf`, a plugin's dotted name, or its .rhai file
    plugin: String,
    /// A folder, file or glob, local or s3://. Repeat it for several
    #[arg(short, long, value_name = "URI")]
    input_data: Vec<String>,
    /// The store, local or s3://
    #[arg(short, long, value_name = "URI", required_unless_present = "show_options")]
    target: Option<String>,
    /// The name that the store's record gives the product [default: the plugin's]
    #[arg(short = 'n', long, value_name = "NAME")]
    product_name: Option<String>,
    #[arg(long, value_name = "FORMAT", default_value = "zarr", ignore_case = true)]
    output_format: Format,
    #[arg(short, long, value_name = "MODE", default_value = "direct", ignore_case = true)]
    write_mode: WriteMode,
    /// A JSON list of globs. Each adds to the usual suffixes, or with a leading ! excludes
    #[arg(long, value_name = "JSON")]
    input_filters: Option<String>,
    /// An option of the run; lists and maps are JSON
    #[arg(long, value_name = "KEY=VALUE", value_parser = script::pair)]
    option: Vec<(String, String)>,
    /// List the options, and exit
    #[arg(long)]
    show_options: bool,
    /// A TOML file whose [plugins.NAME] table sets options
    #[arg(long, visible_alias = "config", value_name = "FILE")]
    pub config_file: Option<PathBuf>,
    /// Send unsigned requests, for a public bucket
    #[arg(long)]
    storage_anonymous: bool,
    /// Firecube's flag, which must agree with the target
    #[arg(long, hide = true, value_parser = ["local", "s3"])]
    storage_type: Option<String>,
    /// Firecube's flags, which change nothing here
    #[arg(long, hide = true, value_parser = ["fsspec", "obstore"])]
    storage_driver: Option<String>,
    #[arg(long, hide = true)]
    in_memory: bool,
    #[command(flatten)]
    folders: Folders,
    #[command(flatten)]
    fleet: fleet::Flags,
}

impl Flags {
    /// The plugin's table in the config file. The file may hold keys, so an error quotes none of it.
    fn configured(&self, plugin: &str) -> Result<serde_json::Map<String, Value>> {
        let Some(path) = &self.config_file else { return Ok(serde_json::Map::new()) };
        let text = files::read_text(path, LARGEST_CONFIG)?;
        let line =
            |cause: &toml::de::Error| cause.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
        let config: Value = toml::from_str(&text)
            .map_err(|cause| error!("{}:{}: {}", path.display(), line(&cause), cause.message()))?;
        if !config["plugins"][plugin].is_object() {
            let tables = config["plugins"].as_object().into_iter().flat_map(|tables| tables.keys());
            let absent =
                unknown("table", &format!("plugins.{plugin}"), tables.clone().map(|name| format!("plugins.{name}")));
            // A table with a slip in its name may hold `dry_run`.
            if closest(plugin, tables).is_some() {
                return Err(absent.within(path.display()));
            }
            log::warn(absent.within(path.display()));
        }
        Ok(config["plugins"][plugin].as_object().cloned().unwrap_or_default())
    }

    fn job(&self, ingestor: Ingestor, global: &Global) -> Result<Job> {
        let mut configured = self.configured(&ingestor.name)?;
        let globs = configured.shift_remove("input_filters");
        let product = configured.shift_remove("default_product_name");
        let globs = self
            .input_filters
            .as_deref()
            .map_or_else(|| globs.map_or(Ok(Vec::new()), serde_json::from_value), serde_json::from_str::<Vec<String>>);
        let globs = globs.map_err(|_| error!(r#"expected a JSON list of globs, such as '["*.cdf", "!draft_*"]'"#));
        // Firecube's command lines may repeat an option, so this does not stop the run.
        if let Err(repeated) = script::distinct(&self.option, &[]) {
            log::warn(error!("--option: {repeated}, and the last counts"));
        }
        let given =
            configured.into_iter().chain(self.option.iter().map(|(key, text)| (key.clone(), text.as_str().into())));
        let options = Options::new(ingestor.all_options(), given)?;
        let target = Uri::parse(self.target.as_deref().unwrap_or_default())?;
        if self.storage_type.as_deref().is_some_and(|kind| (kind == "local") != target.as_path().is_some()) {
            bail!("--storage-type does not agree with the target {target}");
        }
        if self.input_data.is_empty() && !ingestor.hook_names().contains(&"discover_source_files") {
            return Err(error!("the plugin needs input").help("add --input-data FOLDER"));
        }
        if self.input_data.len() > 1 && ingestor.hook_names().contains(&"discover_source_files") {
            bail!("the plugin finds its own items, and so takes one input");
        }
        if self.output_format != Format::Parquet && ["parquet", "pq", "csv"].contains(&target.suffix().as_str()) {
            return Err(error!("{target} would be a Zarr store").help("for tables, add --output-format parquet"));
        }
        if self.output_format == Format::Parquet && options.mode() != crate::io::appender::Mode::Create {
            bail!("Parquet output needs a new target, and cannot be resumed, forced or updated");
        }
        Ok(Job {
            ingestor,
            inputs: self.input_data.iter().map(|input| Uri::parse(input)).collect::<Result<_>>()?,
            target,
            product: self.product_name.clone().or(product.and_then(|name| name.as_str().map(str::to_owned))),
            format: self.output_format,
            staged: self.write_mode == WriteMode::Staged,
            filters: globs.and_then(|globs| Filters::new(&globs)).within(|| "--input-filters")?,
            options,
            grants: global.grants()?,
            reach: if self.storage_anonymous {
                Reach::default().signed(Credentials::Unsigned)
            } else {
                Reach::default()
            },
        })
    }

    pub fn ingestor(&self, global: &Global) -> Result<Ingestor> {
        self.folders.load(&self.plugin, global)
    }

    /// Ingests, and tells what was done.
    pub fn summary(&self, ingestor: Ingestor, global: &Global) -> Result<Value> {
        let of_usage =
            |error: Error| if error.kind() == ErrorKind::Absent { error } else { error.of_kind(ErrorKind::Usage) };
        let job = self.job(ingestor, global).map_err(of_usage)?;
        let target = job.target.absolute()?;
        let spread =
            self.fleet.spread(&[target.to_string()], Some(&target), job.reach.clone()).map_err(|mistake| match self
                .fleet
                .resume
            {
                true if self.fleet.backend.is_none() => {
                    mistake.help("to add to a store, use --option resume_existing=true")
                }
                _ => mistake,
            })?;
        Spread::all_of(spread.as_ref(), || job.run())
    }
}

pub fn run(flags: &Flags, global: &Global) -> Result<()> {
    let ingestor = flags.ingestor(global)?;
    if flags.show_options {
        return plugins::show_options(&ingestor);
    }
    print(format_args!("{:#}", flags.summary(ingestor, global)?))
}

pub fn verify(store: &str, accepts: bool) -> Result<()> {
    if accepts {
        crate::io::appender::accept(&Uri::parse(store)?, &Reach::default())?;
    }
    let verdict = crate::io::appender::verify(&Uri::parse(store)?, &Reach::default())?;
    verdict.faults.iter().take(100).for_each(log::report);
    match verdict.faults.len() {
        0 => print(format_args!(
            "sound: {} and {}, {} with checksums",
            counted(verdict.arrays, "array"),
            counted(verdict.chunks, "chunk"),
            verdict.compared
        )),
        faults => Err(Error::new(format_args!("{store} has {}", counted(faults, "fault")))),
    }
}
