//! Opens the inputs of events. Neighbours in time share granules, and with them decoded chunks.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use lru::LruCache;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::collection::Collection;
use super::config::Pipeline;
use super::event::{Event, Input};
use super::mask::Mask;
use super::statics::AREAS;
use crate::base::grants::Access;
use crate::base::{Context, Result, error, pool};
use crate::field::Dataset;
use crate::field::combine::Part;
use crate::io::storage::Credentials;
use crate::io::{self, OpenOptions, Reach, Uri};
use crate::script::convert::FromScript;
use crate::script::{Data, Hook, Host};

const FILES_KEPT_OPEN: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// A URI, who signs for it, and the collection, where that changes how it is opened.
type Key = (String, u64, Option<String>);

pub struct Sources<'a> {
    pipeline: &'a Pipeline,
    open: Mutex<LruCache<Key, Arc<Mutex<Option<Dataset>>>>>,
    scratch: OnceLock<Result<TempDir>>,
}

fn opened(input: &Input, open: impl FnOnce(&Uri) -> Result<Dataset>) -> Result<Dataset> {
    match input {
        Input::Stored(uri) => open(uri),
        Input::Given(dataset) => Ok(dataset.clone()),
        Input::Traced(trace) => trace.dataset(),
    }
}

impl<'a> Sources<'a> {
    pub fn new(pipeline: &'a Pipeline) -> Self {
        Self { pipeline, open: Mutex::new(LruCache::new(FILES_KEPT_OPEN)), scratch: OnceLock::new() }
    }

    fn signed(&self, credentials: Option<Credentials>) -> Reach {
        credentials.map_or_else(|| self.pipeline.reach.clone(), |credentials| self.pipeline.reach.signed(credentials))
    }

    /// Threads that want the same file wait for one opening.
    fn shared(
        &self,
        uri: &Uri,
        reach: &Reach,
        variant: Option<&str>,
        open: impl FnOnce() -> Result<Dataset>,
    ) -> Result<Dataset> {
        let key = (uri.unredacted(), reach.credentials.identity(), variant.map(str::to_owned));
        let slot = self.open.lock().get_or_insert(key, Arc::default).clone();
        let mut held = slot.lock();
        Ok(match &*held {
            Some(dataset) => dataset.clone(),
            None => held.insert(open()?).clone(),
        })
    }

    pub fn mask(&self, event: &Event) -> Result<Mask> {
        let options = OpenOptions { reach: self.signed(event.input_credentials.clone()), ..OpenOptions::default() };
        let file = opened(&event.mask, |uri| io::open(uri, &options));
        file.and_then(|file| Mask::of(&file, self.pipeline.time_step)).within(|| &event.mask).within(|| "mask")
    }

    pub fn static_file(&self, event: &Event, input: &Input) -> Result<Dataset> {
        let options = OpenOptions { reach: self.signed(event.input_credentials.clone()), ..OpenOptions::default() };
        opened(input, |uri| self.shared(uri, &options.reach, None, || io::open(uri, &options)))
    }

    /// What granules are read with, for an event with these credentials of its own.
    pub fn granule_reach(&self, credentials: Option<&Credentials>) -> Reach {
        self.signed(credentials.cloned().or(self.pipeline.provider.clone().map(Credentials::Provided)))
    }

    pub fn granule(&self, collection: &Collection, uri: &Uri, credentials: Option<&Credentials>) -> Result<Part> {
        let options =
            OpenOptions { reach: self.granule_reach(credentials), group: collection.group.clone(), library: false };
        let reader = self.pipeline.reader.as_ref();
        let variant = (reader.is_some() || collection.group.is_some()).then_some(collection.name.as_str());
        let open = || {
            reader.map_or_else(
                || io::open(uri, &options),
                |reader| self.read_with(reader, uri, collection, &options.reach),
            )
        };
        Ok((uri.to_string(), self.shared(uri, &options.reach, variant, open)?))
    }

    pub fn granules(&self, event: &Event, collection: &Collection, inputs: &[Input]) -> Result<Vec<Part>> {
        let (mut parts, mut uris, credentials) = (Vec::new(), Vec::new(), event.source_credentials.as_ref());
        for input in inputs {
            match input {
                Input::Stored(uri) => uris.extend(io::expand(uri, &self.granule_reach(credentials))?),
                Input::Given(dataset) => parts.push((input.to_string(), dataset.clone())),
                Input::Traced(trace) => parts.push((input.to_string(), trace.dataset()?)),
            }
        }
        let granule = |uri: &Uri| self.granule(collection, uri, credentials);
        match uris.iter().all(|uri| uri.as_path().is_some()) {
            true => parts.extend(uris.iter().map(granule).collect::<Result<Vec<_>>>()?),
            false => parts.extend(pool::map_waiting(&uris, granule)?),
        }
        Ok(parts)
    }

    /// The event's first granule of a collection, for its axes.
    pub fn grid_of(&self, event: &Event, collection: &Collection) -> Result<Option<Dataset>> {
        let first = event.granules_of(&collection.name).and_then(|inputs| inputs.get(..1)).unwrap_or_default();
        self.granules(event, collection, first)?
            .into_iter()
            .next()
            .map(|(_, granule)| collection.rounded(granule))
            .transpose()
    }

    /// The whole grid that the event's mask is a part of: that of its areas, or else of a granule.
    pub fn grid(&self, event: &Event) -> Result<Dataset> {
        if let Some(areas) = event.static_named(AREAS) {
            return self.static_file(event, areas);
        }
        let mut grids = self.pipeline.collections.iter().filter_map(|it| self.grid_of(event, it).transpose());
        grids
            .next()
            .ok_or_else(|| error!("the event has neither `{AREAS}` nor a granule to show the grid beyond its mask"))?
    }

    /// A reader reaches its one input and a scratch folder, and what the user granted.
    fn read_with(&self, reader: &Hook, uri: &Uri, collection: &Collection, reach: &Reach) -> Result<Dataset> {
        reach.check(Access::Read, uri)?;
        let scratch =
            self.scratch.get_or_init(|| Ok(TempDir::with_prefix("rhain-")?)).as_ref().map_err(Clone::clone)?;
        let (place, scratch) = (uri.absolute()?.unredacted(), scratch.path().display().to_string());
        let grants = self.pipeline.grants.clone().allow_read(&place)?.allow_read(&scratch)?.allow_write(&scratch)?;
        let host = Arc::new(Host { reach: reach.granted(grants), ..Host::nothing().as_ref().clone() });
        let mut options = collection.options.clone();
        options.insert("scratch".into(), scratch.into());
        reader.call(&host, vec![place.into(), options.into()], |result| Data::from_script(result)?.into_dataset())
    }
}
