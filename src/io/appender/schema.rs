//! Whether a part fits those before it and the store: the same grid, variables, units and static values.

use std::collections::HashMap;
use std::sync::Arc;

use super::Part;
use super::firecube::STATE;
use crate::base::{Error, Result, Within, bail, error, listing, log, pool};
use crate::field::axis::is_horizontal;
use crate::field::companions::is_scalar_level;
use crate::field::crs::check_same_system;
use crate::field::identity::Methods;
use crate::field::select::{Method, positions};
use crate::field::units::FORMER_UNITS;
use crate::field::{Dataset, Field, Labelled, Name, Scalar, Variable, Variables, align, units};

/// Coordinates and data variables alike.
pub fn members(dataset: &Dataset) -> impl Iterator<Item = (&Name, &Variable)> {
    dataset.coords.iter().chain(dataset.variables.iter())
}

/// A part with `dim` as a dimension. One with a scalar time is one step.
pub fn stepped(part: &Part, dim: &str) -> Result<Part> {
    let mut dataset = part.dataset.clone();
    if dataset.variables.contains_key(STATE) {
        dataset = dataset.without(&[STATE.into()])?;
    }
    if !dataset.sizes().contains_key(dim) {
        // A scalar that no variable lists as its coordinate is still the file's time.
        if let Some(scalar) = dataset.variables.get(dim).filter(|scalar| scalar.dims.is_empty()).cloned() {
            dataset = dataset.without(&[dim.into()])?.assign_coord(dim, scalar)?;
        }
        if !dataset.coords.get(dim).is_some_and(|coord| coord.dims.is_empty()) {
            let error = error!("it has no dimension `{dim}`, only ({})", listing(dataset.sizes().keys()));
            return Err(error
                .help(
                    "set TIME_DIM, or --option time_dim=NAME, to the right one; or rename() it, or add it with \
                     expand_dims()",
                )
                .within(&part.name));
        }
        dataset = dataset.expand_dims(dim, None).within(|| &part.name)?;
        // The ends of a forecast's steps move with its start.
        let is_start = dataset.coords[dim].text_attr("standard_name") == Some("forecast_reference_time");
        if let Some(ends) = dataset.coords.get("valid_time").filter(|ends| is_start && !ends.has_dim(dim)) {
            let sizes = [(dim.into(), 1)].into_iter().chain(ends.sizes()).collect();
            dataset = dataset.assign_coord("valid_time", ends.broadcast(&sizes)?)?;
        }
    }
    Ok(Part { dataset, ..part.clone() })
}

/// With the bounds of its `labels` along `dim` under the names that `model` has.
fn with_bounds_like(
    dataset: &Dataset,
    dim: &str,
    labels: Variable,
    model: Option<&(Name, Variable)>,
) -> Result<Dataset> {
    let (Some((own, bounds)), Some((name, model))) = (labels.bounds.as_deref(), model) else {
        return Ok(dataset.clone());
    };
    if own == name && bounds.dims == model.dims {
        return Ok(dataset.clone());
    }
    let bounds = Variable { dims: model.dims.clone(), ..bounds.clone() };
    let renamed = labels.referring_to(|old| (old == &**own).then(|| name.to_string())).bounded_by(name, &bounds)?;
    dataset.without(std::slice::from_ref(own))?.assign_coord(dim, renamed)
}

/// The parts as they are stored. What only describes their grid is left out where it cannot be kept for all steps:
/// if the `stored` group lacks it, or it lies along `dim` and some part does.
pub fn spelt_out(parts: &[Part], dim: &str, stored: Option<&Dataset>) -> Result<Vec<Part>> {
    let bounds_in = |dataset: &Dataset| dataset.bounded(dataset.labels(dim)?).ok()?.bounds;
    let model = stored.into_iter().chain(parts.iter().map(|part| &part.dataset)).find_map(bounds_in);
    let is_bounded = parts.iter().all(|part| bounds_in(&part.dataset).is_some());
    let spell = |part: &Part| {
        let Some(labels) = part.dataset.labels(dim) else { return part.dataset.with_grid_spelt_out() };
        let labels = part.dataset.bounded(labels)?;
        if stored.is_none() && !is_bounded {
            labels.check_needs_no_bounds()?;
        }
        with_bounds_like(&part.dataset, dim, labels, model.as_deref())?.with_grid_spelt_out()
    };
    let datasets = pool::map(parts, |part| spell(part).within(|| &part.name))?;
    let mut counts = HashMap::<&Name, usize>::new();
    datasets.iter().flat_map(members).for_each(|(name, _)| *counts.entry(name).or_default() += 1);
    let fitted = |(part, dataset): (&Part, &Dataset)| {
        let has_no_place = |name: &Name, variable: &Variable| match stored {
            Some(stored) => stored.member(name).is_none(),
            None => variable.has_dim(dim) && counts[name] < parts.len(),
        };
        let describes = |name: &Name, variable: &Variable| {
            is_scalar_level(name, variable) && dataset.coords.contains_key(name)
                || dataset.is_auxiliary(&Field::from(variable.clone()).named(name))
        };
        let surplus = members(dataset).filter(|(name, it)| has_no_place(name, it) && describes(name, it));
        let surplus: Vec<Name> = surplus.map(|(name, _)| name.clone()).collect();
        Ok(Part { dataset: dataset.without(&surplus)?, ..part.clone() })
    };
    parts.iter().zip(&datasets).map(fitted).collect()
}

