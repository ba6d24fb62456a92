//! The built-ins that storms.yaml uses, as scripts.

fn read(uri) { open(uri) }
fn rainfall(ds) { ds.PRECCU + ds.PRECLS }

fn full(event) { event }
fn ais(event, statics) { event.where(statics.ais_mask != 0, 0) }
fn ocean(event, statics) { event.where(statics.ais_mask == 0, 0) }

fn negated(field) { -field }
fn anomaly(field, statics, spec) {
    field - statics.climatology[spec.variable].sel(#{month: field.time.item().month})
}

fn first_landfall(event, statics) {
    let touches = ((event > 0) & (statics.ais_mask != 0)).any(["lat", "lon"]);
    event.time.where(touches).min()
}

fn cells_max(field, mask) { field.where(mask > 0).max() }
fn cells_min(field, mask) { field.where(mask > 0).min() }
fn cells_weighted_sum(field, mask, areas) { (field * mask * areas).sum() }
fn cells_weighted_mean(field, mask, areas) {
    let weights = mask * areas;
    [(field * weights).sum(), weights.sum()]
}

fn steps_max(steps) { steps.value.max() }
fn steps_min(steps) { steps.value.min() }
fn steps_sum(steps) { steps.value.sum() }
fn steps_mean_of_ratios(steps) { steps.value.mean() }
fn steps_weighted_mean(steps) { steps.value.weighted(steps.weight).mean() }
fn steps_first_landfall(steps) { steps.value[0].item() }
