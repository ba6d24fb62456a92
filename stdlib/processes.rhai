//! The built-in processes. processes.yaml declares their arguments.

const PERIOD_TYPES = #{"1D": "daily", "W-MON": "weekly", MS: "monthly", QS: "quarterly", YS: "yearly"};
const FREQUENCIES = #{day: "1D", week: "W-MON", month: "MS", quarter: "QS", year: "YS"};
const OWN_PERIODS = #{
    hourly: "day", daily: "day", dekadal: "month", weekly: "week",
    monthly: "month", quarterly: "quarter", yearly: "year",
};

private fn one_of(name, value, choices) {
    if value !in choices { throw `${name} is one of ${choices.join(", ")}, not "${value}"`; }
    value
}

private fn reduced(data, method) {
    switch method { "mean" => data.mean(), "sum" => data.sum(), "min" => data.min(), "max" => data.max() }
}

// The dataset's own variable from `start` on. Hours are counted in the instance's local time.
private fn selected(ctx, record, start) {
    let values = ctx.open_dataset(record.dataset_id)[record.variable];
    if record.period_type == "hourly" && ctx.utc_offset_hours != 0 {
        values = values.assign_coords(#{time: values.time + `${to_int(round(ctx.utc_offset_hours)) * 60}min`});
    }
    let kept = values.time >= (start ?? values.time.min());
    if !kept.any() { throw `${record.dataset_id} has no data from ${start} on`; }
    values.sel(#{time: slice(start, ())})
}

// Whole bins, labelled by their start, of which `wanted` chooses by start and end.
private fn binned(values, period_type, frequency, method, coverage, wanted) {
    one_of("a method", method, ["mean", "sum", "min", "max"]);
    if PERIOD_TYPES.get(frequency) == period_type { coverage = 0; }
    let options = #{closed: "left", label: "left", min_coverage: coverage ?? if method == "sum" { 1 } else { 0 }};
    let bins = reduced(values.resample(frequency, options), method);
    let edges = date_range(bins.time.min(), bins.sizes.time + 1, frequency).values();
    let first = values.time.min();
    let past = period_end(values.time.max(), period_type);
    let kept = [];
    for nth in 0..bins.sizes.time {
        if edges[nth] < first || edges[nth + 1] > past || !wanted.call(edges[nth], edges[nth + 1]) { continue; }
        for edge in [edges[nth], edges[nth + 1]] {
            if period_start(edge, period_type) != edge { throw `${period_type} data does not fit bins of ${frequency}`; }
        }
        kept.push(nth);
    }
    if kept.is_empty() { throw `there is no complete bin of ${frequency} in this range`; }
    bins.isel(#{time: kept})
}

private fn first_instant(text) {
    if text == () { () } else { period_start(text, "hourly") }
}

fn resample_dataset(args, ctx) {
    let frequency = args.frequency.to_upper();
    let days = frequency.sub_string(0, frequency.len() - 1);
    if !frequency.ends_with("D") || days.is_empty() || days.to_chars().some(|c| c < '0' || c > '9') {
        one_of("frequency", frequency, ["nD", "W-MON", "W-SUN", "MS", "QS", "YS"]);
    }
    let slug = frequency.to_lower();
    slug.replace("-", "_");
    let id = `${args.source_dataset_id}_${slug}_${one_of("method", args.method, ["mean", "sum", "min", "max"])}`;
    let source = ctx.describe_dataset(args.source_dataset_id);
    if args.overwrite || !ctx.is_current(id) {
        let last = if args.end == () { now() } else { time(period_ids(args.end, args.end, "daily")[-1]) };
        let values = selected(ctx, source, first_instant(args.start));
        let bins = binned(values, source.period_type, frequency, args.method, args.min_coverage, |start, end| start <= last);
        let result = bins.astype(values.dtype).assign_attrs(#{cell_methods: `time: ${args.method}`}).rename(source.variable);
        let name = `${source.dataset_name}, ${frequency} ${args.method}`;
        ctx.save_dataset(id, result, #{name: name, period_type: PERIOD_TYPES.get(frequency) ?? frequency});
    }
    #{artifact_id: id, status: "completed", dataset: ctx.describe_dataset(id)}
}

// DHIS2's id. A week belongs to the year of its fourth day.
private fn dhis2_period(start, frequency) {
    let middle = start + "3D";
    let week = `${floor_divide(middle.dayofyear - 1, 7) + 101}`.sub_string(1);
    switch frequency {
        "1D" => start.strftime("%Y%m%d"),
        "W-MON" => `${middle.year}W${week}`,
        "W-SUN" => `${middle.year}SunW${week}`,
        "MS" => start.strftime("%Y%m"),
        "QS" => `${start.year}Q${start.quarter}`,
        "YS" => `${start.year}`,
    }
}

// The latest population up to the end of the data, or else the earliest, shared out over the data's cells.
private fn people_on(bins, ctx, id) {
    let people = ctx.open_dataset(id)[ctx.describe_dataset(id).variable];
    let latest = max((people.time <= bins.time.max()).sum() - 1, 0);
    people.isel(#{time: latest}).drop_vars("time").fillna(0).regrid(bins, "sum").fillna(0).load()
}

// One map for each period and district: `period`, `location`, and a `value` that may be missing.
private fn by_district(args, ctx, record) {
    let period = args.period_type ?? OWN_PERIODS.get(record.period_type);
    let frequency = FREQUENCIES[one_of("period_type", period, FREQUENCIES.keys())];
    if one_of("week_start", args.week_start.to_lower(), ["monday", "sunday"]) == "sunday" && period == "week" {
        frequency = "W-SUN";
    }
    let extent = args.temporal_extent ?? [(), ()];
    if extent.len() != 2 { throw "temporal_extent is [start, end]"; }
    let limit = first_instant(extent[1]);
    let values = selected(ctx, record, first_instant(extent[0]));
    let over_time = args.temporal_method ?? args.method;
    let bins = binned(values, record.period_type, frequency, over_time, args.min_coverage, |start, end| limit == () || end <= limit);

    let options = #{id: args.id_property};
    if args.population_dataset_id != () {
        if args.method != "mean" { throw "population weighs only the method mean"; }
        options.weights = people_on(bins, ctx, args.population_dataset_id);
    }
    let totals = bins.zonal(args.geometries, one_of("method", args.method, ["mean", "sum", "min", "max"]), options);
    let cells = totals.transpose("time", "zone").values();
    let locations = totals.zone.values();
    let rows = [];
    for (start, nth) in totals.time.values() {
        let id = dhis2_period(start, frequency);
        for (location, place) in locations {
            rows.push(#{period: id, location: location, value: cells[nth][place]});
        }
    }
    rows
}

fn aggregate_to_dhis2_json(args, ctx) {
    let element = args.data_element_id;
    let rows = by_district(args, ctx, ctx.describe_dataset(args.dataset_id)).filter(|row| isfinite(row.value));
    #{dataValues: rows.map(|row| #{dataElement: element, orgUnit: row.location, period: row.period, value: `${row.value}`})}
}

fn aggregate_to_chap_csv(args, ctx) {
    let record = ctx.describe_dataset(args.dataset_id);
    let table = [];
    for row in by_district(args, ctx, record) {
        let line = #{time_period: row.period, location: row.location};
        line[record.variable] = row.value;
        table.push(line);
    }
    table.csv_text(["time_period", "location", record.variable])
}
