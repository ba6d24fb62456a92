//! The parts of a map for a web page that draws the cells itself: lines as SVG paths, and colours.

use super::axis::{Axis, Kind};
use super::coast::{self, BORDERS, SHORES, TOLERANCE};
use super::colours::ColourMap;
use super::geometry::{Point, Rect, simplified};
use crate::base::Result;
use crate::field::geo::{Projection, Zone, turned};

/// Both sides of the square that a map is stretched onto.
const SIDE: f64 = 1000.0;
const SHADES: usize = 64;

pub struct Overlay {
    x: Axis,
    y: Axis,
    /// `None` for a map in degrees.
    projection: Option<Projection>,
}

const AREA: Rect = Rect { left: 0.0, top: 0.0, width: SIDE, height: SIDE };

fn svg_path(points: &[Point]) -> String {
    let places = Vec::from_iter(points.iter().map(|[x, y]| format!("{x:.1} {y:.1}")));
    format!("M{}", places.join(" "))
}

impl Overlay {
    pub fn new([west, south, east, north]: [f64; 4], projection: Option<Projection>) -> Self {
        Self { x: Axis::new(Kind::Number, [west, east]), y: Axis::new(Kind::Number, [south, north]), projection }
    }

    fn lines(&self, file: &[u8]) -> String {
        let paths = match self.projection.clone() {
            Some(it) => coast::projected(file, &self.x, &self.y, AREA, &move |[north, east]| it.to_plane(north, east)),
            None => coast::paths(file, &self.x, &self.y, AREA),
        };
        paths.iter().map(|path| svg_path(path)).collect()
    }

    pub fn shores(&self) -> String {
        self.lines(SHORES)
    }

    pub fn borders(&self) -> String {
        self.lines(BORDERS)
    }

    /// A zone that is in the map's plane. A point is a small diamond.
    pub fn zone(&self, zone: &Zone) -> String {
        let middle = self.x.low.midpoint(self.x.high);
        let on_page = |ring: &[Point]| {
            let first = ring.first().filter(|_| self.projection.is_none());
            let turn = first.map_or(0.0, |[x, _]| middle + turned(x - middle) - x);
            Vec::from_iter(ring.iter().map(|[x, y]| AREA.at([self.x.across(x + turn), self.y.down(*y)])))
        };
        let rings = zone.polygons.iter().flatten().map(|ring| svg_path(&simplified(&on_page(ring), TOLERANCE)) + "Z");
        let points = zone.points.iter().map(|point| svg_path(&on_page(&[*point])) + "m0-6 6 6-6 6-6-6Z");
        rings.chain(points).collect()
    }
}

/// A colour map from its low end to its high one.
pub fn shades(name: &str) -> Result<Vec<[u8; 3]>> {
    let map = ColourMap::named(name)?;
    Ok((0..SHADES).map(|nth| map.at(nth as f64 / (SHADES - 1) as f64)).collect())
}
