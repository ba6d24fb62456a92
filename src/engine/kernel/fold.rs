//! The state of each statistic: how it takes a cell, merges with another, and gives its result.
//!
//! Fields, groups, windows, zones and events all use these. A state is a few float64 numbers, so it can be stored and
//! sent as any array is.

use bytemuck::Pod;

use super::quantile::quantile_of;
use super::reduction::Reduction;

pub trait Fold {
    type State: Pod + Send;

    const EMPTY: Self::State;
    /// Whether a cell comes with a second number: a weight, a place, or another variable.
    const IS_PAIRED: bool = false;
    /// Whether the cells must come in their order.
    const IS_ORDERED: bool = false;

    /// The state after one more cell, which may be missing.
    fn add(state: Self::State, value: f64, second: f64) -> Self::State;

    /// The state of the cells of both.
    fn merge(earlier: Self::State, later: Self::State) -> Self::State;

    /// The cells that were not missing. With weights, it tells only whether there was one.
    fn count(state: Self::State) -> f64;

    /// The result of `reduction`, which is one of those that use this state.
    fn finish(state: Self::State, reduction: Reduction) -> f64;
}

/// Evaluates `$body` with `$F` as the [`Fold`] of a reduction. A quantile has none.
macro_rules! with_fold {
    ($reduction:expr, $F:ident => $body:expr) => {{
        use $crate::kernel::Reduction::*;
        use $crate::kernel::fold;
        macro_rules! using {
            ($fold:ty) => {{
                type $F = $fold;
                $body
            }};
        }
        match $reduction {
            Sum | Mean | Count => using!(fold::Total),
            Product => using!(fold::Factors),
            Any | All => using!(fold::Truths),
            Min => using!(fold::Extreme<false>),
            Max => using!(fold::Extreme<true>),
            Variance { .. } | Std { .. } => using!(fold::Moments<false>),
            First | Last => using!(fold::Ends),
            LongestRun => using!(fold::Runs),
            WeightedSum | WeightedMean | Weight => using!(fold::WeightedTotal),
            WeightedVariance | WeightedStd => using!(fold::Moments<true>),
            PlaceOfMin => using!(fold::Peak<false>),
            PlaceOfMax => using!(fold::Peak<true>),
            Slope | Correlation | Covariance { .. } => using!(fold::CoMoments),
            Quantile(_) => unreachable!("a quantile needs all of its values"),
        }
    }};
}
pub(crate) use with_fold;

/// The result of a state, or NaN if it has fewer than `least` values.
#[inline(always)]
pub fn result_of<F: Fold>(state: F::State, reduction: Reduction, least: f64) -> f64 {
    if F::count(state) >= least { F::finish(state, reduction) } else { f64::NAN }
}

impl Reduction {
    /// The statistic of some numbers. It is NaN if all are missing.
    #[inline]
    pub fn of(self, values: impl Iterator<Item = f64>) -> f64 {
        let Self::Quantile(share) = self else { return self.of_pairs(values.map(|value| (value, 1.0))) };
        let mut present: Vec<f64> = values.filter(|value| !value.is_nan()).collect();
        if present.is_empty() { f64::NAN } else { quantile_of(&mut present, share) }
    }

    /// The same, for a statistic that takes a second number with each.
    #[inline]
    pub fn of_pairs(self, pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
        with_fold!(self, F => result_of::<F>(fold_pairs::<F>(pairs), self, 1.0))
    }
}

pub fn fold_pairs<F: Fold>(pairs: impl Iterator<Item = (f64, f64)>) -> F::State {
    pairs.fold(F::EMPTY, |state, (value, second)| F::add(state, value, second))
}

/// `present` unless `value` is missing. It has no branch, so that loops over cells vectorize.
#[inline(always)]
fn unless_missing(value: f64, present: f64, missing: f64) -> f64 {
    if value.is_nan() { missing } else { present }
}

/// Implements a state of one running value and a count.
macro_rules! running {
    ($start:expr, |$value:ident| $term:expr, |$a:ident, $b:ident| $combine:expr) => {
        type State = [f64; 2];

        const EMPTY: [f64; 2] = [$start, 0.0];

        #[inline(always)]
        fn add(state: [f64; 2], $value: f64, _: f64) -> [f64; 2] {
            Self::merge(state, [unless_missing($value, $term, $start), unless_missing($value, 1.0, 0.0)])
        }

        #[inline(always)]
        fn merge([$a, earlier]: [f64; 2], [$b, later]: [f64; 2]) -> [f64; 2] {
            [$combine, earlier + later]
        }

        #[inline(always)]
        fn count([_, count]: [f64; 2]) -> f64 {
            count
        }
    };
}

