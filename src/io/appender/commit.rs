//! The transaction. Until its intent is recorded a write can be discarded, and from then on anyone can finish it.

use std::collections::BTreeSet;

use super::chunks::{self, Destination, Object};
use super::claim::Claim;
use super::commission::{Built, Way};
use super::draft::{DRAFT, Draft, Staging, discard, each, seen, sweep};
use super::group::Change;
use super::history::Run;
use super::{Request, documents, prebuilt};
use crate::Reach;
use crate::base::packing::Packed;
use crate::base::workspace::Workspace;
use crate::base::{Result, Within, budget, digest_of, error, pool};
use crate::exec;
use crate::storage::Store;
use crate::zarr::Snapshot;
use crate::zarr::control::{self, Checksums, Expected, FORMAT, HEAD, Head, INTENT, Intent, to_json};

pub struct Transaction<'a> {
    pub snapshot: &'a Snapshot,
    pub reach: &'a Reach,
    pub claim: &'a Claim,
    pub request: &'a Request,
    pub changes: &'a [Change],
}

impl Transaction<'_> {
    fn store(&self) -> &dyn Store {
        &*self.snapshot.hierarchy.store
    }

    pub fn run(&self, record: &Run) -> Result<()> {
        let store = self.store();
        let decided = self.decide(record);
        let is_decided = decided.is_ok();
        let finished =
            decided.and_then(|intent| budget::to_the_end(|| store.flush().and_then(|()| carry_out(&intent, store))));
        let Err(failure) = finished else { return Ok(()) };
        let keeps_draft = exec::spreader().is_some_and(|fleet| fleet.is_worth_resuming());
        // Whether the intent was recorded is for the store to say: an answer may have been lost.
        match self.claim.check().and_then(|()| recover(store, keeps_draft)) {
            Ok(finished) if finished || is_decided => Ok(()),
            Ok(_) => Err(failure),
            Err(_) => {
                Err(failure.help("the store could not be tidied, and nothing is lost: run the same command again"))
            }
        }
    }

    fn draft(&self, objects: &[Object], intent: &Intent) -> Result<Draft> {
        let runs = self.snapshot.head.runs;
        let draft = Draft::of(objects, intent, runs + 1);
        let Some(fleet) = exec::spreader() else { return Ok(draft) };
        let values = exec::identity_of(&chunks::outputs(objects)?, &*fleet)?;
        Ok(draft.for_workers(values.map(|values| digest_of(&(values, chunks::terms(objects, self.request), runs)))))
    }

    /// Writes all that readers cannot see yet, and last the intent.
    fn decide(&self, record: &Run) -> Result<Intent> {
        let store = self.store();
        let objects = chunks::objects(self.changes)?;
        let published = documents::of(&self.snapshot.hierarchy, self.changes, self.request.layout.consolidate)?;
        let mut intent = Intent { format: FORMAT, closing: published.closing, ..Intent::default() };
        for (key, text) in published.documents {
            intent.documents.push((key.clone(), text, seen(store, &key)?));
        }
        let draft = self.draft(&objects, &intent)?.begin(store)?;
        let sums = self.put_objects(&objects, &draft.staging)?;
        draft.dismiss_workers(store)?;
        // A disk's scratch space may be purged, and a resumed write is old. Elsewhere, this would double the requests.
        if exec::spreader().is_some_and(|fleet| fleet.is_resuming() || !store.is_remote()) {
            self.check_present(&objects, &sums, &draft.staging)?;
        }

        for (nth, object) in objects.iter().enumerate().filter(|(_, object)| object.is_visible()) {
            match sums[nth].is_absent() {
                true => intent.deletes.push(object.key()),
                false => intent.moves.push((draft.staging.key_for(object.key(), true), object.key())),
            }
        }
        self.add_leftovers(&mut intent)?;
        let head = self.next_head(&objects, &sums)?;
        intent.records = vec![(control::record_key(head.runs), to_json(record)?), (HEAD.to_owned(), to_json(&head)?)];

        store.flush()?;
        budget::checkpoint()?;
        self.claim.check()?;
        if !store.create(INTENT, to_json(&intent)?.into())? {
            return Err(error!("another write to this store is not finished"));
        }
        Ok(intent)
    }

    /// Gives each object's checksum.
    fn put_objects(&self, objects: &[Object], staging: &Staging) -> Result<Vec<Expected>> {
        let (store, reach) = (self.store(), self.reach);
        let deliver = |nth: usize, bytes: Option<Vec<u8>>| {
            self.claim.check()?;
            match (bytes, objects[nth].is_visible()) {
                (Some(bytes), is_visible) => store.put(&staging.key_for(objects[nth].key(), is_visible), bytes.into()),
                // Another program's failed write may have left something there.
                (None, false) => store.delete(&objects[nth].key()),
                (None, true) => Ok(()),
            }
        };
        let Some(folder) = &self.request.staging else {
            let destination = Destination { store, reach, way: Way::Place(staging.clone()) };
            return prebuilt::build(objects, self.request, destination, |nth, built| {
                let sum = built.sum();
                let Built::Here(bytes) = built else { return self.claim.check().map(|()| sum) };
                deliver(nth, bytes.map(Packed::into_vec)).map(|()| sum)
            });
        };
        let workspace = Workspace::inside(folder).within(|| folder.display())?;
        let local = |nth: usize| workspace.path().join(nth.to_string());
        let destination = Destination { store, reach, way: Way::SendBack };
        let sums = prebuilt::build(objects, self.request, destination, |nth, built| {
            if let Built::Here(Some(bytes)) = &built {
                std::fs::write(local(nth), &bytes.0).within(|| folder.display())?;
            }
            Ok(built.sum())
        })?;
        let upload =
            |nth: usize| deliver(nth, (!sums[nth].is_absent()).then(|| std::fs::read(local(nth))).transpose()?);
        pool::ordered_waiting(objects.len(), 8, upload, |_, ()| Ok(())).map(|()| sums)
    }

    fn check_present(&self, objects: &[Object], sums: &[Expected], staging: &Staging) -> Result<()> {
        let stored = Vec::from_iter(objects.iter().zip(sums).filter(|(_, sum)| !sum.is_absent()));
        each(self.store(), &stored, |(object, _)| {
            let key = staging.key_for(object.key(), object.is_visible());
            let gone = || error!("{} was written, and has gone", self.store().uri().join(&key));
            self.store().stat(&key)?.map(drop).ok_or_else(|| gone().help("run the same command again"))
        })
    }

    /// Adds what the store holds now, and will not need.
    fn add_leftovers(&self, intent: &mut Intent) -> Result<()> {
        let moved = intent.moves.iter().map(|(_, to)| to);
        let written: BTreeSet<&String> = moved.chain(intent.documents.iter().map(|document| &document.0)).collect();
        for change in self.changes {
            for path in &change.discarded {
                intent.deletes.extend(self.store().list(path)?.into_iter().filter(|key| !written.contains(key)));
            }
            for target in &change.arrays {
                intent.obsolete.extend(target.obsolete_keys()?.into_iter().filter(|key| !written.contains(key)));
            }
        }
        intent.obsolete.extend(self.snapshot.head.superseded(self.store())?);
        Ok(())
    }

    pub(super) fn next_head(&self, objects: &[Object], sums: &[Expected]) -> Result<Head> {
        let mut head = Head { format: FORMAT, runs: self.snapshot.head.runs + 1, ..self.snapshot.head.clone() };
        for change in self.changes.iter().filter(|change| !change.is_idle()) {
            if change.replaces || change.metadata.is_some() || !head.epochs.contains_key(&change.path) {
                head.epochs.insert(change.path.clone(), uuid::Uuid::new_v4().simple().to_string());
            }
            change.discarded.iter().for_each(|path| drop(head.checksums.remove(path)));
            for target in &change.arrays {
                let earlier = match (head.checksums.get(&target.path), target.continued()) {
                    (Some(sums), Some(stored)) => sums.surviving(&stored.metadata)?,
                    _ => None,
                };
                head.checksums.insert(target.path.clone(), Checksums::new(&target.array.metadata, earlier.as_ref())?);
            }
        }
        for (object, sum) in objects.iter().zip(sums) {
            head.checksums.get_mut(&object.target.path).into_iter().for_each(|sums| sums.set(&object.position, *sum));
        }
        Ok(head)
    }
}

