//! Cutting a source to the instance's extent.

// Just under half a cell, so that a cell which only touches the extent stays out.
private fn margin(labels) { 0.499 * (labels.max() - labels.min()) / (labels.size - 1) }

// Every cell that lies in `bbox`, if only in part. `data` lies on y and x, and gets the longitudes of the box.
fn covering(data, bbox) {
    let across = margin(data.x);
    let down = margin(data.y);
    let west = bbox[0] - across;
    let width = bbox[2] - bbox[0] + 2 * across + if bbox[2] < bbox[0] { 360 } else { 0 };
    let beyond = mod(data.x.astype("float64") - west, 360.0);
    let cut = data.sel(#{x: beyond <= width, y: (data.y >= bbox[1] - down) & (data.y <= bbox[3] + down)});
    let own = cut.x.astype("float64");
    if cut.sizes.x == 0 || own.min() >= west && own.max() < west + 360 { return cut; }
    // A turn shows the noise in a float's last digits.
    cut.assign_coords(#{x: (west + mod(own - west, 360.0)).round(4)}).sortby("x")
}
