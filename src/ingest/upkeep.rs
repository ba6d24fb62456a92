//! Looking after a product: what it lacks, and taking things out of it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::deleted::digests;
pub use super::tiles::Ledger;
use super::tiles::{Assembly, Rules, share_filled};
use crate::array::time::{Time, usual_step};
use crate::base::{Result, Within, bail, error, unknown};
use crate::field::{DType, Dataset, Labelled, combine};
use crate::io::appender::tables::Tables;
use crate::io::appender::{
    Content, Cube, FIRECUBE_STATE, Input, Keys, Mode, Part, Past, Provenance, Request, Run, expanded, gaps_in,
};

/// What the record of a deletion has in place of a plugin's name.
pub const DELETION: &str = "delete";

#[derive(Serialize)]
pub struct Gap {
    pub after: String,
    pub before: String,
    /// About how many steps would lie between.
    pub missing: i64,
}

#[derive(Serialize)]
pub struct Incomplete {
    pub step: String,
    /// Its place along the axis.
    pub slot: usize,
    /// The share of its cells that some input has filled.
    pub filled: f64,
}

#[derive(Default, Serialize)]
pub struct Lacks {
    pub gaps: Vec<Gap>,
    pub incomplete: Vec<Incomplete>,
}

/// The dimension of a group's steps, and their labels. The default is its time.
pub fn steps_of(dataset: &Dataset, dim: Option<&str>) -> Result<Option<(String, Keys)>> {
    let Some(dim) = dim.map(str::to_owned).or_else(|| Some(combine::time_name(dataset)?.to_string())) else {
        return Ok(None);
    };
    let part = Part { name: "the store".to_owned(), dataset: dataset.clone(), inputs: Vec::new() };
    Ok(Keys::of(&part, &dim)?.map(|keys| (dim, keys)))
}

impl Lacks {
    /// `step` is the distance that is expected, by default the usual one.
    pub fn of(dataset: &Dataset, dim: Option<&str>, ledger: &Ledger, step: Option<i64>) -> Result<Self> {
        let Some((_, Keys { keys, labels })) = steps_of(dataset, dim)? else { return Ok(Self::default()) };
        let label = |at: usize| labels.get(at).to_string();
        let times = if matches!(labels.dtype(), DType::Time(_)) { &keys[..] } else { &[] };
        let usual = step.or_else(|| usual_step(times.iter().copied())).unwrap_or(1).max(1);
        let gap = |at: usize| Gap {
            after: label(at),
            before: label(at + 1),
            missing: (times[at + 1] - times[at] + usual / 2) / usual - 1,
        };
        let state = dataset.variables.get(FIRECUBE_STATE).map(|state| state.data.load()?.to_f64()).transpose()?;
        let sizes = dataset.sizes();
        let mut shares = HashMap::new();
        let incomplete = |(slot, key): (usize, &i64)| {
            let filled = match ledger.steps.get(key) {
                _ if state.as_ref().is_some_and(|state| state.get(slot) != Some(&1.0)) => 0.0,
                Some(entry) => {
                    let regions = Vec::from_iter(entry.pieces.iter().map(|piece| &piece.region));
                    *shares.entry(regions).or_insert_with_key(|regions| share_filled(regions, &sizes))
                }
                None => 1.0,
            };
            (filled < 1.0).then(|| Incomplete { step: label(slot), slot, filled })
        };
        Ok(Self {
            gaps: gaps_in(times, step).map(gap).collect(),
            incomplete: keys.iter().enumerate().filter_map(incomplete).collect(),
        })
    }
}

/// What is to be taken out.
pub enum Doomed {
    /// From the first date to the last, each with all of its period.
    Between([String; 2]),
    /// What these runs wrote, unless a later one has written it again.
    WrittenBy(Vec<String>),
}

fn check_known(ids: &[String], runs: &[Run]) -> Result<()> {
    let absent = ids.iter().find(|id| runs.iter().all(|run| run.id != **id));
    absent.map_or(Ok(()), |id| {
        Err(unknown("run", id, runs.iter().rev().take(5).map(|run| &run.id))
            .help("`rhain chunks runs list` shows rhain's runs. For another program's, use `rhain chunks delete --time-range`"))
    })
}

