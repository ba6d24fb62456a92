/// Where vapour transport is above each cell's own 94th percentile for the month, and is not trifling.
fn moist(ds) {
    let months = ds.IVT.groupby("time.month");
    (months > months.quantile(0.94)) & (ds.IVT > 150)
}

/// Long and narrow.
fn is_river(object) {
    object.length_km > 1200 && object.length_km > 2 * object.width_km
}

fn test_a_round_object_is_no_river() {
    assert(is_river(#{length_km: 2500, width_km: 500}));
    assert(!is_river(#{length_km: 2500, width_km: 2000}));
}
