//! The store's record of each run: what wrote it, and which input gave which steps.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Content, Outcome, read_control};
use crate::base::{Result, error, pool};
use crate::field::time::{SECOND, Time};
use crate::io::storage::Store;

/// The version of all control files.
pub const FORMAT: u32 = 1;
pub const COUNT: &str = "store.json";

#[derive(Serialize, Deserialize)]
pub struct Count {
    pub format: u32,
    pub runs: usize,
}

pub fn check_format(format: u32) -> Result<()> {
    match format {
        ..=FORMAT => Ok(()),
        _ => {
            Err(error!("its control files have format {format}, and this rhain knows {FORMAT}")
                .help("use a newer rhain"))
        }
    }
}

impl Count {
    pub fn read(store: &dyn Store) -> Result<usize> {
        read_control::<Self>(store, COUNT)?.map_or(Ok(0), |count| check_format(count.format).map(|()| count.runs))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub source: String,
    /// Changes with the content. A record has it only if the store then held all that the input gave.
    pub fingerprint: Option<String>,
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
    /// By group and step, the inputs that gave it before and still stand. No other input may contradict them.
    pub standing: HashMap<String, HashMap<i64, String>>,
}

pub fn record_name(number: usize) -> String {
    format!("runs/{number:06}.json")
}

/// The runs that wrote a store, oldest first.
pub fn runs(store: &dyn Store) -> Result<Vec<Run>> {
    let read = |number: &usize| read_control(store, &record_name(*number));
    Ok(pool::map_waiting(&(1..=Count::read(store)?).collect::<Vec<_>>(), read)?.into_iter().flatten().collect())
}

pub fn last_run(store: &dyn Store) -> Result<Option<Run>> {
    read_control(store, &record_name(Count::read(store)?))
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
            standing: HashMap::new(),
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
