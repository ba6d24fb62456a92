//! Bias adjustment by quantiles, with the names and defaults of xsdba, which was xclim's sdba. `ref` is what was
//! observed, `hist` the model over those years, and `sim` the model's run to adjust. They share a grid, and each has
//! its own times and calendar. The result is `sim` in the units of `ref`. The options are `kind`: "+", the default, or
//! "*" for what cannot be negative, such as rain; `group`: "time", the default, or "time.month" to adjust each calendar
//! month by itself; `nquantiles` (20); `interp`: "nearest", the default, or "linear" between the quantiles; and
//! `trace`: for "*", the modelled amount up to which a quantile gives no factor, in the units of `ref`. That is 0.05 mm
//! per day for a rate of rain, and otherwise 0. Beyond the outer quantiles the change is that of the nearest. With "*"
//! a dry day stays dry, and where `hist` is dry at every quantile `sim` stays as it is.

import "quantity" as quantity;
import "weather" as weather;

/// How many of the `sorted` values are below `x`, by halving.
private fn count_below(sorted, x) {
    let low = 0;
    let width = sorted.len();
    while width > 1 {
        let half = width >> 1;
        if sorted[low + half - 1] < x { low += half; }
        width -= half;
    }
    if sorted[low] < x { low + 1 } else { low }
}

/// Where `x` stands among the `sorted` values, of which it is one, from 0 to 1. Equal values share their mean rank.
private fn standing(sorted, ranks, x) { ranks[count_below(sorted, x)] / max(sorted.len() - 1, 1) }

/// For the first of each run of equal values, the middle of the run.
private fn mean_ranks(sorted) {
    let ranks = [];
    let last = 0;
    ranks.pad(sorted.len(), 0.0);
    for i in range(sorted.len() - 1, -1, -1) {
        if i == sorted.len() - 1 || sorted[i] != sorted[i + 1] { last = i; }
        ranks[i] = (i + last) / 2;
    }
    ranks
}

/// The change at `x`, from those at the rising `nodes`.
private fn change_at(x, nodes, changes, is_linear) {
    let passed = count_below(nodes, x);
    let below = max(passed - 1, 0);
    let above = min(passed, nodes.len() - 1);
    if !is_linear || above == below {
        return if x > (nodes[below] + nodes[above]) / 2 { changes[above] } else { changes[below] };
    }
    changes[below] + (changes[above] - changes[below]) * (x - nodes[below]) / (nodes[above] - nodes[below])
}

/// One cell's series. `nodes` and `changes` have a row for each group. The nodes are values of the model, or with
/// `by_rank` probabilities.
private fn adjust(sim, groups, nodes, changes, by_rank, is_ratio, is_linear) {
    let adjusted = sim.map(|x| NAN);
    for group in 0..changes.len() {
        let known_nodes = [];
        let known_changes = [];
        for i in 0..changes[group].len() {
            if isnan(changes[group][i]) { continue; }
            known_nodes.push(nodes[group][i]);
            known_changes.push(changes[group][i]);
        }
        if known_nodes.len() == 0 { continue; }
        let steps = [];
        for step in 0..sim.len() {
            if groups[step] == group { steps.push(step); }
        }
        let sorted = [];
        if by_rank { sorted = steps.map(|step| sim[step]).filter(|x| !isnan(x)); }
        sorted.sort();
        let ranks = mean_ranks(sorted);
        for step in steps {
            let x = sim[step];
            if isnan(x) { continue; }
            let place = if by_rank { standing(sorted, ranks, x) } else { x };
            let change = change_at(place, known_nodes, known_changes, is_linear);
            adjusted[step] = if is_ratio { x * change } else { x + change };
        }
    }
    adjusted
}

private fn choice(options, key, allowed) {
    if options[key] !in allowed { throw `${key} must be one of ${allowed}, not ${options[key]}`; }
    options[key]
}

private fn months(x) { x[x.axis("time")].month }

