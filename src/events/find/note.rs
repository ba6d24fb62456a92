//! The note in a folder of saved events.

use std::collections::BTreeSet;
use std::io::Write;

use serde::{Deserialize, Serialize};

use super::origin::Origin;
use crate::base::grants::{Access, Grants};
use crate::base::{Error, Result, Within, digest_rest};
use crate::events::input::LARGEST_MANIFEST;
use crate::io::{Reach, Uri};

const NOTE: &str = ".rhain-events.json";
pub const SAVED_MANIFEST: &str = "events.json";
pub const SAVED_AREAS: &str = "cell_areas.nc";

/// What rhain has put in a folder of saved events.
#[derive(Default, Serialize, Deserialize)]
pub struct Note {
    /// The digest of the manifest. There is none while the folder is being written.
    pub manifest: Option<String>,
    pub files: BTreeSet<String>,
    /// If the config found the events itself.
    pub origin: Option<Origin>,
    /// The digests of other origins for which the user has accepted them.
    pub accepted: Vec<String>,
}

impl Note {
    pub fn read(folder: &Uri, reach: &Reach) -> Result<Option<Self>> {
        let parse =
            |bytes: bytes::Bytes| serde_json::from_slice(&bytes).map_err(Error::new).within(|| folder.join(NOTE));
        reach.store(folder, Access::Read)?.get(NOTE)?.map(parse).transpose()
    }

    /// Whoever may read a manifest may know this of it, though it is hidden.
    pub fn beside(manifest: &Uri, reach: &Reach) -> Result<Option<Self>> {
        if manifest.name() != SAVED_MANIFEST {
            return Ok(None);
        }
        reach.check(Access::Read, manifest)?;
        let note = Self::read(&manifest.parent(), &reach.granted(Grants::everything()));
        // A server may refuse to say that a file is absent.
        if manifest.as_path().is_some() { note } else { Ok(note.ok().flatten()) }
    }

    pub fn write(&self, folder: &Uri, reach: &Reach) -> Result<()> {
        let text = serde_json::to_vec(self).map_err(Error::new)?;
        reach.write_file(&folder.join(NOTE), |draft| Ok(draft.file.write_all(&text)?))
    }

    /// Whether `manifest` is as rhain wrote it.
    pub fn is_for(&self, manifest: &Uri, reach: &Reach) -> Result<bool> {
        Ok(self.manifest == Some(digest_rest(reach.stream(manifest, LARGEST_MANIFEST)?).within(|| manifest)?))
    }
}
