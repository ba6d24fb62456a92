//! Built-in functions of whole series. They run where a user's own function would, and so share its planning.

mod fit;
mod gaps;

use std::sync::Arc;

use realfft::RealFftPlanner;
use serde::{Deserialize, Serialize};

use crate::array::Values;
use crate::base::{Error, Result, bail};

/// The first input of each is the series. Results start out missing.
#[derive(Clone, Serialize, Deserialize)]
pub enum Routine {
    /// Fills gaps with the value before or after them, for at most `limit` steps.
    Fill { is_forward: bool, limit: usize },
    /// Fills gaps from both sides, by the places in the second input. A gap that is wider than `max_gap` stays.
    Bridge { is_nearest: bool, limit: usize, max_gap: f64 },
    /// From 1. Equal values share the mean of their ranks.
    Rank { as_share: bool },
    /// The items at the positions in the second input. Negative ones count from the end.
    Take,
    /// The values at the places in the third input, where the second has those of the series.
    Interpolate { is_nearest: bool },
    /// A polynomial in the second input: its coefficients from the highest, and the sum of the squared residuals.
    Polyfit { degree: usize },
    /// The residuals of the same.
    Detrend { degree: usize },
    /// The counts between ascending edges, or the sums of the weights in a second input. The last bin holds both its edges.
    Histogram { edges: Arc<[f64]> },
    /// The real and imaginary parts of the Fourier transform.
    Fourier,
    /// The series times a matrix of float64, which has a row for each item.
    Project(Values),
}

/// Takes one series of each input, and the room for each result.
pub type Prepared<'a> = Box<dyn FnMut(&[&[f64]], &mut [&mut [f64]]) -> Result<()> + 'a>;

impl Routine {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Fill { .. } | Self::Bridge { .. } => "fill",
            Self::Rank { .. } => "rank",
            Self::Take => "pick",
            Self::Interpolate { .. } => "interpolate",
            Self::Polyfit { .. } | Self::Detrend { .. } => "fit",
            Self::Histogram { .. } => "histogram",
            Self::Fourier => "rfft",
            Self::Project(_) => "svd",
        }
    }

    /// With what it keeps from one series to the next.
    pub fn prepared(&self) -> Prepared<'_> {
        fn sure<'a>(mut run: impl FnMut(&[&[f64]], &mut [&mut [f64]]) + 'a) -> Prepared<'a> {
            Box::new(move |given, results| {
                run(given, results);
                Ok(())
            })
        }
        let mut pairs = Vec::new();
        let mut fit = fit::Fit::default();
        match *self {
            Self::Fill { is_forward, limit } => sure(move |given, out| gaps::fill(given[0], out[0], is_forward, limit)),
            Self::Bridge { is_nearest, limit, max_gap } => {
                sure(move |given, out| gaps::bridge([given[1], given[0]], out[0], is_nearest, limit, max_gap))
            }
            Self::Rank { as_share } => sure(move |given, out| rank(given[0], out[0], as_share)),
            Self::Take => Box::new(|given, out| take(given[0], given[1], out[0])),
            Self::Interpolate { is_nearest } => sure(move |given, out| {
                gaps::interpolate([given[1], given[0]], given[2], out[0], is_nearest, &mut pairs)
            }),
            Self::Polyfit { degree } => sure(move |given, out| {
                if fit.to(given[1], given[0], degree) {
                    out[0].iter_mut().rev().zip(&fit.coefficients).for_each(|(result, own)| *result = *own);
                    out[1][0] = fit.residuals.iter().map(|residual| residual * residual).sum();
                }
            }),
            Self::Detrend { degree } => sure(move |given, out| {
                if fit.to(given[1], given[0], degree) {
                    fit.used.iter().zip(&fit.residuals).for_each(|(&at, residual)| out[0][at] = *residual);
                }
            }),
            Self::Histogram { ref edges } => sure(move |given, out| count(edges, given[0], given.get(1), out[0])),
            Self::Fourier => fourier(),
            Self::Project(ref matrix) => sure(move |given, out| project(given[0], matrix.cells(), out[0])),
        }
    }
}

fn rank(series: &[f64], ranks: &mut [f64], as_share: bool) {
    let mut sorted: Vec<(f64, usize)> = series.iter().copied().zip(0..).filter(|(x, _)| !x.is_nan()).collect();
    sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let whole = if as_share { sorted.len() as f64 } else { 1.0 };
    let mut below = 0;
    for equal in sorted.chunk_by(|a, b| a.0 == b.0) {
        let rank = below as f64 + (equal.len() + 1) as f64 / 2.0;
        equal.iter().for_each(|&(_, at)| ranks[at] = rank / whole);
        below += equal.len();
    }
}

fn take(series: &[f64], positions: &[f64], results: &mut [f64]) -> Result<()> {
    let len = series.len() as f64;
    for (&at, result) in positions.iter().zip(results).filter(|(at, _)| !at.is_nan()) {
        if at.fract() != 0.0 || !(-len..len).contains(&at) {
            bail!("there is no position {at} among {len}");
        }
        *result = series[at.rem_euclid(len) as usize];
    }
    Ok(())
}

fn count(edges: &[f64], series: &[f64], weights: Option<&&[f64]>, counts: &mut [f64]) {
    counts.fill(0.0);
    let inner = &edges[1..counts.len()];
    let range = edges[0]..=edges[counts.len()];
    for (at, x) in series.iter().enumerate().filter(|(_, x)| range.contains(x)) {
        let weight = weights.map_or(1.0, |weights| weights[at]);
        counts[inner.partition_point(|edge| edge <= x)] += if weight.is_nan() { 0.0 } else { weight };
    }
}

fn fourier<'a>() -> Prepared<'a> {
    let mut planner = RealFftPlanner::new();
    Box::new(move |given, out| {
        if given[0].iter().all(|x| x.is_finite()) {
            let transform = planner.plan_fft_forward(given[0].len());
            let mut spectrum = transform.make_output_vec();
            transform.process(&mut given[0].to_vec(), &mut spectrum).map_err(Error::new)?;
            for (nth, term) in spectrum.iter().enumerate() {
                [out[0][nth], out[1][nth]] = [term.re, term.im];
            }
        }
        Ok(())
    })
}

fn project(series: &[f64], matrix: &[f64], results: &mut [f64]) {
    results.fill(0.0);
    for (x, row) in series.iter().zip(matrix.chunks_exact(results.len())) {
        results.iter_mut().zip(row).for_each(|(sum, weight)| *sum += x * weight);
    }
}
