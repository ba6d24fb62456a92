//! One event, and where its data is.

use std::sync::Arc;

use indexmap::IndexMap;

use super::trace::Trace;
use crate::base::{Error, Result};
use crate::field::{Dataset, Field, Scalar};
use crate::io::Uri;
use crate::io::storage::Credentials;

#[derive(Clone, Debug)]
pub enum Input {
    /// Many events share a granule.
    Stored(Arc<Uri>),
    Given(Dataset),
    /// A mask that was detected, or taken from labels.
    Traced(Arc<Trace>),
}

/// A mask over time and space, with the data that its attributes are taken from.
#[derive(Clone, Debug)]
pub struct Event {
    pub(crate) key: Scalar,
    pub(crate) mask: Input,
    pub(crate) collections: Vec<(Arc<str>, Vec<Input>)>,
    pub(crate) statics: Arc<IndexMap<Arc<str>, Input>>,
    /// For the collections. Without them, the config's provider or the environment serves.
    pub(crate) source_credentials: Option<Credentials>,
    /// For the mask and the statics.
    pub(crate) input_credentials: Option<Credentials>,
    /// Why its granules could not be found.
    pub(crate) fault: Option<Error>,
}

impl Event {
    /// An event in memory. `mask` lies on time and two spatial dimensions.
    pub fn new(key: &str, mask: &Field) -> Result<Self> {
        Ok(Self::of(Scalar::Text(key.into()), Input::Given(mask.to_dataset("mask")?)))
    }

    pub(crate) fn of(key: Scalar, mask: Input) -> Self {
        Self {
            key,
            mask,
            collections: Vec::new(),
            statics: Arc::default(),
            source_credentials: None,
            input_credentials: None,
            fault: None,
        }
    }

    /// Adds a granule to the collection `name`. The config's options still apply to it.
    pub fn with_collection(mut self, name: &str, granule: &Dataset) -> Self {
        match self.collections.iter_mut().find(|(own, _)| **own == *name) {
            Some((_, granules)) => granules.push(Input::Given(granule.clone())),
            None => self.collections.push((name.into(), vec![Input::Given(granule.clone())])),
        }
        self
    }

    /// Adds a static field, such as `ais_mask` or `cell_areas`.
    pub fn with_static(self, name: &str, field: &Field) -> Result<Self> {
        Ok(self.with_statics(name, &field.to_dataset(field.name().unwrap_or(name))?))
    }

    /// Adds several static fields under one name, such as `climatology`.
    pub fn with_statics(mut self, name: &str, fields: &Dataset) -> Self {
        Arc::make_mut(&mut self.statics).insert(name.into(), Input::Given(fields.clone()));
        self
    }

    pub(crate) fn granules_of(&self, collection: &str) -> Option<&[Input]> {
        self.collections.iter().find(|(name, _)| **name == *collection).map(|(_, granules)| &granules[..])
    }

    pub(crate) fn static_named(&self, name: &str) -> Option<&Input> {
        self.statics.get(name)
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
            Self::Traced(_) => f.write_str("the labelled objects"),
        }
    }
}
