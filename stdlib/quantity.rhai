//! Units for functions that take both numbers and fields.

/// A field converted to `units`. One that has lost its own to arithmetic is refused. A number, or a field that never
/// had any, is taken to be in them already.
/// Example: quantity::given_in(field(850, #{attrs: #{units: "hPa"}}), "Pa").item() => 85000.0
fn given_in(x, units) {
    if type_of(x) == "Field" && has_had_units(x) && x.units != units { x.convert_units(units) } else { x }
}

/// Whether a field has units, or had some before arithmetic.
/// Example: quantity::has_had_units(sample().rain * 1.1) => true
fn has_had_units(x) { x.units != () || "former_units" in x.attrs }

/// A field with this name and these units, and no other attribute. A number stays as it is.
/// Example: quantity::labelled(field(3) * 2, "speed", "m s-1").units => "m s-1"
fn labelled(x, name, units) {
    if type_of(x) == "Field" { field(x, #{name: name, attrs: #{units: units}}) } else { x }
}
