//! What a collection's options make of granules. Nothing here reads a value.

use std::collections::BTreeSet;
use std::ops::Range;

use super::bins::resampled;
use super::mask::Mask;
use super::need::{Need, Steps};
use super::times::times_of;
use crate::array::index::Index;
use crate::array::time::{Calendar, Time};
use crate::base::{ErrorKind, Result, Within, bail, error, log, unknown};
use crate::events::config::{Collection, Derived, Policy};
use crate::field::combine::{self, Part};
use crate::field::resample::usual_step;
use crate::field::select::{Method, positions};
use crate::field::{Dataset, Field, Labelled, Name, Scalar, align};
use crate::kernel::Unary;
use crate::script::Spread;

/// A collection on all the steps of some granules.
#[derive(Clone)]
pub struct Assembly {
    /// Before anything is derived.
    stored: Dataset,
    derived: Dataset,
}

fn on_cells(dataset: &Dataset, mask: &Mask, dims: &[Name]) -> Result<Dataset> {
    let cut = align::cut(&mask.field, dataset, dims)?;
    mask.space.iter().try_for_each(|dim| cut.size_of(dim).map(drop)).within(|| "it is not on the mask's grid")?;
    Ok(cut)
}

impl Assembly {
    /// On the mask's own cells, and under its name for time.
    pub fn cut(&self, mask: &Mask) -> Result<Self> {
        let cut = |dataset: &Dataset| match combine::time_name(dataset).filter(|time| *time != mask.time) {
            Some(time) => on_cells(&dataset.rename_axis(&time, &mask.time)?, mask, &mask.space),
            None => on_cells(dataset, mask, &mask.space),
        };
        Ok(Self { stored: cut(&self.stored)?, derived: cut(&self.derived)? })
    }

    pub fn times(&self) -> Result<(Vec<i64>, Calendar)> {
        times_of(&self.derived, &combine::time_name(&self.derived).unwrap_or("time".into()))
    }

    /// On the mask's steps, and where each of those lies. `granules` are named if one is lacking.
    pub fn on_steps(&self, mask: &Mask, granules: &[Part]) -> Result<(Dataset, Index)> {
        let steps = steps_in(&self.derived, mask, granules)?;
        Ok((self.derived.take(&mask.time, &steps)?, steps))
    }
}

/// An event's granules on the mask's own cells.
pub fn for_event(collection: &Collection, granules: &[Part], mask: &Mask, policy: Policy) -> Result<Assembly> {
    let is_looked_for = !collection.uris.is_empty() && !policy.keeps_to_own_granules;
    let need = Need { time: &mask.time, steps: Steps::Of(&mask.times), is_looked_for, policy };
    let slides = |derived: &Derived| mask.space.iter().any(|dim| derived.slides_along(dim).is_some());
    let looks_around =
        collection.derived.iter().any(slides) || collection.spread(|name| collection.is_measured(name)) > Spread::Cell;
    let sees_grid = is_looked_for && looks_around;
    let dims: &[Name] = if sees_grid { &[] } else { &mask.space };
    let adapt = |granule: &Dataset| {
        on_cells(&shifted(collection, granule, &mask.time, &|it| collection.is_needed(it))?, mask, dims)
    };
    let assembly = assembly(collection, granules, adapt, &need)?;
    if sees_grid { assembly.cut(mask) } else { Ok(assembly) }
}

/// All cells and steps, as attributes need them. Bins are laid so that one starts at `step`.
pub fn for_record(collection: &Collection, granules: &[Part], step: &[Time]) -> Result<Assembly> {
    let time = granules.first().and_then(|(_, first)| combine::time_name(first)).unwrap_or("time".into());
    let steps = if collection.resampling.is_some() { Steps::Of(step) } else { Steps::Within(i64::MIN..i64::MAX) };
    let need = Need { time: &time, steps, is_looked_for: true, policy: Policy::default() };
    assembly(
        collection,
        granules,
        |granule| shifted(collection, granule, &time, &|name| collection.is_needed(name)),
        &need,
    )
}

fn assembly(
    collection: &Collection,
    granules: &[Part],
    adapt: impl Fn(&Dataset) -> Result<Dataset>,
    need: &Need,
) -> Result<Assembly> {
    let stored = joined(collection, granules, adapt, need)?;
    Ok(Assembly { derived: derive(stored.clone(), &collection.derived, need)?, stored })
}

