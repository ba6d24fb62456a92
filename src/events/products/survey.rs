//! Where all events lie at each time, on one grid.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::array::time::Time;
use crate::base::scratch::Spool;
use crate::base::{Result, Within, error, log, pool};
use crate::events::config::{Group, Region};
use crate::events::input::{Event, Events, Records, Sources};
use crate::events::measure::{Ground, Prepared, track_of};
use crate::field::Dataset;
use crate::field::objects::{Frame, Run, cells_of};

/// One step of one event.
pub struct Sighting {
    /// The event's place among all.
    pub event: usize,
    /// Latitude and longitude.
    pub centre: [f64; 2],
    /// Its place in [`Survey::runs`].
    runs: usize,
}

pub struct Survey {
    pub frame: Frame,
    /// The steps that the events were looked for in, if that is known.
    pub searched: Option<Vec<Time>>,
    /// The length of the events' steps, if any shows it.
    pub time_step: Option<i64>,
    /// By their microseconds.
    pub steps: BTreeMap<i64, (Time, Vec<Sighting>)>,
    /// For each cell, how many events have covered it.
    pub events: Vec<i64>,
    runs: Spool<Vec<Run>>,
}

/// What is seen of one event.
struct Seen {
    frame: Frame,
    time_step: Option<i64>,
    steps: Vec<(Time, [f64; 2], Vec<Run>)>,
}

fn look_at(event: &Event, grid: &Dataset, records: &Records) -> Result<Seen> {
    let mask = Rc::new(records.sources.mask(event)?);
    let ground = Ground::of_grid(grid.clone(), &mask)?;
    let no_attributes = Group::default();
    let mut steps = Vec::new();
    for fix in track_of(&Prepared::new(records, event, &no_attributes, mask.clone())?, Region::Full)? {
        steps.push((fix.time, fix.centre.degrees(), ground.runs_of(&mask.footprint(fix.step)?)));
    }
    Ok(Seen { frame: ground.frame, time_step: mask.step, steps })
}

/// The same cells, each once.
fn united(mut runs: Vec<Run>) -> Vec<Run> {
    runs.sort_unstable();
    runs.dedup_by(|next, kept| {
        let overlaps = next[0] < kept[1];
        if overlaps {
            kept[1] = kept[1].max(next[1]);
        }
        overlaps
    });
    runs
}

impl Survey {
    pub fn of(events: &Events, sources: &Sources) -> Result<Self> {
        let first = events.iter().next().ok_or_else(|| error!("there is no event"))??;
        let grid = events.catalogue().map_or_else(|| sources.grid(&first), |found| Ok(found.frame.axes.clone()))?;
        let records = Records::new(sources);
        let look = |nth: usize| {
            let event = events.get(nth)?;
            look_at(&event, &grid, &records).within(|| format!("event `{}`", event.key))
        };
        let Seen { frame, .. } = look(0)?;
        let mut survey = Self {
            events: vec![0; frame.shape[0] * frame.shape[1]],
            frame,
            searched: events.catalogue().map(|found| found.times.clone()),
            time_step: None,
            steps: BTreeMap::new(),
            runs: Spool::default(),
        };
        let bar = log::progress(events.len(), "masks");
        let mut sightings = 0;
        pool::ordered(events.len(), 64, look, |event, Seen { time_step, steps, .. }| {
            bar.inc(1);
            survey.time_step = survey.time_step.into_iter().chain(time_step).min();
            let ever = united(steps.iter().flat_map(|(_, _, runs)| runs).copied().collect());
            ever.into_iter().flat_map(cells_of).for_each(|cell| survey.events[cell] += 1);
            for (time, centre, runs) in steps {
                survey.runs.put(sightings, &runs)?;
                let (_, seen) = survey.steps.entry(time.micros()).or_insert((time, Vec::new()));
                seen.push(Sighting { event, centre, runs: sightings });
                sightings += 1;
            }
            Ok(())
        })?;
        Ok(survey)
    }

    /// The cells that any event covers at a time, each once.
    pub fn covered_at(&self, micros: i64) -> Result<impl Iterator<Item = usize> + use<>> {
        let sightings = self.steps.get(&micros).map_or(&[][..], |(_, sightings)| sightings);
        let runs = sightings.iter().map(|it| self.runs.get(it.runs)).collect::<Result<Vec<_>>>()?;
        Ok(united(runs.concat()).into_iter().flat_map(cells_of))
    }
}
