//! Colour maps, by matplotlib's names.

use colorous::Gradient;

use crate::base::{Result, unknown};

pub type Colour = [u8; 3];

pub const WHITE: Colour = [255; 3];
pub const INK: Colour = [34; 3];

#[derive(Clone, Copy)]
enum Source {
    Smooth(Gradient),
    /// ColorBrewer's classes, joined by straight lines as in matplotlib.
    Classes(Gradient, usize),
    Stops(&'static [u32]),
    Jet,
}

use Source::{Classes, Jet, Smooth, Stops};

/// Samples of Kenneth Moreland's map.
const COOLWARM: [u32; 17] = [
    0x3b4cc0, 0x4d68d7, 0x6282ea, 0x779af7, 0x8db0fe, 0xa3c2ff, 0xb8d0f9, 0xccd9ee, 0xdddddd, 0xecd3c5, 0xf5c4ad,
    0xf7b194, 0xf49a7b, 0xec7f63, 0xde604d, 0xcb3e38, 0xb40426,
];

const MAPS: [(&str, Source); 39] = [
    ("viridis", Smooth(colorous::VIRIDIS)),
    ("plasma", Smooth(colorous::PLASMA)),
    ("inferno", Smooth(colorous::INFERNO)),
    ("magma", Smooth(colorous::MAGMA)),
    ("cividis", Smooth(colorous::CIVIDIS)),
    ("turbo", Smooth(colorous::TURBO)),
    ("cubehelix", Smooth(colorous::CUBEHELIX)),
    ("RdBu", Classes(colorous::RED_BLUE, 11)),
    ("RdGy", Classes(colorous::RED_GREY, 11)),
    ("RdYlBu", Classes(colorous::RED_YELLOW_BLUE, 11)),
    ("RdYlGn", Classes(colorous::RED_YELLOW_GREEN, 11)),
    ("BrBG", Classes(colorous::BROWN_GREEN, 11)),
    ("PuOr", Classes(colorous::PURPLE_ORANGE, 11)),
    ("PiYG", Classes(colorous::PINK_GREEN, 11)),
    ("PRGn", Classes(colorous::PURPLE_GREEN, 11)),
    ("Spectral", Classes(colorous::SPECTRAL, 11)),
    ("Blues", Classes(colorous::BLUES, 9)),
    ("Greens", Classes(colorous::GREENS, 9)),
    ("Greys", Classes(colorous::GREYS, 9)),
    ("Oranges", Classes(colorous::ORANGES, 9)),
    ("Purples", Classes(colorous::PURPLES, 9)),
    ("Reds", Classes(colorous::REDS, 9)),
    ("BuGn", Classes(colorous::BLUE_GREEN, 9)),
    ("BuPu", Classes(colorous::BLUE_PURPLE, 9)),
    ("GnBu", Classes(colorous::GREEN_BLUE, 9)),
    ("OrRd", Classes(colorous::ORANGE_RED, 9)),
    ("PuBu", Classes(colorous::PURPLE_BLUE, 9)),
    ("PuBuGn", Classes(colorous::PURPLE_BLUE_GREEN, 9)),
    ("PuRd", Classes(colorous::PURPLE_RED, 9)),
    ("RdPu", Classes(colorous::RED_PURPLE, 9)),
    ("YlGn", Classes(colorous::YELLOW_GREEN, 9)),
    ("YlGnBu", Classes(colorous::YELLOW_GREEN_BLUE, 9)),
    ("YlOrBr", Classes(colorous::YELLOW_ORANGE_BROWN, 9)),
    ("YlOrRd", Classes(colorous::YELLOW_ORANGE_RED, 9)),
    ("coolwarm", Stops(&COOLWARM)),
    ("bwr", Stops(&[0x0000ff, 0xffffff, 0xff0000])),
    ("seismic", Stops(&[0x00004c, 0x0000ff, 0xffffff, 0xff0000, 0x800000])),
    ("gray", Stops(&[0x000000, 0xffffff])),
    ("jet", Jet),
];

#[derive(Clone, Copy)]
pub struct ColourMap {
    source: Source,
    reversed: bool,
}

impl ColourMap {
    pub fn named(name: &str) -> Result<Self> {
        let (stem, reversed) = name.strip_suffix("_r").map_or((name, false), |stem| (stem, true));
        let Some((stem, source)) = MAPS.iter().find(|(known, _)| known.eq_ignore_ascii_case(stem)) else {
            return Err(unknown("colour map", stem, MAPS.iter().map(|(known, _)| known)));
        };
        // colorous has this one the other way round.
        Ok(Self { source: *source, reversed: reversed != (*stem == "PuOr") })
    }

    /// `share` runs from 0 to 1.
    pub fn at(self, share: f64) -> Colour {
        let share = if self.reversed { 1.0 - share } else { share }.clamp(0.0, 1.0);
        let between = |count: usize, stop: &dyn Fn(usize) -> Colour| {
            let place = share * (count - 1) as f64;
            let below = (place as usize).min(count - 2);
            mixed(stop(below), stop(below + 1), place - below as f64)
        };
        match self.source {
            Smooth(gradient) => gradient.eval_continuous(share).into_array(),
            Classes(gradient, count) => between(count, &|nth| gradient.eval_rational(nth, count).into_array()),
            Stops(stops) => between(stops.len(), &|nth| [16, 8, 0].map(|shift| (stops[nth] >> shift) as u8)),
            // Each channel rises, stays and falls. These are the shares at which it starts and ends doing so.
            Jet => [[0.35, 0.66, 0.89, 1.11], [0.125, 0.375, 0.64, 0.91], [-0.11, 0.11, 0.34, 0.65]].map(
                |[dark, full, fading, out]| {
                    (255.0 * ((share - dark) / (full - dark)).min((out - share) / (out - fading))).round() as u8
                },
            ),
        }
    }
}

pub fn mixed(under: Colour, over: Colour, cover: f64) -> Colour {
    [0, 1, 2].map(|nth| (f64::from(under[nth]) * (1.0 - cover) + f64::from(over[nth]) * cover + 0.5) as u8)
}

/// matplotlib's ten, and then paler ones.
pub fn of_line(nth: usize) -> Colour {
    let colour = colorous::CATEGORY10[nth % 10].into_array();
    if nth % 20 < 10 { colour } else { mixed(colour, WHITE, 0.55) }
}
