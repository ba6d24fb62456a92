//! Marine heatwaves in daily temperatures, after Hobday and others (2016), with their categories of 2018. A heatwave is
//! at least `min_duration` days, 5, above the percentile `per`, 90, for the time of year; two that are at most
//! `max_gap` days apart, 2, are one, unless a day between is missing. The percentile and the mean are of a `window` of
//! 11 days in `base`, such as `slice("1983", "2012")` or else the whole record, and are smoothed over `smoothing` days,
//! 31. Those five are the `options`. Intensities are in kelvins above the mean. A field without units is in kelvins or
//! degrees Celsius.

import "percentiles" as percentiles;
import "quantity" as quantity;

const LEAP_DAY = 60;

private fn rule_of(options) {
    let defaults = #{per: 90, window: 11, smoothing: 31, min_duration: 5, max_gap: 2};
    let rule = percentiles::with_defaults(options, defaults);
    for key in ["smoothing", "min_duration", "max_gap"] {
        if type_of(rule[key]) != "i64" || rule[key] < 0 { throw `${key} must be a number of days, not ${rule[key]}`; }
    }
    if rule.smoothing % 2 == 0 { throw `smoothing must be an odd number of days, not ${rule.smoothing}`; }
    if !(rule.per > 50 && rule.per <= 100) { throw `per must be above 50 and at most 100, not ${rule.per}`; }
    rule
}

private fn daily_water(sst) {
    let x = sst.astype("float64");
    percentiles::daily_steps(if x.units == "K" { x } else { quantity::given_in(x, "degC") })
}

