//! Makes up the gallery's weather, in `data/`. None of it is real.

fn axis_of(values, name, units) {
    let labels = field(values, #{dims: [name], attrs: #{units: units}});
    let coords = #{};
    coords[name] = labels;
    labels.assign_coords(coords)
}

fn counted(times) { field(arange(times.size), #{dims: ["time"], coords: #{time: times}}) }

fn described(x, long_name, units) {
    field(x, #{attrs: #{long_name: long_name, units: units}}).astype("float32")
}

// Each whole number gives a draw that looks random, with a mean of 0 and a spread of 1.
fn noise(n) { ndtri(0.0005 + 0.999 * (43758.5453 * sin(12.9898 * n) % 1)) }

// Draws that remember the share `keep` of the step before.
fn lasting(steps, seed, keep) {
    apply(|steps| {
        let level = 0.0;
        let levels = [];
        for step in steps {
            level = keep * level + sqrt(1 - keep ** 2) * noise(step + 20011 * seed);
            levels.push(level);
        }
        levels
    }, steps, "time")
}

// Waves of many lengths, each with a strength that wanders. `size` is about the longest, in degrees.
fn weather(steps, lat, lon, size, seed, keep) {
    let all = 0;
    for nth in 1..=8 {
        let east = round(360 / size * (1 + nth % 3));
        let north = 360 / size * (nth * 5 % 7 - 3);
        all += lasting(steps, 8 * seed + nth, keep) * sin(radians(east * lon + north * lat) + nth ** 2) / 2;
    }
    all
}

fn globe(step, calendar, warming, seed) {
    let lat = axis_of(arange(-90 + step / 2, 90, step), "lat", "degrees_north");
    let lon = axis_of(arange(step / 2, 360, step), "lon", "degrees_east");
    let months = counted(date_range("1961-01-01", 720, "MS", #{calendar: calendar}));
    let summer = -cos(2 * PI * months / 12);
    let nino = sin(2 * PI * months / 45 + seed) + 0.7 * lasting(months, seed, 0.85);
    let pacific = exp(-((lat / 10) ** 2) - ((lon - 235) / 45) ** 2) - 0.4 * exp(-((lat / 22) ** 2) - ((lon - 150) / 22) ** 2);
    let response = 0.7 + 2 * exp(-(((lat - 90) / 30) ** 2)) - 0.7 * exp(-(((lat + 58) / 12) ** 2))
        - 1.8 * exp(-(((lat - 55) / 9) ** 2) - ((lon - 328) / 16) ** 2);
    let tas = 255 + 45 * cos(radians(lat)) ** 1.5 + 14 * summer * sin(radians(lat)) + 1.6 * nino * pacific
        + warming * response * (months / 720) ** 2 + 1.3 * abs(sin(radians(2 * lat))) * weather(months, lat, lon, 180, seed, 0.2);
    let belt = exp(-(((lat - 3 - 9 * summer * (1 + exp(-(((lon - 90) / 35) ** 2)))) / 9) ** 2));
    let pr = 0.3 + 8 * belt * (1 + 0.4 * cos(radians(2 * (lon - 110)))) + 3 * exp(-(((abs(lat) - 48) / 12) ** 2));
    dataset(#{tas: described(tas, "Air temperature", "K"), pr: described(pr, "Rain", "mm/day")})
}

fn europe() {
    let lat = axis_of(arange(36, 65), "lat", "degrees_north");
    let lon = axis_of(arange(-12, 33, 1.5), "lon", "degrees_east");
    let days = counted(date_range("1981-01-01", "2020-12-31"));
    let summer = -cos(2 * PI * (days - 20) / 365.25);
    let wet = weather(days, lat, lon, 90, 7, 0.6) - 0.3 - summer * (55 - lat) / 25;
    let tasmax = 294 - 0.55 * (lat - 38) + summer * (8 + lon / 7) + 1.5 * days / days.size
        + 3 * weather(days, lat, lon, 120, 5, 0.75) - wet;
    dataset(#{
        tasmax: described(tasmax, "Highest temperature", "K"),
        pr: described(clip(wet, 0, INF) ** 1.7 * (7 - lon / 12), "Rain", "mm/day"),
        hurs: described(clip(62 + 14 * wet - 8 * summer, 10, 100), "Relative humidity", "%"),
        sfcWind: described(4 + abs(wet) + (lat - 36) / 15, "Wind speed", "m s-1"),
    })
}

globe(2.5, "standard", 1.2, 1).to_netcdf("data/globe.nc");
globe(5, "noleap", 0.8, 2).to_netcdf("data/mild.nc");
globe(4, "360_day", 1.9, 3).to_netcdf("data/hot.nc");
europe().to_netcdf("data/europe.nc");

let places = |values| field(values, #{dims: ["city"], coords: #{city: ["Madrid", "Paris", "Warsaw"]}});
let cities = open("data/europe.nc").sel(#{lat: places.call([40.4, 48.9, 52.2]), lon: places.call([-3.7, 2.4, 21.0])}, "nearest");
cities.to_netcdf("data/cities.nc");

// A model that is too cold, and varies too much.
let usual = cities.tasmax.mean("time");
described(usual - 3 + 1.25 * (cities.tasmax - usual), "Highest temperature", "K").rename("tasmax").to_netcdf("data/model.nc");
