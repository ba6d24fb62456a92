//! An ingest whose target is a Parquet product.

mod sorting;

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde_json::{Value, json};

use self::sorting::Sorting;
use super::deleted::is_unchanged_since_deletion;
use super::past::{Record, likeness};
use super::rows::Staged;
use super::upkeep::DELETION;
use super::work::Work;
use crate::base::{ErrorKind, Result, Within, error, listing, log};
use crate::io::appender::tables::{Planned, Rows, Tables, file_name};
use crate::io::appender::{Input, Mode, Run, WAYS_ON};
use crate::io::table::Column;

/// A run that adds to a product puts up to this many cells in one file, so that they appear together.
const FILE_CELLS: u64 = 1 << 26;
const FOR_STORES: [&str; 5] = ["keep", "grid", "overlap", "slot_start", "slot_group"];

/// Rows of two recipes may share a product only if the user says so.
fn check_recipe(work: &Work, tables: &Tables) -> Result<()> {
    let earlier = tables.runs.iter().rev().find_map(|run| run.recipe.as_ref());
    let changes =
        work.provenance.run.recipe.as_ref().zip(earlier).map(|(now, then)| now.changes_since(then)).unwrap_or_default();
    let (options, present) = (&work.job.options, work.sources());
    let mut segments = tables.holdings.files.values().flat_map(|file| &file.segments);
    let is_redone = |source: &String| options.is_set("force_reingest") && present.contains(source);
    match changes.is_empty() || options.is_set("accept_changes") || segments.all(|segment| is_redone(&segment.source)) {
        true => Ok(()),
        false => Err(WAYS_ON.refusal("the stored rows", &changes)),
    }
}

/// The inputs whose rows the user has deleted, and which have given none since.
fn deleted_sources(runs: &[Run]) -> HashSet<&String> {
    let mut files = HashMap::<&String, HashSet<&String>>::new();
    let mut deleted = HashSet::new();
    for run in runs {
        for (name, file) in run.tables.iter().flat_map(|change| &change.files) {
            let now: HashSet<&String> = file.iter().flat_map(|file| &file.segments).map(|it| &it.source).collect();
            let before = files.insert(name, now.clone()).unwrap_or_default();
            match run.plugin == DELETION {
                true => deleted.extend(before.difference(&now)),
                false => now.difference(&before).for_each(|source| _ = deleted.remove(source)),
            }
        }
    }
    deleted
}

/// Reads the inputs that were left out because another had the same rows, if that one may have lost them.
fn take_up_doubles(work: &mut Work, tables: &Tables) -> Result<()> {
    let segments = tables.holdings.files.values().flat_map(|file| &file.segments);
    let held: HashSet<&String> = segments.map(|segment| &segment.source).collect();
    if work.request.mode != Mode::Update || !work.inputs().iter().any(|input| held.contains(&input.source)) {
        return Ok(());
    }
    let deleted = deleted_sources(&tables.runs);
    let doubles = work.sources().into_iter().filter(|source| !held.contains(source) && !deleted.contains(source));
    work.take_up(&doubles.cloned().collect()).map(drop)
}

fn set_unchanged_aside(work: &mut Work, tables: &Tables, damaged: &[String]) -> Result<()> {
    let job = work.job;
    let lost: HashSet<&String> =
        damaged.iter().flat_map(|name| &tables.holdings.files[name].segments).map(|it| &it.source).collect();
    let absent = Vec::from_iter(lost.difference(&work.sources()).map(|source| (*source).clone()));
    if !absent.is_empty() {
        let error = error!("{} is damaged, and the inputs lack {}", listing(damaged), listing(absent));
        return Err(error.help("give those too"));
    }
    let recipe = work.provenance.run.recipe.clone().unwrap_or_default();
    let record = Record::of(tables.runs.clone(), |_| Ok(Vec::new()), &recipe, &job.ingestor, true)?;
    let rereads = |input: &Input| job.options.is_set("force_reingest") || lost.contains(&input.source);
    let mut is_unchanged = record.update(work.inputs(), rereads, &job.reach)?.is_unchanged;
    if !job.options.is_set("force_reingest") {
        let deleted = deleted_sources(&tables.runs);
        let earlier = tables.runs.iter().flat_map(|run| &run.inputs).filter(|input| deleted.contains(&input.source));
        let left_out: HashSet<_> = earlier.filter_map(likeness).collect();
        for (input, is_unchanged) in work.inputs().iter().zip(&mut is_unchanged) {
            *is_unchanged = *is_unchanged
                || likeness(input).is_some_and(|it| left_out.contains(&it))
                || deleted.contains(&input.source) && is_unchanged_since_deletion(&tables.runs, input);
        }
    }
    match work.request.mode {
        Mode::Create if !tables.holdings.files.is_empty() && is_unchanged.contains(&false) => {
            let help = "add --option resume_existing=true to add new inputs, or update=true to follow changed ones too";
            return Err(error!("{}: it holds data already", job.target).help(help));
        }
        Mode::Resume => {
            let held: HashSet<&String> =
                tables.holdings.files.values().flat_map(|file| &file.segments).map(|it| &it.source).collect();
            is_unchanged = work.inputs().iter().map(|input| held.contains(&input.source)).collect();
        }
        _ => {}
    }
    work.set_aside(&is_unchanged);
    Ok(())
}

