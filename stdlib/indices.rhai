//! Climate indices of daily fields, as xclim defines them. Each gives one value for each period of `freq`,
//! which is "YS" by default. A period that lacks a day is missing, and a spell ends with its period.
//! Fields are converted from their `units`; without units they are in degrees Celsius or mm per day, as
//! thresholds always are.

import "quantity" as quantity;
import "anomalies" as anomalies;

/// Counting hours as days would be a wrong number, so any other step is refused. Absent days become missing.
private fn daily(x) {
    let steps = x[x.axis("time")].notnull().resample("1D").sum().fillna(0);
    if steps.max() > 1 || steps.median() < 1 {
        throw "this index needs daily values: reduce finer steps first, as with resample(\"1D\").mean()";
    }
    if steps.min() < 1 { x.resample("1D").max() } else { x }
}

/// Kelvins without units must not pass for degrees Celsius.
private fn temperature(x) {
    let first = #{};
    first[x.axis("time")] = 0..10;
    if !quantity::has_had_units(x) && x.isel(first).max() > 150 {
        throw "this temperature has no units, and is too high for degrees Celsius: add assign_attrs(#{units: \"K\"})";
    }
    x
}

private fn celsius(x) { daily(quantity::given_in(temperature(x), "degC")) }

private fn rain(x) {
    let amount = x;
    try { amount = quantity::given_in(x, "mm"); } catch { amount = x.convert_units("mm/day"); }
    daily(amount)
}