pub fn carry_out(intent: &Intent, store: &dyn Store) -> Result<()> {
    let put = |key: &String, text: &String| store.put(key, text.clone().into());
    let delete = |key: &String| store.stat(key)?.map_or(Ok(()), |_| store.delete(key));
    intent.records.iter().try_for_each(|(key, text)| put(key, text))?;
    if !intent.closing.is_empty() {
        intent
            .closing
            .iter()
            .try_for_each(|(key, text)| text.as_ref().map_or_else(|| delete(key), |text| put(key, text)))?;
        store.flush()?;
    }
    each(store, &intent.deletes, delete)?;
    each(store, &intent.moves, |(from, to)| store.stat(from)?.map_or(Ok(()), |_| store.rename(from, to)))?;
    store.flush()?;
    intent.documents.iter().try_for_each(|(key, text, _)| put(key, text))?;
    store.delete(DRAFT)?;
    store.flush()?;
    each(store, &intent.obsolete, delete)?;
    store.flush()?;
    store.delete(INTENT)
}

/// Finishing on top of another program's later write would undo that.
fn check_untouched(intent: &Intent, store: &dyn Store) -> Result<()> {
    let sum = |text: &String| libdeflater::crc32(text.as_bytes());
    for (key, text, before) in &intent.documents {
        let closed = intent.closing.iter().filter(|(own, _)| own == key).map(|(_, text)| text.as_ref().map(sum));
        let found = seen(store, key)?;
        if !closed.chain([*before, Some(sum(text))]).any(|ours| ours == found) {
            let error = error!("a killed write cannot be finished, since another program has changed {key}");
            return Err(
                error.help(format_args!("to go on with the store as it is, remove {INTENT}, and run `rhain verify`"))
            );
        }
    }
    Ok(())
}

pub fn is_unfinished(store: &dyn Store) -> Result<bool> {
    Ok(store.stat(INTENT)?.is_some())
}

/// Finishes a write that was decided, and tells whether there was one. One that was not is discarded, unless it
/// `keeps_draft` for a fleet to go on with.
pub fn recover(store: &dyn Store, keeps_draft: bool) -> Result<bool> {
    budget::to_the_end(|| {
        sweep(store, [DRAFT].into_iter())?;
        let Some(intent) = Intent::read(store)? else {
            return if keeps_draft { Ok(false) } else { discard(store).map(|()| false) };
        };
        check_untouched(&intent, store)?;
        let documents = intent.documents.iter().map(|(key, ..)| key.as_str());
        sweep(store, documents.chain(intent.records.iter().map(|(key, _)| key.as_str())))?;
        carry_out(&intent, store).map(|()| true)
    })
}
