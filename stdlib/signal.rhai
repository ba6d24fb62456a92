//! Spectra and filters along `dim`, by default time or the only dimension. The steps must be even. Frequencies are in
//! cycles per day along time, and otherwise per unit of the coordinate. A filter's periods are counts of steps.

import "quantity" as quantity;

/// It reads no values, and refuses steps that are not even.
private fn frequencies(x, dim) { rfft(x, dim).frequency }

/// Half-overlapping segments, each less its mean and times the `window`.
private fn tapered(series, window) {
    let width = window.len;
    let segments = [];
    for start in range(0, series.len - width + 1, width - floor_divide(width, 2)) {
        let segment = series.extract(start, width);
        let mean = segment.mean();
        segments.push(segment.map(|value, lag| (value - mean) * window[lag]));
    }
    segments
}

/// The one-sided density, averaged over segments that are each as long as `window`.
private fn density(x, dim, window) {
    let width = window.size;
    if width > x.sizes[dim] { throw `a segment of ${width} steps is longer than the ${x.sizes[dim]} along ${dim}`; }
    let all = frequencies(x, dim);
    let rate = all.values()[1] * x.sizes[dim];
    let weights = window.values();
    let segments = apply(|series| tapered(series, weights), quantity::plain(x), dim, #{dim: ["segment", "lag"]});
    let waves = rfft(segments, "lag");
    let cycles = waves.frequency;
    let sides = select((cycles == 0) | (cycles == 0.5), 1, 2);
    let power = (waves.real ** 2 + waves.imag ** 2).mean("segment") * sides / (rate * (window ** 2).sum());
    let labelled = power.assign_coords(#{frequency: quantity::like(cycles * rate, all)});
    quantity::change_per(labelled, quantity::change_of(x, x) ** 2, all).rename("density")
}

private fn lags(from, to) { field(arange(from, to, 1).values(), #{dims: ["lag"]}) }

/// The spectral density of each series less its mean, along `frequency`. One missing value makes it missing.
/// Also: spectrum psd power_spectrum
/// Example: signal::periodogram(field([1, -1, 1, -1])).values() => [0.0, 0.0, 4.0]
fn periodogram(x, dim) { density(x, dim, 1 + 0 * lags(0, x.sizes[dim])) }
fn periodogram(x) { periodogram(x, quantity::main_dim(x)) }

/// A smoother one by Welch's method, from Hann windows of `width` steps that overlap by half. Windows with a gap are
/// left out.
/// Example: signal::welch(field([1, -1, 1, -1, 1, -1]), 4).idxmax() => 0.5
fn welch(x, width, dim) { density(x, dim, 0.5 - 0.5 * cos(2 * PI * lags(0, width) / width)) }
fn welch(x, width) { welch(x, width, quantity::main_dim(x)) }

/// Duchon's (1979) weights, which keep all that is slower than `period`.
private fn lanczos_weights(period, width) {
    if period <= 2 || width % 2 == 0 { throw "a Lanczos filter needs a period above 2 steps, and an odd width"; }
    let reach = floor_divide(width, 2);
    let sinc = |x| select(x == 0, 1.0, sin(PI * x) / (PI * x));
    let lag = lags(-reach, reach + 1);
    let weights = sinc.call(2 * lag / period) * sinc.call(lag / (reach + 1));
    weights / weights.sum()
}

private fn weighted_sums(series, weights) {
    let reach = floor_divide(weights.len, 2);
    let sums = series.map(|value| NAN);
    for step in reach..series.len - reach {
        let sum = 0.0;
        for (weight, lag) in weights { sum += weight * series[step - reach + lag]; }
        sums[step] = sum;
    }
    sums
}

private fn convolved(x, dim, weights) {
    frequencies(x, dim);
    let numbers = weights.values();
    apply(|series| weighted_sums(series, numbers), quantity::plain(x), dim)
}

/// A Lanczos filter of `width` weights, which keeps what is slower than `period`. It is missing within half that width
/// of an end or a missing value.
/// Also: lanczos filwgts_lanczos smooth
/// Example: round(signal::lowpass(field([5, 5, 5]), 10, 3), 9).values() => [NaN, 5.0, NaN]
fn lowpass(x, period, width, dim) { quantity::like(convolved(x, dim, lanczos_weights(period, width)), x) }
fn lowpass(x, period, width) { lowpass(x, period, width, quantity::main_dim(x)) }

/// The same, for what is quicker than `period`.
/// Example: round(signal::highpass(field([5, 5, 5]), 10, 3), 9).max() => 0.0
fn highpass(x, period, width, dim) {
    quantity::change_of(quantity::plain(x) - convolved(x, dim, lanczos_weights(period, width)), x)
}
fn highpass(x, period, width) { highpass(x, period, width, quantity::main_dim(x)) }

/// The same, for what lies between two `periods`, such as `[20, 100]`.
/// Example: round(abs(signal::bandpass(field([5, 5, 5]), [3, 10], 3)), 9).max() => 0.0
fn bandpass(x, periods, width, dim) {
    let weights = lanczos_weights(periods.min(), width) - lanczos_weights(periods.max(), width);
    quantity::change_of(convolved(x, dim, weights), x)
}
fn bandpass(x, periods, width) { bandpass(x, periods, width, quantity::main_dim(x)) }

/// Sections of two poles, and for an odd order one of one, by the bilinear transform. Each is `[b0, b1, b2, a1, a2]`.
private fn sections(period, order, is_low) {
    let k = tan(PI / period);
    let all = [];
    for nth in 0..floor_divide(order, 2) {
        let damping = 2 * k * sin(PI * (2 * nth + 1) / (2 * order));
        let b = if is_low { [k * k, 2 * k * k, k * k] } else { [1, -2, 1] };
        all.push((b + [2 * (k * k - 1), 1 - damping + k * k]).map(|term| term / (1 + damping + k * k)));
    }
    if order % 2 == 1 {
        let b = if is_low { [k, k, 0] } else { [1, -1, 0] };
        all.push((b + [k - 1, 0]).map(|term| term / (1 + k)));
    }
    all
}

/// One pass, from the state that a constant first value would have left. The result runs backward.
private fn swept(series, filter, gain) {
    let start = series[0];
    let x = series.map(|value| value - start);
    for s in filter {
        let near = 0.0;
        let far = 0.0;
        for i in 0..x.len() {
            let y = s[0] * x[i] + near;
            near = s[1] * x[i] - s[3] * y + far;
            far = s[2] * x[i] - s[4] * y;
            x[i] = y;
        }
    }
    x.reverse();
    x.map(|value| value + gain * start)
}

private fn both_ways(series, filter, gain, margin) {
    let longer = [];
    for i in 0..margin { longer.push(2 * series[0] - series[margin - i]); }
    longer += series;
    for i in 0..margin { longer.push(2 * series[-1] - series[-2 - i]); }
    swept(swept(longer, filter, gain), filter, gain).extract(margin, series.len())
}

/// A Butterworth filter that runs forward and back, as scipy's `sosfiltfilt` does. `kind` is "lowpass" or "highpass". It
/// reaches to the ends, and one missing value makes the series missing.
/// Also: butter filtfilt sosfiltfilt
/// Example: round(signal::butterworth(arange(0, 40), 10, 2, "lowpass").values()[20]) => 20.0
fn butterworth(x, period, order, kind, dim) {
    if kind !in ["lowpass", "highpass"] { throw `the kind is "lowpass" or "highpass", not "${kind}"`; }
    let margin = 3 * (order + 1);
    if period <= 2 || order < 1 || x.sizes[dim] <= margin {
        throw `this filter needs a period above 2 steps, an order from 1, and more than ${margin} steps`;
    }
    frequencies(x, dim);
    let filter = sections(period, order, kind == "lowpass");
    let gain = if kind == "lowpass" { 1.0 } else { 0.0 };
    let filtered = apply(|series| both_ways(series, filter, gain, margin), quantity::plain(x), dim);
    if kind == "lowpass" { quantity::like(filtered, x) } else { quantity::change_of(filtered, x) }
}
fn butterworth(x, period, order, kind) { butterworth(x, period, order, kind, quantity::main_dim(x)) }