/// A stored variable of one granule, on the mask's cells.
pub fn stored_in(collection: &Collection, granule: &Dataset, variable: &str, mask: &Mask) -> Result<Field> {
    on_cells(&shifted(collection, granule, &mask.time, &|name| name == variable)?, mask, &mask.space)?.field(variable)
}

/// The fields that show whether a missing value of `variable` is a gap in the record, or meant to be missing.
pub fn witnesses(collection: &Collection, variable: &str, assembly: &Assembly) -> Result<Vec<Field>> {
    let used = collection.lineage(|name| name == variable);
    let is_source =
        |name: &&str| used.iter().any(|derived| derived.mentions(name)) || used.is_empty() && *name == variable;
    let mut fields: Vec<Field> =
        assembly.stored.names().filter(is_source).map(|name| assembly.stored.field(name)).collect::<Result<_>>()?;
    // What slides along time is missing beside a gap too, and at the record's ends.
    if used.iter().any(|derived| derived.reach_in_steps() > 0) && !used.iter().any(|derived| derived.mentions("where"))
    {
        fields.push(assembly.derived.field(variable)?);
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
    let (_, calendar) = shift(first).and_then(|first| times_of(&first, &time)).within(|| name)?;
    let need = Need { time: &time, steps: Steps::Within(period(calendar)?), is_looked_for: true, policy };
    Ok(assembly(collection, granules, shift, &need)?.derived)
}

/// What `adapt` makes of each granule, as one dataset.
fn joined(
    collection: &Collection,
    granules: &[Part],
    adapt: impl Fn(&Dataset) -> Result<Dataset>,
    need: &Need,
) -> Result<Dataset> {
    check_variables(collection, granules)?;
    let adapt = |(name, granule): &Part| Ok((name.clone(), adapt(granule).within(|| name)?));
    let mut parts = granules.iter().map(adapt).collect::<Result<Vec<Part>>>()?;
    let has_variables = parts.iter().any(|(_, part)| !part.variables.is_empty());
    parts.retain(|(_, part)| !part.variables.is_empty() || !has_variables);
    let join_series = |series: Vec<Part>| Ok((series[0].0.clone(), join(collection, &series, need)?));
    let mut series = combine::by_variables(parts).into_iter().map(join_series).collect::<Result<Vec<Part>>>()?;
    match series.len() {
        1 => Ok(series.remove(0).1),
        _ if need.is_looked_for => combine::merge(&on_shared_times(&series, need)?),
        _ => combine::merge(&series),
    }
}

fn check_variables(collection: &Collection, granules: &[Part]) -> Result<()> {
    let Some((first, example)) = granules.first() else { bail!("the event lists no granule") };
    let stored = |name: &&String| granules.iter().any(|(_, granule)| granule.variables.contains_key(name.as_str()));
    let Some(absent) = collection.needed.iter().chain(collection.variables.iter().flatten()).find(|name| !stored(name))
    else {
        return Ok(());
    };
    let error = match example.coords.contains_key(absent.as_str()) {
        true => error!("`{absent}` is a coordinate")
            .help(format_args!("in an expression, take it from a variable, as in T2M.{absent}")),
        false => unknown("variable", absent, example.names()),
    };
    Err(match collection.derived.iter().find(|derived| derived.names().contains(absent)) {
        Some(derived) => derived.blame(error.within(first)),
        None => error.within(first),
    })
}

/// The wanted variables of one granule, with its times shifted and called `name`.
fn shifted(
    collection: &Collection,
    granule: &Dataset,
    name: &Name,
    is_wanted: &dyn Fn(&str) -> bool,
) -> Result<Dataset> {
    let is_listed =
        |name: &str| collection.variables.as_ref().is_none_or(|listed| listed.iter().any(|own| own == name));
    let Some(time) = combine::time_name(granule) else { bail!("it has no time axis") };
    let unwanted: Vec<Name> =
        granule.names().filter(|name| !is_listed(name) || !is_wanted(name)).map(Name::from).collect();
    let mut granule = collection.rounded(granule.without(&unwanted)?)?;
    if !granule.sizes().contains_key(&time) {
        granule = granule.expand_dims(&time, None)?;
    }
    times_of(&granule, &time)?;
    if collection.time_offset != 0 {
        granule =
            granule.assign_coord(&time, granule.coord(&time)?.unary(Unary::Later(collection.time_offset))?.variable)?;
    }
    if time == *name { Ok(granule) } else { granule.rename_axis(&time, name) }
}

/// Granules with the same variables, in time order and resampled.
fn join(collection: &Collection, series: &[Part], need: &Need) -> Result<Dataset> {
    let time = need.time;
    let joined = combine::in_time_order(&combine::concat(series, time)?, time)?;
    let (times, calendar) = times_of(&joined, time)?;
    let matters = |at: i64| collection.resampling.is_some() || collection.is_scripted() || need.has(at);
    if let Some(pair) = times.windows(2).find(|pair| pair[0] == pair[1] && matters(pair[0])) {
        let holds = |part: &&Part| times_of(&part.1, time).is_ok_and(|(times, _)| times.contains(&pair[0]));
        let holders = crate::base::listing(series.iter().filter(holds).map(|(name, _)| name));
        return Err(error!("the time {} occurs twice, in {holders}", Time::new(pair[0], calendar))
            .help("list each granule once"));
    }
    match &collection.resampling {
        Some(resampling) => resampled(resampling, &joined, series, need),
        None => Ok(joined),
    }
}

/// Adds each of `all`, and warns where one slides over steps that the record lacks.
fn derive(dataset: Dataset, all: &[Derived], need: &Need) -> Result<Dataset> {
    all.iter().try_fold(dataset, |dataset, derived| {
        if let Some([back, ahead]) = derived.slides_along(need.time).filter(|_| need.is_looked_for) {
            let (times, calendar) = times_of(&dataset, need.time)?;
            let step = usual_step(times.iter().copied()).unwrap_or(i64::MAX);
            let is_spanned = |after: &usize| {
                let near = after.saturating_sub(ahead as usize)..(after + back as usize).min(times.len());
                times[*after] - times[after - 1] > step.saturating_add(step / 2)
                    && times[near].iter().any(|time| need.has(*time))
            };
            if let Some(after) = (1..times.len()).find(is_spanned) {
                let [from, to] = [times[after - 1], times[after]].map(|time| Time::new(time, calendar));
                let warning =
                    error!("steps are missing between {from} and {to}, and it takes those two for neighbours");
                log::warn(derived.blame(warning.help("add the granule that is missing")));
            }
        }
        derived.add_to(&dataset)
    })
}

/// Sets of variables that come in granules of their own, each at the times that all have.
fn on_shared_times(series: &[Part], need: &Need) -> Result<Vec<Part>> {
    let each = series.iter().map(|(_, part)| times_of(part, need.time)).collect::<Result<Vec<_>>>()?;
    let all: BTreeSet<i64> = each.iter().flat_map(|(times, _)| times).copied().collect();
    let lacker = |time: &i64| each.iter().position(|(times, _)| times.binary_search(time).is_err());
    if let Some((time, nth)) = all.iter().filter(|time| need.has(**time)).find_map(|time| Some((*time, lacker(time)?)))
    {
        let (names, time) = (crate::base::listing(series[nth].1.names()), Time::new(time, each[nth].1));
        let lack = error!("no granule holds {names} at {time}").help("add the granule that is missing");
        match need.steps {
            Steps::Of(_) => return Err(lack.of_kind(ErrorKind::NoData)),
            Steps::Within(_) => log::warn(lack.within("only the steps that all variables have are used")),
        }
    }
    let shared = |((name, part), (times, _)): (&Part, &(Vec<i64>, Calendar))| {
        let kept: Index = (0..times.len()).filter(|&nth| lacker(&times[nth]).is_none()).collect();
        Ok((name.clone(), part.take(need.time, &kept)?))
    };
    series.iter().zip(&each).map(shared).collect()
}

/// Where each of the mask's steps lies in `dataset`.
fn steps_in(dataset: &Dataset, mask: &Mask, granules: &[Part]) -> Result<Index> {
    let (labels, wanted) = (dataset.coord(&mask.time)?, mask.field.coord(&mask.time)?.values()?);
    positions(&mask.time, &labels.variable, &wanted, Method::Exact).map_err(|cause| {
        let (times, files) = (
            labels.values().map(|times| times.scalars().collect::<Vec<Scalar>>()),
            granules.iter().map(|(name, _)| name),
        );
        match wanted
            .scalars()
            .find(|time| times.as_ref().is_ok_and(|times| !times.contains(time)))
            .filter(|_| labels.dtype() == wanted.dtype())
        {
            Some(time) => error!(
                "the mask's time {time} is not in {} (times: {})",
                crate::base::listing(files),
                align::describe(dataset, &mask.time)
            )
            .help("add the granule that holds it, or check time_offset and resample")
            .of_kind(ErrorKind::NoData),
            None => cause,
        }
    })
}