pub struct Total;

impl Fold for Total {
    running!(0.0, |value| value, |a, b| a + b);

    #[inline(always)]
    fn finish([sum, count]: [f64; 2], reduction: Reduction) -> f64 {
        match reduction {
            Reduction::Sum => sum,
            Reduction::Mean => sum / count,
            _ => count,
        }
    }
}

pub struct Factors;

impl Fold for Factors {
    running!(1.0, |value| value, |a, b| a * b);

    fn finish([product, _]: [f64; 2], _: Reduction) -> f64 {
        product
    }
}

pub struct Truths;

impl Fold for Truths {
    running!(0.0, |value| f64::from(value != 0.0), |a, b| a + b);

    fn finish([true_ones, count]: [f64; 2], reduction: Reduction) -> f64 {
        f64::from(if reduction == Reduction::Any { true_ones > 0.0 } else { true_ones == count })
    }
}

/// What every value equals or beats.
const fn worst(is_max: bool) -> f64 {
    if is_max { f64::NEG_INFINITY } else { f64::INFINITY }
}

#[inline(always)]
fn beats<const MAX: bool>(value: f64, best: f64) -> bool {
    if MAX { value > best } else { value < best }
}

pub struct Extreme<const MAX: bool>;

impl<const MAX: bool> Fold for Extreme<MAX> {
    running!(worst(MAX), |value| value, |a, b| if beats::<MAX>(b, a) { b } else { a });

    #[inline(always)]
    fn finish([best, _]: [f64; 2], _: Reduction) -> f64 {
        best
    }
}

/// The extreme, and its place. With no value yet, the place is infinite.
pub struct Peak<const MAX: bool>;

impl<const MAX: bool> Fold for Peak<MAX> {
    type State = [f64; 2];

    const EMPTY: [f64; 2] = [worst(MAX), f64::INFINITY];
    const IS_PAIRED: bool = true;

    #[inline(always)]
    fn add(state: [f64; 2], value: f64, place: f64) -> [f64; 2] {
        Self::merge(state, [unless_missing(place, value, f64::NAN), place])
    }

    #[inline(always)]
    fn merge([best, best_place]: [f64; 2], [value, place]: [f64; 2]) -> [f64; 2] {
        let wins = beats::<MAX>(value, best) | (value == best) & (place < best_place);
        if wins { [value, place] } else { [best, best_place] }
    }

    fn count([_, place]: [f64; 2]) -> f64 {
        f64::from(place.is_finite())
    }

    fn finish([_, place]: [f64; 2], _: Reduction) -> f64 {
        place
    }
}

/// The first value, the last, and the count.
pub struct Ends;

impl Fold for Ends {
    type State = [f64; 3];

    const EMPTY: [f64; 3] = [f64::NAN, f64::NAN, 0.0];
    const IS_ORDERED: bool = true;

    #[inline(always)]
    fn add(state: [f64; 3], value: f64, _: f64) -> [f64; 3] {
        Self::merge(state, [value, value, unless_missing(value, 1.0, 0.0)])
    }

    #[inline(always)]
    fn merge([first, last, count]: [f64; 3], [next_first, next_last, more]: [f64; 3]) -> [f64; 3] {
        [unless_missing(first, first, next_first), unless_missing(next_last, next_last, last), count + more]
    }

    fn count([.., count]: [f64; 3]) -> f64 {
        count
    }

    fn finish([first, last, _]: [f64; 3], reduction: Reduction) -> f64 {
        if reduction == Reduction::First { first } else { last }
    }
}

/// The run at the start, which is infinite until something ends it; the run at the end; the longest; and the count.
pub struct Runs;

impl Fold for Runs {
    type State = [f64; 4];

    const EMPTY: [f64; 4] = [f64::INFINITY, 0.0, 0.0, 0.0];
    const IS_ORDERED: bool = true;

