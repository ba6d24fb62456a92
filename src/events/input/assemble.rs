//! What a collection's options make of granules. Nothing here reads a value.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::join::{joined, selected, shifted};
use super::mask::Mask;
use super::need::{Need, NeededSteps};
use super::times::Times;
use crate::array::index::Index;
use crate::array::time::usual_step;
use crate::array::time::{Calendar, Time};
use crate::base::{ErrorKind, Result, Within, bail, error, listing, log};
use crate::events::config::{Collection, Derived, Policy};
use crate::field::combine::{self, Part};
use crate::field::select::{Method, positions};
use crate::field::{Dataset, Field, Labelled, Name, Variable, align};
use crate::script::Spread;

/// A collection on all the steps of some granules, and on at least the cells of a mask.
#[derive(Clone)]
pub struct Assembly {
    /// Before anything is derived.
    stored: Dataset,
    derived: Dataset,
    /// The steps at which an event would be refused or warned. The event that it was made for may have none of them.
    flaws: Arc<BTreeSet<i64>>,
}

/// A collection as one event reads it.
pub struct OnMask {
    /// On the mask's axes.
    pub dataset: Dataset,
    /// What it was taken from, and where in that the mask's steps are.
    pub assembly: Assembly,
    pub steps: Index,
}

fn on_cells(dataset: &Dataset, mask: &Mask, dims: &[Name]) -> Result<Dataset> {
    let cut = align::cut(&mask.field, dataset, dims)?;
    mask.stored_space()
        .iter()
        .try_for_each(|dim| cut.size_of(dim).map(drop))
        .within(|| "it is not on the mask's grid")?;
    Ok(cut)
}

impl Assembly {
    /// Under the mask's name for time.
    pub fn named_like(&self, mask: &Mask) -> Result<Self> {
        let renamed = |dataset: &Dataset| match combine::time_name(dataset) {
            Some(time) if time != mask.time => dataset.rename_axis(&time, &mask.time),
            _ => Ok(dataset.clone()),
        };
        Ok(Self { stored: renamed(&self.stored)?, derived: renamed(&self.derived)?, flaws: self.flaws.clone() })
    }

    pub fn times(&self) -> Result<Times> {
        Times::of(&self.derived, &combine::time_name(&self.derived).unwrap_or("time".into()))
    }

    /// Whether it has each of the mask's steps, and nothing is wrong at any.
    pub fn is_sound_for(&self, mask: &Mask) -> bool {
        let Ok(times) = self.times() else { return false };
        let is_flawed =
            |time: &Time| time.in_calendar(times.calendar).is_ok_and(|it| self.flaws.contains(&it.micros()));
        mask.times.iter().all(|time| times.has(*time) == Some(true) && !is_flawed(time))
    }

    /// `granules` are named if a step is lacking.
    pub fn on_mask(self, mask: &Mask, granules: &[Part]) -> Result<OnMask> {
        let steps = steps_in(&self.derived, mask, granules)?;
        // Steps first: cutting the cells of a long axis can cost as much as it has chunks.
        let dataset = on_cells(&self.derived.take(&mask.time, &steps)?, mask, &mask.space)?;
        Ok(OnMask { dataset, assembly: self, steps })
    }
}

/// Whether rhain looked for an event's granules, and so answers for what they lack.
fn is_looked_for(collection: &Collection, policy: Policy) -> bool {
    !collection.uris.is_empty() && !policy.keeps_to_own_granules
}

/// Whether derived variables are made on the granules' whole grid, since they take in cells beyond the mask's.
fn sees_grid(collection: &Collection, mask: &Mask, policy: Policy) -> bool {
    let slides = |derived: &Derived| mask.space.iter().any(|dim| derived.slides_along(dim).is_some());
    let reduces = collection.spread(|name| collection.is_measured(name)) > Spread::Cell;
    is_looked_for(collection, policy) && (reduces || collection.derived.iter().any(slides))
}

