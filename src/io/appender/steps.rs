//! Which step goes where: the whole run sorted, repeats checked, and each step set against those stored.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;

use super::firecube::STATE;
use super::history::{Past, WAYS_ON};
use super::schema::members;
use super::{Mode, Part};
use crate::array::index::Index;
use crate::array::time::NOT_A_TIME;
use crate::array::time::usual_step;
use crate::base::{ErrorKind, Result, Within, bail, error, pool};
use crate::cf::Coding;
use crate::exec::side_by_side;
use crate::field::{DType, Dataset, Labelled, Name, Scalar, Values, Variable};

/// A summary lists at most this many gaps.
const MOST_GAPS: usize = 1000;

/// One step of one part. The store is the part after the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub part: usize,
    pub at: usize,
}

/// What became of a group.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Outcome {
    pub steps_written: usize,
    /// How many of those took the place of a stored one.
    pub steps_replaced: usize,
    pub steps_skipped: usize,
    /// Those whose files have been given another date.
    pub steps_removed: usize,
    pub steps_stored: usize,
    /// Of all that the group holds.
    pub time_range: Option<[String; 2]>,
    pub written_range: Option<[String; 2]>,
    /// The steps on either side of each.
    pub gaps: Vec<[String; 2]>,
    /// Whether an earlier run had made this write, and has added to the group since.
    #[serde(skip)]
    pub is_overtaken: bool,
    #[serde(skip)]
    pub(super) parts: Vec<Taken>,
}

/// What the store holds of one part.
#[derive(Clone, Debug, Default)]
pub struct Taken {
    pub steps: Vec<i64>,
    /// Whether a stored step was kept without a look at this part's.
    pub passed_over: bool,
}

#[derive(Default)]
pub struct Placement {
    /// Each position whose content changes, in order, and what it gets.
    pub changes: Vec<(usize, Origin)>,
    pub outcome: Outcome,
}

/// A dimension's labels, with whole numbers that sort as they do.
pub struct Keys {
    pub keys: Vec<i64>,
    pub labels: Values,
}

impl Keys {
    /// `None` if the labels are absent or have no order.
    pub fn of(part: &Part, dim: &str) -> Result<Option<Self>> {
        let Some(labels) = part.dataset.labels(dim).filter(|labels| labels.dtype() != DType::Text) else {
            return Ok(None);
        };
        let labels = labels.data.load()?;
        let ordered = |number: f64| {
            if number.is_nan() { NOT_A_TIME } else { number.abs().to_bits() as i64 * if number < 0.0 { -1 } else { 1 } }
        };
        let keys: Vec<i64> = if let DType::Time(_) = labels.dtype() {
            labels.cells().to_vec()
        } else {
            labels.to_f64()?.into_iter().map(ordered).collect()
        };
        if keys.contains(&NOT_A_TIME) {
            bail!("{}: a step has no `{dim}`", part.name);
        }
        Ok(Some(Self { keys, labels }))
    }
}

pub struct Steps<'a> {
    pub dim: &'a str,
    pub mode: Mode,
    /// The run's parts, then the store's, which may have no steps.
    pub parts: &'a [Part],
    pub past: Option<&'a Past>,
}

/// Whether `stored` is `given`, or what the store's type and packing make of it.
pub fn holds(stored: &Variable, given: &Variable) -> Result<bool> {
    if given.same_values(stored)? {
        return Ok(true);
    }
    let Some(coding) = Coding::as_read(stored) else { return Ok(false) };
    let Some(given) = given.arranged(stored.dims.clone()).ok().filter(|given| given.shape() == stored.shape()) else {
        return Ok(false);
    };
    side_by_side(&[&given.data, &stored.data], |both| {
        let [ours, theirs] = [&both[0], &both[1]].map(|values| coding.encode(values));
        Ok(ours.is_ok_and(|ours| theirs.is_ok_and(|theirs| ours == theirs)))
    })
}

