//! Climate indices of daily fields, as xclim defines them, with all 27 of the ETCCDI. Each gives one value for each
//! period of `freq`, which is "YS" by default. A period that lacks a day is missing, and a spell ends with its period.
//! Fields are converted from their `units`; without units they are in degrees Celsius or mm per day. So are thresholds,
//! which may be numbers, fields, or text such as "25 degC". Percentiles are median-unbiased, and come from `base`, such
//! as `slice("1961", "1990")`, or else from the whole record. `options` are those of `percentiles::days_above`, such as
//! `#{bootstrap: true}`, which the ETCCDI asks for. Its TX90p and the like are percentages of the days that are counted
//! here.

import "quantity" as quantity;
import "anomalies" as anomalies;
import "percentiles" as percentiles;
import "weather" as weather;

private fn daily_celsius(x) { weather::daily(quantity::given_in(weather::temperature(x), "degC")) }

/// One day's rain, from an amount or a rate.
private fn mm(rain) {
    let x = quantity::parsed(rain);
    try { return quantity::given_in(x, "mm"); } catch {}
    x.convert_units("mm/day")
}

private fn daily_rain(x) { weather::daily(mm(x)) }

private fn whole(x, freq) { x.resample(freq, #{min_coverage: 1}) }

private fn days(x, condition, freq, name) {
    quantity::labelled(condition.resample(freq).sum().astype("float64").where(whole(x, freq).max().notnull()), name, "days")
}

private fn spell(x, condition, freq, name) {
    let longest = condition.resample(freq).run_lengths().max();
    quantity::labelled(longest.where(whole(x, freq).max().notnull()), name, "days")
}

/// The longest run of days with less rain than `threshold`, which is 1 mm by default.
/// Also: eca_cdd CDD
/// Example: indices::dry_spell(sample().rain.resample("1D").sum(), 10, "2D").max() => 2.0
fn dry_spell(pr, threshold, freq) { let x = daily_rain(pr); spell(x, x < mm(threshold), freq, "cdd") }
fn dry_spell(pr, threshold) { dry_spell(pr, threshold, "YS") }
fn dry_spell(pr) { dry_spell(pr, 1) }

/// The longest run of days with at least `threshold` of rain, which is 1 mm by default.
/// Also: eca_cwd CWD
/// Example: indices::wet_spell(sample().rain.resample("1D").sum(), 1, "2D").max() => 2.0
fn wet_spell(pr, threshold, freq) { let x = daily_rain(pr); spell(x, x >= mm(threshold), freq, "cwd") }
fn wet_spell(pr, threshold) { wet_spell(pr, threshold, "YS") }
fn wet_spell(pr) { wet_spell(pr, 1) }

/// The days with at least `threshold` of rain, which is 1 mm by default. R10mm has 10, and R20mm has 20.
/// Also: eca_rr1 eca_r10mm eca_r20mm eca_pd R10mm R20mm Rnnmm
/// Example: indices::wet_days(sample().rain.resample("1D").sum(), 1, "2D").max() => 2.0
fn wet_days(pr, threshold, freq) { let x = daily_rain(pr); days(x, x >= mm(threshold), freq, "wet_days") }
fn wet_days(pr, threshold) { wet_days(pr, threshold, "YS") }
fn wet_days(pr) { wet_days(pr, 1) }

/// The most rain in `window` days running, 5 by default. A window counts toward the period in which it ends.
/// Also: eca_rx5day Rx5day
/// Example: indices::wettest_days(sample().rain.resample("1D").sum(), 2, "2D").max() => 12.0
fn wettest_days(pr, window, freq) {
    let x = daily_rain(pr);
    let most = if window == 1 { whole(x, freq).max() } else { x.rolling(weather::along_time(x, window)).sum().resample(freq).max() };
    quantity::labelled(most.where(whole(x, freq).max().notnull()), `rx${window}day`, "mm")
}
fn wettest_days(pr, window) { wettest_days(pr, window, "YS") }
fn wettest_days(pr) { wettest_days(pr, 5) }

/// The most rain in one day.
/// Also: eca_rx1day Rx1day
/// Example: indices::max_1day_precipitation_amount(sample().rain.resample("1D").sum(), "2D").max() => 6.0
fn max_1day_precipitation_amount(pr, freq) { quantity::labelled(whole(daily_rain(pr), freq).max(), "rx1day", "mm") }
fn max_1day_precipitation_amount(pr) { max_1day_precipitation_amount(pr, "YS") }

private fn total(x, condition, freq) { whole(x.where(condition | x.isnull(), 0), freq).sum() }

/// The rain of the days with at least `threshold`. That is 0 by default, as in xclim, and 1 mm for the ETCCDI.
/// Also: PRCPTOT
/// Example: indices::prcptot(sample().rain.resample("1D").sum(), 1, "2D").max() => 12.0
fn prcptot(pr, threshold, freq) {
    let x = daily_rain(pr);
    quantity::labelled(total(x, x >= mm(threshold), freq), "prcptot", "mm")
}
fn prcptot(pr, threshold) { prcptot(pr, threshold, "YS") }
fn prcptot(pr) { prcptot(pr, 0) }

/// The mean rain of the days with at least `threshold`, which is 1 mm by default. With no such day it is missing.
/// Also: eca_sdii SDII
/// Example: indices::daily_pr_intensity(sample().rain.resample("1D").sum(), 1, "2D").max() => 6.0
fn daily_pr_intensity(pr, threshold, freq) {
    quantity::labelled(prcptot(pr, threshold, freq) / wet_days(pr, threshold, freq), "sdii", "mm d-1")
}
fn daily_pr_intensity(pr, threshold) { daily_pr_intensity(pr, threshold, "YS") }
fn daily_pr_intensity(pr) { daily_pr_intensity(pr, 1) }

/// Each cell's percentile of the days with at least 1 mm. It is missing where the base period has none.
private fn wet_percentile(x, per, base) {
    let wet = percentiles::base_period(x.where(x >= 1), base);
    apply(|days| percentiles::percentile(days, per), wet, x.axis("time"))
}

private fn rain_over(x, per, freq, base) {
    let limit = wet_percentile(x, per, base);
    total(x, x > limit, freq).where(limit.notnull())
}

/// The rain of the days above the 95th percentile of the base period's wet days, which have at least 1 mm.
/// Also: R95pTOT
/// Example: indices::r95ptot(date_range("2001-01-01", 365).dayofyear).item() => 6417.0
fn r95ptot(pr, freq, base) { quantity::labelled(rain_over(daily_rain(pr), 95, freq, base), "r95ptot", "mm") }
fn r95ptot(pr, freq) { r95ptot(pr, freq, ()) }
fn r95ptot(pr) { r95ptot(pr, "YS") }

/// The rain of the days above the 99th percentile of the base period's wet days, which have at least 1 mm.
/// Also: R99pTOT
/// Example: indices::r99ptot(date_range("2001-01-01", 365).dayofyear).item() => 1092.0
fn r99ptot(pr, freq, base) { quantity::labelled(rain_over(daily_rain(pr), 99, freq, base), "r99ptot", "mm") }
fn r99ptot(pr, freq) { r99ptot(pr, freq, ()) }
fn r99ptot(pr) { r99ptot(pr, "YS") }

/// The days above the percentile `per`, 95 by default, of the base period's wet days.
/// Also: eca_r95p eca_r99p
/// Example: indices::days_over_precip_thresh(date_range("2001-01-01", 365).dayofyear).item() => 18.0
fn days_over_precip_thresh(pr, freq, base, per) {
    let x = daily_rain(pr);
    let limit = wet_percentile(x, per, base);
    days(x.where(limit.notnull()), x > limit, freq, "days_over_precip_thresh")
}
fn days_over_precip_thresh(pr, freq, base) { days_over_precip_thresh(pr, freq, base, 95) }
fn days_over_precip_thresh(pr, freq) { days_over_precip_thresh(pr, freq, ()) }
fn days_over_precip_thresh(pr) { days_over_precip_thresh(pr, "YS") }

/// The share that those days have in the rain of all days above 1 mm. This is what ECA&D calls R95pTOT.
/// Also: eca_r95ptot eca_r99ptot
/// Example: round(indices::fraction_over_precip_thresh(date_range("2001-01-01", 365).dayofyear).item(), 3) => 0.096
fn fraction_over_precip_thresh(pr, freq, base, per) {
    let x = daily_rain(pr);
    quantity::labelled(rain_over(x, per, freq, base) / total(x, x > 1, freq), "fraction_over_precip_thresh", "1")
}
fn fraction_over_precip_thresh(pr, freq, base) { fraction_over_precip_thresh(pr, freq, base, 95) }
fn fraction_over_precip_thresh(pr, freq) { fraction_over_precip_thresh(pr, freq, ()) }
fn fraction_over_precip_thresh(pr) { fraction_over_precip_thresh(pr, "YS") }

/// The days whose minimum is below freezing.
/// Also: eca_fd FD
/// Example: indices::frost_days(sample().t2m.resample("1D").min(), "2D").max() => 1.0
fn frost_days(tasmin, freq) {
    let x = weather::daily(tasmin);
    days(x, x < in_units_of(x, 0), freq, "frost_days")
}
fn frost_days(tasmin) { frost_days(tasmin, "YS") }

/// The days whose maximum is above `threshold`, which is 25 by default.
/// Also: eca_su SU
/// Example: indices::summer_days(sample().t2m.resample("1D").max(), 25, "2D").max() => 2.0
fn summer_days(tasmax, threshold, freq) {
    let x = weather::daily(tasmax);
    days(x, x > in_units_of(x, threshold), freq, "summer_days")
}
fn summer_days(tasmax, threshold) { summer_days(tasmax, threshold, "YS") }
fn summer_days(tasmax) { summer_days(tasmax, 25) }

/// The days whose maximum is below freezing.
/// Also: eca_id ID
/// Example: indices::ice_days(date_range("2001-01-01", 365).month - 2).item() => 31.0
fn ice_days(tasmax, freq) { frost_days(tasmax, freq).rename("ice_days") }
fn ice_days(tasmax) { ice_days(tasmax, "YS") }

/// The days whose minimum is above `threshold`, which is 20 by default.
/// Also: eca_tr TR tropical_nights
/// Example: indices::tn_days_above(sample().t2m.resample("1D").min(), 20, "2D").max() => 2.0
fn tn_days_above(tasmin, threshold, freq) { summer_days(tasmin, threshold, freq).rename("tn_days_above") }
fn tn_days_above(tasmin, threshold) { tn_days_above(tasmin, threshold, "YS") }
fn tn_days_above(tasmin) { tn_days_above(tasmin, 20) }

/// It goes through degrees Celsius to refuse what is no temperature.
private fn with_units(x) {
    quantity::given_in(weather::temperature(x), "degC");
    x.assign_attrs(#{units: x.units ?? "degC"})
}

private fn extreme(found, x, name) { quantity::like(found, with_units(x)).rename(name) }

/// The highest daily maximum, in the field's own units.
/// Also: TXx
/// Example: indices::tx_max(sample().t2m.resample("1D").max(), "2D").max() => 309.0
fn tx_max(tasmax, freq) { extreme(whole(weather::daily(tasmax), freq).max(), tasmax, "tx_max") }
fn tx_max(tasmax) { tx_max(tasmax, "YS") }

/// The lowest daily maximum, in the field's own units.
/// Also: TXn
/// Example: indices::tx_min(sample().t2m.resample("1D").max(), "2D").max() => 305.0
fn tx_min(tasmax, freq) { extreme(whole(weather::daily(tasmax), freq).min(), tasmax, "tx_min") }
fn tx_min(tasmax) { tx_min(tasmax, "YS") }

/// The highest daily minimum, in the field's own units.
/// Also: TNx
/// Example: indices::tn_max(sample().t2m.resample("1D").min(), "2D").max() => 306.0
fn tn_max(tasmin, freq) { extreme(whole(weather::daily(tasmin), freq).max(), tasmin, "tn_max") }
fn tn_max(tasmin) { tn_max(tasmin, "YS") }

/// The lowest daily minimum, in the field's own units.
/// Also: TNn
/// Example: indices::tn_min(sample().t2m.resample("1D").min(), "2D").max() => 302.0
fn tn_min(tasmin, freq) { extreme(whole(weather::daily(tasmin), freq).min(), tasmin, "tn_min") }
fn tn_min(tasmin) { tn_min(tasmin, "YS") }

/// The mean of each day's maximum less its minimum, in kelvins.
/// Also: DTR
/// Example: let by = sample().t2m.resample("1D"); round(indices::daily_temperature_range(by.min(), by.max(), "2D").max(), 6) => 3.0
fn daily_temperature_range(tasmin, tasmax, freq) {
    let range = daily_celsius(tasmax.astype("float64")) - daily_celsius(tasmin.astype("float64"));
    quantity::labelled(whole(range, freq).mean(), "dtr", "K").assign_attrs(#{units_metadata: "temperature: difference"})
}
fn daily_temperature_range(tasmin, tasmax) { daily_temperature_range(tasmin, tasmax, "YS") }

// A function of a period gets one array, so each day is a sum of these marks.
const WARM = 1;
const MIDDLE = 2;

/// The first day, from `from` on, of `window` days running that are all warm, or all cold. With none it is the end.
private fn first_run(days, is_warm, window, from) {
    let run = 0;
    for day in from..days.len {
        run = if (days[day] == WARM || days[day] == MIDDLE + WARM) == is_warm { run + 1 } else { 0 };
        if run == window { return day + 1 - window; }
    }
    days.len
}

private fn season_length(days, window) {
    let middle = max(days.index_of(MIDDLE), days.index_of(MIDDLE + WARM));
    if middle < 1 { throw "a growing season needs its mid_date inside each period, after the first day"; }
    let start = first_run(days, true, window, 0);
    if start < middle { (first_run(days, false, window, middle) - start).to_float() } else { 0.0 }
}

/// The days from the first `window` days running, 6 by default, whose mean is at least `threshold`, 5, until the first
/// such run below it. The season starts before `mid_date`, "07-01", and ends no sooner. In the southern hemisphere,
/// give "01-01" and the `freq` "YS-JUL".
/// Also: eca_gsl GSL
/// Example: indices::growing_season_length(15 - abs(date_range("2001-01-01", 365).dayofyear - 200) / 10).item() => 201.0
fn growing_season_length(tas, threshold, window, mid_date, freq) {
    if type_of(window) != "i64" || window < 1 { throw `the window must be 1 day or more, not ${window}`; }
    let x = weather::daily(tas);
    let dates = x[x.axis("time")];
    let middle = with_argument("mid_date", || time(`2001-${mid_date}`, dates.calendar));
    let is_middle = (dates.month == middle.month) & (dates.day == middle.day);
    let marks = select(x >= in_units_of(x, threshold), WARM, 0) + select(is_middle, MIDDLE, 0);
    let length = whole(marks.where(x.notnull()), freq).reduce(|days| season_length(days, window));
    quantity::labelled(length, "growing_season_length", "days")
}
fn growing_season_length(tas, threshold, window, mid_date) {
    growing_season_length(tas, threshold, window, mid_date, "YS")
}
fn growing_season_length(tas, threshold, window) { growing_season_length(tas, threshold, window, "07-01") }
fn growing_season_length(tas, threshold) { growing_season_length(tas, threshold, 6) }
fn growing_season_length(tas) { growing_season_length(tas, 5) }

/// The threshold is converted, not the field, so that rounding cannot move a value across it.
private fn in_units_of(x, threshold) {
    let own = with_units(x);
    let given = field(quantity::parsed(threshold));
    let units = with_units(given).units;
    // The threshold of an anomaly is a difference too, and converts with no offset.
    let converted = quantity::like(given, own).convert_units(own.units, units);
    if converted.ndim == 0 { converted.item() } else { converted }
}

private fn excess(tas, base) {
    let x = daily_celsius(tas);
    x - in_units_of(x, base)
}

private fn degree_days(excess, freq, name) {
    quantity::labelled(whole(excess.clip(0), freq).sum(), name, "K days")
}

/// The sum of daily means above `base`, which is 4 by default.
/// Also: gdd
/// Example: round(indices::growing_degree_days(sample().t2m.resample("1D").mean(), 30, "2D").max(), 2) => 4.7
fn growing_degree_days(tas, base, freq) { degree_days(excess(tas, base), freq, "growing_degree_days") }
fn growing_degree_days(tas, base) { growing_degree_days(tas, base, "YS") }
fn growing_degree_days(tas) { growing_degree_days(tas, 4) }

/// The sum of daily means above `base`, which is 18 by default.
/// Example: round(indices::cooling_degree_days(sample().t2m.resample("1D").mean(), 30, "2D").max(), 2) => 4.7
fn cooling_degree_days(tas, base, freq) { degree_days(excess(tas, base), freq, "cooling_degree_days") }
fn cooling_degree_days(tas, base) { cooling_degree_days(tas, base, "YS") }
fn cooling_degree_days(tas) { cooling_degree_days(tas, 18) }

/// The sum of daily means below `base`, which is 17 by default.
/// Also: eca_hd hdd
/// Example: round(indices::heating_degree_days(sample().t2m.resample("1D").mean(), 17, "2D").max(), 2) => 33.3
fn heating_degree_days(tas, base, freq) { degree_days(-excess(tas, base), freq, "heating_degree_days") }
fn heating_degree_days(tas, base) { heating_degree_days(tas, base, "YS") }
fn heating_degree_days(tas) { heating_degree_days(tas, 17) }

/// The days above each cell's quantile `q` for the calendar month, taken over the slice `base` or the whole
/// record. `tx90p` differs: it takes the quantile in a window around each day of the year.
/// Example: indices::days_above_quantile(sample().t2m.resample("1D").max(), 0.9, "2D").max() => 1.0
fn days_above_quantile(data, q, freq, base) {
    let is_above = anomalies::exceeds(weather::daily(data), q, "month", base);
    quantity::labelled(whole(is_above, freq).sum(), "days_above", "days")
}
fn days_above_quantile(data, q, freq) { days_above_quantile(data, q, freq, ()) }
fn days_above_quantile(data, q) { days_above_quantile(data, q, "YS") }

/// The days whose maximum is above the 90th percentile of five days around that day of the year.
/// Also: eca_tx90p TX90p
/// Example: indices::tx90p(date_range("2001-01-01", 1095).year, "YS", "2002").values() => [0.0, 0.0, 365.0]
fn tx90p(tasmax, freq, base, options) { percentiles::days_above(tasmax, 90, freq, base, options).rename("tx90p") }
fn tx90p(tasmax, freq, base) { tx90p(tasmax, freq, base, #{}) }
fn tx90p(tasmax, freq) { tx90p(tasmax, freq, ()) }
fn tx90p(tasmax) { tx90p(tasmax, "YS") }

/// The days whose maximum is below the 10th percentile of five days around that day of the year.
/// Also: eca_tx10p TX10p
/// Example: indices::tx10p(date_range("2001-01-01", 1095).year, "YS", "2002").values() => [365.0, 0.0, 0.0]
fn tx10p(tasmax, freq, base, options) { percentiles::days_below(tasmax, 10, freq, base, options).rename("tx10p") }
fn tx10p(tasmax, freq, base) { tx10p(tasmax, freq, base, #{}) }
fn tx10p(tasmax, freq) { tx10p(tasmax, freq, ()) }
fn tx10p(tasmax) { tx10p(tasmax, "YS") }

/// The days whose minimum is above the 90th percentile of five days around that day of the year.
/// Also: eca_tn90p TN90p
/// Example: indices::tn90p(date_range("2001-01-01", 1095).year, "YS", "2002").values() => [0.0, 0.0, 365.0]
fn tn90p(tasmin, freq, base, options) { percentiles::days_above(tasmin, 90, freq, base, options).rename("tn90p") }
fn tn90p(tasmin, freq, base) { tn90p(tasmin, freq, base, #{}) }
fn tn90p(tasmin, freq) { tn90p(tasmin, freq, ()) }
fn tn90p(tasmin) { tn90p(tasmin, "YS") }

/// The days whose minimum is below the 10th percentile of five days around that day of the year.
/// Also: eca_tn10p TN10p
/// Example: indices::tn10p(date_range("2001-01-01", 1095).year, "YS", "2002").values() => [365.0, 0.0, 0.0]
fn tn10p(tasmin, freq, base, options) { percentiles::days_below(tasmin, 10, freq, base, options).rename("tn10p") }
fn tn10p(tasmin, freq, base) { tn10p(tasmin, freq, base, #{}) }
fn tn10p(tasmin, freq) { tn10p(tasmin, freq, ()) }
fn tn10p(tasmin) { tn10p(tasmin, "YS") }

private fn of_spells(options) { weather::settings(options, #{bootstrap: false, window: 6, doy_window: 5}) }

/// The days of `tx90p` that lie in spells of 6 days or more, or of the option `window`.
/// Also: eca_hwfi WSDI
/// Example: indices::warm_spell_duration_index(date_range("2001-01-01", 1095).year, "YS", "2002").values() => [0.0, 0.0, 365.0]
fn warm_spell_duration_index(tasmax, freq, base, options) {
    percentiles::days_above(tasmax, 90, freq, base, of_spells(options)).rename("warm_spell_duration_index")
}
fn warm_spell_duration_index(tasmax, freq, base) { warm_spell_duration_index(tasmax, freq, base, #{}) }
fn warm_spell_duration_index(tasmax, freq) { warm_spell_duration_index(tasmax, freq, ()) }
fn warm_spell_duration_index(tasmax) { warm_spell_duration_index(tasmax, "YS") }

/// The days of `tn10p` that lie in spells of 6 days or more, or of the option `window`.
/// Also: eca_cwfi CSDI
/// Example: indices::cold_spell_duration_index(date_range("2001-01-01", 1095).year, "YS", "2002").values() => [365.0, 0.0, 0.0]
fn cold_spell_duration_index(tasmin, freq, base, options) {
    percentiles::days_below(tasmin, 10, freq, base, of_spells(options)).rename("cold_spell_duration_index")
}
fn cold_spell_duration_index(tasmin, freq, base) { cold_spell_duration_index(tasmin, freq, base, #{}) }
fn cold_spell_duration_index(tasmin, freq) { cold_spell_duration_index(tasmin, freq, ()) }
fn cold_spell_duration_index(tasmin) { cold_spell_duration_index(tasmin, "YS") }

/// xclim's name for `dry_spell`.
/// Example: indices::maximum_consecutive_dry_days(sample().rain.resample("1D").sum(), 10, "2D").max() => 2.0
fn maximum_consecutive_dry_days(pr, threshold, freq) { dry_spell(pr, threshold, freq) }
fn maximum_consecutive_dry_days(pr, threshold) { dry_spell(pr, threshold) }
fn maximum_consecutive_dry_days(pr) { dry_spell(pr) }

/// xclim's name for `wet_spell`.
/// Example: indices::maximum_consecutive_wet_days(sample().rain.resample("1D").sum(), 1, "2D").max() => 2.0
fn maximum_consecutive_wet_days(pr, threshold, freq) { wet_spell(pr, threshold, freq) }
fn maximum_consecutive_wet_days(pr, threshold) { wet_spell(pr, threshold) }
fn maximum_consecutive_wet_days(pr) { wet_spell(pr) }

/// xclim's name for `wet_days`.
/// Example: indices::wetdays(sample().rain.resample("1D").sum(), 1, "2D").max() => 2.0
fn wetdays(pr, threshold, freq) { wet_days(pr, threshold, freq) }
fn wetdays(pr, threshold) { wet_days(pr, threshold) }
fn wetdays(pr) { wet_days(pr) }

/// xclim's name for `wettest_days`, with its default `window` of 1.
/// Example: indices::max_n_day_precipitation_amount(sample().rain.resample("1D").sum(), 2, "2D").max() => 12.0
fn max_n_day_precipitation_amount(pr, window, freq) { wettest_days(pr, window, freq) }
fn max_n_day_precipitation_amount(pr, window) { wettest_days(pr, window) }
fn max_n_day_precipitation_amount(pr) { wettest_days(pr, 1) }

/// xclim's name for `summer_days`.
/// Example: indices::tx_days_above(sample().t2m.resample("1D").max(), 25, "2D").max() => 2.0
fn tx_days_above(tasmax, threshold, freq) { summer_days(tasmax, threshold, freq) }
fn tx_days_above(tasmax, threshold) { summer_days(tasmax, threshold) }
fn tx_days_above(tasmax) { summer_days(tasmax) }
