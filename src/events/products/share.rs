//! The share of a variable's total, in each cell, that lies under events.

use super::record::Record;
use super::survey::Survey;
use crate::array::time::{Time, format_duration, usual_step};
use crate::base::{Result, error};
use crate::events::config::months_in;
use crate::field::align;
use crate::field::objects::{Maps, ONE_ROW, each_step};

/// Shorter steps between those of the events would count as if no event were there.
fn check_steps(record: &Record, survey: &Survey) -> Result<()> {
    let own = usual_step(record.times.micros().iter().copied());
    let differ = |(own, theirs): &(i64, i64)| {
        own != theirs && (months_in(*own).is_none() || months_in(*own) != months_in(*theirs))
    };
    let Some((own, theirs)) = own.zip(survey.time_step).filter(differ) else { return Ok(()) };
    let [own, theirs] = [own, theirs].map(format_duration);
    let error = error!("the collection has steps of {own}, and the events of {theirs}");
    Err(error.help(format_args!("give it `resample: {{freq: {theirs}}}`")))
}

/// Those that were searched and that the record has, or else all of the record.
fn times_to_total(record: &Record, survey: &Survey) -> Vec<Time> {
    match &survey.searched {
        Some(searched) => searched.iter().copied().filter(|time| record.times.has(*time) == Some(true)).collect(),
        None => record.times.micros().iter().map(|micros| record.times.time(*micros)).collect(),
    }
}

/// The share for each cell, and the number of steps in the total. Missing values are in neither sum.
pub fn share(record: &Record, survey: &Survey) -> Result<(Vec<f64>, usize)> {
    check_steps(record, survey)?;
    survey.steps.values().try_for_each(|(time, _)| record.step_at(*time).map(drop))?;
    let times = times_to_total(record, survey);
    let steps = times.iter().map(|time| record.step_at(*time)).collect::<Result<Vec<_>>>()?;
    let stored_space = Vec::from_iter(survey.frame.space.iter().filter(|dim| ***dim != *ONE_ROW).cloned());
    let field = align::cut(&survey.frame.axes, &record.at_steps(&steps)?, &stored_space)?;
    if field.shape()[1..] != survey.frame.shape {
        return Err(error!("the variable is not on the events' grid"));
    }
    let calendar = survey.steps.values().next().map_or(record.times.calendar, |(time, _)| time.calendar());
    let mut total = vec![0.0; survey.events.len()];
    let mut under = total.clone();
    let read = |maps: Maps| Ok((times[maps.step], maps.of(0)));
    each_step(&[field], None, read, |(time, mut values): (Time, Vec<f64>)| {
        values.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = 0.0);
        total.iter_mut().zip(&values).for_each(|(total, value)| *total += value);
        survey.covered_at(time.in_calendar(calendar)?.micros())?.for_each(|cell| under[cell] += values[cell]);
        Ok(())
    })?;
    let ratio = |(under, total): (f64, f64)| if total == 0.0 { f64::NAN } else { under / total };
    Ok((under.into_iter().zip(total).map(ratio).collect(), times.len()))
}
