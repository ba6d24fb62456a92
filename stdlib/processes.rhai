//! The built-in processes. processes.yaml declares their arguments.

import "bins" as bins;
import "exports" as exports;

const METHODS = ["mean", "sum", "min", "max"];
// Periods that take no more cells than this are computed once, and not for each statistic.
const MOST_LOADED_CELLS = 8000000;

// The dataset's own variable from `start` on. Hours are counted in the instance's local time.
private fn selected(data, ctx, record, start) {
    let values = data[record.variable];
    if record.period_type == "hourly" && ctx.utc_offset_hours != 0 {
        values = values.assign_coords(#{time: values.time + `${to_int(round(ctx.utc_offset_hours)) * 60}min`});
    }
    let kept = values.time >= (start ?? values.time.min());
    if !kept.any() { no_data(`${record.dataset_id} has no data from ${start} on`); }
    values.sel(#{time: slice(start, ())})
}

fn resample_dataset(args, ctx) {
    let frequency = args.frequency.to_upper();
    let days = frequency.sub_string(0, frequency.len() - 1);
    if !frequency.ends_with("D") || days.is_empty() || days.to_chars().some(|c| c < '0' || c > '9') {
        bins::one_of("frequency", frequency, ["nD", "W-MON", "W-SUN", "MS", "QS", "YS"]);
    }
    let slug = frequency.to_lower();
    slug.replace("-", "_");
    let id = `${args.source_dataset_id}_${slug}_${bins::one_of("method", args.method, METHODS)}`;
    let source = with_argument("source_dataset_id", || ctx.describe_dataset(args.source_dataset_id));
    if args.overwrite || !ctx.is_current(id) {
        let first = with_argument("start", || bins::first_instant(args.start));
        let last = if args.end == () { now() } else { with_argument("end", || time(period_ids(args.end, args.end, "daily")[-1])) };
        let values = selected(ctx.open_dataset(source.dataset_id), ctx, source, first);
        let coverage = bins::share("min_coverage", args.min_coverage);
        let periods = bins::binned(values, source.period_type, frequency, args.method, coverage, |bin| bin.start <= last);
        let result = periods.astype(values.dtype).assign_attrs(periods.attrs).rename(source.variable);
        let name = `${source.dataset_name}, ${frequency} ${args.method}`;
        ctx.save_dataset(id, result, #{name: name, period_type: bins::type_for(frequency)});
    }
    #{artifact_id: id, status: "completed", dataset: ctx.describe_dataset(id)}
}

// The first instant of a temporal_extent, and the one after its last day. Either may be ().
private fn limits_of(extent) {
    if extent.len() != 2 { throw "it is [start, end]"; }
    let start = bins::first_instant(extent[0]);
    let limit = if extent[1] == () { () } else { period_end(period_ids(extent[1], extent[1], "daily")[-1], "daily") };
    if start != () && limit != () && limit <= start { throw "the end comes before the start"; }
    [start, limit]
}

private fn periods_of(args, ctx, record) {
    let limits = with_argument("temporal_extent", || limits_of(args.temporal_extent ?? [(), ()]));
    let values = selected(ctx.open_published(record.dataset_id), ctx, record, limits[0]);
    let notes = [];
    if limits[1] != () {
        if values.time.min() >= limits[1] { no_data(`${record.dataset_id} has no data in the temporal_extent`); }
        values = values.sel(#{time: values.time < limits[1]});
    }
    let held = [record.extent.temporal.start, record.extent.temporal.end];
    let spanned = limits_of(held);
    if limits[0] != () && limits[0] < spanned[0] || limits[1] != () && limits[1] > spanned[1] {
        notes.push(`the dataset has only ${held[0]} to ${held[1]} of the temporal_extent`);
    }
    let periods = exports::complete_periods(values, record, args, limits[1]);
    periods.notes += notes;
    if periods.values.size <= MOST_LOADED_CELLS { periods.values = periods.values.load(); }
    periods
}

private fn ones_like(values) { full_like(values.isel(#{time: 0}).drop_vars("time"), 1.0) }

private fn over_districts(data, args, statistics, people) {
    let options = #{id: args.id_property, needs_ids: true, weights: people};
    with_argument(["geometries", "id_property"], || data.zonal(args.geometries, statistics, options)).load()
}

// By period and zone, the `value`; and the share of the zone, or of its people, that is `covered` and on the `grid`.
private fn measured(values, args, people) {
    let both = dataset(#{data: values, grid: ones_like(values)});
    let found = over_districts(both, args, [args.method, "coverage"], people);
    let value = found[`data_${args.method}`];
    dataset(#{value: value, covered: found.data_coverage, grid: found.grid_coverage.broadcast_like(value)})
}

// The same, with each period weighted by the people of its own year. A year that the population lacks takes the nearest
// earlier one, or else the first.
private fn measured_by_people(periods, args, people) {
    let years = people.time.year.values();
    let offset = if periods.frequency.starts_with("W") { "3D" } else { "0D" };
    let own_years = (periods.values.time + offset).year;
    let parts = [];
    let borrowed = [];
    for year in own_years.min()..=own_years.max() {
        if !(own_years == year).any() { continue; }
        let nth = max(years.filter(|known| known <= year).len() - 1, 0);
        if years[nth] != year { borrowed.push(`${year} by ${years[nth]}`); }
        parts.push(measured(periods.values.sel(#{time: own_years == year}), args, people.isel(#{time: nth}).drop_vars("time")));
    }
    let notes = if borrowed.is_empty() { [] } else { [`weighted by the population of another year: ${borrowed.join(", ")}`] };
    #{found: concat(parts, "time"), notes: notes}
}

// Why a district has no value in any period. `known` is its share on the population's grid.
private fn reason(grid, values, known, least, is_weighted) {
    if is_weighted && known >= least && grid == 0 { return "no people on the grid"; }
    exports::off_grid(min(grid, known), least) ?? if values == 0 { "no values" } else { `values for ${exports::percent(values)}` }
}

private fn by_district(args, ctx, record) {
    bins::one_of("method", args.method, METHODS);
    let least = bins::share("min_district_coverage", args.min_district_coverage) ?? exports::least_share(args.method);
    let is_weighted = args.population_dataset_id != ();
    if is_weighted && args.method != "mean" { throw "population_dataset_id weighs only the method mean"; }
    let periods = periods_of(args, ctx, record);
    let found = ();
    let known = ();
    if is_weighted {
        let id = args.population_dataset_id;
        let people = with_argument("population_dataset_id", || ctx.open_published(id)[ctx.describe_dataset(id).variable]);
        let weighted = measured_by_people(periods, args, people);
        found = weighted.found;
        periods.notes += weighted.notes;
        known = over_districts(ones_like(people), args, "coverage", ());
    } else {
        found = measured(periods.values, args, ());
        known = full_like(found.grid.max("time"), 1.0);
    }

    // To a total, a cell that never has a value is no loss, and neither is one without people.
    let most = found.covered.max("time");
    let share = if args.method != "sum" { found.covered } else if record.units == "people" { found.grid } else { found.grid * found.covered / most };
    share = minimum(share, known);
    let totals = found.value.where((share >= least - 1e-9) & (share > 0));
    let thinnest = share.where(totals.notnull()).min("time").values();
    let facts = [found.grid.max("time").values(), most.values(), known.values()];
    let reasons = #{};
    let thin = [];
    for (name, nth) in totals.zone.values() {
        reasons[name] = reason(facts[0][nth], facts[1][nth], facts[2][nth], least, is_weighted);
        if thinnest[nth] < 0.995 { thin.push(`${name} (${exports::percent(thinnest[nth])})`); }
    }
    if !thin.is_empty() { periods.notes.push(`districts whose values rest on only a part of them: ${thin.join(", ")}`); }
    exports::rows(totals, periods, reasons)
}

private fn record_of(args, ctx) { with_argument("dataset_id", || ctx.describe_dataset(args.dataset_id)) }

fn aggregate_to_dhis2_json(args, ctx) {
    exports::data_values(by_district(args, ctx, record_of(args, ctx)), args)
}

fn aggregate_to_chap_csv(args, ctx) {
    let record = record_of(args, ctx);
    exports::chap_csv(by_district(args, ctx, record), record.variable)
}
