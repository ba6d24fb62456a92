//! A side of a panel: what it spans, and how it is marked.

use super::ticks::{self, Tick};
use super::{dates, words};
use crate::array::time::Calendar;

#[derive(Clone, PartialEq)]
pub enum Kind {
    Number,
    Whole,
    Latitude,
    Longitude,
    /// From 1 to 12.
    Month,
    /// In days.
    Time(Calendar),
    /// At 0, 1 and so on.
    Names(Vec<String>),
}

#[derive(Clone)]
pub struct Axis {
    pub title: String,
    pub kind: Kind,
    pub low: f64,
    pub high: f64,
    /// It matters only where the axis is upright.
    pub downward: bool,
    /// The step of its times. Daily values get no ticks at noon.
    pub step: f64,
}

pub fn are_a_map(x: &Axis, y: &Axis) -> bool {
    x.kind == Kind::Longitude && y.kind == Kind::Latitude
}

impl Axis {
    pub fn new(kind: Kind, [low, high]: [f64; 2]) -> Self {
        Self { title: String::new(), kind, low, high, downward: false, step: 0.0 }
    }

    pub fn span(&self) -> f64 {
        self.high - self.low
    }

    /// How far `place` lies from the left.
    pub fn across(&self, place: f64) -> f64 {
        (place - self.low) / self.span()
    }

    /// How far `place` lies from the top.
    pub fn down(&self, place: f64) -> f64 {
        if self.downward { self.across(place) } else { 1.0 - self.across(place) }
    }

    /// What lies in the middle of the pixel `nth` of `count`, from the low end.
    pub fn under(&self, nth: usize, count: usize) -> f64 {
        self.low + self.span() * (nth as f64 + 0.5) / count as f64
    }

    /// Whether its ticks say all that its title would.
    pub fn explains_itself(&self) -> bool {
        match self.kind {
            Kind::Latitude | Kind::Longitude | Kind::Month => true,
            Kind::Time(_) => self.title == "time",
            _ => false,
        }
    }

    /// At round places, and no more than `most` steps apart from end to end.
    pub fn ticks(&self, most: usize) -> Vec<Tick> {
        let range = [self.low, self.high];
        let every = |name: &dyn Fn(f64) -> Option<String>, first: f64| {
            let step = (self.span() / most as f64 - 0.1).ceil().max(1.0);
            let places = ticks::multiples([self.low - first, self.high - first], step).map(|place| place + first);
            places.filter_map(|place| Some(Tick::new(place, name(place)?))).collect()
        };
        match &self.kind {
            Kind::Number => ticks::numbers(range, most, 0.0),
            Kind::Whole => ticks::numbers(range, most, 1.0),
            Kind::Latitude => ticks::degrees(range, most, words::latitude),
            Kind::Longitude => ticks::degrees(range, most, words::longitude),
            Kind::Time(calendar) => {
                let finest = (0.9 * self.step).min(self.span() / 3.0);
                dates::ticks(range, (self.span() / most as f64).max(finest), *calendar)
            }
            Kind::Month => every(&|place| Some(words::month(place as i64)?[..3].to_owned()), 1.0),
            Kind::Names(names) => every(&|place| names.get(place as usize).filter(|_| place >= 0.0).cloned(), 0.0),
        }
    }

    /// Any place on it, in few letters.
    pub fn label(&self, place: f64) -> String {
        match &self.kind {
            Kind::Time(calendar) => dates::stamp(place, *calendar, self.span() <= 8.0),
            Kind::Names(names) => names.get(place.round() as usize).cloned().unwrap_or_default(),
            _ => words::number(place, self.span() / 100.0),
        }
    }
}
