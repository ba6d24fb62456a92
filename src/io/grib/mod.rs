//! GRIB 1 and 2, with cfgrib's names and coordinates. Several files are read as the one that they would make end to end.

mod axes;
mod cube;
mod filter;
mod grid;
mod kinds;
mod messages;
mod names;
mod octets;
mod packing;
mod places;
mod product;
mod reader;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::filter::Filter;
use self::messages::Inventory;
use crate::base::{Result, Within, error, log, pool};
use crate::raw::RawGroup;
use crate::storage::ByteSource;
use crate::{Reach, Uri};

/// The header of a bulletin may come before the first message.
const LONGEST_PREAMBLE: u64 = 256;
const LARGEST_INDEX: u64 = 64 << 20;

#[derive(Clone)]
pub struct File {
    pub uri: Uri,
    pub bytes: Arc<dyn ByteSource>,
}

pub fn is_grib(file: &dyn ByteSource) -> bool {
    let mut start = vec![0; file.size().min(LONGEST_PREAMBLE) as usize];
    let is_netcdf = |start: &[u8]| start.starts_with(b"CDF") || start.starts_with(b"\x89HDF");
    file.read_at(0, &mut start).is_ok() && !is_netcdf(&start) && messages::first_message(&start).is_some()
}

/// Whether it is named as the index of a GRIB file is, which a glob for such files may match too.
pub fn is_index(uri: &Uri) -> bool {
    ["idx", "index"].contains(&uri.suffix().as_str())
}

/// The offsets in NCEP's `.idx`, whose lines start as `2:41723:`, or in ECMWF's `.index`, whose lines are JSON.
pub fn offsets_in(index: &str) -> Vec<u64> {
    let offset = |line: &str| match serde_json::from_str::<serde_json::Value>(line) {
        Ok(entry) => entry["_offset"].as_u64(),
        Err(_) => line.split(':').nth(1)?.parse().ok(),
    };
    let mut offsets: Vec<u64> = index.lines().filter_map(offset).collect();
    offsets.sort();
    offsets.dedup();
    offsets
}

/// Where the messages of a remote file start, if a file beside it tells.
fn hints_for(file: &File, reach: &Reach) -> Result<Vec<u64>> {
    let name = file.uri.name();
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    for name in [format!("{name}.idx"), format!("{stem}.index")].iter().filter(|_| file.bytes.is_remote()) {
        if let Some(index) = reach.open_beside(&file.uri, name)?.filter(|index| index.size() <= LARGEST_INDEX) {
            let bytes = index.read_range(0..index.size())?;
            return Ok(offsets_in(&String::from_utf8_lossy(&bytes)));
        }
    }
    Ok(Vec::new())
}

/// `by_valid_time` makes one axis of the times at which steps end, in place of `time` and `step`.
pub fn open(files: &[File], filter: &Filter, by_valid_time: bool, reach: &Reach) -> Result<RawGroup> {
    let numbered: Vec<(&File, usize)> = files.iter().zip(0..).collect();
    let scan = |&(file, number): &(&File, usize)| {
        hints_for(file, reach).and_then(|hints| Inventory::of(file.bytes.clone(), number, &hints)).within(|| &file.uri)
    };
    let is_remote = files.iter().any(|file| file.bytes.is_remote());
    let (mut fields, mut unread) = (Vec::new(), BTreeMap::<String, usize>::new());
    for inventory in if is_remote { pool::map_waiting(&numbered, scan)? } else { pool::map(&numbered, scan)? } {
        fields.extend(inventory.fields);
        inventory.unread.into_iter().for_each(|(what, count)| *unread.entry(what).or_default() += count);
    }
    let place = || files.first().map(|file| file.uri.to_string()).unwrap_or_default();
    for (what, count) in unread {
        let refusal = error!("rhain cannot read {count} of the fields, which have {what}").within(place());
        let refusal = refusal.help("put them on a plain grid first, as with cdo or grib_set");
        if fields.is_empty() {
            return Err(refusal);
        }
        log::warn(refusal);
    }
    filter::apply(filter, &mut fields).and_then(|()| cube::group(files.into(), &fields, by_valid_time)).within(place)
}
