//! The kinds of period, and their ids. A period is known by its first instant.

use crate::array::time::{Calendar, DAY, Date, DatePart, Frequency, HOUR, Time};
use crate::base::{Result, Within, bail, budget, error, listing};
use crate::script::function::choose;

/// A century of hours.
const MOST_PERIODS: usize = 1_000_000;

/// From the shortest on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Period {
    Hourly,
    Daily,
    /// The 1st to the 10th, the 11th to the 20th, and the rest of a month.
    Dekadal,
    /// ISO weeks, which start on Monday.
    Weekly,
    Monthly,
    Quarterly,
    Yearly,
}

#[rustfmt::skip]
const NAMES: [(&str, Period); 7] = [
    ("hourly", Period::Hourly), ("daily", Period::Daily), ("dekadal", Period::Dekadal), ("weekly", Period::Weekly),
    ("monthly", Period::Monthly), ("quarterly", Period::Quarterly), ("yearly", Period::Yearly),
];

impl std::str::FromStr for Period {
    type Err = crate::base::Error;

    fn from_str(name: &str) -> Result<Self> {
        choose("period type", name, &NAMES)
    }
}

impl std::fmt::Display for Period {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(NAMES.iter().find(|(_, period)| period == self).map_or("", |(name, _)| name))
    }
}

fn at(micros: i64) -> Time {
    Time::new(micros, Calendar::Standard)
}

/// The first and last instant of what `text` names: a period's id, or a date of any precision.
fn span(text: &str) -> Result<[Time; 2]> {
    // DHIS2's id of a month.
    if text.len() == 6 && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return span(&format!("{}-{}", &text[..4], &text[4..]));
    }
    let numbered = |mark: char| {
        let (before, number) = text
            .to_uppercase()
            .split_once(mark)
            .map(|(before, number)| (before.trim_end_matches('-').to_owned(), number.to_owned()))?;
        Some((
            Time::parse(&before, Calendar::Standard).ok()?,
            number.parse::<i64>().ok().filter(|number| (1..=53).contains(number))?,
        ))
    };
    let (period, start) = match (numbered('W'), numbered('Q'), numbered('D')) {
        // The 4th of January is always in the first week.
        (Some((year, week)), ..) => (
            Period::Weekly,
            Period::Weekly
                .start_of(year.plus(3 * DAY)?)?
                .plus((week - 1) * 7 * DAY)
                .ok()
                .filter(|start| start.part(DatePart::Week) == week),
        ),
        (_, Some((year, quarter)), _) => {
            (Period::Quarterly, year.plus_months(3 * (quarter - 1)).ok().filter(|_| quarter <= 4))
        }
        (.., Some((month, dekad))) => (Period::Dekadal, month.plus(10 * (dekad - 1) * DAY).ok().filter(|_| dekad <= 3)),
        _ => return Time::parse_period(text, Calendar::Standard).map(|span| [at(span.start), at(span.end - 1)]),
    };
    let start = start.ok_or_else(|| error!("there is no period `{text}`"))?;
    Ok([start, period.next(start)?.plus(-1)?])
}

impl Period {
    /// `None` for dekads, which pandas does not have.
    fn frequency(self) -> Option<Frequency> {
        let of_months = |months| Frequency::Months { count: 1, months, anchor: 1, end: false };
        Some(match self {
            Self::Hourly => Frequency::Fixed(HOUR),
            Self::Daily => Frequency::Fixed(DAY),
            Self::Dekadal => return None,
            Self::Weekly => Frequency::Weeks { count: 1, weekday: 0 },
            Self::Monthly => of_months(1),
            Self::Quarterly => of_months(3),
            Self::Yearly => of_months(12),
        })
    }

    /// The period that holds `time`.
    pub fn start_of(self, time: Time) -> Result<Time> {
        let time = time.in_calendar(Calendar::Standard)?;
        match self.frequency() {
            // `floor` gives only midnights.
            Some(Frequency::Fixed(length)) => time.plus(-(time.since_midnight() % length)),
            Some(frequency) => frequency.floor(time),
            None => {
                let date = time.date();
                let day = ((date.day - 1) / 10).min(2) * 10 + 1;
                Time::on(Date { day, ..date }, 0, Calendar::Standard)
            }
        }
    }

    /// The period after the one that holds `time`.
    pub fn next(self, time: Time) -> Result<Time> {
        let start = self.start_of(time)?;
        match self.frequency() {
            Some(frequency) => frequency.after(start, 1),
            // No dekad is longer than 11 days.
            None => self.start_of(start.plus(11 * DAY)?),
        }
    }

    pub fn id(self, start: Time) -> String {
        let Date { year, month, day } = start.date();
        match self {
            Self::Hourly => format!("{year:04}-{month:02}-{day:02}T{:02}", start.part(DatePart::Hour)),
            Self::Daily | Self::Dekadal => format!("{year:04}-{month:02}-{day:02}"),
            // A week belongs to the year of its Thursday.
            Self::Weekly => {
                format!("{:04}-W{:02}", at(start.micros() + 3 * DAY).date().year, start.part(DatePart::Week))
            }
            Self::Monthly => format!("{year:04}-{month:02}"),
            Self::Quarterly => format!("{year:04}-Q{}", start.part(DatePart::Quarter)),
            Self::Yearly => format!("{year:04}"),
        }
    }

