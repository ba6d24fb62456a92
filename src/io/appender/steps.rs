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
use crate::base::{Error, ErrorKind, Result, Within, bail, error, pool};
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
    /// Those that were deleted, have left the window, or whose files have been given another date.
    pub steps_removed: usize,
    pub steps_stored: usize,
    /// Of all that the group holds.
    pub time_range: Option<[String; 2]>,
    pub written_range: Option<[String; 2]>,
    /// The steps on either side of each.
    pub gaps: Vec<[String; 2]>,
    /// The steps that were passed over, since two inputs disagree on them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<Conflict>,
    #[serde(skip)]
    pub(super) written: Vec<i64>,
    /// With those that came too late for the window.
    #[serde(skip)]
    pub(super) removed: Vec<i64>,
    /// Whether its steps were put together from tiles.
    #[serde(skip)]
    pub is_of_tiles: bool,
    /// Whether an earlier run had made this write, and has added to the group since.
    #[serde(skip)]
    pub is_overtaken: bool,
    #[serde(skip)]
    pub(super) parts: Vec<Taken>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Conflict {
    pub step: String,
    pub error: String,
}

/// What a given step is to the store.
enum Verdict {
    New,
    Kept,
    Replaces,
    TooOld,
    Contested(Error),
}

/// The ways out, where two inputs disagree on a step.
pub fn contested(error: Error) -> Error {
    error
        .help("leave one of them out, as with --input-filters, or pass over that step with --option skip_bad=true")
        .help("if they are versions, say which wins with the options name_pattern and version_field")
}

