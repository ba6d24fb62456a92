//! Giving each event the granules and statics that it does not bring.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;

use super::archive::Archive;
use crate::base::yaml::Node;
use crate::base::{Context, ErrorKind, Result, budget, log, pool};
use crate::events::config::Pipeline;
use crate::events::event::{Event, Input};
use crate::events::sources::Sources;
use crate::events::statics::AREAS;
use crate::field::{Dataset, Labelled, geo};
use crate::io::Uri;

/// `data_source.static_data`. Areas that are computed from the grid have no path.
#[derive(Default)]
pub struct Defaults(IndexMap<String, Option<String>>);

impl Defaults {
    pub fn parse(source: &Node) -> Self {
        let listed = source.get("static_data").map(|node| node.entries()).transpose();
        let listed = listed.map_err(log::warn).ok().flatten().unwrap_or_default();
        let entry = |(name, node): (String, Node)| {
            let text = node.text().map_err(log::warn).ok()?;
            let is_computed = name == AREAS && text.eq_ignore_ascii_case("auto");
            Some((name, (!is_computed).then_some(text)))
        };
        Self(
            listed
                .into_iter()
                .chain(source.get(AREAS).map(|node| (AREAS.to_owned(), node)))
                .filter_map(entry)
                .collect(),
        )
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn uri(&self, name: &str, pipeline: &Pipeline) -> Result<Option<Uri>> {
        self.0.get(name).and_then(Option::as_ref).map(|text| Uri::resolve(text, &pipeline.folder)).transpose()
    }
}

impl Pipeline {
    /// An event whose granules cannot be found fails when its turn comes.
    pub(in crate::events) fn complete(&self, mut events: Vec<Event>, sources: &Sources) -> Result<Vec<Event>> {
        self.add_granules(&mut events, sources)?;
        self.add_statics(&mut events, sources).map(|()| events)
    }

    fn add_granules(&self, events: &mut [Event], sources: &Sources) -> Result<()> {
        let lacks = |event: &Event, nth: usize| {
            let collection = &self.collections[nth];
            !collection.uris.is_empty()
                && self.attributes.specs().any(|spec| spec.collection == nth)
                && event.granules_of(&collection.name).is_none()
        };
        let lacking: Vec<usize> =
            (0..self.collections.len()).filter(|&nth| events.iter().any(|event| lacks(event, nth))).collect();
        let archives: Vec<(usize, Archive)> =
            lacking.iter().map(|&nth| (nth, Archive::new(self, sources, &self.collections[nth]))).collect();
        let naming = |nth: usize| format!("collection `{}`", self.collections[nth].name);
        archives.iter().try_for_each(|(nth, archive)| archive.list().within(|| naming(*nth)))?;
        let granules = |event: &Event| {
            let (times, step) = match &event.mask {
                Input::Traced(trace) => (trace.times().0, self.time_step.or(trace.times().1)),
                _ => sources.mask(event).map(|mask| (mask.times, mask.step))?,
            };
            let of_archive = |(nth, archive): &(usize, Archive)| {
                let mut uris = BTreeSet::new();
                let groups = self.attributes.groups.iter().enumerate();
                for (number, group) in
                    groups.filter(|(_, group)| group.specs.iter().any(|spec| spec.collection == *nth))
                {
                    let around =
                        times.iter().flat_map(|time| group.extension.times_around(*time, step).unwrap_or_default());
                    for time in around
                        .map(|time| (time.micros(), time))
                        .collect::<std::collections::BTreeMap<_, _>>()
                        .into_values()
                    {
                        match archive.add_granules(time, &mut uris) {
                            // What an extended footprint lacks is told when it is measured.
                            Err(lack) if number > 0 && lack.kind() == ErrorKind::NoData && !times.contains(&time) => {}
                            added => added.within(|| naming(*nth))?,
                        }
                    }
                }
                Ok((self.collections[*nth].name.as_str().into(), uris.into_iter().map(Input::Stored).collect()))
            };
            archives.iter().filter(|(nth, _)| lacks(event, *nth)).map(of_archive).collect::<Result<Vec<_>>>()
        };
        for batch in events.chunks_mut(4096).filter(|_| !archives.is_empty()) {
            let find = |event: &Event| Ok(granules(event)).and_then(|found| budget::checkpoint().map(|()| found));
            let found = if self.is_local() { pool::map(batch, find)? } else { pool::map_waiting(batch, find)? };
            for (event, found) in batch.iter_mut().zip(found) {
                found.map(|found| event.collections.extend(found)).unwrap_or_else(|fault| event.fault = Some(fault));
            }
        }
        Ok(())
    }

    fn is_local(&self) -> bool {
        !self.document.text().contains("://") && self.folder.as_path().is_some()
    }

    fn add_statics(&self, events: &mut [Event], sources: &Sources) -> Result<()> {
        let mut defaults = Vec::new();
        for name in self.defaults.names() {
            if let Some(uri) = self.defaults.uri(name, self)? {
                // zagg never reads static_data, so its configs name files that are not there.
                let is_wanted = self.attributes.statics().any(|used| used == name)
                    || uri.as_path().is_some_and(|path| path.exists());
                defaults.push((Arc::<str>::from(name), Input::Stored(uri.into()), is_wanted));
            }
        }
        let is_auto = self.defaults.0.get(AREAS) == Some(&None);
        let is_described = self.attributes.descriptions().next().is_some()
            || events.iter().any(|event| matches!(event.mask, Input::Traced(_)));
        if (is_auto || is_described && !self.defaults.0.contains_key(AREAS))
            && events.iter().any(|event| event.static_named(AREAS).is_none())
        {
            match self.areas(events, sources) {
                Ok(areas) => defaults.extend(areas.map(|areas| (AREAS.into(), Input::Given(areas), true))),
                Err(error) if is_auto => return Err(error.within("cell_areas: auto")),
                Err(_) => {}
            }
        }
        // Events mostly have the same statics, and then share one list.
        let mut last = None;
        for event in events.iter_mut().filter(|_| !defaults.is_empty()) {
            let own = event.statics.clone();
            let completed = || {
                let is_lacking = |(name, _, is_wanted): &&(Arc<str>, Input, bool)| {
                    (*is_wanted || own.is_empty()) && !own.contains_key(name)
                };
                let added = defaults.iter().filter(is_lacking).map(|(name, input, _)| (name.clone(), input.clone()));
                (own.clone(), Arc::new((*own).clone().into_iter().chain(added).collect()))
            };
            let is_same = |(before, _): &(Arc<IndexMap<_, _>>, _)| {
                Arc::ptr_eq(before, &own) || before.is_empty() && own.is_empty()
            };
            let (before, after) = last.take().filter(is_same).unwrap_or_else(completed);
            event.statics = Arc::clone(&after);
            last = Some((before, after));
        }
        Ok(())
    }

    /// From the first grid that can be had. Without one, each mask's own axes must serve.
    fn areas(&self, events: &[Event], sources: &Sources) -> Result<Option<Dataset>> {
        let of_granules = events
            .iter()
            .filter(|event| event.fault.is_none())
            .take(100)
            .find_map(|event| sources.grid(event, None).ok());
        let of_trace = || {
            events.iter().find_map(|event| {
                if let Input::Traced(trace) = &event.mask { Some(trace.frame().axes.clone()) } else { None }
            })
        };
        of_granules.or_else(of_trace).map(|grid| geo::cell_areas(&grid)?.loaded()?.to_dataset(AREAS)).transpose()
    }
}
