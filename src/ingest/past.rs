//! What a store's record says of a run: which inputs it has seen, and whether its groups were made in another way.

use std::collections::{HashMap, HashSet};

use super::deleted::is_unchanged_since_deletion;
use super::plugin::Ingestor;
use super::upkeep::DELETION;
use crate::array::index::Index;
use crate::array::time::{Calendar, Time};
use crate::base::recipe::Recipe;
use crate::base::{Result, Within, error, listing};
use crate::field::Labelled;
use crate::io::Reach;
use crate::io::appender::{Content, Delivery, Input, Keys, Part, Past, Run, WAYS_ON, expanded};

/// By group and step, the input that gave it last.
type Owners<'a> = HashMap<(&'a String, i64), &'a String>;

pub struct Record<'a> {
    pub runs: Vec<Run>,
    /// By group, the steps that were deleted, or have left the window.
    pub vacated: HashMap<String, HashSet<i64>>,
    /// By group, the steps that it holds now.
    stored: HashMap<String, HashSet<i64>>,
    /// By group that another recipe made, how that differs.
    changes: HashMap<String, Vec<String>>,
    recipe: &'a Recipe,
    accepts: bool,
    /// Whether options may have shaped its groups, and no run has recorded them.
    is_unproven: bool,
}

/// What to read, and what is known of the groups.
pub struct Update {
    pub is_unchanged: Vec<bool>,
    pub past: HashMap<String, Past>,
}

/// How the plugin and options of `run` differ from these. `None` if it was no ingestion.
fn changes_since(run: &Run, recipe: &Recipe, ingestor: &Ingestor) -> Option<Vec<String>> {
    if let Some(earlier) = &run.recipe {
        return Some(recipe.changes_since(earlier).into_iter().map(str::to_owned).collect());
    }
    // Format 1 has only a hash of the text.
    let is_same = *run.script_hash.as_ref()? == ingestor.script_hash
        || ingestor.module.is_built_in() && run.plugin == ingestor.name;
    Some(if is_same { Vec::new() } else { vec![format!("the plugin {}", ingestor.module.source().name())] })
}

/// A fingerprint without what tells a file's moves and its mode. Format 1 has only this part.
pub fn content_of(fingerprint: &str) -> Vec<&str> {
    fingerprint.split(' ').map(|file| file.rsplit_once('+').map_or(file, |(content, _)| content)).collect()
}

/// What a copy of an input keeps: its name, and its size and date or else its ETag.
pub fn likeness(input: &Input) -> Option<(&String, Vec<&str>)> {
    let mut files = content_of(input.fingerprint.as_ref()?);
    if !input.source.contains("://") {
        files.iter_mut().for_each(|file| *file = file.split_once('-').map_or(*file, |(_inode, rest)| rest));
    }
    Some((&input.source, files))
}

fn is_same(recorded: &Input, run: &Run, now: &Input) -> bool {
    let (Some(recorded), Some(now)) = (&recorded.fingerprint, &now.fingerprint) else { return false };
    if run.recipe.is_some() {
        return recorded == now;
    }
    // Format 1 has no change stamp, so a local file's must be older than the run.
    let started = Time::parse(&run.started, Calendar::Standard).map_or(i64::MIN, Time::micros);
    let stamp = |file: &str| i64::from_str_radix(file.rsplit_once('+')?.1, 16).ok();
    *recorded == content_of(now).join(" ") && now.split(' ').filter_map(stamp).all(|stamp| stamp < started)
}

