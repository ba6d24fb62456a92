//! The events of a run. What they share is in memory once, and the rest of each is in a scratch file.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::cell::Cell;
use super::event::{Event, Input};
use super::trace::{Catalogue, Outline, Trace};
use crate::base::scratch::Spool;
use crate::base::{Error, Result, error, unknown};
use crate::field::Scalar;
use crate::io::Uri;
use crate::io::storage::Credentials;

const EVENTS_PER_BATCH: usize = 1024;
/// A new event's setting is looked for among this many of the latest.
const SETTINGS_COMPARED: usize = 16;

/// What most events have in common.
pub struct Setting {
    pub collections: Vec<Arc<str>>,
    pub statics: Arc<IndexMap<Arc<str>, Input>>,
    /// For the collections, and for the mask and the statics.
    credentials: [Option<Credentials>; 2],
}

#[derive(Serialize, Deserialize)]
enum WrittenMask {
    Path(OsString),
    /// Without a password or a query, since no secret goes to a file.
    Remote(String),
    Traced(Outline),
    Held(u32),
}

/// Its numbers are places in the tables of [`Events`].
#[derive(Serialize, Deserialize)]
struct WrittenEvent {
    key: Cell,
    mask: WrittenMask,
    setting: usize,
    /// For each collection of the setting.
    granules: Vec<Vec<u32>>,
    fault: Option<usize>,
}

#[derive(Default)]
pub struct Events {
    records: Spool<WrittenEvent>,
    /// For each event, the first and the last granule of its first collection.
    spans: Vec<Option<[u32; 2]>>,
    settings: Vec<Setting>,
    /// Granules, and the masks that cannot be written down.
    held: Vec<Input>,
    places: HashMap<Arc<Uri>, u32>,
    faults: Vec<Error>,
    catalogue: Option<Arc<Catalogue>>,
}

impl Setting {
    fn is_same(&self, other: &Self) -> bool {
        let users = |it: &Self| it.credentials.each_ref().map(|it| it.as_ref().map(Credentials::identity));
        let statics = || self.statics.iter().zip(other.statics.iter());
        self.collections == other.collections
            && users(self) == users(other)
            && (Arc::ptr_eq(&self.statics, &other.statics)
                || self.statics.len() == other.statics.len()
                    && statics().all(|(a, b)| a.0 == b.0 && a.1.uri().is_some() && a.1.uri() == b.1.uri()))
    }

    pub fn has(&self, collection: &str) -> bool {
        self.collections.iter().any(|name| **name == *collection)
    }
}

