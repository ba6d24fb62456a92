//! Several models as one field, along the dimension `realization`, whatever their calendars, grids and units.

import "quantity" as quantity;
import "weather" as weather;

const DAY = 86400;
const MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];

/// The frequency that labels each step by its start. Seasons and water years must be labelled so already.
private fn frequency_of(x) {
    let step = if x.sizes.time > 1 { quantity::plain(x.time.diff()).median() / DAY } else { NAN };
    let start = x.time.min();
    let is_by_start = ((x.time.day == 1) & (x.time.hour == 0)).all();
    if step == 1 { return "1D"; }
    if step >= 28 && step <= 31 { return "MS"; }
    if step >= 89 && step <= 92 && is_by_start { return `QS-${MONTHS[(start.month - 1) % 3]}`; }
    if step >= 360 && step <= 366 && is_by_start && start.month > 1 { return `YS-${MONTHS[start.month - 1]}`; }
    if step >= 360 && step <= 366 { return "YS"; }
    throw "each member needs several days, months or years, or seasons that are labelled by their first day";
}

private fn by_start(x, freq) { if freq.contains("-") { x } else { x.resample(freq).first() } }

private fn is_on(x, grid) {
    ["lat", "lon"].all(|role| x[x.axis(role)].values() == grid[grid.axis(role)].values())
}

private fn has_map(x) {
    try { x.axis("lat"); x.axis("lon"); } catch { return false; }
    true
}

/// Only the labels of its axes: a height or a member's name would keep it from joining the others.
private fn bare(x) {
    let dims = x.dims;
    x.drop_vars(x.coords.keys().filter(|name| name !in dims))
}

private fn on_one_time_axis(members, calendar) {
    let named = members.map(|x| if x.axis("time") == "time" { x } else { x.rename(time_as(x.axis("time"))) });
    let freq = frequency_of(named[0]);
    for other in named.map(|x| frequency_of(x)) {
        if other != freq { throw `the members differ in their time steps, ${freq} and ${other}: resample() them first`; }
    }
    let calendars = named.map(|x| x.time.min().calendar);
    let own = calendars[0];
    let common = calendar ?? if calendars.all(|name| name == own) { own } else { "noleap" };
    if freq == "1D" && common != "360_day" && "360_day" in calendars {
        note("members of 360 days lack 5 days of each year, so their yearly indices are missing: compute those first");
    }
    let alignment = if freq == "1D" { "year" } else { "date" };
    let converted = named.map(|x| by_start(x, freq).convert_calendar(common, #{align_on: alignment}));
    let ends = field(converted.map(|x| [x.time.min(), x.time.max()]));
    let times = date_range(ends.min(), ends.max(), freq).values();
    converted.map(|x| x.reindex(#{time: times}))
}

private fn time_as(name) {
    let names = #{};
    names[name] = "time";
    names
}

/// Joins `members`, an array of fields or a map of them by name. They take the units of the first, and all the times
/// that any has, labelled by the start of each day, month, season or year. The options are `grid`, by default that of
/// the first; the regridding `method`, "conservative"; and the `calendar`, which is "noleap" where they differ.
/// Also: ensemble multimodel
/// Example: ensembles::create_ensemble([sample().t2m.mean("time"), sample().t2m.max("time")]).shape => [2, 3, 4]
fn create_ensemble(members, options) {
    let o = weather::settings(options, #{grid: (), method: "conservative", calendar: ()});
    let is_named = type_of(members) == "map";
    let all = if is_named { members.values() } else { members };
    if all.is_empty() { throw "an ensemble needs members"; }
    let first = all[0];
    if first.units != () { all = all.map(|x| quantity::given_in(x, first.units)); }
    let dims = first.dims;
    if dims.some(|dim| first[dim].dtype == "time") { all = on_one_time_axis(all, o.calendar); }
    if has_map(first) {
        let grid = o.grid ?? first;
        all = all.map(|x| if type_of(grid) != "map" && is_on(x, grid) { x } else { x.regrid(grid, o.method) });
    }
    let labels = if is_named { members.keys() } else { arange(0, all.len()).values() };
    concat(all.map(|x| bare(x)), "realization").assign_coords(#{realization: labels})
}
fn create_ensemble(members) { create_ensemble(members, #{}) }

/// A dataset of the members' `mean`, `stdev`, `min` and `max`, and the `count` of those that have a value.
/// Also: ensmean ensstd ensmin ensmax
/// Example: ensembles::ensemble_mean_std_max_min(field([1, 3], #{dims: ["realization"]})).stdev.item() => 1.0
fn ensemble_mean_std_max_min(ensemble) {
    let dim = "realization";
    dataset(#{
        mean: ensemble.mean(dim),
        stdev: ensemble.std(dim),
        min: ensemble.min(dim),
        max: ensemble.max(dim),
        count: ensemble.count(dim),
    })
}

/// The members' percentiles, by default 10, 50 and 90, along `percentiles`.
/// Also: enspctl
/// Example: ensembles::ensemble_percentiles(field([0, 10], #{dims: ["realization"]})).values() => [1.0, 5.0, 9.0]
fn ensemble_percentiles(ensemble, percentiles) {
    let quantiles = ensemble.quantile(percentiles.map(|percent| percent / 100), "realization");
    quantiles.rename(#{quantile: "percentiles"}).assign_coords(#{percentiles: percentiles})
}
fn ensemble_percentiles(ensemble) { ensemble_percentiles(ensemble, [10, 50, 90]) }

/// The share of the members whose `change` has the commonest sign. No change counts as a third sign.
/// Also: robustness_fractions stippling
/// Example: ensembles::agreement(field([2, 1, 3, -1], #{dims: ["realization"]})).item() => 0.75
fn agreement(change) {
    let dim = "realization";
    let most = maximum(maximum((change > 0).sum(dim), (change < 0).sum(dim)), (change == 0).sum(dim));
    quantity::labelled(most / change.count(dim), "agreement", "1")
}
