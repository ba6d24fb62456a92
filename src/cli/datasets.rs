//! `rhain datasets` and `rhain process`.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::listing::Listing;
use super::{Global, output, print, script};
use crate::base::{Error, ErrorKind, Result, bail, budget, listing, log, unknown};
use crate::datasets::{Ingesting, Instance};
use crate::io::outputs::replaces_input;
use crate::io::{Reach, Uri};

#[derive(Args)]
pub struct Config {
    /// The instance [default: $CLIMATE_SERVICE_CONFIG, or else climate-service.yaml]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Config {
    fn path(&self) -> PathBuf {
        let named = self.config.clone().or_else(|| std::env::var_os("CLIMATE_SERVICE_CONFIG").map(PathBuf::from));
        named.unwrap_or_else(|| "climate-service.yaml".into())
    }

    pub fn load(&self, global: &Global) -> Result<Arc<Instance>> {
        Instance::load(&self.path(), global.setup()?)
    }
}

#[derive(Subcommand)]
pub enum Datasets {
    /// List templates and derived datasets, with what each holds
    #[command(after_help = "Example:\n  rhain datasets list --format csv")]
    List(Listing),
    /// Print a dataset's record
    #[command(after_help = "Example:\n  rhain datasets show rain")]
    Show { id: String },
    /// Fetch the periods of a range that the store lacks
    #[command(after_help = "Example:\n  rhain datasets ingest rain --start 2024-01 --end 2024-06")]
    Ingest {
        id: String,
        /// A period's id or a date. A forecast starts today by default, and normals take none
        #[arg(long, value_name = "PERIOD")]
        start: Option<String>,
        /// The last period [default: the latest that is available]
        #[arg(long, value_name = "PERIOD")]
        end: Option<String>,
        /// Replace the whole store with this range, once all of it is fetched
        #[arg(long)]
        overwrite: bool,
        /// Add to the store, though the template or its scripts have changed
        #[arg(long)]
        accept_changes: bool,
    },
    /// Fetch what is new, or make a derived dataset again
    #[command(after_help = "Example:\n  rhain datasets sync rain --plan")]
    Sync {
        #[arg(required_unless_present = "all")]
        id: Option<String>,
        /// Every dataset that has data. One that fails does not stop the others
        #[arg(long, conflicts_with = "id")]
        all: bool,
        /// The last period [default: today's, or for a forecast its last]
        #[arg(long, value_name = "PERIOD")]
        end: Option<String>,
        /// Only print what would be done
        #[arg(long)]
        plan: bool,
        /// Add to the store, though the template or its scripts have changed
        #[arg(long)]
        accept_changes: bool,
    },
    /// Let the server show a dataset's values, as it does by default
    #[command(after_help = "Example:\n  rhain datasets publish rain")]
    Publish { id: String },
    /// Keep a dataset's values off the server
    #[command(after_help = "Example:\n  rhain datasets unpublish rain")]
    Unpublish { id: String },
    /// Delete a dataset's data for good. Its template stays
    #[command(after_help = "Example:\n  rhain datasets remove rain")]
    Remove { id: String },
}

#[derive(Subcommand)]
pub enum Process {
    /// List the processes
    #[command(after_help = "Example:\n  rhain process list --json")]
    List(Listing),
    /// Run a process, and print its result
    #[command(
        after_help = "Example:\n  rhain process run aggregate_to_chap_csv --arg dataset_id=rain --arg geometries=districts.geojson"
    )]
    Run {
        id: String,
        /// An argument. The process may read a file that is given so
        #[arg(long, value_name = "KEY=TEXT", value_parser = script::pair)]
        arg: Vec<(String, String)>,
        /// An argument that is a number, list or map
        #[arg(long, value_name = "KEY=JSON", value_parser = script::json_pair)]
        arg_json: Vec<(String, Value)>,
        /// Write the result to a file
        #[arg(long, short, value_name = "URI")]
        output: Option<String>,
    },
}

impl Datasets {
    /// The dataset that it writes to, if any.
    pub fn filled(&self) -> Option<&str> {
        match self {
            Self::Ingest { id, .. } => Some(id),
            Self::Sync { id, plan: false, .. } => Some(id.as_deref().unwrap_or("all")),
            _ => None,
        }
    }
}

/// What is amiss with a dataset, in a few words.
fn note_on(record: &Value) -> Option<String> {
    let gaps = record["gaps"].as_array().map_or(&[][..], Vec::as_slice);
    let first = |gap: &Value| match [&gap["start"], &gap["end"]].map(|id| id.as_str().unwrap_or_default()) {
        [start, end] if start == end => start.to_owned(),
        [start, end] => format!("{start} to {end}"),
    };
    let lack = match gaps {
        [] => None,
        [only] => Some(format!("a gap at {}", first(only))),
        [earliest, ..] => Some(format!("{} gaps, the first at {}", gaps.len(), first(earliest))),
    };
    let attempt = &record["last_attempt"];
    let notes = [
        record["error"].as_str().map(|why| format!("cannot be read: {why}")),
        (record["stale"] == true).then(|| "its source has changed".to_owned()),
        lack,
        attempt["action"].as_str().filter(|_| attempt["status"] == "failed").map(|it| format!("its last {it} failed")),
    ];
    let notes = Vec::from_iter(notes.into_iter().flatten());
    (!notes.is_empty()).then(|| notes.join("; "))
}

