//! Files that hold one map each and have their time only in their name, such as measurement_20200131.nc.

const TIME_DIM = "time";
const OPTIONS = #{group: #{type: "string", help: "The group that holds the variables"}};

fn read_dataset(item, ctx) {
    let fields = parse_pattern("measurement_{recorded:%Y%m%d}.nc", item);
    open(item, #{group: ctx.option("group")}).expand_dims(#{time: [fields.recorded]})
}

fn test_takes_the_time_from_the_name() {
    let file = `${args.scratch}/measurement_20200131.nc`;
    sample().mean("time").to_netcdf(file);
    assert(read_dataset(file, #{options: #{}}).time.item() == time("2020-01-31"));
}
