//! Whether a source still gives the values that are stored. `None` means that it no longer has any of those periods.

use super::filling::Filling;
use super::materialize::set_of;
use super::source::{Fetched, Order};
use crate::array::time::Time;
use crate::base::Result;
use crate::field::{Field, Labelled};
use crate::io::appender;

/// A dry spell is passed over for this many periods, in the search for one that shows a change.
const MOST_BLANK_PERIODS: usize = 200;
/// Of the largest value: the last digits of a float.
const NOISE: f64 = 1e-5;
/// A built-in source may have moved to a copy of its data that is rounded otherwise.
const ROUNDING: f64 = 2e-2;

fn agree(a: &Field, b: &Field, tolerance: f64) -> Result<bool> {
    let [ours, theirs] = [a.values()?.to_f64()?, b.values()?.to_f64()?];
    let slack = tolerance * ours.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= slack || a.total_cmp(b).is_eq() || a.is_nan() && b.is_nan();
    Ok(a.shape() == b.shape() && ours.iter().zip(&theirs).all(is_close))
}

fn stored_at(filling: &Filling, start: Time) -> Result<Option<Field>> {
    let nth = filling.periods().binary_search_by_key(&start.micros(), |period| period.micros()).ok();
    let variable = &filling.source.template.variable;
    filling.stored.as_ref().zip(nth).map(|(stored, nth)| stored.dataset.field(variable)?.at("time", nth)).transpose()
}

fn offered(filling: &Filling, periods: &[Time]) -> Result<Vec<Time>> {
    let Some((first, last)) = periods.first().zip(periods.last()) else { return Ok(Vec::new()) };
    let offered = set_of(&filling.source.periods(*first, *last)?);
    Ok(periods.iter().copied().filter(|start| offered.contains(&start.micros())).collect())
}

fn compared(filling: &Filling, periods: &[Time]) -> Result<Option<bool>> {
    let source = filling.source;
    let tolerance = if source.is_built_in() { ROUNDING } else { NOISE };
    let mut verdict = None;
    source.fetch(&Order { periods, is_again: true, may_fail: &|_| true }, &mut |batch| {
        for Fetched { dataset, periods, .. } in batch {
            let given = filling.on_stored_grid(dataset)?.field(&source.template.variable)?;
            for (nth, start) in periods.into_iter().enumerate() {
                let Some(stored) = stored_at(filling, start)? else { continue };
                verdict = Some(verdict != Some(false) && agree(&stored, &given.at("time", nth)?, tolerance)?);
            }
        }
        Ok(())
    })?;
    Ok(verdict)
}

/// By the first and the last of `periods` that are not all 0.
pub fn of_samples(filling: &Filling, periods: &[Time]) -> Result<Option<bool>> {
    let offered = offered(filling, periods)?;
    let is_blank = |start: Time| stored_at(filling, start)?.map_or(Ok(true), |it| appender::is_blank(&it.variable));
    let tells = |start: &&Time| is_blank(**start).is_ok_and(|is_blank| !is_blank);
    let earliest = offered.iter().take(MOST_BLANK_PERIODS).find(tells).or(offered.first());
    let latest = offered.iter().rev().take(MOST_BLANK_PERIODS).find(tells).or(offered.last());
    let mut verdicts = Vec::new();
    // One at a time, since a download function fetches all that lies between.
    for start in earliest.into_iter().chain(latest.filter(|latest| Some(*latest) != earliest)) {
        verdicts.extend(compared(filling, &[*start])?);
    }
    Ok(verdicts.into_iter().reduce(|a, b| a && b))
}

/// By all of `periods`. A new scale shows in the samples already.
pub fn of_all(filling: &Filling, periods: &[Time]) -> Result<Option<bool>> {
    match of_samples(filling, periods)? {
        Some(true) if periods.len() > 2 => compared(filling, &offered(filling, periods)?),
        verdict => Ok(verdict),
    }
}
