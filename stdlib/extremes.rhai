//! The generalized extreme value distribution of block maxima, such as each year's wettest day. Its parameters are
//! scipy's: a negative `c` is a heavy tail. For minima, negate the values and the result.

import "quantity" as quantity;

/// Hosking's (1985) estimates from L-moments, as `[c, loc, scale]`. The values ascend.
private fn by_moments(sorted) {
    let n = sorted.len();
    let b1 = 0.0;
    let b2 = 0.0;
    for (x, i) in sorted {
        b1 += x * i / (n * (n - 1));
        b2 += x * i * (i - 1) / (n * (n - 1) * (n - 2));
    }
    let mean = sorted.mean();
    let spread = 2 * b1 - mean;
    let skew = (6 * b2 - 6 * b1 + mean) / spread;
    let z = 2 / (3 + skew) - log(2) / log(3);
    let c = 7.859 * z + 2.9554 * z * z;
    // The secant of that formula takes it the rest of the way.
    for turn in 0..12 {
        c += 7.859 * (2 / (3 + skew) - (1 - 2 ** (-c)) / (1 - 3 ** (-c))) / (1 + abs(c) / 4);
    }
    let scale = spread * c / (gamma(1 + c) * (1 - 2 ** (-c)));
    [c, mean - scale * (1 - gamma(1 + c)) / c, scale]
}

/// The negative logarithm of the likelihood. It is NaN where a value lies outside the distribution.
private fn misfit(values, p) {
    let total = values.len() * log(p[2]);
    for x in values {
        let z = (x - p[1]) / p[2];
        let y = if p[0] == 0 { z } else { -log1p(-p[0] * z) / p[0] };
        total += (1 - p[0]) * y + exp(-y);
    }
    total
}

private fn moved(p, axis, by) { p[axis] += by; p }

private fn gradient(values, p) {
    [0, 1, 2].map(|axis| (misfit(values, moved(p, axis, 1e-5)) - misfit(values, moved(p, axis, -1e-5))) / 2e-5)
}

/// Gauss-Jordan elimination, for three rows that end in their right-hand side.
private fn solved(rows) {
    for pivot in 0..3 {
        for row in 0..3 {
            let factor = if row == pivot { 0.0 } else { rows[row][pivot] / rows[pivot][pivot] };
            for column in 0..4 { rows[row][column] -= factor * rows[pivot][column]; }
        }
    }
    [rows[0][3] / rows[0][0], rows[1][3] / rows[1][1], rows[2][3] / rows[2][2]]
}

/// Newton's method, damped as Levenberg's is. It gives NaN where the likelihood has no peak.
private fn most_likely(values, c) {
    let p = [c, 0.0, 1.0];
    if isnan(misfit(values, p)) { p[0] = 0.0; }
    let damping = 0.01;
    for turn in 0..100 {
        let slope = gradient(values, p);
        if abs(slope[0]) + abs(slope[1]) + abs(slope[2]) < 1e-6 * values.len() { return p; }
        let rows = [];
        for axis in 0..3 {
            let next = gradient(values, moved(p, axis, 1e-4));
            let row = [0, 1, 2].map(|other| (next[other] - slope[other]) / 1e-4);
            row[axis] += damping * values.len();
            row.push(-slope[axis]);
            rows.push(row);
        }
        let step = solved(rows);
        let trial = [p[0] + step[0], p[1] + step[1], p[2] + step[2]];
        if trial[0] < 1 && misfit(values, trial) <= misfit(values, p) {
            p = trial;
            damping /= 10;
        } else {
            damping = max(10 * damping, 0.01);
        }
    }
    [NAN, NAN, NAN]
}

private fn fitted(series, by_likelihood) {
    let values = series.filter(|x| !isnan(x));
    if values.len() < 5 || values.min() == values.max() { return; }
    values.sort();
    let p = by_moments(values);
    if by_likelihood {
        // In these units all three parameters are near 1, so one size of step suits them.
        let best = most_likely(values.map(|x| (x - p[1]) / p[2]), p[0]);
        p = [best[0], p[1] + best[1] * p[2], best[2] * p[2]];
    }
    #{c: p[0], loc: p[1], scale: p[2]}
}

/// A dataset of `c`, `loc` and `scale` for each series. `method` is "ML" for the greatest likelihood, the default, or
/// "PWM" for L-moments, which is steadier in short records. A series with under 5 values, or no best fit, is missing.
/// Also: genextreme.fit fit fevd
/// Example: round(extremes::gev_fit(field([31, 42, 28, 55, 37, 33, 71, 40])).c.item(), 2) => -0.41
fn gev_fit(maxima, method, dim) {
    if method !in ["ML", "PWM"] { throw `the method is "ML" or "PWM", not "${method}"`; }
    let by_likelihood = method == "ML";
    let fit = apply(|series| fitted(series, by_likelihood), quantity::plain(maxima), dim);
    fit.assign(#{loc: quantity::like(fit.loc, maxima), scale: quantity::change_of(fit.scale, maxima)})
}
fn gev_fit(maxima, method) { gev_fit(maxima, method, quantity::main_dim(maxima)) }
fn gev_fit(maxima) { gev_fit(maxima, "ML") }

/// The value that is passed once in `periods` blocks, on average. An array of periods adds the dimension
/// `return_period`. `maxima` may also be what `gev_fit` gave.
/// Also: fa frequency_analysis return_value genextreme.isf
/// Example: round(extremes::return_level(field([31, 42, 28, 55, 37, 33, 71, 40]), 10).item()) => 61.0
fn return_level(maxima, periods) {
    let fit = if type_of(maxima) == "Dataset" { maxima } else { gev_fit(maxima) };
    let is_list = type_of(periods) == "array";
    let period = if is_list { field(periods, #{dims: ["return_period"], coords: #{return_period: periods}}) } else { periods };
    if field(period).min() <= 1 { throw "a return period must be longer than 1"; }
    let gumbel = -log(-log1p(-1 / period));
    let reach = select(fit.c == 0, gumbel, -expm1(-gumbel * fit.c) / fit.c);
    let level = quantity::plain(fit.loc) + quantity::plain(fit.scale) * reach;
    quantity::like(if is_list { level.transpose("return_period") } else { level }, fit.loc).rename("return_level")
}
