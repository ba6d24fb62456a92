//! Makes up fifteen days of weather over the Southern Ocean, as daily files in `data/`, and two static maps.

const DAYS = 15;
const STORMS = 15;

fn axis_of(values, name, units) {
    let labels = field(values, #{dims: [name], attrs: #{units: units}});
    let coords = #{};
    coords[name] = labels;
    labels.assign_coords(coords)
}

let lat = axis_of(-85 + arange(61), "lat", "degrees_north");
let lon = axis_of(-180 + 1.5 * arange(240), "lon", "degrees_east");

// Slanted plumes that grow, drift to the south-east and fade. `hours` count from the start.
fn plumes(hours, lat, lon) {
    let all = 0 * (hours + lat + lon);
    for nth in 0..STORMS {
        let life = 48 + 13 * nth % 40;
        let age = (hours - 17.5 * nth) / life;
        if !((age > -0.2) & (age < 1.2)).any() { continue; }
        let north = lat + 40 + 7 * nth % 9 + (12 + 11 * nth % 17) * age ** 2;
        let east = (lon - 139 * nth - (35 + 5 * nth % 25) * age) % 360 - 180;
        let strength = (0.7 + nth % 4 / 6) * exp(-(((age - 0.5) / 0.5) ** 4));
        all = all + strength * exp(-((north / 11) ** 2) - ((east + 1.5 * north) / 6.5) ** 2);
    }
    all
}

for (day, nth) in date_range("2020-06-01", DAYS, "1D").values() {
    let at = |first, step| {
        let times = date_range(day + `${to_int(first * 60)}min`, floor_divide(24, step), `${step}h`);
        plumes(field(24 * nth + first + step * arange(times.size), #{dims: ["time"], coords: #{time: times}}), lat, lon)
    };
    // As in MERRA-2, fluxes are hourly means that carry the middle of their hour.
    let now = at.call(0, 3);
    let hourly = at.call(0.5, 1);
    let slv = dataset(#{
        IVT: (900 * now + 60 * cos(radians(lat))).assign_attrs(#{units: "kg m-1 s-1"}),
        T2M: (9 * now + 305 + 0.7 * lat).assign_attrs(#{units: "K"}),
    });
    let flx = dataset(#{PRECCU: 1e-4 * hourly ** 3, PRECLS: 4e-4 * hourly ** 2}).map(|it| it.assign_attrs(#{units: "kg m-2 s-1"}));
    slv.astype("float32").to_netcdf(`data/slv.${day.strftime("%Y%m%d")}.nc`);
    flx.astype("float32").to_netcdf(`data/flx.${day.strftime("%Y%m%d")}.nc`);
}

let coast = -69 + 3 * sin(radians(lon)) + 1.5 * cos(radians(5 * lon)) + 8 * exp(-(((lon + 62) / 5) ** 2));
(lat < coast).astype("int").rename("ice").to_netcdf("data/ice.nc");
let sectors = 0 * lat + select((lon >= -68) & (lon < 20), 1, select((lon >= 20) & (lon < 147), 2, 3));
sectors.assign_attrs(#{flag_values: [1, 2, 3], flag_meanings: "Atlantic Indian Pacific"}).rename("sector").to_netcdf("data/sectors.nc");