/// The steps that `run` wrote in `group`. An early record has only their count, their range, and those of its inputs.
fn written_by(run: &Run, group: &str, stored: &Keys) -> Result<Vec<i64>> {
    let Some(written) = run.groups.get(group).filter(|written| written.steps > 0) else { return Ok(Vec::new()) };
    if !written.keys.is_empty() {
        return Ok(expanded(&written.keys).collect());
    }
    let range = written.time_range.as_ref().map_or(Ok(i64::MIN..i64::MAX), |ends| between(ends, stored))?;
    let given: HashSet<i64> = run.inputs.iter().filter_map(|input| input.steps.get(group)).flat_map(expanded).collect();
    let is_own = |key: &i64| range.contains(key) && (given.is_empty() || given.contains(key));
    let steps = Vec::from_iter(stored.keys.iter().copied().filter(is_own).take(if written.time_range.is_some() {
        usize::MAX
    } else {
        written.steps
    }));
    if steps.len() > written.steps {
        return Err(error!("the record does not say which steps the run {} wrote", run.id)
            .help("use `rhain chunks delete --time-range`"));
    }
    Ok(steps)
}

fn between([first, last]: &[String; 2], stored: &Keys) -> Result<Range<i64>> {
    let DType::Time(calendar) = stored.labels.dtype() else { bail!("its steps are not times") };
    let range = Time::parse_period(first, calendar)?.start..Time::parse_period(last, calendar)?.end;
    if range.is_empty() { Err(error!("the range from {first} to {last} ends before it starts")) } else { Ok(range) }
}

/// The steps of one group that only lose pieces, and what else is to become of it.
fn deletion_in(
    dataset: &Dataset,
    (dim, stored): &(String, Keys),
    group: &str,
    runs: &[Run],
    doomed: &Doomed,
) -> Result<(Vec<Part>, Past)> {
    let ledger = Ledger::of(runs, group);
    let mut deleted = HashSet::new();
    let mut rules = Rules { mode: Mode::Update, ..Rules::default() };
    match doomed {
        Doomed::Between(ends) => {
            let range = between(ends, stored)?;
            // A slot keeps its place, since writers know it by its number.
            let is_slot = |key: &i64| ledger.steps.get(key).is_some_and(|entry| entry.is_slot);
            (rules.cleared, deleted) = stored.keys.iter().copied().filter(|key| range.contains(key)).partition(is_slot);
        }
        Doomed::WrittenBy(ids) => {
            for run in runs.iter().skip_while(|run| !ids.contains(&run.id)) {
                let steps = written_by(run, group, stored)?;
                if ids.contains(&run.id) {
                    deleted.extend(steps)
                } else {
                    steps.iter().for_each(|step| _ = deleted.remove(step))
                }
            }
            deleted.retain(|step| !ledger.steps.contains_key(step));
            rules.undone = ids;
        }
    }
    if ledger.steps.is_empty() || rules.undone.is_empty() && rules.cleared.is_empty() {
        return Ok((Vec::new(), Past { deleted, ..Past::default() }));
    }
    let assembly = Assembly { dim, stored: dataset, ledger: &ledger, declared: None, vacated: &HashSet::new(), rules };
    let assembled = assembly.assemble(&[], &[], &|_| false)?;
    if let Some(conflict) = assembled.conflicts.first() {
        let error = error!("the run's pieces at {} are mixed with those of others", conflict.step);
        return Err(error.help(
            "delete that step with `rhain chunks delete --time-range`, and ingest the others with force_reingest=true",
        ));
    }
    deleted.extend(assembled.emptied);
    Ok((assembled.parts, Past { deleted, tiles: assembled.tiles, ..Past::default() }))
}

