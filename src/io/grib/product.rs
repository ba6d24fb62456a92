//! What a field is, and for which time, level and ensemble member: section 1 of GRIB 1, and sections 1 and 4 of GRIB 2.

use super::names::{Coded, ECMWF, Lookup, Parameter, value_of};
use super::octets::{Octets, shifted};
use crate::array::time::{Calendar, DAY, Date, HOUR, MINUTE, SECOND, Time};
use crate::base::{Result, bail};

const NO_SURFACE: i64 = 255;
const PRESSURE: i64 = 100;
const POTENTIAL_VORTICITY: i64 = 109;
/// The layers of snow, soil, sea ice and the ocean are numbered by the surface below them.
const NUMBERED: [i64; 4] = [114, 151, 152, 168];
/// The kinds of level in GRIB 1 that have a top and a bottom.
const LAYERS: [i64; 12] = [101, 104, 106, 108, 110, 112, 114, 116, 120, 121, 128, 141];
/// ECMWF's local definitions that have the number of a member: in one octet, and in two.
const WITH_MEMBERS: [&[u8]; 2] =
    [&[1, 2, 5, 7, 10, 13, 14, 17, 18, 19, 25, 26, 27, 28, 29, 30, 31, 32, 36, 37, 39, 40, 49, 50], &[12, 15, 16, 23]];
const WAVE_SPECTRA: u8 = 13;
const MARS_TYPES: [(i64, &str); 9] =
    [(1, "fg"), (2, "an"), (6, "4v"), (9, "fc"), (10, "cf"), (11, "pf"), (17, "em"), (18, "es"), (80, "fcmean")];
/// Code table 4.10, by ecCodes' names.
const STATISTICS: [&str; 12] =
    ["avg", "accum", "max", "min", "diff", "rms", "sd", "cov", "sdiff", "ratio", "stdanom", "sum"];

/// All that many fields have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Description {
    pub coded: Coded,
    /// What sets it apart from others of its name, as a percentile or a threshold does.
    pub variant: String,
    pub data_type: Option<&'static str>,
}

/// In microseconds. Steps count from the reference time.
#[derive(Clone, Copy)]
pub struct When {
    pub reference: i64,
    pub start: i64,
    pub end: i64,
    pub member: Option<i64>,
}

impl When {
    pub fn valid(&self) -> i64 {
        self.reference.saturating_add(self.end)
    }
}

/// A description, put in words.
pub struct Product {
    pub described: Description,
    pub parameter: Parameter,
    pub level_type: String,
    pub step_type: String,
    /// The top and the bottom, which are equal unless it is a layer.
    pub levels: [f64; 2],
    /// The one of those that labels it.
    pub level: f64,
}

/// The inner error says what rhain does not know, in a field that is sound.
pub type Parsed = Result<std::result::Result<(Description, When), String>>;

fn reference_time(year: i64, [month, day, hour, minute, second]: [i64; 5]) -> Result<Time> {
    Time::on(Date { year, month, day }, hour * HOUR + minute * MINUTE + second * SECOND, Calendar::Standard)
}

/// `count` steps of `unit` after `time`.
fn after(time: Time, count: i64, unit: u8, edition: u8) -> Result<Time> {
    let length = match (unit, edition) {
        _ if count == 0 => 0,
        (0, _) => MINUTE,
        (1, _) => HOUR,
        (2, _) => DAY,
        (3..=7, _) => return time.plus_months(count * [1, 12, 120, 360, 1200][usize::from(unit) - 3]),
        (10..=12, _) => (3 * HOUR) << (unit - 10),
        (13 | 14, 1) => (15 * MINUTE) << (unit - 13),
        (13, _) | (254, 1) => SECOND,
        _ => bail!("{unit} is not the code of a unit of time"),
    };
    time.plus(count.saturating_mul(length))
}

fn when(reference: Time, [start, end]: [Time; 2], member: Option<i64>) -> When {
    let reference = reference.micros();
    let [start, end] = [start, end].map(|time| time.micros().saturating_sub(reference));
    When { reference, start, end, member }
}

fn mars_type(code: i64) -> Option<&'static str> {
    MARS_TYPES.iter().find(|(known, _)| *known == code).map(|(_, name)| *name)
}