    #[inline(always)]
    fn add([lead, tail, longest, count]: [f64; 4], value: f64, _: f64) -> [f64; 4] {
        let goes_on = value.abs() > 0.0;
        let lead = if !goes_on & (lead == f64::INFINITY) { tail } else { lead };
        let tail = if goes_on { tail + 1.0 } else { 0.0 };
        let longest = if tail > longest { tail } else { longest };
        [lead, tail, longest, count + unless_missing(value, 1.0, 0.0)]
    }

    fn merge([lead, tail, longest, count]: [f64; 4], [next_lead, next_tail, next_longest, more]: [f64; 4]) -> [f64; 4] {
        let next_is_unbroken = next_lead == f64::INFINITY;
        let across = tail + if next_is_unbroken { next_tail } else { next_lead };
        let lead = if lead == f64::INFINITY { tail + next_lead } else { lead };
        let tail = if next_is_unbroken { across } else { next_tail };
        [lead, tail, longest.max(next_longest).max(across), count + more]
    }

    fn count([.., count]: [f64; 4]) -> f64 {
        count
    }

    fn finish([_, _, longest, _]: [f64; 4], _: Reduction) -> f64 {
        longest
    }
}

/// The sum of products, the sum of weights, and the count.
pub struct WeightedTotal;

impl Fold for WeightedTotal {
    type State = [f64; 3];

    const EMPTY: [f64; 3] = [0.0; 3];
    const IS_PAIRED: bool = true;

    #[inline(always)]
    fn add(state: [f64; 3], value: f64, weight: f64) -> [f64; 3] {
        let term = value * weight;
        Self::merge(state, [term, weight, 1.0].map(|present| unless_missing(term, present, 0.0)))
    }

    #[inline(always)]
    fn merge(earlier: [f64; 3], later: [f64; 3]) -> [f64; 3] {
        std::array::from_fn(|nth| earlier[nth] + later[nth])
    }

    fn count([.., count]: [f64; 3]) -> f64 {
        count
    }

    fn finish([sum, weight, _]: [f64; 3], reduction: Reduction) -> f64 {
        match reduction {
            Reduction::WeightedSum => sum,
            Reduction::Weight => weight,
            _ if weight == 0.0 => f64::NAN,
            _ => sum / weight,
        }
    }
}

/// The weight, the first value, the mean less that value, and the squared deviations. They merge as Chan gives it. The
/// first value takes the leading digits, so a large mean costs a small spread none of its own.
pub struct Moments<const WEIGHTED: bool>;

impl<const WEIGHTED: bool> Fold for Moments<WEIGHTED> {
    type State = [f64; 4];

    const EMPTY: [f64; 4] = [0.0; 4];
    const IS_PAIRED: bool = WEIGHTED;

    #[inline(always)]
    fn add(state: [f64; 4], value: f64, weight: f64) -> [f64; 4] {
        let weight = if WEIGHTED { weight } else { 1.0 };
        Self::merge(state, [unless_missing(value * weight, weight, 0.0), value, 0.0, 0.0])
    }

    #[inline(always)]
    fn merge(earlier: [f64; 4], later: [f64; 4]) -> [f64; 4] {
        let [weight, origin, mean, squares] = earlier;
        let [next_weight, next_origin, next_mean, next_squares] = later;
        let origin = if weight == 0.0 { next_origin } else { origin };
        let share = next_weight / (weight + next_weight);
        let step = (next_origin - origin) + (next_mean - mean);
        let squares = squares + next_squares + step * weight * step * share;
        if next_weight == 0.0 { earlier } else { [weight + next_weight, origin, mean + step * share, squares] }
    }

    fn count([weight, ..]: [f64; 4]) -> f64 {
        if WEIGHTED { f64::from(weight != 0.0) } else { weight }
    }

    #[inline(always)]
    fn finish([weight, .., squares]: [f64; 4], reduction: Reduction) -> f64 {
        let sampled = |ddof: f64| if weight > ddof { squares / (weight - ddof) } else { f64::NAN };
        match reduction {
            Reduction::Variance { ddof } => sampled(ddof),
            Reduction::Std { ddof } => sampled(ddof).sqrt(),
            Reduction::WeightedStd => (squares / weight).sqrt(),
            _ => squares / weight,
        }
    }
}

