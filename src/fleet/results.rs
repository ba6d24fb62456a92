//! Results as workers send them, and the folder that keeps them for `--resume`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::grants::Access;
use crate::base::{Error, Result, error, pool};
use crate::events::{Cell, Detail, Pipeline, Row};
use crate::field::Scalar;
use crate::field::time::Time;
use crate::io::storage::Store;
use crate::io::{Reach, Uri};

/// The version of units and results.
pub const FORMAT: u32 = 1;
const RESULTS: &str = "results";
const READ_AT_ONCE: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// Stands for the event, the config and the scripts.
    pub id: String,
    event_key: String,
    #[serde(default)]
    timesteps_processed: usize,
    #[serde(default)]
    values: Vec<Cell>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    detail: Option<Box<Detail>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Results {
    pub format: u32,
    /// In microseconds since 1970.
    pub made: i64,
    /// An event that is not among them was not reached.
    pub events: Vec<Entry>,
    /// Why the worker stopped early.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<String>,
}

impl Results {
    pub fn of(events: Vec<Entry>) -> Self {
        Self { format: FORMAT, made: Time::now().micros(), events, stopped: None }
    }
}

impl Entry {
    pub fn new(id: &str, key: &Scalar, outcome: &Result<Row>) -> Self {
        let (timesteps_processed, values) =
            outcome.as_ref().map_or((0, Vec::new()), |row| (row.steps, row.values.iter().map(Cell::of).collect()));
        let error =
            outcome.as_ref().err().map(|failure| failure.render(false).trim_start_matches("error: ").to_owned());
        Self {
            id: id.to_owned(),
            event_key: key.to_string(),
            timesteps_processed,
            values,
            error,
            detail: outcome.as_ref().ok().and_then(|row| row.detail.clone()),
        }
    }

    /// The row, which must have all that `pipeline` asks for.
    pub fn outcome(&self, pipeline: &Pipeline) -> Result<Row> {
        match &self.error {
            Some(failure) => Err(Error::new(failure)),
            None if pipeline.keeps_detail && self.detail.is_none() => {
                Err(error!("the result of event `{}` has no series", self.event_key).help("update the worker"))
            }
            None if self.values.len() != pipeline.columns().len() => {
                Err(error!("the stored result of event `{}` is damaged", self.event_key))
            }
            None => Ok(Row {
                steps: self.timesteps_processed,
                detail: self.detail.clone(),
                values: self.values.iter().map(Cell::value).collect::<Result<_>>()?,
            }),
        }
    }
}

/// The folder beside a run's output, through which units and results pass.
pub struct Status {
    pub store: Arc<dyn Store>,
}

impl Status {
    pub fn open(uri: &Uri, reach: &Reach) -> Result<Self> {
        Ok(Self { store: reach.store(&uri.absolute()?, Access::Write)? })
    }

    pub fn result_key(name: &str) -> String {
        format!("{RESULTS}/{name}.json")
    }

    pub fn names(&self) -> Result<Vec<String>> {
        Ok(self
            .store
            .children(RESULTS)?
            .objects
            .iter()
            .filter_map(|name| name.strip_suffix(".json"))
            .map(str::to_owned)
            .collect())
    }

    /// What cannot be understood counts as no result, and is computed again.
    pub fn read(&self, name: &str) -> Result<Option<Results>> {
        let parsed =
            self.store.get(&Self::result_key(name))?.and_then(|bytes| serde_json::from_slice::<Results>(&bytes).ok());
        Ok(parsed.filter(|results| results.format <= FORMAT))
    }

    pub fn write(&self, name: &str, results: &Results) -> Result<()> {
        self.store.put(&Self::result_key(name), serde_json::to_vec(results).map_err(Error::new)?.into())
    }

    /// Gives `take` each stored row, and when it was made.
    pub fn each_row(&self, mut take: impl FnMut(Entry, i64) -> Result<()>) -> Result<()> {
        let names = self.names()?;
        pool::ordered_waiting(
            names.len(),
            READ_AT_ONCE,
            |nth| self.read(&names[nth]),
            |_, results| {
                let Some(Results { events, made, .. }) = results else { return Ok(()) };
                events.into_iter().filter(|entry| entry.error.is_none()).try_for_each(|entry| take(entry, made))
            },
        )
    }

    pub fn clear(&self) -> Result<()> {
        pool::map_waiting(&self.names()?, |name| self.store.delete(&Self::result_key(name))).map(drop)
    }
}
