//! The built-in processes. processes.yaml declares their arguments.

import "bins" as bins;
import "districts" as districts;
import "exports" as exports;

const METHODS = ["mean", "sum", "min", "max"];
// Periods that take no more cells than this are computed once, and not for each statistic.
const MOST_LOADED_CELLS = 8000000;

// A dataset's `record` and its own variable's `values`. Opening it may make it again, so that comes first.
private fn opened(argument, id, ctx, must_be_published) {
    with_argument(argument, || {
        let data = if must_be_published { ctx.open_published(id) } else { ctx.open_dataset(id) };
        let record = ctx.describe_dataset(id);
        #{record: record, values: data[record.variable]}
    })
}

// What opened() gave, from `start` on.
private fn selected(source, ctx, start) {
    let record = source.record;
    let values = exports::in_local_time(source.values, record.period_type, ctx);
    let kept = values.time >= (start ?? values.time.min());
    if !kept.any() { no_data(`${record.dataset_id} has no data from ${start} on`); }
    values.sel(#{time: slice(start, ())})
}

// Of the period or date that `text` names.
private fn last_day(text) { time(period_ids(text, text, "daily")[-1]) }

fn resample_dataset(args, ctx) {
    let frequency = args.frequency.to_upper();
    let days = frequency.sub_string(0, frequency.len() - 1);
    if !frequency.ends_with("D") || days.is_empty() || days.to_chars().some(|c| c < '0' || c > '9') {
        bins::one_of("frequency", frequency, ["nD", "W-MON", "W-SUN", "MS", "QS", "YS"]);
    }
    let slug = frequency.to_lower();
    slug.replace("-", "_");
    let id = `${args.source_dataset_id}_${slug}_${bins::one_of("method", args.method, METHODS)}`;
    let whole = opened("source_dataset_id", args.source_dataset_id, ctx, false);
    let source = whole.record;
    if args.overwrite || !ctx.is_current(id) {
        let first = with_argument("start", || bins::first_instant(args.start));
        let last = if args.end == () { now() } else { with_argument("end", || last_day(args.end)) };
        let values = selected(whole, ctx, first);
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
    let limit = if extent[1] == () { () } else { last_day(extent[1]) + "1D" };
    if start != () && limit != () && limit <= start { throw "the end comes before the start"; }
    [start, limit]
}

private fn periods_of(args, ctx, source) {
    let record = source.record;
    let limits = with_argument("temporal_extent", || limits_of(args.temporal_extent ?? [(), ()]));
    let values = selected(source, ctx, limits[0]);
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

private fn people_of(args, ctx) {
    if args.method != "mean" { throw "population_dataset_id weighs only the method mean"; }
    let people = opened("population_dataset_id", args.population_dataset_id, ctx, true).values;
    if exports::are_of_weather(people.units) { throw `population_dataset_id must count people, and has the units ${people.units}`; }
    people
}

private fn by_district(args, ctx, source) {
    bins::one_of("method", args.method, METHODS);
    let people = if args.population_dataset_id != () { people_of(args, ctx) };
    let periods = periods_of(args, ctx, source);
    let found = if people == () { districts::by_area(periods.values, args, source.values) } else { districts::by_people(periods, args, people) };
    periods.notes += found.notes;
    exports::rows(found.totals, periods, found.reasons)
}

fn aggregate_to_dhis2_json(args, ctx) {
    exports::data_values(by_district(args, ctx, opened("dataset_id", args.dataset_id, ctx, true)), args)
}

fn aggregate_to_chap_csv(args, ctx) {
    let source = opened("dataset_id", args.dataset_id, ctx, true);
    exports::chap_csv(by_district(args, ctx, source), source.record.variable)
}
