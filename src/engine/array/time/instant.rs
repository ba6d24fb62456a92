//! Instants: parsing, printing and date parts.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use super::{Calendar, DAY, Date, HOUR, MINUTE, SECOND};
use crate::base::{Error, Result, error, unknown};

/// The missing value of an array of times.
pub const NOT_A_TIME: i64 = i64::MIN;

/// An instant, to the microsecond, in its own CF calendar. It prints as `2020-02-30T06:00:00`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Time {
    micros: i64,
    calendar: Calendar,
}

impl Time {
    pub fn new(micros: i64, calendar: Calendar) -> Self {
        Self { micros, calendar }
    }

    /// `micros` after the midnight that starts `date`.
    pub fn on(date: Date, micros: i64, calendar: Calendar) -> Result<Self> {
        Self::new(calendar.day_of(date)? * DAY, calendar).plus(micros)
    }

    pub fn now() -> Self {
        let elapsed = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self::new(elapsed.as_micros() as i64, Calendar::Standard)
    }

    /// Microseconds since 1970.
    pub fn micros(self) -> i64 {
        self.micros
    }

    pub fn calendar(self) -> Calendar {
        self.calendar
    }

    pub fn date(self) -> Date {
        self.calendar.date_of(self.micros.div_euclid(DAY))
    }

    pub fn since_midnight(self) -> i64 {
        self.micros.rem_euclid(DAY)
    }

    pub fn midnight(self) -> Self {
        Self::new(self.micros - self.since_midnight(), self.calendar)
    }

    pub fn plus(self, micros: i64) -> Result<Self> {
        let sum = self.micros.checked_add(micros).filter(|sum| sum.unsigned_abs() < i64::MAX as u64 - DAY as u64);
        Ok(Self::new(sum.ok_or_else(|| error!("a time is more than 280,000 years away"))?, self.calendar))
    }

    /// The same day and hour `months` later, or the last day of that month if it is shorter.
    pub fn plus_months(self, months: i64) -> Result<Self> {
        let Date { year, month, day } = self.date();
        let count = (year * 12 + month - 1).saturating_add(months.clamp(i32::MIN.into(), i32::MAX.into()));
        let year = count.div_euclid(12);
        let month = count.rem_euclid(12) + 1;
        let date = Date { year, month, day: day.min(self.calendar.last_day(year, month)) };
        Self::on(date, self.since_midnight(), self.calendar)
    }

    /// The same date and hour in another calendar.
    pub fn in_calendar(self, calendar: Calendar) -> Result<Self> {
        Self::on(self.date(), self.since_midnight(), calendar)
    }

    pub fn compare(&self, other: &Self) -> Result<Ordering> {
        self.calendar.shared_with(other.calendar)?;
        Ok(self.micros.cmp(&other.micros))
    }

    /// The first instant of what `text` names. See [`Time::parse_period`].
    pub fn parse(text: &str, calendar: Calendar) -> Result<Self> {
        Ok(Self::new(Self::parse_period(text, calendar)?.start, calendar))
    }

    /// The microseconds that a date of any precision covers: `2020`, `2020-02`, `20200229`,
    /// `2020-02-29T06`, `1-1-1 0:0:0.0`, `2020-02-29 06:30 +02:00`. A zone is converted to UTC.
    pub fn parse_period(text: &str, calendar: Calendar) -> Result<Range<i64>> {
        let written = Written::parse(text.trim()).ok_or_else(|| {
            error!("`{text}` is not a date").help("write the year first, as in 2020-01-31 or 2020-01-31T06:00")
        })?;
        let start = Self::on(calendar.meant_by(written.date)?, written.clock, calendar)?;
        let end = match written.precision {
            Precision::Months(months) => start.plus_months(months)?,
            Precision::Micros(micros) => start.plus(micros)?,
        };
        Ok(start.micros..end.micros)
    }

