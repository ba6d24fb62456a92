//! CHIRPS v3 rain, in mm. Params: `base_url`; `period`, "daily" or "monthly"; and for days `stage`, "final" or "prelim",
//! and `flavor`, "rnl" or "sat".

import "sources/extent" as extent;

const MAX_CONCURRENCY = 4;
const COMMIT_BATCH_SIZE = 30;
// After so many absent days in a row, only every so many are asked for.
const LOOK_AHEAD = 31;

private fn period(params) { params.get("period") ?? "daily" }

private fn url(id, params) {
    if period(params) == "monthly" { return `${params.base_url}/global/cogs/chirps-v3.0.${time(id).strftime("%Y.%m")}.cog`; }
    let day = time(id).strftime("%Y.%m.%d");
    let year = time(id).year;
    switch params.stage {
        "final" => `${params.base_url}/final/${params.flavor}/cogs/${year}/chirps-v3.0.${params.flavor}.${day}.cog`,
        "prelim" => `${params.base_url}/prelim/sat/${year}/chirps-v3.0.prelim.${day}.tif`,
        _ => throw `the stage is "final" or "prelim", not "${params.stage}"`,
    }
}

// The files mark the sea with -9999, and have no tag that says so.
fn probe() { #{crs: 4326, dtype: "float32", nodata: -9999} }

// The first of `days` from `from` on that is absent, or one that follows a day which is there.
private fn end_by_halving(days, from, params) {
    let absent = days.len();
    while from < absent {
        let middle = floor_divide(from + absent, 2);
        if exists(url(days[middle], params)) { from = middle + 1; } else { absent = middle; }
    }
    from
}

// One of `days` past the absent day `end` that is there, if any is found.
private fn found_after(days, end, params) {
    let nth = end + 1;
    while nth < days.len() {
        if exists(url(days[nth], params)) { return nth; }
        nth += if nth - end < LOOK_AHEAD { 1 } else { LOOK_AHEAD };
    }
}

// All days up to the newest that is there. Asking for each would take as long as fetching it.
fn periods(start, end, params) {
    let days = period_ids(start, min(period_start(end, period(params)), now()), period(params));
    if days.is_empty() || exists(url(days[-1], params)) { return days; }
    let found = -1;
    loop {
        let end = end_by_halving(days, found + 1, params);
        found = found_after(days, end, params);
        if found == () { return days.extract(0, end); }
    }
}

fn fetch_period(id, bbox, params) {
    let place = url(id, params);
    let file = ();
    try { file = open(place); } catch (cause) {
        if exists(place) { throw cause; }
        return;
    }
    let rain = extent::covering(file.band_data, bbox);
    // A month's total must not be taken for the rate that its template may ask for.
    if period(params) == "monthly" { rain.assign_attrs(#{units: "mm"}) } else { rain }
}
