//! From labels to positions along one axis.

use std::cmp::Ordering;
use std::ops::Range;

use super::axis::is_circular;
use super::lookup::{FULL_CIRCLE, Lookup, Ruler, Timeline};
pub use super::lookup::{equal_positions, sorted_order, tolerance};
use super::variable::Variable;
use crate::array::index::Index;
use crate::array::time::{Calendar, DAY, Time};
use crate::array::{DType, Scalar, Values};
use crate::base::{Error, Result, bail, closest, error, listing};

/// What to select.
#[derive(Clone, Debug)]
pub enum Labels {
    /// One label. A partial date stands for its whole period.
    One(Scalar),
    Many(Values),
    /// Everything between two ends, both included, whichever way the axis runs.
    Slice(Option<Scalar>, Option<Scalar>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Equal, within a small fraction of the grid step.
    Exact,
    Nearest,
}

pub enum Pick {
    One(usize),
    Many(Index),
    /// Longitudes from both sides of the axis's seam, and labels for them that keep rising.
    Wrapped(Index, Values),
}

/// The position of each of `wanted` among the `labels` of the axis called `name`.
pub fn positions(name: &str, labels: &Variable, wanted: &Values, method: Method) -> Result<Index> {
    let axis = Lookup::of(labels)?;
    match axis.labels.dtype() {
        DType::Time(calendar) => {
            let find = |label: Scalar| time_position(axis.timeline(), label.as_time(calendar)?, method);
            wanted.scalars().map(find).collect()
        }
        DType::Text => {
            let find = |label: Scalar| {
                axis.texts().get(&label.to_string()).copied().ok_or_else(|| absent_text(&label, &axis.labels))
            };
            wanted.scalars().map(find).collect()
        }
        _ => number_positions(&axis, is_circular(name, labels), &wanted.to_f64()?, method),
    }
}

fn number_positions(axis: &Lookup, is_circular: bool, wanted: &[f64], method: Method) -> Result<Index> {
    let ruler = axis.ruler(is_circular)?;
    // An axis with gaps, or with one label, does not show the grid's step; the other side may.
    let step = ruler.step.into_iter().chain(Ruler::new(wanted, false).step).min_by(f64::total_cmp);
    let tolerance = tolerance(step, ruler.magnitude);
    let tolerance = if axis.labels.dtype().is_float() { tolerance } else { tolerance.min(1e-3) };
    // An axis from 0 to 360 has one place twice, and each label means its own column.
    let unrolled = (is_circular && ruler.closest <= tolerance).then(|| axis.ruler(false)).transpose()?;
    let own = |label| unrolled?.nearest(label).filter(|(_, distance)| *distance <= tolerance);
    let find = |&label: &f64| match own(label).or_else(|| ruler.nearest(label)) {
        Some((position, distance)) if method == Method::Nearest || distance <= tolerance => Ok(position),
        Some((position, _)) => {
            let nearest = axis.labels.get(position).as_f64().unwrap_or(f64::NAN);
            Err(error!("there is no label {label}; the nearest is {nearest}"))
        }
        None => Err(error!("there is no label {label}")),
    };
    wanted.iter().map(find).collect()
}

fn absent_text(label: &Scalar, have: &Values) -> Error {
    let error = error!("there is no label `{label}`");
    let known = || have.scalars().map(|label| label.to_string());
    match closest(&label.to_string(), known()) {
        Some(guess) => error.help(format_args!("did you mean `{guess}`?")),
        None => error.help(format_args!("the labels are: {}", listing(known()))),
    }
}

fn time_position(timeline: &Timeline, wanted: Time, method: Method) -> Result<usize> {
    let marks = &timeline.marks;
    let micros = wanted.micros();
    let above = marks.partition_point(|mark| mark.0 < micros);
    let neighbours = [marks.get(above), marks.get(above.wrapping_sub(1))];
    match neighbours.into_iter().flatten().min_by_key(|mark| mark.0.abs_diff(micros)) {
        _ if marks.get(above + 1).is_some_and(|next| next.0 == micros) => {
            bail!("the time {wanted} occurs more than once")
        }
        Some(&(found, position)) if found == micros || method == Method::Nearest => Ok(position),
        Some(&(found, _)) => bail!("there is no time {wanted}; the nearest is {}", Time::new(found, wanted.calendar())),
        None => bail!("there is no time {wanted}"),
    }
}

pub(super) fn locate(name: &str, labels: &Variable, wanted: &Labels, method: Method) -> Result<Pick> {
    if let Some(pick) = by_period(labels, wanted, method)? {
        return Ok(pick);
    }
    let axis = Lookup::of(labels)?;
    let have = &axis.labels;
    let position_of = |label: &Scalar| Ok::<_, Error>(positions(name, labels, &label.clone().into(), method)?.get(0));
    match (wanted, have.dtype()) {
        (Labels::One(Scalar::Text(text)), DType::Time(calendar)) if method == Method::Exact => {
            period(axis.timeline(), calendar, text)
        }
        (Labels::One(label), _) if !axis.has_repeats() => position_of(label).map(Pick::One),
        (Labels::One(label), _) => {
            // As in xarray, a label that occurs several times selects them all.
            let found = have.get(position_of(label)?);
            let all: Index = have.scalars().zip(0..).filter(|(other, _)| *other == found).map(|(_, at)| at).collect();
            Ok(if all.len() == 1 { Pick::One(all.get(0)) } else { Pick::Many(all) })
        }
        (Labels::Many(wanted), _) => positions(name, labels, wanted, method).map(Pick::Many),
        (Labels::Slice(from, to), DType::Time(calendar)) => {
            time_slice(axis.timeline(), calendar, [from, to]).map(Pick::Many)
        }
        (Labels::Slice(from, to), DType::Text) => {
            let from = from.as_ref().map_or(Ok(0), position_of)?;
            let to = to.as_ref().map_or(Ok(have.len().saturating_sub(1)), position_of)?;
            Ok(Pick::Many(Index::Span(from.min(to)..(from.max(to) + 1).min(have.len()))))
        }
        (Labels::Slice(from, to), _) => {
            let end = |label: &Option<Scalar>| {
                label.clone().map(|label| Ok::<_, Error>(Values::from(label).to_f64()?[0])).transpose()
            };
            number_slice(&axis, end(from)?, end(to)?, is_circular(name, labels))
        }
    }
}

/// A day, month or year selects the steps that lie in it, also if they are stamped at their end. `None` if there are no
/// such steps, or if stamps are named: by a time of day, or by a date that is finer than a step.
fn by_period(labels: &Variable, wanted: &Labels, method: Method) -> Result<Option<Pick>> {
    let DType::Time(calendar) = labels.dtype() else { return Ok(None) };
    let days = |label: Scalar| match label {
        Scalar::Text(text) => Time::parse_period(&text, calendar).ok().filter(|it| it.end - it.start >= DAY),
        _ => None,
    };
    let named: Option<Vec<Range<i64>>> = match wanted {
        Labels::One(label) => days(label.clone()).map(|period| vec![period]),
        Labels::Slice(from, to) => from.iter().chain(to).cloned().map(days).collect(),
        Labels::Many(all) => all.scalars().map(days).collect(),
    };
    let Some(named) = named else { return Ok(None) };
    let Some(moved) = labels.within_periods()? else { return Ok(None) };
    let timeline = Lookup::of(&moved)?.timeline();
    if let Labels::Slice(from, to) = wanted {
        return time_slice(timeline, calendar, [from, to]).map(Pick::Many).map(Some);
    }
    let step = labels.period_lengths()?.into_iter().flatten().filter(|it| *it > 0).min().unwrap_or(0);
    let is_finer = |period: &Range<i64>| 10 * (period.end - period.start) < 9 * step;
    let is_one_step = |period: &Range<i64>| !is_finer(period) && period.end - period.start < 2 * step;
    let find = |period: &Range<i64>| match timeline.within(period.clone()) {
        _ if method == Method::Nearest => {
            time_position(timeline, Time::new(period.start.midpoint(period.end), calendar), method).map(Index::one)
        }
        found if found.is_empty() => {
            bail!("by its bounds, no step lies in the period from {}", Time::new(period.start, calendar))
        }
        found => Ok(found),
    };
    let applies = match wanted {
        _ if method == Method::Nearest => named.iter().all(|period| period.end - period.start < 2 * step),
        Labels::One(_) => !is_finer(&named[0]),
        _ => named.iter().all(is_one_step),
    };
    if !applies {
        return Ok(None);
    }
    let found: Vec<Index> = named.iter().map(find).collect::<Result<_>>()?;
    Ok(Some(match (wanted, &found[..]) {
        (Labels::One(_), [only])
            if only.len() == 1 && (step == DAY && is_one_step(&named[0]) || method == Method::Nearest) =>
        {
            Pick::One(only.get(0))
        }
        _ => Pick::Many(found.iter().flat_map(Index::iter).collect()),
    }))
}

/// As in pandas, a date as fine as the axis is one step, and a coarser one is a stretch of the axis.
fn period(timeline: &Timeline, calendar: Calendar, text: &str) -> Result<Pick> {
    let period = Time::parse_period(text, calendar)?;
    let found = timeline.within(period.clone());
    let length = period.end - period.start;
    let is_as_fine = length <= DAY && timeline.divisor.is_multiple_of(length.unsigned_abs());
    if found.is_empty() || is_as_fine {
        return time_position(timeline, Time::new(period.start, calendar), Method::Exact).map(Pick::One);
    }
    Ok(Pick::Many(found))
}

fn time_slice(timeline: &Timeline, calendar: Calendar, ends: [&Option<Scalar>; 2]) -> Result<Index> {
    let period = |end: &Option<Scalar>| match end {
        None => Ok(i64::MIN..i64::MAX),
        Some(Scalar::Text(text)) => Time::parse_period(text, calendar),
        Some(time) => time.as_time(calendar).map(|time| time.micros()..time.micros() + 1),
    };
    let from = period(ends[0])?;
    let to = period(ends[1])?;
    Ok(timeline.within(if from.start < to.end { from.start..to.end } else { to.start..from.end }))
}

fn number_slice(axis: &Lookup, from: Option<f64>, to: Option<f64>, is_circular: bool) -> Result<Pick> {
    let ruler = axis.ruler(is_circular)?;
    let slack = tolerance(ruler.step, ruler.magnitude);
    if let (Some(west), Some(east), true) = (from, to, is_circular) {
        return Ok(eastward_slice(&axis.labels.to_f64()?, west, east, slack));
    }
    let ends = [from.unwrap_or(f64::NEG_INFINITY), to.unwrap_or(f64::INFINITY)];
    Ok(Pick::Many(axis.ruler(false)?.between(ends[0].min(ends[1]) - slack, ends[0].max(ends[1]) + slack)))
}

fn eastward_slice(labels: &[f64], west: f64, east: f64, slack: f64) -> Pick {
    // Longitudes run eastward from the first end to the second, round the globe if need be.
    let width = if east < west { (east - west).rem_euclid(FULL_CIRCLE) } else { east - west };
    let eastward = |at: usize| (labels[at] - west + slack).rem_euclid(FULL_CIRCLE) - slack;
    let mut inside: Vec<usize> = (0..labels.len()).filter(|&at| eastward(at) <= width + slack).collect();
    let steps = || inside.windows(2).map(|pair| eastward(pair[0]).partial_cmp(&eastward(pair[1])));
    let unbroken = steps().all(|step| step == Some(Ordering::Less))
        || steps().all(|step| step == Some(Ordering::Greater)) && labels.first() > labels.last();
    let holds_all = labels.iter().all(|label| (west - slack..=west + width + slack).contains(label));
    if unbroken || holds_all && inside.len() == labels.len() {
        return Pick::Many(inside.into_iter().collect());
    }
    inside.sort_by(|&a, &b| eastward(a).total_cmp(&eastward(b)));
    let turns = |at: usize| ((west + eastward(at) - labels[at]) / FULL_CIRCLE).round();
    let unwrapped = inside.iter().map(|&at| labels[at] + turns(at) * FULL_CIRCLE).collect();
    Pick::Wrapped(inside.into_iter().collect(), Values::vector(unwrapped))
}
