//! One event, and where its data is.

use indexmap::IndexMap;

use crate::base::Result;
use crate::field::{Dataset, Field, Scalar};
use crate::io::Uri;
use crate::io::storage::Credentials;

#[derive(Clone, Debug)]
pub(crate) enum Input {
    Stored(Uri),
    Given(Dataset),
}

/// A mask over time and space, with the data that its attributes are taken from.
#[derive(Clone, Debug)]
pub struct Event {
    pub(crate) key: Scalar,
    pub(crate) mask: Input,
    pub(crate) collections: IndexMap<String, Vec<Input>>,
    pub(crate) statics: IndexMap<String, Input>,
    /// For the collections. Without them, the config's provider or the environment serves.
    pub(crate) source_credentials: Option<Credentials>,
    /// For the mask and the statics.
    pub(crate) input_credentials: Option<Credentials>,
}

impl Event {
    /// An event in memory. `mask` lies on time and two spatial dimensions.
    pub fn new(key: &str, mask: &Field) -> Result<Self> {
        Ok(Self::of(Scalar::Text(key.into()), Input::Given(mask.to_dataset("mask")?)))
    }

    pub(crate) fn of(key: Scalar, mask: Input) -> Self {
        let (collections, statics) = Default::default();
        Self { key, mask, collections, statics, source_credentials: None, input_credentials: None }
    }

    /// Adds a granule to the collection `name`. The config's options still apply to it.
    pub fn with_collection(mut self, name: &str, granule: &Dataset) -> Self {
        self.collections.entry(name.to_owned()).or_default().push(Input::Given(granule.clone()));
        self
    }

    /// Adds a static field, such as `ais_mask` or `cell_areas`.
    pub fn with_static(self, name: &str, field: &Field) -> Result<Self> {
        Ok(self.with_statics(name, &field.to_dataset(field.name().unwrap_or(name))?))
    }

    /// Adds several static fields under one name, such as `climatology`.
    pub fn with_statics(mut self, name: &str, fields: &Dataset) -> Self {
        self.statics.insert(name.to_owned(), Input::Given(fields.clone()));
        self
    }

    /// The places in `events`, sorted by their granules. Neighbours then read the same ones, and so are close in time.
    pub(crate) fn in_time_order(events: &[&Event]) -> Vec<usize> {
        let mut order: Vec<usize> = (0..events.len()).collect();
        order.sort_by_cached_key(|&nth| {
            let of_first_collection = events[nth].collections.values().take(1).flatten();
            of_first_collection.map(Input::to_string).collect::<Vec<_>>()
        });
        order
    }

    fn granules(&self) -> impl Iterator<Item = &Uri> {
        self.collections.values().flatten().filter_map(Input::uri)
    }

    pub(crate) fn uris(&self) -> impl Iterator<Item = &Uri> {
        self.statics.values().chain([&self.mask]).filter_map(Input::uri).chain(self.granules())
    }
}

impl Input {
    pub fn uri(&self) -> Option<&Uri> {
        if let Self::Stored(uri) = self { Some(uri) } else { None }
    }
}

impl std::fmt::Display for Input {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Stored(uri) => uri.fmt(f),
            Self::Given(_) => f.write_str("the data in memory"),
        }
    }
}
