//! The Theil-Sen `slope` of a variable's yearly means, in its units a year, and the Mann-Kendall score `z`. A trend is
//! significant at 5% where `z` is beyond 1.96 either way, if the years are independent and have no ties.
//!
//!   rhain run theil_sen.rhai --arg input='era5/*.nc' --arg variable=t2m --arg output=trend.nc

import "files" as files;

/// The slope is the median of those between all pairs of years. Missing years are left out.
fn trend(values, years) {
    let slopes = [];
    let score = 0;
    for i in 0..values.len() {
        for j in i + 1..values.len() {
            let change = values[j] - values[i];
            slopes.push(change / (years[j] - years[i]));
            score += sign(fillna(change, 0));
        }
    }
    let n = values.count();
    let spread = sqrt(n * (n - 1) * (2 * n + 5) / 18);
    #{slope: slopes.median(), z: (score - sign(score)) / spread}
}

let yearly = files::input()[files::argument("variable")].resample("YS", #{min_coverage: 0.9}).mean();
files::save(apply(trend, [yearly, yearly.time.year], "time"), files::argument("output"));
