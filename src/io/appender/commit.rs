//! The transaction. Until its intent is recorded a write can be discarded, and from then on anyone can finish it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::chunks::{self, Object};
use super::claim::Claim;
use super::group::Change;
use super::history::Run;
use super::{Request, documents};
use crate::base::workspace::Workspace;
use crate::base::{Result, Within, budget, error, pool};
use crate::storage::{DRAFT_PREFIX, Store};
use crate::zarr::control::{self, Checksums, Expected, FORMAT, HEAD, Head, INTENT, Intent, Seen, to_json};
use crate::zarr::{Snapshot, key};

const DRAFT: &str = ".rhain/draft.json";
const STAGED: &str = ".rhain/staged";

fn seen(store: &dyn Store, key: &str) -> Result<Seen> {
    Ok(store.get(key)?.map(|bytes| libdeflater::crc32(&bytes)))
}

/// The chunks that a write puts straight in their places, beyond the shapes that readers see.
#[derive(Serialize, Deserialize)]
struct Draft {
    format: u32,
    /// By the key of each array's document.
    arrays: BTreeMap<String, (Seen, Vec<String>)>,
}

pub struct Transaction<'a> {
    pub snapshot: &'a Snapshot,
    pub claim: &'a Claim,
    pub request: &'a Request,
    pub changes: &'a [Change],
}

/// Does `work` on each item to the end, whatever interrupts. On object storage, many go at once.
fn each<T: Sync>(store: &dyn Store, items: &[T], work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    if store.is_remote() { pool::map_waiting(items, work).map(drop) } else { items.iter().try_for_each(work) }
}

impl Transaction<'_> {
    fn store(&self) -> &dyn Store {
        &*self.snapshot.hierarchy.store
    }

    /// A reader of an earlier intent must not find this write's chunk under a key that it knows.
    fn staged_key(&self, nth: usize) -> String {
        format!("{STAGED}/{}-{nth}", self.snapshot.head.runs + 1)
    }

    pub fn run(&self, record: &Run) -> Result<()> {
        let store = self.store();
        let decided = self.decide(record);
        let is_decided = decided.is_ok();
        let finished =
            decided.and_then(|intent| budget::to_the_end(|| store.flush().and_then(|()| carry_out(&intent, store))));
        let Err(failure) = finished else { return Ok(()) };
        // Whether the intent was recorded is for the store to say: an answer may have been lost.
        match self.claim.check().and_then(|()| recover(store)) {
            Ok(finished) if finished || is_decided => Ok(()),
            Ok(_) => Err(failure),
            Err(_) => {
                Err(failure.help("the store could not be tidied, and nothing is lost: run the same command again"))
            }
        }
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
        store.put(DRAFT, to_json(&draft_of(&objects, &intent))?.into())?;
        let sums = self.put_objects(&objects)?;

        for (nth, object) in objects.iter().enumerate().filter(|(_, object)| object.is_visible()) {
            match sums[nth].is_absent() {
                true => intent.deletes.push(object.key()),
                false => intent.moves.push((self.staged_key(nth), object.key())),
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
    fn put_objects(&self, objects: &[Object]) -> Result<Vec<Expected>> {
        let store = self.store();
        let deliver = |nth: usize, bytes: Option<Vec<u8>>| {
            self.claim.check()?;
            match (bytes, objects[nth].is_visible()) {
                (Some(bytes), true) => store.put(&self.staged_key(nth), bytes.into()),
                (Some(bytes), false) => store.put(&objects[nth].key(), bytes.into()),
                // Another program's failed write may have left something there.
                (None, false) => store.delete(&objects[nth].key()),
                (None, true) => Ok(()),
            }
        };
        let Some(folder) = &self.request.staging else {
            return chunks::build(objects, self.request, store.is_remote(), |nth, bytes| {
                let sum = Expected::of(bytes.as_deref());
                deliver(nth, bytes).map(|()| sum)
            });
        };
        let workspace = Workspace::inside(folder).within(|| folder.display())?;
        let local = |nth: usize| workspace.path().join(nth.to_string());
        let sums = chunks::build(objects, self.request, false, |nth, bytes| {
            bytes.iter().try_for_each(|bytes| std::fs::write(local(nth), bytes)).within(|| folder.display())?;
            Ok(Expected::of(bytes.as_deref()))
        })?;
        let upload =
            |nth: usize| deliver(nth, (!sums[nth].is_absent()).then(|| std::fs::read(local(nth))).transpose()?);
        pool::ordered_waiting(objects.len(), 8, upload, |_, ()| Ok(())).map(|()| sums)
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

fn draft_of(objects: &[Object], intent: &Intent) -> Draft {
    let before: HashMap<&String, Seen> = intent.documents.iter().map(|(key, _, before)| (key, *before)).collect();
    let mut arrays = BTreeMap::new();
    for object in objects.iter().filter(|object| !object.is_visible()) {
        let document = object.target.array.metadata.key(&object.target.path);
        let (_, keys) =
            arrays.entry(document).or_insert_with_key(|key| (before.get(key).copied().flatten(), Vec::new()));
        keys.push(object.key());
    }
    Draft { format: FORMAT, arrays }
}

fn carry_out(intent: &Intent, store: &dyn Store) -> Result<()> {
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
    store.flush()?;
    each(store, &intent.obsolete, delete)?;
    store.delete(DRAFT)?;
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

/// Removes what a local store's writer left half written in the folders of `keys`.
fn sweep<'a>(store: &dyn Store, keys: impl Iterator<Item = &'a str>) -> Result<()> {
    let folders: BTreeSet<&str> = keys.map(|key| key.rsplit_once('/').map_or("", |(folder, _)| folder)).collect();
    for folder in folders.into_iter().filter(|_| !store.is_remote()) {
        store
            .children(folder)?
            .objects
            .iter()
            .filter(|name| name.starts_with(DRAFT_PREFIX))
            .try_for_each(|name| store.delete(&key(folder, name)))?;
    }
    Ok(())
}

/// Finishes a write that was decided, or discards one that was not. Tells whether it finished one.
pub fn recover(store: &dyn Store) -> Result<bool> {
    budget::to_the_end(|| {
        sweep(store, [DRAFT].into_iter())?;
        if let Some(intent) = Intent::read(store)? {
            check_untouched(&intent, store)?;
            let documents = intent.documents.iter().map(|(key, ..)| key.as_str());
            sweep(store, documents.chain(intent.records.iter().map(|(key, _)| key.as_str())))?;
            return carry_out(&intent, store).map(|()| true);
        }
        let Some(draft) = control::read::<Draft>(store, DRAFT)? else { return Ok(false) };
        control::check_format(draft.format)?;
        for (document, (before, keys)) in &draft.arrays {
            // If another program has grown the array since, these chunks are now its own.
            if seen(store, document)? == *before {
                sweep(store, keys.iter().map(String::as_str))?;
                each(store, keys, |key| store.delete(key))?;
            }
        }
        each(store, &store.list(STAGED)?, |key| store.delete(key))?;
        store.delete(DRAFT).map(|()| false)
    })
}
