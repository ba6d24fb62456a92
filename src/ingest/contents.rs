//! What a run has for each group of a store, once versions are sorted out and pieces are put together.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::past::Record;
use super::tiles::{Assembled, Assembly, Declared, Ledger, Rules};
use super::work::Work;
use crate::base::{Result, Within, error};
use crate::field::Dataset;
use crate::io::appender::{Conflict, Content, Cube, Input, Part, Provenance};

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
            undone: &[],
        };
        let is_declared = grid.is_some() || ledger.is_tiled || rules.overlap.is_some() || rules.slots.is_some();
        let may_be_tiled = is_declared || parts.len() > 1;
        let stored = held.filter(|_| may_be_tiled).map_or(Ok(Dataset::default()), |held| held.cube.dataset(group))?;
        let assembly =
            Assembly { dim: work.dim, stored: &stored, ledger: &ledger, declared: grid, vacated: &past.vacated, rules };
        if !is_declared && !(may_be_tiled && assembly.finds_tiles(&parts)?) {
            let Some(versions) = work.caller.versions else { return Ok(parts) };
            let owners = record.map(|record| record.owners_in(group)).unwrap_or_default();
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
