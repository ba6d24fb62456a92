//! For each year, the spells of at least `steps` (3) in a row in which a variable is `above` a threshold: their `count`,
//! the `longest`, and the `excess` over the threshold that they add up to. A missing step ends a spell, and so does the year.
//!
//!   rhain run spells.rhai --arg input='daily/*.nc' --arg variable=tasmax --arg above=303.15 --arg output=heat.nc

import "files" as files;

fn spells(values, threshold, least) {
    let found = #{count: 0, longest: 0, excess: 0.0};
    let length = 0;
    let excess = 0.0;
    // The missing value at the end closes the last spell.
    for value in values + [NAN] {
        if value > threshold {
            length += 1;
            excess += value - threshold;
            continue;
        }
        if length >= least {
            found.count += 1;
            found.longest = max(found.longest, length);
            found.excess += excess;
        }
        length = 0;
        excess = 0.0;
    }
    if values.count() > 0 { found }
}

let threshold = parse_float(files::argument("above"));
let least = parse_int(args.get("steps") ?? "3");
let years = files::input()[files::argument("variable")].resample("YS");
files::save(years.reduce(|values| spells(values, threshold, least)), files::argument("output"));
