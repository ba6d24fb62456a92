//! Granules as one dataset, in time order.

use super::bins::resampled;
use super::need::{Need, NeededSteps};
use super::times::Times;
use crate::array::index::Index;
use crate::base::{ErrorKind, Result, Within, bail, error, listing, log, unknown};
use crate::events::config::Collection;
use crate::field::combine::{self, Part};
use crate::field::{Dataset, Labelled, Name, Variable};
use crate::kernel::Unary;

/// The wanted variables of one granule, with its time axis called `name`. Its times are still as they are stored.
pub fn selected(
    collection: &Collection,
    granule: &Dataset,
    name: &Name,
    is_wanted: &dyn Fn(&str) -> bool,
) -> Result<Dataset> {
    let Some(time) = combine::time_name(granule) else { bail!("it has no time axis") };
    let is_listed =
        |name: &str| collection.variables.as_ref().is_none_or(|listed| listed.iter().any(|own| own == name));
    let wanted: Vec<&str> = granule.names().filter(|name| is_listed(name) && is_wanted(name)).collect();
    let mut granule = collection.rounded(granule.only(&wanted)?.tightened()?)?;
    if !granule.sizes().contains_key(&time) {
        granule = granule.expand_dims(&time, None)?;
    }
    Times::of(&granule, &time)?;
    if time == *name { Ok(granule) } else { granule.rename_axis(&time, name) }
}

/// The same, with the collection's `time_offset`.
pub fn shifted(
    collection: &Collection,
    granule: &Dataset,
    name: &Name,
    is_wanted: &dyn Fn(&str) -> bool,
) -> Result<Dataset> {
    let granule = selected(collection, granule, name, is_wanted)?;
    if collection.time_offset == 0 {
        return Ok(granule);
    }
    let later = granule.coord(name)?.unary(Unary::Later(collection.time_offset))?;
    // The offset says where each step belongs, whatever its bounds.
    granule.assign_coord(name, Variable { bounds: None, ..later.variable })
}

/// What `adapt` makes of each granule, as one dataset.
pub fn joined(
    collection: &Collection,
    granules: &[Part],
    adapt: impl Fn(&Dataset) -> Result<Dataset>,
    need: &mut Need,
) -> Result<Dataset> {
    check_variables(collection, granules)?;
    let mut parts = Vec::new();
    for (name, granule) in granules {
        parts.push((name.clone(), adapt(granule).within(|| name)?));
    }
    // A granule with none of the wanted variables would only narrow the times that all have.
    if parts.iter().any(|(_, part)| !part.variables.is_empty()) {
        parts.retain(|(_, part)| !part.variables.is_empty());
    }
    let mut sets = Vec::new();
    for series in combine::by_variables(parts) {
        sets.push((series[0].0.clone(), along_time(collection, &series, need)?));
    }
    match sets.len() {
        1 => Ok(sets.remove(0).1),
        _ if need.is_looked_for => combine::merge(&on_shared_times(&sets, need)?),
        _ => combine::merge(&sets),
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
        None => error.within(first).at(collection.measured.get(absent).cloned().flatten()),
    })
}

/// Granules with the same variables, in time order and resampled.
fn along_time(collection: &Collection, series: &[Part], need: &mut Need) -> Result<Dataset> {
    let time = need.time;
    combine::check_all_state_meaning(series.iter().map(|(name, part)| (name.as_str(), part)))?;
    let joined = combine::in_time_order(&combine::concat(series, time)?, time)?;
    let times = Times::of(&joined, time)?;
    // A bin or a derived variable may take in any step. Without those, only the steps that are read matter.
    let reads_any = collection.resampling.is_some() || collection.is_scripted();
    let repeated = times.micros().windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
    for micros in repeated {
        if reads_any || need.minds_flaw_at(micros) {
            let holds = |part: &&Part| Times::of(&part.1, time).is_ok_and(|own| own.micros().contains(&micros));
            let holders = listing(series.iter().filter(holds).map(|(name, _)| name));
            let error = error!("the time {} occurs twice, in {holders}", times.time(micros));
            return Err(error.help("list each granule once"));
        }
    }
    match &collection.resampling {
        Some(resampling) => resampled(resampling, &joined, series, need),
        None => Ok(joined),
    }
}

/// Sets of variables that come in granules of their own, each at the times that all have.
fn on_shared_times(sets: &[Part], need: &Need) -> Result<Vec<Part>> {
    let axes = sets.iter().map(|(_, set)| Times::of(set, need.time)).collect::<Result<Vec<_>>>()?;
    let set_without = |micros: i64| axes.iter().position(|axis| axis.micros().binary_search(&micros).is_err());
    let needed = axes.iter().flat_map(Times::micros).copied().filter(|micros| need.has(*micros));
    if let Some((micros, nth)) = needed.filter_map(|micros| Some((micros, set_without(micros)?))).min() {
        let names = listing(sets[nth].1.names());
        let time = axes[nth].time(micros);
        let lack = error!("no granule holds {names} at {time}").help("add the granule that is missing");
        match need.steps {
            NeededSteps::Of(_) => return Err(lack.of_kind(ErrorKind::NoData)),
            NeededSteps::Within(_) => log::warn(lack.within("only the steps that all variables have are used")),
        }
    }
    let mut shared = Vec::new();
    for ((name, set), axis) in sets.iter().zip(&axes) {
        let times = axis.micros();
        let kept: Index = (0..times.len()).filter(|&nth| set_without(times[nth]).is_none()).collect();
        shared.push((name.clone(), set.take(need.time, &kept)?));
    }
    Ok(shared)
}
