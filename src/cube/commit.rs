//! The transaction. Until its intent is recorded a write can be discarded, and from then on anyone can finish it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::chunks::{self, Object};
use super::claim::Claim;
use super::group::Change;
use super::history::{self, COUNT, Count, FORMAT, Run};
use super::verify::{Checksums, checksums_name, metadata_key};
use super::{Request, control, documents, read_control, to_json};
use crate::base::{Context, Result, budget, error, pool};
use crate::field::time::Time;
use crate::io::storage::{DRAFT_PREFIX, Store};
use crate::io::zarr::{Hierarchy, PENDING, Pending, key, replacement_key};

const DRAFT: &str = "draft.json";
const INTENT: &str = "intent.json";
const STAGED: &str = "staged";

/// A document's checksum, or `None` where there is no document.
type Seen = Option<u32>;

pub fn seen(store: &dyn Store, key: &str) -> Result<Seen> {
    Ok(store.get(key)?.map(|bytes| libdeflater::crc32(&bytes)))
}

/// The chunks that a write puts straight in their places, beyond the shapes that readers see.
#[derive(Serialize, Deserialize)]
struct Draft {
    format: u32,
    /// By the key of each array's document.
    arrays: BTreeMap<String, (Seen, Vec<String>)>,
}

/// What is left to do once a write is decided, in the order of its fields. Each step can be repeated.
#[derive(Default, Serialize, Deserialize)]
struct Intent {
    format: u32,
    /// Tell readers that a group holds a mix of old and new values.
    warnings: Vec<(String, String)>,
    deletes: Vec<String>,
    moves: Vec<(String, String)>,
    /// Give readers all of a group's new metadata at once.
    markers: Vec<(String, String)>,
    /// With what was under each key before.
    documents: Vec<(String, String, Seen)>,
    /// Chunks that the old metadata needs, and the new does not.
    obsolete: Vec<String>,
    records: Vec<(String, String)>,
}

pub struct Transaction<'a> {
    store: &'a dyn Store,
    claim: &'a Claim,
    request: &'a Request,
}

/// Does `work` on each item to the end, whatever interrupts. On object storage, many go at once.
fn each<T: Sync>(store: &dyn Store, items: &[T], work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    if store.is_remote() { pool::map_waiting(items, work).map(drop) } else { items.iter().try_for_each(work) }
}

fn staged_key(nth: usize) -> String {
    control(&format!("{STAGED}/{nth}"))
}

impl Transaction<'_> {
    pub fn run(hierarchy: &Hierarchy, claim: &Claim, request: &Request, changes: &[Change], record: Run) -> Result<()> {
        let store = &*hierarchy.store;
        let decided = Transaction { store, claim, request }.decide(hierarchy, changes, record);
        let is_decided = decided.is_ok();
        let finished =
            decided.and_then(|intent| budget::to_the_end(|| store.flush().and_then(|()| intent.carry_out(store))));
        let Err(failure) = finished else { return Ok(()) };
        // Whether the intent was recorded is for the store to say: an answer may have been lost.
        match claim.check().and_then(|()| recover(store)) {
            Ok(finished) if finished || is_decided => Ok(()),
            Ok(_) => Err(failure),
            Err(_) => {
                Err(failure.help("the store could not be tidied, and nothing is lost: run the same command again"))
            }
        }
    }

    /// Writes all that readers cannot see yet, and last the intent.
    fn decide(&self, hierarchy: &Hierarchy, changes: &[Change], record: Run) -> Result<Intent> {
        let (store, objects) = (self.store, chunks::objects(changes)?);
        let mut intent = Intent { format: FORMAT, ..Intent::default() };
        for (key, text) in documents::of(hierarchy, changes, self.request.layout.consolidate)? {
            intent.documents.push((key.clone(), text, seen(store, &key)?));
        }
        let before =
            |key: &str| intent.documents.iter().find(|document| document.0 == key).and_then(|document| document.2);
        let mut draft = Draft { format: FORMAT, arrays: BTreeMap::new() };
        for object in objects.iter().filter(|object| !object.is_visible()) {
            let document = metadata_key(hierarchy.version, &object.target.path);
            draft.arrays.entry(document).or_insert_with_key(|key| (before(key), Vec::new())).1.push(object.key());
        }
        store.put(&control(DRAFT), to_json(&draft)?.into())?;
        let sums = self.put_objects(&objects)?;

        let mut checksums = Checksums::new(hierarchy.version, changes, &intent.documents);
        for (nth, (object, sum)) in objects.iter().zip(sums).enumerate() {
            checksums.add(&object.target.path, object.key(), sum);
            match sum.filter(|_| object.is_visible()) {
                Some(_) => intent.moves.push((staged_key(nth), object.key())),
                None => intent.deletes.extend(object.is_visible().then(|| object.key())),
            }
        }
        changes.iter().try_for_each(|change| intent.add_group(store, change))?;
        let runs = Count::read(store)? + 1;
        let records = [
            (history::record_name(runs), to_json(&record)?),
            (checksums_name(runs), to_json(&checksums)?),
            (COUNT.to_owned(), to_json(&Count { format: FORMAT, runs })?),
        ];
        intent.records = records.map(|(name, text)| (control(&name), text)).into();

        store.flush()?;
        budget::checkpoint()?;
        self.claim.check()?;
        if !store.create(&control(INTENT), to_json(&intent)?.into())? {
            return Err(error!("another write to this store is not finished"));
        }
        Ok(intent)
    }

    /// Gives each object's checksum, or `None` for one that is left out.
    fn put_objects(&self, objects: &[Object]) -> Result<Vec<Seen>> {
        let deliver = |nth: usize, bytes: Option<Vec<u8>>| {
            self.claim.check()?;
            match (bytes, objects[nth].is_visible()) {
                (Some(bytes), visible) => {
                    self.store.put(&if visible { staged_key(nth) } else { objects[nth].key() }, bytes.into())
                }
                // Another program's failed write may have left something there.
                (None, false) => self.store.delete(&objects[nth].key()),
                (None, true) => Ok(()),
            }
        };
        let workspace = self
            .request
            .staging
            .as_ref()
            .map(|folder| tempfile::tempdir_in(folder).within(|| folder.display()))
            .transpose()?;
        let local = |nth: usize| workspace.as_ref().map(|folder| folder.path().join(nth.to_string()));
        let sums =
            chunks::build(objects, self.request, self.store.is_remote() && workspace.is_none(), |nth, bytes| {
                let sum = bytes.as_deref().map(libdeflater::crc32);
                match local(nth) {
                    Some(path) => {
                        bytes.map_or(Ok(()), |bytes| std::fs::write(&path, bytes)).within(|| path.display())?
                    }
                    None => deliver(nth, bytes)?,
                }
                Ok(sum)
            })?;
        if workspace.is_some() {
            let upload = |nth: usize| deliver(nth, sums[nth].and(local(nth)).map(std::fs::read).transpose()?);
            pool::ordered_waiting(objects.len(), 8, upload, |_, ()| Ok(()))?;
        }
        Ok(sums)
    }
}

