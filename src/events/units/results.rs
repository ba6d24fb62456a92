//! Results as workers send them, and as they are kept for `--resume`.

use serde::{Deserialize, Serialize};

use crate::array::time::Time;
use crate::base::recipe::Recipe;
use crate::base::{Error, Result, error, pool};
use crate::events::{Cell, Detail, Pipeline, Row, Units};
use crate::field::Scalar;
use crate::fleet::Mailbox;
use crate::io::storage::Fingerprints;

/// The version of units and results.
pub const FORMAT: u32 = 2;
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    units: Vec<Units>,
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

    pub fn is_known(&self) -> bool {
        self.format <= FORMAT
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
            units: outcome.as_ref().map_or(Vec::new(), |row| row.units.clone()),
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
                units: self.units.clone(),
                detail: self.detail.clone(),
                inputs: self.inputs.clone(),
                values: self.values.iter().map(Cell::value).collect::<Result<_>>()?,
            }),
        }
    }
}

/// Gives `take` each file of results that a folder keeps. What cannot be understood is computed again.
pub fn each_kept(status: &Mailbox, mut take: impl FnMut(Results) -> Result<()>) -> Result<()> {
    let names = status.names()?;
    let read = |nth: usize| Ok(status.read::<Results>(&names[nth])?.filter(Results::is_known));
    pool::ordered_waiting(names.len(), READ_AT_ONCE, read, |_, results| results.map_or(Ok(()), &mut take))
}
