//! Marine heatwaves in daily temperatures, after Hobday and others (2016), with their categories of 2018. A heatwave is
//! at least `min_duration` days, 5, above the percentile `per`, 90, for the time of year; two that are at most
//! `max_gap` days apart, 2, are one, unless a day between is missing. The percentile and the mean are of a `window` of
//! 11 days in `base`, such as `slice("1983", "2012")` or else the whole record, and are smoothed over `smoothing` days,
//! 31. Those five are the `options`. Intensities are in kelvins above the mean. A field without units is in kelvins or
//! degrees Celsius.

import "percentiles" as percentiles;
import "quantity" as quantity;
import "weather" as weather;

const LEAP_DAY = 60;

private fn rule_of(options) {
    let defaults = #{per: 90, window: 11, smoothing: 31, min_duration: 5, max_gap: 2};
    let rule = weather::settings(options, defaults);
    for key in ["smoothing", "min_duration", "max_gap"] {
        if type_of(rule[key]) != "i64" || rule[key] < 0 { throw `${key} must be a number of days, not ${rule[key]}`; }
    }
    if rule.smoothing % 2 == 0 { throw `smoothing must be an odd number of days, not ${rule.smoothing}`; }
    if !(rule.per > 50 && rule.per <= 100) { throw `per must be above 50 and at most 100, not ${rule.per}`; }
    rule
}

private fn daily_water(sst) {
    weather::daily(if sst.units == "K" { sst } else { quantity::given_in(sst, "degC") })
}

