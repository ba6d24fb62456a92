//! The migration from format 1, which kept a file of checksums for each run, and marked groups during a write.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{CONTROL, Checksums, Expected, read};
use crate::base::{Result, pool};
use crate::storage::Store;

#[derive(Deserialize)]
struct Written {
    /// The CRC-32 of the array's document before the run, unless the run made the array anew, and after it.
    before: Option<u32>,
    after: Option<u32>,
    /// By key. `None` is an object that was left out.
    objects: BTreeMap<String, Option<u32>>,
}

/// The part of an intent that is no longer written.
#[derive(Deserialize)]
pub struct Markers {
    warnings: Vec<(String, String)>,
    markers: Vec<(String, String)>,
}

impl Markers {
    pub fn keys(self) -> impl Iterator<Item = String> {
        self.warnings.into_iter().chain(self.markers).map(|(key, _)| key)
    }
}

pub fn checksums(store: &dyn Store, runs: usize) -> Result<BTreeMap<String, Checksums>> {
    let of_run =
        |nth: usize| read::<BTreeMap<String, Written>>(store, &format!("{CONTROL}/checksums/{:06}.json", nth + 1));
    let mut all = BTreeMap::<String, Written>::new();
    pool::ordered_waiting(runs, if store.is_remote() { 32 } else { 1 }, of_run, |_, arrays| {
        for (path, mut written) in arrays.unwrap_or_default() {
            // Where another program wrote to an array in between, earlier sums no longer count.
            if let Some(mut earlier) = all.remove(&path).filter(|earlier| earlier.after == written.before) {
                earlier.objects.extend(written.objects);
                written.objects = earlier.objects;
            }
            all.insert(path, written);
        }
        Ok(())
    })?;
    all.into_iter().map(|(path, written)| by_position(&path, &written).map(|sums| (path, sums))).collect()
}

fn by_position(path: &str, written: &Written) -> Result<Checksums> {
    let position = |key: &str| -> Vec<usize> {
        key.strip_prefix(path).unwrap_or_default().split(['/', '.']).filter_map(|part| part.parse().ok()).collect()
    };
    let mut counts = Vec::new();
    for at in written.objects.keys().map(|key| position(key)) {
        counts.resize(at.len(), 0);
        counts.iter_mut().zip(at).for_each(|(count, at)| *count = at.saturating_add(1).max(*count));
    }
    let mut checksums = Checksums::unknown(counts)?;
    checksums.document = written.after.unwrap_or_default();
    written.objects.iter().for_each(|(key, sum)| checksums.set(&position(key), Expected::of_sum(*sum)));
    Ok(checksums)
}

pub fn superseded(store: &dyn Store) -> Result<Vec<String>> {
    Ok([store.list(&format!("{CONTROL}/checksums"))?, store.list(&format!("{CONTROL}/replaced"))?].concat())
}
