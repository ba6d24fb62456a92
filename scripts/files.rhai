//! What the scripts in this folder share: their arguments, and writing by suffix.

fn argument(name) {
    args.get(name) ?? throw `add --arg ${name}=...`
}

/// An argument with commas, as an array.
fn list(name) {
    argument(name).split(",").map(|word| { word.trim(); word })
}

/// The files of `input`, or their `group`, with only `variables` if those are given.
fn input() {
    let ds = open(argument("input"), #{group: args.get("group")});
    if "variables" in args { ds[list("variables")] } else { ds }
}

fn save(data, uri) {
    switch uri.to_lower().split(".")[-1] {
        "nc" | "nc4" => data.to_netcdf(uri, #{compression: 1}),
        "zarr" | "zarr/" => data.to_zarr(uri),
        "csv" => data.to_csv(uri),
        "parquet" | "pq" => data.to_parquet(uri),
        _ => throw `cannot tell the format of ${uri}: end its name in .nc, .zarr, .csv or .parquet`,
    }
}
