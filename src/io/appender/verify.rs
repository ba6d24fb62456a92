//! Checks a store: its metadata, its time axes, and every chunk against the checksum that it was written with.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::commit::is_unfinished;
use super::{Cube, chunks, documents, tables};
use crate::base::grants::Access;
use crate::base::{Error, Result, Within, bail, budget, error, log, pool, unknown};
use crate::field::{DType, Labelled, combine};
use crate::storage::Store;
use crate::zarr::control::{Checksums, Expected, FORMAT, HEAD, Head, to_json};
use crate::zarr::{Array, Hierarchy, Metadata, Snapshot, json, key};
use crate::{Reach, Uri, cf};

/// About what it takes to hold a chunk's position and its outcome.
const BYTES_PER_CHUNK: usize = 128;

#[derive(Default)]
pub struct Verdict {
    pub arrays: usize,
    /// Of a Parquet product, which has no arrays.
    pub tables: usize,
    pub chunks: usize,
    /// How many of those had a checksum to compare.
    pub compared: usize,
    pub faults: Vec<Error>,
}

/// Of a store, only `group` and what lies below it, which is all for the root.
pub fn verify(uri: &Uri, group: &str, reach: &Reach) -> Result<Verdict> {
    let store = reach.store(uri, Access::Read)?;
    let mut verdict = Verdict::default();
    if is_unfinished(&*store)? {
        verdict.faults.push(
            error!("a write is not finished").help("wait for it, or if it was killed, run the same command again"),
        );
        return Ok(verdict);
    }
    let Some(hierarchy) = crate::hierarchy_at(uri, reach)? else { return tables::verify(&store, reach) };
    let snapshot = hierarchy.snapshot()?;
    let nodes = nodes_of(&hierarchy)?;
    if !nodes.contains_key(group) {
        return Err(unknown("group", group, nodes.iter().filter(|(_, node)| !node.is_array()).map(|(path, _)| path)));
    }
    let below = key(group, "");
    for (path, node) in nodes.iter().filter(|(path, _)| *path == group || path.starts_with(&below)) {
        let checked = match node.is_array() {
            true => verdict.check_array(&snapshot, path, node),
            false => check_copy(&hierarchy, path, &nodes).and_then(|()| check_group(&hierarchy, path, reach)),
        };
        budget::checkpoint()?;
        verdict.faults.extend(checked.within(|| format!("/{path}")).err());
    }
    Ok(verdict)
}

/// Takes the chunks as they are for the right ones, after another program has changed some.
pub fn accept(uri: &Uri, reach: &Reach) -> Result<()> {
    let cube = Cube::open(uri, reach, false)?;
    let (hierarchy, None) = cube.state()? else {
        return Err(error!("a chunk in an Icechunk repository never changes on purpose").help("write its steps again"));
    };
    let store = &hierarchy.store;
    let nodes = nodes_of(&hierarchy)?;
    if nodes.is_empty() {
        bail!("there is no Zarr store at {uri}");
    }
    let earlier = hierarchy.snapshot()?.head;
    let mut head = Head { format: FORMAT, runs: earlier.runs, ..Head::default() };
    for (path, node) in nodes {
        if !node.is_array() {
            head.epochs.insert(path, uuid::Uuid::new_v4().simple().to_string());
            continue;
        }
        let array = Array::new(store.clone(), &path, node.clone())?;
        let mut checksums = Checksums::new(&node, None)?;
        for (position, sum) in each_object(&**store, &array, |_, bytes| Expected::of(bytes))? {
            checksums.set(&position, sum);
        }
        head.checksums.insert(path, checksums);
    }
    cube.claim.iter().try_for_each(|claim| claim.check())?;
    store.put(HEAD, to_json(&head)?.into())?;
    store.flush()?;
    earlier.superseded(&**store)?.iter().try_for_each(|key| store.delete(key))
}

/// The root and all below it.
fn nodes_of(hierarchy: &Hierarchy) -> Result<IndexMap<String, Metadata>> {
    let root = hierarchy.node("")?.map(|root| (String::new(), root));
    Ok(root.into_iter().chain(hierarchy.descendants("")?).collect())
}

