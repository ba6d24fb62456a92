//! Labels that need not be on an axis: the nearest within a distance, the one before or after, or none.

use super::axis::is_circular;
use super::lookup::{Lookup, Ruler, tolerance};
use super::variable::Variable;
use crate::array::time::{NOT_A_TIME, parse_duration};
use crate::array::{DType, Scalar, Values};
use crate::base::{Result, bail, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Exact,
    Nearest,
    /// The label that comes before, or after, in the order of the axis.
    Before,
    After,
}

#[derive(Clone, Debug)]
pub struct Matching {
    pub choice: Choice,
    /// The greatest distance: a number, or along time a duration.
    pub tolerance: Option<Scalar>,
}

/// A distance along an axis of type `dtype`. Along time it is in microseconds.
pub fn distance_along(dtype: DType, distance: &Scalar) -> Result<f64> {
    let found = match (dtype, distance) {
        (DType::Time(_), Scalar::Text(text)) => parse_duration(text)? as f64,
        (DType::Time(_), _) => bail!("a distance in time is a duration such as \"3h\", not {distance}"),
        _ => distance.as_f64().ok_or_else(|| error!("expected a distance, found {distance}"))?,
    };
    if found >= 0.0 { Ok(found) } else { bail!("a distance cannot be {distance}") }
}

/// `wanted` as labels of an axis of type `dtype`: text becomes times.
pub fn as_labels_of(dtype: DType, wanted: &Values) -> Result<Values> {
    let DType::Time(calendar) = dtype else { return Ok(wanted.clone()) };
    let micros = |it: Scalar| if it.is_missing() { Ok(NOT_A_TIME) } else { Ok(it.as_time(calendar)?.micros()) };
    Ok(Values::times(wanted.shape(), wanted.scalars().map(micros).collect::<Result<_>>()?, calendar))
}

/// Times count from `origin`, so that they stay exact.
fn numbers(labels: &Values, origin: i64) -> Result<Vec<f64>> {
    let since = |&micros: &i64| if micros == NOT_A_TIME { f64::NAN } else { micros.saturating_sub(origin) as f64 };
    if let DType::Time(_) = labels.dtype() { Ok(labels.cells().iter().map(since).collect()) } else { labels.to_f64() }
}

impl Matching {
    /// For each of `wanted`, its position among the `labels` of the axis called `name`, if it has one.
    pub fn positions(&self, name: &str, labels: &Variable, wanted: &Values) -> Result<Vec<Option<usize>>> {
        let axis = Lookup::of(labels)?;
        let dtype = axis.labels.dtype();
        if axis.has_repeats() {
            bail!("a label occurs more than once");
        }
        if self.choice == Choice::Exact && self.tolerance.is_some() {
            return Err(error!("a tolerance needs a method").help("add method: \"nearest\""));
        }
        if dtype == DType::Text {
            if self.choice != Choice::Exact {
                bail!("text matches only exactly");
            }
            return Ok(wanted.scalars().map(|label| axis.texts().get(&label.to_string()).copied()).collect());
        }
        if !matches!(dtype, DType::Time(_)) && !wanted.dtype().is_numeric() {
            bail!("expected numbers, found {} values", wanted.dtype());
        }
        let origin = if dtype.is_numeric() { 0 } else { axis.timeline().marks.first().map_or(0, |mark| mark.0) };
        let have = numbers(&axis.labels, origin)?;
        let wanted = numbers(&as_labels_of(dtype, wanted)?, origin)?;
        let ruler = Ruler::new(&have, is_circular(name, labels));
        let step = ruler.step.into_iter().chain(Ruler::new(&wanted, false).step).min_by(f64::total_cmp);
        let slack = if dtype.is_float() { tolerance(step, ruler.magnitude) } else { 1e-3 };
        let limit = self.tolerance.as_ref().map_or(Ok(f64::INFINITY), |it| distance_along(dtype, it))?;
        let limit = limit + if dtype.is_float() { tolerance(None, ruler.magnitude) } else { 0.0 };
        let direction = if have.first() > have.last() { -1.0 } else { 1.0 };
        let is_ordered = have.is_sorted_by(|a, b| a * direction < b * direction);
        if matches!(self.choice, Choice::Before | Choice::After) && !is_ordered {
            return Err(error!("the labels are not in order").help("order them first, with sortby()"));
        }
        let find = |&label: &f64| {
            let (nearest, distance) = ruler.nearest(label)?;
            let after = || have.partition_point(|own| own * direction < label * direction);
            let position = match self.choice {
                _ if distance <= slack => return Some(nearest),
                Choice::Exact => return None,
                Choice::Nearest => return (distance <= limit).then_some(nearest),
                Choice::Before => after().checked_sub(1)?,
                Choice::After => after(),
            };
            ((have.get(position)? - label).abs() <= limit).then_some(position)
        };
        Ok(wanted.iter().map(find).collect())
    }

    /// The same, where a label that is not missing must have one.
    pub fn required(&self, name: &str, labels: &Variable, wanted: &Values) -> Result<Vec<Option<usize>>> {
        let found = self.positions(name, labels, wanted)?;
        match (wanted.scalars().zip(&found).find(|(label, at)| at.is_none() && !label.is_missing()), &self.tolerance) {
            (Some((label, _)), Some(tolerance)) => bail!("there is no label within {tolerance} of {label}"),
            (Some((label, _)), None) => bail!("there is no label for {label}"),
            (None, _) => Ok(found),
        }
    }
}
