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
use super::units::Units;
use crate::array::time::Time;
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
    /// For each value. A row that an earlier version kept has none.
    pub units: Vec<Units>,
    pub detail: Option<Box<Detail>>,
    /// The fingerprint of what it was computed from, if it is to be kept and there is one.
    pub inputs: Option<String>,
}

/// An event with all of its inputs open and checked. The first group has the event's own footprint.
pub struct Opened<'a> {
    pub groups: Vec<Prepared<'a>>,
}

impl<'a> Opened<'a> {
    pub fn new(records: &'a Records<'a>, event: &'a Event) -> Result<Self> {
        let sources = records.sources;
        if let Some(fault) = &event.fault {
            return Err(fault.clone());
        }
        let mask = Rc::new(sources.mask(event)?);
        let mut groups = Vec::new();
        let prepare = |group: &'a Group, mask: Rc<Mask>| Prepared::new(records, event, group, mask);
        let (own, extended) = sources.config.attributes.groups.split_at(1);
        groups.push(prepare(&own[0], mask.clone())?);
        for group in extended {
            let grid = || sources.grid(event);
            let names = group.names();
            match extended_mask(&group.extension, &mask, grid).and_then(|mask| prepare(group, mask.into())) {
                // A lookahead past the end of the record is no reason to lose the event's other attributes.
                Err(lack) if lack.kind() == ErrorKind::NoData => {
                    log::warn(lack.within(format_args!("event `{}` has no {}", event.key, listing(names))));
                }
                prepared => groups.push(prepared.within(|| format!("the footprint of {}", listing(names)))?),
            }
        }
        Ok(Self { groups })
    }

    pub fn steps(&self) -> usize {
        self.groups[0].mask.times.len()
    }

    pub fn chunks(&self) -> Result<HashSet<StoredChunk>> {
        let mut chunks = HashSet::new();
        for group in &self.groups {
            group.gather_chunks(&mut chunks)?;
        }
        Ok(chunks)
    }

    pub fn row(&self) -> Result<Row> {
        let own = &self.groups[0];
        let columns = own.config.columns().len();
        let mut cells = Cells {
            values: vec![Scalar::MISSING; columns],
            units: vec![Units::default(); columns],
            series: own.config.keeps_detail.then(|| vec![BTreeMap::new(); columns]),
        };
        for group in &self.groups {
            cells.add_measured(group)?;
            cells.add_described(group)?;
        }
        let detail = match &cells.series {
            Some(series) => Some(Box::new(Detail::of(own, series).within(|| "its track")?)),
            None => None,
        };
        Ok(Row { steps: self.steps(), values: cells.values, units: cells.units, detail, inputs: None })
    }
}

/// A row while it is filled, by column.
struct Cells {
    values: Vec<Scalar>,
    units: Vec<Units>,
    /// Each step's value by its time, if something is to show those.
    series: Option<Vec<BTreeMap<i64, f64>>>,
}

impl Cells {
    fn add_steps(&mut self, column: usize, steps: impl Iterator<Item = (Time, f64)>) {
        if let Some(series) = &mut self.series {
            series[column].extend(steps.map(|(time, value)| (time.micros(), value)));
        }
    }

    fn add_measured(&mut self, event: &Prepared) -> Result<()> {
        for quantity in &event.quantities {
            for spec in quantity.specs.iter().map(|nth| &event.specs[*nth]) {
                self.units[spec.column] = Units::of(event, spec, &quantity.field);
            }
        }
        for (spec, measured) in event.specs.iter().zip(event.measure()?) {
            self.values[spec.column] =
                reduced(event, spec, &measured).within(|| format!("attribute `{}`", spec.name))?;
            let steps = measured.steps.iter().map(|(step, measure)| (event.mask.times[*step], measure.value()));
            self.add_steps(spec.column, steps);
        }
        Ok(())
    }

    fn add_described(&mut self, event: &Prepared) -> Result<()> {
        // One for each region, made when a description first needs it.
        let mut tracks: [Option<Vec<Fix>>; 3] = Default::default();
        for description in &event.group.descriptions {
            let naming = || format!("attribute `{}`", description.name);
            let track = match &mut tracks[description.region as usize] {
                Some(track) => track,
                none => none.insert(track_of(event, description.region).within(naming)?),
            };
            self.values[description.column] = described(description, event, track).within(naming)?;
            self.units[description.column] = Units::alike(description.units());
            let steps = track.iter().filter_map(|fix| Some((fix.time, described_at(description, fix)?)));
            self.add_steps(description.column, steps);
        }
        Ok(())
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
