//! The water in the snow pack, `swe`, and the day's `melt`, both in mm, by a degree-day model. `input` has daily
//! precipitation and mean temperature, named by `precipitation` (pr) and `temperature` (tas). `factor` (3) is the melt in
//! mm for each degree above freezing and day.
//!
//!   rhain run snow.rhai --arg input='daily/*.nc' --arg output=snow.nc

import "files" as files;

/// Starts with no snow. A day without data is missing, and leaves the pack as it is.
fn snow(rain, celsius, factor) {
    let pack = 0;
    let swe = [];
    let melt = [];
    for day in 0..rain.len() {
        let has_data = !isnan(rain[day]) && !isnan(celsius[day]);
        let melted = 0;
        if has_data {
            // All is snow at 0 degrees, and none at 2.
            pack += rain[day] * clip(1 - celsius[day] / 2, 0, 1);
            melted = clip(factor * celsius[day], 0, pack);
            pack -= melted;
        }
        swe.push(if has_data { pack });
        melt.push(if has_data { melted });
    }
    #{swe: swe, melt: melt}
}

let ds = files::input();
let rain = ds[args.get("precipitation") ?? "pr"];
let celsius = ds[args.get("temperature") ?? "tas"].convert_units("degC");
if (rain.time.diff() != 86400).any() {
    throw "the model needs one step for each day: resample first";
}
// A day's amount in mm is its rate in mm/day.
let daily = rain;
try { daily = rain.convert_units("mm/day"); } catch { daily = rain.convert_units("mm"); }

let result = apply(snow, [daily, celsius, parse_float(args.get("factor") ?? "3")], "time");
files::save(result.map(|depth| depth.assign_attrs(#{units: "mm"})), files::argument("output"));
