//! The small graphs that openEO's processes take: arithmetic on cells, band math and reducers.
//! No data is NaN. Truth is 1 or 0, and NaN where it is not known.

const REDUCERS = ["mean", "sum", "min", "max", "median", "count", "sd", "variance", "product", "first", "last", "any", "all"];

private fn is_field(value) { type_of(value) == type_of(field([0.0])) }

private fn number(value) {
    if value == () { return parse_float("NaN"); }
    if type_of(value) == "bool" { return if value { 1.0 } else { 0.0 }; }
    if is_field(value) { return if value.dtype.starts_with("float") { value } else { value.astype("float64") }; }
    if type_of(value) !in [type_of(1), type_of(1.0)] { throw `expected a number, found ${type_of(value)}`; }
    to_float(value)
}

private fn truth(holds, x, y) { select(logical_and(notnull(x), notnull(y)), select(holds, 1.0, 0.0), number(())) }

private fn negated(x) { truth(x == 0, x, x) }

// One false side settles it, even if the other is not known.
private fn both(x, y) { select(logical_or(x == 0, y == 0), 0.0, truth(true, x, y)) }

private fn equal(x, y, delta) { truth(if delta == () { x == y } else { abs(x - y) <= delta }, x, y) }

private fn of_one(id, x) {
    switch id {
        "absolute" => abs(x), "sqrt" => sqrt(x), "ln" => ln(x), "sgn" => sign(x),
        "floor" => floor(x), "ceil" => ceil(x), "int" => trunc(x), "constant" => x,
        "sin" => sin(x), "cos" => cos(x), "tan" => tan(x), "arcsin" => arcsin(x), "arccos" => arccos(x), "arctan" => arctan(x),
        "sinh" => sinh(x), "cosh" => cosh(x), "tanh" => tanh(x),
        "not" => negated(x),
        "is_nodata" | "is_nan" => select(isnull(x), 1.0, 0.0),
        "is_valid" => select(isfinite(x), 1.0, 0.0),
    }
}

private fn of_two(id, x, y) {
    switch id {
        "add" => x + y, "subtract" => x - y, "multiply" => x * y, "divide" => x / y, "mod" => mod(x, y),
        "normalized_difference" => (x - y) / (x + y), "arctan2" => arctan2(y, x),
        "gt" => truth(x > y, x, y), "gte" => truth(x >= y, x, y), "lt" => truth(x < y, x, y), "lte" => truth(x <= y, x, y),
        "and" => both(x, y), "or" => negated(both(negated(x), negated(y))), "xor" => truth((x != 0) != (y != 0), x, y),
    }
}

private fn scaled(x, given) {
    let low = number(given.inputMin);
    let high = number(given.inputMax);
    let from = number(given.get("outputMin") ?? 0);
    (clip(x, min(low, high), max(low, high)) - low) / (high - low) * (number(given.get("outputMax") ?? 1) - from) + from
}

