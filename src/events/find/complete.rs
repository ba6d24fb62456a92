//! Giving each event the granules and statics that it does not bring.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::array::time::Time;
use crate::base::{Result, Within, budget, closest, error, pool};
use crate::events::config::{AREAS, Config, Extension, Group, skipped_times};
use crate::events::input::{Archive, Event, Events, Input, Setting, Sources, Uris, even_step};
use crate::field::axis::Role;
use crate::field::{Dataset, Labelled, align, geo};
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

/// An event whose granules cannot be found fails when its turn comes.
pub fn complete(events: Events, sources: &Sources) -> Result<Events> {
    let config = sources.config;
    check_names(config, events.settings())?;
    for collection in config.collections.iter().filter(|it| it.needs_record(config.policy())) {
        Archive::new(sources, collection).record().within(|| format!("collection `{}`", collection.name))?;
    }
    let mut events = with_granules(events, sources)?;
    add_statics(&mut events, sources).map(|()| events)
}

/// What is given under a wrong name would not be missed, since a default takes its place.
fn check_names(config: &Config, settings: &[Setting]) -> Result<()> {
    let check = |place: &str, given: &[&str], wanted: &[&str], known: &[&str]| {
        let absent = || wanted.iter().filter(|name| !given.contains(name));
        let mut unused = given.iter().filter(|name| !wanted.contains(name) && !known.contains(name));
        match unused.find_map(|name| Some((name, closest(name, absent())?))) {
            None => Ok(()),
            Some((name, guess)) => {
                Err(error!("{place}: no attribute names `{name}`").help(format_args!("did you mean `{guess}`?")))
            }
        }
    };
    let mut statics = Vec::from_iter(config.attributes.statics().chain([AREAS]));
    let defaults = Vec::from_iter(config.defaults.names());
    check("data_source.static_data", &defaults, &statics, &[])?;
    statics.retain(|name| *name == AREAS || defaults.contains(name));
    let found = config.measured_collections().filter(|collection| !collection.uris.is_empty());
    let found: Vec<&str> = found.map(|collection| collection.name.as_str()).collect();
    let collections: Vec<&str> = config.collections.iter().map(|collection| collection.name.as_str()).collect();
    for setting in settings {
        check("an event's static_uris", &Vec::from_iter(setting.statics.keys().map(|it| &**it)), &statics, &defaults)?;
        check(
            "an event's collection_uris",
            &Vec::from_iter(setting.collections.iter().map(|it| &**it)),
            &found,
            &collections,
        )?;
    }
    Ok(())
}

/// Whether attributes may read steps of the collection `nth` that a mask does not have.
fn reaches_beyond(config: &Config, nth: usize) -> bool {
    let reads = |group: &&Group| group.specs.iter().any(|spec| spec.collection == nth);
    let extends = config.attributes.groups.iter().filter(reads).any(|group| group.extension != Extension::default());
    !config.policy().keeps_to_own_granules
        && (extends || has_total(config, nth) || config.collections[nth].reach_in_steps() > 0)
}

fn has_total(config: &Config, collection: usize) -> bool {
    !config.policy().totals_skip_gaps
        && config.attributes.specs().any(|spec| spec.collection == collection && spec.is_total())
}

fn with_granules(events: Events, sources: &Sources) -> Result<Events> {
    let config = sources.config;
    let is_lacking = |nth: usize| events.settings().iter().any(|setting| !setting.has(&config.collections[nth].name));
    let naming = |nth: usize| format!("collection `{}`", config.collections[nth].name);
    let mut archives = Vec::new();
    for (nth, collection) in config.collections.iter().enumerate() {
        let is_read = !collection.uris.is_empty() && config.attributes.specs().any(|spec| spec.collection == nth);
        if !is_read || !is_lacking(nth) && !reaches_beyond(config, nth) {
            continue;
        }
        let archive = Archive::new(sources, collection);
        match archive.list() {
            Ok(()) => archives.push((nth, archive)),
            Err(error) if is_lacking(nth) => return Err(error.within(naming(nth))),
            Err(_) => budget::checkpoint()?,
        }
    }
    if archives.is_empty() {
        return Ok(events);
    }
    let add_granules = |event: &mut Event| {
        let (times, step) = mask_times(event, sources)?;
        for (nth, archive) in &archives {
            let name = config.collections[*nth].name.as_str();
            let found = granules_in(config, archive, *nth, &times, step).within(|| naming(*nth));
            match event.collections.iter_mut().find(|(own, _)| **own == *name) {
                Some((_, listed)) => found.into_iter().for_each(|found| found.add_to(listed)),
                None => event.collections.push((name.into(), found?.all())),
            }
        }
        Ok(())
    };
    let completed_event = |event: &Event| {
        let mut event = event.clone();
        event.fault = add_granules(&mut event).err();
        budget::checkpoint().map(|()| event)
    };
    let mut completed = Events::default();
    for batch in events.batches() {
        let batch = batch?;
        let batch = if is_local(config) {
            pool::map(&batch, completed_event)?
        } else {
            pool::map_waiting(&batch, completed_event)?
        };
        batch.into_iter().try_for_each(|event| completed.push(event))?;
    }
    Ok(completed)
}

/// The times of an event's mask, and the length of its steps.
fn mask_times(event: &Event, sources: &Sources) -> Result<(Vec<Time>, Option<i64>)> {
    let config = sources.config;
    let Input::Traced(trace) = &event.mask else { return sources.mask(event).map(|mask| (mask.times, mask.step)) };
    let (times, step) = trace.times();
    Ok((times, config.time_step.or(step)))
}

