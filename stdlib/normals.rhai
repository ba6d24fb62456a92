//! Normals, and departures from them. A normal has one step, at the start of its base, and the dimension `month` or `dayofyear`.

import "bins" as bins;
import "exports" as exports;

// WMO asks for values in four of five years.
const LEAST_SHARE = 0.8;
const PERIOD_TYPES = #{month: "monthly", dayofyear: "daily"};

// `values` by whole days or months.
private fn gathered(values, record, frequency) {
    let periods = exports::complete_periods(values, record, #{period_type: PERIOD_TYPES[frequency]}, ());
    periods.values.assign_attrs(values.attrs)
}

// A centred mean that goes round the turn of the year.
private fn smoothed(normal, window) {
    if window <= 1 { return normal; }
    if window % 2 == 0 || window > 365 { throw `smoothing_window is an odd number of days up to 365, or 0, not ${window}`; }
    let half = floor_divide(window, 2);
    let round_the_year = mod(arange(-half, 366 + half), 366).values();
    let windows = normal.drop_vars("dayofyear").isel(#{dayofyear: round_the_year}).rolling(#{dayofyear: window}, #{center: true});
    windows.mean().isel(#{dayofyear: slice(half, 366 + half)}).assign_coords(#{dayofyear: arange(1, 367).values()})
}

// The mean for each month or day of the years from `start` up to `limit`.
fn normal_of(values, record, frequency, start, limit, window) {
    bins::one_of("frequency", frequency, PERIOD_TYPES.keys());
    let base = date_range(start, limit - "1s", if frequency == "month" { "MS" } else { "1D" });
    if start + "365D" > limit { throw "the temporal_extent must be at least a year long"; }
    let is_inside = (values.time >= start) & (values.time < limit);
    let periods = if is_inside.any() { gathered(values.sel(#{time: is_inside}), record, frequency) };
    let held = if periods == () { 0 } else { periods.sizes.time };
    if held < LEAST_SHARE * base.size {
        no_data(`${record.dataset_id} has ${held} of the ${base.size} ${PERIOD_TYPES[frequency]} periods from ${start.year} to `
            + `${(limit - "1s").year}, and a normal needs 80% of them: fetch those years first`);
    }
    let groups = periods.groupby(`time.${frequency}`);
    let labels = #{};
    labels[frequency] = arange(1, if frequency == "month" { 13 } else { 367 }).values();
    let expected = base.notnull().groupby(`time.${frequency}`).sum().reindex(labels);
    let normal = groups.mean().reindex(labels).where(groups.count().reindex(labels) >= LEAST_SHARE * expected - 1e-9);
    if frequency == "dayofyear" {
        // A base with no leap year has no 366th day.
        normal = smoothed(normal.where(expected.notnull(), normal.sel(#{dayofyear: 365}).drop_vars("dayofyear")), window);
    }
    normal.astype(values.dtype).assign_attrs(#{units: values.units}).expand_dims(#{time: [start]})
}

fn anomaly_of(values, record, normal, method) {
    bins::one_of("method", method, ["absolute", "relative"]);
    let frequency = PERIOD_TYPES.keys().find(|dim| dim in normal.dims) ?? throw "normal_dataset_id must be a normal, as climate_normal makes";
    if values.y.values() != normal.y.values() || values.x.values() != normal.x.values() { throw "the dataset and the normal are on different grids"; }
    let usual = normal.isel(#{time: 0}).drop_vars("time");
    if values.units != usual.units {
        if values.units == () || usual.units == () { throw "only one of the dataset and the normal has units"; }
        usual = usual.convert_units(values.units);
    }
    // A day's amount has the same units as a month's, so only the normal's own periods will do.
    let periods = gathered(values, record, frequency);
    let departure = periods.groupby(`time.${frequency}`) - usual;
    if method == "absolute" { return #{values: departure, period_type: PERIOD_TYPES[frequency]}; }
    if exports::measures(values.units ?? "", "K") { throw "a temperature has no relative anomaly"; }
    let share = departure.groupby(`time.${frequency}`) / usual.where(usual != 0);
    #{values: (100 * share).assign_attrs(#{units: "%", cell_methods: "time: mean"}), period_type: PERIOD_TYPES[frequency]}
}
