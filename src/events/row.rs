//! One event's row: each group of attributes, measured under its own footprint.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use super::attributes::Group;
use super::config::Pipeline;
use super::event::Event;
use super::mask::Mask;
use super::measure::Measured;
use super::prepared::Prepared;
use super::reducer;
use super::report::Row;
use super::show::Detail;
use super::sources::Sources;
use super::spec::Spec;
use super::track::Fix;
use crate::base::{ErrorKind, Result, Within, listing, log};
use crate::field::Scalar;
use crate::plan::StoredChunk;

/// An event with all of its inputs open and checked. The first group has the event's own footprint.
pub struct Opened<'a>(pub Vec<Prepared<'a>>);

impl<'a> Opened<'a> {
    pub fn new(pipeline: &'a Pipeline, sources: &'a Sources<'a>, event: &'a Event) -> Result<Self> {
        event.fault.clone().map_or(Ok(()), Err)?;
        let (mask, mut groups) = (Rc::new(sources.mask(event)?), Vec::new());
        let prepare = |group: &'a Group, mask: Rc<Mask>| Prepared::new(pipeline, sources, event, group, mask);
        let (own, extended) = pipeline.attributes.groups.split_at(1);
        groups.push(prepare(&own[0], mask.clone())?);
        for group in extended {
            let grid = || sources.grid(event);
            let names = group.specs.iter().map(|spec| &spec.name).chain(group.descriptions.iter().map(|it| &it.name));
            match group.extension.apply(&mask, grid).and_then(|mask| prepare(group, mask.into())) {
                // A lookahead past the end of the record is no reason to lose the event's other attributes.
                Err(lack) if lack.kind() == ErrorKind::NoData => {
                    log::warn(lack.within(format_args!("event `{}` has no {}", event.key, listing(names))));
                }
                prepared => groups.push(prepared.within(|| format!("the footprint of {}", listing(names)))?),
            }
        }
        Ok(Self(groups))
    }

    pub fn steps(&self) -> usize {
        self.0[0].mask.times.len()
    }

    pub fn chunks(&self) -> Result<HashSet<StoredChunk>> {
        let mut chunks = HashSet::new();
        self.0.iter().try_for_each(|group| group.gather_chunks(&mut chunks)).map(|()| chunks)
    }

    pub fn row(&self) -> Result<Row> {
        let pipeline = self.0[0].pipeline;
        let mut values = vec![Scalar::MISSING; pipeline.attributes.columns.len()];
        let mut series = vec![BTreeMap::new(); if pipeline.keeps_detail { values.len() } else { 0 }];
        for event in &self.0 {
            for (spec, measured) in event.specs.iter().zip(event.measure()?) {
                values[spec.column] =
                    reduced(event, spec, &measured).within(|| format!("attribute `{}`", spec.name))?;
                let timed =
                    measured.steps.iter().map(|(step, measure)| (event.mask.times[*step].micros(), measure.value()));
                series.get_mut(spec.column).into_iter().for_each(|series| series.extend(timed.clone()));
            }
            let mut tracks: [Option<Vec<Fix>>; 3] = Default::default();
            for description in &event.group.descriptions {
                let mut describe = || {
                    let slot = &mut tracks[description.region as usize];
                    let track =
                        slot.take().map_or_else(|| event.track(description.region), Ok).map(|it| slot.insert(it))?;
                    let timed = track.iter().filter_map(|fix| Some((fix.time.micros(), description.at(fix)?)));
                    series.get_mut(description.column).into_iter().for_each(|series| series.extend(timed.clone()));
                    description.value(event, track)
                };
                values[description.column] = describe().within(|| format!("attribute `{}`", description.name))?;
            }
        }
        let detail =
            pipeline.keeps_detail.then(|| Detail::of(&self.0[0], &series)).transpose().within(|| "its track")?;
        Ok(Row { steps: self.steps(), values, detail: detail.map(Box::new), inputs: None })
    }
}

fn reduced(event: &Prepared, spec: &Spec, measured: &Measured) -> Result<Scalar> {
    if event.minds_gaps(spec)
        && let Some(gap) = event.reading(spec, || measured.holes.gap(event, spec))?
    {
        log::warn(gap.within(format_args!("the total `{}` is missing", spec.name)));
        return Ok(Scalar::MISSING);
    }
    reducer::reduce(spec, &measured.steps, &event.mask)
}
