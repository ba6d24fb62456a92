//! A collection's steps, gathered into the bins of its `resample`.

use std::collections::BTreeSet;
use std::ops::Range;

use super::need::{Need, NeededSteps};
use super::times::Times;
use crate::array::index::Index;
use crate::array::time::usual_step;
use crate::array::time::{Calendar, DAY, Frequency, Time};
use crate::base::{ErrorKind, Result, error};
use crate::events::config::Resampling;
use crate::field::combine::Part;
use crate::field::compute::binary;
use crate::field::resample::{Bins, Resample};
use crate::field::{Dataset, Field, Labelled, Values, Variable};
use crate::kernel::Binary;
use crate::plan::Reduction;

/// Bins that do not divide a day count from the first time. Which granule is first must not move them.
fn layout_of_bins(resampling: &Resampling, need: &Need, calendar: Calendar) -> Resample {
    let usual = Resample::new(resampling.frequency);
    match (&need.steps, resampling.frequency) {
        _ if !need.is_looked_for || need.policy.bins_follow_granules => usual,
        (NeededSteps::Of([first, ..]), Frequency::Fixed(length)) if DAY % length != 0 => {
            Resample { origin: Some(*first), offset: first.since_midnight(), ..usual }
        }
        (NeededSteps::Of(steps), _) => Resample { origin: steps.first().copied(), ..usual },
        (NeededSteps::Within(period), _) => {
            Resample { origin: (period.start > i64::MIN).then(|| Time::new(period.start, calendar)), ..usual }
        }
    }
}

/// `joined` is the granules of `series`, in time order.
pub fn resampled(resampling: &Resampling, joined: &Dataset, series: &[Part], need: &mut Need) -> Result<Dataset> {
    let times = Times::of(joined, need.time)?;
    let resample = layout_of_bins(resampling, need, times.calendar);
    let needs_all_steps = resampling.how == Reduction::Sum && !need.policy.takes_partial_bins;
    if times.micros().len() == 1 && (needs_all_steps || need.is_looked_for) {
        let error = error!("the granules hold one step, which does not show how many make a whole bin");
        return Err(error.help("add the granule beside it, or leave out `resample`"));
    }
    let min_coverage = if needs_all_steps { 1.0 } else { 0.0 };
    let bins = Resample { min_coverage, ..resample }.bins(joined)?;
    let gaps =
        if need.policy.takes_partial_bins { Vec::new() } else { gaps_between(series, need.time, times.micros())? };
    check_bins(&bins, &gaps, times.calendar, need)?;
    let reduced = reduced(resampling, joined, &bins, need)?;
    if !need.is_looked_for {
        return Ok(reduced);
    }
    reduced.take(need.time, &whole_bins(resample, joined, times.calendar, need)?)
}

/// The bins that have all their steps. Each that is needed must be one.
fn whole_bins(resample: Resample, joined: &Dataset, calendar: Calendar, need: &Need) -> Result<Index> {
    let bins = Resample { min_coverage: 1.0, ..resample }.bins(joined)?.grouping;
    let is_whole = |bin: &usize| bins.least.iter().all(|least| bins.members[*bin].len() >= least[*bin].max(1));
    let labels = bins.labels.data.load()?;
    for step in need.listed() {
        let bin = labels.cells::<i64>().binary_search(&step.in_calendar(calendar)?.micros());
        if bin.is_ok_and(|bin| !is_whole(&bin)) {
            let error = error!("the step at {step} needs times that no granule holds");
            return Err(error.help("add the granule that is missing").of_kind(ErrorKind::NoData));
        }
    }
    Ok((0..bins.members.len()).filter(is_whole).collect())
}

fn reduced(resampling: &Resampling, joined: &Dataset, Bins { grouping, .. }: &Bins, need: &Need) -> Result<Dataset> {
    let time = need.time;
    grouping.reduce_dataset(joined, resampling.how)?.assign_coord(time, grouping.labels.clone())?.map_fields(|field| {
        let field =
            if resampling.how == Reduction::Sum && need.policy.takes_partial_bins && field.variable.has_dim(time) {
                let sampled = Values::vector(grouping.members.iter().map(|steps| !steps.is_empty()).collect());
                field.fill_missing(0.0)?.keep_where(Field::from(Variable::along(time, sampled)?), f64::NAN)?
            } else {
                field.clone()
            };
        if resampling.scale == 1.0 || !field.dtype().is_numeric() {
            return Ok(Some(field));
        }
        let scaled = binary(Binary::Multiply, &field, resampling.scale)?;
        Ok(Some(Field { variable: scaled.variable, ..field }))
    })
}

/// The times that would lie between one granule and the next in an unbroken record.
fn gaps_between(series: &[Part], dim: &str, times: &[i64]) -> Result<Vec<Range<i64>>> {
    let Some(step) = usual_step(times.iter().copied()) else { return Ok(Vec::new()) };
    let ends = series
        .iter()
        .map(|(_, part)| Ok(Times::of(part, dim)?.micros().iter().copied().max()))
        .collect::<Result<BTreeSet<_>>>()?;
    let is_gap = |pair: &&[i64]| {
        pair[1].saturating_sub(pair[0]) > step.saturating_add(step / 2) && ends.contains(&Some(pair[0]))
    };
    Ok(times.windows(2).filter(is_gap).map(|pair| pair[0] + step..pair[1] - step + 1).collect())
}

/// The first time that a bin lacks, if it is empty or lies over one of `gaps`, which rise.
fn first_lacking(bins: &Bins, bin: usize, gaps: &[Range<i64>]) -> Option<i64> {
    let span = &bins.spans[bin];
    let next_gap = gaps.get(gaps.partition_point(|gap| gap.end <= span.start));
    match next_gap.filter(|gap| gap.start < span.end) {
        Some(gap) => Some(gap.start.max(span.start)),
        None => bins.grouping.members[bin].is_empty().then_some(span.start),
    }
}

/// A bin that the event needs must not lack a granule.
fn check_bins(bins: &Bins, gaps: &[Range<i64>], calendar: Calendar, need: &mut Need) -> Result<()> {
    let labels = bins.grouping.labels.data.load()?;
    let labels = labels.cells::<i64>();
    for step in need.listed() {
        let Ok(bin) = labels.binary_search(&step.in_calendar(calendar)?.micros()) else { continue };
        if let Some(micros) = first_lacking(bins, bin, gaps) {
            let lacking = Time::new(micros, calendar);
            let error = error!("the step at {step} needs the time {lacking}, which no granule holds");
            return Err(error.help("add the granule that is missing").of_kind(ErrorKind::NoData));
        }
    }
    for bin in (0..labels.len()).filter(|&bin| first_lacking(bins, bin, gaps).is_some()) {
        need.note_flaw_at(labels[bin]);
    }
    Ok(())
}
