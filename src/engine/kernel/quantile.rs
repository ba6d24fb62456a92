//! Quantiles, which need all of their values: in memory, or else in several passes.

use serde::{Deserialize, Serialize};

use super::float::Float;
use crate::array::Values;
use crate::base::Result;

const MOST_SELECTED: usize = 4;

/// numpy's ways to place a quantile among sorted values. The first nine are Hyndman and Fan's, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Estimator {
    InvertedCdf,
    AveragedInvertedCdf,
    ClosestObservation,
    /// Linear between plotting positions, which have this alpha and beta.
    Plotted(f64, f64),
    Lower,
    Higher,
    Midpoint,
    Nearest,
}

impl Estimator {
    const LINEAR: Self = Self::Plotted(1.0, 1.0);
    pub const NAMES: [(&str, Self); 13] = [
        ("inverted_cdf", Self::InvertedCdf),
        ("averaged_inverted_cdf", Self::AveragedInvertedCdf),
        ("closest_observation", Self::ClosestObservation),
        ("interpolated_inverted_cdf", Self::Plotted(0.0, 1.0)),
        ("hazen", Self::Plotted(0.5, 0.5)),
        ("weibull", Self::Plotted(0.0, 0.0)),
        ("linear", Self::LINEAR),
        ("median_unbiased", Self::Plotted(1.0 / 3.0, 1.0 / 3.0)),
        ("normal_unbiased", Self::Plotted(0.375, 0.375)),
        ("lower", Self::Lower),
        ("higher", Self::Higher),
        ("midpoint", Self::Midpoint),
        ("nearest", Self::Nearest),
    ];
}

/// Which quantile: the share of values below it, and how it is found.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub share: f64,
    pub estimator: Estimator,
}

impl Share {
    pub const fn linear(share: f64) -> Self {
        Self { share, estimator: Estimator::LINEAR }
    }

    /// Its value among `count` sorted values, of which `ranked` gives one by its position.
    pub fn among(self, count: usize, ranked: impl Fn(usize) -> f64) -> f64 {
        let place = self.place(count);
        between(ranked(place as usize), ranked(place.ceil() as usize), place.fract())
    }

    /// Where it lies among `count` sorted values, counted from 0.
    fn place(self, count: usize) -> f64 {
        let last = (count - 1) as f64;
        let linear = self.share * last;
        let below = self.share * count as f64;
        let place = match self.estimator {
            estimator if estimator == Estimator::LINEAR => linear,
            Estimator::Plotted(alpha, beta) => below + (alpha + self.share * (1.0 - alpha - beta)) - 1.0,
            Estimator::AveragedInvertedCdf if below.fract() == 0.0 => below - 0.5,
            Estimator::InvertedCdf | Estimator::AveragedInvertedCdf => below.ceil() - 1.0,
            Estimator::ClosestObservation => below.round_ties_even() - 1.0,
            Estimator::Lower => linear.floor(),
            Estimator::Higher => linear.ceil(),
            Estimator::Midpoint => linear.floor().midpoint(linear.ceil()),
            Estimator::Nearest => linear.round_ties_even(),
        };
        place.clamp(0.0, last)
    }
}

/// Reorders `series`, which is not empty and has no missing value.
pub fn quantile_of<T: Float>(series: &mut [T], share: Share) -> f64 {
    let place = share.place(series.len());
    let (_, low, above) = series.select_nth_unstable_by(place as usize, T::order);
    let low = low.widen();
    let high = above.iter().copied().min_by(T::order).map_or(low, T::widen);
    between(low, high, place.fract())
}

/// The same for each of `shares`. Past a few, one sort is quicker than selecting each.
pub fn quantiles_of<T: Float>(series: &mut [T], shares: &[Share]) -> impl Iterator<Item = f64> {
    let is_sorted = shares.len() > MOST_SELECTED;
    if is_sorted {
        series.sort_unstable_by(T::order);
    }
    shares.iter().map(move |share| match is_sorted {
        true => share.among(series.len(), |rank| series[rank].widen()),
        false => quantile_of(series, *share),
    })
}

fn between(low: f64, high: f64, share: f64) -> f64 {
    if share == 0.0 || low == high { low } else { low + (high - low) * share }
}

const SIGN: u64 = 1 << 63;
const DIGIT_BITS: u32 = 16;
pub const RADIX_PASSES: usize = (u64::BITS / DIGIT_BITS) as usize;

/// Bits that sort as the numbers do.
#[inline]
pub(super) fn key_of(number: f64) -> u64 {
    if number.is_sign_negative() { !number.to_bits() } else { number.to_bits() | SIGN }
}

#[inline]
pub fn number_of(key: u64) -> f64 {
    f64::from_bits(if key & SIGN == 0 { !key } else { key ^ SIGN })
}

/// For each rank that is sought, the next digit of every value that could still be the one.
pub type Digits = Vec<Vec<u16>>;

/// Turns a block into its [`Digits`].
pub type Sieve<'a> = dyn Fn(&Values) -> Result<Digits> + Sync + 'a;

/// Quantiles by radix selection, in memory that does not depend on the number of values. Each of four calls of `pass`
/// sieves every block, and fixes 16 more bits of the results. They are missing with fewer than `least` values.
pub fn quantiles_in_passes(
    shares: &[Share],
    least: usize,
    pass: impl Fn(&Sieve, &mut dyn FnMut(Digits)) -> Result<()>,
) -> Result<Vec<f64>> {
    // Each quantile lies between the values at two ranks.
    let mut prefixes = vec![0u64; 2 * shares.len()];
    let mut places = Vec::new();
    let mut ranks = Vec::new();
    for shift in (0..RADIX_PASSES as u32).rev().map(|digit| digit * DIGIT_BITS) {
        let sieve = |block: &Values| {
            let numbers = block.to_f64()?;
            let keys = numbers.iter().filter(|number| !number.is_nan()).map(|&number| key_of(number) >> shift);
            let digits =
                |&prefix: &u64| keys.clone().filter(|key| key >> DIGIT_BITS == prefix).map(|key| key as u16).collect();
            Ok(prefixes.iter().map(digits).collect())
        };
        let mut counts = vec![vec![0usize; 1 << DIGIT_BITS]; prefixes.len()];
        pass(&sieve, &mut |found| {
            for (counts, digits) in counts.iter_mut().zip(found) {
                digits.into_iter().for_each(|digit| counts[usize::from(digit)] += 1);
            }
        })?;
        if ranks.is_empty() {
            let count: usize = counts[0].iter().sum();
            if count < least {
                return Ok(vec![f64::NAN; shares.len()]);
            }
            places = shares.iter().map(|share| share.place(count)).collect();
            ranks = places.iter().flat_map(|place| [*place as usize, place.ceil() as usize]).collect();
        }
        for ((counts, rank), prefix) in counts.iter().zip(&mut ranks).zip(&mut prefixes) {
            let mut digit = 0;
            while *rank >= counts[digit] {
                *rank -= counts[digit];
                digit += 1;
            }
            *prefix = *prefix << DIGIT_BITS | digit as u64;
        }
    }
    let result = |(keys, place): (&[u64], f64)| between(number_of(keys[0]), number_of(keys[1]), place.fract());
    Ok(prefixes.chunks(2).zip(places).map(result).collect())
}