/// The quantiles of each group that `sim` has, along the dimension `month`.
private fn quantiles(x, name, probabilities, wanted) {
    let time = x.axis("time");
    if wanted == () { return x.quantile(probabilities, time).expand_dims("month"); }
    let found = x.groupby(time + ".month").quantile(probabilities);
    let has = found.month.values();
    for month in wanted {
        if month !in has { throw `sim has month ${month}, and ${name} has not`; }
    }
    found.sel(#{month: wanted}).transpose(["month"])
}

private fn usual_trace(units) {
    let trace = 0;
    try { trace = convert_units(0.05, units, "mm/day"); } catch {}
    trace
}

/// Models leave specks of negative rain, which count as none.
private fn amount(x, trace) {
    if x < -trace { throw "the kind * takes no value below 0, or below minus the option trace"; }
    clip(x, 0, INF)
}

private fn plain(x, units, trace) {
    let numbers = weather::plain(x, units).astype("float64");
    if trace == () { numbers } else { apply(amount, [numbers, trace]) }
}

/// Dividing by next to nothing would turn drizzle into floods.
private fn factors(observed, modelled, trace) {
    let is_all_dry = (modelled.max("quantile") <= trace) & observed.notnull();
    select(is_all_dry, 1.0, (observed / modelled).where(modelled > trace))
}

private fn mapped(ref, hist, sim, options, by_rank) {
    let o = weather::settings(options, #{kind: "+", group: "time", nquantiles: 20, interp: "nearest", trace: ()});
    let is_ratio = choice(o, "kind", ["+", "*"]) == "*";
    let is_linear = choice(o, "interp", ["nearest", "linear"]) == "linear";
    let by_month = choice(o, "group", ["time", "time.month"]) == "time.month";
    if type_of(o.nquantiles) != "i64" || o.nquantiles < 2 { throw "nquantiles must be a whole number, 2 or more"; }
    if [ref, hist, sim].some(|x| quantity::has_had_units(x) && x.units == () || (x.units == ()) != (ref.units == ())) {
        throw "ref, hist and sim must all have units, or none: give them with assign_attrs(#{units: \"...\"})";
    }
    let units = ref.units;
    let trace = if is_ratio { o.trace ?? usual_trace(units) };

    let time = sim.axis("time");
    let wanted = if by_month { months(sim).groupby(time + ".month").count().month.values() };
    let probabilities = linspace(0.5 / o.nquantiles, 1 - 0.5 / o.nquantiles, o.nquantiles).values();
    let observed = quantiles(plain(ref, units, trace), "ref", probabilities, wanted);
    let modelled = quantiles(plain(hist, units, trace), "hist", probabilities, wanted);
    let changes = if is_ratio { factors(observed, modelled, trace) } else { observed - modelled };
    let nodes = if by_rank { modelled["quantile"].broadcast_like(changes) } else { modelled };

    let groups = if by_month { apply(|month| wanted.index_of(month), months(sim)) } else { months(sim) * 0 };
    let inputs = [plain(sim, units, trace), groups, nodes, changes, by_rank, is_ratio, is_linear];
    let adjusted = apply(adjust, inputs, [time, "month", "quantile"], #{dim: time});
    let labelled = adjusted.assign_coords(weather::along_time(sim, sim[time])).transpose(sim.dims);
    quantity::like(labelled, ref).rename(sim.name ?? "adjusted")
}

/// Gives each value of `sim` the change that takes the same value in `hist` to its quantile in `ref`.
/// Also: eqm EmpiricalQuantileMapping bias_correction
/// Example: let t = sample().t2m; let model = (t + 2).assign_attrs(#{units: "K"});
/// round(bias::empirical_quantile_mapping(t, model, model).max(), 6) => 309.0
fn empirical_quantile_mapping(ref, hist, sim, options) { mapped(ref, hist, sim, options, false) }
fn empirical_quantile_mapping(ref, hist, sim) { empirical_quantile_mapping(ref, hist, sim, #{}) }

/// Gives each value of `sim` the change from `hist` to `ref` at the quantile that it has in `sim`, and so keeps the
/// model's trend in every quantile (Cannon and others 2015). All of `sim` counts as one climate, so adjust a long run
/// about 30 years at a time.
/// Also: qdm QuantileDeltaMapping edcdfm
/// Example: let t = sample().t2m; let model = |gain| (t * gain).assign_attrs(#{units: "K"});
/// round(bias::quantile_delta_mapping(t, model.call(2), model.call(4), #{kind: "*"}).max(), 6) => 618.0
fn quantile_delta_mapping(ref, hist, sim, options) { mapped(ref, hist, sim, options, true) }
fn quantile_delta_mapping(ref, hist, sim) { quantile_delta_mapping(ref, hist, sim, #{}) }