impl Steps<'_> {
    pub(super) fn store(&self) -> usize {
        self.parts.len() - 1
    }

    pub(super) fn step(&self, origin: Origin) -> Result<Dataset> {
        self.parts[origin.part].dataset.take(self.dim, &Index::one(origin.at))
    }

    /// The first variable whose values differ between a given step and another, among those that `count`.
    pub(super) fn difference_in(
        &self,
        a: Origin,
        b: Origin,
        counts: impl Fn(&str, &Variable) -> bool,
    ) -> Result<Option<Name>> {
        let ours = self.step(a)?;
        let theirs = self.step(b)?;
        for (name, variable) in members(&ours) {
            if !variable.has_dim(self.dim) || &**name == STATE || !counts(name, variable) {
                continue;
            }
            let is_same = match theirs.member(name) {
                None => false,
                Some(other) if b.part == self.store() => holds(other, variable)?,
                Some(other) => variable.same_values(other)?,
            };
            if !is_same {
                return Ok(Some(name.clone()));
            }
        }
        Ok(None)
    }

    fn difference(&self, a: Origin, b: Origin) -> Result<Option<Name>> {
        self.difference_in(a, b, |_, _| true)
    }

    /// Steps without labels can only follow each other.
    fn by_position(&self) -> Result<Placement> {
        if !matches!(self.mode, Mode::Append | Mode::Overwrite) || self.parts.len() > 2 {
            let error = error!("`{}` needs a coordinate, to tell which step is which", self.dim);
            return Err(error.help("give it times in read_dataset, with assign_coords()").within(&self.parts[0].name));
        }
        let stored = self.parts[1].dataset.size_of(self.dim).unwrap_or(0);
        let added = self.parts[0].dataset.size_of(self.dim)?;
        let outcome = Outcome { steps_written: added, steps_stored: stored + added, ..Outcome::default() };
        Ok(Placement { changes: (0..added).map(|at| (stored + at, Origin { part: 0, at })).collect(), outcome })
    }

    pub fn place(&self) -> Result<Placement> {
        let store = self.store();
        let Some(mut keys) =
            self.parts[..store].iter().map(|part| Keys::of(part, self.dim)).collect::<Result<Option<Vec<Keys>>>>()?
        else {
            return self.by_position();
        };
        keys.push(
            Keys::of(&self.parts[store], self.dim)?
                .unwrap_or(Keys { keys: Vec::new(), labels: Values::vector(Vec::<i64>::new()) }),
        );
        let key = |origin: Origin| keys[origin.part].keys[origin.at];
        let label = |origin: Origin| keys[origin.part].labels.get(origin.at);
        let steps_of = |part: usize| (0..keys[part].keys.len()).map(move |at| Origin { part, at });
        let mut given: Vec<Origin> = (0..store).flat_map(steps_of).collect();
        given.sort_by_key(|&origin| key(origin));
        let alike: Vec<&[Origin]> = given.chunk_by(|&a, &b| key(a) == key(b)).collect();
        self.check_repeats(&alike, &label)?;

        let stored: HashMap<i64, usize> = keys[store].keys.iter().copied().zip(0..).collect();
        let is_damaged = AtomicBool::new(false);
        let judge = |same: &&[Origin]| {
            let Some(&at) = stored.get(&key(same[0])) else { return Ok(None) };
            match self.replaces(same[0], at, key(same[0]), &label(same[0])) {
                Err(fault) if fault.kind() == ErrorKind::Damaged && self.mode == Mode::Update => {
                    is_damaged.store(true, Ordering::Relaxed);
                    Ok(Some(true))
                }
                verdict => verdict.map(Some),
            }
        };
        let mut verdicts = if self.mode == Mode::Update {
            pool::map(&alike, judge)?
        } else {
            alike.iter().map(judge).collect::<Result<_>>()?
        };
        // A shard can be written again only from all of its steps. If the damage is an input's, writing fails next.
        if is_damaged.into_inner() {
            verdicts.iter_mut().flatten().for_each(|replaces| *replaces = true);
        }
        let mut axis: Vec<Origin> = steps_of(store).collect();
        let last = steps_of(store).max_by_key(|&origin| key(origin));
        let mut outcome = Outcome { parts: vec![Taken::default(); store], ..Outcome::default() };
        let mut written = Vec::new();
        let mut needs_sorting = false;
        for (same, replaces) in alike.iter().zip(verdicts) {
            let step = same[0];
            match (replaces, last.filter(|&last| key(step) < key(last))) {
                (Some(true), _) => axis[stored[&key(step)]] = step,
                (Some(false), _) => outcome.steps_skipped += 1,
                (None, Some(last)) if self.mode != Mode::Update => {
                    let error = error!(
                        "its step {} is new, and earlier than the last that is stored, {}",
                        label(step),
                        label(last)
                    );
                    return Err(error
                        .help("`rhain ingest` puts a late step in its place with --option update=true")
                        .within(&self.parts[step.part].name));
                }
                (None, late) => {
                    needs_sorting |= late.is_some();
                    axis.push(step);
                }
            }
            outcome.steps_replaced += usize::from(replaces == Some(true));
            written.extend((replaces != Some(false)).then_some(step));
            for origin in *same {
                match replaces == Some(false) && self.mode != Mode::Update {
                    true => outcome.parts[origin.part].passed_over = true,
                    false => outcome.parts[origin.part].steps.push(key(step)),
                }
            }
        }
        let withdrawn = self.withdrawn(&keys, &stored)?;
        axis.retain(|origin| origin.part != store || !withdrawn.contains(&origin.at));
        outcome.steps_removed = withdrawn.len();
        if needs_sorting {
            axis.sort_by_key(|&origin| key(origin));
        }
        let range = |first: Option<&Origin>, last: Option<&Origin>| {
            Some([label(*first?).to_string(), label(*last?).to_string()])
        };
        let step =
            usual_step(axis.iter().map(|&origin| key(origin))).filter(|_| matches!(label(axis[0]), Scalar::Time(_)));
        let is_gap = |pair: &&[Origin]| {
            step.is_some_and(|step| key(pair[1]).saturating_sub(key(pair[0])) > step.saturating_add(step / 2))
        };
        outcome.gaps = axis
            .windows(2)
            .filter(is_gap)
            .filter_map(|pair| range(pair.first(), pair.last()))
            .take(MOST_GAPS)
            .collect();
        (outcome.time_range, outcome.written_range) =
            (range(axis.first(), axis.last()), range(written.first(), written.last()));
        (outcome.steps_written, outcome.steps_stored) = (written.len(), axis.len());
        let changes =
            axis.into_iter().enumerate().filter(|&(at, origin)| origin != Origin { part: store, at }).collect();
        Ok(Placement { changes, outcome })
    }

    /// A step that a run has twice is stored once, if both are equal.
    fn check_repeats(&self, alike: &[&[Origin]], label: &(impl Fn(Origin) -> Scalar + Sync)) -> Result<()> {
        let pairs: Vec<(Origin, Origin)> =
            alike.iter().flat_map(|same| same[1..].iter().map(|&other| (same[0], other))).collect();
        let check = |&(a, b): &(Origin, Origin)| match self.difference(a, b)? {
            Some(name) => {
                let error = error!(
                    "{} and {} both have the step {}, and differ in `{name}`",
                    self.parts[a.part].name,
                    self.parts[b.part].name,
                    label(a)
                );
                Err(error.help("leave one of them out, as with --input-filters"))
            }
            None => Ok(()),
        };
        pool::map(&pairs, check).map(drop)
    }

    /// Whether `step` takes the place of the stored one `at`.
    fn replaces(&self, step: Origin, at: usize, key: i64, label: &Scalar) -> Result<bool> {
        let part = &self.parts[step.part].name;
        let state = self.parts[self.store()].dataset.variables.get(STATE);
        let is_present = state.map_or(Ok(true), |state| {
            state.data.fetch(&[Index::one(at)]).map(|cell| cell.get(0).as_f64() == Some(1.0))
        })?;
        match self.mode {
            _ if !is_present => Ok(true),
            Mode::Resume => Ok(false),
            Mode::Force => Ok(true),
            Mode::Update => {
                let difference = self.difference(step, Origin { part: self.store(), at }).within(|| part)?;
                if difference.is_some() && self.past.is_some_and(|past| past.witnessed.contains(&key)) {
                    return Err(
                        WAYS_ON.refusal("the stored steps", &[&format!("{part} gives other values, by the options")])
                    );
                }
                if let (Some(name), Some(other)) = (&difference, self.past.and_then(|past| past.standing.get(&key))) {
                    let error = error!("{part} and {other} both have the step {label}, and differ in `{name}`");
                    return Err(error.help("leave one of them out, as with --input-filters"));
                }
                Ok(difference.is_some())
            }
            _ => Err(error!("the step {label} of {part} is stored already").help("append only later steps")),
        }
    }
}
