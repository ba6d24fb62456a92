//! Joins files and writes them in the format that the output's name ends in: .nc, .zarr, .csv or .parquet.
//!
//!   rhain run convert.rhai --arg input='era5/*.nc' --arg output=era5.zarr

import "files" as files;

files::save(files::input(), files::argument("output"));
