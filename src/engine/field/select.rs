//! From labels to positions along one axis.

use std::cmp::Ordering;
use std::collections::HashMap;

use super::axis::Role;
use super::{DType, Scalar, Values, Variable};
use crate::array::index::Index;
use crate::array::time::{Calendar, NOT_A_TIME, Time};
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

/// The share of the grid step within which two labels are the same place.
const STEP_SHARE: f64 = 0.01;
const FULL_CIRCLE: f64 = 360.0;

/// The positions of `values` in ascending order, with missing ones last. Equal ones keep their order.
pub fn sorted_order(values: &Values) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    match values.dtype() {
        DType::Int | DType::Time(_) => order.sort_by_key(|&at| values.cells::<i64>()[at].wrapping_sub(1)),
        DType::Text => order.sort_by_key(|&at| &values.cells::<std::sync::Arc<str>>()[at]),
        _ => {
            let numbers = values.to_f64().unwrap_or_default();
            let missing_last = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
            order.sort_by(|&a, &b| missing_last(numbers[a], numbers[b]));
        }
    }
    order
}

/// The smallest distance between different labels.
fn finest_step(sorted: impl Iterator<Item = f64> + Clone) -> Option<f64> {
    sorted.clone().zip(sorted.skip(1)).map(|(a, b)| b - a).filter(|step| *step > 0.0).min_by(f64::total_cmp)
}

/// How far apart two labels may be and still match, on a grid of this `step` and this `magnitude`:
/// a small share of the step, or what storing a label as float32 may have cost.
pub fn tolerance(step: Option<f64>, magnitude: f64) -> f64 {
    let rounding = 2.0 * f64::from(f32::EPSILON) * magnitude;
    // Levels lie far apart, and 503 is still not 500.
    let coarsest = (1e-4 * magnitude).max(0.05);
    step.map_or(rounding.max(1e-9), |step| (STEP_SHARE * step).min(coarsest).max(rounding.min(step / 4.0)))
}

/// Numeric labels, sorted for lookup.
struct Ruler {
    /// Labels and their positions. Longitudes lie in 0..360.
    marks: Vec<(f64, usize)>,
    circular: bool,
    step: Option<f64>,
    magnitude: f64,
}

