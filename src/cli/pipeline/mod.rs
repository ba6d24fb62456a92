//! `rhain run pipeline.yaml`.

mod outputs;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use clap::Args;

use self::outputs::Outputs;
use super::{Global, counted, print};
use crate::base::context::{Context, cores};
use crate::base::{Error, Result, bail, error, log};
use crate::events::{Compat, Events, Pipeline, SAVED_MANIFEST};
use crate::fleet::{self, Backend, Run};
use crate::io::Uri;
use crate::io::storage::Credentials;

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
    /// Where to compute [default: local]
    #[arg(long)]
    backend: Option<Backend>,
    /// Compute only the events that have no result, or whose inputs have changed
    #[arg(long)]
    resume: bool,
    /// Use kept results and saved events, though the config or scripts that made them have changed
    #[arg(long)]
    accept_changes: bool,
    /// The folder that keeps results, for --resume and for workers [default: the output's name and .status]
    #[arg(long, value_name = "URI")]
    status: Option<String>,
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
        let places =
            [&self.events, &self.output, &self.status, &self.series, &self.tracks, &self.report, &self.save_events];
        places.iter().any(|place| place.is_some())
            || self.compat.is_some()
            || self.backend.is_some()
            || self.dry_run
            || self.resume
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
        if self.0 <= FAILURES_IN_FULL { log::report(failure) } else { log::line(format_args!("error: {failure}")) }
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

pub fn run(config: &Path, flags: &Flags, global: &Global) -> Result<()> {
    // An event often waits: for the disk, or for a chunk that its neighbour is decoding. `--threads` has come first.
    Context::current().prefer_threads(cores() + cores().min(MOST_SPARE_THREADS));
    let mut pipeline = Pipeline::read(config, global.setup()?)?;
    pipeline.config.compat = flags.compat.unwrap_or(pipeline.config.compat);
    pipeline.config.accepts_changes = flags.accept_changes;
    let outputs = Outputs::of(flags, &pipeline)?;
    pipeline.config.keeps_detail = outputs.need_detail();
    let output = outputs.table.as_ref().map(|(uri, _)| uri);
    let beside_output = || output.map(|uri| Ok(uri.parent().join(&format!("{}.status", uri.name()))));
    let status = flags.status.as_deref().map(Uri::parse).or_else(beside_output).transpose()?;
    let manifest = flags.events.as_deref().map(Uri::parse).transpose()?;
    fleet::check(&pipeline)?;

    outputs.check_names()?;
    let check_kept = outputs.guard(&pipeline.config.reach);
    [&config.into()].into_iter().chain(&manifest).try_for_each(&check_kept)?;
    let objection = outputs.objection(status.as_ref(), &pipeline, &global.grants()?)?;
    let check_input = |uri: &Uri| check_kept(uri).and(objection.iter().try_for_each(|objection| objection.check(uri)));
    // zagg's configs name statics that are not there.
    let is_there = |uri: &&Uri| uri.as_path().is_none_or(|path| path.exists() || uri.is_glob());
    pipeline.config.input_patterns().iter().filter(is_there).try_for_each(check_input)?;
    let is_found_and_saved = outputs.saved.is_some() && manifest.is_none() && !flags.dry_run;
    let origin = if is_found_and_saved { pipeline.origin()? } else { None };
    let events = events(&pipeline, flags.events.as_deref())?;
    events.each_uri(check_input)?;
    outputs.check_replacement(config, &pipeline, &global.grants()?, flags.dry_run)?;
    if flags.dry_run {
        return rehearse(&pipeline, &events, output);
    }

    let writer = pipeline
        .config
        .output_credentials()?
        .map_or(pipeline.config.reach.clone(), |keys| pipeline.config.reach.signed(Credentials::Keys(keys.into())));
    if let Some(folder) = &outputs.saved {
        pipeline.save(&events, origin, folder, &writer)?;
        log::line(format_args!("wrote the events to {}", folder.join(SAVED_MANIFEST)));
    }
    let backend = flags.backend.unwrap_or_default();
    if backend != Backend::Local && global.grants_any() && pipeline.config.provider.is_none() {
        log::warn(Error::new("the --allow flags do not reach workers, whose scripts get only their event's inputs"));
    }
    let status = status.map(|uri| (uri, &writer));
    let bar = log::progress(events.len(), "events");
    let mut failures = Failures::default();
    let Flags { resume, keep_failed, .. } = *flags;
    let report =
        Run { pipeline: &pipeline, events: &events, backend, status, resume, keep_failed }.execute(&mut |outcome| {
            bar.inc(1);
            outcome.as_ref().err().into_iter().for_each(|failure| failures.show(failure));
        })?;
    drop(bar);
    if failures.0 < events.len() || events.is_empty() || keep_failed {
        let title = format!("Events of {}", Uri::from(config).name());
        outputs.write(&report, &pipeline, &events, &title, &writer)?;
    }
    failures.verdict(events.len())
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
