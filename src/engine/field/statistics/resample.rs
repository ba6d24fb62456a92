//! The one resampler: bins along time, as pandas makes them, with a least coverage.

use std::ops::Range;
use std::sync::Arc;

use super::group::Grouping;
use crate::array::index::Index;
use crate::array::time::{Calendar, DAY, Frequency, NOT_A_TIME, Time, usual_step};
use crate::array::{DType, Values};
use crate::base::{Error, Result, bail, budget, error};
use crate::field::model::axis::Role;
use crate::field::model::{Labelled, Variable};

/// More bins than this is a slip in the frequency, not a wish.
const MOST_BINS: usize = 20_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

#[derive(Clone, Copy, Debug)]
pub struct Resample {
    pub frequency: Frequency,
    /// The edge that belongs to a bin.
    pub closed: Side,
    /// The edge that names a bin.
    pub label: Side,
    /// Microseconds by which the edges lie after midnight.
    pub offset: i64,
    /// What bins of several days or periods count from, as they would if it were the first time.
    pub origin: Option<Time>,
    /// The share of a bin's steps that must have a value, or else its result is missing.
    pub min_coverage: f64,
}

/// The bins of one time axis.
pub struct Bins {
    pub grouping: Grouping,
    /// The microseconds that each bin covers.
    pub spans: Vec<Range<i64>>,
}

impl Bins {
    /// The groups, with the period of each as the bounds of its label. Labels that lie outside their periods get none,
    /// since selections and date parts would follow the bounds and no longer the labels.
    pub fn bounded(mut self) -> Result<Grouping> {
        let labels = &self.grouping.labels;
        // A bin that is closed on the right starts a microsecond after its edge.
        let edge = |micros: i64| micros - i64::from(micros.rem_euclid(1000) == 1);
        let periods: Vec<[i64; 2]> = self.spans.iter().map(|span| [span.start, span.end].map(edge)).collect();
        if labels.data.load()?.cells().iter().zip(&periods).all(|(stamp, [start, end])| (start..end).contains(&stamp)) {
            self.grouping.labels = labels.with_periods(&periods)?;
        }
        Ok(self.grouping)
    }
}

impl Resample {
    /// With pandas' defaults: weeks and period ends close on the right, the rest on the left.
    pub fn new(frequency: Frequency) -> Self {
        let side = if frequency.ends_periods() { Side::Right } else { Side::Left };
        Self { frequency, closed: side, label: side, offset: 0, origin: None, min_coverage: 0.0 }
    }

    /// Every bin from the first step of `grid` to the last, empty ones included.
    pub fn bins(&self, grid: &impl Labelled) -> Result<Bins> {
        let dim = grid.dim_for(Role::Time)?;
        let axis = grid.times_along(&dim).or(grid.labels(&dim));
        let axis =
            grid.bounded(axis.ok_or_else(|| error!("`{dim}` has no coordinate to resample by"))?)?.by_period()?;
        let DType::Time(calendar) = axis.dtype() else { bail!("`{dim}` holds {} values, not times", axis.dtype()) };
        if !(0.0..=1.0).contains(&self.min_coverage) {
            bail!("min_coverage lies between 0 and 1, not at {}", self.min_coverage);
        }
        let values = axis.data.load()?;
        let mut steps: Vec<(i64, usize)> =
            values.cells::<i64>().iter().copied().zip(0..).filter(|step| step.0 != NOT_A_TIME).collect();
        steps.sort();
        let (Some(first), Some(last)) = (steps.first(), steps.last()) else { bail!("there are no times to resample") };
        let edges = self.edges(Time::new(first.0, calendar), last.0)?;
        let spans: Vec<Range<i64>> =
            edges.windows(2).map(|pair| self.boundary(pair[0])..self.boundary(pair[1])).collect();
        let before = |time: i64| steps.partition_point(|step| step.0 < time);
        let members = spans
            .iter()
            .map(|span| steps[before(span.start)..before(span.end)].iter().map(|step| step.1).collect::<Index>());
        let labels = edges[usize::from(self.label == Side::Right)..][..spans.len()].to_vec();
        let mut attrs = (*axis.attrs).clone();
        attrs.shift_remove("bounds");
        let labels = Variable::along(&dim, Values::times(&[spans.len()], labels, calendar))?.with_attrs(attrs);
        let least = match self.min_coverage {
            0.0 => None,
            share => Some(least_counts(&steps, calendar, &spans, share)?),
        };
        let mut grouping = Grouping::new(&dim, labels, members.collect());
        grouping.least = least;
        Ok(Bins { grouping, spans })
    }

