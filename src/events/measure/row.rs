//! One event's row: each group of attributes, measured under its own footprint.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use super::describe::{described, described_at};
use super::detail::Detail;
use super::extend::extended_mask;
use super::prepared::Prepared;
use super::reducer;
use super::steps::Measured;
use super::track::{Fix, track_of};
use crate::base::{ErrorKind, Result, Within, listing, log};
use crate::events::config::{Group, Spec};
use crate::events::input::{Event, Mask, Records};
use crate::field::Scalar;
use crate::plan::StoredChunk;

/// One event's attributes.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub steps: usize,
    pub values: Vec<Scalar>,
    pub detail: Option<Box<Detail>>,
    /// The fingerprint of what it was computed from, if it is to be kept and there is one.
    pub inputs: Option<String>,
}

/// An event with all of its inputs open and checked. The first group has the event's own footprint.
pub struct Opened<'a>(pub Vec<Prepared<'a>>);

impl<'a> Opened<'a> {
    pub fn new(records: &'a Records<'a>, event: &'a Event) -> Result<Self> {
        let sources = records.sources;
        event.fault.clone().map_or(Ok(()), Err)?;
        let mask = Rc::new(sources.mask(event)?);
        let mut groups = Vec::new();
        let prepare = |group: &'a Group, mask: Rc<Mask>| Prepared::new(records, event, group, mask);
        let (own, extended) = sources.config.attributes.groups.split_at(1);
        groups.push(prepare(&own[0], mask.clone())?);
        for group in extended {
            let grid = || sources.grid(event);
            let names = group.specs.iter().map(|spec| &spec.name).chain(group.descriptions.iter().map(|it| &it.name));
            match extended_mask(&group.extension, &mask, grid).and_then(|mask| prepare(group, mask.into())) {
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
        let config = self.0[0].config;
        let mut values = vec![Scalar::MISSING; config.attributes.columns.len()];
        let mut series = vec![BTreeMap::new(); if config.keeps_detail { values.len() } else { 0 }];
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
                    let track = slot
                        .take()
                        .map_or_else(|| track_of(event, description.region), Ok)
                        .map(|it| slot.insert(it))?;
                    let timed =
                        track.iter().filter_map(|fix| Some((fix.time.micros(), described_at(description, fix)?)));
                    series.get_mut(description.column).into_iter().for_each(|series| series.extend(timed.clone()));
                    described(description, event, track)
                };
                values[description.column] = describe().within(|| format!("attribute `{}`", description.name))?;
            }
        }
        let detail = config.keeps_detail.then(|| Detail::of(&self.0[0], &series)).transpose().within(|| "its track")?;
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
