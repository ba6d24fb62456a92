//! openEO's processes. openeo.yaml declares their arguments. A data cube is a dataset, and its bands are variables.
//! In a graph that ends in a district export, `ctx.export_options` is set, and the steps keep to the rules of exports.

import "bins" as bins;
import "districts" as districts;
import "exports" as exports;

const PERIODS = #{hour: "1h", day: "1D", week: "W-MON", month: "MS", season: "QS-DEC", year: "YS"};
const TABLE_OPTIONS = ["period_type", "temporal_method", "min_coverage", "min_district_coverage", "week_start", "period_field"];
const FORMAT_OPTIONS = #{
    DHIS2JSON: ["data_element_id", "category_option_combo", "org_unit_field"],
    CHAPCSV: ["location_field"],
};
// The attribute by which aggregate_spatial tells an export why a district has no value, as JSON.
const REASONS = "reasons_for_no_value";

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

// The steps that start in [start, end). An export's end on the last day of a period includes that day.
private fn during(data, extent, ctx) {
    if extent.len() != 2 { throw "a temporal extent is [start, end]"; }
    if extent[1] != () && ctx.export_options != () {
        let day = period_start(extent[1], "daily");
        if exports::ends_period(day, ctx.export_options) { extent[1] = `${day + "1D"}`; }
    }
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
    if ctx.export_options != () { data = exports::in_local_time(data, data.attrs.period_type, ctx); }
    if args.temporal_extent != () { data = during(data, args.temporal_extent, ctx); }
    if args.spatial_extent != () { data = inside(data, args.spatial_extent); }
    if args.bands != () { data = with_bands(data, args.bands); }
    data
}

private fn over_time(args) {
    bins::one_of("dimension", args.dimension ?? "time", ["time", "t"]);
    cube(args.data)
}

fn filter_temporal(args, ctx) { during(over_time(args), args.extent, ctx) }

fn filter_bbox(args) { inside(cube(args.data), args.extent) }

fn filter_bands(args) { with_bands(cube(args.data), args.bands) }

private fn complete_periods(data, period, method, coverage) {
    let options = #{period_type: period, temporal_method: method, min_coverage: coverage};
    let periods = exports::complete_periods(data, data.attrs, options, ());
    for text in periods.notes { note(text); }
    bins::described(periods.values, method, [])
}

fn aggregate_temporal_period(args, ctx) {
    let data = over_time(args);
    if "period_type" !in data.attrs { throw "this cube's steps are new, so its process must give it the attribute period_type"; }
    let frequency = PERIODS[bins::one_of("period", args.period, PERIODS.keys())];
    let method = reducer_name(args.reducer, ["mean", "sum", "min", "max", "median", "count"]);
    let coverage = if ctx.export_options != () { bins::share("min_coverage", ctx.export_options.get("min_coverage")) ?? 1 };
    let result = if coverage == () || args.period in ["hour", "season"] || bins::type_for(frequency) == data.attrs.period_type {
        bins::binned(data, data.attrs.period_type, frequency, method, coverage, |bin| true)
    } else {
        complete_periods(data, args.period, method, coverage)
    };
    result.assign_attrs(data.attrs + #{period_type: bins::type_for(frequency)})
}

// The whole record of a band on the cube's cells, if the cube still is a part of its dataset.
private fn record_of(data, band, ctx) {
    try { return ctx.open_published(data.attrs.dataset_id)[band].sel(#{y: data.y.values(), x: data.x.values()}); } catch {}
    data[band]
}

private fn for_export(data, request, ctx) {
    let bands = #{};
    let attrs = data.attrs;
    for band in data.variables {
        let record = if request.method == "sum" { record_of(data, band, ctx) };
        let found = districts::by_area(data[band], request, record);
        for text in found.notes { note(text); }
        bands[band] = found.totals.assign_attrs(data[band].attrs);
        attrs[REASONS] = to_json(found.reasons);
    }
    dataset(bands).assign_attrs(attrs)
}

fn aggregate_spatial(args, ctx) {
    if args.target_dimension != () { throw "there is no target_dimension: each band stays a variable"; }
    let data = cube(args.data);
    let method = reducer_name(args.reducer, ["mean", "sum", "min", "max"]);
    let result = if ctx.export_options == () || "time" !in data.dims {
        with_argument("geometries", || data.zonal(args.geometries, method)).assign_attrs(data.attrs)
    } else {
        let least = ctx.export_options.get("min_district_coverage");
        for_export(data, #{geometries: args.geometries, id_property: (), method: method, min_district_coverage: least}, ctx)
    };
    result.rename(#{zone: "geometry"})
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
    let band = data[data.variables[0]].rename(#{geometry: "zone"}).load();
    let periods = exports::complete_periods(band, band.attrs + #{period_type: data.attrs.period_type}, options, ());
    exports::rows(periods.values, periods, parse_json(data.attrs.get(REASONS) ?? "{}"))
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
