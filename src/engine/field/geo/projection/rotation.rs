//! Between true latitudes and longitudes, and those about a rotated pole.

use crate::field::geo::point::Point;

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

    /// The one that takes two cells from their rotated latitudes and longitudes to their true ones.
    pub fn through(rotated: [[f64; 2]; 2], truly: [[f64; 2]; 2]) -> Self {
        let frame = |cells: [[f64; 2]; 2]| {
            let [first, second] = cells.map(|[north, east]| Point::at(north, east));
            let normal = first.cross(second);
            let normal = Point(normal.0.map(|part| part / normal.length()));
            [first, normal, first.cross(normal)]
        };
        let [from, to] = [frame(rotated), frame(truly)];
        let axis = |nth: usize| {
            let mut axis = Point::default();
            from.iter().zip(to).for_each(|(from, to)| axis.add(to, from.0[nth]));
            axis
        };
        Self { axes: [0, 1, 2].map(axis), turn: 0.0 }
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
