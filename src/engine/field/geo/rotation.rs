//! Between true latitudes and longitudes, and those about a rotated pole.

use super::point::Point;

/// The rotated system's three axes, as true directions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rotation {
    axes: [Point; 3],
    /// The rotated longitude of the true north pole.
    turn: f64,
}

impl Rotation {
    /// From CF's `grid_north_pole_latitude`, `grid_north_pole_longitude` and `north_pole_grid_longitude`.
    pub fn new([latitude, longitude, turn]: [f64; 3]) -> Self {
        let axes = [[90.0 - latitude, longitude + 180.0], [0.0, longitude - 90.0], [latitude, longitude]];
        Self { axes: axes.map(|[north, east]| Point::at(north, east)), turn }
    }

    /// Rotated latitude and longitude, from true ones.
    pub fn rotated(&self, latitude: f64, longitude: f64) -> [f64; 2] {
        let point = Point::at(latitude, longitude);
        let [north, east] = Point(self.axes.map(|axis| axis.dot(point))).degrees();
        [north, east + self.turn]
    }

    /// The way back.
    pub fn unrotated(&self, latitude: f64, longitude: f64) -> [f64; 2] {
        let mut point = Point::default();
        self.axes
            .iter()
            .zip(Point::at(latitude, longitude - self.turn).0)
            .for_each(|(axis, part)| point.add(*axis, part));
        point.degrees()
    }
}
