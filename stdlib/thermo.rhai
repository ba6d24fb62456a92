//! Moist thermodynamics, with MetPy's constants. Fields are converted from their `units`; numbers, and
//! fields without units, are in K, Pa and kg/kg. Relative humidity runs from 0 to 1.

import "quantity" as quantity;

const DRY_GAS = 287.04749097718457;
const VAPOR_GAS = 461.52311572606084;
const EPSILON = 0.6219569100577033;
const KAPPA = 2.0 / 7.0;
const FREEZING = 273.15;
const DRY_CAPACITY = DRY_GAS / KAPPA;
const VAPOR_CAPACITY = 1860.078011865639;
const WATER_CAPACITY = 4219.4;
const LATENT_HEAT = 2500840.0;
const TRIPLE_POINT = 273.16;

// Formulas work on plain values, and their results are then given units.
private fn plain(x, units) {
    let converted = quantity::given_in(x, units);
    if type_of(x) == "Field" { field(converted, #{attrs: #{}}) } else { converted }
}
private fn kelvin(x) { plain(x, "K") }
private fn pascal(x) { plain(x, "Pa") }
private fn ratio(x) { plain(x, "1") }

private fn latent_heat(t) { LATENT_HEAT - (WATER_CAPACITY - VAPOR_CAPACITY) * (t - TRIPLE_POINT) }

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
    let capacity_gap = WATER_CAPACITY - VAPOR_CAPACITY;
    let exponent = (LATENT_HEAT / TRIPLE_POINT - latent_heat(t) / t) / VAPOR_GAS;
    quantity::labelled(611.2 * (TRIPLE_POINT / t) ** (capacity_gap / VAPOR_GAS) * exp(exponent), "es", "Pa")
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

private fn check_kelvin(t) {
    if t < 150 { throw "this temperature is too low for kelvins: convert it, or give the field its units"; }
}

/// Where rising air saturates, and its temperature there (Romps 2017), by Newton's method.
private fn condensation_level(p, t, td) {
    let e = saturation_vapor_pressure(td);
    let r = mixing_ratio(e, p);
    // As the air rises, its pressure and that of its vapour go with this power of its temperature.
    let exponent = (DRY_CAPACITY + r * VAPOR_CAPACITY) / (DRY_GAS + r * VAPOR_GAS);
    let cooled = td;
    for step in 0..4 {
        let excess = log(saturation_vapor_pressure(cooled) / e) - exponent * log(cooled / t);
        cooled -= excess * cooled / (latent_heat(cooled) / (VAPOR_GAS * cooled) - exponent);
    }
    #{pressure: p * (cooled / t) ** exponent, temperature: cooled}
}

/// How fast saturated air warms as it sinks, in K for each Pa.
private fn moist_lapse_rate(p, t) {
    let latent = LATENT_HEAT * mixing_ratio(saturation_vapor_pressure(t), p);
    (DRY_GAS * t + latent) / (DRY_CAPACITY + LATENT_HEAT * latent / (VAPOR_GAS * t * t)) / p
}

private fn wet_bulb(p, t, td) {
    check_kelvin(fmin(t, td));
    if p < 2000 { throw "this pressure is too low for pascals: convert it, or give the field its units"; }
    let level = condensation_level(p, t, td);
    let wet = level.temperature;
    // Four steps of Runge and Kutta come within 0.002 K, also in desert air.
    let dp = (p - level.pressure) / 4;
    for step in 0..4 {
        let above = level.pressure + step * dp;
        let a = moist_lapse_rate(above, wet);
        let b = moist_lapse_rate(above + dp / 2, wet + a * dp / 2);
        let c = moist_lapse_rate(above + dp / 2, wet + b * dp / 2);
        let d = moist_lapse_rate(above + dp, wet + c * dp);
        wet += (a + 2 * b + 2 * c + d) * dp / 6;
    }
    wet
}

/// The temperature of air that is lifted until it saturates, and brought back down saturated (Normand's rule).
/// Also: wetbulb tw
/// Example: round(thermo::wet_bulb_temperature(99300, 305.15, 288.15), 2) => 293.54
fn wet_bulb_temperature(pressure, temperature, dewpoint) {
    let p = pascal(pressure);
    let t = kelvin(temperature);
    let td = kelvin(dewpoint);
    // A sum is a field if any of its terms is.
    let together = p + t + td;
    let wet = if type_of(together) == "Field" { apply(wet_bulb, [p, t, td]) } else { wet_bulb(p, t, td) };
    quantity::labelled(wet, "wet_bulb_temperature", "K")
}

/// The weather service states this in degrees Fahrenheit and per cent.
private fn felt_heat(temperature, humidity, mask_undefined) {
    check_kelvin(temperature);
    if humidity > 1.5 { throw "relative humidity runs from 0 to 1: divide by 100, or give the field the units %"; }
    // Rounding keeps a reading of just 80 degrees from falling below 80 on its way through kelvins.
    let t = round(temperature * 1.8 - 459.67, 9);
    let h = 100 * humidity;
    if isnan(h) || mask_undefined && t < 80 { return NAN; }
    if t <= 40 { return temperature; }
    let felt = 1.1 * t + 0.047 * h - 10.3;
    if felt >= 79 {
        felt = -42.379 + 2.04901523 * t - 0.00683783 * t * t
            + (10.14333127 - 0.22475541 * t + 0.00122874 * t * t) * h
            + (-0.05481717 + 0.00085282 * t - 0.00000199 * t * t) * h * h;
    }
    if t >= 80 && t <= 112 && h <= 13 { felt -= (13 - h) / 4 * sqrt(1 - abs(t - 95) / 17); }
    if t >= 80 && t <= 87 && h > 85 { felt += (h - 85) * (87 - t) / 50; }
    (felt + 459.67) / 1.8
}

/// How hot it feels in the shade, by the US National Weather Service (Rothfusz 1990). It is missing below 80 degrees
/// Fahrenheit, or 26.7 Celsius, unless `mask_undefined` is false.
/// Also: humiture
/// Example: round(thermo::heat_index(303.15, 0.9), 1) => 313.9
fn heat_index(temperature, relative_humidity, mask_undefined) {
    let t = kelvin(temperature);
    let h = ratio(relative_humidity);
    let together = t + h;
    let felt = if type_of(together) == "Field" {
        apply(felt_heat, [t, h, mask_undefined])
    } else {
        felt_heat(t, h, mask_undefined)
    };
    quantity::labelled(felt, "heat_index", "K")
}
fn heat_index(temperature, relative_humidity) { heat_index(temperature, relative_humidity, true) }

private fn humid_heat(t, td) {
    check_kelvin(fmin(t, td));
    let hectopascals = 6.112 * exp(5417.753 * (1 / TRIPLE_POINT - 1 / td));
    t + (hectopascals - 10) * 5 / 9
}

/// How hot it feels, by Canada's weather service (Masterton and Richardson 1979). It is in K like every temperature
/// here; forecasts quote it in degrees Celsius.
/// Example: round(thermo::humidex(303.15, 288.15) - 273.15) => 34.0
fn humidex(temperature, dewpoint) {
    let t = kelvin(temperature);
    let td = kelvin(dewpoint);
    let together = t + td;
    let felt = if type_of(together) == "Field" { apply(humid_heat, [t, td]) } else { humid_heat(t, td) };
    quantity::labelled(felt, "humidex", "K")
}
