//! Daily temperature, dated by the file's name.

const TIME_DIM = "time";
const PRODUCT_NAME = "temperature";
const OPTIONS = #{units: #{"default": "degC", help: "The units to store"}};

/// One input as a dataset. Nothing is read yet, so select, rename and convert freely.
fn read_dataset(item, ctx) {
    let day = parse_pattern("t2m_{day:%Y%m%d}.nc", file_name(item)).day;
    dataset(#{t2m: open(item).t2m.convert_units(ctx.option("units"))}).expand_dims(#{time: [day]})
}

fn test_the_name_gives_the_day() {
    let file = `${args.scratch}/t2m_20240131.nc`;
    field([273.15], #{name: "t2m", attrs: #{units: "K"}}).to_netcdf(file);
    let ds = read_dataset(file, #{options: #{units: "degC"}});
    assert(ds.time.item() == time("2024-01-31"));
    assert_close(ds.t2m.item() + 1, 1);
}
