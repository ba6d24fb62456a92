//! The appender against a simple model, with a failure at every write.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Content, Cube, Mode, Part, Provenance, Request, StoreLayout};
use crate::array::time::{Calendar, HOUR};
use crate::base::grants::Access;
use crate::base::{Result, bail};
use crate::field::{Dataset, Values, Variable};
use crate::storage::{Children, Condition, Stat, Store, Version};
use crate::zarr::control;
use crate::{OpenOptions, Reach, Uri};

/// Each step's time in microseconds, and the value of its cells.
type Model = BTreeMap<i64, i64>;
const GROUPS: [&str; 2] = ["a", "b/c"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// One write fails.
    Refused,
    /// One write happens, and is reported as failed.
    AnswerLost,
    /// A write fails, and so do all later ones, as if the process had been killed.
    Death,
}

struct Faulty {
    inner: Arc<dyn Store>,
    fault: Fault,
    at: usize,
    writes: AtomicUsize,
}

impl Faulty {
    fn writing<T>(&self, write: impl FnOnce() -> Result<T>) -> Result<T> {
        match (self.writes.fetch_add(1, Ordering::Relaxed), self.fault) {
            (nth, Fault::Death) if nth >= self.at => bail!("injected"),
            (nth, Fault::Refused) if nth == self.at => bail!("injected"),
            (nth, Fault::AnswerLost) if nth == self.at => write().and_then(|_| bail!("injected")),
            _ => write(),
        }
    }
}

impl Store for Faulty {
    fn uri(&self) -> &Uri {
        self.inner.uri()
    }
    fn stat(&self, key: &str) -> Result<Option<Stat>> {
        self.inner.stat(key)
    }
    fn get_versioned(&self, key: &str) -> Result<Option<(Bytes, Stat)>> {
        self.inner.get_versioned(key)
    }
    fn get_ranges(&self, key: &str, ranges: &[Range<u64>]) -> Result<Option<Vec<Bytes>>> {
        self.inner.get_ranges(key, ranges)
    }
    fn put_if(&self, key: &str, bytes: Bytes, condition: Condition) -> Result<Option<Version>> {
        self.writing(|| self.inner.put_if(key, bytes, condition))
    }
    fn delete(&self, key: &str) -> Result<()> {
        self.writing(|| self.inner.delete(key))
    }
    fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.writing(|| self.inner.rename(from, to))
    }
    fn children(&self, prefix: &str) -> Result<Children> {
        self.inner.children(prefix)
    }
    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.inner.list(prefix)
    }
    /// No power is cut here, and syncing would take most of the time.
    fn flush(&self) -> Result<()> {
        self.writing(|| Ok(()))
    }
}

fn store_at(folder: &Path, fault: Fault, at: usize) -> Arc<Faulty> {
    let inner = Reach::default().store(&folder.join("cube.zarr").into(), Access::Write).unwrap();
    Arc::new(Faulty { inner, fault, at, writes: AtomicUsize::new(0) })
}

fn sound(folder: &Path) -> Arc<Faulty> {
    store_at(folder, Fault::Refused, usize::MAX)
}

/// A value of 0 makes a chunk that is all fill.
fn part(steps: &[(i64, i64)]) -> Part {
    let times = Variable::along(
        &"time".into(),
        Values::times(&[steps.len()], steps.iter().map(|step| step.0).collect(), Calendar::Standard),
    );
    let cells = Values::new(&[steps.len(), 3], steps.iter().flat_map(|step| [step.1; 3]).collect());
    let variables = [("v".into(), Variable::new(["time".into(), "x".into()], cells).unwrap())];
    Part {
        name: "a part".to_owned(),
        dataset: Dataset::new(variables.into(), [("time".into(), times.unwrap())].into(), Arc::default()).unwrap(),
        inputs: Vec::new(),
    }
}

