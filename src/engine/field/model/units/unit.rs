//! A unit: what it measures, how it converts, and what it makes with others.

use std::cell::RefCell;
use std::fmt;
use std::num::NonZero;

use lru::LruCache;

use super::names::{MONTH, NUMBER, Powers, TEMPERATURE, TIME};
use super::parse::{Terms, parse};
use crate::base::{Result, error};

const DENSITY: Powers = [1, -3, 0, 0, 0, 0];
const WATER_DENSITY: f64 = 1000.0;
const MOST_REMEMBERED: NonZero<usize> = NonZero::new(128).unwrap();

/// Prefixes and powers leave noise in the last digits.
fn rounded(number: f64) -> f64 {
    if number.fract() == 0.0 {
        return number;
    }
    let short: f64 = format!("{number:.11e}").parse().unwrap_or(number);
    if (short - number).abs() <= 1e-14 * number.abs() { short } else { number }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unit(Terms);

thread_local! {
    /// Each step of arithmetic asks for the units of its operands.
    static PARSED: RefCell<LruCache<String, Option<Unit>>> = RefCell::new(LruCache::new(MOST_REMEMBERED));
}

impl Unit {
    pub fn parse(text: &str) -> Option<Self> {
        let parsed = || parse(text).map(Self);
        PARSED.with_borrow_mut(|known| known.get_or_insert_ref(text, parsed).clone())
    }

    pub fn number(factor: f64) -> Self {
        Self(Terms::number(factor))
    }

    /// A length of time, by its name if it has one.
    pub fn of_seconds(seconds: f64) -> Option<Self> {
        let named = ["d", "h", "min", "ms"].into_iter().filter_map(Self::parse).find(|unit| unit.size() == seconds);
        named.or_else(|| Self::number(seconds).times(&Self::parse("s")?, 1))
    }

    fn size(&self) -> f64 {
        self.0.names.iter().fold(self.0.factor, |size, (name, power)| size * name.size.powi(*power))
    }

    fn powers(&self) -> Powers {
        std::array::from_fn(|nth| self.0.names.iter().map(|(name, power)| name.powers[nth] * power).sum())
    }

    /// Only a temperature alone has a scale that does not start at 0.
    fn zero(&self) -> f64 {
        if let [(name, 1)] = &self.0.names[..] { name.zero() } else { 0.0 }
    }

    pub fn is_number(&self) -> bool {
        self.powers() == NUMBER
    }

    pub fn is_temperature(&self) -> bool {
        self.powers() == TEMPERATURE
    }

    pub fn has_temperature(&self) -> bool {
        self.powers()[3] != 0
    }

    /// Whether it is an amount for each unit of time, as `mm/h` and `W m-2` are, and `J` and `Pa` are not.
    pub fn is_rate(&self) -> bool {
        self.powers()[2] % 2 == -1
    }

    /// The power to which it counts months, which differ in length.
    pub fn power_of_months(&self) -> i32 {
        self.0.names.iter().filter(|(name, _)| name.size == MONTH).map(|(_, power)| power).sum()
    }

    /// This unit times `other` to the `power`.
    pub fn times(&self, other: &Self, power: i32) -> Option<Self> {
        self.0.clone().times(&other.0, power).map(Self)
    }

    pub fn root(&self, degree: i32) -> Option<Self> {
        let names =
            self.0.names.iter().map(|(name, power)| (power % degree == 0).then(|| (name.clone(), power / degree)));
        Some(Self(Terms {
            factor: self.0.factor.powf(1.0 / f64::from(degree)),
            names: names.collect::<Option<_>>()?,
            ..self.0
        }))
    }

    /// What this rate amounts to over `span`: `mm/h` over 3 hours is `3 mm`.
    pub fn over(&self, span: &Self) -> Option<Self> {
        let Some(own) = self.0.names.iter().find(|(name, power)| name.powers == TIME && *power < 0) else {
            return self.times(span, 1);
        };
        let steps = Terms { factor: span.size() / own.0.size, ..Terms::name(own.0.clone()) };
        self.times(&Self(steps), 1)
    }

    /// Without its factor, and names such as `%` that are only numbers.
    pub fn without_factor(&self) -> Self {
        let names = self.0.names.iter().filter(|(name, _)| name.powers != NUMBER).cloned().collect();
        Self(Terms { factor: 1.0, names, ..self.0 })
    }

    /// The scale and offset that take values to the unit `to`. A mass of water per area is a depth.
    pub fn to(&self, to: &Self) -> Option<(f64, f64)> {
        let [ours, theirs] = [self.powers(), to.powers()];
        // A share by mass and one by moles differ by a molar mass.
        if ours == NUMBER && self.0.by_mass != to.0.by_mass && self.0.by_moles != to.0.by_moles {
            return None;
        }
        let differs_by = |power: i32| (0..ours.len()).all(|nth| ours[nth] - theirs[nth] == power * DENSITY[nth]);
        let is_water = |power: i32| power == 0 || [ours, theirs].iter().any(|powers| powers[..2] == [1, -2]);
        let power = [0, 1, -1].into_iter().find(|&power| differs_by(power) && is_water(power))?;
        let scale = self.size() / WATER_DENSITY.powi(power) / to.size();
        let offset = if self.is_temperature() { (self.zero() - to.zero()) / to.size() } else { 0.0 };
        Some((rounded(scale), rounded(offset)))
    }

    /// Whether it is `other`, and not only as large.
    pub fn is(&self, other: &Self) -> bool {
        self.powers() == other.powers() && self.to(other) == Some((1.0, 0.0))
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let factor = rounded(self.0.factor);
        let factor = (factor != 1.0 || self.0.names.is_empty()).then(|| factor.to_string());
        let names = self.0.names.iter().map(|(name, power)| match power {
            1 => name.symbol.clone(),
            _ => format!("{}{power}", name.symbol),
        });
        f.write_str(&factor.into_iter().chain(names).collect::<Vec<_>>().join(" "))
    }
}

/// Whether `text` is a unit that rhain knows, and more than a plain number.
pub fn is_physical(text: &str) -> bool {
    Unit::parse(text).is_some_and(|unit| !unit.is_number())
}

/// Whether values mean the same in both, as in `m/s` and `m s-1`.
pub fn are_same(a: &str, b: &str) -> bool {
    a.trim() == b.trim() || conversion(a, b).is_ok_and(|conversion| conversion == (1.0, 0.0))
}

/// The scale and offset that take values from one unit to another.
pub fn conversion(from: &str, to: &str) -> Result<(f64, f64)> {
    let known = |text: &str| {
        let help = "write units as in K, degC, hPa, m s-1, mm/day or W m-2";
        Unit::parse(text).ok_or_else(|| error!("rhain does not know the unit `{text}`").help(help))
    };
    let found = known(from)?.to(&known(to)?);
    found.ok_or_else(|| error!("cannot convert the units `{from}` to `{to}`: they measure different things"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_convert() {
        for (value, from, to, expected) in [
            (300.0, "K", "degC", 26.85),
            (1.0, "degreeC", "kelvins", 274.15),
            (100.0, "degrees Celsius", "°F", 212.0),
            (1e-5, "kg m-2 s-1", "mm/day", 0.864),
            (1e-5, "kg/m^2/s", "mm d-1", 0.864),
            (1e-5, "kg/(m2 s)", "millimeters per day", 0.864),
            (1e-5, "kg.m-2.s-1", "mm·d⁻¹", 0.864),
            (0.002, "m of water equivalent", "kg m**-2", 2.0),
            (10.0, "m s**-1", "km/h", 36.0),
            (10.0, "ms-1", "cm s^(-1)", 1000.0),
            (2e6, "m+2", "km^2", 2.0),
            (1013.25, "hPa", "Pa", 101325.0),
            (1.0, "dbar", "millibars", 100.0),
            (0.012, "kg kg-1", "g/kg", 12.0),
            (0.5, "(0 - 1)", "%", 50.0),
            (0.5, "", "%", 50.0),
            (35.0, "1e-3", "1", 0.035),
            (1.0, "10^-6 s-1", "1/day", 0.0864),
            (250.0, ".1 mm", "mm", 25.0),
            (25.0, "0.1 K", "K", 2.5),
            (25.0, "0.1 degC", "K", 275.65),
            (6.0, "mm/3hr", "mm/h", 2.0),
            (1.0, "mm/month", "mm/year", 12.0),
            (1.0, "kg m-3", "µg m-3", 1e9),
            (1.0, "umol mol-1", "ppb", 1e3),
            (1.0, "mmol m-3", "umol/L", 1.0),
            (1e-5, "Kg/m2s", "mm/pentad", 4.32),
            (1.0, "Pg", "Gt", 1.0),
            (1.0, "Mm", "mm", 1e9),
            (2.0, "K/day", "degC d-1", 2.0),
            (3.6e6, "J m-2", "kWh/m²", 1.0),
        ] {
            let (scale, offset) = conversion(from, to).unwrap();
            assert!((value * scale + offset - expected).abs() < 1e-9 * expected, "{from} to {to}");
        }
    }

    #[test]
    fn other_things_and_nonsense_do_not() {
        for (from, to) in [("mm/day", "mm"), ("K", "m"), ("kg m-3", "1"), ("mol", "g"), ("ppmv", "kg/kg")] {
            assert!(conversion(from, to).is_err(), "{from} to {to}");
        }
        for text in ["people", "m^", "m^0.5", "(m", "m)", "m/", "0 m", "m999", "days since 2000-01-01", "é"] {
            assert_eq!(Unit::parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_product_is_written_so_that_it_reads_back() {
        let unit = |text| Unit::parse(text).unwrap();
        for (made, text) in [
            (unit("kg/kg").times(&unit("m/s"), 1), "m s-1"),
            (unit("mm/hr").times(&unit("hours"), 1), "mm"),
            (unit("K").times(&unit("kelvin"), -1), "1"),
            (unit("m2 s-2").root(2), "m s-1"),
            (unit("mm/hr").over(&unit("3 h")), "3 mm"),
            (unit("W m-2").over(&unit("d")), "W m-2 d"),
        ] {
            assert_eq!(made.as_ref().unwrap().to_string(), text);
            assert!(made.unwrap().is(&unit(text)));
        }
    }
}
