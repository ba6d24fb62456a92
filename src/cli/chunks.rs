//! `rhain chunks`: the runs that wrote a product, and deleting from it. These are Firecube's command lines.

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::firecube::Storage;
use super::listing::Listing;
use super::{Global, print, usage};
use crate::array::time::{Calendar, Time};
use crate::base::grants::Access;
use crate::base::{Result, Within, bail, error, log, unknown};
use crate::ingest::upkeep::{self, Doomed};
use crate::io::appender::tables::Tables;
use crate::io::appender::{self, Cube, Run};
use crate::io::{self, Reach, Uri};

#[derive(Args)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    /// Firecube's flags, which change nothing here
    #[arg(long, hide = true, global = true)]
    workspace: Option<String>,
    #[arg(long, hide = true, global = true)]
    quiet: bool,
}

#[derive(Args)]
struct Product {
    /// The store or the Parquet product
    #[arg(short = 'n', long, value_name = "URI")]
    product_name: String,
    /// Only this group [default: all]
    #[arg(short, long)]
    group: Option<String>,
    #[command(flatten)]
    storage: Storage,
}

#[derive(Args)]
struct Deletion {
    #[command(flatten)]
    product: Product,
    /// The dimension of the steps [default: the one of time]
    #[arg(long, value_name = "NAME")]
    time_dim: Option<String>,
    /// Only tell what would go
    #[arg(long)]
    dry_run: bool,
    /// Delete. It cannot be undone
    #[arg(long)]
    yes_i_really_mean_it: bool,
    /// Firecube's flags, which change nothing here
    #[arg(long, hide = true)]
    force: bool,
    #[arg(long, hide = true)]
    include_replaced: bool,
}

/// By when runs started.
#[derive(Args)]
struct Started {
    /// Only runs that started on this day or later
    #[arg(long, value_name = "DATE")]
    start_date: Option<String>,
    /// Only runs that started before this day
    #[arg(long, value_name = "DATE")]
    end_date: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// List what each run has written to each group
    #[command(after_help = "Example:\n  rhain chunks list -n cube.zarr -f json")]
    List {
        #[command(flatten)]
        product: Product,
        #[command(flatten)]
        started: Started,
        /// Only the last so many
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
        #[command(flatten)]
        listing: Listing,
        /// Firecube's flags, which change nothing here
        #[arg(long, hide = true)]
        include_span: bool,
        #[arg(long, hide = true)]
        include_replaced: bool,
    },
    /// Delete the steps of a range of time, or what the runs of some days wrote
    #[command(after_help = "Example:\n  rhain chunks delete -n cube.zarr --time-range 2024-01-01:2024-01-31 --dry-run")]
    Delete {
        #[command(flatten)]
        deletion: Deletion,
        /// The first and the last date, each with all of its period
        #[arg(long, value_name = "START:END", value_parser = time_range, conflicts_with_all = ["start_date", "end_date", "range"])]
        time_range: Option<[String; 2]>,
        #[command(flatten)]
        started: Started,
        /// Both of those days
        #[arg(long, value_name = "DATE,DATE", conflicts_with_all = ["start_date", "end_date"])]
        range: Option<String>,
    },
    /// Delete what a run wrote, unless a later one has written it again
    #[command(
        after_help = "Example:\n  rhain chunks delete-span -n cube.zarr --run-id 20240102T030000-123456 --yes-i-really-mean-it"
    )]
    DeleteSpan {
        #[command(flatten)]
        deletion: Deletion,
        #[arg(long, required = true, value_name = "ID")]
        run_id: Vec<String>,
    },
    /// The runs that wrote a product
    #[command(subcommand, after_help = "Example:\n  rhain chunks runs list -n cube.zarr")]
    Runs(Runs),
}

#[derive(Subcommand)]
enum Runs {
    /// List them. One that failed has left nothing
    #[command(after_help = "Example:\n  rhain chunks runs list -n cube.zarr -f json")]
    List {
        #[command(flatten)]
        product: Product,
        /// Firecube's flag. Every run here is `complete`
        #[arg(long, hide = true)]
        status: Option<String>,
        #[command(flatten)]
        listing: Listing,
    },
}

/// The colon between two dates is the one that a year follows.
fn time_range(text: &str) -> Result<[String; 2]> {
    let starts_date = |at: &usize| text[at + 1..].trim_start().bytes().take_while(u8::is_ascii_digit).count() >= 4;
    let at = text.match_indices(':').map(|(at, _)| at).find(starts_date).filter(|at| *at > 0);
    let at = at.ok_or_else(|| error!("expected two dates, as in 2024-01-01:2024-01-31"))?;
    Ok([&text[..at], &text[at + 1..]].map(|date| date.trim().to_owned()))
}

/// The runs of a store or a Parquet product that is there.
pub fn runs_at(uri: &Uri, reach: &Reach) -> Result<Vec<Run>> {
    if let Some(hierarchy) = io::hierarchy_at(uri, reach)? {
        return appender::runs(&hierarchy.store);
    }
    let runs = appender::runs(&reach.store(uri, Access::Read)?)?;
    if runs.is_empty() {
        bail!("there is no Zarr store at {uri}, and no Parquet product of rhain's");
    }
    Ok(runs)
}