/// The count; for y and then x, the first value and the mean less that; and the sums of products of deviations: yy, xx
/// and xy. The first operand is y.
pub struct CoMoments;

impl Fold for CoMoments {
    type State = [f64; 8];

    const EMPTY: [f64; 8] = [0.0; 8];
    const IS_PAIRED: bool = true;

    #[inline(always)]
    fn add(state: [f64; 8], y: f64, x: f64) -> [f64; 8] {
        Self::merge(state, [f64::from(!y.is_nan() & !x.is_nan()), y, 0.0, x, 0.0, 0.0, 0.0, 0.0])
    }

    #[inline(always)]
    fn merge(earlier: [f64; 8], later: [f64; 8]) -> [f64; 8] {
        let [count, y_origin, y, x_origin, x, yy, xx, xy] = earlier;
        let [more, next_y_origin, next_y, next_x_origin, next_x, next_yy, next_xx, next_xy] = later;
        let y_origin = if count == 0.0 { next_y_origin } else { y_origin };
        let x_origin = if count == 0.0 { next_x_origin } else { x_origin };
        let dy = (next_y_origin - y_origin) + (next_y - y);
        let dx = (next_x_origin - x_origin) + (next_x - x);
        let share = more / (count + more);
        let pairs = count * share;
        let merged = [
            count + more,
            y_origin,
            y + dy * share,
            x_origin,
            x + dx * share,
            yy + next_yy + dy * pairs * dy,
            xx + next_xx + dx * pairs * dx,
            xy + next_xy + dx * pairs * dy,
        ];
        if more == 0.0 { earlier } else { merged }
    }

    fn count([count, ..]: [f64; 8]) -> f64 {
        count
    }

    fn finish([count, .., yy, xx, xy]: [f64; 8], reduction: Reduction) -> f64 {
        match reduction {
            Reduction::Slope => xy / xx,
            Reduction::Covariance { ddof } if count > ddof => xy / (count - ddof),
            Reduction::Covariance { .. } => f64::NAN,
            _ => (xy / (xx * yy).sqrt()).clamp(-1.0, 1.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_gives_the_same_result_wherever_it_is_cut() {
        use Reduction::*;
        let values = [2.0, 5.0, f64::NAN, 1.0, 5.0, 3.0, 0.0, 4.0];
        let pairs: Vec<(f64, f64)> = values.into_iter().zip((1..).map(f64::from)).collect();
        let expected = [
            (Sum, 20.0),
            (Count, 7.0),
            (Product, 0.0),
            (All, 0.0),
            (Min, 0.0),
            (Variance { ddof: 1.0 }, 80.0 / 21.0),
            (First, 2.0),
            (Last, 4.0),
            (LongestRun, 3.0),
            (WeightedMean, 91.0 / 33.0),
            (WeightedVariance, 365.0 / 33.0 - (91.0f64 / 33.0).powi(2)),
            (PlaceOfMax, 2.0),
            (Covariance { ddof: 1.0 }, -23.0 / 42.0),
            (Slope, -23.0 / 276.0),
            (Correlation, -23.0 / (276.0f64 * 160.0).sqrt()),
        ];
        for (reduction, expected) in expected {
            for cut in 0..=pairs.len() {
                let found = with_fold!(reduction, F => {
                    let [earlier, later] = [&pairs[..cut], &pairs[cut..]].map(|part| fold_pairs::<F>(part.iter().copied()));
                    result_of::<F>(F::merge(earlier, later), reduction, 1.0)
                });
                assert!((found - expected).abs() < 1e-12, "{reduction:?}, cut at {cut}: {found}, not {expected}");
            }
        }
    }

    #[test]
    fn spreads_and_slopes_keep_their_digits_beside_a_large_mean() {
        // The means of the first few are no floats beside 1e12.
        let small = [0.0, 1.0, 3.0, 2.0, 7.0, 4.0, 11.0].map(|count| count / 1024.0);
        for reduction in
            [Reduction::Std { ddof: 1.0 }, Reduction::WeightedStd, Reduction::Slope, Reduction::Correlation]
        {
            let beside =
                |mean: f64| reduction.of_pairs(small.iter().zip(1..).map(|(value, x)| (mean + value, x.into())));
            assert!((beside(1e12) / beside(0.0) - 1.0).abs() < 1e-14, "{reduction:?}");
        }
    }
}
