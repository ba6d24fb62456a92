//! What passes between the submitter of a stage and its workers.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::grants::Grants;
use crate::base::{Error, ErrorKind};
use crate::exec::Shipment;
use crate::field::objects::Connectivity;
use crate::io::appender::{Terms, Way};
use crate::io::storage::Permit;
use crate::io::tickets::Tickets;

pub const MODE: &str = "process_blocks";
/// Orders and pieces are packed, and so can be read only by the same build.
pub const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("RHAIN_SOURCE"));
/// The version of units and answers.
pub const FORMAT: u32 = 1;

/// All that the units of a stage share. It holds no script, and no secret.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub shipment: Shipment,
    pub tickets: Tickets,
    pub errand: Errand,
    pub grants: Vec<Arc<Grants>>,
    /// The submitter's limits.
    pub memory: usize,
    pub time: Option<Duration>,
}

/// What workers do with the cells that the submitter's caller has asked for.
#[derive(Serialize, Deserialize)]
pub enum Errand {
    SendBack,
    FindObjects(Connectivity),
    Store { target: Permit, way: Way, terms: Terms },
}

#[derive(Serialize, Deserialize)]
pub struct Unit {
    pub mode: String,
    pub build: String,
    /// Where the run's stages are, the folder of this one there, and the order's key and SHA-256.
    pub depot: String,
    pub stage: String,
    pub order: String,
    pub digest: String,
    pub blocks: Range<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub format: u32,
    /// The blocks of each piece that it has left. They follow one another, from the unit's first.
    pub pieces: Vec<Range<usize>>,
    /// Why it did not do the next.
    pub failure: Option<Failure>,
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    kind: ErrorKind,
    message: String,
    help: Vec<String>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { kind: error.kind(), message: error.to_string(), help: error.ways_out().to_vec() }
    }
}

impl From<Failure> for Error {
    fn from(Failure { kind, message, help }: Failure) -> Self {
        help.into_iter().fold(Self::new(message).of_kind(kind), Self::help)
    }
}