impl Events {
    pub fn of(events: impl IntoIterator<Item = Result<Event>>) -> Result<Self> {
        let mut list = Self::default();
        events.into_iter().try_for_each(|event| list.push(event?)).map(|()| list)
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub fn push(&mut self, event: Event) -> Result<()> {
        self.put(self.len(), event)
    }

    /// For events that come out of order. In the end no place may be left out.
    pub fn put(&mut self, nth: usize, event: Event) -> Result<()> {
        let Event { key, mask, collections, statics, source_credentials, input_credentials, fault } = event;
        let mut names = Vec::new();
        let mut granules = Vec::<Vec<u32>>::new();
        for (name, inputs) in collections {
            names.push(name);
            granules.push(inputs.into_iter().map(|input| self.hold(input)).collect());
        }
        let credentials = [source_credentials, input_credentials];
        let setting = self.place_of(Setting { collections: names, statics, credentials });
        let fault = fault.map(|fault| {
            self.faults.push(fault);
            self.faults.len() - 1
        });
        self.spans.resize(self.len().max(nth + 1), None);
        self.spans[nth] = granules.first().and_then(|all| Some([*all.first()?, *all.last()?]));
        let mask = self.written(mask);
        self.records.put(nth, &WrittenEvent { key: Cell::of(&key), mask, setting, granules, fault })
    }

    fn place_of(&mut self, setting: Setting) -> usize {
        let mut latest = (0..self.settings.len()).rev().take(SETTINGS_COMPARED);
        if let Some(place) = latest.find(|&nth| self.settings[nth].is_same(&setting)) {
            return place;
        }
        self.settings.push(setting);
        self.settings.len() - 1
    }

    /// A file is held once, however many events read it.
    fn hold(&mut self, input: Input) -> u32 {
        let next = self.held.len() as u32;
        let place =
            if let Input::Stored(uri) = &input { *self.places.entry(uri.clone()).or_insert(next) } else { next };
        if place == next {
            self.held.push(input);
        }
        place
    }

    fn written(&mut self, mask: Input) -> WrittenMask {
        let reads_back = |uri: &Uri| Uri::parse(&uri.to_string()).is_ok_and(|read| read == *uri);
        match (mask.uri(), &mask) {
            (Some(Uri::Local(path)), _) => WrittenMask::Path(path.into()),
            (Some(uri), _) if reads_back(uri) => WrittenMask::Remote(uri.to_string()),
            (_, Input::Traced(trace))
                if Arc::ptr_eq(self.catalogue.get_or_insert_with(|| trace.catalogue.clone()), &trace.catalogue) =>
            {
                WrittenMask::Traced(trace.outline.clone())
            }
            _ => WrittenMask::Held(self.hold(mask)),
        }
    }

    fn input(&self, mask: WrittenMask) -> Result<Input> {
        Ok(match mask {
            WrittenMask::Path(path) => Input::Stored(Uri::Local(path.into()).into()),
            WrittenMask::Remote(text) => Input::Stored(Uri::parse(&text)?.into()),
            WrittenMask::Traced(outline) => {
                let catalogue =
                    self.catalogue.clone().ok_or_else(|| error!("internal error: a trace has no labels"))?;
                Input::Traced(Trace { catalogue, outline }.into())
            }
            WrittenMask::Held(place) => self.held[place as usize].clone(),
        })
    }

    pub fn get(&self, nth: usize) -> Result<Event> {
        let WrittenEvent { key, mask, setting, granules, fault } = self.records.get(nth)?;
        let Setting { collections, statics, credentials } = &self.settings[setting];
        let inputs = |places: Vec<u32>| places.into_iter().map(|place| self.held[place as usize].clone()).collect();
        Ok(Event {
            key: key.value()?,
            mask: self.input(mask)?,
            collections: collections.iter().cloned().zip(granules.into_iter().map(inputs)).collect(),
            statics: statics.clone(),
            source_credentials: credentials[0].clone(),
            input_credentials: credentials[1].clone(),
            fault: fault.map(|place| self.faults[place].clone()),
        })
    }

    pub fn key(&self, nth: usize) -> Result<Scalar> {
        self.records.get(nth)?.key.value()
    }

    /// As text, in order.
    pub fn keys(&self) -> impl Iterator<Item = Result<String>> {
        (0..self.len()).map(|nth| Ok(self.key(nth)?.to_string()))
    }

    pub fn all_places(&self) -> Vec<usize> {
        (0..self.len()).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = Result<Event>> {
        (0..self.len()).map(|nth| self.get(nth))
    }

    /// All of them in order, as many at a time as keep the workers busy.
    pub fn batches(&self) -> impl Iterator<Item = Result<Vec<Event>>> {
        let batch = |first: usize| (first..self.len().min(first + EVENTS_PER_BATCH)).map(|nth| self.get(nth)).collect();
        (0..self.len()).step_by(EVENTS_PER_BATCH).map(batch)
    }

    pub fn settings(&self) -> &[Setting] {
        &self.settings
    }

    /// The statics of all events, to change them.
    pub fn statics_mut(&mut self) -> impl Iterator<Item = &mut Arc<IndexMap<Arc<str>, Input>>> {
        self.settings.iter_mut().map(|setting| &mut setting.statics)
    }

    pub fn are_traced(&self) -> bool {
        self.catalogue.is_some()
    }

    /// The record that they were found in, if they were.
    pub fn catalogue(&self) -> Option<&Catalogue> {
        self.catalogue.as_deref()
    }

    fn shared(&self) -> impl Iterator<Item = &Input> {
        self.held.iter().chain(self.settings.iter().flat_map(|setting| setting.statics.values()))
    }

    /// Whether all is in files, so that a worker can read it.
    pub fn are_stored(&self) -> bool {
        !self.are_traced() && self.shared().all(|input| input.uri().is_some())
    }

    /// Shows `visit` every place that the events read, at least once.
    pub fn each_uri(&self, mut visit: impl FnMut(&Uri) -> Result<()>) -> Result<()> {
        self.shared().filter_map(Input::uri).try_for_each(&mut visit)?;
        self.records.iter().try_for_each(|record| self.input(record?.mask)?.uri().map_or(Ok(()), &mut visit))
    }

    /// Sorts places in this list by their events' granules. Neighbours then read the same ones, and so are close in time.
    pub fn sort_by_time(&self, places: &mut [usize]) {
        let span = |nth: usize| self.spans[nth].map(|span| span.map(|place| self.held[place as usize].uri()));
        places.sort_by(|&a, &b| span(a).cmp(&span(b)));
    }

    /// Those with one of these `keys`, or all if there is none, and of them at most the first `limit`.
    pub fn chosen(&self, keys: &[String], limit: usize) -> Result<Self> {
        let all = self.keys().collect::<Result<Vec<_>>>()?;
        if let Some(key) = keys.iter().find(|key| !all.contains(key)) {
            return Err(unknown("event", key, &all));
        }
        let places = (0..self.len()).filter(|nth| keys.is_empty() || keys.contains(&all[*nth]));
        Self::of(places.take(limit).map(|nth| self.get(nth)))
    }

    /// Two rows with one key could not be told apart.
    pub fn with_distinct_keys(self) -> Result<Self> {
        let hasher = RandomState::new();
        let mut seen = HashSet::new();
        for (nth, key) in self.keys().enumerate() {
            let key = key?;
            // Only hashes are held, and two keys may have the same one.
            if !seen.insert(hasher.hash_one(&key)) && self.keys().take(nth).collect::<Result<Vec<_>>>()?.contains(&key)
            {
                return Err(error!("the event key `{key}` occurs twice").help("give each event a key of its own"));
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_masks_password_or_signature_is_not_written_down() {
        let places =
            ["s3://bucket/a b.nc", "http://me:hunter2@localhost/a.nc", "http://localhost/a.nc?sig=hunter2", "é/a.nc"];
        let uris = places.map(|text| Uri::parse(text).unwrap());
        let event = |uri: &Uri| Ok(Event::of(Scalar::Int(0), Input::Stored(uri.clone().into())));
        let events = Events::of(uris.iter().map(event)).unwrap();

        for (nth, uri) in uris.iter().enumerate() {
            assert!(!serde_json::to_string(&events.records.get(nth).unwrap()).unwrap().contains("hunter2"));
            assert_eq!(events.get(nth).unwrap().mask.uri().unwrap().unredacted(), uri.unredacted());
        }
    }
}
