//! A work unit: a config, its scripts and some events, as one JSON payload. Keys travel apart, and never through a file.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::results::FORMAT;
use crate::base::budget::Limits;
use crate::base::recipe::Recipe;
use crate::base::yaml::Document;
use crate::base::{Error, Result, Source, bail, error, pool};
use crate::events::{Compat, Event, Events, Pipeline, Stamps, manifest};
use crate::io::Uri;
use crate::io::storage::{Credentials, Keys, Provider};
use crate::script::function::Topic;
use crate::script::{Bundle, Setup};

pub const MODE: &str = "process_unit";
const CHANNELS: [&str; 2] = ["s3_credentials", "input_credentials"];

/// Stands for an event and the names of the columns.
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

/// What a worker needs besides its events.
#[derive(Clone, Serialize, Deserialize)]
pub struct Brief {
    /// YAML, with only the parts that a worker needs.
    config: String,
    scripts: Bundle,
    compat: Compat,
    #[serde(default)]
    keeps_detail: bool,
    /// Where the config's paths start, and the period that is detected in, for a collection that is needed whole.
    folder: Option<String>,
    period: Option<Range<i64>>,
    /// Where masks were saved for the workers.
    saved: Option<String>,
    /// For the results.
    pub recipe: Option<Recipe>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Unit {
    pub mode: String,
    format: u32,
    #[serde(flatten)]
    pub brief: Brief,
    hook_timeout: Option<Duration>,
    hook_memory: usize,
    /// In a manifest's shape, each with its `id`. Credentials are places in [`Secrets::listed`].
    events: Vec<Map<String, Value>>,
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

/// The sections `keys` of the config, without the provider, whose script stays here.
fn config_of(pipeline: &Pipeline, keys: &[&str]) -> Result<String> {
    let root = pipeline.config.document.root();
    let mut parts = serde_yaml::Mapping::new();
    for &key in keys {
        parts.extend(root.get(key).map(|node| (key.into(), node.value().clone())));
    }
    if let Some(source) = parts.get_mut("data_source").and_then(|source| source.as_mapping_mut()) {
        source.shift_remove("credentials_provider");
    }
    serde_yaml::to_string(&parts).map_err(Error::new)
}

/// They are the same from any working directory.
fn ids_under(common: &Value, events: &Events) -> Result<Vec<Id>> {
    let common = crate::base::digest([common.to_string().as_str()]);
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

/// The id of each event's result.
pub fn ids(pipeline: &Pipeline, events: &Events) -> Result<Vec<Id>> {
    ids_under(&pipeline.config.columns().iter().map(|column| column.name.as_str()).collect(), events)
}

/// Those of format 1 also stand for the text of the config and the scripts.
pub fn ids_in_format_1(pipeline: &Pipeline, events: &Events) -> Result<Vec<Id>> {
    let mut scripts: Vec<&str> = pipeline.config.shipped.texts().collect();
    scripts.sort_unstable();
    let config = config_of(pipeline, &["data_source", "aggregation"])?;
    ids_under(&json!(["0.1.0", config, pipeline.config.compat, scripts]), events)
}

impl Brief {
    pub fn of(pipeline: &Pipeline, saved: Option<&Uri>) -> Result<Self> {
        Ok(Self {
            config: config_of(pipeline, &["data_source", "aggregation", "events"])?,
            scripts: pipeline.config.shipped.clone(),
            compat: pipeline.config.compat,
            keeps_detail: pipeline.config.keeps_detail,
            folder: Some(pipeline.config.folder.absolute()?.unredacted()),
            period: pipeline.config.period.clone(),
            saved: saved.map(Uri::unredacted),
            recipe: Some(pipeline.recipe()?),
        })
    }

    pub fn stamps(&self) -> Result<Stamps> {
        Ok(Stamps::except(self.saved.as_deref().map(Uri::parse).transpose()?))
    }
}

impl Secrets {
    /// Those that every unit needs. A provider is asked each time, so that its keys are fresh.
    pub fn current(pipeline: &Pipeline) -> Result<Self> {
        let provided = pipeline.config.provider.as_ref().map(|provider| provider.keys()).transpose()?;
        Ok(Self { listed: Vec::new(), provided, output: pipeline.config.output_credentials()? })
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
        brief: &Brief,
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
        let mode = MODE.to_owned();
        let events = events.map(described).collect::<Result<_>>()?;
        Ok(Self {
            mode,
            format: FORMAT,
            brief: brief.clone(),
            hook_timeout: limits.time,
            hook_memory: limits.memory,
            events,
            cancel_url: None,
        })
    }

    /// Its scripts come from the unit alone, and are granted nothing.
    pub fn pipeline(&self, secrets: &Secrets, topics: &'static [&'static Topic]) -> Result<Pipeline> {
        if self.format > FORMAT {
            bail!("the unit has format {}, and this worker knows {FORMAT}: update the worker", self.format);
        }
        let hook_limits = Limits { time: self.hook_timeout, memory: self.hook_memory, ..Limits::hook() };
        let setup = Setup { shipped: Some(self.brief.scripts.clone()), hook_limits, topics, ..Setup::default() };
        let mut pipeline = Pipeline::new(
            Document::parse_as_written(Source::new("the config", &self.brief.config))?,
            Uri::parse(self.brief.folder.as_deref().unwrap_or("."))?,
            setup,
        )?;
        pipeline.config.compat = self.brief.compat;
        pipeline.config.keeps_detail = self.brief.keeps_detail;
        pipeline.config.period = self.brief.period.clone();
        pipeline.config.provider = secrets.provided.clone().map(|keys| Provider::new(move || Ok(keys.clone())));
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
