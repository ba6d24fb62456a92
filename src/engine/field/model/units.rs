//! The usual units of weather and climate data, spelt as UDUNITS and the data centres spell them.

use std::sync::Arc;

use super::field::Field;
use crate::base::{Result, error};

/// Powers of mass, length, time, temperature and angle.
type Powers = [i32; 5];

const NUMBER: Powers = [0; 5];
const MASS: Powers = [1, 0, 0, 0, 0];
const LENGTH: Powers = [0, 1, 0, 0, 0];
const TIME: Powers = [0, 0, 1, 0, 0];
const TEMPERATURE: Powers = [0, 0, 0, 1, 0];
const ANGLE: Powers = [0, 0, 0, 0, 1];
const SPEED: Powers = [0, 1, -1, 0, 0];
const PRESSURE: Powers = [1, -1, -2, 0, 0];
const ENERGY: Powers = [1, 2, -2, 0, 0];
const POWER: Powers = [1, 2, -3, 0, 0];
const DENSITY: Powers = [1, -3, 0, 0, 0];
const WATER_DENSITY: f64 = 1000.0;

/// Spellings, the size in SI units, and the kind.
const UNITS: &[(&str, f64, Powers)] = &[
    ("1 fraction dimensionless", 1.0, NUMBER),
    ("% percent", 0.01, NUMBER),
    ("ppm", 1e-6, NUMBER),
    ("ppb", 1e-9, NUMBER),
    ("kg kilogram kilograms", 1.0, MASS),
    ("g gram grams", 1e-3, MASS),
    ("m meter meters metre metres gpm", 1.0, LENGTH),
    ("km kilometer kilometers kilometre kilometres", 1e3, LENGTH),
    ("cm centimeter centimeters centimetre centimetres", 1e-2, LENGTH),
    ("mm millimeter millimeters millimetre millimetres", 1e-3, LENGTH),
    ("in inch inches", 0.0254, LENGTH),
    ("ft foot feet", 0.3048, LENGTH),
    ("mi mile miles", 1609.344, LENGTH),
    ("ha hectare hectares", 1e4, [0, 2, 0, 0, 0]),
    ("s sec second seconds", 1.0, TIME),
    ("min minute minutes", 60.0, TIME),
    ("h hr hour hours", 3600.0, TIME),
    ("d day days", 86400.0, TIME),
    ("yr year years", 365.25 * 86400.0, TIME),
    (KELVIN, 1.0, TEMPERATURE),
    (CELSIUS, 1.0, TEMPERATURE),
    (FAHRENHEIT, 5.0 / 9.0, TEMPERATURE),
    ("rad radian radians", 1.0, ANGLE),
    ("deg degree degrees °", std::f64::consts::PI / 180.0, ANGLE),
    ("kt kn kts knot knots", 1852.0 / 3600.0, SPEED),
    ("mph", 1609.344 / 3600.0, SPEED),
    ("kph kmh", 1.0 / 3.6, SPEED),
    ("Pa pascal pascals", 1.0, PRESSURE),
    ("hPa mb mbar millibar millibars hectopascal hectopascals", 100.0, PRESSURE),
    ("kPa", 1e3, PRESSURE),
    ("bar", 1e5, PRESSURE),
    ("atm", 101325.0, PRESSURE),
    ("inHg", 3386.389, PRESSURE),
    ("N newton", 1.0, [1, 1, -2, 0, 0]),
    ("J joule joules", 1.0, ENERGY),
    ("kJ", 1e3, ENERGY),
    ("MJ", 1e6, ENERGY),
    ("Wh", 3600.0, ENERGY),
    ("kWh", 3.6e6, ENERGY),
    ("W watt watts", 1.0, POWER),
    ("kW", 1e3, POWER),
];
const KELVIN: &str = "K kelvin degK deg_K degree_K degrees_K degree_Kelvin degrees_Kelvin";
const CELSIUS: &str = "degC C °C celsius deg_C degree_C degrees_C degree_Celsius degrees_Celsius";
const FAHRENHEIT: &str = "degF F °F fahrenheit deg_F degree_F degrees_F degree_Fahrenheit degrees_Fahrenheit";

/// A value in SI units is `value * size + zero`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Unit {
    size: f64,
    zero: f64,
    powers: Powers,
}

/// Letter case tells short symbols apart, as in `Mm` and `mm`, so only longer names may differ in it.
fn is_spelt(spellings: &str, name: &str) -> bool {
    spellings.split(' ').any(|spelling| spelling == name || name.len() > 2 && spelling.eq_ignore_ascii_case(name))
}