/// `part`, with the labels of its time coordinate if it has no others.
pub fn labelled(part: Part, dim: &str) -> Result<Part> {
    Ok(Part { dataset: part.dataset.labelled_by_time(dim)?, ..part })
}

/// What all parts must agree with: the store, or else the earliest part.
pub struct Schema<'a> {
    dim: &'a str,
    name: &'a str,
    pub dataset: Dataset,
    is_stored: bool,
    /// For each static variable that a later part brought, which.
    brought_by: Vec<(Name, &'a str)>,
}

impl<'a> Schema<'a> {
    pub fn new(dim: &'a str, name: &'a str, dataset: &Dataset, is_stored: bool) -> Result<Self> {
        // Static values are compared with every part, and are read once if they are not large.
        let hold = |variable: &Variable| {
            if variable.has_dim(dim) || variable.data.cells() > 1 << 22 {
                Ok(variable.clone())
            } else {
                variable.loaded()
            }
        };
        Ok(Self { dim, name, dataset: dataset.map_all(hold).within(|| name)?, is_stored, brought_by: Vec::new() })
    }

    fn find(&self, name: &str) -> Option<&Variable> {
        self.dataset.member(name).or_else(|| self.dataset.coords.get(name))
    }

    /// The release that began to note a resampling in `cell_methods` also began to give it time bounds.
    fn methods(&self) -> Methods {
        let has_bounds = self.dataset.labels(self.dim).is_some_and(|labels| labels.bounds_name().is_some());
        if self.is_stored && !has_bounds { Methods::MayLackLast } else { Methods::Complete }
    }

    /// Remembers the units of `part` for a stored variable that has none, so that later steps are compared with those.
    fn learn_units(&mut self, part: &Part) {
        for (name, given) in part.dataset.variables.iter().filter(|(_, variable)| variable.has_dim(self.dim)) {
            let is_unknown = self.dataset.variables.get(name).is_some_and(|held| held.known().units.is_none());
            if is_unknown && given.known().units.is_some() && given.dtype().is_numeric() {
                let held = &mut Arc::make_mut(&mut self.dataset.variables)[name];
                *held = held.clone().knowing(given.known().into_former());
            }
        }
    }

    /// In a new group, takes on the static variables that only `part` has.
    pub fn widen(&mut self, part: &'a Part) -> Result<()> {
        self.learn_units(part);
        for (name, variable) in
            members(&part.dataset).filter(|(_, variable)| !self.is_stored && !variable.has_dim(self.dim))
        {
            if self.find(name).is_none() {
                let mut variables: Variables = (*self.dataset.variables).clone();
                let mut coords: Variables = (*self.dataset.coords).clone();
                (if part.dataset.coords.contains_key(name) { &mut coords } else { &mut variables })
                    .insert(name.clone(), variable.clone());
                self.dataset = Dataset::new(variables, coords, self.dataset.attrs.clone()).within(|| &part.name)?;
                self.brought_by.push((name.clone(), &part.name));
            }
        }
        Ok(())
    }

    pub fn check(&self, part: &Part) -> Result<()> {
        let against = |other: &str| format!("{} does not match {other}", part.name);
        self.check_grid(&part.dataset).within(|| against(self.name))?;
        let has = |name: &str| members(&part.dataset).any(|(own, _)| **own == *name);
        if let Some((name, _)) = members(&self.dataset)
            .find(|(name, variable)| variable.has_dim(self.dim) && &***name != STATE && !has(name))
        {
            return Err(error!("it lacks the variable `{name}`")
                .help("every input needs the same variables along time")
                .within(against(self.name)));
        }
        for (name, variable) in members(&part.dataset) {
            let other = self.brought_by.iter().find(|(own, _)| own == name).map_or(self.name, |(_, part)| part);
            self.check_variable(name, variable, &part.dataset)
                .within(|| format!("variable `{name}`"))
                .within(|| against(other))?;
        }
        warn_of_drift("the group", &self.dataset.attrs, &part.dataset.attrs);
        Ok(())
    }

