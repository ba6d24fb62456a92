//! Giving each event the granules that it does not list.

use std::collections::{BTreeMap, HashSet};

use crate::array::time::Time;
use crate::base::{Result, Within, budget, pool};
use crate::events::config::{Config, Extension, Group, skipped_times};
use crate::events::input::{Archive, Event, Events, Input, Sources, Uris};
use crate::io::Uri;

/// The granules of one event in one collection.
#[derive(Default)]
struct Found {
    /// Those that its steps need.
    own: Uris,
    /// Those that footprints, totals and derived variables reach into, as far as they exist.
    beyond: Uris,
}

impl Found {
    fn all(self) -> Vec<Input> {
        self.own.union(&self.beyond).cloned().map(Input::Stored).collect()
    }

    /// A list that is taken from the same archive gets what it lacks. Any other is the user's choice.
    fn add_to(self, listed: &mut Vec<Input>) {
        if self.beyond.is_subset(&self.own) {
            return;
        }
        let known: HashSet<Uri> = listed.iter().filter_map(Input::uri).map(Uri::real).collect();
        if self.own.iter().all(|uri| known.contains(&uri.real())) {
            listed.extend(self.beyond.into_iter().filter(|uri| !known.contains(&uri.real())).map(Input::Stored));
        }
    }
}

/// Whether attributes may read steps of the collection `nth` that a mask does not have.
fn reaches_beyond(config: &Config, nth: usize) -> bool {
    let is_extended = |group: &Group| group.reads(nth) && group.extension != Extension::default();
    let extends = config.attributes.groups.iter().any(is_extended);
    !config.policy().keeps_to_own_granules
        && (extends || has_total(config, nth) || config.collections[nth].reach_in_steps() > 0)
}

fn has_total(config: &Config, collection: usize) -> bool {
    !config.policy().totals_skip_gaps
        && config.attributes.specs().any(|spec| spec.collection == collection && spec.is_total())
}

/// The archives that must be searched, each with the place of its collection.
fn archives_for<'a>(events: &Events, sources: &'a Sources<'a>) -> Result<Vec<(usize, Archive<'a>)>> {
    let config = sources.config;
    let mut archives = Vec::new();
    for (nth, collection) in config.collections.iter().enumerate() {
        if collection.uris.is_empty() || !config.attributes.reads(nth) {
            continue;
        }
        let is_lacking = events.settings().iter().any(|setting| !setting.has(&collection.name));
        if !is_lacking && !reaches_beyond(config, nth) {
            continue;
        }
        let archive = Archive::new(sources, collection);
        match archive.list() {
            Ok(()) => archives.push((nth, archive)),
            Err(error) if is_lacking => return Err(error.within(format_args!("collection `{}`", collection.name))),
            // Events that list their granules can do without the archive.
            Err(_) => budget::checkpoint()?,
        }
    }
    Ok(archives)
}

/// An event whose granules cannot be found fails when its turn comes.
pub fn with_granules(events: Events, sources: &Sources) -> Result<Events> {
    let archives = archives_for(&events, sources)?;
    if archives.is_empty() {
        return Ok(events);
    }
    let search = |event: &Event| {
        let mut event = event.clone();
        event.fault = add_granules(&mut event, &archives, sources).err();
        // An interruption is not this event's fault.
        budget::checkpoint()?;
        Ok(event)
    };
    let mut completed = Events::default();
    for batch in events.batches() {
        let batch = match is_local(sources.config) {
            true => pool::map(&batch?, search)?,
            false => pool::map_waiting(&batch?, search)?,
        };
        batch.into_iter().try_for_each(|event| completed.push(event))?;
    }
    Ok(completed)
}

fn add_granules(event: &mut Event, archives: &[(usize, Archive)], sources: &Sources) -> Result<()> {
    let config = sources.config;
    let (times, step) = mask_times(event, sources)?;
    for (nth, archive) in archives {
        let name = config.collections[*nth].name.as_str();
        let found = granules_in(config, archive, *nth, &times, step).within(|| format!("collection `{name}`"));
        let listed = event.collections.iter_mut().find(|(own, _)| **own == *name);
        match (listed, found) {
            (Some((_, listed)), Ok(found)) => found.add_to(listed),
            // Its own list may hold what the archive lacks.
            (Some(_), Err(_)) => {}
            (None, found) => event.collections.push((name.into(), found?.all())),
        }
    }
    Ok(())
}

fn granules_in(
    config: &Config,
    archive: &Archive,
    collection: usize,
    times: &[Time],
    step: Option<i64>,
) -> Result<Found> {
    let mut found = Found::default();
    for time in times {
        archive.add_granules(*time, &mut found.own)?;
    }
    // A total must know whether the record has the steps that the mask skips.
    let mut further = if has_total(config, collection) { skipped_times(times, step)? } else { Vec::new() };
    for group in config.attributes.groups.iter().filter(|group| group.reads(collection)) {
        // A footprint that cannot be made is reported when it is measured.
        further.extend(times.iter().flat_map(|time| group.extension.times_around(*time, step).unwrap_or_default()));
    }
    let mut all: BTreeMap<i64, Time> = times.iter().map(|time| (time.micros(), *time)).collect();
    further.sort_by_key(|time| time.micros());
    for time in further {
        if all.insert(time.micros(), time).is_none() {
            archive.add_any(time, &mut found.beyond)?;
        }
    }
    archive.add_neighbours(&Vec::from_iter(all.into_values()), &mut found.beyond)?;
    Ok(found)
}

/// The times of an event's mask, and the length of its steps.
pub fn mask_times(event: &Event, sources: &Sources) -> Result<(Vec<Time>, Option<i64>)> {
    let config = sources.config;
    let Input::Traced(trace) = &event.mask else { return sources.mask(event).map(|mask| (mask.times, mask.step)) };
    let (times, step) = trace.times();
    Ok((times, config.time_step.or(step)))
}

fn is_local(config: &Config) -> bool {
    !config.document.text().contains("://") && config.folder.as_path().is_some()
}
