//! The built-in processes. processes.yaml declares their arguments.

import "bins" as bins;
import "districts" as districts;
import "exports" as exports;
import "normals" as normals;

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
    saved(ctx, id)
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
    if record.period_type == "climatology" { throw `${record.dataset_id} holds normals, which belong to no one period`; }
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

fn send_to_dhis2(args, ctx) {
    let values = aggregate_to_dhis2_json(args, ctx).dataValues;
    if values.is_empty() { no_data("there is no value to send"); }
    ctx.deliver_to_dhis2(values, args.connection, args.dry_run)
}

private fn saved(ctx, id) { #{artifact_id: id, status: "completed", dataset: ctx.describe_dataset(id)} }

fn climate_normal(args, ctx) {
    let source = opened("dataset_id", args.dataset_id, ctx, false);
    let limits = with_argument("temporal_extent", || limits_of(args.temporal_extent));
    if () in limits { throw "temporal_extent needs a start and an end"; }
    let years = [limits[0].year, (limits[1] - "1s").year];
    let frequency = args.frequency ?? if source.record.period_type in ["hourly", "daily"] { "dayofyear" } else { "month" };
    let id = args.output_dataset_id ?? `${args.dataset_id}_${frequency}_normal_${years.join("_")}`;
    let values = selected(source, ctx, ());
    let normal = normals::normal_of(values, source.record, frequency, limits[0], limits[1], args.smoothing_window);
    let name = `${source.record.dataset_name}, normal for each ${if frequency == "month" { "month" } else { "day" }}, ${years.join(" to ")}`;
    ctx.save_dataset(id, normal.rename(args.variable ?? source.record.variable), #{name: name, period_type: "climatology"});
    saved(ctx, id)
}

fn climate_anomaly(args, ctx) {
    let source = opened("observed_dataset_id", args.observed_dataset_id, ctx, false);
    let normal = opened("normal_dataset_id", args.normal_dataset_id, ctx, false);
    let limits = with_argument("temporal_extent", || limits_of(args.temporal_extent ?? [(), ()]));
    let values = selected(source, ctx, limits[0]);
    if limits[1] != () {
        if values.time.min() >= limits[1] { no_data(`${args.observed_dataset_id} has no data in the temporal_extent`); }
        values = values.sel(#{time: values.time < limits[1]});
    }
    let anomaly = normals::anomaly_of(values, source.record, normal.values, args.method);
    let id = args.output_dataset_id ?? `${args.observed_dataset_id}_${anomaly.period_type}_${args.method}_anomaly`;
    let options = #{name: `${source.record.dataset_name}, ${args.method} anomaly`, period_type: anomaly.period_type};
    ctx.save_dataset(id, anomaly.values.astype(values.dtype).assign_attrs(anomaly.values.attrs).rename(args.variable ?? source.record.variable), options);
    saved(ctx, id)
}
