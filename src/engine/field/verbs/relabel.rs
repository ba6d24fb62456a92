//! An axis with other positions or labels: rolled, padded, reindexed, or in another calendar.

use std::collections::HashSet;
use std::sync::Arc;

use crate::array::index::Index;
use crate::array::time::{Calendar, DAY, Date, DatePart, NOT_A_TIME, Time, usual_step};
use crate::array::{DType, Scalar, Values};
use crate::base::{Result, bail, budget, error};
use crate::field::model::axis::Role;
use crate::field::model::matching::{Choice, Matching, as_labels_of};
use crate::field::model::{Labelled, Name, Variable, Variables};

impl Variable {
    /// The values at `sources` along `dim`, and `fill` where there is none.
    pub fn gathered(&self, dim: &str, sources: &[Option<usize>], fill: &Scalar) -> Result<Self> {
        let Some(axis) = self.axis_of(dim) else { return Ok(self.clone()) };
        let fill = if self.dtype().is_numeric() { fill } else { &Scalar::MISSING };
        Ok(self.with_data(self.data.gathered(axis, sources, fill)?))
    }
}

/// The same for all of `data`. Where coordinates have no value they are missing.
pub(in crate::field) fn gather<T: Labelled>(
    data: &T,
    dim: &str,
    sources: &[Option<usize>],
    fill: &Scalar,
) -> Result<T> {
    if let Some(index) = sources.iter().copied().collect::<Option<Index>>() {
        return data.take(dim, &index);
    }
    let moved = |(name, coord): (&Name, &Variable)| Ok((name.clone(), coord.gathered(dim, sources, &Scalar::MISSING)?));
    data.rebuild(data.coords().iter().map(moved).collect::<Result<_>>()?, |it| it.gathered(dim, sources, fill))
}

/// What leaves one end comes in at the other.
pub fn roll<T: Labelled>(data: &T, dim: &str, by: i64, with_coords: bool) -> Result<T> {
    let len = data.size_of(dim)?;
    let first = len - by.rem_euclid(len.max(1) as i64) as usize;
    let index: Index = (first..len).chain(0..first).collect();
    if with_coords {
        data.take(dim, &index)
    } else {
        data.rebuild((**data.coords()).clone(), |it| it.take(dim, &index))
    }
}

/// numpy's modes.
#[derive(Clone, Copy, PartialEq)]
pub enum Padding {
    Constant,
    Edge,
    Reflect,
    Symmetric,
    Wrap,
}

pub fn pad<T: Labelled>(data: &T, dim: &str, widths: [usize; 2], mode: Padding, fills: &[Scalar; 2]) -> Result<T> {
    let own = data.size_of(dim)?;
    budget::reserve(own.saturating_add(widths[0]).saturating_add(widths[1]).saturating_mul(32))?;
    if own == 0 && mode != Padding::Constant {
        bail!("`{dim}` is empty, and has nothing to repeat");
    }
    if mode == Padding::Constant && widths[0] > 0 && widths[1] > 0 && fills[0].to_string() != fills[1].to_string() {
        return pad(&pad(data, dim, [widths[0], 0], mode, fills)?, dim, [0, widths[1]], mode, fills);
    }
    let len = own as i64;
    let folded = |at: i64, period: i64, top: i64| at.rem_euclid(period).min(top - at.rem_euclid(period));
    let source = |at: i64| match mode {
        Padding::Constant => (0..len).contains(&at).then_some(at),
        Padding::Edge => Some(at.clamp(0, len - 1)),
        Padding::Reflect => Some(folded(at, (2 * len - 2).max(1), 2 * len - 2)),
        Padding::Symmetric => Some(folded(at, 2 * len, 2 * len - 1)),
        Padding::Wrap => Some(at.rem_euclid(len)),
    };
    let sources = (-(widths[0] as i64)..len + widths[1] as i64).map(|at| source(at).map(|at| at as usize));
    gather(data, dim, &sources.collect::<Vec<_>>(), &fills[usize::from(widths[0] == 0)])
}

/// `data` with the `wanted` labels along `dim`, and `fill` at those that match none.
pub fn reindex<T: Labelled>(data: &T, dim: &Name, wanted: &Values, matching: &Matching, fill: &Scalar) -> Result<T> {
    data.size_of(dim)?;
    let labels = data.labels(dim).ok_or_else(|| error!("there is no coordinate to match the labels with"))?;
    let wanted = as_labels_of(labels.dtype(), wanted)?;
    let sources = matching.positions(dim, labels, &wanted)?;
    let moved = gather(data, dim, &sources, fill)?;
    let keeps_cells = matching.choice == Choice::Exact && !sources.contains(&None);
    let mut new =
        if keeps_cells { moved.coords()[dim].relabelled(wanted.into()) } else { labels.with_data(wanted.into()) };
    Arc::make_mut(&mut new.attrs).retain(|name, _| keeps_cells || name != "bounds");
    moved.assign_coord(dim, new)
}

