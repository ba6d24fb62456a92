//! Tables by district and period, for DHIS2 and Chap. What a table leaves out is named in its notes.

import "bins" as bins;

const FREQUENCIES = #{day: "1D", week: "W-MON", month: "MS", quarter: "QS", year: "YS"};
const OWN_PERIODS = #{
    hourly: "day", daily: "day", dekadal: "month", weekly: "week", "W-SUN": "week",
    monthly: "month", quarterly: "quarter", yearly: "year",
};
const MOST_PERIODS_NAMED = 100;

// Parts of CF's standard names.
const FALLS = ["precipitation", "rainfall", "snowfall", "runoff", "evapo", "melt"];
const TOTALS = ["integral_", "number_of_days", "duration_of_sunshine"];
const STATES = [
    "temperature", "humidity", "pressure", "speed", "wind", "flux", "rate", "fraction", "content", "concentration",
    "surface_snow", "depth", "height", "index", "moisture",
];
// Units of the same kinds. A length alone may be an amount of rain or a depth, unless it is as short as rain's.
const AMOUNT_UNITS = ["kg m-2", "J m-2"];
const STATE_UNITS = ["K", "Pa", "m s-1", "W m-2", "kg m-3", "m3 s-1"];
const RATIOS = ["%", "percent", "people", "kg kg-1", "kg/kg", "kg kg**-1", "g kg-1", "g/kg", "m3 m-3", "m3/m3", "m**3 m**-3"];