impl<'a> Record<'a> {
    /// `steps` gives those that a group holds now.
    pub fn of(
        runs: Vec<Run>,
        steps: impl Fn(&str) -> Result<Vec<i64>>,
        recipe: &'a Recipe,
        ingestor: &Ingestor,
        accepts: bool,
    ) -> Result<Self> {
        let mut vacated = HashMap::<String, HashSet<i64>>::new();
        for (group, written) in runs.iter().flat_map(|run| &run.groups) {
            if let Some(steps) = vacated.get_mut(group) {
                expanded(&written.keys).for_each(|step| _ = steps.remove(&step));
            }
            if !written.removed.is_empty() {
                vacated.entry(group.clone()).or_default().extend(expanded(&written.removed));
            }
        }
        let mut changes = HashMap::new();
        let mut stored = HashMap::new();
        for run in &runs {
            let Some(differences) = changes_since(run, recipe, ingestor) else { continue };
            for (group, _) in run.groups.iter().filter(|(_, written)| run.recipe.is_some() || written.steps > 0) {
                changes.insert(group.clone(), differences.clone());
            }
        }
        for group in changes.keys() {
            stored.insert(group.clone(), HashSet::from_iter(steps(group)?));
        }
        changes.retain(|group, differences| !differences.is_empty() && !stored[group].is_empty());
        let is_unproven = !accepts && !ingestor.module.is_built_in() && runs.iter().all(|run| run.recipe.is_none());
        Ok(Self { runs, vacated, stored, changes, recipe, accepts, is_unproven })
    }

    /// Whether this run may add to `group` as it is.
    pub fn is_ours(&self, group: &str) -> bool {
        self.accepts || !self.changes.contains_key(group)
    }

    /// Fails if a group would hold steps of two recipes. `redone` has the inputs, if all of them are read again. Gives
    /// each group that gets a new recipe, and whether all of it is made again.
    pub fn check(&self, contents: &[Content], redone: Option<&[Input]>) -> Result<Vec<(String, bool)>> {
        let mut verdicts = Vec::new();
        for content in contents {
            let Some(changes) = self.changes.get(&content.group) else { continue };
            let mut left = self.stored[&content.group].clone();
            if let Some(inputs) = redone.filter(|_| !content.parts.is_empty()) {
                content
                    .steps()?
                    .into_iter()
                    .chain(self.steps_once_given(inputs, &content.group))
                    .for_each(|step| _ = left.remove(&step));
            }
            if !left.is_empty() && !self.accepts {
                let changes = Vec::from_iter(changes.iter().map(String::as_str));
                let refusal = match redone {
                    None => WAYS_ON.refusal(format_args!("{} stored steps", left.len()), &changes),
                    Some(_) => error!(
                        "{} has changed, and no input gives {} of the stored steps again",
                        listing(changes),
                        left.len()
                    )
                    .help("give their inputs too, or write to a new store")
                    .help(format_args!("to keep those as they are, {}", WAYS_ON.accept)),
                };
                return Err(refusal).within(|| format!("group `{}`", content.group));
            }
            verdicts.push((content.group.clone(), left.is_empty()));
        }
        Ok(verdicts)
    }

    /// What these very files have given to `group`, by any recipe.
    fn steps_once_given(&self, inputs: &[Input], group: &str) -> Vec<i64> {
        fn identity(input: &Input) -> Option<(&String, Vec<&str>)> {
            Some((&input.source, content_of(input.fingerprint.as_ref()?)))
        }
        let present: HashSet<_> = inputs.iter().filter_map(identity).collect();
        let earlier = self.runs.iter().flat_map(|run| &run.inputs);
        let same = earlier.filter(|input| identity(input).is_some_and(|it| present.contains(&it)));
        same.flat_map(Input::steps_by_group).filter(|(own, _)| *own == group).flat_map(|(_, steps)| steps).collect()
    }

    /// Every record of an input that went to this run's groups, oldest first.
    fn inputs(&self) -> impl Iterator<Item = (&Run, &Input)> {
        let all = self.runs.iter().flat_map(|run| run.inputs.iter().map(move |input| (run, input)));
        all.filter(|(run, input)| match input.steps.is_empty() {
            true => self.accepts || run.recipe.as_ref().is_none_or(|recipe| recipe == self.recipe),
            false => input.steps.keys().all(|group| self.is_ours(group)),
        })
    }

    /// By source, the last of those.
    fn latest(&self) -> HashMap<&String, (&Run, &Input)> {
        self.inputs().map(|it| (&it.1.source, it)).collect()
    }

    fn has(&self, group: &str, step: i64) -> bool {
        self.stored.get(group).is_some_and(|steps| steps.contains(&step))
    }

    fn has_given_up(&self, group: &str, step: i64) -> bool {
        self.vacated.get(group).is_some_and(|steps| steps.contains(&step))
    }

