//! Climatologies, and departures from them. `by` is a date part such as "month", the default, "season" or
//! "dayofyear". `base` is the part of the record that defines normal, such as `slice("1991", "2020")`; the
//! default is all of it.

private fn grouped(data, by) {
    data.groupby(data.axis("time") + "." + by)
}

private fn reference(data, by, base) {
    let labels = #{};
    labels[data.axis("time")] = base;
    grouped(if base == () { data } else { data.sel(labels) }, by)
}

/// The mean for each month, or other date part.
/// Also: ymonmean ydaymean yseasmean
/// Example: anomalies::climatology(sample().t2m, "hour").shape => [4, 3, 4]
fn climatology(data, by, base) { reference(data, by, base).mean() }
fn climatology(data, by) { climatology(data, by, ()) }
fn climatology(data) { climatology(data, "month") }

/// Each value less its climatology.
/// Also: ymonsub ydaysub
/// Example: anomalies::anomaly(sample().t2m).max() => 3.5
fn anomaly(data, by, base) { grouped(data, by) - climatology(data, by, base) }
fn anomaly(data, by) { anomaly(data, by, ()) }
fn anomaly(data) { anomaly(data, "month") }

/// The anomaly in standard deviations of its group.
/// Also: zscore
/// Example: anomalies::standardized(sample().t2m, "hour").max() => 1.0
fn standardized(data, by, base) { grouped(anomaly(data, by, base), by) / reference(data, by, base).std() }
fn standardized(data, by) { standardized(data, by, ()) }
fn standardized(data) { standardized(data, "month") }

/// Whether each value is above the quantile `q` of its group. It is missing where the value is.
/// Example: anomalies::exceeds(sample().t2m, 0.75).sum() => 24.0
fn exceeds(data, q, by, base) {
    select(grouped(data, by) > reference(data, by, base).quantile(q), 1.0, 0.0).where(data.notnull())
}
fn exceeds(data, q, by) { exceeds(data, q, by, ()) }
fn exceeds(data, q) { exceeds(data, q, "month") }

/// Pearson's correlation of two maps, with each cell weighted by its area.
/// Also: fldcor
/// Example: round(anomalies::pattern_correlation(sample().t2m, -sample().t2m).min(), 6) => -1.0
fn pattern_correlation(a, b) {
    let both = a.notnull() & b.notnull();
    let departure = |x| { let own = field(x, #{attrs: #{}}).where(both).astype("float64"); own - own.area_mean() };
    let x = departure.call(a);
    let y = departure.call(b);
    (x * y).area_mean() / sqrt((x * x).area_mean() * (y * y).area_mean())
}
