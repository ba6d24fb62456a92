//! `rhain run pipeline.yaml --events FILE`.

use std::collections::HashSet;
use std::path::Path;

use clap::Args;

use super::{Global, counted, print, usage};
use crate::base::{Error, Result, bail, files, log};
use crate::events::{Compat, Event, Pipeline, Report, manifest};
use crate::fleet::{self, Backend, Run};
use crate::io::storage::Credentials;
use crate::io::table::TableFormat;
use crate::io::{Reach, Uri};

/// After this many, a failure is shown on one line.
const FAILURES_IN_FULL: usize = 10;

#[derive(Args)]
#[command(next_help_heading = "Event pipelines")]
#[group(id = "pipeline")]
pub struct Flags {
    /// The events, as JSON, JSON Lines or YAML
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
    /// Compute only the events that have no result under this config and these scripts
    #[arg(long)]
    resume: bool,
    /// The folder that keeps results, for --resume and for workers [default: the output's name and .status]
    #[arg(long, value_name = "URI")]
    status: Option<String>,
    /// Open and check every event's inputs, and compute and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl Flags {
    pub fn is_used(&self) -> bool {
        self.events.is_some()
            || self.output.is_some()
            || self.compat.is_some()
            || self.dry_run
            || self.backend.is_some()
            || self.resume
            || self.status.is_some()
    }
}

/// Shows failures as they happen, and counts them.
#[derive(Default)]
struct Failures(usize);

impl Failures {
    fn show(&mut self, failure: &Error) {
        self.0 += 1;
        if self.0 <= FAILURES_IN_FULL { log::report(failure) } else { log::line(format_args!("error: {failure}")) }
    }

    fn verdict(&self, events: usize) -> Result<()> {
        if self.0 > 0 { bail!("{} of {} failed", self.0, counted(events, "event")) } else { Ok(()) }
    }
}

pub fn run(config: &Path, flags: &Flags, global: &Global) -> Result<()> {
    let Some(listed) = &flags.events else {
        return Err(usage("a pipeline needs its events").help("add --events FILE"));
    };
    let mut pipeline = Pipeline::read(config, global.setup()?)?;
    pipeline.compat = flags.compat.unwrap_or(pipeline.compat);
    let output = pipeline.output(flags.output.as_deref().map(Uri::parse).transpose()?, files::folder_of(config))?;
    fleet::check(&pipeline)?;
    let writer = pipeline
        .output_credentials()?
        .map_or(pipeline.reach.clone(), |keys| pipeline.reach.signed(Credentials::Keys(keys.into())));
    let events = manifest::read(&Uri::parse(listed)?, &pipeline.reach)?;
    if events.is_empty() {
        bail!("{listed} lists no event");
    }
    if flags.dry_run {
        return rehearse(&pipeline, &events, output.as_ref().map(|(uri, _)| uri));
    }
    let backend = flags.backend.unwrap_or_default();
    if backend != Backend::Local && global.grants_any() && pipeline.provider.is_none() {
        log::warn(Error::new("the --allow flags do not reach workers, whose scripts get only their event's inputs"));
    }
    let beside_output = || output.as_ref().map(|(uri, _)| Ok(uri.parent().join(&format!("{}.status", uri.name()))));
    let status = flags.status.as_deref().map(Uri::parse).or_else(beside_output).transpose()?.map(|uri| (uri, &writer));
    let (bar, mut failures) = (log::progress(events.len(), "events"), Failures::default());
    let report = Run { pipeline: &pipeline, events: &events, backend, status, resume: flags.resume }.execute(
        &mut |outcome| {
            bar.inc(1);
            outcome.as_ref().err().into_iter().for_each(|failure| failures.show(failure));
        },
    )?;
    drop(bar);
    if failures.0 < events.len() {
        write(&report, output.as_ref(), &writer)?;
    }
    failures.verdict(events.len())
}

fn write(report: &Report, output: Option<&(Uri, TableFormat)>, reach: &Reach) -> Result<()> {
    let table = report.table()?;
    let Some((uri, format)) = output else {
        return print(table.to_csv()?.trim_end_matches('\n'));
    };
    table.write(uri, reach, *format)?;
    log::line(format_args!("wrote {} to {uri}", counted(table.rows(), "row")));
    Ok(())
}

fn rehearse(pipeline: &Pipeline, events: &[Event], output: Option<&Uri>) -> Result<()> {
    let (bar, mut failures, mut steps) = (log::progress(events.len(), "events"), Failures::default(), 0);
    pipeline.rehearse(&events.iter().collect::<Vec<_>>(), |_, outcome| {
        bar.inc(1);
        steps += outcome.inspect_err(|failure| failures.show(failure)).unwrap_or(0);
        Ok(())
    })?;
    drop(bar);
    let files: HashSet<String> = events.iter().flat_map(Event::uris).map(Uri::unredacted).collect();
    print(format_args!(
        "would compute {} for {} ({}) from {}, and write to {}",
        counted(pipeline.attributes().count(), "attribute"),
        counted(events.len() - failures.0, "event"),
        counted(steps, "step"),
        counted(files.len(), "file"),
        output.map_or("stdout".to_owned(), Uri::to_string),
    ))?;
    failures.verdict(events.len())
}
