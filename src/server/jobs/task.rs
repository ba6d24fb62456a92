//! What a job is to do, and the child process that does it.

use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::record::{Progress, RESULT, TASK};
use super::upload::NewDistricts;
use crate::base::context::Context;
use crate::base::{Result, budget, files, log, pool};
use crate::datasets::{Format, Ingesting, Instance, outcome_of};
use crate::server::failure::Failure;
use crate::server::records::{self, Ingestion};
use crate::server::request::{Base, period};

/// How long a child that has lost its server has to finish a commit.
const ORPHAN_TIME: Duration = Duration::from_secs(10);
pub const GRAPH: &str = "graph";
const LONGEST_PROGRESS: usize = 500;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ingest {
    pub dataset_id: String,
    #[serde(default, deserialize_with = "period")]
    pub start: Option<String>,
    #[serde(default, deserialize_with = "period")]
    pub end: Option<String>,
    pub overwrite: Option<bool>,
    pub publish: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accept_changes: Option<bool>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sync {
    #[serde(default, deserialize_with = "period")]
    pub end: Option<String>,
    pub publish: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accept_changes: Option<bool>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Task {
    Ingest { request: Ingest },
    Sync { id: String, request: Sync },
    Plan { id: String, request: Sync },
    Process { id: String, request: serde_json::Map<String, Value> },
    Graph { request: Value },
    Remove { id: String },
    Verify { id: String },
    Check,
    Districts { name: String, request: NewDistricts },
}

/// What a job's folder holds for its child.
#[derive(Serialize, Deserialize)]
pub struct Order {
    /// Where the result's links point.
    pub base: String,
    pub task: Task,
}

/// A line that a child writes to its server.
#[derive(Serialize, Deserialize)]
pub enum Message {
    Progress(Progress),
    Finished(Result<Done, Failure>),
}

/// What is known of a result.
#[derive(Serialize, Deserialize)]
pub struct Done {
    pub media_type: String,
    pub suffix: String,
    pub outcome: Option<String>,
    pub notes: Vec<String>,
}

impl Task {
    pub fn process_id(&self) -> &str {
        match self {
            Self::Ingest { .. } => "ingestion",
            Self::Sync { .. } | Self::Plan { .. } => "sync",
            Self::Process { id, .. } => id,
            Self::Graph { .. } => GRAPH,
            Self::Remove { .. } => "removal",
            Self::Verify { .. } => "verification",
            Self::Check => "check",
            Self::Districts { .. } => "districts",
        }
    }

    /// The dataset that a process's arguments name.
    pub fn subject(&self) -> Option<&str> {
        let Self::Process { request, .. } = self else { return None };
        ["dataset_id", "source_dataset_id", "observed_dataset_id"].iter().find_map(|key| request.get(*key)?.as_str())
    }

    /// The dataset that it needs for itself, if that is known beforehand.
    pub fn dataset(&self) -> Option<&str> {
        match self {
            Self::Ingest { request } => Some(&request.dataset_id),
            Self::Sync { id, .. } | Self::Remove { id } | Self::Verify { id } => Some(id),
            _ => None,
        }
    }

    /// A process fails on the arguments that it was given, and an ingestion on the state of its source or store.
    pub fn failure_status(&self) -> StatusCode {
        match self {
            Self::Process { .. } | Self::Graph { .. } | Self::Districts { .. } => StatusCode::BAD_REQUEST,
            _ => StatusCode::CONFLICT,
        }
    }

    fn run(self, instance: &Arc<Instance>, base: &Base, output: &Path) -> Result<(Format, Option<String>)> {
        let fills = matches!(self, Self::Ingest { .. } | Self::Sync { .. });
        let result = match self {
            Self::Ingest { request: Ingest { dataset_id: id, start, end, overwrite, publish, accept_changes } } => {
                let [start, end] = [start.as_deref(), end.as_deref()];
                let how =
                    Ingesting { overwrites: overwrite == Some(true), accepts_changes: accept_changes == Some(true) };
                let done = instance.publishing(&id, publish, || instance.ingest(&id, start, end, how))?;
                let scope = if instance.has_maker(&id) {
                    done["dataset"]["extent"]["temporal"].clone()
                } else {
                    let (first, last) = instance.asked_range(&id, start, end)?;
                    let period = instance.require(&id)?.period();
                    json!({"start": period.id(first), "end": last.map(|last| period.id(last))})
                };
                let ingestion = Ingestion::record(instance, &id, scope, done["periods_written"] != 0)?;
                let mut reply = ingestion.reply(&records::dataset(instance, &id, base)?);
                reply["periods_written"] = done["periods_written"].clone();
                reply
            }
            Self::Sync { id, request } => {
                let mut reply = instance.publishing(&id, request.publish, || {
                    instance.sync(&id, request.end.as_deref(), request.accept_changes == Some(true))
                })?;
                reply["dataset"] = records::dataset(instance, &id, base)?;
                let record = || Ingestion::record(instance, &id, reply["dataset"]["extent"]["temporal"].clone(), true);
                reply["sync_id"] = json!((reply["status"] == "completed").then(record).transpose()?.map(|it| it.id));
                reply
            }
            Self::Plan { id, request } => instance.sync_plan(&id, request.end.as_deref())?,
            Self::Process { id, request } => {
                let mut result = instance.run_process(&id, request, &[])?;
                if result["dataset"]["store"].is_string() && result["dataset"]["extent"]["spatial"].is_object() {
                    result["dataset"] = records::served(instance, result["dataset"].take(), base);
                }
                result
            }
            Self::Graph { request } => return Ok((instance.run_graph(&request, output)?, None)),
            Self::Remove { id } => records::remove_dataset(instance, &id)?,
            Self::Verify { id } => instance.verify(&id)?,
            Self::Check => {
                instance.check().map(|()| json!({"message": "No mistakes in the config or its scripts."}))?
            }
            Self::Districts { name, request } => request.add(instance, &name, files::folder_of(output))?,
        };
        let saved = result["dataset"]["dataset_id"].as_str().map(|id| format!("Made the dataset {id}."));
        let told = result["message"].as_str().map(|text| text.chars().take(LONGEST_PROGRESS).collect());
        let outcome = if fills { Some(outcome_of(&result)) } else { told.or(saved) };
        files::write_json(output, &result).map(|()| (Format::Json, outcome))
    }
}

fn tell(message: &Message) {
    // A server that has gone has closed stdin too, which ends this process.
    drop(writeln!(std::io::stdout(), "{}", json!(message)));
}

/// Does the job in `folder`, as a child of the server. The end of stdin asks it to stop.
pub fn work(folder: &Path, load: impl FnOnce() -> Result<Arc<Instance>>) -> Result<()> {
    crate::base::unix::be_killed_first();
    std::thread::spawn(|| {
        drop(std::io::stdin().read(&mut [0]));
        Context::current().interrupt(true);
        std::thread::sleep(ORPHAN_TIME);
        std::process::exit(130);
    });
    log::watch(|done, total, message| {
        tell(&Message::Progress(Progress::new(done, total, message.chars().take(LONGEST_PROGRESS).collect())));
    });
    let run = || {
        let unloadable = |error| Failure { status: 500, code: "LoadFailure".to_owned(), ..Failure::from(error) };
        let Order { base, task } = files::read_json(&folder.join(TASK))?;
        let instance = load().map_err(unloadable)?;
        instance.start_serving();
        if let Task::Process { id, .. } = &task {
            instance.load_process(id).map_err(unloadable)?;
        }
        let status = task.failure_status();
        let run = || task.run(&instance, &Base(base), &folder.join(RESULT));
        let format = budget::spend(budget::Limits::run(None), || pool::guarded(run));
        format
            .map(|(format, outcome)| Done {
                media_type: format.media_type().to_owned(),
                suffix: format.suffix().to_owned(),
                notes: log::notes(),
                outcome,
            })
            .map_err(|error| Failure::of(&error, status))
    };
    tell(&Message::Finished(run()));
    Ok(())
}
