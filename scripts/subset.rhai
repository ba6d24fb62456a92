//! Cuts out variables, a period and a box. Each is optional. The box is west, south, east, north.
//!
//!   rhain run subset.rhai --arg input='era5/*.nc' --arg output=alps.nc \
//!     --arg variables=t2m,tp --arg start=2020-06 --arg end=2020-08 --arg box=5,43,17,49

import "files" as files;

let ds = files::input();
let labels = #{};
if "start" in args || "end" in args {
    labels[ds.axis("time")] = slice(args.get("start"), args.get("end"));
}
if "box" in args {
    let edges = files::list("box").map(|edge| parse_float(edge));
    assert(edges.len() == 4, "box is west,south,east,north");
    labels[ds.axis("lon")] = slice(edges[0], edges[2]);
    labels[ds.axis("lat")] = slice(edges[1], edges[3]);
}
files::save(ds.sel(labels), files::argument("output"));