    pub fn part(self, part: DatePart) -> i64 {
        let day = self.micros.div_euclid(DAY);
        let day_of_year = |day: i64| {
            let new_year = Date { month: 1, day: 1, ..self.calendar.date_of(day) };
            self.calendar.day_of(new_year).map_or(0, |first| day - first + 1)
        };
        let weekday = self.calendar.weekday_of(day);
        match part {
            DatePart::Year => self.calendar.written(self.date()).year,
            DatePart::Quarter => (self.date().month + 2) / 3,
            DatePart::Season => self.date().month % 12 / 3,
            DatePart::Month => self.date().month,
            // An ISO week belongs to the year of its Thursday.
            DatePart::Week => (day_of_year(day - weekday + 3) - 1) / 7 + 1,
            DatePart::Day => self.date().day,
            DatePart::DayOfYear => day_of_year(day),
            DatePart::DayOfWeek => weekday,
            DatePart::DaysInMonth => self.calendar.last_day(self.date().year, self.date().month),
            DatePart::DaysInYear => (1..=12).map(|month| self.calendar.last_day(self.date().year, month)).sum(),
            DatePart::Hour => self.since_midnight() / HOUR,
            DatePart::Minute => self.since_midnight() % HOUR / MINUTE,
            DatePart::Second => self.since_midnight() % MINUTE / SECOND,
        }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [hour, minute, second] = [DatePart::Hour, DatePart::Minute, DatePart::Second].map(|part| self.part(part));
        write!(f, "{}T{hour:02}:{minute:02}:{second:02}", self.calendar.written(self.date()))?;
        match self.micros.rem_euclid(SECOND) {
            0 => Ok(()),
            fraction => write!(f, ".{fraction:06}"),
        }
    }
}

/// A number that a time has, named as in xarray's `.dt`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum DatePart {
    Year,
    Quarter,
    /// An index into [`DatePart::SEASONS`].
    Season,
    Month,
    Week,
    Day,
    DayOfYear,
    DayOfWeek,
    DaysInMonth,
    DaysInYear,
    Hour,
    Minute,
    Second,
}

impl DatePart {
    pub const SEASONS: [&str; 4] = ["DJF", "MAM", "JJA", "SON"];
    pub const NAMES: [(&str, DatePart); 15] = [
        ("year", Self::Year),
        ("quarter", Self::Quarter),
        ("season", Self::Season),
        ("month", Self::Month),
        ("week", Self::Week),
        ("weekofyear", Self::Week),
        ("day", Self::Day),
        ("dayofyear", Self::DayOfYear),
        ("dayofweek", Self::DayOfWeek),
        ("weekday", Self::DayOfWeek),
        ("days_in_month", Self::DaysInMonth),
        ("days_in_year", Self::DaysInYear),
        ("hour", Self::Hour),
        ("minute", Self::Minute),
        ("second", Self::Second),
    ];
}

impl FromStr for DatePart {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::NAMES.iter().find(|(known, _)| *known == name);
        found.map(|(_, part)| *part).ok_or_else(|| unknown("date part", name, Self::NAMES.map(|(name, _)| name)))
    }
}

enum Precision {
    Months(i64),
    Micros(i64),
}

/// A date as it was written, before any calendar has judged it.
struct Written {
    date: Date,
    /// Microseconds after midnight, in UTC.
    clock: i64,
    precision: Precision,
}

impl Written {
    fn parse(text: &str) -> Option<Self> {
        let (date, rest) = text.split_once(['T', 't', ' ', '_']).unwrap_or((text.trim_end_matches(['Z', 'z']), ""));
        let (sign, date) = date.strip_prefix('-').map_or((1, date), |date| (-1, date));
        let date = numbers(date, &['-', '/', '.'], if date.len() == 8 { &[4, 2, 2] } else { &[] })?;
        let (date, precision) = match date[..] {
            [year] => (Date { year, month: 1, day: 1 }, Precision::Months(12)),
            [year, month] => (Date { year, month, day: 1 }, Precision::Months(1)),
            [year, month, day] if day <= 31 => (Date { year, month, day }, Precision::Micros(DAY)),
            _ => return None,
        };
        let date = Date { year: sign * date.year, ..date };
        let rest = rest.trim();
        let (clock, zone) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != ':' && c != '.').unwrap_or(rest.len()));
        let (clock, precision) = match clock {
            "" => (0, precision),
            clock => parse_clock(clock).map(|(clock, unit)| (clock, Precision::Micros(unit)))?,
        };
        Some(Self { date, clock: clock - parse_zone(zone)?, precision })
    }
}

/// Whole numbers between `separators`, or packed together in these `widths`.
fn numbers(text: &str, separators: &[char], widths: &[usize]) -> Option<Vec<i64>> {
    let number = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?;
    if widths.is_empty() || text.contains(separators) {
        return text.split(separators).map(number).collect();
    }
    let mut rest = text;
    let mut next = |width: &usize| {
        let digits;
        (digits, rest) = rest.split_at_checked(*width)?;
        number(digits)
    };
    widths.iter().map(&mut next).collect()
}

