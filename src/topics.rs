//! The script functions beyond the core library.

use crate::script::function::Topic;
use crate::{datasets, events, ingest};

/// Every script has these, so that a worker has all that its scripts had where they were written.
pub const TOPICS: [&Topic; 4] = [&events::TOPIC, &ingest::TOPIC, &datasets::TOPIC, &datasets::WEB_TOPIC];
