//! Opens the inputs of events. Neighbours in time share granules, and with them decoded chunks.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use lru::LruCache;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::collection::Collection;
use super::config::Pipeline;
use super::event::{Event, Input};
use crate::base::grants::Access;
use crate::base::{Result, pool};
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

    pub fn mask_file(&self, event: &Event) -> Result<Dataset> {
        match &event.mask {
            Input::Given(dataset) => Ok(dataset.clone()),
            Input::Stored(uri) => io::open(
                uri,
                &OpenOptions { reach: self.signed(event.input_credentials.clone()), ..OpenOptions::default() },
            ),
        }
    }

    pub fn static_file(&self, event: &Event, input: &Input) -> Result<Dataset> {
        let options = OpenOptions { reach: self.signed(event.input_credentials.clone()), ..OpenOptions::default() };
        match input {
            Input::Given(dataset) => Ok(dataset.clone()),
            Input::Stored(uri) => self.shared(uri, &options.reach, None, || io::open(uri, &options)),
        }
    }

    pub fn granules(&self, event: &Event, collection: &Collection, inputs: &[Input]) -> Result<Vec<Part>> {
        let reach =
            self.signed(event.source_credentials.clone().or(self.pipeline.provider.clone().map(Credentials::Provided)));
        let (options, reader) =
            (OpenOptions { reach, group: collection.group.clone(), library: false }, self.pipeline.reader.as_ref());
        let variant = (reader.is_some() || collection.group.is_some()).then_some(collection.name.as_str());
        let granule = |uri: &Uri| {
            let open = || {
                reader.map_or_else(
                    || io::open(uri, &options),
                    |reader| self.read_with(reader, uri, collection, &options.reach),
                )
            };
            Ok((uri.to_string(), self.shared(uri, &options.reach, variant, open)?))
        };
        let (mut parts, mut uris) = (Vec::new(), Vec::new());
        for input in inputs {
            match input {
                Input::Given(dataset) => parts.push((input.to_string(), dataset.clone())),
                Input::Stored(uri) => uris.extend(io::expand(uri, &options.reach)?),
            }
        }
        match uris.iter().all(|uri| uri.as_path().is_some()) {
            true => parts.extend(uris.iter().map(granule).collect::<Result<Vec<_>>>()?),
            false => parts.extend(pool::map_waiting(&uris, granule)?),
        }
        Ok(parts)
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