impl Intent {
    fn add_group(&mut self, store: &dyn Store, change: &Change) -> Result<()> {
        if change.arrays.is_empty() && change.discarded.is_empty() {
            return Ok(());
        }
        let arrays =
            change.arrays.iter().map(|target| (target.name.to_string(), target.array.metadata.0.clone())).collect();
        (if change.replaces { &mut self.warnings } else { &mut self.markers })
            .push((key(&change.path, PENDING), to_json(&Pending { replaces: change.replaces, arrays })?));
        let written: BTreeSet<&String> =
            self.moves.iter().map(|(_, to)| to).chain(self.documents.iter().map(|document| &document.0)).collect();
        for path in &change.discarded {
            self.deletes.extend(store.list(path)?.into_iter().filter(|key| !written.contains(key)));
        }
        for old in change.arrays.iter().filter_map(|target| target.successor_of.as_ref()) {
            self.obsolete.extend(
                chunks::positions(&old.counts()?)
                    .map(|position| old.key(&position))
                    .filter(|key| !written.contains(key)),
            );
        }
        Ok(())
    }

    fn carry_out(&self, store: &dyn Store) -> Result<()> {
        let (put, delete) = (
            |(key, text): &(String, String)| store.put(key, text.clone().into()),
            |key: &String| store.stat(key)?.map_or(Ok(()), |_| store.delete(key)),
        );
        self.warnings.iter().try_for_each(put)?;
        for (key, _) in self.warnings.iter().filter(|_| !store.is_remote()) {
            let group = key.trim_end_matches(PENDING).trim_end_matches('/');
            store.put(&replacement_key(group), Time::now().to_string().into())?;
        }
        store.flush()?;
        each(store, &self.deletes, delete)?;
        each(store, &self.moves, |(from, to)| store.stat(from)?.map_or(Ok(()), |_| store.rename(from, to)))?;
        store.flush()?;
        self.markers.iter().try_for_each(put)?;
        self.documents.iter().try_for_each(|(key, text, _)| store.put(key, text.clone().into()))?;
        store.flush()?;
        each(store, &self.obsolete, delete)?;
        self.markers.iter().chain(&self.warnings).try_for_each(|(key, _)| store.delete(key))?;
        self.records.iter().try_for_each(put)?;
        store.delete(&control(DRAFT))?;
        store.flush()?;
        store.delete(&control(INTENT))
    }

    /// Finishing on top of another program's later write would undo that.
    fn check_untouched(&self, store: &dyn Store) -> Result<()> {
        for (key, text, before) in &self.documents {
            if ![*before, Some(libdeflater::crc32(text.as_bytes()))].contains(&seen(store, key)?) {
                let help = format!(
                    "check the store with `rhain verify`; to go on with it as it is, remove {} and each {PENDING}",
                    control(INTENT)
                );
                return Err(
                    error!("a killed write cannot be finished, since another program has changed {key}").help(help)
                );
            }
        }
        Ok(())
    }
}

pub fn is_unfinished(store: &dyn Store) -> Result<bool> {
    Ok(store.stat(&control(INTENT))?.is_some())
}

/// Removes what a local store's writer left half written in the folders of `keys`.
fn sweep<'a>(store: &dyn Store, keys: impl Iterator<Item = &'a String>) -> Result<()> {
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
        sweep(store, [control(DRAFT)].iter())?;
        if let Some(intent) = read_control::<Intent>(store, INTENT)? {
            history::check_format(intent.format)?;
            intent.check_untouched(store)?;
            sweep(
                store,
                intent
                    .documents
                    .iter()
                    .map(|document| &document.0)
                    .chain(intent.markers.iter().chain(&intent.warnings).chain(&intent.records).map(|(key, _)| key)),
            )?;
            return intent.carry_out(store).map(|()| true);
        }
        let Some(draft) = read_control::<Draft>(store, DRAFT)? else { return Ok(false) };
        history::check_format(draft.format)?;
        for (document, (before, keys)) in &draft.arrays {
            // If another program has grown the array since, these chunks are now its own.
            if seen(store, document)? == *before {
                sweep(store, keys.iter())?;
                each(store, keys, |key| store.delete(key))?;
            }
        }
        each(store, &store.list(&control(STAGED))?, |key| store.delete(key))?;
        store.delete(&control(DRAFT)).map(|()| false)
    })
}
