//! A template's scripts, compiled: its ingestion function or streaming plugin, its transforms and its availability.

mod fetch;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use fetch::{Failures, Fetched, Order};
use rhai::{Dynamic, Map};
use serde_json::{Value, json};

use super::instance::Instance;
use super::materialize::in_order;
use super::template::{Ingestion, Template};
use crate::array::time::Time;
use crate::base::recipe::Recipe;
use crate::base::{Result, error, log};
use crate::field::Scalar;
use crate::io::storage::Readings;
use crate::script::convert::{FromScript, IntoScript};
use crate::script::{Hook, Host, Plugin};

const MOST_FETCHES_AT_ONCE: usize = 64;

struct Streaming {
    module: Plugin,
    probe: Option<Hook>,
    periods: Hook,
    fetch: Hook,
    close: Option<Hook>,
    concurrency: usize,
    batch: usize,
}

enum Fetcher {
    Function(Hook),
    Plugin(Box<Streaming>),
}

pub struct Source<'a> {
    instance: &'a Instance,
    pub template: &'a Template,
    fetcher: Fetcher,
    transforms: Vec<(Hook, &'a Map)>,
    availability: Option<Hook>,
    host: Arc<Host>,
    params: Map,
    /// The fingerprints of the stores that it has read.
    stores: Readings,
    /// Whether its plugin is to be closed.
    has_fetched: AtomicBool,
    /// Whether the template's `units` have changed a value.
    pub has_converted: AtomicBool,
}

impl Drop for Source<'_> {
    fn drop(&mut self) {
        if let (Fetcher::Plugin(plugin), true) = (&self.fetcher, *self.has_fetched.get_mut()) {
            plugin
                .close
                .iter()
                .for_each(|close| close.call(&self.host, Vec::new(), |_| Ok(())).unwrap_or_else(log::warn));
        }
    }
}

fn streaming(instance: &Instance, name: &str) -> Result<Streaming> {
    let plugin = instance.scripts.plugin(name)?;
    let count = |name: &str, default| plugin.constant::<usize>(name).map(|count| count.unwrap_or(default).max(1));
    Ok(Streaming {
        probe: plugin.function("probe", &["bbox", "params"])?.map(Hook::patient),
        periods: plugin.require("periods", &["start", "end", "params"])?.patient(),
        fetch: plugin.require("fetch_period", &["id", "bbox", "params"])?.patient(),
        close: plugin.function("close", &[])?,
        concurrency: count("MAX_CONCURRENCY", 1)?.min(MOST_FETCHES_AT_ONCE),
        batch: count("COMMIT_BATCH_SIZE", 30)?,
        module: plugin,
    })
}

/// Whether two boxes share any ground, in either convention of longitude.
fn overlap(a: [f64; 4], b: [f64; 4]) -> bool {
    let width = |edges: [f64; 4]| if edges[2] > edges[0] { edges[2] - edges[0] } else { edges[2] - edges[0] + 360.0 };
    a[1] < b[3]
        && b[1] < a[3]
        && ((b[0] - a[0]).rem_euclid(360.0) < width(a) || (a[0] - b[0]).rem_euclid(360.0) < width(b))
}

impl Instance {
    /// The box to fetch, if the template's source has any of it.
    pub(super) fn extent_for(&self, template: &Template) -> Result<[f64; 4]> {
        let bbox = self.bbox.ok_or_else(|| {
            error!("the instance has no extent").help("add `extent: {bbox: [west, south, east, north]}` to its config")
        })?;
        template.bbox.filter(|covered| !overlap(*covered, bbox)).map_or(Ok(bbox), |covered| {
            Err(error!("the source covers {covered:?}, which does not overlap the instance's extent {bbox:?}"))
        })
    }
}

