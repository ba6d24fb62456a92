//! Labelled objects as events, each with a key.

use std::collections::HashMap;
use std::sync::Arc;

use crate::array::time::{Format, MINUTE, Time};
use crate::base::scratch::Spool;
use crate::base::{Result, error};
use crate::events::input::{Catalogue, Cell, Event, Events, Input, Outline, Trace};
use crate::field::Scalar;
use crate::field::geo::{Places, turned};
use crate::field::objects::{Labelling, Piece, Run};

/// The time and place of an event's first cell, as in `20190110T0300_55.50S_120.62W`. No later step can change those.
fn key_at(time: Time, [cell, _]: Run, places: Option<&Places>, columns: usize) -> Result<String> {
    let when = if time.micros() % MINUTE == 0 { "%Y%m%dT%H%M" } else { "%Y%m%dT%H%M%S" }.parse::<Format>()?.write(time);
    let signed = |degrees: f64, [above, below]: [char; 2]| {
        format!("{:.2}{}", degrees.abs(), if degrees <= -0.005 { below } else { above })
    };
    Ok(match places.map(|places| places.at(cell as usize)) {
        Some([latitude, longitude]) => {
            format!("{when}_{}_{}", signed(latitude, ['N', 'S']), signed(turned(longitude), ['E', 'W']))
        }
        None => format!("{when}_y{}_x{}", cell as usize / columns, cell as usize % columns),
    })
}

/// The key and the last step of each label, from label 1 on.
fn survey(Catalogue { found, times }: &Catalogue, numbers: Option<&[i64]>) -> Result<(Spool<Cell>, Vec<Option<u32>>)> {
    let places = Places::of(&found.frame.axes, &found.frame.space)?;
    let mut uses = HashMap::<String, usize>::new();
    let mut keys = Spool::default();
    let mut last_steps = vec![None; found.count];
    for step in 0..found.steps {
        // A key names its minute, so later ones cannot be the same.
        if step > 0 && times[step].micros().abs_diff(times[step - 1].micros()) >= MINUTE.unsigned_abs() {
            uses.clear();
        }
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
            let key = key_at(times[step], found.runs(piece)?[0], places.as_ref(), found.frame.shape[1])?;
            // On a grid finer than the key's digits, neighbours are numbered.
            let count = uses.entry(key.clone()).or_default();
            *count += 1;
            keys.put(nth, &Cell::Text(if *count == 1 { key } else { format!("{key}_{count}") }))?;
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
pub fn labelled_events(found: Labelling, numbers: Option<&[i64]>) -> Result<Events> {
    let lacks_times = || {
        error!("`{}` does not hold times", found.frame.time).help("it needs units such as \"hours since 2020-01-01\"")
    };
    let times = found.frame.times()?.ok_or_else(lacks_times)?;
    let times: Vec<Time> = times
        .scalars()
        .map(|it| if let Scalar::Time(time) = it { Ok(time) } else { Err(lacks_times()) })
        .collect::<Result<_>>()?;
    let lineage = found.lineage()?;
    let catalogue = Arc::new(Catalogue { found, times });
    let (keys, last_steps) = survey(&catalogue, numbers)?;
    let mut sorted = numbers.unwrap_or_default().to_vec();
    sorted.sort_unstable();
    let place = |nth: usize| numbers.map_or(nth, |numbers| sorted.partition_point(|number| *number < numbers[nth]));
    let key = |nth: usize| keys.get(nth)?.value();
    let mut events = Events::default();
    let mut alive = HashMap::<usize, Vec<(usize, Piece)>>::new();
    for step in 0..catalogue.found.steps {
        for (nth, piece) in objects_at(&catalogue.found, step)? {
            alive.entry(nth).or_default().push((step, piece));
        }
        // An event goes to the scratch file as soon as it ends, so memory holds only those that are alive.
        for (nth, pieces) in alive.extract_if(|nth, _| last_steps[*nth] == Some(step as u32)) {
            let [from, into] = lineage[nth].map(|label| (label as usize).checked_sub(1).map(key).transpose());
            let outline = Outline { pieces, relatives: [from?, into?].map(|key| key.map(|key| key.to_string())) };
            let trace = Trace { catalogue: catalogue.clone(), outline };
            events.put(place(nth), Event::of(key(nth)?, Input::Traced(trace.into())))?;
        }
    }
    events.with_distinct_keys()
}
