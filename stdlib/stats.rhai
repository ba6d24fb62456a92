//! Tests, regressions and EOFs, with scipy's names. Each works along `dim`, by default time or the only dimension, skips
//! missing values, and gives a dataset. P-values are two-sided, and take the steps to be independent.

import "quantity" as quantity;

/// `x` as plain float64, and only where `other` has a value too.
private fn beside(x, other) { quantity::plain(x).where(other.notnull()) }

private fn two_sided(t, freedom) { 2 * stdtr(freedom, -abs(t)) }

private fn chance_of_correlation(r, count) { two_sided(r * sqrt((count - 2) / (1 - r * r)), count - 2) }

/// Times as years since the year 0, in years of the calendar's mean length, as in `trend`.
private fn as_numbers(x) {
    if x.dtype != "time" { return x; }
    let first = x.min();
    let days = #{"noleap": 365, "all_leap": 366, "360_day": 360}.get(first.calendar) ?? 365.25;
    let new_year = date_range(`${first.year}-01-01`, 1, #{calendar: first.calendar}).item();
    quantity::labelled(first.year + quantity::plain(x - new_year) / (86400 * days), x.name, "yr")
}

/// The line that predicts `y` from `x`: `slope`, `intercept`, `rvalue`, `pvalue` and the slope's `stderr`. If `x` is of
/// times, the slope is per year and the intercept is at the year 0.
/// Also: regression linslope
/// Example: stats::linregress(field([1, 2, 3]), field([2, 4, 7])).slope.item() => 2.5
fn linregress(x, y, dim) {
    let places = as_numbers(x);
    let a = beside(places, y);
    let b = beside(y, places);
    let count = b.count(dim);
    let r = corr(b, a, dim);
    let slope = cov(b, a, dim) / a.variance(dim, #{ddof: 1});
    let stderr = sqrt((1 - r * r) * b.variance(dim) / a.variance(dim) / (count - 2));
    dataset(#{
        slope: quantity::change_per(slope, y, places),
        intercept: quantity::like(b.mean(dim) - slope * a.mean(dim), y),
        rvalue: r,
        pvalue: chance_of_correlation(r, count),
        stderr: quantity::change_per(stderr, y, places),
    })
}
fn linregress(x, y) { linregress(x, y, quantity::main_dim(y)) }

/// Pearson's correlation as `statistic`, and its `pvalue`.
/// Also: timcor pearson_r_p_value
/// Example: round(stats::pearsonr(field([1, 2, 3, 4]), field([1, 3, 2, 4])).pvalue.item(), 6) => 0.2
fn pearsonr(x, y, dim) {
    let r = corr(y, x, dim);
    dataset(#{statistic: r, pvalue: chance_of_correlation(r, beside(y, x).count(dim))})
}
fn pearsonr(x, y) { pearsonr(x, y, quantity::main_dim(y)) }

/// The same for ranks.
/// Example: stats::spearmanr(field([1, 2, 3]), field([1, 10, 1000])).statistic.item() => 1.0
fn spearmanr(x, y, dim) { pearsonr(beside(x, y).rank(dim), beside(y, x).rank(dim), dim) }
fn spearmanr(x, y) { spearmanr(x, y, quantity::main_dim(y)) }

private fn t_test(difference, variance, freedom) {
    let t = difference / sqrt(variance);
    dataset(#{statistic: t, pvalue: two_sided(t, freedom), df: freedom})
}

/// Whether the mean differs from `expected`: Student's t as `statistic`, `pvalue` and `df`. For pairs, test `a - b`.
/// Also: ttest_rel
/// Example: stats::ttest_1samp(field([1, 3]), 0).statistic.item() => 2.0
fn ttest_1samp(x, expected, dim) {
    let rest = quantity::plain(x.astype("float64") - expected);
    let count = rest.count(dim);
    t_test(rest.mean(dim), rest.variance(dim, #{ddof: 1}) / count, count - 1)
}
fn ttest_1samp(x, expected) { ttest_1samp(x, expected, quantity::main_dim(x)) }

/// Whether two samples, such as two periods, differ in their mean. With `equal_var` false it is Welch's test.
/// Example: round(stats::ttest_ind(field([1, 2, 3]), field([4, 5, 6, 7])).pvalue.item(), 4) => 0.0117
fn ttest_ind(a, b, dim, equal_var) {
    let x = quantity::plain(a);
    let y = quantity::plain(if a.units == () { b } else { quantity::given_in(b, a.units) });
    let m = x.count(dim);
    let n = y.count(dim);
    let difference = x.mean(dim) - y.mean(dim);
    if equal_var {
        let pooled = (m * x.variance(dim) + n * y.variance(dim)) / (m + n - 2);
        return t_test(difference, pooled * (1 / m + 1 / n), m + n - 2);
    }
    let u = x.variance(dim, #{ddof: 1}) / m;
    let v = y.variance(dim, #{ddof: 1}) / n;
    t_test(difference, u + v, (u + v) ** 2 / (u * u / (m - 1) + v * v / (n - 1)))
}
fn ttest_ind(a, b, dim) { ttest_ind(a, b, dim, true) }
fn ttest_ind(a, b) { ttest_ind(a, b, quantity::main_dim(a)) }

private fn kendall(values, places) {
    let count = values.count();
    if count < 3 { return; }
    let slopes = [];
    let score = 0.0;
    let variance = count * (count - 1.0) * (2 * count + 5) / 18;
    for i in 0..values.len() {
        let ties = 0.0;
        for j in i + 1..values.len() {
            let slope = (values[j] - values[i]) / (places[j] - places[i]);
            slopes.push(slope);
            if slope > 0 { score += 1; } else if slope < 0 { score -= 1; } else if slope == 0 { ties += 1; }
        }
        // Over t equal values, these terms add up to Kendall's t (t - 1) (2 t + 5) / 18.
        variance -= ties * (ties + 2) / 3;
    }
    let z = if score == 0 { 0.0 } else { (score - sign(score)) / sqrt(variance) };
    #{s: score, tau: score / (count * (count - 1) / 2), z: z, pvalue: 2 * ndtr(-abs(z)), slope: slopes.median()}
}

/// The Mann-Kendall test for a trend, corrected for ties: the score `s`, `tau`, `z` and `pvalue`, and the Theil-Sen
/// `slope`, which along time is per year. It compares all pairs of steps, so it suits yearly or monthly values.
/// Also: kendalltau theilslopes sen mk_test
/// Example: stats::mann_kendall(field([1, 3, 2, 5])).s.item() => 4.0
fn mann_kendall(x, dim) {
    let places = as_numbers(x[dim]);
    let test = apply(Fn("kendall"), [x.astype("float64"), places], dim);
    test.assign(#{slope: quantity::change_per(test.slope, x, places)})
}
fn mann_kendall(x) { mann_kendall(x, quantity::main_dim(x)) }

/// The leading `modes` of the departures from the mean over time, with cells weighted by `areas`: by default their own,
/// and 1 for equal weights, as for stations. It gives `eofs`, which are weighted maps of length 1; their series `pcs`;
/// each one's `variance_fraction`; and `patterns`, the departures that go with one standard deviation of a series. A
/// cell must have a value at all times or at none.
/// Also: eofs pca eoftime eofspatial
/// Example: round(stats::eof(sample().t2m, 1).variance_fraction.item(), 6) => 1.0
fn eof(x, modes, areas) {
    let time = x.axis("time");
    let space = x.dims.filter(|dim| dim != time);
    let steps = x.sizes[time];
    let values = quantity::plain(x);
    let moments = dataset(#{mean: values.mean(time), variance: values.variance(time), count: values.count(time)}).load();
    let is_used = moments.count == steps;
    if (!is_used & (moments.count > 0)).any() {
        throw "some cells have a value at only some times: fill them first, as with interpolate_na(), or mask them with where()";
    }
    let sizes = quantity::plain(areas).where(is_used);
    let weights = sqrt(sizes / sizes.mean());
    let matrix = ((values - moments.mean) * weights).where(is_used, 0).stack(#{cell: space});
    let found = svd(matrix, modes).load();
    let maps = found.vh.unstack().where(is_used);
    dataset(#{
        eofs: maps,
        pcs: quantity::change_of(found.u * found.s, x),
        variance_fraction: found.s ** 2 / (steps * (moments.variance * weights ** 2).sum()),
        patterns: quantity::change_of(maps / weights * found.s / sqrt(steps - 1), x),
    })
}
fn eof(x, modes) {
    let areas = ();
    try { areas = x.cell_areas(); } catch { throw "these cells have no known areas: for equal weights, use eof(x, modes, 1)"; }
    eof(x, modes, areas)
}
