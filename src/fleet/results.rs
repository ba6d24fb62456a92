//! Results as workers send them, and the folder that keeps them for `--resume`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::array::time::Time;
use crate::base::grants::Access;
use crate::base::recipe::Recipe;
use crate::base::{Error, Result, error, pool};
use crate::events::{Cell, Detail, Pipeline, Row};
use crate::field::Scalar;
use crate::io::storage::{Fingerprints, Store};
use crate::io::{Reach, Uri};

/// The version of units and results.
pub const FORMAT: u32 = 2;
const RESULTS: &str = "results";
const READ_AT_ONCE: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// Stands for the event and the names of the columns.
    pub id: String,
    event_key: String,
    /// The fingerprint of what the row was computed from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<String>,
    #[serde(default)]
    timesteps_processed: usize,
    #[serde(default)]
    values: Vec<Cell>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    detail: Option<Box<Detail>>,
}

/// What the rows of one file have in common.
#[derive(Clone, Serialize, Deserialize)]
pub struct Making {
    /// In microseconds since 1970.
    pub made: i64,
    /// Format 1 has none.
    pub recipe: Option<Recipe>,
    /// What a scripted reader read besides the granules.
    #[serde(default, skip_serializing_if = "Fingerprints::is_empty")]
    pub also: Fingerprints,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Results {
    pub format: u32,
    #[serde(flatten)]
    pub making: Making,
    /// An event that is not among them was not reached.
    pub events: Vec<Entry>,
    /// Why the worker stopped early.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<String>,
}

impl Results {
    pub fn of(events: Vec<Entry>, recipe: Option<Recipe>, also: Fingerprints) -> Self {
        Self { format: FORMAT, making: Making { made: Time::now().micros(), recipe, also }, events, stopped: None }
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
            inputs: outcome.as_ref().ok().and_then(|row| row.inputs.clone()),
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
            None if pipeline.config.keeps_detail && self.detail.is_none() => {
                Err(error!("the result of event `{}` has no series", self.event_key).help("update the worker"))
            }
            None if self.values.len() != pipeline.config.columns().len() => {
                Err(error!("the stored result of event `{}` is damaged", self.event_key))
            }
            None => Ok(Row {
                steps: self.timesteps_processed,
                detail: self.detail.clone(),
                inputs: self.inputs.clone(),
                values: self.values.iter().map(Cell::value).collect::<Result<_>>()?,
            }),
        }
    }
}

/// Tells a run's files from those of any other. Each file's name is this and a number.
pub fn new_run_id() -> String {
    format!("{:016}-{}", Time::now().micros(), std::process::id())
}

/// Whether a run gave this name. The folder may also hold the user's files.
fn is_of_a_run(name: &str) -> bool {
    let is_number = |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let parts: Vec<&str> = name.split('-').collect();
    parts.len() == 3 && parts[0].len() == 16 && parts.iter().all(is_number)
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
            .filter(|name| is_of_a_run(name))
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

    pub fn each(&self, mut take: impl FnMut(Results) -> Result<()>) -> Result<()> {
        let names = self.names()?;
        let read = |nth: usize| self.read(&names[nth]);
        pool::ordered_waiting(names.len(), READ_AT_ONCE, read, |_, results| results.map_or(Ok(()), &mut take))
    }

    pub fn clear(&self) -> Result<()> {
        pool::map_waiting(&self.names()?, |name| self.store.delete(&Self::result_key(name))).map(drop)
    }
}
