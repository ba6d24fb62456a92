// The jobs of fleet.py.
fn leak(series) {
    let held = 0.0;
    let levels = [];
    for x in series {
        held = 0.9 * held + x;
        levels.push(held);
    }
    levels
}

let t = open(args.input).t;
switch args.job {
    "copy" => t.to_zarr(args.out, #{chunks: #{time: 10}}),
    "convert" => (t * 1.8 - 459.67).to_zarr(args.out),
    "climatology" => t.groupby("time.month").mean().to_zarr(args.out),
    "kernel" => apply(leak, t, "time").max("time").rename("t").to_zarr(args.out),
    "rechunk" => t.to_zarr(args.out, #{chunks: #{time: 8760, lat: 19, lon: 20}}),
}
