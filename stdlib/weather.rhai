//! What the indices and models of the library ask of their inputs. It is of use for a model of your own, too.

import "quantity" as quantity;

const DAY = 86400;

/// The `defaults`, with `options` in their place. An option that has no default is an error.
/// Example: weather::settings(#{depth: 2}, #{depth: 1, rate: 5}) => #{depth: 2, rate: 5}
fn settings(options, defaults) {
    if type_of(options) != "map" { throw `the options must be a map with some of: ${defaults.keys().join(", ")}`; }
    for key in options.keys() {
        if key !in defaults { throw `there is no option ${key}; the choices are: ${defaults.keys().join(", ")}`; }
    }
    defaults + options
}

/// A map from the name of the time dimension to `value`, as `sel`, `rolling` and `rename` take it.
/// Example: weather::along_time(sample().rain, 3) => #{time: 3}
fn along_time(x, value) {
    let labels = #{};
    labels[x.axis("time")] = value;
    labels
}

private fn steps_in_each(x, freq) { x[x.axis("time")].notnull().resample(freq).sum().fillna(0) }

/// Whether no month has more than one step, and most have one.
/// Example: weather::is_monthly(sample().rain) => false
fn is_monthly(x) {
    let steps = steps_in_each(x, "MS");
    steps.size > 1 && steps.max() == 1 && steps.median() == 1
}

/// A daily field in order and with a step for every day, so that an absent day is missing. Other steps are refused.
/// Example: weather::daily(field([1, 2, 4], #{dims: ["time"], coords: #{time: ["2020-01-01", "2020-01-02",
/// "2020-01-04"]}})).values() => [1.0, 2.0, NaN, 4.0]
fn daily(x) {
    let steps = steps_in_each(x, "1D");
    if steps.max() > 1 { throw "this needs daily values: reduce finer steps first, as with resample(\"1D\").mean()"; }
    let ordered = x.sortby(x.axis("time"));
    if steps.min() == 1 { return ordered; }
    let times = ordered[x.axis("time")];
    if times.diff().median() > 1.5 * DAY { throw "this needs daily values, and most steps are further apart"; }
    x.resample("1D").max().assign_coords(along_time(x, date_range(times.min(), steps.size, "1D")))
}

/// The plain numbers of a field in `units`, for formulas that have units of their own built in.
/// Example: weather::plain(sample().rain, "cm").max() => 0.5
fn plain(x, units) {
    if type_of(x) == "Field" { field(quantity::given_in(x, units), #{attrs: #{}}) } else { x }
}

private fn early_peak(x) {
    let early = x;
    try { early = x.isel(along_time(x, slice(0, 31))); } catch {}
    early.max()
}

/// A temperature as it is. Kelvins without units are refused, since they would pass for degrees Celsius.
/// Example: weather::temperature(sample().t2m).units => "K"
fn temperature(x) {
    if !quantity::has_had_units(x) && early_peak(x) > 150 {
        throw "this temperature has no units, and is too high for degrees Celsius: add assign_attrs(#{units: \"K\"})";
    }
    x
}

/// Plain degrees Celsius.
/// Example: round(weather::celsius(sample().t2m).max(), 2) => 35.85
fn celsius(x) { plain(temperature(x), "degC") }

/// Plain relative humidity in per cent, and at most 100, which models often exceed. Numbers that belie their units are
/// refused.
/// Example: weather::percent(sample().rain.assign_attrs(#{units: "1"}).clip(0, 0.5)).max() => 50.0
fn percent(x) {
    let humidity = plain(x, "%");
    let peak = early_peak(humidity);
    if peak <= 1.5 { throw "this relative humidity looks like a fraction: add assign_attrs(#{units: \"1\"})"; }
    if peak > 200 { throw "this relative humidity is far above 100 %: check its units"; }
    humidity.clip(0, 100)
}

/// Plain mm for each day, from a daily or monthly field of rates, or of amounts for each step.
/// Example: weather::mm_per_day(sample().rain.resample("1D").sum()).max() => 6.0
fn mm_per_day(x) {
    let is_amount = true;
    try { quantity::given_in(x, "mm"); } catch { is_amount = false; }
    if !is_amount { return plain(x, "mm/day"); }
    if is_monthly(x) { plain(x, "mm") / x[x.axis("time")].days_in_month } else { plain(x, "mm") }
}

/// Plain degrees north: `lat`, which is a field or a number, or for `()` the latitude of the field `x`.
/// Example: weather::latitude(sample().rain, ()).values() => [0.0, 30.0, 60.0]
fn latitude(x, lat) {
    let is_latitude = |name| name in ["lat", "latitude"] || x[name].attrs.get("standard_name") == "latitude"
        || x[name].units in ["degrees_north", "degree_north"];
    let found = if lat == () {
        let coords = x.coords.keys();
        let names = coords.filter(is_latitude);
        if names.len() == 0 { throw "this needs a latitude, and the field has none: give `lat`"; }
        x[names[0]]
    } else {
        field(lat)
    };
    if abs(found).max() > 90 { throw "a latitude must be from -90 to 90 degrees"; }
    plain(found, "degree").astype("float64")
}