fn write(store: Arc<Faulty>, mode: Mode, steps: &Model, sharded: bool) -> Result<()> {
    let steps: Vec<(i64, i64)> = steps.iter().rev().map(|(time, value)| (*time, *value)).collect();
    let contents = GROUPS.map(|group| Content {
        group: group.to_owned(),
        dim: Some("time".to_owned()),
        parts: steps.chunks(2).map(part).collect(),
    });
    let layout = StoreLayout {
        chunks: [("time".to_owned(), 2), ("x".to_owned(), 2)].into(),
        shards: sharded.then(|| [("time".to_owned(), 4)].into()),
        ..StoreLayout::default()
    };
    let mut provenance = Provenance::of("test");
    provenance.run.command = Some(format!("{mode:?}"));
    Cube::on(store, &Reach::default(), false)?
        .write(&Request { mode, layout, ..Request::default() }, &contents, &provenance)
        .map(drop)
}

/// A copy of the store, with or without rhain's control files.
fn copy_of(folder: &Path, keeps_control: bool) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    for (key, bytes) in files(folder).into_iter().filter(|(key, _)| keeps_control || !key.starts_with(".rhain/")) {
        let path = copy.path().join("cube.zarr").join(key);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    copy
}

/// rhain sees the `new` state, or the `old` unless the write `is_decided`. A reader that knows nothing of the control
/// files sees either, or cannot open the group.
fn assert_seen_as(folder: &Path, [old, new]: [&Model; 2], is_decided: bool, place: &str) {
    let plain = copy_of(folder, false);
    for group in GROUPS {
        let seen = read(folder, group).unwrap_or_else(|failure| panic!("{place}: {failure}"));
        assert!(seen == *new || seen == *old && !is_decided, "{place}: {seen:?}");
        if let Ok(seen) = read(plain.path(), group) {
            assert!([old, new, &Model::new()].contains(&&seen), "{place}, to another program: {seen:?}");
        }
    }
}

/// What rhain's reader sees in a group.
fn read(folder: &Path, group: &str) -> Result<Model> {
    let store = control::decided(&(sound(folder) as Arc<dyn Store>))?;
    if store.stat("zarr.json")?.is_none() || store.stat(&format!("{group}/zarr.json"))?.is_none() {
        return Ok(Model::new());
    }
    let dataset = crate::open(
        &folder.join("cube.zarr").into(),
        &OpenOptions { group: Some(group.to_owned()), ..OpenOptions::default() },
    )?;
    let times = dataset.field("time")?.values()?;
    let cells = dataset.field("v")?.values()?;
    assert!(times.cells::<i64>().is_sorted_by(|a, b| a < b));
    assert!(cells.cells::<i64>().chunks(3).all(|step| step == [step[0]; 3]));
    Ok(times.cells::<i64>().iter().copied().zip(cells.cells::<i64>().iter().copied().step_by(3)).collect())
}

fn files(folder: &Path) -> BTreeMap<String, Bytes> {
    let store = sound(folder);
    store.list("").unwrap().into_iter().map(|key| (key.clone(), store.get(&key).unwrap().unwrap())).collect()
}

fn assert_holds(folder: &Path, expected: &Model) {
    GROUPS.into_iter().for_each(|group| assert_eq!(&read(folder, group).unwrap(), expected));
    if !expected.is_empty() {
        let verdict = super::verify(&folder.join("cube.zarr").into(), "", &Reach::default()).unwrap();
        assert!(verdict.faults.is_empty() && verdict.compared == verdict.chunks, "{:?}", verdict.faults);
        let is_plain = |key: &&String| !key.starts_with(".rhain/") && !key.ends_with("zarr.json");
        assert_eq!(files(folder).keys().filter(is_plain).count(), verdict.chunks, "something was left behind");
    }
}

