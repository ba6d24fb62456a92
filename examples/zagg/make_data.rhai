//! Makes three days of hourly weather, two storms that cross it, and the static fields, all in `data/`.

const LAT = -80 + arange(41);
const LON = -60 + 1.5 * arange(81);

fn axis_of(values, name, units) {
    let labels = field(values, #{dims: [name], attrs: #{units: units}});
    let coords = #{};
    coords[name] = labels;
    labels.assign_coords(coords)
}

let lat = axis_of(LAT, "lat", "degrees_north");
let lon = axis_of(LON, "lon", "degrees_east");
let times = date_range("2020-06-01", 72, "1h");
let hours = field(arange(72), #{dims: ["time"], coords: #{time: times}});

// How far each cell is from a storm's centre, in radii of the storm.
let distance = |start, west| hypot(0 * hours + (lat + 50 + 0.4 * (hours - start)) / 7, (lon - west - 0.7 * (hours - start)) / 12);
let storms = #{anna: distance.call(0, -40), boris: distance.call(24, 10)};
let strength = exp(-(storms.anna ** 2)) + 1.4 * exp(-(storms.boris ** 2));

let weather = dataset(#{
    T2M: (6 * strength + 300 + 0.6 * lat).assign_attrs(#{units: "K"}),
    SLP: (101000 - 3000 * strength).assign_attrs(#{units: "Pa"}),
    PRECCU: (1e-4 * strength ** 3).assign_attrs(#{units: "kg m-2 s-1"}),
    PRECLS: (3e-4 * strength ** 2).assign_attrs(#{units: "kg m-2 s-1"}),
}).astype("float32");

let granules = [];
for day in ["2020-06-01", "2020-06-02", "2020-06-03"] {
    granules.push(`weather.${day}.nc`);
    weather.sel(#{time: day}).to_netcdf(`data/weather.${day}.nc`, #{compression: 2});
}
(lat < -66 + 3 * sin(radians(4 * lon))).astype("int").rename("ais_mask").to_netcdf("data/ais_mask.nc");
cell_areas(weather).to_netcdf("data/cell_areas.nc");

let events = [];
for storm in [["anna", 0], ["boris", 24]] {
    let name = storm[0];
    let inside = storms[name].isel(#{time: slice(storm[1], storm[1] + 48, 3)}) < 1;
    inside.astype("int").rename("mask").to_netcdf(`data/${name}.nc`);
    events.push(#{
        event_key: name,
        event_mask_uri: `${name}.nc`,
        collection_uris: #{hourly: granules, totals: granules},
        static_uris: #{ais_mask: "ais_mask.nc", cell_areas: "cell_areas.nc"},
    });
}
write_text("data/events.json", to_json(events));