// One of REDUCERS along `dim`, or with () over each group.
fn reduced(values, method, dim, skipna) {
    let options = if dim == () { #{} } else { #{dim: dim} };
    let count = values.count(options);
    if method == "count" { return count; }
    options.skipna = skipna;
    let result = switch method {
        "mean" => values.mean(options), "sum" => values.sum(options), "min" => values.min(options), "max" => values.max(options),
        "median" => values.median(options), "product" => values.prod(options),
        "sd" => values.std(options + #{ddof: 1}), "variance" => values.variance(options + #{ddof: 1}),
        "first" => values.first(options), "last" => values.last(options),
        "any" => sign(values.max(options)), "all" => sign(values.min(options)),
    };
    if method in ["sum", "product"] { result.where(count > 0) } else { result }
}

// Numbers and fields along one more dimension.
private fn stacked(items) {
    let values = items.map(|item| number(item));
    let shape = values.find(|value| is_field(value));
    if shape == () { return field(values, #{dims: ["item"]}); }
    for value in values.filter(|value| is_field(value)) { shape = shape.broadcast_like(value); }
    concat(values.map(|value| if is_field(value) { value.broadcast_like(shape) } else { full_like(shape, value) }), "item")
}

// `data` is an array, bands as `#{labels, items}`, or a dimension as `#{reduce}`.
private fn over(id, given) {
    let data = given.data;
    let skipna = given.get("ignore_nodata") ?? true;
    if id == "count" && given.get("condition") != () { throw "count takes no condition: compare first, and then sum"; }
    if type_of(data) == "map" && "reduce" in data { return (data.reduce).call(id, skipna); }
    let result = reduced(stacked(if type_of(data) == "map" { data.items } else { data }), id, "item", skipna);
    if is_field(result) && result.ndim == 0 { result.item() } else { result }
}

private fn element(given) {
    let data = if type_of(given.data) == "array" { #{labels: [], items: given.data} } else { given.data };
    if "items" !in data { throw "array_element picks bands; along other dimensions use first or last"; }
    let nth = given.get("index") ?? data.labels.index_of(given.get("label"));
    if nth >= 0 && nth < data.items.len() { return data.items[nth]; }
    if given.get("return_nodata") != true { throw `there is no band ${given.get("index") ?? given.get("label")}, only ${data.labels.join(", ")}`; }
}

private fn computed(id, given) {
    if id in REDUCERS { return over(id, given); }
    if id == "array_element" { return element(given); }
    let of = |name| if name in given { number(given[name]) } else { throw `${id} needs the argument ${name}` };
    let result = switch id {
        "pi" => PI(), "e" => E(),
        "power" => power(of.call("base"), of.call("p")),
        "exp" => exp(of.call("p")),
        "log" => ln(of.call("x")) / ln(of.call("base")),
        "round" => round(of.call("x"), given.get("p") ?? 0),
        "clip" => clip(of.call("x"), of.call("min"), of.call("max")),
        "linear_scale_range" => scaled(of.call("x"), given),
        "eq" => equal(of.call("x"), of.call("y"), given.get("delta")),
        "neq" => negated(equal(of.call("x"), of.call("y"), given.get("delta"))),
        "between" => {
            let x = of.call("x");
            let is_below = if given.get("exclude_max") == true { x < of.call("max") } else { x <= of.call("max") };
            truth(logical_and(x >= of.call("min"), is_below), x, x)
        }
        "if" => {
            let value = of.call("value");
            select(logical_and(notnull(value), value != 0), of.call("accept"), number(given.get("reject")))
        }
        _ => if "y" in given { of_two(id, of.call("x"), of.call("y")) } else if "x" in given { of_one(id, of.call("x")) },
    };
    result ?? throw `there is no process ${id} with the arguments ${given.keys().join(", ")} in a callback; see the manual's page on openEO`
}

// The nodes that an argument names.
private fn needs(argument) {
    switch type_of(argument) {
        "array" => argument.reduce(|all, item| all + needs(item), []),
        "map" if "from_node" in argument => [argument.from_node],
        _ => [],
    }
}

private fn resolved(argument, results, parameters) {
    if type_of(argument) == "array" { return argument.map(|item| resolved(item, results, parameters)); }
    if type_of(argument) != "map" { return argument; }
    if "from_node" in argument { return results[argument.from_node]; }
    let name = argument.get("from_parameter") ?? throw "a callback's arguments are numbers, arrays, nodes and parameters";
    if name !in parameters { throw `this callback has no parameter ${name}, only ${parameters.keys().join(", ")}`; }
    parameters[name]
}

fn evaluate(callback, parameters) {
    let nodes = callback.get("process_graph") ?? throw "a callback is a map with a process_graph";
    let names = nodes.keys();
    let ends = names.filter(|name| nodes[name].get("result") == true);
    if ends.len() != 1 { throw "one node of a callback must have `result: true`"; }
    let results = #{};
    let waiting = ends;
    while !waiting.is_empty() {
        let node = nodes.get(waiting[-1]) ?? throw `the callback has no node ${waiting[-1]}`;
        let arguments = node.get("arguments") ?? #{};
        let needed = needs(arguments.values());
        let next = needed.find(|name| name !in results);
        if next in waiting { throw `the node ${next} depends on itself`; }
        if next != () { waiting.push(next); continue; }
        for name in arguments.keys() { arguments[name] = resolved(arguments[name], results, parameters); }
        results[waiting.pop()] = computed(node.process_id, arguments);
    }
    number(results[ends[0]])
}

// The same as a field, which a constant becomes on the cells of `like`.
fn cells(callback, parameters, like) {
    let result = evaluate(callback, parameters);
    if is_field(result) { result } else { full_like(like.astype("float64"), result).assign_attrs(#{units: "1"}) }
}

// The name of the one reducer that a callback applies to its data and leaves at that, or ().
fn plain_reducer(callback) {
    let nodes = (callback.get("process_graph") ?? #{}).values();
    let given = if nodes.len() == 1 { nodes[0].get("arguments") ?? #{} } else { #{} };
    let data = given.remove("data");
    if type_of(data) == "map" && data == #{from_parameter: "data"} && (given.is_empty() || given == #{ignore_nodata: true}) { nodes[0].process_id }
}