/// What a write makes of `stored`, or `None` if it is refused.
fn model(stored: &Model, mode: Mode, given: &Model) -> Option<Model> {
    let is_late =
        |time: &i64| !stored.contains_key(time) && stored.last_key_value().is_some_and(|(last, _)| time < last);
    let merged = |first: &Model, second: &Model| first.clone().into_iter().chain(second.clone()).collect();
    match mode {
        Mode::Overwrite => Some(given.clone()),
        Mode::Update => Some(merged(stored, given)),
        _ if given.keys().any(is_late) => None,
        Mode::Create if !stored.is_empty() => None,
        Mode::Append if given.keys().any(|time| stored.contains_key(time)) => None,
        Mode::Resume => Some(merged(given, stored)),
        _ => Some(merged(stored, given)),
    }
}

fn hours(steps: &[(i64, i64)]) -> Model {
    steps.iter().map(|(hour, value)| (hour * HOUR, *value)).collect()
}

/// Every kind of write: what is stored, the mode, what is given, and whether the store has shards.
fn scenarios() -> Vec<(Model, Mode, Model, bool)> {
    let start = hours(&[(0, 1), (2, 2), (3, 3)]);
    vec![
        (Model::new(), Mode::Create, start.clone(), false),
        (start.clone(), Mode::Resume, hours(&[(3, 9), (4, 4), (5, 5)]), false),
        (start.clone(), Mode::Append, hours(&[(4, 4), (5, 5)]), true),
        // This step needs finer units, so the whole axis is encoded again.
        (start.clone(), Mode::Append, [(4 * HOUR + 1, 4)].into(), false),
        (start.clone(), Mode::Force, hours(&[(0, 0), (2, 0), (4, 4)]), false),
        (start.clone(), Mode::Update, hours(&[(1, 7), (3, 8)]), false),
        (start.clone(), Mode::Update, hours(&[(1, 7)]), true),
        (start, Mode::Overwrite, hours(&[(9, 9)]), false),
    ]
}

/// Has `try_with` write to a copy of the store, with a fault at each of its writes in turn.
fn at_each_write(folder: &Path, fault: Fault, mut try_with: impl FnMut(&Path, Arc<Faulty>, usize)) {
    for at in 0.. {
        let copy = copy_of(folder, true);
        let store = store_at(copy.path(), fault, at);
        try_with(copy.path(), store.clone(), at);
        if store.writes.load(Ordering::Relaxed) <= at {
            return;
        }
    }
}

fn holding(steps: &Model, sharded: bool) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    if !steps.is_empty() {
        write(sound(folder.path()), Mode::Create, steps, sharded).unwrap();
    }
    folder
}

#[test]
fn a_failure_at_any_write_loses_nothing_and_a_rerun_succeeds() {
    for (old, mode, given, sharded) in scenarios() {
        let start = holding(&old, sharded);
        let new = model(&old, mode, &given).unwrap();
        for fault in [Fault::Refused, Fault::AnswerLost, Fault::Death] {
            let mut failures = 0;
            at_each_write(start.path(), fault, |folder, store, at| {
                let place = format!("{mode:?}, {fault:?} at {at}");
                let outcome = write(store, mode, &given, sharded);
                failures += usize::from(outcome.is_err());
                if outcome.is_err() && fault != Fault::Death && read(folder, GROUPS[0]).unwrap() != new {
                    assert_eq!(files(folder), files(start.path()), "{place}");
                }
                assert_seen_as(folder, [&old, &new], outcome.is_ok(), &place);
                write(sound(folder), mode, &given, sharded).unwrap_or_else(|failure| panic!("{place}: {failure}"));
                assert_holds(folder, &new);
            });
            assert!(failures > 5, "{mode:?}, {fault:?}");
        }
    }
}

#[test]
fn a_different_write_after_a_kill_stores_its_own_values_or_is_refused() {
    for (old, mode, given, sharded) in scenarios() {
        let other: Model = given.iter().map(|(time, value)| (*time, value + 50)).collect();
        at_each_write(holding(&old, sharded).path(), Fault::Death, |folder, store, at| {
            drop(write(store, mode, &given, sharded));
            let left = read(folder, GROUPS[0]).unwrap();
            let expected = model(&left, mode, &other);
            assert_eq!(write(sound(folder), mode, &other, sharded).is_ok(), expected.is_some(), "{mode:?} at {at}");
            assert_holds(folder, &expected.unwrap_or(left));
        });
    }
}

