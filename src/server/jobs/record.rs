//! The state of a job, as its folder keeps it and as clients see it.

use serde::{Deserialize, Serialize};

use crate::server::failure::Failure;

pub const RECORD: &str = "job.json";
pub const TASK: &str = "task.json";
pub const RESULT: &str = "result";
/// Of the files in a job's folder.
pub const FORMAT: u32 = 1;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// An openEO client has made it, and not yet started it.
    Created,
    #[default]
    Accepted,
    Running,
    /// Another writer has its store.
    Retrying,
    Successful,
    Failed,
    Cancelled,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    done: Option<usize>,
    total: Option<usize>,
    pub percent: Option<f64>,
    pub message: Option<String>,
}

impl Progress {
    pub fn new(done: usize, total: usize, message: String) -> Self {
        let percent = (total > 0).then(|| (1000.0 * done.min(total) as f64 / total as f64).round() / 10.0);
        Self { done: Some(done), total: Some(total), percent, message: Some(message) }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub format: u32,
    /// Its place in the order of arrival.
    pub number: u64,
    #[serde(rename = "jobID")]
    pub id: String,
    #[serde(rename = "processID")]
    pub process: String,
    #[serde(rename = "datasetID")]
    pub dataset: Option<String>,
    /// The dataset that a process is given.
    #[serde(default)]
    pub subject: Option<String>,
    #[serde(default)]
    pub title: Option<String>,
    /// What it did, in a sentence.
    #[serde(default)]
    pub outcome: Option<String>,
    /// The name and the media type of its result as a file.
    #[serde(default)]
    pub file: Option<[String; 2]>,
    pub status: Status,
    pub created_at: String,
    pub started_at: Option<String>,
    pub finished_at: Option<String>,
    pub attempt: u32,
    pub progress: Progress,
    pub error: Option<Failure>,
    #[serde(default)]
    pub notes: Vec<String>,
    pub cancel_requested: bool,
}

pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

impl Record {
    pub fn is_finished(&self) -> bool {
        matches!(self.status, Status::Successful | Status::Failed | Status::Cancelled)
    }

    /// Whether it neither runs nor waits for its turn.
    pub fn is_idle(&self) -> bool {
        self.is_finished() || self.status == Status::Created
    }

    pub fn finish(&mut self, status: Status, error: Option<Failure>) {
        (self.status, self.error, self.finished_at) = (status, error, Some(now()));
    }
}