fn with_last_attempt(instance: &Instance, id: &str, mut record: Value) -> Value {
    record["last_attempt"] = json!(instance.attempts(id, 1).pop());
    record
}

/// Does `sync` for each dataset that has data. Gives the reply for each, and the ids of those that failed.
fn sync_all(instance: &Instance, sync: impl Fn(&str) -> Result<Value>) -> Result<(Value, Vec<String>)> {
    let mut replies = serde_json::Map::new();
    let mut failed = Vec::new();
    for id in instance.syncable_ids()? {
        let reply = sync(&id).unwrap_or_else(|failure| {
            log::report(&failure);
            failed.push(id.clone());
            json!({"status": "failed", "message": failure.to_string()})
        });
        replies.insert(id, reply);
        budget::checkpoint()?;
    }
    Ok((replies.into(), failed))
}

pub fn datasets(command: &Datasets, config: &Config, global: &Global, summary: &mut Value) -> Result<()> {
    let instance = config.load(global)?;
    if let Datasets::Show { id }
    | Datasets::Ingest { id, .. }
    | Datasets::Sync { id: Some(id), .. }
    | Datasets::Remove { id }
    | Datasets::Publish { id }
    | Datasets::Unpublish { id } = command
        && !instance.ids()?.contains(id)
    {
        return Err(unknown("dataset", id, instance.ids()?).of_kind(ErrorKind::Usage));
    }
    let answer = match command {
        Datasets::List(listing) => {
            let record = |id: &String| {
                let unreadable = |failure: Error| {
                    let record = json!({"dataset_id": id, "error": failure.to_string()});
                    if instance.store_of(id).is_ok() {
                        log::warn(failure);
                    }
                    record
                };
                with_last_attempt(&instance, id, instance.describe(id).unwrap_or_else(unreadable))
            };
            let records: Vec<Value> = instance.ids()?.iter().map(record).collect();
            listing.show_records(&records, |record| {
                let time = &record["extent"]["temporal"];
                json!({
                    "id": record["dataset_id"],
                    "period": record["period_type"],
                    "start": time["start"],
                    "end": time["end"],
                    "name": record["dataset_name"],
                    "note": note_on(record),
                })
            })?;
            return instance.check_templates();
        }
        Datasets::Show { id } => with_last_attempt(&instance, id, instance.describe(id)?),
        Datasets::Remove { id } => crate::server::remove_dataset(&instance, id)?,
        Datasets::Ingest { id, start, end, overwrite, accept_changes } => instance.ingest(
            id,
            start.as_deref(),
            end.as_deref(),
            Ingesting { overwrites: *overwrite, accepts_changes: *accept_changes },
        )?,
        Datasets::Sync { id, end, plan, accept_changes, .. } => {
            let sync = |id: &str| match plan {
                true => instance.sync_plan(id, end.as_deref()),
                false => instance.sync(id, end.as_deref(), *accept_changes),
            };
            match id.as_deref().map_or_else(|| sync_all(&instance, sync), |id| Ok((sync(id)?, Vec::new())))? {
                (replies, failed) if failed.is_empty() => replies,
                (replies, failed) => {
                    summary["result"] = replies;
                    bail!("the sync failed for {}", listing(failed));
                }
            }
        }
        Datasets::Publish { id } | Datasets::Unpublish { id } => {
            instance.set_published(id, matches!(command, Datasets::Publish { .. }))?;
            instance.describe(id)?
        }
    };
    print(format_args!("{answer:#}")).map(|()| summary["result"] = answer)
}

pub fn process(command: &Process, config: &Config, global: &Global) -> Result<()> {
    let instance = config.load(global)?;
    match command {
        Process::List(listing) => {
            listing.show_records(&instance.describe_processes().cloned().collect::<Vec<_>>(), |record| {
                let names = record["parameters"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter(|parameter| parameter["required"] == true);
                json!({
                    "id": record["id"],
                    "title": record["title"],
                    "needs": names.filter_map(|parameter| parameter["name"].as_str()).collect::<Vec<_>>().join(" "),
                })
            })
        }
        Process::Run { id, arg, arg_json, output: file } => {
            let result = instance.run_process(
                id,
                script::distinct(arg, arg_json)?,
                &arg.iter().map(|(_, text)| text.clone()).collect::<Vec<_>>(),
            )?;
            // Text, such as a CSV table, is itself the result.
            let text = result.as_str().map_or_else(|| format!("{result:#}"), crate::script::Printer::harmless);
            let text = format!("{}\n", text.strip_suffix('\n').unwrap_or(&text));
            let Some(uri) = file.as_deref().map(Uri::parse).transpose()? else {
                return output(|stdout| stdout.write_all(text.as_bytes()));
            };
            instance.readings.note(&config.path().into());
            let is_in_store = |id: &String| instance.store_of(id).is_ok_and(|store| uri.real().is_within(&store));
            if instance.readings.has(&uri) || instance.ids()?.iter().any(is_in_store) {
                return Err(replaces_input(&uri).of_kind(ErrorKind::Usage));
            }
            Reach::default().write_file(&uri, |draft| Ok(draft.file.write_all(text.as_bytes())?))
        }
    }
}
