//! `pow`, `exp` and `log` for float32, in a form that vectorizes; the C library's go cell by cell.
//!
//! Each is worked in float64 to about 1e-10 and rounded once. Only IEEE operations are used, fused multiply-add
//! among them, so the bits are the same whichever instructions the processor has.

use std::f64::consts::{LN_2, LOG2_E};

use multiversion::multiversion;

const STRETCH: usize = 256;

/// The terms are those of the powers of `x` from 0 up.
#[inline(always)]
fn polynomial<const N: usize>(x: f64, terms: [f64; N]) -> f64 {
    terms[..N - 1].iter().rfold(terms[N - 1], |sum, term| sum.mul_add(x, *term))
}

/// The natural logarithm of a positive, normal, finite number.
#[inline(always)]
fn ln(x: f32) -> f64 {
    const SQRT_HALF: u32 = std::f32::consts::FRAC_1_SQRT_2.to_bits();
    let exponent = x.to_bits().wrapping_sub(SQRT_HALF).cast_signed() >> 23;
    let mantissa = f64::from(f32::from_bits(x.to_bits().wrapping_sub((exponent << 23).cast_unsigned())));
    // ln m = 2 atanh s, and |s| < 0.172.
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let series = polynomial(s * s, [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0, 2.0 / 11.0]);
    s.mul_add(series, f64::from(exponent) * LN_2)
}

#[inline(always)]
fn exponential(x: f64) -> f32 {
    const TERMS: [f64; 9] =
        [1.0, 1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0, 1.0 / 40320.0];
    // Adding this leaves the nearest whole number in the low bits.
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    let x = x.clamp(-120.0, 120.0);
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let rest = (shifted - ROUNDER).mul_add(-LN_2, x);
    let series = polynomial(rest, TERMS);
    (series * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)) as f32
}

/// `fast` on every cell, and `exact` again on those that [`ln`] does not cover.
#[inline(always)]
fn through_ln(cells: &[f32], fast: impl Fn(f64) -> f32, exact: impl Fn(f32) -> f32) -> Vec<f32> {
    let unusual = |x: f32| (x < f32::MIN_POSITIVE) | (x == f32::INFINITY);
    let mut results = Vec::with_capacity(cells.len());
    let mut any_unusual = false;
    // In one loop, each cell's chain of steps is too long for the processor to overlap with the next.
    let mut logarithms = [0.0; STRETCH];
    let mut values = [0.0; STRETCH];
    for cells in cells.chunks(STRETCH) {
        for (logarithm, &x) in logarithms.iter_mut().zip(cells) {
            *logarithm = ln(x);
        }
        for (value, &logarithm) in values.iter_mut().zip(&logarithms[..cells.len()]) {
            *value = fast(logarithm);
        }
        for (value, &x) in values.iter_mut().zip(cells) {
            *value += if x.is_nan() { x } else { -0.0 };
            any_unusual |= unusual(x);
        }
        results.extend_from_slice(&values[..cells.len()]);
    }
    if any_unusual {
        results.iter_mut().zip(cells).filter(|(_, x)| unusual(**x)).for_each(|(result, &x)| *result = exact(x));
    }
    results
}

/// Each cell to the power `exponent`, which is finite and not zero.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw+fma", "x86_64+avx2+fma"))]
pub fn pow(cells: &[f32], exponent: f32) -> Vec<f32> {
    through_ln(cells, |ln| exponential(ln * f64::from(exponent)), |x| x.powf(exponent))
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw+fma", "x86_64+avx2+fma"))]
pub fn log(cells: &[f32]) -> Vec<f32> {
    through_ln(cells, |ln| ln as f32, f32::ln)
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw+fma", "x86_64+avx2+fma"))]
pub fn exp(cells: &[f32]) -> Vec<f32> {
    let mut results = vec![0.0; cells.len()];
    for (result, &x) in results.iter_mut().zip(cells) {
        *result = exponential(x.into());
    }
    results
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_within_an_ulp(cells: &[f32], found: Vec<f32>, exact: impl Fn(f64) -> f64) {
        for (&x, found) in cells.iter().zip(found) {
            let expected = exact(x.into()) as f32;
            let close = found.to_bits().abs_diff(expected.to_bits()) <= 1;
            assert!(close || (found.is_nan() && expected.is_nan()), "{x}: {found}, not {expected}");
        }
    }

    #[test]
    fn every_kind_of_float_agrees_with_the_c_library() {
        let special = [0.0, -0.0, 1.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
        let cells: Vec<f32> = (0..=u32::MAX).step_by(40_009).map(f32::from_bits).chain(special).collect();
        assert_within_an_ulp(&cells, log(&cells), f64::ln);
        assert_within_an_ulp(&cells, exp(&cells), f64::exp);
        for exponent in [0.286f32, -1.5, 3.0, -7.0, 40.0] {
            assert_within_an_ulp(&cells, pow(&cells, exponent), |x| x.powf(exponent.into()));
        }
    }
}
