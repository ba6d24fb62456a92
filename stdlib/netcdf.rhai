//! NetCDF and HDF5 files, alone or in zips, appended along `time`.

const TIME_DIM = "time";

const OPTIONS = #{
    group: #{type: "string", help: "The group of each file that holds the variables"},
    variables: #{type: "list", help: "The variables to keep; the default is all"},
    valid_range: #{type: "bool", help: "Whether values outside a variable's valid range are missing; the default is true"},
};

fn read_dataset(item, ctx) {
    let files = if item.to_lower().ends_with(".zip") { ctx.unzip(item) } else { [item] };
    let variables = ctx.option("variables");
    let datasets = [];
    for file in files {
        let ds = open(file, #{group: ctx.option("group"), valid_range: ctx.option("valid_range")});
        datasets.push(if variables == () { ds } else { ds[variables] });
    }
    datasets
}