private fn as_results(found) {
    for name in found.variables {
        let units = switch name {
            "heatwave" | "count" | "category" | "max_category" => "1",
            "intensity" | "mean_intensity" | "max_intensity" => "K",
            "cumulative_intensity" => "K days",
            _ => "days",
        };
        // An intensity is a difference, so converting its units must add no offset.
        let kind = if units == "K" { "temperature: difference" };
        found[name] = quantity::labelled(found[name], name, units).assign_attrs(#{units_metadata: kind});
    }
    found
}

private fn year_length(dates) {
    switch dates.calendar { "360_day" => 360, "noleap" | "365_day" => 365, _ => 366 }
}

/// Each step's day of the year. Where there are leap years, all years count as one, so that a date keeps its number.
private fn day_numbers(time) {
    if year_length(time) < 366 { return time.dayofyear.astype("int64").values(); }
    let days_before = [0, 31, 60, 91, 121, 152, 182, 213, 244, 274, 305, 335];
    apply(|date| days_before[date.month - 1] + date.day, time).values()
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

private fn cycles(series, pools, rule) {
    let means = [];
    let limits = [];
    for pool in pools {
        let values = pool.map(|step| series[step]);
        means.push(values.mean());
        limits.push(values.quantile(rule.per / 100));
    }
    #{mean: smoothed(means, rule.smoothing), threshold: smoothed(limits, rule.smoothing)}
}

/// What a kernel needs to know of the dates: the steps in the `pools` of the base period, and the `days` of all steps.
private fn dates_of(x, base, rule) {
    let time = x[x.axis("time")];
    let reference = percentiles::base_period(time, base);
    let last = year_length(time);
    if reference.size < min(last, 365) { throw "the base period of heatwaves must be a year or more"; }
    let start = (time < reference.min()).sum();
    let pools = percentiles::pools_of(day_numbers(reference), last, rule.window);
    #{pools: pools.map(|pool| pool.map(|step| start + step)), days: day_numbers(time)}
}

/// A dataset of the smoothed `mean` and `threshold` along `day`. Where there are leap years, 1 March is always day 61.
/// Example: heatwaves::seasonal_cycle(date_range("2001-01-01", 730).year).mean.sel(#{day: 100}).item() => 2001.5
fn seasonal_cycle(sst, base, options) {
    let rule = rule_of(options);
    let x = daily_water(sst);
    let pools = dates_of(x, base, rule).pools;
    let found = apply(|series| cycles(series, pools, rule), x, x.axis("time"), #{dim: "day"});
    found.assign_coords(#{day: arange(1, pools.len + 1)}).map(|cycle| quantity::like(cycle, x))
}
fn seasonal_cycle(sst, base) { seasonal_cycle(sst, base, #{}) }
fn seasonal_cycle(sst) { seasonal_cycle(sst, ()) }

/// 1 on the days of a heatwave and otherwise 0, with missing days kept.
private fn in_heatwave(series, thresholds, days, rule) {
    let flags = [];
    let run = 0;
    // The days since the last one of a heatwave. None reaches across a missing day.
    let since = INF;
    for (value, step) in series {
        let excess = value - thresholds[days[step] - 1];
        flags.push(if excess.isnull() { NAN } else { 0.0 });
        run = if excess > 0 { run + 1 } else { 0 };
        since = if excess.isnull() { INF } else { since + 1 };
        if run > 0 && run >= rule.min_duration {
            let fresh = if since - run <= rule.max_gap { since.to_int() } else { run };
            for back in 0..fresh { flags[step - back] = 1.0; }
            since = 0.0;
        }
    }
    flags
}

/// The intensity and category of one day, which is in a heatwave if `flag` is 1.
private fn graded(value, flag, normal, day) {
    let mean = normal.mean[day - 1];
    let threshold = normal.threshold[day - 1];
    let category = if value > threshold { clip(floor((value - mean) / (threshold - mean)), 1.0, 4.0) } else { 0.0 };
    #{intensity: if flag == 1 { value - mean } else { NAN }, category: flag * category}
}

private fn by_day(series, dates, rule) {
    let normal = cycles(series, dates.pools, rule);
    let flags = in_heatwave(series, normal.threshold, dates.days, rule);
    let intensities = [];
    let categories = [];
    for (flag, step) in flags {
        let day = graded(series[step], flag, normal, dates.days[step]);
        intensities.push(day.intensity);
        categories.push(day.category);
    }
    #{heatwave: flags, intensity: intensities, category: categories}
}

/// A dataset by day. `heatwave` is 1 within one and otherwise 0, and `intensity` is missing outside. `category` is 1 to
/// 4 for moderate, strong, severe and extreme: how many times the threshold's distance from the mean the day has
/// reached. It is 0 outside, and on a day of a gap that is not above the threshold.
/// Also: marineHeatWaves heatwaveR mhw
/// Example: heatwaves::detect(date_range("2001-01-01", 730).year, "2001").heatwave.sum() => 365.0
fn detect(sst, base, options) {
    let rule = rule_of(options);
    let x = daily_water(sst);
    let dates = dates_of(x, base, rule);
    as_results(apply(|series| by_day(series, dates, rule), x, x.axis("time")))
}
fn detect(sst, base) { detect(sst, base, #{}) }
fn detect(sst) { detect(sst, ()) }

/// It walks back in time, so that a heatwave is whole on its first day, in the period that it belongs to.
private fn by_period(series, dates, lengths, rule) {
    let normal = cycles(series, dates.pools, rule);
    let flags = in_heatwave(series, normal.threshold, dates.days, rule);
    let step = series.len;
    let event = #{length: 0.0, peak: NAN, sum: 0.0};
    let periods = [];
    while step > 0 {
        let own = #{
            days: 0.0, category: 0.0, in_category: [0.0, 0.0, 0.0, 0.0],
            count: 0.0, lengths: 0.0, means: 0.0, sums: 0.0, longest: NAN, peak: NAN,
        };
        for nth in 0..lengths[-1 - periods.len] {
            step -= 1;
            own.days += flags[step];
            if flags[step] != 1 { continue; }
            let day = graded(series[step], 1.0, normal, dates.days[step]);
            own.category = max(own.category, day.category);
            if day.category > 0 { own.in_category[day.category.to_int() - 1] += 1; }
            event.length += 1;
            event.peak = fmax(event.peak, day.intensity);
            event.sum += day.intensity;
            if step > 0 && flags[step - 1] == 1 { continue; }
            own.count += 1;
            own.lengths += event.length;
            own.means += event.sum / event.length;
            own.sums += event.sum;
            own.longest = fmax(own.longest, event.length);
            own.peak = fmax(own.peak, event.peak);
            event = #{length: 0.0, peak: NAN, sum: 0.0};
        }
        periods.push(own);
    }
    periods.reverse();
    #{
        count: periods.map(|own| own.count),
        duration: periods.map(|own| own.lengths / own.count),
        max_duration: periods.map(|own| own.longest),
        mean_intensity: periods.map(|own| own.means / own.count),
        max_intensity: periods.map(|own| own.peak),
        cumulative_intensity: periods.map(|own| own.sums / own.count),
        days: periods.map(|own| own.days),
        moderate_days: periods.map(|own| own.in_category[0]),
        strong_days: periods.map(|own| own.in_category[1]),
        severe_days: periods.map(|own| own.in_category[2]),
        extreme_days: periods.map(|own| own.in_category[3]),
        max_category: periods.map(|own| own.category),
    }
}

/// A dataset for each period of `freq`, "YS" by default. Of the heatwaves that start in it: their `count`, their mean
/// `duration`, `mean_intensity` and `cumulative_intensity`, and the greatest `max_duration` and `max_intensity`. Of its
/// own days: the `days` in heatwaves, `moderate_days`, `strong_days`, `severe_days`, `extreme_days` and `max_category`.
/// A period that lacks a day is missing. With no heatwave, so are its durations and intensities.
/// Also: blockAverage
/// Example: heatwaves::statistics(date_range("2001-01-01", 730).year, "YS", "2001").count.values() => [0.0, 1.0]
fn statistics(sst, freq, base, options) {
    let rule = rule_of(options);
    let x = daily_water(sst);
    let time = x.axis("time");
    let dates = dates_of(x, base, rule);
    let lengths = x[time].day.resample(freq).count().values();
    let found = apply(|series| by_period(series, dates, lengths, rule), x, time, #{dim: "period"});
    let found = found.rename(#{period: time});
    let is_whole = x[time].day.resample(freq, #{min_coverage: 1}).max().notnull() & found.days.notnull();
    as_results(found.map(|each| select(is_whole, each, NAN)))
}
fn statistics(sst, freq, base) { statistics(sst, freq, base, #{}) }
fn statistics(sst, freq) { statistics(sst, freq, ()) }
fn statistics(sst) { statistics(sst, "YS") }