/// Microseconds after midnight, and the unit of the last number written.
fn parse_clock(text: &str) -> Option<(i64, i64)> {
    const PARTS: [(i64, i64); 3] = [(HOUR, 24), (MINUTE, 59), (SECOND, 60)];
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let pairs = if whole.len() % 2 == 0 { whole.len() / 2 } else { 0 };
    let parts = numbers(whole, &[':'], &vec![2; pairs])?;
    let unit = PARTS.get(parts.len() - 1)?.0;
    let sized = parts.iter().zip(PARTS).map(|(&part, (unit, most))| (part <= most).then(|| part * unit));
    let micros = sized.sum::<Option<i64>>()?;
    match fraction {
        "" => Some((micros, unit)),
        digits if !digits.bytes().all(|byte| byte.is_ascii_digit()) => None,
        digits => Some((micros + (format!("0.{digits}").parse::<f64>().ok()? * unit as f64).round() as i64, 1)),
    }
}

/// Microseconds east of UTC.
fn parse_zone(text: &str) -> Option<i64> {
    let upper = text.trim().to_uppercase();
    let offset = ["UTC", "GMT", "Z"].iter().find_map(|name| upper.strip_prefix(name)).unwrap_or(&upper).trim();
    let (sign, clock) = offset.strip_prefix('-').map_or((1, offset.trim_start_matches('+')), |clock| (-1, clock));
    match clock.len() {
        0 => Some(0),
        3 if !clock.contains(':') => Some(sign * parse_clock(&format!("0{clock}"))?.0),
        _ => Some(sign * parse_clock(clock)?.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_are_read_as_people_and_files_write_them() {
        for (text, meaning) in [
            ("2020", "2020-01-01T00:00:00"),
            ("2020/2/9", "2020-02-09T00:00:00"),
            ("20200209T0630", "2020-02-09T06:30:00"),
            ("1-1-1 00:00:0.0", "0001-01-01T00:00:00"),
            ("1992-10-8 15:15:42.5 -6:00", "1992-10-08T21:15:42.500000"),
            ("2020-01-01T00:00:00+0530", "2019-12-31T18:30:00"),
            ("2020-01-01 00:00:00 UTC", "2020-01-01T00:00:00"),
            ("2020-01-01T06Z", "2020-01-01T06:00:00"),
            ("1900-01-01 0:0:0 0", "1900-01-01T00:00:00"),
        ] {
            assert_eq!(Time::parse(text, Calendar::Standard).unwrap().to_string(), meaning, "{text}");
        }
        for text in [
            "",
            "31/01/2020",
            "01/02/2020",
            "2021-02-29",
            "2020-01-01 25:00",
            "2020-01-01 noon",
            "2020-01-01 08 +15:15.1e308",
        ] {
            assert!(Time::parse(text, Calendar::Standard).is_err(), "{text}");
        }
    }

    #[test]
    fn a_partial_date_covers_its_period() {
        let days = |text, calendar| Time::parse_period(text, calendar).map(|period| (period.end - period.start) / DAY);
        assert_eq!(days("2020-02", Calendar::Standard).unwrap(), 29);
        assert_eq!(days("2020-02", Calendar::Day360).unwrap(), 30);
        assert_eq!(days("2020", Calendar::NoLeap).unwrap(), 365);
    }

    #[test]
    fn weekdays_are_those_of_cftime() {
        use Calendar::*;
        for (calendar, expected) in
            [(Standard, [4, 5]), (Julian, [3, 5]), (NoLeap, [6, 1]), (AllLeap, [3, 2]), (Day360, [6, 3])]
        {
            let weekday = |text| Time::parse(text, calendar).unwrap().part(DatePart::DayOfWeek);
            assert_eq!(["2020-02-28", "0001-01-01"].map(weekday), expected, "{calendar}");
        }
    }

    #[test]
    fn weeks_are_iso_weeks() {
        let week = |text| Time::parse(text, Calendar::Standard).unwrap().part(DatePart::Week);
        assert_eq!([week("2021-01-03"), week("2021-01-04"), week("2019-12-30")], [53, 1, 1]);
    }
}
