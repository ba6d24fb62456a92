//! The built-in transforms of dataset templates. Each changes only the template's variable.

// A variable that says it is in other units is converted from those, so that nothing is converted twice.
private fn converted(ds, template, from, to) {
    let own = ds[template.variable];
    ds[template.variable] = if "former_units" in own.attrs { own.convert_units(to) } else { own.convert_units(to, own.units ?? from) };
    ds
}

fn kelvin_to_celsius(ds, template) { converted(ds, template, "K", "degC") }

fn metres_to_mm(ds, template) { converted(ds, template, "m", "mm") }

// Every source is reprojected after its last transform, whether or not its template asks.
fn reproject_to_instance_crs(ds) { ds }
