//! The store's record of each run: what wrote it, and which input gave which steps.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::tables::TableChange;
use super::window::Window;
use super::{Content, Outcome};
use crate::array::time::{SECOND, Time};
use crate::base::recipe::{Recipe, WaysOn};
use crate::base::{Result, log, pool};
use crate::storage::{Fingerprints, Store};
use crate::zarr::control::{self, Count, record_key, to_json};

/// For a group that another recipe made.
pub const WAYS_ON: WaysOn = WaysOn {
    redo: "give every input, with --option update=true --option force_reingest=true",
    accept: "add --option accept_changes=true once",
};

/// All records up to some run in one file, so that the requests of a night do not grow with the store's age.
const CONDENSED: &str = ".rhain/runs.json";
const CONDENSE_EVERY: usize = 16;

/// Steps, as `[first, distance, count]`. Times are in microseconds since 1970.
pub type Stretches = Vec<[i64; 3]>;

/// By dimension, its first position and its end. Any other dimension is whole.
pub type Region = BTreeMap<String, [usize; 2]>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub source: String,
    /// Changes with the content. A record has it only if the store then held all that the input gave.
    pub fingerprint: Option<String>,
    /// The other files that scripts read for it.
    #[serde(default, skip_serializing_if = "Fingerprints::is_empty")]
    pub also: Fingerprints,
    /// By group, the steps that it gave.
    #[serde(default)]
    pub steps: IndexMap<String, Stretches>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub started: String,
    pub plugin: String,
    pub product: Option<String>,
    /// SHA-256 of the plugin's scripts.
    pub script_hash: Option<String>,
    /// The scripts and options that its groups are made by, from this run on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipe: Option<Recipe>,
    /// A digest that a rerun has too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Of a run on a fleet: a digest of how its values were computed, and from what.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    /// Of a run on a fleet: a digest of the command that it was part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spread: Option<String>,
    /// The name of the claim under which it wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
    /// What the plugin's `slice_meta` gave.
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub slice: serde_json::Value,
    pub groups: IndexMap<String, Written>,
    pub inputs: Vec<Input>,
    /// Of a deletion: by source, the SHA-256 of each local input that gave what it took out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub deleted_inputs: BTreeMap<String, String>,
    /// Only the runs of a Parquet product have this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tables: Option<TableChange>,
}

/// A part of the grid that an input has filled at some steps, or no longer fills.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tile {
    /// Empty for what a step held before it got any tile.
    pub source: String,
    pub region: Region,
    pub steps: Stretches,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_withdrawn: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Written {
    pub steps: usize,
    /// The first and last of them.
    pub time_range: Option<[String; 2]>,
    /// Which they are. A dataset that is stored as it is, and format 1, do not say.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Stretches,
    /// The steps that it has taken out, or kept out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed: Stretches,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiles: Vec<Tile>,
}

/// What a run knows of itself before it writes.
#[derive(Clone)]
pub struct Provenance {
    /// Its `inputs` are all that parts refer to.
    pub run: Run,
    /// By group.
    pub past: HashMap<String, Past>,
    /// Whether the run is recorded even if it changes no value.
    pub is_news: bool,
    /// Whether what it writes was made from the store itself.
    pub reads_target: bool,
}

/// Where a group's stored steps came from, and what the run is to do with them.
#[derive(Clone, Default)]
pub struct Past {
    /// By step, the input that gave it and still stands. No other input may contradict it.
    pub standing: HashMap<i64, String>,
    /// The steps that any input which still stands has given.
    pub vouched: HashSet<i64>,
    pub deliveries: Vec<Delivery>,
    pub old_steps: OldSteps,
    /// The steps that unchanged inputs give again, to show that the recipe is still the one that format 1 did not record.
    pub witnessed: HashSet<i64>,
    /// Whether another recipe makes all of it again, so that nothing of its form need stay.
    pub is_redone: bool,
    /// The steps to take out.
    pub deleted: HashSet<i64>,
    /// Those that earlier runs have taken out. In any mode, they may come back to their places.
    pub vacated: HashSet<i64>,
    pub window: Option<Window>,
    /// Whether a step that two inputs disagree on is passed over.
    pub skips_conflicts: bool,
    /// If its steps are put together from tiles, what has changed among those. Such steps replace stored ones in any mode.
    pub tiles: Vec<Tile>,
}

/// What becomes of the steps that an input no longer has, where it is unclear why.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum OldSteps {
    #[default]
    Ask,
    Keep,
    Drop,
}

