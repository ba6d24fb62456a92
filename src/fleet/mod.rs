//! Runs of the event pipeline that can be resumed, here or on Slurm and Lambda. Scripts travel as data.

mod driver;
mod function;
mod lambda;
mod results;
mod run;
mod settings;
mod slurm;
mod unit;
mod worker;

pub use function::serve;
pub use run::{Backend, Run};
pub use settings::check;
pub use worker::{LARGEST_UNIT, answer};

use crate::script::function::Topic;
use crate::{datasets, events, ingest};

/// The script functions beyond the core library. A worker has all that its scripts had where they were written.
pub const TOPICS: [&Topic; 4] = [&events::TOPIC, &ingest::TOPIC, &datasets::TOPIC, &datasets::WEB_TOPIC];
