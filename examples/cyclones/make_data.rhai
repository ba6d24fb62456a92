//! Makes up ten days of weather with eight lows, as daily files in `data/`.

const DAYS = 10;
const EARTH_KM = 6371;

// Each starts at `hour` at `lat` and `lon`, and goes along a great circle at 30 km/h, at first toward `heading`.
const LOWS = [
    #{hour: 18, lat: 14, lon: -165, heading: 285, depth: 4500, warmth: 1},  // across the date line
    #{hour: 24, lat: 75, lon: 20, heading: 0, depth: 3000, warmth: 1},      // across the pole
    #{hour: 36, lat: 13, lon: -35, heading: 295, depth: 6000, warmth: 1},
    #{hour: 60, lat: -12, lon: 85, heading: 245, depth: 5000, warmth: 1},
    #{hour: 84, lat: 12, lon: 140, heading: 315, depth: 7000, warmth: 1},
    #{hour: 168, lat: -14, lon: 170, heading: 130, depth: 4000, warmth: 1}, // still there at the end
    #{hour: 48, lat: 48, lon: -60, heading: 70, depth: 4000, warmth: -1},   // a cold core
    #{hour: 72, lat: 10, lon: -105, heading: 290, depth: 900, warmth: 1},   // weak
];
const LIFE_HOURS = 120;

fn axis_of(values, name, units) {
    let labels = field(values, #{dims: [name], attrs: #{units: units}});
    let coords = #{};
    coords[name] = labels;
    labels.assign_coords(coords)
}

// How far each cell is from a low that has gone `km` along its way.
fn distance_km(low, km, lat, lon) {
    let start = radians(low.lat);
    let heading = radians(low.heading);
    let up = sin(start) * sin(radians(lat)) + cos(start) * cos(radians(lat)) * cos(radians(lon - low.lon));
    let north = cos(start) * sin(radians(lat)) - sin(start) * cos(radians(lat)) * cos(radians(lon - low.lon));
    let east = cos(radians(lat)) * sin(radians(lon - low.lon));
    let ahead = cos(heading) * north + sin(heading) * east;
    EARTH_KM * arccos((cos(km / EARTH_KM) * up + sin(km / EARTH_KM) * ahead).clip(-1, 1))
}

let lat = axis_of(-90 + arange(181), "lat", "degrees_north");
let lon = axis_of(arange(360), "lon", "degrees_east");

for (day, nth) in date_range("2020-09-01", DAYS, "1D").values() {
    let hours = field(24 * nth + 6 * arange(4), #{dims: ["time"], coords: #{time: date_range(day, 4, "6h")}});
    let calm = (0 * (hours + lat + lon)).assign_attrs(#{units: "1"});
    let dip = calm;
    let warmth = calm;
    let eyewall = calm;
    for low in LOWS {
        let age = hours - low.hour;
        let is_alive = (age >= 0) & (age < LIFE_HOURS);
        if !is_alive.any() { continue; }
        let strength = is_alive * low.depth * (0.4 + 0.6 * sin(PI * age / LIFE_HOURS));
        let radius = distance_km(low, 30 * age, lat, lon) / 300;
        dip += strength * exp(-(radius ** 2));
        warmth += low.warmth * strength * exp(-(radius ** 2));
        eyewall += strength * radius * exp(-(radius ** 2));
    }
    let z500 = 54000 + 3000 * cos(radians(lat)) - dip / 5;
    let weather = dataset(#{
        msl: (101000 + 600 * cos(radians(lat)) - dip).assign_attrs(#{units: "Pa"}),
        z500: z500.assign_attrs(#{units: "m2 s-2"}),
        z300: (z500 + 37000 + warmth / 4).assign_attrs(#{units: "m2 s-2"}),
        wind10: (4 + eyewall / 55).assign_attrs(#{units: "m s-1"}),
        pr: (2e-5 + 1e-6 * eyewall).assign_attrs(#{units: "kg m-2 s-1"}),
    });
    weather.transpose(["time", "lat", "lon"]).astype("float32").to_netcdf(`data/era.${day.strftime("%Y%m%d")}.nc`);
}
