//! Ingests NAME files. `rhain ingest NAME.rhai -i FOLDER -t NAME.zarr` runs it, and `rhain test NAME.rhai` tests it.

// The time dimension of what `read_dataset` returns.
const TIME_DIM = "time";

const PRODUCT_NAME = "NAME";

// Set with `--option variables='["t2m"]'`.
const OPTIONS = #{
    variables: #{type: "list", help: "The variables to keep; the default is all"},
};

/// One input as a dataset. Nothing is read yet, so select, rename and convert freely.
fn read_dataset(item, ctx) {
    let ds = open(item);
    ds[ctx.option("variables", ds.variables)]
}

fn test_reads_the_chosen_variables() {
    let file = `${args.scratch}/day.nc`;
    sample().to_netcdf(file);
    let ds = read_dataset(file, #{options: #{variables: ["rain"]}});
    assert(TIME_DIM in ds.dims);
    assert(ds.variables == ["rain"]);
    assert_close(ds.rain, sample().rain);
}