pub fn of_edition_1(section: Octets) -> Parsed {
    let byte = |at| section.unsigned(at, 1);
    let (centre, sub_centre, level_type, range) = (byte(5)?, byte(26)?, byte(10)?, byte(21)?);
    let levels = if LAYERS.contains(&level_type) { [byte(11)?, byte(12)?] } else { [section.unsigned(11, 2)?; 2] };
    let coded = [
        ("edition", 1),
        ("centre", centre),
        ("subCentre", sub_centre),
        ("table2Version", byte(4)?),
        ("indicatorOfParameter", byte(9)?),
        ("indicatorOfTypeOfLevel", level_type),
        ("level", levels[0]),
        ("topLevel", levels[0]),
        ("bottomLevel", levels[1]),
        ("timeRangeIndicator", range),
    ];
    let reference = reference_time((byte(25)? - 1) * 100 + byte(13)?, [byte(14)?, byte(15)?, byte(16)?, byte(17)?, 0])?;
    let steps = match range {
        10 => [section.unsigned(19, 2)?; 2],
        2..=5 | 118..=122 | 128 | 130 | 133 => [byte(19)?, byte(20)?],
        // In a mean of several forecasts or analyses, the second number is the time from one to the next.
        _ => [byte(19)?; 2],
    };
    let unit = section.byte(18)?;
    let period = [after(reference, steps[0], unit, 1)?, after(reference, steps[1], unit, 1)?];
    let (mut member, mut data_type, mut variant) = (None, None, String::new());
    if [centre, sub_centre].contains(&ECMWF) && section.0.len() > 50 {
        let definition = section.byte(41)?;
        let width = WITH_MEMBERS.iter().position(|definitions| definitions.contains(&definition));
        member = width.map(|width| section.unsigned(50, width + 1)).transpose()?;
        data_type = mars_type(byte(43)?);
        variant = match definition {
            WAVE_SPECTRA => format!("direction{}_frequency{}", byte(52)?, byte(53)?),
            _ => data_type.filter(|name| ["em", "es"].contains(name)).unwrap_or_default().to_owned(),
        };
    }
    let coded = coded.into_iter().map(|(key, number)| (key, Some(number))).collect();
    Ok(Ok((Description { coded, variant, data_type }, when(reference, period, member))))
}

/// What a product template adds to the plain one.
#[derive(Clone, Copy, PartialEq)]
enum Addition {
    None,
    Member,
    /// A member, and then the date of the model's version.
    Reforecast,
    Derived,
    Probability,
    Percentile,
    Neighbourhood,
}

/// The octets that a template puts before the plain one's, what follows those, and whether a period follows that.
fn layout_of(template: i64) -> Option<(usize, Addition, bool)> {
    use Addition::*;
    let (inserted, addition) = match template {
        0 | 7 | 8 => (0, None),
        1 | 11 => (0, Member),
        2 | 12 => (0, Derived),
        5 | 9 => (0, Probability),
        6 | 10 => (0, Percentile),
        15 => (0, Neighbourhood),
        40 | 42 => (2, None),
        41 | 43 => (2, Member),
        45 => (13, Member),
        46 | 50 => (13, None),
        48 => (24, None),
        49 => (24, Member),
        60 | 61 => (0, Reforecast),
        _ => return Option::None,
    };
    Some((inserted, addition, matches!(template, 8..=12 | 42 | 43 | 46 | 61)))
}

/// The keys of what a template inserts: a gas, or an aerosol with its sizes and wavelengths. Gives a name for it.
fn add_constituent(section: Octets, inserted: usize, coded: &mut Coded) -> Result<String> {
    const AEROSOL: [(&str, usize); 11] = [
        ("aerosolType", 2),
        ("typeOfSizeInterval", 1),
        ("scaleFactorOfFirstSize", 1),
        ("scaledValueOfFirstSize", 4),
        ("scaleFactorOfSecondSize", 1),
        ("scaledValueOfSecondSize", 4),
        ("typeOfWavelengthInterval", 1),
        ("scaleFactorOfFirstWavelength", 1),
        ("scaledValueOfFirstWavelength", 4),
        ("scaleFactorOfSecondWavelength", 1),
        ("scaledValueOfSecondWavelength", 4),
    ];
    let (sign, keys): (_, &[(&str, usize)]) = match inserted {
        0 => return Ok(String::new()),
        2 => ("is_chemical", &[("constituentType", 2)]),
        13 => ("is_aerosol", &AEROSOL[..6]),
        _ => ("is_aerosol_optical", &AEROSOL),
    };
    coded.push((sign, Some(1)));
    let (mut at, mut words) = (12, Vec::new());
    for &(key, width) in keys {
        let is_code = key.contains("ype");
        let number = if is_code { Some(section.unsigned(at, width)?) } else { section.unless_missing(at, width)? };
        coded.push((key, number));
        words.extend(number.filter(|_| at == 12 || width == 4).map(|number| number.to_string()));
        at += width;
    }
    Ok(words.join("_"))
}

