//! Reduced grids: rows along parallels, each with its own number of evenly spaced points.

use super::centres::Centres;
use crate::base::{Result, budget};
use crate::field::model::axis::{is_ordered, turned};
use crate::field::model::edges::{Line, Span, from_labels};

/// Finding the latitudes takes the square of this. ECMWF's finest experiment has 8,000.
pub const MOST_GAUSSIAN: usize = 10_000;

/// The roots of Legendre's polynomial of degree `2 * half` as latitudes from north to south, each with its weight.
pub fn gaussian_rows(half: usize) -> Result<Vec<(f64, f64)>> {
    let degree = (2 * half) as f64;
    let mut north = Vec::new();
    for nth in 0..half {
        budget::checkpoint()?;
        let mut sine = (std::f64::consts::PI * (nth as f64 + 0.75) / (degree + 0.5)).cos();
        let mut slope = 0.0;
        for _ in 0..10 {
            let (mut lower, mut value) = (1.0, sine);
            for order in (2..=2 * half).map(|order| order as f64) {
                (lower, value) = (value, ((2.0 * order - 1.0) * sine * value - (order - 1.0) * lower) / order);
            }
            slope = degree * (lower - sine * value) / (1.0 - sine * sine);
            let change = value * (1.0 - sine * sine) / (degree * (lower - sine * value));
            sine -= change;
            if change.abs() < 1e-14 {
                break;
            }
        }
        north.push((sine.asin().to_degrees(), 2.0 / ((1.0 - sine * sine) * slope * slope)));
    }
    Ok(north.iter().copied().chain(north.iter().rev().map(|(latitude, weight)| (-latitude, *weight))).collect())
}

/// The share of the globe, out of 2, that each row has by the rule of a Gaussian or a HEALPix grid.
fn weights_of(rows: &[&[[f64; 2]]]) -> Option<Vec<f64>> {
    let count: usize = rows.iter().map(|row| row.len()).sum();
    if rows[0].len() == 4 && 4 * count == 3 * (rows.len() + 1).pow(2) && rows[0][0][0].abs() > 40.0 {
        return Some(rows.iter().map(|row| 2.0 * row.len() as f64 / count as f64).collect());
    }
    let gaussian = gaussian_rows(Some(rows.len() / 2).filter(|half| *half <= MOST_GAUSSIAN)?).ok()?;
    let fits = gaussian.iter().zip(rows).all(|((latitude, _), row)| (latitude.abs() - row[0][0].abs()).abs() < 2e-3);
    (fits && gaussian.len() == rows.len()).then(|| gaussian.into_iter().map(|(_, weight)| weight).collect())
}

/// The sines of the southern and the northern edge of each row.
fn bands(rows: &[&[[f64; 2]]]) -> Option<Vec<Span>> {
    let latitudes = Some(Vec::from_iter(rows.iter().map(|row| row[0][0]))).filter(|all| is_ordered(all))?;
    let Some(weights) = weights_of(rows) else {
        let sines = |(south, north): Span| (south.to_radians().sin(), north.to_radians().sin());
        return Some(from_labels(&latitudes, Line::Meridian)?.into_iter().map(sines).collect());
    };
    let pole = latitudes[0].signum();
    let band = |edge: &mut f64, weight: f64| {
        let before = std::mem::replace(edge, (*edge - pole * weight).clamp(-1.0, 1.0));
        Some((before.min(*edge), before.max(*edge)))
    };
    Some(weights.into_iter().scan(pole, band).collect())
}

impl Centres {
    /// For each cell of a reduced grid, the spots of its south-western and its north-eastern corner.
    pub fn boxes_in_rows(&self) -> Option<Vec<[f64; 4]>> {
        let rows: Vec<&[[f64; 2]]> = self.places.chunk_by(|a, b| a[0] == b[0]).collect();
        let step_of = |row: &&[[f64; 2]]| {
            let steps = || row.windows(2).map(|pair| turned(pair[1][1] - pair[0][1]));
            let step = steps().sum::<f64>() / (row.len() - 1) as f64;
            let is_even = row.len() > 2 && step != 0.0 && steps().all(|own| (own - step).abs() <= 0.03 * step.abs());
            is_even.then_some(step.abs())
        };
        let steps =
            rows.iter().map(step_of).collect::<Option<Vec<f64>>>().filter(|all| all.len() > 2 && !self.is_map)?;
        let each = rows.iter().zip(steps).zip(bands(&rows)?).flat_map(|((row, step), (south, north))| {
            row.iter().map(move |[_, east]| [east - step / 2.0, south, east + step / 2.0, north])
        });
        Some(each.collect())
    }
}
