//! Special and distribution functions, with the names and arguments of `scipy.special`. Outside its domain each is NaN.

use std::f64::consts::SQRT_2;

use serde::{Deserialize, Serialize};
use statrs::function::{erf, gamma};

use super::unary::Unary;
use crate::array::index::cells;
use crate::array::{DType, Values};
use crate::base::{Result, budget};

/// From this shape on, the gamma distribution is closer to its cube-root normal form than its series can be summed.
const NEARLY_NORMAL_SHAPE: f64 = 1e7;
/// The beta function's continued fraction takes about the root of its smaller parameter.
const MOST_TERMS: usize = 20_000;

type Function = fn([f64; 3]) -> f64;

/// Each name, the number of its arguments, and the function.
#[rustfmt::skip]
const ALL: [(&str, usize, Function); 31] = [
    ("erf", 1, |[x, ..]| libm::erf(x)),
    ("erfc", 1, |[x, ..]| libm::erfc(x)),
    ("erfinv", 1, |[x, ..]| given(x.abs() <= 1.0, || erf::erf_inv(x))),
    ("erfcinv", 1, |[x, ..]| erfcinv(x)),
    ("ndtr", 1, |[x, ..]| ndtr(x)),
    ("ndtri", 1, |[p, ..]| 0.0 - SQRT_2 * erfcinv(2.0 * p)),
    ("expit", 1, |[x, ..]| 1.0 / (1.0 + (-x).exp())),
    ("logit", 1, |[p, ..]| (p / (1.0 - p)).ln()),
    ("gamma", 1, |[x, ..]| libm::tgamma(x)),
    ("gammaln", 1, |[x, ..]| libm::lgamma(x)),
    ("digamma", 1, |[x, ..]| given(x >= 0.0 || x.fract() < 0.0, || gamma::digamma(x))),
    ("beta", 2, |[a, b, _]| [a, b, a + b].map(|x| f64::from(libm::lgamma_r(x).1)).iter().product::<f64>() * betaln(a, b).exp()),
    ("betaln", 2, |[a, b, _]| betaln(a, b)),
    ("gammainc", 2, |[a, x, _]| gamma_tail(a, x, Tail::Lower)),
    ("gammaincc", 2, |[a, x, _]| gamma_tail(a, x, Tail::Upper)),
    ("gammaincinv", 2, |[a, p, _]| place_of(p, Tail::Lower, f64::INFINITY, |x, tail| gamma_tail(a, x, tail))),
    ("gammainccinv", 2, |[a, p, _]| place_of(p, Tail::Upper, f64::INFINITY, |x, tail| gamma_tail(a, x, tail))),
    ("betainc", 3, |[a, b, x]| beta_tail([a, b], [x, 1.0 - x], Tail::Lower)),
    ("betaincc", 3, |[a, b, x]| beta_tail([a, b], [x, 1.0 - x], Tail::Upper)),
    ("betaincinv", 3, |[a, b, p]| place_of(p, Tail::Lower, 1.0, |x, tail| beta_tail([a, b], [x, 1.0 - x], tail))),
    ("stdtr", 2, |[df, t, _]| stdtr(df, t)),
    ("stdtrit", 2, |[df, p, _]| stdtrit(df, p)),
    ("chdtr", 2, |[df, x, _]| gamma_tail(df / 2.0, x / 2.0, Tail::Lower)),
    ("chdtrc", 2, |[df, x, _]| gamma_tail(df / 2.0, x / 2.0, Tail::Upper)),
    ("chdtri", 2, |[df, p, _]| 2.0 * place_of(p, Tail::Upper, f64::INFINITY, |x, tail| gamma_tail(df / 2.0, x, tail))),
    ("fdtr", 3, |[dfn, dfd, x]| f_tail([dfn, dfd], x, Tail::Lower)),
    ("fdtrc", 3, |[dfn, dfd, x]| f_tail([dfn, dfd], x, Tail::Upper)),
    ("fdtri", 3, |[dfn, dfd, p]| place_of(p, Tail::Lower, f64::INFINITY, |x, tail| f_tail([dfn, dfd], x, tail))),
    ("pdtr", 2, |[k, mean, _]| given(k >= 0.0, || gamma_tail(k.floor() + 1.0, mean, Tail::Upper))),
    ("pdtrc", 2, |[k, mean, _]| given(k >= 0.0, || gamma_tail(k.floor() + 1.0, mean, Tail::Lower))),
    ("bdtr", 3, |[k, n, p]| bdtr(k.floor(), n, p)),
];

