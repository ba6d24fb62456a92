//! The store's record of each run: what wrote it, and which input gave which steps.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Content, Outcome};
use crate::array::time::{SECOND, Time};
use crate::base::recipe::{Recipe, WaysOn};
use crate::base::{Result, pool};
use crate::storage::{Fingerprints, Store};
use crate::zarr::control::{self, Count, record_key};

/// For a group that another recipe made.
pub const WAYS_ON: WaysOn = WaysOn {
    redo: "give every input, with --option update=true --option force_reingest=true",
    accept: "add --option accept_changes=true once",
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub source: String,
    /// Changes with the content. A record has it only if the store then held all that the input gave.
    pub fingerprint: Option<String>,
    /// The other files that scripts read for it.
    #[serde(default, skip_serializing_if = "Fingerprints::is_empty")]
    pub also: Fingerprints,
    /// By group, the steps that it gave, as `[first, distance, count]`. Times are in microseconds since 1970.
    #[serde(default)]
    pub steps: IndexMap<String, Vec<[i64; 3]>>,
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
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Written {
    pub steps: usize,
    /// The first and last of them.
    pub time_range: Option<[String; 2]>,
}

/// What a run knows of itself before it writes.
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

/// Where a group's stored steps came from.
#[derive(Default)]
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
pub struct Delivery {
    pub input: usize,
    /// Sorted.
    pub steps: Vec<i64>,
    /// Those of them that no other input has given since.
    pub own: HashSet<i64>,
    /// Whether the store also has steps from times before that, as it has of a file such as `latest.nc`.
    pub has_rolled: bool,
}

/// The runs that wrote a store, oldest first.
pub fn runs(store: &Arc<dyn Store>) -> Result<Vec<Run>> {
    let store = control::decided(store)?;
    let numbers = Vec::from_iter(1..=Count::read(&*store)?.runs);
    let read = |number: &usize| control::read(&*store, &record_key(*number));
    Ok(pool::map_waiting(&numbers, read)?.into_iter().flatten().collect())
}

pub fn last_run(store: &Arc<dyn Store>) -> Result<Option<Run>> {
    let store = control::decided(store)?;
    control::read(&*store, &record_key(Count::read(&*store)?.runs))
}

fn compressed(steps: &[i64]) -> Vec<[i64; 3]> {
    let mut stretches: Vec<[i64; 3]> = Vec::new();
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

impl Input {
    pub fn steps_by_group(&self) -> impl Iterator<Item = (&String, impl Iterator<Item = i64>)> {
        let stretch = |&[first, distance, count]: &[i64; 3]| {
            (0..count.min(1 << 28)).map(move |nth| first.wrapping_add(distance.wrapping_mul(nth)))
        };
        self.steps.iter().map(move |(group, stretches)| (group, stretches.iter().flat_map(stretch)))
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
            run.groups.insert(
                content.group.clone(),
                Written { steps: outcome.steps_written, time_range: outcome.written_range.clone() },
            );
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
