//! Lists of events in zagg's URI shape, as JSON, JSON Lines or YAML.

use std::io::{BufReader, Read};
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::event::{Event, Input};
use super::list::Events;
use crate::base::yaml::Document;
use crate::base::{Error, Result, Source, Within, bail, closest, error, files, json};
use crate::field::Scalar;
use crate::io::storage::Credentials;
use crate::io::{Reach, Uri};

/// About a million events.
pub const LARGEST_MANIFEST: u64 = 1 << 30;
/// JSON is told from YAML within this many bytes.
const HEAD_BYTES: u64 = 1 << 16;
pub const KEYS: [&str; 6] =
    ["event_key", "event_mask_uri", "collection_uris", "static_uris", "s3_credentials", "input_credentials"];

/// A manifest may hold keys, so its errors give a line's number and never its text.
pub fn read(uri: &Uri, reach: &Reach, needs_granules: bool) -> Result<Events> {
    let mut rest = reach.stream(uri, LARGEST_MANIFEST)?;
    let mut head = Vec::new();
    rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(Error::from).within(|| uri)?;
    let head = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head);
    let mut events = Events::default();
    let folder = uri.parent();
    let mut add = |value: Value| {
        for item in items_of(value)? {
            let event =
                event(&item, &folder, needs_granules).within(|| format!("event number {}", events.len() + 1))?;
            events.push(event)?;
        }
        Ok(())
    };
    let is_json = matches!(head.trim_ascii_start().first(), Some(b'[' | b'{'));
    if is_json && !matches!(uri.suffix().as_str(), "yaml" | "yml") {
        json::each(BufReader::new(head.chain(rest)), "event_key", add).within(|| uri)?;
    } else {
        let text = files::read_rest(head.chain(rest)).within(|| uri)?;
        yaml_value(uri, text).and_then(&mut add).within(|| uri)?;
    }
    events.with_distinct_keys().within(|| uri)
}

fn yaml_value(uri: &Uri, text: String) -> Result<Value> {
    let source = Source::new(uri.to_string(), text);
    let document = Document::parse(source).map_err(Error::without_spans)?.with_names_under("event_key");
    serde_json::to_value(document.root().value()).map_err(Error::new)
}

/// A document is a list of events, a mapping with such a list under `events`, or one event.
fn items_of(document: Value) -> Result<Vec<Value>> {
    Ok(match document {
        Value::Array(items) => items,
        Value::Object(mut map) if map.contains_key("events") && !map.contains_key("event_key") => {
            serde_json::from_value(map["events"].take()).map_err(|_| error!("`events` must be a list"))?
        }
        Value::Null => Vec::new(),
        one => vec![one],
    })
}

pub fn key_of(value: &Value) -> Result<Scalar> {
    Ok(match value {
        Value::String(text) => Scalar::Text(text.as_str().into()),
        Value::Number(number) => number.as_i64().map_or_else(|| Scalar::Text(number.to_string().into()), Scalar::Int),
        _ => bail!("`event_key` must be text or a number"),
    })
}

/// One event, whose relative paths start at `folder`. It `needs_granules` if the config cannot find them.
pub fn event(value: &Value, folder: &Uri, needs_granules: bool) -> Result<Event> {
    let Value::Object(map) = value else {
        bail!("expected a mapping with event_key, event_mask_uri and collection_uris")
    };
    // Such as `statics` or `collections`, where that would leave the event with the config's.
    let by_stem = |key: &str| {
        let stands_for = |known: &&str| known.strip_suffix("_uris").is_some_and(|stem| key.starts_with(stem));
        KEYS.into_iter().filter(|known| !map.contains_key(*known)).find(stands_for)
    };
    let mut unknown = map.keys().filter(|key| !KEYS.contains(&key.as_str()));
    if let Some((key, guess)) = unknown.find_map(|key| Some((key, closest(key, KEYS).or_else(|| by_stem(key))?))) {
        return Err(error!("there is no key `{key}`").help(format_args!("did you mean `{guess}`?")));
    }
    let given = |key: &str| map.get(key).filter(|value| !value.is_null());
    let missing: Vec<&str> =
        KEYS[..2 + usize::from(needs_granules)].iter().copied().filter(|key| given(key).is_none()).collect();
    if !missing.is_empty() {
        bail!("missing keys: {}", missing.join(", "));
    }
    let stored = |value: &Value| match value.as_str() {
        Some(text) => Uri::resolve(text, folder).map(|uri| Input::Stored(uri.into())),
        None => bail!("expected a path or URI"),
    };
    let entries = |key: &str| match given(key) {
        Some(Value::Object(entries)) => Ok(entries.iter().collect()),
        Some(_) => Err(error!("`{key}` must map names to paths or URIs")),
        None => Ok(Vec::new()),
    };
    let credentials = |key: &str| given(key).map(Credentials::from_json).transpose().within(|| key);
    let mut event = Event::of(key_of(&map["event_key"])?, stored(&map["event_mask_uri"]).within(|| "event_mask_uri")?);
    for (name, uris) in entries("collection_uris")? {
        let uris = uris.as_array().map_or(std::slice::from_ref(uris), Vec::as_slice).iter().map(stored);
        let granules = uris.collect::<Result<_>>().within(|| format!("collection_uris.{name}"))?;
        event.collections.push((name.as_str().into(), granules));
    }
    let each = |(name, uri): (&String, &Value)| {
        Ok((name.as_str().into(), stored(uri).within(|| format!("static_uris.{name}"))?))
    };
    Ok(Event {
        statics: Arc::new(entries("static_uris")?.into_iter().map(each).collect::<Result<_>>()?),
        source_credentials: credentials("s3_credentials")?,
        input_credentials: credentials("input_credentials")?,
        ..event
    })
}

/// The event in a form that means the same from any working directory. It holds no credentials.
pub fn to_json(event: &Event) -> Result<Map<String, Value>> {
    described(event, |_| Err(error!("event {} is in memory, and cannot be sent to a worker", event.key)))
}

/// Text that tells this event from any other under the same config.
pub fn identity(event: &Event) -> Result<String> {
    let in_memory =
        |input: &Input| if let Input::Traced(trace) = input { trace.fingerprint() } else { Ok(input.to_string()) };
    described(event, in_memory).map(|entry| Value::from(entry).to_string())
}

fn described(event: &Event, in_memory: impl Fn(&Input) -> Result<String>) -> Result<Map<String, Value>> {
    let text = |input: &Input| {
        input.uri().map_or_else(|| in_memory(input), |uri| Ok(uri.absolute()?.unredacted())).map(Value::from)
    };
    let list = |(name, inputs): &(Arc<str>, Vec<Input>)| {
        Ok((name.to_string(), inputs.iter().map(text).collect::<Result<Value>>()?))
    };
    let collections: Value = event.collections.iter().map(list).collect::<Result<_>>()?;
    let statics: Value =
        event.statics.iter().map(|(name, input)| Ok((name.to_string(), text(input)?))).collect::<Result<_>>()?;
    let key = if let Scalar::Int(number) = event.key { json!(number) } else { json!(event.key.to_string()) };
    Ok(KEYS.iter().map(|key| (*key).to_owned()).zip([key, text(&event.mask)?, collections, statics]).collect())
}
