//! What the built-in processes and openEO's share: whole periods, and tables by district.

const PERIOD_TYPES = #{"1h": "hourly", "1D": "daily", "W-MON": "weekly", MS: "monthly", QS: "quarterly", YS: "yearly"};
const FREQUENCIES = #{day: "1D", week: "W-MON", month: "MS", quarter: "QS", year: "YS"};

fn one_of(name, value, choices) {
    if value !in choices { throw `${name} is one of ${choices.join(", ")}, not "${value}"`; }
    value
}

private fn reduced(data, method) {
    switch method {
        "mean" => data.mean(), "sum" => data.sum(), "min" => data.min(), "max" => data.max(),
        "median" => data.median(), "count" => data.count(),
    }
}

private fn is_named(period_type) { period_type == "dekadal" || period_type in PERIOD_TYPES.values() }

// Whether `data` has every period from its first to its last. Without a period type, nothing shows a hole.
fn is_unbroken(data) {
    let period_type = data.attrs.get("period_type");
    if period_type == () { return true; }
    let first = data.time.min();
    let last = data.time.max();
    data.sizes.time >= if is_named(period_type) { period_ids(first, last, period_type).len() } else { date_range(first, last, period_type).shape[0] }
}

// Whole bins, labelled by their start, of which `wanted` chooses by start and end.
fn binned(values, period_type, frequency, method, coverage, wanted) {
    one_of("a method", method, ["mean", "sum", "min", "max", "median", "count"]);
    if (PERIOD_TYPES.get(frequency) ?? frequency) == period_type { coverage = 0; }
    let options = #{closed: "left", label: "left", min_coverage: coverage ?? if method == "sum" { 1 } else { 0 }};
    let bins = reduced(values.resample(frequency, options), method);
    let edges = date_range(bins.time.min(), bins.sizes.time + 1, frequency).values();
    let first = values.time.min();
    let is_named = is_named(period_type);
    // Any other type is the frequency that the data was resampled to.
    let past = if is_named { period_end(values.time.max(), period_type) } else { date_range(values.time.max(), 2, period_type).max() };
    let own_edges = if is_named { [] } else { date_range(first, past, period_type).values() };
    let kept = [];
    for nth in 0..bins.sizes.time {
        if edges[nth] < first || edges[nth + 1] > past || !wanted.call(edges[nth], edges[nth + 1]) { continue; }
        for edge in [edges[nth], edges[nth + 1]] {
            let fits = if is_named { period_start(edge, period_type) == edge } else { edge in own_edges };
            if !fits { throw `${period_type} data does not fit bins of ${frequency}`; }
        }
        kept.push(nth);
    }
    if kept.is_empty() { no_data(`there is no complete bin of ${frequency} in this range`); }
    bins.isel(#{time: kept})
}

fn first_instant(text) {
    if text == () { () } else { period_start(text, "hourly") }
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

// One map for each period and zone: `period`, `location`, and a `value` that may be missing.
fn rows(totals, frequency) {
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

fn data_values(rows, element) {
    if type_of(element) != "string" { throw "data_element_id must be given, as text"; }
    let present = rows.filter(|row| isfinite(row.value));
    #{dataValues: present.map(|row| #{dataElement: element, orgUnit: row.location, period: row.period, value: `${row.value}`})}
}

fn chap_csv(rows, variable) {
    let table = [];
    for row in rows {
        let line = #{time_period: row.period, location: row.location};
        line[variable] = row.value;
        table.push(line);
    }
    table.csv_text(["time_period", "location", variable])
}