/// From the octet at which the addition starts. Gives a name for it.
fn add_variant(rest: Octets, addition: Addition, coded: &mut Coded) -> Result<String> {
    Ok(match addition {
        Addition::Derived => match rest.byte(1)? {
            0 => "em".to_owned(),
            2 | 4 => "es".to_owned(),
            other => format!("derived{other}"),
        },
        Addition::Percentile => format!("percentile{}", rest.byte(1)?),
        Addition::Neighbourhood => format!("nearby{}", rest.byte(1)?),
        Addition::Probability => {
            coded.push(("probabilityType", Some(rest.unsigned(3, 1)?)));
            coded.push(("scaleFactorOfLowerLimit", rest.unless_missing(4, 1)?));
            coded.push(("scaledValueOfLowerLimit", rest.unless_missing(5, 4)?));
            let [lower, upper] = [rest.scaled(4)?, rest.scaled(9)?].map(Option::unwrap_or_default);
            match rest.byte(3)? {
                0 => format!("below_{lower}"),
                1 => format!("above_{upper}"),
                3 => format!("above_{lower}"),
                4 => format!("below_{upper}"),
                _ => format!("between_{lower}_{upper}"),
            }
        }
        Addition::None | Addition::Member | Addition::Reforecast => String::new(),
    })
}

/// The end of a statistic's period, from the octet at which its description starts.
fn add_period(rest: Octets, start: Time, coded: &mut Coded) -> Result<Time> {
    const SAME_START: u8 = 2;
    let firsts = (0..usize::from(rest.byte(8)?).max(1)).map(|nth| 13 + 12 * nth);
    let first = firsts.clone().find(|first| rest.byte(first + 1).is_ok_and(|kind| kind == SAME_START)).unwrap_or(13);
    let (unit, length) = (rest.byte(first + 2)?, rest.unless_missing(first + 3, 4)?.unwrap_or(0));
    coded.push(("typeOfStatisticalProcessing", Some(rest.unsigned(first, 1)?)));
    coded.push(("indicatorOfUnitForTimeRange", Some(unit.into())));
    coded.push(("lengthOfTimeRange", Some(length)));
    // Over several forecasts, each has the same step.
    if rest.byte(first + 1)? == 1 { Ok(start) } else { after(start, length, unit, 2) }
}

fn add_surfaces(plain: Octets, coded: &mut Coded) -> Result<()> {
    let surfaces = [
        (23, ["typeOfFirstFixedSurface", "scaleFactorOfFirstFixedSurface", "scaledValueOfFirstFixedSurface"]),
        (29, ["typeOfSecondFixedSurface", "scaleFactorOfSecondFixedSurface", "scaledValueOfSecondFixedSurface"]),
    ];
    for (at, [kind, scale, value]) in surfaces {
        coded.push((kind, Some(plain.unsigned(at, 1)?)));
        coded.push((scale, plain.unless_missing(at + 1, 1)?));
        coded.push((value, plain.unless_missing(at + 2, 4)?));
    }
    Ok(())
}

/// `sections` are those numbered 1, 2 and 4. The second may be empty.
pub fn of_edition_2(discipline: u8, [origin, local, section]: [Octets; 3]) -> Parsed {
    const SIMULATED_SATELLITE: i64 = 32;
    let template = section.unsigned(8, 2)?;
    let is_image = template == SIMULATED_SATELLITE;
    let Some((inserted, addition, has_period)) = layout_of(if is_image { 0 } else { template }) else {
        return Ok(Err(format!("the product template 4.{template}")));
    };
    let byte = |at| origin.unsigned(at, 1);
    let reference = reference_time(origin.unsigned(13, 2)?, [byte(15)?, byte(16)?, byte(17)?, byte(18)?, byte(19)?])?;
    let centre = origin.unsigned(6, 2)?;
    let from = |octet: usize| Octets(section.0.get(octet - 1..).unwrap_or_default());
    let plain = from(1 + inserted);
    let numbers = [
        ("edition", 2),
        ("centre", centre),
        ("subCentre", origin.unsigned(8, 2)?),
        ("tablesVersion", byte(10)?),
        ("localTablesVersion", byte(11)?),
        ("productionStatusOfProcessedData", byte(20)?),
        ("discipline", discipline.into()),
        ("parameterCategory", section.unsigned(10, 1)?),
        ("parameterNumber", section.unsigned(11, 1)?),
        ("productDefinitionTemplateNumber", template),
        ("typeOfGeneratingProcess", plain.unsigned(12, 1)?),
    ];
    let mut coded: Coded = numbers.into_iter().map(|(key, number)| (key, Some(number))).collect();
    let mut words = vec![add_constituent(section, inserted, &mut coded)?];
    match is_image {
        true => words.push(format!("wave_number_{}", section.unsigned(31, 4)?)),
        false => add_surfaces(plain, &mut coded)?,
    }
    let added = from(35 + inserted);
    words.push(add_variant(added, addition, &mut coded)?);
    words.extend((template == 7).then(|| "error".to_owned()));
    words.retain(|word| !word.is_empty());
    let member =
        matches!(addition, Addition::Member | Addition::Reforecast).then(|| added.unsigned(2, 1)).transpose()?;
    let start = after(reference, plain.unless_missing(19, 4)?.unwrap_or(0), plain.byte(18)?, 2)?;
    let period = from(35 + inserted + [0, 3, 10, 2, 13, 1, 3][addition as usize]);
    let end = if has_period { add_period(period, start, &mut coded)? } else { start };
    let by_mars = local.unsigned(10, 2).ok().filter(|_| centre == ECMWF).and_then(mars_type);
    let data_type = by_mars.or(["an", "fc", "af", "cf", "pf", "cp"].get(byte(21)? as usize).copied());
    Ok(Ok((Description { coded, variant: words.join("_"), data_type }, when(reference, [start, end], member))))
}