/// Those of each group for which `added` rows change them.
fn columns_for(added: &[&Staged], work: &Work, tables: &Tables) -> Result<IndexMap<String, Vec<Column>>> {
    let mut all = tables.holdings.columns.clone();
    for Staged { group, input, columns, .. } in added {
        let joined = all.get(group).map_or(Ok(columns.clone()), |known| Column::holding(known, columns));
        all.insert(
            group.clone(),
            joined.within(|| format!("{} does not match the rows before it", work.inputs()[*input].source))?,
        );
    }
    all.retain(|group, columns| tables.holdings.columns.get(group) != Some(columns));
    Ok(all)
}

/// Passes over the inputs whose columns do not fit the product's.
fn drop_misfits(work: &mut Work, tables: &Tables) {
    for batch in &mut work.batches {
        for Staged { group, input, columns, .. } in &batch.staged {
            let misfit = tables.holdings.columns.get(group).and_then(|known| Column::holding(known, columns).err());
            let is_new = batch.bad.iter().all(|(nth, _)| nth != input);
            batch.bad.extend(
                misfit
                    .filter(|_| is_new)
                    .map(|cause| (*input, cause.within(&work.provenance.run.inputs[*input].source))),
            );
        }
        batch.staged.retain(|staged| batch.bad.iter().all(|(nth, _)| *nth != staged.input));
    }
}

pub fn write(work: &mut Work, summary: &mut Value) -> Result<()> {
    let job = work.job;
    if let Some(key) = FOR_STORES.iter().find(|key| !job.options.get(key).is_null()) {
        return Err(error!("the option `{key}` is for a Zarr store").of_kind(ErrorKind::Usage));
    }
    let tables = Tables::open(&job.target, &job.reach, work.request.dry_run)?;
    let damaged = if job.options.is_set("repair") { tables.damaged()? } else { Vec::new() };
    check_recipe(work, &tables)?;
    set_unchanged_aside(work, &tables, &damaged)?;
    work.gather()?;
    take_up_doubles(work, &tables)?;
    if job.options.is_set("skip_bad") {
        drop_misfits(work, &tables);
    }
    let mut run = work.provenance_so_far()?.run;
    let Sorting { mut files, fresh, added, conflicts, passed_over, rows_removed } = Sorting::of(work, &tables)?;
    passed_over.iter().for_each(|nth| run.inputs[*nth].fingerprint = None);
    run.inputs.retain(|input| input.fingerprint.is_some());

    let columns = columns_for(&added, work, &tables)?;
    let mut untouched = HashSet::new();
    for (name, file) in &tables.holdings.files {
        let is_widened = columns.contains_key(&file.group);
        let is_same = files[name].segments.iter().map(|(segment, _)| segment).eq(&file.segments);
        untouched.extend((is_same && !is_widened && !damaged.contains(name)).then_some(name));
    }
    files.retain(|name, _| !untouched.contains(name));
    let mut open = IndexMap::<&String, (String, usize, u64)>::new();
    let mut names = tables.holdings.names;
    for (batch, staged, segment) in fresh {
        let cells = segment.rows * staged.columns.len() as u64;
        let has_room = |(_, own, held): &(String, usize, u64)| {
            if work.request.mode == Mode::Create { *own == batch } else { held + cells <= FILE_CELLS }
        };
        if !open.get(&staged.group).is_some_and(has_room) {
            let number = if work.request.mode == Mode::Create && tables.holdings.names == 0 { batch } else { names };
            names = names.max(number) + 1;
            open.insert(&staged.group, (file_name(&staged.group, number)?, batch, 0));
        }
        let (name, _, held) = &mut open[&staged.group];
        *held += cells;
        let file =
            files.entry(name.clone()).or_insert_with(|| Planned { group: staged.group.clone(), segments: Vec::new() });
        file.segments.push((segment, Rows::New(staged.path.clone())));
    }
    let is_new_recipe = tables
        .runs
        .iter()
        .rev()
        .find_map(|run| run.recipe.as_ref())
        .is_some_and(|then| Some(then) != run.recipe.as_ref());
    let id = run.id.clone();
    if !files.is_empty() || !run.inputs.is_empty() || is_new_recipe {
        tables.write(&files, columns, run).within(|| &job.target)?;
    }

    conflicts.iter().for_each(|conflict| log::warn(error!("passed over: {conflict}")));
    let segments = files.values().flat_map(|file| &file.segments).map(|(segment, _)| segment);
    summary["rows_written"] =
        json!(segments.filter(|segment| segment.run == id).map(|segment| segment.rows).sum::<u64>());
    summary["rows_removed"] = json!(rows_removed);
    summary["conflicts"] = json!(conflicts);
    summary["tables"] =
        files.iter().filter(|(_, file)| !file.segments.is_empty()).map(|(name, _)| name.clone()).collect();
    (summary["steps_written"], summary["steps_skipped"], summary["groups"]) = (json!(0), json!(0), json!({}));
    Ok(())
}