/// All groups that hold arrays, or the one that is `named`.
pub fn groups_of(cube: &Cube, named: Option<&str>) -> Result<Vec<String>> {
    let all = cube.groups()?;
    match named.map(|name| name.trim_matches(['/', '.']).to_owned()) {
        Some(name) if !all.contains(&name) => Err(unknown("group", &name, all)),
        Some(name) => Ok(vec![name]),
        None => Ok(all),
    }
}

impl Started {
    fn among(&self, mut runs: Vec<Run>) -> Result<Vec<Run>> {
        let micros = |text: &str| Time::parse(text, Calendar::Standard).map(Time::micros);
        let range = self.start_date.as_deref().map_or(Ok(i64::MIN), micros)?
            ..self.end_date.as_deref().map_or(Ok(i64::MAX), micros)?;
        runs.retain(|run| micros(&run.started).is_ok_and(|started| range.contains(&started)));
        Ok(runs)
    }
}

impl Deletion {
    fn run(&self, global: &Global, doomed: impl FnOnce(Vec<Run>) -> Result<Doomed>) -> Result<()> {
        let Product { product_name, group, storage } = &self.product;
        let (uri, reach) = storage.locate(product_name, global)?;
        let runs = runs_at(&uri, &reach)?;
        let is_table = runs.iter().any(|run| run.tables.is_some());
        let (doomed, dry_run) = (doomed(runs)?, self.dry_run || !self.yes_i_really_mean_it);
        let told = match is_table {
            true => upkeep::delete_rows(&Tables::open(&uri, &reach, dry_run)?, group.as_deref(), &doomed, dry_run),
            false => {
                let cube = Cube::open(&uri, &reach, dry_run)?;
                upkeep::delete_steps(
                    &cube,
                    &groups_of(&cube, group.as_deref())?,
                    self.time_dim.as_deref(),
                    &doomed,
                    dry_run,
                )
            }
        };
        print(format_args!("{:#}", told.within(|| &uri)?))?;
        if dry_run && !self.dry_run {
            return Err(usage("nothing was deleted").help("add --yes-i-really-mean-it"));
        }
        if !dry_run {
            log::line("with update=true, unchanged inputs stay out from now on; force_reingest=true brings them back");
        }
        Ok(())
    }
}

fn rows_of(run: &Run) -> Option<u64> {
    let segments = run.tables.as_ref()?.files.values().flatten().flat_map(|file| &file.segments);
    Some(segments.filter(|segment| segment.run == run.id).map(|segment| segment.rows).sum())
}

fn spans_of(run: &Run, only: Option<&str>) -> Vec<Value> {
    let groups = run.groups.iter().filter(|(group, _)| only.is_none_or(|only| only.trim_matches('/') == *group));
    let span = |(group, written): (&String, &appender::Written)| {
        let [first, last] = written.time_range.clone().map_or([None, None], |ends| ends.map(Some));
        let removed = appender::expanded(&written.removed).count();
        json!({"run_id": run.id, "group": group, "steps": written.steps, "first": first, "last": last, "steps_removed": removed})
    };
    groups.map(span).chain(rows_of(run).map(|rows| json!({"run_id": run.id, "rows": rows}))).collect()
}

pub fn run(flags: &Flags, global: &Global) -> Result<()> {
    let runs_of = |product: &Product| {
        product.storage.locate(&product.product_name, global).and_then(|(uri, reach)| runs_at(&uri, &reach))
    };
    match &flags.command {
        Command::List { product, started, limit, listing, .. } => {
            let runs = started.among(runs_of(product)?)?;
            let spans = Vec::from_iter(runs.iter().flat_map(|run| spans_of(run, product.group.as_deref())));
            listing.show_records(&spans[spans.len().saturating_sub(limit.unwrap_or(usize::MAX))..], Value::clone)
        }
        Command::Runs(Runs::List { product, status, listing }) => {
            let record = |run: &Run| {
                let steps: usize = run.groups.values().map(|written| written.steps).sum();
                json!({"run_id": run.id, "status": "complete", "started": run.started, "plugin": run.plugin, "inputs": run.inputs.len(), "steps": steps, "rows": rows_of(run)})
            };
            let is_wanted = status.as_ref().is_none_or(|status| status == "complete");
            listing
                .show_records(&Vec::from_iter(runs_of(product)?.iter().filter(|_| is_wanted).map(record)), Value::clone)
        }
        Command::DeleteSpan { deletion, run_id } => deletion.run(global, |_| Ok(Doomed::WrittenBy(run_id.clone()))),
        Command::Delete { deletion, time_range: Some(ends), .. } => {
            deletion.run(global, |_| Ok(Doomed::Between(ends.clone())))
        }
        Command::Delete { deletion, started, range, .. } => {
            let (start_date, end_date) = match range.as_ref().map(|text| text.split_once(',')) {
                Some(Some((start, end))) => (Some(start.to_owned()), Some(end.to_owned())),
                Some(None) => return Err(usage("--range takes two days, as in 2024-01-01,2024-02-01")),
                None => (started.start_date.clone(), started.end_date.clone()),
            };
            if start_date.is_none() && end_date.is_none() {
                return Err(usage("nothing says what to delete").help("add --time-range START:END"));
            }
            let chosen = |runs| Started { start_date, end_date }.among(runs);
            deletion.run(global, |runs| {
                Ok(Doomed::WrittenBy(
                    chosen(runs)?.into_iter().filter(|run| run.plugin != upkeep::DELETION).map(|run| run.id).collect(),
                ))
            })
        }
    }
}
