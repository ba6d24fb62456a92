//! The built-in processes. processes.yaml declares their arguments.

import "bins" as bins;

const OWN_PERIODS = #{
    hourly: "day", daily: "day", dekadal: "month", weekly: "week", "W-SUN": "week",
    monthly: "month", quarterly: "quarter", yearly: "year",
};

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
    let id = `${args.source_dataset_id}_${slug}_${bins::one_of("method", args.method, ["mean", "sum", "min", "max"])}`;
    let source = ctx.describe_dataset(args.source_dataset_id);
    if args.overwrite || !ctx.is_current(id) {
        let last = if args.end == () { now() } else { time(period_ids(args.end, args.end, "daily")[-1]) };
        let values = selected(ctx.open_dataset(source.dataset_id), ctx, source, bins::first_instant(args.start));
        let periods = bins::binned(values, source.period_type, frequency, args.method, args.min_coverage, |start, end| start <= last);
        let result = periods.astype(values.dtype).assign_attrs(#{cell_methods: `time: ${args.method}`}).rename(source.variable);
        let name = `${source.dataset_name}, ${frequency} ${args.method}`;
        ctx.save_dataset(id, result, #{name: name, period_type: bins::PERIOD_TYPES.get(frequency) ?? frequency});
    }
    #{artifact_id: id, status: "completed", dataset: ctx.describe_dataset(id)}
}

// The latest population up to the end of the data, or else the earliest, shared out over the data's cells.
private fn people_on(periods, ctx, id) {
    let people = ctx.open_published(id)[ctx.describe_dataset(id).variable];
    let latest = max((people.time <= periods.time.max()).sum() - 1, 0);
    people.isel(#{time: latest}).drop_vars("time").fillna(0).regrid(periods, "sum").fillna(0).load()
}

// One map for each period and district: `period`, `location`, and a `value` that may be missing.
private fn by_district(args, ctx, record) {
    let period = args.period_type ?? OWN_PERIODS.get(record.period_type);
    if period == () { throw `give a period_type: DHIS2 has no period of ${record.period_type}`; }
    let frequency = bins::FREQUENCIES[bins::one_of("period_type", period, bins::FREQUENCIES.keys())];
    let week_start = bins::one_of("week_start", args.week_start.to_lower(), ["monday", "sunday"]);
    if period == "week" && (week_start == "sunday" || record.period_type == "W-SUN") {
        frequency = "W-SUN";
    }
    let extent = args.temporal_extent ?? [(), ()];
    if extent.len() != 2 { throw "temporal_extent is [start, end]"; }
    let limit = bins::first_instant(extent[1]);
    let values = selected(ctx.open_published(record.dataset_id), ctx, record, bins::first_instant(extent[0]));
    let over_time = args.temporal_method ?? args.method;
    let periods = bins::binned(values, record.period_type, frequency, over_time, args.min_coverage, |start, end| limit == () || end <= limit);

    let options = #{id: args.id_property};
    if args.population_dataset_id != () {
        if args.method != "mean" { throw "population weighs only the method mean"; }
        options.weights = people_on(periods, ctx, args.population_dataset_id);
    }
    let totals = periods.zonal(args.geometries, bins::one_of("method", args.method, ["mean", "sum", "min", "max"]), options);
    bins::rows(totals, frequency)
}

fn aggregate_to_dhis2_json(args, ctx) {
    bins::data_values(by_district(args, ctx, ctx.describe_dataset(args.dataset_id)), args.data_element_id)
}

fn aggregate_to_chap_csv(args, ctx) {
    let record = ctx.describe_dataset(args.dataset_id);
    bins::chap_csv(by_district(args, ctx, record), record.variable)
}
