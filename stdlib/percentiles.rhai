//! Percentiles of daily fields for each day of the year, as xclim takes them. `per` runs from 0 to 100. `base` is the
//! part of the record that defines normal, such as `slice("1991", "2020")`; the default is all of it.

import "quantity" as quantity;
import "weather" as weather;

private fn during(data, steps) { data.sel(weather::along_time(data, steps)) }

/// The steps of `data` in `base`, which must be one unbroken stretch. A note tells if the record lacks a year of it.
/// Example: percentiles::base_period(sample().t2m, "2020-01-02").sizes.time => 4
fn base_period(data, base) {
    if base == () { return data; }
    let time = data[data.axis("time")];
    let record = `the record runs from ${time.min().strftime("%Y-%m-%d")} to ${time.max().strftime("%Y-%m-%d")}`;
    let part = during(time, base);
    if part.ndim == 0 || part.size == 0 { throw `the base period ${base} holds no stretch of days: ${record}`; }
    if ((time >= part.min()) & (time <= part.max())).sum() != part.size {
        throw "the base period must be one unbroken stretch, such as slice(\"1991\", \"2020\")";
    }
    if type_of(base) == "Slice" && !base.to_string().contains("()") {
        let around = date_range(time.min() - "360D", time.max() + "360D");
        let wanted = during(around, base);
        if wanted.min() == around.min() || wanted.max() == around.max() {
            note(`only a part of the base period ${base} is used: ${record}`);
        }
    }
    during(data, base)
}

/// For each day from 1 to `last`, the steps that lie in a `window` around it. `days` has the day of each step.
/// Example: percentiles::pools_of([1, 2, 3, 1, 2], 2, 3) => [[0, 1, 2, 3, 4], [0, 1, 2, 3, 4]]
fn pools_of(days, last, window) {
    if type_of(window) != "i64" || window < 1 || window > 359 || window % 2 == 0 {
        throw `the window around a day must be an odd number of days within a year, not ${window}`;
    }
    let half = floor_divide(window, 2);
    let pools = [];
    pools.pad(last, []);
    for (day, step) in days {
        if day > last { continue; }
        for near in max(step - half, 0)..min(step + half + 1, days.len) { pools[day - 1].push(near); }
    }
    pools
}

