//! `rhain zarr`: checking a store, its gaps, its chunks and its slots.

use clap::{Args, Subcommand};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::chunks::{groups_of, runs_at};
use super::firecube::Storage;
use super::listing::{Listing, Style, show};
use super::options::duration;
use super::{Global, ingest, print, verify};
use crate::base::{Result, error};
use crate::field::{Attr, Dataset};
use crate::ingest::upkeep::{Lacks, Ledger, steps_of};
use crate::io::appender::{Cube, Rechunked, StoreLayout};
use crate::io::{self, OpenOptions};

#[derive(Args)]
pub struct Place {
    /// The store
    #[arg(short = 't', long, visible_alias = "product", short_alias = 'p', value_name = "URI")]
    target: String,
    /// Only this group [default: all]
    #[arg(short, long)]
    group: Option<String>,
    /// The dimension of the steps [default: the one of time]
    #[arg(long, value_name = "NAME")]
    time_dim: Option<String>,
    /// Firecube's flag, which changes nothing here
    #[arg(long, hide = true)]
    product_name: Option<String>,
    #[command(flatten)]
    storage: Storage,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check the metadata and every chunk, and print JSON
    #[command(after_help = "Example:\n  rhain zarr validate -p cube.zarr -g default")]
    Validate {
        #[command(flatten)]
        place: Place,
        /// Firecube's flags. All chunks are checked here
        #[arg(long, hide = true)]
        max_chunks: Option<u64>,
        #[arg(long, hide = true)]
        on_timeout: Option<String>,
    },
    /// List the steps that are absent or incomplete
    #[command(after_help = "Example:\n  rhain zarr gaps -p cube.zarr --step 1D")]
    Gaps {
        #[command(flatten)]
        place: Place,
        /// The distance between steps [default: the usual one]
        #[arg(long, value_name = "TIME", value_parser = duration)]
        step: Option<std::time::Duration>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Give the arrays other chunks, in place and in one step
    #[command(after_help = "Example:\n  rhain zarr rechunk -p cube.zarr --chunks time=365,lat=32,lon=32")]
    Rechunk {
        #[command(flatten)]
        place: Place,
        /// By dimension, also as JSON. The others stay whole, but for time, which gets about 4 MB
        #[arg(long, value_name = "DIM=N,...", value_parser = lengths)]
        chunks: IndexMap<String, usize>,
        /// Put them in shards of these lengths
        #[arg(long, value_name = "DIM=N,...", value_parser = lengths)]
        shards: Option<IndexMap<String, usize>>,
        /// Only tell what would change
        #[arg(long)]
        dry_run: bool,
    },
    /// Give the labels of the steps long chunks, so that the store opens quickly
    #[command(after_help = "Example:\n  rhain zarr consolidate-time-coord --target cube.zarr")]
    ConsolidateTimeCoord {
        #[command(flatten)]
        place: Place,
        #[arg(long, default_value = "4096", value_name = "N")]
        chunk_size: usize,
        /// Only tell what would change
        #[arg(long)]
        dry_run: bool,
    },
    /// Lay out the declared axis of steps, and fill none
    #[command(after_help = "Example:\n  rhain zarr preallocate segments.rhai -i incoming/ --target cube.zarr")]
    Preallocate(Box<ingest::Flags>),
    /// List ranges of whole chunks that are still to be filled, one for each writer
    #[command(after_help = "Example:\n  rhain zarr slots --target cube.zarr --slot-size 24")]
    Slots {
        /// Firecube's argument. The slots are those that the store has
        #[arg(hide = true)]
        plugin: Option<String>,
        #[command(flatten)]
        place: Place,
        /// The steps in a range [default: those of a chunk]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        slot_size: Option<u64>,
        /// Also list those that are filled
        #[arg(long)]
        no_resume: bool,
        #[arg(short, long, default_value = "json")]
        format: Style,
        /// Firecube's flags, which change nothing here
        #[arg(short, long, hide = true)]
        write_mode: Option<String>,
        #[arg(long, hide = true, aliases = ["input-data", "input-filters"])]
        option: Vec<String>,
    },
}

fn lengths(text: &str) -> Result<IndexMap<String, usize>> {
    let pair = |pair: &str| {
        pair.split_once(['=', ':']).and_then(|(dim, len)| Some((dim.trim().to_owned(), len.trim().parse().ok()?)))
    };
    let parsed = if text.trim_start().starts_with('{') {
        serde_json::from_str(text).ok()
    } else {
        text.split(',').map(pair).collect()
    };
    parsed.ok_or_else(|| error!("expected lengths such as time=365,lat=32"))
}

impl Place {
    /// Each group that is meant, with what it lacks.
    fn lacks(&self, step: Option<i64>, global: &Global) -> Result<Vec<(String, Dataset, Lacks)>> {
        let (uri, reach) = self.storage.locate(&self.target, global)?;
        let runs = runs_at(&uri, &reach)?;
        let all =
            || Ok::<_, crate::base::Error>([String::new()].into_iter().chain(io::groups(&uri, &reach)?).collect());
        let groups: Vec<String> =
            self.group.as_ref().map_or_else(all, |group| Ok(vec![group.trim_matches(['/', '.']).to_owned()]))?;
        let of_group = |group: String| {
            let dataset = io::open(
                &uri,
                &OpenOptions { group: Some(group.clone()), reach: reach.clone(), ..OpenOptions::default() },
            )?;
            let lacks = Lacks::of(&dataset, self.time_dim.as_deref(), &Ledger::of(&runs, &group), step)?;
            Ok((group, dataset, lacks))
        };
        groups.into_iter().map(of_group).collect()
    }

