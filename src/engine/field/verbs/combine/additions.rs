//! Archives in which only some of the files have a variable.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

use super::join::Part;
use super::timing::{clock, time_name};
use crate::base::{Result, error, log};
use crate::field::model::{Dataset, Labelled, Name, Variable};
use crate::plan::Plan;

/// Files that hold the same variables, or that continue one another.
#[derive(Default)]
struct Run {
    files: Vec<usize>,
    /// The quantities that lie along time.
    quantities: HashSet<Name>,
    times: HashSet<String>,
}

impl Run {
    fn add(&mut self, nth: usize, file: &Dataset) -> Result<()> {
        let Some(dim) = time_name(file) else { return Ok(()) };
        let Some(times) = clock(file, &dim).or(file.coords.get(&dim)) else { return Ok(()) };
        self.times.extend(times.data.load()?.scalars().map(|time| time.to_string()));
        let is_timed = |name: &&Name| times.dims.is_empty() || file.variables[*name].has_dim(&dim);
        self.quantities.extend(file.quantity_names().into_iter().filter(is_timed).cloned());
        self.files.push(nth);
        Ok(())
    }

    /// Files that are split by variable may share one too, as those on model levels share the surface pressure.
    fn continues(&self, other: &Self) -> bool {
        !self.quantities.is_disjoint(&other.quantities) && self.times.is_disjoint(&other.times)
    }
}

/// `model` for a file that lacks it. What does not lie along time is the same for all files.
fn stand_in(model: &Variable, file: &Dataset) -> Result<Variable> {
    let dim = time_name(file).unwrap_or_default();
    let mut shape = model.shape().to_vec();
    match (model.axis_of(&dim), file.size_of(&dim)) {
        (Some(axis), Ok(steps)) => shape[axis] = steps,
        (None, Ok(_)) if !shape.is_empty() || crate::field::crs::is_mapping(model) => return Ok(model.clone()),
        _ => {}
    }
    Ok(Variable { data: Plan::missing(model.dtype(), &shape)?, ..model.clone() })
}

/// Where files continue one another in time, each gets the variables of the others, as missing values.
pub fn with_added_variables(mut parts: Vec<Part>) -> Result<Vec<Part>> {
    let names = |file: &Dataset| file.variables.keys().cloned().collect::<BTreeSet<Name>>();
    if parts.iter().all(|(_, file)| names(file) == names(&parts[0].1)) {
        return Ok(parts);
    }
    let mut alike = IndexMap::<_, Run>::new();
    for (nth, (_, file)) in parts.iter().enumerate() {
        alike.entry(names(file)).or_default().add(nth, file)?;
    }
    let mut runs: Vec<Run> = Vec::new();
    for run in alike.into_values() {
        let Some(earlier) = runs.iter_mut().find(|earlier| earlier.continues(&run)) else {
            runs.push(run);
            continue;
        };
        earlier.files.extend(run.files);
        earlier.quantities.extend(run.quantities);
        earlier.times.extend(run.times);
    }
    for Run { files, quantities, .. } in runs {
        let models: IndexMap<Name, Variable> =
            files.iter().flat_map(|nth| (*parts[*nth].1.variables).clone()).collect();
        for (name, model) in models {
            let lacking = Vec::from_iter(files.iter().filter(|nth| parts[**nth].1.member(&name).is_none()));
            if let Some(first) = lacking.first().filter(|_| quantities.contains(&name)) {
                let (count, all, example) = (lacking.len(), files.len(), &parts[**first].0);
                log::warn(error!(
                    "`{name}` is not in {count} of the {all} files, such as {example}, and is missing at their times"
                ));
            }
            for nth in lacking {
                let file = &mut parts[*nth].1;
                let added = stand_in(&model, file)?;
                Arc::make_mut(&mut file.variables).insert(name.clone(), added);
            }
        }
    }
    Ok(parts)
}
