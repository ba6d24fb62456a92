//! A write to an Icechunk repository: the same changes, as one commit.

use parking_lot::Mutex;

use super::chunks::Destination;
use super::commission::{Built, Way};
use super::commit::Transaction;
use super::history::Run;
use super::{chunks, documents, prebuilt};
use crate::base::{Result, budget};
use crate::repository::{State, Stored};
use crate::zarr::control::to_json;

fn message_of(record: &Run) -> String {
    let ranges = record.groups.values().filter_map(|written| written.time_range.as_ref());
    let ranges: String = ranges.map(|[first, last]| format!(", {first} to {last}")).collect();
    format!("rhain {}{ranges}", record.plugin)
}

impl Transaction<'_> {
    /// `state` is that on which the changes were planned.
    pub fn commit_to(&self, state: &State, record: &Run) -> Result<()> {
        let objects = chunks::objects(self.changes)?;
        let stored = Mutex::new(std::collections::HashMap::new());
        let store = &**state.store();
        let prepare = || -> Result<_> {
            let way = Way::Deposit(uuid::Uuid::new_v4().to_string());
            let destination = Destination { store, reach: self.reach, way };
            let sums = prebuilt::build(&objects, self.request, destination, |nth, built| {
                let sum = built.sum();
                let chunk = match built {
                    Built::Here(Some(bytes)) => Stored::put(store, bytes.into_vec())?,
                    Built::Deposited(_, chunk) => chunk,
                    _ => return Ok(sum),
                };
                stored.lock().insert(nth, chunk);
                Ok(sum)
            })?;
            let mut draft = state.draft()?;
            for change in self.changes {
                change.discarded.iter().try_for_each(|path| draft.remove_array(path))?;
                for target in &change.arrays {
                    target.obsolete()?.iter().try_for_each(|position| draft.set_chunk(&target.path, position, None))?;
                }
            }
            // A repository needs no consolidated copy, and wants each group before what is in it.
            let published = documents::of(&self.snapshot.hierarchy, self.changes, Some(false))?;
            for (key, text) in published.documents.into_iter().rev() {
                draft.set_node(key.trim_end_matches("zarr.json").trim_end_matches('/'), text)?;
            }
            for (nth, object) in objects.iter().enumerate() {
                draft.set_chunk(&object.target.path, &object.position, stored.lock().get(&nth))?;
            }
            budget::checkpoint().and_then(|()| self.claim.check())?;
            Ok((draft, self.next_head(&objects, &sums)?))
        };
        // A chunk that cannot be removed does no harm, and Icechunk's collection of garbage takes it.
        let tidy =
            |_: &_| drop(budget::to_the_end(|| stored.lock().values().try_for_each(|chunk| chunk.discard(store))));
        let (draft, head) = prepare().inspect_err(tidy)?;
        budget::to_the_end(|| draft.commit(&message_of(record), &head, to_json(record)?))
    }
}
