//! Gathering a dataset's periods into longer ones, for the built-in processes and openEO's.

const PERIOD_TYPES = #{"1h": "hourly", "1D": "daily", "W-MON": "weekly", MS: "monthly", QS: "quarterly", YS: "yearly"};
const METHODS = ["mean", "sum", "min", "max", "median", "count"];
// The attribute that lists the steps which were made from only some of their periods.
const INCOMPLETE = "incomplete_steps";
const STEP = "%Y-%m-%dT%H";

fn one_of(name, value, choices) {
    if value !in choices { throw `${name} is one of ${choices.join(", ")}, not "${value}"`; }
    value
}

fn share(name, value) {
    let is_number = type_of(value) in [type_of(1), type_of(1.0)];
    if value != () && !(is_number && value >= 0 && value <= 1) { throw `${name} is a number from 0 to 1, not ${to_json(value)}`; }
    value
}

fn first_instant(text) {
    if text == () { () } else { period_start(text, "hourly") }
}

// Any other type is the frequency that the data was resampled to.
private fn is_named(period_type) { period_type == "dekadal" || period_type in PERIOD_TYPES.values() }

fn type_for(frequency) { PERIOD_TYPES.get(frequency) ?? frequency }

private fn is_dataset(data) { type_of(data) == type_of(dataset(#{})) }

fn incomplete_steps(data) {
    let band = if is_dataset(data) { data[data.variables[0]] } else { data };
    (band.attrs.get(INCOMPLETE) ?? "").split()
}

// Whether `data` has every period from its first to its last. Without a period type, nothing shows a hole.
fn is_unbroken(data) {
    let period_type = data.attrs.get("period_type");
    if period_type in [(), "intervals", "climatology"] { return true; }
    let first = data.time.min();
    let last = data.time.max();
    let expected = if is_named(period_type) { period_ids(first, last, period_type).len() } else { date_range(first, last, period_type).size };
    data.sizes.time >= expected
}

// The first instant of the data's periods, and the one after the last.
fn outer_edges(data, period_type) {
    let last = data.time.max();
    [data.time.min(), if is_named(period_type) { period_end(last, period_type) } else { date_range(last, 2, period_type).max() }]
}

// For each [start, end) of `edges`: how many of the data's periods are `expected` to start in it, how many it `held`, and how
// many of those are whole, as `present`.
fn spanning(data, period_type, edges) {
    let short = incomplete_steps(data);
    edges.map(|it| {
        if it[1] <= it[0] { throw `the interval from ${it[0]} ends before it starts`; }
        let starts = if is_named(period_type) {
            period_ids(it[0], it[1] - "1s", period_type).map(|id| period_start(id, period_type))
        } else {
            date_range(data.time.min(), it[1] - "1s", period_type).values()
        };
        let held = data.time.sel(#{time: (data.time >= it[0]) & (data.time < it[1])}).values();
        let present = held.filter(|start| start.strftime(STEP) !in short).len();
        #{start: it[0], end: it[1], label: it[0], expected: starts.filter(|start| start >= it[0]).len(), held: held.len(), present: present}
    })
}

// The same for the periods of `frequency`, which may be "dekadal", that the data spans and has a step in.
fn whole_periods(data, period_type, frequency) {
    let limits = outer_edges(data, period_type);
    let edges = if frequency == "dekadal" {
        if period_type !in ["hourly", "daily", "dekadal"] { throw `${period_type} data does not fit dekads`; }
        period_ids(limits[0], limits[1] - "1s", frequency).map(|id| [period_start(id, frequency), period_end(id, frequency)])
    } else {
        survey(data, period_type, frequency).map(|bin| [bin.start, bin.end])
    };
    let spans = spanning(data, period_type, edges.filter(|it| it[0] >= limits[0] && it[1] <= limits[1])).filter(|span| span.held > 0);
    if spans.is_empty() { no_data(`there is no complete bin of ${frequency} in this range`); }
    spans
}

private fn grouped(values, frequency) {
    values.resample(frequency, #{closed: "left", label: "left", min_coverage: 0})
}

// For each bin that `values` touch: its `start` and `end`, how many of the data's own periods are `expected` in it and
// `present`, and whether it `is_spanned` by the data.
fn survey(values, period_type, frequency) {
    let short = incomplete_steps(values);
    let is_whole = values.time.notnull();
    if !short.is_empty() { is_whole = is_whole & !values.time.isin(short.map(|text| time(text))); }
    let counts = grouped(is_whole, frequency).sum().fillna(0);
    let edges = date_range(counts.time.min(), counts.size + 1, frequency).values();
    let first = values.time.min();
    let is_named = is_named(period_type);
    let past = outer_edges(values, period_type)[1];
    let own_edges = if is_named { () } else { date_range(first, past, period_type) };
    let bins = [];
    for (present, nth) in counts.values() {
        let start = edges[nth];
        let end = edges[nth + 1];
        for edge in [start, end] {
            let fits = edge < first || edge > past || if is_named { period_start(edge, period_type) == edge } else { (own_edges == edge).any() };
            if !fits { throw `${period_type} data does not fit bins of ${frequency}`; }
        }
        let expected = if is_named { period_ids(start, end - "1s", period_type).len() } else { date_range(start, end - "1s", period_type).size };
        bins.push(#{start: start, end: end, expected: expected, present: to_int(present), is_spanned: start >= first && end <= past});
    }
    bins
}

private fn reduced(data, method, skipna) {
    let options = #{skipna: skipna};
    switch method {
        "mean" => data.mean(options), "sum" => data.sum(options), "min" => data.min(options), "max" => data.max(options),
        "median" => data.median(options), "count" => data.count(),
    }
}

// One step for each of `bins`, which survey() gave. A cell needs values in the share `coverage` of its periods.
fn gather(values, bins, frequency, method, coverage) {
    let groups = grouped(values, frequency);
    if coverage == 0 { return reduced(groups, method, true); }
    let axis = #{dims: ["time"], coords: #{time: bins.map(|bin| bin.start)}};
    let needed = field(bins.map(|bin| bin.expected * coverage - 1e-9), axis);
    // Where every period is needed, a missing one spoils the result by itself, which saves a pass.
    let needs_all = coverage == 1 && method != "count";
    let counts = if needs_all { field(bins.map(|bin| bin.present), axis) } else { groups.count() };
    reduced(groups, method, !needs_all).where(counts >= needed)
}

private fn days_of(values, period_type) {
    let starts = values.time.values();
    let days = starts.map(|start| period_ids(start, period_end(start, period_type) - "1s", "daily").len());
    field(days, #{dims: ["time"], coords: #{time: starts}})
}

// What a sum over time must add up. For a rate per day in longer periods, that is each period's amount.
fn to_add_up(data, period_type) {
    if period_type !in ["dekadal", "weekly", "monthly", "quarterly", "yearly"] { return data; }
    if is_dataset(data) { return data.map(|band| to_add_up(band, period_type)).assign_attrs(data.attrs); }
    let units = data.units ?? "";
    let ending = ["/d", "/day", " d-1", " day-1"].find(|ending| units.ends_with(ending));
    if ending == () { return data; }
    let attrs = #{units: units.sub_string(0, units.len() - ending.len()), cell_methods: "time: sum"};
    attrs[INCOMPLETE] = data.attrs.get(INCOMPLETE) ?? "";
    (data * days_of(data, period_type)).assign_attrs(attrs)
}

// As gather() for a mean, in which each of the data's periods counts by its days.
fn mean_by_days(values, period_type, bins, frequency, coverage) {
    let weights = days_of(values, period_type);
    let total = |data| gather(data, bins, frequency, "sum", coverage);
    total.call(values * weights) / total.call(values * 0 + weights)
}

// Data that says how it was gathered, and which steps are `short` of periods.
fn described(data, method, short) {
    let attrs = #{cell_methods: `time: ${method}`};
    if short != () { attrs[INCOMPLETE] = short.map(|start| start.strftime(STEP)).join(" "); }
    if is_dataset(data) { data.map(|band| band.assign_attrs(attrs)) } else { data.assign_attrs(attrs) }
}

// For each bin, in how few of its periods a cell has values, if it has any.
private fn fewest_values(values, frequency) {
    let counts = grouped(values, frequency).count();
    counts.where(counts > 0).min(["y", "x"]).values()
}

// The bins that the data spans, labelled by their start, of which `wanted` chooses.
fn binned(values, period_type, frequency, method, coverage, wanted) {
    if method == "sum" { values = to_add_up(values, period_type); }
    let bins = survey(values, period_type, frequency);
    let kept = bins.filter(|bin| bin.is_spanned && wanted.call(bin));
    if kept.is_empty() { no_data(`there is no complete bin of ${frequency} in this range`); }
    let needed = if type_for(frequency) == period_type { 0 } else { coverage ?? if method == "sum" { 1 } else { 0 } };
    let result = gather(values, bins, frequency, one_of("a method", method, METHODS), needed).sel(#{time: kept.map(|bin| bin.start)});
    // A result that needs every period is missing where one is, and so needs no mark.
    if coverage == () && needed == 0 && !is_dataset(values) {
        for (fewest, nth) in fewest_values(values, frequency) {
            if fewest < bins[nth].present { bins[nth].present = fewest; }
        }
    }
    let short = bins.filter(|bin| bin.is_spanned && wanted.call(bin) && bin.present < bin.expected).map(|bin| bin.start);
    if short.is_empty() && incomplete_steps(values).is_empty() { return described(result, method, ()); }
    // An empty list says that the user has chosen a coverage, and takes the place of the source's list.
    described(result, method, if coverage == () { short } else { [] })
}