    /// The first period that `text` touches.
    pub fn first_in(self, text: &str) -> Result<Time> {
        self.start_of(span(text.trim()).within(|| format!("a {self} period"))?[0])
    }

    /// The last period that `text` touches, so that a range ends with all of it.
    pub fn last_in(self, text: &str) -> Result<Time> {
        self.start_of(span(text.trim()).within(|| format!("a {self} period"))?[1])
    }

    /// The first and last period of each gap between `starts`, which rise.
    pub fn gaps(self, starts: &[Time]) -> Result<Vec<[Time; 2]>> {
        let mut gaps = Vec::new();
        for pair in starts.windows(2) {
            let next = self.next(pair[0])?;
            if next.micros() < self.start_of(pair[1])?.micros() {
                gaps.push([next, self.start_of(self.start_of(pair[1])?.plus(-1)?)?]);
            }
        }
        Ok(gaps)
    }

    /// For a message, as in `2024-01-03, 2024-02-01 to 2024-02-09`.
    pub fn spans_text(self, spans: &[[Time; 2]]) -> String {
        let text = |[first, last]: &[Time; 2]| match first == last {
            true => self.id(*first),
            false => format!("{} to {}", self.id(*first), self.id(*last)),
        };
        listing(spans.iter().map(text))
    }

    /// The same for `starts`, which rise.
    pub fn listing(self, starts: &[Time]) -> String {
        let in_line = starts.chunk_by(|a, b| self.next(*a).is_ok_and(|next| next == *b));
        self.spans_text(&Vec::from_iter(in_line.map(|run| [run[0], run[run.len() - 1]])))
    }

    /// The type whose periods `times` stand for, if their spacing shows it. They may be the periods' last days.
    pub fn of_steps(times: &[Time]) -> Option<Self> {
        let fits = |period: &Self| {
            let starts: Vec<Time> = times.iter().map(|time| period.start_of(*time).ok()).collect::<Option<_>>()?;
            let ends: Vec<Time> = starts.iter().map(|start| period.next(*start).ok()).collect::<Option<_>>()?;
            let are_last_days =
                times.iter().zip(&ends).all(|(time, end)| time.midnight().micros() + DAY == end.micros());
            // A Sunday may start a week or end one.
            let are_marks = match period {
                Self::Hourly | Self::Daily | Self::Monthly => true,
                Self::Weekly | Self::Dekadal => times == starts,
                Self::Quarterly | Self::Yearly => times == starts || are_last_days,
            };
            let are_distinct = starts.is_sorted_by(|a, b| a.micros() < b.micros());
            let neighbours = ends.iter().zip(&starts[1..]).filter(|(end, next)| end == next).count();
            let is_steady =
                *period != Self::Monthly || times.windows(2).all(|it| it[1].micros() - it[0].micros() >= 28 * DAY);
            Some(are_marks && are_distinct && is_steady && 2 * neighbours >= times.len() - 1)
        };
        NAMES.iter().map(|(_, period)| *period).find(|period| times.len() > 1 && fits(period) == Some(true))
    }

    /// Both ends are included.
    pub fn range(self, first: Time, last: Time) -> Result<Vec<Time>> {
        let mut all = Vec::new();
        let mut next = first;
        while next.micros() <= last.micros() {
            if all.len() == MOST_PERIODS {
                bail!("that is more than {MOST_PERIODS} periods");
            }
            budget::checkpoint()?;
            all.push(next);
            next = self.next(next)?;
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::Period::*;

    #[test]
    fn ranges_include_both_ends() {
        for (period, start, end, ids) in [
            (Hourly, "2024-01-31T23:40:00+01:00", "2024-01-31", "2024-01-31T22 2024-01-31T23"),
            (Daily, "2024-02-28", "2024-02", "2024-02-28 2024-02-29"),
            (Dekadal, "2023-02-D2", "2023-03-10", "2023-02-11 2023-02-21 2023-03-01"),
            (Weekly, "2020-W53", "2021-01-04", "2020-W53 2021-W01"),
            (Weekly, "2024-12-30", "2025W01", "2025-W01"),
            (Monthly, "202401", "202402", "2024-01 2024-02"),
            (Monthly, "2023-12-31", "2024Q1", "2023-12 2024-01 2024-02 2024-03"),
            (Yearly, "2023-06", "2024", "2023 2024"),
        ] {
            let range = period.range(period.first_in(start).unwrap(), period.last_in(end).unwrap()).unwrap();
            assert_eq!(range.into_iter().map(|start| period.id(start)).collect::<Vec<_>>().join(" "), ids);
        }
        assert!(["2021-W53", "2024-Q5", "2024-02-30", "soon"].iter().all(|text| Weekly.first_in(text).is_err()));
    }
}