/// Whether [`on_whole_grid`], cut to the mask's cells, has the values of [`for_event`].
pub fn may_be_cut_last(collection: &Collection, mask: &Mask, policy: Policy) -> bool {
    sees_grid(collection, mask, policy) || collection.derived.iter().all(|derived| derived.keeps_to_cell(&mask.space))
}

/// An event's granules, put together for it alone.
pub fn for_event(collection: &Collection, granules: &[Part], mask: &Mask, policy: Policy) -> Result<OnMask> {
    let dims: &[Name] = if sees_grid(collection, mask, policy) { &[] } else { &mask.space };
    cut_along(dims, collection, granules, mask, policy)?.on_mask(mask, granules)
}

/// An event's granules on all their cells, under the mask's names for the axes.
pub fn on_whole_grid(collection: &Collection, granules: &[Part], mask: &Mask, policy: Policy) -> Result<Assembly> {
    cut_along(&[], collection, granules, mask, policy)
}

/// Each granule is cut to the mask's labels along `dims` before anything else is done with it.
fn cut_along(
    dims: &[Name],
    collection: &Collection,
    granules: &[Part],
    mask: &Mask,
    policy: Policy,
) -> Result<Assembly> {
    let need = Need::new(&mask.time, NeededSteps::Of(&mask.times), is_looked_for(collection, policy), policy);
    let adapt = |granule: &Dataset| {
        let granule = shifted(collection, granule, &mask.time, &|name| collection.is_needed(name))?;
        on_cells(&granule, mask, dims)
    };
    assembly(collection, granules, adapt, need)
}

/// All cells and steps, as attributes need them. Bins are laid so that one starts at `step`.
pub fn for_record(collection: &Collection, granules: &[Part], step: &[Time]) -> Result<Assembly> {
    let time = granules.first().and_then(|(_, first)| combine::time_name(first)).unwrap_or("time".into());
    let steps = match collection.resampling {
        Some(_) => NeededSteps::Of(step),
        None => NeededSteps::Within(i64::MIN..i64::MAX),
    };
    let adapt = |granule: &Dataset| shifted(collection, granule, &time, &|name| collection.is_needed(name));
    let mut record = assembly(collection, granules, adapt, Need::new(&time, steps, true, Policy::default()))?;
    record.derived = record.derived.rebuild((**record.derived.coords()).clone(), |it| Ok(kept_if_wide(it, &time)))?;
    Ok(record)
}

/// Events read one step at a time, and each step of a running total would read the record up to there.
fn kept_if_wide(variable: &Variable, time: &str) -> Variable {
    let layout = variable.data.layout();
    match variable.axis_of(time) {
        Some(axis) if layout.halo[axis] > layout.shape[axis] / 2 => {
            Variable { data: variable.data.kept(), ..variable.clone() }
        }
        _ => variable.clone(),
    }
}

fn assembly(
    collection: &Collection,
    granules: &[Part],
    adapt: impl Fn(&Dataset) -> Result<Dataset>,
    mut need: Need,
) -> Result<Assembly> {
    let stored = joined(collection, granules, adapt, &mut need)?;
    let mut dataset = stored.clone();
    for derived in &collection.derived {
        if need.is_looked_for {
            check_neighbours(derived, &dataset, &mut need)?;
        }
        dataset = derived.add_to(&dataset)?;
    }
    Ok(Assembly { stored, derived: dataset, flaws: need.into_flaws().into() })
}

/// A stored variable of one granule, on the mask's cells.
pub fn stored_in(collection: &Collection, granule: &Dataset, variable: &str, mask: &Mask) -> Result<Field> {
    let granule = selected(collection, granule, &mask.time, &|name| name == variable)?;
    on_cells(&granule, mask, &mask.space)?.field(variable)
}

