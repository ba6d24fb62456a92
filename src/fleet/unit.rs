//! A work unit: a config, its scripts and some events, as one JSON payload. Keys travel apart, and never through a file.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::results::FORMAT;
use crate::base::budget::Limits;
use crate::base::yaml::Document;
use crate::base::{Error, Result, Source, bail, error, pool};
use crate::events::{Compat, Event, Events, Pipeline, manifest};
use crate::io::Uri;
use crate::io::storage::{Credentials, Keys, Provider};
use crate::script::{Bundle, Setup};

pub const MODE: &str = "process_unit";
const CHANNELS: [&str; 2] = ["s3_credentials", "input_credentials"];

/// Stands for an event, the config and the scripts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(u128);

impl Id {
    const DIGITS: usize = 32;

    /// Of the first digits of `text`.
    pub fn parse(text: &str) -> Option<Self> {
        u128::from_str_radix(text.get(..Self::DIGITS)?, 16).ok().map(Self)
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:0digits$x}", self.0, digits = Self::DIGITS)
    }
}

/// What decides an event's row, besides the event.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    /// YAML, with only the parts that a worker needs.
    config: String,
    scripts: Bundle,
    compat: Compat,
    #[serde(default)]
    keeps_detail: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Unit {
    pub mode: String,
    format: u32,
    #[serde(flatten)]
    recipe: Recipe,
    hook_timeout: Option<Duration>,
    hook_memory: usize,
    /// In a manifest's shape, each with its `id`. Credentials are places in [`Secrets::listed`].
    events: Vec<Map<String, Value>>,
    pub result_url: Option<String>,
    /// The worker stops once there is something here.
    pub cancel_url: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Secrets {
    #[serde(default)]
    listed: Vec<Value>,
    /// From the config's provider, for events that have none of their own.
    pub provided: Option<Keys>,
    /// For the status folder.
    pub output: Option<Keys>,
}

impl Recipe {
    pub fn of(pipeline: &Pipeline) -> Result<Self> {
        let root = pipeline.document.root();
        let mut parts = serde_yaml::Mapping::new();
        for key in ["data_source", "aggregation"] {
            parts.extend(root.get(key).map(|node| (key.into(), node.value().clone())));
        }
        parts
            .get_mut("data_source")
            .and_then(|source| source.as_mapping_mut())
            .map(|source| source.shift_remove("credentials_provider"));
        Ok(Self {
            config: serde_yaml::to_string(&parts).map_err(Error::new)?,
            scripts: pipeline.shipped.clone(),
            compat: pipeline.compat,
            keeps_detail: pipeline.keeps_detail,
        })
    }

    /// The id of each event's result. It is the same from any working directory.
    pub fn ids(&self, events: &Events) -> Result<Vec<Id>> {
        let mut scripts: Vec<&str> = self.scripts.texts().collect();
        scripts.sort_unstable();
        let common = crate::base::digest([json!([env!("CARGO_PKG_VERSION"), self.config, self.compat, scripts])
            .to_string()
            .as_str()]);
        let id = |event: &Event| {
            let digest = crate::base::digest([common.as_str(), &manifest::identity(event)?]);
            Id::parse(&digest).ok_or_else(|| error!("internal error: a digest is not hexadecimal"))
        };
        let mut ids = Vec::with_capacity(events.len());
        for batch in events.batches() {
            ids.extend(pool::map(&batch?, id)?);
        }
        Ok(ids)
    }
}

impl Secrets {
    /// Those that every unit needs. A provider is asked each time, so that its keys are fresh.
    pub fn current(pipeline: &Pipeline) -> Result<Self> {
        let provided = pipeline.provider.as_ref().map(|provider| provider.keys()).transpose()?;
        Ok(Self { listed: Vec::new(), provided, output: pipeline.output_credentials()? })
    }

    fn place_of(&mut self, credentials: &Credentials) -> Result<usize> {
        let value =
            if matches!(credentials, Credentials::Unsigned) { json!("unsigned") } else { json!(credentials.keys()?) };
        Ok(self.listed.iter().position(|known| *known == value).unwrap_or_else(|| {
            self.listed.push(value);
            self.listed.len() - 1
        }))
    }
}

impl Unit {
    /// Adds the events' own credentials to `secrets`.
    pub fn new(
        recipe: &Recipe,
        limits: Limits,
        events: impl Iterator<Item = (Result<Event>, Id)>,
        secrets: &mut Secrets,
    ) -> Result<Self> {
        let described = |(event, id): (Result<Event>, Id)| {
            let event = &event?;
            let mut entry = manifest::to_json(event)?;
            for (channel, credentials) in
                CHANNELS.into_iter().zip([&event.source_credentials, &event.input_credentials])
            {
                entry.extend(
                    credentials
                        .as_ref()
                        .map(|credentials| secrets.place_of(credentials))
                        .transpose()?
                        .map(|place| (channel.to_owned(), place.into())),
                );
            }
            entry.insert("id".to_owned(), id.to_string().into());
            Ok(entry)
        };
        let (mode, events) = (MODE.to_owned(), events.map(described).collect::<Result<_>>()?);
        Ok(Self {
            mode,
            format: FORMAT,
            recipe: recipe.clone(),
            hook_timeout: limits.time,
            hook_memory: limits.memory,
            events,
            result_url: None,
            cancel_url: None,
        })
    }

    /// Its scripts come from the unit alone, and are granted nothing.
    pub fn pipeline(&self, secrets: &Secrets) -> Result<Pipeline> {
        if self.format > FORMAT {
            bail!("the unit has format {}, and this worker knows {FORMAT}: update the worker", self.format);
        }
        let hook_limits = Limits { time: self.hook_timeout, memory: self.hook_memory, ..Limits::hook() };
        let setup = Setup {
            shipped: Some(self.recipe.scripts.clone()),
            hook_limits,
            topics: &crate::topics::TOPICS,
            ..Setup::default()
        };
        let mut pipeline = Pipeline::new(
            Document::parse_as_written(Source::new("the config", &self.recipe.config))?,
            Uri::parse(".")?,
            setup,
        )?;
        (pipeline.compat, pipeline.keeps_detail) = (self.recipe.compat, self.recipe.keeps_detail);
        pipeline.provider = secrets.provided.clone().map(|keys| Provider::new(move || Ok(keys.clone())));
        Ok(pipeline)
    }

    /// The events, and the id of each.
    pub fn events(&self, secrets: &Secrets) -> Result<(Events, Vec<String>)> {
        let mut ids = Vec::new();
        let read = |entry: &Map<String, Value>| {
            let mut entry = entry.clone();
            ids.push(entry.shift_remove("id").and_then(|id| id.as_str().map(str::to_owned)).unwrap_or_default());
            for (place, value) in entry
                .iter_mut()
                .filter(|(key, _)| CHANNELS.contains(&key.as_str()))
                .filter_map(|(_, value)| Some((value.as_u64()?, value)))
            {
                *value = secrets
                    .listed
                    .get(place as usize)
                    .cloned()
                    .ok_or_else(|| error!("the unit's credentials did not arrive"))?;
            }
            manifest::event(&entry.into(), &Uri::parse(".")?, true)
        };
        Events::of(self.events.iter().map(read)).map(|events| (events, ids))
    }
}
