//! Repairing a store from its inputs.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::contents::Contents;
use super::past::Record;
use super::tiles::{Declared, Ledger};
use super::upkeep::steps_of;
use super::work::Work;
use crate::base::{Result, error, listing};
use crate::field::Labelled;
use crate::io::appender::{Cube, Damage, Run, expanded};

#[derive(Default)]
pub struct Repair {
    /// The arrays whose damaged steps are written again.
    damage: Vec<Damage>,
    chunks: usize,
    /// By group, those steps.
    pub steps: HashMap<String, HashSet<i64>>,
    /// The inputs that gave them.
    pub sources: HashSet<String>,
}

/// The steps that `group` has, by the record alone.
fn recorded_steps(runs: &[Run], group: &str) -> Vec<i64> {
    let mut steps = BTreeSet::new();
    for run in runs {
        steps.extend(run.inputs.iter().filter_map(|input| input.steps.get(group)).flat_map(expanded));
        let Some(written) = run.groups.get(group) else { continue };
        steps.extend(expanded(&written.keys));
        expanded(&written.removed).for_each(|step| _ = steps.remove(&step));
    }
    steps.into_iter().collect()
}

impl Repair {
    /// Finds the damage, and puts back the labels and the variables without steps, without which no group opens.
    pub fn begin(work: &mut Work, cube: &Cube, grid: Option<&Declared>) -> Result<Self> {
        let all = cube.damage()?;
        let mut repair = Self { chunks: all.iter().map(|damage| damage.places.len()).sum(), ..Self::default() };
        for damage in all {
            if damage.name == work.dim {
                cube.restore_times(&damage, recorded_steps(&cube.runs()?, &damage.group))?;
            } else if damage.dims.iter().any(|dim| **dim == *work.dim) {
                repair.damage.push(damage);
            } else {
                work.gather()?;
                let contents = Contents::of(work, grid, None)?.all;
                let parts =
                    contents.iter().filter(|content| content.group == damage.group).flat_map(|content| &content.parts);
                let mut given =
                    parts.filter_map(|part| part.dataset.with_grid_spelt_out().ok()?.member(&damage.name).cloned());
                let absent = || error!("/{}/{} is damaged, and no input has it", damage.group, damage.name);
                cube.restore(&damage, &given.next().ok_or_else(absent)?)?;
            }
        }
        Ok(repair)
    }

    pub fn find_inputs(&mut self, work: &Work, cube: &Cube, record: &Record) -> Result<()> {
        let present = work.sources();
        for Damage { group, name, dims, places } in &self.damage {
            let axis = dims.iter().position(|dim| **dim == *work.dim);
            let Some((axis, (_, stored))) = axis.zip(steps_of(&cube.dataset(group)?, Some(work.dim))?) else {
                continue;
            };
            let (owners, ledger) = (record.owners_in(group, false), Ledger::of(&record.runs, group));
            let damaged: BTreeSet<usize> = places.iter().flat_map(|place| place[axis].clone()).collect();
            let mut lost = Vec::new();
            for at in damaged {
                let key = stored.keys[at];
                let sources = match ledger.steps.get(&key) {
                    Some(entry) => entry.pieces.iter().map(|piece| Some(&piece.source)).collect(),
                    None => vec![owners.get(&key).copied()],
                };
                // What the record does not know, as of another program's store, any input may have.
                if sources.contains(&None) {
                    self.sources.extend(present.iter().map(|source| (*source).clone()));
                }
                lost.extend(
                    sources.iter().flatten().find(|source| !present.contains(*source)).map(|source| (at, *source)),
                );
                self.sources.extend(sources.into_iter().flatten().cloned());
                self.steps.entry(group.clone()).or_default().insert(key);
            }
            if let Some(((first, _), (last, _))) = lost.first().zip(lost.last()) {
                let [first, last] = [first, last].map(|at| stored.labels.get(*at));
                let inputs = listing(indexmap::IndexSet::<&String>::from_iter(lost.iter().map(|(_, source)| *source)));
                let error = error!("/{group}/{name} is damaged from {first} to {last}, and the inputs lack {inputs}");
                // Whatever follows a deleted step is read and written again, so no damage may lie there.
                let chunk = places.iter().map(|place| &place[axis]).max_by_key(|steps| steps.end).unwrap_or(&(0..1));
                let [start, end] = [chunk.start, chunk.end - 1].map(|at| stored.labels.get(at));
                return Err(error.help("give those too").help(format_args!(
                    "or take out each damaged chunk, from the last on: `rhain chunks delete --time-range {start}:{end}`. \
                     Then update=true with force_reingest=true brings back the steps whose inputs you have"
                )));
            }
        }
        Ok(())
    }

    /// Gives the number of chunks that were damaged, and fails if any still is.
    pub fn finish(&self, work: &Work, cube: &Cube) -> Result<usize> {
        let left = if work.request.dry_run || self.damage.is_empty() { Vec::new() } else { cube.damage()? };
        match left.first() {
            Some(Damage { group, name, .. }) => {
                Err(error!("/{group}/{name} is still damaged, since no input gave those steps")
                    .help("`rhain verify` lists the chunks, and `rhain chunks delete --time-range` takes steps out"))
            }
            None => Ok(self.chunks),
        }
    }
}