/// One of those, by its place in the list.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Special(usize);

impl Special {
    pub fn named(name: &str, arity: usize) -> Option<Self> {
        ALL.iter().position(|(own, takes, _)| *own == name && *takes == arity).map(Self)
    }

    /// Arguments beyond its own are not used.
    pub fn of(self, arguments: [f64; 3]) -> f64 {
        let (_, arity, function) = ALL[self.0];
        given(!arguments[..arity].iter().any(|x| x.is_nan()), || function(arguments))
    }

    /// Each operand is of float64, and has `shape` or a single cell.
    pub(super) fn apply(self, operands: &[Values], shape: &[usize]) -> Result<Values> {
        let operands: [&[f64]; 3] = std::array::from_fn(|nth| operands.get(nth).map_or(&[0.0][..], Values::cells));
        let cell = |at: usize| {
            if at.is_multiple_of(1024) {
                budget::checkpoint()?;
            }
            Ok(self.of(operands.map(|all| all[at.min(all.len() - 1)])))
        };
        Ok(Values::new(shape, (0..cells(shape)).map(cell).collect::<Result<_>>()?))
    }

    /// Small probabilities need float64, whatever the operands are.
    pub(super) fn signature(operands: &[DType]) -> Result<(Vec<DType>, DType)> {
        operands.iter().try_for_each(|dtype| Unary::Exp.signature(*dtype).map(drop))?;
        Ok((vec![DType::F64; operands.len()], DType::F64))
    }
}

fn given(is_valid: bool, value: impl FnOnce() -> f64) -> f64 {
    if is_valid { value() } else { f64::NAN }
}

/// A small probability keeps its digits only if it is not taken from 1.
#[derive(Clone, Copy, PartialEq)]
enum Tail {
    Lower,
    Upper,
}

impl Tail {
    fn other(self) -> Self {
        if self == Self::Lower { Self::Upper } else { Self::Lower }
    }
}

fn erfcinv(x: f64) -> f64 {
    given((0.0..=2.0).contains(&x), || erf::erfc_inv(x))
}

fn ndtr(x: f64) -> f64 {
    libm::erfc(-x / SQRT_2) / 2.0
}

fn betaln(a: f64, b: f64) -> f64 {
    let [small, large] = [a.min(b), a.max(b)];
    if small <= 0.0 || large < 1e4 {
        return libm::lgamma(a) + libm::lgamma(b) - libm::lgamma(a + b);
    }
    // Stirling's series for the two large terms, whose leading digits cancel.
    let rest = (1.0 / large - 1.0 / (a + b)) / 12.0;
    libm::lgamma(small) - (large - 0.5) * (small / large).ln_1p() - small * ((a + b).ln() - 1.0) + rest
}

fn gamma_tail(a: f64, x: f64, tail: Tail) -> f64 {
    match tail {
        _ if !(a > 0.0 && a.is_finite() && x >= 0.0) => f64::NAN,
        _ if x == 0.0 || x.is_infinite() => f64::from((x == 0.0) == (tail == Tail::Upper)),
        _ if a > NEARLY_NORMAL_SHAPE => {
            let score = ((x / a).cbrt() - 1.0 + 1.0 / (9.0 * a)) * 3.0 * a.sqrt();
            ndtr(if tail == Tail::Lower { score } else { -score })
        }
        Tail::Lower => gamma::gamma_lr(a, x),
        Tail::Upper => gamma::gamma_ur(a, x),
    }
}