    fn rechunk(
        &self,
        which: Rechunked,
        layout: impl Fn(&Dataset) -> Result<StoreLayout>,
        dry_run: bool,
        global: &Global,
    ) -> Result<()> {
        let (uri, reach) = self.storage.locate(&self.target, global)?;
        runs_at(&uri, &reach)?;
        let cube = Cube::open(&uri, &reach, dry_run)?;
        let laid_out = |group: String| Ok((layout(&cube.dataset(&group)?)?, group));
        let groups = groups_of(&cube, self.group.as_deref())?.into_iter().map(laid_out).collect::<Result<Vec<_>>>()?;
        let arrays: Value = cube.rechunk(&groups, which)?.into_iter().collect();
        print(format_args!("{:#}", json!({"dry_run": dry_run, "arrays": arrays})))
    }

    fn slots(&self, size: Option<u64>, lists_all: bool, global: &Global) -> Result<Vec<Value>> {
        let mut ranges = Vec::new();
        for (group, dataset, lacks) in self.lacks(None, global)? {
            let Some((dim, steps)) = steps_of(&dataset, self.time_dim.as_deref())? else { continue };
            let chunk_of = |variable: &crate::field::Variable| match variable.encoding.get("chunks")? {
                Attr::List(lengths) if variable.dims.len() > 2 => {
                    Some(io::cf::as_f64(&lengths[variable.axis_of(&dim)?]) as usize)
                }
                _ => None,
            };
            let size = size.map(|size| size as usize).or(dataset.variables.values().find_map(chunk_of)).unwrap_or(1);
            let open =
                std::collections::HashSet::<usize>::from_iter(lacks.incomplete.iter().map(|step| step.slot / size));
            for start in (0..steps.keys.len()).step_by(size).filter(|start| lists_all || open.contains(&(start / size)))
            {
                ranges
                    .push(json!({"group": group, "slot_start": start, "slot_end": steps.keys.len().min(start + size)}));
            }
        }
        Ok(ranges)
    }
}

pub fn run(command: Command, global: &Global) -> Result<()> {
    match command {
        Command::Preallocate(flags) => ingest::run(&flags.without_slots(), global),
        Command::Validate { place, .. } => {
            verify::validate(&place.target, place.group.as_deref().unwrap_or_default(), &place.storage, global)
        }
        Command::Gaps { place, step, listing } => {
            let mut rows = Vec::new();
            for (group, _, Lacks { gaps, incomplete }) in
                place.lacks(step.map(|step| step.as_micros() as i64), global)?
            {
                let row = |kind: &str, from: &str, to: &str, steps: i64, filled: f64| json!({"group": group, "kind": kind, "from": from, "to": to, "steps": steps, "filled": filled});
                rows.extend(gaps.iter().map(|gap| row("absent", &gap.after, &gap.before, gap.missing, 0.0)));
                for alike in incomplete.chunk_by(|a, b| b.slot == a.slot + 1 && a.filled == b.filled) {
                    rows.push(row(
                        "incomplete",
                        &alike[0].step,
                        &alike[alike.len() - 1].step,
                        alike.len() as i64,
                        alike[0].filled,
                    ));
                }
            }
            if rows.is_empty() && matches!(listing.style(), Style::Table) {
                print("no gaps")
            } else {
                show(&rows, listing.style())
            }
        }
        Command::Rechunk { place, chunks, shards, dry_run } => {
            let layout = StoreLayout { chunks, shards, ..StoreLayout::default() };
            place.rechunk(Rechunked::Maps, |_| Ok(layout.clone()), dry_run, global)
        }
        Command::ConsolidateTimeCoord { place, chunk_size, dry_run } => {
            let layout = |dataset: &Dataset| {
                let chunks = steps_of(dataset, place.time_dim.as_deref())?
                    .map(|(dim, _)| (dim, chunk_size))
                    .into_iter()
                    .collect();
                Ok(StoreLayout { chunks, ..StoreLayout::default() })
            };
            place.rechunk(Rechunked::Series, layout, dry_run, global)
        }
        Command::Slots { place, slot_size, no_resume, format, .. } => {
            match (place.slots(slot_size, no_resume, global)?, format) {
                (ranges, Style::Json) => print(format_args!("{:#}", json!({"ranges": ranges}))),
                (ranges, style) => show(&ranges, style),
            }
        }
    }
}
