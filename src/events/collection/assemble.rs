//! What a collection's options make of granules. Nothing here reads a value.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::{Collection, Resampling};
use crate::base::{Context, ErrorKind, Result, bail, error, unknown};
use crate::events::mask::Mask;
use crate::field::axis::Role;
use crate::field::combine::{self, Part};
use crate::field::compute::binary;
use crate::field::index::Index;
use crate::field::kernel::{Binary, Unary};
use crate::field::plan::Reduction;
use crate::field::resample::{Bins, Resample, usual_step};
use crate::field::select::{Method, positions};
use crate::field::time::{Calendar, Time};
use crate::field::{DType, Dataset, Field, Labelled, Name, Scalar, Values, Variable, align};

impl Collection {
    /// The collection on the mask's own cells and steps.
    pub fn prepare(&self, granules: &[Part], mask: &Mask, like_zagg: bool) -> Result<Dataset> {
        let cut = |granule: &Dataset| {
            let cut = align::cut(
                &mask.field,
                &self.shifted(granule, &mask.time, &|name| self.needs_all || self.needed.contains(name))?,
                &mask.space,
            )?;
            mask.space
                .iter()
                .try_for_each(|dim| cut.size_of(dim).map(drop))
                .within(|| "it is not on the mask's grid")?;
            Ok(cut)
        };
        let dataset = self.assembled(granules, cut, &mask.time, Some(&mask.times), like_zagg)?;
        dataset.take(&mask.time, &steps_in(&dataset, mask, granules)?)
    }

    /// All cells and steps, with the variables `also`, or without a list with all. Bins that are not whole are left out.
    pub fn record(&self, granules: &[Part], also: Option<&[String]>, like_zagg: bool) -> Result<Dataset> {
        let time = granules.first().and_then(|(_, granule)| combine::time_name(granule)).unwrap_or("time".into());
        let is_wanted = |name: &str| {
            also.is_none_or(|also| also.iter().any(|it| it == name))
                || self.derived.iter().any(|derived| derived.may_read(name))
        };
        self.assembled(granules, |granule| self.shifted(granule, &time, &is_wanted), &time, None, like_zagg)
    }

    /// Joins what `adapt` makes of each granule, and derives. `steps` are those that must be right, if not all.
    fn assembled(
        &self,
        granules: &[Part],
        adapt: impl Fn(&Dataset) -> Result<Dataset>,
        time: &Name,
        steps: Option<&[Time]>,
        like_zagg: bool,
    ) -> Result<Dataset> {
        self.check_variables(granules)?;
        let adapt = |(name, granule): &Part| Ok((name.clone(), adapt(granule).within(|| name)?));
        let mut parts = granules.iter().map(adapt).collect::<Result<Vec<Part>>>()?;
        let has_variables = parts.iter().any(|(_, part)| !part.variables.is_empty());
        parts.retain(|(_, part)| !part.variables.is_empty() || !has_variables);
        let join = |series: Vec<Part>| Ok((series[0].0.clone(), self.join(&series, time, steps, like_zagg)?));
        let mut series = combine::by_variables(parts).into_iter().map(join).collect::<Result<Vec<Part>>>()?;
        let dataset = if series.len() == 1 { series.remove(0).1 } else { combine::merge(&series)? };
        self.derived.iter().try_fold(dataset, |dataset, derived| derived.add_to(&dataset))
    }

    fn check_variables(&self, granules: &[Part]) -> Result<()> {
        let Some((first, example)) = granules.first() else { bail!("the event lists no granule") };
        let stored = |name: &&String| granules.iter().any(|(_, granule)| granule.variables.contains_key(name.as_str()));
        let Some(absent) = self.needed.iter().chain(self.variables.iter().flatten()).find(|name| !stored(name)) else {
            return Ok(());
        };
        let error = match example.coords.contains_key(absent.as_str()) {
            true => error!("`{absent}` is a coordinate")
                .help(format_args!("in an expression, take it from a variable, as in T2M.{absent}")),
            false => unknown("variable", absent, example.names()),
        };
        Err(match self.derived.iter().find(|derived| derived.names().contains(absent)) {
            Some(derived) => derived.blame(error.within(first)),
            None => error.within(first),
        })
    }

    pub fn rounded(&self, mut granule: Dataset) -> Result<Dataset> {
        let axes = [Role::Latitude, Role::Longitude].map(|role| granule.find_dim(role).zip(self.coord_round));
        for (dim, digits) in axes.into_iter().flatten() {
            if let Some(labels) = granule.labels(&dim).cloned() {
                let rounded = granule.coord(&dim)?.unary(Unary::Round(digits))?;
                granule = granule.assign_coord(&dim, labels.with_data(rounded.data().clone()))?;
            }
        }
        Ok(granule)
    }

    /// The wanted variables of one granule, with its times shifted and called `name`.
    fn shifted(&self, granule: &Dataset, name: &Name, is_wanted: &dyn Fn(&str) -> bool) -> Result<Dataset> {
        let is_listed = |name: &str| self.variables.as_ref().is_none_or(|listed| listed.iter().any(|own| own == name));
        let Some(time) = combine::time_name(granule) else { bail!("it has no time axis") };
        let unwanted: Vec<Name> =
            granule.names().filter(|name| !is_listed(name) || !is_wanted(name)).map(Name::from).collect();
        let mut granule = self.rounded(granule.without(&unwanted)?)?;
        if !granule.sizes().contains_key(&time) {
            granule = granule.expand_dims(&time, None)?;
        }
        times_of(&granule, &time)?;
        if self.time_offset != 0 {
            granule =
                granule.assign_coord(&time, granule.coord(&time)?.unary(Unary::Later(self.time_offset))?.variable)?;
        }
        if time == *name { Ok(granule) } else { granule.rename_axis(&time, name) }
    }

