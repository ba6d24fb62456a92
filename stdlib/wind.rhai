//! Wind. `u` is eastward and `v` northward. Fields are converted from their `units`; anything else is in m/s.

import "quantity" as quantity;

// The radius of the sphere on which `cell_areas` works, in metres.
const RADIUS = 6371000.0;

private fn si(x) { quantity::given_in(x, "m s-1") }

/// The length of the wind vector.
/// Also: wind_speed uv2spd
/// Example: wind::speed(3, 4) => 5.0
fn speed(u, v) {
    quantity::labelled(hypot(si(u), si(v)), "speed", "m s-1")
}

/// Where the wind comes from, in degrees clockwise from north. North is 360, and calm is 0.
/// Also: wind_direction
/// Example: wind::direction(5, 0) => 270.0
fn direction(u, v) {
    let angle = 90 - degrees(arctan2(-si(v), -si(u)));
    let compass = select(angle <= 0, angle + 360, angle);
    quantity::labelled(select((u == 0) & (v == 0), 0, compass), "direction", "degree")
}

/// A map of `u` and `v`, from a speed and a direction in degrees, unless its `units` are radians.
/// Also: wind_components
/// Example: round(wind::components(10, 180).v) => 10.0
fn components(speed, direction) {
    let is_radians = type_of(direction) == "Field" && (direction.units ?? "").starts_with("rad");
    let angle = if is_radians { direction } else { radians(direction) };
    #{
        u: quantity::labelled(-si(speed) * sin(angle), "u", "m s-1"),
        v: quantity::labelled(-si(speed) * cos(angle), "v", "m s-1"),
    }
}

/// The curl of the wind on a latitude-longitude grid. It is missing at the poles.
/// Also: relative_vorticity uv2vr
/// Example: let u = full_like(sample().t2m, 0.0); wind::vorticity(u, u).max() => 0.0
fn vorticity(u, v) {
    quantity::labelled(spreading(si(v), -si(u)), "vorticity", "s-1")
}

/// The divergence of the wind on a latitude-longitude grid. It is missing at the poles.
/// Also: uv2dv
/// Example: let u = full_like(sample().t2m, 0.0); wind::divergence(u + 5, u).max() => 0.0
fn divergence(u, v) {
    quantity::labelled(spreading(si(u), si(v)), "divergence", "s-1")
}

private fn spreading(east, north) {
    let lat = east.axis("lat");
    let latitude = east[lat].where(abs(east[lat]) < 90);
    let zonal = degrees(east.differentiate(east.axis("lon"))) / cos(radians(latitude));
    (zonal + degrees(north.differentiate(north.axis("lat"))) - north * tan(radians(latitude))) / RADIUS
}
