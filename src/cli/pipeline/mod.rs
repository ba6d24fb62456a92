//! `rhain run pipeline.yaml`.

mod catalogue;
mod failures;
mod outputs;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::path::Path;

use clap::Args;
use serde_json::Value;

pub use self::catalogue::Catalogue;
pub use self::failures::Failures;
use super::{Global, Output, counted, fleet, print};
use crate::base::context::{Context, cores};
use crate::base::{Error, ErrorKind, Result, bail, error, log};
use crate::events::{Compat, Events, Pipeline};
use crate::io::Uri;
use crate::io::table::{self, TableFormat};

const MOST_SPARE_THREADS: usize = 8;

#[derive(Args)]
#[command(next_help_heading = "Event pipelines")]
#[group(id = "pipeline")]
pub struct Flags {
    /// The events, as JSON, JSON Lines or YAML [default: those that the config finds]
    #[arg(long, value_name = "FILE")]
    events: Option<String>,
    /// The table, a .csv or .parquet file [default: the config's output.store, or else stdout]
    #[arg(long, short, value_name = "URI")]
    output: Option<String>,
    /// Give a peer's numbers even where they are wrong
    #[arg(long, value_name = "PEER")]
    compat: Option<Compat>,
    /// Use kept results and saved events, though the config or scripts that made them have changed
    #[arg(long)]
    accept_changes: bool,
    /// Open and check every event's inputs, and compute and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Give an event that fails a row with no values
    #[arg(long)]
    keep_failed: bool,
    /// Stop at the first event that fails, and write no table
    #[arg(long, conflicts_with = "keep_failed")]
    fail_fast: bool,
    /// Measure only the event with this key; repeat it for several
    #[arg(long, value_name = "KEY", conflicts_with = "save_events", allow_negative_numbers = true)]
    only: Vec<String>,
    /// Measure only the first N events
    #[arg(long, value_name = "N", conflicts_with = "save_events")]
    limit: Option<NonZeroUsize>,
    /// Also write each step's values, to a .csv or .parquet file
    #[arg(long, value_name = "URI")]
    series: Option<String>,
    /// Also write the events' tracks, as GeoJSON
    #[arg(long, value_name = "URI")]
    tracks: Option<String>,
    /// Also write a page with the table, a map, and each event's footprint and series
    #[arg(long, value_name = "URI")]
    report: Option<String>,
    /// Also write maps of how often events cover each cell, and the config's `products`, to a .nc file
    #[arg(long, value_name = "URI")]
    products: Option<String>,
    /// Also write the events to a folder, as masks and a manifest
    #[arg(long, value_name = "URI")]
    save_events: Option<String>,
}

impl Flags {
    pub fn is_used(&self) -> bool {
        let places =
            [&self.events, &self.output, &self.series, &self.tracks, &self.report, &self.products, &self.save_events];
        places.iter().any(|place| place.is_some())
            || self.compat.is_some()
            || self.dry_run
            || self.accept_changes
            || self.keep_failed
            || self.fail_fast
            || self.is_trial()
    }

    /// Whether only some of the events are measured.
    fn is_trial(&self) -> bool {
        !self.only.is_empty() || self.limit.is_some()
    }

    /// Those of `events` that are to be measured.
    fn chosen(&self, events: Events) -> Result<Events> {
        if !self.is_trial() {
            return Ok(events);
        }
        let chosen = events.chosen(&self.only, self.limit.map_or(usize::MAX, NonZeroUsize::get));
        let chosen = chosen.map_err(|error| error.within("--only").of_kind(ErrorKind::Usage))?;
        log::line(format_args!("chose {} of {}", chosen.len(), counted(events.len(), "event")));
        Ok(chosen)
    }

    /// Under `--fail-fast`, the error that ends the run.
    fn go_on_after(&self, failure: &Error) -> Result<()> {
        if self.fail_fast { Err(failure.clone().help("--fail-fast has stopped the run at this event")) } else { Ok(()) }
    }
}

/// Those of the manifest `listed`, or else the config's own. To find none is a result, and to list none a mistake.
pub fn events(pipeline: &Pipeline, listed: Option<&str>) -> Result<Events> {
    let events = pipeline.events(listed.map(Uri::parse).transpose()?.as_ref())?;
    match listed {
        Some(listed) if events.is_empty() => bail!("{listed} lists no event"),
        None if events.is_empty() => log::warn(error!("no event was found")),
        None => log::line(format_args!("found {}", counted(events.len(), "event"))),
        Some(_) => {}
    }
    Ok(events)
}

pub fn run(config: &Path, flags: &Flags, fleet: &fleet::Flags, global: &Global, summary: &mut Value) -> Result<()> {
    prefer_spare_threads();
    let catalogue = Catalogue::prepare(Pipeline::read(config, global.setup()?)?, config, None, flags, fleet, global)?;
    (summary["events"], summary["dry_run"]) = (catalogue.events.len().into(), flags.dry_run.into());
    if flags.dry_run {
        return rehearse(&catalogue, flags);
    }
    let mut failures = Failures::default();
    let report = catalogue.make(&mut |key, failure| failures.show(key, failure))?;
    (summary["events_failed"], summary["rows_written"]) = (failures.count.into(), report.rows().into());
    if catalogue.outputs.table.is_none() && catalogue.is_worth_writing(&report) {
        table::write_to(&mut Output, TableFormat::Csv, &report.schema()?, |append| report.append_rows(append))?;
    }
    failures.verdict(catalogue.events.len())
}

/// An event often waits: for the disk, or for a chunk that its neighbour is decoding. `--threads` has come first.
fn prefer_spare_threads() {
    Context::current().prefer_threads(cores() + cores().min(MOST_SPARE_THREADS));
}

fn rehearse(Catalogue { pipeline, events, outputs, .. }: &Catalogue, flags: &Flags) -> Result<()> {
    let bar = log::progress(events.len(), "events");
    let mut failures = Failures::default();
    let mut steps = 0;
    pipeline.rehearse(events, |nth, outcome| {
        bar.inc(1);
        match outcome {
            Ok(own) => steps += own,
            Err(failure) => {
                flags.go_on_after(&failure)?;
                failures.show(&events.key(nth)?.to_string(), &failure);
            }
        }
        Ok(())
    })?;
    drop(bar);
    let mut files = HashSet::new();
    let hasher = RandomState::new();
    events.each_uri(|uri| {
        files.insert(hasher.hash_one(uri));
        Ok(())
    })?;
    print(format_args!(
        "would compute {} for {} ({}) from {}, and write to {}",
        counted(pipeline.config.columns().len(), "attribute"),
        counted(events.len() - failures.count, "event"),
        counted(steps, "step"),
        counted(files.len(), "file"),
        outputs.table.as_ref().map_or("stdout".to_owned(), |(uri, _)| uri.to_string()),
    ))?;
    failures.verdict(events.len())
}
