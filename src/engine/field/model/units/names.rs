//! The names of units, and their prefixes.

/// Powers of mass, length, time, temperature, angle and amount of substance.
pub type Powers = [i32; 6];

pub const NUMBER: Powers = [0; 6];
pub const TIME: Powers = [0, 0, 1, 0, 0, 0];
pub const TEMPERATURE: Powers = [0, 0, 0, 1, 0, 0];
pub const MOLES: Powers = [0, 0, 0, 0, 0, 1];
pub const MASS: Powers = [1, 0, 0, 0, 0, 0];
const LENGTH: Powers = [0, 1, 0, 0, 0, 0];
const ANGLE: Powers = [0, 0, 0, 0, 1, 0];
const SPEED: Powers = [0, 1, -1, 0, 0, 0];
const PRESSURE: Powers = [1, -1, -2, 0, 0, 0];
const ENERGY: Powers = [1, 2, -2, 0, 0, 0];

/// The tropical year, in seconds, as UDUNITS has it.
const YEAR: f64 = 31_556_925.974_7;
pub const MONTH: f64 = YEAR / 12.0;

const CELSIUS: &str = "degC C °C ℃ celsius degreeC degreesC deg_C degree_C degrees_C degree_Celsius degrees_Celsius \
    deg_Celsius centigrade degree_centigrade degrees_centigrade";
const FAHRENHEIT: &str =
    "degF F °F ℉ fahrenheit degreeF degreesF deg_F degree_F degrees_F degree_Fahrenheit degrees_Fahrenheit";
const DEGREE: &str = "degree deg ° arc_degree angular_degree degree_true degrees_true degree_north degrees_north \
    degree_N degrees_N degreeN degreesN degree_east degrees_east degree_E degrees_E degreeE degreesE";

