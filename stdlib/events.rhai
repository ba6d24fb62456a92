//! Hooks for the event pipeline. A config names them as it names its own, as in `spatial_func: events.area`.

private fn param(spec, name) {
    spec.params.get(name) ?? throw `this hook needs params.${name}`
}

private fn space(event) {
    let time = event.axis("time");
    event.dims.filter(|dim| dim != time)
}

/// Mask: the event where the static `params.region` is nonzero.
/// Example: events::inside(field([1, 1]), #{coast: field([0, 2])}, #{params: #{region: "coast"}}).values() => [0, 1]
fn inside(event, statics, spec) {
    event.where(statics[param(spec, "region")].fillna(0) != 0, 0)
}

/// Mask: the event from latitude `params.south` to `params.north`.
/// Example: events::latitude_band(sample().rain, #{}, #{params: #{south: 20, north: 40}}).sum() => 48.0
fn latitude_band(event, statics, spec) {
    let lat = event[event.axis("lat")];
    event.where((lat >= (spec.params.get("south") ?? -90)) & (lat <= (spec.params.get("north") ?? 90)), 0)
}

/// Transform: how far the field is above `params.threshold`, or else 0.
/// Example: events::excess(field([1, 5]), #{}, #{params: #{threshold: 2}}).values() => [0, 3]
fn excess(field, statics, spec) {
    (field - param(spec, "threshold")).clip(0)
}

/// Trigger: every step at which the event touches the static `trigger_mask`, which is `ais_mask` by default.
/// Example: events::touching(sample().rain, #{ais_mask: sample().lat > 50}, #{}).sum() => 4
fn touching(event, statics, spec) {
    ((event > 0) & (statics[spec.get("trigger_mask") ?? "ais_mask"].fillna(0) != 0)).any(space(event))
}

/// Trigger: the step at which the event covers the most of `cell_areas`.
/// Example: events::largest(sample().rain, #{cell_areas: cell_areas(sample())}) => 2020-01-02T18:00:00
fn largest(event, statics) {
    (event * statics.cell_areas).sum(space(event)).idxmax()
}

/// Spatial function: the area of the footprint.
/// Example: events::area((), field([1, 0, 1]), field([5, 6, 7])) => 12
fn area(field, mask, areas) {
    (mask * areas).sum()
}

/// Spatial function: the area on which the field is above `params.threshold`.
/// Example: events::area_above(field([1, 9]), field([1, 1]), field([5, 6]), #{params: #{threshold: 2}}) => 6
fn area_above(field, mask, areas, spec) {
    (mask * areas).where(field > param(spec, "threshold"), 0).sum()
}

/// Spatial function: the quantile `params.q` of the footprint's cells, without weights.
/// Example: events::cell_quantile(field([1, 3, 99]), field([1, 1, 0]), (), #{params: #{q: 0.5}}) => 2.0
fn cell_quantile(field, mask, areas, spec) {
    field.where(mask > 0).quantile(param(spec, "q"))
}

/// Reducer: the plain mean of the steps.
/// Example: events::step_mean(dataset(#{value: field([1, 2])})) => 1.5
fn step_mean(steps) {
    steps.value.mean()
}

/// Reducer: the time of the greatest value.
/// Example: events::time_of_max(dataset(#{value: sample().rain.max(["lat", "lon"])})) => 2020-01-02T18:00:00
fn time_of_max(steps) {
    steps.value.idxmax()
}

/// Reducer: the time of the least value.
/// Example: events::time_of_min(dataset(#{value: sample().t2m.min(["lat", "lon"])})) => 2020-01-01T00:00:00
fn time_of_min(steps) {
    steps.value.idxmin()
}

/// Reducer: the number of steps above `params.threshold`.
/// Example: events::steps_above(dataset(#{value: field([1, 5, 7])}), #{params: #{threshold: 2}}) => 2
fn steps_above(steps, spec) {
    (steps.value > param(spec, "threshold")).sum()
}
