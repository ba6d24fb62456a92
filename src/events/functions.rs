//! The event pipeline as a script function.

use std::collections::HashSet;
use std::sync::Arc;

use rhai::{Dynamic, Map};
use serde_json::Value as Json;

use super::config::Collection;
use super::input::{Event, Events, Input, Records, Sources, manifest};
use super::measure::Opened;
use super::output::cause_of;
use super::pipeline::Pipeline;
use crate::base::grants::Access;
use crate::base::yaml::{Document, LARGEST_CONFIG};
use crate::base::{Error, Result, Source, Within, error, unknown};
use crate::field::Scalar;
use crate::script::convert::{FromScript, IntoScript, map_of};
use crate::script::function::{Call, Options, Topic, define, give};
use crate::script::options::option;
use crate::script::{Data, Host, Setup};

/// Whether to give zagg's numbers.
const COMPAT: [(&str, bool); 2] = [("zagg", true), ("none", false)];

pub const TOPIC: Topic = Topic {
    title: "Events",
    functions: &[define(
        "aggregate(config, events?, options?)",
        "Runs the event pipeline, and gives its table as a dataset along `event_key`. `config` is a path or a map. \
         `events` is a path, or an array of maps, each in a manifest's shape or as `#{event_key, event_mask, \
         collections, static_data}` with data in memory. Without them the config finds its own. Any event that fails is an error.",
        r#"let peak = #{variable: "t2m", collection: "c", spatial_func: "max", temporal_reducer: "max", mask: "full"};
let config = #{data_source: #{collections: ["c"]}, aggregation: #{variables: #{peak: peak}}};
aggregate(config, [#{event_key: "wet", event_mask: sample().rain > 1, collections: #{c: sample()}}]).peak.item() => 309.0"#,
        aggregate,
    )
    .options(2..=2, &[option("compat", "whose numbers to give where they differ, as `--compat` does").one_of(&COMPAT)])
    .aka("zagg.agg agg"),
    define(
        "load_event(config, key, events?)",
        "One event's inputs as hooks see them, to try a hook on: `key`, `mask`, `collections`, `statics` and `specs`. \
         `key` may also be a position from 0. `config` and `events` are as for aggregate().",
        r#"let peak = #{variable: "t2m", collection: "c", spatial_func: "max", temporal_reducer: "max", mask: "full"};
sample().to_netcdf("c.nc");
let events = #{detect: #{collection: "c", expression: "rain > 1"}};
let config = #{events: events, data_source: #{collections: #{c: #{uris: "c.nc"}}}, aggregation: #{variables: #{peak: peak}}};
load_event(config, 0).collections.c.t2m.shape => [2, 3, 4]"#,
        load_event,
    )],
};

/// The config that is the first argument. It reaches only what this script does.
fn pipeline_of(call: &Call, host: &Host) -> Result<Pipeline> {
    let source;
    let folder;
    if call.args[0].is_map() {
        source = Source::new("the config", format!("{:#}", call.get::<Json>(0)?));
        folder = host.folder.clone();
    } else {
        let uri = call.uri(0)?;
        source = Source::new(uri.to_string(), host.reach.read_text(&uri, LARGEST_CONFIG)?);
        folder = uri.parent();
    }
    // Scripts beside a config are found only if this script could read them itself.
    let roots =
        folder.as_path().filter(|_| host.reach.check(Access::Read, &folder).is_ok()).map(|path| path.to_owned());
    let setup = Setup { roots: roots.into_iter().collect(), grants: (*host.reach.grants).clone(), ..Setup::default() };
    let mut pipeline = Pipeline::new(Document::parse(source)?, folder, setup)?;
    pipeline.config.reach = host.reach.clone();
    if pipeline.config.provider.is_some() {
        host.reach.grants.check_env("EARTHDATA_TOKEN").within(|| "credentials_provider")?;
    }
    Ok(pipeline)
}

/// The events that are the argument `nth`, or else the config's own.
fn events_of(call: &Call, nth: usize, host: &Host, pipeline: &Pipeline) -> Result<Events> {
    match call.optional::<Dynamic>(nth)? {
        None => pipeline.events(None),
        Some(path) if path.is_string() => pipeline.events(Some(&call.uri(nth)?)),
        Some(_) => {
            let listed = call.get::<Vec<Map>>(nth)?.into_iter().map(|event| event_of(event, host, pipeline));
            pipeline.given(listed)
        }
    }
}

fn aggregate(call: &Call) -> Result<Dynamic> {
    let host = Host::current();
    let mut pipeline = pipeline_of(call, &host)?;
    if call.options()?.choice("compat", &COMPAT)? == Some(true) {
        pipeline = pipeline.compatible_with_zagg();
    }
    let report = pipeline.report(&events_of(call, 1, &host, &pipeline)?)?;
    let mut causes = HashSet::new();
    let distinct = report.failures().iter().filter(|failure| causes.insert(cause_of(failure)));
    Error::all(distinct.take(5).cloned().collect())?;
    give(report.to_dataset()?)
}

fn load_event(call: &Call) -> Result<Dynamic> {
    let host = Host::current();
    let key = call.get::<Scalar>(1)?;
    let mut pipeline = pipeline_of(call, &host)?;
    // The hook may be for a variable that no attribute reads yet.
    pipeline.config.collections.iter_mut().for_each(Collection::measure_all);
    let events = events_of(call, 2, &host, &pipeline)?;
    let sources = Sources::new(&pipeline.config);
    let records = Records::new(&sources);
    let keys = events.keys().collect::<Result<Vec<_>>>()?;
    let named = keys.iter().position(|own| *own == key.to_string());
    let nth = named.or_else(|| call.get::<usize>(1).ok().filter(|nth| *nth < keys.len()));
    let event = &events.get(nth.ok_or_else(|| unknown("event", &key.to_string(), &keys))?)?;
    let opened = Opened::new(&records, event).within(|| format!("event `{}`", event.key))?;
    let own = &opened.groups[0];
    // Of two with one name the later stays, so a collection has the event's own steps if any attribute reads those.
    let collections = opened.groups.iter().rev().flat_map(|group| &group.collections);
    let collections =
        collections.map(|opening| (&pipeline.config.collections[opening.collection].name, opening.dataset.clone()));
    give(map_of([
        ("key", event.key.clone().into_script()),
        ("mask", own.mask.field.clone().into_script()),
        ("collections", map_of(collections).into()),
        ("statics", own.statics.for_hooks()?),
        ("specs", map_of(pipeline.config.attributes.specs().map(|spec| (&spec.name, spec.entry.clone()))).into()),
    ]))
}

fn event_of(map: Map, host: &Host, pipeline: &Pipeline) -> Result<Event> {
    if !map.contains_key("event_mask") {
        return manifest::event(
            &Json::from_script(&map.into())?,
            &host.folder,
            pipeline.config.needs_listed_granules(),
        );
    }
    let given = Options::new(map, &["event_key", "event_mask", "collections", "static_data"])?;
    let input = |value: &Dynamic| match value.is_string() {
        true => host.locate(&value.to_string()).map(|uri| Input::Stored(uri.into())),
        false => Data::from_script(value)?.into_dataset().map(Input::Given),
    };
    let (Some(key), Some(mask)) = (given.get::<Json>("event_key")?, given.get::<Dynamic>("event_mask")?) else {
        return Err(error!("an event needs an `event_key` and an `event_mask`"));
    };
    let mut event = Event::of(manifest::key_of(&key)?, input(&mask)?);
    for (name, granules) in given.get::<Map>("collections")?.unwrap_or_default() {
        let granules = Vec::<Dynamic>::from_script(&granules)?.iter().map(input).collect::<Result<_>>()?;
        event.collections.push((name.as_str().into(), granules));
    }
    for (name, data) in given.get::<Map>("static_data")?.unwrap_or_default() {
        Arc::make_mut(&mut event.statics).insert(name.as_str().into(), input(&data)?);
    }
    Ok(event)
}