/// What `look` makes of each chunk or shard, with its position.
fn each_object<T: Send>(
    store: &dyn Store,
    array: &Array,
    look: impl Fn(&[usize], Option<&[u8]>) -> T + Sync,
) -> Result<Vec<(Vec<usize>, T)>> {
    let counts = array.metadata.counts()?;
    budget::reserve(counts.iter().fold(BYTES_PER_CHUNK, |bytes, count| bytes.saturating_mul(*count)))
        .within(|| format!("it has {counts:?} chunks"))?;
    let positions: Vec<Vec<usize>> = chunks::positions(&counts).collect();
    let one = |position: &Vec<usize>| Ok(look(position, store.get(&array.key(position))?.as_deref()));
    let seen = if store.is_remote() { pool::map_waiting(&positions, one)? } else { pool::map(&positions, one)? };
    Ok(positions.into_iter().zip(seen).collect())
}

/// Whether another program has appended, and left the root's consolidated copy behind.
pub fn is_stale(hierarchy: &Hierarchy) -> Result<bool> {
    let nodes = nodes_of(hierarchy)?;
    Ok(nodes.contains_key("") && check_copy(hierarchy, "", &nodes).is_err())
}

/// A stale consolidated copy hides steps from xarray.
fn check_copy(hierarchy: &Hierarchy, path: &str, nodes: &IndexMap<String, Metadata>) -> Result<()> {
    let Some(copy) = documents::stored_copy(hierarchy, path, &nodes[path])? else { return Ok(()) };
    let shapes = |copy: &serde_json::Value| -> BTreeMap<String, String> {
        let arrays = copy["metadata"].as_object().into_iter().flatten().filter(|(_, node)| node.get("shape").is_some());
        arrays.map(|(name, node)| (name.clone(), json::print(&node["shape"]))).collect()
    };
    let stored = shapes(&copy);
    let true_ones = shapes(&documents::consolidated(hierarchy.version, path, nodes));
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

/// What is found of one chunk or shard.
struct Finding {
    position: Vec<usize>,
    is_present: bool,
    has_checksum: bool,
    fault: Option<Error>,
}

fn check_objects(snapshot: &Snapshot, path: &str, metadata: &Metadata) -> Result<Vec<Finding>> {
    let store = &snapshot.hierarchy.store;
    let array = Array::new(store.clone(), path, metadata.clone())?;
    let recorded = snapshot.head.checksums.get(path);
    let surviving = recorded.map(|sums| sums.surviving(metadata)).transpose()?.flatten();
    if recorded.is_some() && !surviving.as_ref().is_some_and(Checksums::are_exact) {
        let warning = error!("another program has written chunks of /{path}, and those have no checksums");
        log::warn(warning.help("to record them as they are, run `rhain verify --accept`"));
    }
    let checksums = surviving.unwrap_or_default();
    let check = |position: &[usize], bytes: Option<&[u8]>| {
        let decodes = || bytes.map_or(Ok(()), |bytes| array.decode_object(bytes).map(drop));
        let checked = checksums.get(position).check(bytes).and_then(|()| decodes());
        (bytes.is_some(), checked.within(|| format!("the chunk {}", array.key(position))).err())
    };
    let finding = |(position, (is_present, fault)): (Vec<usize>, _)| Finding {
        has_checksum: checksums.get(&position).is_exact(),
        position,
        is_present,
        fault,
    };
    Ok(each_object(&**store, &array, check)?.into_iter().map(finding).collect())
}

pub(super) fn faulty_objects(snapshot: &Snapshot, path: &str, metadata: &Metadata) -> Result<Vec<Vec<usize>>> {
    Ok(check_objects(snapshot, path, metadata)?
        .into_iter()
        .filter(|it| it.fault.is_some())
        .map(|it| it.position)
        .collect())
}

impl Verdict {
    fn check_array(&mut self, snapshot: &Snapshot, path: &str, metadata: &Metadata) -> Result<()> {
        for Finding { is_present, has_checksum, fault, .. } in check_objects(snapshot, path, metadata)? {
            self.chunks += usize::from(is_present);
            self.compared += usize::from(is_present && has_checksum);
            self.faults.extend(fault);
        }
        self.arrays += 1;
        Ok(())
    }
}
