//! openEO's processes. openeo.yaml declares their arguments. A data cube is a dataset, and its bands are variables.
//! In a graph that ends in a district export, `ctx.export_options` is set, and the steps keep to the rules of exports.

import "bins" as bins;
import "callbacks" as callbacks;
import "districts" as districts;
import "exports" as exports;

const PERIODS = #{
    hour: "1h", day: "1D", week: "W-MON", dekad: "dekadal", month: "MS", season: "QS-DEC", year: "YS",
};
const TABLE_OPTIONS = ["period_type", "temporal_method", "min_coverage", "min_district_coverage", "week_start", "period_field"];
const FORMAT_OPTIONS = #{
    DHIS2JSON: ["data_element_id", "category_option_combo", "org_unit_field"],
    CHAPCSV: ["location_field"],
};
// The attribute by which aggregate_spatial tells an export why a district has no value, as JSON.
const REASONS = "reasons_for_no_value";
// And the one by which it tells its reducer.
const OVER_DISTRICTS = "method_over_districts";
// The attribute of a cube whose bands have been reduced to one variable.
const NO_BANDS = "bands";

private fn cube(data) {
    if type_of(data) != type_of(dataset(#{})) { throw "expected a data cube, such as load_collection gives"; }
    data
}

// A cube like `data` whose bands are what `change` makes of each, given it and its name.
private fn each_band(data, change) {
    let bands = #{};
    for name in data.variables { bands[name] = change.call(data[name], name); }
    ordered(bands, data.variables).assign_attrs(data.attrs)
}

private fn bands_of(data) {
    let names = data.variables;
    names.map(|name| data[name])
}

// A map keeps its keys sorted, and bands have an order.
private fn ordered(bands, names) { merge(names.map(|name| bands[name].to_dataset(name))) }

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

// The cells around those that `kept` marks, with the others missing.
private fn cut_to(data, kept) {
    if !kept.any() { no_data("no cell's centre is inside the spatial extent"); }
    let span = |dim, other| {
        let used = kept.any(other).values();
        let first = used.index_of(true);
        used.reverse();
        slice(first, used.len() - used.index_of(true))
    };
    each_band(data, |band, name| band.where(kept)).isel(#{y: span.call("y", "x"), x: span.call("x", "y")})
}

// The cells whose centres are in a box, or in GeoJSON.
private fn inside(data, box) {
    if "type" in box { return cut_to(data, data.within(box)); }
    if ["west", "south", "east", "north"].some(|side| box.get(side) == ()) {
        throw "a spatial extent has west, south, east and north";
    }
    let system = `${box.get("crs") ?? 4326}`.to_upper();
    let own = data.attrs["proj:code"];
    if system != own && `EPSG:${system}` != own {
        let ring = [[box.west, box.south], [box.east, box.south], [box.east, box.north], [box.west, box.north], [box.west, box.south]];
        let name = if ":" in system { system } else { `EPSG:${system}` };
        return cut_to(data, data.within(#{type: "Polygon", coordinates: [ring], crs: #{properties: #{name: name}}}));
    }
    let cut = data.sel(#{y: slice(box.south, box.north), x: slice(box.west, box.east)});
    if cut.sizes.y == 0 || cut.sizes.x == 0 { no_data("no cell's centre is inside the spatial extent"); }
    cut
}

private fn with_bands(data, bands) {
    let own = data.variables;
    for band in bands { bins::one_of("a band", band, own); }
    if bands.is_empty() { throw "there must be at least one band"; }
    ordered(data, bands).assign_attrs(data.attrs)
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

fn filter_spatial(args) { cut_to(cube(args.data), args.data.within(args.geometries)) }

private fn own_period_type(data) {
    data.attrs.get("period_type") ?? throw "this cube's steps are new, so its process must give it the attribute period_type"
}

// One step for each of `spans`, which bins::spanning() gave. A sum needs every period, and so does any step of an export.
private fn by_spans(data, spans, reducer, context, coverage) {
    let plain = callbacks::plain_reducer(reducer);
    let of_band = |band, name| {
        let amounts = bins::to_add_up(band, data.attrs.period_type);
        let steps = spans.map(|span| {
            let steps = #{time: (band.time >= span.start) & (band.time < span.end)};
            let part = band.sel(steps);
            let reduce = |method, skipna| {
                let least = span.expected * (coverage ?? if method == "sum" { 1 } else { 0 });
                let result = callbacks::reduced(if method == "sum" { amounts.sel(steps) } else { part }, method, "time", skipna);
                if least == 0 { result } else { result.where(part.count("time") >= least - 1e-9) }
            };
            callbacks::cells(reducer, #{data: #{reduce: reduce}, context: context}, part.isel(#{time: 0}).drop_vars("time"))
        });
        let joined = concat(steps, "time").assign_coords(#{time: spans.map(|span| span.label)});
        let short = spans.filter(|span| span.present < span.expected && coverage == ()).map(|span| span.start);
        bins::described(joined, plain ?? "point", short)
    };
    each_band(data, of_band)
}

fn aggregate_temporal_period(args, ctx) {
    let data = over_time(args);
    let own_type = own_period_type(data);
    let frequency = PERIODS[bins::one_of("period", args.period, PERIODS.keys())];
    let method = callbacks::plain_reducer(args.reducer);
    let coverage = if ctx.export_options != () { bins::share("min_coverage", ctx.export_options.get("min_coverage")) ?? 1 };
    let result = if method !in bins::METHODS || args.period == "dekad" {
        by_spans(data, bins::whole_periods(data, own_type, frequency), args.reducer, args.context, coverage)
    } else if coverage == () || args.period in ["hour", "season"] || bins::type_for(frequency) == own_type {
        bins::binned(data, own_type, frequency, method, coverage, |bin| true)
    } else {
        complete_periods(data, args.period, method, coverage)
    };
    result.assign_attrs(data.attrs + #{period_type: bins::type_for(frequency)})
}

fn aggregate_temporal(args) {
    let data = over_time(args);
    let labels = args.labels ?? [];
    if args.intervals.is_empty() || args.intervals.some(|it| type_of(it) != "array" || it.len() != 2) { throw "intervals are pairs of [start, end]"; }
    if !labels.is_empty() && labels.len() != args.intervals.len() { throw "there must be one label for each interval"; }
    let limits = bins::outer_edges(data, own_period_type(data));
    let edges = args.intervals.map(|it| [if it[0] == () { limits[0] } else { time(it[0]) }, if it[1] == () { limits[1] } else { time(it[1]) }]);
    let spans = bins::spanning(data, own_period_type(data), edges);
    let seen = #{};
    for (span, nth) in spans {
        if span.held == 0 { no_data(`there is no data from ${span.start} up to ${span.end}`); }
        if !labels.is_empty() {
            try { spans[nth].label = time(labels[nth]); } catch { spans[nth].label = labels[nth]; }
        }
        if `${spans[nth].label}` in seen { throw "intervals that start together need labels that differ"; }
        seen[`${spans[nth].label}`] = true;
    }
    let short = spans.filter(|span| span.present < span.expected).map(|span| `${span.label} (${span.present} of ${span.expected})`);
    if !short.is_empty() { note(`intervals that lack some of the dataset's periods: ${short.join(", ")}`); }
    let is_period = |span, type| `${span.label}` == `${span.start}` && period_start(span.start, type) == span.start && period_end(span.start, type) == span.end;
    let own_type = ["daily", "dekadal", "weekly", "monthly", "quarterly", "yearly"].find(|type| spans.all(|span| is_period.call(span, type)));
    let result = by_spans(data, spans, args.reducer, args.context, ());
    if own_type == () { result.assign_attrs(#{period_type: "intervals"}) } else { result.sortby("time").assign_attrs(#{period_type: own_type}) }
}

fn apply_to_cells(args) {
    each_band(cube(args.data), |band, name| callbacks::cells(args.process, #{x: band, context: args.context}, band))
}

// Where a cube is to be used cell by cell with `data`, it must have all of its labels.
private fn on_labels_of(data, other, what) {
    for dim in other.dims {
        if dim !in data.dims { continue; }
        if !data[dim].isin(other[dim].values()).all() { throw `${what} lacks some of the labels of ${dim} that the data has`; }
        let labels = #{};
        labels[dim] = data[dim].values();
        other = other.sel(labels);
    }
    other
}

private fn replaced(band, is_masked, replacement) {
    if replacement == () { band.where(logical_not(is_masked)) } else { band.where(logical_not(is_masked), replacement) }
}

fn mask(args) {
    let data = cube(args.data);
    let masks = on_labels_of(data, cube(args.mask), "the mask");
    if masks.dims.some(|dim| dim !in data.dims) { throw "the mask has a dimension that the data lacks"; }
    each_band(data, |band, name| {
        let own = masks[if masks.variables.len() == 1 { masks.variables[0] } else { bins::one_of("a band of the mask", name, masks.variables) }];
        replaced(band, own.notnull() & (own != 0), args.replacement)
    })
}

fn mask_polygon(args) {
    let is_inside = cube(args.data).within(args.mask);
    each_band(args.data, |band, name| replaced(band, if args.inside { is_inside } else { logical_not(is_inside) }, args.replacement))
}

// One band that both cubes have. They may differ in their steps, and one may lack a dimension.
private fn merged_band(first, second, args) {
    let resolve = |x, y| {
        let resolver = args.overlap_resolver ?? throw "the cubes overlap, so they need an overlap_resolver";
        callbacks::cells(resolver, #{x: x, y: y, context: args.context}, x)
    };
    if "time" !in first.dims || "time" !in second.dims { return resolve.call(first, second); }
    let in_second = first.time.isin(second.time.values());
    let in_first = second.time.isin(first.time.values());
    let parts = [];
    if in_second.any() { parts.push(resolve.call(first.sel(#{time: in_second}), second.sel(#{time: in_first}))); }
    if !in_second.all() { parts.push(first.sel(#{time: logical_not(in_second)})); }
    if !in_first.all() { parts.push(second.sel(#{time: logical_not(in_first)})); }
    if parts.len() == 1 { parts[0] } else { concat(parts, "time").sortby("time") }
}

fn merge_cubes(args) {
    let first = cube(args.cube1);
    let second = cube(args.cube2);
    for dim in first.dims.filter(|dim| dim != "time" && dim in second.dims) {
        if first[dim].values() != second[dim].values() { throw `the cubes differ along ${dim}; resample_cube_spatial puts one on the other's grid`; }
    }
    let types = [first, second].filter(|it| "time" in it.dims).map(|it| it.attrs.get("period_type"));
    if types.len() == 2 && () !in types && types[0] != types[1] { throw `one cube is ${types[0]} and the other ${types[1]}`; }
    let bands = #{};
    // Cubes that have lost their dimension of bands overlap, whatever their variables are called.
    if NO_BANDS in first.attrs && NO_BANDS in second.attrs {
        second = bands_of(second)[0].to_dataset(first.variables[0]).assign_attrs(second.attrs);
    }
    let names = first.variables + second.variables.filter(|name| name !in first.variables);
    for name in names {
        bands[name] = if name !in second.variables { first[name] } else if name !in first.variables { second[name] } else { merged_band(first[name], second[name], args) };
    }
    let timed = bands.values().filter(|band| "time" in band.dims);
    let times = timed.map(|band| band.time.values());
    let of_first = times.get(0);
    if times.some(|own| own != of_first) {
        let all = concat(timed.map(|band| band.time), "time").drop_duplicates("time").sortby("time").time.values();
        for name in names {
            if "time" in bands[name].dims { bands[name] = bands[name].reindex(#{time: all}); }
        }
    }
    ordered(bands, names).assign_attrs(if "time" in first.dims { second.attrs + first.attrs } else { first.attrs + second.attrs })
}

fn resample_cube_spatial(args) {
    let methods = #{near: "nearest", bilinear: "bilinear", average: "conservative", sum: "sum"};
    let method = methods[bins::one_of("method", args.method, methods.keys())];
    cube(args.data).regrid(cube(args.target), method).assign_attrs(args.data.attrs)
}

fn rename_labels(args) {
    let data = cube(args.data);
    let dim = bins::one_of("dimension", if args.dimension == "t" { "time" } else { args.dimension }, data.dims + ["bands"]);
    let own = if dim == "bands" { data.variables } else { data[dim].values() };
    let source = if args.source == () || args.source.is_empty() { own.extract(0, args.target.len()) } else { args.source };
    if source.len() != args.target.len() { throw "source and target must be equally long"; }
    let texts = own.map(|label| `${label}`);
    let renamed = own;
    for (label, nth) in source { renamed[texts.index_of(bins::one_of("a label", `${label}`, texts))] = args.target[nth]; }
    let changes = #{};
    if dim != "bands" {
        changes[dim] = renamed;
        return data.assign_coords(changes);
    }
    for (name, nth) in own { changes[name] = renamed[nth]; }
    data.rename(changes)
}

// The whole record of a band on the cube's cells, if the cube still is a part of its dataset.
private fn record_of(data, band, ctx) {
    try { return ctx.open_published(data.attrs.dataset_id)[band].sel(#{y: data.y.values(), x: data.x.values()}); } catch {}
    data[band]
}

private fn for_export(data, request, ctx) {
    let bands = #{};
    let attrs = data.attrs;
    attrs[OVER_DISTRICTS] = request.method;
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
    let is_export = ctx.export_options != () && "time" in data.dims;
    let choices = ["mean", "sum", "min", "max"] + if is_export { [] } else { ["count"] };
    let method = bins::one_of("a reducer over polygons", callbacks::plain_reducer(args.reducer) ?? "a graph", choices);
    let result = if !is_export {
        with_argument("geometries", || data.zonal(args.geometries, method)).assign_attrs(data.attrs)
    } else {
        let least = ctx.export_options.get("min_district_coverage");
        for_export(data, #{geometries: args.geometries, id_property: (), method: method, min_district_coverage: least}, ctx)
    };
    result.rename(#{zone: "geometry"})
}

// Band math. The result has no dimension of bands, and its one variable is named after the band that it is, or the first.
private fn over_bands(data, args) {
    let bands = #{labels: data.variables, items: bands_of(data)};
    let result = callbacks::cells(args.reducer, #{data: bands, context: args.context}, bands.items[0]);
    let name = if result.name in data.variables { result.name } else if data.variables.len() == 1 { data.variables[0] } else { "result" };
    let attrs = data.attrs;
    attrs[NO_BANDS] = "reduced";
    result.to_dataset(name).assign_attrs(attrs)
}

fn reduce_dimension(args) {
    let data = cube(args.data);
    if args.dimension == "bands" { return over_bands(data, args); }
    let dim = bins::one_of("dimension", if args.dimension == "t" { "time" } else { args.dimension }, data.dims);
    let needed = if dim == "time" { data.sizes.time + if bins::is_unbroken(data) { 0 } else { 1 } };
    each_band(data, |band, name| {
        let reduce = |method, skipna| {
            if method != "sum" || dim != "time" { return callbacks::reduced(band, method, dim, skipna); }
            bins::to_add_up(band, data.attrs.get("period_type")).sum(#{dim: dim, min_count: needed})
        };
        callbacks::cells(args.reducer, #{data: #{reduce: reduce}, context: args.context}, band.count(dim))
    })
}

// A GeoTIFF has one dimension beside y and x: the steps of one band, or the bands of one step.
private fn as_image(data) {
    if data.variables.len() == 1 { return data; }
    concat(bands_of(data).map(|band| band.assign_attrs(#{units: "1"})), "band").to_dataset("bands")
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
    let spatial = data.attrs.get(OVER_DISTRICTS);
    if spatial in ["min", "max"] && periods.method !in [(), spatial] && options.get("temporal_method") == () {
        throw `the ${periods.method} of each step's ${spatial} is not the ${spatial} of the period: put aggregate_temporal_period before aggregate_spatial`;
    }
    exports::rows(periods.values, periods, parse_json(data.attrs.get(REASONS) ?? "{}"))
}

fn save_result(args) {
    let options = args.options ?? #{};
    let format = args.format.to_upper();
    let known = if format in FORMAT_OPTIONS { FORMAT_OPTIONS[format] + TABLE_OPTIONS } else { [] };
    for key in options.keys().filter(|key| key !in known) {
        throw `${args.format} has no option "${key}"` + if known.is_empty() { ", nor any other" } else { `, only ${known.join(", ")}` };
    }
    if format == "GTIFF" { return as_image(cube(args.data)); }
    if known.is_empty() { return args.data; }
    let data = cube(args.data);
    if format == "CHAPCSV" { return exports::chap_csv(district_rows(data, options), data.variables[0]); }
    exports::data_values(district_rows(data, options), options)
}