fn granules_in(
    config: &Config,
    archive: &Archive,
    collection: usize,
    times: &[Time],
    step: Option<i64>,
) -> Result<Found> {
    let mut found = Found::default();
    times.iter().try_for_each(|time| archive.add_granules(*time, &mut found.own))?;
    let mut further = if has_total(config, collection) { skipped_times(times, step)? } else { Vec::new() };
    for group in config.attributes.groups.iter().filter(|it| it.specs.iter().any(|spec| spec.collection == collection))
    {
        further.extend(times.iter().flat_map(|time| group.extension.times_around(*time, step).unwrap_or_default()));
    }
    let by_micros = |times: &[Time]| BTreeMap::from_iter(times.iter().map(|time| (time.micros(), *time)));
    let own = by_micros(times);
    let mut further = by_micros(&further);
    further.retain(|micros, _| !own.contains_key(micros));
    further.values().try_for_each(|time| archive.add_any(*time, &mut found.beyond))?;
    further.extend(own);
    archive.add_neighbours(&Vec::from_iter(further.into_values()), &mut found.beyond)?;
    Ok(found)
}

fn is_local(config: &Config) -> bool {
    !config.document.text().contains("://") && config.folder.as_path().is_some()
}

fn add_statics(events: &mut Events, sources: &Sources) -> Result<()> {
    let config = sources.config;
    let mut defaults = Vec::new();
    for name in config.defaults.names() {
        if let Some(uri) = config.static_uri(name)? {
            // zagg never reads static_data, so its configs name files that are not there.
            let is_wanted =
                config.attributes.statics().any(|used| used == name) || uri.as_path().is_some_and(|path| path.exists());
            defaults.push((Arc::<str>::from(name), Input::Stored(uri.into()), is_wanted));
        }
    }
    let is_auto = config.defaults.computes_areas();
    let is_described = config.attributes.descriptions().next().is_some() || events.are_traced();
    if (is_auto || is_described && !config.defaults.has(AREAS))
        && events.settings().iter().any(|setting| !setting.statics.contains_key(AREAS))
    {
        match areas(events, sources) {
            Ok(areas) => defaults.extend(areas.map(|areas| (AREAS.into(), Input::Given(areas), true))),
            Err(error) if is_auto => return Err(error.within("cell_areas: auto")),
            Err(_) => {}
        }
    }
    for own in events.statics_mut() {
        let has_none = own.is_empty();
        for (name, input, _) in defaults.iter().filter(|(_, _, is_wanted)| *is_wanted || has_none) {
            Arc::make_mut(own).entry(name.clone()).or_insert_with(|| input.clone());
        }
    }
    Ok(())
}

/// On the grid of the granules, unless the events were found on another. Without any, each mask's axes must serve.
fn areas(events: &Events, sources: &Sources) -> Result<Option<Dataset>> {
    let config = sources.config;
    let sound = events.iter().filter(|event| event.as_ref().map_or(true, |event| event.fault.is_none()));
    let tries = sound.take(100).collect::<Result<Vec<_>>>()?;
    let mut grids: Vec<Dataset> =
        (0..config.collections.len()).filter_map(|nth| grid_of(nth, &tries, sources)).collect();
    let spacing = |grid: &Dataset| {
        [Role::Latitude, Role::Longitude]
            .map(|role| even_step(&grid.coord(&grid.find_dim(role)?).ok()?.values().ok()?.to_f64().ok()?))
    };
    let differ = |pair: &[Dataset]| {
        spacing(&pair[0])
            .into_iter()
            .zip(spacing(&pair[1]))
            .any(|steps| matches!(steps, (Some(a), Some(b)) if (a / b - 1.0).abs() > 0.01))
    };
    if let Some(Input::Traced(trace)) = events.iter().next().transpose()?.map(|event| event.mask) {
        // A granule's grid has the cells' bounds, and goes on where a file of labels was cropped.
        let frame = trace.frame();
        grids.retain(|grid| {
            let is_even = spacing(grid).iter().chain(&spacing(&frame.axes)).all(Option::is_some);
            let is_alike = is_even && !differ(&[grid.clone(), frame.axes.clone()]);
            geo::cell_areas(grid).is_ok_and(|areas| {
                (is_alike || areas.data().cells() == frame.shape[0] * frame.shape[1])
                    && align::cut(&frame.axes, &areas, &frame.space).is_ok()
            })
        });
        grids.extend(grids.is_empty().then(|| frame.axes.clone()));
    }
    if grids.windows(2).any(differ) {
        return Err(
            error!("the collections' cells differ in size").help("give the areas of the masks' cells as a file")
        );
    }
    let areas = grids.iter().map(geo::cell_areas).collect::<Result<Vec<_>>>()?;
    areas
        .into_iter()
        .max_by_key(|areas| areas.data().cells())
        .map(|areas| areas.loaded()?.to_dataset(AREAS))
        .transpose()
}

/// From the first event for which the collection has a granule.
fn grid_of(collection: usize, events: &[Event], sources: &Sources) -> Option<Dataset> {
    let config = sources.config;
    let collection = &config.collections[collection];
    let archive = Archive::new(sources, collection);
    let found = |event: &Event| match event.granules_of(&collection.name) {
        Some(_) => sources.grid_of(event, collection).ok()?,
        None if collection.uris.is_empty() => None,
        None => archive.any_granule(*mask_times(event, sources).ok()?.0.first()?).ok(),
    };
    events.iter().find_map(found)
}
