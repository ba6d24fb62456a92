//! The CF calendars, as conversions between dates and counts of days.

use std::fmt;
use std::str::FromStr;

use crate::base::{Error, Result, bail, unknown};

/// A CF calendar. The three that follow real days share one count of days, from 1970-01-01 Gregorian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Calendar {
    /// Julian up to 1582-10-04, and Gregorian from the next day, 1582-10-15.
    Standard,
    ProlepticGregorian,
    Julian,
    NoLeap,
    AllLeap,
    Day360,
}

const NAMES: [(&str, Calendar); 15] = [
    ("standard", Calendar::Standard),
    ("proleptic_gregorian", Calendar::ProlepticGregorian),
    ("julian", Calendar::Julian),
    ("noleap", Calendar::NoLeap),
    ("all_leap", Calendar::AllLeap),
    ("360_day", Calendar::Day360),
    ("gregorian", Calendar::Standard),
    ("365_day", Calendar::NoLeap),
    ("366_day", Calendar::AllLeap),
    ("no_leap", Calendar::NoLeap),
    ("360", Calendar::Day360),
    ("365", Calendar::NoLeap),
    ("366", Calendar::AllLeap),
    ("utc", Calendar::Standard),
    ("tai", Calendar::Standard),
];

/// Year, month and day. Years are astronomical: the one before 1 is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Date {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

const LAST_JULIAN: Date = Date { year: 1582, month: 10, day: 4 };
const FIRST_GREGORIAN: Date = Date { year: 1582, month: 10, day: 15 };
const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// Microseconds in an `i64` reach a little further than this many years.
const FURTHEST_YEAR: i64 = 280_000;

impl Calendar {
    /// The calendar in which times of both can be compared as they are.
    pub fn shared_with(self, other: Self) -> Result<Self> {
        let gregorian = |calendar| matches!(calendar, Self::Standard | Self::ProlepticGregorian);
        if self != other && !(gregorian(self) && gregorian(other)) {
            bail!("cannot mix times of the {self} and {other} calendars");
        }
        Ok(self)
    }

    fn days_before_year(self, year: i64) -> i64 {
        let leaps = |every: i64| (year - 1).div_euclid(every);
        match self {
            Self::Standard | Self::ProlepticGregorian => 365 * (year - 1970) + leaps(4) - leaps(100) + leaps(400) - 477,
            Self::Julian => 365 * (year - 1970) + leaps(4) - 479,
            Self::NoLeap => 365 * (year - 1970),
            Self::AllLeap => 366 * (year - 1970),
            Self::Day360 => 360 * (year - 1970),
        }
    }

    /// As in cftime, the standard and Julian calendars go from year -1 straight to 1.
    fn lacks_year_zero(self) -> bool {
        matches!(self, Self::Standard | Self::Julian)
    }

    /// `date`, with its year as people write it.
    pub fn written(self, date: Date) -> Date {
        Date { year: date.year - i64::from(self.lacks_year_zero() && date.year < 1), ..date }
    }

    /// The way back.
    pub fn meant_by(self, written: Date) -> Result<Date> {
        if self.lacks_year_zero() && written.year == 0 {
            bail!("there is no year 0 in the {self} calendar");
        }
        Ok(Date { year: written.year + i64::from(self.lacks_year_zero() && written.year < 0), ..written })
    }

    fn rules_in(self, julian: bool) -> Self {
        if self == Self::Standard && julian { Self::Julian } else { self }
    }

    /// The mean length of a year.
    pub fn days_in_year(self) -> f64 {
        match self {
            Self::Day360 => 360.0,
            Self::NoLeap => 365.0,
            Self::AllLeap => 366.0,
            _ => 365.25,
        }
    }

    /// The number of the last day of a month.
    pub fn last_day(self, year: i64, month: i64) -> i64 {
        let rules = self.rules_in(year <= LAST_JULIAN.year);
        match month {
            _ if self == Self::Day360 => 30,
            2 => rules.days_before_year(year + 1) - rules.days_before_year(year) - 337,
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }

    /// The day number of `date`, or an error if this calendar has no such date.
    pub fn day_of(self, date: Date) -> Result<i64> {
        let Date { year, month, day } = date;
        let skipped = self == Self::Standard && LAST_JULIAN < date && date < FIRST_GREGORIAN;
        let in_range = (-FURTHEST_YEAR..=FURTHEST_YEAR).contains(&year) && (1..=12).contains(&month);
        if skipped || !in_range || !(1..=self.last_day(year, month)).contains(&day) {
            bail!("there is no {date} in the {self} calendar");
        }
        let rules = self.rules_in(date <= LAST_JULIAN);
        Ok(rules.days_before_year(year) + (1..month).map(|month| self.last_day(year, month)).sum::<i64>() + day - 1)
    }

    /// Monday is 0. Calendars without real days number theirs as cftime does.
    pub fn weekday_of(self, day: i64) -> i64 {
        let first_of_1970 = match self {
            Self::Day360 => 2,
            Self::AllLeap => 6,
            _ => 3,
        };
        (day + first_of_1970).rem_euclid(7)
    }

    pub fn date_of(self, day: i64) -> Date {
        let rules = self.rules_in(day < FIRST_GREGORIAN_DAY);
        let four_centuries = rules.days_before_year(2370) - rules.days_before_year(1970);
        let mut year = 1971 + (day * 400).div_euclid(four_centuries);
        while rules.days_before_year(year) > day {
            year -= 1;
        }
        let mut month = 1;
        let mut rest = day - rules.days_before_year(year);
        while rest >= self.last_day(year, month) {
            rest -= self.last_day(year, month);
            month += 1;
        }
        Date { year, month, day: rest + 1 }
    }
}

impl FromStr for Calendar {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        found.map(|(_, calendar)| *calendar).ok_or_else(|| unknown("calendar", name, NAMES[..6].iter().map(|n| n.0)))
    }
}

impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES[*self as usize].0)
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.year < 0 { "-" } else { "" };
        write!(f, "{sign}{:04}-{:02}-{:02}", self.year.unsigned_abs(), self.month, self.day)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_and_dates_round_trip_in_every_calendar() {
        for (_, calendar) in &NAMES[..6] {
            for day in (-800_000..800_000).step_by(37).chain(-141_500..-141_300) {
                assert_eq!(calendar.day_of(calendar.date_of(day)).unwrap(), day, "{calendar}");
            }
        }
    }

    #[test]
    fn the_standard_calendar_turns_gregorian_in_1582() {
        let standard = Calendar::Standard;
        assert_eq!(standard.day_of(Date { year: 1970, month: 1, day: 1 }).unwrap(), 0);
        assert_eq!(standard.day_of(LAST_JULIAN).unwrap() + 1, standard.day_of(FIRST_GREGORIAN).unwrap());
        assert!(standard.day_of(Date { year: 1582, month: 10, day: 10 }).is_err());
        let year_one = Date { year: 1, month: 1, day: 1 };
        assert_eq!(Calendar::ProlepticGregorian.day_of(year_one).unwrap() - standard.day_of(year_one).unwrap(), 2);
    }
}
