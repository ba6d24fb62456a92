//! Labels in sorted order. An axis sorts its own once, so that finding a label does not scan it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use super::variable::Variable;
use crate::array::index::Index;
use crate::array::time::NOT_A_TIME;
use crate::array::{DType, Values};
use crate::base::Result;

/// The share of the grid step within which two labels are the same place.
const STEP_SHARE: f64 = 0.01;
pub const FULL_CIRCLE: f64 = 360.0;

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

/// For each distinct value, in ascending order, the positions that have it.
pub fn equal_positions(values: &Values) -> Vec<Vec<usize>> {
    sorted_order(values).chunk_by(|&a, &b| values.get(a) == values.get(b)).map(<[usize]>::to_vec).collect()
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
pub struct Ruler {
    /// Labels and their positions. Longitudes lie in 0..360.
    marks: Vec<(f64, usize)>,
    is_circular: bool,
    pub step: Option<f64>,
    pub magnitude: f64,
    /// The least distance between two marks, which is 0 where an axis from 0 to 360 has one place twice.
    pub closest: f64,
}

impl Ruler {
    pub fn new(labels: &[f64], is_circular: bool) -> Self {
        let mut marks: Vec<(f64, usize)> =
            labels.iter().copied().zip(0..).filter(|(label, _)| label.is_finite()).collect();
        marks.sort_by(|a, b| a.0.total_cmp(&b.0));
        let step = finest_step(marks.iter().map(|mark| mark.0));
        let magnitude =
            marks.iter().map(|mark| mark.0.abs()).fold(if is_circular { FULL_CIRCLE } else { 0.0 }, f64::max);
        if is_circular {
            marks.iter_mut().for_each(|mark| mark.0 = mark.0.rem_euclid(FULL_CIRCLE));
            marks.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        let closest = marks.windows(2).map(|pair| pair[1].0 - pair[0].0).fold(f64::INFINITY, f64::min);
        Self { marks, is_circular, step, magnitude, closest }
    }

    /// The position of the nearest label and the distance to it. A tie goes to the larger, as in pandas.
    pub fn nearest(&self, wanted: f64) -> Option<(usize, f64)> {
        let wanted = if self.is_circular { wanted.rem_euclid(FULL_CIRCLE) } else { wanted };
        let above = self.marks.partition_point(|mark| mark.0 < wanted);
        let neighbours =
            [above, above.wrapping_sub(1), 0, self.marks.len().wrapping_sub(1)].map(|nth| self.marks.get(nth));
        let distance = |&(label, position): &(f64, usize)| {
            let apart = (label - wanted).abs();
            (position, if self.is_circular { apart.min(FULL_CIRCLE - apart) } else { apart })
        };
        let distances = neighbours.into_iter().flatten().map(distance);
        distances.filter(|found| !found.1.is_nan()).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The positions of the labels from `low` to `high`, ascending.
    pub fn between(&self, low: f64, high: f64) -> Index {
        let from_low = &self.marks[self.marks.partition_point(|mark| mark.0 < low)..];
        Index::distinct(from_low.iter().take_while(|mark| mark.0 <= high).map(|mark| mark.1))
    }
}

/// Times, sorted for lookup.
pub struct Timeline {
    /// Microseconds and their positions.
    pub marks: Vec<(i64, usize)>,
    /// Whether that is the order of the axis too.
    is_as_stored: bool,
    /// The greatest length of which every time is a multiple.
    pub divisor: u64,
}

fn greatest_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_divisor(b, a % b) }
}

impl Timeline {
    fn new(micros: &[i64]) -> Self {
        let mut marks: Vec<(i64, usize)> =
            micros.iter().copied().zip(0..).filter(|mark| mark.0 != NOT_A_TIME).collect();
        marks.sort();
        let is_as_stored = marks.iter().enumerate().all(|(nth, mark)| mark.1 == nth);
        let divisor = marks.iter().fold(0, |divisor, mark| greatest_divisor(mark.0.unsigned_abs(), divisor));
        Self { marks, is_as_stored, divisor }
    }

    /// The positions of the times in `period`, ascending.
    pub fn within(&self, period: Range<i64>) -> Index {
        let [first, end] = [period.start, period.end].map(|time| self.marks.partition_point(|mark| mark.0 < time));
        match self.marks.get(first..end) {
            None | Some([]) => Index::all(0),
            Some(_) if self.is_as_stored => Index::Span(first..end),
            Some(marks) => Index::distinct(marks.iter().map(|mark| mark.1)),
        }
    }
}

#[derive(Default)]
struct Sorted {
    /// On a line, and on a circle.
    rulers: [OnceLock<Result<Ruler>>; 2],
    timeline: OnceLock<Timeline>,
    texts: OnceLock<HashMap<String, usize>>,
    has_repeats: OnceLock<bool>,
}

/// The labels of one axis, and the ways to search them. Each is made when it is first needed, and stays with the axis.
pub struct Lookup<'a> {
    pub labels: Values,
    sorted: &'a Sorted,
}

impl<'a> Lookup<'a> {
    pub fn of(axis: &'a Variable) -> Result<Self> {
        Ok(Self { labels: axis.data.load()?, sorted: axis.data.index() })
    }

    pub fn ruler(&self, is_circular: bool) -> Result<&'a Ruler> {
        let new = || Ok(Ruler::new(&self.labels.to_f64()?, is_circular));
        self.sorted.rulers[usize::from(is_circular)].get_or_init(new).as_ref().map_err(Clone::clone)
    }

    /// The labels must be times.
    pub fn timeline(&self) -> &'a Timeline {
        self.sorted.timeline.get_or_init(|| Timeline::new(self.labels.cells()))
    }

    pub fn texts(&self) -> &'a HashMap<String, usize> {
        self.sorted.texts.get_or_init(|| self.labels.scalars().map(|label| label.to_string()).zip(0..).collect())
    }

    /// Whether any label occurs twice.
    pub fn has_repeats(&self) -> bool {
        let is_repeat = |pair: &[usize]| self.labels.get(pair[0]) == self.labels.get(pair[1]);
        *self.sorted.has_repeats.get_or_init(|| sorted_order(&self.labels).windows(2).any(is_repeat))
    }
}