/// The kind of level, and the top and the bottom in ecCodes' units.
fn level_of_edition_2(coded: &Coded, named: Option<&str>) -> (String, [f64; 2]) {
    let number = |key: &str, nth: &str| value_of(coded, &format!("{key}{nth}FixedSurface"));
    let kinds = ["First", "Second"].map(|nth| number("typeOf", nth).unwrap_or(NO_SURFACE));
    let value = |nth: &str, more: i64| {
        shifted(number("scaledValueOf", nth).unwrap_or(0), number("scaleFactorOf", nth).unwrap_or(0) + more)
    };
    let is_layer = kinds[1] != NO_SURFACE;
    let is_in_pascals = kinds[0] == PRESSURE && !is_layer && value("First", 0) < 100.0;
    let level = |nth: &str, kind: i64| match kind {
        PRESSURE if !is_in_pascals => value(nth, 2),
        POTENTIAL_VORTICITY => value(nth, -9),
        _ => value(nth, 0),
    };
    let top = level("First", kinds[0]);
    let name = match (kinds, named) {
        ([PRESSURE, NO_SURFACE], _) => if is_in_pascals { "isobaricInPa" } else { "isobaricInhPa" }.to_owned(),
        (_, Some(name)) => name.to_owned(),
        ([150, NO_SURFACE], _) => "generalVertical".to_owned(),
        ([150, 150], _) => "generalVerticalLayer".to_owned(),
        ([first, NO_SURFACE], _) => format!("level{first}"),
        ([first, second], _) => format!("layer{first}_{second}"),
    };
    (name, [top, if is_layer { level("Second", kinds[1]) } else { top }])
}

impl Product {
    pub fn of(described: Description) -> Self {
        let coded = &described.coded;
        let lookup = Lookup::new(coded);
        let number = |key| value_of(coded, key).unwrap_or(0);
        let named_level = lookup.kind("typeOfLevel");
        let ((level_type, levels), step_type) = if number("edition") == 1 {
            let name = named_level.map_or_else(|| format!("level{}", number("indicatorOfTypeOfLevel")), str::to_owned);
            let step_type = lookup.kind("stepType").map(str::to_owned);
            let levels = ["topLevel", "bottomLevel"].map(|key| number(key) as f64);
            ((name, levels), step_type.unwrap_or_else(|| format!("range{}", number("timeRangeIndicator"))))
        } else {
            let step_type = match value_of(coded, "typeOfStatisticalProcessing") {
                None | Some(255) => "instant".to_owned(),
                Some(code) => STATISTICS.get(code as usize).map_or(format!("statistic{code}"), |it| (*it).to_owned()),
            };
            (level_of_edition_2(coded, named_level), step_type)
        };
        let is_numbered = value_of(coded, "typeOfSecondFixedSurface")
            .is_some_and(|kind| NUMBERED.contains(&kind) && kind == number("typeOfFirstFixedSurface"));
        let level = levels[usize::from(is_numbered)];
        Self { parameter: lookup.parameter(), level_type, step_type, levels, level, described }
    }

    /// Whether its values are chances of the parameter, which then has none of its own for that.
    pub fn is_bare_probability(&self) -> bool {
        value_of(&self.described.coded, "probabilityType").is_some() && self.parameter.units != Some("%")
    }
}
