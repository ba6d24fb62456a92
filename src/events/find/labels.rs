//! Labelled objects as events, each with a key.

use std::collections::HashMap;
use std::sync::Arc;

use super::keys::{Keys, times_of};
use super::truncation::Edges;
use crate::array::time::Time;
use crate::base::scratch::Spool;
use crate::base::{Result, bail};
use crate::events::config::step_lengths;
use crate::events::input::{Catalogue, Cell, Event, Events, Input, Outline, Painter, Patch, Trace};
use crate::field::geo::Places;
use crate::field::objects::{Labelling, Piece};

/// The key and the last step of each label, from label 1 on.
fn survey(found: &Labelling, times: &[Time], numbers: Option<&[i64]>) -> Result<(Spool<Cell>, Vec<Option<u32>>)> {
    let places = Places::of(&found.frame.axes, &found.frame.space)?;
    let mut naming = Keys::on(places.as_ref(), found.frame.shape[1]);
    let mut keys = Spool::default();
    let mut last_steps = vec![None; found.count];
    for (step, time) in times.iter().enumerate() {
        let mut objects = objects_at(found, step)?;
        objects.sort_by_key(|(nth, _)| *nth);
        for (nth, piece) in objects {
            let is_new = last_steps[nth].replace(step as u32).is_none();
            if !is_new {
                continue;
            }
            if let Some(numbers) = numbers {
                keys.put(nth, &Cell::Whole(numbers[nth]))?;
                continue;
            }
            let [cell, _] = found.runs(piece)?[0];
            keys.put(nth, &Cell::Text(naming.next(*time, cell as usize)?))?;
        }
    }
    Ok((keys, last_steps))
}

/// The objects that have a label, each with that label less one.
fn objects_at(found: &Labelling, step: usize) -> Result<Vec<(usize, Piece)>> {
    let objects = found.objects(step)?.into_iter();
    Ok(objects.filter_map(|(label, piece)| Some(((label as usize).checked_sub(1)?, piece))).collect())
}

/// One event for each label. Its key is its entry in `numbers`, which then orders them, or else its first time and place.
pub fn labelled_events(found: Labelling, numbers: Option<&[i64]>, mut edges: Edges) -> Result<Events> {
    let times = times_of(&found.frame)?;
    let lineage = found.lineage()?;
    let (keys, last_steps) = survey(&found, &times, numbers)?;
    let catalogue = Arc::new(Catalogue {
        frame: found.frame.clone(),
        step_lengths: step_lengths(&times, found.time_step),
        times,
        time_step: found.time_step,
        painter: Painter::Labels(found.into()),
        marks_truncation: edges.marks_truncation,
    });
    let Painter::Labels(found) = &catalogue.painter else { bail!("internal error: a catalogue has lost its labels") };
    let mut sorted = numbers.unwrap_or_default().to_vec();
    sorted.sort_unstable();
    let place = |nth: usize| numbers.map_or(nth, |numbers| sorted.partition_point(|number| *number < numbers[nth]));
    let key = |nth: usize| keys.get(nth)?.value();
    let mut events = Events::default();
    let mut alive = HashMap::<usize, Vec<(usize, Patch)>>::new();
    for step in 0..found.steps {
        for (nth, piece) in objects_at(found, step)? {
            alive.entry(nth).or_default().push((step, Patch::Object(piece)));
        }
        // An event goes to the scratch file as soon as it ends, so memory holds only those that are alive.
        for (nth, patches) in alive.extract_if(|nth, _| last_steps[*nth] == Some(step as u32)) {
            let [from, into] = lineage[nth].map(|label| (label as usize).checked_sub(1).map(key).transpose());
            let relatives = [from?, into?].map(|key| key.map(|key| key.to_string()));
            let mut outline = Outline { patches, relatives, ..Outline::default() };
            edges.mark(&catalogue, &mut outline)?;
            let trace = Trace { catalogue: catalogue.clone(), outline };
            events.put(place(nth), Event::of(key(nth)?, Input::Traced(trace.into())))?;
        }
    }
    edges.warn(events.len());
    events.with_distinct_keys()
}
