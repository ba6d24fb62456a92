//! `rhain run pipeline.yaml`.

mod catalogue;
mod outputs;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use clap::Args;
use serde_json::Value;

pub use self::catalogue::Catalogue;
use super::{Global, Output, counted, fleet, print};
use crate::base::context::{Context, cores};
use crate::base::{Error, Result, bail, error, log};
use crate::events::{Compat, Events, Pipeline};
use crate::io::Uri;
use crate::io::table::{self, TableFormat};

/// After this many, a failure is shown on one line.
const FAILURES_IN_FULL: usize = 10;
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
    /// Also write each step's values, to a .csv or .parquet file
    #[arg(long, value_name = "URI")]
    series: Option<String>,
    /// Also write the events' tracks, as GeoJSON
    #[arg(long, value_name = "URI")]
    tracks: Option<String>,
    /// Also write a page with the table, a map, and each event's footprint and series
    #[arg(long, value_name = "URI")]
    report: Option<String>,
    /// Also write the events to a folder, as masks and a manifest
    #[arg(long, value_name = "URI")]
    save_events: Option<String>,
}

impl Flags {
    pub fn is_used(&self) -> bool {
        let places = [&self.events, &self.output, &self.series, &self.tracks, &self.report, &self.save_events];
        places.iter().any(|place| place.is_some())
            || self.compat.is_some()
            || self.dry_run
            || self.accept_changes
            || self.keep_failed
    }
}

/// Shows failures as they happen, and counts them.
#[derive(Default)]
pub struct Failures(pub usize);

impl Failures {
    pub fn show(&mut self, failure: &Error) {
        self.0 += 1;
        if self.0 <= FAILURES_IN_FULL {
            log::report(failure)
        } else {
            log::report_in_words(format!("error: {failure}"))
        }
    }

    pub fn verdict(&self, events: usize) -> Result<()> {
        if self.0 > 0 { bail!("{} of {} failed", self.0, counted(events, "event")) } else { Ok(()) }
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
        return rehearse(&catalogue.pipeline, &catalogue.events, catalogue.outputs.table.as_ref().map(|(uri, _)| uri));
    }
    let mut failures = Failures::default();
    let report = catalogue.make(&mut |failure| failures.show(failure))?;
    (summary["events_failed"], summary["rows_written"]) = (failures.0.into(), report.rows().into());
    if catalogue.outputs.table.is_none() && catalogue.is_worth_writing(&report) {
        table::write_to(&mut Output, TableFormat::Csv, &report.schema()?, |append| report.append_rows(append))?;
    }
    failures.verdict(catalogue.events.len())
}

/// An event often waits: for the disk, or for a chunk that its neighbour is decoding. `--threads` has come first.
fn prefer_spare_threads() {
    Context::current().prefer_threads(cores() + cores().min(MOST_SPARE_THREADS));
}

fn rehearse(pipeline: &Pipeline, events: &Events, output: Option<&Uri>) -> Result<()> {
    let bar = log::progress(events.len(), "events");
    let mut failures = Failures::default();
    let mut steps = 0;
    pipeline.rehearse(events, |_, outcome| {
        bar.inc(1);
        steps += outcome.inspect_err(|failure| failures.show(failure)).unwrap_or(0);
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
        counted(events.len() - failures.0, "event"),
        counted(steps, "step"),
        counted(files.len(), "file"),
        output.map_or("stdout".to_owned(), Uri::to_string),
    ))?;
    failures.verdict(events.len())
}
