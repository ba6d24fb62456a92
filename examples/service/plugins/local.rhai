/// A transform with params.
fn calibrate(ds, template, params) {
    ds[template.variable] *= params.factor;
    ds
}

/// An availability function. Its settings are beside it in the template.
fn published(template, requested_end) {
    template["sync"].availability.last_month
}

/// A process.
fn wet_days(args, ctx) {
    let rain = ctx.open_published(args.dataset_id).precip.area_mean();
    #{days: rain.count(), wet: (rain >= args.threshold).sum()}
}