impl<'a> Source<'a> {
    pub fn of(instance: &'a Instance, template: &'a Template) -> Result<Self> {
        instance.unported(template).map_or(Ok(()), Err)?;
        let mut params = template.params.clone();
        let fetcher = match &template.ingestion {
            None => return Err(template.lack_of_source()),
            Some(Ingestion::Function(name)) => Fetcher::Function(instance.hook(name, "sources", &["request"])?),
            Some(Ingestion::Plugin(name)) => {
                let (module, class) = instance.plugin_module(&name.text);
                params.extend(class.map(|class| ("class_name".into(), class.into())));
                Fetcher::Plugin(streaming(instance, module).map_err(|error| error.at(name.written.clone()))?.into())
            }
        };
        if params.get("local_time").is_some_and(|flag| flag.as_bool() == Ok(true)) {
            params.insert("utc_offset_hours".into(), instance.utc_offset_hours.into());
        }
        let transforms = template
            .transforms
            .iter()
            .map(|(name, params)| Ok((instance.hook(name, "transforms", &["ds", "template", "params"])?, params)));
        let availability = template
            .availability
            .as_ref()
            .map(|name| instance.hook(name, "availability", &["template", "requested_end"]));
        instance.country_code.iter().for_each(|code| _ = params.entry("country_code".into()).or_insert(code.into()));
        let host = Arc::new(instance.host("datasets", &template.id)?);
        Ok(Self {
            instance,
            template,
            fetcher,
            transforms: transforms.collect::<Result<_>>()?,
            availability: availability.transpose()?,
            host,
            params,
            stores: Readings::default(),
            has_fetched: AtomicBool::new(false),
            has_converted: AtomicBool::new(false),
        })
    }

    pub fn is_built_in(&self) -> bool {
        matches!(&self.fetcher, Fetcher::Plugin(plugin) if plugin.module.is_built_in())
    }

    /// What is done to all that the source gives.
    pub fn shaping(&self) -> Result<Recipe> {
        let mut recipe = Recipe::default();
        for key in ["variable", "period_type"] {
            recipe.set(format_args!("`{key}`"), &self.template.entry[key]);
        }
        for (nth, (hook, params)) in self.transforms.iter().enumerate() {
            let name = hook.name().rsplit('.').next().unwrap_or_default();
            recipe.set(
                format_args!("the transform {name}"),
                &json!([nth, Value::from_script(&(*params).clone().into())?]),
            );
            recipe.extend(hook.essence()?.recipe());
        }
        Ok(recipe)
    }

    /// What gets the values. Much of it is about getting at them, and can change while they stay the same.
    pub fn fetching(&self) -> Result<Recipe> {
        let mut recipe = match &self.fetcher {
            Fetcher::Function(function) => function.essence()?.recipe(),
            Fetcher::Plugin(plugin) => plugin.module.essence(&["probe", "fetch_period"])?.recipe(),
        };
        if let (Fetcher::Plugin(plugin), true) = (&self.fetcher, self.is_built_in()) {
            recipe.set("the plugin", &plugin.module.source().name().into());
        }
        let is_address = |key: &str| self.is_built_in() && ["url", "base_url"].contains(&key);
        for (key, value) in self.params.iter().filter(|(key, _)| !is_address(key)) {
            recipe.set(format_args!("the param `{key}`"), &Value::from_script(value)?);
        }
        recipe.set("`units`", &self.template.entry["units"]);
        Ok(recipe)
    }

    pub fn has_availability(&self) -> bool {
        self.availability.is_some()
    }

    pub fn is_plugin(&self) -> bool {
        matches!(self.fetcher, Fetcher::Plugin(_))
    }

    fn id(&self, start: Time) -> Dynamic {
        self.template.period.id(start).into()
    }

    /// A period from its id, or from a time in it.
    fn period_of(&self, value: &Dynamic) -> Result<Time> {
        self.template.period.last_in(&Scalar::from_script(value)?.to_string())
    }

    /// The last period that the availability function allows, up to `end`.
    pub fn latest(&self, end: Time) -> Result<Time> {
        let ask = |hook: &Hook| {
            hook.call(&self.host, vec![(&self.template.entry).into_script(), self.id(end)], |id| self.period_of(id))
        };
        let limits = self.availability.as_ref().map(ask).transpose()?.into_iter().chain(self.template.last);
        Ok(limits.fold(end, |end, limit| if limit.micros() < end.micros() { limit } else { end }))
    }

    /// The periods from `first` to `last` that the source has, in order.
    pub fn periods(&self, first: Time, last: Time) -> Result<Vec<Time>> {
        let first = self.template.first.filter(|begin| begin.micros() > first.micros()).unwrap_or(first);
        let last = self.template.last.filter(|end| end.micros() < last.micros()).unwrap_or(last);
        let (Fetcher::Plugin(plugin), true) = (&self.fetcher, first.micros() <= last.micros()) else {
            return self.template.period.range(first, last);
        };
        let read = |ids: &Dynamic| {
            Vec::<Dynamic>::from_script(ids)?.iter().map(|id| self.period_of(id)).collect::<Result<Vec<Time>>>()
        };
        let mut periods =
            plugin.periods.call(&self.host, vec![self.id(first), self.id(last), self.params.clone().into()], read)?;
        periods.retain(|start| (first.micros()..=last.micros()).contains(&start.micros()));
        Ok(in_order([&periods[..]]))
    }
}
