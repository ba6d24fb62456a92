//! ERA5-Land from the Earth Data Hub's hourly Zarr store, with the key in EDH_API_KEY.
//! Params: `url`; `variable`, "t2m" or "tp"; `period`, "hourly", "daily" or "monthly"; `local_time`, whether
//! a day starts at the instance's midnight.

import "sources/extent" as extent;

const MAX_CONCURRENCY = 4;
const COMMIT_BATCH_SIZE = 240;

private fn source(params) {
    cached(params.url, || {
        let key = env("EDH_API_KEY") ?? throw "set EDH_API_KEY to your key for the Earth Data Hub";
        let parts = params.url.split("://");
        open(`${parts[0]}://edh:${key}@${parts[1]}`)
    })[params.variable]
}

fn probe() { #{crs: 4326, dtype: "float32"} }

// In UTC, to the nearest hour.
private fn in_utc(local, params) { local - `${to_int(round(params.get("utc_offset_hours") ?? 0.0))}h` }

// Only whole periods. Rain needs the stamp at the end of its period.
fn periods(start, end, params) {
    let past = source(params).valid_time.max() + if params.variable == "tp" { "0h" } else { "1h" };
    let ids = period_ids(start, min(period_start(end, params.period), past), params.period);
    while !ids.is_empty() && in_utc(period_end(ids[-1], params.period), params) > past { ids.pop(); }
    ids
}

// Rain adds up from 00:00 UTC, and a day's total has the next midnight as its stamp. So the clock, and not a
// drop in the value, says where a new day starts.
private fn rain_between(box, start, end) {
    let at = |when| box.sel(#{valid_time: when}).drop_vars("valid_time");
    let total = at.call(end);
    let midnight = period_end(start, "daily");
    while midnight < end {
        total += at.call(midnight);
        midnight += "1D";
    }
    if start.hour == 0 { total } else { (total - at.call(start)).clip(0) }
}

fn fetch_period(id, bbox, params) {
    let whole = source(params);
    if "units" !in whole.attrs && params.variable in ["t2m", "tp"] {
        whole = whole.assign_attrs(#{units: if params.variable == "tp" { "m" } else { "K" }});
    }
    // A chunk is 60 days long, and the hub counts each download against a monthly quota.
    let box = cached(`${params.variable} in ${bbox}`, || extent::covering(whole.rename(#{longitude: "x", latitude: "y"}), bbox).buffered());
    let start = in_utc(period_start(id, params.period), params);
    let end = in_utc(period_end(id, params.period), params);
    if params.variable == "tp" { return rain_between(box, start, end); }
    if params.period == "hourly" { return box.sel(#{valid_time: start}).drop_vars("valid_time"); }
    box.sel(#{valid_time: date_range(start, end - "1h", "1h").values()}).mean(#{dim: "valid_time", skipna: false})
}
