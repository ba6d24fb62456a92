//! ERA5-Land from the Earth Data Hub's hourly Zarr store, with the key in EDH_API_KEY.
//! Params: `url`; `variable`, "t2m" or "tp"; `period`, "hourly", or for rain also "daily".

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

// Rain needs the stamp at the end of its period.
fn periods(start, end, params) {
    let last = source(params).valid_time.max();
    if params.variable == "tp" { last -= if params.period == "daily" { "1D" } else { "1h" }; }
    period_ids(start, min(period_start(end, params.period), last), params.period)
}

// Rain adds up from 00:00 UTC, and a day's total has the next midnight as its stamp. So the clock, and not a
// drop in the value, says where a new day starts.
fn fetch_period(id, bbox, params) {
    let whole = source(params);
    // A chunk is 60 days long, and the hub counts each download against a monthly quota.
    let box = cached(`${params.variable} in ${bbox}`, || extent::covering(whole.rename(#{longitude: "x", latitude: "y"}), bbox).buffered());
    let at = |when| box.sel(#{valid_time: when}).drop_vars("valid_time");
    let start = period_start(id, params.period);
    if params.variable != "tp" { return at.call(start); }
    let total = at.call(period_end(id, params.period));
    if start.hour == 0 { total } else { (total - at.call(start)).clip(0) }
}
