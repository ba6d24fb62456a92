//! `exp` and `log` for float64, in a form that vectorizes. Both are within 2 ulp.
//!
//! A lone number goes through the same loops, so a cell's bits do not depend on the lanes beside it.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use multiversion::multiversion;

/// ln 2, in two parts. The first has so few digits that its product with an exponent is exact.
const LN_2: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
/// Adding this leaves the nearest whole number in the low bits.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
/// Beyond this, a power of two may not be a normal number.
const USUAL: f64 = 700.0;

/// The sum of `x` to the power `n` over `divisors[n]`. Even and odd powers are two chains, which run side by side.
#[inline(always)]
fn series<const N: usize>(x: f64, divisors: [[f64; 2]; N]) -> f64 {
    let square = x * x;
    let [mut even, mut odd] = divisors[N - 1].map(f64::recip);
    for pair in divisors[..N - 1].iter().rev() {
        even = even.mul_add(square, 1.0 / pair[0]);
        odd = odd.mul_add(square, 1.0 / pair[1]);
    }
    odd.mul_add(x, even)
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw+fma", "x86_64+avx2+fma"))]
pub fn exp(results: &mut [f64], values: &[f64]) {
    const FACTORIALS: [[f64; 2]; 6] = [
        [2.0, 6.0],
        [24.0, 120.0],
        [720.0, 5040.0],
        [40320.0, 362880.0],
        [3628800.0, 39916800.0],
        [479001600.0, 6227020800.0],
    ];
    let mut unusual = 0;
    for (result, &x) in results.iter_mut().zip(values) {
        let shifted = x.mul_add(LOG2_E, ROUNDER);
        let twos = shifted - ROUNDER;
        let rest = twos.mul_add(-LN_2[1], twos.mul_add(-LN_2[0], x));
        let less_one = series(rest, FACTORIALS).mul_add(rest * rest, rest);
        let scale = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
        *result = less_one.mul_add(scale, scale);
        unusual |= u64::from(x.abs() > USUAL);
    }
    if unusual != 0 {
        results.iter_mut().zip(values).filter(|(_, x)| x.abs() > USUAL).for_each(|(result, x)| *result = x.exp());
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw+fma", "x86_64+avx2+fma"))]
pub fn log(results: &mut [f64], values: &[f64]) {
    const HALVED_ODDS: [[f64; 2]; 5] = [[1.5, 2.5], [3.5, 4.5], [5.5, 6.5], [7.5, 8.5], [9.5, 10.5]];
    const MANTISSA: u64 = (1 << 52) - 1;
    const LEAST: u64 = FRAC_1_SQRT_2.to_bits();
    let is_tiny = |x: f64| (x > 0.0) & (x < f64::MIN_POSITIVE);
    let mut tiny = 0;
    for (result, &x) in results.iter_mut().zip(values) {
        let moved = x.to_bits().wrapping_add(1f64.to_bits() - LEAST);
        let twos = f64::from_bits(ROUNDER.to_bits() + (moved >> 52)) - (ROUNDER + 1023.0);
        let less_one = f64::from_bits((moved & MANTISSA) + LEAST) - 1.0;
        // ln m = 2 atanh s, and |s| < 0.172.
        let s = less_one / (less_one + 2.0);
        let beyond = series(s * s, HALVED_ODDS).mul_add(s * s, -less_one);
        let usual = twos.mul_add(LN_2[0], less_one + s.mul_add(beyond, twos * LN_2[1]));
        let at_most_zero = if x == 0.0 { f64::NEG_INFINITY } else { f64::NAN };
        let positive = if x == f64::INFINITY { x } else { usual };
        *result = if x > 0.0 { positive } else { at_most_zero };
        tiny |= u64::from(is_tiny(x));
    }
    if tiny != 0 {
        results.iter_mut().zip(values).filter(|(_, x)| is_tiny(**x)).for_each(|(result, x)| *result = x.ln());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_within_two_ulps(ours: fn(&mut [f64], &[f64]), theirs: fn(f64) -> f64) {
        let special = [0.0, -0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 709.7, -745.0];
        let usual = (-100_000..100_000).flat_map(|n| [f64::from(n) * 7.3e-3, 1.0 + f64::from(n) * 9.1e-6]);
        let any = (0..=u64::MAX).step_by(200_000_000_000_031).map(f64::from_bits);
        let values: Vec<f64> = any.chain(usual).chain(special).collect();
        let mut results = vec![0.0; values.len()];
        ours(&mut results, &values);
        for (x, found) in values.into_iter().zip(results) {
            let close = found.to_bits().abs_diff(theirs(x).to_bits()) <= 2;
            assert!(close || found.is_nan() && theirs(x).is_nan(), "{x}: {found}, not {}", theirs(x));
        }
    }

    #[test]
    fn every_kind_of_float_agrees_with_the_c_library() {
        assert_within_two_ulps(exp, f64::exp);
        assert_within_two_ulps(log, f64::ln);
    }
}
