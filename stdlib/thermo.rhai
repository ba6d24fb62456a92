//! Moist thermodynamics, with MetPy's constants. Fields are converted from their `units`; numbers, and
//! fields without units, are in K, Pa and kg/kg. Relative humidity runs from 0 to 1.

import "quantity" as quantity;

const DRY_GAS = 287.04749097718457;
const VAPOR_GAS = 461.52311572606084;
const EPSILON = 0.6219569100577033;
const KAPPA = 2.0 / 7.0;
const FREEZING = 273.15;

// Formulas work on plain values, and their results are then given units.
private fn plain(x, units) {
    let converted = quantity::given_in(x, units);
    if type_of(x) == "Field" { field(converted, #{attrs: #{}}) } else { converted }
}
private fn kelvin(x) { plain(x, "K") }
private fn pascal(x) { plain(x, "Pa") }
private fn ratio(x) { plain(x, "1") }

/// The temperature that air would have if brought dry to 1000 hPa.
/// Also: theta
/// Example: round(thermo::potential_temperature(85000, 280), 2) => 293.31
fn potential_temperature(pressure, temperature) {
    quantity::labelled(kelvin(temperature) * (100000 / pascal(pressure)) ** KAPPA, "theta", "K")
}

/// The pressure of vapour over liquid water at saturation (Ambaum 2020).
/// Example: round(thermo::saturation_vapor_pressure(293.15)) => 2335.0
fn saturation_vapor_pressure(temperature) {
    let t = kelvin(temperature);
    let triple_point = 273.16;
    let latent_heat = 2500840.0;
    let capacity_gap = 4219.4 - 1860.078011865639;
    let exponent = (latent_heat / triple_point - (latent_heat - capacity_gap * (t - triple_point)) / t) / VAPOR_GAS;
    quantity::labelled(611.2 * (triple_point / t) ** (capacity_gap / VAPOR_GAS) * exp(exponent), "es", "Pa")
}

/// The partial pressure of vapour.
/// Example: round(thermo::vapor_pressure(100000, 0.01)) => 1582.0
fn vapor_pressure(pressure, mixing_ratio) {
    let r = ratio(mixing_ratio);
    quantity::labelled(pascal(pressure) * r / (EPSILON + r), "e", "Pa")
}

/// The mass of vapour per mass of dry air.
/// Example: round(thermo::mixing_ratio(2500, 100000), 5) => 0.01595
fn mixing_ratio(vapor_pressure, pressure) {
    let e = pascal(vapor_pressure);
    quantity::labelled(EPSILON * e / (pascal(pressure) - e), "mixing_ratio", "kg kg-1")
}

/// The mixing ratio that goes with a specific humidity.
/// Example: thermo::mixing_ratio_from_specific_humidity(0.2) => 0.25
fn mixing_ratio_from_specific_humidity(specific_humidity) {
    let q = ratio(specific_humidity);
    quantity::labelled(q / (1 - q), "mixing_ratio", "kg kg-1")
}

/// The temperature at which this much vapour saturates the air (Bolton 1980).
/// Example: thermo::dewpoint(611.2) => 273.15
fn dewpoint(vapor_pressure) {
    let x = log(pascal(vapor_pressure) / 611.2);
    quantity::labelled(FREEZING + 243.5 * x / (17.67 - x), "dewpoint", "K")
}

/// The dewpoint at a relative humidity.
/// Example: round(thermo::dewpoint_from_relative_humidity(293.15, 0.5), 1) => 282.4
fn dewpoint_from_relative_humidity(temperature, relative_humidity) {
    dewpoint(ratio(relative_humidity) * pascal(saturation_vapor_pressure(temperature)))
}

/// Relative humidity over liquid water.
/// Example: thermo::relative_humidity_from_dewpoint(290, 290) => 1.0
fn relative_humidity_from_dewpoint(temperature, dewpoint) {
    quantity::labelled(saturation_vapor_pressure(dewpoint) / saturation_vapor_pressure(temperature), "rh", "1")
}

/// Relative humidity over liquid water.
/// Example: round(thermo::relative_humidity_from_specific_humidity(100000, 293.15, 0.01), 2) => 0.68
fn relative_humidity_from_specific_humidity(pressure, temperature, specific_humidity) {
    let e = vapor_pressure(pressure, mixing_ratio_from_specific_humidity(specific_humidity));
    quantity::labelled(e / saturation_vapor_pressure(temperature), "rh", "1")
}

/// The mass of vapour per mass of moist air.
/// Example: round(thermo::specific_humidity_from_dewpoint(100000, 285), 4) => 0.0087
fn specific_humidity_from_dewpoint(pressure, dewpoint) {
    let r = mixing_ratio(saturation_vapor_pressure(dewpoint), pressure);
    quantity::labelled(r / (1 + r), "q", "kg kg-1")
}

/// The temperature of dry air that is as dense as this moist air.
/// Example: round(thermo::virtual_temperature(290, 0.01), 2) => 291.75
fn virtual_temperature(temperature, mixing_ratio) {
    let r = ratio(mixing_ratio);
    quantity::labelled(kelvin(temperature) * (r + EPSILON) / (EPSILON * (1 + r)), "tv", "K")
}

/// The density of air, which is dry without a mixing ratio.
/// Example: round(thermo::density(101325, 288.15), 3) => 1.225
fn density(pressure, temperature, mixing_ratio) {
    let rho = pascal(pressure) / (DRY_GAS * virtual_temperature(temperature, mixing_ratio));
    quantity::labelled(rho, "density", "kg m-3")
}
fn density(pressure, temperature) { density(pressure, temperature, 0) }

/// The potential temperature once all vapour has condensed (Bolton 1980).
/// Also: theta_e
/// Example: round(thermo::equivalent_potential_temperature(85000, 293.15, 291.15)) => 354.0
fn equivalent_potential_temperature(pressure, temperature, dewpoint) {
    let p = pascal(pressure);
    let t = kelvin(temperature);
    let td = kelvin(dewpoint);
    let e = pascal(saturation_vapor_pressure(td));
    let r = mixing_ratio(e, p);
    let lifted = 56 + 1 / (1 / (td - 56) + log(t / td) / 800);
    let dry = potential_temperature(p - e, t) * (t / lifted) ** (0.28 * r);
    quantity::labelled(dry * exp(r * (1 + 0.448 * r) * (3036 / lifted - 1.78)), "theta_e", "K")
}
