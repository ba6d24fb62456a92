//! Values where a series has none: in its gaps, and between its places.

pub fn fill(series: &[f64], results: &mut [f64], is_forward: bool, limit: usize) {
    let mut known = (0, f64::NAN);
    for step in 0..series.len() {
        let at = if is_forward { step } else { series.len() - 1 - step };
        if !series[at].is_nan() {
            known = (step, series[at]);
        }
        if step - known.0 <= limit {
            results[at] = known.1;
        }
    }
}

/// The value at `place`, from a place and a value on each side. Halfway, the nearest is the lower.
fn between(low: (f64, f64), high: (f64, f64), place: f64, is_nearest: bool) -> f64 {
    match (place - low.0) / (high.0 - low.0) {
        share if is_nearest && share <= 0.5 => low.1,
        _ if is_nearest => high.1,
        share => low.1 + (high.1 - low.1) * share,
    }
}

/// As in xarray, the first `limit` steps of a longer gap are filled, and its width is from one known place to the next.
pub fn bridge([places, series]: [&[f64]; 2], results: &mut [f64], is_nearest: bool, limit: usize, max_gap: f64) {
    results.copy_from_slice(series);
    let known = || (0..series.len()).filter(|&at| !series[at].is_nan());
    for (before, after) in known().zip(known().skip(1)) {
        let [low, high] = [before, after].map(|at| (places[at], series[at]));
        if (high.0 - low.0).abs() <= max_gap {
            (before + 1..after).take(limit).for_each(|at| results[at] = between(low, high, places[at], is_nearest));
        }
    }
}

/// Items without a place are left out. Beyond the others a result stays missing.
pub fn interpolate(
    [places, series]: [&[f64]; 2],
    wanted: &[f64],
    results: &mut [f64],
    is_nearest: bool,
    pairs: &mut Vec<(f64, f64)>,
) {
    pairs.clear();
    pairs.extend(places.iter().copied().zip(series.iter().copied()).filter(|(place, _)| place.is_finite()));
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (&place, result) in wanted.iter().zip(results) {
        let above = pairs.partition_point(|pair| pair.0 < place);
        *result = match (pairs.get(above.wrapping_sub(1)), pairs.get(above)) {
            (_, Some(high)) if high.0 == place => high.1,
            (Some(low), Some(high)) => between(*low, *high, place, is_nearest),
            _ => f64::NAN,
        };
    }
}