fn parse(text: &str) -> Option<Unit> {
    let text = text.trim().trim_end_matches(" of water equivalent").replace("(0 - 1)", "1");
    let joined = text.replace(' ', "_");
    for (spellings, size, zero) in
        [(KELVIN, 1.0, 0.0), (CELSIUS, 1.0, 273.15), (FAHRENHEIT, 5.0 / 9.0, 459.67 * 5.0 / 9.0)]
    {
        if is_spelt(spellings, &joined) {
            return Some(Unit { size, zero, powers: TEMPERATURE });
        }
    }
    let spaced = text.replace("**", "").replace('^', "").replace('²', "2").replace('³', "3").replace(" per ", "/");
    let mut unit = Unit { size: 1.0, zero: 0.0, powers: NUMBER };
    let mut sign = 1;
    for term in spaced.replace('/', " / ").split([' ', '.', '*', '·']).filter(|term| !term.is_empty()) {
        if term == "/" {
            sign = -1;
            continue;
        }
        let (name, power) = term.split_at(if term == "1" {
            1
        } else {
            term.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-' || c == '+').len()
        });
        let power =
            std::mem::replace(&mut sign, 1) * if power.is_empty() { 1 } else { i32::from(power.parse::<i8>().ok()?) };
        let (_, size, powers) = UNITS.iter().find(|(spellings, ..)| is_spelt(spellings, name))?;
        unit.size *= size.powi(power);
        unit.powers.iter_mut().zip(powers).for_each(|(total, own)| *total += own * power);
    }
    (!text.is_empty()).then_some(unit)
}

/// Whether `text` is a unit that rhain knows, and more than a plain number.
pub fn is_physical(text: &str) -> bool {
    parse(text).is_some_and(|unit| unit.powers != NUMBER)
}

/// The scale and offset that take values from one unit to another. A mass of water per area is a depth.
pub fn conversion(from: &str, to: &str) -> Result<(f64, f64)> {
    let known = |text: &str| {
        parse(text).ok_or_else(|| {
            error!("rhain does not know the unit `{text}`")
                .help("write units as in K, degC, hPa, m s-1, mm/day or W m-2")
        })
    };
    let ours = known(from)?;
    let theirs = known(to)?;
    let differs_by = |power: i32| (0..5).all(|nth| ours.powers[nth] - theirs.powers[nth] == power * DENSITY[nth]);
    let is_water = |power: i32| power == 0 || [ours, theirs].iter().any(|unit| unit.powers[..2] == [1, -2]);
    let power = [0, 1, -1].into_iter().find(|&power| differs_by(power) && is_water(power));
    let power = power.ok_or_else(|| error!("cannot convert `{from}` to `{to}`: they measure different things"))?;
    Ok((ours.size / WATER_DENSITY.powi(power) / theirs.size, (ours.zero - theirs.zero) / theirs.size))
}

/// CF's attribute for a temperature that is a difference, such as an anomaly, and so converts with no offset.
const DIFFERENCE: (&str, &str) = ("units_metadata", "temperature: difference");

#[doc(hidden)]
impl Field {
    pub fn is_difference(&self) -> bool {
        self.variable.text_attr(DIFFERENCE.0) == Some(DIFFERENCE.1)
    }

    /// Marks a temperature as a difference. Other quantities need no mark.
    pub fn into_difference(mut self) -> Self {
        if self.variable.text_attr("units").is_some_and(|units| conversion(units, "K").is_ok()) {
            Arc::make_mut(&mut self.variable.attrs).insert(DIFFERENCE.0.to_owned(), DIFFERENCE.1.into());
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weather_units_convert() {
        for (value, from, to, expected) in [
            (300.0, "K", "degC", 26.85),
            (100.0, "degrees Celsius", "°F", 212.0),
            (1e-5, "kg m-2 s-1", "mm/day", 0.864),
            (1e-5, "kg/m^2/s", "mm d-1", 0.864),
            (0.002, "m of water equivalent", "kg m**-2", 2.0),
            (10.0, "m s**-1", "km/h", 36.0),
            (2e6, "m+2", "km^2", 2.0),
            (1013.25, "hPa", "Pa", 101325.0),
            (0.012, "kg kg-1", "g/kg", 12.0),
            (0.5, "(0 - 1)", "%", 50.0),
            (2.0, "K/day", "degC d-1", 2.0),
            (3.6e6, "J m-2", "kWh/m²", 1.0),
        ] {
            let (scale, offset) = conversion(from, to).unwrap();
            assert!((value * scale + offset - expected).abs() < 1e-9 * expected, "{from} to {to}");
        }
        for (from, to) in [("mm/day", "mm"), ("K", "m"), ("kg m-3", "1"), ("Mm", "m"), ("", "1"), ("0.1 K", "K")] {
            assert!(conversion(from, to).is_err(), "{from} to {to}");
        }
    }
}
