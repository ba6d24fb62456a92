//! Joining fields and datasets. Every join is strict: what does not agree is an error.

use std::sync::Arc;

use crate::array::Scalar;
use crate::base::{Error, Result, Within, bail, error, listing};
use crate::field::model::axis::{Role, find_coord};
use crate::field::model::select::sorted_order;
use crate::field::model::{Dataset, Field, Labelled, Name, Variable, Variables, align};
use crate::plan::Plan;

/// A dataset, and what messages call it, such as its file.
pub type Part = (String, Dataset);

/// Joins `parts` along `dim`, in the order given. Where `dim` is no dimension yet, each part is one step.
/// Variables without it must be equal in all parts; attributes are those of the first.
pub fn concat(parts: &[Part], dim: &str) -> Result<Dataset> {
    let Some((first_name, first)) = parts.first() else { bail!("there is nothing to join") };
    let stepped =
        |part: &Dataset| if part.sizes().contains_key(dim) { Ok(part.clone()) } else { part.expand_dims(dim, None) };
    let first = stepped(first)?;
    let pair = |name: &str| format!("{name} does not match {first_name}");
    let mut aligned = vec![first.clone()];
    for (name, part) in &parts[1..] {
        aligned
            .push(align::onto_except(&first, part, Some(dim)).and_then(|part| stepped(&part)).within(|| pair(name))?);
    }
    for ((name, _), part) in parts.iter().zip(&aligned) {
        let lacking = |from: &Dataset, of: &Dataset| {
            of.variables.keys().find(|name| !from.variables.contains_key(*name)).cloned()
        };
        if let Some(variable) = lacking(part, &first).or_else(|| lacking(&first, part)) {
            return Err(error!("only one of them has the variable `{variable}`").within(pair(name)));
        }
    }
    let join = |home: fn(&Dataset) -> &Variables, strict: bool| {
        let mut joined = Variables::new();
        for (name, leader) in home(&first) {
            let Some(pieces) = aligned.iter().map(|part| home(part).get(name)).collect::<Option<Vec<_>>>() else {
                continue;
            };
            let mut plans = Vec::new();
            for ((source, _), piece) in parts.iter().zip(pieces) {
                let matched = match leader.has_dim(dim) || piece.has_dim(dim) {
                    true => piece_for(leader, piece).map(|plan| plans.push(plan)),
                    false if strict && !leader.same_values(piece)? => {
                        Err(error!("it has no `{dim}` dimension, and its values differ"))
                    }
                    false => Ok(()),
                };
                matched.within(|| format!("variable `{name}`")).within(|| pair(source))?;
            }
            let variable = match leader.axis_of(dim) {
                Some(axis) => Variable {
                    data: Plan::concat(&plans, axis).within(|| format!("variable `{name}`"))?,
                    ..leader.clone()
                },
                None => leader.clone(),
            };
            joined.insert(name.clone(), variable);
        }
        Ok::<_, Error>(joined)
    };
    let mut coords = join(|part| &part.coords, false)?;
    for (name, coord) in first.coords.iter().filter(|(_, coord)| coord.dims.is_empty()) {
        if let Some(spread) = varying_scalar(name, coord, &aligned, dim)? {
            coords.insert(name.clone(), spread);
        }
    }
    Dataset::new(join(|part| &part.variables, true)?, coords, first.attrs.clone())
}

/// The values of `piece`, arranged to follow those of `leader`.
fn piece_for(leader: &Variable, piece: &Variable) -> Result<Plan> {
    if piece.dims.len() != leader.dims.len() || !leader.dims.iter().all(|dim| piece.has_dim(dim)) {
        bail!("it lies on ({}) against ({})", listing(&*piece.dims), listing(&*leader.dims));
    }
    if let (Some(ours), Some(theirs)) = (leader.text_attr("units"), piece.text_attr("units"))
        && ours.trim() != theirs.trim()
    {
        bail!("its units are `{theirs}` against `{ours}`");
    }
    leader.dtype().common(piece.dtype())?;
    Ok(piece.arranged(leader.dims.clone())?.data)
}

/// A scalar coordinate that differs between the parts comes to lie along `dim`, as in xarray.
fn varying_scalar(name: &Name, first: &Variable, parts: &[Dataset], dim: &str) -> Result<Option<Variable>> {
    let mut plans = Vec::new();
    let mut varies = false;
    for part in parts {
        let Some(coord) = part.coords.get(name).filter(|coord| coord.dims.is_empty()) else { return Ok(None) };
        varies |= !first.same_values(coord)?;
        plans.push(coord.broadcast(&[(dim.into(), part.size_of(dim)?)].into())?.data);
    }
    varies
        .then(|| Ok(Variable::new([Name::from(dim)], Plan::concat(&plans, 0)?)?.with_attrs(first.attrs.clone())))
        .transpose()
}

