//! Wind. `u` is eastward and `v` northward, or they follow a turned grid and say so. Fields are converted from their `units`; anything else is in m/s.

import "quantity" as quantity;

// The radius of the sphere on which `cell_areas` works, in metres.
const RADIUS = 6371000.0;

private fn si(x) { quantity::given_in(x, "m s-1") }

// Whether a component says that it follows its grid's rows or columns. `()` if it does not say.
private fn follows_grid(x) {
    let name = `_${x.attrs.get("standard_name") ?? ""}_`;
    let flag = x.attrs.get("GRIB_uvRelativeToGrid");
    if flag != () { return flag == 1; }
    if ["_grid_", "_x_", "_y_"].some(|word| word in name) { return true; }
    if "_eastward_" in name || "_northward_" in name { return false; }
    // WRF's winds all follow its grid.
    if "stagger" in x.attrs { true } else { () }
}

// The degrees clockwise from true north to the north of the components, or 0 where there is nothing to turn.
private fn turn(u, v) {
    if type_of(u) != "Field" || type_of(v) != "Field" { return 0; }
    let follows = follows_grid(u) ?? follows_grid(v);
    let former = u.attrs.get("components_along") ?? v.attrs.get("components_along");
    if former != () && follows != false {
        throw `these winds were regridded, and follow ${former}. Use wind::to_true_north() before regrid(), ` +
            "or if they are true already, give `u` the standard_name eastward_wind";
    }
    if follows != (follows_grid(v) ?? follows) { throw "one component follows the grid, and the other true north"; }
    if follows == false { return 0; }
    let angle = grid_angle(u);
    if angle == () && follows == true {
        throw "these winds follow a grid whose direction is not known here. Use wind::to_true_north() before selecting";
    }
    if angle == () || !(abs(angle).max() > (if follows == true { 0 } else { 0.5 })) { return 0; }
    if follows == () {
        throw "the grid is turned from true north, and these winds do not say whether they follow it. " +
            "Give `u` the standard_name x_wind if they do, or else eastward_wind, with assign_attrs()";
    }
    quantity::plain(angle)
}

private fn component(x, name, meaning) {
    let x = quantity::labelled(x, name, "m s-1");
    if type_of(x) == "Field" { x.assign_attrs(#{standard_name: meaning}) } else { x }
}

private fn pair(u, v) { #{u: component(u, "u", "eastward_wind"), v: component(v, "v", "northward_wind")} }

/// A map of the eastward `u` and the northward `v`. Components that follow their grid are turned.
/// Also: rotuvb rotuvNorth uvmet rotate_winds
/// Example: wind::to_true_north(3, 4).v => 4
fn to_true_north(u, v) {
    let angle = turn(u, v);
    if type_of(angle) != "Field" { return pair(si(u), si(v)); }
    let cosine = cos(radians(angle));
    let sine = sin(radians(angle));
    let typed = |x| if u.dtype == "float32" { x.astype("float32") } else { x };
    pair(typed.call(si(u) * cosine + si(v) * sine), typed.call(si(v) * cosine - si(u) * sine))
}

/// The length of the wind vector.
/// Also: wind_speed uv2spd
/// Example: wind::speed(3, 4) => 5.0
fn speed(u, v) {
    quantity::labelled(hypot(si(u), si(v)), "speed", "m s-1")
}

/// Where the wind comes from, in degrees clockwise from true north. North is 360, and calm is 0.
/// Also: wind_direction
/// Example: wind::direction(5, 0) => 270.0
fn direction(u, v) {
    if type_of(u) == "Field" {
        let turned = to_true_north(u, v);
        return compass(turned.u, turned.v);
    }
    compass(u, v)
}

private fn compass(u, v) {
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
    pair(-si(speed) * sin(angle), -si(speed) * cos(angle))
}

/// The curl of the wind, on any grid with rows and columns. On latitude and longitude it is missing at the poles.
/// Also: relative_vorticity uv2vr
/// Example: let u = full_like(sample().t2m, 0.0); wind::vorticity(u, u).max() => 0.0
fn vorticity(u, v) {
    let wind = to_true_north(u, v);
    quantity::labelled(spreading(wind.v, -wind.u), "vorticity", "s-1")
}

/// The divergence of the wind, on the same grids as `vorticity`.
/// Also: uv2dv
/// Example: let u = full_like(sample().t2m, 0.0); wind::divergence(u + 5, u).max() => 0.0
fn divergence(u, v) {
    let wind = to_true_north(u, v);
    quantity::labelled(spreading(wind.u, wind.v), "divergence", "s-1")
}

private fn spreading(east, north) {
    let places = true_places(east);
    if places.lat.ndim == 2 { return spreading_in_space(east, north, places); }
    if places.lat.dims == places.lon.dims { throw "a derivative needs a grid with rows and columns. Use regrid() first"; }
    let lat = east.axis("lat");
    let latitude = east[lat].where(abs(east[lat]) < 90);
    let zonal = degrees(east.differentiate(east.axis("lon"))) / cos(radians(latitude));
    (zonal + degrees(north.differentiate(north.axis("lat"))) - north * tan(radians(latitude))) / RADIUS
}

private fn cross(a, b) { [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]] }

private fn dot_product(a, b) { a[0] * b[0] + a[1] * b[1] + a[2] * b[2] }

// Places and winds as vectors from the Earth's centre, which have no pole and no seam.
private fn spreading_in_space(east, north, places) {
    let lat = radians(quantity::plain(places.lat));
    let lon = radians(quantity::plain(places.lon));
    let up = [cos(lat) * cos(lon), cos(lat) * sin(lon), sin(lat)];
    let u = quantity::plain(east);
    let v = quantity::plain(north);
    let wind = [u * -sin(lon) - v * (up[2] * cos(lon)), u * cos(lon) - v * (up[2] * sin(lon)), v * cos(lat)];
    let along = |vector, dim| vector.map(|part| quantity::plain(part.differentiate(dim)));
    let down = along.call(up, lat.dims[0]);
    let across = along.call(up, lat.dims[1]);
    let outflow = dot_product(along.call(wind, lat.dims[0]), cross(across, up)) + dot_product(along.call(wind, lat.dims[1]), cross(up, down));
    (outflow / (dot_product(up, cross(down, across)) * RADIUS)).astype(if east.dtype == "float32" { "float32" } else { "float64" })
}
