//! The points of tracks as a table lists them, and the reading of one cell.

use indexmap::IndexMap;

use crate::array::time::{Calendar, DAY, Date, Format, HOUR, Time};
use crate::base::{Result, bail, budget, error};
use crate::script::csv;

#[derive(Clone, Copy)]
pub struct Fix {
    pub time: Time,
    /// Latitude and longitude. A row that `select` leaves out has none.
    pub place: Option<[f64; 2]>,
}

/// By key, in the order in which they first occur.
#[derive(Default)]
pub struct Tracks(pub IndexMap<String, Vec<Fix>>);

impl Tracks {
    pub fn add(&mut self, key: &str, fix: Fix) -> Result<()> {
        match self.0.get_mut(key) {
            Some(fixes) => fixes.push(fix),
            None => drop(self.0.insert(key.to_owned(), vec![fix])),
        }
        budget::reserve(0)
    }
}

/// Degrees are under 1,000, so a comma in them can only be a decimal mark.
pub fn number(text: &str) -> Option<f64> {
    let cell = csv::number(text, if text.contains(',') { ',' } else { '.' })?;
    cell.as_float().or(cell.as_int().map(|whole| whole as f64)).ok().filter(|number| number.is_finite())
}

/// Such as `-89.6` or `89.6W`, with the letters of the two sides.
fn degrees(text: &str, [above, below]: [char; 2]) -> Option<f64> {
    let upper = text.to_uppercase();
    let size = |text: &str| number(text.trim_end_matches([' ', '°']));
    match (upper.strip_suffix(above), upper.strip_suffix(below)) {
        (Some(rest), _) => size(rest),
        (_, Some(rest)) => size(rest).filter(|size| *size >= 0.0).map(|size| -size),
        _ => size(&upper),
    }
}

pub fn place(latitude: &str, longitude: &str) -> Result<[f64; 2]> {
    let Some(north) = degrees(latitude, ['N', 'S']).filter(|north| north.abs() <= 90.0) else {
        bail!("expected a latitude from -90 to 90, found `{latitude}`");
    };
    let Some(east) = degrees(longitude, ['E', 'W']).filter(|east| east.abs() <= 360.0) else {
        bail!("expected a longitude from -360 to 360, found `{longitude}`");
    };
    Ok([north, east])
}

/// Without a `format` the year must come first, since 01/02/2024 has two meanings.
pub fn time(text: &str, format: Option<&Format>, calendar: Calendar) -> Result<Time> {
    if let Some(format) = format {
        return format.read(text, calendar);
    }
    let starts_with_year = text.bytes().take_while(u8::is_ascii_digit).count() >= 4;
    match Time::parse_period(text, calendar) {
        Ok(period) if starts_with_year && period.end - period.start <= DAY => Ok(Time::new(period.start, calendar)),
        _ => Err(error!("`{text}` is not a time of the {calendar} calendar that starts with its year")
            .help("write 2005-08-29 12:00, or give the table's `time_format`, as in \"%d/%m/%Y %H:%M\"")),
    }
}

pub fn time_of_parts(parts: [&str; 4], calendar: Calendar) -> Result<Time> {
    let whole = |text: &str| number(text).filter(|it| it.fract() == 0.0 && it.abs() < 1e6).map(|it| it as i64);
    let [Some(year), Some(month), Some(day), Some(hour @ 0..=24)] = parts.map(whole) else {
        bail!("expected a year, month, day and hour, found `{}`", parts.join(" "));
    };
    Time::on(calendar.meant_by(Date { year, month, day })?, hour * HOUR, calendar)
}
