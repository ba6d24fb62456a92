//! Files as one series in time.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::additions::with_added_variables;
use super::join::{Part, concat, merge};
use super::timing::{clock, time_name};
use crate::array::Scalar;
use crate::base::{Result, Within, error, listing};
use crate::field::model::axis::Role;
use crate::field::model::identity::Methods;
use crate::field::model::select::sorted_order;
use crate::field::model::{Attr, Dataset, Labelled, Name, Variable};

/// An archive as one dataset: files with the same variables are joined along time, in time order,
/// and the results are merged. A time that occurs twice is an error.
pub fn archive(parts: Vec<Part>) -> Result<Dataset> {
    if let [(_, only)] = &parts[..] {
        return Ok(only.clone());
    }
    let mut joined = Vec::new();
    for series in by_variables(with_added_variables(with_like_companions(parts)?)?) {
        let Some(dim) = time_name(&series[0].1) else {
            joined.extend(series);
            continue;
        };
        check_all_state_meaning(series.iter().map(|(name, part)| (name.as_str(), part)))?;
        let whole = in_time_order(&concat(&series, &dim)?, &dim)?;
        if let Some(time) = repeated_time(&whole, &dim)? {
            let has = |part: &Dataset| {
                let times = clock(part, &dim).or(part.coords.get(&dim)).and_then(|times| times.data.load().ok());
                times.is_some_and(|times| times.scalars().any(|at| at == time))
            };
            let holders = listing(series.iter().filter(|(_, part)| has(part)).map(|(name, _)| name));
            return Err(error!("the time {time} occurs twice, in {holders}")
                .help("leave out the files that overlap, or join them with concat() and use drop_duplicates()"));
        }
        joined.push((series[0].0.clone(), whole));
    }
    merge(&joined)
}

/// Where files of the same quantities differ in which bounds and the like they list, those move to the coordinates.
fn with_like_companions(parts: Vec<Part>) -> Result<Vec<Part>> {
    let mut quantities = Vec::new();
    let mut listed = HashMap::<BTreeSet<Name>, HashSet<BTreeSet<&Name>>>::new();
    for (_, part) in &parts {
        let own: Vec<Name> = part.quantity_names().into_iter().cloned().collect();
        listed.entry(own.iter().cloned().collect()).or_default().insert(part.variables.keys().collect());
        quantities.push(own);
    }
    let alike = |((name, part), own): (&Part, Vec<Name>)| {
        let differs = listed[&own.iter().cloned().collect::<BTreeSet<_>>()].len() > 1;
        Ok((name.clone(), if differs { part.only(&own)? } else { part.clone() }))
    };
    parts.iter().zip(quantities).map(alike).collect()
}

/// The parts sorted into sets that hold the same variables.
pub fn by_variables(parts: Vec<Part>) -> Vec<Vec<Part>> {
    let mut sets = indexmap::IndexMap::<Vec<Name>, Vec<Part>>::new();
    for part in parts {
        let mut names: Vec<Name> = part.1.variables.keys().cloned().collect();
        names.sort();
        sets.entry(names).or_default().push(part);
    }
    sets.into_values().collect()
}

pub fn in_time_order(dataset: &Dataset, dim: &str) -> Result<Dataset> {
    match clock(dataset, dim) {
        Some(times) => dataset.take(dim, &sorted_order(&times.data.load()?).into_iter().collect()),
        None => Ok(dataset.clone()),
    }
}

/// The first time that a dataset in time order holds twice. Observations along another dimension may share one.
fn repeated_time(dataset: &Dataset, dim: &str) -> Result<Option<Scalar>> {
    let is_axis = dataset.find_dim(Role::Time).is_some();
    let Some(times) = clock(dataset, dim).filter(|_| is_axis) else { return Ok(None) };
    let times = times.data.load()?;
    Ok(times.scalars().zip(times.scalars().skip(1)).find(|(a, b)| a == b).map(|(time, _)| time))
}

/// Fails if the files of one series hold different quantities under one name, or only some say what its units or flags
/// are.
pub fn check_all_state_meaning<'a>(files: impl IntoIterator<Item = (&'a str, &'a Dataset)>) -> Result<()> {
    let files = Vec::from_iter(files);
    check_none_is_silent(&files)?;
    // One file is kept for each wording, since the first may state less than two others that disagree.
    let mut wordings = HashMap::<&Name, Vec<(&str, &Variable)>>::new();
    for (file, dataset) in files {
        for name in dataset.quantity_names() {
            let variable = &dataset.variables[name];
            let earlier = wordings.entry(name).or_default();
            if earlier.iter().any(|(_, known)| known.is_described_like(variable)) {
                continue;
            }
            for (other, known) in &*earlier {
                let blame = || format!("{file} does not match {other}: variable `{name}`");
                known.check_same_quantity(variable, Methods::Complete).within(blame)?;
            }
            earlier.push((file, variable));
        }
    }
    Ok(())
}

fn check_none_is_silent(files: &[(&str, &Dataset)]) -> Result<()> {
    let mut seen = HashMap::new();
    for &(file, dataset) in files {
        let is_bounds = |name: &str| dataset.coords.values().any(|coord| coord.bounds_name() == Some(name));
        for (name, variable) in dataset.variables.iter().filter(|(name, _)| !is_bounds(name)) {
            let units = variable.known().units.filter(|units| !units.trim().is_empty());
            let flags = variable.attrs.get("flag_meanings").map(Attr::to_string);
            for (attr, stated) in [("units", units), ("flag_meanings", flags)] {
                let (first, before) = seen.entry((name, attr)).or_insert((file, stated.clone()));
                let (with, text, without) = match (&*before, &stated) {
                    (Some(text), None) | (None, Some(text)) if text == "1" => continue,
                    (Some(text), None) => (*first, text, file),
                    (None, Some(text)) => (file, text, *first),
                    _ => continue,
                };
                let error = error!("the {attr} of `{name}` are `{text}` in {with}, and {without} does not say so");
                return Err(error.help("open that one by itself, and say what they are with assign_attrs()"));
            }
        }
    }
    Ok(())
}

#[doc(hidden)]
impl Dataset {
    /// If the steps of `dim` have no labels, with those of its time coordinate, whatever that is called.
    pub fn labelled_by_time(self, dim: &str) -> Result<Self> {
        match self.times_along(dim).filter(|_| self.labels(dim).is_none()) {
            Some(times) => self.assign_coord(dim, times.with_data(times.data.clone())),
            None => Ok(self),
        }
    }
}
