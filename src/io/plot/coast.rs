//! Shores and borders, from Natural Earth. `make_coastlines.py` makes the files and tells their format.

use super::axis::Axis;
use super::geometry::{Point, Rect, bounds, clipped, simplified};

/// Of seas and large lakes.
pub const SHORES: &[u8] = include_bytes!("coastlines.bin");
pub const BORDERS: &[u8] = include_bytes!("borders.bin");
const STEPS_IN_A_DEGREE: f64 = 200.0;
/// An area on the page. A smaller island or lake would be a speck.
const SMALLEST_ISLAND: f64 = 4.0;
pub const TOLERANCE: f64 = 0.35;

/// Each line of a file, as longitudes and latitudes.
fn lines(file: &[u8]) -> impl Iterator<Item = Vec<Point>> {
    let groups = file.split_inclusive(|byte| *byte < 128);
    let mut numbers = groups.map(|bytes| bytes.iter().rfold(0, |number, byte| number << 7 | i32::from(byte & 127)));
    std::iter::from_fn(move || {
        let mut place = [0; 2];
        let count = numbers.next()?;
        let mut next_point = || {
            for steps in &mut place {
                let zigzag = numbers.next()?;
                *steps += (zigzag >> 1) ^ -(zigzag & 1);
            }
            Some(place.map(|steps| f64::from(steps) / STEPS_IN_A_DEGREE))
        };
        (0..count).map(|_| next_point()).collect()
    })
}

/// The lines of `file` on a map that fills `area`.
pub fn paths(file: &[u8], x: &Axis, y: &Axis, area: Rect) -> Vec<Vec<Point>> {
    let mut paths = Vec::new();
    for shore in lines(file) {
        let [[west, south], [east, north]] = bounds(shore.iter().copied());
        let enclosed: f64 =
            shore.windows(2).map(|ends| (ends[1][0] - ends[0][0]) * ends[0][1].midpoint(ends[1][1])).sum();
        let size = enclosed.abs() * area.width / x.span() * area.height / y.span();
        let is_speck = size < SMALLEST_ISLAND && shore.first() == shore.last();
        if is_speck || north < y.low || south > y.high {
            continue;
        }
        for turns in ((x.low - east) / 360.0).ceil() as i32..=((x.high - west) / 360.0).floor() as i32 {
            let shares = shore.iter().map(|[east, north]| [x.across(east + 360.0 * f64::from(turns)), y.down(*north)]);
            for piece in clipped(&Vec::from_iter(shares)) {
                paths.push(simplified(&Vec::from_iter(piece.into_iter().map(|shares| area.at(shares))), TOLERANCE));
            }
        }
    }
    paths
}

/// Finds x and y for a latitude and a longitude.
pub type Locator = dyn Fn([f64; 2]) -> Point;

/// The same, for a map in the plane of a projection.
pub fn projected(file: &[u8], x: &Axis, y: &Axis, area: Rect, locate: &Locator) -> Vec<Vec<Point>> {
    let mut paths = Vec::new();
    for shore in lines(file) {
        let points = shore.iter().map(|[east, north]| locate([*north, *east]));
        let shares = Vec::from_iter(points.map(|point| [x.across(point[0]), y.down(point[1])]));
        // A long stroke crosses the seam of the projection.
        for piece in shares.chunk_by(|a, b| (a[0] - b[0]).hypot(a[1] - b[1]) < 0.25).flat_map(clipped) {
            let piece = Vec::from_iter(piece.into_iter().map(|shares| area.at(shares)));
            let [low, high] = bounds(piece.iter().copied());
            if (high[0] - low[0]).hypot(high[1] - low[1]).powi(2) > 2.0 * SMALLEST_ISLAND {
                paths.push(simplified(&piece, TOLERANCE));
            }
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::{SHORES, bounds, lines};

    #[test]
    fn the_shores_span_the_globe() {
        let [[west, south], [east, north]] = bounds(lines(SHORES).flatten());
        assert_eq!([west, east, north.floor()], [-180.0, 180.0, 83.0]);
        assert!((-90.0..-80.0).contains(&south));
    }
}
