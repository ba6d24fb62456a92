//! Lengths of time, in microseconds, written as pandas' `Timedelta` reads them.

use crate::base::{Result, error};

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// Reads `-30min`, `1h30min`, `0.5 hours`, `2 days`, `-00:30:00` or `-PT30M`.
pub fn parse_duration(text: &str) -> Result<i64> {
    let trimmed = text.trim();
    let (sign, body) = trimmed.strip_prefix('-').map_or((1.0, trimmed.trim_start_matches('+')), |body| (-1.0, body));
    let micros = match body.strip_prefix('P') {
        Some(iso) => parse_iso(iso).map(|micros| sign * micros),
        None => parse_plain(sign, body.trim()),
    };
    whole_micros(micros).ok_or_else(|| {
        error!("`{text}` is not a length of time")
            .help("write a number and a unit (s, min, h, D or W), as in -30min or 1h30min; months have no fixed length")
    })
}

pub(super) fn whole_micros(micros: Option<f64>) -> Option<i64> {
    micros
        .filter(|micros| micros.abs() < 9e18 && (micros - micros.round()).abs() < 1e-3)
        .map(|micros| micros.round() as i64)
}

fn parse_plain(sign: f64, body: &str) -> Option<f64> {
    if body.parse() == Ok(0.0) {
        return Some(0.0);
    }
    let Some(colon) = body.find(':') else { return Some(sign * sum_terms(body, unit)?) };
    let (days, clock) = body.split_at(body[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let parts: Vec<f64> = clock.split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let [hours, minutes, seconds] = parts[..] else { return None };
    let clock = hours * HOUR as f64 + minutes * MINUTE as f64 + seconds * SECOND as f64;
    // pandas prints minus half an hour as `-1 days +23:30:00`: the sign belongs to the days alone.
    match days.trim_end_matches([' ', ',', '+']) {
        "" => Some(sign * clock),
        days => Some(sign * sum_terms(days, unit)? + clock),
    }
}

fn parse_iso(body: &str) -> Option<f64> {
    let (days, clock) = body.split_once('T').unwrap_or((body, ""));
    let part = |terms: &str, units: &[&str]| match terms {
        "" => Some(0.0),
        _ => sum_terms(terms, |name| units.contains(&name).then(|| unit(&name.to_lowercase()))?),
    };
    (days.len() + clock.len() > 0).then_some(part(days, &["W", "D"])? + part(clock, &["H", "M", "S"])?)
}

fn unit(name: &str) -> Option<f64> {
    // A capital M once meant months, so pandas refuses it.
    Some(match name.to_lowercase().as_str() {
        _ if name == "M" => return None,
        "w" | "week" | "weeks" => 7 * DAY,
        "d" | "day" | "days" => DAY,
        "h" | "hr" | "hrs" | "hour" | "hours" => HOUR,
        "m" | "min" | "mins" | "minute" | "minutes" => MINUTE,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => 1000,
        "us" | "micro" | "micros" | "microsecond" | "microseconds" => 1,
        "ns" | "nano" | "nanos" | "nanosecond" | "nanoseconds" => return Some(1e-3),
        _ => return None,
    } as f64)
}

/// Adds up pairs of a number and a unit.
pub(super) fn sum_terms(text: &str, unit: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    let mut rest = text.trim();
    let mut total = None;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let tail = tail.trim_start();
        let (name, tail) = tail.split_at(tail.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(tail.len()));
        total = Some(total.unwrap_or(0.0) + number.parse::<f64>().ok()? * unit(name)?);
        rest = tail.trim_start_matches([' ', ',']);
    }
    total
}

/// The length in the largest unit that divides it, as in `90min`.
pub fn format_duration(micros: i64) -> String {
    let units = [(DAY, "D"), (HOUR, "h"), (MINUTE, "min"), (SECOND, "s"), (1000, "ms")];
    let (size, name) = units.into_iter().find(|(size, _)| micros % size == 0).unwrap_or((1, "us"));
    format!("{}{name}", micros / size)
}

/// Whether two times are too close to be a `usual` step apart. Months differ by less, and so do a satellite's passes.
pub fn is_short_step(distance: u64, usual: i64) -> bool {
    distance as f64 <= 0.7 * usual as f64
}

/// Whether `distance` is a number of steps. Times as float32, or as days to two decimals, are off by up to a twelfth.
pub fn is_whole_steps(distance: u64, step: i64) -> bool {
    let steps = distance as f64 / step as f64;
    (steps - steps.round()).abs() <= steps / 11.5
}

/// The usual distance between sorted times: the commonest, and the shortest of equally common ones.
pub fn usual_step(sorted: impl Iterator<Item = i64> + Clone) -> Option<i64> {
    let mut gaps: Vec<i64> =
        sorted.clone().zip(sorted.skip(1)).map(|(a, b)| b.saturating_sub(a)).filter(|gap| *gap > 0).collect();
    gaps.sort_unstable();
    gaps.chunk_by(|a, b| a == b).rev().max_by_key(|same| same.len()).map(|same| same[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_are_read_as_pandas_reads_them() {
        for text in ["-30min", "-30m", "-30 minutes", "-0.5h", "-1800s", "-00:30:00", "-PT30M", "-1 days +23:30:00"] {
            assert_eq!(parse_duration(text).unwrap(), -30 * MINUTE, "{text}");
        }
        for (text, minutes) in
            [("+30m", 30), ("1H", 60), ("1hr", 60), ("2 days", 2880), ("1W", 10080), ("-1h30min", -90)]
        {
            assert_eq!(parse_duration(text).unwrap(), minutes * MINUTE, "{text}");
        }
        for text in ["30T", "1M", "soonish", "", "-", "P", "P1M", "1800", "h", "1e400s"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
