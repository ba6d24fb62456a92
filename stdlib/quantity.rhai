//! Units and dimensions, for functions that take both numbers and fields.

/// A field converted to `units`. One that has lost its own to arithmetic is refused. A number, or a field that never
/// had any, is taken to be in them already.
/// Example: quantity::given_in(field(850, #{attrs: #{units: "hPa"}}), "Pa").item() => 85000.0
fn given_in(x, units) {
    if type_of(x) == "Field" && has_had_units(x) && x.units != units { x.convert_units(units) } else { x }
}

/// Text such as "25 degC", as a field with those units. Anything else stays as it is.
/// Example: quantity::parsed("1.5 mm/day").units => "mm/day"
fn parsed(x) {
    if type_of(x) != "string" { return x; }
    let words = x.split();
    let number = NAN;
    try { number = parse_float(words[0]); } catch {}
    if isnan(number) || words.len < 2 { throw `expected a number and its units, as in "25 degC", and found "${x}"`; }
    field(number, #{attrs: #{units: words.extract(1).join(" ")}})
}

/// Whether a field has units, or had some before arithmetic.
/// Example: quantity::has_had_units(sample().rain * 1.1) => true
fn has_had_units(x) { x.units != () || "former_units" in x.attrs }

/// A field with this name and these units, and no other attribute. A number stays as it is.
/// Example: quantity::labelled(field(3) * 2, "speed", "m s-1").units => "m s-1"
fn labelled(x, name, units) {
    if type_of(x) == "Field" { field(x, #{name: name, attrs: #{units: units}}) } else { x }
}

/// A field's numbers alone, as float64 with no attributes, for a formula whose result is then given units.
/// Example: quantity::plain(sample().t2m).units => ()
fn plain(x) { field(x, #{attrs: #{}}).astype("float64") }

/// A result in the units of the field `x`.
/// Example: quantity::like(field(3), sample().t2m).units => "K"
fn like(result, x) {
    // Converting marks a difference that only its name shows to be one.
    let attrs = if x.units == () { x.attrs } else { x.convert_units(x.units).attrs };
    let kept = #{units: x.units, units_metadata: attrs.get("units_metadata"), former_units: attrs.get("former_units")};
    field(result, #{attrs: #{}}).assign_attrs(kept)
}

/// A result that is a change in `x`, so that converting a temperature adds no offset.
/// Example: quantity::change_of(field(3.0), sample().t2m).convert_units("degC").item() => 3.0
fn change_of(result, x) { like(result, like(field(0.0), x) - like(field(0.0), x)) }

/// A result that is a change in `x` for each unit of `other`.
/// Example: quantity::change_per(field(3), sample().t2m, sample().rain).units => "K mm-1"
fn change_per(result, x, other) {
    let change = change_of(field(1.0), x);
    // A quotient would turn days per year into a plain number, with a factor that `result` lacks.
    like(result, if has_had_units(other) { change * change_of(field(1.0), other) ** -1 } else { change })
}

/// The dimension that a series runs along: the only one, or else time.
/// Example: quantity::main_dim(sample().t2m) => "time"
fn main_dim(x) { if x.ndim == 1 { x.dims[0] } else { x.axis("time") } }
