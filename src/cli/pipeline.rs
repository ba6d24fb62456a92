//! `rhain run pipeline.yaml`.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use clap::Args;

use super::{Global, Output, counted, print, usage};
use crate::base::grants::real_path;
use crate::base::{Context, Error, Result, bail, error, files, log, pool};
use crate::events::{Compat, Events, Pipeline, Report, SAVED_MANIFEST, warn_of_other_masks};
use crate::fleet::{self, Backend, Run};
use crate::io::storage::Credentials;
use crate::io::table::{self, Append, TableFormat};
use crate::io::{Reach, Uri};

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
    /// Compute only the events that have no result under this config and these scripts
    #[arg(long)]
    resume: bool,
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

/// What a run writes. All of it is checked before the work starts.
struct Outputs {
    table: Option<(Uri, TableFormat)>,
    series: Option<(Uri, TableFormat)>,
    tracks: Option<Uri>,
    page: Option<Uri>,
    /// The folder of `--save-events`.
    saved: Option<Uri>,
}

impl Outputs {
    fn of(flags: &Flags, pipeline: &Pipeline) -> Result<Self> {
        let [table, series, tracks, page] = [&flags.output, &flags.series, &flags.tracks, &flags.report]
            .map(|text| text.as_deref().map(Uri::parse).transpose());
        let with_format = |uri: Uri| match TableFormat::from_suffix(&uri.suffix()) {
            Some(format) => Ok((uri, format)),
            None => Err(usage(format_args!("cannot write the series to {uri}"))
                .help("its name must end in .csv, .parquet or .pq")),
        };
        Ok(Self {
            table: pipeline.output(table?)?,
            series: series?.map(with_format).transpose()?,
            tracks: tracks?,
            page: page?,
            saved: flags.save_events.as_deref().map(Uri::parse).transpose()?,
        })
    }

    /// No output may take the place of another or of a script. Gives the check that none takes an input's.
    fn check(&self) -> Result<impl Fn(&Uri) -> Result<()>> {
        let real =
            |uri: &Uri| uri.as_path().and_then(|path| real_path(path).ok()).map_or(uri.clone(), |it| (&*it).into());
        let manifest = self.saved.as_ref().map(|folder| folder.join(SAVED_MANIFEST));
        let tables = self.table.iter().chain(&self.series).map(|(uri, _)| uri);
        let (mut places, mut names) = (HashSet::new(), HashSet::new());
        for uri in tables.chain(&self.tracks).chain(&self.page).chain(&manifest) {
            uri.as_path().map_or(Ok(()), files::check_replaceable).within(|| format!("cannot write {uri}"))?;
            if uri.suffix() == "rhai" {
                return Err(usage(format_args!("the output {uri} is named as a script")).help("give it another name"));
            }
            names.extend([uri, &real(uri)].map(|uri| uri.name().to_owned()));
            if !places.insert(real(uri)) {
                return Err(usage(format_args!("two outputs are both named {uri}")));
            }
        }
        Ok(move |input: &Uri| match names.contains(input.name()) && places.contains(&real(input)) {
            true => Err(usage(format_args!("an output would replace the input {input}")).help("give it another name")),
            false => Ok(()),
        })
    }

    fn write(&self, report: &Report, pipeline: &Pipeline, events: &Events, title: &str, reach: &Reach) -> Result<()> {
        let (schema, rows) = (report.schema()?, |append: &mut Append| report.append_rows(append));
        let tell =
            |count: usize, noun: &str, uri: &Uri| log::line(format_args!("wrote {} to {uri}", counted(count, noun)));
        match &self.table {
            Some((uri, format)) => {
                table::write(uri, reach, *format, &schema, rows).map(|()| tell(report.rows(), "row", uri))?
            }
            None => table::write_to(&mut Output, TableFormat::Csv, &schema, rows)?,
        }
        if let Some((uri, format)) = &self.series {
            tell(report.write_series(uri, *format, reach)?, "step", uri);
        }
        if let Some(uri) = &self.tracks {
            report.write_tracks(uri, reach).map(|()| tell(report.rows(), "track", uri))?;
        }
        if let Some(uri) = &self.page {
            pipeline.write_page(report, events, title, uri, reach)?;
            log::line(format_args!("wrote the report to {uri}"));
        }
        Ok(())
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
    pool::set_threads(pool::cores() + pool::cores().min(MOST_SPARE_THREADS));
    let mut pipeline = Pipeline::read(config, global.setup()?)?;
    pipeline.compat = flags.compat.unwrap_or(pipeline.compat);
    let outputs = Outputs::of(flags, &pipeline)?;
    let manifest = flags.events.as_deref().map(Uri::parse).transpose()?;
    let check_input = outputs.check()?;
    [&config.into()].into_iter().chain(&manifest).try_for_each(&check_input)?;
    pipeline.keeps_detail = outputs.series.is_some() || outputs.tracks.is_some() || outputs.page.is_some();
    fleet::check(&pipeline)?;
    let writer = pipeline
        .output_credentials()?
        .map_or(pipeline.reach.clone(), |keys| pipeline.reach.signed(Credentials::Keys(keys.into())));
    let (events, output) = (events(&pipeline, flags.events.as_deref())?, &outputs.table);
    events.each_uri(check_input)?;
    if flags.dry_run {
        return rehearse(&pipeline, &events, output.as_ref().map(|(uri, _)| uri));
    }
    if let Some(folder) = &outputs.saved {
        warn_of_other_masks(&pipeline.save(&events, folder, &writer)?, folder, &writer)?;
        log::line(format_args!("wrote the events to {}", folder.join(SAVED_MANIFEST)));
    }
    let backend = flags.backend.unwrap_or_default();
    if backend != Backend::Local && global.grants_any() && pipeline.provider.is_none() {
        log::warn(Error::new("the --allow flags do not reach workers, whose scripts get only their event's inputs"));
    }
    let beside_output = || output.as_ref().map(|(uri, _)| Ok(uri.parent().join(&format!("{}.status", uri.name()))));
    let status = flags.status.as_deref().map(Uri::parse).or_else(beside_output).transpose()?.map(|uri| (uri, &writer));
    let (bar, mut failures) = (log::progress(events.len(), "events"), Failures::default());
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
    let (bar, mut failures, mut steps) = (log::progress(events.len(), "events"), Failures::default(), 0);
    pipeline.rehearse(events, |_, outcome| {
        bar.inc(1);
        steps += outcome.inspect_err(|failure| failures.show(failure)).unwrap_or(0);
        Ok(())
    })?;
    drop(bar);
    let (mut files, hasher) = (HashSet::new(), RandomState::new());
    events.each_uri(|uri| {
        files.insert(hasher.hash_one(uri));
        Ok(())
    })?;
    print(format_args!(
        "would compute {} for {} ({}) from {}, and write to {}",
        counted(pipeline.columns().len(), "attribute"),
        counted(events.len() - failures.0, "event"),
        counted(steps, "step"),
        counted(files.len(), "file"),
        output.map_or("stdout".to_owned(), Uri::to_string),
    ))?;
    failures.verdict(events.len())
}
