//! What was last tried on each dataset, from the command line or the server, and how it ended.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::instance::{Instance, check_id, files_in};
use crate::array::time::Time;
use crate::base::context::Context;
use crate::base::{ErrorKind, Result, budget, error, files, listing, log};
use crate::io::{Reach, appender};

const TO_GRANT: &str =
    "to grant it for good, add it to the config, as in `permissions: {net: [HOST], env: [NAME], read: [FOLDER]}`";
const VERIFICATION: &str = "verification";
pub(super) const REMOVAL: &str = "removal";
const MOST_KEPT: usize = 100;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Running,
    Successful,
    Failed,
    Cancelled,
}

#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub dataset_id: String,
    pub action: String,
    pub by_server: bool,
    pub started: String,
    pub status: Ending,
    pub message: String,
    /// Whether a sync found its source far behind.
    pub is_overdue: bool,
}

/// How an ingestion or a sync that gave `reply` went, in a sentence or two.
pub fn outcome_of(reply: &Value) -> String {
    let end = reply["dataset"]["extent"]["temporal"]["end"].as_str().unwrap_or_default();
    let done = match reply["periods_written"].as_u64() {
        _ if reply["status"] == "not_syncable" => "The dataset is static, so there is nothing to fetch.".to_owned(),
        Some(0) | None => format!("Nothing new. It ends at {end}."),
        Some(1) => format!("Wrote 1 period. It ends at {end}."),
        Some(count) => format!("Wrote {count} periods. It ends at {end}."),
    };
    let has_gaps = reply["dataset"]["gaps"].as_array().is_some_and(|gaps| !gaps.is_empty());
    let remarks = [Some(done.as_str()), has_gaps.then_some("It has gaps."), reply["sync_detail"]["overdue"].as_str()];
    Vec::from_iter(remarks.into_iter().flatten()).join(" ")
}

fn read(path: &Path) -> Option<Attempt> {
    // Its writer holds a lock for as long as it lives.
    let is_held = File::open(path).ok()?.try_lock_shared().is_err();
    let mut attempt: Attempt = files::read_json(path).ok()?;
    if attempt.status == Ending::Running && !is_held {
        attempt.status = Ending::Failed;
        attempt.message = "It was killed before it finished.".to_owned();
    }
    Some(attempt)
}

impl Instance {
    fn activity_folder(&self, id: &str) -> Result<PathBuf> {
        check_id(id).map(|()| self.data_dir.join(".activity").join(id))
    }

    /// Newest first.
    pub fn attempts(&self, id: &str, most: usize) -> Vec<Attempt> {
        let paths = self.activity_folder(id).and_then(|folder| files_in(&[folder], &["json"])).unwrap_or_default();
        paths.iter().rev().filter_map(|path| read(path)).take(most).collect()
    }

    /// Reads all of a store, and compares its checksums.
    pub fn verify(&self, id: &str) -> Result<Value> {
        self.recording(id, VERIFICATION, || {
            let store = self.store_with_data(id).map_or_else(|| self.store_of(id), Ok)?;
            let verdict = appender::verify(&store.into(), "", &Reach::default())?;
            if !verdict.faults.is_empty() {
                let faults = listing(verdict.faults.iter().map(ToString::to_string));
                return Err(error!("the store of `{id}` is damaged: {faults}").help(
                    "restore it from a backup, or fetch it again in place of what is stored; then check it again",
                ));
            }
            Ok(json!({"message": format!("The store is sound: {} chunks were read.", verdict.chunks)}))
        })
    }

    /// What the last check of its store found, if that failed and the store has not been removed since.
    pub fn known_damage(&self, id: &str) -> Option<String> {
        let is_verdict = |it: &Attempt| {
            [VERIFICATION, REMOVAL].contains(&it.action.as_str())
                && [Ending::Successful, Ending::Failed].contains(&it.status)
        };
        let last = self.attempts(id, MOST_KEPT).into_iter().find(is_verdict)?;
        (last.action == VERIFICATION && last.status == Ending::Failed).then_some(last.message)
    }

    /// Does `work`, and keeps how it went. A record that cannot be kept does not stop the work.
    pub(super) fn recording(&self, id: &str, action: &str, work: impl FnOnce() -> Result<Value>) -> Result<Value> {
        let folder = self.activity_folder(id)?;
        let path = folder.join(format!("{:020}-{}.json", Time::now().micros(), std::process::id()));
        let mut attempt = Attempt {
            dataset_id: id.to_owned(),
            action: action.to_owned(),
            by_server: self.is_served.load(Ordering::Relaxed),
            started: format!("{:.3}", jiff::Timestamp::now()),
            status: Ending::Running,
            message: String::new(),
            is_overdue: false,
        };
        let held = files::write_json(&path, &attempt).and_then(|()| Ok(File::open(&path)?));
        held.iter().for_each(|file| drop(file.lock()));
        let outcome = work().map_err(|failure| match failure.kind() {
            ErrorKind::Denied => failure.help(TO_GRANT),
            _ => failure,
        });
        (attempt.status, attempt.message) = match &outcome {
            Ok(reply) if reply["dataset"].is_null() => {
                (Ending::Successful, reply["message"].as_str().unwrap_or_default().to_owned())
            }
            Ok(reply) => (Ending::Successful, outcome_of(reply)),
            Err(failure) => {
                let told = [failure.to_string()].into_iter().chain(failure.ways_out().iter().map(ToString::to_string));
                let ending = if Context::current().is_interrupted() { Ending::Cancelled } else { Ending::Failed };
                (ending, Vec::from_iter(told).join("; "))
            }
        };
        attempt.is_overdue = outcome.as_ref().is_ok_and(|reply| reply["sync_detail"]["overdue"].is_string());
        let keep = || {
            // The server tries again each second until the store is free.
            if attempt.by_server && outcome.as_ref().is_err_and(|failure| failure.kind() == ErrorKind::Busy) {
                return Ok(std::fs::remove_file(&path)?);
            }
            files::write_json(&path, &attempt)?;
            files_in(&[folder], &["json"])?
                .iter()
                .rev()
                .skip(MOST_KEPT)
                .for_each(|old| drop(std::fs::remove_file(old)));
            Ok(())
        };
        budget::to_the_end(keep).unwrap_or_else(log::warn);
        outcome
    }
}
