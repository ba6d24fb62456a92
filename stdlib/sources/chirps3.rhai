//! CHIRPS v3 daily rain, in mm. Params: `stage`, "final" or "prelim"; `flavor`, "rnl" or "sat"; `base_url`.

const MAX_CONCURRENCY = 4;
const COMMIT_BATCH_SIZE = 30;

private fn url(id, params) {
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

// Days appear in order, so the last that is there is found by halving.
fn periods(start, end, params) {
    let days = period_ids(start, min(time(end), now()), "daily");
    let there = 0;
    let absent = days.len();
    while there < absent {
        let middle = floor_divide(there + absent, 2);
        if exists(url(days[middle], params)) { there = middle + 1; } else { absent = middle; }
    }
    days.truncate(there);
    days
}

fn fetch_period(id, bbox, params) {
    open(url(id, params)).band_data.sel(#{x: slice(bbox[0], bbox[2]), y: slice(bbox[1], bbox[3])})
}
