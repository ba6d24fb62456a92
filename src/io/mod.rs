//! Files and stores. Storage supplies byte ranges, a format supplies metadata and chunks, and one
//! decoder turns those into fields.

pub mod cf;
pub mod chunks;
pub mod raw;
pub mod storage;
pub mod table;
mod uri;

pub use storage::{Reach, expand};
pub use uri::Uri;

use crate::base::{Context, Result, bail};
use crate::field::Dataset;

#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    /// A path such as `Grid` or `a/b`. The default is the root.
    pub group: Option<String>,
    pub reach: Reach,
}

/// Opens one file or store. Only metadata and one-dimensional coordinates are read.
pub fn open(uri: &Uri, options: &OpenOptions) -> Result<Dataset> {
    let _file = options.reach.open_file(uri).within(|| uri)?;
    bail!("{uri} is in no format that rhain reads")
}

/// The paths of all groups below the root of a file or store.
pub fn groups(uri: &Uri, reach: &Reach) -> Result<Vec<String>> {
    let _file = reach.open_file(uri).within(|| uri)?;
    bail!("{uri} is in no format that rhain reads")
}
