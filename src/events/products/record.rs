//! A product's variable over its collection's whole record.

use super::survey::Survey;
use crate::array::index::Index;
use crate::array::time::Time;
use crate::base::budget::Limits;
use crate::base::{Result, bail, error};
use crate::events::config::Product;
use crate::events::input::{Archive, Sources, Times, assemble};
use crate::field::objects::Frame;
use crate::field::{Field, Labelled};
use crate::script::Spread;

pub struct Record {
    pub frame: Frame,
    /// On time, rows and columns.
    pub field: Field,
    pub times: Times,
    /// For work on all of it.
    pub limits: Limits,
}

impl Record {
    pub fn open(product: &Product, survey: &Survey, sources: &Sources) -> Result<Self> {
        let config = sources.config;
        let collection = &config.collections[product.collection];
        let archive = Archive::new(sources, collection);
        let reduces = collection.spread(|name| name == product.variable) == Spread::Record;
        let granules = archive.open(&if reduces { archive.record()? } else { archive.of_period()? })?;
        // Bins that do not divide a day then count from the day on which the events' steps do.
        let start = survey.searched.as_ref().and_then(|times| times.first()).map_or(i64::MIN, |time| time.micros());
        let wanted = std::slice::from_ref(&product.variable);
        let whole = assemble::whole(collection, &granules, Some(wanted), |_| Ok(start..i64::MAX), config.policy())?;
        let (frame, field) = Frame::of(&whole.field(&product.variable)?)?;
        if !field.dtype().is_numeric() {
            bail!("`{}` holds {} values, not numbers", product.variable, field.dtype());
        }
        let times = Times::of(&frame.axes, &frame.time)?;
        Ok(Self { frame, field, times, limits: config.limits_for(granules.len()) })
    }

    pub fn step_at(&self, time: Time) -> Result<usize> {
        let found = self.times.micros().binary_search(&time.in_calendar(self.times.calendar)?.micros());
        let help = "add the granule, or bring the collection to the events' steps with time_offset and resample";
        found.map_err(|_| error!("an event has a step at {time}, and the collection has none").help(help))
    }

    pub fn at_steps(&self, steps: &[usize]) -> Result<Field> {
        self.field.take(&self.frame.time, &steps.iter().copied().collect::<Index>())
    }
}
