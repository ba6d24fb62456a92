//! rhain's side of kernels.py. For each job it prints the median seconds, and the mean of the result.

import "kernels" as kernels;

fn timed(work) {
    let mean = work.call().mean();
    let seconds = [];
    for run in 0..args.runs {
        let start = now();
        work.call();
        seconds.push(now() - start);
    }
    [seconds.median(), mean]
}

fn plain_loop(turns) {
    let water = 75.0;
    for day in 0..turns {
        let celsius = day % 40 - 13.15;
        let demand = if celsius > 0 { 0.6 * exp(0.062 * celsius) } else { 0.0 };
        water = min(water + day % 7 - demand * water / 150, 150.0);
    }
    water
}

let ds = open(args.files).isel(#{time: 0..730}).load();
let series = ds.tasmax.isel(#{time: 0..120}).astype("float64").load();
let narrow = #{dtype: "float32"};
let figures = #{
    bucket: timed(|| apply(|rain, heat| kernels::bucket(rain, heat), [ds.pr, ds.tasmax], "time", narrow).load()),
    wetbulb: timed(|| apply(|air, dew| kernels::wetbulb(air, dew), [ds.tasmax, ds.tasmin]).load()),
    sen: timed(|| apply(|steps| kernels::sen(steps), series, "time").load()),
    compiling: timed(|| apply(|air, dew| kernels::wetbulb(air, dew), [290.0, 285.0])),
    "interpreted loop": timed(|| plain_loop(args.turns)),
};

let start = now();
let water = plain_loop(args.turns);
figures["loop at the top level"] = [now() - start, water];
print(figures.to_json());
