//! GRIB files, appended along the times for which their fields hold.
//! With `time_dim=time`, each file holds whole forecasts, which are appended along their starts.

const TIME_DIM = "valid_time";

const OPTIONS = #{
    variables: #{type: "list", help: "The variables to keep; the default is all"},
    filter_by_keys: #{type: "map", help: "The fields to keep, by ecCodes' keys"},
};

fn read_dataset(item, ctx) {
    let files = if item.to_lower().ends_with(".zip") { ctx.unzip(item) } else { [item] };
    let time_dims = if ctx.option("time_dim") == "time" { ["time", "step"] } else { ["valid_time"] };
    let ds = open(files, #{filter_by_keys: ctx.option("filter_by_keys"), time_dims: time_dims});
    let variables = ctx.option("variables");
    if variables == () { ds } else { ds[variables] }
}