    fn check_grid(&self, part: &Dataset) -> Result<()> {
        check_same_system(&*self.dataset.grid_coords()?, &*part.grid_coords()?)?;
        let sizes = self.dataset.sizes();
        for (dim, len) in part.sizes().iter().filter(|(dim, _)| &***dim != self.dim && sizes.contains_key(*dim)) {
            let in_order = |(ours, theirs): (&Variable, &Variable)| {
                let stored = ours.data.load()?;
                let given = theirs.data.load()?;
                // The same places in the other convention of longitude are other labels.
                let is_turned =
                    |(a, b): (Scalar, Scalar)| a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| (a - b).abs() > 180.0);
                if stored.scalars().zip(given.scalars()).any(is_turned) {
                    return Ok(false);
                }
                Ok::<_, Error>(
                    stored.same_as(&given)
                        || positions(dim, ours, &given, Method::Exact).is_ok_and(|found| found.is_all(*len)),
                )
            };
            let agree = match (self.dataset.labels(dim), part.labels(dim)) {
                _ if sizes[dim] != *len => false,
                (Some(ours), Some(theirs)) => in_order((ours, theirs))?,
                (ours, _) => ours.is_none(),
            };
            if !agree {
                let error = error!(
                    "the grids differ along `{dim}`: {} against {}",
                    align::describe(part, dim),
                    align::describe(&self.dataset, dim)
                );
                return Err(error.help(
                    "make them match in read_dataset, as with sortby(), sel() or regrid(), or write to a new store",
                ).help("if they are tiles, declare the whole grid from the store's first run on, with --option grid=..."));
            }
        }
        Ok(())
    }

    fn check_variable(&self, name: &str, theirs: &Variable, part: &Dataset) -> Result<()> {
        let Some(ours) = self.find(name) else {
            return Err(error!("only the first of them has it")
                .help("drop it in read_dataset with drop_vars(), or write to a new store"));
        };
        if ours.dims.len() != theirs.dims.len() || !ours.dims.iter().all(|dim| theirs.has_dim(dim)) {
            bail!("it lies on ({}) against ({})", listing(&*theirs.dims), listing(&*ours.dims));
        }
        ours.dtype().common(theirs.dtype())?;
        let is_grid = name != self.dim && part.labels(name).is_some();
        let is_place = is_grid && is_horizontal(name, ours);
        let is_auxiliary = self.dataset.is_auxiliary(&Field::from(ours.clone()).named(name));
        if !is_place && !is_auxiliary {
            ours.check_same_meaning(theirs)?;
        }
        if let Some(units) =
            ours.text_attr("units").filter(|it| units::is_physical(it) && theirs.known().units.is_none())
            && part.variables.contains_key(name)
            && ours.has_dim(self.dim)
        {
            let error = error!("it has no units, against `{units}`");
            return Err(error.help("say what they are with assign_attrs(), in the script that reads it"));
        }
        if ours.has_dim(self.dim) && part.variables.contains_key(name) && !is_auxiliary {
            ours.check_same_quantity(theirs, self.methods())?;
        }
        warn_of_drift(&format!("`{name}`"), &ours.attrs, &theirs.attrs);
        if !ours.has_dim(self.dim) && !is_grid && !self.dataset.agrees(name, ours, theirs)? {
            let error = error!("it has no `{}` dimension, so it is written once, and its values differ", self.dim);
            return Err(error.help(
                "if it changes from file to file, give it that dimension in read_dataset with expand_dims(), or drop \
                 it",
            ));
        }
        Ok(())
    }
}

/// What rhain works out or compares by itself, and a store of an earlier release may lack.
const DERIVED: [&str; 10] = [
    "units",
    FORMER_UNITS,
    "units_metadata",
    "bounds",
    "grid_mapping",
    "cell_measures",
    "cell_methods",
    "standard_name",
    "axis",
    "Conventions",
];

fn warn_of_drift(owner: &str, first: &crate::field::Attrs, later: &crate::field::Attrs) {
    let differs = |(name, value): &(&String, &crate::field::Attr)| match first.get(*name) {
        Some(kept) => kept != *value && kept.to_string() != value.to_string(),
        None => !DERIVED.contains(&name.as_str()),
    };
    for (name, _) in later.iter().filter(differs) {
        log::warn(error!("the attribute `{name}` of {owner} differs between inputs, and the first is kept"));
    }
}