/// [`concat`] for fields, which need not share a name.
pub fn concat_fields(fields: &[Field], dim: &str) -> Result<Field> {
    const NAME: &str = "values";
    let part = |(nth, field): (usize, &Field)| Ok((format!("item {nth}"), field.to_dataset(NAME)?));
    let joined = concat(&fields.iter().enumerate().map(part).collect::<Result<Vec<_>>>()?, dim)?;
    Ok(Field { name: fields[0].name.clone(), ..joined.field(NAME)? })
}

/// One dataset with the variables of all `parts`. A variable that several have must be equal in them.
pub fn merge(parts: &[Part]) -> Result<Dataset> {
    let mut merged = Dataset::default();
    for (source, part) in parts {
        let mut add = || {
            let part = align::onto(&merged, part)?;
            let mut variables = (*merged.variables).clone();
            let mut coords = (*merged.coords).clone();
            for (name, variable) in part.variables.iter() {
                if !variables.entry(name.clone()).or_insert_with(|| variable.clone()).same_values(variable)? {
                    bail!("the variable `{name}` occurs twice, with different values");
                }
            }
            for (name, coord) in part.coords.iter() {
                coords.entry(name.clone()).or_insert_with(|| coord.clone());
            }
            let attrs = if merged.attrs.is_empty() { &part.attrs } else { &merged.attrs };
            merged = Dataset::new(variables, coords, attrs.clone())?;
            Ok(())
        };
        add().within(|| source)?;
    }
    Ok(merged)
}

/// An archive as one dataset: files with the same variables are joined along time, in time order,
/// and the results are merged. A time that occurs twice is an error.
pub fn archive(parts: Vec<Part>) -> Result<Dataset> {
    if let [(_, only)] = &parts[..] {
        return Ok(only.clone());
    }
    let mut joined = Vec::new();
    for series in by_variables(parts) {
        let Some(dim) = time_name(&series[0].1) else {
            joined.extend(series);
            continue;
        };
        let whole = in_time_order(&concat(&series, &dim)?, &dim)?;
        if let Some(time) = repeated_time(&whole, &dim)? {
            let has = |part: &Dataset| {
                part.coords
                    .get(&dim)
                    .and_then(|times| times.data.load().ok())
                    .is_some_and(|times| times.scalars().any(|at| at == time))
            };
            let holders = listing(series.iter().filter(|(_, part)| has(part)).map(|(name, _)| name));
            return Err(error!("the time {time} occurs twice, in {holders}").help("leave out the files that overlap"));
        }
        joined.push((series[0].0.clone(), whole));
    }
    merge(&joined)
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

/// The time dimension, or else a scalar time coordinate, which makes the dataset one step.
pub fn time_name(dataset: &Dataset) -> Option<Name> {
    let scalar = || find_coord(&dataset.coords, Role::Time).filter(|(_, coord)| coord.dims.is_empty());
    dataset.find_dim(Role::Time).or_else(|| scalar().map(|(name, _)| name.clone()))
}

pub fn in_time_order(dataset: &Dataset, dim: &str) -> Result<Dataset> {
    match dataset.labels(dim) {
        Some(times) => dataset.take(dim, &sorted_order(&times.data.load()?).into_iter().collect()),
        None => Ok(dataset.clone()),
    }
}

/// The first time that a dataset in time order holds twice.
pub fn repeated_time(dataset: &Dataset, dim: &str) -> Result<Option<Scalar>> {
    let Some(times) = dataset.labels(dim) else { return Ok(None) };
    let times = times.data.load()?;
    Ok(times.scalars().zip(times.scalars().skip(1)).find(|(a, b)| a == b).map(|(time, _)| time))
}

#[doc(hidden)]
impl Field {
    /// A dataset of this field alone, under `name`.
    pub fn to_dataset(&self, name: &str) -> Result<Dataset> {
        let mut coords = (*self.coords).clone();
        match coords.get(name) {
            // A coordinate taken as a field is still just that coordinate.
            Some(coord) if coord.data.id() == self.data().id() => {
                Dataset::new(Variables::new(), coords, Arc::default())
            }
            Some(_) if self.variable.has_dim(name) => {
                Err(error!("the field has the name of its dimension `{name}`").help("give it another with rename()"))
            }
            _ => {
                coords.shift_remove(name);
                Dataset::new([(name.into(), self.variable.clone())].into(), coords, Arc::default())
            }
        }
    }
}
