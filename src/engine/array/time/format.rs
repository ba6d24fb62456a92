//! Times written and read by `strftime` directives, in any calendar.

use std::fmt::Write;

use super::{Calendar, DAY, Date, DatePart, HOUR, MINUTE, SECOND, Time};
use crate::base::{Error, Result, bail, error};

const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Piece {
    Literal(char),
    /// With this many digits.
    Number(DatePart, usize),
    ShortYear,
    MonthName,
    Micros,
}

/// A format such as `%Y%m%d`.
#[derive(Clone, Debug)]
pub struct Format(Vec<Piece>);

impl std::str::FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut pieces = Vec::new();
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            pieces.push(match (c, if c == '%' { chars.next() } else { Some(c) }) {
                ('%', Some('Y')) => Piece::Number(DatePart::Year, 4),
                ('%', Some('m')) => Piece::Number(DatePart::Month, 2),
                ('%', Some('d')) => Piece::Number(DatePart::Day, 2),
                ('%', Some('j')) => Piece::Number(DatePart::DayOfYear, 3),
                ('%', Some('H')) => Piece::Number(DatePart::Hour, 2),
                ('%', Some('M')) => Piece::Number(DatePart::Minute, 2),
                ('%', Some('S')) => Piece::Number(DatePart::Second, 2),
                ('%', Some('y')) => Piece::ShortYear,
                ('%', Some('b')) => Piece::MonthName,
                ('%', Some('f')) => Piece::Micros,
                (_, Some(next)) if next == c => Piece::Literal(c),
                _ => {
                    let help = "the directives are %Y %y %m %b %d %j %H %M %S %f and %%";
                    return Err(error!("`{text}` has an unknown directive").help(help));
                }
            });
        }
        Ok(Self(pieces))
    }
}

impl Format {
    pub fn write(&self, time: Time) -> String {
        let mut text = String::new();
        for piece in &self.0 {
            // Writing to a string cannot fail.
            let _ = match *piece {
                Piece::Literal(c) => text.write_char(c),
                Piece::Number(part, width) => write!(text, "{:0width$}", time.part(part)),
                Piece::ShortYear => write!(text, "{:02}", time.date().year.rem_euclid(100)),
                Piece::MonthName => text.write_str(MONTHS[time.date().month as usize - 1]),
                Piece::Micros => write!(text, "{:06}", time.since_midnight() % SECOND),
            };
        }
        text
    }

    /// The characters that a time takes.
    pub fn width(&self) -> usize {
        let width = |piece: &Piece| match piece {
            Piece::Literal(_) => 1,
            Piece::Number(_, digits) => *digits,
            Piece::ShortYear => 2,
            Piece::MonthName => 3,
            Piece::Micros => 6,
        };
        self.0.iter().map(width).sum()
    }

    /// Every number must have its full width, so that no text has two readings.
    pub fn read(&self, text: &str, calendar: Calendar) -> Result<Time> {
        let mismatch =
            || error!("`{text}` does not have the form of `{}`", self.write(Time::new(0, Calendar::Standard)));
        let mut rest = text;
        let mut year = None;
        let mut day_of_year = None;
        let mut clock = 0;
        let mut month = None;
        let mut day = None;
        for piece in &self.0 {
            let len = if let Piece::Literal(c) = piece { c.len_utf8() } else { Self(vec![*piece]).width() };
            let (word, after) = rest.split_at_checked(len).ok_or_else(mismatch)?;
            let digits = word.parse::<i64>().ok().filter(|_| word.bytes().all(|byte| byte.is_ascii_digit()));
            let below = |limit| digits.filter(|number| *number < limit).ok_or_else(mismatch);
            match *piece {
                Piece::Literal(c) if word.starts_with(c) => {}
                Piece::Literal(_) => return Err(mismatch()),
                Piece::MonthName => {
                    month = Some(
                        MONTHS.iter().position(|name| name.eq_ignore_ascii_case(word)).ok_or_else(mismatch)? as i64 + 1,
                    )
                }
                // As POSIX has it, 69 is 1969 and 68 is 2068.
                Piece::ShortYear => year = Some((below(100)? + 31) % 100 + 1969),
                Piece::Micros => clock += below(SECOND)?,
                Piece::Number(DatePart::Year, _) => year = Some(below(10_000)?),
                Piece::Number(DatePart::Month, _) => month = Some(below(13)?),
                Piece::Number(DatePart::Day, _) => day = Some(below(32)?),
                Piece::Number(DatePart::DayOfYear, _) => day_of_year = Some(below(367)?),
                Piece::Number(DatePart::Hour, _) => clock += below(24)? * HOUR,
                Piece::Number(DatePart::Minute, _) => clock += below(60)? * MINUTE,
                Piece::Number(..) => clock += below(60)? * SECOND,
            }
            rest = after;
        }
        let Some(year) = year else { bail!("a time's format needs a year, %Y or %y") };
        let time = match day_of_year {
            Some(nth) => Time::on(Date { year, month: 1, day: 1 }, clock, calendar)?.plus((nth - 1) * DAY)?,
            None => Time::on(Date { year, month: month.unwrap_or(1), day: day.unwrap_or(1) }, clock, calendar)?,
        };
        // This also finds a day of the year that is past its end, or that contradicts the date.
        if self.write(time).eq_ignore_ascii_case(text) { Ok(time) } else { Err(mismatch()) }
    }
}
