//! The key of an event that was found: the time and place of its first cell. No later step can change those.

use std::collections::HashMap;

use crate::array::time::{Format, MINUTE, Time};
use crate::base::{Result, error};
use crate::field::Scalar;
use crate::field::geo::{Places, turned};
use crate::field::objects::Frame;

pub fn times_of(frame: &Frame) -> Result<Vec<Time>> {
    let lacks_times =
        || error!("`{}` does not hold times", frame.time).help("it needs units such as \"hours since 2020-01-01\"");
    let as_time = |label| if let Scalar::Time(time) = label { Ok(time) } else { Err(lacks_times()) };
    frame.times()?.ok_or_else(lacks_times)?.scalars().map(as_time).collect()
}

/// Gives keys such as `20190110T0300_55.50S_120.62W` to events, in the order in which they start.
pub struct Keys<'a> {
    places: Option<&'a Places>,
    columns: usize,
    /// The time in the latest key, and how often each key with that time has been given.
    when: String,
    uses: HashMap<String, usize>,
}

impl<'a> Keys<'a> {
    pub fn on(places: Option<&'a Places>, columns: usize) -> Self {
        Self { places, columns, when: String::new(), uses: HashMap::new() }
    }

    pub fn next(&mut self, time: Time, cell: usize) -> Result<String> {
        let format = if time.micros() % MINUTE == 0 { "%Y%m%dT%H%M" } else { "%Y%m%dT%H%M%S" };
        let when = format.parse::<Format>()?.write(time);
        let signed = |degrees: f64, [above, below]: [char; 2]| {
            format!("{:.2}{}", degrees.abs(), if degrees <= -0.005 { below } else { above })
        };
        let key = match self.places.map(|places| places.at(cell)) {
            Some([latitude, longitude]) => {
                format!("{when}_{}_{}", signed(latitude, ['N', 'S']), signed(turned(longitude), ['E', 'W']))
            }
            None => format!("{when}_y{}_x{}", cell / self.columns, cell % self.columns),
        };
        if when != self.when {
            self.uses.clear();
            self.when = when;
        }
        // On a grid finer than the key's digits, neighbours are numbered.
        let count = self.uses.entry(key.clone()).or_default();
        *count += 1;
        Ok(if *count == 1 { key } else { format!("{key}_{count}") })
    }
}