    /// Granules with the same variables, in time order and resampled.
    fn join(&self, series: &[Part], time: &Name, steps: Option<&[Time]>, like_zagg: bool) -> Result<Dataset> {
        let joined = combine::in_time_order(&combine::concat(series, time)?, time)?;
        let (times, calendar) = times_of(&joined, time)?;
        let matters = |at: i64| {
            self.resampling.is_some()
                || self.is_scripted()
                || steps.is_none_or(|steps| steps.iter().any(|step| step.micros() == at))
        };
        if let Some(pair) = times.windows(2).find(|pair| pair[0] == pair[1] && matters(pair[0])) {
            let holds = |part: &&Part| times_of(&part.1, time).is_ok_and(|(times, _)| times.contains(&pair[0]));
            let holders = crate::base::listing(series.iter().filter(holds).map(|(name, _)| name));
            return Err(error!("the time {} occurs twice, in {holders}", Time::new(pair[0], calendar))
                .help("list each granule once"));
        }
        let Some(Resampling { frequency, how, scale }) = self.resampling else { return Ok(joined) };
        let sums = how == Reduction::Sum;
        let min_coverage = if sums && !like_zagg { 1.0 } else { 0.0 };
        let bins = Resample { min_coverage, ..Resample::new(frequency) }.bins(&joined)?;
        let gaps = if like_zagg { Vec::new() } else { gaps_between(series, time, &times)? };
        check_bins(&bins, &gaps, steps.unwrap_or_default(), calendar)?;
        let reduced = bins
            .grouping
            .reduce_dataset(&joined, how)?
            .assign_coord(time, bins.grouping.labels.clone())?
            .map_fields(|field| {
                let field = if sums && like_zagg && field.variable.has_dim(time) {
                    let sampled = Values::vector(bins.grouping.members.iter().map(|steps| !steps.is_empty()).collect());
                    field.fill_missing(0.0)?.keep_where(Field::from(Variable::along(time, sampled)?), f64::NAN)?
                } else {
                    field.clone()
                };
                if scale == 1.0 || !field.dtype().is_numeric() {
                    return Ok(Some(field));
                }
                let scaled = binary(Binary::Multiply, &field, scale)?;
                Ok(Some(Field { variable: scaled.variable.with_attrs(Arc::default()), ..field }))
            })?;
        // A listed granule is the user's choice, as in zagg. One that rhain looked for must be there.
        if steps.is_some() && (self.uris.is_empty() || like_zagg) {
            return Ok(reduced);
        }
        let whole = Resample { min_coverage: 1.0, ..Resample::new(frequency) }.bins(&joined)?.grouping;
        let is_whole = |bin: &usize| whole.least.iter().all(|least| whole.members[*bin].len() >= least[*bin].max(1));
        let Some(steps) = steps else {
            return reduced.take(time, &(0..whole.members.len()).filter(is_whole).collect());
        };
        let labels = whole.labels.data.load()?;
        let is_short = |step: &&Time| {
            step.in_calendar(calendar)
                .is_ok_and(|it| labels.cells::<i64>().binary_search(&it.micros()).is_ok_and(|bin| !is_whole(&bin)))
        };
        steps.iter().find(is_short).map_or(Ok(reduced), |step| {
            let error = error!("the step at {step} needs times that no granule holds");
            Err(error.help("add the granule that is missing").of_kind(ErrorKind::NoData))
        })
    }
}

pub fn times_of(dataset: &Dataset, dim: &str) -> Result<(Vec<i64>, Calendar)> {
    let values = dataset.coord(dim)?.values()?;
    match values.dtype() {
        DType::Time(calendar) => Ok((values.cells::<i64>().to_vec(), calendar)),
        other => {
            Err(error!("`{dim}` holds {other} values, not times")
                .help("it needs units such as \"hours since 2020-01-01\""))
        }
    }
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

/// Where each of the mask's steps lies in `dataset`.
fn steps_in(dataset: &Dataset, mask: &Mask, granules: &[Part]) -> Result<Index> {
    let (labels, wanted) = (dataset.coord(&mask.time)?, mask.field.coord(&mask.time)?.values()?);
    positions(&mask.time, &labels.variable, &wanted, Method::Exact).map_err(|cause| {
        let (times, files) = (
            labels.values().map(|times| times.scalars().collect::<Vec<Scalar>>()),
            granules.iter().map(|(name, _)| name),
        );
        match wanted
            .scalars()
            .find(|time| times.as_ref().is_ok_and(|times| !times.contains(time)))
            .filter(|_| labels.dtype() == wanted.dtype())
        {
            Some(time) => error!(
                "the mask's time {time} is not in {} (times: {})",
                crate::base::listing(files),
                align::describe(dataset, &mask.time)
            )
            .help("add the granule that holds it, or check time_offset and resample")
            .of_kind(ErrorKind::NoData),
            None => cause,
        }
    })
}