/// What one of this run's inputs gave when it last came.
#[derive(Clone)]
pub struct Delivery {
    pub input: usize,
    /// Sorted.
    pub steps: Vec<i64>,
    /// Those of them that no other input has given since.
    pub own: HashSet<i64>,
    /// Whether the store also has steps from times before that, as it has of a file such as `latest.nc`.
    pub has_rolled: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Condensed {
    count: usize,
    runs: Vec<Run>,
}

/// The runs that wrote a store, oldest first.
pub fn runs(store: &Arc<dyn Store>) -> Result<Vec<Run>> {
    runs_in(store, &**store).map(|all| all.runs)
}

/// `folder` is where the files of `store` lie. It differs from it in a repository.
fn runs_in(store: &Arc<dyn Store>, folder: &dyn Store) -> Result<Condensed> {
    let store = control::decided(store)?;
    let count = Count::read(&*store)?.runs;
    let read = |number: &usize| control::read::<Run>(&*store, &record_key(*number));
    // It only saves reading the records, so one that is damaged or of another history is left aside.
    let found = (count >= CONDENSE_EVERY).then(|| control::read::<Condensed>(folder, CONDENSED).ok().flatten());
    let mut all = found.flatten().filter(|it| it.count <= count).unwrap_or_default();
    if all.count > 0 && read(&all.count)?.map(|run| run.id).as_ref() != all.runs.last().map(|run| &run.id) {
        all = Condensed::default();
    }
    all.runs.extend(pool::map_waiting(&Vec::from_iter(all.count + 1..=count), read)?.into_iter().flatten());
    Ok(Condensed { count, ..all })
}

/// The same as [`runs`], for the writer.
pub(super) fn runs_beside(store: &Arc<dyn Store>, folder: &dyn Store) -> Result<Vec<Run>> {
    runs_in(store, folder).map(|all| all.runs)
}

/// Call this after the run of this `number` is committed. A failure costs later runs only time.
pub(super) fn condense(number: usize, store: impl FnOnce() -> Result<Arc<dyn Store>>, folder: &dyn Store) {
    if number.is_multiple_of(CONDENSE_EVERY) {
        let keep = || folder.put(CONDENSED, to_json(&runs_in(&store()?, folder)?)?.into());
        keep().unwrap_or_else(log::warn);
    }
}

pub fn last_run(store: &Arc<dyn Store>) -> Result<Option<Run>> {
    let store = control::decided(store)?;
    control::read(&*store, &record_key(Count::read(&*store)?.runs))
}

pub fn compressed(steps: &[i64]) -> Stretches {
    let mut stretches = Stretches::new();
    for &step in steps {
        match stretches.last_mut() {
            Some([first, distance, count @ 1]) if step.checked_sub(*first).is_some() => {
                (*distance, *count) = (step - *first, 2)
            }
            Some([first, distance, count])
                if i128::from(*first) + i128::from(*distance) * i128::from(*count) == step.into() =>
            {
                *count += 1
            }
            _ => stretches.push([step, 0, 1]),
        }
    }
    stretches
}

pub fn expanded(stretches: &Stretches) -> impl Iterator<Item = i64> {
    let stretch = |&[first, distance, count]: &[i64; 3]| {
        (0..count.min(1 << 28)).map(move |nth| first.wrapping_add(distance.wrapping_mul(nth)))
    };
    stretches.iter().flat_map(stretch)
}

impl Input {
    pub fn steps_by_group(&self) -> impl Iterator<Item = (&String, impl Iterator<Item = i64>)> {
        self.steps.iter().map(|(group, stretches)| (group, expanded(stretches)))
    }
}

impl Provenance {
    /// A run that starts now.
    pub fn of(plugin: &str) -> Self {
        let now = Time::now();
        let started = Time::new(now.micros() / SECOND * SECOND, now.calendar()).to_string();
        let id = format!("{}-{:06}", started.replace(['-', ':'], ""), now.micros() % SECOND);
        Self {
            run: Run { id, started: format!("{started}Z"), plugin: plugin.to_owned(), ..Run::default() },
            past: HashMap::new(),
            is_news: false,
            reads_target: false,
        }
    }

    /// The run's record. An input is left out if the store took nothing of what it gave.
    pub(super) fn record(&self, contents: &[Content], outcomes: &[Outcome]) -> Run {
        let mut run = self.run.clone();
        for (content, outcome) in contents.iter().zip(outcomes) {
            let written = Written {
                steps: outcome.steps_written,
                time_range: outcome.written_range.clone(),
                keys: compressed(&outcome.written),
                removed: compressed(&outcome.removed),
                tiles: self.past.get(&content.group).map(|past| past.tiles.clone()).unwrap_or_default(),
            };
            run.groups.insert(content.group.clone(), written);
            for (part, taken) in content.parts.iter().zip(&outcome.parts) {
                for &nth in &part.inputs {
                    let input = &mut run.inputs[nth];
                    input.fingerprint = input.fingerprint.take().filter(|_| !taken.passed_over);
                    if !taken.steps.is_empty() {
                        input.steps.entry(content.group.clone()).or_default().extend(compressed(&taken.steps));
                    }
                }
            }
        }
        run.inputs.retain(|input| input.fingerprint.is_some() || !input.steps.is_empty());
        run
    }
}