impl Ruler {
    fn new(labels: &[f64], circular: bool) -> Self {
        let mut marks: Vec<(f64, usize)> =
            labels.iter().copied().zip(0..).filter(|(label, _)| label.is_finite()).collect();
        marks.sort_by(|a, b| a.0.total_cmp(&b.0));
        let step = finest_step(marks.iter().map(|mark| mark.0));
        let magnitude = marks.iter().map(|mark| mark.0.abs()).fold(if circular { FULL_CIRCLE } else { 0.0 }, f64::max);
        if circular {
            marks.iter_mut().for_each(|mark| mark.0 = mark.0.rem_euclid(FULL_CIRCLE));
            marks.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        Self { marks, circular, step, magnitude }
    }

    fn tolerance(&self) -> f64 {
        tolerance(self.step, self.magnitude)
    }

    /// The position of the nearest label and the distance to it. A tie goes to the larger, as in pandas.
    fn nearest(&self, wanted: f64) -> Option<(usize, f64)> {
        let wanted = if self.circular { wanted.rem_euclid(FULL_CIRCLE) } else { wanted };
        let (above, len) = (self.marks.partition_point(|mark| mark.0 < wanted), self.marks.len());
        let neighbours = [above, above.wrapping_sub(1), 0, len.wrapping_sub(1)].map(|nth| self.marks.get(nth));
        let distance = |&(label, position): &(f64, usize)| {
            let apart = (label - wanted).abs();
            (position, if self.circular { apart.min(FULL_CIRCLE - apart) } else { apart })
        };
        neighbours
            .into_iter()
            .flatten()
            .map(distance)
            .filter(|found| !found.1.is_nan())
            .min_by(|a, b| a.1.total_cmp(&b.1))
    }
}

fn is_longitude(name: &str, labels: &Variable) -> bool {
    Role::of(name, Some(labels)) == Some(Role::Longitude)
}

/// The position of each of `wanted` among the `labels` of the axis called `name`.
pub fn positions(name: &str, labels: &Variable, wanted: &Values, method: Method) -> Result<Index> {
    let have = labels.data.load()?;
    match have.dtype() {
        DType::Time(calendar) => {
            let times = wanted.scalars().map(|label| Ok(label.as_time(calendar)?.micros()));
            time_positions(&have, calendar, &times.collect::<Result<Vec<_>>>()?, method)
        }
        DType::Text => {
            let known: HashMap<String, usize> = have.scalars().map(|label| label.to_string()).zip(0..).collect();
            let find = |label: Scalar| known.get(&label.to_string()).copied().ok_or_else(|| absent_text(&label, &have));
            wanted.scalars().map(find).collect()
        }
        _ => {
            let (numbers, wanted) = (have.to_f64()?, wanted.to_f64()?);
            let mut ruler = Ruler::new(&numbers, is_longitude(name, labels));
            // An axis with gaps, or with one label, does not show the grid's step; the other side may.
            let wanted_step = finest_step(Ruler::new(&wanted, false).marks.iter().map(|mark| mark.0));
            ruler.step = ruler.step.into_iter().chain(wanted_step).min_by(f64::total_cmp);
            let tolerance = if have.dtype().is_float() { ruler.tolerance() } else { ruler.tolerance().min(1e-3) };
            // An axis from 0 to 360 has one place twice, and each label means its own column.
            let is_closed = ruler.circular && ruler.marks.windows(2).any(|pair| pair[1].0 - pair[0].0 <= tolerance);
            let unrolled = is_closed.then(|| Ruler::new(&numbers, false));
            let own = |label| unrolled.as_ref()?.nearest(label).filter(|(_, distance)| *distance <= tolerance);
            let find = |&label: &f64| match own(label).or_else(|| ruler.nearest(label)) {
                Some((position, distance)) if method == Method::Nearest || distance <= tolerance => Ok(position),
                Some((position, _)) => Err(error!("there is no label {label}; the nearest is {}", numbers[position])),
                None => Err(error!("there is no label {label}")),
            };
            wanted.iter().map(find).collect()
        }
    }
}

fn absent_text(label: &Scalar, have: &Values) -> Error {
    let (error, known) = (error!("there is no label `{label}`"), || have.scalars().map(|label| label.to_string()));
    match closest(&label.to_string(), known()) {
        Some(guess) => error.help(format_args!("did you mean `{guess}`?")),
        None => error.help(format_args!("the labels are: {}", listing(known()))),
    }
}

fn time_positions(have: &Values, calendar: Calendar, wanted: &[i64], method: Method) -> Result<Index> {
    let mut marks: Vec<(i64, usize)> =
        have.cells::<i64>().iter().copied().zip(0..).filter(|mark| mark.0 != NOT_A_TIME).collect();
    marks.sort();
    let show = |micros| Time::new(micros, calendar);
    let find = |&time: &i64| {
        let above = marks.partition_point(|mark| mark.0 < time);
        let neighbours = [marks.get(above), marks.get(above.wrapping_sub(1))];
        match neighbours.into_iter().flatten().min_by_key(|mark| mark.0.abs_diff(time)) {
            _ if marks.get(above + 1).is_some_and(|next| next.0 == time) => {
                bail!("the time {} occurs more than once", show(time))
            }
            Some(&(found, position)) if found == time || method == Method::Nearest => Ok(position),
            Some(&(found, _)) => bail!("there is no time {}; the nearest is {}", show(time), show(found)),
            None => bail!("there is no time {}", show(time)),
        }
    };
    wanted.iter().map(find).collect()
}

pub(super) fn locate(name: &str, labels: &Variable, wanted: &Labels, method: Method) -> Result<Pick> {
    let have = labels.data.load()?;
    match (wanted, have.dtype()) {
        (Labels::One(Scalar::Text(text)), DType::Time(calendar)) if method == Method::Exact => {
            period(&have, calendar, text)
        }
        (Labels::One(label), _) => {
            // As in xarray, a label that occurs several times selects them all.
            let found = have.get(positions(name, labels, &label.clone().into(), method)?.get(0));
            let all: Index = have.scalars().zip(0..).filter(|(other, _)| *other == found).map(|(_, at)| at).collect();
            Ok(if all.len() == 1 { Pick::One(all.get(0)) } else { Pick::Many(all) })
        }
        (Labels::Many(wanted), _) => positions(name, labels, wanted, method).map(Pick::Many),
        (Labels::Slice(from, to), DType::Time(calendar)) => time_slice(&have, calendar, [from, to]).map(Pick::Many),
        (Labels::Slice(from, to), DType::Text) => {
            let end = |label: &Option<Scalar>, default| match label {
                Some(label) => Ok::<_, Error>(positions(name, labels, &label.clone().into(), method)?.get(0)),
                None => Ok(default),
            };
            let (from, to) = (end(from, 0)?, end(to, have.len().saturating_sub(1))?);
            Ok(Pick::Many(Index::Span(from.min(to)..(from.max(to) + 1).min(have.len()))))
        }
        (Labels::Slice(from, to), _) => {
            let end = |label: &Option<Scalar>| {
                label.clone().map(|label| Ok::<_, Error>(Values::from(label).to_f64()?[0])).transpose()
            };
            Ok(number_slice(&have.to_f64()?, end(from)?, end(to)?, is_longitude(name, labels)))
        }
    }
}

fn within(micros: &[i64], period: std::ops::Range<i64>) -> Index {
    micros.iter().zip(0..).filter(|(time, _)| period.contains(time) && **time != NOT_A_TIME).map(|(_, at)| at).collect()
}

/// As in pandas, a date as fine as the axis is one step, and a coarser one is a stretch of the axis.
fn period(have: &Values, calendar: Calendar, text: &str) -> Result<Pick> {
    let (period, micros) = (Time::parse_period(text, calendar)?, have.cells::<i64>());
    let (found, length) = (within(micros, period.clone()), period.end - period.start);
    let as_fine = length <= crate::array::time::DAY && micros.iter().all(|time| time % length == 0);
    if found.is_empty() || as_fine {
        return Ok(Pick::One(time_positions(have, calendar, &[period.start], Method::Exact)?.get(0)));
    }
    Ok(Pick::Many(found))
}

fn time_slice(have: &Values, calendar: Calendar, ends: [&Option<Scalar>; 2]) -> Result<Index> {
    let period = |end: &Option<Scalar>| match end {
        None => Ok(i64::MIN..i64::MAX),
        Some(Scalar::Text(text)) => Time::parse_period(text, calendar),
        Some(time) => time.as_time(calendar).map(|time| time.micros()..time.micros() + 1),
    };
    let (from, to) = (period(ends[0])?, period(ends[1])?);
    Ok(within(have.cells(), if from.start < to.end { from.start..to.end } else { to.start..from.end }))
}

fn number_slice(labels: &[f64], from: Option<f64>, to: Option<f64>, circular: bool) -> Pick {
    let slack = Ruler::new(labels, circular).tolerance();
    let between = |a: f64, b: f64| {
        (0..labels.len()).filter(move |&at| (a.min(b) - slack..=a.max(b) + slack).contains(&labels[at]))
    };
    let (Some(west), Some(east), true) = (from, to, circular) else {
        return Pick::Many(between(from.unwrap_or(f64::NEG_INFINITY), to.unwrap_or(f64::INFINITY)).collect());
    };
    // Longitudes run eastward from the first end to the second, round the globe if need be.
    let width = if east < west { (east - west).rem_euclid(FULL_CIRCLE) } else { east - west };
    let eastward = |at: usize| (labels[at] - west + slack).rem_euclid(FULL_CIRCLE) - slack;
    let mut inside: Vec<usize> = (0..labels.len()).filter(|&at| eastward(at) <= width + slack).collect();
    let steps = || inside.windows(2).map(|pair| eastward(pair[0]).partial_cmp(&eastward(pair[1])));
    let unbroken = steps().all(|step| step == Some(Ordering::Less))
        || steps().all(|step| step == Some(Ordering::Greater)) && labels.first() > labels.last();
    if unbroken || (inside.len() == labels.len() && between(west, west + width).count() == labels.len()) {
        return Pick::Many(inside.into_iter().collect());
    }
    inside.sort_by(|&a, &b| eastward(a).total_cmp(&eastward(b)));
    let turns = |at: usize| ((west + eastward(at) - labels[at]) / FULL_CIRCLE).round();
    let unwrapped = inside.iter().map(|&at| labels[at] + turns(at) * FULL_CIRCLE).collect();
    Pick::Wrapped(inside.into_iter().collect(), Values::vector(unwrapped))
}