/// What a time keeps in another calendar.
#[derive(Clone, Copy, PartialEq)]
pub enum Alignment {
    Date,
    /// Its share of the year.
    Year,
}

impl Alignment {
    /// There is none if the calendar lacks that date.
    fn convert(self, time: Time, calendar: Calendar) -> Option<i64> {
        if self == Self::Date {
            return time.in_calendar(calendar).ok().map(Time::micros);
        }
        let year = time.date().year;
        let new_year = |calendar: Calendar, year| calendar.day_of(Date { year, month: 1, day: 1 }).ok();
        let days = |calendar| Some((new_year(calendar, year + 1)? - new_year(calendar, year)?) as f64);
        let day = (days(calendar)? * time.part(DatePart::DayOfYear) as f64 / days(time.calendar())?).round_ties_even();
        Some((new_year(calendar, year)? + day as i64 - 1) * DAY + time.since_midnight())
    }
}

/// xarray's `convert_calendar`. Steps that have no date there go. With a `fill`, dates that have no step get it.
pub fn convert_calendar<T: Labelled>(
    data: &T,
    calendar: Calendar,
    alignment: Option<Alignment>,
    fill: Option<&Scalar>,
) -> Result<T> {
    let dim = data.dim_for(Role::Time)?;
    let times = data.coord(&dim)?.variable;
    let DType::Time(own) = times.dtype() else { bail!("`{dim}` holds {} values, not times", times.dtype()) };
    let alignment = match alignment {
        _ if own == calendar => return Ok(data.clone()),
        _ if own != Calendar::Day360 && calendar != Calendar::Day360 => Alignment::Date,
        Some(alignment) => alignment,
        None => {
            let help =
                "add #{align_on: \"year\"} for days, to spread the difference over the year, or \"date\" for months";
            return Err(error!("a year of 360 days can be laid on another in two ways").help(help));
        }
    };
    let convert =
        |by: Alignment, micros: i64| (micros != NOT_A_TIME).then(|| by.convert(Time::new(micros, own), calendar))?;
    let [stamps, within] = [times.data.load()?, times.by_period()?.data.load()?];
    let periods = times.periods()?;
    // A stamp, and then its bounds. A short step moves whole, since its end may be a date that the calendar lacks.
    let step = |at: usize| {
        let [stamp, within] = [&stamps, &within].map(|all| all.cells::<i64>()[at]);
        let [start, end] = periods.as_ref().map_or([stamp; 2], |periods| periods[at]);
        if end.saturating_sub(start) > DAY {
            return Some([
                convert(alignment, stamp)?,
                convert(Alignment::Date, start)?,
                convert(Alignment::Date, end)?,
            ]);
        }
        let moved = convert(alignment, within)? - within;
        Some([stamp, start, end].map(|time| time.saturating_add(moved)))
    };
    let mut seen = HashSet::new();
    let steps = (0..stamps.len()).filter_map(|at| Some((at, step(at)?)));
    let (kept, steps): (Vec<usize>, Vec<[i64; 3]>) =
        steps.filter(|(_, [stamp, ..])| alignment == Alignment::Date || seen.insert(*stamp)).unzip();
    let new = |shape: &[usize], micros: Vec<i64>| Values::times(shape, micros, calendar).into();
    let mut labels = times.with_data(new(&[steps.len()], steps.iter().map(|step| step[0]).collect()));
    if let Some((name, bounds)) = times.bounds.as_deref().filter(|_| periods.is_some()) {
        let pairs = new(&[steps.len(), 2], steps.iter().flat_map(|step| [step[1], step[2]]).collect());
        labels.bounds = Some(Arc::new((name.clone(), bounds.with_data(pairs))));
    }
    let taken = data.take(&dim, &kept.into_iter().collect())?;
    let mut coords: Variables = (**taken.coords()).clone();
    coords.insert(dim.clone(), labels);
    let converted = taken.with_coords(coords)?;
    let usual = usual_step(stamps.cells::<i64>().iter().copied()).filter(|step| *step <= DAY);
    let (Some(fill), Some(usual), Some(first), Some(last)) = (fill, usual, steps.first(), steps.last()) else {
        return Ok(converted);
    };
    let source_end = Time::new(stamps.cells()[stamps.len() - 1], own);
    let days_left = |time: Time| time.part(DatePart::DaysInMonth) - time.date().day;
    let end = last[0] + if days_left(source_end) == 0 { days_left(Time::new(last[0], calendar)) * DAY } else { 0 };
    budget::reserve((end.abs_diff(first[0]) / usual.unsigned_abs()).saturating_mul(64) as usize)?;
    let all: Vec<i64> = (first[0]..=end).step_by(usual as usize).collect();
    if !steps.is_sorted() || steps.iter().any(|step| (step[0] - first[0]) % usual != 0) {
        bail!("`missing` needs steps that are in order, and evenly spaced");
    }
    let exact = Matching { choice: Choice::Exact, tolerance: None };
    reindex(&converted, &dim, &Values::times(&[all.len()], all, calendar), &exact, fill)
}
