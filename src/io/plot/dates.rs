//! Round dates and hours to mark an axis with, in any calendar. Places are in days.

use super::ticks::{Tick, multiples, round_step};
use super::words;
use crate::array::time::{Calendar, Date};

const SECONDS_IN_A_DAY: i64 = 86_400;
const CLOCK_STEPS: [i64; 17] = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];

/// The day as people write it, and the seconds since its midnight.
fn split(place: f64, calendar: Calendar) -> (Date, i64) {
    let seconds = (place * SECONDS_IN_A_DAY as f64).round() as i64;
    (calendar.written(calendar.date_of(seconds.div_euclid(SECONDS_IN_A_DAY))), seconds.rem_euclid(SECONDS_IN_A_DAY))
}

fn clock(seconds: i64) -> String {
    format!("{:02}:{:02}", seconds / 3600, seconds / 60 % 60)
}

fn month(date: Date) -> &'static str {
    words::month(date.month).map_or("", |name| &name[..3])
}

pub fn stamp(place: f64, calendar: Calendar, with_clock: bool) -> String {
    let (date, seconds) = split(place, calendar);
    if with_clock { format!("{date} {}", clock(seconds)) } else { date.to_string() }
}

/// About `least` days apart, or more.
pub fn ticks(range: [f64; 2], least: f64, calendar: Calendar) -> Vec<Tick> {
    let step_among = |steps: &[i64], days: f64| steps.iter().copied().find(|step| *step as f64 * days >= least);
    let [first, last] = range.map(|place| calendar.date_of(place.floor() as i64).year);
    let months = || (first..=last).flat_map(|year| (1..=12).map(move |month| Date { year, month, day: 1 }));
    let tick = |date: Date, label: String, note: String| {
        let place = calendar.day_of(date).ok()? as f64;
        (range[0]..=range[1]).contains(&place).then_some(Tick { place, label, note })
    };
    let year = |date: Date| calendar.written(date).year.to_string();
    let mut ticks: Vec<Tick> = if let Some(step) = step_among(&CLOCK_STEPS, 1.0 / SECONDS_IN_A_DAY as f64) {
        multiples(range, step as f64 / SECONDS_IN_A_DAY as f64)
            .map(|place| on_the_clock(place, step, calendar))
            .collect()
    } else if let Some(step) = step_among(&[1, 2, 5, 10, 15], 1.0) {
        // One that would crowd the first of the next month is left out.
        let days = |start: Date| {
            let latest = calendar.last_day(start.year, start.month) - step * 2 / 3;
            (1..=latest).step_by(step as usize).map(move |day| Date { day, ..start })
        };
        months().flat_map(days).filter_map(|it| tick(it, format!("{} {}", it.day, month(it)), year(it))).collect()
    } else if let Some(step) = step_among(&[1, 2, 3, 6], calendar.days_in_year() / 12.0) {
        let starts = months().filter(|date| (date.month - 1) % step == 0);
        starts.filter_map(|date| tick(date, month(date).to_owned(), year(date))).collect()
    } else {
        let step = round_step(least / calendar.days_in_year()).max(1.0);
        let years = multiples([first as f64 - 1.0, last as f64], step);
        let starts = years.filter_map(|year| calendar.meant_by(Date { year: year as i64, month: 1, day: 1 }).ok());
        starts.filter_map(|date| tick(date, year(date), String::new())).collect()
    };
    for nth in (1..ticks.len()).rev() {
        if ticks[nth].note == ticks[nth - 1].note {
            ticks[nth].note.clear();
        }
    }
    ticks
}

fn on_the_clock(place: f64, step: i64, calendar: Calendar) -> Tick {
    let (date, seconds) = split(place, calendar);
    let label = if step < 60 { format!("{}:{:02}", clock(seconds), seconds % 60) } else { clock(seconds) };
    Tick { place, label, note: format!("{} {} {}", date.day, month(date), date.year) }
}

#[cfg(test)]
mod tests {
    use super::ticks;
    use crate::array::time::Calendar::{self, Day360, NoLeap, Standard};
    use crate::array::time::Date;

    fn marks(calendar: Calendar, [year, month, day]: [i64; 3], days: f64) -> String {
        let start = calendar.day_of(Date { year, month, day }).unwrap() as f64;
        let ticks = ticks([start, start + days], days / 5.0, calendar);
        Vec::from_iter(ticks.iter().map(|tick| format!("{} {}", tick.label, tick.note).trim().to_owned())).join(", ")
    }

    #[test]
    fn ticks_are_round_from_hours_to_centuries() {
        assert_eq!(marks(Standard, [1999, 12, 31], 1.0), "00:00 31 Dec 1999, 06:00, 12:00, 18:00, 00:00 1 Jan 2000");
        assert_eq!(marks(Standard, [2001, 1, 15], 40.0), "21 Jan 2001, 1 Feb, 11 Feb, 21 Feb");
        assert_eq!(marks(NoLeap, [2000, 6, 15], 400.0), "Jul 2000, Oct, Jan 2001, Apr, Jul");
        assert_eq!(marks(NoLeap, [1850, 1, 16], 250.0 * 365.0), "1900, 1950, 2000, 2050, 2100");
        assert_eq!(marks(Day360, [1, 1, 1], 1000.0 * 360.0), "200, 400, 600, 800, 1000");
    }

    #[test]
    fn only_days_of_the_calendar_are_marked() {
        assert_eq!(marks(Day360, [2001, 2, 28], 3.0), "28 Feb 2001, 29 Feb, 30 Feb, 1 Mar");
        assert_eq!(marks(NoLeap, [2000, 2, 27], 3.0), "27 Feb 2000, 28 Feb, 1 Mar, 2 Mar");
        assert_eq!(marks(Standard, [1582, 10, 3], 3.0), "3 Oct 1582, 4 Oct, 15 Oct, 16 Oct");
    }
}
