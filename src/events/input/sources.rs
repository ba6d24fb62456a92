//! Opens the inputs of events. Neighbours in time share granules, and with them decoded chunks.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use lru::LruCache;
use parking_lot::Mutex;

use super::event::{Event, Input};
use super::mask::Mask;
use super::stamps::Stamps;
use crate::base::grants::Access;
use crate::base::workspace::Workspace;
use crate::base::{Result, Within, error, pool};
use crate::events::config::{AREAS, Collection, Config};
use crate::field::Dataset;
use crate::field::combine::Part;
use crate::io::storage::{Credentials, Readings};
use crate::io::{self, Choices, OpenOptions, Reach, Uri};
use crate::script::convert::FromScript;
use crate::script::{Data, Hook, Host};

const FILES_KEPT_OPEN: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// A URI, who signs for it, and the collection, where that changes how it is opened.
type Key = (String, u64, Option<String>);

pub struct Sources<'a> {
    pub config: &'a Config,
    /// Where rows are to be kept.
    pub stamps: Option<Stamps>,
    open: Mutex<LruCache<Key, Arc<Mutex<Option<Dataset>>>>>,
    /// A reader's, for local and for remote granules. One that may send requests must not see what came from this disk.
    scratch: [OnceLock<Result<Workspace>>; 2],
}

/// An event is at the time for which a forecast holds, whenever that was made.
fn open(uri: &Uri, reach: &Reach, collection: Option<&Collection>) -> Result<Dataset> {
    let (group, filter) = collection.map(|it| (it.group.clone(), it.filter.clone())).unwrap_or_default();
    let choices = Choices { filter, by_valid_time: true, revision: None };
    io::open(uri, &OpenOptions { reach: reach.clone(), group, choices, ..OpenOptions::default() })
}

fn opened(input: &Input, open: impl FnOnce(&Uri) -> Result<Dataset>) -> Result<Dataset> {
    match input {
        Input::Stored(uri) => open(uri),
        Input::Given(dataset) => Ok(dataset.clone()),
        Input::Traced(trace) => trace.dataset(),
    }
}