/// The median-unbiased percentile of an array, without its missing values. It compiles in a kernel.
/// Example: percentiles::percentile([1, 2, NAN, 4, 8], 50) => 3.0
fn percentile(values, per) {
    if per < 0 || per > 100 { throw "a percentile runs from 0 to 100"; }
    values.quantile(per / 100, #{method: "median_unbiased"})
}

/// Day 366 comes too seldom for a percentile of its own, so those of the other 365 are stretched over 366 days. This
/// is the share that a day then takes from the day before.
private fn lag(day) { (day - 1) / 365 }

private fn over_366_days(limits) {
    let stretched = [limits[0]];
    for day in 2..=365 { stretched.push(limits[day - 1] + (limits[day - 2] - limits[day - 1]) * lag(day)); }
    stretched + [limits[364]]
}

private fn days_of(x) { x[x.axis("time")].dayofyear.astype("int64").values() }

private fn limits_for(x, reference, window, per) {
    let last = days_of(x).max();
    let pools = pools_of(days_of(reference), min(last, 365), window);
    let limits = |series| pools.map(|pool| percentile(pool.map(|step| series[step]), per));
    let dtype = if x.dtype == "float32" { "float32" } else { "float64" };
    let found = apply(limits, reference, x.axis("time"), #{dim: "day", dtype: dtype});
    let found = if last < 366 { found.rename(#{day: "dayofyear"}) } else {
        apply(over_366_days, found, "day", #{dim: "dayofyear", dtype: dtype})
    };
    field(found.assign_coords(#{dayofyear: arange(1, last + 1)}), #{name: "per", attrs: x.attrs})
}

/// The percentile `per`, 10 by default, of the values in a `window` of days, 5 by default, around each day of the year.
/// It is along `dayofyear`, skips missing values, and is float32 if the field is.
/// If the record has a day 366, the first 365 percentiles are stretched over 366 days.
/// Also: ydrunpctl ydaypctl
/// Example: percentiles::percentile_doy(date_range("2001-01-01", 730).day, 5, 50).sel(#{dayofyear: 10}).item() => 10.0
fn percentile_doy(data, window, per, base) {
    let x = weather::daily(data);
    limits_for(x, base_period(x, base), window, per)
}
fn percentile_doy(data, window, per) { percentile_doy(data, window, per, ()) }
fn percentile_doy(data, window) { percentile_doy(data, window, 10) }
fn percentile_doy(data) { percentile_doy(data, 5) }

// The bootstrap of Zhang and others (2005) judges a year of the base period against percentiles in which another year
// stands in for it, once for each other year. A swap changes only a few values of a pool, and each moves the percentile
// by one rank at most. So a pool is sorted once, and the swaps are made in the few ranks around its percentile.

/// Where the median-unbiased percentile lies among `count` sorted values, counted from 0.
private fn place_of(count, per) {
    let share = per / 100;
    clip(count * share + (1 + share) / 3 - 1, 0, max(count - 1, 0))
}

/// The `count` of the values at `steps`, and those `values` in order. A missing one, or the step -1, is infinite: it
/// sorts last, and all cells keep arrays of one length, which is quick.
private fn sorted(series, steps) {
    let values = steps.map(|step| if step < 0 { NAN } else { series[step] });
    let count = values.count();
    let values = values.map(|value| fmin(value, INF));
    values.sort();
    #{values: values, count: count}
}

/// The ranks from `first` on of a pool that has lost `gone`: enough for the percentile once as many others have come.
private fn without(pool, gone, per) {
    let size = gone.values.len;
    let count = pool.count - gone.count;
    let first = place_of(count, per).to_int() - size;
    let values = pool.values.extract(first - pool.first, 3 * size + 2);
    for value in gone.values {
        for i in 0..values.len - 1 {
            if values[i] >= value { values[i] = values[i + 1]; }
        }
        values.pop();
    }
    #{values: values, first: first, count: count}
}

/// The percentile of `rest` together with each of some `others`. The largest of any k values is at least the kth of
/// all, so the kth is the least such among the ways to take k from the starts of two sorted lists.
private fn percentiles_with(rest, others, per) {
    let values = rest.values;
    let found = [];
    let count = -1;
    let rank = 0;
    let share = 0.0;
    for added in others {
        // Only missing values change the count.
        if added.count != count {
            count = added.count;
            let place = place_of(rest.count + count, per);
            share = if rest.count + count > 0 { place - floor(place) } else { NAN };
            rank = place.to_int() - rest.first;
        }
        let i = rank;
        let low = values[i];
        let high = values[i + 1];
        for value in added.values {
            high = min(max(values[i], value), high);
            i -= 1;
            low = min(max(values[i], value), low);
        }
        found.push(if share == 0 { low } else { low + (high - low) * share });
    }
    found
}

/// For each year, a pool's percentile after each of its `swaps`.
private fn swapped_limits(series, steps, years, swaps, per) {
    let own = [];
    own.pad(years.steps.len, []);
    for step in steps { own[years.of_step[step]].push(step); }

    // The ranks around a percentile may reach past either end.
    let margin = 2 * own.map(|steps| steps.len).max() + 2;
    let pool = sorted(series, steps);
    let below = [];
    below.pad(margin, -INF);
    pool.values = below + pool.values;
    pool.values.pad(pool.values.len + margin, INF);
    pool.first = -margin;

    // Most years have the same dates in a pool, and so share what the other years have on those dates.
    let known = [];
    let limits = [];
    for (steps, year) in own {
        let dates = steps.map(|step| years.dates[step]);
        let nth = 0;
        while nth < known.len && !is_same(known[nth].dates, dates) { nth += 1; }
        if nth == known.len {
            let by_year = years.steps.map(|on_date| sorted(series, dates.map(|date| on_date[date])));
            known.push(#{dates: dates, by_year: by_year});
        }
        let others = known[nth].by_year;
        let gone = others.remove(year);
        limits.push(percentiles_with(without(pool, gone, per), others.extract(swaps.first, swaps.count), per));
    }
    limits
}

private fn is_same(a, b) { a.len == b.len && a.all(|item, i| item == b[i]) }

/// 1 for an excess above 0, and otherwise 0. A missing one stays missing.
private fn mark_of(excess) { ceil(clip(excess, 0, 1)) }

/// For each day of the base period, a number with one bit for each of `swaps`: whether it is beyond that percentile.
private fn swapped_marks(series, pools, years, swaps, rule) {
    let marks = [];
    marks.pad(series.len, 0.0);
    let sign = rule.sign;
    let today = [];
    for (steps, nth) in years.on_day {
        let before = today;
        if nth < pools.len { today = swapped_limits(series, pools[nth], years, swaps, rule.per); }
        let share = if years.on_day.len == 366 { lag(nth + 1) } else { 0.0 };
        for step in steps {
            let year = years.of_step[step];
            let value = series[step];
            let limits = today[year];
            let earlier = if share == 0 { limits } else { before[year] };
            let mark = 0.0;
            for swap in 0..limits.len {
                let limit = limits[swap];
                let excess = value - (limit + (earlier[swap] - limit) * share);
                mark = 2 * mark + mark_of(sign * excess);
            }
            marks[step] = mark;
        }
    }
    marks
}

/// The base period's years: the one `of_step`, each step's place among the `dates` of a year, each year's `steps` on
/// those dates or else -1, and the steps `on_day` of the year.
private fn years_of(time) {
    if time.size < 720 { throw "the bootstrap needs a base period of two years or more"; }
    let first = time.min();
    let next = time.max() + "1D";
    // A base of whole years from July has its years start in July.
    let month = if first.day == 1 && next.day == 1 && first.month == next.month { first.month } else { 1 };
    let of_step = (time.year - first.year - select(time.month < month, 1, 0)).astype("int64").values();
    let dates = (31 * (time.month - 1) + time.day - 1).astype("int64").values();
    let no_steps = [];
    no_steps.pad(12 * 31, -1);
    let steps = [];
    steps.pad(of_step[-1] + 1, no_steps);
    for (year, step) in of_step { steps[year][dates[step]] = step; }
    let days = days_of(time);
    #{of_step: of_step, dates: dates, steps: steps, on_day: pools_of(days, days.max(), 1)}
}

/// The days in spells of `window` or more, added up over the first `bits` bits of their marks.
private fn days_in_spells(marks, bits, window) {
    let marks = marks.map(|mark| mark.to_int());
    let total = 0.0;
    for nth in 0..bits {
        let bit = 1 << nth;
        let run = 0.0;
        for mark in marks {
            run = if (mark & bit) != 0 { run + 1 } else { 0.0 };
            if run >= window { total += if run == window { run } else { 1.0 }; }
        }
    }
    total
}

private fn whole_periods(x, freq) { x.resample(freq, #{min_coverage: 1}) }

// A mark is a float, so that it can be missing, and a float holds this many bits.
const MOST_BITS = 52;

/// `usual` marks the days beyond the percentile of the base as it is. Outside the base it holds for every swap.
private fn bootstrapped(reference, usual, freq, rule) {
    let time = reference.axis("time");
    let is_before = usual[time] < reference[time].min();
    let is_after = usual[time] > reference[time].max();
    let years = years_of(reference[time]);
    let pools = pools_of(days_of(reference), min(years.on_day.len, 365), rule.doy_window);
    let count = years.steps.len - 1;
    let total = 0;
    for first in range(0, count, MOST_BITS) {
        let swaps = #{first: first, count: min(MOST_BITS, count - first)};
        let parts = [apply(|series| swapped_marks(series, pools, years, swaps, rule), reference, time)];
        let outside = usual * (2 ** swaps.count - 1);
        if is_before.any() { parts.insert(0, during(outside, is_before)); }
        if is_after.any() { parts.push(during(outside, is_after)); }
        let marks = concat(parts.map(|part| quantity::labelled(part, "marks", "1")), time);
        total += whole_periods(marks, freq).reduce(|marks| days_in_spells(marks, swaps.count, rule.window));
    }
    total / count
}

private fn days_beyond(data, per, freq, base, options, sign) {
    let rule = weather::settings(options, #{bootstrap: false, window: 1, doy_window: 5}) + #{per: per, sign: sign};
    if type_of(rule.bootstrap) != "bool" { throw `bootstrap must be true or false, not ${rule.bootstrap}`; }
    if type_of(rule.window) != "i64" || rule.window < 1 {
        throw `the window must be 1 day or more, not ${rule.window}`;
    }
    let x = weather::daily(data);
    let reference = base_period(x, base);
    let excess = x.groupby(x.axis("time") + ".dayofyear") - limits_for(x, reference, rule.doy_window, per);
    let marks = apply(|excess| mark_of(sign * excess), excess);
    if rule.bootstrap { return bootstrapped(reference, marks, freq, rule); }
    if rule.window == 1 { return whole_periods(marks, freq).sum(); }
    whole_periods(marks, freq).reduce(|marks| days_in_spells(marks, 1, rule.window))
}

/// The days in each period of `freq` that are above their `percentile_doy`. A period that lacks a day is missing.
/// The option `window`, 1 by default, counts only spells of that many days within a period, and `doy_window`, 5, is
/// the percentile's window. `bootstrap: true` judges each year of the base with each other year in its place, and gives
/// the mean, so that counts do not jump where the base ends (Zhang and others 2005).
/// Example: percentiles::days_above(date_range("2001-01-01", 730).year, 25).values() => [0.0, 365.0]
fn days_above(data, per, freq, base, options) {
    quantity::labelled(days_beyond(data, per, freq, base, options, 1), "days_above", "days")
}
fn days_above(data, per, freq, base) { days_above(data, per, freq, base, #{}) }
fn days_above(data, per, freq) { days_above(data, per, freq, ()) }
fn days_above(data, per) { days_above(data, per, "YS") }

/// As `days_above`, for the days below.
/// Example: percentiles::days_below(date_range("2001-01-01", 730).year, 75).values() => [365.0, 0.0]
fn days_below(data, per, freq, base, options) {
    quantity::labelled(days_beyond(data, per, freq, base, options, -1), "days_below", "days")
}
fn days_below(data, per, freq, base) { days_below(data, per, freq, base, #{}) }
fn days_below(data, per, freq) { days_below(data, per, freq, ()) }
fn days_below(data, per) { days_below(data, per, "YS") }
