//! The event pipeline as a script function.

use rhai::{Dynamic, Map};
use serde_json::Value as Json;

use super::config::Pipeline;
use super::event::{Event, Input};
use super::manifest;
use crate::base::grants::Access;
use crate::base::yaml::{Document, LARGEST_CONFIG};
use crate::base::{Context, Error, Result, Source, error};
use crate::script::convert::FromScript;
use crate::script::function::{Call, Options, Topic, define, give};
use crate::script::{Data, Host, Setup};

pub const TOPIC: Topic = Topic {
    title: "Events",
    functions: &[define(
        "aggregate(config, events, options?)",
        "Runs the event pipeline, and gives its table as a dataset along `event_key`. `config` is a path or a map. \
         `events` is a path, or an array of maps, each in a manifest's shape or as `#{event_key, event_mask, \
         collections, static_data}` with data in memory. Any event that fails is an error. Option: `compat`.",
        r#"let peak = #{variable: "t2m", collection: "c", spatial_func: "max", temporal_reducer: "max", mask: "full"};
let config = #{data_source: #{collections: ["c"]}, aggregation: #{variables: #{peak: peak}}};
aggregate(config, [#{event_key: "wet", event_mask: sample().rain > 1, collections: #{c: sample()}}]).peak.item() => 309.0"#,
        aggregate,
    )
    .aka("zagg.agg agg")],
};

fn aggregate(call: &Call) -> Result<Dynamic> {
    let host = Host::current();
    let (source, folder) = match call.args[0].is_map() {
        true => (Source::new("the config", format!("{:#}", call.get::<Json>(0)?)), host.folder.clone()),
        false => call.uri(0).and_then(|uri| {
            Ok((Source::new(uri.to_string(), host.reach.read_text(&uri, LARGEST_CONFIG)?), uri.parent()))
        })?,
    };
    // Scripts beside a config are found only if this script could read them itself.
    let roots =
        folder.as_path().filter(|_| host.reach.check(Access::Read, &folder).is_ok()).map(|path| path.to_owned());
    let setup = Setup { roots: roots.into_iter().collect(), grants: (*host.reach.grants).clone(), ..Setup::default() };
    let mut pipeline = Pipeline { reach: host.reach.clone(), ..Pipeline::new(Document::parse(source)?, setup)? };
    if call.options(2, &["compat"])?.choice("compat", &[("zagg", true), ("none", false)])? == Some(true) {
        pipeline = pipeline.compatible_with_zagg();
    }
    if pipeline.provider.is_some() {
        host.reach.grants.check_env("EARTHDATA_TOKEN").within(|| "credentials_provider")?;
    }
    let events = match call.args[1].is_string() {
        true => manifest::read(&call.uri(1)?, &host.reach)?,
        false => call.get::<Vec<Map>>(1)?.into_iter().map(|event| event_of(event, &host)).collect::<Result<_>>()?,
    };
    let report = pipeline.run(&events)?;
    Error::all(report.failures().iter().take(5).cloned().collect())?;
    give(report.to_dataset()?)
}

fn event_of(map: Map, host: &Host) -> Result<Event> {
    if !map.contains_key("event_mask") {
        return manifest::event(&Json::from_script(&map.into())?, &host.folder);
    }
    let given = Options::new(map, &["event_key", "event_mask", "collections", "static_data"])?;
    let input = |value: &Dynamic| match value.is_string() {
        true => host.locate(&value.to_string()).map(Input::Stored),
        false => Data::from_script(value)?.into_dataset().map(Input::Given),
    };
    let (Some(key), Some(mask)) = (given.get::<Json>("event_key")?, given.get::<Dynamic>("event_mask")?) else {
        return Err(error!("an event needs an `event_key` and an `event_mask`"));
    };
    let mut event = Event::of(manifest::key_of(&key)?, input(&mask)?);
    for (name, granules) in given.get::<Map>("collections")?.unwrap_or_default() {
        event
            .collections
            .insert(name.into(), Vec::<Dynamic>::from_script(&granules)?.iter().map(input).collect::<Result<_>>()?);
    }
    for (name, data) in given.get::<Map>("static_data")?.unwrap_or_default() {
        event.statics.insert(name.into(), input(&data)?);
    }
    Ok(event)
}