/// The fields that show whether a missing value of `variable` is a gap in the record, or meant to be missing.
pub fn witnesses(collection: &Collection, variable: &str, assembly: &Assembly, mask: &Mask) -> Result<Vec<Field>> {
    let used = collection.lineage(|name| name == variable);
    let is_source =
        |name: &&str| used.iter().any(|derived| derived.mentions(name)) || used.is_empty() && *name == variable;
    let stored = on_cells(&assembly.stored, mask, &mask.space)?;
    let mut fields: Vec<Field> =
        stored.names().filter(is_source).map(|name| stored.field(name)).collect::<Result<_>>()?;
    // What slides along time is missing beside a gap too, and at the record's ends.
    if used.iter().any(|derived| derived.reach_in_steps() > 0) && !used.iter().any(|derived| derived.mentions("where"))
    {
        fields.push(on_cells(&assembly.derived, mask, &mask.space)?.field(variable)?);
    }
    Ok(fields)
}

/// All cells and steps, with the variables `also`, or without a list with all. Bins that are not whole are left out.
/// `period` is the part that will be used.
pub fn whole(
    collection: &Collection,
    granules: &[Part],
    also: Option<&[String]>,
    period: impl Fn(Calendar) -> Result<Range<i64>>,
    policy: Policy,
) -> Result<Dataset> {
    let Some((name, first)) = granules.first() else { bail!("there is no granule") };
    let time = combine::time_name(first).unwrap_or("time".into());
    let is_wanted = |name: &str| {
        also.is_none_or(|also| also.iter().any(|it| it == name))
            || collection.derived.iter().any(|derived| derived.may_read(name))
    };
    let shift = |granule: &Dataset| shifted(collection, granule, &time, &is_wanted);
    let calendar = shift(first).and_then(|first| Times::of(&first, &time)).within(|| name)?.calendar;
    let need = Need::new(&time, NeededSteps::Within(period(calendar)?), true, policy);
    Ok(assembly(collection, granules, shift, need)?.derived)
}

/// Warns where `derived` slides over steps that the record lacks.
fn check_neighbours(derived: &Derived, dataset: &Dataset, need: &mut Need) -> Result<()> {
    let Some([back, ahead]) = derived.slides_along(need.time) else { return Ok(()) };
    let axis = Times::of(dataset, need.time)?;
    let times = axis.micros();
    let step = usual_step(times.iter().copied()).unwrap_or(i64::MAX);
    let follows_hole = |after: &usize| times[*after] - times[after - 1] > step.saturating_add(step / 2);
    let mut first_minded = None;
    for after in (1..times.len()).filter(follows_hole) {
        // The steps whose windows span the hole.
        let near = after.saturating_sub(ahead as usize)..(after + back as usize).min(times.len());
        for &micros in &times[near] {
            if need.minds_flaw_at(micros) {
                first_minded.get_or_insert(after);
            }
        }
    }
    if let Some(after) = first_minded {
        let from = axis.time(times[after - 1]);
        let to = axis.time(times[after]);
        let warning = error!("steps are missing between {from} and {to}, and it takes those two for neighbours");
        log::warn(derived.blame(warning.help("add the granule that is missing")));
    }
    Ok(())
}

/// Where each of the mask's steps lies in `dataset`.
fn steps_in(dataset: &Dataset, mask: &Mask, granules: &[Part]) -> Result<Index> {
    let labels = dataset.coord(&mask.time)?;
    let wanted = mask.field.coord(&mask.time)?.values()?;
    let cause = match positions(&mask.time, &labels.variable, &wanted, Method::Exact) {
        Ok(steps) => return Ok(steps),
        Err(cause) => cause,
    };
    // Between two calendars the trouble is not a missing granule.
    let Some(times) = labels.values().ok().filter(|times| times.dtype() == wanted.dtype()) else { return Err(cause) };
    let Some(time) = wanted.scalars().find(|time| !times.scalars().any(|own| own == *time)) else { return Err(cause) };
    let files = listing(granules.iter().map(|(name, _)| name));
    let axis = align::describe(dataset, &mask.time);
    let error = error!("the mask's time {time} is not in {files} (times: {axis})");
    Err(error.help("add the granule that holds it, or check time_offset and resample").of_kind(ErrorKind::NoData))
}
