//! Round numbers and degrees to mark an axis with.

use super::words;

/// No axis has room for more.
const MOST_TICKS: usize = 200;

pub struct Tick {
    pub place: f64,
    pub label: String,
    /// A second line, such as the year of a month. It is empty where it would repeat.
    pub note: String,
}

impl Tick {
    pub fn new(place: f64, label: String) -> Self {
        Self { place, label, note: String::new() }
    }
}

/// The least of 1, 2 or 5 times a power of ten that is no less than `least`.
pub fn round_step(least: f64) -> f64 {
    let power = 10_f64.powf(least.log10().floor());
    power * [1.0, 2.0, 5.0].into_iter().find(|times| times * power >= least * (1.0 - 1e-9)).unwrap_or(10.0)
}

/// Those of `step` in the range, also where rounding puts one just outside.
pub fn multiples([low, high]: [f64; 2], step: f64) -> impl Iterator<Item = f64> {
    let first = (low / step - 1e-6).ceil();
    let count = ((high / step + 1e-6).floor() - first + 1.0) as usize;
    (0..count.min(MOST_TICKS)).map(move |nth| (first + nth as f64) * step).filter(|place| place.is_finite())
}

pub fn numbers(range: [f64; 2], most: usize, least_step: f64) -> Vec<Tick> {
    let step = round_step((range[1] - range[0]) / most as f64).max(least_step);
    let size = range[0].abs().max(range[1].abs());
    multiples(range, step).map(|place| Tick::new(place, words::typeset(place, step, size))).collect()
}

pub fn degrees(range: [f64; 2], most: usize, label: fn(f64, f64) -> String) -> Vec<Tick> {
    let step = match (range[1] - range[0]) / most as f64 {
        least if least <= 10.0 => round_step(least),
        least => [15.0, 20.0, 30.0, 60.0, 90.0].into_iter().find(|step| *step >= least).unwrap_or(180.0),
    };
    multiples(range, step).map(|place| Tick::new(place, label(place, step))).collect()
}

#[cfg(test)]
mod tests {
    use super::words::{latitude, longitude};
    use super::{Tick, degrees, numbers};

    fn labels(ticks: Vec<Tick>) -> String {
        Vec::from_iter(ticks.into_iter().map(|tick| tick.label)).join(" ")
    }

    #[test]
    fn numbers_are_round_at_any_size() {
        for (range, expected) in [
            ([-0.3, 0.3], "−0.2 0.0 0.2"),
            ([0.1, 0.3], "0.10 0.15 0.20 0.25 0.30"),
            ([271.3, 304.9], "280 290 300"),
            ([0.0, 4.2e-5], "0 1×10⁻⁵ 2×10⁻⁵ 3×10⁻⁵ 4×10⁻⁵"),
            ([1e12, 2e12], "1.0×10¹² 1.2×10¹² 1.4×10¹² 1.6×10¹² 1.8×10¹² 2.0×10¹²"),
        ] {
            assert_eq!(labels(numbers(range, 5, 0.0)), expected);
        }
        assert_eq!(labels(numbers([1999.5, 2001.5], 8, 1.0)), "2000 2001");
    }

    #[test]
    fn a_range_of_nothing_has_no_ticks() {
        for range in [[1.0, 1.0], [f64::NAN, 1.0], [f64::MIN, f64::MAX]] {
            assert_eq!(labels(numbers(range, 5, 0.0)), "");
        }
    }

    #[test]
    fn degrees_name_their_side() {
        assert_eq!(labels(degrees([-1.0, 359.0], 7, longitude)), "0° 60°E 120°E 180° 120°W 60°W");
        assert_eq!(labels(degrees([-90.0, 90.0], 6, latitude)), "90°S 60°S 30°S 0° 30°N 60°N 90°N");
        assert_eq!(labels(degrees([179.4, 180.6], 3, longitude)), "179.5°E 180° 179.5°W");
    }
}
