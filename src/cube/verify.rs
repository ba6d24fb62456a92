//! Checks a store: its metadata, its time axes, and every chunk against the checksum that it was written with.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::commit::{is_unfinished, seen};
use super::group::Change;
use super::history::Count;
use super::{chunks, documents, read_control};
use crate::base::grants::Access;
use crate::base::{Context, Error, Result, bail, budget, error, log, pool};
use crate::field::{DType, Labelled, combine};
use crate::io::zarr::{Array, Hierarchy, Metadata, Version, json, key};
use crate::io::{Reach, Uri, cf};

/// About what it takes to hold a chunk's position and its outcome.
const BYTES_PER_CHUNK: usize = 128;

/// The CRC-32 of what one run wrote, by array.
#[derive(Default, Serialize, Deserialize)]
pub struct Checksums(BTreeMap<String, ArraySums>);

#[derive(Default, Serialize, Deserialize)]
struct ArraySums {
    /// Of its document before the run, unless the run made the array anew, and after.
    before: Option<u32>,
    after: Option<u32>,
    /// By key. `None` is an object that was left out, being all fill.
    objects: BTreeMap<String, Option<u32>>,
}

pub fn checksums_name(run: usize) -> String {
    format!("checksums/{run:06}.json")
}

/// The key of the document that holds an array's shape.
pub fn metadata_key(version: Version, path: &str) -> String {
    key(path, if version == Version::V3 { "zarr.json" } else { ".zarray" })
}

impl Checksums {
    pub fn new(version: Version, changes: &[Change], documents: &[(String, String, Option<u32>)]) -> Self {
        let sums = |target: &super::arrays::Target| {
            let (_, text, before) =
                documents.iter().find(|document| document.0 == metadata_key(version, &target.path))?;
            let (before, after) = (before.filter(|_| target.kept_steps > 0), Some(libdeflater::crc32(text.as_bytes())));
            Some((target.path.clone(), ArraySums { before, after, objects: BTreeMap::new() }))
        };
        Self(changes.iter().flat_map(|change| &change.arrays).filter_map(sums).collect())
    }

    pub fn add(&mut self, array: &str, key: String, sum: Option<u32>) {
        self.0.entry(array.to_owned()).or_default().objects.insert(key, sum);
    }

    /// Those of all runs. Where another program wrote to an array in between, earlier ones no longer count.
    fn of_store(hierarchy: &Hierarchy) -> Result<Self> {
        let mut all = Self::default();
        for run in 1..=Count::read(&*hierarchy.store)? {
            for (path, mut sums) in read_control::<Self>(&*hierarchy.store, &checksums_name(run))?.unwrap_or_default().0
            {
                if let Some(mut earlier) = all.0.remove(&path).filter(|earlier| earlier.after == sums.before) {
                    earlier.objects.extend(sums.objects);
                    sums.objects = earlier.objects;
                }
                all.0.insert(path, sums);
            }
        }
        Ok(all)
    }
}

#[derive(Default)]
pub struct Verdict {
    pub arrays: usize,
    pub chunks: usize,
    /// How many of those had a checksum to compare.
    pub compared: usize,
    pub faults: Vec<Error>,
}

pub fn verify(uri: &Uri, reach: &Reach) -> Result<Verdict> {
    let (store, mut verdict) = (reach.store(uri, Access::Read)?, Verdict::default());
    if is_unfinished(&*store)? {
        verdict.faults.push(
            error!("a write is not finished").help("wait for it, or if it was killed, run the same command again"),
        );
        return Ok(verdict);
    }
    let Some(hierarchy) = Hierarchy::detect(store)? else { bail!("there is no Zarr store at {uri}") };
    let nodes: IndexMap<String, Metadata> =
        hierarchy.node("")?.map(|root| (String::new(), root)).into_iter().chain(hierarchy.descendants("")?).collect();
    let checksums = Checksums::of_store(&hierarchy)?;
    for (path, node) in &nodes {
        let checked = match node.is_array() {
            true => verdict.check_array(&hierarchy, path, node, checksums.0.get(path)),
            false => check_copy(&hierarchy, path, &nodes).and_then(|()| check_group(&hierarchy, path, reach)),
        };
        budget::checkpoint()?;
        verdict.faults.extend(checked.within(|| format!("/{path}")).err());
    }
    Ok(verdict)
}