impl<'a> Sources<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self::stamping(config, None)
    }

    pub fn stamping(config: &'a Config, stamps: Option<Stamps>) -> Self {
        Self { config, stamps, open: Mutex::new(LruCache::new(FILES_KEPT_OPEN)), scratch: Default::default() }
    }

    fn stamped(&self, uri: &Uri, reach: &Reach, open: impl FnOnce(&Reach) -> Result<Dataset>) -> Result<Dataset> {
        match &self.stamps {
            Some(stamps) => stamps.opening(uri, reach, open),
            None => open(reach),
        }
    }

    pub fn signed(&self, credentials: Option<Credentials>) -> Reach {
        credentials.map_or_else(|| self.config.reach.clone(), |credentials| self.config.reach.signed(credentials))
    }

    fn key(&self, uri: &Uri, reach: &Reach, collection: Option<&Collection>) -> Key {
        let is_own = |it: &&Collection| {
            self.config.reader.is_some() || it.group.is_some() || !it.filter.is_empty() || it.resampling.is_some()
        };
        (uri.unredacted(), reach.credentials.identity(), collection.filter(is_own).map(|it| it.name.clone()))
    }

    /// Threads that want the same file wait for one opening.
    fn shared(
        &self,
        uri: &Uri,
        reach: &Reach,
        collection: Option<&Collection>,
        open: impl FnOnce(&Reach) -> Result<Dataset>,
    ) -> Result<Dataset> {
        let slot = self.open.lock().get_or_insert(self.key(uri, reach, collection), Arc::default).clone();
        let mut held = slot.lock();
        Ok(match &*held {
            Some(dataset) => dataset.clone(),
            None => held.insert(self.stamped(uri, reach, open)?).clone(),
        })
    }

    pub fn mask(&self, event: &Event) -> Result<Mask> {
        let reach = self.signed(event.input_credentials.clone());
        let file = opened(&event.mask, |uri| self.stamped(uri, &reach, |reach| open(uri, reach, None)));
        file.and_then(|file| Mask::of(&file, self.config.time_step)).within(|| &event.mask).within(|| "mask")
    }

    pub fn static_file(&self, event: &Event, input: &Input) -> Result<Dataset> {
        let reach = self.signed(event.input_credentials.clone());
        opened(input, |uri| self.shared(uri, &reach, None, |reach| open(uri, reach, None)))
    }

    /// What granules are read with, for an event with these credentials of its own.
    pub fn granule_reach(&self, credentials: Option<&Credentials>) -> Reach {
        self.signed(credentials.cloned().or(self.config.provider.clone().map(Credentials::Provided)))
    }

    pub fn granule(&self, collection: &Collection, uri: &Uri, credentials: Option<&Credentials>) -> Result<Part> {
        let reader = self.config.reader.as_ref();
        let read = |reach: &Reach| {
            let granule = match reader {
                Some(reader) => self.read_with(reader, uri, collection, reach)?,
                None => open(uri, reach, Some(collection))?,
            };
            collection.stamped(granule, self.config.policy()).within(|| uri)
        };
        Ok((uri.to_string(), self.shared(uri, &self.granule_reach(credentials), Some(collection), read)?))
    }

    /// With each glob in the place of what it matches.
    pub fn expanded(&self, event: &Event, inputs: &[Input]) -> Result<Vec<Input>> {
        let reach = self.granule_reach(event.source_credentials.as_ref());
        let each = |input: &Input| match input.uri() {
            Some(uri) => Ok(io::expand(uri, &reach)?.into_iter().map(|uri| Input::Stored(uri.into())).collect()),
            None => Ok(vec![input.clone()]),
        };
        Ok(inputs.iter().map(each).collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn granules(&self, event: &Event, collection: &Collection, inputs: &[Input]) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        let mut uris = Vec::new();
        let credentials = event.source_credentials.as_ref();
        for input in &self.expanded(event, inputs)? {
            match input {
                Input::Stored(uri) => uris.push(Uri::clone(uri)),
                Input::Given(dataset) => {
                    parts.push((input.to_string(), collection.stamped(dataset.clone(), self.config.policy())?))
                }
                Input::Traced(trace) => parts.push((input.to_string(), trace.dataset()?)),
            }
        }
        let granule = |uri: &Uri| self.granule(collection, uri, credentials);
        let reach = self.granule_reach(credentials);
        let is_new = |uri: &&Uri| !self.open.lock().contains(&self.key(uri, &reach, Some(collection)));
        match uris.iter().filter(|uri| uri.as_path().is_none()).filter(is_new).count() {
            0 | 1 => parts.extend(uris.iter().map(granule).collect::<Result<Vec<_>>>()?),
            _ => parts.extend(pool::map_waiting(&uris, granule)?),
        }
        Ok(parts)
    }

    /// The event's first granule of a collection, for its axes.
    pub fn grid_of(&self, event: &Event, collection: &Collection) -> Result<Option<Dataset>> {
        let first = event.granules_of(&collection.name).and_then(|inputs| inputs.get(..1)).unwrap_or_default();
        match self.granules(event, collection, first)?.into_iter().next() {
            Some((_, granule)) => collection.rounded(granule).map(Some),
            None => Ok(None),
        }
    }

    /// The whole grid that the event's mask is a part of: that of its areas, or else of a granule.
    pub fn grid(&self, event: &Event) -> Result<Dataset> {
        if let Some(areas) = event.static_named(AREAS) {
            return self.static_file(event, areas);
        }
        let mut grids = self.config.collections.iter().filter_map(|it| self.grid_of(event, it).transpose());
        grids
            .next()
            .ok_or_else(|| error!("the event has neither `{AREAS}` nor a granule to show the grid beyond its mask"))?
    }

    /// A reader reaches its one input and a scratch folder, and what the user granted.
    fn read_with(&self, reader: &Hook, uri: &Uri, collection: &Collection, reach: &Reach) -> Result<Dataset> {
        reach.check(Access::Read, uri)?;
        let scratch = self.scratch[usize::from(uri.as_path().is_none())].get_or_init(Workspace::new);
        let scratch = scratch.as_ref().map_err(Clone::clone)?.path();
        let place = uri.absolute()?.unredacted();
        let folder = scratch.display().to_string();
        let grants = self.config.grants.clone().allow_read(&place)?.allow_read(&folder)?.allow_write(&folder)?;
        let readings = Arc::<Readings>::default();
        let host =
            Arc::new(Host { reach: reach.granted(grants).noting_in(&readings), ..Host::nothing().as_ref().clone() });
        let mut options = collection.options.clone();
        options.insert("scratch".into(), folder.into());
        let dataset =
            reader.call(&host, vec![place.into(), options.into()], |it| Data::from_script(it)?.into_dataset())?;
        reach.readings.iter().for_each(|outer| outer.add(&readings));
        let own = uri.real();
        readings.retain(|read| *read != own && !read.is_within(scratch));
        self.config.side_inputs.add(&readings);
        Ok(dataset)
    }
}
