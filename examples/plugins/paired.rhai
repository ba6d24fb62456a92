//! Each NAME.nc holds one map, and NAME.json beside it holds its time and a gain.

const TIME_DIM = "time";

/// An array of paths is one item. rhain refuses the run if any of them is missing.
fn discover_source_files(ctx) {
    ctx.discovered.map(|data| [data, data.sub_string(0, data.len() - ".nc".len()) + ".json"])
}

fn read_dataset(item) {
    let about = parse_json(read_text(item[1]));
    (open(item[0]) * about.gain).expand_dims(#{time: [time(about.time)]})
}
