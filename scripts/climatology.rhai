//! The mean for each month, or for each `by`: season, dayofyear or hour. `start` and `end` bound the base period.
//!
//!   rhain run climatology.rhai --arg input='era5/*.nc' --arg output=normals.nc --arg start=1991 --arg end=2020

import "anomalies" as anomalies;
import "files" as files;

let base = slice(args.get("start"), args.get("end"));
files::save(anomalies::climatology(files::input(), args.get("by") ?? "month", base), files::argument("output"));