    /// The first microsecond of the bin that starts at `edge`. A day that ends a period belongs to it whole.
    fn boundary(&self, edge: i64) -> i64 {
        match self.closed {
            Side::Left => edge,
            Side::Right if self.frequency.ends_periods() => edge + DAY,
            Side::Right => edge + 1,
        }
    }

    fn edges(&self, first: Time, last: i64) -> Result<Vec<i64>> {
        let frequency = self.frequency;
        let origin = self.origin.map_or(Ok(first), |origin| origin.in_calendar(first.calendar()))?;
        let mut start = frequency.floor(origin)?;
        // Counted periods such as `2ME` end their first bin at the first period end, as in pandas.
        if self.closed == Side::Right && frequency != frequency.single() && start.micros() < origin.midnight().micros()
        {
            start = frequency.single().after(start, 1)?;
        }
        let edge = |nth: i64| Ok::<_, Error>(frequency.after(start, nth)?.plus(self.offset)?.micros());
        let length = (edge(1)? - edge(0)?).max(1);
        if last.abs_diff(first.micros()) / length.unsigned_abs() > MOST_BINS as u64 {
            return Err(error!("this frequency makes more than {MOST_BINS} bins").help("use a longer one"));
        }
        let mut nth = first.micros().saturating_sub(edge(0)?) / length;
        while self.boundary(edge(nth)?) > first.micros() {
            nth -= 1;
        }
        while self.boundary(edge(nth + 1)?) <= first.micros() {
            nth += 1;
        }
        let mut edges = vec![edge(nth)?];
        while self.boundary(edges[edges.len() - 1]) <= last {
            budget::reserve(edges.len() * 64)?;
            edges.push(edge(nth + edges.len() as i64)?);
        }
        Ok(edges)
    }
}

/// For each bin, `share` of the steps that an unbroken record would have in it.
fn least_counts(steps: &[(i64, usize)], calendar: Calendar, spans: &[Range<i64>], share: f64) -> Result<Arc<[usize]>> {
    let Some(step) = usual_step(steps.iter().map(|step| step.0)) else {
        return Err(error!("one time step does not show how many make a whole bin")
            .help("give more steps, or set min_coverage to 0"));
    };
    let first = steps[0].0;
    let month = 365.25 * DAY as f64 / 12.0;
    let months = (step as f64 / month).round();
    let monthly = months > 0.0 && (step as f64 - months * month).abs() <= 6.0 * DAY as f64;
    let month_of = |micros| {
        let date = Time::new(micros, calendar).date();
        date.year * 12 + date.month
    };
    let steps_before = |time: i64| (time - first - 1).div_euclid(step);
    // Dekads start on the 1st, 11th and 21st, and so differ in length.
    let day_of = |micros| Time::new(micros, calendar).date().day;
    let dekadal = (8 * DAY..=11 * DAY).contains(&step)
        && steps.len() > 2
        && steps.iter().all(|step| [1, 11, 21].contains(&day_of(step.0)));
    let dekads_before = |time: i64| 3 * month_of(time) + (day_of(time) + 8) / 10;
    let expected = |span: &Range<i64>| match monthly {
        false if dekadal => dekads_before(span.end) - dekads_before(span.start),
        true => (month_of(span.end + DAY) - month_of(span.start + DAY)) / months as i64,
        false => steps_before(span.end) - steps_before(span.start),
    };
    Ok(spans.iter().map(|span| (share * expected(span) as f64 - 1e-9).ceil() as usize).collect())
}
