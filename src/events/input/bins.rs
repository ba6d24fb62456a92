//! A collection's steps, gathered into the bins of its `resample`.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::need::{Need, Steps};
use super::times::times_of;
use crate::array::time::{Calendar, DAY, Frequency, Time};
use crate::base::{ErrorKind, Result, error};
use crate::events::config::Resampling;
use crate::field::combine::Part;
use crate::field::compute::binary;
use crate::field::resample::{Bins, Resample, usual_step};
use crate::field::{Dataset, Field, Labelled, Values, Variable};
use crate::kernel::Binary;
use crate::plan::Reduction;

/// Bins that do not divide a day count from the first time. Which granule is first must not move them.
fn layout_of_bins(resampling: &Resampling, need: &Need, calendar: Calendar) -> Resample {
    let usual = Resample::new(resampling.frequency);
    match (&need.steps, resampling.frequency) {
        _ if !need.is_looked_for || need.policy.bins_follow_granules => usual,
        (Steps::Of([first, ..]), Frequency::Fixed(length)) if DAY % length != 0 => {
            Resample { origin: Some(*first), offset: first.since_midnight(), ..usual }
        }
        (Steps::Of(steps), _) => Resample { origin: steps.first().copied(), ..usual },
        (Steps::Within(period), _) => {
            Resample { origin: (period.start > i64::MIN).then(|| Time::new(period.start, calendar)), ..usual }
        }
    }
}

/// `joined` is the granules of `series`, in time order.
pub fn resampled(resampling: &Resampling, joined: &Dataset, series: &[Part], need: &Need) -> Result<Dataset> {
    let (time, (times, calendar)) = (need.time, times_of(joined, need.time)?);
    let (resample, steps) = (layout_of_bins(resampling, need, calendar), need.listed());
    let min_coverage = if resampling.how == Reduction::Sum && !need.policy.takes_partial_bins { 1.0 } else { 0.0 };
    if times.len() == 1 && (min_coverage > 0.0 || need.is_looked_for) {
        let error = error!("the granules hold one step, which does not show how many make a whole bin");
        return Err(error.help("add the granule beside it, or leave out `resample`"));
    }
    let bins = Resample { min_coverage, ..resample }.bins(joined)?;
    let gaps = if need.policy.takes_partial_bins { Vec::new() } else { gaps_between(series, time, &times)? };
    check_bins(&bins, &gaps, steps, calendar)?;
    let reduced = reduced(resampling, joined, &bins, need)?;
    if !need.is_looked_for {
        return Ok(reduced);
    }
    let whole = Resample { min_coverage: 1.0, ..resample }.bins(joined)?.grouping;
    let is_whole = |bin: &usize| whole.least.iter().all(|least| whole.members[*bin].len() >= least[*bin].max(1));
    let labels = whole.labels.data.load()?;
    let is_short = |step: &&Time| {
        step.in_calendar(calendar)
            .is_ok_and(|it| labels.cells::<i64>().binary_search(&it.micros()).is_ok_and(|bin| !is_whole(&bin)))
    };
    if let Some(step) = steps.iter().find(is_short) {
        let error = error!("the step at {step} needs times that no granule holds");
        return Err(error.help("add the granule that is missing").of_kind(ErrorKind::NoData));
    }
    reduced.take(time, &(0..whole.members.len()).filter(is_whole).collect())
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
        Ok(Some(Field { variable: scaled.variable.with_attrs(Arc::default()), ..field }))
    })
}

/// The times that would lie between one granule and the next in an unbroken record.
fn gaps_between(series: &[Part], dim: &str, times: &[i64]) -> Result<Vec<Range<i64>>> {
    let Some(step) = usual_step(times.iter().copied()) else { return Ok(Vec::new()) };
    let ends =
        series.iter().map(|(_, part)| Ok(times_of(part, dim)?.0.into_iter().max())).collect::<Result<BTreeSet<_>>>()?;
    let is_gap = |pair: &&[i64]| {
        pair[1].saturating_sub(pair[0]) > step.saturating_add(step / 2) && ends.contains(&Some(pair[0]))
    };
    Ok(times.windows(2).filter(is_gap).map(|pair| pair[0] + step..pair[1] - step + 1).collect())
}

/// A bin that the event needs must not lack a granule.
fn check_bins(bins: &Bins, gaps: &[Range<i64>], steps: &[Time], calendar: Calendar) -> Result<()> {
    let labels = bins.grouping.labels.data.load()?;
    for step in steps {
        let Ok(bin) = labels.cells::<i64>().binary_search(&step.in_calendar(calendar)?.micros()) else { continue };
        let span = &bins.spans[bin];
        let gap = gaps.iter().find(|gap| gap.start < span.end && span.start < gap.end);
        if gap.is_some() || bins.grouping.members[bin].is_empty() {
            let lacking = Time::new(gap.map_or(span.start, |gap| gap.start.max(span.start)), calendar);
            return Err(error!("the step at {step} needs the time {lacking}, which no granule holds")
                .help("add the granule that is missing")
                .of_kind(ErrorKind::NoData));
        }
    }
    Ok(())
}
