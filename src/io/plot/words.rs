//! The text in a picture: numbers, quantities and titles.

use super::dates;
use crate::array::time::DAY;
use crate::base::Result;
use crate::field::axis::{Role, turned};
use crate::field::crs::is_mapping;
use crate::field::{Field, Labelled, Scalar, Variable};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const SUPERSCRIPTS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
/// More than any picture has room for.
const MOST_LETTERS: usize = 400;
/// The last digit of a place that is named.
pub const FINE_DEGREES: f64 = 0.001;

pub fn month(number: i64) -> Option<&'static str> {
    MONTHS.get(usize::try_from(number).ok()?.checked_sub(1)?).copied()
}

/// Without what a terminal would obey, or XML refuse.
pub fn printable(text: &str) -> String {
    let is_barred = |letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}');
    text.chars().take(MOST_LETTERS).map(|letter| if is_barred(letter) { ' ' } else { letter }).collect()
}

fn exponent(size: f64) -> f64 {
    (size.abs().log10() + 1e-9).floor()
}

/// With the digits that tell apart numbers `step` apart. `size` decides on an exponent, so that an axis has one form.
fn digits(value: f64, step: f64, size: f64) -> String {
    let is_zero = value.abs() < step.abs() * 1e-3 || value == 0.0;
    let decimals = |leading: f64| (leading - exponent(step)).clamp(0.0, 15.0) as usize;
    match (1e-3..1e6).contains(&size) {
        true => format!("{:.*}", decimals(0.0), if is_zero { 0.0 } else { value }),
        false if is_zero => "0".to_owned(),
        false => format!("{value:.*e}", decimals(exponent(value))),
    }
}

/// In ASCII, to the digit of `step` and with no zeros at the end.
pub fn number(value: f64, step: f64) -> String {
    let text = digits(value, step, value.abs().max(step));
    let (mantissa, power) = text.split_at(text.find('e').unwrap_or(text.len()));
    let mantissa = if mantissa.contains('.') { mantissa.trim_end_matches('0').trim_end_matches('.') } else { mantissa };
    format!("{}{power}", if mantissa == "-0" { "0" } else { mantissa })
}

fn in_print(number: &str) -> String {
    let Some((mantissa, power)) = number.split_once('e') else { return number.replace('-', "−") };
    let raised = power.chars().map(|digit| digit.to_digit(10).map_or('⁻', |digit| SUPERSCRIPTS[digit as usize]));
    format!("{}×10{}", mantissa.replace('-', "−"), String::from_iter(raised))
}

/// A tick among others that are `step` apart and reach up to `size`.
pub fn typeset(value: f64, step: f64, size: f64) -> String {
    in_print(&digits(value, step, size))
}

/// A number that stands alone, to the digit of `step`.
pub fn typeset_alone(value: f64, step: f64) -> String {
    in_print(&number(value, step))
}

/// A label such as `850 hPa`. A whole number may be an identifier, so it keeps every digit.
pub fn measure(value: f64, units: Option<&str>) -> String {
    let is_whole = value.fract() == 0.0 && value.abs() < 1e15;
    let number = if is_whole { value.to_string() } else { number(value, value.abs() * 1e-4) };
    match units.filter(|units| !["", "1"].contains(units)) {
        Some(units) => printable(&format!("{number} {units}")),
        None => number,
    }
}

fn degrees(place: f64, step: f64, sides: [char; 2]) -> String {
    match number(place.abs(), step) {
        size if size == "0" || size == "180" => format!("{size}°"),
        size => format!("{size}°{}", sides[usize::from(place < 0.0)]),
    }
}

pub fn latitude(north: f64, step: f64) -> String {
    degrees(north, step, ['N', 'S'])
}

pub fn longitude(east: f64, step: f64) -> String {
    degrees(turned(east), step, ['E', 'W'])
}

pub fn with_units(name: &str, units: Option<&str>) -> String {
    printable(
        &units.filter(|units| !["", "1"].contains(units)).map_or(name.to_owned(), |units| format!("{name} [{units}]")),
    )
}

pub fn units(field: &Field) -> Option<&str> {
    field.variable.text_attr("units")
}

pub fn share_units(fields: &[Field]) -> bool {
    fields.iter().all(|field| units(field) == units(&fields[0]))
}

fn long_name(field: &Field) -> &str {
    field.variable.text_attr("long_name").or(field.name()).unwrap_or("values")
}

/// What the values are. The long name is for when the title does not give it.
pub fn quantity(fields: &[Field], in_full: bool) -> String {
    match fields {
        [field] => with_units(field.name().filter(|_| !in_full).unwrap_or(long_name(field)), units(field)),
        _ => printable(units(&fields[0]).filter(|_| share_units(fields)).unwrap_or_default()),
    }
}

/// The long name, and where the field was selected.
pub fn title(fields: &[Field]) -> Result<String> {
    let mut parts = if let [field] = fields { vec![long_name(field).to_owned()] } else { Vec::new() };
    for (name, coord) in fields[0].coords().iter().filter(|(_, coord)| coord.dims.is_empty() && !is_mapping(coord)) {
        parts.push(selection(name, coord)?);
    }
    Ok(printable(&parts.join(", ")))
}

fn selection(name: &str, coord: &Variable) -> Result<String> {
    let label = coord.data.load()?.get(0);
    let text = match (&label, label.as_f64()) {
        (Scalar::Time(time), _) => {
            dates::stamp(time.micros() as f64 / DAY as f64, time.calendar(), time.micros() % DAY != 0)
        }
        (Scalar::Int(number), _) if name == "month" => month(*number).map_or(number.to_string(), str::to_owned),
        (Scalar::Int(_) | Scalar::Float(_), Some(number)) => match Role::of(name, Some(coord)) {
            Some(Role::Latitude) => return Ok(latitude(number, FINE_DEGREES)),
            Some(Role::Longitude) => return Ok(longitude(number, FINE_DEGREES)),
            _ => measure(number, coord.text_attr("units")),
        },
        _ => label.to_string(),
    };
    Ok(if ["time", "valid_time", "month", "season"].contains(&name) { text } else { format!("{name} = {text}") })
}
