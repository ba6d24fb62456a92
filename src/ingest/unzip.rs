//! Members of a zip, unpacked into a scratch folder.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::base::memory::Bytes;
use crate::base::{Error, Result, Within, bail, budget, files};

const MOST_MEMBERS: usize = 100_000;
const MOST_BYTES: u64 = 64 << 30;
/// Deflate cannot pass 1,032, so a zip that claims more uses the same bytes for several members.
const MOST_RATIO: u64 = 1100;
/// A copy can be stopped after each piece of this size.
const PIECE: u64 = 16 << 20;

/// Unpacks the members whose names are `wanted` into `folder`, and gives their paths, sorted.
pub fn extract(archive: &Path, folder: &Path, wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
    let packed = archive.metadata()?.len();
    let mut archive = zip::ZipArchive::new(File::open(archive)?).map_err(Error::new)?;
    if archive.len() > MOST_MEMBERS {
        bail!("it has more than {MOST_MEMBERS} members");
    }
    let mut chosen = Vec::new();
    let mut total = 0u64;
    for nth in 0..archive.len() {
        let member = archive.by_index_raw(nth).map_err(Error::new)?;
        let name = String::from_utf8_lossy(member.name_raw()).replace('\\', "/");
        if name.starts_with('/') || name.split('/').any(|part| part == "..") {
            bail!("its member `{name}` leads out of the archive");
        }
        // What macOS adds beside each file has that file's suffix, and is not data.
        if member.is_file() && !name.starts_with("__MACOSX/") && wanted(&name) {
            total = total.saturating_add(member.size());
            chosen.push((name, nth, member.size()));
        }
    }
    if total > MOST_BYTES {
        bail!("it unpacks to {}, over the limit of {}", Bytes(total as usize), Bytes(MOST_BYTES as usize));
    }
    if total / MOST_RATIO > packed {
        bail!("it unpacks to {}, more than {MOST_RATIO} times its size", Bytes(total as usize));
    }
    chosen.sort();
    let unpack = |(name, nth, size): &(String, usize, u64)| {
        let path = folder.join(name);
        let mut write = || {
            std::fs::create_dir_all(files::folder_of(&path))?;
            let mut member = archive.by_index(*nth).map_err(Error::new)?;
            let mut file = File::create_new(&path)?;
            let mut written = 0;
            while let copied @ 1.. = std::io::copy(&mut member.by_ref().take(PIECE), &mut file)? {
                budget::checkpoint()?;
                written += copied;
                if written > *size {
                    bail!("it is longer than the archive says");
                }
            }
            Ok(())
        };
        write().within(|| format!("member `{name}`")).map(|()| path)
    };
    chosen.iter().map(unpack).collect()
}
