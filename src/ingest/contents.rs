//! What a run has for each group of a store, once versions are sorted out and pieces are put together.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::past::Record;
use super::tiles::{Assembled, Assembly, Declared, Ledger, Rules};
use super::upkeep::Lacks;
use super::work::Work;
use crate::base::{Result, Within, error};
use crate::field::{Dataset, Labelled};
use crate::io::appender::{Conflict, Content, Cube, Input, Mode, Part, Provenance};

/// What a store holds already.
pub struct Held<'a> {
    pub cube: &'a Cube,
    pub record: &'a Record<'a>,
    /// By group, the steps that are to be repaired.
    pub damaged: &'a HashMap<String, HashSet<i64>>,
}

pub struct Contents {
    pub all: Vec<Content>,
    pub provenance: Provenance,
    /// By group, the steps whose pieces disagree.
    pub conflicts: HashMap<String, Vec<Conflict>>,
    /// The first of those, in full.
    pub refusal: Option<crate::base::Error>,
    /// The unchanged inputs that should be read too.
    pub wanted: HashSet<String>,
}

/// A window ends at the last step, so slots that wait for later data would push out all that is filled.
fn check_can_roll(dim: &str, group: &str, grid: Option<&Declared>, held: Option<&Held>) -> Result<()> {
    let ends_empty = |Held { cube, record, .. }: &Held| {
        let stored = cube.dataset(group)?;
        let Ok(count) = stored.size_of(dim) else { return Ok(false) };
        let lacks = Lacks::of(&stored, Some(dim), &Ledger::of(&record.runs, group), None)?;
        Ok::<_, crate::base::Error>(lacks.incomplete.last().is_some_and(|it| it.slot + 1 == count && it.filled == 0.0))
    };
    if grid.is_some_and(|grid| grid.has_labels_for(dim)) || held.map_or(Ok(false), ends_empty)? {
        let error = error!("`{dim}` is laid out ahead of the data, so no window can roll along it");
        return Err(error.help("leave out the option `keep`, and clear old steps with `rhain chunks delete`"));
    }
    Ok(())
}

impl Contents {
    pub fn of(work: &Work, grid: Option<&Declared>, held: Option<&Held>) -> Result<Self> {
        let provenance = work.provenance_so_far()?;
        let mut groups = IndexMap::<String, Vec<Part>>::new();
        for (group, part) in work.batches.iter().flat_map(|batch| &batch.parts) {
            groups.entry(group.clone()).or_default().push(part.clone());
        }
        // A group that gets nothing new is still in the summary, with its range and gaps.
        let mut idle = Vec::from_iter(provenance.past.keys().cloned());
        idle.sort();
        idle.into_iter().for_each(|group| _ = groups.entry(group).or_default());
        let mut contents =
            Self { all: Vec::new(), provenance, conflicts: HashMap::new(), refusal: None, wanted: HashSet::new() };
        let only = work.job.options.get("slot_group").as_str();
        for (group, parts) in groups {
            if only.is_some_and(|only| only.trim_matches('/') != group) {
                contents.pass_over(parts.iter().flat_map(|part| &part.inputs));
                continue;
            }
            let parts = contents.settle(work, &group, parts, grid, held).within(|| format!("group `{group}`"))?;
            contents.all.push(Content { group, dim: Some(work.dim.to_owned()), parts });
        }
        Ok(contents)
    }

    fn pass_over<'i>(&mut self, inputs: impl IntoIterator<Item = &'i usize>) {
        inputs.into_iter().for_each(|nth| self.provenance.run.inputs[*nth].fingerprint = None);
    }

    /// The whole steps that `parts` come to.
    fn settle(
        &mut self,
        work: &Work,
        group: &str,
        parts: Vec<Part>,
        grid: Option<&Declared>,
        held: Option<&Held>,
    ) -> Result<Vec<Part>> {
        let options = &work.job.options;
        let record = held.map(|held| held.record);
        let past = self.provenance.past.entry(group.to_owned()).or_default();
        past.vacated = record.and_then(|record| record.vacated.get(group)).cloned().unwrap_or_default();
        (past.window, past.skips_conflicts, past.old_steps) =
            (options.window()?, options.is_set("skip_bad"), options.old_steps());
        if past.window.is_some() {
            check_can_roll(work.dim, group, grid, held)?;
        }
        let heeds_deletions = work.request.mode == Mode::Update && !options.is_set("force_reingest");
        let parts = match record.filter(|_| heeds_deletions) {
            Some(record) => record.without_deleted(parts, group, work.dim, work.inputs())?,
            None => parts,
        };
        let damaged = held.and_then(|held| held.damaged.get(group)).cloned().unwrap_or_default();
        if parts.is_empty() && damaged.is_empty() {
            return Ok(parts);
        }
        let ledger = record.map(|record| Ledger::of(&record.runs, group)).unwrap_or_default();
        let rules = Rules {
            mode: work.request.mode,
            overlap: options.overlap()?,
            versions: work.caller.versions,
            slots: options.slots()?,
            old_steps: options.old_steps(),
            is_other_recipe: options.is_set("force_reingest") && record.is_some_and(|record| !record.is_ours(group)),
            damaged,
            ..Rules::default()
        };
        let is_declared = grid.is_some() || ledger.is_tiled || rules.overlap.is_some() || rules.slots.is_some();
        let may_be_tiled = is_declared || parts.len() > 1;
        let stored = held.filter(|_| may_be_tiled).map_or(Ok(Dataset::default()), |held| held.cube.dataset(group))?;
        let assembly =
            Assembly { dim: work.dim, stored: &stored, ledger: &ledger, declared: grid, vacated: &past.vacated, rules };
        let is_tiled = is_declared || may_be_tiled && assembly.finds_tiles(&parts)?;
        if !is_tiled {
            let Some(versions) = work.caller.versions else { return Ok(parts) };
            let owners = record.map(|record| record.owners_in(group, heeds_deletions)).unwrap_or_default();
            return versions.newest(&parts, work.dim, &mut self.provenance.run.inputs, &owners, past);
        }
        if parts.iter().any(|part| part.inputs.len() > 1) {
            let error = error!("its steps come in pieces, and build_dataset does not tell which item has given which");
            return Err(error.help("declare the grid, with --option grid=..., and it gets one item at a time"));
        }
        let recognises = record.map(Record::recogniser);
        let is_known = |input: &Input| recognises.as_ref().is_some_and(|recognises| recognises(input));
        let Assembled { parts, tiles, emptied, conflicts, refusal, passed_over, wanted } =
            assembly.assemble(&parts, &self.provenance.run.inputs, &is_known)?;
        self.provenance.is_news |= tiles.iter().any(|tile| !tile.steps.is_empty());
        // The pieces have been set against those that are stored, so whole steps need not be.
        (past.standing, past.witnessed, past.deliveries) = Default::default();
        (past.tiles, past.deleted) = (tiles, emptied.into_iter().collect());
        self.pass_over(&passed_over);
        self.wanted.extend(wanted);
        self.refusal = self.refusal.take().or(refusal);
        self.conflicts.insert(group.to_owned(), conflicts);
        Ok(parts)
    }
}