/// Spellings, of which the first is written; the size in SI units; and the kind.
type Entry = (&'static str, f64, Powers);

/// Units that take a prefix.
const METRIC: &[Entry] = &[
    ("m meter metre", 1.0, LENGTH),
    ("g gram", 1e-3, MASS),
    ("s sec second", 1.0, TIME),
    ("K kelvin °K degK degreeK degreesK deg_K degree_K degrees_K degree_Kelvin degrees_Kelvin", 1.0, TEMPERATURE),
    ("mol mole", 1.0, MOLES),
    ("rad radian", 1.0, ANGLE),
    ("Hz hertz", 1.0, [0, 0, -1, 0, 0, 0]),
    ("L l liter litre", 1e-3, [0, 3, 0, 0, 0, 0]),
    ("N newton", 1.0, [1, 1, -2, 0, 0, 0]),
    ("Pa pascal", 1.0, PRESSURE),
    ("bar", 1e5, PRESSURE),
    ("atm atmosphere", 101_325.0, PRESSURE),
    ("J joule", 1.0, ENERGY),
    ("Wh", 3600.0, ENERGY),
    ("cal calorie", 4.1868, ENERGY),
    ("W watt", 1.0, [1, 2, -3, 0, 0, 0]),
    ("t tonne metric_ton", 1e3, MASS),
];

/// These go before a prefixed reading: `ft` is no femtotonne.
const OTHERS: &[Entry] = &[
    ("1 fraction dimensionless unitless", 1.0, NUMBER),
    ("% percent", 0.01, NUMBER),
    ("permil ‰", 1e-3, NUMBER),
    ("ppm", 1e-6, NUMBER),
    ("ppmv", 1e-6, NUMBER),
    ("ppb", 1e-9, NUMBER),
    ("ppbv", 1e-9, NUMBER),
    ("pptv", 1e-12, NUMBER),
    ("gpm", 1.0, LENGTH),
    ("micron", 1e-6, LENGTH),
    ("in inch inches", 0.0254, LENGTH),
    ("ft foot feet", 0.3048, LENGTH),
    ("US_survey_foot US_survey_feet", 1200.0 / 3937.0, LENGTH),
    ("yd yard", 0.9144, LENGTH),
    ("mi mile", 1609.344, LENGTH),
    ("nmi nmile nautical_mile", 1852.0, LENGTH),
    ("ha hectare", 1e4, [0, 2, 0, 0, 0, 0]),
    ("acre", 4_046.872_609_874, [0, 2, 0, 0, 0, 0]),
    ("lb pound", 0.453_592_37, MASS),
    ("min minute", 60.0, TIME),
    ("h hr hour", 3600.0, TIME),
    ("d day", 86_400.0, TIME),
    ("pentad", 432_000.0, TIME),
    ("week", 604_800.0, TIME),
    ("month mon", MONTH, TIME),
    ("yr year", YEAR, TIME),
    ("common_year", 365.0 * 86_400.0, TIME),
    ("decade", 10.0 * YEAR, TIME),
    ("century", 100.0 * YEAR, TIME),
    (CELSIUS, 1.0, TEMPERATURE),
    (FAHRENHEIT, 5.0 / 9.0, TEMPERATURE),
    (DEGREE, std::f64::consts::PI / 180.0, ANGLE),
    ("sr steradian", 1.0, [0, 0, 0, 0, 2, 0]),
    ("kt kn kts knot", 1852.0 / 3600.0, SPEED),
    ("mph", 1609.344 / 3600.0, SPEED),
    ("kph kmh", 1.0 / 3.6, SPEED),
    ("mb", 100.0, PRESSURE),
    ("hPa", 100.0, PRESSURE),
    ("inHg", 3386.389, PRESSURE),
    ("mmHg", 133.322_387_415, PRESSURE),
    ("torr", 101_325.0 / 760.0, PRESSURE),
    ("dyn dyne", 1e-5, [1, 1, -2, 0, 0, 0]),
    ("erg", 1e-7, ENERGY),
    ("langley", 41_840.0, [1, 0, -2, 0, 0, 0]),
    ("psi", 6_894.757_293_168, PRESSURE),
    ("sverdrup Sv", 1e6, [0, 3, -1, 0, 0, 0]),
    ("DU dobson", 446.2e-6, [0, -2, 0, 0, 0, 1]),
];

/// Symbol, name and factor.
const PREFIXES: [(&str, &str, f64); 18] = [
    ("E", "exa", 1e18),
    ("P", "peta", 1e15),
    ("T", "tera", 1e12),
    ("G", "giga", 1e9),
    ("M", "mega", 1e6),
    ("k", "kilo", 1e3),
    ("h", "hecto", 1e2),
    ("da", "deka", 1e1),
    ("da", "deca", 1e1),
    ("d", "deci", 1e-1),
    ("c", "centi", 1e-2),
    ("m", "milli", 1e-3),
    ("u", "micro", 1e-6),
    ("µ", "micro", 1e-6),
    ("μ", "micro", 1e-6),
    ("n", "nano", 1e-9),
    ("p", "pico", 1e-12),
    ("f", "femto", 1e-15),
];

/// One unit with a name.
#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    pub symbol: String,
    pub size: f64,
    pub powers: Powers,
}

impl Named {
    /// Where the scale starts, in kelvins.
    pub fn zero(&self) -> f64 {
        match self.symbol.as_str() {
            "degC" => 273.15,
            "degF" => 459.67 * 5.0 / 9.0,
            _ => 0.0,
        }
    }
}

/// Letter case tells short symbols apart, as in `Mm` and `mm`, so only longer names may differ in it, or be plural.
fn find(entries: &[Entry], name: &str) -> Option<Named> {
    let singular = name.strip_suffix(['s', 'S']).unwrap_or(name);
    let is_meant = |spelling: &str| {
        spelling == name || spelling.len() > 2 && [name, singular].iter().any(|it| spelling.eq_ignore_ascii_case(it))
    };
    let &(spellings, size, powers) = entries.iter().find(|entry| entry.0.split(' ').any(is_meant))?;
    Some(Named { symbol: spellings.split(' ').next()?.to_owned(), size, powers })
}

pub fn named(name: &str) -> Option<Named> {
    let prefixed = |&(symbol, word, factor): &(&str, &str, f64)| {
        let after_word = name.split_at_checked(word.len()).filter(|(head, _)| head.eq_ignore_ascii_case(word));
        let base = after_word.map(|(_, rest)| rest).or(name.strip_prefix(symbol)).and_then(|it| find(METRIC, it))?;
        Some(Named { symbol: format!("{symbol}{}", base.symbol), size: factor * base.size, ..base })
    };
    find(METRIC, name).or_else(|| find(OTHERS, name)).or_else(|| PREFIXES.iter().find_map(prefixed))
}