/// Whether another program has appended, and left the root's consolidated copy behind.
pub fn is_stale(hierarchy: &Hierarchy) -> Result<bool> {
    let Some(root) = hierarchy.node("")? else { return Ok(false) };
    Ok(check_copy(hierarchy, "", &[(String::new(), root)].into_iter().chain(hierarchy.descendants("")?).collect())
        .is_err())
}

/// A stale consolidated copy hides steps from xarray.
fn check_copy(hierarchy: &Hierarchy, path: &str, nodes: &IndexMap<String, Metadata>) -> Result<()> {
    let Some(copy) = documents::stored_copy(hierarchy, path, &nodes[path])? else { return Ok(()) };
    let shapes = |copy: &serde_json::Value| -> BTreeMap<String, String> {
        let arrays = copy["metadata"].as_object().into_iter().flatten().filter(|(_, node)| node.get("shape").is_some());
        arrays.map(|(name, node)| (name.clone(), json::print(&node["shape"]))).collect()
    };
    let (stored, true_ones) = (shapes(&copy), shapes(&documents::consolidated(hierarchy.version, path, nodes)));
    match true_ones.keys().chain(stored.keys()).find(|name| stored.get(*name) != true_ones.get(*name)) {
        Some(name) => Err(error!("its consolidated metadata is stale for `{name}`")
            .help("any resume or update by rhain refreshes it")),
        None => Ok(()),
    }
}

/// Opening it finds arrays whose lengths disagree.
fn check_group(hierarchy: &Hierarchy, path: &str, reach: &Reach) -> Result<()> {
    let dataset = cf::decode(hierarchy.open(path)?, hierarchy.store.uri(), reach)?;
    let Some(labels) = combine::time_name(&dataset).and_then(|dim| dataset.labels(&dim)) else { return Ok(()) };
    let times = labels.data.load()?;
    match matches!(times.dtype(), DType::Time(_))
        .then(|| times.cells::<i64>().windows(2).position(|pair| pair[0] >= pair[1]))
        .flatten()
    {
        Some(at) => bail!("its times do not increase: {} is followed by {}", times.get(at), times.get(at + 1)),
        None => Ok(()),
    }
}

impl Verdict {
    fn check_array(
        &mut self,
        hierarchy: &Hierarchy,
        path: &str,
        metadata: &Metadata,
        mut sums: Option<&ArraySums>,
    ) -> Result<()> {
        let store = &hierarchy.store;
        if sums.is_some() && sums.and_then(|sums| sums.after) != seen(&**store, &metadata_key(hierarchy.version, path))?
        {
            log::warn(error!("another program has changed /{path}, so its checksums are not compared"));
            sums = None;
        }
        let array = Arc::new(Array::new(store.clone(), path, metadata.clone())?);
        let check = |position: &Vec<usize>| {
            let (key, bytes) = (array.key(position), store.get(&array.key(position))?);
            let expected = sums.and_then(|sums| sums.objects.get(&key));
            let fault = match (expected, &bytes) {
                (Some(Some(_)), None) => Some(error!("it is missing")),
                (Some(sum), Some(bytes)) if *sum != Some(libdeflater::crc32(bytes)) => {
                    Some(error!("it is not what was written"))
                }
                (_, Some(bytes)) => array.decode_object(bytes).err(),
                (_, None) => None,
            };
            Ok((bytes.is_some(), expected.is_some(), fault.map(|fault| fault.within(format_args!("the chunk {key}")))))
        };
        let counts = array.counts()?;
        budget::reserve(counts.iter().fold(BYTES_PER_CHUNK, |bytes, count| bytes.saturating_mul(*count)))
            .within(|| format!("it has {counts:?} chunks"))?;
        let positions: Vec<Vec<usize>> = chunks::positions(&counts).collect();
        for (present, compared, fault) in
            if store.is_remote() { pool::map_waiting(&positions, check)? } else { pool::map(&positions, check)? }
        {
            (self.chunks, self.compared) =
                (self.chunks + usize::from(present), self.compared + usize::from(present && compared));
            self.faults.extend(fault);
        }
        self.arrays += 1;
        Ok(())
    }
}
