//! Expressions, times, patterns and YAML.

use std::sync::Arc;

use crate::array::time::format::Format;
use crate::array::time::{Calendar, DatePart, Frequency, Time, format_duration, parse_duration};
use crate::base::yaml::{Document, Node};
use crate::base::{Result, Source};
use crate::ingest::pattern;
use crate::io::cf::TimeUnits;
use crate::script::numpy::Expression;
use crate::script::{Scripts, Setup};

const CALENDARS: [&str; 6] = ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"];

fn fuzz(seeds: &[&str], target: impl Fn(&str) -> Result<()>) {
    super::fuzz(seeds, |bytes| target(&String::from_utf8_lossy(bytes)));
}

/// Each calendar is tried, whatever the others say.
fn in_each_calendar(target: impl Fn(Calendar) -> Result<()>) -> Result<()> {
    CALENDARS.map(|name| target(name.parse()?)).into_iter().collect()
}

/// Two inputs in one.
fn halves(text: &str) -> (&str, &str) {
    text.split_once('|').unwrap_or((text, ""))
}

#[test]
fn numpy_expressions() {
    let scripts = Arc::new(Scripts::new(Setup::default()).unwrap());
    let seeds = [
        "-a ** 2 // 3 + 1e-3 * (b - .5) % 1_000",
        "np.where((a > 0) & ~(b <= 1), np.hypot(a, b), np.nan) # note",
        "a.sel(lev=[850, 500], method='nearest').mean(dim=(\"lat\", 'lon'), skipna=True)",
        "a.rolling(time=3).std() - a['time'].dt.month ^ np.clip(a, None, 2).astype(np.float32)",
        "np.add(a.shift(time=-1), a.differentiate('time', datetime_unit='s')).quantile(0.9, 'lev')",
    ];
    fuzz(&seeds, |text| {
        let compiled = Expression::compile(&scripts, text);
        // Only Rhai's messages start with a capital: they would be about code that the user never wrote.
        let refusal = compiled.as_ref().err().map(ToString::to_string).unwrap_or_default();
        assert!(!refusal.starts_with(char::is_uppercase), "{refusal}");
        compiled.map(drop)
    });
}

#[test]
fn times() {
    let seeds =
        ["2020", "2020-02", "20200228T0630", "1992-10-8 15:15:42.5 -6:00", "-4712/1/1 12:00Z", "1582-10-04 23:59:60"];
    fuzz(&seeds, |text| {
        in_each_calendar(|calendar| {
            let period = Time::parse_period(text, calendar)?;
            let time = Time::new(period.start, calendar);
            assert!(period.start < period.end);
            assert!(DatePart::NAMES[1..].iter().all(|(_, part)| (0..=366).contains(&time.part(*part))));
            assert_eq!(Time::parse(&time.to_string(), calendar).unwrap(), time);
            Ok(())
        })
    });
}

#[test]
fn time_units() {
    let seeds = [
        "hours since 1900-01-01 00:00:0.0|1051896.5",
        "days since 1-1-1|-36500",
        "day as %Y%m%d.%f|20030228",
        "months since 1960-01-28T12:00Z|731",
        "years since 2000-1-1|3",
        "ns since 1970-01-01 00:00 +05:30|1600000000000000000",
    ];
    fuzz(&seeds, |text| {
        let (units, count) = halves(text);
        in_each_calendar(|calendar| {
            let calendar = calendar.to_string();
            let Some(units) = TimeUnits::parse(units, Some(&calendar))? else { return Ok(()) };
            assert_eq!(TimeUnits::parse(&units.to_string(), Some(&calendar)).unwrap(), Some(units));
            let count = count.parse().unwrap_or(0.0);
            units.time_of(count, false)?;
            let time = units.time_of_whole(count as i64)?;
            if let Some(again) = units.whole_count_of(time) {
                assert_eq!(units.time_of_whole(again).unwrap(), time);
            }
            Ok(())
        })
    });
}

#[test]
fn durations() {
    fuzz(&["-1h30min", "0.5 hours", "-1 days +23:30:00", "P1W2DT3H4M5.5S", "250ms, 3us", "0"], |text| {
        let micros = parse_duration(text)?;
        // Past this, some 285 years, a float does not hold every microsecond.
        if micros.abs() < 1 << 53 {
            assert_eq!(parse_duration(&format_duration(micros)).unwrap(), micros);
        }
        Ok(())
    });
}

#[test]
fn frequencies() {
    let seeds = ["1h30min|2020-01-30T06", "2W-MON|2020-02-28", "3QE-NOV|1582-11-10", "YS|-1-06", "ME|2000", "1.5D|1"];
    fuzz(&seeds, |text| {
        let (frequency, time) = halves(text);
        let frequency: Frequency = frequency.parse()?;
        in_each_calendar(|calendar| {
            let time = Time::parse(time, calendar)?;
            let start = frequency.floor(time)?;
            assert!(start.micros() <= time.micros() && frequency.floor(start)? == start);
            let next = frequency.after(start, 1)?;
            assert!(next.micros() > start.micros());
            assert_eq!(frequency.after(next, -1)?, start);
            Ok(())
        })
    });
}

#[test]
fn time_formats() {
    fuzz(&["%Y%m%dT%H%M%S|20200228T061500", "%y%j é %%|21060 é %", "%d %b %Y %S.%f|01 mar 1999 07.000250"], |text| {
        let (format, written) = halves(text);
        let format: Format = format.parse()?;
        in_each_calendar(|calendar| {
            let time = format.read(written, calendar)?;
            assert_eq!(written.chars().count(), format.width());
            assert_eq!(format.read(&format.write(time), calendar).unwrap(), time);
            Ok(())
        })
    });
}

#[test]
fn name_patterns() {
    let seeds = [
        "rain_{day:%Y%m%d}_v{version:d}.nc|rain_20200229_v12.nc",
        "{{{a:3s}}}{n:04d}{m:x}-{a}|{aéc}0042ff-aéc",
        "{level:6.2f}m{rest}|123.50m.nc",
    ];
    fuzz(&seeds, |text| {
        let (pattern, name) = halves(text);
        assert!(pattern::parse(pattern, name)?.keys().all(|field| pattern.contains(&format!("{{{field}"))));
        Ok(())
    });
}

#[test]
fn yaml() {
    fn point_at_all(node: &Node) {
        assert!(node.error("here").render(false).contains("here"));
        let entries = node.entries().unwrap_or_default().into_iter().map(|(_, child)| child);
        let items = if node.value().is_sequence() { node.items().unwrap() } else { Vec::new() };
        entries.chain(items).for_each(|child| point_at_all(&child));
    }
    let seeds = [
        "a: &a {b: [1, 'é'], c: no}\r\nd:\r\n  <<: [*a]\r\n  e: |\r\n    f\r\n",
        "--- # a\n- ? 850\n  : !!str 2020-01-01\n- \"b\"\n",
    ];
    fuzz(&seeds, |text| {
        let document = Document::parse(Source::new("config", text)).inspect_err(|cause| drop(cause.render(false)))?;
        point_at_all(&document.root());
        Ok(())
    });
}
