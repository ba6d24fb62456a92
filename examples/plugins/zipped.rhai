//! Zips that hold data files among other things. Only members such as `obs_*.nc` are read.

const TIME_DIM = "time";
const OPTIONS = #{members: #{"default": "obs_*.nc", help: "A glob for the members to read"}};

fn filter_item(item) {
    item.to_lower().ends_with(".zip")
}

/// Several datasets may be returned. rhain joins them along time.
fn read_dataset(item, ctx) {
    ctx.unzip(item, ctx.option("members")).map(|member| open(member))
}
