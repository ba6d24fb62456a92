//! Events as mask files and a manifest, which workers and zagg read.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::sync::Arc;

use serde_json::Value;

use crate::base::grants::Access;
use crate::base::{Context, Error, Result, error, log, pool};
use crate::events::config::Pipeline;
use crate::events::event::{Event, Input};
use crate::events::list::Events;
use crate::events::manifest;
use crate::field::Dataset;
use crate::io::{Reach, Uri, netcdf};

const MASKS: &str = "masks";
pub const SAVED_MANIFEST: &str = "events.json";

impl Pipeline {
    /// Writes what is in memory to `folder`, and then `events.json`. Gives the events as they are stored.
    pub(crate) fn save(&self, events: &Events, folder: &Uri, reach: &Reach) -> Result<Events> {
        let (folder, bar) = (folder.absolute()?, log::progress(events.len(), "masks"));
        let write = |dataset: &Dataset, name: &str| {
            let uri = folder.join(name);
            netcdf::write(dataset, &uri, reach, 1).map(|()| Input::Stored(uri.into()))
        };
        let with_stored_mask = |event: &Event| {
            bar.inc(1);
            let Input::Traced(trace) = &event.mask else { return Ok(event.clone()) };
            let mask = trace.dataset().and_then(|mask| write(&mask, &format!("{MASKS}/{}.nc", event.key)));
            Ok(Event { mask: mask.within(|| format!("event `{}`", event.key))?, ..event.clone() })
        };
        let mut saved = Events::default();
        for batch in events.batches() {
            pool::map(&batch?, with_stored_mask)?.into_iter().try_for_each(|event| saved.push(event))?;
        }
        // Only computed areas are in memory, and those are the same for all events.
        let mut written = HashMap::new();
        for statics in saved.statics_mut() {
            for (name, input) in Arc::make_mut(statics) {
                if let Input::Given(dataset) = input {
                    *input = written.get(name).cloned().map_or_else(|| write(dataset, &format!("{name}.nc")), Ok)?;
                    written.insert(name.clone(), input.clone());
                }
            }
        }
        reach.write_file(&folder.join(SAVED_MANIFEST), |file| {
            let mut file = std::io::BufWriter::new(file);
            file.write_all(b"[")?;
            for (nth, event) in saved.iter().enumerate() {
                write!(file, "{}\n{}", if nth == 0 { "" } else { "," }, Value::from(manifest::to_json(&event?)?))?;
            }
            file.write_all(b"\n]\n").and_then(|()| file.flush()).map_err(Error::from)
        })?;
        Ok(saved)
    }
}

/// A glob of the folder would take the masks of an earlier run for events of this one.
pub fn warn_of_other_masks(saved: &Events, folder: &Uri, reach: &Reach) -> Result<()> {
    let mut others = BTreeSet::from_iter(reach.store(folder, Access::Read)?.children(MASKS)?.objects);
    for event in saved.iter() {
        event?.mask.uri().inspect(|uri| _ = others.remove(uri.name()));
    }
    let others = others.len();
    if others > 0 {
        log::warn(error!("{} also holds {others} files that are not of this run", folder.join(MASKS)));
    }
    Ok(())
}
