//! Quantiles, which need all of their values: in memory, or else in several passes.

use super::float::Float;
use crate::array::Values;
use crate::base::Result;

/// Reorders `series`, which is not empty and has no missing value.
pub fn quantile_of<T: Float>(series: &mut [T], share: f64) -> f64 {
    let place = share * (series.len() - 1) as f64;
    let (_, low, above) = series.select_nth_unstable_by(place as usize, T::order);
    let low = low.widen();
    let high = above.iter().copied().min_by(T::order).map_or(low, T::widen);
    between(low, high, place.fract())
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
    shares: &[f64],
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
            places = shares.iter().map(|share| share * (count - 1) as f64).collect();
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
