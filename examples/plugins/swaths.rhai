//! Binning: each orbit, such as orbit_20200131_07.nc, has a latitude and longitude for each pixel, and becomes a map of
//! its day. Give `--option overlap=max`, so that a cell which several orbits see keeps the highest value.

const TIME_DIM = "time";
const OPTIONS = #{degrees: 10.0};

fn read_dataset(item, ctx) {
    let fields = parse_pattern("orbit_{day:%Y%m%d}_{number:d}.nc", item);
    let step = ctx.option("degrees");
    let grid = #{lat: arange(step / 2 - 90, 90, step), lon: arange(step / 2 - 180, 180, step)};
    open(item).groupby_cells(grid).max().expand_dims(#{time: [fields.day]})
}

fn test_keeps_the_highest_pixel_of_a_cell() {
    let file = `${args.scratch}/orbit_20200131_07.nc`;
    let along = |values| field(values, #{dims: ["pixel"]});
    dataset(#{lat: along.call([1.0, 2.0]), lon: along.call([3.0, 4.0]), heat: along.call([5.0, 7.0])}).to_netcdf(file);
    let map = read_dataset(file, #{options: #{degrees: 10.0}}).heat;
    assert(map.count() == 1 && map.sel(#{lat: 5, lon: 5}).item() == 7.0);
}
