//! pandas frequencies, and the regular instants that each one names.

use std::str::FromStr;

use super::duration::{sum_terms, whole_micros};
use super::{DAY, Date, DatePart, HOUR, MINUTE, SECOND, Time};
use crate::base::{Error, Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frequency {
    /// `3h`, `10D`: a number of microseconds.
    Fixed(i64),
    /// `W-MON`: every `count` weeks, on a weekday counted from Monday as 0.
    Weeks { count: i64, weekday: i64 },
    /// `B`: every `count` days from Monday to Friday.
    BusinessDays { count: i64 },
    /// `SMS`: every `count` halves of a month, which start on the 1st and the 15th.
    HalfMonths { count: i64 },
    /// `MS`, `QE-NOV`, `YS`: every `count` periods of `months`, one of which starts (or ends) with
    /// the month `anchor`.
    Months { count: i64, months: i64, anchor: i64, end: bool },
}

const MONTHS: [&str; 12] = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
const WEEKDAYS: [&str; 7] = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"];

impl Frequency {
    /// Whether pandas closes and labels this frequency's bins on the right.
    pub fn ends_periods(self) -> bool {
        matches!(self, Self::Weeks { .. } | Self::Months { end: true, .. })
    }

    /// The latest midnight, not after `time`, that the frequency can count from.
    pub fn floor(self, time: Time) -> Result<Time> {
        let midnight = time.midnight();
        match self {
            Self::Fixed(_) => Ok(midnight),
            Self::BusinessDays { .. } => midnight.plus(-(time.part(DatePart::DayOfWeek) - 4).max(0) * DAY),
            Self::HalfMonths { .. } => {
                month_edge(midnight, false)?.plus(if time.date().day < 15 { 0 } else { 14 * DAY })
            }
            Self::Weeks { weekday, .. } => {
                midnight.plus(-(time.part(DatePart::DayOfWeek) - weekday).rem_euclid(7) * DAY)
            }
            Self::Months { months, anchor, end, .. } => {
                let in_month = |back| month_edge(midnight.plus_months(back)?, end);
                let back = -(time.date().month - anchor).rem_euclid(months);
                let edge = in_month(back)?;
                if edge.micros() <= midnight.micros() { Ok(edge) } else { in_month(back - months) }
            }
        }
    }

    /// The instant `steps` periods after `start`, which is itself on the frequency.
    pub fn after(self, start: Time, steps: i64) -> Result<Time> {
        match self {
            Self::Fixed(micros) => start.plus(micros.saturating_mul(steps)),
            Self::BusinessDays { count } => {
                let weekday = start.part(DatePart::DayOfWeek);
                let since_monday = count.saturating_mul(steps).saturating_add(weekday);
                let days = since_monday.saturating_add(2 * since_monday.div_euclid(5)).saturating_sub(weekday);
                start.plus(days.saturating_mul(DAY))
            }
            Self::HalfMonths { count } => {
                let halves = count.saturating_mul(steps).saturating_add(i64::from(start.date().day >= 15));
                month_edge(start.plus_months(halves.div_euclid(2))?, false)?.plus(halves.rem_euclid(2) * 14 * DAY)
            }
            Self::Weeks { count, .. } => start.plus((7 * DAY).saturating_mul(count).saturating_mul(steps)),
            Self::Months { count, months, end, .. } => {
                month_edge(start.plus_months((count * months).saturating_mul(steps))?, end)
            }
        }
    }

    /// The same frequency with a count of one.
    pub fn single(self) -> Self {
        match self {
            Self::Fixed(_) => self,
            Self::BusinessDays { .. } => Self::BusinessDays { count: 1 },
            Self::HalfMonths { .. } => Self::HalfMonths { count: 1 },
            Self::Weeks { weekday, .. } => Self::Weeks { count: 1, weekday },
            Self::Months { months, anchor, end, .. } => Self::Months { count: 1, months, anchor, end },
        }
    }
}

/// The first or last day of the month of `time`, at the same hour.
fn month_edge(time: Time, end: bool) -> Result<Time> {
    let Date { year, month, .. } = time.date();
    let day = if end { time.calendar().last_day(year, month) } else { 1 };
    Time::on(Date { year, month, day }, time.since_midnight(), time.calendar())
}

fn parse_anchored(text: &str) -> Option<Frequency> {
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let count = if digits.is_empty() { 1 } else { i64::from(digits.parse::<u16>().ok().filter(|&count| count > 0)?) };
    let (name, suffix) = rest.split_once('-').map_or((rest, None), |(name, suffix)| (name, Some(suffix)));
    let among = |names: &[&str], default| match suffix {
        None => Some(default),
        Some(suffix) => names.iter().position(|name| name.eq_ignore_ascii_case(suffix)).map(|at| at as i64),
    };
    let (months, end) = match name {
        "W" | "w" => return Some(Frequency::Weeks { count, weekday: among(&WEEKDAYS, 6)? }),
        "B" if suffix.is_none() => return Some(Frequency::BusinessDays { count }),
        "SMS" if suffix.is_none() => return Some(Frequency::HalfMonths { count }),
        "MS" | "ME" if suffix.is_none() => (1, name == "ME"),
        "QS" | "QE" => (3, name == "QE"),
        "YS" | "YE" => (12, name == "YE"),
        _ => return None,
    };
    Some(Frequency::Months { count, months, anchor: among(&MONTHS, if end { 11 } else { 0 })? + 1, end })
}

fn parse_fixed(text: &str) -> Option<Frequency> {
    let units =
        [("D", DAY), ("d", DAY), ("h", HOUR), ("min", MINUTE), ("Min", MINUTE), ("s", SECOND), ("ms", 1000), ("us", 1)];
    let unit = |name: &str| units.iter().find(|(known, _)| *known == name).map(|(_, size)| *size as f64);
    whole_micros(unit(text).or_else(|| sum_terms(text, unit))).filter(|&micros| micros > 0).map(Frequency::Fixed)
}

impl FromStr for Frequency {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse_anchored(text.trim()).or_else(|| parse_fixed(text.trim())).ok_or_else(|| {
            let count = text.trim_end_matches(char::is_alphabetic);
            let help = match &text[count.len()..] {
                "H" => format!("did you mean `{count}h`?"),
                "T" => format!("did you mean `{count}min`?"),
                "S" => format!("did you mean `{count}s`?"),
                "A" | "AS" => format!("did you mean `{count}YS`?"),
                period @ ("M" | "Q" | "Y") => {
                    format!("write `{count}{period}S` to label by the first day, or `{count}{period}E` by the last")
                }
                _ => "frequencies are pandas': 30min, 3h, 1D, B, W-MON, SMS, MS, ME, QS-DEC, YS".to_owned(),
            };
            error!("`{text}` is not a frequency").help(help)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frequencies_are_read_as_pandas_reads_them() {
        for (text, minutes) in [("h", 60), ("1.5h", 90), ("1h30min", 90), ("10800s", 180), ("1D", 1440)] {
            assert_eq!(text.parse::<Frequency>().unwrap(), Frequency::Fixed(minutes * MINUTE), "{text}");
        }
        assert_eq!(
            "QS-DEC".parse::<Frequency>().unwrap(),
            Frequency::Months { count: 1, months: 3, anchor: 12, end: false }
        );
        for text in ["3H", "180T", "1M", "0h", "-3h", "", "MS-JAN", "W-XYZ"] {
            assert!(text.parse::<Frequency>().is_err(), "{text}");
        }
    }
}