/// The positions of the steps that a gap follows. `step` is the distance that is expected, by default the usual one.
pub fn gaps_in(times: &[i64], step: Option<i64>) -> impl Iterator<Item = usize> {
    let longest =
        step.or_else(|| usual_step(times.iter().copied())).map_or(i64::MAX, |step| step.saturating_add(step / 2));
    (1..times.len()).filter(move |&at| times[at].saturating_sub(times[at - 1]) > longest).map(|at| at - 1)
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
        Self::of_labels(labels.data.load()?, dim).within(|| &part.name).map(Some)
    }

    pub fn of_labels(labels: Values, dim: &str) -> Result<Self> {
        let ordered = |number: f64| {
            if number.is_nan() { NOT_A_TIME } else { number.abs().to_bits() as i64 * if number < 0.0 { -1 } else { 1 } }
        };
        let keys: Vec<i64> = if let DType::Time(_) = labels.dtype() {
            labels.cells().to_vec()
        } else {
            labels.to_f64()?.into_iter().map(ordered).collect()
        };
        if keys.contains(&NOT_A_TIME) {
            bail!("a step has no `{dim}`");
        }
        Ok(Self { keys, labels })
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
        let stored: HashMap<i64, usize> = keys[store].keys.iter().copied().zip(0..).collect();
        let are_times = keys.iter().any(|keys| matches!(keys.labels.dtype(), DType::Time(_)));
        let new = || Vec::from_iter(alike.iter().map(|same| key(same[0])));
        let window = self.past.and_then(|past| past.window);
        let start = window.map_or(Ok(i64::MIN), |window| window.start(&keys[store].keys, &new(), are_times))?;
        let verdicts = self.verdicts(&alike, &keys, &stored, start)?;

        let mut axis: Vec<Origin> = steps_of(store).collect();
        let last = steps_of(store).max_by_key(|&origin| key(origin));
        let mut outcome = Outcome { parts: vec![Taken::default(); store], ..Outcome::default() };
        let mut written = Vec::new();
        for (same, verdict) in alike.iter().zip(verdicts) {
            let step = same[0];
            match &verdict {
                Verdict::Replaces => {
                    axis[stored[&key(step)]] = step;
                    outcome.steps_replaced += 1;
                }
                Verdict::New => {
                    let later = last.filter(|&last| key(step) < key(last));
                    later.map_or(Ok(()), |last| self.check_may_be_late(step, key(step), [step, last].map(label)))?;
                    axis.push(step);
                }
                Verdict::Kept => outcome.steps_skipped += 1,
                Verdict::TooOld => {
                    outcome.steps_skipped += 1;
                    outcome.removed.push(key(step));
                }
                Verdict::Contested(error) if self.past.is_some_and(|past| past.skips_conflicts) => {
                    outcome.conflicts.push(Conflict { step: label(step).to_string(), error: error.to_string() });
                }
                Verdict::Contested(error) => return Err(contested(error.clone())),
            }
            written.extend(matches!(verdict, Verdict::New | Verdict::Replaces).then_some(step));
            let is_unseen = matches!(verdict, Verdict::Kept) && self.mode != Mode::Update;
            for origin in *same {
                match is_unseen || matches!(verdict, Verdict::Contested(_)) {
                    true => outcome.parts[origin.part].passed_over = true,
                    false => outcome.parts[origin.part].steps.push(key(step)),
                }
            }
        }
        let withdrawn = self.withdrawn(&keys, &stored)?;
        let is_deleted = |key: i64| key < start || self.past.is_some_and(|past| past.deleted.contains(&key));
        let goes =
            |origin: &mut Origin| origin.part == store && (withdrawn.contains(&origin.at) || is_deleted(key(*origin)));
        let gone = Vec::from_iter(axis.extract_if(.., goes).map(key));
        outcome.steps_removed = gone.len();
        outcome.removed.extend(gone);
        outcome.removed.sort_unstable();
        outcome.removed.dedup();
        if last
            .zip(written.iter().find(|step| !stored.contains_key(&key(**step))))
            .is_some_and(|(last, new)| key(*new) < key(last))
        {
            axis.sort_by_key(|&origin| key(origin));
        }

        let range = |first: Option<&Origin>, last: Option<&Origin>| {
            Some([label(*first?).to_string(), label(*last?).to_string()])
        };
        let times = if are_times { Vec::from_iter(axis.iter().copied().map(key)) } else { Vec::new() };
        let gaps = gaps_in(&times, None).filter_map(|at| range(axis.get(at), axis.get(at + 1)));
        outcome.gaps = gaps.take(MOST_GAPS).collect();
        (outcome.time_range, outcome.written_range) =
            (range(axis.first(), axis.last()), range(written.first(), written.last()));
        (outcome.steps_written, outcome.steps_stored) = (written.len(), axis.len());
        outcome.written = written.into_iter().map(key).collect();
        let changes =
            axis.into_iter().enumerate().filter(|&(at, origin)| origin != Origin { part: store, at }).collect();
        Ok(Placement { changes, outcome })
    }

    /// `labels` are those of the step, and of the last that is stored.
    fn check_may_be_late(&self, step: Origin, key: i64, [own, last]: [Scalar; 2]) -> Result<()> {
        if self.mode == Mode::Update || self.past.is_some_and(|past| past.vacated.contains(&key)) {
            return Ok(());
        }
        let error = error!("its step {own} is new, and earlier than the last that is stored, {last}");
        Err(error
            .help("`rhain ingest` puts a late step in its place with --option update=true")
            .within(&self.parts[step.part].name))
    }

    /// One for each of the steps that are `alike`. Those before `start` lie outside the window.
    fn verdicts(
        &self,
        alike: &[&[Origin]],
        keys: &[Keys],
        stored: &HashMap<i64, usize>,
        start: i64,
    ) -> Result<Vec<Verdict>> {
        let is_damaged = AtomicBool::new(false);
        let judge = |same: &&[Origin]| {
            let step = same[0];
            let (key, label) = (keys[step.part].keys[step.at], keys[step.part].labels.get(step.at));
            if key < start {
                return Ok(Verdict::TooOld);
            }
            // A step that a run has twice is stored once, if both are equal.
            for &other in &same[1..] {
                if let Some(name) = self.difference(step, other)? {
                    return Ok(self.contest(step, &self.parts[other.part].name, &label, &name));
                }
            }
            match stored.get(&key).map_or(Ok(Verdict::New), |&at| self.against_stored(step, at, key, &label)) {
                Err(fault) if fault.kind() == ErrorKind::Damaged && self.mode == Mode::Update => {
                    is_damaged.store(true, Ordering::Relaxed);
                    Ok(Verdict::Replaces)
                }
                verdict => verdict,
            }
        };
        let compares = self.mode == Mode::Update || alike.iter().any(|same| same.len() > 1);
        let mut verdicts =
            if compares { pool::map(alike, judge)? } else { alike.iter().map(judge).collect::<Result<_>>()? };
        // A shard can be written again only from all of its steps. If the damage is an input's, writing fails next.
        if is_damaged.into_inner() {
            verdicts.iter_mut().filter(|it| matches!(it, Verdict::Kept)).for_each(|it| *it = Verdict::Replaces);
        }
        Ok(verdicts)
    }

    fn contest(&self, step: Origin, other: &str, label: &Scalar, variable: &str) -> Verdict {
        let own = &self.parts[step.part].name;
        Verdict::Contested(error!("{own} and {other} both have the step {label}, and differ in `{variable}`"))
    }

    /// What `step` is to the stored one `at`.
    fn against_stored(&self, step: Origin, at: usize, key: i64, label: &Scalar) -> Result<Verdict> {
        let part = &self.parts[step.part].name;
        let state = self.parts[self.store()].dataset.variables.get(STATE);
        let is_present = state.map_or(Ok(true), |state| {
            state.data.fetch(&[Index::one(at)]).map(|cell| cell.get(0).as_f64() == Some(1.0))
        })?;
        match self.mode {
            _ if !is_present => Ok(Verdict::Replaces),
            Mode::Resume => Ok(Verdict::Kept),
            Mode::Force => Ok(Verdict::Replaces),
            Mode::Update => {
                let difference = self.difference(step, Origin { part: self.store(), at }).within(|| part)?;
                let Some(name) = difference else { return Ok(Verdict::Kept) };
                if self.past.is_some_and(|past| past.witnessed.contains(&key)) {
                    return Err(
                        WAYS_ON.refusal("the stored steps", &[&format!("{part} gives other values, by the options")])
                    );
                }
                let other = self.past.and_then(|past| past.standing.get(&key));
                Ok(other.map_or(Verdict::Replaces, |other| self.contest(step, other, label, &name)))
            }
            _ => Err(error!("the step {label} of {part} is stored already").help("append only later steps")),
        }
    }
}
