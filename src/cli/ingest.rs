//! `rhain ingest`.

use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::firecube::{Storage, variable};
use super::plugins::{self, Folders};
use super::summary::{Shown, Watch};
use super::{Global, fleet, script};
use crate::base::{Error, ErrorKind, Result, Within, bail, error, log};
use crate::fleet::Spread;
use crate::ingest::options::Options;
use crate::ingest::{Filters, Format, Ingestor, Job};
use crate::io::Uri;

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
    /// Fill only the steps from this position of the declared axis on, beside other writers
    #[arg(long, value_name = "N", requires = "slot_end")]
    slot_start: Option<u64>,
    /// The position at which those end
    #[arg(long, value_name = "N", requires = "slot_start")]
    slot_end: Option<u64>,
    /// Or take this many, for the job that JOB_COMPLETION_INDEX counts
    #[arg(long, value_name = "N")]
    slot_size: Option<u64>,
    /// Fill only this group
    #[arg(long, value_name = "GROUP")]
    slot_group: Option<String>,
    /// Firecube's flag, which changes nothing here
    #[arg(long, hide = true)]
    in_memory: bool,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    folders: Folders,
    #[command(flatten)]
    fleet: fleet::Flags,
}

impl Flags {
    /// Has it lay out the declared axis, and fill none of it.
    pub fn without_slots(self) -> Self {
        Self { slot_start: Some(0), slot_end: Some(0), ..self }
    }

    /// The options that its flags or Firecube's variables give.
    fn slots(&self) -> Result<Vec<(String, Value)>> {
        let number = |name: &str| {
            variable(name)
                .map(|text| text.parse::<u64>().map_err(|_| error!("{name} is `{text}`, and not a whole number")))
                .transpose()
        };
        let of_variables = number("FIRECUBE_SLOT_START")?.zip(number("FIRECUBE_SLOT_END")?);
        let size = self.slot_size.or(number("FIRECUBE_SLOT_SIZE")?);
        let of_job = size.map(|_| number("JOB_COMPLETION_INDEX")).transpose()?.flatten().zip(size);
        let slots = self
            .slot_start
            .zip(self.slot_end)
            .or(of_variables)
            .or(of_job.map(|(nth, size)| (nth.saturating_mul(size), nth.saturating_add(1).saturating_mul(size))));
        let group =
            self.slot_group.clone().or(variable("FIRECUBE_SLOT_GROUP")).map(|group| ("slot_group", json!(group)));
        let ends = slots.into_iter().flat_map(|(start, end)| [("slot_start", json!(start)), ("slot_end", json!(end))]);
        Ok(ends.chain(group).map(|(key, value)| (key.to_owned(), value)).collect())
    }

    /// Tells `summary` whose run it is before any option can fail it, since metrics are grouped by that.
    fn job(&self, ingestor: Ingestor, global: &Global, summary: &mut Value) -> Result<Job> {
        let mut configured = self.storage.config(global)?.options_of(&ingestor.name)?;
        let globs = configured.shift_remove("input_filters");
        let product = configured.shift_remove("default_product_name");
        let product = self.product_name.clone().or(product.and_then(|name| name.as_str().map(str::to_owned)));
        let product = product.unwrap_or_else(|| ingestor.product.clone());
        (summary["plugin"], summary["product"]) = (json!(ingestor.name), json!(product));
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
        let options = Options::new(ingestor.all_options(), given.chain(self.slots()?))?;
        let (target, reach) = self.storage.locate(self.target.as_deref().unwrap_or_default(), global)?;
        if self.input_data.is_empty() && !ingestor.hook_names().contains(&"discover_source_files") {
            return Err(error!("the plugin needs input").help("add --input-data FOLDER"));
        }
        if self.input_data.len() > 1 && ingestor.hook_names().contains(&"discover_source_files") {
            bail!("the plugin finds its own items, and so takes one input");
        }
        if self.output_format != Format::Parquet && ["parquet", "pq", "csv"].contains(&target.suffix().as_str()) {
            return Err(error!("{target} would be a Zarr store").help("for tables, add --output-format parquet"));
        }
        Ok(Job {
            ingestor,
            inputs: self.input_data.iter().map(|input| Uri::parse(input)).collect::<Result<_>>()?,
            target,
            product,
            format: self.output_format,
            staged: self.write_mode == WriteMode::Staged,
            filters: globs.and_then(|globs| Filters::new(&globs)).within(|| "--input-filters")?,
            options,
            grants: global.grants()?,
            reach,
        })
    }

    pub fn ingestor(&self, global: &Global) -> Result<Ingestor> {
        self.folders.load(&self.plugin, global)
    }

    /// Ingests, and tells `summary` what was done.
    pub fn ingest(&self, ingestor: Ingestor, global: &Global, summary: &mut Value) -> Result<()> {
        let of_usage =
            |error: Error| if error.kind() == ErrorKind::Absent { error } else { error.of_kind(ErrorKind::Usage) };
        let job = self.job(ingestor, global, summary).map_err(of_usage)?;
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
        Spread::all_of(spread.as_ref(), || job.run(summary))
    }
}

pub fn run(flags: &Flags, global: &Global) -> Result<()> {
    if flags.show_options {
        return plugins::show_options(&flags.ingestor(global)?);
    }
    let watch = Watch { command: "ingest", shown: Shown::Always, config: flags.storage.config(global) };
    watch.over(global, |summary| {
        (summary["plugin"], summary["product"]) = (json!(flags.plugin), json!(flags.product_name));
        global.bounded(|| flags.ingest(flags.ingestor(global)?, global, summary))
    })
}