private fn whole(x, freq) { x.resample(freq, #{min_coverage: 1}) }

private fn days(x, condition, freq, name) {
    quantity::labelled(whole(select(condition, 1.0, 0.0).where(x.notnull()), freq).sum(), name, "days")
}

private fn spell(x, condition, freq, name) {
    let longest = condition.resample(freq).run_lengths().max();
    quantity::labelled(longest.where(whole(x, freq).max().notnull()), name, "days")
}

/// The longest run of days with less rain than `threshold`, which is 1 mm by default.
/// Also: eca_cdd maximum_consecutive_dry_days
/// Example: indices::dry_spell(sample().rain.resample("1D").sum(), 10, "2D").max() => 2.0
fn dry_spell(pr, threshold, freq) { let x = rain(pr); spell(x, x < threshold, freq, "cdd") }
fn dry_spell(pr, threshold) { dry_spell(pr, threshold, "YS") }
fn dry_spell(pr) { dry_spell(pr, 1) }

/// The longest run of days with at least `threshold` of rain, which is 1 mm by default.
/// Also: eca_cwd maximum_consecutive_wet_days
/// Example: indices::wet_spell(sample().rain.resample("1D").sum(), 1, "2D").max() => 2.0
fn wet_spell(pr, threshold, freq) { let x = rain(pr); spell(x, x >= threshold, freq, "cwd") }
fn wet_spell(pr, threshold) { wet_spell(pr, threshold, "YS") }
fn wet_spell(pr) { wet_spell(pr, 1) }

/// The days with at least `threshold` of rain, which is 1 mm by default.
/// Also: eca_rr1 eca_r10mm eca_r20mm wetdays
/// Example: indices::wet_days(sample().rain.resample("1D").sum(), 1, "2D").max() => 2.0
fn wet_days(pr, threshold, freq) { let x = rain(pr); days(x, x >= threshold, freq, "wet_days") }
fn wet_days(pr, threshold) { wet_days(pr, threshold, "YS") }
fn wet_days(pr) { wet_days(pr, 1) }

/// The most rain in `window` days running, 5 by default. A window counts toward the period in which it ends.
/// Also: eca_rx5day eca_rx1day rx5day max_n_day_precipitation_amount
/// Example: indices::wettest_days(sample().rain.resample("1D").sum(), 2, "2D").max() => 12.0
fn wettest_days(pr, window, freq) {
    let x = rain(pr);
    let width = #{};
    width[x.axis("time")] = window;
    let most = x.rolling(width).sum().resample(freq).max();
    quantity::labelled(most.where(whole(x, freq).max().notnull()), `rx${window}day`, "mm")
}
fn wettest_days(pr, window) { wettest_days(pr, window, "YS") }
fn wettest_days(pr) { wettest_days(pr, 5) }

/// The days whose minimum is below freezing.
/// Also: eca_fd
/// Example: indices::frost_days(sample().t2m.resample("1D").min(), "2D").max() => 1.0
fn frost_days(tasmin, freq) { let x = daily(tasmin); days(x, x < in_units_of(x, 0), freq, "frost_days") }
fn frost_days(tasmin) { frost_days(tasmin, "YS") }

/// The days whose maximum is above `threshold`, which is 25 by default.
/// Also: eca_su tx_days_above tropical_nights
/// Example: indices::summer_days(sample().t2m.resample("1D").max(), 25, "2D").max() => 2.0
fn summer_days(tasmax, threshold, freq) {
    let x = daily(tasmax);
    days(x, x > in_units_of(x, threshold), freq, "summer_days")
}
fn summer_days(tasmax, threshold) { summer_days(tasmax, threshold, "YS") }
fn summer_days(tasmax) { summer_days(tasmax, 25) }

/// The threshold is converted, not the field, so that rounding cannot move a value across it.
private fn in_units_of(x, degrees) {
    let units = quantity::given_in(temperature(x), x.units ?? "degC").units;
    if units == () { degrees } else { convert_units(degrees, units, "degC") }
}

private fn degree_days(excess, freq, name) {
    quantity::labelled(whole(excess.clip(0), freq).sum(), name, "K days")
}

/// The sum of daily means above `base`, which is 4 by default.
/// Also: gdd
/// Example: round(indices::growing_degree_days(sample().t2m.resample("1D").mean(), 30, "2D").max(), 2) => 4.7
fn growing_degree_days(tas, base, freq) { degree_days(celsius(tas) - base, freq, "growing_degree_days") }
fn growing_degree_days(tas, base) { growing_degree_days(tas, base, "YS") }
fn growing_degree_days(tas) { growing_degree_days(tas, 4) }

/// The sum of daily means above `base`, which is 18 by default.
/// Example: round(indices::cooling_degree_days(sample().t2m.resample("1D").mean(), 30, "2D").max(), 2) => 4.7
fn cooling_degree_days(tas, base, freq) { degree_days(celsius(tas) - base, freq, "cooling_degree_days") }
fn cooling_degree_days(tas, base) { cooling_degree_days(tas, base, "YS") }
fn cooling_degree_days(tas) { cooling_degree_days(tas, 18) }

/// The sum of daily means below `base`, which is 17 by default.
/// Also: eca_hd hdd
/// Example: round(indices::heating_degree_days(sample().t2m.resample("1D").mean(), 17, "2D").max(), 2) => 33.3
fn heating_degree_days(tas, base, freq) { degree_days(base - celsius(tas), freq, "heating_degree_days") }
fn heating_degree_days(tas, base) { heating_degree_days(tas, base, "YS") }
fn heating_degree_days(tas) { heating_degree_days(tas, 17) }

/// The days above each cell's quantile `q` for the calendar month, taken over the slice `base` or the whole
/// record. xclim's tx90p differs: it takes the quantile in a window around each day of the year.
/// Also: eca_tx90p tx90p
/// Example: indices::days_above_quantile(sample().t2m.resample("1D").max(), 0.9, "2D").max() => 1.0
fn days_above_quantile(data, q, freq, base) {
    quantity::labelled(whole(anomalies::exceeds(daily(data), q, "month", base), freq).sum(), "days_above", "days")
}
fn days_above_quantile(data, q, freq) { days_above_quantile(data, q, freq, ()) }
fn days_above_quantile(data, q) { days_above_quantile(data, q, "YS") }