/// Whether a `deletion` takes anything out of `group` that `input` gave.
fn takes_from(deletion: &Past, group: &str, input: &Input) -> bool {
    let mut steps = input.steps.get(group).into_iter().flat_map(expanded);
    steps.any(|step| deletion.deleted.contains(&step)) || deletion.tiles.iter().any(|tile| tile.source == input.source)
}

/// Takes steps out of `groups` in one write, unless it is a `dry_run`. Tells which.
pub fn delete_steps(
    cube: &Cube,
    groups: &[String],
    dim: Option<&str>,
    doomed: &Doomed,
    dry_run: bool,
) -> Result<Value> {
    let runs = cube.runs()?;
    if let Doomed::WrittenBy(ids) = doomed {
        check_known(ids, &runs)?;
    }
    let mut provenance = Provenance { is_news: true, ..Provenance::of(DELETION) };
    let mut contents = Vec::new();
    let mut told = IndexMap::new();
    for group in groups {
        let dataset = cube.dataset(group)?;
        let Some(steps) = steps_of(&dataset, dim)? else { continue };
        let (parts, past) =
            deletion_in(&dataset, &steps, group, &runs, doomed).within(|| format!("group `{group}`"))?;
        let (dim, stored) = steps;
        let places = Vec::from_iter((0..stored.keys.len()).filter(|at| past.deleted.contains(&stored.keys[*at])));
        let range = places
            .first()
            .zip(places.last())
            .map(|(first, last)| [first, last].map(|at| stored.labels.get(*at).to_string()));
        let cleared: usize = parts.iter().filter_map(|part| part.dataset.size_of(&dim).ok()).sum();
        told.insert(group, json!({"steps_removed": places.len(), "time_range": range, "steps_cleared": cleared}));
        if !places.is_empty() || cleared > 0 {
            provenance.past.insert(group.clone(), past);
            contents.push(Content { group: group.clone(), dim: Some(dim), parts });
        }
    }
    if told.is_empty() {
        return Err(error!("no group has steps in time").help("name their dimension with --time-dim"));
    }
    if !dry_run && !contents.is_empty() {
        let is_affected = |input: &Input| provenance.past.iter().any(|(group, past)| takes_from(past, group, input));
        provenance.run.deleted_inputs = digests(&runs, is_affected)?;
        cube.write(
            &Request { mode: Mode::Update, shows_progress: true, ..Request::default() },
            &contents,
            &provenance,
        )?;
    }
    let removed: u64 = told.values().filter_map(|group| group["steps_removed"].as_u64()).sum();
    Ok(json!({"dry_run": dry_run, "steps_removed": removed, "groups": told}))
}

/// The same, for the rows of a Parquet product. A `group` leaves the others alone.
pub fn delete_rows(tables: &Tables, group: Option<&str>, doomed: &Doomed, dry_run: bool) -> Result<Value> {
    let Doomed::WrittenBy(ids) = doomed else {
        return Err(error!("rows are deleted by their run").help("use `rhain chunks delete-span --run-id`"));
    };
    check_known(ids, &tables.runs)?;
    let mut files = IndexMap::new();
    let mut removed = 0;
    for name in tables.holdings.files.keys() {
        let mut planned = tables.planned(name);
        let is_chosen = group.is_none_or(|group| group == planned.group);
        let rows: u64 =
            planned.segments.extract_if(.., |(it, _)| is_chosen && ids.contains(&it.run)).map(|(it, _)| it.rows).sum();
        removed += rows;
        files.extend((rows > 0).then(|| (name.clone(), planned)));
    }
    if !dry_run && !files.is_empty() {
        let undone = tables.runs.iter().filter(|run| ids.contains(&run.id));
        let sources: HashSet<&String> = undone.flat_map(|run| &run.inputs).map(|input| &input.source).collect();
        let deleted_inputs = digests(&tables.runs, |input| sources.contains(&input.source))?;
        tables.write(&files, IndexMap::new(), Run { deleted_inputs, ..Provenance::of(DELETION).run })?;
    }
    Ok(json!({"dry_run": dry_run, "rows_removed": removed, "tables": Vec::from_iter(files.keys())}))
}
