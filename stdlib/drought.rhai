//! Evaporation and drought, from daily or monthly fields, with xclim's names. Fields are converted from their `units`;
//! without units they are in degrees Celsius, mm for each step, per cent, m/s, W m-2 and Pa.

import "quantity" as quantity;
import "weather" as weather;

private fn times(x) { x[x.axis("time")] }

/// Monthly means, labelled by the first day. A month with less than `coverage` of its days is missing.
private fn monthly(x, coverage) {
    if weather::is_monthly(x) { return x.resample("MS").mean(); }
    weather::daily(x).resample("MS", #{min_coverage: coverage}).mean()
}

// The sun. Its course is stretched to fit the year of the calendar.

/// How far through its year each time is, in radians.
private fn year_angle(when) { 2 * PI * (when.dayofyear - 1 + when.hour / 24) / when.days_in_year }

/// Spencer's (1971) series, as is that of the distance below.
private fn declination(angle) {
    0.006918 - 0.399912 * cos(angle) + 0.070257 * sin(angle) - 0.006758 * cos(2 * angle) + 0.000907 * sin(2 * angle)
        - 0.002697 * cos(3 * angle) + 0.00148 * sin(3 * angle)
}

/// Half of the time that the sun is up, in radians: 0 in the polar night, and pi in the polar day.
private fn sunset(angle, lat) { arccos(clip(-tan(radians(lat)) * tan(declination(angle)), -1, 1)) }

/// The mean sunlight on top of the atmosphere, as a share of the solar constant.
private fn sunlight(angle, lat) {
    let nearness = 1.00011 + 0.034221 * cos(angle) + 0.00128 * sin(angle) + 0.000719 * cos(2 * angle)
        + 0.000077 * sin(2 * angle);
    let tilt = declination(angle);
    let half_day = sunset(angle, lat);
    nearness / PI * (half_day * sin(radians(lat)) * sin(tilt) + cos(radians(lat)) * cos(tilt) * sin(half_day))
}

/// What `course` gives for each day of `x`, or its mean over the days of each month.
private fn of_the_sun(course, x, lat, is_monthly) {
    let when = times(x);
    if !is_monthly { return course.call(year_angle(when), lat); }
    let last = when.isel(weather::along_time(x, -1)).item();
    let days = date_range(when.isel(weather::along_time(x, 0)).item(), last + `${last.days_in_month - 1}D`, "1D");
    course.call(year_angle(days), lat).resample("MS").mean().rename(#{time: x.axis("time")})
}

// Each formula gives mm per day.

private fn hargreaves(mean, range, megajoules) { clip(0.0023 * (mean + 17.8) * sqrt(range) * 0.408 * megajoules, 0) }

private fn baier_robertson(high, range, megajoules) {
    let calories = megajoules / 0.04184;
    clip(0.094 * (0.928 * (high * 1.8 + 32) + 0.933 * range * 1.8 + 0.0486 * calories - 87.03), 0)
}

/// One cell's series, which has a step for every month. `daylight` is the length of the day as a share of 12 hours.
private fn thornthwaite(warmth, daylight, when) {
    let n = warmth.len();
    let heat = warmth.map(|degrees| (degrees / 5) ** 1.514);
    let usual = [];
    for month in 0..12 {
        let years = [];
        for step in range((month + 13 - when[0].month) % 12, n, 12) { years.push(heat[step]); }
        usual.push(years.mean());
    }
    let found = [];
    for january in range(1 - when[0].month, n, 12) {
        // A month that a year lacks counts as usual for the season, since leaving it out would inflate the others.
        let index = 0.0;
        for step in january..january + 12 {
            index += fillna(if step >= 0 && step < n { heat[step] } else { NAN }, usual[step - january]);
        }
        let exponent = 6.75e-7 * index ** 3 - 7.71e-5 * index ** 2 + 0.01791 * index + 0.49239;
        for step in max(january, 0)..min(january + 12, n) {
            let mm = if warmth[step] == 0 { 0.0 } else { 16 * (10 * warmth[step] / index) ** exponent };
            found.push(mm * daylight[step] / when[step].days_in_month);
        }
    }
    found
}

/// In kPa, over water (Sonntag 1990).
private fn saturation(celsius) {
    let t = celsius + 273.15;
    0.1 * exp(16.635794 - 6096.9385 / t - 0.02711193 * t + 1.673952e-5 * t * t + 2.433502 * log(t))
}

private fn penman_monteith(low, high, humidity, wind, net_watts, pascals) {
    let mean = (low + high) / 2;
    let saturated = (saturation(low) + saturation(high)) / 2;
    let slope = 4098 * saturated / (mean + 237.3) ** 2;
    let psychrometric = 6.65e-7 * pascals;
    let wind_at_2m = wind * log(67.8 * 2 - 5.42) / log(67.8 * 10 - 5.42);
    let radiant = 0.408 * slope * net_watts * 0.0864;
    let aerodynamic = psychrometric * 900 / (mean + 273.15) * wind_at_2m * saturated * (1 - humidity / 100);
    (radiant + aerodynamic) / (slope + psychrometric * (1 + 0.34 * wind_at_2m))
}

private fn input(inputs, name, method) {
    if name !in inputs { throw `the method ${method} needs ${name}`; }
    let x = inputs[name];
    let plain = switch name {
        "tas" | "tasmin" | "tasmax" => weather::celsius(x),
        "hurs" => weather::percent(x),
        "sfcWind" => weather::plain(x, "m s-1"),
        "ps" => weather::plain(x, "Pa"),
        "pr" | "evspsblpot" => weather::mm_per_day(x),
        _ => weather::plain(x, "W m-2"),
    };
    if weather::is_monthly(plain) { monthly(plain, 1) } else { weather::daily(plain) }
}

private fn evaporation(inputs, method) {
    if type_of(inputs) !in ["Dataset", "map"] { throw "give the inputs as a dataset, or as a map such as #{tas: t2m}"; }
    let take = |name| input(inputs, name, method);
    let lat = if "lat" in inputs { inputs.lat };
    let mean = || if "tas" in inputs { take.call("tas") } else { (take.call("tasmin") + take.call("tasmax")) / 2 };
    let megajoules = |x| 1361 * 0.0864 * of_the_sun(sunlight, x, weather::latitude(x, lat), weather::is_monthly(x));
    switch method {
        "BR65" | "baierrobertson65" => {
            let high = take.call("tasmax");
            baier_robertson(high, high - take.call("tasmin"), megajoules.call(high))
        }
        "HG85" | "hargreaves85" => {
            let range = take.call("tasmax") - take.call("tasmin");
            hargreaves(mean.call(), range, megajoules.call(range))
        }
        "TW48" | "thornthwaite48" => {
            let warmth = monthly(mean.call().clip(0), 1);
            if times(warmth).size < 12 { throw "Thornthwaite's method needs all 12 months of the year"; }
            let daylight = of_the_sun(sunset, warmth, weather::latitude(warmth, lat), true) * 2 / PI;
            apply(thornthwaite, [warmth, daylight, times(warmth)], warmth.axis("time"))
        }
        "FAO_PM98" | "allen98" => {
            let net = take.call("rsds") - take.call("rsus") + take.call("rlds") - take.call("rlus");
            let pressure = if "ps" in inputs { take.call("ps") } else { 101325 };
            let low = take.call("tasmin");
            penman_monteith(low, take.call("tasmax"), take.call("hurs"), take.call("sfcWind"), net, pressure)
        }
        _ => throw `there is no method ${method}; the choices are: BR65, HG85, TW48, FAO_PM98`,
    }
}

/// The water that a well-watered surface would give to the air, in kg m-2 s-1. `inputs` is a dataset, or a map of
/// fields, with CMIP's names; `lat` is by default their own. Monthly results are labelled by the first day. The methods
/// are "BR65", the default (Baier and Robertson), and "HG85" (Hargreaves), from `tasmin` and `tasmax`; "TW48"
/// (Thornthwaite), which is monthly, from those or `tas`; and "FAO_PM98" (Penman-Monteith after FAO-56), from `tasmin`,
/// `tasmax`, `hurs`, `sfcWind` at 10 m, `rsds`, `rsus`, `rlds` and `rlus`, at the pressure `ps` or else at sea level.
/// Thornthwaite's formula gives far too much where the year barely thaws.
/// Also: pet et0 hargreaves thornthwaite penman_monteith fao_allen98
/// Example: let days = sample().t2m.resample("1D"); let inputs = #{tasmin: days.min(), tasmax: days.max()};
/// round(drought::potential_evapotranspiration(inputs, "HG85").convert_units("mm/day").max(), 1) => 3.0
fn potential_evapotranspiration(inputs, method) {
    quantity::labelled(evaporation(inputs, method) / 86400, "evspsblpot", "kg m-2 s-1")
}
fn potential_evapotranspiration(inputs) { potential_evapotranspiration(inputs, "BR65") }

/// `pr` less the potential evapotranspiration, in kg m-2 s-1. That is found by `method`, or without one is `evspsblpot`
/// if `inputs` has it. It is monthly if either is.
/// Also: climatic_water_balance
/// Example: let rain = sample().rain.resample("1D").sum();
/// round(drought::water_budget(#{pr: rain, evspsblpot: full_like(rain, 2.0)}).convert_units("mm/day").max(), 6) => 4.0
fn water_budget(inputs, method) {
    let lost = if method == "evspsblpot" { input(inputs, method, method) } else { evaporation(inputs, method) };
    let rain = input(inputs, "pr", method);
    let is_monthly = weather::is_monthly(lost) || weather::is_monthly(rain);
    let budget = if is_monthly { monthly(rain, 1) - monthly(lost, 1) } else { rain - lost };
    quantity::labelled(budget / 86400, "water_budget", "kg m-2 s-1")
}
fn water_budget(inputs) { water_budget(inputs, if "evspsblpot" in inputs { "evspsblpot" } else { "BR65" }) }

// A standardized index fits a distribution to each calendar month, and gives the normal deviate of like probability.

/// A gamma distribution for the wet months, by maximum likelihood, and the share of dry ones.
private fn fit_gamma(rain) {
    let wet = rain.filter(|mm| mm > 0);
    if wet.len() < 2 { return; }
    let spread = log(wet.mean()) - wet.map(|mm| log(mm)).mean();
    if spread < 1e-12 { return; }
    // The shape solves log(shape) - digamma(shape) = spread. From Thom's estimate, each step gains a digit or so.
    let shape = (1 + sqrt(1 + 4 * spread / 3)) / (4 * spread);
    for step in 0..10 { shape *= (log(shape) - digamma(shape)) / spread; }
    #{shape: shape, scale: wet.mean() / shape, dry: 1 - wet.len() / rain.count()}
}

private fn gamma_probability(rain, fit) {
    fit.dry + (1 - fit.dry) * gammainc(fit.shape, clip(rain, 0, INF) / fit.scale)
}

/// A log-logistic distribution from unbiased L-moments, in Hosking's form, which also takes a skew to the left.
private fn fit_log_logistic(budget) {
    let sorted = budget.filter(|mm| !isnan(mm));
    sorted.sort();
    let n = sorted.len();
    if n < 4 || sorted[0] == sorted[-1] { return; }
    let spread = 0.0;
    let third = 0.0;
    for i in 0..n {
        let below = i / (n - 1);
        spread += sorted[i] * (2 * below - 1) / n;
        third += sorted[i] * (6 * below * (i - 1) / (n - 2) - 6 * below + 1) / n;
    }
    // With no skew at all the formulas divide by zero, and a trace of it changes nothing.
    let skew = copysign(max(abs(third / spread), 1e-7), third);
    if abs(skew) > 1 - 1e-9 { return; }
    let scale = spread * sin(PI * skew) / (PI * skew);
    #{skew: skew, scale: scale, middle: sorted.mean() - (spread - scale) / skew}
}

private fn log_logistic_probability(budget, fit) {
    let odds = clip(1 + fit.skew * (budget - fit.middle) / fit.scale, 0, INF) ** (1 / fit.skew);
    1 / (1 + 1 / odds)
}

/// One cell's series, which has a step for every month.
private fn standardize(means, calibrates, is_rain) {
    if is_rain && means.min() < -0.05 { throw "rain cannot be negative"; }
    let index = means.map(|mean| NAN);
    for month in 0..12 {
        let sample = [];
        for step in range(month, means.len(), 12) {
            if calibrates[step] { sample.push(means[step]); }
        }
        let fit = if is_rain { fit_gamma(sample) } else { fit_log_logistic(sample) };
        if fit == () { continue; }
        for step in range(month, means.len(), 12) {
            let x = means[step];
            let probability = if is_rain { gamma_probability(x, fit) } else { log_logistic_probability(x, fit) };
            // Beyond these limits a float64 cannot tell the probability from 0 or 1.
            index[step] = clip(ndtri(probability), -8.21, 8.21);
        }
    }
    index
}

private fn standardized(rate, window, options, name) {
    let o = weather::settings(options, #{calibration: slice((), ()), min_coverage: 1});
    if type_of(window) != "i64" || window < 1 { throw "the window must be a whole number of months, 1 or more"; }
    let months = monthly(rate, o.min_coverage).astype("float64");
    let means = months.rolling(weather::along_time(months, window)).mean();
    let base = times(means).sel(weather::along_time(means, o.calibration));
    if base.size < 24 { throw "the calibration period has under 2 years of the data, and should have about 30"; }
    let index = apply(standardize, [means, times(means).isin(base.values()), name == "spi"], means.axis("time"));
    quantity::labelled(index, name, "1")
}

/// How unusual the rain of the last `window` months is, 1 by default, in standard deviations (McKee and others 1993).
/// Each calendar month gets a gamma distribution from 0, by maximum likelihood. No rain at all has the probability of
/// the share of dry months. A calendar month with fewer than two wet years is missing. The options are `calibration`,
/// a slice such as `slice("1991", "2020")`, by default the whole record; and `min_coverage` (1), the share of its days
/// that a month needs.
/// Also: spi
/// Example: let rain = field(arange(1, 49).values(), #{dims: ["time"], coords: #{time: date_range("2001-01-01", 48,
/// "MS")}}); round(drought::standardized_precipitation_index(rain, 3).last(), 2) => 1.2
fn standardized_precipitation_index(pr, window, options) {
    standardized(weather::mm_per_day(pr), window, options, "spi")
}
fn standardized_precipitation_index(pr, window) { standardized_precipitation_index(pr, window, #{}) }
fn standardized_precipitation_index(pr) { standardized_precipitation_index(pr, 1) }

/// The same for `wb`, such as `water_budget` gives, with a log-logistic distribution that is fitted by L-moments
/// (Begueria and others 2014). A calendar month with fewer than four years is missing. The options are those of the
/// precipitation index.
/// Also: spei
/// Example: let wb = field(arange(-30, 30).values(), #{dims: ["time"], coords: #{time: date_range("2001-01-01", 60,
/// "MS")}}); round(drought::standardized_precipitation_evapotranspiration_index(wb, 3).last(), 2) => 1.18
fn standardized_precipitation_evapotranspiration_index(wb, window, options) {
    standardized(weather::mm_per_day(wb), window, options, "spei")
}
fn standardized_precipitation_evapotranspiration_index(wb, window) {
    standardized_precipitation_evapotranspiration_index(wb, window, #{})
}
fn standardized_precipitation_evapotranspiration_index(wb) {
    standardized_precipitation_evapotranspiration_index(wb, 1)
}
