//! An ingest whose target is a Zarr store.

use std::collections::HashMap;
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::contents::{Contents, Held};
use super::past::Record;
use super::repair::Repair;
use super::tiles::{Declared, Ledger};
use super::upkeep::Lacks;
use super::work::Work;
use crate::base::recipe::Recipe;
use crate::base::workspace::Workspace;
use crate::base::{ErrorKind, Result, budget, error, log};
use crate::io::appender::{self, Cube, Input, Mode, Outcome};

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(250);

fn record_of<'a>(work: &Work, cube: &Cube, recipe: &'a Recipe) -> Result<Record<'a>> {
    let accepts = work.job.options.is_set("accept_changes");
    Record::of(cube.runs()?, |group| cube.steps(group, work.dim), recipe, &work.job.ingestor, accepts)
}

/// Leaves out the items whose fingerprints the store has, notes which steps those stand for, and reads the others.
fn gather(work: &mut Work, record: Option<&Record>, repair: &Repair) -> Result<()> {
    if let Some(record) = record {
        work.caller.reads_singly |= record.runs.last().is_some_and(is_of_tiles);
    }
    if let Some(record) = record.filter(|_| work.request.mode == Mode::Update) {
        let rereads_all = work.job.options.is_set("force_reingest") || work.has_started;
        let rereads = |input: &Input| rereads_all || repair.sources.contains(&input.source);
        let update = record.update(work.inputs(), rereads, &work.job.reach)?;
        work.set_aside(&update.is_unchanged);
        work.provenance.past = update.past;
    }
    work.gather()
}

fn is_of_tiles(run: &appender::Run) -> bool {
    run.groups.values().any(|written| !written.tiles.is_empty())
}

/// Builds what it can of a write without the claim, which another writer has.
fn prepare(work: &mut Work, grid: Option<&Declared>, recipe: &Recipe) -> Result<()> {
    // A write that is just being finished passes in a moment, and one that a dead writer has left is ours to finish.
    let Ok(cube) = Cube::open(&work.job.target, &work.job.reach, true) else { return Ok(()) };
    let Ok(record) = record_of(work, &cube, recipe) else { return Ok(()) };
    gather(work, Some(&record), &Repair::default())?;
    let build = || {
        let Contents { all, provenance, .. } =
            Contents::of(work, grid, Some(&Held { cube: &cube, record: &record, damaged: &HashMap::new() }))?;
        cube.prebuild(&work.request, &all, &provenance, Workspace::inside(work.scratch)?)
    };
    // What is wrong shows again in the write itself, unless the other writer's commit has caused it.
    work.request.prebuilt =
        crate::exec::spreading(None, build).inspect_err(|cause| log::detail(cause)).ok().map(Into::into);
    budget::checkpoint()
}

/// Writers of pieces wait for their turn. Any other is refused while the store is claimed.
fn claim(work: &mut Work, grid: Option<&Declared>, recipe: &Recipe) -> Result<Cube> {
    let job = work.job;
    let open = || Cube::open(&job.target, &job.reach, job.options.is_set("dry_run"));
    let refusal = match open() {
        Err(refusal) if refusal.kind() == ErrorKind::Busy && work.request.mode != Mode::Create => refusal,
        outcome => return outcome,
    };
    let last_run = || appender::last_run(&crate::io::hierarchy_at(&job.target, &job.reach).ok()??.store).ok()?;
    let is_declared = grid.is_some() || job.options.slots()?.is_some();
    if !is_declared && !last_run().is_some_and(|run| is_of_tiles(&run)) {
        return Err(refusal);
    }
    log::line(format_args!("{}: waiting for another writer", job.target));
    if is_declared && work.request.mode == Mode::Update && !job.options.is_set("repair") {
        prepare(work, grid, recipe)?;
    }
    loop {
        match open() {
            Err(refusal) if refusal.kind() == ErrorKind::Busy => budget::sleep(ASK_AGAIN_AFTER)?,
            outcome => return outcome,
        }
    }
}

fn commit(
    work: &mut Work,
    cube: &Cube,
    grid: Option<&Declared>,
    held: Option<&Held>,
) -> Result<IndexMap<String, Outcome>> {
    let mut contents = Contents::of(work, grid, held)?;
    while work.take_up(&contents.wanted)? {
        contents = Contents::of(work, grid, held)?;
    }
    let Contents { all, mut provenance, mut conflicts, refusal, .. } = contents;
    let options = &work.job.options;
    refusal.filter(|_| !options.is_set("skip_bad")).map_or(Ok(()), Err)?;
    if let Some(Held { record, .. }) = held {
        let redone = options.is_set("force_reingest").then_some(work.inputs());
        for (group, is_redone) in record.check(&all, redone)? {
            provenance.is_news = true;
            provenance.past.entry(group).or_default().is_redone = is_redone;
        }
    }
    let outcomes = cube.write(&work.request, &all, &provenance)?;
    let with_conflicts = |(content, mut outcome): (appender::Content, Outcome)| {
        outcome.conflicts.extend(conflicts.remove(&content.group).unwrap_or_default());
        (content.group, outcome)
    };
    Ok(all.into_iter().zip(outcomes).map(with_conflicts).collect())
}

pub fn write(work: &mut Work, grid: Option<&Declared>, summary: &mut Value) -> Result<()> {
    let recipe = work.provenance.run.recipe.clone().unwrap_or_default();
    let cube = claim(work, grid, &recipe)?;
    let mut repair =
        if work.job.options.is_set("repair") { Repair::begin(work, &cube, grid)? } else { Repair::default() };
    let record = (work.request.mode != Mode::Create).then(|| record_of(work, &cube, &recipe)).transpose()?;
    record.iter().try_for_each(|record| repair.find_inputs(work, &cube, record))?;
    gather(work, record.as_ref(), &repair)?;
    let held = record.as_ref().map(|record| Held { cube: &cube, record, damaged: &repair.steps });
    let groups = match commit(work, &cube, grid, held.as_ref()) {
        // Damage inside a file shows only when its values are read.
        Err(failure) if work.caller.passes_over(&failure) => {
            if work.drop_unreadable()? {
                commit(work, &cube, grid, held.as_ref())
            } else {
                Err(failure)
            }
        }
        written => written,
    }?;
    if work.job.options.is_set("repair") {
        summary["chunks_repaired"] = json!(repair.finish(work, &cube)?);
    }

    let total = |count: fn(&Outcome) -> usize| json!(groups.values().map(count).sum::<usize>());
    summary["steps_written"] = total(|group| group.steps_written);
    summary["steps_skipped"] = total(|group| group.steps_skipped);
    summary["steps_removed"] = total(|group| group.steps_removed);
    summary["groups"] = json!(groups);
    for conflict in groups.values().flat_map(|group| &group.conflicts) {
        log::warn(error!("passed over the step {}: {}", conflict.step, conflict.error));
    }
    let is_tiled =
        groups.values().any(|group| group.is_of_tiles) || record.is_some_and(|it| it.runs.iter().any(is_of_tiles));
    if is_tiled && !work.request.dry_run {
        let runs = cube.runs()?;
        for group in groups.keys() {
            let lacks = Lacks::of(&cube.dataset(group)?, Some(work.dim), &Ledger::of(&runs, group), None)?;
            summary["groups"][group]["steps_incomplete"] = json!(lacks.incomplete.len());
        }
    }
    Ok(())
}
