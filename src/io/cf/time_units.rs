//! Times as numbers: units such as `hours since 2020-01-01`, in a calendar.

use std::fmt;

use crate::array::time::{Calendar, DAY, Date, HOUR, MINUTE, NOT_A_TIME, SECOND, Time};
use crate::base::{Result, bail, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
enum Tick {
    Nanosecond,
    Micros(i64),
    /// Calendar months, which differ in length.
    Months(i64),
    /// The digits spell the date, as in CDO's absolute time: to the day, the month or the year.
    Spelt(usize),
}

const SPELLINGS: [&str; 3] = ["day as %Y%m%d.%f", "month as %Y%m.%f", "year as %Y.%f"];

/// Each step with its names in the singular. The first name is the one that is written.
const STEPS: [(Tick, &[&str]); 10] = [
    (Tick::Micros(DAY), &["day", "d"]),
    (Tick::Micros(HOUR), &["hour", "hr", "h"]),
    (Tick::Micros(MINUTE), &["minute", "min"]),
    (Tick::Micros(SECOND), &["second", "sec", "s"]),
    (Tick::Micros(1000), &["millisecond", "millisec", "msec", "ms"]),
    (Tick::Micros(1), &["microsecond", "microsec", "usec", "us"]),
    (Tick::Nanosecond, &["nanosecond", "ns"]),
    (Tick::Micros(7 * DAY), &["week"]),
    (Tick::Months(1), &["month", "mon"]),
    (Tick::Months(12), &["year", "yr", "common_year"]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct TimeUnits {
    step: Tick,
    origin: Time,
}

impl TimeUnits {
    /// `None` if `units` is neither `UNIT since DATE` nor absolute. The default calendar is the standard one.
    pub fn parse(units: &str, calendar: Option<&str>) -> Result<Option<Self>> {
        let words: Vec<&str> = units.split_whitespace().collect();
        let calendar = || calendar.filter(|name| !name.trim().is_empty()).map_or(Ok(Calendar::Standard), str::parse);
        if let Some(nth) = SPELLINGS
            .iter()
            .position(|spelling| spelling.trim_end_matches(".%f") == words.join(" ").trim_end_matches(".%f"))
        {
            return Ok(Some(Self { step: Tick::Spelt(nth), origin: Time::new(0, calendar()?) }));
        }
        let [unit, since, origin @ ..] = &words[..] else { return Ok(None) };
        if !since.eq_ignore_ascii_case("since") {
            return Ok(None);
        }
        let unit = unit.to_lowercase();
        let is_named = |name: &&str| unit == *name || (name.len() > 1 && unit.strip_suffix('s') == Some(name));
        let Some(&(step, _)) = STEPS.iter().find(|(_, names)| names.iter().any(is_named)) else {
            bail!("`{unit}` is not a unit of time");
        };
        Ok(Some(Self { step, origin: Time::parse(&origin.join(" "), calendar()?)? }))
    }

    /// Steps of `micros`, which is a day, hour, minute, second, millisecond or microsecond, since 1970.
    pub fn since_1970(micros: i64, calendar: Calendar) -> Self {
        Self { step: Tick::Micros(micros), origin: Time::new(0, calendar) }
    }

    /// The longest steps, of at most `longest` microseconds, that count all of `times` exactly
    /// from the midnight before the first.
    pub fn fitting(times: &[i64], calendar: Calendar, longest: i64) -> Self {
        let known = times.iter().filter(|&&time| time != NOT_A_TIME);
        let fits = |step: &i64| *step <= longest && known.clone().all(|time| time % step == 0);
        let step = [DAY, HOUR, MINUTE, SECOND, 1000].into_iter().find(fits).unwrap_or(1);
        Self { step: Tick::Micros(step), origin: Time::new(known.min().copied().unwrap_or(0), calendar).midnight() }
    }

    pub fn calendar(&self) -> Calendar {
        self.origin.calendar()
    }

    /// Whether other tools read these units as rhain does.
    pub fn is_portable(&self) -> bool {
        STEPS[..7].iter().any(|(step, _)| *step == self.step)
    }

    /// The time, in microseconds, that a whole number stands for.
    pub fn time_of_whole(&self, count: i64) -> Result<i64> {
        let too_far = || error!("{count} {self} is too far away to be a time");
        let time = match self.step {
            Tick::Nanosecond => self.origin.plus(count.div_euclid(1000) + i64::from(count.rem_euclid(1000) >= 500)),
            Tick::Micros(step) => self.origin.plus(count.checked_mul(step).ok_or_else(too_far)?),
            Tick::Months(step) => self.origin.plus_months(count.saturating_mul(step)),
            Tick::Spelt(nth) => {
                let digits = count.abs().saturating_mul([1, 100, 10_000][nth]).saturating_add([0, 1, 101][nth]);
                let date =
                    Date { year: digits / 10_000 * count.signum(), month: digits / 100 % 100, day: digits % 100 };
                return Ok(Time::on(self.calendar().meant_by(date)?, 0, self.calendar())?.micros());
            }
        };
        time.map(Time::micros).map_err(|_| too_far())
    }

    /// The time that a float stands for. Floats carry noise, so it is rounded to the nearest second,
    /// unless `exact`, or the units are finer than that, or are seconds and the fraction is too large for noise.
    pub fn time_of(&self, count: f64, exact: bool) -> Result<i64> {
        if count.is_nan() {
            return Ok(NOT_A_TIME);
        }
        if count.abs() >= i64::MAX as f64 {
            bail!("{count:e} {self} is too far away to be a time");
        }
        let step = match self.step {
            _ if count.fract() == 0.0 => return self.time_of_whole(count as i64),
            Tick::Nanosecond => 0,
            Tick::Spelt(_) if count < 0.0 => bail!("{count} {self} is no definite time"),
            Tick::Spelt(0) => DAY,
            Tick::Spelt(nth) => {
                let start = Time::new(self.time_of_whole(count as i64)?, self.calendar());
                start.plus_months([0, 1, 12][nth])?.micros() - start.micros()
            }
            Tick::Micros(step) => step,
            Tick::Months(months) => match (self.calendar(), months) {
                (Calendar::Day360, _) => months * 30 * DAY,
                (Calendar::NoLeap, 12) => 365 * DAY,
                (Calendar::AllLeap, 12) => 366 * DAY,
                (calendar, _) => bail!("{count} {self} is no definite time in the {calendar} calendar"),
            },
        };
        let whole = Time::new(self.time_of_whole(count.floor() as i64)?, self.calendar());
        let time = whole.plus(((count - count.floor()) * step as f64).round() as i64)?.micros();
        let nearest = |unit: i64| (time + unit / 2).div_euclid(unit) * unit;
        Ok(match step {
            _ if exact || step < SECOND => time,
            SECOND if (time - nearest(SECOND)).abs() > SECOND / 50 => nearest(1000),
            _ => nearest(SECOND),
        })
    }

    /// The whole number that stands for `time`, if there is one.
    pub fn whole_count_of(&self, time: i64) -> Option<i64> {
        let elapsed = time.checked_sub(self.origin.micros())?;
        match self.step {
            Tick::Nanosecond => elapsed.checked_mul(1000),
            Tick::Spelt(_) => None,
            Tick::Micros(step) => (elapsed % step == 0).then_some(elapsed / step),
            Tick::Months(step) => {
                let from = self.origin.date();
                let to = Time::new(time, self.calendar()).date();
                let count = ((to.year - from.year) * 12 + to.month - from.month) / step;
                (self.time_of_whole(count).ok()? == time).then_some(count)
            }
        }
    }

    /// The float that is nearest to standing for `time`.
    pub fn count_of(&self, time: i64) -> Option<f64> {
        match self.step {
            Tick::Micros(step) => Some(time.checked_sub(self.origin.micros())? as f64 / step as f64),
            _ => self.whole_count_of(time).map(|count| count as f64),
        }
    }
}

impl fmt::Display for TimeUnits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Tick::Spelt(nth) = self.step {
            return f.write_str(SPELLINGS[nth]);
        }
        let name = STEPS.iter().find(|(step, _)| *step == self.step).map_or("", |(_, names)| names[0]);
        write!(f, "{name}s since {}", self.origin.to_string().replace('T', " "))
    }
}
