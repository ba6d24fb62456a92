//! A streaming plugin. A real one would call open() or http() where this one computes.

const MAX_CONCURRENCY = 4;
const COMMIT_BATCH_SIZE = 30;

fn centres(low, high, step, name) {
    field(arange(low + step / 2, high, step), #{dims: [name]})
}

fn grid(bbox, params) {
    #{lat: centres(bbox[1], bbox[3], params.resolution, "lat"), lon: centres(bbox[0], bbox[2], params.resolution, "lon")}
}

fn probe(bbox, params) {
    let axes = grid(bbox, params);
    #{shape: [axes.lat.size, axes.lon.size], crs: 4326, dtype: "float32"}
}

fn periods(start, end) {
    period_ids(start, end, "daily")
}

/// Rain in metres. rhain stamps it with the period.
fn fetch_period(id, bbox, params) {
    let axes = grid(bbox, params);
    let day = time(id).dayofyear;
    (0.012 * sin(axes.lat + day / 2) * cos(axes.lon - day / 5)).clip(0).assign_coords(axes)
}
