//! Several models as one field, along the dimension `realization`, whatever their calendars, grids and units.

import "quantity" as quantity;
import "weather" as weather;

const DAY = 86400;

/// The frequency that labels each step by its start.
private fn frequency_of(x) {
    let step = if x.sizes.time > 1 { quantity::plain(x.time.diff()).median() / DAY } else { NAN };
    if step == 1 { return "1D"; }
    if step >= 28 && step <= 31 { return "MS"; }
    if step >= 360 && step <= 366 { return "YS"; }
    throw "each member needs several daily, monthly or yearly steps: resample() it first";
}

/// The years of a season or a water year must not pass for calendar years.
private fn by_start(x, freq) {
    if freq == "YS" && ((x.time.day == 1) & (x.time.month > 1)).any() {
        throw "yearly steps must stand for calendar years: give the members labels on 1 January, with assign_coords()";
    }
    x.resample(freq).first()
}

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
    if named.some(|x| frequency_of(x) != freq) { throw "the members differ in their time steps: resample() them first"; }
    let calendars = named.map(|x| x.time.min().calendar);
    let own = calendars[0];
    let common = calendar ?? if calendars.all(|name| name == own) { own } else { "noleap" };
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
/// that any has, labelled by the start of each day, month or year. The options are `grid`, by default that of the first;
/// the regridding `method`, "conservative"; and the `calendar`, which is "noleap" where they differ.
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