/// `y` is `1 - x`. statrs takes no `y`, and ends its fraction after 140 terms whether or not it has settled.
fn beta_tail([a, b]: [f64; 2], [x, y]: [f64; 2], tail: Tail) -> f64 {
    if !(a > 0.0 && b > 0.0 && x >= 0.0 && y >= 0.0) {
        return f64::NAN;
    }
    let is_below_peak = x * (b + 1.0) <= y * (a + 1.0);
    let ([a, b], [x, y], tail) = if is_below_peak { ([a, b], [x, y], tail) } else { ([b, a], [y, x], tail.other()) };
    let log = |own: f64, other: f64| if other < 0.5 { (-other).ln_1p() } else { own.ln() };
    let lower = (a * log(x, y) + b * log(y, x) - betaln(a, b)).exp() / (a * beta_fraction(a, b, x));
    if tail == Tail::Lower { lower } else { 1.0 - lower }
}

/// 1 + d1 / (1 + d2 / (1 + ...)), by Lentz's method.
fn beta_fraction(a: f64, b: f64, x: f64) -> f64 {
    let away_from_zero = |value: f64| if value == 0.0 { 1e-300 } else { value };
    let [mut value, mut above, mut below] = [1.0, 1.0, 0.0];
    for nth in 1..MOST_TERMS {
        let m = (nth / 2) as f64;
        let numerator = if nth % 2 == 0 { m * (b - m) } else { -(a + m) * (a + b + m) };
        let term = x * numerator / ((a + nth as f64 - 1.0) * (a + nth as f64));
        below = 1.0 / away_from_zero(1.0 + term * below);
        above = away_from_zero(1.0 + term / above);
        value *= above * below;
        if nth % 2 == 1 && (above * below - 1.0).abs() <= f64::EPSILON || value.is_nan() {
            return value;
        }
    }
    f64::NAN
}

/// `part` and the rest, as shares of their sum.
fn shares(part: f64, rest: f64) -> [f64; 2] {
    [1.0 / (1.0 + rest / part), 1.0 / (1.0 + part / rest)]
}

fn f_tail([dfn, dfd]: [f64; 2], x: f64, tail: Tail) -> f64 {
    match dfd {
        _ if x < 0.0 => f64::NAN,
        1e12.. => gamma_tail(dfn / 2.0, dfn * x / 2.0, tail),
        _ => beta_tail([dfn / 2.0, dfd / 2.0], shares(dfn * x, dfd), tail),
    }
}

fn stdtr(df: f64, t: f64) -> f64 {
    let beyond = f_tail([1.0, df], t * t, Tail::Upper) / 2.0;
    if t < 0.0 { beyond } else { 1.0 - beyond }
}

fn stdtrit(df: f64, p: f64) -> f64 {
    let square = place_of(2.0 * p.min(1.0 - p), Tail::Upper, f64::INFINITY, |x, tail| f_tail([1.0, df], x, tail));
    square.sqrt().copysign(p - 0.5)
}

fn bdtr(k: f64, n: f64, p: f64) -> f64 {
    let is_valid = (0.0..=n).contains(&k) && (0.0..=1.0).contains(&p);
    given(is_valid, || if k == n { 1.0 } else { beta_tail([k + 1.0, n - k], [p, 1.0 - p], Tail::Upper) })
}

/// The place from 0 to `end` whose `tail` has the probability `p`. Floats are in the order of their bits, so halving
/// those finds it to the last one.
fn place_of(p: f64, tail: Tail, end: f64, probability: impl Fn(f64, Tail) -> f64) -> f64 {
    let (p, tail) = if p > 0.5 { (1.0 - p, tail.other()) } else { (p, tail) };
    if p < 0.0 || probability(0.5, tail).is_nan() {
        return f64::NAN;
    }
    if p == 0.0 {
        return if tail == Tail::Lower { 0.0 } else { end };
    }
    let [mut low, mut high] = [0, end.to_bits()];
    while high - low > 1 {
        let middle = low.midpoint(high);
        match probability(f64::from_bits(middle), tail) {
            found if found.is_nan() => return found,
            found if (found < p) == (tail == Tail::Lower) => low = middle,
            _ => high = middle,
        }
    }
    f64::from_bits(high)
}