/// An intensity is a difference, so converting its units must add no offset.
private fn as_result(x, name, units) {
    let x = quantity::labelled(x, name, units);
    if units == "K" { x.assign_attrs(#{units_metadata: "temperature: difference"}) } else { x }
}

private fn year_length(dates) {
    switch dates.calendar { "360_day" => 360, "noleap" | "365_day" => 365, _ => 366 }
}

/// Each step's day of the year. Where there are leap years, all years count as one, so that a date keeps its number.
private fn day_numbers(x) {
    let dates = x[x.axis("time")];
    let days = dates.dayofyear.astype("int64");
    if year_length(dates) < 366 { return days.rename("day"); }
    let days_before = [0, 31, 60, 91, 121, 152, 182, 213, 244, 274, 305, 335];
    apply(|date| days_before[date.month - 1] + date.day, dates).rename("day")
}

/// A running mean round the year. 29 February has too few values of its own, and takes the mean of its neighbours.
private fn smoothed(days, width) {
    if days.len == 366 { days[LEAP_DAY - 1] = (days[LEAP_DAY - 2] + days[LEAP_DAY]) / 2; }
    let half = floor_divide(width, 2);
    let means = [];
    for day in 0..days.len {
        // A sum of differences keeps a constant exact, so that rounding makes no heatwave under sea ice.
        let sum = 0.0;
        for near in day - half..=day + half { sum += days[near % days.len] - days[day]; }
        means.push(days[day] + sum / width);
    }
    means
}

private fn seasonal(series, pools, rule) {
    let means = [];
    let limits = [];
    for pool in pools {
        let values = pool.map(|step| series[step]);
        means.push(values.mean());
        limits.push(values.quantile(rule.per / 100));
    }
    #{mean: smoothed(means, rule.smoothing), threshold: smoothed(limits, rule.smoothing)}
}

/// A dataset of the smoothed `mean` and `threshold` along `day`. Where there are leap years, 1 March is always day 61.
/// Example: heatwaves::seasonal_cycle(date_range("2001-01-01", 730).year).mean.sel(#{day: 100}).item() => 2001.5
fn seasonal_cycle(sst, base, options) {
    let rule = rule_of(options);
    let reference = percentiles::base_period(daily_water(sst), base);
    let time = reference.axis("time");
    let last = year_length(reference[time]);
    if reference.sizes[time] < min(last, 365) { throw "the base period of heatwaves must be a year or more"; }
    let pools = percentiles::pools_of(day_numbers(reference).values(), last, rule.window);
    let found = apply(|series| seasonal(series, pools, rule), reference, time, #{dim: "day"});
    let units = reference.units;
    found.assign_coords(#{day: arange(1, last + 1)}).map(|x| x.assign_attrs(#{units: units}))
}
fn seasonal_cycle(sst, base) { seasonal_cycle(sst, base, #{}) }
fn seasonal_cycle(sst) { seasonal_cycle(sst, ()) }

/// 1 on the days of a heatwave, from each day's excess over the threshold. No heatwave reaches across a missing day.
private fn in_heatwave(excess, rule) {
    let flags = [];
    let run = 0;
    // The days since the last one of a heatwave.
    let since = INF;
    for (value, day) in excess {
        flags.push(if value.isnull() { NAN } else { 0.0 });
        run = if value > 0 { run + 1 } else { 0 };
        since = if value.isnull() { INF } else { since + 1 };
        if run > 0 && run >= rule.min_duration {
            let fresh = if since - run <= rule.max_gap { since.to_int() } else { run };
            for back in 0..fresh { flags[day - back] = 1.0; }
            since = 0.0;
        }
    }
    flags
}

/// A dataset by day. `heatwave` is 1 within one and otherwise 0, and `intensity` is missing outside. `category` is 1 to
/// 4 for moderate, strong, severe and extreme: how many times the threshold's distance from the mean the day has
/// reached. It is 0 outside, and on a day of a gap that is not above the threshold.
/// Also: marineHeatWaves heatwaveR mhw
/// Example: heatwaves::detect(date_range("2001-01-01", 730).year, "2001").heatwave.sum() => 365.0
fn detect(sst, base, options) {
    let rule = rule_of(options);
    let x = daily_water(sst);
    let normal = seasonal_cycle(x, base, options);
    let by_day = x.groupby(day_numbers(x));
    let anomaly = by_day - normal.mean;
    let excess = by_day - normal.threshold;
    let heatwave = apply(|days| in_heatwave(days, rule), excess, x.axis("time"));
    let multiple = floor(anomaly / (anomaly - excess)).clip(1, 4);
    dataset(#{
        heatwave: quantity::labelled(heatwave, "heatwave", "1"),
        intensity: as_result(anomaly.where(heatwave == 1), "intensity", "K"),
        category: quantity::labelled(heatwave * select(excess > 0, multiple, 0), "category", "1"),
    })
}
fn detect(sst, base) { detect(sst, base, #{}) }
fn detect(sst) { detect(sst, ()) }

/// On the first day of each heatwave, its length, its peak and the sum of its intensities. Other days are missing.
private fn on_first_days(intensity) {
    let lengths = [];
    lengths.pad(intensity.len, NAN);
    let peaks = lengths;
    let sums = lengths;
    let length = 0.0;
    let peak = NAN;
    let sum = 0.0;
    for day in range(intensity.len - 1, -1, -1) {
        let value = intensity[day];
        if value.isnull() { continue; }
        length += 1;
        peak = fmax(peak, value);
        sum += value;
        if day == 0 || intensity[day - 1].isnull() {
            lengths[day] = length;
            peaks[day] = peak;
            sums[day] = sum;
            length = 0.0;
            peak = NAN;
            sum = 0.0;
        }
    }
    #{length: lengths, peak: peaks, sum: sums}
}

/// A dataset for each period of `freq`, "YS" by default. Of the heatwaves that start in it: their `count`, their mean
/// `duration`, `mean_intensity` and `cumulative_intensity`, and the greatest `max_duration` and `max_intensity`. Of its
/// own days: the `days` in heatwaves, `moderate_days`, `strong_days`, `severe_days`, `extreme_days` and `max_category`.
/// A period that lacks a day is missing, and so are the means and maxima of no heatwaves.
/// Also: blockAverage
/// Example: heatwaves::statistics(date_range("2001-01-01", 730).year, "YS", "2001").count.values() => [0.0, 1.0]
fn statistics(sst, freq, base, options) {
    let days = detect(sst, base, options);
    let events = apply(|series| on_first_days(series), days.intensity, sst.axis("time"));
    let total = days.heatwave.resample(freq, #{min_coverage: 1}).sum();
    let found = #{
        days: [total, "days"],
        count: [events.length.resample(freq).count(), "1"],
        duration: [events.length.resample(freq).mean(), "days"],
        max_duration: [events.length.resample(freq).max(), "days"],
        mean_intensity: [(events.sum / events.length).resample(freq).mean(), "K"],
        max_intensity: [events.peak.resample(freq).max(), "K"],
        cumulative_intensity: [events.sum.resample(freq).mean(), "K days"],
        max_category: [days.category.resample(freq).max(), "1"],
    };
    for (name, nth) in ["moderate", "strong", "severe", "extreme"] {
        found[`${name}_days`] = [(days.category == nth + 1).resample(freq).sum(), "days"];
    }
    for name in found.keys() {
        found[name] = as_result(found[name][0].where(total.notnull()), name, found[name][1]);
    }
    dataset(found)
}
fn statistics(sst, freq, base) { statistics(sst, freq, base, #{}) }
fn statistics(sst, freq) { statistics(sst, freq, ()) }
fn statistics(sst) { statistics(sst, "YS") }
