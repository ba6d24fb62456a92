//! Events as mask files and a manifest, which workers and zagg read.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::note::{Note, SAVED_AREAS, SAVED_MANIFEST};
use super::origin::Origin;
use crate::base::grants::Access;
use crate::base::{Result, Within, digest_rest, error, log, pool};
use crate::events::config::Config;
use crate::events::input::{Event, Events, Input, LARGEST_MANIFEST, manifest};
use crate::field::Dataset;
use crate::io::{Reach, Uri, netcdf};

const MASKS: &str = "masks";

/// A table's keys are any text, and none may name a place outside the folder, or a glob.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

fn mask_name(key: impl std::fmt::Display) -> String {
    format!("{MASKS}/{}.nc", utf8_percent_encode(&key.to_string(), ESCAPED))
}

/// Format 1 has no note. Its manifest is known by its layout, and lists its files.
fn files_of_format_1(folder: &Uri, reach: &Reach) -> Option<BTreeSet<String>> {
    let mut lines = BufReader::new(reach.stream(&folder.join(SAVED_MANIFEST), LARGEST_MANIFEST).ok()?).lines();
    lines.next()?.ok().filter(|line| line == "[")?;
    let mut files = BTreeSet::from([SAVED_MANIFEST.to_owned()]);
    for line in lines.map_while(Result::ok).take_while(|line| line != "]") {
        let line = line.trim_end_matches(',');
        let event = serde_json::from_str::<Value>(line).ok().filter(|event| event.to_string().as_str() == line)?;
        event.as_object()?.keys().eq(&manifest::KEYS[..4]).then_some(())?;
        let mask = mask_name(manifest::key_of(&event["event_key"]).ok()?);
        for (name, place) in
            [(mask, &event["event_mask_uri"]), (SAVED_AREAS.into(), &event["static_uris"]["cell_areas"])]
        {
            files.extend((*place == folder.join(&name).unredacted()).then_some(name));
        }
    }
    Some(files)
}

/// Fails if one of the files `wanted` is there and is not rhain's. Gives the files that rhain made there.
fn claim(folder: &Uri, wanted: &BTreeSet<String>, reach: &Reach) -> Result<BTreeSet<String>> {
    let store = reach.store(folder, Access::Write)?;
    let masks = store.children(MASKS)?.objects.into_iter().map(|name| format!("{MASKS}/{name}"));
    let present: HashSet<String> = masks.chain(store.children("")?.objects).collect();
    let note = Note::read(folder, reach)?;
    let mut replaceable =
        note.as_ref().map_or_else(|| files_of_format_1(folder, reach).unwrap_or_default(), |note| note.files.clone());
    if let Some(note) = note.as_ref().filter(|note| note.manifest.is_some() && present.contains(SAVED_MANIFEST))
        && !note.is_for(&folder.join(SAVED_MANIFEST), reach)?
    {
        replaceable.remove(SAVED_MANIFEST);
    }
    if let Some(name) = wanted.iter().find(|name| present.contains(*name) && !replaceable.contains(*name)) {
        let error = error!("saving the events would replace {}, which is not as rhain wrote it", folder.join(name));
        return Err(error.help("move that file, or name another folder"));
    }
    // A note that came from elsewhere cannot have other files removed.
    let is_own = |name: &String| present.contains(name) && (name.starts_with("masks/") || name == SAVED_AREAS);
    Ok(note.into_iter().flat_map(|note| note.files).filter(is_own).collect())
}

/// Gives its digest.
fn write_manifest(events: &Events, uri: &Uri, reach: &Reach) -> Result<String> {
    reach.write_file(uri, |draft| {
        let mut file = BufWriter::new(&mut draft.file);
        file.write_all(b"[")?;
        for (nth, event) in events.iter().enumerate() {
            write!(file, "{}\n{}", if nth == 0 { "" } else { "," }, Value::from(manifest::to_json(&event?)?))?;
        }
        file.write_all(b"\n]\n")?;
        file.flush()?;
        digest_rest(File::open(&draft.path)?)
    })
}

/// The same events, with what was in memory in files.
fn write_inputs(events: &Events, folder: &Uri, reach: &Reach) -> Result<Events> {
    let bar = log::progress(events.len(), "masks");
    let write = |dataset: &Dataset, name: &str| {
        let uri = folder.join(name);
        netcdf::write(dataset, &uri, reach, &netcdf::Settings { compression: 1, ..Default::default() })
            .map(|()| Input::Stored(uri.into()))
    };
    let with_stored_mask = |event: &Event| {
        bar.inc(1);
        let Input::Traced(trace) = &event.mask else { return Ok(event.clone()) };
        let mask = trace.dataset().and_then(|mask| write(&mask, &mask_name(&event.key)));
        Ok(Event { mask: mask.within(|| format!("event `{}`", event.key))?, ..event.clone() })
    };
    let mut saved = Events::default();
    for batch in events.batches() {
        pool::map(&batch?, with_stored_mask)?.into_iter().try_for_each(|event| saved.push(event))?;
    }
    // Only computed areas are in memory, and those are the same for all events.
    let mut areas = None;
    for input in saved.statics_mut().flat_map(|statics| Arc::make_mut(statics).values_mut()) {
        if let Input::Given(dataset) = input {
            *input = areas.clone().map_or_else(|| write(dataset, SAVED_AREAS), Ok)?;
            areas = Some(input.clone());
        }
    }
    Ok(saved)
}

/// Writes what is in memory to `folder`, and then `events.json`. Gives the events as they are stored.
pub fn save_events(
    config: &Config,
    events: &Events,
    origin: Option<Origin>,
    folder: &Uri,
    reach: &Reach,
) -> Result<Events> {
    let folder = folder.absolute()?;
    let mut files = BTreeSet::from([SAVED_MANIFEST.to_owned()]);
    for event in events.iter() {
        let event = event?;
        if matches!(event.mask, Input::Traced(_)) {
            files.insert(mask_name(&event.key));
        }
        if event.statics.values().any(|input| matches!(input, Input::Given(_))) {
            files.insert(SAVED_AREAS.to_owned());
        }
    }
    let earlier = claim(&folder, &files, reach)?;
    // Should the run be stopped, this note has every file of ours, and no manifest.
    Note { files: &earlier | &files, ..Note::default() }.write(&folder, reach)?;
    let saved = write_inputs(events, &folder, reach)?;
    let manifest = Some(write_manifest(&saved, &folder.join(SAVED_MANIFEST), reach)?);
    // A glob of the folder would take an earlier run's masks for events of this one.
    let mut stale = &earlier - &files;
    let real = folder.real();
    saved.each_uri(|uri| {
        for name in [uri.name().to_owned(), format!("{MASKS}/{}", uri.name())] {
            if stale.contains(&name) && uri.real() == real.join(&name) {
                files.extend(stale.take(&name));
            }
        }
        Ok(())
    })?;
    let store = reach.store(&folder, Access::Write)?;
    pool::map_waiting(&Vec::from_iter(stale), |name| store.delete(name))?;
    let also = config.side_inputs.fingerprints(&config.reach, |_| true)?;
    let origin = origin.map(|origin| origin.with_side_inputs(also));
    Note { manifest, files, origin, accepted: Vec::new() }.write(&folder, reach)?;
    Ok(saved)
}
