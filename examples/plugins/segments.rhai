//! Pieces on a declared grid: each file, such as scan_2020013106_2.nc, has some lines of one image, and no coordinates.

const TIME_DIM = "time";
const OPTIONS = #{day: "2020-01-31", lines: 4, segments: 3};

// With the day's 24 hours declared too, several writers can each fill some of them.
fn get_grid(ctx) {
    #{
        time: #{start: ctx.option("day"), step: "1h", count: 24},
        y: #{start: 0, step: 1, count: ctx.option("lines") * ctx.option("segments")},
    }
}

fn read_dataset(item, ctx) {
    let fields = parse_pattern("scan_{hour:%Y%m%d%H}_{segment:d}.nc", item);
    let lines = ctx.option("lines");
    let first = fields.segment * lines;
    open(item).assign_coords(#{y: arange(first, first + lines)}).expand_dims(#{time: [fields.hour]})
}

fn test_puts_a_segment_at_its_lines() {
    let file = `${args.scratch}/scan_2020013106_2.nc`;
    field([[1.0], [2.0]], #{dims: ["y", "x"]}).rename("radiance").to_netcdf(file);
    assert(read_dataset(file, #{options: #{lines: 2}}).y.values() == [4, 5]);
}