    /// The input that gave each step which `group` holds, and `with_deleted` each that it has given up.
    pub fn owners_in(&self, group: &str, with_deleted: bool) -> HashMap<i64, &String> {
        let counts = |step: i64| self.has(group, step) || with_deleted && self.has_given_up(group, step);
        let own = self.owners().into_iter().filter(|((own, step), _)| *own == group && counts(*step));
        own.map(|((_, step), source)| (step, source)).collect()
    }

    /// The source and step of each piece that the user has deleted from `group`.
    fn deleted_pieces(&self, group: &str) -> HashSet<(&String, i64)> {
        let mut deleted = HashSet::new();
        for run in self.runs.iter().skip_while(|run| run.plugin != DELETION) {
            for tile in run.groups.get(group).into_iter().flat_map(|written| &written.tiles) {
                let pieces = expanded(&tile.steps).map(|step| (&tile.source, step));
                if !tile.is_withdrawn {
                    pieces.for_each(|piece| _ = deleted.remove(&piece));
                } else if run.plugin == DELETION {
                    deleted.extend(pieces);
                }
            }
        }
        deleted
    }

    /// `parts`, without what was deleted of files that are only read again, as after a restore or for a repair.
    pub fn without_deleted(&self, parts: Vec<Part>, group: &str, dim: &str, inputs: &[Input]) -> Result<Vec<Part>> {
        let pieces = self.deleted_pieces(group);
        if pieces.is_empty() && !self.vacated.contains_key(group) {
            return Ok(parts);
        }
        let read: HashSet<_> = inputs.iter().filter_map(likeness).collect();
        let mut deleted = HashMap::<&String, HashSet<i64>>::new();
        let touched = inputs.iter().filter(|input| is_unchanged_since_deletion(&self.runs, input));
        let touched: HashSet<&String> = touched.map(|input| &input.source).collect();
        let is_read_again =
            |then: &Input| touched.contains(&then.source) || likeness(then).is_some_and(|it| read.contains(&it));
        for (_, then) in self.inputs().filter(|(_, then)| is_read_again(then)) {
            let steps = then.steps.get(group).into_iter().flat_map(expanded);
            let is_deleted = |step: &i64| self.has_given_up(group, *step) || pieces.contains(&(&then.source, *step));
            deleted.entry(&then.source).or_default().extend(steps.filter(is_deleted));
        }
        let mut left = Vec::new();
        for part in parts {
            let steps = Vec::from_iter(part.inputs.iter().filter_map(|nth| deleted.get(&inputs[*nth].source)));
            if steps.iter().all(|steps| steps.is_empty()) {
                left.push(part);
                continue;
            }
            let part = part.along(dim)?;
            let keys = Keys::of(&part, dim)?.map(|keys| keys.keys).unwrap_or_default();
            let kept = Index::from_iter((0..keys.len()).filter(|at| steps.iter().all(|it| !it.contains(&keys[*at]))));
            if !kept.is_empty() {
                left.push(Part { dataset: part.dataset.take(dim, &kept)?, ..part });
            }
        }
        Ok(left)
    }

    /// Tells whether an input, and all else that was read for it, is as it was last recorded.
    pub fn recogniser(&self) -> impl Fn(&Input) -> bool + Sync {
        let latest = self.latest();
        move |now| latest.get(&now.source).is_some_and(|(run, then)| is_same(then, run, now) && then.also == now.also)
    }