fn measures(units, other) {
    try { field([1.0], #{dims: ["x"]}).convert_units(other, units); } catch { return false; }
    true
}

private fn method_by_kind(standard_name, units) {
    if TOTALS.some(|part| standard_name.starts_with(part)) { return "sum"; }
    if standard_name.ends_with("amount") && FALLS.some(|part| part in standard_name) { return "sum"; }
    if STATES.some(|part| part in standard_name) { return "mean"; }
    if units in RATIOS || STATE_UNITS.some(|other| measures(units, other)) { return "mean"; }
    let is_long = ["m", "km", "ft", "gpm"].some(|name| units == name || units.starts_with(`${name} of`) || units.starts_with("met"));
    if !is_long && AMOUNT_UNITS.some(|other| measures(units, other)) { "sum" } else { () }
}

// Amounts add up, and states average.
private fn method_over_time(described) {
    let methods = (described.get("cell_methods") ?? "").split("time:");
    let last = if methods.len() > 1 { methods[-1].split().get(0) } else { () };
    if last == "sum" || last == "mean" { return last; }
    let by_kind = method_by_kind(described.get("standard_name") ?? "", described.get("units") ?? "");
    // The extremes or samples of an amount add up to nothing.
    if by_kind == "mean" || by_kind == "sum" && last == () { return by_kind; }
    throw "nothing tells whether the values add up over time or average: give temporal_method, as sum or mean, or give "
        + "the dataset's template `cell_methods: \"time: sum\"` or \"time: mean\"";
}

// DHIS2's id. A week belongs to the year of its fourth day.
private fn period_name(start, frequency) {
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

private fn frequency_for(own_type, options) {
    let asked = options.get("period_type");
    let period = if asked == () { OWN_PERIODS.get(own_type) } else { `${asked}`.to_lower() };
    if period == () { throw `give a period_type: DHIS2 has no period of ${own_type}`; }
    if period in ["daily", "weekly", "monthly", "quarterly", "yearly"] { period = OWN_PERIODS[period]; }
    let week_start = options.get("week_start") ?? if own_type == "W-SUN" { "sunday" } else { "monday" };
    week_start = bins::one_of("week_start", `${week_start}`.to_lower(), ["monday", "sunday"]);
    if period == "week" && week_start == "sunday" { return "W-SUN"; }
    FREQUENCIES[bins::one_of("period_type", period, FREQUENCIES.keys())]
}

private fn named(texts) {
    let more = texts.len() - MOST_PERIODS_NAMED;
    texts.truncate(MOST_PERIODS_NAMED);
    texts.join(", ") + if more > 0 { ` and ${more} more` } else { "" }
}

// The complete periods that end by `limit`: their `values`, `frequency` and `method`, and the `notes` on the others.
// `described` has the data's `period_type`, and what its variable's attributes say.
fn complete_periods(values, described, options, limit) {
    if described.period_type == "intervals" { throw "these intervals are not whole days, weeks, months, quarters or years"; }
    let frequency = frequency_for(described.period_type, options);
    let is_own = bins::type_for(frequency) == described.period_type;
    let method = options.get("temporal_method");
    if method != () { bins::one_of("temporal_method", method, bins::METHODS); }
    let coverage = bins::share("min_coverage", options.get("min_coverage")) ?? 1;
    let all = bins::survey(values, described.period_type, frequency);
    let kept = [];
    let short = [];
    for bin in all {
        let is_cut = limit != () && bin.end > limit;
        if !is_cut && bin.is_spanned && bin.present > 0 && bin.present >= coverage * bin.expected - 1e-9 {
            kept.push(bin.start);
        } else if !is_cut || bin.start + "1D" < limit {
            short.push(`${period_name(bin.start, frequency)} (${bin.present} of ${bin.expected})`);
        }
    }
    let lack = `as incomplete, in the dataset's ${described.period_type} periods within any temporal_extent: ${named(short)}`;
    if !bins::incomplete_steps(values).is_empty() {
        lack += ". The attribute incomplete_steps lists those that were made from too few values; to keep them, give resample a min_coverage";
    }
    if kept.is_empty() { no_data(`there is no complete period in this range; left out ${lack}`); }
    if method == "sum" { values = bins::to_add_up(values, described.period_type); }
    if !is_own {
        method = method ?? method_over_time(described);
        values = if method == "mean" && described.period_type in ["dekadal", "monthly", "quarterly"] {
            bins::mean_by_days(values, described.period_type, all, frequency, coverage)
        } else {
            bins::gather(values, all, frequency, method, coverage)
        };
    }
    #{
        values: values.sel(#{time: kept}),
        frequency: frequency,
        method: if is_own { () } else { method },
        notes: if short.is_empty() { [] } else { [`left out ${lack}`] },
    }
}

// Whether `units` are those of weather, and so cannot be those of people.
fn are_of_weather(units) { units != "people" && method_by_kind("", units ?? "") != () }

// Hours are counted in the instance's local time.
fn in_local_time(data, period_type, ctx) {
    if period_type != "hourly" || ctx.utc_offset_hours == 0 { return data; }
    data.assign_coords(#{time: data.time + `${to_int(round(ctx.utc_offset_hours)) * 60}min`})
}

// Whether `day` is the last of one of the periods, longer than a day, that `options` ask for.
fn ends_period(day, options) {
    let period = options.get("period_type") ?? options.get("period");
    if period in ["hour", "dekad", "season"] { return false; }
    let frequency = frequency_for("daily", #{period_type: period, week_start: options.get("week_start")});
    frequency != "1D" && date_range(day + "1D", 1, frequency).min() == day + "1D"
}

// One map for each period and zone: `period`, `location`, and a `value` that may be missing. Also writes the summary.
// `reasons` says, by district, why it has no value at all.
fn rows(totals, periods, reasons) {
    let cells = totals.transpose("time", "zone").values();
    let locations = totals.zone.values();
    let names = totals.time.values().map(|start| period_name(start, periods.frequency));
    let rows = [];
    let lacking = locations.map(|location| []);
    for (name, nth) in names {
        for (value, place) in cells[nth] {
            rows.push(#{period: name, location: locations[place], value: value});
            if !isfinite(value) { lacking[place].push(name); }
        }
    }
    let absent = [];
    let partial = [];
    let count = rows.len();
    for (location, place) in locations {
        count -= lacking[place].len();
        if lacking[place].len() == names.len() {
            absent.push(`${location} (${reasons.get(location) ?? "no values"})`);
        } else if !lacking[place].is_empty() {
            partial.push(`${location} (${named(lacking[place])})`);
        }
    }
    let how = if periods.method == () { "" } else { `, each the ${periods.method} over its time` };
    note(`coverage: ${count} of ${rows.len()} values, for ${locations.len() - absent.len()} of ${locations.len()} districts `
        + `and ${names.len()} periods from ${names[0]} to ${names[-1]}${how}`);
    for text in periods.notes { note(text); }
    if !absent.is_empty() { note(`districts with no value: ${absent.join(", ")}`); }
    if !partial.is_empty() { note(`districts that lack values in some periods: ${partial.join(", ")}`); }
    rows
}

fn data_values(rows, options) {
    let element = options.get("data_element_id");
    let combo = options.get("category_option_combo");
    if type_of(element) != "string" || element == "" { throw "data_element_id must be given, as text"; }
    if combo != () && (type_of(combo) != "string" || combo == "") { throw "category_option_combo must be an id, as text"; }
    let values = [];
    for row in rows {
        if !isfinite(row.value) { continue; }
        let value = #{dataElement: element, orgUnit: row.location, period: row.period, value: plain_decimal(row.value)};
        if combo != () { value.categoryOptionCombo = combo; }
        values.push(value);
    }
    #{dataValues: values}
}

fn chap_csv(rows, variable) {
    let table = [];
    for row in rows {
        let line = #{time_period: row.period, location: row.location};
        line[variable] = if isfinite(row.value) { parse_float(plain_decimal(row.value)) } else { row.value };
        table.push(line);
    }
    table.csv_text(["time_period", "location", variable])
}
