//! openEO's processes. openeo.yaml declares their arguments. A data cube is a dataset, and its bands are variables.

import "bins" as bins;
import "exports" as exports;

const PERIODS = #{hour: "1h", day: "1D", week: "W-MON", month: "MS", season: "QS-DEC", year: "YS"};
const TABLE_OPTIONS = ["period_type", "temporal_method", "min_coverage", "week_start", "period_field"];
const FORMAT_OPTIONS = #{
    DHIS2JSON: ["data_element_id", "category_option_combo", "org_unit_field"],
    CHAPCSV: ["location_field"],
};
// The attribute by which aggregate_spatial tells a later export of its geometries, as JSON.
const GEOMETRIES = "geometry_facts";

private fn cube(data) {
    if type_of(data) != type_of(dataset(#{})) { throw "`data` must be a data cube, such as load_collection gives"; }
    data
}

// The one process that a reducer's graph applies to its data.
private fn reducer_name(reducer, choices) {
    let nodes = (reducer.get("process_graph") ?? #{}).values();
    let given = if nodes.len() == 1 { nodes[0].get("arguments") ?? #{} } else { #{} };
    let data = given.remove("data");
    let is_plain = given.is_empty() || given == #{ignore_nodata: true};
    if type_of(data) != "map" || data != #{from_parameter: "data"} || !is_plain {
        throw `a reducer must be one of ${choices.join(", ")} on its data, with no other argument`;
    }
    bins::one_of("a reducer", nodes[0].process_id, choices)
}

// The steps that start in [start, end).
private fn during(data, extent) {
    if extent.len() != 2 { throw "a temporal extent is [start, end]"; }
    let kept = data.time.notnull();
    if extent[0] != () { kept = kept & (data.time >= time(extent[0])); }
    if extent[1] != () { kept = kept & (data.time < time(extent[1])); }
    if !kept.any() { no_data(`there is no data from ${extent[0] ?? "the start"} up to ${extent[1] ?? "the end"}`); }
    data.sel(#{time: kept})
}

// The cells whose centres are in the box.
private fn inside(data, box) {
    if ["west", "south", "east", "north"].some(|side| box.get(side) == ()) {
        throw "a spatial extent has west, south, east and north";
    }
    let system = `${box.get("crs") ?? 4326}`.to_upper();
    let own = data.attrs["proj:code"];
    if system != own && `EPSG:${system}` != own { throw `the extent is in ${system}, and the data in ${own}`; }
    let cut = data.sel(#{y: slice(box.south, box.north), x: slice(box.west, box.east)});
    if cut.sizes.y == 0 || cut.sizes.x == 0 { no_data("no cell's centre is inside the spatial extent"); }
    cut
}

private fn with_bands(data, bands) {
    let own = data.variables;
    for band in bands { bins::one_of("a band", band, own); }
    if bands.is_empty() { throw "there must be at least one band"; }
    data.drop_vars(own.filter(|name| name !in bands))
}

fn load_collection(args, ctx) {
    if args.properties != () && !args.properties.is_empty() { throw "collections have no properties to filter by"; }
    let data = ctx.open_published(args.id);
    if args.temporal_extent != () { data = during(data, args.temporal_extent); }
    if args.spatial_extent != () { data = inside(data, args.spatial_extent); }
    if args.bands != () { data = with_bands(data, args.bands); }
    data
}

private fn over_time(args) {
    bins::one_of("dimension", args.dimension ?? "time", ["time", "t"]);
    cube(args.data)
}

fn filter_temporal(args) { during(over_time(args), args.extent) }

fn filter_bbox(args) { inside(cube(args.data), args.extent) }

fn filter_bands(args) { with_bands(cube(args.data), args.bands) }

fn aggregate_temporal_period(args) {
    let data = over_time(args);
    if "period_type" !in data.attrs { throw "this cube's steps are new, so its process must give it the attribute period_type"; }
    let frequency = PERIODS[bins::one_of("period", args.period, PERIODS.keys())];
    let method = reducer_name(args.reducer, ["mean", "sum", "min", "max", "median", "count"]);
    let result = bins::binned(data, data.attrs.period_type, frequency, method, (), |bin| true);
    result.assign_attrs(data.attrs + #{period_type: bins::type_for(frequency)})
}

fn aggregate_spatial(args) {
    if args.target_dimension != () { throw "there is no target_dimension: each band stays a variable"; }
    let data = cube(args.data);
    let method = reducer_name(args.reducer, ["mean", "sum", "min", "max"]);
    let grid = full_like(data.y + data.x, 1.0);
    let options = #{needs_ids: true};
    let on_grid = ();
    try { on_grid = grid.zonal(args.geometries, "coverage", options); } catch { options.needs_ids = false; }
    on_grid = on_grid ?? with_argument("geometries", || grid.zonal(args.geometries, "coverage"));
    let facts = #{have_ids: options.needs_ids, left_out: #{}};
    let shares = on_grid.values();
    for (name, nth) in on_grid.zone.values() {
        let reason = exports::off_grid(shares[nth], exports::least_share(method));
        if reason != () { facts.left_out[name] = reason; }
    }
    let attrs = data.attrs;
    if !facts.have_ids || !facts.left_out.is_empty() { attrs[GEOMETRIES] = to_json(facts); }
    data.zonal(args.geometries, method, options).rename(#{zone: "geometry"}).assign_attrs(attrs)
}

// This is how clients ask for one band.
private fn one_band(data, reducer) {
    let nodes = (reducer.get("process_graph") ?? #{}).values();
    if nodes.len() != 1 || nodes[0].get("process_id") != "array_element" { throw "bands can only be picked, with array_element"; }
    with_bands(data, [nodes[0].arguments.get("label") ?? data.variables[nodes[0].arguments.index]])
}

fn reduce_dimension(args) {
    let data = cube(args.data);
    if args.dimension == "bands" { return one_band(data, args.reducer); }
    let dim = bins::one_of("dimension", if args.dimension == "t" { "time" } else { args.dimension }, data.dims);
    let result = switch reducer_name(args.reducer, ["mean", "sum", "min", "max", "median", "count", "sd"]) {
        "sum" if dim == "time" => {
            let least = data.sizes.time + if bins::is_unbroken(data) { 0 } else { 1 };
            data.map(|band| band.sum(#{dim: dim, min_count: least}))
        }
        "sum" => data.sum(dim),
        "mean" => data.mean(dim), "min" => data.min(dim), "max" => data.max(dim),
        "median" => data.median(dim), "count" => data.count(dim), "sd" => data.std(dim, #{ddof: 1}),
    };
    result.assign_attrs(data.attrs)
}

// The one band of a cube by period and geometry, as rows.
private fn district_rows(data, options) {
    if data.variables.len() != 1 || data.dims.len() != 2 || "geometry" !in data.dims || "time" !in data.dims || "period_type" !in data.attrs {
        throw "this format needs one band, by geometry and by day, week, month, quarter or year";
    }
    bins::one_of("period_field", options.get("period_field") ?? "t", ["t", "time"]);
    for key in ["org_unit_field", "location_field"] { bins::one_of(key, options.get(key) ?? "geometry", ["geometry", "geometry_id", "id"]); }
    let facts = if GEOMETRIES in data.attrs { parse_json(data.attrs[GEOMETRIES]) } else { #{have_ids: true, left_out: #{}} };
    if !facts.have_ids { throw "this format needs an `id` of its own on each feature of `geometries`"; }
    let band = data[data.variables[0]].rename(#{geometry: "zone"}).load();
    let periods = exports::complete_periods(band, band.attrs + #{period_type: data.attrs.period_type}, options, ());
    let is_kept = field(band.zone.values().map(|name| name !in facts.left_out), #{dims: ["zone"]});
    exports::rows(periods.values.where(is_kept), periods, facts.left_out)
}

fn save_result(args) {
    let options = args.options ?? #{};
    let format = args.format.to_upper();
    let known = if format in FORMAT_OPTIONS { FORMAT_OPTIONS[format] + TABLE_OPTIONS } else { [] };
    for key in options.keys().filter(|key| key !in known) {
        throw `${args.format} has no option "${key}"` + if known.is_empty() { ", nor any other" } else { `, only ${known.join(", ")}` };
    }
    if known.is_empty() { return args.data; }
    let data = cube(args.data);
    if format == "CHAPCSV" { return exports::chap_csv(district_rows(data, options), data.variables[0]); }
    exports::data_values(district_rows(data, options), options)
}