    /// No input that it `rereads` counts as unchanged.
    pub fn update(&self, inputs: &[Input], rereads: impl Fn(&Input) -> bool, reach: &Reach) -> Result<Update> {
        let latest = self.latest();
        let candidates: Vec<Option<&Input>> = inputs
            .iter()
            .map(|now| {
                let (run, then) = latest.get(&now.source).filter(|_| !rereads(now))?;
                // The record is believed only while the store still has the steps, or has given them up on purpose.
                let is_settled = |group: &str, step| self.has(group, step) || self.has_given_up(group, step);
                let is_whole =
                    then.steps_by_group().all(|(group, mut steps)| steps.all(|step| is_settled(group, step)));
                (is_whole && is_same(then, run, now)).then_some(*then)
            })
            .collect();
        let mut versions = HashMap::new();
        let mut is_unchanged = Vec::new();
        for candidate in &candidates {
            let mut is_current = candidate.is_some();
            for (place, then) in candidate.iter().flat_map(|input| &input.also) {
                if !versions.contains_key(place) {
                    versions.insert(place, reach.fingerprint(&crate::io::Uri::parse(place)?)?);
                }
                is_current &= then.is_some() && versions[place] == *then;
            }
            is_unchanged.push(is_current);
        }
        let known = Vec::from_iter((0..inputs.len()).filter(|nth| is_unchanged[*nth] && self.is_unproven));
        let witnesses = Vec::from_iter([known.first(), known.get(known.len() / 2), known.last()].into_iter().flatten());
        witnesses.iter().for_each(|nth| is_unchanged[**nth] = false);
        let unchanged = candidates.iter().zip(&is_unchanged).filter_map(|(input, is)| input.filter(|_| *is));
        let owners = self.owners();
        let mut past = self.standing(&unchanged.collect::<Vec<_>>(), &owners);
        for (group, steps) in witnesses.iter().filter_map(|nth| candidates[**nth]).flat_map(Input::steps_by_group) {
            past.entry(group.clone()).or_default().witnessed.extend(steps);
        }
        let changed = inputs.iter().zip(&is_unchanged).filter(|(_, is)| !**is).map(|(input, _)| input);
        self.add_deliveries(&changed.collect::<Vec<_>>(), inputs, &latest, &owners, &mut past);
        Ok(Update { is_unchanged, past })
    }

    fn owners(&self) -> Owners<'_> {
        let mut owners = HashMap::new();
        for (_, input) in self.inputs() {
            for (group, steps) in input.steps_by_group() {
                owners.extend(steps.map(|step| ((group, step), &input.source)));
            }
        }
        owners
    }

    /// Has an entry for each group that is this run's, so that one that gets nothing new is still in the summary.
    fn standing(&self, unchanged: &[&Input], owners: &Owners) -> HashMap<String, Past> {
        let own = self.stored.keys().filter(|group| !self.changes.contains_key(*group));
        let mut past: HashMap<String, Past> = own.map(|group| (group.clone(), Past::default())).collect();
        for input in unchanged {
            for (group, steps) in input.steps_by_group() {
                let past = past.entry(group.clone()).or_default();
                for step in steps {
                    past.vouched.insert(step);
                    if owners.get(&(group, step)) == Some(&&input.source) {
                        past.standing.insert(step, input.source.clone());
                    }
                }
            }
        }
        past
    }

    fn add_deliveries(
        &self,
        changed: &[&Input],
        all: &[Input],
        latest: &HashMap<&String, (&Run, &Input)>,
        owners: &Owners,
        past: &mut HashMap<String, Past>,
    ) {
        // A local file that has only been renamed keeps its inode, size and date.
        let present: HashSet<&String> = all.iter().map(|input| &input.source).collect();
        let gone =
            latest.values().filter(|(_, input)| !present.contains(&input.source) && !input.source.contains("://"));
        let renamed: HashMap<Vec<&str>, &Input> =
            gone.filter_map(|(_, input)| Some((content_of(input.fingerprint.as_ref()?), *input))).collect();
        let mut owned = HashMap::<(&String, &String), usize>::new();
        for ((group, _), source) in owners.iter().filter(|((group, step), _)| self.has(group, *step)) {
            *owned.entry((group, source)).or_default() += 1;
        }
        for (nth, now) in changed.iter().enumerate() {
            let by_name = latest.get(&now.source).map(|(_, then)| *then);
            let by_content = || renamed.get(&content_of(now.fingerprint.as_ref()?)).copied();
            let Some(then) = by_name.or_else(by_content) else { continue };
            for (group, steps) in then.steps_by_group() {
                let mut steps = Vec::from_iter(steps);
                steps.sort_unstable();
                let is_own = |step: &i64| owners.get(&(group, *step)) == Some(&&then.source);
                let own: HashSet<i64> = steps.iter().copied().filter(is_own).collect();
                let has_rolled = owned.get(&(group, &then.source)).is_some_and(|count| *count > own.len());
                past.entry(group.clone()).or_default().deliveries.push(Delivery { input: nth, steps, own, has_rolled });
            }
        }
    }
}
