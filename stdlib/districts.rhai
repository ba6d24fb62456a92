//! A value for each district, where enough of it is covered. What falls short is named.
//! A `request` has `geometries`, `id_property`, `method` and `min_district_coverage`.

import "bins" as bins;

private fn percent(share) { `${to_int(floor(100 * share + 1e-6))}%` }

private fn ones_like(values) { full_like(values.isel(#{time: 0}).drop_vars("time"), 1.0) }

private fn over_districts(data, request, statistics, people) {
    let options = #{id: request.id_property, needs_ids: true, weights: people};
    with_argument(["geometries", "id_property"], || data.zonal(request.geometries, statistics, options)).load()
}

// By period and zone, the `value`; and the share of the zone, or of its people, that is `covered` and on the `grid`.
private fn measured(values, request, people) {
    let both = dataset(#{data: values, grid: ones_like(values)});
    let found = over_districts(both, request, [request.method, "coverage"], people);
    let value = found[`data_${request.method}`];
    dataset(#{value: value, covered: found.data_coverage, grid: found.grid_coverage.broadcast_like(value)})
}

// Why a district has no value in any period. `known` is its share on the population's grid, or ().
private fn reason(grid, values, known, least) {
    if known != () && known >= least && grid == 0 { return "no people on the grid"; }
    let on_grid = min(grid, known ?? 1);
    if on_grid == 0 { return "off the grid"; }
    if on_grid < least { return `${percent(on_grid)} on the grid`; }
    if values == 0 { "no values" } else { `values for ${percent(values)}` }
}

// The `totals` that rest on a large enough `share`, the `reasons` by district for having none, and `notes`.
private fn judged(found, share, known, request) {
    let least = bins::share("min_district_coverage", request.min_district_coverage) ?? if request.method == "sum" { 0.99 } else { 0.5 };
    if known != () { share = minimum(share, known); }
    let totals = found.value.where((share >= least - 1e-9) & (share > 0));
    let used = share.where(totals.notnull());
    let thinnest = used.min("time").values();
    let thickest = used.max("time").values();
    let when = used.fillna(1).idxmin("time").values();
    let facts = [found.grid.max("time").values(), found.covered.max("time").values(), known?.values()];
    let reasons = #{};
    let thin = [];
    for (name, nth) in totals.zone.values() {
        reasons[name] = reason(facts[0][nth], facts[1][nth], facts[2]?[nth], least);
        if !(thinnest[nth] < 0.995) { continue; }
        let worst = if thickest[nth] - thinnest[nth] > 0.005 { ` at worst, from ${when[nth].strftime("%Y-%m-%d")}` } else { "" };
        thin.push(`${name} (${percent(thinnest[nth])}${worst})`);
    }
    let notes = if thin.is_empty() { [] } else { [`districts whose values rest on only a part of them: ${thin.join(", ")}`] };
    #{totals: totals, reasons: reasons, notes: notes}
}

// To a sum, a cell that has no value in all of `record` is no loss, and neither is one without people.
fn by_area(values, request, record) {
    let found = measured(values, request, ());
    let share = if request.method != "sum" {
        found.covered
    } else if record.units == "people" || (found.covered >= found.grid - 1e-9).all() {
        found.grid
    } else {
        minimum(found.grid * found.covered / over_districts(record.max("time"), request, "coverage", ()), found.grid)
    };
    judged(found, share, (), request)
}

// Each period is weighted by the people of its own year. A year that the population lacks takes the nearest earlier one,
// or else the first.
fn by_people(periods, request, people) {
    let years = people.time.year.values();
    let offset = if periods.frequency.starts_with("W") { "3D" } else { "0D" };
    let own_years = (periods.values.time + offset).year;
    let parts = [];
    let borrowed = [];
    for year in own_years.min()..=own_years.max() {
        if !(own_years == year).any() { continue; }
        let nth = max(years.filter(|known| known <= year).len() - 1, 0);
        if years[nth] != year { borrowed.push(`${year} by ${years[nth]}`); }
        parts.push(measured(periods.values.sel(#{time: own_years == year}), request, people.isel(#{time: nth}).drop_vars("time")));
    }
    let found = concat(parts, "time");
    let result = judged(found, found.covered, over_districts(ones_like(people), request, "coverage", ()), request);
    if !borrowed.is_empty() { result.notes.push(`weighted by the population of another year: ${borrowed.join(", ")}`); }
    result
}