#[test]
fn a_rerun_may_be_killed_too() {
    for (old, mode, given, sharded) in scenarios() {
        let new = model(&old, mode, &given).unwrap();
        // Once before the write is decided, and once just after.
        let mut is_tried = [false; 2];
        at_each_write(holding(&old, sharded).path(), Fault::Death, |killed, store, first| {
            drop(write(store, mode, &given, sharded));
            let is_decided = killed.join("cube.zarr").join(control::INTENT).exists();
            if first < 6 || std::mem::replace(&mut is_tried[usize::from(is_decided)], true) {
                return;
            }
            at_each_write(killed, Fault::Death, |folder, store, second| {
                let place = format!("{mode:?} at {first} and {second}");
                drop(write(store, mode, &given, sharded));
                assert_seen_as(folder, [&old, &new], is_decided, &place);
                write(sound(folder), mode, &given, sharded).unwrap_or_else(|failure| panic!("{place}: {failure}"));
                assert_holds(folder, &new);
            });
        });
        assert_eq!(is_tried, [true; 2]);
    }
}

#[test]
fn a_second_writer_is_refused_until_the_first_is_gone() {
    let folder = tempfile::tempdir().unwrap();
    let first = Cube::on(sound(folder.path()), &Reach::default(), false).unwrap();
    assert!(
        write(sound(folder.path()), Mode::Create, &hours(&[(0, 1)]), false)
            .unwrap_err()
            .to_string()
            .contains("another writer")
    );
    drop(first);
    write(sound(folder.path()), Mode::Create, &hours(&[(0, 1)]), false).unwrap();
}

#[test]
fn an_append_writes_as_little_to_a_long_store_as_to_a_short_one() {
    let writes = |steps: i64| {
        let (folder, store) = (tempfile::tempdir().unwrap(), |folder: &Path, steps: &[(i64, i64)]| {
            let store = sound(folder);
            let content = Content { group: String::new(), dim: Some("time".to_owned()), parts: vec![part(steps)] };
            let cube = Cube::on(store.clone(), &Reach::default(), false).unwrap();
            cube.write(&Request { mode: Mode::Append, ..Request::default() }, &[content], &Provenance::of("test"))
                .unwrap();
            store.writes.load(Ordering::Relaxed)
        });
        store(folder.path(), &(0..steps).map(|hour| (hour * HOUR, 1)).collect::<Vec<_>>());
        store(folder.path(), &[(steps * HOUR, 2)])
    };
    assert_eq!(writes(100), writes(100_000));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_sequence_of_writes_follows_the_model(
        sharded: bool,
        writes in prop::collection::vec((0..8usize, prop::collection::btree_map(0..9i64, 0..3i64, 1..5)), 1..8),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let mut stored = Model::new();
        for (nth, (mode, steps)) in writes.into_iter().enumerate() {
            let mode = [Mode::Create, Mode::Append, Mode::Resume, Mode::Resume, Mode::Force, Mode::Force, Mode::Update, Mode::Overwrite][mode];
            let given = steps.into_iter().map(|(hour, value)| ((hour + 2 * nth as i64) * HOUR, value)).collect();
            let expected = model(&stored, mode, &given);
            let before = files(folder.path());
            let is_written = write(sound(folder.path()), mode, &given, sharded).is_ok();
            // A rerun of a write that is stored succeeds, and changes nothing.
            let may_be_rerun = given.iter().all(|(time, value)| stored.get(time) == Some(value));
            prop_assert!(is_written == expected.is_some() || is_written && may_be_rerun);
            prop_assert!(expected.is_some() || files(folder.path()) == before);
            stored = expected.unwrap_or(stored);
            assert_holds(folder.path(), &stored);
        }
    }
}
