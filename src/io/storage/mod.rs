//! Bytes, wherever they are: stores of named objects, and single files read by range.
//! Everything here is opened through a [`Reach`], which checks the grants.

mod ahead;
mod backends;
pub mod credentials;
pub mod earthdata;
pub mod http;
mod instance;
mod local;
mod local_file;
mod logins;
mod multirange;
mod net;
mod pattern;
mod permits;
mod profile;
mod reach;
mod readings;
mod refusal;
mod regions;
mod remote;
mod remote_file;
mod roles;
mod route;
pub mod settings;

use std::ops::Range;
use std::time::Instant;

use bytes::Bytes;

pub use credentials::{Credentials, Keys, Provider};
pub use local::DRAFT_PREFIX;
pub use local_file::version_of;
pub use logins::is_loopback;
pub use net::{has_asked_servers, wait};
pub use pattern::expand;
pub use permits::{Bearer, Issuer, Permit};
pub use profile::ambient;
pub use reach::{Reach, Server};
pub use readings::{Fingerprints, Readings};

use super::Uri;
use crate::base::{Error, ErrorKind, Result, error};

/// Differs whenever an object's content does. It is empty where a web server tells nothing of that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(pub String);

impl Version {
    /// Google's conditions go by a generation, which follows the entity tag and this.
    const GENERATION: char = '\n';

    pub fn tag(&self) -> &str {
        self.0.split(Self::GENERATION).next().unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    pub size: u64,
    pub version: Version,
    /// When it last changed in any way, in microseconds since 1970. Copying a file with its date does not set this back.
    pub changed: i64,
}

/// What must be true of a key for a put to happen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    Always,
    Absent,
    Unchanged(Version),
}

/// The names directly below a prefix, sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Children {
    pub objects: Vec<String>,
    pub folders: Vec<String>,
}

/// Objects below one root, by keys such as `rain/c/0/0`. The empty key is the root.
/// Reading an absent object gives `None`. Errors name the object.
pub trait Store: Send + Sync {
    fn uri(&self) -> &Uri;

    fn stat(&self, key: &str) -> Result<Option<Stat>>;

    fn get_versioned(&self, key: &str) -> Result<Option<(Bytes, Stat)>>;

    /// A range that passes the end of the object is an error.
    fn get_ranges(&self, key: &str, ranges: &[Range<u64>]) -> Result<Option<Vec<Bytes>>>;

    /// Writes an object, whole or not at all. Gives `None`, and writes nothing, if `condition` is false.
    fn put_if(&self, _key: &str, _bytes: Bytes, _condition: Condition) -> Result<Option<Version>> {
        Err(only_reads(self.uri()))
    }

    /// Deleting an absent object is no error.
    fn delete(&self, _key: &str) -> Result<()> {
        Err(only_reads(self.uri()))
    }

    /// Moves an object, replacing any at `to` in one step.
    fn rename(&self, _from: &str, _to: &str) -> Result<()> {
        Err(only_reads(self.uri()))
    }

    fn children(&self, prefix: &str) -> Result<Children>;

    /// The keys of all objects below the folder `prefix`, from the root, sorted.
    fn list(&self, prefix: &str) -> Result<Vec<String>>;

    /// Returns once all earlier writes would outlast a power cut.
    fn flush(&self) -> Result<()> {
        Err(only_reads(self.uri()))
    }

    /// Whether reads wait on a network.
    fn is_remote(&self) -> bool {
        false
    }

    /// Whether it is one state of a repository, in which a write changes nothing that readers hold.
    fn keeps_versions(&self) -> bool {
        false
    }

    /// Whether its chunks lie in other files.
    fn is_indirect(&self) -> bool {
        false
    }

    /// Whether `children` and `list` work. A web server has no listing.
    fn can_list(&self) -> bool {
        true
    }

    /// Starts to fetch objects that will soon be read.
    fn prefetch(&self, _keys: Vec<String>) {}

    /// The same, for what `get_ranges` will be asked for as its only range.
    fn prefetch_range(&self, _key: &str, _range: Range<u64>) {}

    fn get(&self, key: &str) -> Result<Option<Bytes>> {
        Ok(self.get_versioned(key)?.map(|(bytes, _)| bytes))
    }

    /// Also tells when the answer came, which for a prefetched object may be long ago.
    fn get_timed(&self, key: &str) -> Result<(Option<Bytes>, Instant)> {
        Ok((self.get(key)?, Instant::now()))
    }

    /// The keys and states of all objects, sorted. `None` if they are more than `most`, or cannot be listed.
    fn survey(&self, _most: usize) -> Result<Option<Vec<(String, Stat)>>> {
        Ok(None)
    }

    fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        self.put_if(key, bytes, Condition::Always).map(drop)
    }

    /// Writes an object unless one is there, and tells whether it did.
    fn create(&self, key: &str, bytes: Bytes) -> Result<bool> {
        Ok(self.put_if(key, bytes, Condition::Absent)?.is_some())
    }
}

/// One version of one file. Once the file has changed, reads fail.
pub trait ByteSource: Send + Sync {
    fn size(&self) -> u64;

    /// Tells this file, as it was opened, from any other file and any other state.
    fn fingerprint(&self) -> Option<String> {
        None
    }

    /// Fills `into` with the bytes at `offset`.
    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()>;

    /// The bytes of `range`, if the file has them and the memory limit has room.
    fn read_range(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let length = range.end.saturating_sub(range.start);
        check_within(self.size(), range.start, length)?;
        crate::base::budget::reserve(length as usize)?;
        let mut bytes = vec![0; length as usize];
        self.read_at(range.start, &mut bytes).map(|()| bytes)
    }

    /// Whether reads wait on a network.
    fn is_remote(&self) -> bool {
        false
    }

    /// Starts to fetch ranges that will soon be read.
    fn prefetch(&self, _ranges: Vec<Range<u64>>) {}

    /// Has `work` read the file at a local path, for a library that can do nothing else.
    fn with_path(&self, work: &mut dyn FnMut(&std::path::Path) -> Result<()>) -> Result<()>;
}

/// Fails unless `length` bytes at `offset` lie inside a file of `size` bytes.
pub fn check_within(size: u64, offset: u64, length: u64) -> Result<()> {
    match offset.checked_add(length) {
        Some(end) if end <= size => Ok(()),
        _ => Err(error!(
            "the file is cut short or damaged: it has {size} bytes, and needs {}",
            offset.saturating_add(length)
        )
        .help("copy or download it again")),
    }
}

/// For an object that need not be there, and whose absence cannot make a value wrong.
pub fn unless_forbidden<T>(found: Result<Option<T>>) -> Result<Option<T>> {
    found.or_else(|cause| if cause.kind() == ErrorKind::Forbidden { Ok(None) } else { Err(cause) })
}

/// What a store without writes of its own answers to one.
fn only_reads(uri: &Uri) -> Error {
    error!("internal error: {uri} was opened for reading")
}

fn changed() -> Error {
    error!("the file has changed since it was opened").help("open it again")
}
