//! A granule's name with its time in it, such as `slv/slv.{time:%Y%m%d}.nc4`.

use crate::array::time::{DAY, Format, Frequency, HOUR, Time};
use crate::base::{Result, bail, error};

const OPENING: &str = "{time";

/// From the shortest on: the directives that show a period, the period, and [`DatedName::farthest`].
const PERIODS: [(&str, Frequency, i64); 4] = [
    ("HMS", Frequency::Fixed(HOUR), 24),
    ("dj", Frequency::Fixed(DAY), 31),
    ("mb", Frequency::Months { count: 1, months: 1, anchor: 1, end: false }, 12),
    ("Yy", Frequency::Months { count: 1, months: 12, anchor: 1, end: false }, 10),
];

pub struct DatedName {
    /// With a directive for each part of the time, and `%%` for a per cent sign.
    directives: String,
    /// What one name stands for: an hour, a day, a month or a year. Minutes and seconds are found by listing.
    period: Frequency,
    /// How many periods away a granule that holds a time may be named, as when each has six hours or ten days.
    pub farthest: i64,
}

/// `text` with what `replace` gives in the place of each directive.
fn replaced(text: &str, replace: impl Fn(char) -> Option<String>) -> String {
    let mut whole = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (c == '%').then(|| chars.next()).flatten() {
            Some(letter) => whole += &replace(letter).unwrap_or(format!("%{letter}")),
            None => whole.push(c),
        }
    }
    whole
}

fn wildcard(letter: char) -> Option<String> {
    let digits = [('Y', 4), ('y', 2), ('m', 2), ('d', 2), ('j', 3), ('H', 2), ('M', 2), ('S', 2), ('f', 6)];
    let count = digits.iter().find(|(own, _)| *own == letter).map(|(_, count)| "[0-9]".repeat(*count));
    count.or((letter == 'b').then(|| "???".to_owned()))
}

impl DatedName {
    /// `None` if `text` has no time in it.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let mut directives = String::new();
        let mut formats = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once(OPENING) {
            let unclosed = || error!("expected a format and a closing brace, as in {{time:%Y%m%d}}");
            let (format, after) = after.strip_prefix(':').and_then(|open| open.split_once('}')).ok_or_else(unclosed)?;
            format.parse::<Format>()?;
            directives += &format!("{}{format}", before.replace('%', "%%"));
            formats += format;
            rest = after;
        }
        if directives.is_empty() {
            return Ok(None);
        }
        directives += &rest.replace('%', "%%");
        let is_shown = |letters: &str| letters.chars().any(|letter| formats.contains(&format!("%{letter}")));
        let Some((_, period, farthest)) = PERIODS.into_iter().find(|(letters, ..)| is_shown(letters)) else {
            bail!("the time's format has no directive such as %Y");
        };
        Ok(Some(Self { directives, period, farthest }))
    }

    /// The name for the period that starts at `start`. It is a glob over minutes and seconds where those `can_be_listed`.
    pub fn at(&self, start: Time, can_be_listed: bool) -> Result<String> {
        let finer = |letter: char| wildcard(letter).filter(|_| can_be_listed && "MSf".contains(letter));
        Ok(replaced(&self.directives, finer).parse::<Format>()?.write(start))
    }

    /// A glob of every name.
    pub fn glob(&self) -> String {
        replaced(&self.directives, |letter| wildcard(letter).or(Some(letter.to_string())))
    }

    /// The start of the period that lies `periods` after that of `time`.
    pub fn start(&self, time: Time, periods: i64) -> Result<Time> {
        let own = match self.period {
            // `floor` gives only midnights.
            Frequency::Fixed(length) => time.plus(-(time.since_midnight() % length))?,
            period => period.floor(time)?,
        };
        self.period.after(own, periods)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::array::time::Calendar;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_glob_of_any_template_matches_its_names(text in "(\\{time:|\\}|%[YymbdjHMS%]|[%é/_a{]){0,12}", hours in 0..900_000i64) {
            if let Ok(Some(template)) = DatedName::parse(&text) {
                let time = Time::new(hours * HOUR, Calendar::Standard);
                let start = template.start(time, 0).unwrap();
                prop_assert!(start.micros() <= time.micros() && time.micros() < template.start(time, 1).unwrap().micros());
                prop_assert!(glob::Pattern::new(&template.glob()).unwrap().matches(&template.at(start, false).unwrap()));
            }
        }
    }
}
